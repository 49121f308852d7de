"""A netlist as machine code: one loop over the steps, with the elements of each signal in SIMD lanes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from itertools import groupby, pairwise

import numpy as np

from hwsim import progress
from hwsim.errors import InputError
from hwsim.executor import check_wanted, cores, in_parallel
from hwsim.jit import native
from hwsim.jit.ir import Function, Module
from hwsim.jit.native import aligned
from hwsim.jit.vectors import bits
from hwsim.netlist import Batch, Kind, Netlist
from hwsim.netlist.batch import Array, rows_per_sequence
from hwsim.reference.fold import Fold
from hwsim.reference.loops import FLOATS, INTS, LENGTH, STEP, STEPS, Emitter, Pool
from hwsim.reference.lower import SAFE_SUM, Ahead, Fallback, Operation, Schedule, lower
from hwsim.reference.matrix import FRAMES
from hwsim.reference.moves import Port, Row

# Unrolled code is quicker to run and slower to compile. These bound it, in rough instructions.
UNROLL_ONE, UNROLL_ALL = 400, 1200
# About a tenth of a second. Between such runs, progress is shown and Ctrl-C is heard.
INSTRUCTIONS_PER_CALL = 4e8
SHARES_PER_CALL = 40  # a share of a few milliseconds pays for a thread
PARAMETERS = "ptr noalias %registers, ptr noalias %floats, ptr noalias %ints, ptr noalias %job"


class Program:
    """Computes these signals, none of them an input, and stores no others."""

    def __init__(self, net: Netlist, signals: Sequence[str], isa: str | None = None) -> None:
        isa, needed = native.pick_isa(isa), net.upstream(signals)
        widest = max((signal.size for unit in needed for signal in unit.signals), default=1)
        lanes = 8 if isa == "avx512" and widest > 4 else 4
        schedule = lower(net, signals, lanes)
        self._inputs, self._outputs = schedule.arrays[: -len(signals)], schedule.arrays[-len(signals) :]
        writer = _Writer(schedule, lanes)
        self._code = native.Code(writer.text(), isa)
        self._floats, self._ints = writer.floats.joined(), writer.ints.joined()
        self._registers = schedule.registers
        self._steps_per_call = int(INSTRUCTIONS_PER_CALL / sum(op.cost for _, op in schedule.frame)) + 1

    def run(self, batch: Batch) -> dict[str, Array]:
        """Whole sequences are shared out among the cores."""
        lengths = np.ascontiguousarray(batch.lengths, np.int64)
        steps = int(lengths.sum())
        given: list[Array] = [
            np.ascontiguousarray(batch.inputs[s.name], _dtype(s.kind)) for s in self._inputs
        ]
        for signal, array in zip(self._inputs, given, strict=True):
            if array.shape != (steps, signal.size) or lengths.min() < 1:
                raise InputError(f"the batch's input {signal.name!r} does not fit its lengths; use bind")
        results = {
            s.name: np.empty((rows_per_sequence(lengths, s.period).sum(), s.size), _dtype(s.kind))
            for s in self._outputs
        }
        arrays = list(zip([*self._inputs, *self._outputs], [*given, *results.values()], strict=True))
        ends = lengths + batch.start + batch.unfinished  # as the code counts them, from the sequence's start
        long = steps > self._steps_per_call

        def run_share(sequences: tuple[int, int]) -> None:
            first, share = sequences[0], int(lengths[slice(*sequences)].sum())
            rows = [x[rows_per_sequence(lengths[:first], s.period).sum() :] for s, x in arrays]
            tables = self._floats, self._ints, ends[first:]
            job = np.array([*(x.ctypes.data for x in tables), batch.start, 0, *(x.ctypes.data for x in rows)])
            registers = batch.kept(self, lambda: aligned(self._registers, np.float64))
            for done in range(0, share, self._steps_per_call):
                check_wanted()
                job[STEPS] = min(self._steps_per_call, share - done)
                self._code.run(registers.ctypes.data, job.ctypes.data)
                advance(int(job[STEPS]))

        shares = max(1, min(cores(), SHARES_PER_CALL * steps // self._steps_per_call))
        cuts = np.searchsorted(np.cumsum(lengths), np.arange(shares + 1) * steps // shares, side="right")
        with (
            progress.task("Running in float", steps) if long else nullcontext(lambda amount: None) as advance
        ):
            in_parallel(run_share, list(pairwise(np.unique(cuts).tolist())))
        return results


def _dtype(kind: Kind) -> type:
    return np.int64 if kind is Kind.INDEX else np.float64


class _Writer:
    def __init__(self, schedule: Schedule, lanes: int) -> None:
        self.schedule, self.module = schedule, Module(lanes)
        self.floats, self.ints = Pool(np.float64), Pool(np.int32)
        self.shared: dict[str, str] = {}  # the name of the function that has each text
        main = self.module.function("run", "ptr noalias %saved, ptr noalias %job", "i64")
        self.main = Emitter(main, self.floats, self.ints, unrolled=True)
        everything = [*schedule.start, *(op for _, op in schedule.frame)]
        everything += [inner for op in everything if isinstance(op, Ahead) for inner in op.operations]
        small = [op for op in everything if op.cost <= UNROLL_ONE and isinstance(op, Fold | Row | Port)]
        small.sort(key=lambda op: op.cost)
        spent = np.cumsum([op.cost for op in small])
        self.unrolled = set(small[: np.searchsorted(spent, UNROLL_ALL, side="right")])
        self.tiny = len(self.unrolled) == len(everything)

    def text(self) -> str:
        f = self.main.f
        f.do(f"%floats = load ptr, ptr {f.at('%job', FLOATS, 8)}")
        f.do(f"%ints = load ptr, ptr {f.at('%job', INTS, 8)}")
        # With a copy on the stack, LLVM keeps a tiny netlist in the processor throughout.
        home = f.buffer(8 * self.schedule.registers) if self.tiny else "%saved"
        f.do(f"%registers = bitcast ptr {home} to ptr")
        self._copy("%registers", "%saved", range(0, self.schedule.registers, f.lanes))
        length_slot, step_slot = f.at("%job", LENGTH, 8), f.at("%job", STEP, 8)
        f.do(f"%steps = load i64, ptr {f.at('%job', STEPS, 8)}")
        with f.repeat("%steps") as turn:
            f.do(f"%turn = add i64 {turn}, 0")
            length, step = f.load("ptr", length_slot), f.load("i64", step_slot)
            self._when(f(f"icmp eq i64 {step}, 0"), self.schedule.start)
            done = f(f"add i64 {step}, 1")
            last = f(f"icmp eq i64 {done}, {f.load('i64', length)}")
            f.store("i64", f(f"select i1 {last}, i64 0, i64 {done}"), step_slot)
            f.store("ptr", f.at(length, f(f"zext i1 {last} to i64"), 8), length_slot)
            for period, group in groupby(self.schedule.frame, key=lambda entry: entry[0]):
                operations = [op for _, op in group]
                if period == 1:
                    self._emit(operations)
                else:
                    due = f(f"icmp eq i64 {f(f'urem i64 {done}, {period}')}, 0")
                    self._when(f(f"or i1 {due}, {last}"), operations)
        self._copy("%saved", "%registers", sorted(self.main.loaded))
        f.do("ret i64 0")
        return self.module.text()

    def _copy(self, to: str, source: str, vectors: Sequence[int]) -> None:
        """For a tiny netlist, move registers, a vector at a time as the operations do."""
        f, vector = self.main.f, self.main.type
        for first in vectors if self.tiny else ():
            f.store(vector, f.load(vector, f.at(source, first, 8)), f.at(to, first, 8))

    def _when(self, condition: str, operations: Iterable[Operation]) -> None:
        with self.main.f.when(condition):
            self._emit(operations)
        self.main.known.clear()

    def _emit(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            if isinstance(operation, Fallback):
                watched = self.main.scalar(operation.watched)
                self._when(
                    self.main.f(f"fcmp olt double {watched}, 0x{bits(SAFE_SUM):016X}"), operation.operations
                )
            elif isinstance(operation, Ahead):
                self._ahead(operation)
            elif operation in self.unrolled:
                operation.emit(self.main)
            else:
                self._call(operation.emit)

    def _ahead(self, ahead: Ahead) -> None:
        code, f, matrix = self.main, self.main.f, ahead.matrix
        phase, left = f(f"urem i64 %turn, {FRAMES}"), f("sub i64 %steps, %turn")
        with f.when(f(f"icmp eq i64 {phase}, 0")):
            with f.repeat(f.intrinsic("umin.i64", "i64", ("i64", left), ("i64", str(FRAMES)))) as frame:
                self._emit(ahead.operations)
                code.copy(code.index(frame, matrix.x_stride, matrix.x), ahead.x, matrix.x_stride)
            self._call(matrix.emit)
        code.copy(ahead.out, code.index(phase, matrix.out_stride, matrix.out), len(matrix.bias))

    def _call(self, emit: Callable[[Emitter], None]) -> None:
        """Rolled code, in a function that every operation of the same shape shares."""
        f, name = self.main.f, f"operation{len(self.shared)}"
        function = Function(self.module, f"internal void @{name}({PARAMETERS})")
        body = Emitter(function, self.floats, self.ints, unrolled=False)
        emit(body)
        function.do("ret void")
        found = self.shared.setdefault(function.text().replace(name, ""), name)
        self.module.functions.setdefault(found, function)
        floats, ints = f.at("%floats", body.origin[0], 8), f.at("%ints", body.origin[1], 4)
        f.do(f"call void @{found}(ptr %registers, ptr {floats}, ptr {ints}, ptr %job)")
        self.main.known.clear()
