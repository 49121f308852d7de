"""EM for HMMs with Gaussian mixtures. All models step together, because they may share one variance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from hwsim.executor import in_parallel
from hwsim.models.backward_forward import added, expected_counts, floored, matrix_graph
from hwsim.models.hmm import HMM, Gaussian
from hwsim.models.rules import Floats, Integers

#: No component counts as more than this many nats behind a frame's best, so that no frame underflows.
_DEPTH = 300.0
_BLOCK_VALUES = 2**18

#: Whole sequences: the `moments` of their frames, and their lengths.
Block = tuple[Floats, Integers]


def moments(X: Floats) -> Floats:
    """[x, x², 1]. A Gaussian's log density is linear in these, and its estimates need only their sums."""
    return np.hstack([X, X * X, np.ones((len(X), 1))])


def coefficients(means: Floats, variances: Floats, weights: Floats) -> Floats:
    """[..., moments]: each weighted component's log density, as weights on the `moments`."""
    with np.errstate(divide="ignore"):
        constant = np.log(weights) - 0.5 * (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=-1)
    return np.concatenate([means / variances, -0.5 / variances, constant[..., None]], axis=-1)


def blocks(X: Floats, lengths: Integers, components: int) -> list[Block]:
    """Pieces whose scores fit in a cache. They depend on the data alone, so sums are the same on any machine."""
    edges = np.concatenate([[0], np.cumsum(lengths)])
    marks = np.linspace(0, len(X), len(X) * components // _BLOCK_VALUES + 2)
    cuts = np.unique(np.searchsorted(edges, marks))
    return [(moments(X[edges[first] : edges[end]]), lengths[first:end]) for first, end in pairwise(cuts)]


def mixtures_of(model: HMM) -> Gaussian:
    assert isinstance(model.emission, Gaussian)
    return model.emission


def _expect(model: HMM, block: Block, end_pull: float) -> tuple[float, Floats, Floats, Floats]:
    """The log likelihood, the counts of starts and transitions, and the sums [states, mixtures, moments]."""
    frames, lengths = block
    emission = mixtures_of(model)
    weights = coefficients(emission.means, emission.variances, emission.weights).transpose(1, 0, 2)
    scores = frames @ weights.reshape(-1, frames.shape[1]).T
    best = scores.max(axis=1, keepdims=True)
    scores -= best
    np.exp(np.maximum(scores, -_DEPTH, out=scores), out=scores)
    shares = scores.reshape(len(frames), -1, model.states)
    totals = shares.sum(axis=1)
    likelihoods = totals.copy()
    likelihoods[np.cumsum(lengths) - 1] *= np.exp(-np.minimum(end_pull * np.arange(model.states)[::-1], 200))
    graph, moves = matrix_graph(model.transmat > 0), model.transmat.reshape(1, -1)
    counts = expected_counts(graph, model.startprob, moves, likelihoods, np.arange(len(frames)), lengths)
    shares *= (counts.rows / totals)[:, None]
    sums = (shares.reshape(len(frames), -1).T @ frames).reshape(weights.shape).transpose(1, 0, 2)
    return counts.loglik + best.sum(), counts.start, counts.weights.reshape(model.transmat.shape), sums


def estimate(sums: Sequence[Floats], floor: float, least_variance: Floats, shared: bool) -> list[Gaussian]:
    """Each model's mixtures, from its sums [states, mixtures, moments] of centred features."""
    stacked, features = np.stack(sums), len(least_variance)
    weights = floored(stacked[..., -1], floor)
    # A component that saw no frame takes the mean and variance of all of its model's frames.
    whole = stacked.sum(axis=(1, 2), keepdims=True)
    filled = np.where(stacked[..., -1:] > 1e-9, stacked, whole)
    means = filled[..., :features] / filled[..., -1:]
    variances = filled[..., features:-1] / filled[..., -1:] - means**2
    if shared:
        variances[:] = (variances * stacked[..., -1:]).sum(axis=(0, 1, 2)) / whole[..., -1].sum()
    return list(map(Gaussian, means, np.maximum(variances, least_variance), weights))


def gaussian_step(
    models: Sequence[HMM],
    data: Sequence[Sequence[Block]],
    floor: float,
    least_variance: Floats,
    shared: bool = False,
    end_pull: float = 0.0,
) -> tuple[float, list[HMM]]:
    """The models' total log likelihood, each on its own data, and the improved models.

    `end_pull` is a penalty, in nats, for each state that a sequence stops short of the last.
    """
    jobs = [(index, block) for index, own in enumerate(data) for block in own]
    results = iter(in_parallel(lambda job: _expect(models[job[0]], job[1], end_pull), jobs))
    totals = [added(islice(results, len(own))) for own in data]
    emissions = estimate([total[3] for total in totals], floor, least_variance, shared)
    improved = []
    for model, (_, start, moves, _), emission in zip(models, totals, emissions, strict=True):
        start, moves = floored(start, floor, model.startprob > 0), floored(moves, floor, model.transmat > 0)
        improved.append(HMM(model.name, start, moves, emission))
    return sum(total[0] for total in totals), improved


def with_one_more_component(model: HMM) -> HMM:
    """Each state's heaviest component, split in two a fifth of a standard deviation to either side."""
    old = mixtures_of(model)
    heaviest = np.arange(old.states), old.weights.argmax(axis=1)
    means, variances, weights = (
        np.concatenate([part, part[heaviest][:, None]], axis=1)
        for part in (old.means, old.variances, old.weights)
    )
    apart = 0.2 * np.sqrt(old.variances[heaviest])
    means[heaviest] += apart
    means[:, -1] -= apart
    weights[heaviest] /= 2
    weights[:, -1] /= 2
    return replace(model, emission=Gaussian(means, variances, weights))
