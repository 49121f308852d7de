"""Sequences end to end: the data that goes into a back end, and the signals that come out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwsim.errors import InputError
from hwsim.netlist.graph import Netlist
from hwsim.netlist.units import Input, Normalize
from hwsim.netlist.wire import Ints, Kind, Wire

Array = NDArray[Any]
Labels = Sequence[object] | None
T = TypeVar("T")


def rows_per_sequence(lengths: Ints, period: int) -> Ints:
    """How many values a signal of this period has in each sequence."""
    return -(-lengths // period)


def cut_for(net: Netlist) -> int:
    """The steps at whose multiples a sequence can be cut; 0 if a path must be traced through all of it."""
    return 0 if net.traceback else math.lcm(net.period, *(signal.period for signal in net.signals.values()))


def frame_numbers(lengths: Ints) -> Ints:
    """Each row's number within its sequence."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def sticky(events: Array, lengths: Ints) -> NDArray[np.bool_]:
    """For each row, whether its sequence has had an event by then."""
    rows = np.arange(len(events))
    return rows - np.maximum.accumulate(np.where(events, rows, -1)) <= frame_numbers(lengths)


def locate(lengths: Ints, row: int) -> tuple[int, int]:
    """The sequence that holds a row, and the row's number within it."""
    ends = np.cumsum(lengths)
    sequence = int(np.searchsorted(ends, row, side="right"))
    return sequence, int(row - ends[sequence] + lengths[sequence])


def kept_rows(lengths: Ints, period: int, slower: int) -> Ints:
    """The rows of a signal that a reader of a longer period sees."""
    rows, k = rows_per_sequence(lengths, period), slower // period
    if k == 1:
        return np.arange(rows.sum())
    kept = (frame_numbers(rows) + 1) % k == 0
    kept[np.cumsum(rows) - 1] = True
    return np.flatnonzero(kept)


@runtime_checkable
class Sequences(Protocol):
    """Arrays that come with their lengths, inputs and labels, as in a `Dataset`."""

    @property
    def X(self) -> Array: ...
    @property
    def lengths(self) -> Ints: ...
    @property
    def U(self) -> Ints | None: ...
    @property
    def labels(self) -> Labels: ...


@dataclass(frozen=True)
class Batch:
    """Validated data: for each Input unit, an array [steps, size], int64 for an index, else float64.

    `labels` has one for each sequence. A piece of the data starts at sequence number `first`. One that
    is only part of a long sequence starts at step `start` of it, is `unfinished` unless it is the last,
    and shares `carry` with the other parts: each back end keeps its state there, under itself as the key.
    """

    inputs: Mapping[str, Array]
    lengths: Ints
    labels: Labels = None
    first: int = 0
    start: int = 0
    unfinished: bool = False
    carry: dict[object, Any] | None = None

    def sequence(self, number: int) -> Batch:
        """One sequence on its own."""
        return self._steps(self.lengths[:number].sum(), self.lengths[number : number + 1], number)

    def opening(self, steps: int) -> Batch:
        """At most this many steps of the first sequence, without its label."""
        steps = min(steps, int(self.lengths[0]))
        return Batch({name: x[:steps] for name, x in self.inputs.items()}, np.array([steps]))

    def chosen(self, steps: NDArray[np.bool_]) -> Batch:
        """Only these steps, and only the sequences that have any."""
        kept = np.add.reduceat(steps, np.cumsum(self.lengths) - self.lengths, dtype=np.int64)
        labels = self.labels and [self.labels[i] for i in np.flatnonzero(kept).tolist()]
        return Batch({name: x[steps] for name, x in self.inputs.items()}, kept[kept > 0], labels)

    def pieces(self, steps: int, cut: int = 0) -> Iterator[Batch]:
        """Whole sequences, about this many steps at a time. A longer one is cut at multiples of `cut`, if any."""
        ends, number = np.cumsum(self.lengths), 0
        while number < len(ends):
            length = int(self.lengths[number])
            at = ends[number] - length
            last = max(number + 1, int(np.searchsorted(ends, at + steps, side="right")))
            if cut and length > (stride := max(cut, steps - steps % cut)) and last == number + 1:
                carry: dict[object, Any] = {}
                for start in range(0, length, stride):
                    part = self._steps(at + start, np.array([min(stride, length - start)]), number)
                    yield replace(part, start=start, unfinished=start + stride < length, carry=carry)
            else:
                yield self._steps(at, self.lengths[number:last], number)
            number = last

    def kept(self, owner: object, fresh: Callable[[], T]) -> T:
        """A back end's state: the one that it left in the part before, or else a fresh one."""
        if self.carry is not None and owner not in self.carry:
            self.carry[owner] = fresh()
        return fresh() if self.carry is None else self.carry[owner]

    def _steps(self, at: int, lengths: Ints, number: int) -> Batch:
        inputs = {name: x[at : at + lengths.sum()] for name, x in self.inputs.items()}
        labels = self.labels and self.labels[number : number + len(lengths)]
        return replace(self, inputs=inputs, lengths=lengths, labels=labels, first=self.first + number)


