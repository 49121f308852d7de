"""Dense and 1-D convolutional nets from ONNX files, as scikit-learn and PyTorch export them."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hwsim.errors import InputError, ToolError
from hwsim.io.dataset import Dataset
from hwsim.io.onnx import graph as graphs
from hwsim.io.onnx import operators
from hwsim.io.onnx.meaning import evaluator
from hwsim.io.onnx.operators import Choice
from hwsim.io.onnx.tensors import Chain, Frames, Mapped, Shares, Stage, Sums, Tensor, numbered
from hwsim.io.onnx.verify import Layout, difference, first_difference
from hwsim.io.reading import read_bytes
from hwsim.models import rules
from hwsim.models.neural.layers import MAX_LAG, MAX_LAYERS, NeuralNet, Window, input_bounds
from hwsim.models.rules import Floats
from hwsim.netlist import Netlist
from hwsim.networks import neural
from hwsim.options import check_count, check_limit

#: A file says nothing of its input's range. Without a scaler, hardware holds this much either side of 0.
REACH = 16.0
#: With one, it holds the widest feature to the first of these spreads. The others share that feature's
#: format, so as far as that goes they get the second.
SCALED_REACH = 8.0, 32.0
#: A net that treats all frames alike gives the same hardware for any length that covers what it sees.
_ANY_LENGTH = MAX_LAG + 1
#: Such a net is verified on a sequence this much longer than what it sees, and at so many shorter lengths.
_SPARE_FRAMES, _SHORT_PROBES = 32, 5
_FREE_LENGTH = (
    "its number of frames is left free, but its {} depends on that; say how many it sees with --frames N"
)
_MOST_NODES = 16 * MAX_LAYERS
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


def is_onnx_file(path: Path) -> bool:
    """By its name, or by its first field, the format's version, with which no text or archive starts."""
    with rules.about(path):
        return path.is_file() and (path.suffix.lower() == ".onnx" or read_bytes(path, 1) == b"\x08")


def load_onnx(
    path: Path, *, frames: int | None = None, input_range: Any = None, data: Dataset | None = None
) -> NeuralNet:
    """The net in an ONNX file. A convolutional net takes a frame a step, and scores the latest `frames` of them.

    `frames` is needed only where the file leaves the length free and the result depends on it.
    `input_range` is (low, high), each one number or one per feature.
    `data` stands in for either: the default range grows to hold it, and sequences all of one length give `frames`.
    A net whose netlist differs from `onnx.reference` is refused.
    """
    with rules.about(path):
        model = _read(path)
        graph = model.graph
        unknown = {
            node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
            for node in graph.node
        } - operators.SUPPORTED
        if unknown:
            raise InputError(
                f"unsupported operator {', '.join(map(repr, sorted(unknown)))}; "
                "hwsim imports chains of dense, 1-D convolutional and pooling layers"
            )
        check_limit(len(graph.node), _MOST_NODES, "nodes")

        def imported(part: Any, length: int | None) -> tuple[NeuralNet, Layout]:
            return _imported(part, length, input_range, data)

        net, layout = imported(model, frames)
        found = difference(model, neural(net), layout)
        if found and layout.shorter:  # its length is free, and a short sequence may show its padding
            net = _padded(net)
            found = difference(model, neural(net), layout)
            if found and not difference(model, neural(net), replace(layout, shorter=())):
                frames = _common_length(data, "padding")
                net, layout = imported(model, frames)
                found = difference(model, neural(net), layout)
        if not found:
            return net

        def built(part: Any) -> tuple[Netlist, Layout]:
            net, layout = imported(part, frames)
            return neural(net), replace(layout, shorter=())

        node = first_difference(model, built)
        raise InputError(f"hwsim cannot reproduce {node or 'it'}: on random inputs, {found}")


