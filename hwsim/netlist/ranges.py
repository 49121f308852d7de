"""Range analysis: what each element of each signal can reach, in every back end.

Intervals give the ranges. Where they grow and the signal does not, a filter declares its own, and
elsewhere the peaks of a simulation stand in.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import assert_never, cast

import numpy as np

from hwsim.netlist import units
from hwsim.netlist.batch import Array
from hwsim.netlist.filters import State, gains
from hwsim.netlist.graph import Netlist, Stage
from hwsim.netlist.wire import Kind, Wire

UNBOUNDED = 2.0**200  # keeps products of ranges finite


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
        finite = f"{self.low.min() + 0.0:.5g} to {self.high.max() + 0.0:.5g}" if self.low.size else "nothing"
        return f"{finite}, or -inf" if self.dead.any() else finite

    @property
    def size(self) -> Array:
        """The largest magnitude of each element."""
        return np.maximum(-self.low, self.high)

    def equals(self, other: Range) -> bool:
        return self is other or all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def hull(self, other: Range) -> Range:
        return Range(
            np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.dead | other.dead
        )

    def clipped(self, low: Array | float, high: Array | float) -> Range:
        return Range(np.clip(self.low, low, high), np.clip(self.high, low, high), self.dead)

    def times(self, other: Range) -> Range:
        corners = np.array([a * b for a in (self.low, self.high) for b in (other.low, other.high)])
        return Range(corners.min(axis=0), corners.max(axis=0), self.dead | other.dead)


Rule = Callable[[units.Unit, Mapping[str, Range]], tuple[Range, ...]]
AnyUnit = (
    units.Input
    | units.Lookup
    | units.Sum
    | units.Product
    | units.Max
    | units.LogSum
    | units.Normalize
    | units.Activation
    | units.Delay
    | units.Filter
    | units.Total
)


def elements(wire: Wire, per_signal: Mapping[str, Array]) -> Array:
    """A wire's elements, along the last axis of the arrays of its signals."""
    parts = [per_signal[name] for name in wire.sources]
    starts = np.cumsum([0, *(part.shape[-1] for part in parts)])
    return np.concatenate(parts, axis=-1)[..., starts[wire.which] + wire.element]


def read(wire: Wire, ranges: Mapping[str, Range]) -> Range:
    """The range of each element of a wire."""
    if not len(wire):
        return Range.between(0, 0, 0)
    low, high, dead = elements(
        wire, {name: np.array([*vars(ranges[name]).values()]) for name in wire.sources}
    )
    return Range(low, high, dead > 0)


def reach(unit: units.Unit, ranges: Mapping[str, Range]) -> tuple[Range, ...]:
    """The ranges of a unit's signals in exact arithmetic, given those of its inputs and parameters."""
    given = [read(wire, ranges) for wire in unit.wires.values()] + [ranges[name] for name in unit.parameters]
    match known := cast(AnyUnit, unit):
        case units.Input():
            return (Range.between(known.low, known.high, len(known.low), known.kind is Kind.LOG),)
        case units.Lookup():
            low, high, dead = (x.reshape(known.rows, -1) for x in vars(given[1]).values())
            return (Range(low.min(axis=0), high.max(axis=0), np.logical_or.reduce(dead)),)
        case units.Sum():
            terms, bias = _added(known, given[0].times(given[1])), given[2]
            low, high, dead = terms.low + bias.low, terms.high + bias.high, terms.dead | bias.dead
            return (Range(np.floor(low), np.ceil(high), dead) if known.whole else Range(low, high, dead),)
        case units.Product():
            return (given[0].times(given[1]),)
        case units.Max():
            return _best(known, given[0]), Range.between(0, known.groups - 1.0, len(known.groups))
        case units.LogSum():
            best = _best(known, given[0])
            return (Range(best.low, best.high + np.log(known.groups), best.dead),)
        case units.Normalize():
            if known.x.kind is Kind.PROB:
                return Range.between(0, 1, len(known.x)), _activation("log", _added(known, given[0]))
            x, best = given[0], _best(known, given[0])
            return Range(np.minimum(x.low - best.high[known.group_of], 0), 0 * x.high, x.dead), best
        case units.Activation():
            return (_activation(known.function, given[0]),)
        case units.Delay():
            return (given[0].hull(given[1]),)
        case units.Filter():
            most = gains(known)[0] * given[0].size.repeat(known.stages)
            return (Range.between(-most, most, len(most)),)
        case units.Total():
            return (given[0].times(Range.between(1, UNBOUNDED, 1)),)
        case _:
            assert_never(known)


