"""One lane of a folded unit.

It is a pipeline. Stage 0 addresses the operands, stage 1 computes a term, stage 2 accumulates it if an
element takes several steps, and the last stage rounds the result into the lane's output register.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from amaranth.hdl import Const, Value

from hwsim.netlist import Delay, Input, LogSum, Lookup, Max, Sum, Wire
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.elements import Arithmetic
from hwsim.rtl.arithmetic.logic import Number, constant, hull, number, variable
from hwsim.rtl.folded.buffers import carry
from hwsim.rtl.folded.schedule import NO_TERM, Engine, Lane, accumulates, operands
from hwsim.rtl.folded.sequencer import Sequencer, counter

if TYPE_CHECKING:
    from hwsim.rtl.folded.core import Folded


class Pipeline:
    """`valid` and `closes` hold those bits for each stage. The counters are in stage 1."""

    def __init__(self, design: Folded, engine: Engine, lane: Lane, run: Sequencer, math: Arithmetic) -> None:
        self.design, self.engine, self.lane, self.run, self.math = design, engine, lane, run, math
        self.unit, self.logic = engine.unit, math.logic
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
            held, first = self.logic.register(self.operands[0]), self.design.beat.first[unit.x.period]
            result, overflow = self.math.delayed(held, self._per_element("initial"), first, span)
            return [result], self.closes[-1], overflow
        exact, *index = self._accumulated() if accumulates(unit) else self._single()
        result, overflow = self.math.finish(exact, span)
        return [result, *index], self.closes[-1], overflow

    def _fetch(self, wire: Wire, terms: Ints) -> Number:
        """In stage 1, the element of a wire that each step reads; for a step that reads none, what adds nothing."""
        design, steps = self.design, np.flatnonzero(terms != NO_TERM)
        which, element = wire.which[terms[steps]], wire.element[terms[steps]]
        bank = design.banks[wire.period] if isinstance(self.unit, Delay) else None
        nothing = replace(constant(0), neg_inf=Const(1) if isinstance(self.unit, LogSum) else None)
        options, choice = [nothing] * (len(steps) < len(terms)), np.zeros(len(terms), np.int64)
        for source in np.unique(which):
            name = wire.sources[source]
            producer, mine, wanted = design.engine_of(name), steps[which == source], element[which == source]
            for i in np.unique(lanes := producer.lane_of[wanted]):
                ordinals = wanted[lanes == i] - producer.lanes[i].elements.start
                found = carry(
                    self.run,
                    design.clock,
                    design.sources[name][i],
                    self.engine.start,
                    mine[lanes == i],
                    ordinals,
                    bank,
                )
                choice[mine[lanes == i]] = len(options)
                options.append(
                    found.shifted(
                        design.datapath.operand(wire).fraction - design.datapath.formats[name].fraction
                    )
                )
        return self.logic.choose(self.run.values(choice.tolist(), registered=True), options)

    def _element(self) -> Number:
        return counter(self.logic, int(self.lane.closes.sum()), self.closes[1], ~self.valid[1])

    def _per_element(self, parameter: str) -> Number:
        """In stage 2, this element's word of a parameter."""
        name = f"{self.unit.name}.{parameter}"
        return self.design.weights.read(
            self.logic, name, self.lane.elements, self._element(), registered=True
        )

    def _bias(self, unit: Sum) -> Number:
        return self._per_element("bias").shifted(self.design.datapath.bias(unit)[1])

    def _single(self) -> list[Number]:
        """In stage 2, the exact result of a unit whose elements take one step each, then a Max's index."""
        unit, logic, math, span = self.unit, self.logic, self.math, self.lane.elements
        first, last = self.operands[:1], self.operands[1:]
        match unit:
            case Input():
                fields = self.design.top.layout.unpack(logic, self.design.data, unit.name)[span]
                found = [logic.choose(self._element(), fields)]
            case Lookup():
                address = logic.add(logic.multiply(self._element(), constant(unit.rows)), first[0])
                words = slice(span.start * unit.rows, span.stop * unit.rows)
                return [
                    self.design.weights.read(logic, f"{unit.name}.table", words, address, registered=True)
                ]
            case Sum():
                total = constant(0)
                for x, code in zip(
                    self.operands,
                    self.design.datapath.constants[f"{unit.name}.weights"].tolist(),
                    strict=False,
                ):
                    total = (logic.subtract if code < 0 else logic.add)(
                        total, logic.multiply(x, constant(abs(code)))
                    )
                return [logic.add(logic.register(total), self._bias(unit))]
            case Max() if last:
                wins = math.beats(last[0], first[0])
                found = [math.larger(wins, last[0], first[0]), Number(wins, 0, 1)]
            case Max():
                found = [first[0], constant(0)]
            case LogSum():
                found = [math.logsum(first[0], last[0]) if last else math.alone(first[0])]
            case _:
                found = [math.elementwise(self.operands)]
        return [logic.register(x) for x in found]

    def _accumulated(self) -> list[Number]:
        """In stage 3, the exact result of a unit whose elements take several steps, then a Max's index."""
        unit, logic = self.unit, self.logic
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
        logic, datapath, name = self.logic, self.design.datapath, f"{unit.name}.weights"
        terms = self.lane.terms[0]
        real = terms[terms != NO_TERM]
        if not len(real):
            return x
        if datapath.stored(unit.weights):
            steps = np.flatnonzero(terms != NO_TERM)
            address = self.run.addresses(steps, real - real[0], max(1, (len(real) - 1).bit_length()))
            span = slice(int(real[0]), int(real[-1]) + 1)
            return logic.multiply(
                x, self.design.weights.read(logic, name, span, number(address, 0, len(real) - 1), True)
            )
        codes = datapath.constants[name][np.where(terms == NO_TERM, real[0], terms)]
        return logic.multiply(x, self.run.values(codes.tolist(), registered=True))
