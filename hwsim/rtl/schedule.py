"""The static schedule of a folded design: which lane does which term in which clock cycle.

A unit's output elements are shared out among its lanes in consecutive runs. Each lane takes one term
a clock, and emits an element a fixed number of clocks after that element's last term.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwsim.netlist import Delay, Lookup, Netlist, Unit, Wire
from hwsim.netlist.units import Grouped
from hwsim.netlist.wire import Ints

NO_TERM = -1  # the one step of a Sum's empty group


@dataclass(frozen=True, eq=False)
class Lane:
    """For each step: which element of each of the unit's wires it reads, and whether it ends an element."""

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
        """From a step to its result: fetch, compute, accumulate if the unit has groups, then round."""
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


def accumulates(unit: Unit) -> bool:
    return isinstance(unit, Grouped) or (isinstance(unit, Lookup) and isinstance(unit.table, Wire))


def schedule(net: Netlist, cycles: int | None) -> dict[str, Engine]:
    """Each unit as early as its operands allow, with enough lanes to take about `cycles` steps, or else one."""
    engines: dict[str, Engine] = {}
    for unit in net.units:
        lanes, start = _lanes(unit, cycles), 1
        for i, wire in enumerate([] if isinstance(unit, Delay) else unit.wires.values()):
            ready = np.zeros(len(wire) + 1, np.int64)  # the last stands for NO_TERM
            for which, name in enumerate(wire.sources):
                places = np.flatnonzero(wire.which == which)
                ready[places] = engines[net.drivers[name].name].emitted[wire.element[places]] + 1
            start = max(
                start, *(int((ready[lane.terms[i]] - np.arange(len(lane.closes))).max()) for lane in lanes)
            )
        engines[unit.name] = Engine(unit, lanes, start)
    return engines


def _lanes(unit: Unit, cycles: int | None) -> tuple[Lane, ...]:
    size = unit.signals[0].size
    steps, terms = (
        np.ones(size, np.int64),
        [np.arange(size) % max(1, len(wire)) for wire in unit.wires.values()],
    )
    if isinstance(unit, Grouped):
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
        last = size if cycles is None else max(first + 1, int(np.searchsorted(ends, begin + cycles, "right")))
        span = slice(begin, ends[last - 1])
        lanes.append(Lane(slice(first, last), tuple(t[span] for t in terms), closes[span]))
        first = last
    return tuple(lanes)
