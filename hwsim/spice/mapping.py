"""From a netlist to cells, by kind of unit and kind of signal."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist import (
    Activation,
    Delay,
    Filter,
    Input,
    Kind,
    LogSum,
    Lookup,
    Max,
    Netlist,
    Normalize,
    Parameter,
    Product,
    Sum,
    Total,
    Unit,
    Wire,
)
from hwsim.netlist.units import Grouped
from hwsim.netlist.wire import Floats
from hwsim.spice import cells, ranges
from hwsim.spice.filters import place_filter
from hwsim.spice.parts import GROUND, SPLIT, SUPPLY, Line
from hwsim.spice.process import Process
from hwsim.spice.ranges import FLOOR_VOLTS, HIGH_VOLTS, LEAST_PROBABILITY, LOW_VOLTS, Scale
from hwsim.spice.schematic import Clock, Feed, Level, Schematic

MOST_TERMS = 200_000  # weights and table entries; ngspice would need days for more
MOST_GAIN = 256  # of a sum of probabilities, in unit transistors
TABLE_REFERENCE = 1e-3  # tables of probabilities are capacitor ratios between this and 1
MULTIPLIER_INPUT = 0.15  # tanh's argument at full scale, where it is within 1% of a line
MULTIPLIER_TRIM = 1.053  # for moderate inversion, drain conductance and finite gain; from the sweep
STACK_VOLTS = 0.22  # a multiplier's pairs sit this far either side of where the slope factor is known


@lru_cache(maxsize=8)
def host_units(net: Netlist) -> list[Unit]:
    """Running totals, which outgrow any voltage, and all that reads them."""
    found: list[Unit] = []
    for stage in net.stages:
        if any(isinstance(u, Total) or not set(found).isdisjoint(net.reads(u)) for u in stage.units):
            found.extend(stage.units)
    return found


def map_netlist(net: Netlist, process: Process) -> Schematic:
    on_host = host_units(net)
    units = [unit for unit in net.units if unit not in on_host]
    terms = sum(p.values.size for unit in units for p in unit.parameters.values())
    if terms > MOST_TERMS:
        raise InputError(f"{net.name} has {terms:,} constants; a circuit may have up to {MOST_TERMS:,}")
    for unit in units:
        unit.require(
            unit.signals[0].kind is not Kind.TOTAL, "it has no analog form: no voltage holds a total"
        )
    mapper = _Mapper(net, units, Schematic(process))
    for unit in units:
        mapper.s.owner = unit.name
        mapper.place(unit)
    return mapper.s


def _groups(unit: Grouped) -> list[slice]:
    return [slice(*ends) for ends in pairwise(unit.starts.tolist())]


class _Mapper:
    """Every signal's nodes are named first, so that units can be placed in any order."""

    def __init__(self, net: Netlist, units: Sequence[Unit], schematic: Schematic) -> None:
        self.s = s = schematic
        self.nat = s.process.volts_per_nat
        s.scales, s.first_possible = ranges.scales(net, units), ranges.first_possible(units)
        self.steering = {name for unit in units for wire in unit.wires.values() for name in wire.sources}
        self.reported = {name for wire in net.outputs.values() for name in wire.sources}
        self.reported |= {name for unit in host_units(net) for w in unit.wires.values() for name in w.sources}
        self.lines: dict[str, list[list[Line]]] = {}
        for number, signal in enumerate(signal for unit in units for signal in unit.signals):
            names = [f"s{number}_{i}" for i in range(signal.size)]
            if signal.kind is Kind.INDEX:
                levels = range(signal.levels)
                self.lines[signal.name] = [[Line(f"{n}is{k}", f"{n}not{k}") for k in levels] for n in names]
                s.flags[signal.name] = [[line.on for line in lines] for lines in self.lines[signal.name]]
            else:
                s.nodes[signal.name] = names
            if signal.kind is Kind.PROB:
                s.reference(1.0)

    def place(self, unit: Unit) -> None:
        s, kind = self.s, unit.signals[0].kind
        outs = s.nodes.get(unit.name, [])
        match unit:
            case Input():
                self.input(unit, outs)
            case Lookup() if kind is Kind.INDEX:
                self.index_lookup(unit)
            case Lookup(table=Parameter(values=table)):
                self.table(unit, table, outs)
            case Lookup(table=Wire() as wire):
                rows = self.on_scale(wire, unit.name)
                for column, (out, lines) in enumerate(zip(outs, self.selecting(unit), strict=True)):
                    choices = tuple(zip(rows[column :: unit.columns], lines, strict=True))
                    s.buffer(s.place(cells.Selector(s.fresh(), choices)), out)
            case Sum() if kind is Kind.PROB:
                self.current_sum(unit, outs)
            case Sum():
                x, weights = self.linear(unit.x), unit.weights.values
                for out, group, bias in zip(outs, _groups(unit), unit.bias.values, strict=True):
                    self.affine(x[group], weights[group], bias, s.scales[unit.name], out)
            case Product() if kind is Kind.PROB:
                for out, a, b in zip(outs, self.nodes(unit.a), self.nodes(unit.b), strict=True):
                    s.add([(a, 1), (b, 1), (s.one, -1)], out=out)
            case Product():
                self.multiply(unit.a, unit.b, s.scales[unit.name], outs)
            case Max():
                nodes = self.on_scale(unit.x, unit.name)
                for i, (out, group) in enumerate(zip(outs, _groups(unit), strict=True)):
                    self.pick(
                        nodes[group], out, unit.signals[1].name, i, float(s.first_possible[unit.name][i])
                    )
            case LogSum():
                self.log_sum(unit, outs)
            case Normalize():
                self.normalize(unit, outs)
            case Activation():
                self.activation(unit, outs)
            case Delay():
                self.delay(unit, outs)
            case Filter():
                place_filter(self, unit, outs)
            case _:
                raise InputError(f"{unit}: it has no analog form")

    def nodes(self, wire: Wire) -> list[str]:
        return [self.s.nodes[name][element] for name, element in wire.taps()]

    def linear(self, wire: Wire) -> list[tuple[str, Scale]]:
        """Each element as a voltage in proportion to it."""
        if wire.kind is Kind.PROB:
            return [self.s.linear(node) for node in self.nodes(wire)]
        return [(self.s.nodes[name][element], self.s.scales[name]) for name, element in wire.taps()]

    def masked(self, wire: Wire) -> list[tuple[str, Scale]]:
        """As `linear`, but low while the masks make it −∞: the difference of two floors could be anything."""
        firsts = ranges.read(wire, self.s.first_possible).tolist()
        return [
            (self.s.shut(node, t), scale) for (node, scale), t in zip(self.linear(wire), firsts, strict=True)
        ]

    def affine(
        self,
        x: Sequence[tuple[str, Scale]],
        weights: Sequence[float] | Floats,
        bias: float,
        scale: Scale,
        out: str | None = None,
    ) -> str:
        """Σ weight · x + bias, on this scale."""
        if bias == -math.inf:
            return self.s.add([], float(scale.volts(bias)), out)
        gains = [w * scale.slope / own.slope for (_, own), w in zip(x, weights, strict=True)]
        zeros = sum(gain * own.zero for (_, own), gain in zip(x, gains, strict=True))
        terms = [(node, gain) for (node, _), gain in zip(x, gains, strict=True)]
        return self.s.add(terms, scale.zero + scale.slope * bias - zeros, out)

    def rescaled(self, node: str, own: Scale, scale: Scale) -> str:
        if own == scale:
            return node
        return self.s.once((node, scale), lambda: self.affine([(node, own)], [1], 0, scale))

    def on_scale(self, wire: Wire, signal: str) -> list[str]:
        """A wire's nodes, on the scale of a signal of its own kind."""
        if wire.kind is Kind.PROB:
            return self.nodes(wire)
        return [self.rescaled(node, own, self.s.scales[signal]) for node, own in self.linear(wire)]

    def as_gate(self, x: tuple[str, Scale], gain: float, out: str | None = None, shift: float = 0.0) -> str:
        """The gate voltage of exp(gain · x), plus `shift` volts."""
        node, scale = x
        weight = gain * self.nat / scale.slope
        return self.s.add([(node, weight), (self.s.one, 1)], shift - weight * scale.zero, out)

    def log(self, gate: str, scale: Scale, out: str) -> None:
        gain = scale.slope / self.nat
        self.s.add([(gate, gain), (self.s.one, -gain)], scale.zero, out)

    def index_lines(self, wire: Wire) -> list[list[Line]]:
        never = Line(GROUND, SUPPLY)
        found = [self.lines[name][element] for name, element in wire.taps()]
        return [lines + [never] * (wire.levels - len(lines)) for lines in found]

    def selecting(self, unit: Lookup) -> list[list[Line]]:
        """The lines that choose each column's row."""
        return self.index_lines(unit.index) * (unit.columns // len(unit.index))

    def input(self, unit: Input, outs: Sequence[str]) -> None:
        s = self.s
        for element, lines in enumerate(self.lines.get(unit.name, [])):
            s.lines |= {line: Level(unit.name, element, value) for value, line in enumerate(lines)}
        for element, out in enumerate(outs):
            if unit.kind is Kind.PROB:
                diode = s.place(cells.Diode(s.fresh()))
                s.gate_voltage(diode, 1 + s.process.drain_per_volt * self.nat, out)
                out = diode
            s.feeds[out] = Feed(unit.name, element, s.scales.get(unit.name))

    def table(self, unit: Lookup, table: Floats, outs: Sequence[str]) -> None:
        """A capacitor per entry. The selected row's wire steps between two references, and the rest stay."""
        s = self.s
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

        for column, (out, lines) in enumerate(zip(outs, self.selecting(unit), strict=True)):
            terms = [(row(line), w) for line, w in zip(lines, weights[:, column], strict=True) if w]
            total = weights[:, column].sum()
            if unit.kind is Kind.PROB:
                s.add([*terms, (rest, 1 - total)], out=out)
            else:
                s.add(terms, usual[column] - total * HIGH_VOLTS, out)

    def index_lookup(self, unit: Lookup) -> None:
        s, table = self.s, unit.table
        for column, selecting in enumerate(self.selecting(unit)):
            for level, out in enumerate(self.lines[unit.name][column]):
                if isinstance(table, Wire):
                    rows = [lines[level].on for lines in self.index_lines(table[column :: unit.columns])]
                else:
                    rows = [SUPPLY if value == level else GROUND for value in table.values[:, column]]
                s.restore(s.place(cells.Selector(s.fresh(), tuple(zip(rows, selecting, strict=True)))), out)

    def current_sum(self, unit: Sum, outs: Sequence[str]) -> None:
        """A splitter per input, and a collector per sum. What an input's weights leave over is spilt."""
        s = self.s
        collecting = [s.fresh() for _ in outs]
        shares: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for node, group, weight in zip(self.nodes(unit.x), unit.group_of, unit.weights.values, strict=True):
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
        gain = 1 + 2.3 * s.process.drain_per_volt * self.nat
        for out, node, bias in zip(outs, collecting, unit.bias.values, strict=True):
            s.gate_voltage(s.place(cells.Collector(s.fresh(), node, float(bias))), gain, out)

    def multiply(self, a: Wire, b: Wire, scale: Scale, outs: Sequence[str]) -> None:
        s = self.s

        def small(x: tuple[str, Scale], shift: float) -> tuple[tuple[str, str], float]:
            """A pair of inputs around a centre, and the value that makes tanh's argument 1."""
            own = x[1]
            volts = max(HIGH_VOLTS - own.zero, own.zero - LOW_VOLTS) if own.slope > 0 else -own.slope
            full = volts / abs(own.slope) / MULTIPLIER_INPUT
            centre = s.once(("centre", shift), lambda: s.add([(s.one, 1)], shift), shared=True)
            return (s.once((x, shift), lambda: self.as_gate(x, 2 / full, shift=shift)), centre), full

        for out, x, y in zip(outs, self.linear(a), self.linear(b), strict=True):
            (lower, first), (upper, second) = small(x, -STACK_VOLTS), small(y, STACK_VOLTS)
            cell = cells.Gilbert(s.fresh(), s.fresh(), lower, upper)
            self.difference(cell, first * second * MULTIPLIER_TRIM, 0, scale, out)

    def difference(self, cell: cells.Gilbert, full: float, bias: float, scale: Scale, out: str) -> None:
        """The gain is high, so a twin with nothing at its inputs takes the amplifier's offset away."""
        s, gain, zero = self.s, full * scale.slope / cell.swing_volts, scale.zero + scale.slope * bias

        def amplified(cell: cells.Gilbert) -> list[tuple[str, float]]:
            return [(s.place(cell), gain), (cell.minus, -gain)]

        a, b = (cell.a[1], cell.a[1]), cell.b and (cell.b[1], cell.b[1])
        idle = s.once(
            (a, b, gain, zero), lambda: s.add(amplified(cells.Gilbert(s.fresh(), s.fresh(), a, b)), zero)
        )
        s.add([*amplified(cell), (idle, -1)], 2 * zero, out)

    def pick(self, nodes: Sequence[str], out: str, index: str, element: int, until: float = 0) -> None:
        """A maximum, with flags if its index is wanted, and one-hot lines if that steers other units."""
        s, lines = self.s, self.lines[index][element]
        if index not in self.steering | self.reported:
            s.place(cells.Maximum(out, tuple(nodes)))
            s.flags.pop(index, None)
            return
        # While every input is impossible, they tie, and the first must win.
        nodes = [s.shut(node, until, FLOOR_VOLTS + 0.05 * (i == 0)) for i, node in enumerate(nodes)]
        flags = [s.fresh() for _ in nodes[1:]]  # the last input wins when no other does
        s.place(cells.Maximum(out, tuple(nodes), tuple(flags)))
        if index not in self.steering:
            s.flags[index][element] = [*flags, SUPPLY]
            return
        earlier = GROUND
        for line, flag in zip(lines, [*flags, *[SUPPLY] * len(lines)], strict=False):
            s.nor(s.nor(s.nor(flag), earlier, out=line.on), out=line.off)
            if line != lines[-1]:
                earlier = s.nor(s.nor(flag, earlier))

    def best(self, x: Sequence[tuple[str, Scale]], scale: Scale, out: str) -> tuple[str, Scale]:
        return self.s.place(cells.Maximum(out, tuple(self.rescaled(*own, scale) for own in x))), scale

    def log_sum(self, unit: LogSum, outs: Sequence[str]) -> None:
        """The best term, plus the log of the summed currents of all terms relative to it."""
        s, x, scale = self.s, self.linear(unit.x), self.s.scales[unit.name]
        for out, group in zip(outs, _groups(unit), strict=True):
            best, _ = self.best(x[group], scale, s.fresh())
            weight = self.nat / scale.slope
            nodes = [self.rescaled(*own, scale) for own in x[group]]
            gates = [s.add([(node, weight), (best, -weight), (s.one, 1)]) for node in nodes]
            total = s.place(cells.SoftMaximum(s.fresh(), tuple(gates)))
            logs = [(node, Scale(0, self.nat)) for node in (total, s.one)]
            self.affine([(best, scale), *logs], [1, 1, -1], 0, scale, out)

    def normalize(self, unit: Normalize, outs: Sequence[str]) -> None:
        s, name = self.s, unit.signals[1].name
        if unit.x.kind is Kind.LOG:
            x = self.linear(unit.x)
            for scale_out, group in zip(s.nodes[name], _groups(unit), strict=True):
                best = self.best(x[group], s.scales[name], scale_out)
                for out, own in zip(outs[group], x[group], strict=True):
                    self.affine([own, best], [1, -1], 0, s.scales[unit.name], out)
            return
        gates = self.nodes(unit.x)
        for scale_out, group in zip(s.nodes[name], _groups(unit), strict=True):
            total = s.place(cells.SoftMaximum(s.fresh(), tuple(gates[group])))
            for out, gate in zip(outs[group], gates[group], strict=True):
                s.add([(gate, 1), (total, -1), (s.one, 1)], out=out)
            self.log(total, s.scales[name], scale_out)

    def activation(self, unit: Activation, outs: Sequence[str]) -> None:
        s, function = self.s, unit.function
        if function == "square":
            self.multiply(unit.x, unit.x, s.scales[unit.name], outs)
        elif function == "log":
            for out, gate in zip(outs, self.nodes(unit.x), strict=True):
                self.log(gate, s.scales[unit.name], out)
        elif function == "exp":
            for out, x in zip(outs, self.linear(unit.x), strict=True):
                self.as_gate(x, 1, out)
        elif function == "step":
            self.reported.add(unit.name)
            for element, (node, scale) in enumerate(self.masked(unit.x)):
                self.pick([s.rail(scale.zero), node], s.fresh(), unit.name, element)
        elif function == "ramp":
            scale = s.scales[unit.name]
            for out, x in zip(outs, self.masked(unit.x), strict=True):
                self.best([(s.rail(scale.zero), scale), x], scale, out)
        else:
            gain, full, bias = (2, 1.0, 0.0) if function == "tanh" else (1, 0.5, 0.5)
            for out, x in zip(outs, self.linear(unit.x), strict=True):
                pair = cells.Gilbert(s.fresh(), s.fresh(), (self.as_gate(x, gain), s.one))
                self.difference(pair, full, bias, s.scales[unit.name], out)

    def delay(self, unit: Delay, outs: Sequence[str]) -> None:
        s, period, initial = self.s, unit.x.period, unit.initial.values.tolist()

        def holds(x: str) -> list[str]:
            return [s.place(cells.Hold(s.fresh(), x, s.line(Clock("write", period, i)))) for i in range(2)]

        def in_turn(held: Sequence[str], first: str, out: str, until: float = 0) -> str:
            until = max(until, period)
            clocks = (
                Clock("read", period, 0, until),
                Clock("read", period, 1, until),
                Clock("start", 1, 0, until),
            )
            return s.place(cells.Selector(out, tuple(zip([*held, first], map(s.line, clocks), strict=True))))

        if unit.x.kind is Kind.INDEX:
            for value, given, own in zip(
                initial, self.index_lines(unit.x), self.lines[unit.name], strict=True
            ):
                for level, line in enumerate(own):
                    first = SUPPLY if level == value else GROUND
                    s.restore(in_turn(holds(given[level].on), first, s.fresh()), line)
            return
        for element, x in enumerate(self.on_scale(unit.x, unit.name)):
            value, out = initial[element], outs[element]
            if unit.x.kind is Kind.PROB:
                first = s.reference(value) if value else s.rail(FLOOR_VOLTS)
            else:
                first = s.rail(float(s.scales[unit.name].volts(value)))
            buffers = [s.buffer(held) for held in holds(x)]
            s.behind[out] = buffers[0]
            in_turn(buffers, first, out, float(s.first_possible[unit.name][element]))
