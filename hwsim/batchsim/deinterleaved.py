"""Vectors of 64-bit values with their lanes dealt into two piles: first the even lanes, then the odd.

Products and their sums go from 32 bits to 64 and back all the time. In lane order that moves data across
the whole vector; dealt, it is a mask and a shift, since each 64-bit word holds an even and an odd lane.
"""

from __future__ import annotations

from hwsim.batchsim.plan import Plan
from hwsim.jit.ir import Function


def pays(plan: Plan, isa: str) -> bool:
    """Arm widens in one instruction anyway, and extending signs costs more when dealt."""
    signs = [node.lo < 0 for node, width in plan.width.items() if width == 64]
    return isa in ("avx512", "avx2") and 2 * sum(signs) < len(signs)


class Dealer:
    """Keeps a function's 64-bit vectors dealt, if `enabled`. Other widths stay in lane order."""

    def __init__(self, f: Function, enabled: bool) -> None:
        self.f, self._enabled = f, enabled and f.lanes > 1
        self._places = [lane // 2 + lane % 2 * f.lanes // 2 for lane in range(f.lanes)]

    def deal(self, value: str, width: int, like: int) -> str:
        """A vector in lane order, rearranged to go with those that are `like` bits wide."""
        if not self._enabled or like != 64:
            return value
        picks = [*range(0, self.f.lanes, 2), *range(1, self.f.lanes, 2)]
        return self.f.shuffle(self.f.type(width), value, "poison", picks)

    def collect(self, value: str, width: int, like: int) -> str:
        """The reverse of `deal`."""
        if not self._enabled or like != 64:
            return value
        return self.f.shuffle(self.f.type(width), value, "poison", self._places)

    def resize(self, value: str, have: int, want: int, signed: bool) -> str:
        f = self.f
        if not self._enabled or have == want or 64 not in (have, want):
            return f.resize(value, have, want, signed)
        if not 8 <= min(have, want) <= 32:
            return self.collect(f.resize(self.deal(value, have, want), have, want, signed), want, have)
        if have == 64:
            kind = f"<{2 * f.lanes} x i32>"
            halves = f(f"bitcast {f.type(64)} {value} to {kind}")
            lows = f.shuffle(kind, halves, "poison", (2 * n for n in self._places))
            return f.resize(lows, 32, want, signed)
        kind, shift = f"<{f.lanes // 2} x i64>", "ashr" if signed else "lshr"
        pairs = f(f"bitcast {f.type(32)} {f.resize(value, have, 32, signed)} to {kind}")
        raised = f(f"shl {kind} {pairs}, splat (i64 32)")
        even, odd = (f(f"{shift} {kind} {top}, splat (i64 32)") for top in (raised, pairs))
        return f.shuffle(kind, even, odd, range(f.lanes))
