"""Gaussian models as hmmlearn leaves them on awkward data. `HWSIM_PROPERTY_CASES` sets how many are trained."""

import os
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM, GaussianHMM
from scipy.special import logsumexp
from scipy.stats import norm

import hwsim
from hwsim.models import HMM, Gaussian, ModelSet
from hwsim.sources import data_for, with_models
from hwsim.spice.mapping import map_netlist
from hwsim.spice.process import load_process

CASES = int(os.environ.get("HWSIM_PROPERTY_CASES", "6"))


def scipy_scores(model, X, lengths, combine=np.logaddexp.reduce):
    """The forward recursion, or Viterbi's with `np.max`, after every frame."""
    e, rows = model.emission, []
    with np.errstate(divide="ignore"):
        start, moves, weights = np.log(model.startprob), np.log(model.transmat), np.log(e.weights)
    densities = logsumexp(
        norm.logpdf(X[:, None, None], e.means, np.sqrt(e.variances)).sum(3) + weights, axis=2
    )
    for sequence in np.split(densities, np.cumsum(lengths)[:-1]):
        prior = start
        for density in sequence:
            rows.append(combine(prior + density))
            prior = combine((prior + density)[:, None] + moves, axis=0)
    return np.array(rows)


def assert_right(models, X, lengths, network=None, backend="rtl", **choices):
    net = hwsim.networks.build(models, network)
    output, combine = ("score", np.max) if net.name == "viterbi" else ("loglik", np.logaddexp.reduce)
    expected = np.column_stack([scipy_scores(model, X, lengths, combine) for model in models])
    found = hwsim.simulator(net).run(X, lengths)[output].reshape(expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-7)
    result = hwsim.check(net, X, lengths, [backend], **choices)
    assert result.passed, result
    assert not any(count.overflows for count in result.backends[backend].saturations.values()), result


def awkward_data(rng, scales, offsets, frames):
    """Regimes of unlike spread, with any of heavy tails, outliers and constant stretches."""
    shape = frames, len(scales)
    regime = np.cumsum(rng.random(frames) < 0.06) % 3
    noise = rng.standard_t(3, shape) if rng.random() < 0.3 else rng.normal(size=shape)
    X = rng.normal(0, 3, (3, len(scales)))[regime] + noise * np.exp(rng.normal(size=(3, len(scales))))[regime]
    for _ in range(rng.choice([0, 0, 1, 3])):
        X[rng.integers(frames), rng.integers(len(scales))] = rng.choice([-1, 1]) * 10 ** rng.uniform(1, 6)
    for _ in range(rng.choice([0, 0, 1, 2])):
        first, columns = rng.integers(frames), rng.random(len(scales)) < 0.7
        X[first : first + rng.integers(10, 80), columns] = rng.choice([0.0, 1.0]) * X[first, columns]
    return (X + offsets) * scales


