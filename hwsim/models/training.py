"""The one entry point for training: it checks the data and the options, and trains a model per label."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.modelset import Model, ModelSet
from hwsim.models.rules import Integers
from hwsim.models.srn import SRNUnit, check_topology, joint_size
from hwsim.options import check_count, check_limit, one_of, refusing_unknown
from hwsim.speech.features import recoloured
from hwsim.speech.frontend import Frontend, check_frontend

_TOPOLOGIES = {
    "discrete": ("left-to-right", "full"),
    "gaussian": ("left-to-right", "full"),
    "srn": ("full", "ring"),
}
KINDS = tuple(_TOPOLOGIES)
#: Above this many states an SRN's default topology is the ring, whose tables stay small.
_LARGEST_FULL_SRN = 64


def check_kind(kind: str, others: Sequence[str] = ()) -> None:
    one_of("kind", kind, *KINDS, *others)


def label_members(labels: Any, sequences: int) -> dict[str, Integers]:
    """Each label's sequences. Labels are in natural order: 2 comes before 10."""
    if labels is None:
        return {"model": np.arange(sequences)}
    texts = np.array([str(label) for label in np.ravel(labels)])
    if len(texts) != sequences:
        raise InputError(f"there are {len(texts)} labels for {sequences} sequences; each needs one")
    if not all(texts):
        raise InputError(f"sequence {texts.tolist().index('')} has an empty label")
    padded = {name: re.sub(r"\d+", lambda run: run[0].zfill(20), name) for name in set(texts.tolist())}
    names = sorted(padded, key=lambda name: (padded[name], name))
    return {name: np.flatnonzero(texts == name) for name in names}


def checked_frames(X: Any) -> Any:
    try:
        X = np.asarray(X)
    except ValueError:
        raise InputError(
            "X has rows of unequal length; put the sequences end to end, and pass lengths"
        ) from None
    if X.ndim not in (1, 2) or X.size == 0 or X.dtype.kind not in "biuf":
        raise InputError(
            f"X is {X.dtype} {list(X.shape)}; it must be numbers, [frames] or [frames, features]"
        )
    X = X.reshape(len(X), -1)
    rules.check_entries(X, np.abs(X, dtype=np.float64) < 1e100, "X", "values must be finite, and below 1e100")
    return X


def _symbols(X: Any, frontend: Frontend | None, declared: int | None) -> tuple[Integers, int]:
    """The frames' symbols, and how many different ones the models must know."""
    if frontend is not None:
        X, declared = frontend.symbols(X), frontend.gives[0]
    if X.shape[1] != 1:
        raise InputError(
            f"X has {X.shape[1]} columns, but this kind of model needs one of symbols; train kind 'gaussian', "
            "or pass a frontend with a codebook, such as load_training_data fits"
        )
    symbols = rules.whole_numbers(X[:, 0], "X", declared or rules.MAX_SYMBOLS)
    return symbols, declared or int(symbols.max()) + 1


