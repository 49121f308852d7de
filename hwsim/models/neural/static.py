"""The static nets of Lippmann's sections 4 and 5. Each frame is a pattern of its own."""

from __future__ import annotations

import math
import warnings
from typing import Any

import autograd.numpy as anp
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor

from hwsim.errors import InputError
from hwsim.models.neural.descent import dense, descend
from hwsim.models.neural.examples import Examples
from hwsim.models.neural.layers import Apply, Dense, Kernels, Largest, Layer, nearness
from hwsim.models.rules import Floats, Integers
from hwsim.progress import task
from hwsim.speech.quantisers import cell_sums, fit_codebook

#: Up to this many patterns, a quasi-Newton method over all of them beats stochastic steps.
_FULL_BATCH_PATTERNS = 5000
#: Maps and least squares gain little from more patterns than this.
_MOST_PATTERNS = 20_000


def _sample(examples: Examples, rng: np.random.Generator) -> tuple[Floats, Integers]:
    """At most `_MOST_PATTERNS` frames and their classes, and also one of each class, however rare."""
    targets = examples.frame_targets
    one_of_each = np.unique(targets, return_index=True)[1]
    rows = np.union1d(rng.permutation(len(targets))[:_MOST_PATTERNS], one_of_each)
    return examples.X[rows], targets[rows]