def trained(rng, X, lengths, left_to_right):
    """A model, or None where hmmlearn itself fails or leaves parameters that are no model."""
    states, mixtures = int(rng.integers(1, 6)), int(rng.choice([1, 1, 2, 3]))
    options = {
        "n_iter": 8,
        "random_state": int(rng.integers(2**31)),
        "init_params": "mcw" if left_to_right else "stmcw",
    }
    options["covariance_type"] = str(rng.choice(["diag", "diag", "diag", "spherical"]))
    model = GaussianHMM(states, **options) if mixtures == 1 else GMMHMM(states, mixtures, **options)
    if left_to_right:
        moves = 0.9 * np.eye(states) + 0.1 * np.eye(states, k=1)
        model.startprob_, model.transmat_ = np.eye(states)[0], moves / moves.sum(axis=1, keepdims=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            score = model.fit(X, lengths).score(X, lengths)
        except ValueError:
            return None
    variances = model._covars_ if mixtures == 1 else model.covars_
    return model if np.isfinite(score) and variances.min() > 0 else None


def awkward_case(seed):
    rng = np.random.default_rng(seed)
    np.random.seed(seed)  # GMMHMM draws from it for a state that has too few frames
    features, network = rng.integers(1, 5), ["predictor", "viterbi", "classifier"][seed % 3]
    exponents = rng.choice([-6, 0, 0, 3, 6], features) * (rng.random() < 0.7)
    scales = 10.0**exponents * rng.choice([1, 1, 1e6])
    offsets = rng.choice([0, 0, 0, 1e4], features)
    left_to_right, fitted, sets = network != "predictor" and rng.random() < 0.6, [], []
    while len(fitted) < (1 if network == "predictor" else 2):
        X = awkward_data(rng, scales, offsets, 300)
        if model := trained(rng, X, [100] * 3, left_to_right):
            fitted.append(model)
            sets.append(X)
    return hwsim.from_hmmlearn(fitted), np.vstack(sets), [100] * 3 * len(sets), network


@pytest.mark.parametrize("seed", range(CASES))
def test_models_trained_on_awkward_data(seed):
    assert_right(*awkward_case(seed), fold=bool(seed % 2))


def given(data, model, frames):
    models = hwsim.load(data / "cases" / f"{model}.json")
    found = data_for(hwsim.design_for(models), data / "cases" / frames)
    return models, found.X, found.lengths


def test_a_narrow_state_far_from_the_others(data):
    models, X, lengths = given(data, "narrow-state", "narrow-state.npz")
    loglik = hwsim.simulator(hwsim.networks.build(models)).run(X, lengths)["loglik"]
    assert loglik[-1] == pytest.approx(-39.222278, abs=1e-6)
    assert_right(models, X, lengths)


@pytest.mark.parametrize(
    ("model", "frames"),
    [
        ("unused-state-1", "unused-state-1.npz"),
        ("unused-state-2", "unused-state-2.npz"),
        ("rainfall", "rainfall.csv"),
        ("wide-state", "wide-state-test.npz"),
    ],
)
def test_wide_narrow_and_unused_states(data, model, frames):
    assert_right(*given(data, model, frames), backend="fixed")


@pytest.mark.parametrize("name", ["returns-and-volume", "one-outlier"])
def test_three_states_trained_on_a_table(data, name):
    X = np.loadtxt(data / "cases" / f"{name}.csv", delimiter=",", skiprows=1)
    assert_right(hwsim.from_hmmlearn(GaussianHMM(3, random_state=0).fit(X)), X, [len(X)], backend="fixed")


def unlike(shift=0.0, widen=1.0, start=(0.5, 0.5)):
    """Features 10¹² apart, and a state a million times as narrow as the other in the larger one."""
    deviations = widen * np.array([[[1e-6, 1e6]], [[3e-6, 1.0]]])
    means = np.array([[[0, 0]], [[4e-6, 2e6]]]) + shift * deviations
    emission = Gaussian(means, deviations**2, np.ones((2, 1)))
    return ModelSet((HMM("unlike", start, [[0.9, 0.1], [0.2, 0.8]], emission),))


@pytest.mark.parametrize(("fold", "widen"), [(False, 0.6), (True, 1.7)])
def test_reloadable_hardware_takes_states_of_other_widths(fold, widen):
    design = replace(hwsim.design_for(unlike()), reloadable=True, fold=fold)
    models = unlike(shift=2.0, widen=widen)
    X = models[0].sample(60)[0]
    found = hwsim.simulator(with_models(design, models), "rtl").run(X)
    np.testing.assert_allclose(found["loglik"], scipy_scores(models[0], X, [60]), atol=0.01)
    assert not found.overflow.any()


@pytest.mark.parametrize("reloadable", [False, True])
def test_what_hardware_cannot_follow_raises_a_flag(reloadable):
    models = unlike(start=(0, 1))
    X = np.array([[4e-6, 2e6 + 5000], [4e-6, 2e6 + 9000], [4e-6, 2e6], [1.0, 0]])
    found = hwsim.simulator(replace(hwsim.design_for(models), reloadable=reloadable), "rtl").run(X, [1, 1, 2])
    assert found["loglik"][0] == pytest.approx(scipy_scores(models[0], X[:1], [1])[0], abs=0.25)
    assert found.impossible[:3].tolist() == [False, True, False]
    assert found.overflow.tolist() == [False, False, False, True]


def test_an_outlier_of_an_ordinary_model_is_scored():
    emission = Gaussian([[[0.0]], [[3.0]]], [[[1.0]], [[2.0]]], np.ones((2, 1)))
    models = ModelSet((HMM("plain", [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission),))
    assert_right(models, np.array([[0.3], [150.0], [2.0], [-120.0]]), [4], backend="fixed")


@pytest.mark.parametrize("name", ["digits/gaussian-10x15.json", "htk/digits/gaussian"])
def test_ordinary_recognisers_share_their_squarers(data, name):
    net = hwsim.networks.viterbi(hwsim.load(data / name))
    assert (net.signals["squares"].size, net.inputs[0].headroom) == (26, 1)


def test_an_expanded_design_still_takes_a_model_that_would_be_direct():
    def models(deviation):
        emission = Gaussian([[[0.0]], [[1.0]]], [[[1.0]], [[deviation**2]]], np.ones((2, 1)))
        return ModelSet((HMM("plain", [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission),))

    design, narrower = replace(hwsim.design_for(models(0.07)), reloadable=True), models(0.055)
    assert "centred0" in hwsim.networks.build(narrower).signals and "centred0" not in design.net.signals
    X = narrower[0].sample(60)[0]
    found = hwsim.simulator(with_models(design, narrower), "fixed").run(X)
    np.testing.assert_allclose(found["loglik"], scipy_scores(narrower[0], X, [60]), atol=0.05)


def test_the_direct_form_maps_to_cells():
    scales = map_netlist(hwsim.networks.build(unlike()), load_process(), None).scales
    assert {"feature0", "feature1", "standard", "squares", "emission"} <= set(scales)


@pytest.mark.parametrize("deviation", [0.3, 0.07, 0.01])
@pytest.mark.parametrize("value", [0.9, 1.03])
def test_a_long_constant_stretch_in_a_narrow_state_does_not_drift(deviation, value):
    emission = Gaussian([[[0.0]], [[1.0]]], [[[1.0]], [[deviation**2]]], np.ones((2, 1)))
    models = ModelSet((HMM("plain", [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission),))
    assert_right(models, np.full((2000, 1), 1 + (value - 1) * 20 * deviation), [2000], backend="fixed")
