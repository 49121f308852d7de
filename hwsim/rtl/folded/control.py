"""Control for a static schedule: bits that are high in known cycles, and numbers that follow known lists."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import assert_never

import numpy as np
from amaranth.hdl import Mux, Signal, Value

from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.blocks import LOGIC_ROM_BITS
from hwsim.rtl.arithmetic.logic import Logic, Number, constant, shape_of
from hwsim.rtl.folded.patterns import (
    Indexed,
    Marks,
    Nested,
    Pattern,
    Ramp,
    Rows,
    Table,
    Window,
    compress,
    paced,
    table_bits,
)
from hwsim.rtl.folded.schedule import LONGEST_ECHO


@dataclass(frozen=True, eq=False)
class Steps:
    """Rising `cycles` of a frame. If they are some of other steps, `within` has those."""

    cycles: Ints
    within: Steps | None = None

    def later(self, count: int) -> Steps:
        return Steps(self.cycles + count, self.within and self.within.later(count))

    def some(self, places: Ints) -> Steps:
        return self if len(places) == len(self.cycles) else Steps(self.cycles[places], self)


class Player:
    """Numbers that start a list at `clear`, and move on after each cycle in which `step` is high."""

    def __init__(self, logic: Logic, step: Value, clear: Value) -> None:
        self.logic, self.step, self.clear = logic, step, clear
        self._counter, self._every, self.runs = cache(self._count), cache(self._slower), cache(self._by_runs)

    def play(self, logic: Logic, pattern: Pattern, registered: bool = False) -> Number:
        """The pattern's numbers; if `registered`, each from the cycle after its step."""

        def late(x: Number) -> Number:
            return logic.register(x, enable=self.step) if registered else x

        enable = self.step if registered else None
        match pattern:
            case Table(words):
                return logic.rom(words.tolist(), self._counter(0, 1, len(words)), enable)
            case Ramp(start, stride, count):
                zeros = constant(start | stride).zeros
                return late(self._counter(start >> zeros, stride >> zeros, count)).shifted(zeros)
            case Window(first, last, count):
                place = self._counter(0, 1, count)
                if first == last:
                    return late(logic.wire(place.value == first, 0, 1))
                _, before, after = logic.clamp(place, first, last)
                return late(logic.wire(~logic.any([before, after]), 0, 1))  # type: ignore[operator]
            case Nested(inner, count, outer):
                slower = self._every(count).play(logic, outer)
                return logic.add(self.play(logic, inner, registered), late(slower))
            case Marks(_, _, opening):
                place, closes, _ = self.runs(pattern)
                return late(logic.wire(place.value == 0 if opening else closes, 0, 1))
            case Rows(words, runs, starts, offsets):
                place, _, rows = self.runs(runs)
                address = logic.add(rows.play(logic, starts), place).within(0, len(words) - 1)
                return logic.add(logic.rom(words.tolist(), address, enable), late(rows.play(logic, offsets)))
            case Indexed(words, address):
                return logic.rom(words.tolist(), self.play(logic, address).within(0, len(words) - 1), enable)
        assert_never(pattern)

    def _count(self, start: int, stride: int, count: int) -> Number:
        if count == 1:
            return constant(start)
        last = start + stride * (count - 1)
        low, high = sorted([start, last])
        value = Signal(shape_of(low, high), name="", init=start, reset_less=True)
        wraps = stride * count == 1 << len(value)
        again = self.clear if wraps else self.logic.net(self.clear | (value == last))
        self.logic.update(value, Mux(again, start, value + stride), self.logic.net(self.step | self.clear))
        return Number(value, low, high)

    def _by_runs(self, runs: Marks) -> tuple[Number, Value, Player]:
        """The place within a run, whether that is its last, and a player that moves on with each run."""
        logic, closes = self.logic, Signal(name="")
        slower = Player(logic, logic.net(self.step & closes), self.clear)
        place = Player(logic, self.step, logic.net(self.clear | slower.step))._counter(0, 1, runs.longest)
        logic.m.d.comb += closes.eq(place.value + 1 == slower.play(logic, runs.sizes).value)
        return place, closes, slower

    def _slower(self, count: int) -> Player:
        ends = self._counter(0, 1, count).value == count - 1
        return Player(self.logic, self.logic.net(self.step & ends), self.clear)


