"""Each supported ONNX operator, as a call of `hwsim.shaped`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hwsim import shaped
from hwsim.errors import InputError
from hwsim.io.onnx.graph import FLOAT_TYPES, along, window_padding
from hwsim.shaped import Shaped
from hwsim.shaped.arithmetic import sums
from hwsim.shaped.array import lifted

#: These only move cells about, so ONNX's own evaluator can run them on the cells' numbers.
MOVING = (
    "Expand",
    "Flatten",
    "Gather",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
)
#: Exporters use these to work out shapes and weights.
ON_CONSTANTS = (
    *("Ceil", "Constant", "ConstantOfShape", "Equal", "Exp", "Floor", "Log", "Mod", "Not", "Range"),
    *("Reciprocal", "ReduceL2", "ReduceProd", "Shape", "Sqrt", "Where"),
)
RECURRENT = ("GRU", "LSTM", "RNN")
POOLED = ("GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean", "ReduceSum")
STANDARDISING = ("InstanceNormalization", "LayerNormalization")
_FUNCTIONS: dict[str, Any] = {"Relu": "ramp", "Tanh": "tanh", "Sigmoid": "sigmoid"}


@dataclass(frozen=True, eq=False)
class Choice:
    """The label of the largest of `scores`."""

    scores: Shaped
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Codes:
    """A quantiser's output, which is `steps` plus `zero`."""

    steps: Shaped
    zero: Any


@dataclass(frozen=True, eq=False)
class Dequantised(Shaped):
    """`steps` times one `scale`. A layer takes that into its weights, so that it multiplies the few bits of `steps`."""

    steps: Shaped
    scale: float


@dataclass(frozen=True, eq=False)
class Squash:
    """Each row of `after` is a `function` of that of `before`, and keeps its order."""

    function: str
    before: Shaped
    after: Shaped


Varying = Shaped | Choice | Codes


@dataclass(frozen=True, eq=False)
class Call:
    """A node with an input that depends on the data. Its units are named after `name`."""

    name: str
    operator: str
    inputs: list[Any]
    settings: Mapping[str, Any]
    opset: int
    squashes: list[Squash]

    @property
    def x(self) -> Shaped:
        """The first input, for an operator whose others must be constants."""
        if not isinstance(self.inputs[0], Shaped) or any(isinstance(x, Varying) for x in self.inputs[1:]):
            raise InputError("only its first input may depend on the data")
        return self.inputs[0]

    def given(self, place: int, default: Any = None) -> Any:
        return default if place >= len(self.inputs) or self.inputs[place] is None else self.inputs[place]

    def get(self, setting: str, default: Any = None) -> Any:
        return self.settings.get(setting, default)

    def require(self, supported: object, what: str = "this use of it") -> None:
        if not supported:
            settings = ", ".join(f"{name}={value!r:.30}" for name, value in self.settings.items())
            raise InputError(f"{what} is not supported{f' ({settings})' if settings else ''}")


def apply(c: Call) -> Any:
    """A node's output, or a list of them."""
    first = c.inputs[0]
    for x in c.inputs:
        if isinstance(x, Choice):
            return _relabelled(c, x)
    if isinstance(first, Codes) and c.operator in ("Cast", "Identity"):
        return first
    if c.operator != "DequantizeLinear" and any(isinstance(x, Codes) for x in c.inputs):
        raise InputError("it works on a quantiser's codes; export quantise and dequantise pairs instead")
    if c.operator in MOVING:
        raise InputError("only its first input may depend on the data")
    c.require(c.operator in OPERATORS, "an input that depends on the data")
    return OPERATORS[c.operator](c)


def _passed(c: Call, supported: object = True) -> Shaped:
    c.require(supported)
    return c.x


def _affine(name: str, x: Shaped, gain: Any, offset: Any = None) -> Shaped:
    return sums(name, x[..., None], np.asarray(gain)[..., None], offset)


def _per_channel(x: Shaped, values: Any) -> Any:
    return np.reshape(values, (-1, *[1] * (x.ndim - 2)))


def _sums_to_one(x: Shaped) -> bool:
    """At rest. Verification then shows whether it does so for other inputs."""
    return bool(np.allclose(np.abs(x.rest).sum(axis=-1), 1))


def _div(c: Call) -> Shaped:
    x, divisor = c.inputs
    if not isinstance(divisor, Shaped):
        return shaped.multiply(c.name, x, 1 / np.asarray(divisor, float))
    written_out_normalizer = isinstance(x, Shaped) and _sums_to_one(x) and np.allclose(divisor.rest, 1)
    c.require(written_out_normalizer, "dividing by a value that depends on the data")
    return x


