"""The hybrids of Lippmann's section 7.1: perceptrons and templates around the Viterbi net."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from hwsim.models import train
from hwsim.models.neural.examples import Examples
from hwsim.models.neural.layers import Align, Closeness, Dense, Largest, Layer, Window, nearness
from hwsim.models.neural.static import fit_perceptron, fit_quietly, per_class
from hwsim.models.rules import Floats, Integers
from hwsim.netlist.batch import frame_numbers
from hwsim.speech.quantisers import cell_sums, fit_codebook, nearest

CONTEXT_LAGS = (0, 3, 6)


def _free_moves(states: int, stride: int) -> Floats:
    """Stay, or go on by up to `stride` states, all at no cost."""
    return np.triu(np.tri(states, k=stride))


def _best_paths(scores: Floats, lengths: Integers, moves: Floats) -> tuple[Floats, Integers]:
    """For one left-to-right chain: each sequence's best score, and each frame's state on that path."""
    states, starts = len(moves), np.cumsum(lengths) - lengths
    steps = [k for k in range(states) if np.diagonal(moves, k).any()]
    with np.errstate(divide="ignore"):
        costs = [np.log(np.diagonal(moves, k)) for k in steps]
    best = np.where(np.arange(states) == 0, scores[starts], -np.inf)
    taken = np.zeros(scores.shape, np.int64)
    for t in range(1, lengths.max()):
        going = np.flatnonzero(lengths > t)
        ways = np.full((len(steps), len(going), states), -np.inf)
        for way, k, cost in zip(ways, steps, costs, strict=True):
            way[:, k:] = best[going, : states - k] + cost
        taken[starts[going] + t] = np.array(steps)[ways.argmax(axis=0)]
        best[going] = ways.max(axis=0) + scores[starts[going] + t]
    state, path = best.argmax(axis=1), np.zeros(len(scores), np.int64)
    for t in reversed(range(lengths.max())):
        going = np.flatnonzero(lengths > t)
        path[starts[going] + t] = state[going]
        state[going] -= taken[starts[going] + t, state[going]]
    return best.max(axis=1), path


def _means(X: Floats, owners: Integers, fallback: Floats) -> Floats:
    """The mean of each owner's rows; one with no rows keeps its row of `fallback`."""
    counts = np.bincount(owners, minlength=len(fallback))[:, None]
    return np.where(counts > 0, cell_sums(X, owners, len(fallback)) / np.maximum(counts, 1), fallback)


def _templates(word: Examples, count: int, moves: Floats, rounds: int, seed: int) -> tuple[Floats, Integers]:
    """k-means under time warping: templates [count · states, features], and each frame's row among them."""
    X, lengths, states = word.X, word.lengths, len(moves)
    sequence = np.repeat(np.arange(len(lengths)), lengths)
    place = frame_numbers(lengths) * states // lengths[sequence]
    shapes = _means(X, sequence * states + place, np.tile(X.mean(axis=0), (len(lengths) * states, 1)))
    shapes = shapes.reshape(len(lengths), -1)
    owner = nearest(fit_codebook(shapes, count, seed), shapes)
    rows = owner[sequence] * states + place
    templates = np.tile(shapes.mean(axis=0).reshape(states, -1), (count, 1))
    for _ in range(rounds):
        templates = _means(X, rows, templates)
        weights, bias = nearness(templates)
        found = [_best_paths(own, lengths, moves) for own in np.hsplit(X @ weights.T + bias, count)]
        owner = np.argmax([score for score, _ in found], axis=0)[sequence]
        rows = owner * states + np.array([path for _, path in found])[owner, np.arange(len(X))]
    return _means(X, rows, templates), rows


def dtw(
    examples: Examples, rng: np.random.Generator, nodes: int = 2, states: int = 10, iterations: int = 4
) -> list[Layer]:
    """Time warping to `nodes` templates a word, of `states` frames: each the average of the nearest recordings."""
    moves, seed = _free_moves(states, 2), int(rng.integers(2**31))
    words = [examples.only(examples.targets == k) for k in range(examples.classes)]
    templates = np.vstack([_templates(word, nodes, moves, iterations, seed)[0] for word in words])
    chains = np.tile(moves, (examples.classes * nodes, 1, 1))
    return [Dense(*nearness(templates)), Align(chains), Largest(nodes)]


def hybrid(
    examples: Examples, rng: np.random.Generator, nodes: int = 40, states: int = 5, iterations: int = 15
) -> list[Layer]:
    """Figure 6: a perceptron over a window of frames scores each state of each word.

    Time warping says which state each training frame belongs to. A posterior over its state's share
    of the frames is a likelihood, but for a factor that all states have in common.
    """
    moves, targets = _free_moves(states, 1), np.zeros(len(examples.X), np.int64)
    for k in range(examples.classes):
        rows = _templates(examples.only(examples.targets == k), 1, moves, 3, 0)[1]
        targets[examples.frame_targets == k] = k * states + rows
    taps = Window.over(examples.features, CONTEXT_LAGS)
    X: Any = examples.through(taps).X.astype(np.float32)
    X += 0.3 * rng.standard_normal(X.shape, np.float32)
    hidden, squash, output = fit_perceptron(X, targets, nodes, iterations, rng)
    # A state that no frame reached scores as the one before it.
    used, counts = np.unique(targets, return_counts=True)
    own = np.searchsorted(used, np.arange(examples.classes * states), side="right") - 1
    emission = Dense(output.weights[own], (output.bias - np.log(counts / counts.mean()))[own])
    return [taps, hidden, squash, emission, Align(np.tile(moves, (examples.classes, 1, 1)))]


def _viterbi_net(examples: Examples, states: int, seed: int) -> tuple[Dense, Align]:
    """Word models whose Gaussians share one variance, so that a sum unit scores each state (section 7.2)."""
    models: Any = train(
        examples.X, examples.lengths, examples.targets, "gaussian",
        states=states, seed=seed, shared_variance=True, discriminative=False,
    )  # fmt: skip
    emissions = [model.emission for model in models]
    spread = np.sqrt(emissions[0].variances[0, 0])
    weights, bias = nearness(np.vstack([e.means[:, 0] for e in emissions]) / spread)
    return Dense(weights / spread, bias), Align(np.array([model.transmat for model in models]))


def second_stage(examples: Examples, rng: np.random.Generator, states: int = 8) -> list[Layer]:
    """Huang and Lippmann's single-layer perceptron, which learns from the Viterbi net's confusions."""
    emission, align = _viterbi_net(examples, states, int(rng.integers(2**31)))
    scores = np.hsplit(examples.X @ emission.weights.T + emission.bias, examples.classes)
    final = np.transpose(
        [_best_paths(own, examples.lengths, moves)[0] for own, moves in zip(scores, align.moves, strict=True)]
    )
    behind = final.max(axis=1, keepdims=True) - final
    nats = 2.0 ** int(np.log2(max(np.median(behind.max(axis=1)), 1)))  # a shift, in hardware
    close = np.maximum(1 - behind / nats, 0)
    fitted = fit_quietly(LogisticRegression(C=30, max_iter=300), close, examples.targets)
    return [emission, align, Closeness(nats), per_class(fitted.coef_, fitted.intercept_)]
