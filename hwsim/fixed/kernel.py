"""The integer model's arithmetic: one compiled interpreter, to which a datapath is only data."""

from __future__ import annotations

import numpy as np
from numba import njit

from hwsim.fixed.formats import IMPOSSIBLE, ROUNDINGS
from hwsim.fixed.recipes import GUARD_BITS
from hwsim.netlist.wire import Ints

OPERATIONS = "input table select sum product max logsum ratio delay ramp step square curve log exp".split()  # noqa: SIM905
INPUT, TABLE, SELECT, SUM, PRODUCT, MAX, LOGSUM, RATIO, DELAY, RAMP, STEP, SQUARE, CURVE, LOG, EXP = range(15)
NEAREST, EVEN = ROUNDINGS.index("nearest"), ROUNDINGS.index("even")

# One record per unit. Fields that end in `_at` are places in the pool of constants; a wire there is
# its elements' places among the values, then the left shift that aligns each.
_FIELDS = """
    operation period size place index_place a_at a_size b_at b_size starts_at weights_at bias_at
    shift rounding low high infinite floor_is_routine limited evidence
    start stop segment base_at slope_at mantissa factor x_low x_high x_fraction drop top lift
"""
UNIT = np.dtype([(name, np.int64) for name in _FIELDS.split()])
IS_OVERFLOW, IS_IMPOSSIBLE = 1, 2


@njit(cache=True, nogil=True)
def run(
    units: np.ndarray,
    pool: Ints,
    inputs: Ints,
    ends: Ints,
    start: int,
    offset: int,
    unfinished: bool,
    held: Ints,
    recorded: Ints,
    records: Ints,
    flags: np.ndarray,
    saturations: Ints,
) -> None:
    """Step through the sequences that run from row `start` of `inputs` and end before each of `ends`.

    A row of `recorded` is a signal's period, place, size and next free spot in `records`. `flags`
    gets the sticky flags of each step, and `saturations` each unit's overflows and floorings.
    Part of a sequence starts at its step `offset`; `held` carries the delays' values, then the flags.
    """
    values = np.zeros(len(held), np.int64)
    widest = max(units["a_size"].max(), units["b_size"].max(), units["size"].max())
    a, b, result = np.empty(widest, np.int64), np.empty(widest, np.int64), np.empty(widest, np.int64)
    for end in ends:
        sticky = held[-1] if offset else 0
        for row in range(start, end):
            step, last = row - start + offset, row == end - 1 and not unfinished
            for number in range(len(units)):
                u = units[number]
                if not _due(u.period, step, last):
                    continue
                if u.operation == INPUT:
                    for i in range(u.size):
                        result[i] = inputs[row, u.a_at + i]
                elif u.operation == DELAY and step < u.period:
                    for i in range(u.size):
                        values[u.place + i] = pool[u.bias_at + i]
                    continue
                elif u.operation == DELAY:
                    for i in range(u.size):
                        result[i] = held[u.place + i]
                else:
                    _fetch(pool, u.a_at, u.a_size, values, a, 0)
                    _fetch(pool, u.b_at, u.b_size, values, b, 0)
                    _compute(u, pool, a, b, result, values)
                sticky |= _finish(u, result, values, saturations, number)
            for number in range(len(units)):
                u = units[number]
                if u.operation == DELAY and _due(u.period, step, last):
                    _fetch(pool, u.a_at, u.a_size, values, held, u.place)
            for k in range(len(recorded)):
                if _due(recorded[k, 0], step, last):
                    place, size, spot = recorded[k, 1], recorded[k, 2], recorded[k, 3]
                    for i in range(size):
                        records[spot + i] = values[place + i]
                    recorded[k, 3] += size
            flags[row] = sticky
        start, held[-1] = end, sticky


@njit(cache=True, inline="always")
def _due(period: int, step: int, last: bool) -> bool:
    return period == 1 or last or (step + 1) % period == 0


@njit(cache=True, inline="always")
def _fetch(pool: Ints, at: int, size: int, values: Ints, into: Ints, offset: int) -> None:
    for i in range(size):
        value = values[np.uint64(pool[np.uint64(at + i)])]
        into[np.uint64(offset + i)] = (
            value if value == IMPOSSIBLE else value << pool[np.uint64(at + size + i)]
        )


