"""Default formats, derived from the netlist alone.

Interval analysis gives the bits before the point. The bits after it follow from three precisions,
each the least at which a stress stimulus stays within a quarter of the budget, and no less
than errors that it cannot show call for.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from hwsim import progress
from hwsim.budget import Budget, deviation, distance
from hwsim.errors import InputError
from hwsim.fixed.datapath import Datapath, operand, quantise
from hwsim.fixed.formats import MOST_BITS, Format
from hwsim.fixed.lower import Lowered, lower
from hwsim.fixed.model import IntegerModel
from hwsim.fixed.ranges import needed_ranges
from hwsim.fixed.stimulus import stimulus
from hwsim.models.rules import about
from hwsim.netlist import (
    Activation,
    Delay,
    Input,
    Kind,
    Lookup,
    Max,
    Netlist,
    Normalize,
    Product,
    Sum,
    Unit,
    Wire,
    gather,
)
from hwsim.netlist.batch import Array, rows_per_sequence
from hwsim.netlist.ranges import Range, read
from hwsim.reference import Reference

RELOAD_HEADROOM = 4.0  # how much larger another model's weights and signals may be
SPREAD_BITS = 8  # of a format's precision, the most that an offset or a larger neighbour may use up
LOOP_BITS = 22  # the least precision of signed reals that go round a loop
SHORTEST = 2**12  # steps: the least for which a growing state is sized, to leave it those bits
TERM_BITS = 12  # after the point, of the largest term of a log density
RACE_BITS = 26  # after the point: a million frames then round by under a hundredth of a nat
MANY_TERMS = 2**18  # in a row of a net without loops: so many roundings show their error on a short stimulus
CLOSE_NATS = 0.25  # a frame: rivals that never part faster than this can stay close for ever


@dataclass(frozen=True)
class Precision:
    """Fractional bits of probabilities and of log probabilities, and significant bits of signed reals."""

    probability: int
    log: int
    real: int


LEAST, MOST = Precision(12, 10, 12), Precision(28, 20, 28)


class Trial:
    """A netlist's answers in float to the stress stimulus, against which datapaths are tried."""

    def __init__(self, net: Netlist) -> None:
        self.net = net
        scale = max(1, round(math.sqrt(net.period)))
        terms = sum(
            len(wire) * net.period / wire.period for unit in net.units for wire in unit.wires.values()
        )
        lengths = (
            [96] * 8 if terms > MANY_TERMS and not any(s.loop for s in net.stages) else [96] * 24 + [512] * 2
        )
        self.batch = stimulus(net, [max(4, frames // scale) for frames in lengths])
        # What must stay close to float: the outputs, and the candidates that an index among them picks from.
        self.wires = [wire for wire in net.outputs.values() if wire.kind is not Kind.INDEX]
        self.wires += [picker.x for name in net.outputs if (picker := net.picker(name))]
        self.signals = sorted({name for wire in self.wires for name in wire.sources})
        # The stimulus may never come near the edge at which a steep net turns, so its slopes are held everywhere.
        looped = {unit for stage in net.stages if stage.loop for unit in stage.units}
        slopes = [unit.wires["x"] for unit in net.units if _squashes(unit)]
        self.slopes = [x for x in slopes if looped.isdisjoint(net.upstream(x.sources))]
        linear = [name for name, signal in net.signals.items() if signal.kind in (Kind.PROB, Kind.REAL)]
        linear += [name for wire in self.slopes for name in wire.sources]
        delays = [unit.name for unit in net.units if isinstance(unit, Delay)]
        self.values = Reference(net).trace(self.batch, sorted({*self.signals, *linear, *delays})).values

    @property
    def peaks(self) -> dict[str, Array]:
        """The largest finite magnitude of each element of each signal."""
        return {name: np.abs(x).max(0, initial=0, where=np.isfinite(x)) for name, x in self.values.items()}

    def has_close_rivals(self, scores: Wire) -> bool:
        """Whether two of these scores keep close to each other on all of the stimulus."""
        rows = rows_per_sequence(self.batch.lengths, scores.period)
        ends = gather(self.net, scores, self.values, self.batch.lengths)[np.cumsum(rows) - 1] / rows[:, None]
        return any(
            (distance(ends[:, :i], ends[:, [i]]) <= CLOSE_NATS).all(axis=0).any() for i in range(len(scores))
        )

    def passes(self, datapath: Datapath, budget: Budget) -> Array:
        """For each sequence, whether the integer model stays within the budget."""
        lengths = self.batch.lengths
        found = IntegerModel(datapath).trace(self.batch, self.signals).values
        failed = np.zeros(len(lengths), bool)
        for wire in self.wires:
            rows = rows_per_sequence(lengths, wire.period)
            over = deviation(self.net, wire, self.values, found, lengths, budget).over
            failed |= np.logical_or.reduceat(over, np.cumsum(rows) - rows)
        return ~failed

    def resolves(self, datapath: Datapath, budget: Budget) -> bool:
        """Whether all that is about to be squashed is close enough to float for the steepest part."""
        if not self.slopes:
            return True
        signals = sorted({name for wire in self.slopes for name in wire.sources})
        found = IntegerModel(datapath).trace(self.batch, signals).values
        return all(
            distance(*(gather(self.net, x, side, self.batch.lengths) for side in (self.values, found))).max()
            <= 2 * budget.probability
            for x in self.slopes
        )


def _squashes(unit: Unit) -> bool:
    if isinstance(unit, Normalize):
        return unit.x.kind is Kind.LOG
    return isinstance(unit, Activation) and unit.function in ("sigmoid", "tanh")


def _squares_the_swing(unit: Unit, ranges: Mapping[str, Range]) -> bool:
    """Whether it multiplies two signals of which neither is a gate."""
    return isinstance(unit, Product) and all(read(x, ranges).size.max() > 2 for x in (unit.a, unit.b))


@progress.task("Choosing the formats")
def default_formats(
    net: Netlist, budget: Budget, longest: int, reloadable: bool = False
) -> dict[str, Format]:
    """A format for every signal and parameter of the lowered netlist."""
    lowered, trial = lower(net), Trial(net)
    growth = longest / trial.batch.lengths.max()
    ranges, resolved = needed_ranges(lowered.net, longest, trial.peaks, growth)

    @lru_cache(maxsize=1)
    def built(precision: Precision) -> Datapath:
        return quantise(lowered, formats_at(precision, lowered, ranges, resolved, reloadable), reloadable)

    # A signed real's budget is a share of its range, and data may swing as little as the quietest stimulus.
    quiet = 16 ** (1 + any(_squares_the_swing(unit, ranges) for unit in net.units))

    def passes(precision: Precision) -> Array:
        return trial.passes(built(precision), replace(budget, real=budget.real / quiet).scaled(0.25))

    least = _least(trial)
    best = replace(MOST, log=max(MOST.log, least.log))
    while True:
        try:
            # Some of the stimulus is past helping, as when it drives every score below the floor.
            possible = passes(best)
            break
        except InputError:
            if best == LEAST:
                raise
            if best.real == least.real == LOOP_BITS and longest > SHORTEST:
                longest //= 2  # a coarse state is wrong in silence; one that leaves its range raises the flag
                ranges, resolved = needed_ranges(lowered.net, longest, trial.peaks, growth)
                continue
            fewer = {k: max(getattr(LEAST, k), bits - 2) for k, bits in vars(best).items()}
            # Products are what grows too wide, so logs give way last.
            best = replace(best, probability=fewer["probability"], real=fewer["real"])
            if (best.probability, best.real) == (LEAST.probability, LEAST.real):
                best = replace(best, log=fewer["log"])
    most, kinds = best, {signal.kind for signal in net.signals.values()}
    for knob, kind in [("probability", Kind.PROB), ("log", Kind.LOG), ("real", Kind.REAL)]:
        if not (possible.any() and trial.wires):
            break
        low, high = min(getattr(least, knob), getattr(best, knob)), getattr(best, knob)
        while low < high and (kind in kinds or kind is Kind.REAL):
            middle = (low + high) // 2
            tried = replace(best, **{knob: middle})
            if passes(tried)[possible].all() and (knob != "real" or trial.resolves(built(tried), budget)):
                high = middle
            else:
                low = middle + 1
        best = replace(best, **{knob: high})
    if not net.decision and any(wire.kind is Kind.REAL for wire in net.outputs.values()):
        # Scores keep their spread, but a bare signal is as quiet as its input.
        best = replace(best, real=min(best.real + 3, most.real))
    return formats_at(best, lowered, ranges, resolved, reloadable)


def _least(trial: Trial) -> Precision:
    """The precision to keep against errors that are too slow or too rare for the stimulus to show."""
    net, least = trial.net, LEAST
    picker = net.picker(net.decision.output) if net.decision else None
    if net.decision and not picker:  # no change of such a decision is excused, however near the tie
        return MOST
    soft_max = any(isinstance(unit, Activation) and unit.function == "exp" for unit in net.units)
    # A soft max turns an error of 0.04 nat into a whole budget, and the stimulus misses a narrow state.
    if soft_max or any(unit.resolution for unit in net.units):
        least = replace(least, log=16)
    looped = [unit for stage in net.stages if stage.loop for unit in stage.units]
    running = any(isinstance(unit, Normalize) and unit.x.kind is Kind.LOG for unit in looped)
    if picker and running and picker.x.kind is Kind.LOG:  # every frame's rounding adds up between the rivals
        if soft_max:
            least = replace(least, probability=22, log=20)
        if trial.has_close_rivals(picker.x):
            least = replace(least, probability=RACE_BITS, log=RACE_BITS)
    if any(unit.signals[0].kind is Kind.REAL for unit in looped):  # it may keep an error for ever
        least = replace(least, real=LOOP_BITS)
    if any(unit.headroom > 1 for unit in net.inputs):  # large terms cancel where the stimulus seldom goes
        peaks = {name: Range.of(peak) for name, peak in trial.peaks.items()}
        for unit in net.units:
            if (
                isinstance(unit, Sum)
                and unit.kind is Kind.LOG
                and unit.x.kind is Kind.REAL
                and not unit.limit
            ):
                term = np.abs(read(unit.x, peaks).high * unit.weights.values).max(initial=0)
                least = replace(least, real=max(least.real, math.frexp(term)[1] + TERM_BITS))
    for unit in net.units:  # a near tie in a quantiser picks another row of a table, however different
        if isinstance(unit, Lookup) and unit.signals[0].kind is not Kind.INDEX:
            choosers = [net.drivers[name] for name in unit.index.sources]
            if any(isinstance(chooser, Max) and chooser.x.kind is Kind.REAL for chooser in choosers):
                least = replace(least, real=MOST.real)
    return least


def formats_at(
    precision: Precision,
    lowered: Lowered,
    ranges: Mapping[str, Range],
    resolved: Mapping[str, Range],
    reloadable: bool = False,
) -> dict[str, Format]:
    """Formats that hold `ranges`, and have this precision for signed reals as large as `resolved`."""
    net = lowered.net
    fractions = _fractions(precision, lowered, resolved)
    formats = {}
    for name, signal in net.signals.items():
        if signal.kind is Kind.INDEX:
            formats[name] = Format.index(signal.levels)
        else:
            # Rounding on the way may carry a value a little past its exact bound.
            coded = isinstance(port := net.drivers[name], Input) and port.resolution  # such as PCM
            roomy = replace(ranges[name], high=ranges[name].high * (1 if coded else 1 + 2.0**-8))
            limit = unit.limit if isinstance(unit := net.drivers[name], Sum) else None
            formats[name] = _holding(name, roomy, fractions[name], signal.kind, reloadable, limit)
    for unit in net.units:
        for name, parameter in unit.parameters.items():
            kind, fraction = unit.signals[0].kind, fractions.get(unit.name, 0)
            if name == f"{unit.name}.weights" and kind is not Kind.PROB:
                kind, fraction = Kind.REAL, _weight_fraction(precision.real, unit, fraction, resolved)
            elif name == f"{unit.name}.weights":
                fraction = precision.probability
            elif isinstance(unit, Sum) and unit.whole:  # its bias is added before it rounds
                fraction += precision.real
            stored = reloadable and parameter.learned
            if kind is Kind.INDEX:
                formats[name] = formats[unit.name]
            elif stored and kind is Kind.REAL and name == f"{unit.name}.bias":
                # One that centres features is near 0 by chance, so its size says nothing of another model's.
                formats[name] = _holding(name, ranges[name].hull(ranges[unit.name]), fraction, kind, stored)
            else:
                formats[name] = _holding(
                    name, ranges[name], fraction if stored else _exact(ranges[name], fraction), kind, stored
                )
        if not (isinstance(unit, Sum) and len(unit.x)):
            continue
        x, weights = operand(unit.x, formats), formats[f"{unit.name}.weights"]
        # A bias has no more precision than the terms, and a step that was declared for those may be coarse.
        lacking = min(
            formats[f"{unit.name}.bias"].fraction - x.fraction - weights.fraction, MOST.real - x.bits
        )
        if lacking > 0 and unit.bias.values.any() and any(u.resolution for u in net.upstream(unit.x.sources)):
            weights = replace(weights, bits=weights.bits + lacking, fraction=weights.fraction + lacking)
            formats[f"{unit.name}.weights"] = weights
        if unit.resolution:  # its terms may have had too few bits to spare for that
            form = formats[unit.name]
            extra = min(form.fraction - x.fraction - weights.fraction, form.bits - 2)
            if extra > 0:
                formats[unit.name] = replace(form, bits=form.bits - extra, fraction=form.fraction - extra)
    return formats


def _fractions(precision: Precision, lowered: Lowered, ranges: Mapping[str, Range]) -> dict[str, int]:
    """The fractional bits of each signal. A unit that only moves or adds values keeps those of its inputs."""
    net = lowered.net
    normalised = {source for name in lowered.evidence for source in net.drivers[name].wires["x"].sources}

    def own(unit: Unit) -> int:
        kind = unit.signals[0].kind
        if kind is Kind.PROB:  # what is about to be normalised may be tiny, and must still be precise
            return (
                precision.probability
                * (3 if unit.name in normalised and isinstance(unit, Product) else 2)
                // 2
            )
        if kind.is_log:
            return precision.log
        if unit.resolution:
            return -math.floor(math.log2(unit.resolution))
        found = ranges[unit.name]
        fraction, spans = (
            _significant(precision.real, found),
            (found.high - found.low)[found.high > found.low],
        )
        if isinstance(unit, Input) and spans.size:
            return max(fraction, precision.real - SPREAD_BITS - math.frexp(spans.min())[1])
        return fraction

    fractions: dict[str, int] = {}
    for stage in net.stages:
        waiting = [unit for unit in stage.units if unit.signals[0].kind is not Kind.INDEX]
        while waiting:
            # Units with a precision of their own go first, so that it spreads round the loop.
            ready = [u for u in waiting if not _followed(u)]
            ready = ready or [u for u in waiting if all(s in fractions for s in _followed(u))]
            ready = (
                ready or [u for u in waiting if any(s in fractions for s in _followed(u))][:1] or waiting[:1]
            )
            for unit in ready:
                fractions[unit.name] = max(
                    (fractions[s] for s in _followed(unit) if s in fractions), default=own(unit)
                )
                waiting.remove(unit)
    return fractions


def _followed(unit: Unit) -> tuple[str, ...]:
    """The signals whose precision a unit keeps."""
    match unit:
        case Max() | Delay() | Activation(function="ramp"):
            return unit.x.sources
        case Lookup(table=Wire() as rows):
            return rows.sources
        case Sum() if not unit.weights.learned and not unit.bias.values.any() and not unit.bias.learned:
            same_kind = unit.x.kind is unit.kind or unit.x.kind.is_log
            return unit.x.sources if same_kind and np.isin(unit.weights.values, (-1, 1)).all() else ()
    return ()


def _significant(bits: int, found: Range) -> int:
    return bits - math.frexp(found.size.max(initial=0))[1]


def _weight_fraction(bits: int, unit: Unit, result: int, ranges: Mapping[str, Range]) -> int:
    """Significant bits of the largest weight; more where a small weight meets a large input."""
    assert isinstance(unit, Sum)
    fraction = _significant(MOST.real if unit.resolution else bits, ranges[f"{unit.name}.weights"])
    if unit.kind is not Kind.REAL or unit.resolution:
        return fraction
    return max(fraction, result - SPREAD_BITS - _significant(0, read(unit.x, ranges)))


def _exact(found: Range, fraction: int) -> int:
    """The fewest fractional bits, up to `fraction`, that hold these constants exactly."""
    steps = np.ldexp(found.low, fraction)
    if not np.array_equal(steps, np.rint(steps)) or np.abs(steps).max(initial=0) >= 2.0**MOST_BITS:
        return fraction
    bits = int(np.bitwise_or.reduce(steps.astype(np.int64), axis=None))
    return fraction - ((bits & -bits).bit_length() - 1) if bits else 0


def _holding(
    name: str, found: Range, fraction: int, kind: Kind, reloadable: bool, limit: float | None = None
) -> Format:
    low, high = float(found.low.min(initial=0)), float(found.high.max(initial=0))
    if reloadable and kind is Kind.PROB:
        high = max(high, 1.0) * (1 + (high > 1))
    elif reloadable:
        high = RELOAD_HEADROOM * max(high, -low)
        low = -high
    if limit:  # a format ends a step short of a power of two, and its lowest code may be −∞
        most, step = 2.0 ** math.ceil(math.log2(limit)), 2.0**-fraction
        low, high = max(low, step - most), min(high, max(most - step, found.high.max() * kind.is_log))
    if kind.is_log:  # a coarse score is wrong in every frame; one that leaves its range raises the flag
        most = 2.0 ** (MOST_BITS - 3 - fraction) - 1
        low, high = max(low, -most), min(high, most)
    else:
        fraction = min(fraction, MOST_BITS - 4 - math.frexp(max(high, -low))[1])
    infinite = kind.is_log and (reloadable or bool(found.dead.any()))
    with about(f"{name!r}, which holds {low:.5g} to {high:.5g}"):
        return Format.holding(
            math.floor(math.ldexp(low, fraction)), math.ceil(math.ldexp(high, fraction)), fraction, infinite
        )
