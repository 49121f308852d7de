"""A circuit as a list of cells, with the ideal sources that drive it and the nodes where it is read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from hwsim.netlist import Batch, Unit
from hwsim.netlist.batch import Array, frame_numbers
from hwsim.netlist.wire import Floats
from hwsim.spice import cells
from hwsim.spice.cells import Cell
from hwsim.spice.cells.parts import ONE, RAIL_VOLTS, SOURCE, SUPPLY, Line
from hwsim.spice.process import Process
from hwsim.spice.ranges import FLOOR_VOLTS, Scale

T = TypeVar("T")
Terms = Iterable[tuple[str, float]]


@dataclass(frozen=True)
class HoldClock:
    """A line of a hold cell. `start` is on, and `read` off, in a sequence's steps before `until`."""

    role: Literal["write", "read", "start"]
    period: int
    phase: int = 0
    until: float = 0

    def states(self, batch: Batch) -> Array:
        """Whether the line is on, at each step."""
        step = frame_numbers(batch.lengths)
        if self.role == "start":
            return step < self.until
        writing = (np.cumsum(step % self.period == 0) - 1) % 2 == self.phase
        return writing if self.role == "write" else ~writing & (step >= self.until)


@dataclass(frozen=True)
class Level:
    """A line that is on while an element of an index input has this value."""

    signal: str
    element: int
    value: int

    def states(self, batch: Batch) -> Array:
        return batch.inputs[self.signal][:, self.element] == self.value


@dataclass(frozen=True)
class InputFeed:
    """An element of an input: a voltage on this scale or, with none, a current."""

    signal: str
    element: int
    scale: Scale | None

    def values(self, batch: Batch) -> Floats:
        """Volts, or else probabilities, at each step."""
        values = batch.inputs[self.signal][:, self.element]
        return self.scale.volts(values) if self.scale else values


@dataclass
class Schematic:
    """Every loop among `cells` passes through a Hold.

    `owners` names the unit that each serves, or None where it is shared; the units `on_host` have none.
    `nodes` has each element of each signal that is a voltage, on its entry in `scales`, or a gate voltage,
    with none. `flags` has, for each element of an index, a node per level: the first that is high is the
    value, and else the last.
    """

    process: Process
    step_seconds: float
    on_host: list[Unit]
    cells: list[Cell] = field(default_factory=list)
    owners: list[str | None] = field(default_factory=list)
    rails: dict[str, float] = field(default_factory=dict)
    lines: dict[Line, HoldClock | Level] = field(default_factory=dict)
    feeds: dict[str, InputFeed] = field(default_factory=dict)
    nodes: dict[str, list[str]] = field(default_factory=dict)
    flags: dict[str, list[list[str]]] = field(default_factory=dict)
    scales: dict[str, Scale] = field(default_factory=dict)
    behind: dict[str, str] = field(default_factory=dict)  # an amplifier that drives a node through a switch
    first_possible: dict[str, Floats] = field(default_factory=dict)
    owner: str | None = None
    _shared: dict[Hashable, Any] = field(default_factory=dict)
    _count: int = 0

    def __post_init__(self) -> None:
        self.rails |= {SUPPLY: self.process.supply_volts} | RAIL_VOLTS
        self.place(cells.Bias())

    def nodes_of(self, signal: str) -> list[str]:
        """Where a signal is read: nowhere, if the circuit does not form it."""
        return self.nodes.get(signal) or [node for flags in self.flags.get(signal, []) for node in flags]

    def fresh(self) -> str:
        self._count += 1
        return f"n{self._count}"

    def place(self, cell: Cell) -> str:
        self.cells.append(cell)
        self.owners.append(self.owner)
        return cell.out

    def once(self, key: Hashable, make: Callable[[], T], *, shared: bool = False) -> T:
        """What `make` gave the first time. If `shared`, its cells belong to no unit."""
        if key not in self._shared:
            owner, self.owner = self.owner, None if shared else self.owner
            self._shared[key] = make()
            self.owner = owner
        return self._shared[key]

    def rail(self, volts: float) -> str:
        """An ideal reference voltage."""
        node = self.once(("rail", round(volts, 9)), self.fresh)
        self.rails.setdefault(node, float(volts))
        return node

    def line(self, drive: HoldClock) -> Line:
        line = self.once(drive, lambda: Line(self.fresh(), self.fresh()))
        self.lines[line] = drive
        return line

    def weight(self, share: float, rail: str = SOURCE) -> str:
        """A stored probability's diode. It cannot drive a capacitor."""
        return self.once((share, rail), lambda: self.place(cells.Diode(self.fresh(), share, rail)))

    def reference(self, share: float) -> str:
        """The buffered gate voltage of a fixed probability; it follows the process and the temperature."""
        out = ONE if share == 1 else None
        return self.once(("reference", share), lambda: self.buffer(self.weight(share), out), shared=True)

    @property
    def one(self) -> str:
        return self.reference(1.0)

    def buffer(self, node: str, out: str | None = None) -> str:
        return self.place(cells.Maximum(out or self.fresh(), (node,)))

    def add(self, terms: Terms, offset_volts: float = 0.0, out: str | None = None) -> str:
        weights: dict[str, float] = {}
        for node, weight in terms:
            weights[node] = weights.get(node, 0.0) + float(weight)
        return self.place(cells.Adder(out or self.fresh(), tuple(weights.items()), float(offset_volts)))

    def gate_voltage(self, diode: str, gain: float, out: str) -> str:
        """A diode's voltage, buffered, with its distance from that of probability 1 times `gain`."""
        return self.add([(diode, gain), (self.one, 1 - gain)], out=out)

    def shut(self, node: str, until: float, volts: float = FLOOR_VOLTS) -> str:
        """The node, but held at the floor in a sequence's steps before `until`."""
        if not until:
            return node
        start = self.line(HoldClock("start", 1, 0, until))
        return self.place(
            cells.Selector(self.fresh(), ((self.rail(volts), start), (node, Line(start.off, start.on))))
        )

    def nor(self, *inputs: str, out: str | None = None) -> str:
        return self.place(cells.Nor(out or self.fresh(), inputs))

    def restore(self, node: str, line: Line) -> None:
        """Drive a line from a node that is only roughly high or low."""
        self.nor(self.nor(node, out=line.off), out=line.on)
