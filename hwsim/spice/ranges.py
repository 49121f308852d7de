"""What each signal must span, and from which frame it can be possible. Both follow from the netlist alone."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hwsim.fixed.stimulus import stimulus
from hwsim.netlist import (
    Activation,
    Delay,
    Filter,
    Input,
    Kind,
    LogSum,
    Lookup,
    Max,
    Netlist,
    Normalize,
    Parameter,
    Product,
    Sum,
    Unit,
    Wire,
)
from hwsim.netlist.filters import gains
from hwsim.netlist.wire import Floats
from hwsim.reference import spec

LOW_VOLTS, HIGH_VOLTS = 0.9, 2.9  # where every amplifier works, at every corner
FLOOR_VOLTS = LOW_VOLTS - 0.1  # stands for −∞, and for a probability of 0
DEPTH_NATS = (64.0, 256.0)  # how far under the best a score is followed, for mild and for sharp emissions
LEAST_PROBABILITY = 1e-9
_ROUNDS = 100


@dataclass(frozen=True)
class Scale:
    """volts = zero + slope · value."""

    zero: float
    slope: float

    @classmethod
    def spanning(cls, low: float, high: float) -> Scale:
        slope = (HIGH_VOLTS - LOW_VOLTS) / (high - low)
        return cls(LOW_VOLTS - slope * low, slope)

    def volts(self, value: Floats | float) -> Floats:
        """What does not fit, −∞ included, stops just outside the span."""
        return np.clip(self.zero + self.slope * np.asarray(value), FLOOR_VOLTS, HIGH_VOLTS + 0.1)


def read(wire: Wire, per_signal: Mapping[str, Floats]) -> Floats:
    """A wire's elements, along the last axis of the arrays of its signals."""
    parts = [per_signal[name] for name in wire.sources]
    starts = np.cumsum([0, *(part.shape[-1] for part in parts)])
    return np.concatenate(parts, axis=-1)[..., starts[wire.which] + wire.element]


def scales(net: Netlist, units: Sequence[Unit]) -> dict[str, Scale]:
    """A scale for every score and signed real of these units.

    Spans are rounded outwards, and a unit that only passes values on keeps its input's, so that few
    signals need an amplifier just to change scale.
    """
    bounds = _bounds(net, units, DEPTH_NATS[0])
    widths = [np.ptp(bounds[u.name]) for u in units if u.signals[0].kind is Kind.LOG]
    if max(widths, default=0) > 2 * DEPTH_NATS[1]:
        bounds = _bounds(net, units, DEPTH_NATS[1])
    spans = {
        signal.name: _rounded(bounds[signal.name], signal.kind)
        for unit in units
        for signal in unit.signals
        if signal.kind in (Kind.LOG, Kind.REAL)
    }
    passing = [(name, unit) for unit in units if (name := _passed_on(unit)) in spans]
    before = None
    while spans != before:  # a delay comes before what it reads
        before = dict(spans)
        for name, unit in passing:
            lows, highs = zip(*(spans[n] for n in (name, *unit.wires["x"].sources)), strict=True)
            spans[name] = min(lows), max(highs)
    return {name: Scale.spanning(*span) for name, span in spans.items()}


def _passed_on(unit: Unit) -> str:
    """The signal, if any, that is the largest of a unit's inputs or a copy of them."""
    match unit:
        case Max() | LogSum() | Delay() | Activation(function="ramp") | Normalize(x=Wire(kind=Kind.LOG)):
            return unit.signals[isinstance(unit, Normalize)].name
    return ""


def _rounded(bounds: Floats, kind: Kind) -> tuple[float, float]:
    low, high = max(-bounds[0].min(), 0.0), max(bounds[1].max(), 0.0)
    least = max(low, high, 16.0 * (kind is Kind.LOG)) / 16 or 1.0
    low, high = (2 ** (math.ceil(2 * math.log2(max(end, least)) - 1e-9) / 2) for end in (low, high))
    return -low, high


def _bounds(net: Netlist, units: Sequence[Unit], depth: float) -> dict[str, Floats]:
    """Interval analysis: for each signal, an array [2, size] of its least and greatest values."""
    bounds: dict[str, Floats] = {}
    for stage in net.stages:
        if stage.units[0] not in units:
            continue
        delays = [u for u in stage.units if isinstance(u, Delay)] if stage.loop else []
        bounds |= {delay.name: _initial(delay, depth) for delay in delays}
        for number in range(_ROUNDS + 1):
            for unit in stage.units:
                if unit not in delays:
                    bounds |= _reach(unit, bounds, depth)
            grown = {name: x for delay in delays for name, x in _reach(delay, bounds, depth).items()}
            if number == _ROUNDS or all(np.allclose(x, bounds[name], rtol=1e-3) for name, x in grown.items()):
                break
            bounds |= grown if number < _ROUNDS - 1 else _seen(net, delays)
    return bounds


