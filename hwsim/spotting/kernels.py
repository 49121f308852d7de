"""The steps of a spotter as primitives of autograd, whose own versions would make training several times slower."""

from __future__ import annotations

from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive
from numba import njit

from hwsim.networks.spotter import KEEP, START

_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


#: Frames that are taken as one long vector, as a single frame is too short to fill the SIMD lanes.
_BLOCK = 32


@_compiled
def _filtered(x: Any, taps: Any, direction: int) -> Any:
    channels, flat = x.shape[1], x.ravel()
    y, tiled = np.zeros_like(flat), np.empty((len(taps), _BLOCK, channels), x.dtype)
    for row in range(_BLOCK):
        tiled[:, row] = taps
    for start in range(0, len(flat), _BLOCK * channels):
        for k in range(len(taps)):
            lag = direction * k * channels
            first, last = max(start, lag), min(start + _BLOCK * channels, len(flat) + min(lag, 0))
            out, then, tap = y[first:last], flat[first - lag :], tiled[k].ravel()
            for i in range(last - first):
                out[i] += tap[i] * then[i]
    return y.reshape(x.shape)


@_compiled
def _correlated(x: Any, slope: Any, count: int) -> Any:
    channels, flat, slopes = x.shape[1], x.ravel(), slope.ravel()
    found = np.zeros((count, _BLOCK * channels), x.dtype)
    for start in range(0, len(flat), _BLOCK * channels):
        for k in range(count):
            now, then, out = slopes[start + k * channels :], flat[start:], found[k]
            for i in range(min(len(now), len(out))):
                out[i] += now[i] * then[i]
    return found.reshape(count, _BLOCK, channels).sum(axis=1)


@primitive
def along_time(x: Any, taps: Any) -> Any:
    """Each channel of x [frames, channels] through its own filter; `taps[k]` weights the value k frames ago."""
    return _filtered(x, taps, 1)


defvjp(
    along_time,
    lambda _, x, taps: lambda slope: _filtered(slope, taps, -1),
    lambda _, x, taps: lambda slope: _correlated(x, slope, len(taps)),
)


@_compiled
def _best_paths(local: Any, keep: float, start: float) -> Any:
    scores = np.empty_like(local)
    scores[0] = local[0]
    scores[0, 1:] += keep * start
    for t in range(1, len(local)):
        for state in range(local.shape[1]):
            for word in range(local.shape[2]):
                entering = scores[t - 1, state - 1, word] if state else 0.0
                scores[t, state, word] = local[t, state, word] + keep * max(
                    scores[t - 1, state, word], entering
                )
    return scores


@_compiled
def _traced_back(scores: Any, slope: Any, keep: float) -> Any:
    slope = slope.copy()
    for t in range(len(scores) - 1, 0, -1):
        for state in range(scores.shape[1]):
            for word in range(scores.shape[2]):
                if scores[t - 1, state, word] >= (scores[t - 1, state - 1, word] if state else 0.0):
                    slope[t - 1, state, word] += keep * slope[t, state, word]
                elif state:
                    slope[t - 1, state - 1, word] += keep * slope[t, state, word]
    return slope


@primitive
def viterbi(local: Any) -> Any:
    """The score of the best path into each state, from local scores [frames, states, words]."""
    return _best_paths(local, KEEP, START)


defvjp(viterbi, lambda scores, _: lambda slope: _traced_back(scores, slope, KEEP))


@primitive
def affine(x: Any, weights: Any, bias: Any) -> Any:
    y = x @ weights
    y += bias
    return y


defvjp(
    affine,
    lambda _, x, weights, bias: lambda slope: slope @ weights.T,
    lambda _, x, weights, bias: lambda slope: x.T @ slope,
    lambda _, x, weights, bias: lambda slope: np.ones(len(x), x.dtype) @ slope,
)


@primitive
def ramp(x: Any) -> Any:
    return np.maximum(x, 0)


defvjp(ramp, lambda y, _: lambda slope: slope * (y > 0))


@primitive
def last_states(scores: Any) -> Any:
    return scores[:, -1]


defvjp(last_states, lambda _, x: lambda slope: np.pad(slope[:, None], ((0, 0), (x.shape[1] - 1, 0), (0, 0))))