def _imported(
    model: Any, frames: int | None, input_range: Any, data: Dataset | None
) -> tuple[NeuralNet, Layout]:
    graph = model.graph
    time, output_time = _time_axes(graph)
    name, batch, x = _input(graph, time, frames, data)
    scores, labels = _result(_run(model, {name: x}, batch))
    low, high = _bounds(scores.stage, x, input_range, data)
    chain = Chain(np.clip(0.0, low, high))
    chain.give(scores.stage, cells := _latest(scores.cells, output_time))
    layout = Layout(x.cells.shape, time, output_time)
    if time is not None and x.cells.shape[time] == _ANY_LENGTH:
        if chain.memory >= _ANY_LENGTH - 1:
            raise InputError(_FREE_LENGTH.format("output"))
        shape = list(layout.shape)
        shape[time] = chain.memory + _SPARE_FRAMES
        shorter = np.unique(np.geomspace(1, chain.memory + 1, _SHORT_PROBES).astype(int))
        layout = Layout(tuple(shape), time, output_time, tuple(shorter.tolist()))
    labels = labels or tuple(map(str, range(max(len(cells), 2))))
    return NeuralNet("onnx", tuple(chain.layers), labels, low, high), layout


def _padded(net: NeuralNet) -> NeuralNet:
    """With zeros in every delay line before a sequence's start, as in a graph that pads each layer."""
    layers = (replace(x, rest=0 * x.rest) if isinstance(x, Window) else x for x in net.layers)
    return replace(net, layers=tuple(layers))


def _read(path: Path) -> Any:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise ToolError(
            "reading ONNX files needs the extra `onnx`: run `pip install '.[onnx]'` in hwsim's folder"
        ) from None
    try:
        model = onnx.load_model_from_string(read_bytes(path))
        onnx.load_external_data_for_model(model, str(path.parent))
    except InputError:
        raise
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(f"it is not a readable ONNX file ({error})") from None
    if not model.graph.node:
        raise InputError("it is not a readable ONNX file (it holds no graph)")
    return model


def _time_axes(graph: Any) -> tuple[int | None, int | None]:
    """Of the input and of the output. A convolution has time last, and a Transpose of the data may swap it."""
    value = graphs.graph_input(graph)
    time, output_time, swaps = None, None, 0
    for node in graphs.nodes_after(graph, [value.name]):
        if node.op_type == "Conv":
            time, output_time = time or 2 - swaps % 2, 2
        elif node.op_type == "Transpose" and graphs.attributes(node).get("perm") == [0, 2, 1]:
            swaps, output_time = swaps + 1, output_time and 3 - output_time
        elif node.op_type == "MatMul" and output_time == 2:  # it sums over time
            output_time = None
    return time if len(graphs.declared_shape(value)) == 3 else None, output_time


def _input(graph: Any, time: int | None, frames: int | None, data: Dataset | None) -> tuple[str, int, Any]:
    """The input's name, the batch size that it was exported with (0 if free), and one example of it."""
    value = graphs.graph_input(graph)
    name, shape = value.name, graphs.declared_shape(value)
    batch = shape[0] if len(shape) > 1 else 0
    shape = [1, *shape[1:]] if len(shape) > 1 else shape
    if time is not None:
        shape[time] = _length(graph, shape[time], frames, data)
    elif frames is not None:
        raise InputError("frames applies only to a convolutional net whose input has a time axis")
    if not shape or not all(shape):
        raise InputError(f"its input {name!r} does not say how many features it has")
    check_limit(math.prod(shape), 2**20, "inputs")
    cells = numbered(tuple(shape))
    if time is None:
        return name, batch, Tensor(Frames(cells.ravel(), 0 * cells.ravel()), cells)
    places = np.indices(shape).reshape(3, -1)
    return name, batch, Tensor(Frames(places[3 - time], shape[time] - 1 - places[time]), cells)


def _length(graph: Any, declared: int, frames: int | None, data: Dataset | None) -> int:
    if frames is not None:
        if declared not in (0, check_count(frames, "frames")):
            raise InputError(f"frames is {frames}, but the net was exported for {declared}")
        declared = frames
    for node in [] if declared else graph.node:
        strided = any(a.name == "strides" and max(a.ints, default=1) > 1 for a in node.attribute)
        if strided or node.op_type in (*operators.POOLED, "Flatten", "Gemm"):
            return _common_length(data, node.op_type)
    check_limit(declared, MAX_LAG, "frames")
    return declared or _ANY_LENGTH


def _common_length(data: Dataset | None, needing: str) -> int:
    if data is None or len(set(data.lengths)) > 1:
        raise InputError(_FREE_LENGTH.format(needing))
    check_limit(int(data.lengths[0]), MAX_LAG, "frames")
    return int(data.lengths[0])


