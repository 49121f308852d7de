"""The static schedule of a folded design: which lane does which term in which clock cycle.

A unit's output elements are shared out among its lanes in consecutive runs. Each lane takes one step
a clock, and emits an element a fixed number of clocks after that element's last step.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hwsim.netlist import Delay, Lookup, Max, Netlist, Sum, Unit, Wire
from hwsim.netlist.units import Grouped
from hwsim.netlist.wire import Ints
from hwsim.rtl.architecture import Architecture

NO_TERM = -1  # in a Sum's empty group, or beside a LogSum's lone value


@dataclass(frozen=True, eq=False)
class Lane:
    """For each step: which element of each of the unit's operands it reads, and whether it ends an element."""

    elements: slice
    terms: tuple[Ints, ...]
    closes: np.ndarray


@dataclass(frozen=True, eq=False)
class Engine:
    """A unit's lanes, which all take their first step in cycle `start` of the frame."""

    unit: Unit
    lanes: tuple[Lane, ...]
    start: int

    @property
    def latency(self) -> int:
        """From a step to its result: fetch, compute, accumulate if need be, then round."""
        return 4 if accumulates(self.unit) else 3

    @cached_property
    def emitted(self) -> Ints:
        """The cycle in which each element is in its lane's output register."""
        return np.concatenate(
            [self.start + self.latency + np.flatnonzero(lane.closes) for lane in self.lanes]
        )

    @cached_property
    def lane_of(self) -> Ints:
        return np.repeat(np.arange(len(self.lanes)), [lane.closes.sum() for lane in self.lanes])


def paired(unit: Unit) -> bool:
    """Whether a unit takes a whole group in each step, so that it keeps pace with its neighbours."""
    if isinstance(unit, Sum):
        size = unit.groups[0]
        if unit.weights.learned or size not in (1, 2) or (unit.groups != size).any():
            return False
        return bool((unit.weights.values.reshape(-1, size) == unit.weights.values[:size]).all())
    return isinstance(unit, Grouped) and unit.groups.max() <= 2


def accumulates(unit: Unit) -> bool:
    """Whether a unit takes several steps for each element."""
    if isinstance(unit, Lookup):
        return isinstance(unit.table, Wire)
    return isinstance(unit, Grouped) and not paired(unit)


def operands(unit: Unit) -> list[Wire]:
    """The wires that a unit reads in each step."""
    if isinstance(unit, Grouped) and paired(unit):
        return [unit.x] * int(unit.groups.max())
    return [*unit.wires.values()]


def by_signal(engines: Iterable[Engine]) -> dict[str, Engine]:
    """The engine that produces each signal."""
    return {signal.name: engine for engine in engines for signal in engine.unit.signals}


def reads(wire: Wire, terms: Ints, producers: Mapping[str, Engine]) -> Iterator[tuple[str, int, Ints, Ints]]:
    """For each lane that an operand comes from: the signal, the lane, the steps that read it and their elements."""
    steps = np.flatnonzero(terms != NO_TERM)
    which, element = wire.which[terms[steps]], wire.element[terms[steps]]
    for source in np.unique(which):
        name, mine, wanted = wire.sources[source], steps[which == source], element[which == source]
        for i in np.unique(lanes := producers[name].lane_of[wanted]):
            yield name, i, mine[lanes == i], wanted[lanes == i]


def schedule(net: Netlist, architecture: Architecture) -> dict[str, Engine]:
    """Each unit with enough lanes to take about `fold` steps, or for True one, as early as its operands allow.

    Delays then start as late as their readers allow, since their values already wait in RAM.
    """
    engines: dict[str, Engine] = {}
    needed_by: dict[str, int] = {}
    for unit in net.units:
        lanes = lanes_of(unit, architecture)
        earliest = {} if isinstance(unit, Delay) else _earliest(net, engines, unit, lanes)
        start = max([1, *earliest.values()])
        engines[unit.name] = Engine(unit, lanes, start)
        for name, cycle in earliest.items():
            needed_by[name] = min(needed_by.get(name, start - cycle), start - cycle)
    for name, slack in needed_by.items():
        if isinstance(engines[name].unit, Delay):
            engines[name] = replace(engines[name], start=engines[name].start + slack)
    return engines


def _earliest(
    net: Netlist, engines: Mapping[str, Engine], unit: Unit, lanes: Sequence[Lane]
) -> dict[str, int]:
    """For each unit that this one reads, the first cycle in which that alone would let it start."""
    found: dict[str, int] = {}
    steps = np.concatenate([np.arange(len(lane.closes)) for lane in lanes])
    for i, wire in enumerate(operands(unit)):
        terms = np.concatenate([lane.terms[i] for lane in lanes])
        at, terms = steps[terms != NO_TERM], terms[terms != NO_TERM]
        for which in np.unique(wire.which[terms]):
            source, mine = net.drivers[wire.sources[which]].name, wire.which[terms] == which
            cycle = int((engines[source].emitted[wire.element[terms[mine]]] + 1 - at[mine]).max())
            found[source] = max(found.get(source, cycle), cycle)
    return found


def lanes_of(unit: Unit, architecture: Architecture) -> tuple[Lane, ...]:
    size = unit.signals[0].size
    steps = np.ones(size, np.int64)
    terms = [np.arange(size) % max(1, len(wire)) for wire in unit.wires.values()]
    if isinstance(unit, Grouped) and paired(unit):
        # A Max compares a lone value with itself.
        second = np.where((unit.groups == 2) | isinstance(unit, Max), unit.starts[1:] - 1, NO_TERM)
        terms = [unit.starts[:-1], second][: unit.groups.max()]
    elif isinstance(unit, Grouped):
        steps = np.maximum(unit.groups, 1)
        terms = [np.insert(np.arange(len(unit.x)), unit.starts[:-1][unit.groups == 0], NO_TERM)]
    elif isinstance(unit, Lookup) and isinstance(unit.table, Wire):  # every row passes by, and one is kept
        steps = np.full(size, unit.rows)
        terms = [
            terms[0].repeat(unit.rows),
            np.arange(len(unit.table)).reshape(unit.rows, size).T.reshape(-1),
        ]
    ends = np.cumsum(steps)
    closes = np.isin(np.arange(ends[-1]) + 1, ends)
    lanes, first = [], 0
    while first < size:
        begin = ends[first] - steps[first]
        last = max(first + 1, int(np.searchsorted(ends, begin + architecture.clocks, "right")))
        span = slice(begin, ends[last - 1])
        lanes.append(Lane(slice(first, last), tuple(t[span] for t in terms), closes[span]))
        first = last
    return tuple(lanes)
