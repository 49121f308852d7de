"""The plan's storage as logic, and the operands that jobs fetch from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Shape, Signal, Value

from hwsim.netlist import LogSum
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.logic import Logic, Number, constant, number, shape_of, variable
from hwsim.rtl.folded.control import Clock, Steps
from hwsim.rtl.folded.jobs import Job
from hwsim.rtl.folded.plan import Plan, Span
from hwsim.rtl.folded.storage import Buffer, Fetch, Ram, Read, choices
from hwsim.rtl.stream import identifiers
from hwsim.rtl.weights import Weights


class Memories:
    """`results` has each stream's result register, for its job to drive. `ages` counts a sequence's frames."""

    def __init__(
        self,
        plan: Plan,
        weights: Weights,
        modules: Mapping[str, Logic],
        clocks: Mapping[int, Clock],
        ages: Mapping[int, Number],
    ) -> None:
        self.plan, self.weights, self.modules, self.clocks, self.ages = plan, weights, modules, clocks, ages
        self.work, self.names = plan.work, identifiers(plan.datapath.net.signals)
        self.results = [
            variable(
                f"{self.names[stream.signal]}_{stream.job.elements[0]}",
                span.low,
                span.high,
                span.infinite,
            )
            for stream, span in zip(plan.work.streams, plan.spans, strict=True)
        ]
        self._history = [self._shift_register(stream) for stream in range(len(self.results))]
        self._delay_of = np.repeat(np.arange(len(self.work.delays)), [len(u.x) for u in self.work.delays])
        self._row = cache(self._this_row)
        self._answers: dict[Read, Number] = {}
        for i, ram in enumerate(plan.rams):
            self._ram(ram, i)

    def steps(self, job: Job) -> Steps:
        return Steps(self.plan.times[job])

    def emitted(self, job: Job) -> Steps:
        """The cycles in which a job's result register has a new element."""
        return self.steps(job).some(job.closes).later(job.method.latency)

    def parameter(self, job: Job, steps: Steps, name: str, values: Ints) -> Number:
        """A parameter's value number `values[i]` in the cycle of step i."""
        logic, clock = self.modules[job.unit.name], self.clocks[job.period]
        words = self.weights.places(name, values)
        if name not in self.weights.regions:
            return self.weights.listed(name, words, lambda codes: clock.play(logic, steps, codes))
        early, span = steps.later(-1), slice(int(words.min()), int(words.max()) + 1)
        index = clock.play(
            logic, early, words - span.start, job.sizes if len(words) == len(job.terms) else None
        )
        return self.weights.read(logic, name, span, index, clock.strobe(early))

    def operand(self, job: Job, which: int, fraction: int) -> Number:
        """An operand in each step, with this many bits after the point; where it has no term, what adds nothing."""
        logic, fetches = self.modules[job.unit.name], self.plan.storage.fetches[job][which]
        nothing = replace(constant(0), neg_inf=Const(1) if isinstance(job.unit, LogSum) else None)
        options = [*(self._fetch(job, fetch, fraction) for fetch in fetches), nothing]
        choice = self.clocks[job.period].play(
            logic, self.steps(job), choices(len(job.terms), fetches), job.sizes
        )
        return options[choice.low] if choice.low == choice.high else logic.choose(choice, options)

    def _fetch(self, job: Job, fetch: Fetch, fraction: int) -> Number:
        logic, clock, steps = (
            self.modules[job.unit.name],
            self.clocks[job.period],
            self.steps(job).some(fetch.steps),
        )
        if fetch.read:
            found = self._answers[fetch.read]
        else:
            choice = clock.play(logic, steps, np.searchsorted(fetch.taps, fetch.depths))
            found = logic.choose(choice, [self._history[fetch.stream][depth] for depth in fetch.taps])
        found = found.shifted(fraction - self.plan.spans[fetch.stream].fraction)
        if not fetch.delayed:
            return found
        young = logic.net(
            self.ages[job.period].value < clock.play(logic, steps, self.work.lag[fetch.cells]).value
        )
        return logic.mux(young, self._initial(job, steps, fetch.cells, fraction), found)

    def _initial(self, job: Job, steps: Steps, cells: Ints, fraction: int) -> Number:
        """What the Delays behind some cells give until their sources' first values arrive."""
        logic, clock, datapath = self.modules[job.unit.name], self.clocks[job.period], self.plan.datapath
        places, delayed = self.work.place[cells], self.work.lag[cells] > 0
        # A step without lag needs none. It takes that of its element's other steps, which keeps the list regular.
        usual = np.full(places.max() + 1, cells[delayed][0])
        usual[places[delayed]] = cells[delayed]
        cells = np.where(delayed, cells, usual[places])
        options: list[Number] = []
        choice, seen = np.zeros(len(cells), np.int64), {}
        for index in np.unique(self._delay_of[cells]):
            delay, mine = self.work.delays[index], self._delay_of[cells] == index
            name, own = f"{delay.name}.initial", cells - self.work.cells_of(delay)[0]
            by_place = np.full(len(usual), own[mine][0])
            by_place[places[mine]] = own[mine]
            words, shift = np.where(mine, own, by_place[places]), fraction - datapath.formats[name].fraction
            key = name if name in self.weights.regions else (shift, datapath.constants[name][words].tobytes())
            if key not in seen:
                seen[key] = len(options)
                options.append(self.parameter(job, steps, name, words).shifted(shift))
            choice[mine] = seen[key]
        return logic.choose(clock.play(logic, steps, choice), options)

    def _shift_register(self, stream: int) -> list[Number]:
        job, line = self.work.streams[stream].job, [self.results[stream]]
        for _ in range(self.plan.storage.history[stream]):
            moves = self.clocks[job.period].strobe(self.emitted(job).later(-1))
            line.append(self.modules[job.unit.name].register(line[-1], enable=moves))
        return line

    def _ram(self, ram: Ram, index: int) -> None:
        buffers = {buffer.stream: buffer for buffer in ram.bases}
        first = self.work.streams[next(iter(buffers))]
        logic, clock = self.modules[first.job.unit.name], self.clocks[first.job.period]
        name = f"{self.names[first.signal]}_ram{index}"
        memory = logic.memory(Shape(ram.bits), [0] * ram.words, ram.small, name)

        def address(buffer: Buffer, steps: Steps, read: Read | None) -> tuple[Value, Value]:
            rows = read.rows if read else None
            offsets, base = buffer.offsets(read), ram.bases[buffer]
            if buffer.rows == 1:
                return clock.strobe(steps), clock.play(logic, steps, base + offsets, rows).value
            at = logic.add(self._row(logic, buffer), clock.play(logic, steps, offsets, rows))
            turn = constant(base)
            if at.low < 0:
                turn = logic.mux(at.value[-1], constant(base + buffer.words), turn)
            return clock.strobe(steps), logic.add(at, turn).within(0, ram.words - 1).value

        writes, words = [], []
        for stream, buffer in buffers.items():
            writes.append(
                address(buffer, self.emitted(self.work.streams[stream].job).some(buffer.kept), None)
            )
            words.append((writes[-1][0], _packed(self.results[stream], self.plan.spans[stream])))
        enable, at = logic.select(writes)
        logic.write(memory, at, logic.select(words)[1], enable)
        for port in ram.ports:
            asked = [address(buffers[r.stream], self.steps(r.job).some(r.steps).later(-1), r) for r in port]
            enable, at = logic.select(asked)
            word = logic.read(memory, at, enable)
            found = {r.stream: _unpacked(logic, word, self.plan.spans[r.stream]) for r in port}
            self._answers |= {read: found[read.stream] for read in port}

    def _this_row(self, logic: Logic, buffer: Buffer) -> Number:
        """Where this frame's row of a ring starts."""
        zeros = constant(buffer.width).zeros
        stride = buffer.width >> zeros
        last = stride * (buffer.rows - 1)
        row = Signal(range(last + 1), name="row")
        logic.update(row, Mux(row == last, 0, row + stride), self.clocks[buffer.period].start)
        return Number(row, 0, last).shifted(zeros)


