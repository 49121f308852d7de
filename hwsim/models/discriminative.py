"""After EM, move word models' Gaussians so that the right word's Viterbi score leads by a margin.

EM fits each word alone. This criterion (boosted maximum mutual information, on best paths) looks at the
decision itself, and buys with one Gaussian per state an accuracy that EM reaches only with many.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from hwsim.executor import in_parallel
from hwsim.models.backward_forward import added
from hwsim.models.em_gaussian import blocks, coefficients, mixtures_of
from hwsim.models.hmm import HMM, Gaussian
from hwsim.models.rules import Floats, Integers

EVALUATIONS = 25
# Scores are compared in nats per frame, so that long and short words count alike.
_MARGIN = 5.0
_SHARPNESS = 0.5
#: The pull back to the EM estimates: of a mean, in standard deviations, and of a log variance.
_STIFFNESS = 0.2, 0.4


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _loss_and_sums(
    scores: Any, stay: Any, advance: Any, frames: Any, lengths: Any, words: Any, sums: Any
) -> float:
    """The loss for `scores` [frames, mixtures, states, models]; its slope by them, times the frames, joins `sums`."""
    _, mixtures, states, models = scores.shape
    longest = 0
    for length in lengths:
        longest = max(longest, length)
    # The models lie along the last axis, so that the trellis runs as vector code.
    advanced, best = np.zeros((longest, states, models), np.bool_), np.empty((states, models))
    emitted, odds, ends = np.empty(models), np.empty(models), np.empty(models, np.int64)
    loss, first = 0.0, 0
    for sequence in range(len(lengths)):
        length, word = lengths[sequence], words[sequence]
        for t in range(length):
            for state in range(states - 1, -1, -1):
                for model in range(models):
                    emitted[model] = scores[first + t, 0, state, model]
                for mixture in range(1, mixtures):
                    for model in range(models):
                        emitted[model] = max(emitted[model], scores[first + t, mixture, state, model])
                for model in range(models):
                    if t == 0:
                        best[state, model] = emitted[model] if state == 0 else -np.inf
                    else:
                        stayed = best[state, model] + stay[state, model]
                        moved = best[max(state - 1, 0), model] + advance[state, model]
                        advanced[t, state, model] = moved > stayed
                        best[state, model] = max(stayed, moved) + emitted[model]
        top, total = -np.inf, 0.0
        for model in range(models):
            ends[model] = 0
            for state in range(states):
                if best[state, model] > best[ends[model], model]:
                    ends[model] = state
            odds[model] = _SHARPNESS * (best[ends[model], model] / length - _MARGIN * (model == word))
            top = max(top, odds[model])
        for model in range(models):
            total += np.exp(odds[model] - top)
        loss += top + np.log(total) - odds[word]
        for model in range(models):
            blame, state = np.exp(odds[model] - top) / total - (model == word), ends[model]
            if abs(blame) < 1e-4:
                continue
            slope = blame * _SHARPNESS / length
            for t in range(length - 1, -1, -1):
                chosen = 0
                for mixture in range(1, mixtures):
                    if scores[first + t, mixture, state, model] > scores[first + t, chosen, state, model]:
                        chosen = mixture
                for moment in range(frames.shape[1]):
                    sums[chosen, state, model, moment] += slope * frames[first + t, moment]
                state -= advanced[t, state, model]
        first += length
    return loss


def boosted_mmi(
    models: Sequence[HMM],
    X: Floats,
    lengths: Integers,
    words: Integers,
    least_variance: Floats,
    shared: bool,
    advance: Callable[[float], None],
) -> list[HMM]:
    """Refine left-to-right models of one size; `words` gives each sequence's model. A shared variance stays."""
    from scipy.optimize import minimize

    # Axes: [mixtures, states, models, features].
    means, variances, weights = (
        np.stack([getattr(mixtures_of(model), part) for model in models]).swapaxes(0, 2)
        for part in ("means", "variances", "weights")
    )
    spread, features = np.sqrt(variances), means.shape[-1]
    with np.errstate(divide="ignore"):
        stay = np.log(np.column_stack([np.diag(model.transmat) for model in models]))
        move = np.log(np.column_stack([np.append(0, np.diag(model.transmat, 1)) for model in models]))
    pieces = blocks(X, lengths, weights.size // 4)
    owners = np.split(words, np.cumsum([len(own) for _, own in pieces])[:-1])
    stiffness = np.repeat(_STIFFNESS, means.size)

    def moved(change: Floats) -> tuple[Floats, Floats]:
        shift, stretch = change.reshape(2, *means.shape)
        return means + shift * spread, np.maximum(variances * np.exp(np.minimum(stretch, 10)), least_variance)

    def objective(change: Floats) -> tuple[float, Floats]:
        mean, variance = moved(change)
        linear = coefficients(mean, variance, weights)

        def piece(index: int) -> tuple[float, Floats]:
            (frames, own), sums = pieces[index], np.zeros(linear.shape)
            scores = (frames @ linear.reshape(weights.size, -1).T).reshape(-1, *weights.shape)
            return _loss_and_sums(scores, stay, move, frames, own, owners[index], sums), sums

        loss, sums = added(in_parallel(piece, range(len(pieces))))
        first, second, count = np.split(sums, [features, 2 * features], axis=-1)
        by_shift = (first - count * mean) / variance * spread
        by_stretch = 0.5 * ((second - 2 * mean * first + count * mean**2) / variance - count)
        slope = np.concatenate([by_shift, by_stretch * (variance > least_variance) * (not shared)], axis=None)
        advance(1)
        return loss + 0.5 * stiffness @ change**2, slope + stiffness * change

    start = np.zeros(2 * means.size)
    # SciPy brings a BLAS of its own, which may only just have been loaded.
    with threadpool_limits(1):
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxfun": EVALUATIONS - 1})
    parts = (part.swapaxes(0, 2) for part in (*moved(found.x), weights))
    return [replace(model, emission=Gaussian(*own)) for model, *own in zip(models, *parts, strict=True)]
