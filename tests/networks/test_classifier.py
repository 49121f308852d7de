import numpy as np
import pytest

import hwsim
from hwsim.models import HMM, Discrete, ModelSet
from hwsim.netlist import Total, prune
from hwsim.networks import classifier
from tests.networks import cases
from tests.networks.cases import assert_close, run

X, U = np.array([3, 0, 2, 2]), np.array([1, 3, 0, 2])
PRIORS = np.array([0.1, 0.2, 0.3, 0.15, 0.25])


def mixed(seed):
    """Models of different sizes and kinds, with and without inputs."""
    return [
        cases.random_srn(seed, name="driven", hidden=(2, 2, 2)),
        cases.word(seed, 3, symbols=4, skip=True),
        cases.random_srn(seed + 10, name="free", inputs=False, hidden=(2, 2, 2)),
        cases.random_srn(seed + 20, name="other"),
        cases.random_hmm(seed, 2, 4),
    ]


def assert_equals_enumeration(models, priors, X, **options):
    out = run(classifier(models, priors=priors, **options), X, U=U)
    for t in range(len(X)):
        likelihoods = np.array([cases.ended(model, X[: t + 1], U).sum() for model in models])
        joint = priors * likelihoods
        assert_close(out["loglik"][t], cases.log(likelihoods))
        assert_close(out["posterior"][t], joint / (joint.sum() or 1))
        assert out["winner"][t] == joint.argmax()
    assert not out.impossible.any()


@pytest.mark.parametrize("seed", range(6))
def test_equals_enumeration(seed):
    assert_equals_enumeration(mixed(seed), PRIORS, X, domain=("linear", "log")[seed % 2])


@pytest.mark.parametrize("domain", ["linear", "log"])
def test_endprob_weights_the_last_state_and_early_frames_are_not_impossible(domain):
    models = [cases.word(seed, 3, symbols=4, endprob=[0, 0, 0.2 + seed / 2]) for seed in range(2)]
    assert_equals_enumeration(models, np.array([0.5, 0.5]), X, domain=domain)


@pytest.mark.parametrize("shared", [False, True])
def test_gaussian_words_equal_enumeration(shared):
    models = [cases.word(n, 2 + n, emission=cases.gaussian(n, 2 + n, 1 + n, shared)) for n in range(2)]
    assert_equals_enumeration(models, np.array([0.9, 0.1]), models[1].sample(4)[0])


@pytest.mark.parametrize("domain", ["linear", "log"])
def test_forgetting_normalises_over_all_models_then_adds_epsilon(domain):
    models, epsilon = mixed(1), 0.01
    out = run(classifier(ModelSet(models, PRIORS), forgetting=epsilon, domain=domain), X, U=U)
    assert list(out) == ["posterior", "winner"]
    alphas = None
    for t, (x, u) in enumerate(zip(X, U, strict=True)):
        if alphas is None:
            priors = [p * cases.first_state(m, u) for p, m in zip(PRIORS, models, strict=True)]
        else:
            priors = [alpha @ cases.moves(m, u) for alpha, m in zip(alphas, models, strict=True)]
        alphas = [prior * cases.emits(m, x, u) for prior, m in zip(priors, models, strict=True)]
        alphas = [alpha / sum(map(np.sum, alphas)) + epsilon for alpha in alphas]
        masses = np.array([alpha.sum() for alpha in alphas])
        assert_close(out["posterior"][t], masses / masses.sum())
        assert out["winner"][t] == masses.argmax()


def coins(**second):
    heads, tails = Discrete([[0.9, 0.1, 0]]), Discrete([second.get("row", [0.1, 0.9, 0])])
    return [HMM("heads", [1], [[1]], heads), HMM("tails", [1], [[1]], tails)]


@pytest.mark.parametrize("domain", ["linear", "log"])
def test_forgetting_recovers_from_an_impossible_frame(domain):
    out = run(classifier(coins(), forgetting=1e-4, domain=domain), [0, 2, 1])
    assert_close(out["posterior"][1:, 1], [0.5, 0.9001 / 1.0002])


@pytest.mark.parametrize("domain", ["auto", "log"])
def test_a_model_ten_thousand_nats_behind_regains_the_lead(domain):
    out = run(classifier(coins(), domain=domain), np.repeat([0, 1], [5000, 5003]))
    assert out["loglik"][4999] @ [1, -1] > 10_000
    assert out["winner"][[9998, 10_000]].tolist() == [0, 1]
    assert out["posterior"][-1, 1] == pytest.approx(729 / 730, abs=1e-8)


def test_a_model_that_is_ruled_out_leaves_the_others_running():
    out = run(classifier(coins(row=[0, 0.5, 0.5])), [1, 0, 1])
    assert out["posterior"][1:].tolist() == [[1, 0], [1, 0]]
    assert not out.impossible.any()


def test_vowels_are_followed_through_switches(data):
    one, two = (np.loadtxt(data / f"vowels/{name}-test.txt") for name in ("one", "two"))
    net = classifier(hwsim.load(data / "vowels/one-two.json"), forgetting=1e-4)
    out, truth = run(net, np.concatenate([one, two, one, two])), np.repeat([0, 1, 0, 1], 180)
    assert (out["winner"] == truth).mean() > 0.97
    assert (out["posterior"][np.arange(720), truth].reshape(4, 180)[:, :33].max(axis=1) > 0.99).all()


def test_the_posterior_needs_no_running_total():
    net = prune(classifier(mixed(0)), ["posterior", "winner"])
    assert not any(isinstance(unit, Total) for unit in net.units)


def test_only_words_without_forgetting_decide_at_the_end():
    words = [cases.word(0), cases.word(1)]
    assert classifier(words).decision.at_end
    assert classifier(words).decision.labels == ("word0", "word1")
    assert not classifier(words, forgetting=1e-3).decision.at_end
    assert not classifier([words[0], cases.random_hmm(0)]).decision.at_end
