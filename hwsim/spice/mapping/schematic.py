"""A circuit as a list of cells, with what drives it from outside and the nodes where it is read."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from hwsim.netlist import Unit
from hwsim.netlist.wire import Floats
from hwsim.spice import cells
from hwsim.spice.cells import Cell
from hwsim.spice.cells.parts import (
    BIAS,
    COMMON,
    EARLY,
    FLOOR,
    ONE,
    RAIL_VOLTS,
    SHORT_UM,
    SPAN_VOLTS,
    SWITCH_WIDTH_UM,
    TOP,
    ZERO,
    Band,
    Line,
)
from hwsim.spice.cells.references import LADDER, RUNGS, Tap
from hwsim.spice.mapping.drives import UNSAMPLED, WHOLE, ZEROING, Clock, InputFeed, Level
from hwsim.spice.process import Process
from hwsim.spice.ranges import FLOOR_VOLTS, Scale

T = TypeVar("T")
Terms = Iterable[tuple[str, float]]
MOST_STAGES = 32  # of the shift register; a line that lasts longer comes from a counter outside
GATE_SWING_VOLTS = 0.75  # from a probability of 1 to the least that a table holds
SMALL_SWITCH_UM2 = 0.1  # such a switch leaves about 0.1 mV on a probability's adder, or 0.3%


class Rest(NamedTuple):
    """A node's voltage while the chip is zeroed: so many `volts`, above that of probability 1 if it is a `gate`."""

    volts: float
    gate: bool = False

    @property
    def band(self) -> Band:
        return Band.LOW if self.gate else Band.of(self.volts)

    @property
    def moving_band(self) -> Band:
        return Band.LOW if self.gate else Band.ANY

    @property
    def hush(self) -> int:
        """A millivolt is 3% of a probability, so there the amplifiers' noise decides the yield."""
        return 2 if self.gate else 1

    @property
    def swing_volts(self) -> float:
        return GATE_SWING_VOLTS if self.gate else max(self.volts - FLOOR_VOLTS, RAIL_VOLTS[TOP] - self.volts)


