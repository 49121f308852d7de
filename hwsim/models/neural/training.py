"""The one entry point for training a neural net: it checks the data and the options, and scales the input."""

from __future__ import annotations

import inspect
from importlib import import_module
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.neural.examples import Examples
from hwsim.models.neural.layers import Dense, Integrate, Layer, NeuralNet, input_bounds
from hwsim.models.training import checked_frames, label_members
from hwsim.options import check_count, check_limit, one_of, refuse_unknown, refusing_unknown
from hwsim.speech import Frontend

#: Each module has a trainer named after each of its kinds. It is imported when used, because scikit-learn takes
#: a second to load.
_FAMILIES = {
    "static": ("perceptron", "autoassociative", "feature-map", "map-classifier", "lvq", "rbf"),
    "dynamic": ("time-delay", "time-delay-lvq", "recurrent"),
    "hybrids": ("hybrid", "dtw", "second-stage"),
}
_MODULES = {kind: f"hwsim.models.neural.{family}" for family, kinds in _FAMILIES.items() for kind in kinds}
KINDS, STATIC_KINDS = tuple(_MODULES), _FAMILIES["static"]
_UNLABELLED = ("autoassociative", "feature-map")
_LIMITS = {"nodes": 1024, "states": 64, "iterations": 10_000}
MAX_CLASSES = 1024
MAX_SCORES = 2**16


def _classes(kind: str, labels: Any, sequences: int) -> tuple[tuple[str, ...], rules.Integers]:
    targets = np.zeros(sequences, np.int64)
    if kind in _UNLABELLED:
        return (), targets
    members = label_members(labels, sequences)
    if len(members) < 2:
        found = "has no labels" if labels is None else f"has only the label {next(iter(members))!r}"
        raise InputError(f"kind {kind!r} learns to tell classes apart, but the data {found}")
    check_limit(len(members), MAX_CLASSES, "labels")
    for number, own in enumerate(members.values()):
        targets[own] = number
    return tuple(members), targets


@refusing_unknown
def train(
    X: Any,
    lengths: Any = None,
    labels: Any = None,
    kind: str = "perceptron",
    *,
    nodes: int | None = None,
    states: int | None = None,
    iterations: int | None = None,
    seed: int = 0,
    frontend: Frontend | None = None,
) -> NeuralNet:
    """One net for all labels. The same seed gives the same bits. docs/recognisers.md describes each kind.

    `labels` has one entry per sequence or, without `lengths`, one per row of X. A static net decides at
    every frame; with a `frontend` its sequences are words, and it sums its scores over each.
    """
    from threadpoolctl import threadpool_limits

    one_of("kind", kind, *KINDS)
    trainer = getattr(import_module(_MODULES[kind]), kind.replace("-", "_"))
    given = {"nodes": nodes, "states": states, "iterations": iterations}
    options = {k: check_count(v, k, limit=_LIMITS[k]) for k, v in given.items() if v is not None}
    refuse_unknown(options, list(inspect.signature(trainer).parameters)[2:], f"kind {kind!r}")
    X = checked_frames(X)
    if X.shape[1] == 1 and X.dtype.kind != "f":
        raise InputError(
            f"X is one column of symbols, but kind {kind!r} needs features; train kind 'discrete'"
        )
    if lengths is None and labels is not None and np.size(labels) == len(X):
        lengths = np.ones(len(X), np.int64)
    X, lengths = X.astype(np.float64), rules.sequence_lengths(lengths, len(X))
    names, targets = _classes(kind, labels, len(lengths))
    scores = options.get("nodes", 1) * options.get("states", 1) * len(names)
    check_limit(scores, MAX_SCORES, "nodes times states times labels")
    span = np.ptp(X, axis=0)
    if not span.any():
        raise InputError("all frames are the same, so there is nothing to learn")

    # A frontend has already given the features one spread. An auto-associative net keeps their proportions,
    # because they say which errors matter.
    centre, spread = X.mean(axis=0), np.where(span > 0, X.std(axis=0), np.inf)
    if kind == "autoassociative":
        spread = np.full_like(spread, np.sqrt(X.var(axis=0).mean()))
    if frontend is not None:
        centre, spread = np.zeros_like(centre), np.ones_like(spread)
    examples = Examples((X - centre) / spread, lengths, targets, len(names))
    with threadpool_limits(1):  # more threads are slower on nets this small, and not repeatable
        rng = np.random.default_rng(check_count(seed, "seed", 0))
        layers: list[Layer] = trainer(examples, rng, **options)

    last: Any = layers[-1]
    if kind == "autoassociative":
        layers[-1] = Dense(last.weights * spread[:, None], last.bias * spread + centre)
    elif kind == "feature-map":
        names = tuple(map(str, range(len(last.bias))))
    elif kind in STATIC_KINDS and frontend is not None:
        layers.append(Integrate())
    if frontend is None:
        layers.insert(0, Dense(np.diag(1 / spread), -centre / spread))
    return NeuralNet(kind, tuple(layers), names, *input_bounds(X), frontend)
