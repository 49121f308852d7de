"""A netlist's wires as nodes, and the small circuits that several kinds of unit are made of."""

from __future__ import annotations

import math
from collections.abc import Sequence

from hwsim.netlist import Kind, Netlist, Unit, Wire
from hwsim.netlist.masks import first_possible
from hwsim.netlist.ranges import elements
from hwsim.netlist.wire import Floats
from hwsim.spice import cells
from hwsim.spice.cells.parts import DRAIN, GROUND, RAIL_VOLTS, SUPPLY, Line
from hwsim.spice.mapping.schematic import Schematic
from hwsim.spice.ranges import FLOOR_VOLTS, HIGH_VOLTS, LOW_VOLTS, Scale, scales

MULTIPLIER_INPUT = 0.15  # tanh's argument at full scale, where it is within 1% of a line
MULTIPLIER_TRIM = 1.053  # for moderate inversion, drain conductance and finite gain; from the sweep
STACK_VOLTS = 0.22  # a multiplier's pairs sit this far either side of where the slope factor is known


class Mapper:
    """Fills the schematic `s`. Every signal's nodes are named first, so that units can be placed in any order."""

    def __init__(self, net: Netlist, units: Sequence[Unit], schematic: Schematic) -> None:
        self.s = s = schematic
        self.nat = s.process.volts_per_nat
        s.scales, s.first_possible = scales(net, units), first_possible(units)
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
            else:
                s.nodes[signal.name] = names
            if signal.kind is Kind.PROB:
                s.reference(1.0)

    def nodes(self, wire: Wire) -> list[str]:
        return [self.s.nodes[name][element] for name, element in wire.taps()]

    def linear(self, wire: Wire) -> list[tuple[str, Scale]]:
        """Each element as a voltage in proportion to it."""
        if wire.kind is Kind.PROB:
            scale = Scale(RAIL_VOLTS[DRAIN], -cells.Load.swing_volts)
            return [(self._load(gate), scale) for gate in self.nodes(wire)]
        return [(self.s.nodes[name][element], self.s.scales[name]) for name, element in wire.taps()]

    def _load(self, gate: str) -> str:
        return self.s.once(("load", gate), lambda: self.s.place(cells.Load(self.s.fresh(), gate, DRAIN)))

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
