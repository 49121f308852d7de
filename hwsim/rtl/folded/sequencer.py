"""Control for a static schedule: bits that are high in known cycles, and numbers that follow known lists."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from amaranth.hdl import Mux, Signal, Value

from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.logic import Logic, Number, constant


class Clock:
    """Counts the cycles of a frame, from 0, while `busy`."""

    def __init__(self, logic: Logic, busy: Value, cycles: int) -> None:
        self.logic, self.busy = logic, busy
        self._count = Signal(range(cycles + 2), name="cycle")
        logic.m.d.sync += self._count.eq(Mux(busy, self._count + 1, 0))
        self.at, self.during = cache(self._at), cache(self._during)

    def _at(self, cycle: int) -> Value:
        return self.logic.net(self.busy & (self._count == cycle), f"at_{cycle}")

    def _during(self, first: int, last: int) -> Value:
        """High from cycle `first`, which is at least 1, to cycle `last`."""
        bit = Signal(name=f"from_{first}_to_{last}")
        self.logic.m.d.sync += bit.eq(self.at(first - 1) | bit & self.busy & ~self.at(last))
        return bit


def counter(logic: Logic, count: int, step: Value, clear: Value) -> Number:
    """Counts the cycles in which `step` is high, from 0. It may pass `count` − 1 once nothing reads it."""
    if count == 1:
        return constant(0)
    value = Signal(range(count), name="", reset_less=True)
    logic.m.d.sync += value.eq(Mux(clear, 0, Mux(step, value + 1, value)))
    return Number(value, 0, count - 1)


class Sequencer:
    """Numbers that take their kth value in the kth cycle of a run of `active`."""

    def __init__(self, logic: Logic, active: Value) -> None:
        self.logic, self.active = logic, active
        self.phase = cache(self._phase)

    def _phase(self, period: int) -> Number:
        """k modulo `period`."""
        if period == 1:
            return constant(0)
        value = Signal(range(period), name=f"phase_{period}", reset_less=True)
        self.logic.m.d.sync += value.eq(Mux(self.active & (value != period - 1), value + 1, 0))
        return Number(value, 0, period - 1)

    def values(self, wanted: Sequence[int], registered: bool = False) -> Number:
        """A table of one period of the list, which for a regular network is short."""
        period = shortest_period(wanted)
        return self.logic.rom(wanted[:period], self.phase(period), registered)

    def addresses(self, steps: Ints, wanted: Ints, bits: int) -> Value:
        """`wanted[i]` modulo 2^`bits` in step `steps[i]`. Strides repeat where addresses do not."""
        listed = wanted[np.searchsorted(steps, np.arange(steps[-1] + 1))]
        strides = (np.diff(listed) % (1 << bits)).tolist()
        value = Signal(bits, name="", reset_less=True)
        moved = value + self.values(strides or [0]).value
        self.logic.m.d.sync += value.eq(Mux(self.active, moved, int(listed[0]) % (1 << bits)))
        return value


def shortest_period(items: Sequence[int]) -> int:
    """The least p for which item i + p always equals item i, by Knuth, Morris and Pratt's prefix function."""
    border = [0] * len(items)
    for i in range(1, len(items)):
        k = border[i - 1]
        while k and items[i] != items[k]:
            k = border[k - 1]
        border[i] = k + (items[i] == items[k])
    return len(items) - border[-1]
