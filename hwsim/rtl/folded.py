"""The folded architecture: each unit shares its arithmetic among its elements, with the data in RAM.

A lane is a pipeline. Stage 0 addresses the operands, stage 1 computes a term, stage 2 accumulates it
if the unit has groups, and the last stage rounds the result into the lane's output register.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Signal, Value

from hwsim.fixed.datapath import Datapath
from hwsim.netlist import Delay, Input, LogSum, Lookup, Max, Sum, Wire
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic import Arithmetic
from hwsim.rtl.buffers import Source, carry
from hwsim.rtl.logic import Logic, Number, constant, hull, number, variable
from hwsim.rtl.schedule import NO_TERM, Engine, Lane, accumulates, schedule
from hwsim.rtl.sequencer import Clock, Sequencer, counter
from hwsim.rtl.stream import Probe, Timing, identifiers, incoming
from hwsim.rtl.weights import Weights

if TYPE_CHECKING:
    from hwsim.rtl.top import Top


class Folded:
    """Builds the logic into `top`. It takes one beat, works through the schedule, and offers the result."""

    def __init__(self, top: Top, logic: Logic, path: Datapath, weights: Weights, cycles: int | None) -> None:
        self.top, self.logic, self.path, self.weights = top, logic, path, weights
        net, m = path.net, logic.m
        self.names, self.engines = identifiers(net.signals), schedule(net, cycles)
        ends = {net.period: 0}
        for engine in self.engines.values():
            period = engine.unit.signals[0].period
            ends[period] = max(ends.get(period, 0), int(engine.emitted.max()))
        self.timing = Timing(
            max(ends.values()) + 2, {p: end + 2 + (p == net.period) for p, end in ends.items()}
        )

        busy = Signal(name="busy")
        self.clock = Clock(logic, busy, max(ends.values()))
        accepted = logic.net(top.s_axis_tvalid & top.s_axis_tready, "accepted")
        self.beat = incoming(logic, path, top.s_axis_tlast, accepted).held(logic, accepted, "q")
        self.data = Signal.like(top.s_axis_tdata, name="frame", reset_less=True)
        m.d.sync += self.data.eq(Mux(accepted, top.s_axis_tdata, self.data))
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
        self.banks = {period: Signal(name=f"bank_{period}") for period in ends}
        m.d.sync += [bank.eq(bank ^ (done & self.beat.due[period])) for period, bank in self.banks.items()]

        self.sources = {name: self._sources(name) for name in path.signals}
        self.probes = [
            Probe(name, source.valid, [source.result], np.r_[lane.elements][:, None], source.emitted + 1)
            for name in path.signals
            for source, lane in zip(self.sources[name], self._engine(name).lanes, strict=True)
        ]
        overflows, impossibles = zip(*map(self._unit, self.engines.values()), strict=True)
        flags = []
        for name, events in [("overflow", overflows), ("impossible", impossibles)]:
            flag, raised = Signal(name=name), logic.any(events)
            m.d.sync += flag.eq(flag & ~(accepted & self.beat.last) | (0 if raised is None else raised))
            flags.append(flag)
        outputs = {name: self._captured(wire) for name, wire in net.outputs.items()}
        m.d.comb += [
            top.m_axis_tdata.eq(top.layout.pack(logic, outputs, *flags)),
            top.m_axis_tlast.eq(self.beat.last),
        ]

    def _engine(self, signal: str) -> Engine:
        return self.engines[self.path.net.drivers[signal].name]

    def _sources(self, name: str) -> list[Source]:
        """A signal's output registers. They are made first, since a delay reads one that comes after it."""
        engine, sources = self._engine(name), []
        spans = self.path.operand_ranges(self.path.net.signals[name].wire)
        for i, lane in enumerate(engine.lanes):
            label = f"{self.names[name]}_lane{i}"
            lows, highs, mortal = zip(*spans[lane.elements], strict=True)
            result = variable(label, min(lows), max(highs), any(mortal))
            sources.append(Source(result, Signal(name=f"{label}_valid"), engine.emitted[lane.elements]))
        return sources

    def _captured(self, wire: Wire) -> list[Number]:
        """An output's elements, each caught in a register as it goes by."""
        found, fraction = [], self.path.operand(wire).fraction
        for name, element in wire.taps():
            engine = self._engine(name)
            passing = self.sources[name][engine.lane_of[element]].result
            held = self.logic.register(passing, enable=self.clock.at(int(engine.emitted[element])))
            found.append(held.shifted(fraction - self.path.formats[name].fraction))
        return found

    def _unit(self, engine: Engine) -> tuple[Value | None, Value | None]:
        """Build a unit's lanes, and give the events that raise each flag."""
        unit, due = engine.unit, self.beat.due[engine.unit.signals[0].period]
        logic = self.logic.child(f"u_{self.names[unit.name]}")
        math = Arithmetic(logic, self.path, unit)
        runs: dict[int, Sequencer] = {}
        overflows, possible = [], []
        for i, lane in enumerate(engine.lanes):
            steps = len(lane.closes)
            if steps not in runs:
                runs[steps] = Sequencer(
                    logic, logic.net(self.clock.during(engine.start, engine.start + steps - 1) & due)
                )
            results, ready, overflow = _Pipeline(self, engine, lane, runs[steps], math).results()
            for signal, result in zip(unit.signals, results, strict=False):
                if signal.name in self.sources:
                    logic.drive(self.sources[signal.name][i].result, result)
                    logic.m.d.sync += self.sources[signal.name][i].valid.eq(ready)
            overflows.append(None if overflow is None else overflow & ready)
            possible.append(math.is_something(results[0]) & ready)
        if unit.name not in self.path.evidence:
            return logic.any(overflows), None
        something = Signal(name="something")
        logic.m.d.sync += something.eq(self.clock.busy & (something | Cat(possible).any()))
        return logic.any(overflows), self.clock.at(int(engine.emitted.max())) & due & ~something

    def fetch(self, engine: Engine, run: Sequencer, wire: Wire, terms: Ints) -> Number:
        """In stage 1, the element of a wire that each step reads; 0 for a step that reads none."""
        steps = np.flatnonzero(terms != NO_TERM)
        which, element = wire.which[terms[steps]], wire.element[terms[steps]]
        bank = self.banks[wire.period] if isinstance(engine.unit, Delay) else None
        options, choice = [constant(0)] * (len(steps) < len(terms)), np.zeros(len(terms), np.int64)
        for source in np.unique(which):
            name = wire.sources[source]
            producer, mine, wanted = self._engine(name), steps[which == source], element[which == source]
            for i in np.unique(lanes := producer.lane_of[wanted]):
                ordinals = wanted[lanes == i] - producer.lanes[i].elements.start
                found = carry(
                    run, self.clock, self.sources[name][i], engine.start, mine[lanes == i], ordinals, bank
                )
                choice[mine[lanes == i]] = len(options)
                options.append(
                    found.shifted(self.path.operand(wire).fraction - self.path.formats[name].fraction)
                )
        return run.logic.choose(run.values(choice.tolist(), registered=True), options)


