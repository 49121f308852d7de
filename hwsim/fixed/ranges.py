"""Interval analysis of a lowered netlist: what each element of each signal can reach."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hwsim.fixed.lower import Ratio, Relative
from hwsim.netlist import (
    Activation,
    Delay,
    Input,
    Kind,
    LogSum,
    Lookup,
    Max,
    Netlist,
    Product,
    Stage,
    Sum,
    Unit,
    Wire,
)
from hwsim.netlist.batch import Array
from hwsim.netlist.filters import State
from hwsim.reference.spec import FUNCTIONS

DEPTH_NATS = 2.0**15  # by default, how far below the best a score in a loop is followed
_ROUNDS = 48  # of a loop's intervals, before their growth is extrapolated


@dataclass(frozen=True)
class Range:
    """Per element, the bounds of its finite values, and whether it can also be −∞."""

    low: Array
    high: Array
    dead: Array

    @classmethod
    def of(cls, values: Array) -> Range:
        dead = np.isneginf(values)
        finite = np.where(dead, 0.0, values)
        return cls(finite, finite, dead)

    @classmethod
    def between(
        cls, low: Array | float, high: Array | float, shape: int | tuple[int, ...], dead: bool = False
    ) -> Range:
        return cls(np.full(shape, low, np.float64), np.full(shape, high, np.float64), np.full(shape, dead))

    def __str__(self) -> str:
        return f"{self.low.min() + 0.0:.5g} to {self.high.max() + 0.0:.5g}" + (
            ", or -inf" if self.dead.any() else ""
        )

    @property
    def size(self) -> Array:
        """The largest magnitude of each element."""
        return np.maximum(-self.low, self.high)

    def hull(self, other: Range) -> Range:
        return Range(
            np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.dead | other.dead
        )

    def clipped(self, low: float, high: float) -> Range:
        return Range(np.clip(self.low, low, high), np.clip(self.high, low, high), self.dead)

    def times(self, other: Range) -> Range:
        corners = np.array([a * b for a in (self.low, self.high) for b in (other.low, other.high)])
        return Range(corners.min(axis=0), corners.max(axis=0), self.dead | other.dead)


def read(wire: Wire, ranges: Mapping[str, Range]) -> Range:
    """The range of each element of a wire."""
    if not len(wire):
        return Range.between(0, 0, 0)
    parts = [ranges[name] for name in wire.sources]
    at = np.cumsum([0, *(len(part.low) for part in parts)])[wire.which] + wire.element
    return Range(
        *(np.concatenate([getattr(p, field) for p in parts])[at] for field in ("low", "high", "dead"))
    )


def reach(unit: Unit, ranges: Mapping[str, Range]) -> Range:
    """The range of a unit's main signal in exact arithmetic, given those of its signals and parameters."""
    operands = [read(wire, ranges) for wire in unit.wires.values()]
    constants = [ranges[name] for name in unit.parameters]
    match unit:
        case Input():
            return Range.between(unit.low, unit.high, len(unit.low), unit.kind is Kind.LOG)
        case Lookup():
            table = (operands + constants)[1]
            low, high, dead = (x.reshape(unit.rows, -1) for x in (table.low, table.high, table.dead))
            return Range(low.min(axis=0), high.max(axis=0), np.logical_or.reduce(dead))
        case Sum():
            terms, bias = operands[0].times(constants[0]), constants[1]
            low, high, dead = (
                np.bincount(unit.group_of, x, len(unit.groups)) for x in (terms.low, terms.high, terms.dead)
            )
            total = Range(low + bias.low, high + bias.high, (dead > 0) | bias.dead)
            return total.clipped(-np.inf, unit.ceiling) if isinstance(unit, Relative) else total
        case Product():
            return operands[0].times(operands[1])
        case Max() | LogSum():
            x, starts = operands[0], unit.starts[:-1]
            dead = np.logical_and.reduceat(x.dead, starts)
            certain = np.maximum.reduceat(np.where(x.dead, -np.inf, x.low), starts)
            low = np.where(dead, np.minimum.reduceat(x.low, starts), certain)
            gain = np.log(unit.groups) if isinstance(unit, LogSum) else 0.0
            return Range(low, np.maximum.reduceat(x.high, starts) + gain, dead)
        case Ratio():
            return Range.between(0.0, 1.0, len(unit.x))
        case Activation():
            return _activation(unit, operands[0])
        case Delay():
            return operands[0].hull(constants[0])
    raise TypeError(f"{unit} is not a lowered unit")


