"""What a folded design has to do: jobs that each take one step at a time, and the streams that they give.

A unit's elements are shared out among its lanes in consecutive runs, and each lane is a job. A Delay is
no job: to read it is to read its source's stream of some frames ago, so a whole delay line moves no data.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import cast

import numpy as np

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.lower import Ratio
from hwsim.netlist import Activation, Delay, LogSum, Lookup, Max, Netlist, Product, Sum, Unit, Wire
from hwsim.netlist.ranges import read
from hwsim.netlist.units import Grouped
from hwsim.netlist.wire import Ints
from hwsim.rtl.folded.patterns import Pattern, compress, table_bits

NO_TERM = -1  # in a Sum's empty group, or beside a LogSum's lone value


class Method(Enum):
    """How a job works, and the clock cycles from an element's last step to its result."""

    DIRECT = "a step of plain logic for each element", 1
    TABLE = "a word of a table for each element", 1
    CURVE = "a step of deep logic for each element", 2
    PRODUCT = "a multiplication for each element", 2
    GATHER = "a step for each term", 2
    ACCUMULATE = "a multiplication for each term", 3
    LATCH = "what a Delay will give in the next frame, where its source's own stream will not do", 1
    COPY = "a signal for readers of a longer period, or a Delay as a stream", 1

    @property
    def latency(self) -> int:
        return self.value[1]

    @property
    def multiplies(self) -> bool:
        return self in (Method.PRODUCT, Method.ACCUMULATE)


@dataclass(frozen=True, eq=False)
class Job:
    """Gives `elements` of each of its `signals`, taking `sizes` steps for each.

    A copy may mix signals, so its `elements` are their cells. Each of `operands` has the cell that each step
    reads, and `terms` each step's place in a Sum's weights.
    """

    unit: Unit
    method: Method
    period: int
    signals: tuple[str, ...]
    elements: Ints
    sizes: Ints
    operands: tuple[Ints, ...]
    terms: Ints

    @cached_property
    def closes(self) -> Ints:
        """The last step of each element."""
        return np.cumsum(self.sizes) - 1

    @property
    def weighted(self) -> Ints:
        """The weight that each step of a Sum takes. A step that has no term takes its neighbour's."""
        real = self.terms[self.terms != NO_TERM]
        return np.maximum.accumulate(np.maximum(self.terms, real[0] if len(real) else 0))

    @cached_property
    def kernel(self) -> tuple[Ints, Pattern]:
        """For a Sum whose terms share weights: a term for each weight, and which of those each step takes."""
        terms = self.weighted
        uses = cast(Sum, self.unit).weights.uses[terms]
        _, first, which = np.unique(uses, return_index=True, return_inverse=True)
        orders = np.argsort(first), np.arange(len(first))  # as first used, or as the kernel has them
        found = [(terms[first[order]], compress(np.argsort(order)[which], self.sizes)) for order in orders]
        return min(found, key=lambda pair: table_bits(pair[1]))


@dataclass(frozen=True)
class Stream:
    """One signal of one job."""

    job: Job
    signal: str

    def __len__(self) -> int:
        return len(self.job.elements)


@dataclass(frozen=True)
class Choices:
    """All that the formats and weights decide about the jobs: each unit's method, or a Delay's latched elements."""

    methods: tuple[Method | tuple[int, ...], ...]
    signals: tuple[str, ...]

    @classmethod
    def of(cls, datapath: Datapath) -> Choices:
        latched = _latched(datapath)
        units = datapath.net.units
        found = (latched[u.name] if isinstance(u, Delay) else _method(datapath, u) for u in units)
        return cls(tuple(found), datapath.signals)


def _method(datapath: Datapath, unit: Unit) -> Method:
    match unit:
        case Sum() if len(unit.x):
            codes, size = datapath.constants[f"{unit.name}.weights"], unit.groups[0]
            if not datapath.stored(unit.weights):
                regular = size <= 2 and (unit.groups == size).all()
                if regular and (codes.reshape(-1, size) == codes[:size]).all():
                    if np.bitwise_count(codes[:size]).max() <= 2:
                        return Method.DIRECT
                elif (codes == codes[0]).all() and codes[0] > 0 and np.bitwise_count(codes[0]) == 1:
                    return Method.GATHER
            return Method.ACCUMULATE if unit.groups.max() > 1 else Method.PRODUCT
        case Max() if unit.groups.max() > 2:
            return Method.GATHER
        case Lookup():
            return Method.GATHER if isinstance(unit.table, Wire) else Method.TABLE
        case Product() | Activation(function="square"):
            return Method.PRODUCT
        case LogSum() | Ratio() | Activation(function="log" | "exp" | "sigmoid" | "tanh"):
            return Method.CURVE
    return Method.DIRECT