def _added(unit: units.Grouped, x: Range) -> Range:
    low, high, dead = (np.bincount(unit.group_of, part, len(unit.groups)) for part in vars(x).values())
    return Range(low, high, dead > 0)


def _best(unit: units.Grouped, x: Range) -> Range:
    starts = unit.starts[:-1]
    dead = np.logical_and.reduceat(x.dead, starts)
    certain = np.maximum.reduceat(np.where(x.dead, -np.inf, x.low), starts)
    low = np.where(dead, np.minimum.reduceat(x.low, starts), certain)
    return Range(low, np.maximum.reduceat(x.high, starts), dead)


def _activation(function: units.Function, x: Range) -> Range:
    ends = np.array([np.where(x.dead, -np.inf, x.low), x.high])
    match function:
        case "ramp":
            ends = np.maximum(ends, 0.0)
        case "step":
            ends = 1.0 * (ends > 0)
        case "sigmoid":
            ends = 0.5 + 0.5 * np.tanh(ends / 2)
        case "tanh":
            ends = np.tanh(ends)
        case "square":
            ends = np.square([np.clip(0.0, x.low, x.high), x.size])
        case "exp":
            ends = np.exp(np.minimum(ends, math.log(UNBOUNDED)))
        case "log":  # no back end resolves a probability under 2⁻⁶⁴
            ends = np.log(np.maximum(ends, 2.0**-64))
        case _:
            assert_never(function)
    return Range(ends[0], ends[1], (x.low <= 0) & (function == "log"))


@dataclass(frozen=True)
class Analysis:
    """A back end's analysis of a netlist. `rule` is `reach`, as that back end's own limits change it.

    `peak` gives each element's largest magnitude in a simulation, or None if it has no such signal. A
    loop whose intervals diverge gets `headroom` times that; if `snug`, so does one that they bound slowly.
    """

    net: Netlist
    rule: Rule
    peak: Callable[[str], Array | None]
    headroom: float
    snug: bool = False

    def ranges(self, constants: Mapping[str, Range], steps: int) -> dict[str, Range]:
        """Those of the parameters, which are given, and of the signals in sequences of up to `steps`."""
        ranges = dict(constants)
        for stage in self.net.stages:
            if stage.loop:
                self._loop(stage, ranges, math.ceil(steps / stage.period))
            else:
                self._apply(stage.units[0], ranges)
        return ranges

    def _apply(self, unit: units.Unit, ranges: dict[str, Range]) -> None:
        for signal, found in zip(unit.signals, self.rule(unit, ranges), strict=True):
            ranges[signal.name] = found.clipped(-UNBOUNDED, UNBOUNDED)

    def _loop(self, stage: Stage, ranges: dict[str, Range], frames: int) -> None:
        delays = [unit for unit in stage.units if isinstance(unit, units.Delay)]
        others = [unit for unit in stage.units if not isinstance(unit, units.Delay)]
        mixes = _gated_mixes(self.net, stage)
        ends = np.cumsum([len(delay.x) for delay in delays])[:-1]

        def packed(found: list[Range]) -> Array:
            """[3, all delays' elements]: −low, high and whether −∞ is possible. Each grows as a range widens."""
            return np.hstack([[-x.low, x.high, x.dead] for x in found])

        def frame(state: Array) -> Array:
            """Sets the loop's ranges from its delays', and gives theirs a frame later."""
            for delay, (below, high, dead) in zip(delays, np.hsplit(state, ends), strict=True):
                ranges[delay.name] = Range(-below, high, dead > 0)
            for unit in others:
                self._apply(unit, ranges)
                if unit.name in mixes:
                    ranges[unit.name] = ranges[unit.name].clipped(*mixes[unit.name].bounds(ranges))
            return packed([self.rule(delay, ranges)[0] for delay in delays])

        if states := [delay for delay in delays if isinstance(delay, State)]:
            most = np.concatenate([state.bound(read(state.filter.x, ranges).size) for state in states])
            frame(np.array([most, most, 0 * most]))
            return
        start = packed([ranges[f"{delay.name}.initial"] for delay in delays])
        state, growing, diverges = _widened(frame, start, frames)
        if diverges or (self.snug and growing.any()):
            most = self.headroom * np.concatenate([self._peaks(delay) for delay in delays])
            if diverges:  # nothing is known of the others either, unless a frame bounds them
                state[:2] = np.where(growing, most, np.maximum(state[:2], most))
                state = np.minimum(state, frame(state))
            else:
                state[:2] = np.where(growing, np.minimum(state[:2], most), state[:2])
        frame(state)

    def _peaks(self, delay: units.Delay) -> Array:
        found = self.peak(delay.name)
        return np.ones(len(delay.x)) if found is None else np.where(found > 0, found, found.max() or 1.0)


