"""From data to a trained model of any kind."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from hwsim import models
from hwsim.errors import InputError
from hwsim.io import Dataset, load_training_data
from hwsim.models import ModelSet, neural
from hwsim.models.spotter import Net
from hwsim.netlist.batch import Labels, unpacked
from hwsim.options import refuse_unknown
from hwsim.spotting import training as spotting


def train(
    X: Dataset | ArrayLike | str | os.PathLike[str],
    lengths: ArrayLike | None = None,
    labels: Labels = None,
    kind: str = "discrete",
    *,
    U: ArrayLike | None = None,
    seed: int = 0,
    **options: Any,
) -> ModelSet | Net:
    """Train one model per label, named by it, or one neural net for all labels.

    Args:
        X, lengths, labels, U: The data; or X alone as a file, a folder, or what `load_training_data` made of one.
        kind: `discrete`, `gaussian`, `srn`, a neural net, or `spotter`, for which X is a folder.
        seed: The same seed gives the same bits.
        options: Those of `hwsim.models.train`, `hwsim.models.neural.train` or `hwsim.spotting.training.train`,
            such as `states`. With a folder,
            `frontend` may be a name, as for `load_training_data`.

    Returns:
        The models, with the front end and the columns that a `Dataset` came with.

    Raises:
        InputError: The data does not suit the kind, or the kind has no such option.
    """
    trainer = trainer_for(kind, list(options))
    if kind == "spotter":
        if not isinstance(X, str | os.PathLike) or any(given is not None for given in (lengths, labels, U)):
            raise InputError(
                "a spotter learns from a folder alone, with a subfolder of recordings for each keyword"
            )
        return trainer(X, seed=seed, **options)
    if isinstance(X, str | os.PathLike):
        named = options.pop("frontend") if isinstance(options.get("frontend"), str) else None
        X = load_training_data(X, kind, symbols=options.get("symbols"), seed=seed, frontend=named)
    frames, lengths, U, labels = unpacked(X, lengths, U, labels)
    if kind not in neural.KINDS:
        options = {"U": U, "symbol_names": getattr(X, "symbol_names", None), **options}
    elif U is not None:
        raise InputError(f"the data has inputs U, which apply to kind 'srn', not to {kind!r}")
    if not isinstance(X, Dataset):
        return trainer(frames, lengths, labels, kind, seed=seed, **options)
    trained = trainer(frames, lengths, labels, kind, seed=seed, **{"frontend": X.frontend, **options})
    return replace(trained, columns=X.columns, parameter_kind=X.parameter_kind)


def trainer_for(kind: str, options: Sequence[str]) -> Callable[..., Any]:
    """The function that trains this kind. It refuses other options before any data is read."""
    trainer: Callable[..., Any] = (
        spotting.train if kind == "spotter" else neural.train if kind in neural.KINDS else models.train
    )
    taken = [p.name for p in inspect.signature(trainer).parameters.values() if p.kind is p.KEYWORD_ONLY]
    refuse_unknown(options, taken, f"kind {kind!r}")
    return trainer
