"""Each layer against its textbook formula, and each kind of net through the hardware back ends."""

import numpy as np
import pytest
from hmmlearn import hmm
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

import hwsim
from hwsim.errors import InputError
from hwsim.models.neural import KINDS, NeuralNet
from hwsim.models.neural import layers as L
from tests.small_nets import data_for, trained

RNG = np.random.default_rng(0)
X, LENGTHS = RNG.normal(size=(19, 3)), [7, 1, 11]
SEQUENCES = np.split(X, np.cumsum(LENGTHS)[:-1])
W, B = RNG.normal(size=(6, 3)), RNG.normal(size=6)


def run(layers, outputs):
    net = NeuralNet("test", layers, tuple(map(str, range(outputs))), [-5] * 3, [5] * 3)
    return hwsim.simulator(hwsim.networks.build(net)).run(X, LENGTHS)


def assert_scores(layers, expected):
    found = run(layers, expected.shape[1])
    np.testing.assert_allclose(found["score"], expected, atol=1e-9)
    np.testing.assert_array_equal(found["winner"], expected.argmax(axis=1))


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (L.Apply("ramp"), lambda z: np.maximum(z, 0)),
        (L.Apply("tanh"), np.tanh),
        (L.Apply("sigmoid"), lambda z: 1 / (1 + np.exp(-z))),
        (L.Apply("softmax"), lambda z: softmax(z, axis=1)),
        (L.Apply("log_softmax"), lambda z: log_softmax(z, axis=1)),
        (L.Largest(2), lambda z: np.maximum(z[:, ::2], z[:, 1::2])),
        (L.Closeness(2.0), lambda z: np.clip(1 - (z.max(axis=1, keepdims=True) - z) / 2, 0, 1)),
        (L.Kernels(W.T, 2.0), lambda z: np.exp(-cdist(z, W.T, "sqeuclidean") / 8)),
        (L.Integrate(), lambda z: np.vstack([part.cumsum(axis=0) for part in np.split(z, [7, 8])])),
    ],
)
def test_layers_compute_their_formulas(layer, formula):
    assert_scores([L.Dense(W, B), layer], formula(X @ W.T + B))


def test_a_window_starts_afresh_in_each_sequence():
    taps, rest = [(2, 3), (0, 0), (1, 1), (2, 1)], [7.0, 8.0, 9.0]
    expected = [
        [x[t - lag, e] if t >= lag else rest[e] for e, lag in taps] for x in SEQUENCES for t in range(len(x))
    ]
    assert_scores([L.Window(*zip(*taps, strict=True), rest)], np.array(expected))


def test_carry_nodes_feed_back():
    expected = []
    for x in SEQUENCES:
        carry = np.zeros(3)
        for frame in x:
            carry = np.tanh(W[:3].T @ frame + W[3:].T @ carry + B[:3])
            expected.append(carry)
    assert_scores([L.Recurrent(W.T, B[:3])], np.array(expected))


def test_time_warping_is_the_textbook_recursion():
    expected = []
    for x in SEQUENCES:
        cost = np.array([[0, np.inf, np.inf]] * 2)
        for t, frame in enumerate(x):
            cost = np.minimum.accumulate(cost, axis=1) if t else cost  # stay, advance or skip
            cost = cost + ((frame - W) ** 2).sum(axis=1).reshape(2, 3) / 2
            expected.append((x[: t + 1] ** 2).sum() / 2 - cost.min(axis=1))
    assert_scores([L.Dense(*L.nearness(W)), L.Align([np.triu(np.ones((3, 3)))] * 2)], np.array(expected))


def test_weighted_moves_give_hmmlearns_viterbi_scores():
    moves = np.array([[[p, 1 - p, 0], [0, 0.6, 0.4], [0, 0, 1]] for p in (0.2, 0.9)])
    found = run([L.Dense(*L.nearness(W)), L.Align(moves)], 2)["score"][np.cumsum(LENGTHS) - 1]
    for k in range(2):
        model = hmm.GaussianHMM(3)
        model.startprob_, model.transmat_ = np.eye(3)[0], moves[k]
        model.means_, model.covars_ = W[3 * k : 3 * k + 3], np.ones((3, 3))
        shared = [(x**2 + np.log(2 * np.pi)).sum() / 2 for x in SEQUENCES]
        np.testing.assert_allclose(found[:, k] - shared, [model.decode(x)[0] for x in SEQUENCES])


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_passes_in_rtl(kind, fold):
    result = hwsim.check(hwsim.networks.build(trained(kind)), *data_for(kind, 40, 1)[:2], fold=fold)
    assert result.passed, result


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_passes_in_transistors(kind):
    X, lengths, _ = data_for(kind, 2 if trained(kind).over_time else 9, 1)
    result = hwsim.check(hwsim.networks.build(trained(kind)), X, lengths, ["spice"])
    assert result.passed, result


def test_a_flipped_weight_is_named():
    X, lengths, _ = data_for("recurrent", 10, 1)
    result = hwsim.check(hwsim.networks.build(trained("recurrent")), X, lengths, faults=["recurrent1_sum"])
    assert result.first_divergence.unit == "recurrent1_sum"


def test_the_decision_needs_no_soft_max():
    net = NeuralNet("test", [L.Dense(W, B), L.Apply("softmax")], tuple("abcdef"), [-5] * 3, [5] * 3)
    kept = hwsim.netlist.prune(hwsim.networks.build(net), ["winner"])
    assert [unit.name for unit in kept.units] == ["features", "dense0", "pick"]


def test_networks_and_models_must_suit_each_other():
    with pytest.raises(InputError, match="viterbi needs Markov models"):
        hwsim.networks.build(trained("lvq"), "viterbi")
    with pytest.raises(InputError, match="'forgetting' does not apply"):
        hwsim.networks.build(trained("lvq"), forgetting=0.1)
    with pytest.raises(InputError, match="needs a neural net"):
        hwsim.networks.build(hwsim.models.train([0, 1, 0, 1], states=2, restarts=1), "neural")
