"""The folded architecture: each unit shares its arithmetic among its elements, with the data in RAM."""

from __future__ import annotations

import numpy as np
from amaranth.hdl import Cat, Mux, Signal, Value
from amaranth.lib.wiring import Component

from hwsim.netlist import Wire
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.arithmetic.elements import Arithmetic
from hwsim.rtl.arithmetic.logic import Logic, Number, variable
from hwsim.rtl.folded.buffers import Source
from hwsim.rtl.folded.lane import Pipeline, Shared
from hwsim.rtl.folded.schedule import Engine, by_signal, schedule
from hwsim.rtl.folded.sequencer import Clock, Sequencer
from hwsim.rtl.stream import Probe, StreamLayout, Timing, identifiers, incoming
from hwsim.rtl.weights import Weights


class Folded:
    """Builds the logic into `top`. It takes one beat, works through the schedule, and offers the result."""

    def __init__(
        self, top: Component, layout: StreamLayout, logic: Logic, weights: Weights, architecture: Architecture
    ) -> None:
        datapath, net, m = weights.datapath, weights.datapath.net, logic.m
        engines = schedule(net, architecture).values()
        self.logic, self.datapath = logic, datapath
        self.names, self.producers = identifiers(net.signals), by_signal(engines)
        ends = {net.period: 0}
        for engine in engines:
            period = engine.unit.signals[0].period
            ends[period] = max(ends.get(period, 0), int(engine.emitted.max()))
        self.timing = Timing(
            max(ends.values()) + 2, {p: end + 2 + (p == net.period) for p, end in ends.items()}
        )

        busy = Signal(name="busy")
        self.clock = Clock(logic, busy, max(ends.values()))
        accepted = logic.net(top.s_axis_tvalid & top.s_axis_tready, "accepted")
        self.beat = incoming(logic, datapath, top.s_axis_tlast, accepted).held(logic, accepted, "q")
        data = Signal.like(top.s_axis_tdata, name="frame", reset_less=True)
        m.d.sync += data.eq(Mux(accepted, top.s_axis_tdata, data))
        # A step ends as soon as every unit that is due in it has finished.
        later = {p: Cat(self.beat.due[q] for q in ends if ends[q] > end).any() for p, end in ends.items()}
        done = logic.net(Cat(self.clock.at(ends[p]) & ~later[p] for p in ends).any(), "done")
        offered = logic.net(done & self.beat.due[net.period] | top.m_axis_tvalid & ~top.m_axis_tready)
        working = logic.net(accepted | busy & ~done)
        m.d.sync += [
            busy.eq(working),
            top.m_axis_tvalid.eq(offered),
            top.s_axis_tready.eq(~working & ~offered),
        ]
        banks = {period: Signal(name=f"bank_{period}") for period in ends}
        m.d.sync += [bank.eq(bank ^ (done & self.beat.due[period])) for period, bank in banks.items()]

        self.sources = {name: self._sources(name) for name in datapath.signals}
        self.probes = [
            Probe(name, source.valid, [source.result], np.r_[lane.elements][:, None], source.emitted + 1)
            for name in datapath.signals
            for source, lane in zip(self.sources[name], self.producers[name].lanes, strict=True)
        ]
        self.shared = Shared(
            weights, layout, data, self.beat, self.clock, banks, self.producers, self.sources
        )
        overflows, impossibles = zip(*map(self._unit, engines), strict=True)
        flags = []
        for name, events in [("overflow", overflows), ("impossible", impossibles)]:
            flag, raised = Signal(name=name), logic.any(events)
            m.d.sync += flag.eq(flag & ~(accepted & self.beat.last) | (0 if raised is None else raised))
            flags.append(flag)
        outputs = {name: self._captured(wire) for name, wire in net.outputs.items()}
        m.d.comb += top.m_axis_tdata.eq(layout.pack(logic, outputs, *flags))
        m.d.comb += top.m_axis_tlast.eq(self.beat.last)

    def _sources(self, name: str) -> list[Source]:
        """A signal's output registers. They are made first, since a delay reads one that comes after it."""
        engine, sources = self.producers[name], []
        spans = self.datapath.operand_ranges(self.datapath.net.signals[name].wire)
        for i, lane in enumerate(engine.lanes):
            label = f"{self.names[name]}_lane{i}"
            lows, highs, infinite = zip(*spans[lane.elements], strict=True)
            result = variable(label, min(lows), max(highs), any(infinite))
            sources.append(Source(result, Signal(name=f"{label}_valid"), engine.emitted[lane.elements]))
        return sources

    def _captured(self, wire: Wire) -> list[Number]:
        """An output's elements, each caught in a register as it goes by."""
        found, fraction = [], self.datapath.operand(wire).fraction
        for name, element in wire.taps():
            engine = self.producers[name]
            passing = self.sources[name][engine.lane_of[element]].result
            held = self.logic.register(passing, enable=self.clock.at(int(engine.emitted[element])))
            found.append(held.shifted(fraction - self.datapath.formats[name].fraction))
        return found

    def _unit(self, engine: Engine) -> tuple[Value | None, Value | None]:
        """Build a unit's lanes, and give the events that raise each flag."""
        unit, due = engine.unit, self.beat.due[engine.unit.signals[0].period]
        logic = self.logic.child(f"u_{self.names[unit.name]}")
        math = Arithmetic(logic, self.datapath, unit)
        runs: dict[int, Sequencer] = {}
        overflows, possible = [], []
        for i, lane in enumerate(engine.lanes):
            steps = len(lane.closes)
            if steps not in runs:
                runs[steps] = Sequencer(
                    logic, logic.net(self.clock.during(engine.start, engine.start + steps - 1) & due)
                )
            results, ready, overflow = Pipeline(self.shared, engine, lane, runs[steps], math).results()
            for signal, result in zip(unit.signals, results, strict=False):
                if signal.name in self.sources:
                    logic.drive(self.sources[signal.name][i].result, result)
                    logic.m.d.sync += self.sources[signal.name][i].valid.eq(ready)
            overflows.append(None if overflow is None else overflow & ready)
            possible.append(math.is_something(results[0]) & ready)
        if unit.name not in self.datapath.evidence:
            return logic.any(overflows), None
        something = Signal(name="something")
        logic.m.d.sync += something.eq(self.clock.busy & (something | Cat(possible).any()))
        return logic.any(overflows), self.clock.at(int(engine.emitted.max())) & due & ~something
