"""Wiring a net from shaped arrays, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.signal import correlate2d, lfilter

import hwsim
from hwsim import InputError, shaped
from hwsim.netlist import Builder, Sum, bind, gather, tidy
from hwsim.reference import spec

RNG = np.random.default_rng(0)


def window(length, size=2, **options):
    b = Builder()
    return b, shaped.frames(b, "x", b.input("x", size, low=-4, high=4), length, **options)


def output(net, rows):
    batch = bind(net, rows)
    return gather(net, net.outputs["y"], spec.evaluate(net, batch), batch.lengths)


def test_causal_convolutions_are_one_column_each_and_right_from_the_first_frame():
    b, x = window(8, 1)
    kernels, rows = RNG.normal(size=(2, 3)), RNG.normal(size=(20, 1))
    y, expected = x.transpose()[None], rows[:, 0]
    for i, kernel in enumerate(kernels):
        y = shaped.activation(
            f"tanh{i}", shaped.conv(f"conv{i}", y, [[kernel]], [0.5], padding=(2, 0)), "tanh"
        )
        expected = np.tanh(lfilter(kernel[::-1], 1, expected) + 0.5)
    net = b.build({"y": y[0, 0, -1].wire()})
    np.testing.assert_allclose(output(net, rows)[:, 0], expected)
    assert [len(unit.x) for unit in net.units if isinstance(unit, Sum)] == [3, 3]


@pytest.mark.parametrize("shapes", [((3,), (3,)), ((3,), (2, 3, 2)), ((2, 3), (3,)), ((2, 1, 3), (3, 2))])
@pytest.mark.parametrize("wired", ["left", "right", "both"])
def test_matmul_is_numpys(shapes, wired):
    b, x = window(1, 12)
    row = RNG.normal(size=12)
    places = [RNG.integers(12, size=shape) for shape in shapes]
    sides = [
        x[0][at] if wired in (side, "both") else row[at]
        for side, at in zip(("left", "right"), places, strict=True)
    ]
    y, expected = shaped.matmul("y", *sides), row[places[0]] @ row[places[1]]
    assert y.shape == expected.shape
    np.testing.assert_allclose(output(b.build({"y": y.wire()}), [row])[0], expected.ravel())


def test_two_paddings_for_two_axes_are_one_for_each_as_in_pytorch():
    b, x = window(1, 12)
    image, kernel = RNG.normal(size=(3, 4)), RNG.normal(size=(3, 3))
    y = shaped.conv("y", x.reshape((1, 1, 3, 4)), [[kernel]], padding=(1, 0))
    expected = correlate2d(np.pad(image, [(1, 1), (0, 0)]), kernel, "valid")
    np.testing.assert_allclose(output(b.build({"y": y.wire()}), [image.ravel()])[0], expected.ravel())


def test_tidying_drops_what_is_unused_and_merges_a_rescaling():
    b, x = window(6, sliding=True)
    y = shaped.conv("conv", x.transpose()[None], RNG.normal(size=(3, 2, 3)), padding=1)
    y = shaped.activation(
        "relu", shaped.add("shift", shaped.multiply("gain", y, [[1], [2], [-3]]), 0.5), "ramp"
    )
    net, rows = b.build({"y": y[0, :2, 2:].wire()}), RNG.normal(size=(9, 2))
    small = tidy(net)
    np.testing.assert_allclose(output(small, rows), output(net, rows))
    (conv,) = (unit for unit in small.units if isinstance(unit, Sum))
    assert (len(conv.groups), conv.weights.stored.size) == (2 * 2, 2 * 2 * 3)  # one edge and the middle


def test_a_recurrence_of_ones_own_runs_in_rtl():
    b, x = window(2)

    def leaky_peak(name, x, state):
        return [shaped.maximum(name, x, shaped.multiply(f"{name}/decayed", state[0], 0.75))]

    (peaks,) = shaped.scan("peak", leaky_peak, x, [np.zeros(2)])
    net, rows, expected = b.build({"y": peaks[-1].wire()}), RNG.normal(size=(30, 2)), [np.zeros(2)]
    for row in rows:
        expected.append(np.maximum(row, 0.75 * expected[-1]))
    np.testing.assert_allclose(hwsim.simulator(net, "rtl").run(rows)["y"], expected[1:], atol=1e-2)


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (lambda x: shaped.add("y", x, window(4)[1]), "one call of frames"),
        (lambda x: shaped.add("y", x, np.ones(3)), r"\(4, 2\), \(3,\).* do not broadcast"),
        (lambda x: shaped.conv("y", x, np.ones((1, 2, 2))), r"weights of 'y' are \[1, 2, 2\]"),
        (lambda x: shaped.conv("y", x[None], np.ones((1, 4, 1)), stride=0), "the stride 0"),
        (lambda x: shaped.conv("y", x[None], np.ones((1, 4, 1)), strides=2), "no option 'strides'"),
        (lambda x: shaped.pool("y", x[None], 3, "max"), "does not fit"),
        (lambda x: shaped.activation("y", x, "gelu"), "must be one of"),
        (lambda x: shaped.standardise("y", x, epsilon=0), "above 0"),
    ],
)
def test_a_mistake_is_named(wire, message):
    with pytest.raises(InputError, match=message):
        wire(window(4)[1])
