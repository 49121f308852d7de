"""A small trained net of each kind, and made-up data that it can learn."""

from functools import cache

import numpy as np

from hwsim.models import neural

STATIC = {
    "perceptron": {"nodes": 3},
    "autoassociative": {"nodes": 1},
    "feature-map": {"nodes": 4},
    "map-classifier": {"nodes": 6},
    "lvq": {"nodes": 2},
    "rbf": {"nodes": 3},
}
OVER_TIME = {
    "time-delay": {"nodes": 2, "iterations": 8},
    "time-delay-lvq": {"nodes": 1},
    "recurrent": {"nodes": 2, "iterations": 8},
    "hybrid": {"nodes": 2, "states": 2},
    "dtw": {"nodes": 2, "states": 3},
    "second-stage": {"states": 2},
}


def clouds(count, seed):
    """Three clouds of points, far from the origin and with unlike scales."""
    classes = np.arange(count) % 3
    points = np.array([[0, 0], [3, 0], [1, 3]])[classes] + np.random.default_rng(seed).normal(
        0, 0.5, (count, 2)
    )
    return points * [100, 20] + 500, np.ones(count, int), np.array(["a", "b", "c"])[classes]


def sweeps(count, seed):
    """Rising and falling sweeps through the same points, so that only their order tells them apart."""
    rng = np.random.default_rng(seed)
    lengths, rising = rng.integers(5, 9, count), np.arange(count) % 2
    t = np.concatenate([np.linspace(-1, 1, n) * (2 * up - 1) for n, up in zip(lengths, rising, strict=True)])
    X = np.column_stack([t, t * t]) + rng.normal(0, 0.15, (len(t), 2))
    return X * [3, 1] + [5, 0], lengths, np.array(["down", "up"])[rising]


def data_for(kind, count, seed):
    return (clouds if kind in STATIC else sweeps)(count, seed)


@cache
def trained(kind):
    return neural.train(*data_for(kind, 90, 0), kind, **(STATIC | OVER_TIME)[kind])
