"""The neural nets' trainers."""

from dataclasses import replace

import numpy as np
import pytest
from autograd.test_util import check_grads
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import hwsim
from hwsim.errors import InputError
from hwsim.io.modelfile import net_entry
from hwsim.models import neural
from hwsim.models.neural import layers as L
from hwsim.models.neural.descent import window
from tests.small_nets import OVER_TIME, STATIC, clouds, data_for, sweeps, trained

CLASSIFIERS = [kind for kind in neural.KINDS if kind not in ("autoassociative", "feature-map")]


def run(net, X, lengths=None):
    return hwsim.simulator(hwsim.networks.build(net)).run(X, lengths)


def accuracy(net, X, lengths, labels):
    return np.mean(np.array(net.labels)[run(net, X, lengths)["winner"][np.cumsum(lengths) - 1]] == labels)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_each_kind_learns_and_generalises(kind):
    assert accuracy(trained(kind), *data_for(kind, 100, 1)) >= 0.95


@pytest.mark.parametrize("kind", neural.KINDS)
def test_the_same_seed_gives_the_same_bits(kind):
    again = neural.train(*data_for(kind, 90, 0), kind, **(STATIC | OVER_TIME)[kind])
    assert net_entry(again) == net_entry(trained(kind))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_one_short_example_a_class_and_a_constant_feature_are_enough(kind):
    X, lengths, labels = np.array([[0, 1, 7], [0.1, 1.1, 7], [3, -2, 7]]), [2, 1], ["x", "y"]
    options = {"iterations": 3} if kind in ("time-delay", "recurrent", "time-delay-lvq") else {}
    assert accuracy(neural.train(X, lengths, labels, kind, **options), X, lengths, labels) == 1


def test_the_autoassociative_net_finds_the_principal_components():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6)) * [9, 5, 2, 1, 1, 0.5] @ rng.normal(size=(6, 6)) + 30
    found, pca = run(neural.train(X, kind="autoassociative"), X), PCA(2).fit(X)
    least = ((pca.inverse_transform(pca.transform(X)) - X) ** 2).mean()
    assert found["code"].shape == (400, 2)
    assert least <= ((found["reconstruction"] - X) ** 2).mean() < 1.01 * least


def test_neighbours_on_the_feature_map_are_neighbours_in_the_data():
    X = np.random.default_rng(0).uniform(size=(2000, 2)) @ [[1, 0.2], [0, 1]]
    winner = run(neural.train(X, kind="feature-map", nodes=25), X)["winner"]
    centres = np.array([X[winner == node].mean(axis=0) for node in range(25)])
    grid = np.indices((5, 5)).reshape(2, -1).T
    assert np.corrcoef(cdist(centres, centres).ravel(), cdist(grid, grid).ravel())[0, 1] > 0.95
    assert np.sqrt(((X - centres[winner]) ** 2).sum(axis=1).mean()) < 0.09  # an even 5 x 5 grid gives 0.082


def test_the_delay_line_has_the_right_gradient():
    np.random.seed(0)
    check_grads(lambda x: window(x, (0, 2, 9)), modes=["rev"], order=1)(np.random.randn(5, 2, 3))


def test_labels_without_lengths_are_one_a_row():
    X, _, labels = clouds(90, 0)
    assert net_entry(neural.train(X, None, labels, "rbf", nodes=3)) == net_entry(trained("rbf"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "boltzmann"}, "must be one of perceptron"),
        ({"labels": None}, "the data has no labels"),
        ({"labels": ["a"] * 4}, "only the label 'a'"),
        ({"labels": ["a", "b"]}, "2 labels for 4 sequences"),
        ({"states": 3}, "kind 'perceptron' has no option 'states'"),
        ({"nodes": 0}, "nodes is 0"),
        ({"nodes": 10**6}, "more than the limit"),
        ({"kind": "dtw", "nodes": 1000, "states": 60}, "nodes times states times labels"),
        ({"kind": "autoassociative", "nodes": 2}, "must be fewer"),
        ({"X": np.arange(4), "lengths": [1] * 4}, "column of symbols"),
        ({"X": np.ones((4, 2)), "lengths": [1] * 4}, "nothing to learn"),
    ],
)
def test_bad_training_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        neural.train(**dict(zip(["X", "lengths", "labels"], sweeps(4, 0), strict=True)) | change)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "no layers"),
        ([L.Dense(np.ones((3, 4)), np.ones(3))], "layer 0: it takes 4 values, but is given 2"),
        ([L.Largest(3)], "2 values do not make groups of 3"),
        ([L.Integrate(), L.Apply("tanh")], "must be the last layer"),
        ([L.Apply("tanh")], "gives 2 values, but there are 3 labels"),
    ],
)
def test_layers_that_do_not_fit_are_named(layers, message):
    with pytest.raises(InputError, match=message):
        replace(trained("rbf"), layers=layers)
