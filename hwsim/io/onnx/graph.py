"""What any reader of an ONNX graph needs: its input, its flow of data, and its nodes' settings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hwsim.errors import InputError

#: What ONNX's evaluator and NumPy raise for a node that makes no sense.
INVALID = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
#: ONNX's codes for float32, float16, float64 and bfloat16.
FLOAT_TYPES = (1, 10, 11, 16)


def graph_input(graph: Any) -> Any:
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    if len(inputs) != 1:
        raise InputError(f"it has {len(inputs)} inputs; export it with one tensor of features")
    return inputs[0]


def declared_shape(value: Any) -> list[int]:
    """With 0 for a size that is left free."""
    return [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]


def nodes_after(graph: Any, names: Iterable[str]) -> list[Any]:
    """The nodes whose results depend on the values, and not only the shapes, of these tensors."""
    reached, nodes = set(names), []
    for node in graph.node:
        if node.op_type != "Shape" and reached.intersection(node.input):
            reached.update(filter(None, node.output))
            nodes.append(node)
    return nodes


def node_name(node: Any) -> str:
    return f"{node.op_type} {node.name or next(iter(node.output), '')!r}"


def attributes(node: Any) -> dict[str, Any]:
    from onnx import helper

    return {each.name: _decoded(helper.get_attribute_value(each)) for each in node.attribute}


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value


def opsets(model: Any) -> dict[str, int]:
    """Each domain's version. The standard operators' domain has two names, and here the empty one."""
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import}


def window_padding(settings: Mapping[str, Any], lengths: Any, size: Any) -> Any:
    """[axes, 2]: the padding before and after each axis, for a convolution or a pool of this size."""
    mode = settings.get("auto_pad", "")
    if "SAME" not in mode:
        return np.reshape(settings.get("pads", [0, 0] * len(size)), (2, -1)).T
    reach = (np.array(size) - 1) * settings.get("dilations", 1)
    total = np.maximum(reach - (np.array(lengths) - 1) % settings.get("strides", 1), 0)
    before = (total + (mode == "SAME_LOWER")) // 2
    return np.column_stack([before, total - before])


def along(axis: int, rank: int, values: Any) -> Any:
    """A quantiser's one value, or its value for each place along an axis, shaped to suit its input."""
    shape = [-1] + [1] * (rank - 1 - axis % rank) if np.size(values) > 1 else []
    return np.reshape(values, shape).astype(float)
