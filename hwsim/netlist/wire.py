"""Wiring: selecting, repeating, joining and slowing the elements of signals. It costs no unit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwsim.errors import InputError

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Kind(Enum):
    """What a signal holds. Each back end picks its representation from this."""

    PROB = "probability"
    LOG = "log probability"
    TOTAL = "running total"  # a log probability that grows with the length of the sequence
    REAL = "signed real"
    INDEX = "index"

    @property
    def one(self) -> str:
        """The kind's name with its article, for messages."""
        return f"{'an' if self is Kind.INDEX else 'a'} {self.value}"

    @property
    def is_log(self) -> bool:
        """Whether the signal can hold −∞, which stands for impossible."""
        return self in (Kind.LOG, Kind.TOTAL)


def frozen(values: ArrayLike, dtype: type = np.float64) -> NDArray[Any]:
    """A private, read-only copy, so that a netlist cannot change after it is validated."""
    array: NDArray[Any] = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


@dataclass(frozen=True)
class Signal:
    """A vector that a unit drives, once in every `period` steps. An index runs from 0 to `levels` − 1."""

    name: str
    size: int
    kind: Kind
    period: int = 1
    levels: int = 0

    @property
    def wire(self) -> Wire:
        """All of this signal's elements, in order."""
        elements = frozen(np.arange(self.size), np.int64)
        which = frozen(np.zeros(self.size), np.int64)
        return Wire((self.name,), which, elements, self.kind, self.period, self.levels)


@dataclass(frozen=True, eq=False)
class Wire:
    """A list of elements: the ith is element `element[i]` of the signal `sources[which[i]]`.

    Index it like a NumPy vector. As there, a whole number gives a scalar, which as an output has
    one value per frame in place of one row.
    """

    sources: tuple[str, ...]
    which: Ints
    element: Ints
    kind: Kind
    period: int = 1
    levels: int = 0
    scalar: bool = False

    def __len__(self) -> int:
        return len(self.element)

    def __iter__(self) -> Iterator[Wire]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: int | slice | ArrayLike) -> Wire:
        try:
            chosen = np.arange(len(self))[key]  # type: ignore[index]
        except IndexError as error:
            raise InputError(f"cannot select from {self}: {error}") from error
        used, which = np.unique(self.which[chosen.reshape(-1)], return_inverse=True)
        return replace(
            self,
            sources=tuple(self.sources[i] for i in used),
            which=frozen(which, np.int64),
            element=frozen(self.element[chosen.reshape(-1)], np.int64),
            scalar=chosen.ndim == 0,
        )

    def __str__(self) -> str:
        return f"the {len(self)} elements of {', '.join(map(repr, self.sources)) or 'an empty wire'}"

    def repeat(self, times: ArrayLike) -> Wire:
        """Each element `times` times over, as `numpy.repeat`."""
        return self[np.repeat(np.arange(len(self)), np.asarray(times))]

    def tile(self, times: int) -> Wire:
        """The whole wire `times` times over."""
        return self[np.tile(np.arange(len(self)), times)]

    def every(self, k: int) -> Wire:
        """Each kth value, and a sequence's last, so that n values become ceil(n / k)."""
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"every({k!r}) on {self}: the step must be a whole number, at least 1")
        return replace(self, period=self.period * int(k))

    def taps(self) -> list[tuple[str, int]]:
        """The signal and element behind each of this wire's elements."""
        return [(self.sources[s], e) for s, e in zip(self.which.tolist(), self.element.tolist(), strict=True)]


def join(wires: Sequence[Wire]) -> Wire:
    """The wires end to end. They share a period and a kind, but log probabilities may join totals."""
    if not wires:
        raise InputError("join needs at least one wire")
    first = wires[0]
    for wire in wires:
        if wire.kind is not first.kind and not (wire.kind.is_log and first.kind.is_log):
            raise InputError(f"cannot join {first} ({first.kind.value}) to {wire} ({wire.kind.value})")
        if wire.period != first.period:
            raise InputError(f"cannot join {first} (period {first.period}) to {wire} (period {wire.period})")
    number = {name: i for i, name in enumerate(dict.fromkeys(s for wire in wires for s in wire.sources))}
    which = [np.array([number[s] for s in wire.sources], dtype=np.int64)[wire.which] for wire in wires]
    return Wire(
        tuple(number),
        frozen(np.concatenate(which), np.int64),
        frozen(np.concatenate([wire.element for wire in wires]), np.int64),
        Kind.TOTAL if any(wire.kind is Kind.TOTAL for wire in wires) else first.kind,
        first.period,
        max(wire.levels for wire in wires),
    )


def interleave(wires: Sequence[Wire]) -> Wire:
    """The first element of each wire, then the second of each, and so on: groups for a Sum or a Max."""
    joined = join(wires)
    if len({len(wire) for wire in wires}) > 1:
        raise InputError(f"cannot pair wires of different sizes: {'; '.join(map(str, wires))}")
    return joined[np.arange(len(joined)).reshape(len(wires), -1).T]
