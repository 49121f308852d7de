"""A forward recursion in logs, rewritten in plain probabilities, which need no exp and no log inside the loop.

Each Normalize keeps its own scale, so a model that loses is not lost. What can be lost is a state that falls
some 600 nats behind the best of its group. The rewritten netlist watches for that, well before any value
underflows, and such a sequence must be run in logs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from hwsim.netlist import (
    Activation,
    Delay,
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
    join,
)
from hwsim.netlist.batch import frame_numbers
from hwsim.netlist.ranges import elements
from hwsim.netlist.wire import Floats, Ints, frozen

RANGE_NATS = 700.0  # of float64's normal numbers, below 1
LEAST_DEPTH_NATS = 100.0  # with less to spare for the states, too many sequences would be run twice
WATCH_EVERY = 4  # frames


class Over(Product):
    """`a` over `b`, or `a` itself where `b` is 0."""


class NormalLog(Activation):
    """The log of numbers that are 0, or far from underflow and overflow."""


class Faintest(Max):
    """Per group, the smallest value that is not 0."""


@dataclass(frozen=True)
class Linear:
    """`net` has every signal of the original. They are right in a sequence whose `watch` stays above `floor`."""

    net: Netlist
    watch: str
    floor: float


def in_probabilities(net: Netlist, signals: Sequence[str]) -> Linear | None:
    """None, unless these signals need a loop of LogSums whose emissions come from tables."""
    needed = net.upstream(signals)
    tables = {u for u in needed if isinstance(u, Lookup) and u.parameters and u.kind is Kind.LOG}
    chosen: list[Unit] = []
    loop_nats = 0.0

    def linear(unit: Unit, among: set[Unit]) -> bool:
        """Whether it is linear in those units' signals, once they are probabilities."""
        read = [name for wire in unit.wires.values() for name in wire.sources]
        if not all(net.drivers[name] in among | tables and net.drivers[name].name == name for name in read):
            return False
        if isinstance(unit, Sum) and unit.kind is Kind.LOG and (unit.weights.values == 1).all():
            pairs = (unit.groups == 2).all() and not unit.bias.values.any()
            sides = [{net.drivers[name] for name in unit.x[k::2].sources} for k in (0, 1)] if pairs else []
            return bool((unit.groups == 1).all()) or any(side <= tables for side in sides)
        return isinstance(unit, LogSum | Normalize | Delay)

    for stage in net.stages:
        units = set(stage.units) & needed
        if stage.loop and any(isinstance(u, LogSum) for u in units) and _normalised(net, units):
            if all(linear(unit, units) for unit in units):
                chosen += stage.units
                loop_nats += sum(map(_nats, units | {source for u in units for source in net.reads(u)}))
        elif units and not stage.loop and set(net.reads(unit := stage.units[0])) & set(chosen):
            chosen += units if linear(unit, set(chosen)) else ()
    watched = [unit for unit in chosen if isinstance(unit, Normalize)]
    depth = RANGE_NATS - WATCH_EVERY * loop_nats - sum(map(_nats, {*chosen, *tables}))
    if not watched or depth < LEAST_DEPTH_NATS or len({unit.x.period for unit in watched}) > 1:
        return None
    rewriter = _Rewriter(net, {*chosen, *tables}, watched[0].groups)
    units = {made for unit in net.units for made in rewriter.units(unit)}
    states = join([rewriter.whole(unit) for unit in watched]).every(WATCH_EVERY)
    watch = Faintest(net.part_name(watched[0], "faintest"), states, frozen([len(states)], np.int64))
    net = replace(net, units=(*sorted(units, key=str), watch))
    return Linear(_logs_together(net, signals, watched[0].x.period), watch.name, math.exp(-depth))


def _logs_together(net: Netlist, signals: Sequence[str], period: int) -> Netlist:
    """With a frame's logs taken in one unit, since few of them fill their vectors."""
    needed = net.upstream(signals)
    logs = [u for u in net.units if isinstance(u, NormalLog) and u in needed and u.x.period == period]
    before = net.upstream([name for unit in logs for name in unit.x.sources])
    logs = [unit for unit in logs if unit not in before]  # one that another waits for cannot be taken with it
    if len(logs) < 2:
        return net
    whole = NormalLog(net.part_name(logs[0], "together"), join([unit.x for unit in logs]), "log")
    ends = np.cumsum([len(unit.x) for unit in logs]).tolist()
    parts = (
        _weighted(u.name, whole.signals[0].wire[end - len(u.x) : end])
        for u, end in zip(logs, ends, strict=True)
    )
    return replace(net, units=(*(unit for unit in net.units if unit not in logs), whole, *parts))


def _normalised(net: Netlist, loop: set[Unit]) -> bool:
    """Whether every way round a loop passes a Normalize."""
    try:
        TopologicalSorter({u: net.reads(u) for u in loop if not isinstance(u, Normalize)}).prepare()
    except CycleError:
        return False
    return True


