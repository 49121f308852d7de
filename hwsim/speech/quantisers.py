"""From numbers to symbols: the paper's waveform quantiser, and vector quantisers."""

from __future__ import annotations

from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats, Ints

#: More frames than this for each code word hardly move the codebook.
_FRAMES_PER_CODE = 400


def quantise(samples: Any, levels: int, low: float | None = None, high: float | None = None) -> Ints:
    """Kehagias's K-level quantiser: equal steps from `low` to `high`, by default the samples' own range."""
    samples = np.asarray(samples, dtype=np.float64)
    low, high = samples.min() if low is None else low, samples.max() if high is None else high
    if not low < high:
        raise InputError(f"the quantiser's range is {low:g} to {high:g}; it must rise")
    return np.clip(np.floor((samples - low) / (high - low) * levels), 0, levels - 1).astype(np.int64)


def nearest(codebook: Floats, features: Any) -> Ints:
    """[frames]: the code word at the least Euclidean distance from each frame; on a tie, the lowest."""
    from scipy.spatial.distance import cdist

    features = np.asarray(features, dtype=np.float64)
    if features.shape[1:] != codebook.shape[1:]:
        raise InputError(
            f"the data has shape {list(features.shape)}; the codebook needs [frames, {codebook.shape[1]}]"
        )
    blocks = np.array_split(features, len(features) * len(codebook) // 2**20 + 1)
    return np.concatenate([cdist(block, codebook, "sqeuclidean").argmin(axis=1) for block in blocks])


def cell_sums(X: Floats, cells: Ints, count: int) -> Floats:
    """[count, features]: the sum of the frames that fall in each cell."""
    return np.column_stack([np.bincount(cells, column, count) for column in X.T])


def fit_codebook(features: Floats, size: int, seed: int = 0) -> Floats:
    """[size, features] by k-means, or fewer rows if the data has fewer distinct frames."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    distinct = np.unique(features, axis=0)
    if len(distinct) <= size:
        return distinct
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(distinct))[: size * _FRAMES_PER_CODE]
    # With more threads, scikit-learn's sums depend on which thread finishes first.
    with threadpool_limits(1):
        fitted = KMeans(size, n_init=1, max_iter=30, random_state=rng.integers(2**31)).fit(distinct[chosen])
    return fitted.cluster_centers_