@refusing_unknown
def train(
    X: Any,
    lengths: Any = None,
    labels: Any = None,
    kind: str = "discrete",
    *,
    states: int | None = None,
    seed: int = 0,
    U: Any = None,
    frontend: Frontend | None = None,
    symbol_names: Sequence[str] | None = None,
    symbols: int | None = None,
    topology: str | None = None,
    units: Sequence[SRNUnit] | None = None,
    mixtures: int = 1,
    shared_variance: bool = False,
    discriminative: bool = True,
    iterations: int | None = None,
    restarts: int = 24,
    smoothing: float | None = None,
) -> ModelSet:
    """One model per label, named by it, or one named "model" without labels. The same seed gives the same bits.

    Labelled "discrete" and "gaussian" data gets left-to-right word models of 8 states; unlabelled data and
    "srn" get fully connected models of 16. `units` gives an SRN's topology outright. `smoothing` is the least
    probability of anything that the topology allows. docs/training.md describes every option.
    """
    from threadpoolctl import threadpool_limits

    from hwsim.models import fitting, starts

    check_kind(kind)
    X = checked_frames(X)
    lengths = rules.sequence_lengths(lengths, len(X))
    for option, given, kinds in (
        ("U", U is not None, ["srn"]),
        ("units", units is not None, ["srn"]),
        ("mixtures", mixtures != 1, ["gaussian"]),
        ("shared_variance", shared_variance, ["gaussian"]),
        ("symbols", symbols is not None or symbol_names is not None, ["discrete", "srn"]),
    ):
        if given and kind not in kinds:
            raise InputError(f"{option} applies to kind {' or '.join(map(repr, kinds))}, not to {kind!r}")
    if units is not None and (states is not None or topology is not None):
        raise InputError("units already settle the states and the topology; give one or the other")
    if smoothing is not None and not 0 <= smoothing < 0.5:
        raise InputError(f"smoothing is {smoothing}; it must be at least 0 and below 0.5")
    if states is not None:
        limit = rules.MAX_JOINT_STATES if kind == "srn" else rules.MAX_STATES
        states = check_count(states, "states", limit=limit)
    if topology is None and kind == "srn":
        topology = "ring" if (states or 0) > _LARGEST_FULL_SRN else "full"
    topology = topology or ("full" if labels is None else "left-to-right")
    one_of(f"the topology of kind {kind!r}", topology, *_TOPOLOGIES[kind])
    words = topology == "left-to-right"
    settings = fitting.Settings(
        states or (8 if words else 16),
        words,
        check_count((8 if words else 200) if iterations is None else iterations, "iterations"),
        check_count(restarts, "restarts"),
        smoothing,
        check_count(seed, "seed", 0),
    )

    if kind == "gaussian":
        mixtures = check_count(mixtures, "mixtures")
        check_limit(settings.states * mixtures * X.shape[1], rules.MAX_TABLE_ENTRIES, "means")
        check_frontend(frontend, X.shape[1], "features")
    else:
        if symbol_names:
            symbols = len(symbol_names)
        elif symbols is not None:
            symbols = check_count(symbols, "symbols")
        if units is not None:
            check_topology(units)
            symbols = joint_size([unit for unit in units if unit.role == "output"])
        X, symbols = _symbols(X, frontend, symbols)
        check_limit(settings.states * symbols, rules.MAX_TABLE_ENTRIES, "emission probabilities")
    if U is not None:
        U = rules.whole_numbers(U, "U")
        if U.ndim not in (1, 2) or len(U) != len(X):
            raise InputError(f"U has shape {list(U.shape)}; it needs one row for each of {len(X)} frames")
    if kind == "srn" and units is None:
        levels = [] if U is None else U.reshape(len(U), -1).max(axis=0) + 1
        units = starts.srn_units(settings.states, symbols or 0, list(levels), topology == "ring")
        check_topology(units)

    groups, rng = [], np.random.default_rng(settings.seed)
    for name, own in label_members(labels, len(lengths)).items():
        rows = np.repeat(np.isin(np.arange(len(lengths)), own), lengths)
        frames, own_lengths = X[rows], lengths[own]
        if kind == "gaussian" and words and frontend and frontend.unit_variance:
            frames = np.vstack([frames, recoloured(frames, own_lengths, rng)])
            own_lengths = np.tile(own_lengths, 2)
        groups.append(fitting.Group(name, frames, own_lengths, None if U is None else U[rows]))
    models: Sequence[Model]
    if kind == "gaussian":
        # The threads are training's own; a threaded BLAS beneath them would be slower, and not repeatable.
        with threadpool_limits(1):
            models = fitting.fit_gaussians(groups, settings, mixtures, shared_variance, discriminative)
    elif words:
        models = fitting.fit_discrete_words(groups, settings, symbols or 0)
    else:
        models = fitting.fit_connected(groups, settings, symbols or 0, units)
    return ModelSet(tuple(models), None, frontend, None if symbol_names is None else tuple(symbol_names))
