"""A frame per clock: every element has its own logic, in a pipeline with one stage for each whole loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from amaranth.hdl import Cat, Const, Mux, ResetSignal, Signal, Value
from amaranth.lib.wiring import Component

from hwsim.fixed.lower import Stateless, lowered
from hwsim.netlist import Delay, Input, LogSum, Lookup, Max, Stage, Sum, Wire
from hwsim.rtl.arithmetic.elements import Arithmetic
from hwsim.rtl.arithmetic.logic import Logic, Number, constant, hull, tree, variable
from hwsim.rtl.arithmetic.sums import weighted_sums
from hwsim.rtl.stream import Beat, Probe, StreamLayout, Timing, identifiers, incoming
from hwsim.rtl.weights import Weights


@dataclass(frozen=True)
class Slot:
    """The control bits of one level of the pipeline."""

    valid: Value
    beat: Beat


@dataclass(frozen=True)
class Contender:
    """A value in a Max's tree, its place in its group, and whether it is an odd element of its signal."""

    score: Number
    place: Number
    odd: bool


class Parallel:
    """Builds the logic into `top`. The whole pipeline moves at once, unless the output's spare register is full."""

    def __init__(self, top: Component, layout: StreamLayout, logic: Logic, weights: Weights) -> None:
        self.top, self.layout, self.logic, self.weights = top, layout, logic, weights
        self.datapath = datapath = weights.datapath
        self.names = identifiers(datapath.net.signals)
        self.level: dict[str, int] = {}
        self.elements: dict[tuple[str, int, int], Number] = {}  # by signal, element and level
        self.modules: dict[str, Logic] = {}
        self.probes: list[Probe] = []
        self.aligned = cache(Number.shifted)  # the same object each time, so that units can share work on it

        self.blocked = Signal(name="blocked")
        self.advance = logic.net(~self.blocked, "advance")
        logic.m.d.comb += top.s_axis_tready.eq(self.advance & ~ResetSignal())
        self.data = Signal.like(top.s_axis_tdata, name="frame", reset_less=True)
        logic.m.d.sync += self.data.eq(Mux(self.advance, top.s_axis_tdata, self.data))
        accepted = logic.net(top.s_axis_tvalid & self.advance, "accepted")
        beat = incoming(logic, datapath, top.s_axis_tlast, accepted)
        self.slots = [self._next(Slot(top.s_axis_tvalid, beat), 0)]
        self.events: list[tuple[list[Value | None], list[Value | None]]] = [([], [])]

        for stage in datapath.net.stages:
            self._stage(stage)
        self._output()
        self.timing = Timing(len(self.slots) + 1, {1: 1})

    def _next(self, slot: Slot, level: int) -> Slot:
        valid = self.logic.flop(slot.valid, f"valid_q{level}", self.advance)
        return Slot(valid, slot.beat.held(self.logic, self.advance, f"q{level}"))

    def _reach(self, level: int) -> Slot:
        while len(self.slots) <= level:
            self.slots.append(self._next(self.slots[-1], len(self.slots)))
            self.events.append(([], []))
        return self.slots[level]

    def _read(self, wire: Wire, level: int) -> list[Number]:
        """A wire's elements in one format, carried through registers to this level."""
        fraction, found = self.datapath.operand(wire).fraction, []
        for name, element in wire.taps():
            for at in range(self.level[name], level):
                if (name, element, at + 1) not in self.elements:
                    label = f"{self.names[name]}_{element}_q{at + 1}"
                    held = self.modules[name].register(self.elements[name, element, at], label, self.advance)
                    self.elements[name, element, at + 1] = held
            shift = fraction - self.datapath.formats[name].fraction
            found.append(self.aligned(self.elements[name, element, level], shift))
        return found

    def _stage(self, stage: Stage) -> None:
        sources = {name for unit in stage.units for wire in unit.wires.values() for name in wire.sources}
        level = 1 + max((self.level[name] for name in sources if name in self.level), default=-1)
        slot = self._reach(level)
        due = slot.beat.due[stage.period]
        fires = self.logic.net(slot.valid & self.advance & due)
        closers = []
        for unit in map(lowered, stage.units):
            logic = self.logic.child(f"u_{self.names[unit.name]}")
            math = Arithmetic(logic, self.datapath, unit)
            if isinstance(unit, Delay):
                results, close = self._delay(math, unit, level, fires)
                closers.append(close)
                signals = [[x for x, _ in results]]
            else:
                exact, *indices = self._exact(math, unit, level)
                results = [math.finish(x, slice(j, j + 1)) for j, x in enumerate(exact)]
                signals = [[x for x, _ in results], *indices]
            overflow = logic.any(event for _, event in results)
            self.events[level][0].append(None if overflow is None else overflow & due)
            if unit.name in self.datapath.evidence:
                self.events[level][1].append(due & ~Cat(math.is_something(x) for x in signals[0]).any())
            for signal, numbers in zip(unit.signals, signals, strict=False):
                named = [logic.named(x, f"{self.names[signal.name]}_{j}") for j, x in enumerate(numbers)]
                self.level[signal.name], self.modules[signal.name] = level, logic
                self.elements |= {(signal.name, j, level): x for j, x in enumerate(named)}
                self.probes.append(
                    Probe(
                        signal.name,
                        stage.period,
                        fires,
                        named,
                        np.arange(len(named))[None],
                        np.array([level + 1]),
                    )
                )
        for close in closers:
            close()

    def _exact(self, math: Arithmetic, unit: Stateless, level: int) -> list[list[Number]]:
        """The exact results of a unit with no memory, then a Max's indices if they are read."""
        logic, operands = math.logic, [self._read(wire, level) for wire in unit.wires.values()]
        match unit:
            case Input():
                found = self.layout.unpack(logic, self.data, unit.name)
            case Lookup():
                found = self._lookup(logic, unit, *operands)
            case Sum():
                found = weighted_sums(logic, self.weights, unit, operands[0])
            case Max():
                return self._max(math, unit, operands[0])
            case LogSum():
                found = [math.logsum(*operands[0][a:b]) for a, b in pairwise(unit.starts)]
            case _:
                found = [math.elementwise(unit, pair) for pair in zip(*operands, strict=True)]
        return [found]

    def _lookup(
        self, logic: Logic, unit: Lookup, index: list[Number], table: list[Number] | None = None
    ) -> list[Number]:
        size, rows, name = unit.signals[0].size, unit.rows, f"{unit.name}.table"
        columns = enumerate(index * (size // len(index)))
        if table is not None:
            return [logic.choose(row, table[j::size]) for j, row in columns]
        return [self.weights.read(logic, name, slice(j * rows, (j + 1) * rows), row) for j, row in columns]

    def _max(self, math: Arithmetic, unit: Max, scores: list[Number]) -> list[list[Number]]:
        logic, indexed = math.logic, unit.signals[1].name in self.datapath.signals

        def contest(a: Contender, b: Contender) -> Contender:
            wins = math.beats(b.score, a.score, invert_holder=a.odd and not b.odd)
            place = logic.mux(wins, b.place, a.place) if indexed else a.place
            return Contender(math.larger(wins, b.score, a.score), place, False)

        places = np.arange(len(unit.x)) - unit.starts[unit.group_of]
        field = [
            Contender(x, constant(int(i)), bool(e % 2))
            for x, i, e in zip(scores, places, unit.x.element, strict=True)
        ]
        winners = [tree(contest, field[a:b]) for a, b in pairwise(unit.starts)]
        return [[w.score for w in winners], [w.place for w in winners]][: 1 + indexed]

    def _delay(
        self, math: Arithmetic, unit: Delay, level: int, fires: Value
    ) -> tuple[list[tuple[Number, Value | None]], Callable[[], None]]:
        """A delay's outputs, and a function that connects its inputs once the rest of its loop exists."""
        logic, beat = math.logic, self.slots[level].beat
        initial = [self.weights.one(logic, f"{unit.name}.initial", j) for j in range(len(unit.x))]
        spans = self.datapath.operand_ranges(unit.x)
        form, label = math.format, self.names[unit.name]
        fits = all(
            form.low <= low and high <= form.high and form.infinite >= infinite
            for low, high, infinite in spans
        )
        if fits and math.recipe.fraction == form.fraction and not self.datapath.stored(unit.initial):
            # The register itself can start as the initial value, which keeps a multiplexer out of the loop.
            restart = logic.net(ResetSignal() | fires & beat.last, "restart")
            held = [
                variable(f"{label}_{j}_held", *hull([variable("", *span), start]), start)
                for j, (span, start) in enumerate(zip(spans, initial, strict=True))
            ]

            def close() -> None:
                for register, x, start in zip(held, self._read(unit.x, level), initial, strict=True):
                    logic.drive(register, logic.mux(restart, start, logic.mux(fires, x, register)))

            return [(register, None) for register in held], close

        held = [variable(f"{label}_{j}_held", *span) for j, span in enumerate(spans)]

        def connect() -> None:
            for register, x in zip(held, self._read(unit.x, level), strict=True):
                logic.drive(register, x, fires)

        first = beat.first[unit.x.period]
        return [math.delayed(x, initial[j], first, slice(j, j + 1)) for j, x in enumerate(held)], connect

    def _output(self) -> None:
        top, logic, net = self.top, self.logic, self.datapath.net
        level = len(self.slots)
        slot = self._reach(level)
        flags = []
        for kind, name in enumerate(["overflow", "impossible"]):
            raised: Value | None = None
            for at, events in enumerate(self.events[:level]):
                now = logic.any([raised, *events[kind]])
                raised = None if now is None else logic.flop(now, f"{name}_q{at + 1}", self.advance)
            earlier = Signal(name=f"{name}_so_far")
            flags.append(Const(0) if raised is None else logic.net(earlier | raised, name))
            logic.m.d.sync += earlier.eq(Mux(slot.valid & self.advance, flags[-1] & ~slot.beat.last, earlier))
        outputs = {name: self._read(wire, level) for name, wire in net.outputs.items()}
        result = logic.net(Cat(self.layout.pack(logic, outputs, *flags), slot.beat.last), "result")
        ready = logic.net(slot.valid & slot.beat.due[net.period], "result_valid")
        # `tready` comes from a register, so one more result arrives after a stall; it waits in `spare`.
        spare, out = (Signal.like(result, name=name, reset_less=True) for name in ("spare", "out"))
        free = logic.net(~top.m_axis_tvalid | top.m_axis_tready, "out_free")
        logic.m.d.sync += [
            spare.eq(Mux(self.blocked, spare, result)),
            out.eq(Mux(free, Mux(self.blocked, spare, result), out)),
            top.m_axis_tvalid.eq(~free | self.blocked | ready),
            self.blocked.eq(~free & (self.blocked | ready)),
        ]
        logic.m.d.comb += Cat(top.m_axis_tdata, top.m_axis_tlast).eq(out)