def _pow(c: Call) -> Shaped:
    x, power = c.x, c.inputs[1]
    c.require(np.size(power) == 1 and power.item() == 2, "a power other than 2")
    return shaped.activation(c.name, x, "square")


def _min(c: Call) -> Shaped:
    negated = [shaped.add(f"{c.name}/minus{i}", x, signs=[-1]) for i, x in enumerate(lifted(c.inputs))]
    return shaped.add(c.name, shaped.maximum(f"{c.name}/max", *negated), signs=[-1])


def _gemm(c: Call) -> Shaped:
    a, b = (
        x.transpose() if c.get(f"trans{side}") else x
        for side, x in zip("AB", _unscaled(*c.inputs[:2]), strict=True)
    )
    bias, gains = c.given(2), (c.get("alpha", 1.0), c.get("beta", 1.0))
    if isinstance(b, Shaped) or isinstance(bias, Shaped) or not isinstance(a, Shaped):
        return shaped.add(c.name, shaped.matmul(f"{c.name}/product", a, b), c.given(2, 0.0), signs=gains)
    return shaped.dense(c.name, a, gains[0] * b.T, None if bias is None else gains[1] * bias)


def _batch_normalization(c: Call) -> Shaped:
    x = _passed(c, not c.get("training_mode"))
    gain, shift, mean, variance = (_per_channel(x, values) for values in c.inputs[1:])
    gain = gain / np.sqrt(variance + c.get("epsilon", 1e-5))
    return _affine(c.name, x, gain, shift - gain * mean)


def _normalization(c: Call) -> Shaped:
    x, gain, shift = c.x, c.inputs[1], c.given(2)
    first = c.get("axis", -1) % x.ndim
    if c.operator == "InstanceNormalization":
        first, gain, shift = 2, _per_channel(x, gain), _per_channel(x, shift)
    standard = shaped.standardise(f"{c.name}/standard", x, range(first, x.ndim), c.get("epsilon", 1e-5))
    return _affine(c.name, standard, gain, shift)


def _activation(c: Call, x: Shaped, function: Any) -> Shaped:
    y = shaped.activation(c.name, x, function)
    if function != "ramp":
        c.squashes.append(Squash(function, x[..., None], y[..., None]))
    return y


def _softmax(c: Call, x: Shaped, log: bool = False) -> Shaped:
    """Along the last axis."""
    y = shaped.softmax(c.name, x, log=log)
    c.squashes.append(Squash("log_softmax" if log else "softmax", x, y))
    return y


def _softmax_node(c: Call) -> Shaped:
    x, log = c.x, c.operator == "LogSoftmax"
    if c.opset < 13:  # it takes all axes from `axis` on as one
        return _softmax(c, x.reshape(*x.shape[: c.get("axis", 1)], -1), log).reshape(*x.shape)
    return _softmax(c, x.moveaxis(c.get("axis", -1), -1), log).moveaxis(-1, c.get("axis", -1))


def _clip(c: Call) -> Shaped:
    x, bounds = c.x, (c.get("min", c.given(1)), c.get("max", c.given(2)))
    return shaped.clip(c.name, x, *(None if end is None or abs(end) >= 1e30 else end for end in bounds))


def _hard_sigmoid(name: str, x: Shaped, slope: float, offset: float) -> Shaped:
    return shaped.clip(name, sums(f"{name}/line", x[..., None], slope, offset, learned=False), 0, 1)


