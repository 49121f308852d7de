"""What each supported ONNX operator does to a tensor that depends on the input."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hwsim.errors import InputError
from hwsim.io.onnx.graph import FLOAT_TYPES
from hwsim.io.onnx.tensors import Mapped, Shares, Sums, Tensor, numbered
from hwsim.models.rules import Integers
from hwsim.options import check_limit

Attributes = Mapping[str, Any]

#: These only move cells about, so ONNX's own evaluator can run them on the cells' numbers.
MOVING = ("Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
#: Exporters use these to work out shapes and weights.
ON_CONSTANTS = ("Constant", "ConstantOfShape", "Mod", "Pow", "Shape", "Sqrt")
_FUNCTIONS = {"Relu": "ramp", "Tanh": "tanh", "Sigmoid": "sigmoid"}
_SOFT = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}
_WINDOWED = ("Conv", "AveragePool", "MaxPool")
POOLED = ("GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean", "ReduceSum")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_LAYERS = (
    "Abs",
    "Neg",
    "MatMul",
    "Gemm",
    "BatchNormalization",
    "LeakyRelu",
    "Clip",
    "Pad",
    "Concat",
    "ArgMax",
)
_PASSING = ("Identity", "Dropout", "Cast", "ZipMap")
_SCIKIT = ("Scaler", "LinearClassifier", "Normalizer", "ArrayFeatureExtractor")
SUPPORTED = frozenset(
    (
        *MOVING,
        *ON_CONSTANTS,
        *_FUNCTIONS,
        *_SOFT,
        *_WINDOWED,
        *POOLED,
        *_ARITHMETIC,
        *_LAYERS,
        *_PASSING,
        *_SCIKIT,
    )
)


@dataclass(frozen=True, eq=False)
class Choice:
    """The label of the largest of `scores`."""

    scores: Tensor
    labels: tuple[str, ...]


def _texts(labels: Any) -> tuple[str, ...]:
    return tuple(x.decode() if isinstance(x, bytes) else str(x) for x in np.ravel(labels).tolist())


def apply(operator: str, inputs: list[Any], a: Attributes, opset: int) -> list[Any]:
    """An operator's outputs. Its inputs are tensors, choices, arrays of constants, or None where left out."""
    varying = [x for x in inputs if isinstance(x, Tensor | Choice)]
    x = varying[0]
    if isinstance(x, Choice):
        return [_relabelled(operator, x, inputs[0])]
    if operator == "Concat" and len(varying) == len(inputs):
        return [_joined(inputs, a["axis"])]
    if operator == "Div" and len(varying) == 2 and _sums_to_one(x) and _is_total(varying[1], x):
        return [x]  # in float64, scikit-learn's Normalizer is written out
    if len(varying) > 1:
        raise InputError(
            "it joins two branches, as a skip connection or a gate does; the net must be a chain"
        )
    if operator in _ARITHMETIC:
        return [_arithmetic(operator, x, inputs)]
    if inputs[0] is not x:
        raise InputError("only its first input may depend on the data")
    if operator == "LinearClassifier":
        return _linear_classifier(x, a)
    return [_unary(operator, x, [*inputs[1:], None, None, None], a, opset)]


