"""Float64 arithmetic on SIMD vectors, as LLVM IR. It has its own exp and log, since LLVM's are scalar."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence

from hwsim.jit.ir import Function

# The name of a vector in the IR, or a number for every lane.
Value = str | float

# ln 2 in two parts, the first with trailing zeros so that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Adding this rounds to a whole number, which then stands in the low bits of the sum.
ROUNDER = 1.5 * 2.0**52


def bits(number: float) -> int:
    return struct.unpack("<q", struct.pack("<d", number))[0]


class Vectors:
    """Each method appends instructions to a function, and gives the name of their result."""

    def __init__(self, function: Function) -> None:
        self.f = function
        self.lanes = function.lanes
        self.type = f"<{self.lanes} x double>"
        self.integers = function.type(64)

    def named(self, x: Value) -> str:
        return x if isinstance(x, str) else f"splat (double 0x{bits(x) % 2**64:016X})"

    def _binary(self, operation: str, a: Value, b: Value) -> str:
        return self.f(f"{operation} {self.type} {self.named(a)}, {self.named(b)}")

    def add(self, a: Value, b: Value) -> str:
        return self._binary("fadd", a, b)

    def subtract(self, a: Value, b: Value) -> str:
        return self._binary("fsub", a, b)

    def multiply(self, a: Value, b: Value) -> str:
        return self._binary("fmul", a, b)

    def divide(self, a: Value, b: Value) -> str:
        return self._binary("fdiv", a, b)

    def multiply_add(self, a: Value, b: Value, c: Value) -> str:
        operands = ((self.type, self.named(x)) for x in (a, b, c))
        return self.f.intrinsic(f"fmuladd.v{self.lanes}f64", self.type, *operands)

    def less(self, a: Value, b: Value) -> str:
        return self._binary("fcmp olt", a, b)

    def equal(self, a: Value, b: Value) -> str:
        return self._binary("fcmp oeq", a, b)

    def where(self, flags: str, a: Value, b: Value) -> str:
        return self.f(
            f"select {self.f.type(1)} {flags}, {self.type} {self.named(a)}, {self.type} {self.named(b)}"
        )

    def maximum(self, a: Value, b: Value) -> str:
        """A NaN in `b` is passed on, here and in `minimum`."""
        return self.where(self.less(b, a), a, b)

    def minimum(self, a: Value, b: Value) -> str:
        return self.where(self.less(a, b), a, b)

    def shuffle(self, a: str, b: str, places: Iterable[int]) -> str:
        """Lanes of `a` and `b` end to end. A place of −1 may hold anything."""
        return self.f.shuffle(self.type, a, b, (at if at >= 0 else lane for lane, at in enumerate(places)))

    def insert(self, vector: str, scalar: str, lane: int | str) -> str:
        return self.f(f"insertelement {self.type} {vector}, double {scalar}, i64 {lane}")

    def spread(self, scalar: str) -> str:
        return self.shuffle(self.insert("poison", scalar, 0), "poison", [0] * self.lanes)

    def first(self, vector: Value) -> str:
        return self.f(f"extractelement {self.type} {self.named(vector)}, i64 0")

    def exp(self, x: Value) -> str:
        """Within about a unit in the last place, as are `log` and `tanh`."""
        power, fraction = self._exp_parts(self.minimum(710.0, self.maximum(-746.0, x)))
        # Two factors, since one cannot reach both the subnormal numbers and infinity.
        half = self.subtract(self.multiply_add(power, 0.5, ROUNDER), ROUNDER)
        scale = self._two_to(half)
        return self.multiply(
            self.multiply_add(fraction, scale, scale), self._two_to(self.subtract(power, half))
        )

    def tanh(self, x: Value) -> str:
        power, fraction = self._exp_parts(self.minimum(80.0, self.maximum(-80.0, self.add(x, x))))
        scale = self._two_to(power)
        expm1 = self.multiply_add(fraction, scale, self.subtract(scale, 1.0))
        return self.divide(expm1, self.add(expm1, 2.0))

    def log(self, x: Value) -> str:
        subnormal = self.less(x, 2.0**-1022)
        raised = self.where(subnormal, self.multiply(x, 2.0**54), x)
        return self.where(
            self.less(x, math.inf), self.normal_log(raised, self.where(subnormal, 54.0, 0.0)), x
        )

    def normal_log(self, x: Value, halvings: Value = 0.0) -> str:
        """Of 0 or a normal number, after some halvings.

        x = m · 2^n with m within √2 of 1, and log m = 2 artanh((m − 1) / (m + 1)).
        """
        raw = self._as_integers(self.named(x))
        exponent = self._integer("lshr", self._integer("add", raw, bits(1.0) - bits(math.sqrt(0.5))), 52)
        shift = self._integer("shl", self._integer("sub", exponent, 1023), 52)
        m = self._as_floats(self.f(f"sub {self.integers} {raw}, {shift}"))
        biased = self._as_floats(self._integer("add", exponent, bits(ROUNDER)))
        power = self.subtract(biased, self.add(halvings, ROUNDER + 1023))
        s = self.divide(self.subtract(m, 1.0), self.add(m, 1.0))
        series = self._artanh_series(s, terms=10)
        result = self.multiply_add(
            power, LN2_HIGH, self.multiply_add(s, series, self.multiply(power, LN2_LOW))
        )
        return self.where(self.equal(x, 0.0), -math.inf, result)

    def log_add_exp(self, a: Value, b: Value) -> str:
        """The larger plus log(1 + r), with r at most 1; that needs only the series of `log`."""
        larger = self.maximum(a, b)
        gap = self.subtract(self.minimum(a, b), larger)
        power, fraction = self._exp_parts(self.maximum(gap, -700.0))  # also where both are −∞
        scale = self._two_to(power)
        ratio = self.where(self.less(-700.0, gap), self.multiply_add(fraction, scale, scale), 0.0)
        s = self.divide(ratio, self.add(ratio, 2.0))
        return self.multiply_add(s, self._artanh_series(s, terms=16), larger)

    def _artanh_series(self, s: Value, terms: int) -> Value:
        """2 artanh(s) / s."""
        return self._polynomial(self.multiply(s, s), [2 / (2 * k + 1) for k in range(terms)])

    def _exp_parts(self, x: Value) -> tuple[str, str]:
        """A whole n and a small f with e^x = 2^n · (1 + f)."""
        power = self.subtract(self.multiply_add(x, 1 / math.log(2), ROUNDER), ROUNDER)
        rest = self.multiply_add(power, -LN2_LOW, self.multiply_add(power, -LN2_HIGH, x))
        return power, self.multiply(
            rest, self._polynomial(rest, [1 / math.factorial(k) for k in range(1, 14)])
        )

    def _polynomial(self, x: Value, coefficients: Sequence[Value]) -> Value:
        """Estrin's scheme, whose chain of dependent steps is far shorter than Horner's."""
        if len(coefficients) == 1:
            return coefficients[0]
        pairs = [coefficients[k : k + 2] for k in range(0, len(coefficients), 2)]
        merged = [self.multiply_add(pair[1], x, pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
        return self._polynomial(self.multiply(x, x), merged)

    def _two_to(self, power: Value) -> str:
        return self._as_floats(self._integer("shl", self._as_integers(self.add(power, ROUNDER + 1023)), 52))

    def _integer(self, operation: str, x: str, number: int) -> str:
        return self.f(f"{operation} {self.integers} {x}, {self.f.constant(number, 64)}")

    def _as_integers(self, x: str) -> str:
        return self.f(f"bitcast {self.type} {x} to {self.integers}")

    def _as_floats(self, x: str) -> str:
        return self.f(f"bitcast {self.integers} {x} to {self.type}")
