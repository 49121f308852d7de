"""What both ways of driving a design share: groups of lanes, their state, and the threads that run them.

A job is an array of int64 that all threads see. Each takes the next group of streams until none is left.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwsim import progress
from hwsim.batchsim.ir import Function, Module
from hwsim.batchsim.logic import emit_step
from hwsim.batchsim.memories import PERMUTED_LANES
from hwsim.batchsim.native import Code
from hwsim.batchsim.plan import Plan
from hwsim.errors import InputError

# The job's entries. A driver's own follow from OWN on; NEXT changes, so it has a cache line to itself.
NEXT, STOP, STREAMS, CYCLES, TABLES, RESET, OLD_STATE, NEW_STATE, OWN = 0, *range(8, 16)

# A cycle of all lanes takes about as long as this many cycles of the scalar build.
SCALAR_BREAK_EVEN = 2


@dataclass(eq=False)
class State:
    """The registers and memories of some streams between two runs. Get one from a simulator's `start`."""

    owner: object
    streams: int
    saved: Any = None  # nothing before the first run


def whole_number(value: Any, name: str, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return operator.index(value)


def check_state(state: State | None, owner: object, streams: int) -> None:
    if state is None:
        return
    if not isinstance(state, State) or state.owner is not owner:
        raise InputError("state must come from this simulator's start()")
    if state.streams != streams:
        raise InputError(f"the state holds {state.streams} streams, but the input has {streams}")


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole_number(threads, "threads", 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def lane_count(plan: Plan, isa: str) -> int:
    if isa == "scalar":
        return 1
    # Values over 64 bits are worked lane by lane. Where they dominate, more lanes are only more code.
    limbs = sum(width // 64 for width in plan.width.values() if width > 64)
    if 16 * limbs > len(plan.width):
        return 1
    return 16 if isa == "portable" else PERMUTED_LANES


def aligned(size: int) -> np.ndarray:
    """Zeroed bytes that start on a cache line."""
    block = np.zeros(size + 64, np.uint8)
    return block[-block.ctypes.data % 64 :][:size]


def entry(f: Function, index: int, kind: str = "i64") -> str:
    return f.load(kind, f.at("%job", index, 8))


def stopped(f: Function) -> str:
    flag = f(f"load atomic i64, ptr {f.at('%job', STOP, 8)} monotonic, align 8")
    return f(f"icmp ne i64 {flag}, 0")


@contextmanager
def each_group(f: Function, plan: Plan) -> Iterator[str]:
    """The outer loop of `run`: yields the number of a group's first stream, with its lanes reset."""
    with f.until_zero(f.variable("i64", 1)):
        first = f(f"atomicrmw add ptr {f.at('%job', NEXT, 8)}, i64 {f.lanes} monotonic")
        f.return_if(f(f"icmp sge i64 {first}, {entry(f, STREAMS)}"), "i64 0")
        reset = entry(f, RESET, "ptr")
        with f.repeat(plan.state_size) as offset:
            f.store(
                f.type(8), f.load(f.type(8), f.at(reset, offset, f.lanes)), f.at("%work", offset, f.lanes)
            )
        yield first
    f.do("unreachable")


def move_state(f: Function, plan: Plan, which: int, stream: str, lane: str) -> None:
    """Copy a stream's OLD_STATE into a lane, or a lane into its NEW_STATE."""
    record, offset = f.at(entry(f, which, "ptr"), stream, plan.state_size), 0
    for values in plan.state:
        size, kind = values.itemsize, f"i{8 * values.itemsize}"
        with f.repeat(len(values)) as index:
            kept = f.at(f.at(record, offset), index, size)
            live = f.at(f.at(f.slot(offset), index, size * f.lanes), lane, size)
            source, target = (kept, live) if which == OLD_STATE else (live, kept)
            f.store(kind, f.load(kind, source), target)
        offset += values.nbytes


class Kernel:
    """A design compiled with a driver, which adds `run` and gives the size of the working memory."""

    def __init__(self, plan: Plan, isa: str, driver: Callable[[Module], int]) -> None:
        self.plan, self.lanes = plan, lane_count(plan, isa)
        module = Module(self.lanes)
        tables = emit_step(module, plan, isa)
        self._work_size = driver(module)
        self._code = Code(module.text(), isa)
        self._tables = aligned(len(tables))
        self._tables[:] = np.frombuffer(tables, np.uint8)
        self._reset = self._initial(self.lanes)

    def _initial(self, lanes: int) -> np.ndarray:
        return np.concatenate([np.repeat(values, lanes).view(np.uint8) for values in self.plan.state])

    def saved(self, state: State) -> np.ndarray:
        """A state as bytes, a row for each stream. Every build lays them out alike."""
        return np.tile(self._initial(1), (state.streams, 1)) if state.saved is None else state.saved

    def launch(
        self, streams: int, cycles: int, old: np.ndarray | None, own: Sequence[int], threads: int
    ) -> tuple[np.ndarray | None, list[tuple[int, np.ndarray]]]:
        """Run a job. Gives the new state, and the code and working memory of each thread that failed."""
        new = None if old is None else old.copy()
        job = np.zeros(OWN + len(own), np.int64)
        job[STREAMS], job[CYCLES], job[OWN:] = streams, min(cycles, 2**63 - 1), own
        for index, array in (
            (TABLES, self._tables),
            (RESET, self._reset),
            (OLD_STATE, old),
            (NEW_STATE, new),
        ):
            job[index] = 0 if array is None else array.ctypes.data

        def work() -> tuple[int, np.ndarray]:
            memory = aligned(self._work_size)
            code = self._code.run(memory.ctypes.data, job.ctypes.data)
            if code:
                job[STOP] = 1
            return code, memory

        # Even a single worker is a thread, which leaves this one free to hear Ctrl-C.
        workers = max(1, min(threads, -(-streams // self.lanes)))
        with ThreadPoolExecutor(workers) as pool:
            try:
                futures = [pool.submit(work) for _ in range(workers)]
                if wait(futures, 0.5).not_done:
                    with progress.task("Simulating", streams) as advance:
                        shown = 0
                        while wait(futures, 0.1).not_done:
                            done = max(0, int(job[NEXT]) - workers * self.lanes)
                            advance(done - shown)
                            shown = done
            finally:
                job[STOP] = 1
        return new, [result for future in futures if (result := future.result())[0]]
