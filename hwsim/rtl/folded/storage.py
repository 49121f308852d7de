"""Where each result waits for its readers: in a few registers behind its job, or in words of a memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.blocks import blocks
from hwsim.rtl.folded.jobs import Job, Work
from hwsim.rtl.folded.schedule import HISTORY, MEMORY_CYCLES, emitted, meet

SMALL_BITS = 160  # up to here a memory is cheaper in flip-flops than in a block RAM
MOST_WASTE = 1 / 8  # of a memory's bits, where values of several widths share it


@dataclass(frozen=True, eq=False)
class Read:
    """A memory is asked in `cycles` for `places` of a stream, of `lags` frames ago, and answers one later."""

    stream: int
    cycles: Ints
    places: Ints
    lags: Ints
    job: Job
    steps: Ints

    @property
    def rows(self) -> Ints:
        """How many of the steps belong to each of the job's elements."""
        return np.unique(np.searchsorted(self.job.closes, self.steps), return_counts=True)[1]


@dataclass(frozen=True, eq=False)
class Fetch:
    """The `steps` of an operand that one stream serves: from its history at `depths`, or by a `read`."""

    stream: int
    steps: Ints
    cells: Ints
    depths: Ints
    read: Read | None
    delayed: bool

    @cached_property
    def taps(self) -> Ints:
        return self.depths[:1] if self.read else np.unique(self.depths)


@dataclass(frozen=True, eq=False)
class Buffer:
    """Holds the places `kept` of a stream, which are `written` in those cycles, in `rows` rows of `width` words.

    With one row, addresses are the same in every frame. With more, each frame writes over the oldest row.
    """

    stream: int
    period: int
    kept: Ints
    written: Ints
    reads: Sequence[Read]

    def ranks(self, read: Read) -> Ints:
        return np.searchsorted(self.kept, read.places)

    @cached_property
    def rows(self) -> int:
        return max(int((r.lags + (r.cycles >= self.written[self.ranks(r)])).max()) for r in self.reads)

    @cached_property
    def width(self) -> int:
        """Words that are read in their order and in their own frame are used again as soon as they are free."""
        ranks = [self.ranks(read) for read in self.reads]
        if any(
            read.lags.any() or (np.diff(rank) != 1).any()
            for read, rank in zip(self.reads, ranks, strict=True)
        ):
            return len(self.kept)
        behind = [np.searchsorted(self.written, read.cycles, "right") for read in self.reads]
        return max(int((count - rank).max()) for count, rank in zip(behind, ranks, strict=True))

    @property
    def words(self) -> int:
        return self.rows * self.width

    def offsets(self, read: Read | None = None) -> Ints:
        """The addresses of a read, or of the writes, from the start of this frame's row."""
        if read is None:
            return np.arange(len(self.kept)) % self.width
        return self.ranks(read) % self.width - read.lags * self.width * (self.rows > 1)

    @cached_property
    def live(self) -> Ints:
        """[2, 2, words]: two spans of cycles, outside which a word is free. They are for this frame and the next."""
        spans = np.full((2, 2, self.words), -1)
        if self.rows > 1:
            spans[0, 1] = 2**40
            return spans
        spans[0, 0] = self.written[: self.width]
        for read in self.reads:
            address, later = self.offsets(read), read.lags > 0
            np.maximum.at(spans[0, 1], address, np.where(later, 2**40, read.cycles))
            np.maximum.at(spans[1, 1], address[later], read.cycles[later])
        return spans


@dataclass(eq=False)
class Ram:
    """Buffers of one period, each at its base address, behind one write port and the read `ports`."""

    bits: int
    bases: dict[Buffer, int]
    ports: list[list[Read]] = field(default_factory=list)

    @property
    def words(self) -> int:
        return max(base + buffer.words for buffer, base in self.bases.items())

    @property
    def small(self) -> bool:
        return self.words * self.bits <= SMALL_BITS

    @property
    def blocks(self) -> int:
        """The block RAMs that it takes, where each read port needs a copy."""
        return 0 if self.small else len(self.ports) * blocks(self.words, self.bits)


