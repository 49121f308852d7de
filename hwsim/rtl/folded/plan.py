"""A folded design as plain data. The RTL builds it, and the estimate counts it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import cast

import numpy as np

from hwsim.fixed.datapath import Datapath
from hwsim.netlist import Netlist, Sum, Unit, Wire
from hwsim.netlist.wire import Ints
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.arithmetic.blocks import LOGIC_ROM_BITS
from hwsim.rtl.arithmetic.logic import shape_of
from hwsim.rtl.folded.jobs import Choices, Job, Work
from hwsim.rtl.folded.patterns import Indexed, Pattern, Table, compress, table_bits
from hwsim.rtl.folded.schedule import meet, schedule
from hwsim.rtl.folded.storage import MOST_WASTE, Ram, Storage
from hwsim.rtl.stream import Timing

HANDSHAKE_CYCLES = 2  # from a beat on the port to cycle 0 of its frame


@dataclass(frozen=True)
class Span:
    """The codes that a stream can hold, whether it can be −∞, and their bits after the point."""

    low: int
    high: int
    infinite: bool
    fraction: int

    @classmethod
    def of(cls, datapath: Datapath, carried: Sequence[tuple[str, Ints]]) -> Span:
        fraction = max(datapath.formats[name].fraction for name, _ in carried)
        codes = [
            code << fraction - datapath.formats[name].fraction
            for name, elements in carried
            for code in datapath.code_range(name, elements)
        ]
        infinite = any(datapath.bounds[0][name].dead[elements].any() for name, elements in carried)
        return cls(min(codes), max(codes), infinite, fraction)

    @property
    def register_bits(self) -> int:
        return shape_of(self.low, self.high).width * (self.low < self.high) + self.infinite

    @property
    def stored_bits(self) -> int:
        """A memory keeps only the bits that tell the codes apart, with a spare code for −∞."""
        return max(1, (self.high - self.low + self.infinite).bit_length())


@dataclass(frozen=True)
class Rom:
    """The weights of some jobs that share a multiplier, in the order in which it takes them."""

    jobs: Sequence[Job]
    pattern: Pattern
    low: int
    high: int

    @property
    def steps(self) -> int:
        return sum(len(job.terms) for job in self.jobs)


class Plan:
    """`times` has the cycle of each job's steps, and `spans` the range of each stream."""

    def __init__(self, datapath: Datapath, architecture: Architecture) -> None:
        net = datapath.net
        self.datapath = datapath
        self.storage, self.multipliers = _scheduled(
            net.units, tuple(net.outputs.items()), Choices.of(datapath), architecture
        )
        self.work, self.times = self.storage.work, self.storage.times
        self.spans = [Span.of(datapath, carried) for carried in self.work.carried]

    @cached_property
    def rams(self) -> list[Ram]:
        return self.storage.rams(tuple(self.spans[b.stream].stored_bits for b in self.storage.buffers))

    @cached_property
    def roms(self) -> list[Rom]:
        """Built-in weights. Large tables of like widths are joined, so that only one ends in a part-filled block."""
        found: list[Rom] = []
        for jobs in self.multipliers:
            own = [self._rom([job]) for job in jobs if self._has_table(job)]
            whole = [rom for rom in own if _is_large(rom)]
            found += [rom for rom in own if not _is_large(rom)]
            whole.sort(key=lambda rom: rom.low - rom.high)
            while whole:
                count = max(n for n in range(1, len(whole) + 1) if n == 1 or _are_alike(whole[:n]))
                found.append(self._rom([rom.jobs[0] for rom in whole[:count]]) if count > 1 else whole[0])
                del whole[:count]
        return found

    def _has_table(self, job: Job) -> bool:
        return isinstance(job.unit, Sum) and not self.datapath.stored(job.unit.weights)

    def _rom(self, jobs: Sequence[Job]) -> Rom:
        unit, codes = (
            cast(Sum, jobs[0].unit),
            [self.datapath.constants[f"{job.unit.name}.weights"] for job in jobs],
        )
        if unit.weights.places is not None:
            terms, address = jobs[0].kernel
            words = codes[0][terms]
            pattern: Pattern = Indexed(words, address)
        else:
            words = np.concatenate([its[job.weighted] for job, its in zip(jobs, codes, strict=True)])
            order = np.argsort(np.concatenate([self.times[job] for job in jobs]), kind="stable")
            pattern = Table(words[order]) if jobs[1:] else compress(words, jobs[0].sizes)
        return Rom(jobs, pattern, int(words.min()), int(words.max()))

    @cached_property
    def ends(self) -> dict[int, int]:
        """The last cycle of each period's frame. The outputs' ends last, as it collects the others' flags."""
        out = self.datapath.net.period
        ends = {1: 1, out: 1}
        for stream, cycles in zip(self.work.streams, self.storage.emitted, strict=True):
            ends[stream.job.period] = max(ends.get(stream.job.period, 0), int(cycles[-1]))
        ends[out] = max(end + (period != out) for period, end in ends.items())
        return dict(sorted(ends.items()))

    @property
    def timing(self) -> Timing:
        out = self.datapath.net.period
        interval = {p: end + HANDSHAKE_CYCLES + (p in (1, out)) for p, end in self.ends.items()}
        return Timing(interval[out], interval)


def _is_large(rom: Rom) -> bool:
    """Whether weights are a table for block RAM that no step reads twice."""
    pattern = rom.pattern
    return (
        isinstance(pattern, Table)
        and len(pattern.words) == rom.steps
        and table_bits(pattern) > LOGIC_ROM_BITS
    )


def _are_alike(roms: Sequence[Rom]) -> bool:
    bits = (max(rom.high for rom in roms) - min(rom.low for rom in roms)).bit_length()
    apart = sum(table_bits(rom.pattern) for rom in roms)
    return apart >= (1 - MOST_WASTE) * bits * sum(rom.steps for rom in roms)


@lru_cache(maxsize=4)
def _scheduled(
    units: tuple[Unit, ...],
    outputs: tuple[tuple[str, Wire], ...],
    choices: Choices,
    architecture: Architecture,
) -> tuple[Storage, list[list[Job]]]:
    """The storage, and the jobs of each multiplier. A search asks again and again, so the answer is kept."""
    net = Netlist("", units, dict(outputs))
    work = Work(net, dict(zip(units, choices.methods, strict=True)), choices.signals, architecture.clocks)
    times = schedule(work, share=architecture.clocks == np.inf)
    multipliers: list[list[Job]] = []
    for job in (job for job in work.jobs if job.method.multiplies):
        for others in multipliers:
            if not any(other.period != job.period or meet(times[other], times[job]) for other in others):
                others.append(job)
                break
        else:
            multipliers.append([job])
    return Storage(work, times), multipliers
