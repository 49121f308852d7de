"""The machine that runs the integer model: registers, a loop over steps, and rows moved in and out.

A program is a table of instructions, each the address of a kernel and that kernel's numbers. No kernel
depends on a netlist or a format, so each is compiled once and serves every datapath. A driver that is
tailored to one program has copies of its kernels, with their numbers built in.

A register holds one element of a signal, for each of the sequences that run `abreast`, in 32 bits or 64.
Its lowest number stands for −∞.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from hwsim.jit.integers import Lanes
from hwsim.jit.ir import Function, Module
from hwsim.jit.vectors import bits as float_bits
from hwsim.netlist.batch import Array

ABREAST = 16  # sequences, if not one
TILE = 8  # elements that are moved at once, and computed at once for a single sequence
NEVER = 2**62  # a step

# The first registers, 64 bits apart. The flags hold the step at which each sequence first raised them. The last
# four are single numbers: the sequences that this instruction is due in, as bits; the step; the row at this
# instruction's period; and the first sequence's place in the run's order.
ZERO, LOWEST_32, LOWEST_64, OVERFLOW_FLAG, IMPOSSIBLE_FLAG, DUE, STEP, ROW, FIRST = HEADER = range(9)
LOWEST = {32: LOWEST_32, 64: LOWEST_64}

# An instruction. Fields that end in `_at` are addresses, and `out`, `second` and `index` are registers, in bytes.
_FIELDS = """
    kernel size out second depths_at operands_at factors_at bias_at
    half odd right left low high under stand_in nothing flags_above flags_below empty above below
    rows_at starts_at step index
    start stop segment curve_at mantissa factor x_low x_high x_fraction drop top lift
"""
FIELDS = {name: place for place, name in enumerate(_FIELDS.split())}
# A block is consecutive instructions that run between two steps, at each tick of a period and, if
# `at_end`, also at a sequence's last step.
BLOCK = ("first_at", "count", "period", "at_end", "since", "until")
# A job is groups of sequences from step `start` to their `ends`, each group's longest first.
JOB = ("blocks_at", "blocks", "ends_at", "flags_at", "groups", "start", "unfinished")


Fields = Mapping[str, int | Array]


class Body:
    """Code in `run(work, job)`, where `work` is the registers. At `job` are these fields, some perhaps `known`."""

    def __init__(
        self, f: Function, abreast: int, job: str, known: Fields | None, fields: Sequence[str] = tuple(FIELDS)
    ) -> None:
        self.f, self.abreast, self.known, self._job, self._fields = f, abreast, known or {}, job, fields
        self.one, self.each = Lanes(f, 1), Lanes(f, abreast)
        f.lanes = f.module.lanes = abreast

    def place(self, name: str) -> str:
        return self.f.at(self._job, self._fields.index(name), 8)

    def field(self, name: str) -> Lanes:
        return self.one.all(int(self.known[name])) if name in self.known else self.one.load(self.place(name))

    def tiles(self, tile: int, partial: bool) -> Iterator[Lanes]:
        """A loop over the tiles in `size`, with or without a `partial` one; unrolled if known, for one sequence."""
        if self.known and self.abreast == 1:
            yield from map(self.one.all, range((int(self.known["size"]) + partial * (tile - 1)) // tile))
        else:
            count = (self.field("size") + partial * (tile - 1)) >> tile.bit_length() - 1
            with self.f.repeat(count.name) as number:
                yield self.one.named(number)

    def pointer(self, name: str) -> str:
        """The address in a field, or that of the register which it names."""
        if name.endswith("_at"):
            return self.f.load("ptr", self.place(name))
        return self.f.at("%work", self.field(name).name)

    def header(self, register: int) -> str:
        return self.f.at("%work", register, 8 * self.abreast)

    def number(self, register: int) -> Lanes:
        return self.one.load(self.header(register))


def recoded(x: Lanes, bits: int) -> Lanes:
    """Codes in another width, with its own −∞."""
    lowest = Lanes(x.f, x.count, bits).lowest
    return x if bits == x.bits else x.resized(bits).but(x.equals(x.lowest), lowest)


class Routine(Protocol):
    def emit(self, f: Function, job: str, known: Fields | None) -> None: ...


def text(routine: Routine) -> str:
    f = Module(1).function("run", "ptr noalias %work, ptr noalias %job", "i64")
    routine.emit(f, "%job", None)
    f.do("ret i64 0")
    return f.module.text()


class Driver(NamedTuple):
    """The loop over a job's sequences, their steps, and the instructions that are due.

    One that is `tailored` lists each block's instructions: a kernel with its fields, or None for one that is called.
    """

    abreast: int
    tailored: tuple[tuple[tuple[Routine, Fields] | None, ...], ...] = ()

    def emit(self, f: Function, job: str, known: Fields | None) -> None:
        b = Body(f, self.abreast, job, known, JOB)
        start, flags = b.field("start"), (OVERFLOW_FLAG, IMPOSSIBLE_FLAG)
        with f.repeat(b.field("groups").name) as group:
            first = b.one.named(group) * self.abreast
            first.store(b.header(FIRST))
            with f.when(start.equals(0)):
                for flag in flags:
                    b.each.all(NEVER).store(b.header(flag))
            ends_at = f.at(b.pointer("ends_at"), first.name, 8)
            with f.repeat((b.one.load(ends_at) - start).name) as turn:
                step = start + b.one.named(turn)
                step.store(b.header(STEP))
                left = b.each.load(ends_at) - step
                running, ending = (
                    b.one.named(f.lane_set(x)) for x in (left > 0, (left + b.field("unfinished")).equals(1))
                )
                for number, instructions in enumerate(self.tailored):
                    with _if_due(b, number, step, running, ending) as (table, _):
                        for k, inlined in enumerate(instructions):
                            row = f.at(table, k, 8 * len(FIELDS))
                            inlined[0].emit(f, row, inlined[1]) if inlined else _call(f, row)
                if not self.tailored:
                    with (
                        f.repeat(b.field("blocks").name) as block,
                        _if_due(b, block, step, running, ending) as (table, count),
                        f.repeat(count) as place,
                    ):
                        _call(f, f.at(table, place, 8 * len(FIELDS)))
            raised = f.at(b.pointer("flags_at"), first.name, 8 * len(flags))
            for k, flag in enumerate(flags):
                b.each.load(b.header(flag)).store(f.at(raised, k * self.abreast, 8))


def _call(f: Function, instruction: str) -> None:
    f(f"call i64 {f.load('ptr', instruction)}(ptr %work, ptr {instruction})")


@contextmanager
def _if_due(
    b: Body, number: int | str, step: Lanes, running: Lanes, ending: Lanes
) -> Iterator[tuple[str, str]]:
    """Code for the steps at which a block runs. It gets the block's first instruction, and their count."""
    f = b.f
    block = f.at(b.pointer("blocks_at"), number, 8 * len(BLOCK))
    count, period, at_end, since, until = (b.one.load(f.at(block, k, 8)) for k in range(1, len(BLOCK)))
    with f.when(step.at_least(since).at_most(until).equals(step)):
        step.store(b.header(ROW))
        running.store(b.header(DUE))
        with f.when(period > 1):
            row = b.one.named(f(f"udiv i64 {step.name}, {period.name}"))
            row.store(b.header(ROW))
            (ending * at_end).but(((row + 1) * period).equals(step + 1), running).store(b.header(DUE))
        with f.when(b.number(DUE) > 0):
            yield f.load("ptr", block), count.name