class _Pipeline:
    """One lane of one unit. `valid` and `closes` hold those bits in each stage, and the counters are in stage 1."""

    def __init__(self, design: Folded, engine: Engine, lane: Lane, run: Sequencer, math: Arithmetic) -> None:
        self.design, self.unit, self.lane, self.run, self.math = design, engine.unit, lane, run, math
        self.logic = logic = math.logic
        self.operands = [
            design.fetch(engine, run, *pair)
            for pair in zip(self.unit.wires.values(), lane.terms, strict=True)
        ]
        self.valid, self.closes = (
            [run.active],
            [logic.net(run.active & run.values(lane.closes.astype(int).tolist()).value[0])],
        )
        for _ in range(engine.latency - 1):
            self.valid.append(logic.flop(self.valid[-1]))
            self.closes.append(logic.flop(self.closes[-1]))
        idle = ~self.valid[1]
        self.element = counter(logic, int(lane.closes.sum()), self.closes[1], idle)
        longest = int(np.diff(np.flatnonzero(lane.closes), prepend=-1).max())
        self.place = counter(logic, longest, Const(1), idle | self.closes[1])
        self.opens = logic.flop(~self.valid[2] | self.closes[2], "opens")  # in stage 2

    def results(self) -> tuple[list[Number], Value, Value | None]:
        """In the last stage: the unit's signals, when they are ready, and whether the first overflowed."""
        unit, logic, span = self.unit, self.logic, self.lane.elements
        if isinstance(unit, Delay):
            initial = self.design.weights.read(
                logic, f"{unit.name}.initial", span, self.element, registered=True
            )
            first = self.design.beat.first[unit.x.period]
            result, overflow = self.math.delayed(logic.register(self.operands[0]), initial, first, span)
            return [result], self.closes[-1], overflow
        exact, *index = self._accumulated() if accumulates(unit) else [self._single()]
        result, overflow = self.math.finish(exact, span)
        return [result, *index], self.closes[-1], overflow

    def _single(self) -> Number:
        """In stage 2, the exact result of a unit whose elements take one step each."""
        unit, logic, span = self.unit, self.logic, self.lane.elements
        if isinstance(unit, Input):
            fields = self.design.top.layout.unpack(logic, self.design.data, unit.name)[span]
            return logic.register(logic.choose(self.element, fields))
        if isinstance(unit, Lookup):
            address = logic.add(logic.multiply(self.element, constant(unit.rows)), self.operands[0])
            words = slice(span.start * unit.rows, span.stop * unit.rows)
            return self.design.weights.read(logic, f"{unit.name}.table", words, address, registered=True)
        return logic.register(self.math.elementwise(self.operands))

    def _accumulated(self) -> list[Number]:
        """In stage 3, the exact result of a unit with groups, then a Max's index."""
        unit, logic, math = self.unit, self.logic, self.math
        if isinstance(unit, Sum):
            return [self._sum(unit)]
        term = logic.register(self.operands[-1])
        if isinstance(unit, LogSum):
            pair = math.logsum(logic.register(term), term)
            return [logic.register(logic.mux(self.opens, math.alone(term), pair))]
        kept = variable("kept", *hull([term]))
        if isinstance(unit, Max):
            wins = logic.net(self.opens | math.beats(term, kept))
            return [logic.drive(kept, term, wins), logic.register(logic.register(self.place), "place", wins)]
        return [logic.drive(kept, term, logic.flop(self.operands[0].value == self.place.value))]

    def _sum(self, unit: Sum) -> Number:
        logic, design, span = self.logic, self.design, self.lane.elements
        term = logic.register(self._weighted(unit, self.operands[0]))
        bias = design.weights.read(logic, f"{unit.name}.bias", span, self.element, registered=True)
        # Partial sums may wrap: in two's complement only the final one has to fit.
        low, high = self.math.exact_range(span)
        total = variable("total", low, high, hull([term, bias])[2])
        summed = logic.add(logic.mux(self.opens, bias.shifted(design.path.bias(unit)[1]), total), term)
        return logic.drive(total, summed)

    def _weighted(self, unit: Sum, x: Number) -> Number:
        logic, path, name = self.logic, self.design.path, f"{unit.name}.weights"
        terms = self.lane.terms[0]
        real = terms[terms != NO_TERM]
        if not len(real):
            return x
        if path.stored(unit.weights):
            steps = np.flatnonzero(terms != NO_TERM)
            address = self.run.addresses(steps, real - real[0], max(1, (len(real) - 1).bit_length()))
            span = slice(int(real[0]), int(real[-1]) + 1)
            return logic.multiply(
                x, self.design.weights.read(logic, name, span, number(address, 0, len(real) - 1), True)
            )
        codes = path.constants[name][np.where(terms == NO_TERM, real[0], terms)]
        if (abs(codes) == 1).all() and (codes < 0).any():
            negative = self.run.values((codes < 0).astype(int).tolist(), registered=True).value[0]
            finite = replace(x, dead=None)
            return replace(logic.mux(negative, logic.subtract(constant(0), finite), finite), dead=x.dead)
        return logic.multiply(x, self.run.values(codes.tolist(), registered=True))
