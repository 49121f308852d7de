"""The IR of a thread's main loop, `run`, which takes groups of streams from a job until none is left.

A design's code is one long straight line, and fetching it would take longer than running it. So a thread
keeps several groups under way, and puts them all through each function before it goes on to the next.

A driver supplies `begin`, which gives a freshly reset group its streams, and `finish`, which follows each
cycle. Both return the lanes that are still active, or FAULT.
"""

from __future__ import annotations

from collections.abc import Sequence

from hwsim.batchsim.deinterleaved import place
from hwsim.batchsim.plan import Plan
from hwsim.jit.ir import Function, Module

# A job is an array of int64 that all threads see. NEXT changes, so it has a cache line to itself.
# The driver's entries follow from OWN on.
NEXT, STOP, STREAMS, CYCLES, GROUPS, TABLES, RESET, OLD_STATE, NEW_STATE, OWN = 0, *range(8, 17)

BEGIN = "ptr noalias %work, ptr noalias %job, i64 %first"
FINISH = "ptr noalias %work, ptr noalias %job, i64 %lanes, i64 %cycles"
FAULT = -1


def entry(f: Function, index: int, kind: str = "i64") -> str:
    return f.load(kind, f.at("%job", index, 8))


def emit_run(module: Module, plan: Plan, steps: Sequence[str], size: int) -> int:
    """Add `run`, and give the distance between two groups' working memories, each `size` bytes or more.

    `run` returns 0, or 1 + the number of the group that failed.
    """
    active, cycles = size + -size % 64, size + -size % 64 + 8
    stride = (active + 64) | 64  # an odd count of cache lines spreads the groups over the cache's sets
    f = module.function("run", "ptr %memory, ptr %job", "i64")
    groups, tables = 1 if f.lanes == 1 else entry(f, GROUPS), entry(f, TABLES, "ptr")
    busy, supply = f.variable("i64", 1), f.variable("i1", "true")
    with f.until_zero(busy):
        again = f.mark()
        stop = f(f"load atomic i64, ptr {f.at('%job', STOP, 8)} monotonic, align 8")
        f.return_if(f(f"icmp ne i64 {stop}, 0"), "i64 0")
        f.store("i64", 0, busy)
        for step in steps:
            with f.repeat(groups) as group:
                work = f.at("%memory", group, stride)
                lanes = f.load("i64", f.at(work, active))
                with f.when(f(f"icmp ne i64 {lanes}, 0")):
                    f.do(f"call void @{step}(ptr {work}, ptr {tables}, i64 {lanes})")
        with f.repeat(groups) as group:
            work = f.at("%memory", group, stride)
            lanes = f.load("i64", f.at(work, active))
            with f.when(f(f"icmp ne i64 {lanes}, 0")):
                count = f(f"add i64 {f.load('i64', f.at(work, cycles))}, 1")
                f.store("i64", count, f.at(work, cycles))
                left = f(f"call i64 @finish(ptr {work}, ptr %job, i64 {lanes}, i64 {count})")
                f.store("i64", left, f.at(work, active))
                if f.lanes == 1:  # a cycle may be so short that the rest of this loop would show
                    with f.when(f(f"icmp eq i64 {left}, 1"), again):
                        pass
            idle = f(f"icmp eq i64 {f.load('i64', f.at(work, active))}, 0")
            with f.when(f(f"and i1 {idle}, {f.load('i1', supply)}")):
                first = f(f"atomicrmw add ptr {f.at('%job', NEXT, 8)}, i64 {f.lanes} monotonic")
                more = f(f"icmp slt i64 {first}, {entry(f, STREAMS)}")
                f.store("i1", more, supply)
                with f.when(more):
                    _reset(f, plan, work)
                    f.store("i64", 0, f.at(work, cycles))
                    begun = f(f"call i64 @begin(ptr {work}, ptr %job, i64 {first})")
                    f.store("i64", begun, f.at(work, active))
                    f.store("i64", 1, busy)
            lanes = f.load("i64", f.at(work, active))
            f.return_if(f(f"icmp eq i64 {lanes}, {FAULT}"), f"i64 {f(f'add i64 {group}, 1')}")
            f.store("i64", f(f"or i64 {f.load('i64', busy)}, {lanes}"), busy)
    f.do("ret i64 0")
    return stride


def _reset(f: Function, plan: Plan, work: str) -> None:
    image = entry(f, RESET, "ptr")
    with f.repeat(plan.state_size) as offset:
        f.store(f.type(8), f.load(f.type(8), f.at(image, offset, f.lanes)), f.at(work, offset, f.lanes))
    if plan.sleep:
        f.store("i64", -1, f.at(work, plan.sleep.awake * f.lanes))


def move_state(f: Function, plan: Plan, which: int, stream: str, lane: str) -> None:
    """Copy a stream's OLD_STATE into a lane, or a lane into its NEW_STATE."""
    record, offset = f.at(entry(f, which, "ptr"), stream, plan.state_size), 0
    for values in plan.state:
        size, kind = values.itemsize, f"i{8 * values.itemsize}"
        with f.repeat(len(values)) as index:
            kept = f.at(f.at(record, offset), index, size)
            live = f.at(
                f.at(f.slot(offset), index, size * f.lanes),
                place(f, lane) if values is plan.state[0] else lane,
                size,
            )
            source, target = (kept, live) if which == OLD_STATE else (live, kept)
            f.store(kind, f.load(kind, source), target)
        offset += values.nbytes