class Move(NamedTuple):
    """Moves one row for each sequence between an array [rows, `size`] and the registers from `out` on.

    `read` and `write` take this step's row of int64, counted from each sequence's entry in `starts_at`; `decode`
    writes float64. `table` reads the row that the register `index` selects, in the registers' own `bits`.
    """

    way: str
    abreast: int
    bits: int

    def emit(self, f: Function, job: str, known: Fields | None) -> None:
        b = Body(f, self.abreast, job, known)
        size, inward = b.field("size"), self.way in ("table", "read")
        due = b.number(DUE) if self.abreast > 1 else b.one.all(1)
        if self.way == "table":
            row, outer_bits = Lanes(f, self.abreast, 32).load(b.pointer("index")).resized(64), self.bits
        else:
            row, outer_bits = (
                b.each.load(f.at(b.pointer("starts_at"), b.number(FIRST).name, 8)) + b.number(ROW),
                64,
            )
        offsets, out, rows_at = f.buffer(8 * self.abreast), b.pointer("out"), b.pointer("rows_at")
        b.each.but(f.flags(due.name), row * size).store(offsets)
        register_bytes = self.abreast * self.bits // 8

        def outside(lane: str, column: Lanes) -> str:
            return f.at(rows_at, (b.one.load(f.at(offsets, lane, 8)) + column).name, outer_bits // 8)

        def outgoing(codes: Lanes) -> Lanes:
            if self.way == "write":
                return recoded(codes, 64)
            return codes.times_float(b.field("step")).but(
                codes.equals(codes.lowest), float_bits(-float("inf"))
            )

        side = min(self.abreast, TILE)  # sequences that are moved at once
        for tile in b.tiles(TILE, partial=False):
            with f.repeat(self.abreast // side) as part:
                column, first = tile * TILE, b.one.named(part) * side
                corner = f.at(f.at(out, column.name, register_bytes), first.name, self.bits // 8)
                places = [(f.at(corner, k, register_bytes), first + k) for k in range(side)]
                if inward:
                    rows = [Lanes(f, TILE, outer_bits).load(outside(lane.name, column)) for _, lane in places]
                    for x, (at, _) in zip(
                        _transposed([recoded(x, self.bits) for x in rows]), places, strict=True
                    ):
                        x.store(at)
                else:
                    rows = _transposed([Lanes(f, TILE, self.bits).load(at) for at, _ in places])
                    for x, (_, lane) in zip(rows, places, strict=True):
                        with f.when((due >> lane & 1) > 0):
                            outgoing(x).store(outside(lane.name, column))
        with f.repeat((size & TILE - 1).name) as rest, f.each_lane(due.name) as each:
            column = (size & -TILE) + b.one.named(rest)
            at = f.at(f.at(out, column.name, register_bytes), each, self.bits // 8)
            f.prefetch(outside(each, column), 128)  # the processor cannot follow so many short rows by itself
            if inward:
                recoded(Lanes(f, 1, outer_bits).load(outside(each, column)), self.bits).store(at)
            else:
                outgoing(Lanes(f, 1, self.bits).load(at)).store(outside(each, column))


def _transposed(vectors: list[Lanes]) -> list[Lanes]:
    """A square, turned by one perfect shuffle for each bit of its side. A single vector stays as it is."""
    half = len(vectors) // 2
    picks = [[start + k // 2 + k % 2 * TILE for k in range(TILE)] for start in (0, TILE // 2)]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [a.named(a.f.shuffle(a.type, a.name, b.name, part)) for a, b in pairs for part in picks]
    return vectors