def _seen(net: Netlist, delays: Sequence[Delay]) -> dict[str, Floats]:
    """Intervals can grow for ever where signals do not. Twice what a stress stimulus reaches stands in."""
    values = spec.evaluate(net, stimulus(net, [128] * 8))
    sizes = {d.name: np.abs(np.nan_to_num(values[d.name], neginf=0.0)).max(axis=0) for d in delays}
    return {name: np.outer([-2, 2], np.minimum(size, 1e30)) for name, size in sizes.items()}


def _constant(rows: Floats, depth: float) -> Floats:
    """−∞ is held `depth` below the best of the constants."""
    finite = rows[np.isfinite(rows)]
    floor = min(finite.max() - depth, finite.min()) if finite.size else -depth
    rows = np.maximum(rows, floor)
    return np.array([rows.min(axis=0), rows.max(axis=0)])


def _initial(delay: Delay, depth: float) -> Floats:
    values = delay.initial.values
    return np.tile(np.where(np.isneginf(values), -depth, values), (2, 1))


def _hull(corners: Floats) -> Floats:
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _reach(unit: Unit, bounds: Mapping[str, Floats], depth: float) -> dict[str, Floats]:
    def of(wire: Wire) -> Floats:
        return read(wire, bounds) if len(wire) else np.zeros((2, 0))

    found: list[Floats]
    match unit:
        case Input():
            found = [np.array([unit.low, unit.high])]
        case Lookup(table=Parameter(values=table)):
            found = [_constant(table, depth)]
        case Lookup(table=Wire() as rows):
            found = [_hull(of(rows).reshape(2 * unit.rows, -1))]
        case Sum():
            terms = _hull(of(unit.x) * unit.weights.values)
            sums = np.array([np.bincount(unit.group_of, end, len(unit.groups)) for end in terms])
            found = [sums + _constant(unit.bias.values[None], depth)]
        case Product():
            found = [_hull((of(unit.a)[:, None] * of(unit.b)).reshape(4, -1))]
        case Max() | LogSum():
            best = np.maximum.reduceat(of(unit.x), unit.starts[:-1], axis=1)
            best[1] += np.log(unit.groups) * isinstance(unit, LogSum)
            found = [best, np.outer([0, 1], unit.groups)]
        case Normalize() if unit.x.kind is Kind.PROB:
            most = np.add.reduceat(of(unit.x)[1], unit.starts[:-1])
            scale = np.log([np.full_like(most, LEAST_PROBABILITY), np.maximum(most, 1.0)])
            found = [np.outer([0, 1], np.ones(len(unit.x))), scale]
        case Normalize():
            best = np.maximum.reduceat(of(unit.x), unit.starts[:-1], axis=1)
            found = [np.outer([-depth, 0], np.ones(len(unit.x))), best]
        case Activation():
            x = of(unit.x)
            x = np.maximum(x, LEAST_PROBABILITY) if unit.function == "log" else x
            x = np.minimum(x, 50.0) if unit.function == "exp" else x
            found = [_hull(spec.FUNCTIONS[unit.function](np.vstack([x, np.clip(0.0, *x)])) * 1.0)]
        case Filter():
            found = [np.outer([-1, 1], gains(unit)[0] * np.abs(of(unit.x)).max(axis=0).repeat(unit.stages))]
        case Delay():
            found = [_hull(np.vstack([of(unit.x), _initial(unit, depth)]))]
    return {signal.name: np.clip(x, -1e30, 1e30) for signal, x in zip(unit.signals, found, strict=False)}


def first_possible(units: Sequence[Unit]) -> dict[str, Floats]:
    """The first step at which the masks let each element be above −∞.

    A voltage has no −∞, only a floor from which a state could climb, so a delay stays shut until then.
    """
    first = {s.name: np.full(s.size, np.inf if s.kind is Kind.LOG else 0.0) for u in units for s in u.signals}
    changed = True
    while changed:
        changed = False
        for unit in units:
            for signal, steps in zip(unit.signals, _first(unit, first), strict=False):
                if signal.kind is Kind.LOG and (steps < first[signal.name]).any():
                    first[signal.name], changed = steps + np.zeros(signal.size), True
    return first


def _first(unit: Unit, first: Mapping[str, Floats]) -> list[Floats]:
    def never(values: Floats) -> Floats:
        return np.where(np.isneginf(values), np.inf, 0.0)

    match unit:
        case Lookup(table=Parameter(values=table)):
            return [never(table).min(axis=0)]
        case Lookup(table=Wire() as rows):
            return [read(rows, first).reshape(unit.rows, -1).min(axis=0)]
        case Sum():
            steps = never(unit.bias.values)
            if len(unit.x):
                np.maximum.at(steps, unit.group_of, read(unit.x, first))
            return [steps]
        case Max() | LogSum() | Normalize():
            x = read(unit.x, first)
            groups = np.minimum.reduceat(x, unit.starts[:-1])
            return [x, groups] if isinstance(unit, Normalize) else [groups]
        case Delay():
            later = (np.floor(read(unit.x, first) / unit.x.period) + 1) * unit.x.period
            return [np.minimum(never(unit.initial.values), later)]
    return [np.zeros(1)]