class Clock:
    """Counts the cycles of one period's frame, from 0 in the cycle after `start`, to `end`.

    `strobe` hands out signals that `finish` drives, as only then is it known which can be echoes of others.
    """

    def __init__(self, logic: Logic, start: Value, end: int, name: str) -> None:
        self.logic, self.start, self.busy = logic, start, Signal(name=f"busy{name}")
        self._count = Signal(range(end + 2), name=f"cycle{name}", reset_less=True)
        logic.update(self._count, Mux(start, 0, self._count + 1), logic.net(start | self.busy))
        self._at: Callable[[int], Value] = cache(self._compare)
        self._strobes: dict[bytes, tuple[Steps, Signal]] = {}
        self._players: dict[int, Player] = {}
        self.done = self.at(end)
        logic.m.d.sync += self.busy.eq(start | self.busy & ~self.done)

    def at(self, cycle: int) -> Value:
        return self.strobe(Steps(np.array([cycle])))

    def strobe(self, steps: Steps) -> Value:
        """A bit that is high in these cycles."""
        key = steps.cycles.tobytes()
        if key not in self._strobes:
            self._strobes[key] = steps, Signal(name=f"from_{steps.cycles[0]}_to_{steps.cycles[-1]}")
        return self._strobes[key][1]

    def play(self, logic: Logic, steps: Steps, values: Ints, rows: Ints | None = None) -> Number:
        """A number that is `values[i]` in the cycle of step i."""
        if not np.ptp(values):
            return constant(int(values[0]))
        pattern = compress(values, rows)
        found = self.follow(logic, lambda shift: self.strobe(steps.later(shift)), pattern)
        return found.within(int(values.min()), int(values.max()))

    def place(self, logic: Logic, steps: Steps, sizes: Ints) -> Number:
        """Each step's place within runs of these sizes."""
        if not np.ptp(sizes):
            return self.play(logic, steps, np.arange(sizes[0]))
        return self._player(logic, self.strobe(steps)).runs(Marks(compress(sizes), int(sizes.max())))[0]

    def follow(self, logic: Logic, strobe: Callable[[int], Value], pattern: Pattern) -> Number:
        """A pattern, in the cycles of `strobe(0)`. A large table is asked a cycle early, as block RAM must be."""
        early = table_bits(pattern) > LOGIC_ROM_BITS
        return self._player(logic, strobe(-early)).play(logic, pattern, early)

    def finish(self) -> None:
        driven: dict[bytes, list[tuple[int, Value]]] = {}  # by their cycles less the first
        count = 0
        while waiting := [*self._strobes.values()][count:]:
            count += len(waiting)
            for steps, signal in sorted(waiting, key=lambda pair: pair[0].cycles[0]):
                first = int(steps.cycles[0])
                alike = driven.setdefault((steps.cycles - first).tobytes(), [])
                lead, bit = min(
                    ((first - at, bit) for at, bit in alike if at < first),
                    key=lambda x: x[0],
                    default=(0, None),
                )
                if bit is None or lead > LONGEST_ECHO:
                    lead, bit = 0, self._afresh(steps)
                for _ in range(lead):
                    bit = self.logic.flop(bit)
                self.logic.m.d.comb += signal.eq(bit)
                alike.append((first, signal))

    def _player(self, logic: Logic, step: Value) -> Player:
        if id(step) not in self._players:
            self._players[id(step)] = Player(logic, step, self.start)
        return self._players[id(step)]

    def _compare(self, cycle: int) -> Value:
        return self.start if cycle < 0 else self.logic.net(self.busy & (self._count == cycle))

    def _afresh(self, steps: Steps) -> Value:
        cycles, logic = steps.cycles, self.logic
        first, last = int(cycles[0]), int(cycles[-1])
        if first == last:
            return self._at(first)
        if steps.within is not None:
            around = self.strobe(steps.within)
            mask = compress(np.isin(steps.within.cycles, cycles).astype(np.int64))
        elif last - first < len(cycles):
            bit = Signal(name="")
            logic.m.d.sync += bit.eq(self._at(first - 1) | bit & ~self._at(last))
            return bit
        else:
            around, mask = self.strobe(Steps(np.arange(first, last + 1))), paced(cycles)
        return around & self._player(logic, around).play(logic, mask).value
