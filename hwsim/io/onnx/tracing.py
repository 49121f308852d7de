"""A graph is run once on an array of wires in place of numbers, and what is left behind is its netlist."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hwsim import shaped
from hwsim.errors import InputError
from hwsim.io.onnx import graph as graphs
from hwsim.io.onnx.meaning import evaluator
from hwsim.io.onnx.operators import (
    MOVING,
    POOLED,
    RECURRENT,
    STANDARDISING,
    Call,
    Choice,
    Squash,
    Varying,
    apply,
)
from hwsim.models import rules
from hwsim.netlist import Builder, Kind, Netlist, tidy
from hwsim.options import check_limit
from hwsim.shaped.array import MOST_FRAMES, Shaped

#: Stands in for a free length while the time axis is sought.
_TRIAL_FRAMES = 64


class Trace:
    """A run of a graph, on `frames` steps along the axis `time` of its input. The options are `shaped.frames`'s."""

    def __init__(
        self, model: Any, time: int | None, frames: int = 1, rest: ArrayLike = 0.0, **options: Any
    ) -> None:
        graph = self.graph = model.graph
        self.opsets, self.stored = graphs.opsets(model), {tensor.name: tensor for tensor in graph.initializer}
        given = graphs.graph_input(graph)
        shape = graphs.declared_shape(given)
        self.batch_axis = axis = _batch_axis(len(shape), time)
        self.exported_batch = 0 if axis is None else shape[axis]
        if axis is not None:
            shape[axis] = 1
        if time is not None:
            shape[time] = frames
        if not shape or not all(shape):
            hint = (
                f"; if its free axis is time, give --time-axis {shape.index(0)}"
                if shape and time is None
                else ""
            )
            raise InputError(f"its input {given.name!r} does not say how many features it has{hint}")
        check_limit(math.prod(shape), 2**20, "inputs")
        self.shape, self.b = tuple(shape), Builder("onnx")
        x = shaped.frames(
            self.b,
            "features",
            self.b.input("features", math.prod(shape) // frames),
            frames,
            rest=rest,
            **options,
        )
        x = (
            x.reshape(*shape)
            if time is None
            else x.reshape(frames, *np.delete(shape, time)).moveaxis(0, time)
        )
        # A recurrent layer's constants have the batch's size built in, so it gets one example that many times.
        self.copies = max(self.exported_batch, 1) if recurs(graph) else 1
        self.values: dict[str, Any] = {given.name: x.holding(x.cells.repeat(self.copies, axis or 0))}
        self.squashes: list[Squash] = []
        self.counts: Counter[str] = Counter()

    def run(self, until: Any = None) -> Trace:
        """Every node, or those before this one."""
        for node in self.graph.node:
            if node == until:
                break
            with rules.about(graphs.node_name(node)), np.errstate(all="ignore"):
                try:
                    outputs = self._outputs(node, [self._value(name) for name in node.input])
                except InputError:
                    raise
                except graphs.INVALID as error:
                    raise InputError(f"its inputs or attributes are not valid ({error!r:.120})") from None
            self.values.update(zip(node.output, outputs, strict=False))
        return self

    def _value(self, name: str) -> Any:
        from onnx import numpy_helper

        if name and name not in self.values:
            if name not in self.stored:
                raise InputError(f"it reads {name!r}, which is not an output that hwsim supports")
            self.values[name] = numpy_helper.to_array(self.stored[name])
        return self.values[name] if name else None

    def _outputs(self, node: Any, inputs: list[Any]) -> list[Any]:
        operator, varying = node.op_type, sum(isinstance(x, Varying) for x in inputs)
        if operator in ("ConstantOfShape", "Expand", "Tile") and isinstance(inputs[-1], np.ndarray):
            check_limit(math.prod(inputs[-1].tolist()), rules.MAX_TABLE_ENTRIES, "copies")
        if not varying:
            return evaluator(node, self.opsets)(inputs)
        if operator in (*MOVING, "Shape") and isinstance(x := inputs[0], Shaped) and varying == 1:
            if operator == "Reshape" and len(inputs[1]) > 1 and inputs[1][0] == self.exported_batch > 0:
                inputs[1] = np.array([self.copies, *inputs[1][1:]])
            found = evaluator(node, self.opsets)([x.cells, *inputs[1:]])
            return found if operator == "Shape" else list(map(x.holding, found))
        inputs = [x.astype(float) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x for x in inputs]
        self.counts[operator] += 1
        name, opset = f"{operator.lower()}{self.counts[operator]}", self.opsets.get("", 1)
        result = apply(Call(name, operator, inputs, graphs.attributes(node), opset, self.squashes))
        return result if isinstance(result, list) else [result]

    def result(self) -> tuple[Shaped, int | None, tuple[str, ...]]:
        """A score for each class; the output's time axis, whose last step they are; and any labels."""
        outputs = [self.values.get(output.name) for output in self.graph.output]
        tensors = [x for x in outputs if isinstance(x, Shaped)]
        choices = [x for x in outputs if isinstance(x, Choice)]
        if len(choices) > 1 or (not choices and len(tensors) != 1):
            raise InputError(
                f"it has {len(outputs)} outputs; export it with one tensor of scores, a label, or both"
            )
        if choices:  # its probabilities, if it gives them
            ranked = choices[0].scores
            tensors = [x for x in tensors if x.cells.size in (self.copies, ranked.cells.size)] or [ranked]
        scores = tensors[0]
        stepped = scores.ndim > 2 or (scores.ndim == 2 and self.batch_axis is None)
        time = next((axis for axis in range(scores.ndim) if stepped and scores.spans_time(axis)), None)
        last = scores if time is None else scores.moveaxis(time, 0)[-1]
        if sum(size > 1 for size in last.shape) > 1 + (self.copies > 1):
            raise InputError(
                f"its output has the shape {list(scores.shape)}; it must be a score for each class"
            )
        if last.fixed.all():
            raise InputError("its output does not depend on its input: a layer's weights are all 0")
        return last.reshape(self.copies, -1)[0], time, choices[0].labels if choices else ()

    def netlist(self, scores: Shaped) -> tuple[Netlist, str | None]:
        """The netlist that gives the scores, apart from a last function that keeps their order, and that function."""
        function = None
        for squash in self.squashes:
            size = squash.after.shape[-1]
            if size in (1, len(scores)):
                rows = (x.cells.reshape(-1, size).tolist() for x in (squash.after, squash.before))
                before = {tuple(after): row for after, row in zip(*rows, strict=True)}
                found = [before.get(tuple(row)) for row in scores.cells.reshape(-1, size).tolist()]
                if None not in found and (size == len(scores) or "softmax" not in squash.function):
                    scores, function = scores.holding(np.ravel(found)), squash.function  # type: ignore[arg-type]
                    break
        wire = scores.wire()
        if function in ("softmax", "log_softmax"):
            wire = self.b.add("logits", wire, kind=Kind.LOG)
        return tidy(self.b.build({"output": wire})), function


class _Trial(Trace):
    """Follows an axis to a later layer. A mean or a spread over that whole axis would hide it, so is left out."""

    def _outputs(self, node: Any, inputs: list[Any]) -> list[Any]:
        outputs, x = super()._outputs(node, inputs), inputs[0] if inputs else None
        if node.op_type in STANDARDISING:
            return [x]
        if node.op_type in POOLED and isinstance(x, Shaped) and x.lags.any() and not outputs[0].lags.any():
            return [np.ones(outputs[0].shape)]
        return outputs


def recurs(graph: Any) -> bool:
    return any(node.op_type in RECURRENT for node in graph.node)


def _batch_axis(rank: int, time: int | None) -> int | None:
    """The first axis that is not time, if that leaves one for the features."""
    if time == 0:
        return 1 if rank > 2 else None
    return 0 if rank > 1 else None


def find_time_axis(model: Any) -> int | None:
    """The first axis of the input along which the first layer that convolves or recurs does so.

    Each axis is tried as time, up to that layer. A convolution over a plain vector has no time axis.
    """
    given = graphs.graph_input(model.graph)
    shape, flow = graphs.declared_shape(given), graphs.nodes_after(model.graph, [given.name])
    node = next((node for node in flow if node.op_type in ("Conv", *RECURRENT)), None)
    if node is None or (node.op_type == "Conv" and len(shape) < 3):
        return None
    for axis in [*range(1, len(shape)), *[0] * (node.op_type in RECURRENT)]:
        try:
            trace = _Trial(model, axis, min(shape[axis], MOST_FRAMES) or _TRIAL_FRAMES).run(until=node)
        except InputError:
            continue
        if isinstance(x := trace.values.get(node.input[0]), Shaped):
            along = range(2, x.ndim) if node.op_type == "Conv" else [graphs.attributes(node).get("layout", 0)]
            if [own for own in range(x.ndim) if x.spans_time(own)] in [[own] for own in along]:
                return axis
    return None
