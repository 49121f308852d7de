import json

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

import hwsim
from hwsim.errors import InputError
from hwsim.models import HMM, SRN, Discrete, SRNUnit
from hwsim.netlist import Kind, Product, Sum, prune
from hwsim.networks import predictor
from tests.networks import cases
from tests.networks.cases import assert_close, run


def assert_equals_enumeration(model, horizon=1, lag=0, **options):
    rng = np.random.default_rng(5)
    symbols = model.symbols if isinstance(model, SRN) else model.emission.symbols
    inputs = model.input_symbols if isinstance(model, SRN) else 1
    X, U = rng.integers(symbols, size=6), rng.integers(inputs, size=6)
    out = run(predictor(model, horizon=horizon, lag=lag, **options), X, [2, 4], U)
    for row, first, end in [(t, 0, 2) for t in range(2)] + [(t, 2, 6) for t in range(2, 6)]:
        given = U[np.minimum(np.arange(first, row + horizon + 1), end - 1)]
        weights = cases.paths(model, X[first : row + 1], given, unseen=horizon)
        later = cases.marginal(weights, -1)
        expected = [later @ cases.emits(model, y, given[-1]) for y in range(symbols)]
        assert_close(out["state"][row], cases.marginal(weights, max(0, row - first - lag)))
        assert_close(out["next"][row], expected)
        assert_close(out["loglik"][row], np.log(weights.sum()))
        assert out["prediction"][row] == np.argmax(expected)


@pytest.mark.parametrize("seed", range(16))
def test_srn_equals_enumeration(seed):
    model = cases.random_srn(seed, inputs=seed % 5 != 4, hidden=(2, 2, 2) if seed % 3 == 0 else (2, 3))
    domain, transition = ("linear", "log")[seed % 2], ("factored", "dense")[seed % 8 > 5]
    horizon = 1 if model.states == 8 else 1 + seed // 2 % 2
    assert_equals_enumeration(model, horizon, seed % 4, domain=domain, transition=transition)


@pytest.mark.parametrize("domain", ["linear", "log"])
def test_hmm_with_an_unreachable_state_equals_enumeration(domain):
    model = cases.random_hmm(1, mask=np.array([[0, 1, 1], [0, 0, 1], [0, 1, 1]]))
    assert_equals_enumeration(model, horizon=3, lag=2, domain=domain)


@pytest.mark.parametrize(("mixtures", "shared"), [(1, False), (1, True), (3, False), (2, True)])
def test_gaussian_hmm_equals_enumeration(mixtures, shared):
    model = cases.random_hmm(2, emission=cases.gaussian(3, 3, mixtures, shared))
    X, _ = model.sample(4)
    out = run(predictor(model, lag=1), X)
    assert list(out) == ["state", "loglik"]
    for t in range(4):
        weights = cases.paths(model, X[: t + 1])
        assert_close(out["state"][t], cases.marginal(weights, max(0, t - 1)))
        assert_close(out["loglik"][t], np.log(weights.sum()))


@pytest.mark.parametrize("domain", ["auto", "log"])
def test_vowel_equals_hmmlearn(data, domain):
    (model,), X = hwsim.load(data / "vowels/one.json"), np.loadtxt(data / "vowels/one-test.txt", int)[:, None]
    peer = CategoricalHMM(16, implementation="scaling")
    peer.startprob_, peer.transmat_ = model.startprob, model.transmat
    peer.emissionprob_ = model.emission.probabilities
    out = run(predictor(model, domain=domain), X)
    scores, states = zip(*(peer.score_samples(X[: t + 1]) for t in range(180)), strict=True)
    filtered = np.array([state[-1] for state in states])
    assert_close(out["loglik"], scores)
    assert_close(out["state"], filtered)
    assert_close(out["next"], filtered @ peer.transmat_ @ peer.emissionprob_)
    assert out["prediction"].shape == (180,)


def textbook(data, name):
    case = json.loads((data / "textbook/cases.json").read_text())[name]
    return HMM(name, case["startprob"], case["transmat"], Discrete(case["emissionprob"])), case


def test_published_filter_and_smoother(data):
    model, case = textbook(data, "umbrella")
    out, published = run(predictor(model), case["obs"]), case["published"]
    assert out["state"][:, 0] == pytest.approx(published["filtered_state0"], abs=5e-5)
    assert out["loglik"][-1] == pytest.approx(published["loglik"], abs=5e-5)
    smoothed = [run(predictor(model, lag=4 - t), case["obs"])["state"][-1, 0] for t in range(5)]
    assert smoothed == pytest.approx(published["smoothed_state0"], abs=5e-5)

    model, case = textbook(data, "icecream")
    hot = [run(predictor(model, lag=33 - t), case["obs"])["state"][-1, 1] for t in range(2)]
    assert hot == pytest.approx(case["published"]["smoothed_hot_day1_day2"], abs=5e-4)


def test_a_million_frames_do_not_drift():
    model = cases.random_hmm(0, states=16, symbols=4)
    X = np.tile(model.sample(1000)[0], (1000, 1))
    out = run(predictor(model), X)
    assert np.isfinite(out["loglik"]).all()
    assert np.abs(out["state"].sum(axis=1) - 1).max() < 1e-14
    assert_close(out["state"][-1000:], out["state"][1000:2000])


@pytest.mark.parametrize("domain", ["linear", "log"])
def test_an_impossible_symbol_gives_zeros_and_no_nan(domain):
    model = cases.random_hmm(0, 2, emission=Discrete([[0.5, 0.5, 0], [0.1, 0.9, 0]]))
    out = run(predictor(model, domain=domain), [0, 2, 1, 1], [3, 1])
    assert np.isneginf(out["loglik"]).tolist() == out.impossible.tolist() == [False, True, True, False]
    assert not out["state"][1:3].any()


def products(net):
    weighted = sum(len(u.x) for u in net.units if isinstance(u, Sum) and u.weights.learned)
    return weighted + sum(len(u.a) for u in net.units if isinstance(u, Product))


def test_a_ring_of_ten_needs_a_tenth_of_the_products():
    model = cases.ring(10)
    factored, dense = predictor(model), predictor(model, transition="dense", domain="linear")
    assert factored.signals["joint"].kind is Kind.PROB
    assert products(dense) > 1024**2 > 10 * products(factored)
    X, _ = model.sample(20)
    found, expected = run(factored, X), run(dense, X)
    for name in expected:
        assert_close(found[name], expected[name])


def test_a_ring_too_large_for_a_matrix_still_builds():
    model = cases.ring(13)
    assert products(predictor(model, domain="linear")) < 60 * model.states
    with pytest.raises(InputError, match="'ring': 67,108,864 products a frame"):
        predictor(model, transition="dense")


def test_a_longer_horizon_costs_nothing_without_inputs():
    model = cases.random_hmm(0)
    assert products(predictor(model, horizon=50)) == products(predictor(model))


def test_only_next_reads_inputs_ahead():
    table = [[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.4, 0.6]]]
    units = SRNUnit("u", "input", 2), SRNUnit("x", "hidden", 2, ["u", "x"], table)
    net = predictor(SRN("a", [*units, SRNUnit("y", "output", 2, ["x"], table[0])]), horizon=2)
    assert sorted(unit.ahead for unit in net.inputs) == [0, 0, 1, 2]
    assert not any(unit.ahead for unit in prune(net, ["state", "loglik"]).inputs)
    assert net.decision.ahead == 2
