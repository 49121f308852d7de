"""The standard cells that a design is mapped to. Every figure is in SI units, and area in µm²."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hwsim.netlist.batch import Array
from hwsim.synth.asic.functions import Truth, evaluate, variables

FANOUT = 16  # the most pins that one cell drives; a net with more gets a tree of buffers
BUFFER, INVERTER, NAND, LOW, HIGH = (0, 1), (1, 0), (1, 1, 1, 0), (0,), (1,)  # truth tables


class Tables:
    """All of a library's tables, by number: each a value by an input's slew and by an output's load."""

    def __init__(self, tables: Sequence[tuple[Array, Array, Array]]) -> None:
        size = max((max(values.shape) for _, _, values in tables), default=2)
        self._axes = np.zeros((2, len(tables), size))
        self._inner = np.full((2, len(tables), size), np.inf)
        self._values = np.zeros((len(tables), size, size))
        for number, (*axes, values) in enumerate(tables):
            self._values[number, : values.shape[0], : values.shape[1]] = values
            for i, axis in enumerate(axes):
                self._axes[i, number, : len(axis)] = axis
                self._inner[i, number, : len(axis) - 2] = axis[1:-1]

    def at(self, table: ArrayLike, slew: ArrayLike, load: ArrayLike) -> Array:
        """Bilinear between the points, and beyond them."""
        table, places = np.asarray(table), []
        for axes, inner, x in zip(self._axes, self._inner, (np.asarray(slew), np.asarray(load)), strict=True):
            i = (x[..., None] > inner[table]).sum(axis=-1)
            places.append((i, (x - axes[table, i]) / (axes[table, i + 1] - axes[table, i])))
        (i, u), (j, v), z = *places, self._values
        return (1 - u) * ((1 - v) * z[table, i, j] + v * z[table, i, j + 1]) + u * (
            (1 - v) * z[table, i + 1, j] + v * z[table, i + 1, j + 1]
        )


@dataclass(frozen=True)
class Arc:
    """From an edge of one pin to an edge of another, with the tables of its delay and of the slew that it gives."""

    source: int
    source_rises: bool
    pin: int
    rises: bool
    delay: int
    slew: int


@dataclass(frozen=True)
class Power:
    """The energy inside a cell when `pin` changes because `source` did, in the states `when`. A table for each edge."""

    pin: int
    source: int
    when: Truth
    tables: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Cell:
    """Its pins are numbered: the inputs, then a flip-flop's stored bit, then the outputs.

    Truth tables, and `leakage` in watts, are over the inputs and the stored bit. A flip-flop or a clock gate has a
    `clock`, a pin `data` that it stores or is enabled by, and other inputs that rest at their `ties`.
    `setups` has the table of that pin's setup time for a rising and a falling edge, by its slew and the clock's.
    """

    name: str
    area: float
    inputs: tuple[str, ...]
    outputs: Mapping[str, Truth]
    stores: bool = False
    clock: int | None = None
    data: int = 0
    ties: Mapping[str, bool] = field(default_factory=dict)
    farads: tuple[float, ...] = ()
    arcs: tuple[Arc, ...] = ()
    setups: tuple[tuple[bool, int], ...] = ()
    powers: tuple[Power, ...] = ()
    leakage: Array = field(default_factory=lambda: np.zeros(1))

    @property
    def first_output(self) -> int:
        return len(self.inputs) + self.stores

    @property
    def pins(self) -> dict[str, int]:
        outputs = {name: self.first_output + i for i, name in enumerate(self.outputs)}
        return {name: i for i, name in enumerate(self.inputs)} | outputs

    @property
    def function(self) -> tuple[bool, ...]:
        return tuple(next(iter(self.outputs.values())).tolist())


@dataclass(frozen=True, eq=False)
class Library:
    """`logic` has one cell for each function. The generic library has no name, and areas in transistors."""

    name: str | None
    logic: Mapping[tuple[int, ...], Cell]
    flip_flop: Cell
    clock_gate: Cell | None
    tables: Tables = field(default_factory=lambda: Tables([]))
    volts: float = 0

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        return (self.flip_flop, *([self.clock_gate] if self.clock_gate else []), *self.logic.values())

    @property
    def timed(self) -> bool:
        return all(cell.arcs for cell in self.cells if cell.inputs and cell is not self.clock_gate)

    @cached_property
    def clock_slew(self) -> float:
        """That of a buffer which drives its full share of flip-flops. The design's inputs arrive with it too."""
        load, slew = FANOUT * self.flip_flop.farads[self.flip_flop.clock or 0], 0.0
        for _ in range(3):
            slew = float(self.tables.at([arc.slew for arc in self.logic[BUFFER].arcs], slew, load).mean())
        return slew


# Static CMOS: each cell's transistors, its inputs and its function.
GENERIC_CELLS = {
    "BUF": (4, "A", "A"),
    "INV": (2, "A", "!A"),
    "NAND2": (4, "AB", "!(A&B)"),
    "NOR2": (4, "AB", "!(A|B)"),
    "NAND3": (6, "ABC", "!(A&B&C)"),
    "NOR3": (6, "ABC", "!(A|B|C)"),
    "AOI21": (6, "ABC", "!((A&B)|C)"),
    "OAI21": (6, "ABC", "!((A|B)&C)"),
    "AOI22": (8, "ABCD", "!((A&B)|(C&D))"),
    "OAI22": (8, "ABCD", "!((A|B)&(C|D))"),
    "XOR2": (10, "AB", "A^B"),
    "XNOR2": (10, "AB", "!(A^B)"),
    "MUX2": (12, "ABS", "(A&!S)|(B&S)"),
}


def generic_library() -> Library:
    logic = []
    for name, (transistors, inputs, text) in GENERIC_CELLS.items():
        truth = evaluate(text, dict(zip(inputs, variables(len(inputs)), strict=True)), 1 << len(inputs))
        logic.append(Cell(name, transistors, tuple(inputs), {"Y": truth}))
    return Library(
        None,
        {cell.function: cell for cell in logic},
        Cell("DFF", 24, ("C", "D"), {"Q": variables(3)[2]}, stores=True, clock=0, data=1),
        Cell("GATE", 20, ("C", "E"), {"Q": np.logical_and(*variables(2))}, clock=0, data=1),
    )
