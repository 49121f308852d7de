"""Vectors of 64-bit values with their lanes dealt in pairs into two piles: 0, 1, 4, 5, ... and then 2, 3, 6, 7, ...

Values go from 32 bits to 64 and back all the time. In lane order that moves data across the whole vector, which is
slow; dealt, it is one shuffle within each 128 bits. Registers are kept dealt; memories and ports are in order.
"""

from __future__ import annotations

from hwsim.jit.integers import Lanes
from hwsim.jit.ir import Function


def place(f: Function, lane: str) -> str:
    """Where a lane's value lies in a dealt vector."""
    number = Lanes(f, 1, 64, lane)
    return (((number >> 2) << 1) + (number & 1) + (number & 2) * (f.lanes // 4)).name


class Dealer:
    """Keeps a function's 64-bit vectors dealt. Other widths stay in lane order."""

    def __init__(self, f: Function) -> None:
        self.f, self._lanes = f, sorted(range(f.lanes), key=lambda lane: lane & 2)
        self._places = [*map(self._lanes.index, range(f.lanes))]

    def deal(self, value: str, width: int) -> str:
        """A vector in lane order, rearranged to go with others of its width."""
        if self.f.lanes == 1 or width != 64:
            return value
        return self.f.shuffle(self.f.type(width), value, "poison", self._lanes)

    def collect(self, value: str, width: int) -> str:
        """The reverse of `deal`."""
        if self.f.lanes == 1 or width != 64:
            return value
        return self.f.shuffle(self.f.type(width), value, "poison", self._places)

    def flags(self, flags: str, have: int, want: int) -> str:
        """Flags that go with one width, rearranged for another."""
        f = self.f
        if f.lanes == 1 or (have == 64) == (want == 64):
            return flags
        have, want = (64, 32) if have == 64 else (32, 64)
        masks = f.resize(flags, 1, have, True)
        masks = self.resize(masks, 64, 32, True) if have == 64 else self._joined(masks, masks)
        return Lanes(f, f.lanes, want, masks) < 0

    def resize(self, value: str, have: int, want: int, signed: bool) -> str:
        f = self.f
        if f.lanes == 1 or have == want or 64 not in (have, want):
            return f.resize(value, have, want, signed)
        if max(have, want) > 64:
            return self.deal(f.resize(self.collect(value, have), have, want, signed), want)
        if have == 64:
            kind = f"<{2 * f.lanes} x i32>"
            halves = f(f"bitcast {f.type(64)} {value} to {kind}")
            return f.resize(
                f.shuffle(kind, halves, "poison", (2 * n for n in self._places)), 32, want, signed
            )
        low = Lanes(f, f.lanes, 32, f.resize(value, have, 32, signed))
        return self._joined(low.name, (low >> 31).name if signed else "zeroinitializer")

    def _joined(self, low: str, high: str) -> str:
        f = self.f
        halves = f.shuffle(
            f.type(32), low, high, (lane + side for lane in self._lanes for side in (0, f.lanes))
        )
        return f(f"bitcast <{2 * f.lanes} x i32> {halves} to {f.type(64)}")
