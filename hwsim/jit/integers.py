"""Signed 64-bit integers in SIMD lanes, as LLVM IR that reads like the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hwsim.jit.ir import Function


@dataclass(frozen=True)
class Lanes:
    """A value in a function. Each operator appends an instruction; a comparison gives the name of its flags."""

    f: Function
    name: str

    @classmethod
    def of(cls, f: Function, x: Lanes | int) -> Lanes:
        return cls(f, f.constant(x, 64)) if isinstance(x, int) else x

    def _with(self, operation: str, other: Lanes | int) -> str:
        return self.f(f"{operation} {self.f.type(64)} {self.name}, {self.of(self.f, other).name}")

    def __add__(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self._with("add", other))

    def __sub__(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self._with("sub", other))

    def __mul__(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self._with("mul", other))

    def __and__(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self._with("and", other))

    def __lshift__(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self._with("shl", other))

    def __rshift__(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self._with("ashr", other))

    def __lt__(self, other: Lanes | int) -> str:
        return self._with("icmp slt", other)

    def __gt__(self, other: Lanes | int) -> str:
        return self._with("icmp sgt", other)

    def equals(self, other: Lanes | int) -> str:
        return self._with("icmp eq", other)

    def at_least(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self.f.lanewise("smax", 64, self.name, self.of(self.f, other).name))

    def at_most(self, other: Lanes | int) -> Lanes:
        return Lanes(self.f, self.f.lanewise("smin", 64, self.name, self.of(self.f, other).name))

    def but(self, flags: str, other: Lanes | int) -> Lanes:
        """`other` in the lanes whose flags are up."""
        return Lanes(self.f, self.f.select(flags, 64, self.of(self.f, other).name, self.name))

    def shifted(self, left: Lanes) -> Lanes:
        """To the left or, where `left` is negative, to the right."""
        leftward = left.at_least(0)
        return (self << leftward) >> (leftward - left)

    def leading_one(self) -> Lanes:
        """The place of the highest bit that is set; 0 if none is."""
        f, kind = self.f, self.f.type(64)
        zeros = f.intrinsic(f"ctlz.{f.suffix(64)}", kind, (kind, self.at_least(1).name), ("i1", "true"))
        return self.of(f, 63) - Lanes(f, zeros)

    def total(self) -> str:
        """The sum of the lanes, as an i64."""
        if self.f.lanes == 1:
            return self.name
        return self.f.intrinsic(f"vector.reduce.add.{self.f.suffix(64)}", "i64", (self.f.type(64), self.name))

    def looked_up(self, table: str) -> Lanes:
        """The entries at these places of a table. The processor's own gather instruction is no quicker."""
        f = self.f
        return gathered(f, [f.at(table, f.lane(self.name, lane), 8) for lane in range(f.lanes)])


def gathered(f: Function, addresses: Sequence[str]) -> Lanes:
    """Each lane from an address of its own."""
    if f.lanes == 1:
        return Lanes(f, f.load("i64", addresses[0]))
    vector = "poison"
    for lane, address in enumerate(addresses):
        vector = f(f"insertelement {f.type(64)} {vector}, i64 {f.load('i64', address)}, i64 {lane}")
    return Lanes(f, vector)


class Variable:
    """Lanes that a loop or a branch changes."""

    def __init__(self, f: Function, value: Lanes | int = 0) -> None:
        self.f, self.address = f, f.variable(f.type(64), Lanes.of(f, value).name)

    @property
    def value(self) -> Lanes:
        return Lanes(self.f, self.f.load(self.f.type(64), self.address))

    @value.setter
    def value(self, value: Lanes) -> None:
        self.f.store(self.f.type(64), value.name, self.address)
