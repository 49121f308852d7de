import json

import numpy as np
import pytest
from scipy.cluster.vq import kmeans2

import hwsim
from hwsim.models import HMM, Discrete, ModelSet
from hwsim.netlist import Activation, Max, Sum, prune
from hwsim.networks import classifier, viterbi
from hwsim.speech import Cepstra
from tests.networks import cases
from tests.networks.cases import assert_close, run

NO_SELF_LOOP = np.array([[0, 1, 1], [0, 0, 1], [0, 0, 1]])
SETS = {
    "words": [cases.word(0), cases.word(1, 3), cases.word(2, 4, skip=True)],
    "any structure": [
        cases.random_hmm(3),
        cases.random_hmm(4, name="b", mask=NO_SELF_LOOP),
        cases.word(5, 1),
    ],
    "endprob": [cases.word(6, endprob=[0, 0.1, 0, 0.7]), cases.random_hmm(7, endprob=[0.5, 0, 0.2])],
    "mixtures": [cases.word(n, 3, emission=cases.gaussian(n, 3, 1 + n)) for n in range(2)],
    "shared variance": [cases.word(n, 3, emission=cases.gaussian(n, 3, shared=True)) for n in range(2)],
    "srn": [cases.ring(3), cases.word(8, symbols=2)],
}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("options", [{}, {"force_end": True, "path": True}, {"offsets": False, "path": True}])
def test_equals_enumeration(name, options):
    models, lengths = SETS[name], [1, 5]
    X, _ = models[0].sample(6, seed=1)
    X = X[:, 0] if X.shape[1] == 1 else X
    out = run(viterbi(models, **options), X, lengths)
    for row, first in enumerate([0, 1, 1, 1, 1, 1]):
        weights = [cases.ended(model, X[first : row + 1]) for model in models]
        if options.get("force_end"):
            weights = [w * np.eye(len(w))[-1] for w in weights]
        scores = cases.log([w.max() for w in weights])
        second, best = np.sort(scores)[-2:]
        assert_close(out["score"][row], scores)
        assert_close(out["margin"][row], min(20, best - second) if best > -np.inf else 0)
        assert out["winner"][row] == scores.argmax()
    if options.get("path"):
        assert_close(np.log(weights[scores.argmax()][tuple(out["path"][1:])]), best)


@pytest.mark.parametrize(("models", "frames"), [("discrete-10x8", "symbols"), ("gaussian-10x15", "features")])
def test_digits_equal_hmmlearn(data, models, frames):
    expected = np.load(data / f"digits/{models}.expected.npz")
    models, test = hwsim.load(data / f"digits/{models}.json"), np.load(data / f"digits/test-{frames}.npz")
    X, lengths = test["X"], test["lengths"]
    last = np.cumsum(lengths) - 1
    out = run(viterbi(models), X, lengths)
    assert_close(out["score"][last], expected["viterbi"])
    assert (out["winner"][last] == expected["viterbi"].argmax(axis=1)).all()
    assert_close(run(classifier(models), X, lengths)["loglik"][last], expected["forward"])


@pytest.mark.parametrize("name", ["casino", "fever"])
def test_published_paths(data, name):
    case = json.loads((data / "textbook/cases.json").read_text())[name]
    model = HMM(name, case["startprob"], case["transmat"], Discrete(case["emissionprob"]))
    out = run(viterbi(model, path=True), case["obs"])
    assert out["path"].tolist() == case["published"]["viterbi_path"]
    assert_close(out["score"][-1], case["hmmlearn"]["viterbi_logprob"])


def test_priors_move_the_winner_and_its_path_but_not_the_scores():
    models, priors = SETS["words"], np.array([0, 1 - 1e-3, 1e-3])
    X = models[0].sample(5)[0][:, 0]
    out, weights = run(viterbi(ModelSet(models, priors), path=True), X), [cases.paths(m, X) for m in models]
    scores = np.log([w.max() for w in weights])
    assert scores.argmax() != out["winner"][-1] == 1
    assert_close(out["score"][-1], scores)
    assert_close(out["margin"][-1], scores[1] - scores[2] + np.log(999))
    assert weights[1][tuple(out["path"])] == weights[1].max()


def test_equal_models_tie_and_the_first_wins():
    models = [cases.word(0, 5, name=name, emission=cases.gaussian(0, 5, 2)) for name in "abcde"]
    out = run(viterbi(models), models[0].sample(30)[0])
    assert not out["winner"].any()
    assert not out["margin"].any()


def test_a_word_state_costs_one_comparison_and_one_addition():
    (loop,) = (s for s in viterbi([cases.word(n, 8) for n in range(3)]).stages if s.loop)
    assert [len(unit.x) for unit in loop.units if isinstance(unit, Max)] == [3 * 15]
    assert [len(unit.x) for unit in loop.units if isinstance(unit, Sum)] == [2 * 24]


def test_offsets_are_not_used_where_they_would_stretch_the_scores():
    model = HMM("a", [1, 0], [[1 - 1e-60, 1e-60], [0, 1]], Discrete([[0.5, 0.5], [0.1, 0.9]]))
    net = viterbi(model)
    assert "predicted_terms" in net.signals
    assert_close(run(net, [1] * 300)["score"][-1], np.log(0.5 * 1e-60) + 299 * np.log(0.9))


def test_shared_variance_needs_no_square_for_the_winner():
    net = prune(viterbi(SETS["shared variance"]), ["winner", "margin"])
    assert not any(isinstance(unit, Activation) and unit.function == "square" for unit in net.units)


def quantised(codebook):
    words = [cases.word(n, symbols=len(codebook)) for n in range(3)]
    return ModelSet(words, frontend=Cepstra(codebook=codebook))


@pytest.mark.parametrize("network", [viterbi, classifier])
def test_the_quantiser_picks_the_nearest_codeword(network):
    rng = np.random.default_rng(0)
    codebook, X = rng.normal(5, 2, (7, 26)), rng.normal(5, 2, (50, 26))
    symbols = np.linalg.norm(X[:, None] - codebook, axis=2).argmin(axis=1)
    found = run(network(quantised(codebook)), X)
    expected = run(network(quantised(codebook), quantiser=False), symbols)
    for name in expected:
        assert_close(found[name], expected[name])


def test_real_features_lie_well_inside_the_input_bounds(data):
    X = np.load(data / "digits/test-features.npz")["X"].astype(float)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    trials = [(hwsim.load(data / "digits/gaussian-10x15.json"), X)]
    for frames, size in [(X, 16), (X, 64), (standard, 2), (standard, 64)]:
        trials.append((quantised(kmeans2(frames[::10], size, minit="points", seed=0)[0]), frames))
    for models, frames in trials:
        (features,) = viterbi(models).inputs
        reach = np.abs(2 * frames - features.low - features.high) / (features.high - features.low)
        assert reach.max() < 0.75
