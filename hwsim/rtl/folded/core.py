"""A plan as logic: the handshakes, a clock for each period, every job, and the flags."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from amaranth.hdl import Cat, Const, Mux, ResetSignal, Signal, Value
from amaranth.lib.wiring import Component

from hwsim.netlist import Wire
from hwsim.netlist.wire import Ints
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.arithmetic.logic import Logic, Number
from hwsim.rtl.folded.control import Clock
from hwsim.rtl.folded.jobs import Job, Method
from hwsim.rtl.folded.lane import Lane, multiplier
from hwsim.rtl.folded.memories import Memories
from hwsim.rtl.folded.plan import HANDSHAKE_CYCLES, Plan, Rom
from hwsim.rtl.stream import Echo, Probe, StreamLayout, identifiers, incoming
from hwsim.rtl.weights import Weights


class Folded:
    """Builds the logic into `top`.

    A beat starts a frame of each period that is due in it, once all of those have ended their last. So a
    long period works on while the beats of shorter ones go by.
    """

    def __init__(
        self, top: Component, layout: StreamLayout, logic: Logic, weights: Weights, architecture: Architecture
    ) -> None:
        self.top, self.logic, self.datapath = top, logic, weights.datapath
        self.plan = plan = Plan(weights.datapath, architecture)
        self.timing, net, work = plan.timing, weights.datapath.net, plan.work
        frame = self._handshake()
        names = identifiers(net.signals)
        self.modules = {unit.name: logic.child(f"u_{names[unit.name]}") for unit in net.units}
        self.memories = memories = Memories(plan, weights, self.modules, self.clocks, self.ages)

        streams: dict[Job, list[int]] = defaultdict(list)
        for number, stream in enumerate(work.streams):
            streams[stream.job].append(number)
        tables = {job: weight for rom in plan.roms for job, weight in self._weights(rom)}
        lanes = {
            job: Lane(memories, job, streams[job], tables.get(job), (layout, frame)) for job in work.jobs
        }
        for jobs in plan.multipliers:
            wanted = [lanes[job].multiplication for job in jobs]
            multiplier(self.modules[jobs[0].unit.name], [each for each in wanted if each])

        flags = (
            self._flag("overflow", self._overflows(lanes)),
            self._flag("impossible", self._impossible(lanes)),
        )
        outputs = {name: self._captured(wire, work.outputs[name]) for name, wire in net.outputs.items()}
        logic.m.d.comb += top.m_axis_tdata.eq(layout.pack(logic, outputs, *flags))
        self.probes = [*self._probes()]
        for clock in self.clocks.values():
            clock.finish()

    def _handshake(self) -> Value:
        """Make each period's clock and its age, which is the frames of its sequence so far. Gives the beat's data."""
        top, logic, plan, out = self.top, self.logic, self.plan, self.datapath.net.period
        full, start = Signal(name="full"), Signal(name="start")
        logic.m.d.comb += top.s_axis_tready.eq(~full & ~ResetSignal())
        accepted = logic.net(top.s_axis_tvalid & ~full, "accepted")
        frame = Signal.like(top.s_axis_tdata, name="frame", reset_less=True)
        logic.update(frame, top.s_axis_tdata, accepted)
        beat = incoming(logic, self.datapath, logic.flop(top.s_axis_tlast, "last", accepted), start)

        lags: dict[int, int] = defaultdict(lambda: 1)
        for delay in plan.work.delays:
            lags[delay.x.period] = max(
                lags[delay.x.period], int(plan.work.lag[plan.work.cells_of(delay)].max())
            )
        self.clocks: dict[int, Clock] = {}
        self.ages: dict[int, Number] = {}
        self.fresh: dict[int, Value] = {}  # high as a sequence's first frame starts
        blocked = [top.m_axis_tvalid & beat.due[out]]
        for period, end in plan.ends.items():
            suffix = f"_{period}" * (period > 1)
            starts = logic.net(start & beat.due[period], f"starts{suffix}")
            self.clocks[period] = Clock(logic, starts, end, suffix)
            blocked.append(self.clocks[period].busy & beat.due[period])
            age = Signal(range(lags[period] + 1), name=f"age{suffix}", reset_less=True)
            logic.update(age, Mux(beat.first[period], 0, Mux(age == lags[period], age, age + 1)), starts)
            self.ages[period], self.fresh[period] = Number(age, 0, lags[period]), starts & beat.first[period]
        logic.m.d.comb += start.eq(full & ~Cat(blocked).any())
        logic.m.d.sync += [
            full.eq(accepted | full & ~self.clocks[1].done),
            top.m_axis_tvalid.eq(self.clocks[out].done | top.m_axis_tvalid & ~top.m_axis_tready),
        ]
        logic.update(top.m_axis_tlast, beat.last, self.clocks[out].start)
        return frame

    def _weights(self, rom: Rom) -> Iterator[tuple[Job, Number]]:
        logic, clock = self.modules[rom.jobs[0].unit.name], self.clocks[rom.jobs[0].period]

        def strobe(shift: int) -> Value:
            return logic.select(
                [(clock.strobe(self.memories.steps(job).later(shift)), Const(0)) for job in rom.jobs]
            )[0]

        weight = clock.follow(logic, strobe, rom.pattern).within(rom.low, rom.high)
        return ((job, weight) for job in rom.jobs)

    def _overflows(self, lanes: dict[Job, Lane]) -> Iterator[tuple[int, Value]]:
        for job, lane in lanes.items():
            if (event := lane.overflow) is not None and job.method is Method.LATCH:
                # A Delay overflows in the frame that gives the value, if its sequence has one.
                begins, pending = self.clocks[job.period].at(0), Signal(name="")
                self.logic.m.d.sync += pending.eq(event | pending & ~begins)
                yield job.period, pending & begins & self.ages[job.period].value.any()
            elif event is not None:
                yield job.period, event

    def _impossible(self, lanes: dict[Job, Lane]) -> Iterator[tuple[int, Value]]:
        for name in self.datapath.evidence:
            jobs = [job for job in lanes if job.unit.name == name and job.method is not Method.COPY]
            clock, emitted = self.clocks[jobs[0].period], [self.memories.emitted(job) for job in jobs]
            now = [
                clock.strobe(steps) & lanes[job].math.is_something(lanes[job].results[0])
                for job, steps in zip(jobs, emitted, strict=True)
            ]
            something = self.logic.net(Cat(now).any())
            if self.datapath.net.signals[name].size > 1:
                earlier = Signal(name="")
                self.logic.m.d.sync += earlier.eq(clock.busy & (earlier | something))
                something = something | earlier
            yield jobs[0].period, clock.at(max(int(steps.cycles[-1]) for steps in emitted)) & ~something

    def _flag(self, name: str, events: Iterator[tuple[int, Value]]) -> Value:
        """A sticky flag. A shorter period runs ahead, so it has its own, which the outputs' frame looks at once."""
        out, raised = self.datapath.net.period, defaultdict(list)
        for period, event in events:
            raised[period].append(event)
        flag: Value = Const(0)
        for period in sorted({*raised, out}, key=lambda period: period == out) if raised else []:
            flag = Signal(name=f"{name}_{period}")
            self.logic.m.d.sync += flag.eq(flag & ~self.fresh[period] | Cat(raised[period]).any())
            if period != out:
                raised[out].append(flag & self.clocks[out].at(self.plan.ends[period] + 1))
        return flag

    def _captured(self, wire: Wire, cells: Ints) -> list[Number]:
        """An output's elements, each caught in a register as it goes by, unless it is the last and so stays."""
        found, work, fraction = [], self.plan.work, self.datapath.operand(wire).fraction
        for number, place in zip(work.stream[cells].tolist(), work.place[cells].tolist(), strict=True):
            stream, x = work.streams[number], self.memories.results[number]
            if place < len(stream) - 1:
                passing = self.clocks[wire.period].at(int(self.plan.storage.emitted[number][place]))
                x = self.logic.register(x, enable=passing)
            found.append(x.shifted(fraction - self.plan.spans[number].fraction))
        return found

    def _probes(self) -> Iterator[Probe]:
        work, formats = self.plan.work, self.datapath.formats
        echoes: dict[int, list[Echo]] = defaultdict(list)
        for delay in work.delays:
            cells = work.cells_of(delay)
            for number, elements in work.sources(cells):
                shift = formats[delay.name].fraction - self.plan.spans[number].fraction
                mine = cells[elements]
                echoes[number].append(Echo(delay.name, elements, work.place[mine], work.lag[mine], shift))
        for number, stream in enumerate(work.streams):
            job, steps = stream.job, self.memories.emitted(stream.job)
            own = None if job.method in (Method.COPY, Method.LATCH) else stream.signal
            if own or echoes[number]:
                strobe, result = self.clocks[job.period].strobe(steps), self.memories.results[number]
                cycles = steps.cycles + HANDSHAKE_CYCLES
                yield Probe(own, job.period, strobe, [result], np.c_[job.elements], cycles, echoes[number])