def _pad(c: Call) -> Shaped:
    x, mode = c.x, c.get("mode", "constant")
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[c.given(3, slice(None))] = np.reshape(c.get("pads", c.given(1)), (2, -1)).T
    x = x[*(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]
    padded = shaped.pad(x, widths.clip(0), float(np.ravel(c.get("value", c.given(2, 0.0)))[0]))
    return padded if mode == "constant" else x.holding(np.pad(x.cells, widths.clip(0), mode))


def _window(c: Call, size: Any) -> dict[str, Any]:
    padding = window_padding(c.settings, c.x.shape[2:], size)
    return {"stride": c.get("strides", 1), "dilation": c.get("dilations", 1), "padding": padding}


def _conv(c: Call) -> Shaped:
    x, weights = _unscaled(c.x, c.inputs[1])
    return shaped.conv(
        c.name, x, weights, c.given(2), groups=c.get("group", 1), **_window(c, weights.shape[2:])
    )


def _pool(c: Call, function: Any) -> Shaped:
    size, counted = c.settings["kernel_shape"], bool(c.get("count_include_pad"))
    ceil = bool(c.get("ceil_mode"))
    return shaped.pool(c.name, c.x, size, function, ceil=ceil, count_padding=counted, **_window(c, size))


def _reduce(c: Call, function: Any) -> Shaped:
    x = c.x
    axes = range(2, x.ndim) if c.operator.startswith("Global") else c.get("axes", c.given(1, ()))
    c.require(len(axes), "pooling over all axes, the batch among them,")
    y = shaped.reduce(c.name, x, list(axes), function)
    return y if c.get("keepdims", 1) else y.holding(y.cells.squeeze(tuple(axes)))


def _recurrent(c: Call) -> list[Shaped]:
    """Y [steps, directions, batch, size], then the last step of each part of the state."""
    x, weights, recurrent = c.inputs[:3]
    constant = not any(isinstance(c.given(place), Shaped) for place in (1, 2, 3, 4, 7))
    c.require(isinstance(x, Shaped) and constant, "a weight or a length that depends on the data")
    usual = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"], "RNN": ["Tanh"]}[c.operator]
    c.require(c.get("activations", usual) in (usual, usual * 2), f"any activation but {', '.join(usual)}")
    c.require(
        not (c.get("clip") or c.get("input_forget") or np.any(c.given(7))), "a clip, peephole or tied gate"
    )
    states = [c.given(5), c.given(6)]
    if batch_first := c.get("layout"):
        x, *states = (None if each is None else each.transpose(1, 0, 2) for each in (x, *states))
    c.require(np.all(c.given(4, len(x)) == len(x)), "a sequence shorter than its input")
    runs = []
    for i, (w, r) in enumerate(zip(weights, recurrent, strict=True)):
        way = -1 if i or c.get("direction") == "reverse" else 1
        given = c.name + "/back" * (way < 0), x[::way], w, r
        own, recalled = np.split(c.given(3, np.zeros((2, 2 * len(w))))[i], 2)
        h, cell = (None if state is None else state[i] for state in states)
        parts: tuple[Shaped, ...]
        if c.operator == "GRU":
            parts = (
                shaped.gru(*given, own, recalled, reset_after=bool(c.get("linear_before_reset")), initial=h),
            )
        elif c.operator == "LSTM":
            parts = shaped.lstm(*given, own + recalled, initial=h, initial_cell=cell)
        else:
            parts = (shaped.rnn(*given, own + recalled, initial=h),)
        runs.append([parts[0][::way], *(part[-1] for part in parts)])
    steps, *last = (x.holding([part.cells for part in parts]) for parts in zip(*runs, strict=True))
    if batch_first:
        return [steps.transpose(2, 1, 0, 3), *(part.transpose(1, 0, 2) for part in last)]
    return [steps.transpose(1, 0, 2, 3), *last]


def _quantize(c: Call) -> Codes:
    x, zero = c.x, c.given(2, np.uint8(0))
    c.require(zero.dtype.kind in "iu" and not (c.get("block_size") or c.get("output_dtype")))
    scale, offset = (along(c.get("axis", 1), x.ndim, each) for each in (c.inputs[1], zero))
    codes = np.iinfo(zero.dtype)
    return Codes(shaped.quantise(c.name, x, scale, codes.min - offset, codes.max - offset), zero)


def _dequantize(c: Call) -> Shaped:
    codes = c.inputs[0]
    paired = isinstance(codes, Codes) and np.all(codes.zero == c.given(2, 0))
    c.require(paired, "a use that does not undo a QuantizeLinear")
    scale = along(c.get("axis", 1), codes.steps.ndim, c.inputs[1])
    y = shaped.multiply(c.name, codes.steps, scale)
    return y if scale.ndim else Dequantised(y.nodes, y.cells, codes.steps, float(scale))


def _unscaled(x: Any, weights: Any) -> tuple[Any, Any]:
    """A layer's input and weights, with a dequantiser's scale moved from the one to the other."""
    movable = isinstance(x, Dequantised) and not isinstance(weights, Shaped)
    return (x.steps, weights * x.scale) if movable else (x, weights)


def _texts(labels: Any) -> tuple[str, ...]:
    return tuple(x.decode() if isinstance(x, bytes) else str(x) for x in np.ravel(labels).tolist())


def _arg_max(c: Call) -> Choice:
    x, axis = c.x, c.get("axis", 0)
    c.require(not c.get("select_last_index") and axis % x.ndim in (min(1, x.ndim - 1), x.ndim - 1))
    return Choice(x, _texts(range(x.shape[axis])))


def _linear_classifier(c: Call) -> list[Any]:
    labels = _texts(c.get("classlabels_strings") or c.settings["classlabels_ints"])
    weights = np.reshape(c.settings["coefficients"], (-1, c.x.shape[-1]))
    transform, bias = c.get("post_transform", "NONE"), np.array(c.get("intercepts", 0.0))
    if (len(weights), len(labels)) == (1, 2):  # the second class's score alone
        weights, bias = weights * [[-1], [1]], bias * [-1, 1]
    if len(weights) != len(labels) or transform not in ("NONE", "SOFTMAX", "LOGISTIC"):
        raise InputError(f"{len(weights)} scores for {len(labels)} labels with {transform} are not supported")
    shown = scores = shaped.dense(f"{c.name}_scores", c.x, weights, bias)
    if transform != "NONE":
        shown = _softmax(c, scores) if transform == "SOFTMAX" else _activation(c, scores, "sigmoid")
    return [Choice(scores, labels), shown]


def _relabelled(c: Call, x: Choice) -> Choice:
    first = c.inputs[0]
    if c.operator in ("ArrayFeatureExtractor", "Gather") and np.shape(first) == (len(x.labels),):
        return Choice(x.scores, _texts(np.asarray(first)[list(map(int, x.labels))]))
    if first is x and c.operator in ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        return x
    raise InputError("a label may only be renamed or reshaped")


OPERATORS: dict[str, Callable[[Call], Any]] = {
    "Add": lambda c: shaped.add(c.name, *c.inputs),
    "Sum": lambda c: shaped.add(c.name, *c.inputs),
    "Sub": lambda c: shaped.add(c.name, *c.inputs, signs=(1, -1)),
    "Neg": lambda c: shaped.add(c.name, c.x, signs=[-1]),
    "Mul": lambda c: shaped.multiply(c.name, *c.inputs),
    "Div": _div,
    "Pow": _pow,
    "Max": lambda c: shaped.maximum(c.name, *c.inputs),
    "Min": _min,
    "Concat": lambda c: shaped.concatenate(c.inputs, c.settings["axis"]),
    "MatMul": lambda c: shaped.matmul(c.name, *_unscaled(*c.inputs)),
    "Gemm": _gemm,
    "Conv": _conv,
    "Pad": _pad,
    "MaxPool": partial(_pool, function="max"),
    "AveragePool": partial(_pool, function="mean"),
    **dict.fromkeys(("GlobalMaxPool", "ReduceMax"), partial(_reduce, function="max")),
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), partial(_reduce, function="mean")),
    "ReduceSum": partial(_reduce, function="sum"),
    **dict.fromkeys(RECURRENT, _recurrent),
    "BatchNormalization": _batch_normalization,
    **dict.fromkeys(STANDARDISING, _normalization),
    **dict.fromkeys(_FUNCTIONS, lambda c: _activation(c, c.x, _FUNCTIONS[c.operator])),
    "LeakyRelu": lambda c: shaped.prelu(c.name, c.x, c.get("alpha", 0.01)),
    "PRelu": lambda c: shaped.prelu(c.name, c.x, c.inputs[1]),
    "Abs": lambda c: shaped.maximum(c.name, c.x, shaped.add(f"{c.name}/minus", c.x, signs=[-1])),
    "Clip": _clip,
    "HardSigmoid": lambda c: _hard_sigmoid(c.name, c.x, c.get("alpha", 0.2), c.get("beta", 0.5)),
    "HardSwish": lambda c: shaped.multiply(c.name, c.x, _hard_sigmoid(f"{c.name}/gate", c.x, 1 / 6, 0.5)),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax_node),
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    **dict.fromkeys(("Identity", "ZipMap"), _passed),
    "Dropout": lambda c: _passed(c, not c.given(2)),
    "Cast": lambda c: _passed(c, c.settings["to"] in FLOAT_TYPES),
    "ArgMax": _arg_max,
    "Scaler": lambda c: _affine(
        c.name, c.x, c.get("scale", 1.0), -np.multiply(c.get("scale", 1), c.get("offset", 0))
    ),
    "LinearClassifier": _linear_classifier,
    "Normalizer": lambda c: _passed(c, c.get("norm") == "L1" and _sums_to_one(c.x)),
    "ArrayFeatureExtractor": lambda c: c.x[..., c.inputs[1].ravel()],
}
