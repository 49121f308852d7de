"""Ranges against their closed forms, and default formats on the inputs that reach them."""

import numpy as np
import pytest

import hwsim
from hwsim.design import Design
from hwsim.netlist import Builder, Kind, bind, join
from hwsim.netlist.ranges import Analysis, Range, reach
from hwsim.reference import spec
from tests.gated_loops import MIXES, Loop, gru, lstm
from tests.random_nets import random_batch, random_net


def ranges_of(net, steps=2**20):
    def peak(name):
        pytest.fail(f"intervals alone should bound {name}")

    constants = {name: Range.of(parameter.values) for name, parameter in net.parameters.items()}
    return Analysis(net, reach, peak, 1.0).ranges(constants, steps)


def assert_holds(net, ranges, batch):
    for name, values in spec.evaluate(net, batch).items():
        found, slack = ranges[name], 1e-8 * (1 + ranges[name].size)
        inside = (found.low - slack <= values) & (values <= found.high + slack)
        assert np.where(np.isneginf(values), found.dead, inside).all(), name


def assert_passes(net, *sequences):
    design = Design(net)
    for X in sequences:
        result = hwsim.check(design, X, backends=["fixed"])
        assert result.passed, result
        assert not any(count.overflows for count in result.backends["fixed"].saturations.values())


def recursion(gain, feedback):
    """y[t] = gain x[t] + Σ feedback[k] y[t − 1 − k], on one delay line, for x within ±1."""
    b, taps = Builder(), len(feedback)
    line = b.delay("line", join([b.later("y", 1, Kind.REAL), b.later("line", taps, Kind.REAL)])[:taps])
    return b.build({"y": b.sum("y", join([b.input("x", 1, low=-1, high=1), line]), [[gain, *feedback]])})


@pytest.mark.parametrize("seed", range(12))
def test_ranges_hold_every_signal_of_a_random_netlist(seed):
    net = random_net(seed)
    assert_holds(net, ranges_of(net), random_batch(net, seed, (40, 1, 25)))


@pytest.mark.parametrize("seed", range(24))
def test_ranges_hold_every_signal_of_a_random_gated_loop(seed):
    loop = Loop.random(seed)
    net, sequences = loop.net(), [X[:300] for X in loop.signals().values()]
    assert_holds(net, ranges_of(net, 300), bind(net, np.vstack(sequences), [300] * 4))


@pytest.mark.parametrize("mix", MIXES)
def test_a_gru_stays_within_1_however_its_mix_is_written(mix):
    net = Loop(gru, mix, gain=6.0).net()
    assert ranges_of(net)["earlier_h"].size.max() == pytest.approx(1, abs=0.01)
    form = Design(net).datapath.formats["earlier_h"]
    assert form.bits - form.fraction <= 2


def test_an_lstm_cell_that_never_forgets_is_sized_for_the_longest_sequence():
    loop = Loop(lstm, gain=2.0, keep=40.0)
    assert 2**19 < ranges_of(loop.net())["earlier_c"].size.max() < 2**20 * 1.01
    assert_passes(loop.net(), np.ones((100_000, 3)), loop.signals()["quiet"])


@pytest.mark.parametrize("leak", [0.5, 1e-2, 1e-4, 1e-5])
def test_a_leaky_integrator_reaches_its_gain_over_its_leak(leak):
    net = recursion(1.0, [1 - leak])
    assert 0.999 <= ranges_of(net)["y"].high[0] * leak <= 2
    assert_passes(net, np.ones(int(5 / leak)), np.random.default_rng(0).normal(0, 0.01, 1000))


def test_a_slow_state_is_not_hidden_by_a_larger_fast_one():
    b = Builder()
    x, earlier = b.input("x", 1, low=-1, high=1), b.delay("earlier", b.later("y", 2, Kind.REAL))
    net = b.build({"y": b.sum("y", join([x, earlier]), [[10, 0.5, 0], [0.1, 0, 0.9999]])})
    assert ranges_of(net)["y"].high == pytest.approx([20, 1500], rel=0.34)
    assert_passes(net, np.ones(50_000))


def test_a_delay_line_longer_than_the_stimulus():
    b = Builder()
    line = b.delay("line", join([b.input("x", 1, low=-1, high=1), b.later("line", 700, Kind.REAL)])[:700])
    net = b.build({"y": b.sum("y", line, np.ones((1, 700)))})
    assert ranges_of(net)["y"].high[0] == 700
    assert_passes(net, np.ones(800), np.random.default_rng(0).normal(0, 0.01, 800))


@pytest.mark.parametrize("feedback", [0.9, -0.999])
def test_a_comb_filter_at_its_resonance(feedback):
    square_wave = np.sign(feedback) ** (np.arange(200_000) // 100)
    assert_passes(recursion(1.0, [0] * 99 + [feedback]), square_wave)


@pytest.mark.parametrize(("radians", "loss"), [(0.4, 1e-2), (0.01, 1e-3), (1.5, 1e-4), (3.0, 1e-4)])
def test_a_resonator_at_its_resonance_and_away_from_it(radians, loss):
    net = recursion(loss, [2 * (1 - loss) * np.cos(radians), -((1 - loss) ** 2)])
    steps = np.arange(int(5 / loss))
    assert_passes(net, np.sign(np.sin(radians * steps)), np.sin(radians / 2 * steps))


@pytest.mark.parametrize("depth", [6, 24])
def test_a_deep_residual_stack(depth):
    b, rng = Builder(), np.random.default_rng(depth)
    x = b.input("x", 16, low=-1, high=1)
    for i in range(depth):
        hidden = b.activation(f"ramp{i}", b.sum(f"in{i}", x, rng.normal(0, 0.35, (16, 16))), "ramp")
        x = b.add(f"x{i}", x, b.sum(f"out{i}", hidden, rng.normal(0, 0.1, (16, 16))))
    assert_passes(b.build({"y": x}), rng.choice([-1.0, 1.0], (200, 16)), rng.normal(0, 0.01, (200, 16)))


def test_a_detector_that_the_stimulus_never_sets_off():
    b = Builder()
    match = b.sum("match", b.input("x", 64, low=-1, high=1), np.ones((1, 64)), [-30])
    net = b.build({"y": b.sum("y", b.activation("found", match, "sigmoid"), [[3.0]])})
    assert_passes(net, np.linspace(-1, 1, 50)[:, None] * np.ones(64))


@pytest.mark.parametrize("steps", [10, 1000, 2**20, 2**40])
def test_an_integrator_is_sized_for_the_longest_sequence(steps):
    assert steps * 0.999 <= ranges_of(recursion(1.0, [1.0]), steps)["y"].high[0] <= steps * 1.001 + 50
