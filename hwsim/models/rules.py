"""The limits and rules that every model obeys, whether it came from a file or from Python."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.options import check_limit

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_STATES = 4096
MAX_JOINT_STATES = 2**16
MAX_SYMBOLS = 2**16
MAX_UNITS = 48
MAX_TABLE_ENTRIES = 2**24
MAX_FRAMES = 2**26

#: A row whose sum is this close to 1 was rounded on its way here, and is renormalised.
ROW_TOLERANCE = 0.01
#: A row this close is right as it stands. Leaving it alone makes saving and loading exact.
_ROUNDING = 1e-12


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the subject, such as a file or a model, in front of any complaint raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name or any("\ud800" <= letter <= "\udfff" for letter in name):
        raise InputError(f"{what}'s name is {name!r}; it must be Unicode text, and not empty")
    return str(name)


def check_distinct(names: list[str] | tuple[str, ...], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"two {what} are named {name!r}; names must differ")
        seen.add(name)


def _row(field: str, index: tuple[int, ...]) -> str:
    return f"{field} row {','.join(map(str, index))}" if index else field


def check_entries(array: Floats, good: NDArray[np.bool_], field: str, rule: str) -> None:
    """Name the first entry that is not `good`."""
    if not good.all():
        index = tuple(int(i) for i in np.unravel_index(np.argmin(good), good.shape))
        raise InputError(f"{_row(field, index[:-1])} has {array[index]:g} at position {index[-1]}; {rule}")


def finite_array(values: Any, field: str, axes: dict[str, int | None]) -> Floats:
    """A read-only float64 copy. `axes` names each axis, with its size if that is already known."""
    try:
        given = np.asarray(values)
    except ValueError:
        raise InputError(f"{field} has rows of unequal length; it must be a rectangular array") from None
    if given.dtype.kind not in "biuf":
        cells = np.array(values, dtype=object)
        odd = next((i for i in np.ndindex(cells.shape) if not isinstance(cells[i], int | float)), None)
        found = field if odd is None else f"{_row(field, odd[:-1])} has {cells[odd]!r:.40}; it"
        raise InputError(f"{found} must hold plain numbers only")
    sizes = zip(given.shape, axes.values(), strict=False)
    if given.ndim != len(axes) or any(size == 0 or wanted not in (None, size) for size, wanted in sizes):
        shape = ", ".join(name if size is None else f"{name}={size}" for name, size in axes.items())
        raise InputError(f"{field} has shape {list(given.shape)}; it must be [{shape}], and not empty")
    check_limit(given.size, MAX_TABLE_ENTRIES, f"entries of {field}")
    array = np.array(given, dtype=np.float64, order="C")
    check_entries(array, np.isfinite(array), field, "values must be finite")
    array.flags.writeable = False
    return array


def probabilities(values: Any, field: str, axes: dict[str, int | None]) -> Floats:
    array = finite_array(values, field, axes)
    good = (array >= 0) & (array <= 1 + ROW_TOLERANCE)
    check_entries(array, good, field, "a probability must lie between 0 and 1")
    return array


def distributions(values: Any, field: str, axes: dict[str, int | None]) -> Floats:
    """Probabilities that sum to 1 along the last axis."""
    array = probabilities(values, field, axes)
    sums = array.sum(axis=-1, keepdims=True)
    off = np.abs(sums - 1)
    wrong = np.argwhere(off > ROW_TOLERANCE + _ROUNDING)
    if len(wrong):
        index = tuple(wrong[0])
        raise InputError(
            f"{_row(field, index[:-1])} sums to {sums[index]:g}; it must sum to 1, within {ROW_TOLERANCE}"
        )
    array = np.where(off > _ROUNDING, array / sums, array)
    array.flags.writeable = False
    return array


def whole_numbers(values: Any, field: str, below: int | None = None) -> Integers:
    """Symbols, inputs or lengths as int64, also when they were saved as floats."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{field} must hold whole numbers, not {array.dtype}")
    good = (array >= 0) & (array.astype(np.float64, copy=False) < (below or 2**53))
    if array.dtype.kind == "f":
        good &= array == np.floor(array)
    if not good.all():
        index = np.unravel_index(np.argmin(good), good.shape)
        allowed = "at least 0" if below is None else f"from 0 to {below - 1}"
        where = f" in row {index[0]}" if index else ""
        raise InputError(f"{field} has {array[index]:g}{where}; it must hold whole numbers, {allowed}")
    return array.astype(np.int64, copy=False)


def sequence_lengths(lengths: Any, frames: int) -> Integers:
    """The lengths of the sequences that lie end to end in `frames` rows; None means one sequence."""
    check_limit(frames, MAX_FRAMES, "frames")
    if frames == 0:
        raise InputError("there are no frames")
    if lengths is None:
        return np.array([frames], dtype=np.int64)
    result = whole_numbers(np.ravel(lengths), "lengths")
    if not result.all():
        raise InputError(f"sequence {np.argmin(result)} is empty; each needs at least one frame")
    total = result.sum(dtype=np.float64)
    if total != frames:
        raise InputError(f"lengths add up to {total:.0f}, but X has {frames} frames")
    return result
