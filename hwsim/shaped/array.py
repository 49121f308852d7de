"""A shaped array of wires. Each cell names a node, which is an element of a signal, some frames ago.

Indexing and reshaping only move the names about. An operator builds one node for all results that are the
same function of inputs a few frames apart, and a delay line gives the older ones. So a convolution over
time costs one column of hardware, and one more for each column that its padding touches.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwsim.errors import InputError
from hwsim.netlist import Builder, Kind, Wire, join
from hwsim.netlist.ranges import elements
from hwsim.netlist.wire import Floats, Ints
from hwsim.options import check_count, check_limit, refusing_unknown
from hwsim.reference import spec

FRAME = 2**32  # a cell is its node's number, plus this for each frame of lag
MOST_FRAMES = 1024
MOST_TERMS = 2**24  # of one operator, before equal results are shared


@dataclass(eq=False)
class _Line:
    """Consecutive nodes, and as much of their delay line as has been asked for."""

    name: str
    first: int
    stages: list[Wire]  # constants have none until a unit needs them as a signal
    rest: Floats
    zeroed: _Line | None = None


@dataclass(eq=False)
class Nodes:
    """What the arrays of one net share. In a sequence of `length` frames, the oldest lag is its first frame.

    A node's `rest` is its value before a sequence's start: the net's answer to an endless resting input.
    Unless the net `streams`, each frame of the window has nodes of its own, and a lag is only a label.
    """

    b: Builder
    name: str
    period: int
    length: int
    streams: bool = True
    sliding: bool = False
    lines: list[_Line] = field(default_factory=list)
    line_of: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rest: Floats = field(default_factory=lambda: np.zeros(0))
    fixed: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def from_start(self) -> bool:
        """Whether the oldest frame stands for a sequence's first, however long the sequence grows."""
        return self.streams and not self.sliding

    def adopt(self, name: str, wire: Wire | None, rest: Floats) -> Ints:
        """Cells for a wire's elements or, without one, for the constants `rest`."""
        first = len(self.rest)
        self.line_of = np.append(self.line_of, np.full(len(rest), len(self.lines)))
        self.rest = np.append(self.rest, rest)
        self.fixed = np.append(self.fixed, np.full(len(rest), wire is None))
        self.lines.append(_Line(name, first, [] if wire is None else [wire], rest))
        return first + np.arange(len(rest))

    def constants(self, values: ArrayLike) -> Ints:
        distinct, which = np.unique(np.asarray(values, float), return_inverse=True)
        cells = self.adopt(f"{self.name}/constant{len(self.lines)}", None, distinct)
        return cells[which].reshape(np.shape(values))

    def zeroed(self, cells: Ints) -> Ints:
        """The same values, through delay lines that hold zeros before a sequence's start."""
        shifts = np.zeros(len(self.lines), np.int64)
        for number in np.unique(self.line_of[cells % FRAME]):
            line = self.lines[number]
            if line.rest.any() and not self.fixed[line.first]:
                if line.zeroed is None:
                    self.adopt(f"{line.name}/padded", line.stages[0], 0 * line.rest)
                    line.zeroed = self.lines[-1]
                shifts[number] = line.zeroed.first - line.first
        return cells + shifts[self.line_of[cells % FRAME]]

    def wire(self, cells: Ints) -> Wire:
        lags, nodes = np.divmod(cells.ravel(), FRAME)
        taps, which = np.unique(self.line_of[nodes] * FRAME + lags * self.streams, return_inverse=True)
        lines = [self.lines[tap // FRAME] for tap in taps]
        wires = [self._stage(line, tap % FRAME) for line, tap in zip(lines, taps, strict=True)]
        starts = np.cumsum([0, *map(len, wires[:-1])]) - [line.first for line in lines]
        return join(wires)[starts[which] + nodes]

    def _stage(self, line: _Line, lag: int) -> Wire:
        if not line.stages:
            line.stages.append(self.b.constant(line.name, line.rest, Kind.REAL, period=self.period))
        initial = line.rest if line.rest.any() else None
        for further in range(len(line.stages), lag + 1):
            line.stages.append(self.b.delay(f"{line.name}/lag{further}", line.stages[-1], initial))
        return line.stages[lag]

    def newest(self, rows: Ints) -> Ints:
        """The least lag in each row. A constant has none, and a row of constants gives 0."""
        lags = np.where(self.fixed[rows % FRAME], FRAME, rows // FRAME)
        return lags.min(axis=-1) % FRAME

    def older(self, cells: Ints, lags: ArrayLike) -> Ints:
        return cells + FRAME * np.asarray(lags) * ~self.fixed[cells % FRAME]

    def compute(self, rows: Ints, make: Callable[[Ints, Ints], Ints], key: Floats | None = None) -> Ints:
        """The results [rows, results of a row] of one function, built once for rows that differ only in time.

        `make` gets the distinct rows, moved to the present, and their numbers. Rows that differ in `key`,
        such as their weights, are distinct.
        """
        newest = self.newest(rows)[:, None]
        present = self.older(rows, -newest)
        keys = present if self.streams else rows
        seen: dict[bytes, int] = {}
        # Element by element, a unit keeps its source's order, so that folded hardware needs no buffer.
        order = np.argsort(present[:, 0] % FRAME, kind="stable") if rows.shape[1] <= 2 else range(len(rows))
        same = np.empty(len(rows), np.int64)
        for i in order:
            same[i] = seen.setdefault(keys[i].tobytes() + (b"" if key is None else key[i].tobytes()), i)
        chosen = np.fromiter(seen.values(), np.int64)
        place = np.empty(len(rows), np.int64)
        place[chosen] = np.arange(len(chosen))
        return make(present[chosen], chosen).reshape(len(chosen), -1)[place[same]] + FRAME * newest

    def place(self, cells: Ints, units: Callable[[Wire], Wire]) -> Ints:
        """Cells for the signed real that `units` makes, without memory, from the wire of these cells."""
        x = self.wire(cells)
        first = len(self.b.units)
        y, resting = units(x), self.rest[cells.ravel() % FRAME]
        values = {}
        for number, source in enumerate(x.sources):
            own = x.which == number
            values[source] = np.zeros((1, x.element[own].max() + 1))
            values[source][0, x.element[own]] = resting[own]
        for unit in self.b.units[first:]:
            values |= spec.compute(unit, {name: elements(wire, values) for name, wire in unit.wires.items()})
        return self.adopt(y.sources[0], y, elements(y, values)[0])


@dataclass(frozen=True, eq=False)
class Shaped:
    """An array of signed reals in a netlist. Index, reshape and transpose it as in NumPy; that costs no unit."""

    nodes: Nodes
    cells: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def ndim(self) -> int:
        return self.cells.ndim

    @property
    def lags(self) -> Ints:
        """For each cell, how many frames ago the newest input behind it arrived."""
        return self.cells // FRAME

    @property
    def rest(self) -> Floats:
        """Each cell's value after an endless resting input. For a constant, that is its value."""
        return self.nodes.rest[self.cells % FRAME]

    @property
    def fixed(self) -> NDArray[np.bool_]:
        """Which cells are constants, such as padding."""
        return self.nodes.fixed[self.cells % FRAME]

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, key: Any) -> Shaped:
        return self.holding(self.cells[key])

    def holding(self, cells: ArrayLike) -> Shaped:
        """Another array of the same net. Any NumPy function that only moves `cells` about may make it."""
        return Shaped(self.nodes, np.asarray(cells))

    def reshape(self, *shape: Any) -> Shaped:
        return self.holding(self.cells.reshape(*shape or [()]))

    def transpose(self, *axes: int) -> Shaped:
        return self.holding(self.cells.transpose(*axes))

    def moveaxis(self, source: Any, destination: Any) -> Shaped:
        return self.holding(np.moveaxis(self.cells, source, destination))

    def spans_time(self, axis: int) -> bool:
        """Whether the cells along an axis come from different frames."""
        lags, fixed = self.lags, self.fixed
        return bool((np.where(fixed, 0, lags).max(axis) > np.where(fixed, FRAME, lags).min(axis)).any())

    def wire(self) -> Wire:
        """The cells in row-major order, as a wire for any unit or output. Delay lines give the older ones."""
        return self.nodes.wire(self.cells)


Operand = Shaped | ArrayLike


@refusing_unknown
def frames(
    b: Builder,
    name: str,
    x: Wire,
    length: int = 1,
    *,
    sliding: bool = False,
    hop: int = 1,
    rest: ArrayLike = 0.0,
) -> Shaped:
    """The latest `length` frames of a signed real, as an array [length, len(x)] with the oldest first.

    In the last row of a sequence of that length, a net on the array gives its answer for the sequence. In
    a longer one, recurrences carry on, and zeros in front of the first frame stay there. If `sliding`, every
    row instead has the answer for the latest frames alone. A `hop` above 1 also slides, but works out the
    whole net afresh, once in that many frames. Before a sequence's start the frames are `rest`.
    """
    check_limit(check_count(length, "length"), MOST_FRAMES, "frames")
    if x.kind is not Kind.REAL:
        raise InputError(f"frames {name!r}: it takes a signed real, but {x} hold {x.kind.one}")
    nodes = Nodes(b, name, x.period, length, sliding=sliding)
    lags = FRAME * np.arange(length)[::-1, None]
    window = Shaped(nodes, nodes.adopt(name, x, np.broadcast_to(np.asarray(rest, float), len(x))) + lags)
    if check_count(hop, "hop") == 1:
        return window
    nodes = Nodes(b, name, x.period * hop, length, streams=False)
    cells = nodes.adopt(name, window.wire().every(hop), window.rest.ravel())
    return Shaped(nodes, cells.reshape(window.shape) + lags)


def lifted(operands: Sequence[Operand]) -> list[Shaped]:
    """The operands, with constants among them as arrays of the same net."""
    nets = {x.nodes for x in operands if isinstance(x, Shaped)}
    if len(nets) != 1:
        raise InputError("an operator needs an array of wires, and all of them from one call of frames")
    (nodes,) = nets
    return [x if isinstance(x, Shaped) else Shaped(nodes, nodes.constants(x)) for x in operands]


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Shaped:
    """Arrays of wires or of constants, end to end along an axis."""
    arrays = lifted(parts)
    return arrays[0].holding(np.concatenate([x.cells for x in arrays], axis))


def paired(operands: Sequence[Operand]) -> Shaped:
    """The operands broadcast together, side by side along a new last axis."""
    arrays = lifted(operands)
    try:
        size = np.broadcast(*(x.cells for x in arrays)).size
    except ValueError:
        raise InputError(f"the shapes {[x.shape for x in arrays]} do not broadcast together") from None
    check_limit(size, MOST_TERMS, "values in one operator")
    return arrays[0].holding(np.stack(np.broadcast_arrays(*(x.cells for x in arrays)), axis=-1))


def each_row(x: Shaped, units: Callable[[Wire], Wire]) -> Shaped:
    """One function of each row along the last axis, whose results make the new last axis.

    `units` gets the distinct rows end to end, and gives their results end to end.
    """
    rows = x.cells.reshape(-1, x.shape[-1])
    cells = x.nodes.compute(rows, lambda distinct, _: x.nodes.place(distinct, units))
    return x.holding(cells.reshape(*x.shape[:-1], -1))
