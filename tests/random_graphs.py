"""Seeded random ONNX graphs, of every operator that may depend on the data."""

import numpy as np
from onnx import TensorProto

from tests.onnx_graphs import Graph


def pick(g, *choices):
    return choices[g.rng.integers(len(choices))]


def shape_of(g):
    return g.in_onnxruntime(np.zeros(g.shape)).shape


def constant(g, shape):
    """One that broadcasts along a random choice of axes."""
    return g.rng.uniform(0.5, 1.5, [pick(g, 1, size) for size in shape[1:]]) * pick(g, 1, -1)


def window(g, shape, dilated=True):
    """Settings that leave at least two places along each axis that has them."""
    size = [int(g.rng.integers(1, min(3, max(1, length - 1)) + 1)) for length in shape[2:]]
    settings = {"kernel_shape": size, "strides": [pick(g, 1, 1, 1 + (length > 5)) for length in shape[2:]]}
    if g.rng.random() < 0.2 and all(np.greater_equal(size, settings["strides"])):
        return settings | {"auto_pad": pick(g, "SAME_UPPER", "SAME_LOWER", "VALID")}
    dilations = {"dilations": [pick(g, 1, 1 + (length > 6)) for length in shape[2:]]} if dilated else {}
    return settings | dilations | {"pads": [int(g.rng.integers(width)) for width in size * 2]}


def conv(g, shape):
    groups, settings = pick(g, *(n for n in range(1, shape[1] + 1) if shape[1] % n == 0)), window(g, shape)
    weights = g._weights(
        groups * pick(g, 2, 2, 1 + (groups == 1)), shape[1] // groups, *settings["kernel_shape"]
    )
    g("Conv", *weights[: pick(g, 1, 2)], group=groups, **settings)


def pool(g, shape):
    operator = pick(g, "MaxPool", "AveragePool")
    settings = window(g, shape, operator == "MaxPool")
    counted = {"count_include_pad": pick(g, 0, 1)} if operator == "AveragePool" else {}
    g(operator, ceil_mode=pick(g, 0, int("pads" in settings)), **settings, **counted)


def recur(g, shape):
    """On [batch, channels, steps]."""
    operator, direction = pick(g, "GRU", "LSTM", "RNN"), pick(g, *["forward"] * 4, "reverse", "bidirectional")
    settings = {"linear_before_reset": pick(g, 0, 1)} if operator == "GRU" else {}
    initial = pick(g, [], ["", g.rng.uniform(-1, 1, (1 + (direction == "bidirectional"), 1, 3))])
    g("Transpose", perm=[2, 0, 1]).recurrent(operator, shape[1], 3, *initial, direction=direction, **settings)
    g("Transpose", perm=[2, 1, 3, 0])("Reshape", [0, -1, shape[2]])


def function(g, shape):
    pick(
        g,
        *(lambda name=name: g(name) for name in ["Relu", "Tanh", "Sigmoid", "Abs", "Neg", "HardSwish"]),
        *(lambda name=name: g(name) for name in ["Identity", "Dropout"]),
        lambda: g("Cast", to=TensorProto.FLOAT),
        lambda: g("LeakyRelu", alpha=pick(g, 0.1, 1.5)),
        lambda: g("HardSigmoid", alpha=0.3),
        lambda: g("PRelu", constant(g, shape)),
        lambda: g("Clip", *pick(g, [-0.5, 1.0], [0.0], ["", 0.5])),
        lambda: g("Tanh")("Pow", 2.0),
        lambda: g(pick(g, "Softmax", "LogSoftmax"), axis=pick(g, 1, -1)),
        lambda: g(pick(g, "Add", "Sub", "Mul", "Div", "Max", "Min"), constant(g, shape)),
        lambda: g("Sub", g.last, first=constant(g, shape)),
    )()


def normalise(g, shape):
    pick(
        g,
        lambda: g.batch_norm(shape[1]),
        lambda: g("LayerNormalization", *g.rng.uniform(0.5, 1.5, (2, shape[-1])), epsilon=0.01),
        lambda: g("LayerNormalization", g.rng.uniform(0.5, 1.5, shape[1:]), axis=1, epsilon=0.01),
        *[lambda: g("InstanceNormalization", *g.rng.uniform(0.5, 1.5, (2, shape[1])), epsilon=0.01)]
        * (len(shape) > 2),
    )()


