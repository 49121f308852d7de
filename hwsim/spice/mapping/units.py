"""The cells of each kind of unit, by kind of signal."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import assert_never

import numpy as np

from hwsim.netlist import Kind, Parameter, Wire, units
from hwsim.netlist.ranges import AnyUnit
from hwsim.netlist.wire import Floats
from hwsim.spice import cells
from hwsim.spice.cells.parts import DRAIN, GROUND, RAIL_VOLTS, SPLIT, SUPPLY, Line
from hwsim.spice.mapping.mapper import Mapper
from hwsim.spice.mapping.schematic import HoldClock, InputFeed, Level
from hwsim.spice.ranges import FLOOR_VOLTS, HIGH_VOLTS, LEAST_PROBABILITY, LOW_VOLTS, Scale

MOST_GAIN = 256  # of a sum of probabilities, in unit transistors
TABLE_REFERENCE = 1e-3  # tables of probabilities are capacitor ratios between this and 1
FILTER_VOLTS = 0.02  # the most that any input can cause at any tap; a pair's tanh is then 3% short of a line
CASCODE_VOLTS = 1.95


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
                choices = tuple(zip(rows[column :: unit.columns], lines, strict=True))
                s.buffer(s.place(cells.Selector(s.fresh(), choices)), out)
        case units.Sum() if kind is Kind.PROB:
            _current_sum(m, unit, outs)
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
            s.gate_voltage(diode, 1 + s.process.drain_per_volt * m.nat, out)
            out = diode
        s.feeds[out] = InputFeed(unit.name, element, s.scales.get(unit.name))


def _table(m: Mapper, unit: units.Lookup, table: Floats, outs: Sequence[str]) -> None:
    """A capacitor per entry. The selected row's wire steps between two references, and the rest stay."""
    s = m.s
    if unit.kind is Kind.PROB:
        rest, step = s.one, s.reference(TABLE_REFERENCE)
        weights = np.log(np.maximum(table, LEAST_PROBABILITY)) / math.log(TABLE_REFERENCE)
    else:
        rest, step = s.rail(HIGH_VOLTS), s.rail(LOW_VOLTS)
        volts = s.scales[unit.name].volts(table)
        usual = np.median(volts, axis=0)  # the least capacitance in all, and so the least offset
        weights = (usual - volts) / (HIGH_VOLTS - LOW_VOLTS)

    def row(line: Line) -> str:
        choices = (step, line), (rest, Line(line.off, line.on))
        return s.once((line, rest), lambda: s.place(cells.Selector(s.fresh(), choices)))

    for column, (out, lines) in enumerate(zip(outs, _selecting(m, unit), strict=True)):
        terms = [(row(line), w) for line, w in zip(lines, weights[:, column], strict=True) if w]
        total = weights[:, column].sum()
        if unit.kind is Kind.PROB:
            s.add([*terms, (rest, 1 - total)], out=out)
        else:
            s.add(terms, usual[column] - total * HIGH_VOLTS, out)


def _index_lookup(m: Mapper, unit: units.Lookup) -> None:
    s, table = m.s, unit.table
    for column, selecting in enumerate(_selecting(m, unit)):
        for level, out in enumerate(m.lines[unit.name][column]):
            if isinstance(table, Wire):
                rows = [lines[level].on for lines in m.index_lines(table[column :: unit.columns])]
            else:
                rows = [SUPPLY if value == level else GROUND for value in table.values[:, column]]
            s.restore(s.place(cells.Selector(s.fresh(), tuple(zip(rows, selecting, strict=True)))), out)


def _current_sum(m: Mapper, unit: units.Sum, outs: Sequence[str]) -> None:
    """A splitter per input, and a collector per sum. What an input's weights leave over is spilt."""
    s = m.s
    collecting = [s.fresh() for _ in outs]
    shares: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for node, group, weight in zip(m.nodes(unit.x), unit.group_of, unit.weights.values, strict=True):
        if weight:
            shares[node][collecting[group]] += float(weight)
    for node, own in shares.items():
        total = sum(own.values())
        unit.require(total <= MOST_GAIN, f"an input's weights add up to {total:g}, above {MOST_GAIN}")
        multiple = math.ceil(total * (1 - 1e-4))
        if total < multiple * (1 - 1e-4):
            own[SUPPLY] = multiple - total
        branches = [(target, s.weight(float(f"{w / multiple:.3g}"), SPLIT)) for target, w in own.items()]
        s.place(cells.Splitter(s.fresh(), node, multiple, tuple(branches)))
    # As a current falls, so does its diode's drain, while its tail's rises. Both inflate small
    # probabilities, frame after frame, unless this gain takes it back.
    gain = 1 + 2.3 * s.process.drain_per_volt * m.nat
    for out, node, bias in zip(outs, collecting, unit.bias.values, strict=True):
        s.gate_voltage(s.place(cells.Collector(s.fresh(), node, float(bias))), gain, out)