def _widened(frame: Callable[[Array], Array], start: Array, frames: int) -> tuple[Array, Array, bool]:
    """Bounds that a loop keeps for `frames`; those that were far from settling; and whether any diverge.

    Each bound goes out, in doubling steps, until a frame no longer moves it, or until it is as far as
    its pace could take it. An integrator ends at that pace; what goes on speeding up diverges.
    """

    def growth(state: Array) -> Array:
        step = frame(state) - state
        return np.where(step > 1e-14 * np.abs(state), step, 0.0)  # less is float's own rounding

    state, done, rounds, filling = start, 0, 8, True
    while filling:  # a value has to pass along every delay line before its pace can be told
        before, rounds = state, 2 * rounds
        for _ in range(rounds):
            step = growth(state)
            if (done >= frames or not step.any()) and state.max() < UNBOUNDED:
                return state, np.zeros_like(state[:2], bool), False
            state, done = state + step, done + 1
        filling = bool(((before == start).all(axis=0) & (state != start).any(axis=0)).any())
        filling |= not np.array_equal(state[2], before[2])
    pace = (state - before) / rounds
    extra, farthest = pace / 16, 4 * frames * np.abs(state).max()
    for _ in range(128 + 2 * rounds):
        step = growth(state + extra)
        needed = np.where(step > 0, frames * np.maximum(step, pace), 0.0)
        short = extra < 0.999 * needed
        if not short.any() or extra.max() > farthest:
            break
        extra = np.where(short, np.minimum(np.maximum(2 * extra, step), needed), extra)
    growing = (extra > np.abs(state) / 16) | short | (state >= UNBOUNDED)
    return state + extra, growing[:2], bool(short.any() or state.max() >= UNBOUNDED)


@dataclass(frozen=True)
class _Polynomial:
    """A vector as Σ coefficient · Π wires, element by element. No wire is squared, so extremes lie at corners."""

    terms: list[tuple[Array, frozenset[int]]]
    wires: list[Wire]

    def bounds(self, ranges: Mapping[str, Range]) -> tuple[Array, Array]:
        found = [read(wire, ranges) for wire in self.wires]
        axes = [np.array([x.low, x.high]).reshape(2, *[1] * i, -1) for i, x in enumerate(found)]
        corners = sum(math.prod((axes[i] for i in factors), start=c) for c, factors in self.terms)
        flat = np.reshape(corners, (-1, len(self.wires[0])))
        return flat.min(axis=0), flat.max(axis=0)


def _gated_mixes(net: Netlist, stage: Stage) -> dict[str, _Polynomial]:
    """A loop's short Sums, multiplied out. Intervals alone forget that (1 − z) n + z h lies between n and h."""
    readers = Counter(
        source for unit in stage.units for wire in unit.wires.values() for source in wire.sources
    )

    def expand(wire: Wire, wires: dict[object, Wire], depth: int) -> list[tuple[Array, frozenset[int]]]:
        unit, at = net.drivers[wire.sources[0]], wire.element
        if len(wire.sources) == 1 and wire.kind is Kind.REAL and depth < 3:
            private = not depth or readers[unit.name] == 1  # what is shared stays whole, so that it cancels
            if isinstance(unit, units.Product) and private:
                a, b = (expand(x[at], wires, depth + 1) for x in (unit.a, unit.b))
                if not any(i & j for _, i in a for _, j in b):
                    return [(c * d, i | j) for c, i in a for d, j in b]
            short = isinstance(unit, units.Sum) and not np.ptp(unit.groups) and not unit.x.kind.is_log
            if (
                isinstance(unit, units.Sum)
                and short
                and not unit.whole
                and unit.groups[0] <= (3 if private else 1)
            ):
                terms = [(unit.bias.values[at], frozenset[int]())]
                for k in unit.starts[at] + np.arange(unit.groups[0])[:, None]:
                    terms += [(c * unit.weights.values[k], i) for c, i in expand(unit.x[k], wires, depth + 1)]
                return terms
        wires.setdefault(key := (wire.period, *wire.taps()), wire)
        return [(np.ones(len(wire)), frozenset([list(wires).index(key)]))]

    mixes = {}
    for unit in stage.units:
        if isinstance(unit, units.Sum) and any(isinstance(u, units.Product) for u in net.reads(unit)):
            wires: dict[object, Wire] = {}
            terms = expand(unit.signals[0].wire, wires, 0)
            if 1 < len(wires) <= 8:
                mixes[unit.name] = _Polynomial(terms, list(wires.values()))
    return mixes
