"""The machine that runs the integer model: registers, a loop over steps, and rows moved in and out.

A program is a table of instructions, each the address of a kernel and that kernel's numbers. No kernel
depends on a netlist or a format, so each is compiled once and serves every datapath.

A register holds one element of a signal, for each of the sequences that run `abreast`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.jit.integers import Lanes
from hwsim.jit.ir import Function, Module

ABREAST = 16  # sequences, if not one
TILE = 8  # elements that are moved at once, and computed at once for a single sequence
NEVER = 2**62  # a step

# The first registers. The flags hold the step at which each sequence first raised them. The last four are
# single numbers: the sequences that this instruction is due in, as bits; the step; the row at this
# instruction's period; and the first sequence's place in the run's order.
ZERO, MINUS_INFINITY, OVERFLOW_FLAG, IMPOSSIBLE_FLAG, DUE, STEP, ROW, FIRST = range(8)

# An instruction. Fields that end in `_at` are addresses, and `out` and `second` are registers.
_FIELDS = """
    kernel size out second depths_at operands_at factors_at bias_at
    half odd right left low high under stand_in nothing flags_above flags_below empty above below
    rows_at starts_at step index
    start stop segment base_at slope_at mantissa factor x_low x_high x_fraction drop top lift
"""
FIELDS = {name: place for place, name in enumerate(_FIELDS.split())}
# A block is consecutive instructions that run between two steps, at each tick of a period and, if
# `at_end`, also at a sequence's last step.
BLOCK = ("first_at", "count", "period", "at_end", "since", "until")
# A job is groups of sequences from step `start` to their `ends`, each group's longest first.
JOB = ("blocks_at", "blocks", "ends_at", "flags_at", "groups", "start", "unfinished")


class Body:
    """The function `run(work, job)`, where `work` is the registers and `job` has these fields."""

    def __init__(self, lanes: int, abreast: int, fields: Sequence[str] = tuple(FIELDS)) -> None:
        self.module, self.abreast, self._fields = Module(lanes), abreast, fields
        self.f = self.module.function("run", "ptr %work, ptr noalias %job", "i64")

    def text(self) -> str:
        self.f.do("ret i64 0")
        return self.module.text()

    def place(self, name: str) -> str:
        return self.f.at("%job", self._fields.index(name), 8)

    def field(self, name: str) -> str:
        return self.f.load("ptr" if name.endswith("_at") else "i64", self.place(name))

    def spread(self, number: str) -> Lanes:
        return Lanes(self.f, self.f.broadcast(number, 64))

    def register(self, number: int | str) -> str:
        return self.f.at("%work", number, 8 * self.abreast)

    def number(self, register: int) -> str:
        return self.f.load("i64", self.register(register))

    def load(self, address: str) -> Lanes:
        return Lanes(self.f, self.f.load(self.f.type(64), address))

    def store(self, value: Lanes | int, address: str) -> None:
        self.f.store(self.f.type(64), Lanes.of(self.f, value).name, address)


@dataclass(frozen=True)
class Driver:
    """The loop over a job's sequences, their steps, and the instructions that are due."""

    abreast: int

    def text(self) -> str:
        b = Body(self.abreast, self.abreast, JOB)
        f, start, flags = b.f, b.field("start"), (OVERFLOW_FLAG, IMPOSSIBLE_FLAG)
        with f.repeat(b.field("groups")) as group:
            first = f(f"mul i64 {group}, {self.abreast}")
            f.store("i64", first, b.register(FIRST))
            with f.when(f(f"icmp eq i64 {start}, 0")):
                for flag in flags:
                    b.store(NEVER, b.register(flag))
            ends_at = f.at(b.field("ends_at"), first, 8)
            with f.repeat(f(f"sub i64 {f.load('i64', ends_at)}, {start}")) as turn:
                step = f(f"add i64 {start}, {turn}")
                f.store("i64", step, b.register(STEP))
                left = b.load(ends_at) - b.spread(step)
                last = (left + b.spread(b.field("unfinished"))).equals(1)
                _run_blocks(b, step, f.lane_set(left > 0), f.lane_set(last))
            raised = f.at(b.field("flags_at"), first, 8 * len(flags))
            for k, flag in enumerate(flags):
                b.store(b.load(b.register(flag)), f.at(raised, k * self.abreast, 8))
        return b.text()


def _run_blocks(b: Body, step: str, running: str, ending: str) -> None:
    f = b.f
    with f.repeat(b.field("blocks")) as number:
        block = f.at(b.field("blocks_at"), number, 8 * len(BLOCK))
        first_at, count, period, at_end, since, until = (
            f.load("ptr" if name.endswith("_at") else "i64", f.at(block, k, 8))
            for k, name in enumerate(BLOCK)
        )
        with f.when(f(f"icmp ule i64 {f(f'sub i64 {step}, {since}')}, {f(f'sub i64 {until}, {since}')}")):
            row, due = f.variable("i64", step), f.variable("i64", running)
            with f.when(f(f"icmp ne i64 {period}, 1")):
                f.store("i64", f(f"udiv i64 {step}, {period}"), row)
                ticks = f(f"icmp eq i64 {f(f'urem i64 {step}, {period}')}, {f(f'sub i64 {period}, 1')}")
                f.store(
                    "i64", f(f"select i1 {ticks}, i64 {running}, i64 {f(f'mul i64 {ending}, {at_end}')}"), due
                )
            with f.when(f(f"icmp ne i64 {f.load('i64', due)}, 0")):
                f.store("i64", f.load("i64", due), b.register(DUE))
                f.store("i64", f.load("i64", row), b.register(ROW))
                with f.repeat(count) as k:
                    instruction = f.at(first_at, k, 8 * len(FIELDS))
                    f(f"call i64 {f.load('ptr', instruction)}(ptr %work, ptr {instruction})")