Data = Sequences | Batch | ArrayLike | Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Trace:
    """What a back end computed: an array [rows, size] for each signal asked for, on float's scale.

    `impossible` and `overflow` are the hardware's sticky flags, per row of the outputs, where it has
    them. `facts` describes the run to a reader: its size, its frame rate, what was left ideal.
    `clipped` counts the values of each input that analog hardware could not hold.
    """

    values: Mapping[str, Array]
    impossible: NDArray[np.bool_] | None = None
    overflow: NDArray[np.bool_] | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    clipped: Mapping[str, int] = field(default_factory=dict)


def gather(net: Netlist, wire: Wire, values: Mapping[str, Array], lengths: Ints) -> Array:
    """A wire's values [rows, len(wire)], from those of its signals. The result may be a view."""
    parts = []
    for name in wire.sources:
        period = net.signals[name].period
        same_rate = period == wire.period
        parts.append(values[name] if same_rate else values[name][kept_rows(lengths, period, wire.period)])
    if len(parts) == 1:
        whole = np.array_equal(wire.element, np.arange(parts[0].shape[1]))
        return parts[0] if whole else parts[0][:, wire.element]
    rows = rows_per_sequence(lengths, wire.period).sum()
    result = np.empty((rows, len(wire)), dtype=parts[0].dtype if parts else np.float64)
    for i, part in enumerate(parts):
        result[:, wire.which == i] = part[:, wire.element[wire.which == i]]
    return result


def evidence(net: Netlist) -> list[str]:
    """The signals that tell an impossible frame: the scale of each Normalize."""
    return [unit.signals[1].name for unit in net.units if isinstance(unit, Normalize)]


def impossible_rows(net: Netlist, values: Mapping[str, Array], lengths: Ints) -> NDArray[np.bool_]:
    """The rows of the outputs from each sequence's first frame that a Normalize finds nothing left in."""
    found = np.zeros(rows_per_sequence(lengths, net.period).sum(), bool)
    for name in evidence(net):
        period = net.signals[name].period
        empty = sticky(values[name].max(axis=1) == -np.inf, rows_per_sequence(lengths, period))
        found |= empty[kept_rows(lengths, period, net.period)]
    return found


def bind(
    net: Netlist,
    X: Data,
    lengths: ArrayLike | None = None,
    U: ArrayLike | None = None,
    labels: Labels = None,
) -> Batch:
    """Check data against a netlist's inputs.

    X is a `Dataset`, an array as in hmmlearn, or a mapping from each source to such an array.
    A `Batch` is bound already.
    """
    if isinstance(X, Batch):
        return X
    X, lengths, U, labels = unpacked(X, lengths, U, labels)
    given = dict(X) if isinstance(X, Mapping) else {"X": X}
    if U is not None:
        given["U"] = U
    settings = [unit for unit in net.inputs if unit.default is not None and unit.source not in given]
    sources = {unit.source for unit in net.inputs if unit not in settings}
    if missing := sorted(sources - set(given)):
        raise InputError(f"{net.name} needs the data {missing[0]!r}, one row per frame")
    arrays = {source: _as_rows(source, given[source]) for source in sorted(sources or given)}
    steps = {len(array) for array in arrays.values()}
    if len(steps) != 1:
        counts = ", ".join(f"{source} has {len(array)}" for source, array in arrays.items())
        raise InputError(f"the data differ in their numbers of frames: {counts}")
    checked = _lengths(lengths, steps.pop())
    arrays |= {unit.source: np.full((checked.sum(), len(unit.low)), unit.default) for unit in settings}
    if labels is not None and len(labels) != len(checked):
        raise InputError(f"there are {len(labels)} labels for {len(checked)} sequences")
    inputs = {
        unit.name: _read(unit, _own_part(net, unit, arrays[unit.source]), checked) for unit in net.inputs
    }
    return Batch(inputs, checked, None if labels is None else tuple(labels))


