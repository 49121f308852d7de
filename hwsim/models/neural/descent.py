"""Back-propagation, for the nets that scikit-learn does not have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import grad
from autograd.extend import defvjp, primitive
from autograd.scipy.special import logsumexp

from hwsim.models.neural.examples import Examples
from hwsim.models.rules import Floats
from hwsim.progress import task

#: Small data sets get more passes, so that training takes at least this many steps for each one asked for.
_LEAST_STEPS = 12
_BATCH_FRAMES = 1280
_LONGEST_GRADIENT = 2.0


@primitive
def delayed(x: Any, lag: int) -> Any:
    """Along the first axis, with zeros moving in. A negative lag, which looks ahead, is the transpose."""
    moved, kept = np.zeros_like(x), len(x) - abs(lag)
    if kept > 0:
        moved[max(lag, 0) :][:kept] = x[max(-lag, 0) :][:kept]
    return moved


defvjp(delayed, lambda _, x, lag: lambda g: delayed(g, -lag))


def window(x: Any, lags: Sequence[int]) -> Any:
    """`Window.over` for a batch [time, sequences, features]."""
    return anp.concatenate([delayed(x, lag) for lag in lags], axis=2)


def dense(x: Any, weights: Any, bias: Any) -> Any:
    flat = anp.dot(anp.reshape(x, (-1, x.shape[-1])), weights.T) + bias
    return anp.reshape(flat, (*x.shape[:-1], -1))


def random_layer(nodes: int, inputs: int, rng: np.random.Generator) -> list[Floats]:
    return [rng.normal(0, inputs**-0.5, (nodes, inputs)), np.zeros(nodes)]


def descend(
    frame_scores: Callable[[list[Any], Any], Any],
    start: Sequence[Floats],
    examples: Examples,
    rng: np.random.Generator,
    *,
    epochs: int,
    rate: float,
    noise: float = 0.0,
    decay: float = 0.0,
) -> list[Floats]:
    """Adam on the cross-entropy of each sequence's mean score, with a rate that falls to 0.

    `frame_scores(parameters, frames)` gives [time, sequences, classes]. `noise` is the spread of what is
    added to each frame; half as much again is added to each sequence as a whole, as another microphone would.
    """

    def loss(parameters: list[Any], frames: Any, shares: Any, targets: Any) -> Any:
        scores = anp.sum(frame_scores(parameters, frames) * shares, axis=0)
        return anp.mean(logsumexp(scores, axis=1) - scores[np.arange(len(targets)), targets])

    gradient = grad(loss)
    parameters = [np.array(p, dtype=np.float32) for p in start]
    means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
    size = max(8, round(_BATCH_FRAMES / examples.lengths.mean()))
    batches = -(-len(examples.lengths) // size)
    passes = epochs * -(-_LEAST_STEPS // batches)
    step = 0
    with task("Training", passes) as advance:
        for _ in range(passes):
            for frames, real, targets in examples.batches(size, rng):
                frames = frames.astype(np.float32)
                if noise:
                    frames += noise * rng.standard_normal(frames.shape, np.float32)
                    frames += noise / 2 * rng.standard_normal(frames.shape[1:], np.float32)
                slopes = gradient(parameters, frames, (real / real.sum(axis=0)).astype(np.float32), targets)
                length = np.sqrt(sum(float((g**2).sum()) for g in slopes))
                clip = _LONGEST_GRADIENT / max(length, _LONGEST_GRADIENT)
                step += 1
                now = rate * (1 + np.cos(np.pi * step / (passes * batches + 1))) / 2
                for p, g, mean, square in zip(parameters, slopes, means, squares, strict=True):
                    mean += 0.1 * (clip * g - mean)
                    square += 0.01 * ((clip * g) ** 2 - square)
                    direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
                    p -= now * (direction + decay * p)
            advance(1)
    return [p.astype(np.float64) for p in parameters]
