"""From ranges to volts: the scale on which a voltage holds each score and signed real."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from hwsim.fixed.stimulus import stimulus
from hwsim.netlist import Activation, Delay, Kind, LogSum, Max, Netlist, Normalize, Sum, Unit, Wire
from hwsim.netlist.ranges import Analysis, Range, reach
from hwsim.netlist.wire import Floats
from hwsim.reference import spec
from hwsim.spice.cells.parts import FLOOR, RAIL_VOLTS, SPAN_VOLTS

LOW_VOLTS, HIGH_VOLTS = 0.9, 2.9  # where every amplifier works, at every corner
FLOOR_VOLTS = RAIL_VOLTS[FLOOR]  # stands for −∞, and for a probability of 0
DEPTH_NATS = (64.0, 256.0)  # how far under the best a score is followed, for mild and for sharp emissions
LEAST_PROBABILITY = 1e-9
HEADROOM = 2.0  # over a simulated peak, where it stands in for intervals
FLAT = 16.0  # a tanh or a sigmoid cannot tell larger inputs apart


@dataclass(frozen=True)
class Scale:
    """volts = zero + slope · value."""

    zero: float
    slope: float

    @classmethod
    def spanning(cls, low: float, high: float) -> Scale:
        slope = (HIGH_VOLTS - LOW_VOLTS) / (high - low)
        return cls(LOW_VOLTS - slope * low, slope)

    def between(self, floor: float, top: float) -> Scale:
        """The scale that a ladder with its ends at these voltages makes of this one."""
        gain = (top - floor) / SPAN_VOLTS
        return Scale(floor + (self.zero - FLOOR_VOLTS) * gain, self.slope * gain)

    def volts(self, value: Floats | float) -> Floats:
        """What does not fit, −∞ included, stops just outside the span."""
        return np.clip(self.zero + self.slope * np.asarray(value), FLOOR_VOLTS, HIGH_VOLTS + 0.1)


def scales(net: Netlist, units: Sequence[Unit]) -> dict[str, Scale]:
    """A scale for every score and signed real of these units.

    Spans are rounded outwards, and a unit that only passes values on keeps its input's, so that few
    signals need an amplifier just to change scale.
    """
    bounds = _ranges(net, DEPTH_NATS[0])
    widths = [
        np.ptp([bounds[u.name].low, bounds[u.name].high]) for u in units if u.signals[0].kind is Kind.LOG
    ]
    if max(widths, default=0) > 2 * DEPTH_NATS[1]:
        bounds = _ranges(net, DEPTH_NATS[1])
    for wide in _only_squashed(net, units):  # the amplifier may saturate, and the weights round more finely
        edge = FLAT + np.abs(wide.bias.values).max()
        bounds[wide.name] = bounds[wide.name].clipped(-edge, edge)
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


def _only_squashed(net: Netlist, units: Sequence[Unit]) -> list[Sum]:
    """The sums of signed reals that nothing reads but a tanh or a sigmoid."""
    others = [u for u in units if not (isinstance(u, Activation) and u.function in ("sigmoid", "tanh"))]
    wires = [*net.outputs.values(), *(wire for unit in others for wire in unit.wires.values())]
    needed = {name for wire in wires for name in wire.sources}
    return [u for u in units if isinstance(u, Sum) and u.kind is Kind.REAL and u.name not in needed]


def _passed_on(unit: Unit) -> str:
    """The signal, if any, that is the largest of a unit's inputs or a copy of them."""
    match unit:
        case Max() | LogSum() | Delay() | Activation(function="ramp") | Normalize(x=Wire(kind=Kind.LOG)):
            return unit.signals[isinstance(unit, Normalize)].name
    return ""


def _rounded(found: Range, kind: Kind) -> tuple[float, float]:
    low, high = max(-found.low.min(), 0.0), max(found.high.max(), 0.0)
    least = max(low, high, 16.0 * (kind is Kind.LOG)) / 16 or 1.0
    low, high = (2 ** (math.ceil(2 * math.log2(max(end, least)) - 1e-3) / 2) for end in (low, high))
    return -low, high


def _ranges(net: Netlist, depth: float) -> dict[str, Range]:
    """A voltage has no −∞. It is held `depth` below the best of the constants, and below 0 at the start."""
    constants = {}
    for unit in net.units:
        for name, parameter in unit.parameters.items():
            finite = parameter.values[np.isfinite(parameter.values)]
            floor = min(finite.max() - depth, finite.min()) if finite.size else -depth
            floor = -depth if isinstance(unit, Delay) else floor
            constants[name] = Range.of(np.nan_to_num(parameter.values, neginf=floor))

    def rule(unit: Unit, ranges: Mapping[str, Range]) -> tuple[Range, ...]:
        found, least = reach(unit, ranges), math.log(LEAST_PROBABILITY)
        if isinstance(unit, Normalize) and unit.x.kind is Kind.LOG:
            found = Range.between(-depth, 0, len(unit.x)), found[1]
        elif isinstance(unit, Normalize):
            found = found[0], found[1].clipped(least, np.inf).hull(Range.between(least, 0, 1))
        elif isinstance(unit, Activation) and unit.function == "log":
            found = (found[0].clipped(least, np.inf),)
        return tuple(Range.between(x.low, x.high, len(x.low)) for x in found)

    simulated = cache(lambda: spec.evaluate(net, stimulus(net, [128] * 8)))

    def peak(name: str) -> Floats:
        return np.abs(np.nan_to_num(simulated()[name], neginf=0.0)).max(axis=0)

    return Analysis(net, rule, peak, HEADROOM, snug=True).ranges(constants, 2**20)
