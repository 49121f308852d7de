"""The operations that only move values: look-ups, and a signal's way from or to the host's arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats, Ints
from hwsim.reference.loops import ARRAYS, Emitter, Index


def _row_number(code: Emitter, address: Index, rows: int) -> str:
    """An index from its register, clamped so that no data can make the code read outside a table."""
    number = code.f(f"freeze i64 {code.f(f'fptosi double {code.scalar(address)} to i64')}")
    return code.f.intrinsic("umin.i64", "i64", ("i64", number), ("i64", str(rows - 1)))


@dataclass(frozen=True, eq=False)
class Row:
    """Copy the row of a constant table that the register `index` selects."""

    lanes: int
    out: int
    index: int
    table: Floats

    @property
    def cost(self) -> float:
        return 2 * self.table.shape[1] / self.lanes

    def emit(self, code: Emitter) -> None:
        padded = np.pad(self.table, ((0, 0), (0, -self.table.shape[1] % self.lanes)))
        chunks, vector = padded.shape[1] // self.lanes, code.constants(padded)
        address = code.numbers(np.array([self.index, self.out]))
        row, out = _row_number(code, address(0), len(padded)), address(1)
        for chunk in code.each(chunks):
            code.store(code.index(chunk, self.lanes, out), vector(code.index(row, chunks, chunk)))


@dataclass(frozen=True, eq=False)
class Choose:
    """Column by column, the row that `indices` select, of constants or of registers (whole numbers)."""

    out: int
    indices: Ints
    table: Array

    @property
    def cost(self) -> float:
        return 4 * len(self.indices)

    def emit(self, code: Emitter) -> None:
        (rows, columns), wired = self.table.shape, self.table.dtype.kind == "i"
        entry = code.numbers(self.table) if wired else code.constants(self.table, "double")
        index, out = code.numbers(self.indices), code.numbers(self.out + np.arange(columns))
        for column in code.each(columns):
            found = entry(code.index(_row_number(code, index(column), rows), columns, column))
            code.store_scalar(out(column), code.scalar(found) if wired else str(found))


@dataclass(frozen=True, eq=False)
class Port:
    """Move a signal's next row between the registers and the array that the job's `slot`th array pointer is in."""

    lanes: int
    address: int
    size: int
    slot: int
    whole_numbers: bool
    inward: bool

    @property
    def cost(self) -> float:
        return 4 + self.size / self.lanes

    def emit(self, code: Emitter) -> None:
        f, number = code.f, code.numbers(np.array([ARRAYS + self.slot, self.address]))
        slot, first = f.at("%job", number(0), 8), number(1)
        row = f.load("ptr", slot)
        f.store("ptr", f.at(row, self.size, 8), slot)
        chunks, rest = divmod(self.size, self.lanes)
        for chunk in code.each(chunks):
            self._move(
                code, code.index(chunk, self.lanes, first), f.at(row, chunk, 8 * self.lanes), self.lanes
            )
        if rest:
            self._move(code, code.index(chunks, self.lanes, first), f.at(row, chunks, 8 * self.lanes), rest)

    def _move(self, code: Emitter, register: Index, host: str, count: int) -> None:
        f, floats, integers = code.f, f"<{count} x double>", f"<{count} x i64>"
        kind = integers if self.whole_numbers else floats
        if self.inward:
            x = f.load(kind, host)
            x = f(f"sitofp {integers} {x} to {floats}") if self.whole_numbers else x
            places = ", ".join(f"i32 {min(lane, count)}" for lane in range(self.lanes))
            code.store(
                register, f(f"shufflevector {floats} {x}, {floats} zeroinitializer, {f.type(32)} <{places}>")
            )
        else:
            x = code.shuffle(code.load(register), "poison", range(count))
            f.store(kind, f(f"fptosi {floats} {x} to {integers}") if self.whole_numbers else x, host)