def _nats(unit: Unit) -> float:
    """How far a unit can move a value, or move two apart."""
    if isinstance(unit, LogSum):
        return math.log(unit.groups.max())
    logs = [parameter.values for name, parameter in unit.parameters.items() if not name.endswith(".weights")]
    return sum(float(np.ptp(np.append(values[np.isfinite(values)], 0))) for values in logs)


class _Rewriter:
    """Each chosen unit gets a twin, `unit/odds`. Its own signal becomes the log of that, which few will need.

    A twin with an element for each state of some `models` lists the first state of each, then the second, and
    so on. SIMD lanes then hold models, and a sum over a model's states needs no shuffles.
    """

    def __init__(self, net: Netlist, chosen: set[Unit], models: Ints) -> None:
        self.net, self.twins = net, {unit.name: net.part_name(unit, "odds") for unit in chosen}
        self._by_state = np.argsort(frame_numbers(models), kind="stable")

    def _order(self, name: str) -> Ints:
        size = self.net.signals[name].size
        return self._by_state if size == len(self._by_state) else np.arange(size)

    def odds(self, wire: Wire) -> Wire:
        places = elements(wire, {name: np.argsort(self._order(name)) for name in wire.sources})
        return replace(
            wire, sources=tuple(map(self.twins.__getitem__, wire.sources)), element=places, kind=Kind.PROB
        )

    def whole(self, unit: Unit) -> Wire:
        """A twin's elements in its own order."""
        return self.odds(unit.signals[0].wire[self._order(unit.name)])

    def _is_odds(self, unit: Unit) -> bool:
        return (
            isinstance(unit, Activation) and unit.function == "exp" and set(unit.x.sources) <= set(self.twins)
        )

    def units(self, unit: Unit) -> Iterator[Unit]:
        if unit.name in self.twins:
            yield from self._twin(unit, self.twins[unit.name], self._order(unit.name))
            yield (
                unit
                if isinstance(unit, Lookup)
                else NormalLog(unit.name, self.odds(unit.signals[0].wire), "log")
            )
        elif isinstance(unit, Activation) and self._is_odds(unit):
            yield _weighted(unit.name, self.odds(unit.x))
        elif isinstance(unit, Normalize) and all(self._is_odds(source) for source in self.net.reads(unit)):
            ones, zeros = Parameter(np.ones(len(unit.x))), Parameter(np.zeros(len(unit.groups)))
            yield (total := Sum(self.net.part_name(unit, "sum"), unit.x, unit.groups, ones, zeros, Kind.PROB))
            yield NormalLog(unit.signals[1].name, total.signals[0].wire, "log")
            yield Over(unit.name, unit.x, total.signals[0].wire[unit.group_of])
        else:
            yield unit

    def _twin(self, unit: Unit, name: str, order: Ints) -> Iterator[Unit]:
        match unit:
            case Lookup(table=Parameter(values=logs)):
                index = unit.index[order] if len(unit.index) > 1 else unit.index
                yield Lookup(name, index, Parameter(np.exp(logs[:, order])), unit.rows, Kind.PROB)
            case Delay():
                yield Delay(name, self.odds(unit.x[order]), Parameter(np.exp(unit.initial.values[order])))
            case Normalize():
                yield (largest := Max(f"{name}/best", self.odds(unit.x), unit.groups))
                best, x = largest.signals[0].wire, self.odds(unit.x[order])
                yield NormalLog(unit.signals[1].name, best, "log")
                yield Over(name, x, best[unit.group_of[order]])
            case Sum() if unit.groups[0] == 2:
                yield Product(name, self.odds(unit.x[2 * order]), self.odds(unit.x[2 * order + 1]))
            case Sum():
                yield _weighted(name, self.odds(unit.x[order]), np.exp(unit.bias.values[order]))
            case LogSum():
                terms, weights = zip(*map(self._terms, unit.x.sources), strict=True)
                places = np.cumsum([0, *map(len, terms)])[unit.x.which] + unit.x.element
                groups = unit.groups[order]
                places = places[unit.starts[order].repeat(groups) + frame_numbers(groups)]
                x = join([replace(term, period=unit.x.period) for term in terms])[places]
                constants = Parameter(np.concatenate(weights)[places]), Parameter(np.zeros(len(groups)))
                yield Sum(name, x, groups, *constants, Kind.PROB)

    def _terms(self, name: str) -> tuple[Wire, Floats]:
        """A signal as probabilities times weights, so that a LogSum takes in a Sum that only adds constants."""
        unit = self.net.drivers[name]
        if isinstance(unit, Sum) and unit.groups[0] == 1:
            return self.odds(unit.x), np.exp(unit.bias.values)
        return self.odds(unit.signals[0].wire), np.ones(unit.signals[0].size)


def _weighted(name: str, x: Wire, weights: Floats | float = 1.0) -> Sum:
    ones = np.ones(len(x), np.int64)
    return Sum(name, x, ones, Parameter(frozen(ones * weights)), Parameter(frozen(0 * ones)), x.kind)
