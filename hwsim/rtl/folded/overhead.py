"""What a plan has besides each lane's arithmetic, counted for the quick estimate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from hwsim.netlist import Activation, Input, Lookup, Sum
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.logic import shape_of
from hwsim.rtl.folded.jobs import Job, Method
from hwsim.rtl.folded.patterns import (
    Indexed,
    Marks,
    Nested,
    Pattern,
    Ramp,
    Rows,
    Table,
    Window,
    compress,
    paced,
    parts,
)
from hwsim.rtl.folded.plan import Plan
from hwsim.rtl.folded.schedule import LONGEST_ECHO
from hwsim.rtl.folded.storage import Storage, choices
from hwsim.rtl.tally import Tally


def overheads(plan: Plan) -> dict[str, Tally]:
    """By unit: its registers, multiplexers and control, and the memories and multipliers that it uses first."""
    found: dict[str, Tally] = defaultdict(Tally)
    for name, control in _control(plan.storage).items():
        found[name].add(control)
    work, bits = plan.work, [span.register_bits for span in plan.spans]
    for stream, width, history in zip(work.streams, bits, plan.storage.history, strict=True):
        found[stream.job.unit.name]["stored bit"] += width * (stream.job.method.latency + history)
    for job, operands in plan.storage.fetches.items():
        for fetches in operands:
            widths = sorted(bits[fetch.stream] for fetch in fetches)
            found[job.unit.name]["multiplexer bit"] += sum(widths[:-1])
            for fetch in fetches:
                found[job.unit.name]["buffer bit"] += bits[fetch.stream] * (len(fetch.taps) - 1)
                found[job.unit.name]["multiplexer bit"] += bits[fetch.stream] * fetch.delayed
    for ram in plan.rams:
        tenants = [buffer.stream for buffer in ram.bases]
        tally, address = found[work.streams[tenants[0]].job.unit.name], (ram.words - 1).bit_length()
        tally.memory(ram.words, ram.bits, ram.small, len(ram.ports))
        tally["multiplexer bit"] += sum(plan.spans[stream].stored_bits + address for stream in tenants[1:])
        tally["multiplexer bit"] += address * sum(len(port) - 1 for port in ram.ports)
        tally["saturation bit"] += 2 * ram.bits * sum(plan.spans[stream].infinite for stream in tenants)
    for rom in plan.roms:
        count_pattern(found[rom.jobs[0].unit.name], rom.pattern, set())
    for jobs in plan.multipliers:
        _multiplier(found[jobs[0].unit.name], plan, jobs)
    return found


def count_pattern(tally: Tally, pattern: Pattern, counters: set[Ramp]) -> None:
    """`counters` are those that the same steps have already."""
    match pattern:
        case Table(words):
            counter = Ramp(0, 1, len(words))
            tally.table(words[:, None])
        case Marks(_, longest):
            counter = Ramp(0, 1, longest)
            tally["gate"] += longest.bit_length()
        case Window(_, _, count) | Nested(_, count):
            counter = Ramp(0, 1, count)
            tally["gate"] += count.bit_length() / 3
            tally["adder bit"] += isinstance(pattern, Nested) * count.bit_length() / 2
        case Ramp():
            counter = pattern
        case Indexed(words) | Rows(words):
            counter = Ramp(0, 1, 1)
            tally["adder bit"] += isinstance(pattern, Rows) * 2 * len(words).bit_length()
            tally.table(words[:, None])
    if counter not in counters:
        counters.add(counter)
        tally["counter bit"] += (counter.count - 1).bit_length()
        tally["stored bit"] += (counter.count - 1).bit_length()
    for i, part in enumerate(parts(pattern)):
        count_pattern(tally, part, set() if i else counters)


def _multiplier(tally: Tally, plan: Plan, jobs: list[Job]) -> None:
    datapath, pairs, signed = plan.datapath, [], False
    for job in jobs:
        unit = job.unit
        names = [wire.sources for wire in unit.wires.values()]
        names += (
            [(f"{unit.name}.weights",)] if isinstance(unit, Sum) else names * isinstance(unit, Activation)
        )
        shapes = [[shape_of(*datapath.code_range(name, slice(None))) for name in side] for side in names]
        pairs.append(sorted(max(shape.width for shape in side) for side in shapes))
        signed |= any(shape.signed for side in shapes for shape in side)
    narrow, wide = np.max(pairs, axis=0)
    squares = all(isinstance(job.unit, Activation) for job in jobs)
    tally.multiplier(wide, narrow * (0.6 if squares else 1), signed)
    tally["multiplexer bit"] += float(np.sum(pairs) - narrow - wide)
    tally["gate"] += float(np.sum(pairs)) / 2


@lru_cache(maxsize=4)
def _control(storage: Storage) -> dict[str, Tally]:
    """Strobes, counters and tables of addresses, none of which depends on a width."""
    found: dict[str, Tally] = defaultdict(Tally)
    latest: dict[tuple[int, bytes], int] = {}
    for job, times in sorted(storage.times.items(), key=lambda item: item[1][0]):
        tally, counters = found[job.unit.name], set[Ramp]()
        shape = job.period, (times - times[0]).tobytes()
        tally["lane"] += 1
        if times[0] - latest.get(shape, -np.inf) > LONGEST_ECHO:
            tally["strobe"] += 1
            count_pattern(tally, paced(times), set())
        latest[shape] = times[0]
        if len(job.sizes) < len(times):
            latest[job.period, (times[job.closes] - times[job.closes[0]]).tobytes()] = times[job.closes[0]]
        for values, rows in _lists(storage, job):
            count_pattern(tally, compress(values, rows), counters)
    for buffer in storage.buffers:
        tally, bits = (
            found[storage.work.streams[buffer.stream].job.unit.name],
            (buffer.words - 1).bit_length(),
        )
        for read in [None, *buffer.reads]:
            count_pattern(tally, compress(buffer.offsets(read), read.rows if read else None), set())
            tally["adder bit"] += bits * (buffer.rows > 1) * (1 if read is None else 2)
        tally["counter bit"] += bits * (buffer.rows > 1)
    return found


def _lists(storage: Storage, job: Job) -> Iterator[tuple[Ints, Ints | None]]:
    """The lists that a job's steps follow, other than addresses and parameters."""
    yield np.bincount(job.closes), None
    if isinstance(job.unit, Input | Lookup) and job.method in (Method.DIRECT, Method.TABLE):
        yield job.elements - job.elements[0], None
    for fetches in storage.fetches[job]:
        yield choices(len(job.terms), fetches), job.sizes
        for fetch in fetches:
            yield storage.work.lag[fetch.cells], None
            if not fetch.read:
                yield np.searchsorted(fetch.taps, fetch.depths), None
