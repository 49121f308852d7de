"""A netlist as machine code: one loop over the steps, with the elements of each signal in SIMD lanes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import groupby

import numpy as np

from hwsim import progress
from hwsim.batchsim import native
from hwsim.batchsim.ir import Function, Module
from hwsim.errors import InputError
from hwsim.netlist import Batch, Kind, Netlist
from hwsim.netlist.batch import Array, rows_per_sequence
from hwsim.reference.code import Code, Pool, aligned
from hwsim.reference.lower import SAFE_SUM, Fallback, Operation, Schedule, lower
from hwsim.reference.moves import Choose
from hwsim.reference.vectors import bits

# Unrolled code is quicker to run and slower to compile. These bound it, in rough instructions.
UNROLL_ONE, UNROLL_ALL = 400, 1200
# About a tenth of a second. Between such runs, progress is shown and Ctrl-C is heard.
INSTRUCTIONS_PER_CALL = 4e8
# The job: two tables, the present sequence's entry in the lengths, the step within it, the steps to run.
FLOATS, INTS, LENGTH, STEP, STEPS, ARRAYS = range(6)
PARAMETERS = "ptr noalias %registers, ptr noalias %floats, ptr noalias %ints, ptr noalias %job"


class Program:
    """Computes these signals, none of them an input, and stores no others."""

    def __init__(self, net: Netlist, signals: Sequence[str], isa: str | None = None) -> None:
        isa, needed = native.pick_isa(isa), net.upstream(signals)
        widest = max((len(wire) for unit in needed for wire in unit.wires.values()), default=1)
        lanes = 8 if isa == "avx512" and widest > 4 else 4
        self.inputs = [unit.signals[0] for unit in net.inputs if unit in needed]
        self.outputs = [net.signals[name] for name in signals]
        schedule = lower(net, [signal.name for signal in self.inputs], signals, lanes, ARRAYS)
        writer = _Writer(schedule, lanes)
        self._code = native.Code(writer.text(), isa)
        self._floats, self._ints = writer.floats.joined(), writer.ints.joined()
        self._registers = schedule.registers
        self._steps_per_call = int(INSTRUCTIONS_PER_CALL / sum(op.cost for _, op in schedule.frame)) + 1

    def run(self, batch: Batch) -> dict[str, Array]:
        lengths = np.ascontiguousarray(batch.lengths, np.int64)
        steps = int(lengths.sum())
        given = [np.ascontiguousarray(batch.inputs[s.name], _dtype(s.kind)) for s in self.inputs]
        for signal, array in zip(self.inputs, given, strict=True):
            if array.shape != (steps, signal.size) or lengths.min() < 1:
                raise InputError(f"the batch's input {signal.name!r} does not fit its lengths; use bind")
        results = {
            s.name: np.empty((rows_per_sequence(lengths, s.period).sum(), s.size), _dtype(s.kind))
            for s in self.outputs
        }
        arrays = [array.ctypes.data for array in (*given, *results.values())]
        job = np.array([self._floats.ctypes.data, self._ints.ctypes.data, lengths.ctypes.data, 0, 0, *arrays])
        registers = aligned(self._registers, np.float64)
        long = steps > self._steps_per_call
        with (
            progress.task("Running in float", steps) if long else nullcontext(lambda amount: None) as advance
        ):
            for first in range(0, steps, self._steps_per_call):
                job[STEPS] = min(self._steps_per_call, steps - first)
                self._code.run(registers.ctypes.data, job.ctypes.data)
                advance(int(job[STEPS]))
        return results


def _dtype(kind: Kind) -> type:
    return np.int64 if kind is Kind.INDEX else np.float64


class _Writer:
    def __init__(self, schedule: Schedule, lanes: int) -> None:
        self.schedule, self.module = schedule, Module(lanes)
        self.floats, self.ints = Pool(np.float64), Pool(np.int32)
        self.shared: dict[str, str] = {}  # the name of the function that has each text
        main = self.module.function("run", "ptr noalias %registers, ptr noalias %job", "i64")
        self.main = Code(main, self.floats, self.ints, unrolled=True)
        everything = [*schedule.start, *(op for _, op in schedule.frame)]
        small = [op for op in everything if op.cost <= UNROLL_ONE and not isinstance(op, Choose | Fallback)]
        small.sort(key=lambda op: op.cost)
        spent = np.cumsum([op.cost for op in small])
        self.unrolled = set(small[: np.searchsorted(spent, UNROLL_ALL, side="right")])

    def text(self) -> str:
        f = self.main.f
        f.do(f"%floats = load ptr, ptr {f.at('%job', FLOATS, 8)}")
        f.do(f"%ints = load ptr, ptr {f.at('%job', INTS, 8)}")
        length_slot, step_slot = f.at("%job", LENGTH, 8), f.at("%job", STEP, 8)
        with f.repeat(f.load("i64", f.at("%job", STEPS, 8))):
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
        f.do("ret i64 0")
        return self.module.text()

    def _when(self, condition: str, operations: Iterable[Operation]) -> None:
        with self.main.f.when(condition):
            self._emit(operations)
        self.main.known.clear()

    def _emit(self, operations: Iterable[Operation]) -> None:
        f = self.main.f
        for operation in operations:
            if isinstance(operation, Fallback):
                small = f(f"fcmp olt double {self.main.scalar(operation.watched)}, 0x{bits(SAFE_SUM):016X}")
                self._when(small, operation.operations)
                continue
            if operation in self.unrolled:
                operation.emit(self.main)
                continue
            name = f"operation{len(self.shared)}"
            body = Code(
                Function(self.module, f"internal void @{name}({PARAMETERS})"),
                self.floats,
                self.ints,
                unrolled=False,
            )
            operation.emit(body)
            body.f.do("ret void")
            found = self.shared.setdefault(body.f.text().replace(name, ""), name)
            self.module.functions.setdefault(found, body.f)
            floats, ints = f.at("%floats", body.origin[0], 8), f.at("%ints", body.origin[1], 4)
            f.do(f"call void @{found}(ptr %registers, ptr {floats}, ptr {ints}, ptr %job)")
            self.main.known.clear()