def quantise(g, shape):
    size, kind = pick(g, (), shape[1:2]), pick(g, np.uint8, np.int8)
    settings = g.rng.uniform(0.01, 0.05, size), g.rng.integers(0, 100, size).astype(kind)
    # The offset keeps averages of earlier codes off the ties, which ONNX rounds to even.
    g("Add", 0.001234)("QuantizeLinear", *settings)("DequantizeLinear", *settings)


def branch(g, shape):
    x = g.last
    if len(shape) > 2 and pick(g, 0, 1):
        g("Conv", *g._weights(shape[1], shape[1], *[3] * len(shape[2:])), pads=[1, 1] * len(shape[2:]))
    function(g, shape)
    join = pick(g, "Add", "Sub", "Mul", "Max", "Min", "Sum", "Concat")
    g(join, x, **({"axis": 1} if join == "Concat" else {}))


def gate(g, shape):
    """A gated linear unit, or squeeze and excitation."""
    x = g.last
    if shape[1] % 2 == 0 and pick(g, 0, 1):
        x = g("Split", axis=1, outputs=2).last[:-1] + "1"
    else:
        g("ReduceMean", axes=[-1])("Expand", list(shape))
    g("Sigmoid")("Mul", x)


def move(g, shape):
    last, none = len(shape) - 1, [0] * (len(shape) - 1)
    pick(
        g,
        lambda: g("Pad", [*none, 2, *none, pick(g, 0, 1)], pick(g, 0.0, 0.5)),
        lambda: g("Pad", [*none, 1, *none, 1], mode=pick(g, "edge", "reflect" if shape[-1] > 1 else "edge")),
        lambda: g("Slice", [-1], [-99], [last], [-1]),
        lambda: g("Gather", g.rng.permutation(shape[1]), axis=1),
        lambda: g("Tile", [1, 2, *[1] * len(shape[2:])]),
        lambda: g("Unsqueeze", [1])("Squeeze", [1]),
    )()


def product(g, shape):
    x = g.last
    if len(shape) == 2:
        g.linear(shape[1], 4)
    elif len(shape) == 3 and pick(g, 0, 1):  # attention
        g("Transpose", perm=[0, 2, 1])("MatMul", x)("Softmax")("MatMul", g.last, first=x)
    else:
        g("MatMul", g.rng.normal(0, shape[-1] ** -0.5, (shape[-1], 4)))


def random_graph(seed):
    """A graph, and the time axis that it was made with. Half of the inputs are square."""
    rng = np.random.default_rng(seed)
    steps = int(rng.integers(4, 10))
    width = steps if seed % 2 else int(rng.integers(2, 5))
    shape, time, order = [
        ((1, width), None, None),
        ((1, width, steps), 2, None),
        ((1, steps, width), 1, [0, 2, 1]),
        ((steps, 1, width), 0, [1, 2, 0]),
        ((1, 2, steps, width), 2, None),
        ((1, steps, width, 2), 1, [0, 3, 1, 2]),
    ][seed // 2 % 6]
    g = Graph(*shape)
    g.rng = rng
    g("Transpose", perm=order) if order else g("Identity")
    if time is not None:
        (recur if time == 0 else pick(g, conv, *[recur] * (len(shape) == 3)))(g, shape_of(g))
    for _ in range(4):
        shape = shape_of(g)
        makers = [function, function, normalise, quantise, branch, branch, gate, move, product]
        pick(g, *makers, *[conv, conv, pool] * (len(shape) > 2), *[recur] * 2 * (len(shape) == 3))(g, shape)
    if axes := list(range(2, len(shape_of(g)))):
        pick(
            g,
            lambda: g(pick(g, "GlobalAveragePool", "GlobalMaxPool")),
            lambda: g(pick(g, "ReduceMean", "ReduceMax"), axes=axes, keepdims=pick(g, 0, 1)),
            lambda: g("ReduceSum", axes),
            lambda: g("Gather", -1, axis=2),
            lambda: g,
        )()
    return g("Flatten").linear(shape_of(g)[1], 3), time