def _unary(operator: str, x: Tensor, given: list[Any], a: Attributes, opset: int) -> Tensor | Choice:
    cells = x.cells
    match operator:
        case "Identity" | "ZipMap":
            return x
        case "Dropout" if not given[1]:
            return x
        case "Cast" if a["to"] in FLOAT_TYPES:
            return x
        case "Normalizer" if a.get("norm") == "L1" and _sums_to_one(x):
            return x
        case "Abs" if getattr(x.stage, "function", "") in ("ramp", "sigmoid", "softmax"):
            return x
        case "ArrayFeatureExtractor":
            return replace(x, cells=cells[..., given[0].ravel()])
        case "Neg":
            return x.scaled(-1.0)
        case "Scaler":
            scale = np.array(a.get("scale", 1.0))
            return x.scaled(scale, -scale * a.get("offset", 0.0))
        case "BatchNormalization" if not a.get("training_mode"):
            scale, shift, mean, variance = (v.reshape(-1, *[1] * (cells.ndim - 2)) for v in given[:4])
            scale = scale / np.sqrt(variance + a.get("epsilon", 1e-5))
            return x.scaled(scale, shift - scale * mean)
        case "MatMul" if given[0].ndim == 2:
            return _product(x, cells, given[0].T)
        case "Gemm" if not a.get("transA"):
            weights = a.get("alpha", 1.0) * (given[0] if a.get("transB") else given[0].T)
            return _product(x, cells, weights, 0.0 if given[1] is None else a.get("beta", 1.0) * given[1])
        case "Relu" | "Tanh" | "Sigmoid":
            return x.mapped(_FUNCTIONS[operator])
        case "LeakyRelu" if a.get("alpha", 0.01) <= 1:
            both = x.sums(cells[..., None, None], np.array([[1.0], [a.get("alpha", 0.01)]]))
            return both.maxima(both.cells)
        case "Clip":
            for sign, bound in (1.0, a.get("min", given[0])), (-1.0, a.get("max", given[1])):
                if bound is not None and abs(bound) < 1e30:
                    x = x.scaled(sign, -sign * bound).mapped("ramp").scaled(sign, bound)
            return x
        case "Softmax" | "LogSoftmax" if opset >= 13:
            return x.shares(a.get("axis", -1), _SOFT[operator])
        case "Softmax" | "LogSoftmax":  # older ones take all axes from `axis` on as one
            flat = replace(x, cells=cells.reshape(*cells.shape[: a.get("axis", 1)], -1)).shares(
                -1, _SOFT[operator]
            )
            return replace(flat, cells=flat.cells.reshape(cells.shape))
        case "ArgMax" if not a.get("select_last_index") and a.get("axis", 0) % cells.ndim == min(
            1, cells.ndim - 1
        ):
            return Choice(x, _texts(range(cells.shape[a.get("axis", 0)])))
        case "Pad" if (
            a.get("mode", "constant") == "constant" and not a.get("value", given[1]) and given[2] is None
        ):
            widths = np.reshape(a.get("pads", given[0]), (2, -1)).T
            check_limit(int(np.abs(widths).max()), 4096, "cells of padding")
            return x.sums(np.pad(cells, widths, constant_values=-1)[..., None], 1.0)
        case "Conv" | "AveragePool" | "MaxPool":
            return _windowed(operator, x, given, a)
        case "GlobalAveragePool" | "GlobalMaxPool":
            return _pooled(operator, x, range(2, cells.ndim), keep=True)
        case "ReduceMax" | "ReduceMean" | "ReduceSum" if (axes := a.get("axes", given[0])) is not None:
            return _pooled(operator, x, np.ravel(axes), a.get("keepdims", 1))
    settings = ", ".join(f"{name}={value!r:.30}" for name, value in a.items())
    raise InputError(f"this use of it is not supported{f' ({settings})' if settings else ''}")


def _arithmetic(operator: str, x: Tensor, inputs: list[Any]) -> Tensor:
    first = inputs[0] is x
    other = np.asarray(inputs[first], dtype=np.float64)
    if operator == "Div" and not first:
        raise InputError("dividing by a value that depends on the data is not supported")
    if operator == "Add":
        return x.scaled(1.0, other)
    if operator == "Sub":
        return x.scaled(1.0, -other) if first else x.scaled(-1.0, other)
    return x.scaled(other if operator == "Mul" else 1 / other)


def _product(x: Tensor, cells: Integers, weights: Any, bias: Any = 0.0) -> Tensor:
    if weights.shape[1] != cells.shape[-1]:
        raise InputError(f"its weights take {weights.shape[1]} values, but it is given {cells.shape[-1]}")
    return x.sums(cells[..., None, :], weights, bias)


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    """Parts of one tensor, each perhaps scaled: scikit-learn's two classes are 1 − p and p, or −s and s."""
    for stage in parts[0].stage, getattr(parts[0].stage, "source", None):
        tables = []
        for part in parts:
            own, cells = part.stage, part.cells
            if own is stage:
                tables.append((cells, np.ones(cells.shape), np.zeros(cells.shape)))
            elif isinstance(own, Sums) and own.source is stage and own.terms.shape[1] == 1:
                tables.append((own.terms[cells, 0], own.weights[cells, 0], own.bias[cells]))
        if stage is not None and len(tables) == len(parts):
            terms, weights, bias = (np.concatenate(column, axis) for column in zip(*tables, strict=True))
            return Tensor(stage, terms).scaled(weights, bias)
    stages: list[Any] = [part.stage for part in parts]
    if all(isinstance(own, Sums) and own.source is stages[0].source for own in stages):
        rows = [
            (own.terms[x.cells], own.weights[x.cells], own.bias[x.cells])
            for own, x in zip(stages, parts, strict=True)
        ]
        if len({terms.shape[-1] for terms, _, _ in rows}) == 1:
            axis %= parts[0].cells.ndim
            terms, weights, bias = (np.concatenate(column, axis) for column in zip(*rows, strict=True))
            return Tensor(stages[0].source, terms).sums(terms, weights, bias)
    raise InputError("it joins two branches; the net must be a chain")


