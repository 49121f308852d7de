"""How far hardware may be from float, and how that distance is measured for each kind of signal."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist import Kind, Netlist, Normalize, Total, Wire, gather
from hwsim.netlist.batch import Array, frame_numbers, rows_per_sequence
from hwsim.netlist.wire import Floats, Ints
from hwsim.options import refusing_unknown

WINDOW_NATS = 20.0  # scores further than this below the frame's best are not compared
DEFAULT_MAX_DROP = 0.5  # points of accuracy
CONFIDENCE = 0.9  # with which a count of decisions tells a loss of accuracy from chance


@refusing_unknown
@dataclass(frozen=True)
class Budget:
    """The largest errors that pass.

    A running total may drift by `nats_per_frame` on top of `nats`. `real` is a share of the range
    that float's signal covers. `excused` is the share of decisions that may change between near ties.
    """

    probability: float = 0.01
    nats: float = 0.5
    nats_per_frame: float = 0.001
    real: float = 0.01
    excused: float = 0.02

    def __post_init__(self) -> None:
        if not all(0 <= value < np.inf for value in astuple(self)):
            raise InputError(f"each part of a budget must be finite and at least 0: {self}")

    def scaled(self, factor: float) -> Budget:
        return Budget(*(factor * value for value in astuple(self)))

    def of(self, kind: Kind, reference: Array) -> float:
        """The allowance, before any drift, for a signal of this kind with these float values."""
        if kind is Kind.REAL:
            finite = reference[np.isfinite(reference)]
            # A signal that never moves has no range, so its size stands in.
            return self.real * float(np.ptp(finite) or np.abs(finite).max() or 1.0) if finite.size else 0.0
        return {Kind.PROB: self.probability, Kind.INDEX: 0.0}.get(kind, self.nats)


FIXED_POINT = Budget()
ANALOG = Budget(probability=0.05, nats=3.0, nats_per_frame=0.05, real=0.05, excused=0.05)


@dataclass(frozen=True)
class Terms:
    """What hardware is held to. None of it depends on the errors that the hardware makes.

    Without `max_drop`, every output keeps the budget. With it, that many points of accuracy may be
    lost, and only the `exported` outputs are held, to four times the budget.
    """

    budget: Budget
    max_drop: float | None = None
    exported: tuple[str, ...] = ()

    @property
    def bounds(self) -> Budget:
        return self.budget if self.max_drop is None else self.budget.scaled(4)

    def holds(self, output: str) -> bool:
        return self.max_drop is None or output in self.exported

    @property
    def loss_rate(self) -> float:
        return (self.max_drop or 0.0) / 100


def likely_most(count: int, rate: float) -> int:
    """The most events in `count` trials at this rate that chance explains, with `CONFIDENCE`."""
    from scipy.special import bdtr

    return bisect_left(range(count), CONFIDENCE, key=lambda events: bdtr(events, count, rate))


@dataclass(frozen=True)
class Deviation:
    """For each row, the error that counts and what the budget allows there. NaN counts as infinite."""

    error: Floats
    allowed: Floats

    @property
    def over(self) -> Array:
        return self.error > self.allowed

    @property
    def share(self) -> Floats:
        """Each row's error as a share of its allowance."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.error > 0, self.error / self.allowed, 0.0)


def distance(a: Array, b: Array) -> Floats:
    """|a − b|, where −∞ equals itself and NaN equals nothing."""
    with np.errstate(invalid="ignore"):
        gap = np.where(a == b, 0.0, np.abs(a - b))
    return np.where(np.isnan(gap), np.inf, gap)


def compare(
    kind: Kind, reference: Array, values: Array, allowed: float, drift: Floats | float = 0.0
) -> Deviation:
    """Two arrays [rows, size] of one kind; log scores only where either is near its frame's best."""
    error = distance(values, reference)
    if kind.is_log:
        error[~(_near_best(reference) | _near_best(values) | np.isnan(values))] = 0.0
    return Deviation(error.max(axis=1), np.full(len(error), allowed) + drift)


def deviation(
    net: Netlist,
    wire: Wire,
    reference: Mapping[str, Array],
    hardware: Mapping[str, Array],
    lengths: Ints,
    budget: Budget,
    start: int = 0,
    extremes: Mapping[str, Array] | None = None,
) -> Deviation:
    """How far a wire's values in hardware are from float's, in a piece that begins at step `start`."""
    expected, found = (gather(net, wire, values, lengths) for values in (reference, hardware))
    allowed = budget.of(wire.kind, extent(wire, expected, extremes))
    if not wire.kind.is_log:
        return compare(wire.kind, expected, found, allowed)
    frames = frame_numbers(rows_per_sequence(lengths, wire.period)) + 1.0 + start // wire.period
    drift = budget.nats_per_frame * frames * (wire.kind is Kind.TOTAL)
    behind = net.upstream(wire.sources)
    apart = compare(
        wire.kind, _below_best(expected), _below_best(found), allowed, drift * drifts_apart(net, wire)
    )
    if wire.kind is Kind.LOG and len(wire) > 1 and any(isinstance(u, Normalize) and u.free for u in behind):
        return apart  # hardware chose its own scale, so the level of the best means nothing
    best = compare(
        wire.kind, expected.max(axis=1, keepdims=True), found.max(axis=1, keepdims=True), allowed, drift
    )
    worse = best.share > apart.share
    return Deviation(np.where(worse, best.error, apart.error), np.where(worse, best.allowed, apart.allowed))


def drifts_apart(net: Netlist, wire: Wire) -> bool:
    """Whether a wire's elements are separate running totals. One that they share cancels between them."""
    totals = [unit for unit in net.upstream(wire.sources) if isinstance(unit, Total)]
    return wire.kind is Kind.TOTAL and any(len(unit.x) > 1 for unit in totals)


def extent(wire: Wire, values: Array, extremes: Mapping[str, Array] | None) -> Array:
    """Values that span a wire's range in float. For a piece of the data, `extremes` has those of the whole."""
    if not extremes or wire.kind is not Kind.REAL:
        return values
    return np.array([extremes[name][:, element] for name, element in wire.taps()])


def _below_best(x: Array) -> Array:
    best = x.max(axis=1, keepdims=True)
    return x - np.where(np.isfinite(best), best, 0.0)


def _near_best(x: Array) -> Array:
    return _below_best(x) >= -WINDOW_NATS
