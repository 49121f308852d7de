"""What both ways of driving a design share: its machine code, its state, and the threads that run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwsim import progress
from hwsim.batchsim.logic import emit_steps
from hwsim.batchsim.plan import Plan
from hwsim.batchsim.scheduler import NEXT, STOP, STREAMS, emit_run
from hwsim.errors import InputError
from hwsim.executor import cores, started
from hwsim.jit.ir import Module
from hwsim.jit.native import DRAFT, Code, aligned, pick_isa
from hwsim.options import check_count

# A cycle of all lanes takes about as long as this many cycles of the scalar build.
SCALAR_BREAK_EVEN = 2
# So many cycles of a draft take about a sixth of the time that it takes to compile better code.
DRAFT_CYCLES = 100_000
_LANES = {"avx512": (32, 16), "avx2": (16, 16), "portable": (16, 8)}  # for narrow values, for wide
_LEVEL_2 = 512 << 10  # bytes of cache
_MOST_GROUPS = 4  # that a thread keeps under way


@dataclass(eq=False)
class State:
    """The registers and memories of some streams between two runs. Get one from a simulator's `start`."""

    owner: object
    streams: int
    saved: Any = None  # nothing before the first run


def check_state(state: State | None, owner: object, streams: int) -> None:
    if state is None:
        return
    if not isinstance(state, State) or state.owner is not owner:
        raise InputError("state must come from this simulator's start()")
    if state.streams != streams:
        raise InputError(f"the state holds {state.streams} streams, but the input has {streams}")


def thread_count(threads: int | None) -> int:
    return cores(None if threads is None else check_count(threads, "threads", 1))


class Paths:
    """Picks the code for each of a simulator's runs, unless the caller named an `isa`."""

    def __init__(self, isa: str | None) -> None:
        self.best, self._named, self._cycles = pick_isa(isa), isa is not None, 0.0

    def choose(self, cycles: int, streams: float) -> str:
        """For a run with the work of this many `streams` of its longest."""
        self._cycles += min(cycles, 2**63) * streams
        if self._named:
            return self.best
        if self._cycles < DRAFT_CYCLES:
            return DRAFT
        return "scalar" if streams <= SCALAR_BREAK_EVEN else self.best


def lane_count(plan: Plan, isa: str) -> int:
    if isa in ("scalar", DRAFT):
        return 1
    # Values over 64 bits are worked lane by lane. Where they dominate, more lanes are only more code.
    limbs = sum(width // 64 for width in plan.width.values() if width > 64)
    if 16 * limbs > len(plan.width):
        return 1
    # Wide values in many lanes take several registers each, and soon there are none left.
    widths = [max(width, 8) for node, width in plan.width.items() if node.op not in ("const", "store")]
    return _LANES[isa][sum(widths) > 28 * len(widths)]


class Kernel:
    """A design compiled with a driver, which gives the size of a group's working memory."""

    def __init__(self, plan: Plan, isa: str, driver: Callable[[Module], int]) -> None:
        self.plan, self.lanes = plan, lane_count(plan, isa)
        module = Module(self.lanes)
        steps, tables = emit_steps(module, plan, isa)
        self._stride = emit_run(module, plan, steps, driver(module))
        self._code = Code(module.text(), isa)
        # Short code is fetched cheaply, and it is better that its data fit the first-level cache.
        # Longer code shares the second level with its data, unless it overflows that anyway.
        spare = _LEVEL_2 * 7 // 8 - self._code.size
        self._cache_bytes = 32 << 10 if len(steps) <= 2 else spare if spare >= 2 * self._stride else _LEVEL_2
        self._tables = aligned(len(tables))
        self._tables[:] = np.frombuffer(tables, np.uint8)
        self._reset = self._initial(self.lanes)
        self.plan = Plan([], {}, {}, {}, {}, plan.state, plan.size)  # the graph is large, and is done with

    def _initial(self, lanes: int) -> np.ndarray:
        return np.concatenate([np.repeat(values, lanes).view(np.uint8) for values in self.plan.state])

    def saved(self, state: State) -> np.ndarray:
        """A state as bytes, a row for each stream. Every build lays them out alike."""
        return np.tile(self._initial(1), (state.streams, 1)) if state.saved is None else state.saved

    def launch(
        self, streams: int, cycles: int, old: np.ndarray | None, own: Sequence[int], threads: int
    ) -> tuple[np.ndarray | None, list[np.ndarray]]:
        """Run a job. Gives the new state, and the working memory of each group that failed."""
        new = None if old is None else old.copy()
        needed = -(-streams // self.lanes)
        workers = max(1, min(threads, needed))
        groups = max(1, min(_MOST_GROUPS, self._cache_bytes // self._stride, needed // workers))
        addresses = [
            0 if array is None else array.ctypes.data for array in (self._tables, self._reset, old, new)
        ]
        # In the order of the scheduler's entries, from STREAMS on.
        job = np.array([0] * STREAMS + [streams, min(cycles, 2**63 - 1), groups, *addresses, *own], np.int64)
        faults = []

        def stop() -> None:
            job[STOP] = 1

        def work(_: int) -> None:
            memory = aligned(groups * self._stride).reshape(groups, -1)
            if failed := self._code.run(memory.ctypes.data, job.ctypes.data):
                stop()
                faults.append(memory[failed - 1])

        # Even a single worker is a thread, which leaves this one free to hear Ctrl-C.
        with started(work, range(workers), workers, stop) as futures:
            if wait(futures, 0.5).not_done:
                with progress.task("Simulating", streams) as advance:
                    shown = 0
                    while wait(futures, 0.1).not_done:
                        done = max(0, int(job[NEXT]) - workers * groups * self.lanes)
                        advance(done - shown)
                        shown = done
        for future in futures:
            future.result()
        return new, faults
