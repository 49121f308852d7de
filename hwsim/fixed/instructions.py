"""The machine's instructions, and how a list of them becomes a table and a driver."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hwsim.cache import remembered
from hwsim.fixed import machine
from hwsim.fixed.kernel import Kernel
from hwsim.fixed.machine import FIELDS, NEVER, TILE, Driver, Fields, Move
from hwsim.jit import native
from hwsim.netlist.wire import Ints

MOST_TAILORED = 4000  # vector instructions, which take about a quarter of a second to compile

_library: dict[Kernel | Move | Driver, native.Code] = {}


def _code(routine: machine.Routine) -> native.Code:
    isa = native.pick_isa(None)
    return remembered("kernels", (routine, isa), lambda: native.Code(machine.text(routine), isa))


def compiled(kernel: Kernel | Move | Driver) -> native.Code:
    """Programs hold only its address, so threads that compile it at once must all get the copy that is kept."""
    if kernel not in _library:
        _library.setdefault(kernel, _code(kernel))
    return _library[kernel]


class When(NamedTuple):
    """When an instruction runs. Sorted, these are in the order of one step."""

    phase: int
    period: int = 1

    @property
    def block(self) -> tuple[bool, int, int]:
        """Its block's `at_end`, `since` and `until`, in its own periods."""
        return self.phase < HOLD, int(self.phase == RELEASE), 0 if self.phase == START else NEVER


# A delay whose value needs no rounding takes it in place, last of all. Any other holds it apart until released.
START, RELEASE, FRAME, HOLD, TAKE = range(5)


@dataclass(eq=False)
class Instruction:
    """A field that is an array becomes its address. `signal` is a port's, or the one that is saturated."""

    when: When
    kernel: Kernel | Move
    fields: Fields
    signal: str = ""

    @property
    def cost(self) -> float:
        """Roughly the vector instructions that a copy of it adds to a tailored driver."""
        kernel, size = self.kernel, int(self.fields["size"])
        if isinstance(kernel, Move):
            return 10 + size / TILE * 3 if kernel.abreast == 1 else math.inf
        results, terms = np.size(self.fields["depths_at"]), len(np.asarray(self.fields["operands_at"]))
        each = 4 + 4 * kernel.rounds + 8 * kernel.saturates + 30 * ("curve_at" in self.fields)
        return 20 + (results * each + 3 * terms if kernel.abreast == 1 else 4 * each)

    @property
    def known(self) -> Fields:
        """All fields but the counts, which change."""
        return {name: 0 for name in FIELDS if name not in ("above", "below")} | dict(self.fields)


def linked(instructions: Sequence[Instruction], abreast: int, tailored: bool) -> tuple[Ints, native.Code]:
    """The table of some sorted instructions, and its driver. One that is `tailored` holds as many as compile soon."""
    cheapest = sorted(instructions, key=lambda instruction: instruction.cost) if tailored else []
    inlined = set(cheapest[: np.searchsorted(np.cumsum([x.cost for x in cheapest]), MOST_TAILORED)])
    table = np.zeros((len(instructions), len(FIELDS)), np.int64)
    for row, instruction in zip(table, instructions, strict=True):
        row[FIELDS["kernel"]] = 0 if instruction in inlined else compiled(instruction.kernel).address
        for name, value in instruction.fields.items():
            row[FIELDS[name]] = value.ctypes.data if isinstance(value, np.ndarray) else value
    blocks = tuple(
        tuple((x.kernel, x.known) if x in inlined else None for x in block)
        for _, block in groupby(instructions, lambda instruction: instruction.when)
    )
    return table, _code(Driver(abreast, blocks)) if inlined else compiled(Driver(abreast))