def fit_quietly(estimator: Any, X: Floats, y: Any) -> Any:
    """Stopping after the passes asked for is the plan, so it is nothing to warn of."""
    with task("Training"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(X, y)
    return estimator


def per_class(weights: Floats, bias: Floats) -> Dense:
    """A score for each class. For two classes, scikit-learn gives only the log odds of the second."""
    if len(bias) == 1:
        return Dense(np.vstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2)
    return Dense(weights, bias)


def _solver(patterns: int, epochs: int, rng: np.random.Generator) -> dict[str, Any]:
    seed = {"random_state": rng.integers(2**31)}
    if patterns <= _FULL_BATCH_PATTERNS:
        return {"solver": "lbfgs", "max_iter": 20 * epochs, **seed}
    return {"solver": "adam", "max_iter": epochs, "learning_rate_init": 3e-3, "batch_size": 256, **seed}


def fit_perceptron(
    X: Floats, targets: Integers, nodes: int, epochs: int, rng: np.random.Generator
) -> tuple[Dense, Apply, Dense]:
    """One hidden layer. The outputs are log posteriors, but for a term that all share."""
    solver = _solver(len(X), epochs, rng)
    penalty = 0.3 if solver["solver"] == "lbfgs" else 0.01
    net = fit_quietly(MLPClassifier((nodes,), activation="tanh", alpha=penalty, **solver), X, targets)
    hidden, output = zip((weights.T for weights in net.coefs_), net.intercepts_, strict=True)
    return Dense(*hidden), Apply("tanh"), per_class(*output)


def perceptron(
    examples: Examples, rng: np.random.Generator, nodes: int = 50, iterations: int = 15
) -> list[Layer]:
    """Figure 2."""
    return [*fit_perceptron(examples.X, examples.frame_targets, nodes, iterations, rng)]


def autoassociative(
    examples: Examples, rng: np.random.Generator, nodes: int | None = None, iterations: int = 15
) -> list[Layer]:
    """Section 4: a perceptron that rebuilds its input through a few hidden nodes, by default a third as many.

    The nodes are linear, because bending them cannot beat principal components (Bourlard and Kamp).
    """
    X, nodes = examples.X, nodes or max(1, examples.features // 3)
    if nodes >= examples.features:
        raise InputError(f"nodes is {nodes}; to compress {examples.features} features it must be fewer")
    settings = _solver(len(X), iterations, rng)
    net = fit_quietly(MLPRegressor(hidden_layer_sizes=(nodes,), activation="identity", **settings), X, X)
    return [Dense(weights.T, bias) for weights, bias in zip(net.coefs_, net.intercepts_, strict=True)]


def _self_organise(X: Floats, nodes: int, iterations: int) -> Floats:
    """Kohonen's batch rule on the squarest grid of `nodes`, row by row, from the first two principal axes."""
    rows = max(r for r in range(1, math.isqrt(nodes) + 1) if nodes % r == 0)
    grid = np.indices((rows, nodes // rows)).reshape(2, -1).T
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(X.T, bias=True)))
    plane = (axes * np.sqrt(np.abs(variances))).T[[max(len(axes) - 2, 0), -1]]
    codewords = X.mean(axis=0) + (grid - grid.mean(axis=0)) / np.maximum(grid.std(axis=0), 1) @ plane
    apart = cdist(grid, grid, "sqeuclidean")
    for radius in np.geomspace(max(nodes / rows / 3, 0.5), 0.5, iterations):
        won = cdist(X, codewords, "sqeuclidean").argmin(axis=1)
        pull = np.exp(-apart / (2 * radius**2)) + 1e-12
        codewords = pull @ cell_sums(X, won, nodes) / (pull @ np.bincount(won, minlength=nodes))[:, None]
    return codewords


def feature_map(
    examples: Examples, rng: np.random.Generator, nodes: int = 64, iterations: int = 30
) -> list[Layer]:
    """Section 4: a vector quantiser whose neighbouring nodes stand for neighbouring patterns."""
    return [Dense(*nearness(_self_organise(_sample(examples, rng)[0], nodes, iterations)))]


def _spacing(X: Floats, centres: Floats) -> float:
    """The typical distance from a pattern to its second nearest centre; the nearest may be the pattern itself."""
    distances = np.sort(cdist(X, centres), axis=1)[:, :2]
    return max(float(np.sqrt((distances[:, -1] ** 2).mean())), 1e-3)


def _least_squares(outputs: Floats, targets: Integers, classes: int, penalty: float) -> Dense:
    """Where the LMS rule ends up: outputs as near as can be to 1 for the right class, and 0 for the others."""
    fitted = Ridge(penalty).fit(outputs, np.eye(classes)[targets])
    return Dense(fitted.coef_, fitted.intercept_)


def map_classifier(
    examples: Examples, rng: np.random.Generator, nodes: int = 64, iterations: int = 30
) -> list[Layer]:
    """Figure 3. The map's nodes compete through a soft max, so that the scores never jump."""
    X, targets = _sample(examples, rng)
    codewords = _self_organise(X, nodes, iterations)
    near = Dense(*nearness(codewords, min(examples.features, 4) / 2 / _spacing(X, codewords) ** 2))
    shares = softmax(X @ near.weights.T + near.bias, axis=1)
    return [near, Apply("softmax"), _least_squares(shares, targets, examples.classes, 0.1)]


def rbf(examples: Examples, rng: np.random.Generator, nodes: int = 40) -> list[Layer]:
    """Section 5.2: radial basis functions at the centres that k-means finds, and output weights by least squares."""
    X, targets = _sample(examples, rng)
    centres = fit_codebook(X, nodes, int(rng.integers(2**31)))
    kernels = Kernels(centres, _spacing(X, centres))
    outputs = np.exp(-cdist(X, centres, "sqeuclidean") / (2 * kernels.width**2))
    return [kernels, _least_squares(outputs, targets, examples.classes, 0.1)]


def learn_codewords(
    examples: Examples, each: int, gain: float, rng: np.random.Generator, **descent: Any
) -> Floats:
    """`each` codewords for each class in turn: k-means, and then learning vector quantisation.

    The gradient is LVQ2's rule with a soft window, whose narrowness is `gain`. Where a pattern is in doubt,
    its own class's nearest codeword moves towards it, and the rivals' move away.
    """
    targets, seed = examples.frame_targets, int(rng.integers(2**31))
    found = [fit_codebook(examples.X[targets == k], each, seed) for k in range(examples.classes)]
    start = np.vstack([own[np.arange(each) % len(own)] for own in found])  # a small class repeats some

    def scores(p: list[Any], x: Any) -> Any:
        near = dense(x, *nearness(p[0], gain))
        return anp.max(anp.reshape(near, (*x.shape[:2], examples.classes, each)), axis=3)

    return descend(scores, [start], examples, rng, rate=0.01, **descent)[0]


def lvq(examples: Examples, rng: np.random.Generator, nodes: int = 2, iterations: int = 15) -> list[Layer]:
    """Kohonen's classifier, with `nodes` codewords a class. The nearest one wins."""
    X, targets = _sample(examples, rng)
    centres = np.array([X[targets == k].mean(axis=0) for k in range(examples.classes)])
    gain = 4 / max(float(((X - centres[targets]) ** 2).mean()), 1e-3)
    patterns = Examples(X, np.ones_like(targets), targets, examples.classes)
    codewords = learn_codewords(patterns, nodes, gain, rng, epochs=iterations)
    return [Dense(*nearness(codewords, gain)), Largest(nodes)]
