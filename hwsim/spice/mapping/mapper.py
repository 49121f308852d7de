"""A netlist's wires as nodes, and the small circuits that several kinds of unit are made of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hwsim.netlist import Delay, Filter, Input, Kind, Netlist, Unit, Wire
from hwsim.netlist.masks import first_possible
from hwsim.netlist.ranges import elements
from hwsim.netlist.wire import Floats
from hwsim.spice import cells
from hwsim.spice.cells.parts import COMMON, GROUND, RAIL_VOLTS, SUPPLY, Line
from hwsim.spice.cells.translinear import LOAD_VOLTS
from hwsim.spice.mapping.schematic import Rest, Schematic
from hwsim.spice.options import ROOM_CELSIUS
from hwsim.spice.ranges import FLOOR_VOLTS, HIGH_VOLTS, LOW_VOLTS, Scale, scales

MULTIPLIER_INPUT = 0.15  # tanh's argument at full scale, where it is within 1% of a line
# For moderate inversion, drain conductance and finite gain; from the sweeps.
MULTIPLIER_TRIM, TANH_TRIM, TAIL_TRIM = 1.07, 1.03, 1.02
PAIR_VOLTS = 1.55  # at a pair's gates, this puts its sources where the slope factor is known
STACK_VOLTS = 0.22  # a multiplier's pairs sit this far either side of that


class Mapper:
    """Fills the schematic `s`, for 27 °C whatever the conditions. Every signal's nodes are named first."""

    def __init__(self, net: Netlist, units: Sequence[Unit], schematic: Schematic) -> None:
        self.s = s = schematic
        self.nat = replace(s.process, celsius=ROOM_CELSIUS).volts_per_nat
        s.scales, s.first_possible = scales(net, units), first_possible(units)
        for name in {name for unit in units if isinstance(unit, Filter) for name in unit.x.sources}:
            if isinstance(net.drivers[name], Input):
                s.scales[name] = centred(s.scales[name])
        self.steering = {name for unit in units for wire in unit.wires.values() for name in wire.sources}
        self.reported = {name for wire in net.outputs.values() for name in wire.sources}
        self.reported |= {name for unit in s.on_host for w in unit.wires.values() for name in w.sources}
        self.lines: dict[str, list[list[Line]]] = {}
        for number, signal in enumerate(signal for unit in units for signal in unit.signals):
            names = [f"s{number}_{i}" for i in range(signal.size)]
            if signal.kind is Kind.INDEX:
                levels = range(signal.levels)
                self.lines[signal.name] = [[Line(f"{n}is{k}", f"{n}not{k}") for k in levels] for n in names]
                s.flags[signal.name] = [[line.on for line in lines] for lines in self.lines[signal.name]]
                continue
            s.nodes[signal.name] = names
            s.homes |= dict.fromkeys(names, home := self.home(signal.name))
            if isinstance(net.drivers[signal.name], Delay) and signal.period == 1:
                s.rests |= dict.fromkeys(names, s.rests[home])

    def home(self, signal: str) -> str:
        """The node of a score or a real of 0, or of a probability of 1."""
        return self.s.tap(scale.zero) if (scale := self.s.scales.get(signal)) else self.s.one

    def nodes(self, wire: Wire) -> list[str]:
        return [self.s.nodes[name][element] for name, element in wire.taps()]

    def linear(self, wire: Wire) -> list[tuple[str, Scale]]:
        """Each element as a voltage in proportion to it."""
        if wire.kind is Kind.PROB:
            scale = Scale(RAIL_VOLTS[COMMON], -LOAD_VOLTS)
            return [(self._load(gate), scale) for gate in self.nodes(wire)]
        return [(self.s.nodes[name][element], self.s.scales[name]) for name, element in wire.taps()]

    def _load(self, gate: str) -> str:
        return self.s.once(("load", gate), lambda: self.s.place(cells.Load(self.s.fresh(), gate), COMMON))

    def masked(self, wire: Wire) -> list[tuple[str, Scale]]:
        """As `linear`, but low while the masks make it −∞: the difference of two floors could be anything."""
        firsts = elements(wire, self.s.first_possible).tolist()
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

    def as_gate(self, x: tuple[str, Scale], out: str) -> None:
        """The gate voltage of exp(x), with the slope that the transistor has near a probability of 1."""
        node, scale = x
        weight = self.nat * (1 + 0.6 * self.s.process.bend) / scale.slope
        self.s.add([(node, weight), (self.s.one, 1)], -weight * scale.zero, out)

    def log(self, gate: str, scale: Scale, out: str) -> None:
        gain = scale.slope / self.nat
        self.s.add([(gate, gain), (self.s.one, -gain)], scale.zero, out)

    def index_lines(self, wire: Wire) -> list[list[Line]]:
        never = Line(GROUND, SUPPLY)
        found = [self.lines[name][element] for name, element in wire.taps()]
        return [lines + [never] * (wire.levels - len(lines)) for lines in found]

    def pair_inputs(self, x: tuple[str, Scale], gain: float, volts: float = PAIR_VOLTS) -> tuple[str, str]:
        """Two gates about `volts`, at which a differential pair gives tanh(gain · x). At rest they are equal."""
        centre = self.s.tap(volts)
        small = self.rescaled(*x, Scale(self.s.rests[centre].volts, 2 * self.nat * gain))
        return self.s.gated(small, centre), centre

    def multiply(self, a: Wire, b: Wire, scale: Scale, outs: Sequence[str]) -> None:
        def full(own: Scale) -> float:
            """The value that makes tanh's argument 1."""
            return (extent(own) if own.slope > 0 else -own.slope) / abs(own.slope) / MULTIPLIER_INPUT

        for out, x, y in zip(outs, self.linear(a), self.linear(b), strict=True):
            lower = self.pair_inputs(x, 1 / full(x[1]), PAIR_VOLTS - STACK_VOLTS)
            upper = self.pair_inputs(y, 1 / full(y[1]), PAIR_VOLTS + STACK_VOLTS)
            cell = cells.Gilbert(self.s.fresh(), self.s.fresh(), lower, upper)
            self.difference(cell, full(x[1]) * full(y[1]) * MULTIPLIER_TRIM, 0, scale, out)

    def difference(self, cell: cells.Gilbert, full: float, bias: float, scale: Scale, out: str) -> None:
        """`bias`, plus `full` times the share of its swing that the cell gives."""
        s, gain = self.s, full * scale.slope / cell.swing_volts
        s.rests |= dict.fromkeys([s.place(cell), cell.minus], Rest(HIGH_VOLTS))
        s.add([(cell.out, gain), (cell.minus, -gain)], scale.zero + scale.slope * bias, out)

    def pick(self, nodes: Sequence[str], out: str, index: str, element: int, until: float = 0) -> None:
        """A maximum, with flags if its index is wanted, and one-hot lines if that steers other units."""
        s, lines = self.s, self.lines[index][element]
        if index not in self.steering | self.reported:
            s.place(cells.Maximum(out, tuple(nodes), matched=True))
            s.flags.pop(index, None)
            return
        # While every input is impossible, they tie, and the first must win.
        nodes = [s.shut(node, until, FLOOR_VOLTS + 0.05 * (i == 0)) for i, node in enumerate(nodes)]
        flags = [s.fresh() for _ in nodes[1:]]  # the last input wins when no other does
        s.place(cells.Maximum(out, tuple(nodes), tuple(flags), matched=True))
        if index not in self.steering:
            s.flags[index][element] = [*flags, SUPPLY]
            return
        earlier = GROUND
        for line, flag in zip(lines, [*flags, *[SUPPLY] * len(lines)], strict=False):
            s.nor(s.nor(s.nor(flag), earlier, out=line.on), out=line.off)
            if line != lines[-1]:
                earlier = s.nor(s.nor(flag, earlier))

    def best(self, x: Sequence[tuple[str, Scale]], scale: Scale, out: str, *, matched: bool = True) -> str:
        inputs = tuple(self.rescaled(*own, scale) for own in x)
        return self.s.place(cells.Maximum(out, inputs, matched=matched), self.s.tap(scale.zero))


def extent(scale: Scale) -> float:
    """The most volts by which a signal leaves its zero."""
    return max(HIGH_VOLTS - scale.zero, scale.zero - LOW_VOLTS)


def centred(scale: Scale) -> Scale:
    """The same values about `common`, as a Filter takes them."""
    return Scale(RAIL_VOLTS[COMMON], scale.slope * (RAIL_VOLTS[COMMON] - LOW_VOLTS) / extent(scale))
