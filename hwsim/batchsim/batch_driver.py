"""The IR that applies and samples arrays of shape [cycles, streams], a vector at a time.

The job lists each input limb's array and a mask for its index, then each output limb's array.
"""

from __future__ import annotations

from collections.abc import Sequence

from hwsim.batchsim import scheduler
from hwsim.batchsim.graph import Node
from hwsim.batchsim.plan import Plan, stored_width
from hwsim.batchsim.scheduler import CYCLES, NEW_STATE, OLD_STATE, OWN, STREAMS, entry
from hwsim.jit.ir import Function, Module

_LIMBS_PER_FUNCTION = 64
_PREFETCH_CYCLES = 2  # a group's cycles lie a whole row apart, further than the processor looks ahead


def emit(module: Module, plan: Plan, sources: Sequence[Node], sinks: Sequence[Node]) -> int:
    """Add `begin` and `finish`, and give the size of a group's working memory."""
    first_cell, every_lane = plan.size * module.lanes, (1 << module.lanes) - 1
    appliers = [_emit_apply(module, plan, sources, at) for at in range(0, len(sources), _LIMBS_PER_FUNCTION)]

    f = module.function("begin", scheduler.BEGIN, "i64")
    # A last group that would not be full overlaps the one before, and writes the same numbers again.
    last = f(f"sub i64 {entry(f, STREAMS)}, {f.lanes}")
    first = f.intrinsic("smin.i64", "i64", ("i64", "%first"), ("i64", last))
    f.store("i64", first, f.at("%work", first_cell))
    f.return_if(f(f"icmp eq i64 {entry(f, CYCLES)}, 0"), "i64 0")
    _move_states(f, plan, OLD_STATE, first)
    for name in appliers:
        f.do(f"call void @{name}(ptr %work, ptr %job, i64 {first})")
    f.do(f"ret i64 {every_lane}")

    f = module.function("finish", scheduler.FINISH, "i64")
    first, streams = f.load("i64", f.at("%work", first_cell)), entry(f, STREAMS)
    following = f(f"add i64 {f(f'mul i64 %cycles, {streams}')}, {first}")
    index = f(f"sub i64 {following}, {streams}")
    for at in range(0, len(sinks), _LIMBS_PER_FUNCTION):
        name = _emit_sample(module, plan, sinks, at, OWN + 2 * len(sources))
        f.do(f"call void @{name}(ptr %work, ptr %job, i64 {index})")
    with f.when(f(f"icmp eq i64 %cycles, {entry(f, CYCLES)}"), "ret i64 0"):
        _move_states(f, plan, NEW_STATE, first)
    for name in appliers:
        f.do(f"call void @{name}(ptr %work, ptr %job, i64 {following})")
    f.do(f"ret i64 {every_lane}")
    return first_cell + 8


def _emit_apply(module: Module, plan: Plan, sources: Sequence[Node], at: int) -> str:
    f = module.function(f"apply{at}", "ptr noalias %work, ptr noalias %job, i64 %index")
    for number, node in enumerate(sources[at : at + _LIMBS_PER_FUNCTION], at):
        index = f(f"and i64 %index, {entry(f, OWN + 2 * number + 1)}")
        values, width = f.load(f.type(64), _element(f, OWN + 2 * number, index)), stored_width(node)
        f.store(f.type(width), f.resize(values, 64, width, False), f.slot(plan.home[node]))
    f.do("ret void")
    return f"apply{at}"


def _emit_sample(module: Module, plan: Plan, sinks: Sequence[Node], at: int, arrays: int) -> str:
    f = module.function(f"sample{at}", "ptr noalias %work, ptr noalias %job, i64 %index")
    for number, node in enumerate(sinks[at : at + _LIMBS_PER_FUNCTION], at):
        values, width = f.constant(node.lo, 64), stored_width(node)
        if node.op != "const":
            values = f.resize(f.load(f.type(width), f.slot(plan.outputs[node])), width, 64, node.lo < 0)
        f.store(f.type(64), values, _element(f, arrays + number, "%index"))
    f.do("ret void")
    return f"sample{at}"


def _element(f: Function, array: int, index: str) -> str:
    address = f.at(entry(f, array, "ptr"), index, 8)
    if f.lanes > 1:
        ahead = f(f"getelementptr [{8 * _PREFETCH_CYCLES} x i8], ptr {address}, i64 {entry(f, STREAMS)}")
        for offset in range(0, 8 * f.lanes + 1, 64):
            f.prefetch(ahead, offset)
    return address


def _move_states(f: Function, plan: Plan, which: int, first: str) -> None:
    with f.when(f(f"icmp ne i64 {entry(f, which)}, 0")), f.repeat(f.lanes) as lane:
        scheduler.move_state(f, plan, which, f(f"add i64 {first}, {lane}"), lane)
