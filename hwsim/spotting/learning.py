"""Learning a spotter's weights, end to end through its Viterbi net, on the grid that the hardware stores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import grad
from threadpoolctl import threadpool_limits

from hwsim.netlist import bind
from hwsim.netlist.wire import Floats, Ints
from hwsim.networks.filterbank import BANDS, levels
from hwsim.networks.spotter import STRIDE
from hwsim.progress import task
from hwsim.reference import Reference
from hwsim.spotting.kernels import affine, along_time, last_states, ramp, viterbi
from hwsim.spotting.mixing import Mixture, mixture
from hwsim.spotting.takes import Powers, Takes

FRAMES, BLOCKS, TAPS = 3, 3, 8
#: Weights are whole numbers of this step: 4 bits of them, or 6 for the taps. Biases have 8.
WEIGHT_STEP = np.float32(1 / 16)
_MOST_CODES = {"weights": 7, "taps": 31, "bias": 127}
#: Counted from a keyword's end: the steps in which it should peak, and the first and last in which it may.
#: A later peak would tell it better from the start of a longer sound, but could run into the next word.
_WINDOW, _EARLIEST, _LATEST = np.arange(1, 7), -4, 8
#: Added to a keyword's odds, so that a take which is cut short, or in the wrong folder, costs little.
_SPOILT = 0.02
_BATCH_STEPS, _BATCHES_AT_ONCE, _LONGEST_SEGMENT = 1536, 4, 48
_MATRIX_RATE, _RATE, _DECAY, _LONGEST_GRADIENT = 0.02, 0.01, 0.05, 5.0


@dataclass(frozen=True)
class _Batch:
    """A stretch of sound, and its right answers.

    Keyword i, the word `words[i]`, should peak in the steps `windows[i]`. Each of the `segments` [segments, steps]
    should have no peak where `wrong` [steps, words] is 1.
    """

    x: Powers
    windows: Ints
    words: Ints
    segments: Powers
    wrong: Powers


def learn(
    takes: Mapping[str, Takes], words: int, states: int, channels: int, updates: int, rng: np.random.Generator
) -> tuple[dict[str, Floats], float]:
    """The arrays of a `Spotter`, and the largest hidden value that they gave on some more sound."""
    layout = [("weights", (FRAMES * BANDS, channels), (FRAMES * BANDS) ** -0.5), ("bias", (channels,), 0)]
    layout += [
        ("taps", (TAPS, channels), TAPS**-0.5),
        ("weights", (channels, channels), 1.3 * channels**-0.5),
        ("bias", (channels,), 0),
    ] * BLOCKS
    layout += [("weights", (channels, states * words), 0.05), ("bias", (states * words,), 0)]
    roles = [role for role, _, _ in layout]
    exact = [rng.normal(0, spread, shape).astype(np.float32) for _, shape, spread in layout]
    exact[-1] -= 0.7
    means, squares = ([np.zeros_like(p) for p in exact] for _ in range(2))
    gradient, batches = grad(_loss, tuple(range(1, 1 + len(exact)))), _batches(takes, words, rng)
    with task("Training", updates) as advance, threadpool_limits(1):
        for step, batch in enumerate(islice(batches, updates)):
            slopes = gradient(batch, *map(_on_grid, exact, roles))
            length = sum(float(np.vdot(g, g)) for g in slopes) ** 0.5
            pace = min(1, (step + 1) / 50, (1 - step / updates) / 0.7)
            for role, p, g, mean, square in zip(roles, exact, slopes, means, squares, strict=True):
                g = g * (_LONGEST_GRADIENT / max(length, _LONGEST_GRADIENT))
                mean += 0.1 * (g - mean)
                if role == "weights":
                    p -= pace * _MATRIX_RATE * (_orthogonalised(0.9 * mean + 0.1 * g) + _DECAY * p)
                else:  # Adam
                    square += 0.01 * (g * g - square)
                    direction = mean / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-8)
                    p -= pace * _RATE * (direction + _DECAY * (role == "taps") * p)
            advance(1)
    held = list(map(_on_grid, exact, roles))
    reach = max(
        np.quantile(x, 0.9999) for batch in islice(batches, 8) for x in map(np.abs, _hidden(batch.x, held))
    )
    first, first_bias, *blocks, last, last_bias = (p.astype(np.float64) for p in held)
    arrays = {name: np.array(blocks[i::3]) for i, name in enumerate(["taps", "mix", "mix_bias"])}
    arrays |= {"first": first.reshape(FRAMES, BANDS, channels), "first_bias": first_bias}
    arrays |= {"last": last.reshape(channels, states, words), "last_bias": last_bias.reshape(states, words)}
    return arrays, float(reach)


def _on_grid(exact: Powers, role: str) -> Powers:
    """The net runs on these, and its gradient moves the exact values, which are kept from leaving the grid's range."""
    most = _MOST_CODES[role]
    exact.clip(-(most + 1.49) * WEIGHT_STEP, (most + 0.49) * WEIGHT_STEP, out=exact)
    return np.rint(exact / WEIGHT_STEP) * WEIGHT_STEP


