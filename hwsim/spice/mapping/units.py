"""The cells of each kind of unit, by kind of signal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import assert_never

import numpy as np

from hwsim.netlist import Kind, Parameter, Wire, units
from hwsim.netlist.ranges import AnyUnit
from hwsim.netlist.wire import Floats
from hwsim.spice import cells
from hwsim.spice.cells.adder import FEEDBACK_FARADS
from hwsim.spice.cells.parts import COMMON, GROUND, RAIL_VOLTS, SHORT_UM, SUPPLY, Line
from hwsim.spice.mapping.currents import current_sum, from_diode
from hwsim.spice.mapping.drives import RESTING, SETTLED, UNSAMPLED, WHOLE, ZEROING, Clock, InputFeed, Level
from hwsim.spice.mapping.mapper import TAIL_TRIM, TANH_TRIM, Mapper, centred
from hwsim.spice.mapping.schematic import Rest
from hwsim.spice.ranges import HIGH_VOLTS, LEAST_PROBABILITY, Scale

LOG_SUM_SHARE = 1 / 8  # of the unit current, in a pair whose inputs are no probabilities
DELAY_VOLTS = 1.62  # where a probability of 1 stands within a delay
FILTER_VOLTS = 0.02  # the most that any input can cause at any tap; a pair's tanh is then 3% short of a line
CASCODE_VOLTS = 2.05
FILTER_HOLD_FARADS = 0.5e-12


def place(m: Mapper, unit: AnyUnit) -> None:
    s, kind = m.s, unit.signals[0].kind
    outs = s.nodes.get(unit.name, [])
    match unit:
        case units.Input():
            _input(m, unit, outs)
        case units.Lookup() if kind is Kind.INDEX:
            _index_lookup(m, unit)
        case units.Lookup(table=Parameter(values=table)):
            _table(m, unit, table, outs)
        case units.Lookup():
            rows = m.on_scale(unit.wires["table"], unit.name)
            for column, (out, lines) in enumerate(zip(outs, _selecting(m, unit), strict=True)):
                choices = list(zip(rows[column :: unit.columns], lines, strict=True))
                s.add([(s.select(choices, m.home(unit.name)), 1)], out=out)
        case units.Sum() if kind is Kind.PROB:
            current_sum(m, unit, outs)
        case units.Sum():
            x, weights = m.linear(unit.x), unit.weights.values
            for out, group, bias in zip(outs, _groups(unit), unit.bias.values, strict=True):
                m.affine(x[group], weights[group], bias, s.scales[unit.name], out)
        case units.Product() if kind is Kind.PROB:
            for out, a, b in zip(outs, m.nodes(unit.a), m.nodes(unit.b), strict=True):
                s.add([(a, 1), (b, 1), (s.one, -1)], out=out)
        case units.Product():
            m.multiply(unit.a, unit.b, s.scales[unit.name], outs)
        case units.Max():
            nodes = m.on_scale(unit.x, unit.name)
            for i, (out, group) in enumerate(zip(outs, _groups(unit), strict=True)):
                m.pick(nodes[group], out, unit.signals[1].name, i, float(s.first_possible[unit.name][i]))
        case units.LogSum():
            _log_sum(m, unit, outs)
        case units.Normalize():
            _normalize(m, unit, outs)
        case units.Activation():
            _activation(m, unit, outs)
        case units.Delay():
            _delay(m, unit, outs)
        case units.Filter():
            _filter(m, unit, outs)
        case units.Total():
            raise AssertionError("a running total is left to the host")
        case _:
            assert_never(unit)


def _groups(unit: units.Grouped) -> list[slice]:
    return [slice(*ends) for ends in pairwise(unit.starts.tolist())]


def _selecting(m: Mapper, unit: units.Lookup) -> list[list[Line]]:
    """The lines that choose each column's row."""
    return m.index_lines(unit.index) * (unit.columns // len(unit.index))


def _input(m: Mapper, unit: units.Input, outs: Sequence[str]) -> None:
    s = m.s
    for element, lines in enumerate(m.lines.get(unit.name, [])):
        s.lines |= {line: Level(unit.name, element, value) for value, line in enumerate(lines)}
    for element, out in enumerate(outs):
        if unit.kind is Kind.PROB:
            diode = s.place(cells.Diode(s.fresh()))
            from_diode(m, diode, 1 + s.process.drain_per_volt * m.nat, 0.0, out)
            out = diode
        s.feeds[out] = InputFeed(unit.name, element, s.scales.get(unit.name))


def _table(m: Mapper, unit: units.Lookup, table: Floats, outs: Sequence[str]) -> None:
    """A whole number of unit capacitors per entry. The selected row's wire pulses, and the rest stay."""
    s, gate = m.s, unit.kind is Kind.PROB
    if gate:
        volts = m.nat * np.log(np.maximum(table, LEAST_PROBABILITY))
        usual = np.zeros(unit.columns)
    else:
        volts = s.scales[unit.name].volts(table)
        usual = min(volts.min(axis=0), volts.max(axis=0), key=lambda end: abs(volts - end).sum())
    deepest = float(abs(volts - usual).max())

    def term(line: Line, distance: float) -> tuple[str, float]:
        """A row pulses against the way that the output must go, so that every capacitor is on the minus node."""
        pulse, end, height = s.pulse(math.copysign(deepest, -distance))
        row = s.once((line, pulse), lambda: s.select([(pulse, line), (end, ~line)], end))
        return row, -abs(distance) / height

    for out, lines, column, rest in zip(
        outs, _selecting(m, unit), (volts - usual).T, usual.tolist(), strict=True
    ):
        weights = dict(term(line, d) for line, d in zip(lines, column.tolist(), strict=True) if d)
        s.adder(weights, Rest(rest, gate), out)


def _index_lookup(m: Mapper, unit: units.Lookup) -> None:
    s, table = m.s, unit.table
    for column, selecting in enumerate(_selecting(m, unit)):
        for level, out in enumerate(m.lines[unit.name][column]):
            if isinstance(table, Wire):
                rows = [lines[level].on for lines in m.index_lines(table[column :: unit.columns])]
            else:
                rows = [SUPPLY if value == level else GROUND for value in table.values[:, column]]
            s.restore(s.select(list(zip(rows, selecting, strict=True))), out)


def _log_sum(m: Mapper, unit: units.LogSum, outs: Sequence[str]) -> None:
    """The best term, plus the log of the summed currents of all terms relative to it."""
    s, x, scale = m.s, m.linear(unit.x), m.s.scales[unit.name]
    for out, group in zip(outs, _groups(unit), strict=True):
        best = m.best(x[group], scale, s.fresh(), matched=False)  # its offset is added and taken away
        weight = m.nat / scale.slope
        nodes = [m.rescaled(*own, scale) for own in x[group]]
        gates = [s.add([(node, weight), (best, -weight), (s.one, 1)]) for node in nodes]
        total = s.place(cells.SoftMaximum(s.fresh(), tuple(gates), LOG_SUM_SHARE), s.one)
        logs = [(node, Scale(0, m.nat)) for node in (total, s.one)]
        m.affine([(best, scale), *logs], [1, 1, -1], 0, scale, out)


def _normalize(m: Mapper, unit: units.Normalize, outs: Sequence[str]) -> None:
    s, name = m.s, unit.signals[1].name
    if unit.x.kind is Kind.LOG:
        x = m.linear(unit.x)
        for scale_out, group in zip(s.nodes[name], _groups(unit), strict=True):
            best = m.best(x[group], s.scales[name], scale_out, matched=not unit.free), s.scales[name]
            for out, own in zip(outs[group], x[group], strict=True):
                m.affine([own, best], [1, -1], 0, s.scales[unit.name], out)
        return
    gates = m.nodes(unit.x)
    for scale_out, group in zip(s.nodes[name], _groups(unit), strict=True):
        total = s.place(cells.SoftMaximum(s.fresh(), tuple(gates[group])), s.one)
        for out, gate in zip(outs[group], gates[group], strict=True):
            s.add([(gate, 1), (total, -1), (s.one, 1)], out=out)
        m.log(total, s.scales[name], scale_out)


def _activation(m: Mapper, unit: units.Activation, outs: Sequence[str]) -> None:
    s, function = m.s, unit.function
    if function == "square":
        unit.require(not unit.kind, "no cell turns a square into a current, as normalising a layer needs")
        m.multiply(unit.x, unit.x, s.scales[unit.name], outs)
    elif function == "log":
        for out, gate in zip(outs, m.nodes(unit.x), strict=True):
            m.log(gate, s.scales[unit.name], out)
    elif function == "exp":
        for out, x in zip(outs, m.linear(unit.x), strict=True):
            m.as_gate(x, out)
    elif function == "step":
        m.reported.add(unit.name)
        for element, (node, scale) in enumerate(m.masked(unit.x)):
            m.pick([s.tap(scale.zero), node], s.fresh(), unit.name, element)
    elif function == "ramp":
        scale = s.scales[unit.name]
        for out, x in zip(outs, m.masked(unit.x), strict=True):
            m.best([(s.tap(scale.zero), scale), x], scale, out)
    elif function == "tanh" or function == "sigmoid":
        gain, full, bias = (1.0, 1.0, 0.0) if function == "tanh" else (0.5, 0.5, 0.5)
        for out, x in zip(outs, m.linear(unit.x), strict=True):
            pair = cells.Gilbert(s.fresh(), s.fresh(), m.pair_inputs(x, gain * TANH_TRIM))
            m.difference(pair, full / TAIL_TRIM, bias, s.scales[unit.name], out)
    else:
        assert_never(function)


def _delay(m: Mapper, unit: units.Delay, outs: Sequence[str]) -> None:
    s, period, initial = m.s, unit.x.period, unit.initial.values.tolist()
    clock = s.line(Clock(period=period))
    if unit.x.kind is Kind.INDEX:
        settled, start = s.line(Clock(SETTLED)), s.line(Clock(WHOLE, until=period))
        for value, given, own in zip(initial, m.index_lines(unit.x), m.lines[unit.name], strict=True):
            for level, line in enumerate(own):
                inverse = s.nor(s.place(cells.Hold(s.fresh(), given[level].on, settled)))
                held = s.place(cells.Hold(s.fresh(), inverse, clock, early=True))
                first = GROUND if level == value else SUPPLY
                s.restore(s.select([(first, start), (s.nor(s.nor(held)), ~start)]), ~line)
        return
    home, scale = m.home(unit.name), s.scales.get(unit.name)
    middle, rest = home if scale else s.tap(DELAY_VOLTS), s.rests[home]
    early, unsampled = (s.line(Clock(span, period)) for span in (ZEROING, UNSAMPLED))
    count = round(FEEDBACK_FARADS * (1 if scale else 2) * 1e15 / s.process.cap_unit_ff)
    firsts = s.first_possible[unit.name].tolist()
    for out, x, value, until in zip(outs, m.on_scale(unit.x, unit.name), initial, firsts, strict=True):
        volts = float(scale.volts(value)) if scale else DELAY_VOLTS + m.nat * math.log(value or 1e-30)
        start = s.line(Clock(RESTING, until=max(until, 1)))
        ports = s.gated(x, home), home, middle, s.tap(volts), clock, early, ~unsampled, start
        s.place(cells.Delay(out, *ports, count, rest.band, rest.moving_band, rest.hush, not s.lean(rest)))


def _filter(m: Mapper, unit: units.Filter, outs: Sequence[str]) -> None:
    """Each input is attenuated into the pairs' linear range, and each tap is buffered and amplified.

    A second-order section is two integrators in a loop. Their time constants' product sets the
    frequency and their ratio the Q, so it needs no positive feedback, and is stable at any amplitude.
    """
    s, scale = m.s, m.s.scales[unit.name]
    unit.require(unit.x.period == 1, "in analog it filters all of the time, so its input cannot be slowed")
    small = Scale(RAIL_VOLTS[COMMON], scale.slope * FILTER_VOLTS / (HIGH_VOLTS - scale.zero))
    inputs = m.linear(unit.x)

    def steady(node: str, own: Scale) -> str:
        """An input from outside is there all of the time. Any other is held while it rests."""
        if node not in s.feeds:
            settled = s.line(Clock(SETTLED))
            held = s.place(
                cells.Hold(
                    s.fresh(), m.rescaled(node, own, centred(own)), settled, FILTER_HOLD_FARADS, SHORT_UM
                )
            )
            node, own = s.place(cells.Maximum(s.fresh(), (held,), matched=True), COMMON), centred(own)
        return s.place(cells.Divider(s.fresh(), node, small.slope / own.slope), COMMON)

    def integrate(out: str, plus: str, minus: str, steps: float) -> str:
        pace = (
            2 * m.nat / steps,
            s.step_seconds * s.process.bias,
        )  # the bench multiplies every current by `bias`
        return s.place(cells.Integrator(out, plus, minus, s.tap(CASCODE_VOLTS), *pace))

    for i, (out, radians) in enumerate(zip(outs, unit.radians.tolist(), strict=True)):
        chain, stage = divmod(i, unit.stages)
        if not stage:
            x = steady(*inputs[chain])
        tap, q = s.fresh(), 1.0
        if unit.q is not None:
            q = float(unit.q[i])
            x = integrate(s.fresh(), x, tap, 1 / (q * radians))
        x = integrate(tap, x, tap, q / radians)
        buffer = s.place(cells.Maximum(s.fresh(), (tap,), matched=True), COMMON)
        # A held input comes late in its step. A first-order section that it feeds can make that up.
        late = not stage and unit.q is None and inputs[chain][0] not in s.feeds
        missed = -math.expm1(-radians * SETTLED[0]) * late
        m.affine(
            [(buffer, small), inputs[chain]][: 1 + late], [1 - missed, missed][: 1 + late], 0, scale, out
        )