def _run(model: Any, values: dict[str, Any], batch: int) -> list[Any]:
    """The graph's outputs, for an input that is a `Tensor`."""
    from onnx import numpy_helper

    opsets = graphs.opsets(model)

    def outputs_of(node: Any) -> list[Any]:
        for name in node.input:
            if name and name not in values:
                values[name] = numpy_helper.to_array(stored[name])
        inputs: list[Any] = [values.get(name) for name in node.input]
        operator = node.op_type
        varying = [x for x in inputs if isinstance(x, Tensor | Choice)]
        if not varying:
            if operator == "ConstantOfShape":
                check_limit(math.prod(inputs[0].tolist()), rules.MAX_TABLE_ENTRIES, "constants")
            return evaluator(node, opsets)(inputs)
        x = inputs[0]
        if operator in (*operators.MOVING, "Shape") and isinstance(x, Tensor) and len(varying) == 1:
            if operator == "Reshape" and batch and len(inputs[1]) > 1 and inputs[1][0] == batch:
                inputs[1] = np.array([1, *inputs[1][1:]])
            (found,) = evaluator(node, opsets)([x.cells, *inputs[1:]])
            return [found if operator == "Shape" else replace(x, cells=found)]
        inputs = [x.astype(float) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x for x in inputs]
        return operators.apply(operator, inputs, graphs.attributes(node), opsets.get("", 1))

    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        with rules.about(graphs.node_name(node)), np.errstate(all="ignore"):
            try:
                values.update(zip(node.output, outputs_of(node), strict=False))
            except InputError:
                raise
            except graphs.INVALID as error:
                raise InputError(f"its inputs or attributes are not valid ({error!r:.120})") from None
    return [values.get(output.name) for output in model.graph.output]


def _result(outputs: list[Any]) -> tuple[Tensor, tuple[str, ...]]:
    """The scores, and the labels if the graph names them."""
    tensors = [x for x in outputs if isinstance(x, Tensor)]
    choices = [x for x in outputs if isinstance(x, Choice)]
    if len(choices) > 1 or (not choices and len(tensors) != 1):
        raise InputError(
            f"it has {len(outputs)} outputs; export it with one tensor of scores, a label, or both"
        )
    if not choices:
        return tensors[0], ()
    ranked, labels = choices[0].scores, choices[0].labels
    for shown in tensors:  # the probabilities, if they only squash what the label is picked from
        match shown.stage:
            case Shares(source=source) | Mapped(source=source, function="sigmoid"):
                if source is ranked.stage and np.array_equal(shown.cells, ranked.cells):
                    return shown, labels
    return next((x for x in tensors if x.cells.size in (1, ranked.cells.size)), ranked), labels


def _latest(cells: Any, time: int | None) -> Any:
    """One score per class. An output that still has a time axis gives its last step."""
    if cells.ndim == 3 and time:
        cells = np.take(cells, -1, time)
    if sum(size > 1 for size in cells.shape) > 1:
        raise InputError(f"its output has the shape {list(cells.shape)}; it must be a score for each class")
    return cells.ravel()


def _bounds(last: Stage, x: Any, given: Any, data: Dataset | None) -> tuple[Floats, Floats]:
    features = x.stage.elements.max() + 1
    if given is not None:
        try:
            low, high = (np.broadcast_to(np.asarray(bound, float), features) for bound in given)
        except (TypeError, ValueError):
            raise InputError(f"input_range must be (low, high), each one number or {features}") from None
        return low, high
    first: Any = last
    depth = 0
    while getattr(first, "source", x.stage) is not x.stage:
        first, depth = first.source, depth + 1
    check_limit(depth, MAX_LAYERS, "layers")
    low, high = np.full(features, -REACH), np.full(features, REACH)
    if isinstance(first, Sums) and first.terms.shape[1] == 1 and first.weights.any():  # a scaler
        live = first.weights[:, 0] != 0
        own, scale = x.stage.elements[first.terms[live, 0]], first.weights[live, 0]
        centre, spread = -first.bias[live] / scale, 1 / np.abs(scale)
        widest = (np.abs(centre) + SCALED_REACH[0] * spread).max()
        low[own], high[own] = np.clip(centre + np.outer([-1, 1], SCALED_REACH[1] * spread), -widest, widest)
    if data is not None and data.X.shape[1] == features:
        least, most = input_bounds(data.X)
        return np.minimum(low, least), np.maximum(high, most)
    return low, high
