"""What a node computes, according to `onnx.reference`.

That lacks ZipMap, and departs from ONNX's specification in a few operators. Those are put to it in a form
that it gets right.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hwsim.io.onnx.graph import FLOAT_TYPES, along, attributes, window_padding
from hwsim.shaped.arithmetic import TIE_BREAK

#: From a node's inputs, with None for one that is left out, to its outputs.
Meaning = Callable[[list[Any]], list[Any]]


def meaning(node: Any, versions: Mapping[str, int], varies: bool) -> Meaning:
    """A cast to a float does not round, and gives float64. A quantiser whose input `varies` rounds a tie up."""
    settings = attributes(node)
    match node.op_type:
        case "ZipMap":
            return lambda inputs: inputs
        case "QuantizeLinear" | "DequantizeLinear":
            return _quantiser(node, evaluator(node, versions), varies)
        case "Cast" if settings["to"] in FLOAT_TYPES:
            return lambda inputs: [inputs[0].astype(float)]
        case "BatchNormalization" if versions[""] < 14:  # it would mix in the batch's own mean
            return _newer(node, epsilon=settings.get("epsilon", 1e-5))
        case "Softmax" | "LogSoftmax" if versions[""] < 13:
            return _over_last_axes(_newer(node, axis=1), settings.get("axis", 1))
        case "GlobalMaxPool":  # in onnx 1.17, it takes every input for an image
            return lambda inputs: [inputs[0].max(axis=tuple(range(2, inputs[0].ndim)), keepdims=True)]
        case "Conv" if settings.get("auto_pad") == "VALID":  # in onnx 1.17, it pads
            return _newer(node, **settings | {"auto_pad": "NOTSET"})
        case "MaxPool" | "AveragePool":
            return _padded_pool(node, settings)
    return evaluator(node, versions)


def evaluator(node: Any, versions: Mapping[str, int]) -> Meaning:
    """`onnx.reference` for one node."""
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    if node.op_type == "DequantizeLinear":  # it has no older one, and the meaning is the same
        versions = {"": max(versions[""], 19)}
    ends = (
        [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
        for names in (node.input, node.output)
    )
    reference = ReferenceEvaluator(helper.make_graph([node], "node", *ends), dict(versions))
    return lambda inputs: list(
        reference.run(None, {name: x for name, x in zip(node.input, inputs, strict=True) if name})
    )


def _newer(node: Any, **settings: Any) -> Meaning:
    from onnx import helper

    return evaluator(helper.make_node(node.op_type, node.input, node.output[:1], **settings), {"": 19})


def _quantiser(node: Any, own: Meaning, varies: bool) -> Meaning:
    """`onnx.reference` quantises in float32. That suits weights, but would let a value round the other way."""

    def run(inputs: list[Any]) -> list[Any]:
        if not varies:
            return own([x.astype(np.float32) if x.dtype == float else x for x in inputs])
        x, scale, zero, *_ = *inputs, np.uint8(0)
        step, offset = (along(attributes(node).get("axis", 1), x.ndim, each) for each in (scale, zero))
        if node.op_type == "DequantizeLinear":
            return [(x - offset) * step]
        codes = np.iinfo(zero.dtype)
        return [np.clip(np.rint(x / step + TIE_BREAK) + offset, codes.min, codes.max).astype(zero.dtype)]

    return lambda inputs: run([x for x in inputs if x is not None])


def _over_last_axes(over_rows: Meaning, axis: int) -> Meaning:
    """An old soft maximum takes all axes from `axis` on as one."""

    def run(inputs: list[Any]) -> list[Any]:
        shape = inputs[0].shape
        return [over_rows([inputs[0].reshape(math.prod(shape[:axis]), -1)])[0].reshape(shape)]

    return run


def _padded_pool(node: Any, settings: dict[str, Any]) -> Meaning:
    """Padding comes first, because `onnx.reference` misplaces it at a stride of 1, in SAME_LOWER and in ceil_mode."""
    pool = _newer(
        node, **{name: settings[name] for name in {"kernel_shape", "strides", "dilations"} & {*settings}}
    )
    span = (np.array(settings["kernel_shape"]) - 1) * settings.get("dilations", 1) + 1
    stride = np.array(settings.get("strides", 1))

    def run(inputs: list[Any]) -> list[Any]:
        (x,), size = inputs, np.array(inputs[0].shape[2:])
        before, after = window_padding(settings, size, settings["kernel_shape"]).T
        beyond = -(size + before + after - span) % stride * settings.get("ceil_mode", 0)
        beyond[after + beyond >= span] = 0  # no window starts in the padding

        def pooled(values: Any, padding: float, outside: float) -> Any:
            values = np.pad(
                values, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=padding
            )
            widths = [(0, 0), (0, 0), *((0, extra) for extra in beyond)]
            return pool([np.pad(values, widths, constant_values=outside)])[0]

        if node.op_type == "MaxPool":
            return [pooled(x, -np.inf, -np.inf)]
        return [pooled(x, 0, 0) / pooled(np.ones_like(x[:1, :1]), settings.get("count_include_pad", 0), 0)]

    return run