@njit(cache=True, inline="always")
def _compute(u: np.record, pool: Ints, a: Ints, b: Ints, result: Ints, values: Ints) -> None:
    """The unit's exact results, from its operands `a` and `b`."""
    operation = u.operation
    if operation == SUM:
        for j in range(u.size):
            total = pool[u.bias_at + j]
            neg_inf = total == IMPOSSIBLE
            for i in range(pool[u.starts_at + j], pool[u.starts_at + j + 1]):
                term = a[np.uint64(i)]
                neg_inf |= term == IMPOSSIBLE
                total += term * pool[np.uint64(u.weights_at + i)]
            result[j] = IMPOSSIBLE if neg_inf else total
    elif operation == MAX:
        for j in range(u.size):
            first = best = pool[u.starts_at + j]
            for i in range(first + 1, pool[u.starts_at + j + 1]):
                best = i if a[np.uint64(i)] > a[np.uint64(best)] else best
            result[j], values[u.index_place + j] = a[best], best - first
    elif operation == LOGSUM:
        for j in range(u.size):
            first = pool[u.starts_at + j]
            other = a[first + 1] if pool[u.starts_at + j + 1] > first + 1 else IMPOSSIBLE
            larger, smaller = max(a[first], other), min(a[first], other)
            correction = 0 if smaller == IMPOSSIBLE else _curve(u, pool, larger - smaller)
            result[j] = IMPOSSIBLE if larger == IMPOSSIBLE else (larger << GUARD_BITS) + correction
    elif operation in (TABLE, SELECT):
        for j in range(u.size):
            entry = a[j if u.a_size > 1 else 0] * u.size + j
            result[j] = pool[u.weights_at + entry] if operation == TABLE else b[entry]
    elif operation == PRODUCT:
        for j in range(u.size):
            result[j] = a[j] * b[j]
    elif operation == RATIO:
        lead, inverse = 0, 0
        for j in range(u.size):
            if j == 0 or b[j] != b[j - 1]:
                lead = _leading_one(b[j])
                inverse = _curve(u, pool, _shifted(b[j], u.mantissa - lead) & ((1 << u.mantissa) - 1))
            result[j] = _shifted(a[j], u.mantissa - lead) * inverse
    else:
        for j in range(u.size):
            result[j] = _activation(u, pool, a[j])


@njit(cache=True, inline="always")
def _activation(u: np.record, pool: Ints, x: int) -> int:
    if u.operation == RAMP:
        return max(x, 0)
    if u.operation == STEP:
        return 1 if x > 0 else 0
    if u.operation == SQUARE:
        return x * x
    argument, whole = x, 0
    if u.operation == LOG:
        whole = _leading_one(x)
        argument = _shifted(x, u.mantissa - whole) - (1 << u.mantissa)
    elif u.operation == EXP:
        power = (min(max(x, u.x_low), u.x_high) * u.factor) >> u.drop
        whole = power >> u.mantissa
        argument = power - (whole << u.mantissa)
    y = _curve(u, pool, argument)
    if u.operation == LOG:
        return y + (whole - u.x_fraction) * u.factor if x else IMPOSSIBLE
    if u.operation == EXP:
        return 0 if x == IMPOSSIBLE else (y << u.lift) >> min(u.top - whole, 63)
    return y


@njit(cache=True, inline="always")
def _curve(u: np.record, pool: Ints, x: int) -> int:
    offset = min(max(x, u.start), u.stop) - u.start
    i = offset >> u.segment
    return pool[u.base_at + i] + ((pool[u.slope_at + i] * (offset - (i << u.segment))) >> u.segment)


@njit(cache=True)
def _leading_one(x: int) -> int:
    place = 0
    for width in (32, 16, 8, 4, 2, 1):
        if x >> (place + width):
            place += width
    return place


@njit(cache=True)
def _shifted(x: int, left: int) -> int:
    return x << left if left >= 0 else x >> -left


@njit(cache=True, inline="always")
def _finish(u: np.record, result: Ints, values: Ints, saturations: Ints, number: int) -> int:
    """Round, saturate and store the results, and give the flags that they raise."""
    shift, low, high = u.shift, u.low, u.high
    half = 1 << (shift - 1) if shift > 0 and u.rounding in (NEAREST, EVEN) else 0
    to_even = shift > 0 and u.rounding == EVEN
    nothing = IMPOSSIBLE if u.floor_is_routine else 0
    above = below = something = 0
    for j in range(u.size):
        x = result[j]
        if x != IMPOSSIBLE:
            x = _shifted(x + half - (to_even and not (x >> shift) & 1), -shift)
        if x != IMPOSSIBLE or not u.infinite:
            above += x > high
            below += x < low
            x = IMPOSSIBLE if u.limited and u.infinite and x < low else min(max(x, low), high)
        something += x != nothing
        values[u.place + j] = x
    if u.limited and not u.floor_is_routine:
        return 0
    overflows = above if u.floor_is_routine else above + below
    saturations[number, 0] += overflows
    saturations[number, 1] += above + below - overflows
    return (IS_OVERFLOW if overflows else 0) | (IS_IMPOSSIBLE if u.evidence and not something else 0)