def _windowed(operator: str, x: Tensor, given: list[Any], a: Attributes) -> Tensor:
    if x.cells.ndim != 3:
        raise InputError(f"it is {x.cells.ndim - 2}-D, and only 1-D convolution and pooling are supported")
    width = given[0].shape[2] if operator == "Conv" else a["kernel_shape"][0]
    (stride,), (dilation,), length = a.get("strides", [1]), a.get("dilations", [1]), x.cells.shape[2]
    span, (before, after) = (width - 1) * dilation + 1, a.get("pads", [0, 0])
    if (mode := a.get("auto_pad", "")).startswith("SAME"):
        total = max(0, (length - 1) // stride * stride + span - length)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        after = total - before
    check_limit(max(before, after), 4096, "cells of padding")
    # A last, partial window reaches beyond the padding; −2 marks that, which no average counts.
    beyond = -(length + before + after - span) % stride if a.get("ceil_mode") else 0
    if length + after + beyond - span >= length:
        beyond = 0
    padded = np.pad(x.cells, [(0, 0), (0, 0), (before, after)], constant_values=-1)
    padded = np.pad(padded, [(0, 0), (0, 0), (0, beyond)], constant_values=-2)
    if padded.shape[2] < span:
        raise InputError(f"it spans {span} frames, but is given only {padded.shape[2]}")
    windows = sliding_window_view(padded, span, axis=2)[:, :, ::stride, ::dilation]  # [1, channel, time, tap]
    if operator == "MaxPool":
        if (windows.max(axis=3) < 0).any():
            raise InputError("one of its windows holds only padding")
        last = np.take_along_axis(windows, (windows >= 0).argmax(axis=3, keepdims=True), 3)
        return x.maxima(np.where(windows < 0, last, windows))
    if operator == "AveragePool":
        counted = windows >= -a.get("count_include_pad", 0)
        return x.sums(windows, 1 / counted.sum(axis=3, keepdims=True))
    weights, groups = given[0], a.get("group", 1)
    if weights.shape[1] * groups != windows.shape[1]:
        raise InputError(f"it takes {weights.shape[1] * groups} channels, but is given {windows.shape[1]}")
    steps = windows.shape[2]
    terms = windows.reshape(groups, 1, -1, steps, width).swapaxes(2, 3).reshape(groups, 1, steps, -1)
    bias = 0.0 if given[1] is None else given[1].reshape(groups, -1, 1)
    result = x.sums(terms, weights.reshape(groups, len(weights) // groups, 1, -1), bias)
    return replace(result, cells=result.cells.reshape(1, -1, steps))


def _pooled(operator: str, x: Tensor, axes: Any, keep: bool) -> Tensor:
    axes = sorted({int(axis) % x.cells.ndim for axis in axes})
    if not axes or axes[0] == 0:
        raise InputError("it pools over the batch, which hardware does not have")
    kept = [size for axis, size in enumerate(x.cells.shape) if axis not in axes]
    terms = np.moveaxis(x.cells, axes, range(-len(axes), 0)).reshape(*kept, -1)
    if "Max" in operator:
        result = x.maxima(terms)
    else:
        result = x.sums(terms, 1.0 if operator == "ReduceSum" else 1 / terms.shape[-1])
    return replace(result, cells=np.expand_dims(result.cells, axes)) if keep else result


def _linear_classifier(x: Tensor, a: Attributes) -> list[Any]:
    labels = _texts(a.get("classlabels_strings") or a["classlabels_ints"])
    weights = np.reshape(a["coefficients"], (-1, x.cells.shape[-1]))
    transform = a.get("post_transform", "NONE")
    bias = np.array(a.get("intercepts", 0.0))
    if (len(weights), len(labels)) == (1, 2):  # the second class's score alone
        weights, bias = weights * [[-1], [1]], bias * [-1, 1]
    if len(weights) != len(labels) or transform not in ("NONE", "SOFTMAX", "LOGISTIC"):
        raise InputError(f"{len(weights)} scores for {len(labels)} labels with {transform} are not supported")
    scores = _product(x, x.cells, weights, bias)
    shown = {"NONE": scores, "SOFTMAX": scores.shares(-1, "softmax"), "LOGISTIC": scores.mapped("sigmoid")}
    return [Choice(scores, labels), shown[transform]]


def _sums_to_one(x: Tensor) -> bool:
    """Whether this is a whole soft maximum, or the sigmoids of z and −z."""
    match x.stage:
        case Shares(function="softmax", terms=terms):
            return np.array_equal(x.cells, numbered(terms.shape))
        case Mapped(function="sigmoid", source=Sums(weights=weights, bias=bias)) if (
            x.cells.size == len(bias) == 2
        ):
            return not (weights.sum(axis=0).any() or bias.sum())
    return False


def _is_total(total: Tensor | Choice, x: Tensor) -> bool:
    """Whether `total` is just the sum of all of `x`."""
    if not isinstance(total, Tensor) or not isinstance(stage := total.stage, Sums):
        return False
    same_terms = stage.source is x.stage and np.array_equal(stage.terms, x.cells.reshape(1, -1))
    return same_terms and bool((stage.weights == 1).all()) and not stage.bias.any()


def _relabelled(operator: str, x: Choice, first: Any) -> Choice:
    if operator in ("ArrayFeatureExtractor", "Gather") and np.shape(first) == (len(x.labels),):
        return Choice(x.scores, _texts(np.asarray(first)[list(map(int, x.labels))]))
    if first is x and operator in ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        return x
    raise InputError("a label may only be renamed or reshaped")
