"""The formats that the search may choose, and the moves between them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Datapath, Format
from hwsim.fixed.datapath import quantise
from hwsim.fixed.lower import Lowered, Relative, band_name, lower
from hwsim.fixed.recipes import recipe
from hwsim.netlist import Delay, Kind, Sum
from hwsim.netlist.ranges import Range

HEADROOM = 1.25
FEW_LAYERS = 4  # beyond which it pays to coarsen all weights at once, and all other signed reals


@dataclass(frozen=True)
class Point:
    """Formats that differ from the defaults, and the units that are normalised coarsely.

    Each of those has the number of its bands, as a power of two, in the upper half of its format.
    """

    formats: Mapping[str, Format]
    coarse: Mapping[str, int]


@dataclass(frozen=True)
class Move:
    """One way to save hardware. It can be made again, from wherever it led."""

    action: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        what = ", ".join(self.names) if len(self.names) < 4 else f"{len(self.names)} formats"
        return f"{self.action}: {what}"


class Space:
    """Only what the `judged` outputs depend on loses precision, and never a format that the user pinned.

    `seen` has the range of each signal in the data. Only a floor may cut into that, or into its headroom.
    """

    def __init__(self, design: Design, judged: Sequence[str], seen: Mapping[str, Range]) -> None:
        self.seen = seen
        self.design, self.defaults = design, design.datapath.formats
        self._lowered: dict[tuple[tuple[str, Format], ...], Lowered] = {}
        self._exact = cache(lambda *formats: recipe(*formats).fraction)
        datapath = design.datapath.pruned(judged)
        self.kinds: dict[str, Kind] = {}
        for unit in datapath.net.units:
            kind = unit.signals[0].kind
            if kind is not Kind.INDEX and unit.name not in datapath.evidence:
                learned = [name for name, p in unit.parameters.items() if p.learned and p.values.size]
                names = [unit.name] if isinstance(unit, Delay) else [unit.name, *learned]
                self.kinds |= dict.fromkeys(names, kind)
                if isinstance(unit, Sum) and kind is not Kind.PROB and f"{unit.name}.weights" in learned:
                    self.kinds[f"{unit.name}.weights"] = Kind.REAL
        self.kinds = {name: kind for name, kind in self.kinds.items() if name not in design.formats}
        # A delay line of signed reals has the format of what enters it, and no moves of its own.
        self.follows = {
            unit.name: unit.x.sources[0]
            for stage in datapath.net.stages
            for unit in stage.units
            if isinstance(unit, Delay) and not stage.loop and len(unit.x.sources) == 1
            if self.kinds.get(unit.name) is Kind.REAL
        }
        self.kinds = {name: kind for name, kind in self.kinds.items() if name not in self.follows}
        # In a loop of scores, one floor is enough, and it belongs where they are normalised.
        self.unbounded = {
            unit.name
            for stage in datapath.net.stages
            if stage.loop and any(isinstance(unit, Relative) for unit in stage.units)
            for unit in stage.units
            if unit.signals[0].kind is Kind.LOG and not isinstance(unit, Relative)
        }
        # Running totals stay sized for the longest sequence, whatever the data holds.
        self.unbounded |= {name for name, kind in self.kinds.items() if kind is Kind.TOTAL}
        self.bands = {
            u.name: band for u in design.net.units if (band := band_name(u)) and u.name in self.kinds
        }
        # For each normaliser that can never find a frame impossible, the Delays of its loop.
        self.delays = {
            unit.name: [u.name for u in stage.units if isinstance(u, Delay) and u.name in self.unbounded]
            for stage in datapath.net.stages
            for unit in stage.units
            if stage.loop
            and unit.name in self.bands
            and not datapath.bounds[0][f"{unit.name}.scale"].dead.any()
        }

    def together(self) -> Iterator[Move]:
        """Moves that coarsen a whole kind of signal, which is the quick way down."""
        reals = [name for name, kind in self.kinds.items() if kind is Kind.REAL]
        weights = tuple(name for name in reals if name.endswith(".weights"))
        if len(weights) > FEW_LAYERS:  # the widest signals are not the finest, as their ranges are loose
            yield Move("coarsen the finest", weights)
            yield Move("coarsen", tuple(name for name in reals if name not in weights))
        for kind in (Kind.PROB, Kind.LOG, Kind.REAL):
            if names := tuple(name for name, its in self.kinds.items() if its is kind):
                yield Move("coarsen the finest", names)

    def moves(self) -> Iterator[Move]:
        yield from self.together()
        for name in self.kinds:
            yield from (Move(action, (name,)) for action in ("coarsen", "truncate"))
            if self.kinds[name] is Kind.LOG and name in self.design.datapath.net.signals:
                yield Move("cut", (name,))
            if name not in self.unbounded:
                yield Move("narrow", (name,))
            if name.endswith(".bias") and name in self.design.datapath.constants:
                yield Move("drop", (name,))
        yield from (Move(action, (name,)) for name in self.bands for action in ("two bands", "four bands"))
        yield from (Move("make finite", (name,)) for name in self.delays)

    def moved(self, point: Point, datapath: Datapath, move: Move) -> Point:
        """Where a move leads from `point`, whose datapath is `datapath`."""
        name, form = move.names[0], datapath.formats[move.names[0]]
        match move.action:
            case "two bands" | "four bands":
                # Scores now rise above 0, so the ranges that were cut to suit the old ones are restored.
                restored = {
                    other: with_fraction(self.defaults[other], cut.fraction)
                    for other, cut in point.formats.items()
                    if other != name and other in datapath.net.signals and self.kinds[other] is Kind.LOG
                }
                return Point(
                    {**point.formats, **restored}, {**point.coarse, name: int(move.action == "four bands")}
                )
            case "coarsen the finest":
                precision = {name: self._precision(datapath, name) for name in move.names}
                finest = tuple(name for name in move.names if precision[name] == max(precision.values()))
                return self.moved(point, datapath, Move("coarsen", finest))
            case "coarsen":
                forms = {name: datapath.formats[name] for name in move.names}
                changed = {name: with_fraction(form, form.fraction - 1) for name, form in forms.items()}
            case "drop":
                changed = {name: Format(2, form.fraction - form.bits - 1, form.signed, form.infinite)}
            case "make finite":
                changed = {name: replace(form, infinite=False)}
            case "cut":  # to round a score would cost more than its bit saves
                changed = {name: replace(with_fraction(form, form.fraction - 1), rounding="floor")}
            case "truncate":
                changed = {name: replace(form, rounding="floor")}
            case _:
                used = min(form.bits, fitted(form, datapath.bounds[0][name]).bits)
                changed = {name: replace(form, bits=used - 1)}
                if name in self.seen and not self._roomy(name, changed[name], point):
                    raise InputError("too little headroom")
        return Point({**point.formats, **changed}, point.coarse)

    def _roomy(self, name: str, form: Format, point: Point) -> bool:
        seen, step = self.seen[name], form.step / HEADROOM
        if self.kinds[name] is Kind.LOG:
            # A coarse normaliser moves all scores, so what was seen does not hold.
            return bool(point.coarse) or seen.high.max() <= form.high * step
        return bool(form.low * step <= seen.low.min() and seen.high.max() <= form.high * step)

    def _precision(self, datapath: Datapath, name: str) -> int:
        form = datapath.formats[name]
        return fitted(form, datapath.bounds[0][name]).bits if self.kinds[name] is Kind.REAL else form.fraction

    def datapath(self, point: Point, like: Datapath | None = None) -> Datapath:
        """The whole design at this point. No signal keeps fractional bits that its inputs cannot fill."""
        formats = {**self.defaults, **point.formats}
        for name, delays in self.delays.items():
            if name in point.formats and not formats[name].infinite:  # what starts at −∞ starts at the floor
                formats |= {delay: formats[name] for delay in delays if delay in self.kinds}
        for name, bands in point.coarse.items():
            form = formats[name]
            fraction = form.fraction - form.bits + 1 + bands
            formats[self.bands[name]] = Format(2, fraction, True, form.infinite, "floor")
        key = tuple((name, formats[name]) for unit in point.coarse for name in (unit, self.bands[unit]))
        if key not in self._lowered:
            self._lowered[key] = lower(self.design.net, {**self.design.formats, **dict(key)})
        lowered = self._lowered[key]
        for band in (self.bands[name] for name in point.coarse):
            formats |= dict.fromkeys(lowered.net.drivers[band].parameters, Format(1))
        kept = {*self.design.formats, *point.coarse}
        for stage in lowered.net.stages:
            for unit in stage.units * (1 + stage.loop):
                form = formats[unit.name] = formats[self.follows.get(unit.name, unit.name)]
                if unit.name in kept or unit.signals[0].kind is Kind.INDEX:
                    continue
                operands = [Format.common(formats[s] for s in wire.sources) for wire in unit.wires.values()]
                exact = self._exact(unit, tuple(operands), tuple(formats[n] for n in unit.parameters), form)
                if unit.name in lowered.evidence:
                    formats[unit.name] = with_fraction(self.defaults[unit.name], operands[0].fraction)
                elif exact < form.fraction:
                    formats[unit.name] = with_fraction(form, exact)
        return quantise(lowered, formats, self.design.reloadable, like)

    def final(self, point: Point) -> dict[str, Format]:
        """Every format at this point, as narrow as it can be without changing any result."""
        datapath = self.datapath(point)
        keep = {*self.design.formats, *point.coarse, *(self.bands[name] for name in point.coarse)}
        return tightened(datapath) | {name: datapath.formats[name] for name in keep}


def tightened(datapath: Datapath) -> dict[str, Format]:
    """Each format without the top bits that it provably never uses."""
    return {
        name: form if form.levels else fitted(form, datapath.bounds[0][name])
        for name, form in datapath.formats.items()
    }


def with_fraction(form: Format, fraction: int) -> Format:
    """A format that reaches at least as far, with another number of fractional bits."""
    bits = form.bits + fraction - form.fraction
    if bits < 1 + form.infinite and form.bits <= 1 + form.infinite:
        raise InputError("no bits are left")
    return replace(form, bits=max(bits, 1 + form.signed), fraction=fraction)


def fitted(form: Format, found: Range) -> Format:
    """The narrowest part of a format that holds a range."""
    low = max(form.low, math.floor(np.min(found.low, initial=0) / form.step))
    high = min(form.high, math.ceil(np.max(found.high, initial=0) / form.step))
    least = Format.holding(low, high, form.fraction, form.infinite and bool(found.dead.any()))
    return replace(least, rounding=form.rounding)