def _orthogonalised(direction: Powers) -> Powers:
    """With its singular values near 1, by Newton–Schulz steps: Jordan's Muon. Every feature then learns as fast."""
    if len(direction) > direction.shape[1]:
        return _orthogonalised(direction.T).T
    x = direction / (np.linalg.norm(direction) + 1e-9)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def _hidden(x: Any, parameters: Sequence[Any]) -> list[Any]:
    found = [ramp(affine(x, *parameters[:2]))]
    for at in range(2, len(parameters) - 2, 3):
        found.append(along_time(found[-1], parameters[at]))
        found.append(ramp(affine(found[-1], *parameters[at + 1 : at + 3])))
    return found


def word_scores(x: Any, parameters: Sequence[Any], words: int) -> Any:
    """The netlist's output `score`, from each step's recent frames of features."""
    local = affine(_hidden(x, parameters)[-1], *parameters[-2:])
    return last_states(viterbi(anp.reshape(local, (len(x), -1, words))))


def _loss(batch: _Batch, *parameters: Any) -> Any:
    """Scores are log odds: of each keyword near its end, and against anything else in each segment."""
    odds = anp.exp(anp.clip(word_scores(batch.x, parameters, batch.wrong.shape[1]), -30, 30))
    right = anp.mean(odds[batch.windows, batch.words[:, None]], axis=1) + _SPOILT
    wrong = anp.dot(batch.segments, anp.sum(odds * batch.wrong, axis=1)) / len(_WINDOW)
    return (anp.sum(anp.log1p(1 / right)) + anp.sum(anp.log1p(wrong))) * (40 / len(odds))


def _batches(takes: Mapping[str, Takes], words: int, rng: np.random.Generator) -> Iterator[_Batch]:
    """Each batch starts from rest, as the hardware does. Its features come from the hardware's own netlist."""
    front, frames = Reference(levels()), STRIDE * _BATCH_STEPS
    while True:
        mixed = mixture(takes, frames * _BATCHES_AT_ONCE, rng)
        given = bind(front.net, mixed.envelopes, [frames] * _BATCHES_AT_ONCE)
        features = front.trace(given, ["features"]).values["features"].astype(np.float32)
        features = _masked(features, mixed.starts, rng)
        for at in range(0, len(features), frames):
            yield _answered(stacked(features[at : at + frames]), mixed, at, words)


def _masked(features: Powers, starts: Ints, rng: np.random.Generator) -> Powers:
    """Half of the sounds have a few bands blanked, and half a few frames held, so that no one cue is relied on."""
    count, frames = len(starts), len(features)
    first, width = rng.integers(BANDS, size=(count, 1)), rng.integers(-3, 5, (count, 1))
    blank = ((first <= np.arange(BANDS)) & (np.arange(BANDS) < first + width)).repeat(
        np.diff(starts, append=frames), axis=0
    )
    rows, held, length = (
        np.arange(frames + 64),
        starts + rng.integers(8, 44, count),
        rng.integers(-3, 5, count),
    )
    for age in range(1, 5):
        rows[held[length >= age] + age] = held[length >= age]
    return np.where(blank, features.mean(axis=1, keepdims=True), features)[rows[:frames]]


def stacked(features: Powers) -> Powers:
    """For each step, its `FRAMES` last frames, newest first."""
    padded = np.vstack([np.zeros((FRAMES, BANDS), features.dtype), features])
    return np.hstack(
        [padded[FRAMES + STRIDE - 1 - age :: STRIDE][: len(features) // STRIDE] for age in range(FRAMES)]
    )


def _answered(x: Powers, mixed: Mixture, at: int, words: int) -> _Batch:
    starts, ends, steps = (mixed.starts - at) // STRIDE, (mixed.ends - at) // STRIDE, np.arange(len(x))
    wrong = np.ones((len(x), words), np.float32)
    near = (mixed.words >= 0) & (ends >= 0) & (starts < len(x))
    for word, start, end in zip(mixed.words[near], starts[near], ends[near], strict=True):
        wrong[max(0, start, end + _EARLIEST) : end + _LATEST + 1, word] = 0
    whole = near & (starts >= 0) & (ends + _WINDOW[-1] < len(x))
    cuts = np.isin(steps, starts + 4)  # a sound's first steps still score the one before
    segment = np.cumsum((steps - np.maximum.accumulate(steps * cuts)) % _LONGEST_SEGMENT == 0)
    segments = (segment == np.arange(1, segment[-1] + 1)[:, None]).astype(np.float32)
    return _Batch(x, ends[whole, None] + _WINDOW, mixed.words[whole], segments, wrong)
