"""Data and models in NumPy's files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.io.data.symbols import Alphabet
from hwsim.io.dataset import Dataset, observations, plain_label
from hwsim.models import HMM, rules
from hwsim.models.convert import HMM_FIELDS, hmm_from_fields

Arrays = Mapping[str, NDArray[Any]]


def _by_field(arrays: Arrays) -> dict[str, NDArray[Any]]:
    """hmmlearn's attributes end in an underscore, which people keep or drop."""
    fields = {key.strip("_").lower(): array for key, array in arrays.items()}
    if len(fields) < len(arrays):
        raise InputError(
            f"two of its arrays have the same name but for case or underscores: {', '.join(arrays)}"
        )
    return fields


def _texts(array: NDArray[Any], field: str) -> list[str]:
    if array.dtype.kind not in "biufSU":
        raise InputError(f"{field} must hold text or numbers, not {array.dtype}")
    try:
        return [item.decode() if isinstance(item, bytes) else str(item) for item in array.ravel().tolist()]
    except (UnicodeDecodeError, SystemError):
        raise InputError(f"{field} is not valid Unicode text") from None


def _frames(X: NDArray[Any], alphabet: Alphabet) -> NDArray[Any]:
    if X.ndim not in (1, 2) or X.size == 0:
        raise InputError(
            f"X has shape {list(X.shape)}; it must be [frames] or [frames, features], not empty, "
            "with the sequences end to end"
        )
    X = X.reshape(len(X), -1)
    if X.dtype.kind in "SU" and X.shape[1] == 1:
        with rules.about("X"):
            return alphabet.numbers(_texts(X, "X"))[:, None]
    if X.dtype.kind not in "biuf":
        raise InputError(f"X must hold real numbers or one column of symbol names, not {X.dtype}")
    rules.check_entries(X, np.isfinite(X), "X", "values must be finite")
    return observations(X)


def data_from_arrays(arrays: Arrays, alphabet: Alphabet, patterns: bool) -> Dataset:
    """With `patterns`, a label for each row and no `lengths` make each row a sequence."""
    fields = _by_field(arrays)
    if "x" not in fields:
        raise InputError(f"it has no array named X; it holds {', '.join(arrays) or 'nothing'}")
    for near, meant in (("length", "lengths"), ("lens", "lengths"), ("label", "labels")):
        if near in fields and meant not in fields:
            raise InputError(f"it has an array named {near}; name it {meant}")
    X = _frames(fields["x"], alphabet)
    if patterns and "labels" in fields and fields["labels"].size == len(X):
        fields.setdefault("lengths", np.ones(len(X), np.int64))
    lengths = rules.sequence_lengths(fields.get("lengths"), len(X))
    labels = inputs = None
    if "labels" in fields:
        labels = tuple(map(plain_label, _texts(fields["labels"], "labels")))
        if len(labels) != len(lengths):
            raise InputError(f"it has {len(labels)} labels for {len(lengths)} sequences; each needs one")
    if "u" in fields:
        inputs = rules.whole_numbers(fields["u"], "U")
        if inputs.ndim not in (1, 2) or len(inputs) != len(X):
            raise InputError(
                f"U has shape {list(inputs.shape)}; it needs one row for each of {len(X)} frames"
            )
        inputs = inputs[:, 0] if inputs.shape[1:] == (1,) else inputs
    return Dataset(X, lengths, labels, inputs, tuple(f"sequence {index}" for index in range(len(lengths))))


def models_from_arrays(arrays: Arrays, name: str) -> list[HMM]:
    """One model called `name`, or several stacked along a first axis and named by `names`."""
    fields = _by_field(arrays)
    if "transmat" not in fields:
        raise InputError(f"it is not a model: it has no array named transmat, only {', '.join(arrays)}")
    covariance_type = "".join(_texts(fields.get("covariance_type", np.array("")), "covariance_type")).lower()
    given = {field: fields[field] for field in HMM_FIELDS if field in fields}
    if given["transmat"].ndim != 3:
        return [hmm_from_fields(name, given, covariance_type)]
    count = len(given["transmat"])
    given["names"] = fields.get("names", np.arange(count)).ravel()
    for field, array in given.items():
        if array.shape[:1] != (count,):
            raise InputError(f"{field} has shape {list(array.shape)}, but transmat stacks {count} models")
    names = _texts(given.pop("names"), "names")
    stacked = ({field: array[index] for field, array in given.items()} for index in range(count))
    return [hmm_from_fields(*model, covariance_type) for model in zip(names, stacked, strict=True)]
