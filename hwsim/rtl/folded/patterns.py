"""A list of numbers that hardware must count through, written as counters and the least table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

import numpy as np

from hwsim.netlist.wire import Ints

SHORT_TABLE = 16  # words; up to here each bit is one LUT


@dataclass(frozen=True, eq=False)
class Table:
    """These words, over and over. One word is a constant."""

    words: Ints


@dataclass(frozen=True)
class Ramp:
    """`count` numbers from `start`, `stride` apart, over and over."""

    start: int
    stride: int
    count: int


@dataclass(frozen=True)
class Window:
    """1 in the places `first` to `last` of every `count`, and otherwise 0."""

    first: int
    last: int
    count: int


@dataclass(frozen=True)
class Nested:
    """Two loops: `inner` plus `outer`, which moves on once in every `count` places."""

    inner: Pattern
    count: int
    outer: Pattern


@dataclass(frozen=True)
class Marks:
    """Runs of these `sizes`, none over `longest`: 1 in the last place of each or, if `opening`, in the first."""

    sizes: Pattern
    longest: int
    opening: bool = False


@dataclass(frozen=True, eq=False)
class Rows:
    """For each of the `runs`, the `words` from one of `starts` on, with one of `offsets` added."""

    words: Ints
    runs: Marks
    starts: Pattern
    offsets: Pattern


@dataclass(frozen=True, eq=False)
class Indexed:
    """The `words` at the places that `address` gives."""

    words: Ints
    address: Pattern


Pattern = Table | Ramp | Window | Nested | Marks | Rows | Indexed


def compress(values: Ints, rows: Ints | None = None) -> Pattern:
    """The pattern of a list that is played once. `rows` are the sizes of runs that may be alike, as a Sum's groups."""
    found = _loops(_repeated(values))
    if table_bits(found) <= 4 * SHORT_TABLE:
        return found
    others: list[Pattern] = []
    if values.min() == 0 and values.max() == 1:
        others.append(_marks(values))
    if rows is not None and 2 < len(rows) < len(values) and table_bits(found) > 32 * SHORT_TABLE:
        others += [_rows(values, rows, offsets) for offsets in (False, True)]
    return _cheapest(found, others)


def paced(cycles: Ints) -> Pattern:
    """From the first of these cycles on, 1 for each that is one of them."""
    gaps = np.diff(cycles)
    # A last run has no gap after it, so the gaps repeat only once the longest is added.
    gaps = _repeated(np.append(gaps, gaps.max(initial=1)))
    mask = np.zeros(gaps.sum(), np.int64)
    mask[np.cumsum(gaps) - gaps] = 1
    return _cheapest(_loops(mask), [Marks(_loops(gaps), int(gaps.max()), opening=True)])


def _cheapest(plain: Pattern, others: Sequence[Pattern]) -> Pattern:
    """The others have more counters, so they must save a good part of the table."""
    best = min(others, key=table_bits, default=plain)
    return best if 1.25 * table_bits(best) + 4 * SHORT_TABLE < table_bits(plain) else plain


def tables(pattern: Pattern) -> list[Ints]:
    """The words that a pattern stores."""
    own = [pattern.words] if isinstance(pattern, Table | Rows | Indexed) and len(pattern.words) > 1 else []
    return own + [words for part in parts(pattern) for words in tables(part)]


def parts(pattern: Pattern) -> list[Pattern]:
    return [part for part in vars(pattern).values() if isinstance(part, Pattern)]


def table_bits(pattern: Pattern) -> int:
    return sum(len(words) * int(np.ptp(words)).bit_length() for words in tables(pattern))


def _repeated(values: Ints) -> Ints:
    """The start of a list that gives all of it when repeated, and perhaps some more."""
    again = np.flatnonzero(values[1:] == values[0])[:1] + 1
    return values[: _period(values, sorted([*_divisors(len(values)), *again.tolist()]))]


def _period(values: Ints, candidates: Sequence[int]) -> int:
    return next(
        period
        for period in candidates
        if all(
            np.array_equal(later := values[period : period + n], values[: len(later)])
            for n in (32, len(values))
        )
    )


def _divisors(n: int) -> list[int]:
    low = [d for d in range(1, isqrt(n) + 1) if n % d == 0]
    return sorted({*low, *(n // d for d in low)})


def _loops(values: Ints) -> Pattern:
    """The pattern of a list that may be played over and over."""
    values = values[: _period(values, _divisors(len(values)))]
    count, strides = len(values), np.diff(values)
    if count == 1:
        return Table(values)
    bends = np.flatnonzero(strides != strides[0])
    if not len(bends):
        return Ramp(int(values[0]), int(strides[0]), count)
    if values.min() == 0 and values.max() == 1 and np.ptp(ones := np.flatnonzero(values)) == len(ones) - 1:
        return Window(int(ones[0]), int(ones[-1]), count)
    # The first straight run is the likeliest inner loop; a smaller divisor would cut it in pieces.
    for inner in [int(bends[0]) + 1, *_divisors(count)[1:-1]] if count > SHORT_TABLE else []:
        if count % inner == 0:
            grid = values.reshape(-1, inner)
            first = grid[0] - grid[0].min()
            outer = grid[:, 0] - first[0]
            if all((grid[:n] == first + outer[:n, None]).all() for n in (2, len(grid))):
                return Nested(_loops(first), inner, _loops(outer))
    return Table(values)


def _rows(values: Ints, sizes: Ints, offset: bool) -> Rows:
    """Each distinct row is stored once, and a short one not at all if a longer one holds it."""
    ends = np.cumsum(sizes)
    offsets = np.minimum.reduceat(values, ends - sizes) * offset
    data, size = (values - offsets.repeat(sizes)).astype(np.int64).tobytes(), 8
    rows = [data[size * (end - n) : size * end] for end, n in zip(ends.tolist(), sizes.tolist(), strict=True)]
    words, starts, longest = bytearray(), {}, int(sizes.max())
    for row in sorted(dict.fromkeys(rows), key=len, reverse=True):
        at = words.find(row) if len(row) < size * longest else -1
        if at < 0 or at % size:
            at = len(words)
            words += row
        starts[row] = at // size
    at_each = np.array([starts[row] for row in rows])
    return Rows(
        np.frombuffer(words, np.int64), Marks(_loops(sizes), longest), _loops(at_each), _loops(offsets)
    )


def _marks(mask: Ints) -> Marks:
    ones, opening = np.flatnonzero(mask), bool(mask[0] and not mask[-1])
    sizes = np.diff(ones, append=len(mask)) if opening else np.diff(ones, prepend=-1)
    if not opening and not mask[-1]:  # the list ends before the last run does
        sizes = np.append(sizes, len(mask) - ones[-1])
    return Marks(_loops(sizes), int(sizes.max()), opening)
