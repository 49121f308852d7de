"""The Filter unit, against SciPy's continuous-time systems."""

import numpy as np
import pytest
from scipy import signal

import hwsim
from hwsim.errors import InputError
from hwsim.netlist import Builder, Kind, bind
from hwsim.netlist.filters import gains
from hwsim.reference import spec


def filtered(hertz, rate=8000, *, size=1, **options):
    b = Builder()
    return b.build({"y": b.filter("y", b.input("x", size, low=-1), hertz, rate, **options)})


def denominator(hertz, q, rate=8000):
    """In powers of s, with time in samples."""
    w = 2 * np.pi * hertz / rate
    return [1 / w, 1] if q is None else [1 / w**2, 1 / (q * w), 1]


@pytest.mark.parametrize(("hertz", "q"), [(3, None), (3000, None), (2, 0.5), (100, 0.2), (700, 8), (3900, 1)])
def test_one_section_is_the_continuous_filter_on_a_held_input(hertz, q):
    x = np.random.default_rng(0).uniform(-1, 1, 300)
    _, expected, _ = signal.lsim(([1], denominator(hertz, q)), [*x, 0], np.arange(301), interp=False)
    found = hwsim.simulator(filtered(hertz, q=q)).run(x)["y"][:, 0]
    np.testing.assert_allclose(found, expected[1:], atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("q", [0.7, 1.0, 2.0])
def test_a_later_section_has_the_continuous_gain_up_to_its_frequency(q):
    taps = hwsim.simulator(filtered(2000, q=q, stages=2)).run(np.eye(1, 256)[0])["y"]
    first, second = np.abs(np.fft.rfft(taps, axis=0))[:65].T
    _, expected = signal.freqs([1], denominator(2000, q), 2 * np.pi * np.arange(65) / 256)
    np.testing.assert_allclose(second / first, np.abs(expected), rtol=0.01)


def test_chains_at_two_rates_agree_in_every_digital_form():
    b = Builder()
    x = b.input("x", 2, low=-1)
    fast = b.filter("fast", x, [900, 700, 500, 3000, 2000, 100], 8000, q=[1, 2, 0.3, 1, 1, 4], stages=3)
    net = b.build({"y": b.filter("slow", fast.every(4), 200, 2000, stages=2)})
    X, lengths = np.random.default_rng(1).uniform(-1, 1, (300, 2)), [1, 98, 201]
    expected = spec.evaluate(net, bind(net, X, lengths))["slow"]
    np.testing.assert_allclose(hwsim.simulator(net).run(X, lengths)["y"], expected, atol=1e-12)
    for fold in (False, True):
        result = hwsim.check(net, X, lengths, ["rtl"], fold=fold)
        assert result.passed, result


@pytest.mark.parametrize("q", [None, 0.7])
def test_fixed_point_holds_a_frequency_far_below_the_rate(q):
    x = np.repeat([1.0, -0.3], 30_000)
    result = hwsim.check(filtered(2, 48_000, q=q), x, backends=["fixed"])
    assert result.passed, result


def test_the_worst_input_reaches_the_bound_and_does_not_overflow():
    net = filtered([800, 700, 600], q=3, stages=3)
    impulse = hwsim.simulator(net).run(np.eye(1, 400)[0])["y"][:, -1]
    out = hwsim.simulator(net, "fixed").run(np.sign(impulse[::-1]))
    assert out["y"][-1, -1] == pytest.approx(gains(net.drivers["y"])[0, -1], rel=0.02)
    assert not out.overflow.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hertz": 4000}, "below 4000 Hz"),
        ({"hertz": np.nan}, "above 0"),
        ({"hertz": 100, "rate": 0}, "its rate is 0"),
        ({"hertz": 100, "q": 0}, "Q must be from"),
        ({"hertz": 0.001}, "slow its input"),
        ({"hertz": [1, 2, 3], "stages": 2}, "needs 2 frequencies"),
        ({"hertz": 100, "stages": 0}, "stages must be"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        filtered(**options)


def test_a_filter_in_a_loop_is_refused():
    b = Builder()
    y = b.filter("y", b.add("sum", b.input("x", 1), b.delay("back", b.later("y", 1, Kind.REAL))), 100, 8000)
    with pytest.raises(InputError, match="Filter 'y': a filter may not be in a loop"):
        b.build({"y": y})