@dataclass(frozen=True)
class Move:
    """Moves one row for each sequence between an array [rows, `size`] and the registers from `out` on.

    `read` and `write` take this step's row, counted from each sequence's entry in `starts_at`; `decode`
    writes real numbers. `table` reads the row that the register `index` selects.
    """

    way: str
    abreast: int

    def text(self) -> str:
        b = Body(self.abreast, self.abreast)
        f, size, out = b.f, b.field("size"), b.field("out")
        if self.way == "table":
            row = b.load(b.register(b.field("index")))
        else:
            row = b.load(f.at(b.field("starts_at"), b.number(FIRST), 8)) + b.spread(b.number(ROW))
        offsets, rows_at, due = (row * b.spread(size)).name, b.field("rows_at"), b.number(DUE)
        row_type, flag_type = f"<{TILE} x i64>", f"<{TILE} x i1>"
        with f.repeat(f(f"udiv i64 {f(f'add i64 {size}, {TILE - 1}')}, {TILE}")) as tile:
            done = f(f"mul i64 {tile}, {TILE}")
            count = f.intrinsic("umin.i64", "i64", ("i64", f(f"sub i64 {size}, {done}")), ("i64", str(TILE)))
            present = f(f"sub i64 {f(f'shl i64 1, {count}')}, 1")
            registers, columns = b.register(f(f"add i64 {out}, {done}")), f.at(rows_at, done, 8)
            inside = [f.at(registers, k, 8 * TILE) for k in range(self.abreast)]
            outside = [
                f(f"getelementptr i64, ptr {columns}, i64 {f.lane(offsets, k)}") for k in range(f.lanes)
            ]

            def mask(lane: int, present: str = present) -> tuple[str, str]:
                is_due = f(f"trunc i64 {f(f'lshr i64 {due}, {lane}')} to i1")
                bits = f(f"trunc i64 {f(f'select i1 {is_due}, i64 {present}, i64 0')} to i{TILE}")
                return flag_type, f(f"bitcast i{TILE} {bits} to {flag_type}")

            if self.way in ("table", "read"):
                name, zeros = f"masked.load.v{TILE}i64.p0", (row_type, "zeroinitializer")
                rows = [
                    f.load(row_type, at)  # a table is padded
                    if self.way == "table"
                    else f.intrinsic(name, row_type, ("ptr", at), ("i32", "8"), mask(lane), zeros)
                    for lane, at in enumerate(outside)
                ]
                for vector, at in zip(_transposed(f, rows, self.abreast), inside, strict=True):
                    f.store(row_type, vector, at)
            else:
                rows = _transposed(f, [f.load(row_type, at) for at in inside], TILE)
                for lane, (vector, at) in enumerate(zip(rows, outside, strict=True)):
                    value = row_type, _decoded(b, vector) if self.way == "decode" else vector
                    f.intrinsic(
                        f"masked.store.v{TILE}i64.p0", "void", value, ("ptr", at), ("i32", "8"), mask(lane)
                    )
        return b.text()


def _transposed(f: Function, vectors: list[str], rows: int) -> list[str]:
    """A matrix with this many rows, laid out in vectors, turned by one perfect shuffle for each bit of that."""
    half = len(vectors) // 2
    picks = [[start + k // 2 + k % 2 * TILE for k in range(TILE)] for start in (0, TILE // 2)]
    for _ in range(rows.bit_length() - 1 if half else 0):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [f.shuffle(f"<{TILE} x i64>", a, b, part) for a, b in pairs for part in picks]
    return vectors


def _decoded(b: Body, codes: str) -> str:
    """The bits of the real numbers that a tile of codes stands for."""
    f, integers, floats = b.f, f"<{TILE} x i64>", f"<{TILE} x double>"
    step = f(f"insertelement {floats} poison, double {f.load('double', b.place('step'))}, i64 0")
    steps = f(f"sitofp {integers} {codes} to {floats}")
    real = f(f"fmul {floats} {steps}, {f.shuffle(floats, step, 'poison', [0] * TILE)}")
    impossible = f(f"icmp eq {integers} {codes}, splat (i64 {IMPOSSIBLE})")
    real = f(
        f"select <{TILE} x i1> {impossible}, {floats} splat (double 0xFFF0000000000000), {floats} {real}"
    )
    return f(f"bitcast {floats} {real} to {integers}")