class Storage:
    """`fetches` has each operand of each job, and `history` how many earlier results each stream keeps."""

    def __init__(self, work: Work, times: Mapping[Job, Ints]) -> None:
        self.work, self.times = work, times
        self.emitted = [emitted(stream.job, times[stream.job]) for stream in work.streams]
        self.history = [0] * len(work.streams)
        self._reads: dict[int, dict[bytes, Read]] = defaultdict(dict)
        self.fetches = {job: [self._operand(job, cells) for cells in job.operands] for job in work.jobs}
        self.buffers = []
        for stream, reads in self._reads.items():
            kept = np.unique(np.concatenate([read.places for read in reads.values()]))
            period = work.streams[stream].job.period
            self.buffers.append(Buffer(stream, period, kept, self.emitted[stream][kept], [*reads.values()]))
        self._rams: dict[tuple[int, ...], list[Ram]] = {}

    def _operand(self, job: Job, cells: Ints) -> list[Fetch]:
        found, work = [], self.work
        for stream, steps in work.sources(cells):
            given, now = self.emitted[stream], self.times[job][steps]
            places, lags = work.place[cells[steps]], work.lag[cells[steps]]
            depths = np.searchsorted(given, now, "right") - 1 - places + lags * len(given)
            near = (depths.max() <= HISTORY) | ((lags == 0) & (now < given[places] + MEMORY_CYCLES))
            if near.any():
                self.history[stream] = max(self.history[stream], int(depths[near].max()))
                found.append(
                    Fetch(stream, steps[near], cells[steps[near]], depths[near], None, lags[near].any())
                )
            if (far := ~near).any():
                asked = now[far] - 1, places[far], lags[far]
                # Lanes that want the same word in the same cycle share one read.
                read = self._reads[stream].setdefault(
                    np.concatenate(asked).tobytes(), Read(stream, *asked, job, steps[far])
                )
                found.append(Fetch(stream, steps[far], cells[steps[far]], depths[far], read, lags[far].any()))
        return found

    def rams(self, bits: tuple[int, ...]) -> list[Ram]:
        """The memories, given the bits in each buffer's words."""
        if bits not in self._rams:
            self._rams[bits] = _pack(dict(zip(self.buffers, bits, strict=True)))
        return self._rams[bits]


def choices(steps: int, fetches: Sequence[Fetch]) -> Ints:
    """Which fetch serves each step. The one after the last stands for no term."""
    found = np.full(steps, len(fetches))
    for i, fetch in enumerate(fetches):
        found[fetch.steps] = i
    return found


def _pack(bits: Mapping[Buffer, int]) -> list[Ram]:
    """Largest first, each buffer joins the memory where it adds least, if that is less than one of its own."""
    rams: list[Ram] = []
    for buffer in sorted(bits, key=lambda buffer: -buffer.words * bits[buffer]):
        alone = Ram(bits[buffer], {buffer: 0}, _ports([], buffer))
        best, saving = (len(rams), alone), (0, 0)
        for i, ram in enumerate(rams):
            if (joined := _joined(ram, buffer, bits)) and len(joined.ports) <= len(ram.ports):
                saved = [ram.blocks + alone.blocks - joined.blocks, _size(ram) + _size(alone) - _size(joined)]
                used = np.zeros(joined.words, np.int64)
                for tenant, base in sorted(joined.bases.items(), key=lambda item: bits[item[0]]):
                    used[base : base + tenant.words] = bits[tenant]
                if saved[0] >= 0 and used.mean() >= (1 - MOST_WASTE) * joined.bits and tuple(saved) > saving:
                    best, saving = (i, joined), (saved[0], saved[1])
        rams[best[0] : best[0] + 1] = [best[1]]
    return rams


def _size(ram: Ram) -> int:
    return ram.words * ram.bits


def _joined(ram: Ram, buffer: Buffer, bits: Mapping[Buffer, int]) -> Ram | None:
    """The memory with one more buffer: in words that are free whenever it needs them, or else at the end."""
    if any(other.period != buffer.period or meet(other.written, buffer.written) for other in ram.bases):
        return None
    free = (base for base in sorted(ram.bases.values()) if _is_free(ram, buffer, base))
    bases = {**ram.bases, buffer: next(free, ram.words)}
    return Ram(max(ram.bits, bits[buffer]), bases, _ports(ram.ports, buffer))


def _is_free(ram: Ram, buffer: Buffer, base: int) -> bool:
    for other, at in ram.bases.items():
        low, high = max(base, at), min(base + buffer.words, at + other.words)
        if low < high:
            mine, theirs = (
                buffer.live[:, None, :, low - base : high - base],
                other.live[..., low - at : high - at],
            )
            first, last = np.maximum(mine[:, :, 0], theirs[:, 0]), np.minimum(mine[:, :, 1], theirs[:, 1])
            if ((first <= last) & (last >= 0)).any():
                return False
    return True


def _ports(ports: Sequence[Sequence[Read]], buffer: Buffer) -> list[list[Read]]:
    """These read ports with a buffer's reads added, each to the first that is idle in its cycles."""
    found = [list(port) for port in ports]
    for read in buffer.reads:
        idle = (port for port in found if not any(meet(other.cycles, read.cycles) for other in port))
        if (port := next(idle, None)) is None:
            found.append([read])
        else:
            port.append(read)
    return found
