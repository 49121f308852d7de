"""The clock cycle of every step, counted from the start of its frame.

A job that reads another's results in their order follows it, and takes each as it comes, so that nothing
needs storing between them. Any other job is a head: it starts once its operands allow. A head leaves enough
idle cycles between its elements for all that follow it.

With `share`, no two jobs of one period multiply, read a memory or write a delay line in the same cycle, so
that they can have one multiplier and few memories between them.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from hwsim.netlist.wire import Ints
from hwsim.rtl.folded.jobs import Job, Method, Work

FIRST_CYCLE = 2  # before a step, a memory takes a cycle to answer, and so may the table of its addresses
MEMORY_CYCLES = 2  # from a result to the first step that can have it from a memory
HISTORY = 4  # of a stream's earlier results, so many may be kept in registers; more take a memory
LONGEST_ECHO = 6  # a strobe that is up to so many cycles behind another is that one, through flip-flops
NEVER = -(2**40)


@dataclass(frozen=True, eq=False)
class _Source:
    """The `steps` of a job that read `places` of another job, `lags` frames back."""

    job: Job
    steps: Ints
    places: Ints
    lags: Ints


def schedule(work: Work, share: bool) -> dict[Job, Ints]:
    """The first pass finds which jobs follow which, and so the pace that each head must keep in the second."""
    sources = {job: _sources(work, job) for job in work.jobs}
    times = _Pass(sources, share, _Pass(sources, share, {}).paces()).times
    _just_in_time(sources, times)
    return times


def emitted(job: Job, times: Ints) -> Ints:
    """The cycle from which each element is in its job's result register."""
    return times[job.closes] + job.method.latency


def meet(a: Ints, b: Ints) -> bool:
    """Whether two rising lists of cycles have one in common."""
    return bool(a[0] <= b[-1] and b[0] <= a[-1] and (b[np.searchsorted(b, a) % len(b)] == a).any())


def _sources(work: Work, job: Job) -> list[_Source]:
    if not job.operands:
        return []
    cells = np.concatenate(job.operands)
    return [
        _Source(work.streams[stream].job, at % len(job.terms), work.place[cells[at]], work.lag[cells[at]])
        for stream, at in work.sources(cells)
    ]