@dataclass
class Schematic:
    """Every loop among `cells` passes through a Delay or a Hold. Voltages are those of nominal pins at 27 °C.

    `owners` names the unit that each serves, or None where it is shared; the units `on_host` have none.
    `nodes` has each element of each signal that is a voltage, on its entry in `scales`, or a gate voltage,
    with none. `flags` has, for each element of an index, a node per level: the first that is high is the
    value, and else the last.

    `rests` has the nodes that go to rest by themselves, or are `still`. Any other gets a Gate before an adder
    reads it, which takes it to its node in `homes`. The cells whose nodes are in `sequencer` make some of the `lines`.
    """

    process: Process
    step_seconds: float
    on_host: list[Unit]
    cells: list[Cell] = field(default_factory=list)
    owners: list[str | None] = field(default_factory=list)
    lines: dict[Line, Clock | Level] = field(default_factory=dict)
    feeds: dict[str, InputFeed] = field(default_factory=dict)
    nodes: dict[str, list[str]] = field(default_factory=dict)
    flags: dict[str, list[list[str]]] = field(default_factory=dict)
    scales: dict[str, Scale] = field(default_factory=dict)
    rests: dict[str, Rest] = field(default_factory=dict)
    still: set[str] = field(default_factory=set)
    homes: dict[str, str] = field(default_factory=dict)
    first_possible: dict[str, Floats] = field(default_factory=dict)
    sequencer: set[str] = field(default_factory=set)
    owner: str | None = None
    _taps: set[Tap] = field(default_factory=set)
    _shared: dict[Hashable, Any] = field(default_factory=dict)
    _count: int = 0

    def __post_init__(self) -> None:
        self.rests |= {pin: Rest(RAIL_VOLTS[pin]) for pin in (FLOOR, COMMON, TOP)}
        self.still |= set(self.rests)
        self.lines |= {ZERO: Clock(), EARLY: Clock(ZEROING)}
        self._shared |= {clock: line for line, clock in self.lines.items()}
        self.line(Clock(UNSAMPLED))  # its edges mark where signals are read
        self.place(cells.Bias(BIAS))

    def finish(self) -> Schematic:
        """Add the ladder, once every tap is known."""
        self.owner = None
        used = {node for cell in self.cells for node in cell.ports.values()}
        if taps := [tap for tap in self._taps if tap.node in used]:
            self.place(cells.Ladder(LADDER, tuple(sorted(taps, key=lambda tap: tap.rung))))
        return self

    @property
    def thermal(self) -> bool:
        """Whether voltages stand for logs of currents anywhere, so that the references must follow kT/q."""
        return any(
            isinstance(cell, cells.UnitDiode | cells.Gilbert | cells.Integrator) for cell in self.cells
        )

    def nodes_of(self, signal: str) -> list[str]:
        """Where a signal is read: nowhere, if the circuit does not form it."""
        return self.nodes.get(signal) or [node for flags in self.flags.get(signal, []) for node in flags]

    def fresh(self) -> str:
        self._count += 1
        return f"n{self._count}"

    def place(self, cell: Cell, home: str | None = None) -> str:
        self.cells.append(cell)
        self.owners.append(self.owner)
        if home:
            self.homes[cell.out] = home
        return cell.out

    def once(self, key: Hashable, make: Callable[[], T], *, shared: bool = False) -> T:
        """What `make` gave the first time. If `shared`, its cells belong to no unit."""
        if key not in self._shared:
            owner, self.owner = self.owner, None if shared else self.owner
            self._shared[key] = make()
            self.owner = owner
        return self._shared[key]

    def line(self, drive: Clock) -> Line:
        def make() -> Line:
            line, count = Line(self.fresh(), self.fresh()), len(self.cells)
            self.lines[line] = drive
            if 1 < drive.until <= MOST_STAGES:
                self._count_down(drive, line)
                self.sequencer |= {cell.out for cell in self.cells[count:]}
            return line

        return self.once(drive, make, shared=True)

    def _count_down(self, drive: Clock, line: Line) -> None:
        """A line for a sequence's first steps, from that for the first alone: a stage of a shift register.

        It is on in the first step, and whenever the stage before was on a step ago. The phases of its two
        latches never overlap. The first step's line also hides whatever charge the master powers up with.
        """
        if drive.span != WHOLE:
            whole = self.line(replace(drive, span=WHOLE))
            self.nor(self.nor(whole.off, ZERO.off, out=line.on), out=line.off)
            return
        first, before = (self.line(replace(drive, until=until)) for until in (1, math.ceil(drive.until) - 1))
        master = self.place(cells.Hold(self.fresh(), before.off, ~self.line(Clock(UNSAMPLED))))
        slave = self.place(cells.Hold(self.fresh(), self.nor(master, first.on), EARLY))
        self.nor(self.nor(slave, first.on, out=line.off), out=line.on)

    @property
    def driven(self) -> dict[Line, Clock | Level]:
        """The lines that come from outside."""
        return {line: drive for line, drive in self.lines.items() if line.on not in self.sequencer}

    def tap(self, volts: float) -> str:
        """A stored voltage: the ladder's nearest rung."""
        rung = round((volts - FLOOR_VOLTS) / SPAN_VOLTS * RUNGS)
        if not 0 < rung < RUNGS:
            return TOP if rung > 0 else FLOOR
        self._taps.add(tap := Tap(f"tap{rung}", rung))
        self.rests[tap.node] = Rest(tap.volts)
        self.still.add(tap.node)
        return tap.node

    @property
    def one(self) -> str:
        """The buffered gate voltage of probability 1."""
        if ONE not in self.rests:
            self.rests[ONE] = Rest(0.0, gate=True)
            self.still.add(ONE)
            owner, self.owner = self.owner, None
            self.place(cells.Maximum(ONE, (self.place(cells.UnitDiode(self.fresh())),), matched=True))
            self.owner = owner
        return ONE

    def gated(self, node: str, rest: str) -> str:
        """The node, but at the still node `rest` while the chip is zeroed."""
        at = self.rests[rest]
        own = None if node in self.still else self.rests.get(node)
        if own and own.gate == at.gate and abs(own.volts - at.volts) < SPAN_VOLTS / RUNGS:
            return node

        def gate() -> str:
            band = self.rests[node].band if node in self.still else at.moving_band
            out = self.place(cells.Gate(self.fresh(), node, rest, at.band, band))
            self.rests[out] = at
            return out

        return self.once(("gate", node, rest), gate, shared=node in self.still)

    def pulse(self, volts: float) -> tuple[str, str, float]:
        """A node that leaves an end of the ladder by about so many volts; that end; and its exact distance."""
        end = FLOOR if volts > 0 else TOP
        tap = self.tap(RAIL_VOLTS[end] + math.copysign(max(abs(volts), SPAN_VOLTS / 256), volts))
        return self.gated(tap, end), end, abs(self.rests[tap].volts - RAIL_VOLTS[end])

    def lean(self, rest: Rest) -> bool:
        """Whether an adder may save the capacitor that only cancels its zeroing switch's charge."""
        return rest.gate and math.prod(self.process.drawn("n", SWITCH_WIDTH_UM, SHORT_UM)) < SMALL_SWITCH_UM2

    def adder(self, weights: Mapping[str, float], rest: Rest, out: str | None = None) -> str:
        """`rest`, plus each node's weight times how far it has moved from its own rest.

        A rest that no tap has is made up by a pulse. Pulses come in a few sizes, so that adders share them.
        """
        home = self.one if rest.gate else self.tap(rest.volts)
        if abs(short := rest.volts - self.rests[home].volts) > SPAN_VOLTS / RUNGS:
            size = SPAN_VOLTS / 2 ** min(max(math.floor(math.log2(SPAN_VOLTS / abs(short))), 0), 6)
            node, _, volts = self.pulse(math.copysign(size, -short))
            weights, rest = {**weights, node: -abs(short) / volts}, self.rests[home]
        swing = max((self.rests[node].swing_volts for node, w in weights.items() if w > 0), default=0.0)
        unit = self.process.cap_unit_ff * 1e-15
        cell = cells.Adder.rounded(out or self.fresh(), weights, home, unit, swing, self.lean(rest))
        self.rests[cell.out] = rest
        return self.place(replace(cell, rest_band=rest.band, band=rest.moving_band, hush=rest.hush))

    def add(self, terms: Terms, offset_volts: float = 0.0, out: str | None = None) -> str:
        """Σ weight · node + offset. The weights of gate voltages must add up to 0 or 1."""
        weights: dict[str, float] = {}
        volts, gates = float(offset_volts), 0.0
        for node, weight in terms:
            node = node if node in self.rests else self.gated(node, self.homes[node])
            volts += weight * self.rests[node].volts
            gates += weight * self.rests[node].gate
            if node not in self.still:
                weights[node] = weights.get(node, 0.0) + float(weight)
        return self.adder(weights, Rest(float(volts), bool(gates > 0.5)), out)

    def select(self, choices: Sequence[tuple[str, Line]], home: str | None = None) -> str:
        return self.place(cells.Selector(self.fresh(), tuple(choices)), home)

    def shut(self, node: str, until: float, volts: float = FLOOR_VOLTS) -> str:
        """The node, but held at the floor in a sequence's steps before `until`."""
        if not until:
            return node
        start = self.line(Clock(WHOLE, 1, until))
        return self.select([(self.tap(volts), start), (node, ~start)], self.homes.get(node))

    def nor(self, *inputs: str, out: str | None = None) -> str:
        return self.place(cells.Nor(out or self.fresh(), inputs))

    def restore(self, node: str, line: Line) -> None:
        """Drive a line from a node that is only roughly high or low."""
        self.nor(self.nor(node, out=line.off), out=line.on)
