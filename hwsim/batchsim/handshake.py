"""How a design is fed and tapped, and the rules that hold for a run on either engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Value

from hwsim.batchsim.graph import span
from hwsim.batchsim.kernel import State, check_state, thread_count
from hwsim.errors import InputError, ToolError
from hwsim.options import check_count, refusing_unknown


@refusing_unknown
@dataclass(frozen=True, eq=False)
class Feed:
    """An input handshake. `values` are input ports or slices; `hold` ties other inputs to constants."""

    valid: Any
    ready: Any
    values: Sequence[Any]
    hold: Sequence[tuple[Any, int]] = ()


@refusing_unknown
@dataclass(frozen=True, eq=False)
class Tap:
    """Values anywhere in the design, recorded as `dtype` in each cycle in which the strobe is high."""

    strobe: Any
    values: Sequence[Any]
    dtype: Any = np.int64


@dataclass(frozen=True, eq=False)
class Request:
    """A run, once checked. Each stream's rows begin at `starts`, and its part of a tap's `out` at `records`."""

    rows: np.ndarray
    starts: np.ndarray
    records: dict[str, np.ndarray]
    out: dict[str, np.ndarray]
    max_cycles: int


class HandshakeSimulator(ABC):
    """What `StreamSimulator` and `AmaranthSimulator` have in common: their calls, and the checks on them."""

    def __init__(self, feed: Feed, taps: Mapping[str, Tap]) -> None:
        self.feed = _checked_feed(feed)
        self.taps = {name: _checked_tap(name, tap) for name, tap in taps.items()}
        self._columns = len(self.feed.values)
        self._records = {name: (len(tap.values), tap.dtype) for name, tap in self.taps.items()}

    def start(self, streams: int) -> State:
        """Streams just out of reset. Each `run` that is given this state carries on from the last."""
        return State(self, check_count(streams, "streams", 0))

    @refusing_unknown
    def run(
        self,
        rows: Any,
        counts: Any,
        expect: Mapping[str, Any],
        *,
        max_cycles: int,
        threads: int | None = None,
        state: State | None = None,
    ) -> dict[str, np.ndarray]:
        """Offer each stream its `counts` rows, until it has taken them and given the records in `expect`.

        `rows` has a column for each fed value, and `expect` each wanted tap's count for each stream. `threads`
        limits the cores, and `state` comes from `start`. Returns each wanted tap's records. Rows and records
        have the streams end to end. Raises `InputError` for rows that do not fit, and `ToolError` if a stream
        takes over `max_cycles` or a tap fires too often; `state` then stays as it was.
        """
        rows, starts = _integers(rows, "rows", 2), _starts(counts, "counts")
        streams, shape = len(starts) - 1, (int(starts[-1]), self._columns)
        if rows.shape != shape:
            raise InputError(f"rows has shape {rows.shape}, but counts and the feed call for {shape}")
        for name in expect:
            if name not in self._records:
                raise InputError(
                    f"there is no tap {name!r}; the taps are {', '.join(map(repr, self._records))}"
                )
        records = {
            name: _starts(expect[name], f"expect[{name!r}]") for name in self._records if name in expect
        }
        out = {}
        for name, at in records.items():
            if len(at) != len(starts):
                raise InputError(f"expect[{name!r}] has {len(at) - 1} streams, but counts has {streams}")
            columns, dtype = self._records[name]
            out[name] = np.empty((at[-1], columns), dtype)
        request = Request(rows, starts, records, out, check_count(max_cycles, "max_cycles", 0))
        check_state(state, self, streams)
        saved = self._simulate(request, thread_count(threads), state)
        if state is not None:
            state.saved = saved
        return out

    @abstractmethod
    def _simulate(self, request: Request, threads: int, state: State | None) -> Any:
        """Fill `request.out`, and give what `state` is to hold next."""


def _value(value: Any, what: str, widest: int) -> Any:
    try:
        value = Value.cast(value)
    except TypeError:
        raise InputError(f"{what} must be an Amaranth value, not {value!r}") from None
    if len(value) > widest:
        raise InputError(f"{what} is {len(value)} bits wide; the limit is {widest}")
    return value


def _checked_feed(feed: Feed) -> Feed:
    """The same feed, with plain Amaranth values of the allowed widths."""
    hold = [(_value(port, "a held port", 1 << 16), number) for port, number in feed.hold]
    for port, number in hold:
        least, most = span(len(port), port.shape().signed)
        if not isinstance(number, int | np.integer) or not least <= number <= most:
            raise InputError(f"cannot hold {port!r} at {number!r}: it takes {least} to {most}")
    return Feed(
        _value(feed.valid, "the feed's valid", 1),
        _value(feed.ready, "the feed's ready", 1),
        [_value(value, f"value {index} of the feed", 64) for index, value in enumerate(feed.values)],
        [(port, int(number)) for port, number in hold],
    )


def _checked_tap(name: str, tap: Tap) -> Tap:
    values = [_value(value, f"value {index} of tap {name!r}", 64) for index, value in enumerate(tap.values)]
    dtype = np.dtype(tap.dtype)
    if dtype.kind not in "iu" or not dtype.isnative:
        raise InputError(f"the dtype of tap {name!r} must be a native integer type, not {dtype}")
    for index, value in enumerate(values if dtype != np.int64 else ()):
        least, most = span(len(value), value.shape().signed)
        if least < np.iinfo(dtype).min or most > np.iinfo(dtype).max:
            raise InputError(
                f"value {index} of tap {name!r} is {value.shape()!r}, which does not fit {dtype}"
            )
    return Tap(_value(tap.strobe, f"the strobe of tap {name!r}", 1), values, dtype)


def _integers(values: Any, what: str, dimensions: int) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} is ragged") from None
    if array.ndim != dimensions or (array.size and array.dtype.kind not in "biu"):
        raise InputError(
            f"{what} must be a {dimensions}-D array of integers, not {array.dtype} {array.shape}"
        )
    narrow = array.dtype.kind in "iu" and array.itemsize < 8 and array.dtype.isnative
    return np.ascontiguousarray(array, array.dtype if narrow else np.int64)


def _starts(counts: Any, what: str) -> np.ndarray:
    counts = _integers(counts, what, 1).astype(np.int64, copy=False)
    if counts.min(initial=0) < 0 or counts.max(initial=0) >= 1 << 40:
        raise InputError(f"{what} must be from 0 to 2**40, but goes from {counts.min()} to {counts.max()}")
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def accepted(value: Any) -> tuple[int, int]:
    """The range of a fed value. A slice has no sign, so an unsigned value also takes two's complement."""
    width = len(value)
    return span(width, True)[0], span(width, value.shape().signed or width == 64)[1]


def check_rows(feed: Feed, rows: np.ndarray) -> None:
    for column, value in enumerate(feed.values):
        least, most = accepted(value)
        for row in np.flatnonzero((rows[:, column] < least) | (rows[:, column] > most))[:1]:
            raise InputError(f"rows[{row}, {column}] is {rows[row, column]}, which does not fit {value!r}")


def surplus(tap: str, stream: int, expected: int) -> ToolError:
    return ToolError(f"tap {tap!r} of stream {stream} fired more often than the expected {expected} times")


def stalled(
    stream: int, cycles: int, rows: tuple[int, int], records: Mapping[str, tuple[int, int]]
) -> ToolError:
    """Each pair is how many there were, and how many there should have been."""
    short = [f"tap {name!r} gave {got} of {due} records" for name, (got, due) in records.items() if got < due]
    taken = "the design took {} of {} rows".format(*rows)
    return ToolError(f"stream {stream} is not done after {cycles} cycles: {', '.join([*short[:5], taken])}")