class _Pass:
    def __init__(self, sources: Mapping[Job, list[_Source]], share: bool, paces: Mapping[Job, int]) -> None:
        self.sources, self.share, self._paces = sources, share, paces
        self.times: dict[Job, Ints] = {}
        self.emitted: dict[Job, Ints] = {}
        self.head: dict[Job, Job] = {}
        self.uses: dict[Job, dict[str, Ints]] = {}  # the steps in which a job needs each shared thing
        self.taken: dict[tuple[int, str], list[Ints]] = defaultdict(list)
        self.lines = {
            x.job for found in sources.values() for x in found if x.lags.max() * len(x.job.sizes) > HISTORY
        }

        # Followers go first, so that no other head takes the cycles that theirs left for them.
        order = TopologicalSorter(
            {job: [x.job for x in found if not x.lags.all()] for job, found in sources.items()}
        )
        number = {job: i for i, job in enumerate(sources)}
        ready: list[tuple[bool, int, Job, Job | None, Ints | None]] = []
        order.prepare()
        while order.is_active():
            for job in order.get_ready():
                leader, following = self._leader(job)
                heapq.heappush(ready, (following is None, number[job], job, leader, following))
            _, _, job, leader, following = heapq.heappop(ready)
            self._place(job, leader, following)
            order.done(job)

    def paces(self) -> dict[Job, int]:
        """For each head, the cycles that it and its followers need for each of its elements."""
        families: dict[Job, list[Job]] = defaultdict(list)
        for job, head in self.head.items():
            families[head].append(job)
        found = {}
        for head, jobs in families.items():
            count = len(head.sizes)
            needs = [-(-len(job.terms) // count) for job in jobs if job is not head]
            for thing in {thing for job in jobs for thing in self.uses[job]}:
                users = [job for job in jobs if thing in self.uses[job]]
                runs = sorted(-(-len(self.uses[job][thing]) // count) for job in users)
                # Runs of several cycles leave gaps between them that are too short to use.
                needs += [sum(runs) + sum(run - 1 for run in runs[:-1])] * (users != [head])
            found[head] = max(needs, default=1)
        return found

    def _arrivals(self, job: Job, source: _Source) -> Ints:
        """For each step, the cycle of the last thing that it reads from a source in this frame."""
        found, now = np.full(len(job.terms), NEVER), source.lags == 0
        if now.any():
            np.maximum.at(found, source.steps[now], self.emitted[source.job][source.places[now]])
        return found

    def _leader(self, job: Job) -> tuple[Job | None, Ints | None]:
        """The source that ends last, and if the job can follow that, the earliest cycles in which it would."""
        arrivals = {x: self._arrivals(job, x) for x in self.sources[job]}
        last = max(arrivals, key=lambda x: arrivals[x].max(), default=None)
        if last is None or (len(job.terms) == 1 and last.job.period == job.period):
            return None, None
        steps = arrivals[last]
        if steps[0] > NEVER and (np.diff(steps) > 0).all():
            return last.job, steps
        opens = job.closes + 1 - job.sizes
        each = np.maximum.reduceat(steps, opens)
        if len(each) > 1 and each[0] > NEVER and (np.diff(each) > 0).all():
            return last.job, (each - job.closes).repeat(job.sizes) + np.arange(len(steps))
        return None, None

    def _place(self, job: Job, leader: Job | None, following: Ints | None) -> None:
        self.head[job] = head = job if leader is None else self.head[leader]
        stored = [x for x in self.sources[job] if self._is_stored(x, head)]
        earliest = np.full(len(job.terms), FIRST_CYCLE)
        for x in self.sources[job]:
            earliest = np.maximum(earliest, self._arrivals(job, x) + MEMORY_CYCLES * (x in stored))
        self.uses[job] = uses = self._uses(job, stored) if self.share else {}
        taken = {thing: self.taken[job.period, thing] for thing in uses}

        def cycles(times: Ints, thing: str) -> Ints:
            return times[uses[thing]] + job.method.latency * (thing == "write")

        def slot(times: Ints, tries: int) -> Ints | None:
            times = times + (earliest - times).max()
            wanted = {thing: cycles(times, thing) for thing in uses}
            for slip in range(tries):
                asked = ((wanted[thing][:n] + slip, taken[thing]) for n in (16, None) for thing in uses)
                if not any(meet(mine, other) for mine, others in asked for other in others):
                    return times + slip
            return None

        times = None
        if leader is not None and leader.period != job.period:  # the next beat may come, so it cannot wait
            times = following
        elif following is not None and (np.diff(following) > 0).all():
            times = slot(following, 2 * self._paces.get(head, 1))
        if times is None:
            idle = np.maximum(self._paces.get(job, 1) - job.sizes, 0)
            own = np.arange(len(job.terms)) + (np.cumsum(idle) - idle).repeat(job.sizes)
            if (times := slot(own, 1)) is None:
                after = max(other[-1] + 1 - cycles(own, thing)[0] for thing in uses for other in taken[thing])
                times = own + max(after, (earliest - own).max())
        self.times[job], self.emitted[job] = times, emitted(job, times)
        for thing in uses:
            taken[thing].append(cycles(times, thing))

    def _is_stored(self, source: _Source, head: Job) -> bool:
        """Whether a source will likely come from a memory. `storage` decides; this only steers the schedule."""
        if source.lags.any():
            return bool(source.lags.max() * len(source.job.sizes) > HISTORY)
        return len(source.job.sizes) > HISTORY + 1 and self.head[source.job] is not head

    def _uses(self, job: Job, stored: list[_Source]) -> dict[str, Ints]:
        uses = {"multiply": np.arange(len(job.terms))} if job.method.multiplies else {}
        if stored:
            uses["read"] = np.flatnonzero(np.bincount(np.concatenate([x.steps for x in stored])))
        return uses | ({"write": job.closes} if job in self.lines else {})


def _just_in_time(sources: Mapping[Job, list[_Source]], times: dict[Job, Ints]) -> None:
    """A job whose operands stand still, such as a table's row, gives each element when it is first wanted."""
    readers: dict[Job, list[tuple[Job, _Source]]] = defaultdict(list)
    for job, found in sources.items():
        for x in found:
            readers[x.job].append((job, x))
    for job, its in readers.items():
        still = all(len(x.job.sizes) == 1 and not x.lags.any() for x in sources[job])
        if still and job.method in (Method.DIRECT, Method.TABLE) and not any(x.lags.any() for _, x in its):
            wanted = np.full(len(job.sizes), -NEVER)
            for reader, x in its:
                np.minimum.at(wanted, x.places, times[reader][x.steps])
            if len(wanted) > 1 and wanted[-1] < -NEVER and (np.diff(wanted) > 0).all():
                times[job] = wanted - job.method.latency
