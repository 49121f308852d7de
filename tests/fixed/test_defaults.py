"""An untuned design passes its check, on data that the choice of formats never saw."""

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.fixed import Design, Format
from hwsim.models import HMM, Discrete, ModelSet
from hwsim.netlist import Builder, Kind, join
from tests.hand_wired import dense_hmm, symbols, word_models
from tests.random_nets import random_batch, random_net


@pytest.mark.parametrize("seed", range(12))
def test_random_netlists_stay_within_budget(seed):
    net = random_net(seed)
    batch = random_batch(net, seed, (40, 1, 25))
    result = hwsim.check(net, batch.inputs["x"], batch.lengths, ["fixed"], U=batch.inputs["symbol"])
    assert result.backends["fixed"].within_budget.passed, result
    assert not any(count.overflows for count in result.backends["fixed"].saturations.values())


@pytest.mark.parametrize("leak", [1e-2, 1e-4, 1e-7, 1e-12, 0])
def test_a_sticky_model_that_is_surprised_after_a_long_run(leak):
    transitions = np.array([[1 - leak, leak], [leak, 1 - leak]])
    model = HMM("sticky", [0.5, 0.5], transitions, Discrete([[0.9, 0.1], [0.2, 0.8]]))
    assert hwsim.check(hwsim.networks.predictor(model), np.repeat([0, 1, 0], 400), backends=["fixed"]).passed


def test_a_hundred_thousand_frames_do_not_wrap_or_drift():
    X, _ = symbols(5, [100_000])
    for net in hwsim.networks.predictor(dense_hmm(symbols=5)), hwsim.networks.viterbi(word_models()):
        result = hwsim.check(net, X)
        assert result.passed, result


def test_a_model_far_behind_regains_the_lead_in_rtl():
    coins = [HMM(f"{p}", [1], [[1]], Discrete([[p, 1 - p]])) for p in (0.8, 0.2)]
    X = np.repeat([0, 1], [1000, 1010])  # the second coin falls 1000 ln 4 = 1,386 nats behind
    found = hwsim.simulator(hwsim.networks.classifier(ModelSet(tuple(coins))), "rtl").run(X)
    assert found["winner"][[999, 1998, 2000]].tolist() == [0, 0, 1]
    assert found["posterior"][2000] == pytest.approx([0.2, 0.8], abs=0.01)


@pytest.mark.parametrize("fold", [False, True])
def test_64_full_scale_inputs_into_one_sum(fold):
    b = Builder()
    net = b.build({"sum": b.sum("sum", b.input("x", 64, low=-1, high=1), np.ones((1, 64)))[0]})
    found = hwsim.simulator(net, "rtl", fold=fold).run(np.array([[1.0] * 64, [-1.0] * 64]))
    assert found["sum"].tolist() == [64, -64] and not found.overflow.any()


def test_a_resonant_filter_whose_intervals_diverge():
    b = Builder()
    one = b.delay("one", b.later("y", 1, Kind.REAL))
    y = b.sum("y", join([b.input("x", 1, low=-1, high=1), one, b.delay("two", one)]), [[0.1, 1.8, -0.95]])
    assert hwsim.check(b.build({"y": y}), np.sin(0.39 * np.arange(2000)), backends=["fixed"]).passed


def test_an_input_outside_its_format_is_flagged_from_then_on():
    b = Builder()
    net = b.build({"y": b.delay("y", b.input("x", 1, low=-1, high=1))})
    found = hwsim.simulator(net, "rtl").run([0, 50, 0, 0], [3, 1])
    assert found.overflow.tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("formats", "message"),
    [
        ({"stat": Format(8, 7)}, "no signal or parameter is named 'stat'"),
        ({"state": Format(8, 6, signed=True)}, "'state' is a probability"),
        ({"state": Format(60, 59)}, "limit is 62"),
    ],
)
def test_a_bad_pin_is_refused(formats, message):
    with pytest.raises(InputError, match=message):
        _ = Design(hwsim.networks.predictor(dense_hmm()), formats).datapath