def _latched(datapath: Datapath) -> dict[str, tuple[int, ...]]:
    """Each Delay's elements that cannot be read from their source.

    They round or saturate it; or it is itself a Delay's, and starts otherwise or leads round in a circle.
    """
    delays = [unit for unit in datapath.net.units if isinstance(unit, Delay)]
    if not delays:
        return {}
    ends = np.cumsum([len(unit.x) for unit in delays])
    first = {unit.name: end - len(unit.x) for unit, end in zip(delays, ends, strict=True)}
    changes, starts, sources = [], [], []
    for unit in delays:
        form, x, found = datapath.formats[unit.name], unit.x, read(unit.x, datapath.bounds[0])
        finer = np.array([datapath.formats[name].fraction > form.fraction for name in x.sources])[x.which]
        outside = (found.low < form.low * form.step) | (found.high > form.high * form.step)
        changes.append(finer | outside | (found.dead & (not form.infinite)))
        initial = form.decode(datapath.constants[f"{unit.name}.initial"])
        starts.append(initial + (np.nan if datapath.stored(unit.initial) else 0))
        lines = [first.get(s, -1) if datapath.net.signals[s].period == x.period else -1 for s in x.sources]
        sources.append(np.where(np.array(lines)[x.which] < 0, -1, np.array(lines)[x.which] + x.element))
    start, source = np.concatenate(starts), np.concatenate(sources)
    latched = np.concatenate(changes) | ((source >= 0) & (start != start[source]))
    ahead = np.append(np.where(latched, -1, source), -1)
    for _ in range(len(ahead).bit_length()):
        ahead = ahead[ahead]
    parts = np.split(latched | (ahead[:-1] >= 0), ends[:-1])
    return {u.name: tuple(np.flatnonzero(part).tolist()) for u, part in zip(delays, parts, strict=True)}


