"""The ranges that formats are made for: the netlist's analysis, with the units and limits of fixed point."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from hwsim.fixed.lower import Ratio, Relative
from hwsim.netlist import Input, Kind, Max, Netlist, Sum, Unit
from hwsim.netlist import ranges as exact
from hwsim.netlist.batch import Array
from hwsim.netlist.ranges import Analysis, Range

DEPTH_NATS = 2.0**15  # by default, how far below the best a score in a loop is followed
DEEPEST_NATS = 2.0**31  # the same, where one frame can cost millions
HEADROOM = 64.0  # over a simulated peak, where it stands in for intervals
LOOSEST = 2.0**16  # over a simulated peak: intervals that go further from layer to layer have exploded
COARSEST = 16.0  # over a simulated peak: the largest magnitude that sets a format's precision
MOST_GROWTH = 2.0**20  # from the magnitude that sets a format's precision to the one that it holds


def reach(unit: Unit, ranges: Mapping[str, Range]) -> Range:
    """The range of a lowered unit's main signal in exact arithmetic."""
    if isinstance(unit, Ratio):
        return Range.between(0.0, 1.0, len(unit.x))
    found = exact.reach(unit, ranges)[0]
    return found.clipped(-np.inf, unit.ceiling) if isinstance(unit, Relative) else found


def index_ranges(unit: Unit) -> dict[str, Range]:
    """The range of a Max's second signal."""
    if not isinstance(unit, Max):
        return {}
    return {unit.signals[1].name: Range.between(0, unit.groups - 1.0, len(unit.groups))}


def needed_ranges(
    net: Netlist, longest: int, peaks: Mapping[str, Array], growth: float
) -> tuple[dict[str, Range], dict[str, Range]]:
    """What each format of a lowered netlist must hold over `longest` steps, and what it must resolve.

    A state that can grow for a million frames needs the precision of its first few. `peaks` are from
    shorter sequences, and a loop that only they bound may go on to `growth` times as much.
    """
    looped = {unit for stage in net.stages if stage.loop for unit in stage.units}
    constants = {name: Range.of(parameter.values) for name, parameter in net.parameters.items()}
    # A detector that the simulation never set off can still swing as far as a sigmoid, or as the inputs.
    swing = min(1.0, max((np.abs([unit.low, unit.high]).max() for unit in net.inputs), default=1.0))
    likely = {
        name: max(peak.max(), swing)
        for name, peak in peaks.items()
        if peak.any() and not net.signals[name].kind.is_log
    }
    spare: dict[str, float] = {}  # how far above its peak a signal is sized because a loop can grow
    outliers = max((unit.headroom for unit in net.inputs), default=1.0) ** 2  # a score goes with the square
    limited = any(isinstance(unit, Sum) and unit.limit and unit.kind is Kind.LOG for unit in net.units)
    depth = DEEPEST_NATS if limited else min(DEEPEST_NATS, DEPTH_NATS * 2.0 ** round(math.log2(outliers)))

    def rule(unit: Unit, ranges: Mapping[str, Range], roomy: bool = True) -> tuple[Range, ...]:
        found = reach(unit, ranges)
        if isinstance(unit, Input) and roomy:
            more = (unit.headroom - 1) * (found.high - found.low) / 2
            found = replace(found, low=found.low - more, high=found.high + more)
        if isinstance(unit, Sum) and unit.limit:
            found = _within_limit(unit.kind, found, 2.0 ** math.ceil(math.log2(unit.limit)))
        if isinstance(unit, Relative) and unit in looped:  # inside a power of two, leaving a code for −∞
            found = replace(found, low=np.full_like(found.low, 1 - depth))
        if peak := likely.get(unit.name):
            over = found.size.max() / peak
            inherited = max([1.0, *(spare.get(source.name, 1.0) for source in net.reads(unit))])
            spare[unit.name] = over if unit in looped else min(over, inherited)
            if unit not in looped and over > LOOSEST * inherited * outliers:
                found = found.clipped(-HEADROOM * inherited * peak, HEADROOM * inherited * peak)
        return found, *index_ranges(unit).values()

    analysis = Analysis(net, rule, peaks.get, max(HEADROOM, growth))
    held = analysis.ranges(constants, longest)
    growing = any(unit.signals[0].kind is Kind.REAL for unit in looped)
    usual = replace(analysis, rule=partial(rule, roomy=False))
    resolved = usual.ranges(constants, 1) if growing or outliers > 1 else dict(held)
    for name in net.signals:
        most = held[name].size.max()
        size = min(resolved[name].size.max() or most, COARSEST * likely.get(name, np.inf))
        size = max(size, most / MOST_GROWTH)
        resolved[name] = held[name].clipped(-size, size)
    return held, resolved


def _within_limit(kind: Kind, found: Range, limit: float) -> Range:
    if kind is Kind.REAL:
        return found.clipped(-limit, limit)
    return replace(found.clipped(1 - limit, np.inf), dead=found.dead | (found.low < -limit))