def _log_sum(m: Mapper, unit: units.LogSum, outs: Sequence[str]) -> None:
    """The best term, plus the log of the summed currents of all terms relative to it."""
    s, x, scale = m.s, m.linear(unit.x), m.s.scales[unit.name]
    for out, group in zip(outs, _groups(unit), strict=True):
        best, _ = m.best(x[group], scale, s.fresh())
        weight = m.nat / scale.slope
        nodes = [m.rescaled(*own, scale) for own in x[group]]
        gates = [s.add([(node, weight), (best, -weight), (s.one, 1)]) for node in nodes]
        total = s.place(cells.SoftMaximum(s.fresh(), tuple(gates)))
        logs = [(node, Scale(0, m.nat)) for node in (total, s.one)]
        m.affine([(best, scale), *logs], [1, 1, -1], 0, scale, out)


def _normalize(m: Mapper, unit: units.Normalize, outs: Sequence[str]) -> None:
    s, name = m.s, unit.signals[1].name
    if unit.x.kind is Kind.LOG:
        x = m.linear(unit.x)
        for scale_out, group in zip(s.nodes[name], _groups(unit), strict=True):
            best = m.best(x[group], s.scales[name], scale_out)
            for out, own in zip(outs[group], x[group], strict=True):
                m.affine([own, best], [1, -1], 0, s.scales[unit.name], out)
        return
    gates = m.nodes(unit.x)
    for scale_out, group in zip(s.nodes[name], _groups(unit), strict=True):
        total = s.place(cells.SoftMaximum(s.fresh(), tuple(gates[group])))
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
            m.as_gate(x, 1, out)
    elif function == "step":
        m.reported.add(unit.name)
        for element, (node, scale) in enumerate(m.masked(unit.x)):
            m.pick([s.rail(scale.zero), node], s.fresh(), unit.name, element)
    elif function == "ramp":
        scale = s.scales[unit.name]
        for out, x in zip(outs, m.masked(unit.x), strict=True):
            m.best([(s.rail(scale.zero), scale), x], scale, out)
    elif function == "tanh" or function == "sigmoid":
        gain, full, bias = (2, 1.0, 0.0) if function == "tanh" else (1, 0.5, 0.5)
        for out, x in zip(outs, m.linear(unit.x), strict=True):
            pair = cells.Gilbert(s.fresh(), s.fresh(), (m.as_gate(x, gain), s.one))
            m.difference(pair, full, bias, s.scales[unit.name], out)
    else:
        assert_never(function)


def _delay(m: Mapper, unit: units.Delay, outs: Sequence[str]) -> None:
    s, period, initial = m.s, unit.x.period, unit.initial.values.tolist()

    def holds(x: str) -> list[str]:
        return [s.place(cells.Hold(s.fresh(), x, s.line(HoldClock("write", period, i)))) for i in range(2)]

    def in_turn(held: Sequence[str], first: str, out: str, until: float = 0) -> str:
        until = max(until, period)
        clocks = (
            HoldClock("read", period, 0, until),
            HoldClock("read", period, 1, until),
            HoldClock("start", 1, 0, until),
        )
        return s.place(cells.Selector(out, tuple(zip([*held, first], map(s.line, clocks), strict=True))))

    if unit.x.kind is Kind.INDEX:
        for value, given, own in zip(initial, m.index_lines(unit.x), m.lines[unit.name], strict=True):
            for level, line in enumerate(own):
                first = SUPPLY if level == value else GROUND
                s.restore(in_turn(holds(given[level].on), first, s.fresh()), line)
        return
    for element, x in enumerate(m.on_scale(unit.x, unit.name)):
        value, out = initial[element], outs[element]
        if unit.x.kind is Kind.PROB:
            first = s.reference(value) if value else s.rail(FLOOR_VOLTS)
        else:
            first = s.rail(float(s.scales[unit.name].volts(value)))
        buffers = [s.buffer(held) for held in holds(x)]
        s.behind[out] = buffers[0]
        in_turn(buffers, first, out, float(s.first_possible[unit.name][element]))


def _filter(m: Mapper, unit: units.Filter, outs: Sequence[str]) -> None:
    """Each input is attenuated into the pairs' linear range, and each tap is buffered and amplified.

    A second-order section is two integrators in a loop. Their time constants' product sets the
    frequency and their ratio the Q, so it needs no positive feedback, and is stable at any amplitude.
    """
    s, scale = m.s, m.s.scales[unit.name]
    unit.require(unit.x.period == 1, "in analog it filters all of the time, so its input cannot be slowed")
    small = Scale(RAIL_VOLTS[DRAIN], scale.slope * FILTER_VOLTS / (HIGH_VOLTS - scale.zero))
    inputs = m.linear(unit.x)

    def integrate(out: str, plus: str, minus: str, steps: float) -> str:
        pace = (
            2 * m.nat / steps,
            s.step_seconds * s.process.bias,
        )  # the bench multiplies every current by `bias`
        return s.place(cells.Integrator(out, plus, minus, s.rail(CASCODE_VOLTS), *pace))

    for i, (out, radians) in enumerate(zip(outs, unit.radians.tolist(), strict=True)):
        chain, stage = divmod(i, unit.stages)
        if not stage:
            x = m.rescaled(*inputs[chain], small)
        tap, q = s.fresh(), 1.0
        if unit.q is not None:
            q = float(unit.q[i])
            x = integrate(s.fresh(), x, tap, 1 / (q * radians))
        x = integrate(tap, x, tap, q / radians)
        m.affine([(s.buffer(tap), small)], [1], 0, scale, out)