def _floor(span: Span) -> int:
    """Stored words count up from this code, which is −∞ if there is one. A round one is cheapest to test."""
    least, most = span.high + 1 - (1 << span.stored_bits), span.low - span.infinite
    return next(x for bit in reversed(range(span.stored_bits + 1)) if (x := most >> bit << bit) >= least)


def _packed(x: Number, span: Span) -> Value:
    width = shape_of(span.low, span.high).width
    if span.stored_bits > width:
        return Cat(x.value, x.neg_inf)
    value = x.value if x.neg_inf is None else Mux(x.neg_inf, _floor(span), x.value)
    return value[: span.stored_bits]


def _unpacked(logic: Logic, word: Value, span: Span) -> Number:
    bits, width = span.stored_bits, shape_of(span.low, span.high).width
    if bits > width:
        return number(word[:width], span.low, span.high, word[width])
    turns, floor = divmod(_floor(span), 1 << bits)
    code = Number(word[:bits], 0, (1 << bits) - 1)
    neg_inf = logic.net(code.value == floor) if span.infinite else None
    upper = Mux(logic.under(code, floor), turns + 1, turns) if floor else Const(turns)
    top = logic.net(upper, shape=Shape(width - bits + 1))
    return logic.wire(Cat(code.value, top), span.low, span.high, neg_inf)
