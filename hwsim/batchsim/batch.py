"""Any component, driven cycle by cycle from arrays."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from amaranth.hdl import Const, Value
from amaranth.lib import wiring

from hwsim.batchsim import batch_driver, kernel
from hwsim.batchsim.graph import cut, span
from hwsim.batchsim.kernel import Kernel, State
from hwsim.batchsim.lower import graph_of
from hwsim.batchsim.plan import make_plan
from hwsim.errors import InputError
from hwsim.executor import building
from hwsim.options import check_count, refusing_unknown


@refusing_unknown
class BatchSimulator:
    """Simulates many independent streams of a single-clock `wiring.Component`, one in each SIMD lane.

    `isa` is one of `available_isas()`, by default the best. `inputs` and `outputs` map each port's path, joined
    with `__`, to its signal. Raises `InputError` for what cannot be simulated, such as a second clock.
    """

    @building()
    def __init__(self, component: Any, *, isa: str | None = None) -> None:
        self._paths = kernel.Paths(isa)
        self.isa = self._paths.best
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
        inputs = [limb for port in self.inputs.values() for limb in _limbs(port)]
        outputs = [limb for port in self.outputs.values() for limb in _limbs(port)]
        graph, self._sources, self._sinks = graph_of(component, inputs, outputs)
        self._plan = make_plan(graph, self._sources, self._sinks, False)
        self._kernel = cache(self._compile)

    def start(self, streams: int) -> State:
        """Streams just out of reset. Each `run` that is given this state carries on from the last."""
        return State(self, check_count(streams, "streams", 0))

    @refusing_unknown
    def run(
        self,
        inputs: Mapping[str, Any],
        threads: int | None = None,
        *,
        state: State | None = None,
        shape: tuple[int, int] | None = None,
    ) -> dict[str, np.ndarray]:
        """Apply inputs of shape [cycles, streams], and sample every output before each clock edge.

        Inputs left out keep their initial value; if all are, `shape` gives the cycles and streams. `threads`
        limits the cores, and `state` comes from `start`. Returns an array of that shape for each output.
        Raises `InputError` for an unknown port, shapes that differ, or a value that does not fit its port.
        """
        if not isinstance(inputs, Mapping):
            raise InputError(f"inputs must map port names to arrays, not be {type(inputs).__name__}")
        arrays = {name: self._checked(name, values) for name, values in inputs.items()}
        cycles, streams = _common_shape(arrays, shape)
        threads = kernel.thread_count(threads)
        kernel.check_state(state, self, streams)
        compiled = self._kernel(self._paths.choose(cycles, streams))
        spare = max(compiled.lanes - streams, 0)
        sources = []  # each with a mask for its index: an input left out is one row, used throughout
        for name, port in self.inputs.items():
            if name in arrays:
                limbs = _split(arrays[name], len(port))
                sources += [(np.pad(limb, ((0, 0), (0, spare))) if spare else limb, -1) for limb in limbs]
            else:
                row = np.full(compiled.lanes, port.init, object)
                sources += [(limb, 0) for limb in _split(row, len(port))]
        sinks = [np.empty((cycles, streams + spare), np.int64) for _ in self._sinks]
        own = [item for limb, mask in sources for item in (limb.ctypes.data, mask)]
        own += [limb.ctypes.data for limb in sinks]
        old = None
        if state is not None:
            old = np.pad(compiled.saved(state), ((0, spare), (0, 0)), "edge" if streams else "constant")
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
            # NumPy makes floats of a list with integers on both sides of 2**63.
            array = np.array(values, object)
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

    @building()
    def _compile(self, isa: str) -> Kernel:
        driver = partial(batch_driver.emit, plan=self._plan, sources=self._sources, sinks=self._sinks)
        return Kernel(self._plan, isa, driver)


def _within(array: np.ndarray, least: int, most: int) -> bool:
    if least == 0 and array.dtype != object:
        # One pass: a number too large or negative shows in the union of bits.
        return 0 <= int(np.bitwise_or.reduce(array, axis=None)) <= most
    return least <= int(array.min(initial=0)) and int(array.max(initial=0)) <= most


def _common_shape(arrays: Mapping[str, np.ndarray], shape: tuple[int, int] | None) -> tuple[int, int]:
    shapes = {f"input {name!r}": array.shape for name, array in arrays.items()}
    if shape is not None:
        if np.shape(shape) != (2,):
            raise InputError(f"shape must be (cycles, streams), not {shape!r}")
        shapes["shape"] = tuple(check_count(size, "each size in shape", 0) for size in shape)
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
