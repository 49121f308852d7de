"""One lane of a folded unit.

It is a pipeline. Stage 0 addresses the operands, stage 1 computes a term, stage 2 accumulates it if an
element takes several steps, and the last stage rounds the result into the lane's output register.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from amaranth.hdl import Const, Value

from hwsim.fixed.lower import Stateless, lowered
from hwsim.netlist import Delay, Input, LogSum, Lookup, Max, Sum, Wire
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.elements import Arithmetic
from hwsim.rtl.arithmetic.logic import Number, constant, hull, number, variable
from hwsim.rtl.folded.buffers import Source, carry
from hwsim.rtl.folded.schedule import NO_TERM, Engine, Lane, accumulates, operands, reads
from hwsim.rtl.folded.sequencer import Clock, Sequencer, counter
from hwsim.rtl.stream import Beat, StreamLayout
from hwsim.rtl.weights import Weights


@dataclass(frozen=True)
class Shared:
    """What all lanes of a design read. `banks` are by period, and `producers` and `sources` by signal."""

    weights: Weights
    layout: StreamLayout
    tdata: Value
    beat: Beat
    clock: Clock
    banks: Mapping[int, Value]
    producers: Mapping[str, Engine]
    sources: Mapping[str, Sequence[Source]]


class Pipeline:
    """`valid` and `closes` hold those bits for each stage. The counters are in stage 1."""

    def __init__(self, shared: Shared, engine: Engine, lane: Lane, run: Sequencer, math: Arithmetic) -> None:
        self.shared, self.engine, self.lane, self.run, self.math = shared, engine, lane, run, math
        self.unit, self.logic = lowered(engine.unit), math.logic
        self.datapath, self.weights = math.datapath, shared.weights
        self.operands = [self._fetch(*pair) for pair in zip(operands(self.unit), lane.terms, strict=True)]
        closing = run.values(lane.closes.astype(int).tolist()).value[0]
        self.valid, self.closes = [run.active], [self.logic.net(run.active & closing)]
        for _ in range(engine.latency - 1):
            self.valid.append(self.logic.flop(self.valid[-1]))
            self.closes.append(self.valid[-1] if lane.closes.all() else self.logic.flop(self.closes[-1]))

    def results(self) -> tuple[list[Number], Value, Value | None]:
        """In the last stage: the unit's signals, when they are ready, and whether the first overflowed."""
        unit, span = self.unit, self.lane.elements
        if isinstance(unit, Delay):
            held, first = self.logic.register(self.operands[0]), self.shared.beat.first[unit.x.period]
            result, overflow = self.math.delayed(held, self._per_element("initial"), first, span)
            return [result], self.closes[-1], overflow
        exact, *index = self._exact(unit)
        result, overflow = self.math.finish(exact, span)
        return [result, *index], self.closes[-1], overflow

    def _fetch(self, wire: Wire, terms: Ints) -> Number:
        """In stage 1, the element of a wire that each step reads; for a step that reads none, what adds nothing."""
        shared, fraction = self.shared, self.datapath.operand(wire).fraction
        bank = shared.banks[wire.period] if isinstance(self.unit, Delay) else None
        nothing = replace(constant(0), neg_inf=Const(1) if isinstance(self.unit, LogSum) else None)
        options, choice = [nothing] * (NO_TERM in terms), np.zeros(len(terms), np.int64)
        for name, i, steps, wanted in reads(wire, terms, shared.producers):
            source, ordinals = (
                shared.sources[name][i],
                wanted - shared.producers[name].lanes[i].elements.start,
            )
            found = carry(self.run, shared.clock, source, self.engine.start, steps, ordinals, bank)
            choice[steps] = len(options)
            options.append(found.shifted(fraction - self.datapath.formats[name].fraction))
        return self.logic.choose(self.run.values(choice.tolist(), registered=True), options)

    def _element(self) -> Number:
        return counter(self.logic, int(self.lane.closes.sum()), self.closes[1], ~self.valid[1])

    def _per_element(self, parameter: str) -> Number:
        """In stage 2, this element's word of a parameter."""
        name = f"{self.unit.name}.{parameter}"
        return self.weights.read(self.logic, name, self.lane.elements, self._element(), registered=True)

    def _bias(self, unit: Sum) -> Number:
        return self._per_element("bias").shifted(self.datapath.bias(unit)[1])

    def _exact(self, unit: Stateless) -> list[Number]:
        """In stage 2, or 3 if the unit accumulates: its exact result, then a Max's index."""
        logic, math, span = self.logic, self.math, self.lane.elements
        first, last = self.operands[:1], self.operands[1:]
        match unit:
            case Sum() | Max() | Lookup() if accumulates(unit):
                return self._accumulated(unit)
            case Input():
                fields = self.shared.layout.unpack(logic, self.shared.tdata, unit.name)[span]
                found = [logic.choose(self._element(), fields)]
            case Lookup():
                address = logic.add(logic.multiply(self._element(), constant(unit.rows)), first[0])
                words = slice(span.start * unit.rows, span.stop * unit.rows)
                return [self.weights.read(logic, f"{unit.name}.table", words, address, registered=True)]
            case Sum():
                total, codes = constant(0), self.datapath.constants[f"{unit.name}.weights"].tolist()
                for x, code in zip(self.operands, codes, strict=False):
                    term = logic.multiply(x, constant(abs(code)))
                    total = logic.subtract(total, term) if code < 0 else logic.add(total, term)
                return [logic.add(logic.register(total), self._bias(unit))]
            case Max() if last:
                wins = math.beats(last[0], first[0])
                found = [math.larger(wins, last[0], first[0]), Number(wins, 0, 1)]
            case Max():
                found = [first[0], constant(0)]
            case LogSum():
                found = [math.logsum(*self.operands)]
            case _:
                found = [math.elementwise(unit, self.operands)]
        return [logic.register(x) for x in found]

    def _accumulated(self, unit: Sum | Max | Lookup) -> list[Number]:
        logic = self.logic
        opens = logic.flop(~self.valid[2] | self.closes[2], "opens")  # in stage 2
        if isinstance(unit, Sum):
            term, bias = logic.register(self._weighted(unit, self.operands[0])), self._bias(unit)
            # Partial sums may wrap: in two's complement only the final one has to fit.
            total = variable("total", *self.math.exact_range(self.lane.elements), hull([term, bias])[2])
            return [logic.drive(total, logic.add(logic.mux(opens, bias, total), term))]
        longest = int(np.diff(np.flatnonzero(self.lane.closes), prepend=-1).max())
        place = counter(logic, longest, Const(1), ~self.valid[1] | self.closes[1])
        term = logic.register(self.operands[-1])
        kept = variable("kept", *hull([term]))
        if isinstance(unit, Max):
            wins = logic.net(opens | self.math.beats(term, kept))
            return [logic.drive(kept, term, wins), logic.register(logic.register(place), "place", wins)]
        return [logic.drive(kept, term, logic.flop(self.operands[0].value == place.value))]

    def _weighted(self, unit: Sum, x: Number) -> Number:
        logic, datapath, name = self.logic, self.datapath, f"{unit.name}.weights"
        terms = self.lane.terms[0]
        real = terms[terms != NO_TERM]
        if not len(real):
            return x
        if datapath.stored(unit.weights):
            steps = np.flatnonzero(terms != NO_TERM)
            address = self.run.addresses(steps, real - real[0], max(1, (len(real) - 1).bit_length()))
            span = slice(int(real[0]), int(real[-1]) + 1)
            return logic.multiply(
                x, self.weights.read(logic, name, span, number(address, 0, len(real) - 1), True)
            )
        codes = datapath.constants[name][np.where(terms == NO_TERM, real[0], terms)]
        return logic.multiply(x, self.run.values(codes.tolist(), registered=True))
