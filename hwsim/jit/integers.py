"""Signed integers in SIMD lanes, as LLVM IR that reads like the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hwsim.jit.ir import Function


@dataclass(frozen=True)
class Lanes:
    """`count` integers of `bits` each, in a function. An operator appends an instruction; a comparison gives flags.

    Without a name it is all zeros, and serves to make others of its type.
    """

    f: Function
    count: int
    bits: int = 64
    name: str = "zeroinitializer"

    def _of(self, element: str) -> str:
        return element if self.count == 1 else f"<{self.count} x {element}>"

    @property
    def type(self) -> str:
        return self._of(f"i{self.bits}")

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1)

    def named(self, name: str) -> Lanes:
        return Lanes(self.f, self.count, self.bits, name)

    def all(self, x: Lanes | int) -> Lanes:
        """A number in every lane."""
        if isinstance(x, int):
            return self.named(str(x) if self.count == 1 else f"splat (i{self.bits} {x})")
        return x if x.count == self.count else self._spread(x.resized(self.bits))

    def _spread(self, x: Lanes) -> Lanes:
        first = self.f(f"insertelement {self.type} poison, {x.type} {x.name}, i64 0")
        return self.named(self.f.shuffle(self.type, first, "poison", [0] * self.count))

    def numbered(self) -> Lanes:
        """Each lane's own number."""
        listed = ", ".join(f"i{self.bits} {lane}" for lane in range(self.count))
        return self.named(f"<{listed}>" if self.count > 1 else "0")

    def load(self, address: str) -> Lanes:
        return self.named(self.f.load(self.type, address))

    def store(self, address: str) -> None:
        self.f.store(self.type, self.name, address)

    def resized(self, bits: int) -> Lanes:
        other, how = replace(self, bits=bits), "sext" if bits > self.bits else "trunc"
        return (
            self
            if bits == self.bits
            else other.named(self.f(f"{how} {self.type} {self.name} to {other.type}"))
        )

    def lane(self, lane: int) -> str:
        """One of them, as an i64."""
        name = self.name if self.count == 1 else self.f(f"extractelement {self.type} {self.name}, i64 {lane}")
        return replace(self, count=1, name=name).resized(64).name

    def gathered(self, addresses: Sequence[str]) -> Lanes:
        """Each lane from an address of its own. The processor's gather instruction is no quicker."""
        if self.count == 1:
            return self.load(addresses[0])
        vector, element = "poison", f"i{self.bits}"
        for lane, address in enumerate(addresses):
            vector = self.f(
                f"insertelement {self.type} {vector}, {element} {self.f.load(element, address)}, i64 {lane}"
            )
        return self.named(vector)

    def _with(self, operation: str, other: Lanes | int) -> Lanes:
        return self.named(self.f(f"{operation} {self.type} {self.name}, {self.all(other).name}"))

    def _intrinsic(self, name: str, result: str, *others: tuple[str, str]) -> str:
        suffix = f"i{self.bits}" if self.count == 1 else f"v{self.count}i{self.bits}"
        return self.f.intrinsic(f"{name}.{suffix}", result, (self.type, self.name), *others)

    def __add__(self, other: Lanes | int) -> Lanes:
        return self._with("add", other)

    def __sub__(self, other: Lanes | int) -> Lanes:
        return self._with("sub", other)

    def __mul__(self, other: Lanes | int) -> Lanes:
        return self._with("mul", other)

    def __and__(self, other: Lanes | int) -> Lanes:
        return self._with("and", other)

    def __or__(self, other: Lanes | int) -> Lanes:
        return self._with("or", other)

    def __xor__(self, other: Lanes | int) -> Lanes:
        return self._with("xor", other)

    def __lshift__(self, other: Lanes | int) -> Lanes:
        return self._with("shl", other)

    def __rshift__(self, other: Lanes | int) -> Lanes:
        return self._with("ashr", other)

    def __lt__(self, other: Lanes | int) -> str:
        return self._with("icmp slt", other).name

    def __gt__(self, other: Lanes | int) -> str:
        return self._with("icmp sgt", other).name

    def equals(self, other: Lanes | int) -> str:
        return self._with("icmp eq", other).name

    def at_least(self, other: Lanes | int) -> Lanes:
        return self.named(self._intrinsic("smax", self.type, (self.type, self.all(other).name)))

    def at_most(self, other: Lanes | int) -> Lanes:
        return self.named(self._intrinsic("smin", self.type, (self.type, self.all(other).name)))

    def but(self, flags: str, other: Lanes | int) -> Lanes:
        """`other` in the lanes whose flags are up."""
        choices = f"{self.type} {self.all(other).name}, {self.type} {self.name}"
        return self.named(self.f(f"select {self._of('i1')} {flags}, {choices}, !unpredictable !0"))

    def counting(self, flags: str) -> Lanes:
        """One more in the lanes whose flags are up."""
        return self - self.named(self.f(f"sext {self._of('i1')} {flags} to {self.type}"))

    def shifted(self, left: Lanes) -> Lanes:
        """To the left or, where `left` is negative, to the right."""
        leftward = left.at_least(0)
        return (self << leftward) >> (leftward - left)

    def leading_one(self) -> Lanes:
        """The place of the highest bit that is set; 0 if none is."""
        return self.all(self.bits - 1) - self.named(
            self.at_least(1)._intrinsic("ctlz", self.type, ("i1", "true"))
        )

    def total(self) -> Lanes:
        """The sum of the lanes, in one."""
        name = self.name if self.count == 1 else self._intrinsic("vector.reduce.add", f"i{self.bits}")
        return replace(self, count=1, name=name)

    def times_float(self, factor: Lanes) -> Lanes:
        """The bits of each as a float64, times one whose bits are given."""
        f, floats = self.f, self._of("double")
        wide = replace(self, bits=64)
        scale = f(f"bitcast {wide.type} {wide.all(factor).name} to {floats}")
        product = f(f"fmul {floats} {f(f'sitofp {self.type} {self.name} to {floats}')}, {scale}")
        return wide.named(f(f"bitcast {floats} {product} to {wide.type}"))


class Variable:
    """Lanes that a loop or a branch changes."""

    def __init__(self, value: Lanes) -> None:
        self._like, self._address = value, value.f.variable(value.type, value.name)

    @property
    def value(self) -> Lanes:
        return self._like.load(self._address)

    @value.setter
    def value(self, value: Lanes) -> None:
        value.store(self._address)
