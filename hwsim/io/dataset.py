"""Sequences end to end, as hmmlearn has them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwsim.models.columns import Columns
from hwsim.models.rules import Integers
from hwsim.speech import Frontend


@dataclass(frozen=True, eq=False)
class Dataset:
    """`X` is int64 symbols [frames, 1] or float64 features [frames, features].

    `labels` and `names` have one entry per sequence; `names` say where each came from, for messages.
    A label is a name or, for a spotter, a `Track`.
    `U` is an SRN's joint inputs [frames], or [frames, input units] (see `SRN.joint_inputs`).
    `load_training_data` also sets the `frontend` and `symbol_names` that trained models should carry,
    a table with headings gives their `columns`, and HTK features their `parameter_kind`.
    """

    X: NDArray[Any]
    lengths: Integers
    labels: tuple[Any, ...] | None = None
    U: Integers | None = None
    names: tuple[str, ...] = ()
    frontend: Frontend | None = None
    symbol_names: tuple[str, ...] | None = None
    columns: Columns | None = None
    parameter_kind: str | None = None


def observations(values: NDArray[Any]) -> NDArray[Any]:
    """A lone column of whole numbers is symbols, however it was stored; anything else is features."""
    array = values.astype(np.float64, copy=False)
    if array.shape[1] == 1 and (np.abs(array) < 2**53).all() and (array == np.floor(array)).all():
        return array.astype(np.int64)
    return array


def plain_label(text: str) -> str:
    """Spreadsheets and NumPy turn the label 7 into 7.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.strip())


def joined(sequences: Sequence[NDArray[Any]], names: Sequence[str]) -> Dataset:
    X = np.concatenate(sequences)
    lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
    return Dataset(X.reshape(len(X), -1), lengths, names=tuple(names))
