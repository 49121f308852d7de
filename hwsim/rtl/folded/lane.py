"""The arithmetic of one job, and the multipliers that jobs share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from amaranth.hdl import Value

from hwsim.fixed.lower import Ratio
from hwsim.netlist import Activation, Input, LogSum, Lookup, Max, Product, Sum
from hwsim.rtl.arithmetic.elements import Arithmetic
from hwsim.rtl.arithmetic.logic import Logic, Number, constant, hull, product_range, variable
from hwsim.rtl.folded.control import Steps
from hwsim.rtl.folded.jobs import Job, Method
from hwsim.rtl.folded.memories import Memories
from hwsim.rtl.stream import StreamLayout


@dataclass(frozen=True)
class Multiplication:
    """In the cycles of `step`, a job wants `a` times `b`; it reads `product` one cycle later."""

    step: Value
    a: Number
    b: Number
    product: Number


def multiplier(logic: Logic, wanted: Sequence[Multiplication]) -> None:
    """One multiplier for jobs that never step in the same cycle."""
    # Jobs whose weights come from one table have the same second operand.
    pairs = [sorted([x.a, x.b], key=lambda x: -x.shape.width) if wanted[1:] else [x.a, x.b] for x in wanted]
    operands = []
    for side in zip(*pairs, strict=True):
        steps: dict[Value | int, list[Value]] = {}
        for x, each in zip(side, wanted, strict=True):
            steps.setdefault(id(x.value), []).append(each.step)
        values = {id(x.value): x.value for x in side}
        enable, value = logic.select([(logic.any(steps[key]), value) for key, value in values.items()])
        operands.append(logic.wire(value, *hull(side)[:2]))
    product = logic.multiply(*operands).within(*hull(x.product for x in wanted)[:2])
    held = logic.register(product, "product", enable)
    for each in wanted:
        logic.drive(each.product, held, domain="comb")


class Lane:
    """Drives the `results` of a job's streams. `overflow` is high in a cycle in which one overflows, if any can."""

    def __init__(
        self,
        memories: Memories,
        job: Job,
        streams: Sequence[int],
        weight: Number | None,
        port: tuple[StreamLayout, Value],
    ) -> None:
        self.memories, self.job, self.weight, self.port = memories, job, weight, port
        self.datapath, self.unit = memories.plan.datapath, job.unit
        self.logic, self.clock = memories.modules[job.unit.name], memories.clocks[job.period]
        self.math = Arithmetic(self.logic, self.datapath, job.unit)
        self.steps = memories.steps(job)
        self.multiplication: Multiplication | None = None
        self.overflow: Value | None = None
        self.results = results = [memories.results[stream] for stream in streams]
        finishing = self.clock.strobe(memories.emitted(job).later(-1))
        if job.method is Method.COPY:
            fraction = memories.plan.spans[streams[0]].fraction
            self.logic.drive(results[0], memories.operand(job, 0, fraction), finishing)
            return
        wires = [*job.unit.wires.values()] * 2
        self.operands = [
            memories.operand(job, i, self.datapath.operand(wires[i]).fraction)
            for i in range(len(job.operands))
        ]
        exact, *index = self._exact()
        result, overflow = self.math.finish(exact, job.elements)
        if job.method is Method.TABLE:  # the table's own register holds the word
            self.logic.drive(results[0], result, domain="comb")
            finishing = self.clock.strobe(memories.emitted(job))
        else:
            for register, x in zip(results, [result, *index], strict=False):
                self.logic.drive(register, x, finishing)
        self.overflow = None if overflow is None else overflow & finishing

    def _step(self, later: int = 0) -> Value:
        return self.clock.strobe(self.steps.later(later))

    def _play(self, values: np.ndarray, later: int = 0) -> Number:
        return self.clock.play(self.logic, self.steps.later(later), values)

    def _exact(self) -> list[Number]:
        """In the cycle before each element is due: its exact result, then a Max's index."""
        unit, job, logic, math, operands = self.unit, self.job, self.logic, self.math, self.operands
        match unit:
            case Sum():
                return [self._sum(unit)]
            case Max() | Lookup() if job.method is Method.GATHER:
                return self._kept()
            case Input():
                layout, frame = self.port
                fields = layout.unpack(logic, frame, unit.name)
                return [logic.choose(self._play(job.elements - job.elements[0]), fields[job.elements[0] :])]
            case Lookup():
                address = logic.add(self._play((job.elements - job.elements[0]) * unit.rows), operands[0])
                words = slice(int(job.elements[0]) * unit.rows, (int(job.elements[-1]) + 1) * unit.rows)
                return [self.memories.weights.read(logic, f"{unit.name}.table", words, address, self._step())]
            case Max() if operands[1:]:
                wins = math.beats(operands[1], operands[0])
                return [math.larger(wins, operands[1], operands[0]), Number(wins, 0, 1)]
            case Max():
                return [operands[0], constant(0)]
            case Product():
                return [self._product(*operands)]
            case Activation(function="square"):
                x = operands[0]
                return [self._product(x, x).within(0, max(x.high, -x.low) ** 2)]
            case LogSum():
                found = math.logsum(*operands)
            case Ratio() | Activation():
                found = math.elementwise(unit, operands)
            case _:  # a Delay's latch
                found = operands[0]
        return [logic.register(found, enable=self._step()) if job.method is Method.CURVE else found]

    def _product(self, a: Number, b: Number) -> Number:
        """One cycle after the step, from a shared multiplier."""
        product = variable("", *product_range(a, b), False)
        self.multiplication = Multiplication(self._step(), a, b, product)
        neg_inf = self.logic.any([a.neg_inf, b.neg_inf])
        return replace(
            product, neg_inf=None if neg_inf is None else self.logic.flop(neg_inf, enable=self._step())
        )

    def _bias(self, unit: Sum, steps: Steps) -> Number:
        found = self.memories.parameter(self.job, steps, f"{unit.name}.bias", self.job.elements)
        return found.shifted(self.datapath.bias(unit)[1])

    def _sum(self, unit: Sum) -> Number:
        logic, job, name = self.logic, self.job, f"{unit.name}.weights"
        if job.method.multiplies:
            weight = self.weight or self.memories.parameter(job, self.steps, name, job.weighted)
            term, later = self._product(self.operands[0], weight), 1
        else:
            term, later = constant(0), 0
            for x, code in zip(self.operands, self.datapath.constants[name].tolist(), strict=False):
                for bit in (bit for bit in range(abs(code).bit_length()) if abs(code) >> bit & 1):
                    term = (
                        logic.subtract(term, x.shifted(bit)) if code < 0 else logic.add(term, x.shifted(bit))
                    )
            term = replace(term, neg_inf=logic.any(x.neg_inf for x in self.operands))
        if job.method in (Method.DIRECT, Method.PRODUCT):
            return logic.add(term, self._bias(unit, self.steps.later(later)))
        opening = self._opening(later)
        bias = self._bias(unit, opening)
        # Partial sums may wrap: in two's complement only the final one has to fit.
        total = variable("total", *self.math.exact_range(job.elements), hull([term, bias])[2])
        before = logic.mux(self.clock.strobe(opening), bias, total)
        return logic.drive(total, logic.add(before, term), self._step(later))

    def _opening(self, later: int = 0) -> Steps:
        return self.steps.some(self.job.closes + 1 - self.job.sizes).later(later)

    def _kept(self) -> list[Number]:
        """Of each group's terms, the largest and its place, or the one that an index selects."""
        logic, job, term = self.logic, self.job, self.operands[-1]
        place = self.clock.place(logic, self.steps, job.sizes)
        kept = variable("kept", *hull([term]))
        if isinstance(self.unit, Lookup):
            return [
                logic.drive(kept, term, logic.net(self._step() & (self.operands[0].value == place.value)))
            ]
        wins = logic.net(self.clock.strobe(self._opening()) | self._step() & self.math.beats(term, kept))
        return [logic.drive(kept, term, wins), logic.register(place, "place", wins)]
