"""An untuned design passes its check, on data that the choice of formats never saw."""

from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Format
from hwsim.models import HMM, Discrete, Gaussian, ModelSet
from hwsim.netlist import Builder, Kind, join
from hwsim.sources import with_models
from hwsim.speech.frontend import Codebook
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


def twins(difference):
    first = dense_hmm(3, 4, seed=2)
    table = first.emission.probabilities * (1 + difference * np.random.default_rng(0).normal(size=(3, 4)))
    return [first, replace(first, name="twin", emission=Discrete(table / table.sum(axis=1, keepdims=True)))]


@pytest.mark.parametrize(
    ("network", "options"),
    [("viterbi", {}), ("classifier", {"domain": "linear"}), ("classifier", {"domain": "log"})],
)
def test_nearly_equal_models_do_not_drift_apart(network, options):
    models = twins(0.005)
    result = hwsim.check(
        hwsim.design_for(models, network, **options), models[0].sample(40_000)[0], backends=["fixed"]
    )
    assert result.backends["fixed"].within_budget.passed, result


@pytest.mark.parametrize("domain", ["linear", "log"])
def test_a_close_race_keeps_its_posterior_for_a_million_frames(domain):
    models = twins(0.002)
    design, X = hwsim.design_for(models, "classifier", domain=domain), models[0].sample(2**20)[0]
    exact, found = (hwsim.simulator(design, b).run(X, outputs=["posterior"]) for b in ("float", "fixed"))
    np.testing.assert_allclose(found["posterior"], exact["posterior"], atol=0.01)


def test_near_ties_in_a_quantiser_do_not_change_its_symbol():
    rng = np.random.default_rng(0)
    models = replace(word_models(symbols=16), frontend=Codebook(rng.normal(size=(16, 4))))
    result = hwsim.check(hwsim.networks.viterbi(models), rng.normal(size=(9000, 4)), [30] * 300, ["fixed"])
    assert result.passed, result


def test_lateral_inhibition_resolves_gaps_of_a_ten_thousandth_of_a_nat():
    net = hwsim.networks.viterbi(twins(0.02), picker="inhibition")
    result = hwsim.check(net, *symbols(4, [3] * 300), ["fixed"], outputs=["winner"])
    assert not result.backends["fixed"].decisions.changes, result


def gaussian_words(scale=1.0, offset=0.0):
    """Their means average `offset`."""
    means = np.random.default_rng(0).normal(size=(3, 1, 3))
    variances, moves = np.ones((3, 1, 3)) * np.square(scale), np.full((3, 3), 1 / 3)
    return [
        HMM(name, moves[0], moves, Gaussian(offset + sign * scale * means, variances, np.ones((3, 1))))
        for name, sign in [("a", 1), ("b", -1)]
    ]


@pytest.mark.parametrize("features", [{"scale": np.array([2e-4, 1, 5e3])}, {"offset": 1e8}])
def test_features_far_apart_in_scale_or_far_from_0(features):
    models = gaussian_words(**features)
    result = hwsim.check(hwsim.networks.viterbi(models), models[0].sample(60)[0], backends=["fixed"])
    assert result.passed, result


def test_a_design_for_centred_features_takes_a_model_that_is_a_little_off_centre():
    design, models = (
        replace(hwsim.design_for(gaussian_words(), "viterbi"), reloadable=True),
        gaussian_words(offset=0.5),
    )
    assert hwsim.check(
        with_models(design, ModelSet(tuple(models))), models[0].sample(60)[0], backends=["fixed"]
    ).passed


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


def test_a_design_of_version_1_keeps_its_short_logsum_tables_when_reloaded():
    design = replace(hwsim.design_for(twins(0.002), "classifier", domain="log"), reloadable=True)
    units = [replace(u, fine=False) if hasattr(u, "fine") else u for u in design.net.units]
    old = replace(design, net=replace(design.net, units=tuple(units)), formats=design.datapath.formats)
    longest = [
        max(len(how.curve.base) for how in each.datapath.recipes.values() if how.curve)
        for each in (design, old, with_models(old, twins(0.003)))
    ]
    assert longest[0] > 512 >= longest[1] == longest[2]