def unpacked(
    X: Data, lengths: ArrayLike | None, U: ArrayLike | None, labels: Labels
) -> tuple[Any, ArrayLike | None, ArrayLike | None, Labels]:
    """X, lengths, U and labels as separate arrays. Those given beside a `Dataset` replace its own."""
    if not isinstance(X, Sequences):
        return X, lengths, U, labels
    return (
        X.X,
        X.lengths if lengths is None else lengths,
        X.U if U is None else U,
        X.labels if labels is None else labels,
    )


def _as_rows(source: str, data: ArrayLike) -> Array:
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(f"{source} is ragged; join the sequences end to end, and pass lengths") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        raise InputError(
            f"{source} must be numbers, one row per frame, not {array.dtype} of shape {array.shape}"
        )
    return array[:, None] if array.ndim == 1 else array


def _lengths(lengths: ArrayLike | None, steps: int) -> Ints:
    if not steps:
        raise InputError("the data has no frames")
    given = np.atleast_1d(steps if lengths is None else lengths)
    if given.ndim != 1 or given.dtype.kind not in "iuf" or (given != np.floor(given)).any():
        raise InputError("lengths must be a list of whole numbers, one per sequence")
    if (given < 1).any():
        empty = int(np.argmax(given < 1))
        raise InputError(f"sequence {empty} has length {given[empty]}; each needs at least one frame")
    if given.sum(dtype=np.float64) != steps:
        raise InputError(f"lengths add up to {given.sum()}, but the data has {steps} frames")
    return given.astype(np.int64)


def _from_one_hot(array: Array, lengths: Ints) -> Array:
    """Symbols, from rows as hmmlearn's MultinomialHMM takes them."""
    good = ((array == 1).sum(axis=1) == 1) & (np.count_nonzero(array, axis=1) == 1)
    if not good.all():
        sequence, frame = locate(lengths, int(np.argmin(good)))
        raise InputError(
            f"X, sequence {sequence}, frame {frame}: the row is not one-hot; "
            "a frame is one symbol, or a 1 in that symbol's column and 0 in the others"
        )
    return array.argmax(axis=1)[:, None]


def _own_part(net: Netlist, unit: Input, array: Array) -> Array:
    if unit.column is None:
        return array
    width = max((other.column or 0) + len(other.low) for other in net.inputs if other.source == unit.source)
    if array.shape[1] != width:
        raise InputError(f"{net.name} takes {width} values a frame, but {unit.source} has {array.shape[1]}")
    return array[:, [unit.column]]


def _read(unit: Input, array: Array, lengths: Ints) -> Array:
    if (unit.kind, unit.source, len(unit.low)) == (Kind.INDEX, "X", 1) and array.shape[1] == unit.levels > 1:
        array = _from_one_hot(array, lengths)
    if array.shape[1] != len(unit.low):
        raise InputError(
            f"{unit} takes {len(unit.low)} values a frame, but {unit.source} has {array.shape[1]}"
        )
    _check_values(unit, array, lengths)
    if unit.ahead:
        last = np.repeat(np.cumsum(lengths) - 1, lengths)
        array = array[np.minimum(np.arange(len(array)) + unit.ahead, last)]
    return np.ascontiguousarray(array, dtype=np.int64 if unit.kind is Kind.INDEX else np.float64)


def _check_values(unit: Input, array: Array, lengths: Ints) -> None:
    if unit.kind is Kind.INDEX:
        if array.dtype.kind != "f" and array.min() >= 0 and array.max() < unit.levels:
            return
        good = (array >= 0) & (array < unit.levels) & (array == np.floor(array))
        rule = f"a whole number from 0 to {unit.levels - 1}"
    else:
        good = np.isfinite(array)
        if unit.kind is Kind.LOG:
            good |= np.isneginf(array)
        if unit.kind is Kind.PROB:
            good &= array >= 0
        rule = f"a valid {unit.kind.value}"
    if not good.all():
        row, column = np.argwhere(~good)[0]
        sequence, frame = locate(lengths, row)
        where = f"{unit.source}, sequence {sequence}, frame {frame}"
        raise InputError(f"{where}: {array[row, column]} is not {rule}, as {unit} needs")