def _activation(unit: Activation, x: Range) -> Range:
    function, alive = FUNCTIONS[unit.function], np.zeros_like(x.dead)
    if unit.function == "square":
        return Range(np.square(np.clip(0.0, x.low, x.high)), np.square(x.size), alive)
    if unit.function == "log":  # no format resolves a probability under 2⁻⁶⁴
        return Range(np.log(np.maximum(x.low, 2.0**-64)), np.log(np.maximum(x.high, 2.0**-64)), x.low <= 0)
    with np.errstate(over="ignore"):
        low, high = function(np.where(x.dead, -np.inf, x.low)), function(x.high)
    return Range(low.astype(np.float64), high.astype(np.float64), alive)


def index_ranges(unit: Unit) -> dict[str, Range]:
    """The range of a Max's second signal."""
    return (
        {unit.signals[1].name: Range.between(0, unit.groups - 1.0, len(unit.groups))}
        if isinstance(unit, Max)
        else {}
    )


def needed_ranges(net: Netlist, longest: int, seen: Mapping[str, float]) -> dict[str, Range]:
    """The range that each signal's format should hold, over sequences of up to `longest` steps.

    Intervals can grow without bound where a signal does not, as in a resonant filter. There the
    largest magnitude `seen` in simulation, with headroom, takes their place.
    """
    ranges = {name: Range.of(parameter.values) for name, parameter in net.parameters.items()}
    for stage in net.stages:
        for unit in stage.units:
            ranges |= index_ranges(unit)
        if stage.loop:
            _settle(stage, ranges, math.ceil(longest / stage.period), seen)
            continue
        unit = stage.units[0]
        found = reach(unit, ranges)
        if not unit.signals[0].kind.is_log and 0 < seen.get(unit.name, 0) < found.size.max() / 2**16:
            found = found.clipped(-64 * seen[unit.name], 64 * seen[unit.name])
        ranges[unit.name] = found.clipped(-(2.0**200), 2.0**200)
    return ranges


def _settle(stage: Stage, ranges: dict[str, Range], frames: int, seen: Mapping[str, float]) -> None:
    delays = [unit for unit in stage.units if isinstance(unit, Delay)]

    def spread() -> None:
        for unit in stage.units:
            if not isinstance(unit, Delay):
                found = reach(unit, ranges).clipped(-(2.0**200), 2.0**200)
                if isinstance(unit, Relative):  # just inside a power of two, leaving a code for −∞
                    found = replace(found, low=np.full_like(found.low, 1 - DEPTH_NATS))
                ranges[unit.name] = found

    if states := [delay for delay in delays if isinstance(delay, State)]:  # a filter knows its own bounds
        for state in states:
            most = state.bound(read(state.filter.x, ranges).size)
            ranges[state.name] = Range.between(-most, most, len(most))
        spread()
        return
    ranges |= {delay.name: ranges[f"{delay.name}.initial"] for delay in delays}
    sizes: list[Array] = []
    rounds = _ROUNDS + 2 * len(delays)
    for _ in range(rounds):
        spread()
        before = [ranges[delay.name] for delay in delays]
        ranges |= {delay.name: reach(delay, ranges).hull(ranges[delay.name]) for delay in delays}
        after = [ranges[delay.name] for delay in delays]
        if all(
            np.array_equal([a.low, a.high, a.dead], [b.low, b.high, b.dead])
            for a, b in zip(before, after, strict=True)
        ):
            return
        sizes.append(np.array([r.size.max() for r in after]))
    stride = rounds // 4
    earlier, lately = sizes[-1 - stride] - sizes[-1 - 2 * stride], sizes[-1] - sizes[-1 - stride]
    for delay, size, first, second in zip(delays, sizes[-1], earlier, lately, strict=True):
        if second > 1.001 * first or size >= 2.0**200:
            limit = 64 * (seen.get(delay.name) or 1.0)
        elif second < 0.999 * first:  # the rest of a geometric series
            limit = size + second * second / (first - second)
        else:
            limit = size + second / stride * frames
        found = ranges[delay.name]
        ranges[delay.name] = Range(-limit * (found.low < 0), limit * (found.high > 0), found.dead)
    spread()
