import numpy as np
import pytest
from hmmlearn import hmm
from scipy.stats import norm

from hwsim.errors import InputError
from hwsim.models import HMM, Discrete, Gaussian, from_hmmlearn
from tests.models.oracles import joint_values, local_product, random_srn, ring

TANGLED = [
    ("x1", 3, "x0 u1"),
    ("u0", 2, ""),
    ("y0", 2, "x1 u0 x0"),
    ("x0", 2, "u0 x1 x0"),
    ("u1", 3, ""),
    ("y1", 3, ""),
]


def test_the_matrices_are_the_products_of_the_local_tables():
    model = random_srn(TANGLED, 0)
    assert (model.input_symbols, model.states, model.symbols) == (6, 6, 6)
    inputs, states, symbols = map(joint_values, (model.inputs, model.hidden, model.outputs))
    moves = [[[local_product(model.hidden, u | z, x) for x in states] for z in states] for u in inputs]
    emits = [[[local_product(model.outputs, u | x, y) for y in symbols] for x in states] for u in inputs]
    np.testing.assert_allclose(model.transition_matrices(), moves, rtol=1e-14)
    np.testing.assert_allclose(model.emission_matrices(), emits, rtol=1e-14)


def test_a_large_network_samples_but_refuses_its_dense_matrix():
    model = random_srn(ring(14), 0)
    assert model.sample(5)[0].shape == (5, 1)
    with pytest.raises(InputError, match="dense transition"):
        model.transition_matrices()


def assert_drawn_from(table, *indices):
    counts = np.zeros(table.shape)
    np.add.at(counts, indices, 1)
    expected = table * counts.sum(axis=-1, keepdims=True)
    assert np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + (table > 0))


def test_srn_samples_follow_the_matrices():
    model = random_srn(TANGLED, 1)
    columns = np.random.default_rng(0).integers([2, 3], size=(20_000, 2))
    U = columns @ [3, 1]
    X, states = model.sample(len(U), seed=3, U=columns)
    assert_drawn_from(model.transition_matrices(), U[1:], states[:-1], states[1:])
    assert_drawn_from(model.emission_matrices(), U, states, X[:, 0])
    np.testing.assert_array_equal(model.sample(len(U), seed=3, U=U)[0], X)
    with pytest.raises(InputError, match="needs U"):
        model.sample(5)


def test_hmm_samples_follow_the_parameters():
    model = HMM("m", [0, 1], [[0.9, 0.1], [0.3, 0.7]], Discrete([[0.2, 0.8, 0], [0, 0.4, 0.6]]))
    X, states = model.sample(20_000, seed=1)
    assert states[0] == 1
    assert_drawn_from(model.transmat, states[:-1], states[1:])
    assert_drawn_from(model.emission.probabilities, states, X[:, 0])
    assert not np.array_equal(X, model.sample(20_000, seed=2)[0])
    X, _ = HMM("g", [1], [[1]], Gaussian([[[-50], [10]]], [[[1], [4]]], [[0.25, 0.75]])).sample(20_000)
    assert [np.mean(X > -20), X[X > -20].mean(), X[X > -20].var()] == pytest.approx([0.75, 10, 4], rel=0.04)


def first_frame_loglik(model, x):
    mixture = model.emission
    densities = norm.pdf(x, mixture.means, np.sqrt(mixture.variances)).prod(axis=-1)
    return np.log(model.startprob @ (mixture.weights * densities).sum(axis=-1))


@pytest.mark.parametrize("mixtures", [None, 2])
@pytest.mark.parametrize("kind", ["diag", "spherical", "full", "tied"])
def test_every_diagonal_layout_converts_even_when_all_sizes_are_equal(kind, mixtures):
    rng, leading = np.random.default_rng(0), (2, 2) if mixtures else (2,)
    source = hmm.GMMHMM(2, mixtures, covariance_type=kind) if mixtures else hmm.GaussianHMM(2, kind)
    source.startprob_, source.transmat_ = np.array([0.3, 0.7]), np.full((2, 2), 0.5)
    source.means_, variances = rng.normal(size=(*leading, 2)), rng.uniform(0.5, 2, (*leading, 2))
    matrices = variances[..., None] * np.eye(2)
    layouts = {
        "diag": variances,
        "spherical": variances[..., 0],
        "full": matrices,
        "tied": matrices[..., 0, :, :],
    }
    source.covars_ = layouts[kind]
    if mixtures:
        source.weights_ = np.array([[0.2, 0.8], [0.6, 0.4]])
    (model,) = from_hmmlearn(source)
    assert first_frame_loglik(model, [0.4, -1]) == pytest.approx(source.score([[0.4, -1]]), rel=1e-12)


@pytest.mark.parametrize("features", [1, 2, 3])
def test_fitted_spherical_models_convert(features):
    X = np.random.default_rng(0).normal(size=(40, features))
    source = hmm.GaussianHMM(2, "spherical", n_iter=2, random_state=0).fit(X)
    assert first_frame_loglik(from_hmmlearn(source)[0], X[0]) == pytest.approx(source.score(X[:1]), rel=1e-12)


def test_names_and_refusals():
    rng = np.random.default_rng(0)
    source = hmm.CategoricalHMM(2, n_iter=1, random_state=0).fit(rng.integers(3, size=(30, 1)))
    assert from_hmmlearn([source, source]).names == ("0", "1")
    assert from_hmmlearn({"yes": source}).names == ("yes",)
    np.testing.assert_array_equal(
        from_hmmlearn(source, ["a"])[0].emission.probabilities, source.emissionprob_
    )
    correlated = hmm.GaussianHMM(2, "full", n_iter=1, random_state=0).fit(rng.normal(size=(30, 2)))
    for wrong, complaint in (
        (correlated, "only diagonal"),
        (hmm.PoissonHMM(), "PoissonHMM"),
        (hmm.GMMHMM(), "fit it"),
    ):
        with pytest.raises(InputError, match=complaint):
            from_hmmlearn(wrong)
