"""Any component, driven cycle by cycle from arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from amaranth.hdl import Const, Value
from amaranth.lib import wiring

from hwsim.batchsim import kernel
from hwsim.batchsim.design import Design
from hwsim.batchsim.graph import Node, cut, span
from hwsim.batchsim.ir import Function, Module
from hwsim.batchsim.kernel import CYCLES, NEW_STATE, OLD_STATE, OWN, STREAMS, TABLES, Kernel, State, entry
from hwsim.batchsim.lower import Lowering
from hwsim.batchsim.native import pick_isa
from hwsim.batchsim.plan import Plan, make_plan, stored_width
from hwsim.errors import InputError

_LIMBS_PER_FUNCTION = 64
_PREFETCH_CYCLES = 4  # a group's cycles lie a whole row apart, further than the processor looks ahead


class BatchSimulator:
    """Simulates many independent streams of a single-clock `wiring.Component`, one in each SIMD lane.

    `inputs` and `outputs` map each port's path, joined with `__`, to its signal.
    """

    def __init__(self, component: Any, *, isa: str | None = None) -> None:
        self.isa, self._may_go_scalar = pick_isa(isa), isa is None
        if not isinstance(getattr(component, "signature", None), wiring.Signature):
            raise InputError(
                f"expected an Amaranth component with a signature, not {type(component).__name__}"
            )
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}
        for path, member, port in component.signature.flatten(component):
            name = "__".join(map(str, path))
            if name in self.inputs or name in self.outputs:
                raise InputError(f"two ports are both named {name!r}")
            (self.inputs if member.flow == wiring.In else self.outputs)[name] = Value.cast(port)
        # A stream that is always ready or always valid has a constant for a port.
        self.inputs = {name: port for name, port in self.inputs.items() if not isinstance(port, Const)}
        design = Design(component)
        lowering = Lowering(design)
        self._graph = lowering.graph
        limbs = [limb for port in self.inputs.values() for limb in _limbs(port)]
        self._sources = [self._graph.input(len(limb), limb.shape().signed) for limb in limbs]
        design.connect(zip(limbs, self._sources, strict=True))
        self._sinks = [lowering.node(limb) for port in self.outputs.values() for limb in _limbs(port)]
        self._plan = make_plan(self._graph, self._sources, self._sinks, False)
        self._kernels: dict[str, Kernel] = {}

    def start(self, streams: int) -> State:
        """Streams just out of reset. Each `run` that is given this state carries on from the last."""
        return State(self, kernel.whole_number(streams, "streams", 0))

    def run(
        self,
        inputs: Mapping[str, Any],
        threads: int | None = None,
        *,
        state: State | None = None,
        shape: tuple[int, int] | None = None,
    ) -> dict[str, np.ndarray]:
        """Apply inputs of shape [cycles, streams], and sample every output before each clock edge.

        Inputs left out keep their initial value; if all are, `shape` gives the cycles and streams.
        """
        if not isinstance(inputs, Mapping):
            raise InputError(f"inputs must map port names to arrays, not be {type(inputs).__name__}")
        arrays = {name: self._checked(name, values) for name, values in inputs.items()}
        cycles, streams = _common_shape(arrays, shape)
        threads = kernel.thread_count(threads)
        kernel.check_state(state, self, streams)
        compiled = self._kernel(
            "scalar" if self._may_go_scalar and streams <= kernel.SCALAR_BREAK_EVEN else self.isa
        )
        spare = max(compiled.lanes - streams, 0)
        sources = []  # each with a mask for its index: an input left out is one row, used throughout
        for name, port in self.inputs.items():
            if name in arrays:
                limbs = _split(arrays[name], len(port))
                sources += [(np.pad(limb, ((0, 0), (0, spare))) if spare else limb, -1) for limb in limbs]
            else:
                sources += [
                    (limb, 0) for limb in _split(np.full(compiled.lanes, port.init, object), len(port))
                ]
        sinks = [np.empty((cycles, streams + spare), np.int64) for _ in self._sinks]
        own = [item for limb, mask in sources for item in (limb.ctypes.data, mask)]
        own += [limb.ctypes.data for limb in sinks]
        old = (
            None
            if state is None
            else np.pad(compiled.saved(state), ((0, spare), (0, 0)), "edge" if streams else "constant")
        )
        new, _ = compiled.launch(streams + spare, cycles, old, own, threads)
        if state is not None and new is not None:
            state.saved = new[:streams]
        results = (np.ascontiguousarray(limb[:, :streams]) for limb in sinks)
        return {
            name: _join([next(results) for _ in _limbs(port)], port) for name, port in self.outputs.items()
        }

    def _checked(self, name: str, values: Any) -> np.ndarray:
        if name not in self.inputs:
            raise InputError(f"there is no input {name!r}; the inputs are {', '.join(self.inputs) or 'none'}")
        try:
            array = np.asarray(values)
        except ValueError:
            raise InputError(
                f"input {name!r} is ragged: every cycle needs a value for every stream"
            ) from None
        if array.dtype.kind == "f" and not isinstance(values, np.ndarray):
            array = np.array(
                values, object
            )  # NumPy makes floats of a list with integers on both sides of 2**63
        if array.ndim != 2:
            raise InputError(f"input {name!r} must have the shape [cycles, streams], not {list(array.shape)}")
        if array.dtype == object and all(isinstance(item, int | np.integer) for item in array.flat):
            array = np.frompyfunc(int, 1, 1)(array)
        elif array.dtype.kind not in "biu":
            raise InputError(f"input {name!r} must hold integers, not {array.dtype}")
        shape = self.inputs[name].shape()
        least, most = span(shape.width, shape.signed)
        if not _within(array, least, most):
            cycle, stream = np.argwhere((array < least) | (array > most))[0]
            raise InputError(
                f"input {name!r} is {array[cycle, stream]} in cycle {cycle} of stream {stream}, "
                f"which does not fit {shape!r}"
            )
        return array

    def _kernel(self, isa: str) -> Kernel:
        if isa not in self._kernels:
            self._kernels[isa] = Kernel(
                self._plan, isa, lambda module: _emit(module, self._plan, self._sources, self._sinks)
            )
        return self._kernels[isa]


def _within(array: np.ndarray, least: int, most: int) -> bool:
    if (
        least == 0 and array.dtype != object
    ):  # one pass: a number too large or negative shows in the union of bits
        return 0 <= int(np.bitwise_or.reduce(array, axis=None)) <= most
    return least <= int(array.min(initial=0)) and int(array.max(initial=0)) <= most


def _common_shape(arrays: Mapping[str, np.ndarray], shape: tuple[int, int] | None) -> tuple[int, int]:
    shapes = {f"input {name!r}": array.shape for name, array in arrays.items()}
    if shape is not None:
        if np.shape(shape) != (2,):
            raise InputError(f"shape must be (cycles, streams), not {shape!r}")
        shapes["shape"] = tuple(kernel.whole_number(size, "each size in shape", 0) for size in shape)
    if not shapes:
        raise InputError("give at least one input, or shape=(cycles, streams)")
    (first, (cycles, streams)), *others = shapes.items()
    for name, other in others:
        if other != (cycles, streams):
            raise InputError(f"shapes differ: {first} is {[cycles, streams]}, but {name} is {list(other)}")
    return cycles, streams


def _limbs(port: Any) -> list[Any]:
    """A port in slices of at most 64 bits, the last of which has its sign."""
    limbs = [port[at : at + 64] for at in range(0, max(len(port), 1), 64)]
    return [*limbs[:-1], limbs[-1].as_signed() if port.shape().signed else limbs[-1]]


def _split(array: np.ndarray, width: int) -> list[np.ndarray]:
    if width <= 64 and array.dtype != object:
        return [np.ascontiguousarray(array, np.int64)]
    numbers = array.ravel().tolist()
    return [
        np.array(cut(numbers, at, 64, True), np.int64).reshape(array.shape)
        for at in range(0, max(width, 1), 64)
    ]


def _join(limbs: list[np.ndarray], port: Any) -> np.ndarray:
    top = limbs[-1] if port.shape().signed or len(port) < 64 else limbs[-1].view(np.uint64)
    for limb in reversed(limbs[:-1]):
        top = top.astype(object) << 64 | limb.view(np.uint64).astype(object)
    return top


def _emit(module: Module, plan: Plan, sources: Sequence[Node], sinks: Sequence[Node]) -> int:
    """Add `run`. The job lists each input limb's array and index mask, then each output limb's array."""
    f = module.function("run", "ptr noalias %work, ptr %job", "i64")
    streams = entry(f, STREAMS)
    with kernel.each_group(f, plan) as first:
        # A last group that would not be full overlaps the one before, and writes the same numbers again.
        first = f.intrinsic("smin.i64", "i64", ("i64", first), ("i64", f(f"sub i64 {streams}, {f.lanes}")))
        _move_states(f, plan, OLD_STATE, first)
        with f.repeat(entry(f, CYCLES)) as cycle:
            f.return_if(kernel.stopped(f), "i64 0")
            index = f(f"add i64 {f(f'mul i64 {cycle}, {streams}')}, {first}")
            for at in range(0, len(sources), _LIMBS_PER_FUNCTION):
                g = _transfer(f, f"apply{at}", index)
                for number, node in enumerate(sources[at : at + _LIMBS_PER_FUNCTION], at):
                    masked = g(f"and i64 %index, {entry(g, OWN + 2 * number + 1)}")
                    values = g.load(g.type(64), _element(g, OWN + 2 * number, masked))
                    width = stored_width(node)
                    g.store(g.type(width), g.resize(values, 64, width, False), g.slot(plan.home[node]))
                g.do("ret void")
            f.do(f"call void @step(ptr %work, ptr {entry(f, TABLES, 'ptr')}, i64 {(1 << f.lanes) - 1})")
            for at in range(0, len(sinks), _LIMBS_PER_FUNCTION):
                g = _transfer(f, f"sample{at}", index)
                for number, node in enumerate(sinks[at : at + _LIMBS_PER_FUNCTION], at):
                    values, width = g.constant(node.lo, 64), stored_width(node)
                    if node.op != "const":
                        values = g.resize(
                            g.load(g.type(width), g.slot(plan.outputs[node])), width, 64, node.lo < 0
                        )
                    g.store(g.type(64), values, _element(g, OWN + 2 * len(sources) + number, "%index"))
                g.do("ret void")
        _move_states(f, plan, NEW_STATE, first)
    return plan.size * f.lanes


def _transfer(f: Function, name: str, index: str) -> Function:
    f.do(f"call void @{name}(ptr %work, ptr %job, i64 {index})")
    return f.module.function(name, "ptr noalias %work, ptr noalias %job, i64 %index")


def _element(f: Function, array: int, index: str) -> str:
    address = f.at(entry(f, array, "ptr"), index, 8)
    if f.lanes > 1:
        ahead = f(f"getelementptr [{8 * _PREFETCH_CYCLES} x i8], ptr {address}, i64 {entry(f, STREAMS)}")
        for offset in range(0, 8 * f.lanes + 1, 64):
            line = "ptr", f(f"getelementptr i8, ptr {ahead}, i64 {offset}")
            f.intrinsic("prefetch.p0", "void", line, ("i32", "0"), ("i32", "3"), ("i32", "1"))
    return address


def _move_states(f: Function, plan: Plan, which: int, first: str) -> None:
    with f.when(f(f"icmp ne i64 {entry(f, which)}, 0")), f.repeat(f.lanes) as lane:
        kernel.move_state(f, plan, which, f(f"add i64 {first}, {lane}"), lane)