class Work:
    """A netlist's `jobs`, each after those that it reads within a frame, and their `streams`.

    A cell is an element of a signal, as one period sees it. It is `place[cell]` of the stream
    `stream[cell]`, `lag[cell]` frames ago. The Delays' cells come first, in the order of `delays`.
    """

    def __init__(
        self,
        net: Netlist,
        methods: Mapping[Unit, Method | tuple[int, ...]],
        signals: Sequence[str],
        clocks: float,
    ) -> None:
        self.net, self.clocks = net, clocks
        self.delays = [unit for unit in methods if isinstance(unit, Delay)]
        self.jobs: list[Job] = []
        self.streams: list[Stream] = []
        self._cells: dict[str, Ints] = {}
        self._count = 0
        self._given: list[Ints] = []  # the cells of each stream
        for delay in self.delays:
            self._named(delay.name)
        self._copies: dict[
            tuple[str, int], Ints
        ] = {}  # for readers of a period, the cells that are copied so far
        for unit, method in methods.items():
            if isinstance(method, Method):
                self._lanes(unit, method, tuple(s.name for s in unit.signals if s.name in signals))
        sources = [self._delay(unit, cast(tuple[int, ...], methods[unit])) for unit in self.delays]
        self.outputs = {name: self._copied(wire, outputs=True) for name, wire in net.outputs.items()}

        # The cell after the last is NO_TERM.
        self.stream, self.place, self.lag = np.zeros((3, self._count + 1), np.int64) - [[1], [0], [0]]
        for number, cells in enumerate(self._given):
            self.stream[cells], self.place[cells] = number, np.arange(len(cells))
        root, delayed = np.arange(self._count + 1), sum(map(len, sources))
        root[:delayed], self.lag[:delayed] = np.concatenate([root[:0], *sources]), 1
        while (root < delayed).any():
            self.lag, root = self.lag + self.lag[root], root[root]
        self.stream, self.place = self.stream[root], self.place[root]

    def cells_of(self, delay: Delay) -> Ints:
        return self._cells[delay.name]

    @cached_property
    def carried(self) -> list[list[tuple[str, Ints]]]:
        """For each stream, the signals that it has elements of, with those elements."""
        return [self._carried(stream) for stream in self.streams]

    def _carried(self, stream: Stream) -> list[tuple[str, Ints]]:
        if stream.job.method is not Method.COPY:
            return [(stream.signal, stream.job.elements)]
        found = ((name, np.isin(cells, stream.job.elements)) for name, cells in self._cells.items())
        return [(name, np.flatnonzero(mine)) for name, mine in found if mine.any()]

    def sources(self, cells: Ints) -> Iterator[tuple[int, Ints]]:
        """Each stream that some cells come from, and the places of those among them."""
        streams = self.stream[cells]
        order = np.argsort(streams, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(streams[order])) + 1):
            if streams[places[0]] != NO_TERM:
                yield int(streams[places[0]]), places

    def _named(self, signal: str) -> Ints:
        if signal not in self._cells:
            self._cells[signal] = self._fresh(self.net.signals[signal].size)
        return self._cells[signal]

    def _fresh(self, count: int) -> Ints:
        self._count += count
        return np.arange(self._count - count, self._count)

    def _add(self, job: Job, cells: Sequence[Ints]) -> None:
        """Add a job that gives these cells of each signal, as so many lanes that none has over `clocks` steps."""
        for lane in lanes(job.sizes, self.clocks):
            steps = slice(job.closes[lane.start] + 1 - job.sizes[lane.start], job.closes[lane.stop - 1] + 1)
            operands = tuple(cells[steps] for cells in job.operands)
            part = replace(
                job,
                elements=job.elements[lane],
                sizes=job.sizes[lane],
                operands=operands,
                terms=job.terms[steps],
            )
            self.jobs.append(part)
            for signal, given in zip(job.signals, cells, strict=True):
                self.streams.append(Stream(part, signal))
                self._given.append(given[lane])

    def _move(self, signal: str, method: Method, period: int, elements: Ints, cells: Ints) -> Job:
        unit = self.net.drivers[signal]
        return Job(unit, method, period, (signal,), elements, np.ones_like(elements), (cells,), elements)

    def _read(self, wire: Wire) -> Ints:
        """A wire's cells, and one more for NO_TERM."""
        return np.append(self._copied(wire, outputs=False), NO_TERM)

    def _copied(self, wire: Wire, outputs: bool) -> Ints:
        """A wire's cells. Those of shorter periods are copied to its own, and the outputs' Delays are read out."""
        period, missing = wire.period, defaultdict(list)
        signals = [self.net.signals[name] for name in wire.sources]
        tables = [self._named(signal.name) for signal in signals]
        for which, signal in enumerate(signals):
            delayed = isinstance(self.net.drivers[signal.name], Delay)
            if signal.period != period or (outputs and delayed):
                copies = self._copies.setdefault((signal.name, period), np.full(signal.size, NO_TERM))
                used = np.bincount(wire.element[wire.which == which], minlength=signal.size) > 0
                if len(new := np.flatnonzero(used & (copies == NO_TERM))):
                    copies[new] = self._fresh(len(new))
                    missing[signal.period].append((signal.name, tables[which][new], copies[new]))
                tables[which] = copies
        for faster, parts in missing.items():
            self._copy(parts, faster, period)
        starts = np.cumsum([0, *map(len, tables)])
        return np.concatenate([starts[:0], *tables])[starts[wire.which] + wire.element]

    def _copy(self, parts: Sequence[tuple[str, Ints, Ints]], faster: int, period: int) -> None:
        """Copy signals' cells to others. A longer period takes them as they go by, so they must be in streams."""
        names, (cells, copies) = [part[0] for part in parts], np.hstack([part[1:] for part in parts])
        streamed = cells
        if any(isinstance(self.net.drivers[name], Delay) for name in names):
            streamed = copies if faster == period else self._fresh(len(cells))
            self._add(self._move(names[0], Method.COPY, faster, cells, cells), [streamed])
        for stream, given in [*zip(self.streams, self._given, strict=True)] * (faster != period):
            if (mine := np.isin(streamed, given)).any():
                job = self._move(stream.signal, Method.COPY, period, cells[mine], streamed[mine])
                self._add(job, [copies[mine]])

    def _lanes(self, unit: Unit, method: Method, signals: tuple[str, ...]) -> None:
        size, wires = unit.signals[0].size, [*unit.wires.values()]
        sizes, terms = np.ones(size, np.int64), [np.arange(size) % max(1, len(wire)) for wire in wires]
        if isinstance(unit, Grouped) and method in (Method.DIRECT, Method.CURVE):
            # A whole group in each step. A Max compares a lone value with itself.
            second = np.where((unit.groups == 2) | isinstance(unit, Max), unit.starts[1:] - 1, NO_TERM)
            terms = [unit.starts[:-1], second][: unit.groups.max()]
            wires *= len(terms)
        elif isinstance(unit, Grouped):
            sizes = np.maximum(unit.groups, 1)
            terms = [np.insert(np.arange(len(unit.x)), unit.starts[:-1][unit.groups == 0], NO_TERM)]
        elif isinstance(unit, Lookup) and isinstance(
            unit.table, Wire
        ):  # every row passes by, and one is kept
            sizes = np.full(size, unit.rows)
            terms = [terms[0].repeat(unit.rows), np.arange(len(unit.table)).reshape(-1, size).T.reshape(-1)]
        operands = tuple(self._read(wire)[places] for wire, places in zip(wires, terms, strict=True))
        period, elements = unit.signals[0].period, np.arange(size)
        job = Job(unit, method, period, signals, elements, sizes, operands, [*terms, elements][0])
        self._add(job, [self._named(signal) for signal in signals])

    def _delay(self, unit: Delay, latched: tuple[int, ...]) -> Ints:
        """The cells that this Delay gives a frame later."""
        cells, elements = self._read(unit.x)[:-1], np.array(latched, np.int64)
        for which in np.unique(unit.x.which[elements]):
            mine = elements[unit.x.which[elements] == which]
            job = self._move(unit.name, Method.LATCH, unit.x.period, mine, cells[mine])
            cells[mine] = self._fresh(len(mine))
            self._add(job, [cells[mine]])
        return cells


def lanes(sizes: Ints, clocks: float) -> Iterator[slice]:
    """Consecutive runs of elements that take at most `clocks` steps, or that are one element."""
    ends, first = np.cumsum(sizes), 0
    while first < len(sizes):
        last = max(first + 1, int(np.searchsorted(ends, ends[first] - sizes[first] + clocks, "right")))
        yield slice(first, last)
        first = last
