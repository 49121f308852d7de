"""Fixed-point number formats, and the conversion of real numbers to and from their codes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats, Ints
from hwsim.options import refusing_unknown

Rounding = Literal["nearest", "even", "floor"]  # `nearest` takes a tie upward
ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)
MOST_BITS = 62  # of any signal or intermediate value, so that the integer model is exact in int64

# How arrays of codes hold −∞, whatever the format. Ports and stored tables use `Format.bottom`.
IMPOSSIBLE = int(np.iinfo(np.int64).min)


@refusing_unknown
@dataclass(frozen=True)
class Format:
    """`bits` in all, `fraction` of them after the point; two's complement if `signed`.

    If `infinite`, the lowest code means −∞ and finite values stop above it. An index stops at
    `levels` − 1. A result is rounded by `rounding` and then saturated; nothing ever wraps.
    """

    bits: int
    fraction: int = 0
    signed: bool = False
    infinite: bool = False
    rounding: Rounding = "nearest"
    levels: int = 0

    def __post_init__(self) -> None:
        if not 1 + self.infinite <= self.bits <= MOST_BITS:
            raise InputError(
                f"the format {self} has {self.bits} bits, and must have {1 + self.infinite} to {MOST_BITS}"
            )
        if abs(self.fraction) > 256 or not 0 <= self.levels <= 1 << self.bits:
            raise InputError(
                f"no format of {self.bits} bits has {self.fraction} after the point and {self.levels} levels"
            )
        if self.infinite and not self.signed:
            raise InputError("a format with a code for −∞ must be signed")
        if self.rounding not in ROUNDINGS:
            raise InputError(f"rounding must be one of {', '.join(ROUNDINGS)}, not {self.rounding!r}")

    def __str__(self) -> str:
        text = f"{'s' if self.signed else 'u'}{self.bits - self.fraction}.{self.fraction}"
        return (
            text
            + (" -inf" if self.infinite else "")
            + ("" if self.rounding == "nearest" else f" {self.rounding}")
        )

    @property
    def bottom(self) -> int:
        """The lowest code."""
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def low(self) -> int:
        """The lowest finite code."""
        return self.bottom + self.infinite

    @property
    def high(self) -> int:
        """The highest code."""
        return self.levels - 1 if self.levels else (1 << (self.bits - self.signed)) - 1

    @property
    def step(self) -> float:
        """The value of the lowest bit."""
        return math.ldexp(1.0, -self.fraction)

    @classmethod
    def parse(cls, text: str) -> Format:
        """A format as `str` writes it, such as `u1.9`, or `s8.2 -inf floor`."""
        found = re.fullmatch(r"([us])(-?\d+)\.(-?\d+)([ ,]*-inf)?(?:[ ,]+(\w+))?", text.strip().lower())
        if not found:
            raise InputError(
                f"{text!r} is not a format; write u or s, the bits before and after the point, "
                "and any -inf or rounding: 's8.2 -inf floor'"
            )
        sign, whole, fraction, infinite, rounding = found.groups()
        mode = cast(Rounding, rounding or "nearest")
        return cls(int(whole) + int(fraction), int(fraction), sign == "s", bool(infinite), mode)

    @classmethod
    def index(cls, levels: int) -> Format:
        return cls(max(1, (levels - 1).bit_length()), levels=levels)

    @classmethod
    def holding(cls, low: int, high: int, fraction: int, infinite: bool = False) -> Format:
        """The narrowest format whose finite codes reach from `low` to `high`."""
        low = min(low - 1, -2) if infinite else low
        signed = low < 0
        bits = max(max(high, 0).bit_length(), (~low).bit_length() if signed else 0) + signed
        return cls(max(bits, 1), fraction, signed, infinite)

    @classmethod
    def common(cls, formats: Iterable[Format]) -> Format:
        """The narrowest format that holds every value of these, exactly."""
        distinct = set(formats)
        if len(distinct) <= 1:
            return distinct.pop() if distinct else cls(1)
        fraction = max(f.fraction for f in distinct)
        low = min(f.low << (fraction - f.fraction) for f in distinct)
        high = max(f.high << (fraction - f.fraction) for f in distinct)
        return cls.holding(low, high, fraction, any(f.infinite for f in distinct))

    def rounded(self, values: ArrayLike) -> Floats:
        """Real numbers in steps of this format, rounded but not yet saturated."""
        steps = np.ldexp(np.asarray(values, dtype=np.float64), self.fraction)
        if self.rounding == "even":
            return np.rint(steps)
        whole = np.floor(steps)
        with np.errstate(invalid="ignore"):
            return whole + (steps - whole >= 0.5) if self.rounding == "nearest" else whole

    def encode(self, values: ArrayLike) -> Ints:
        """The codes of real numbers. Without a code for it, −∞ becomes the lowest value."""
        whole = np.clip(self.rounded(values), -(2.0**MOST_BITS), 2.0**MOST_BITS).astype(np.int64)
        codes = np.clip(whole, self.low, self.high)
        return np.where(np.asarray(values) == -np.inf, IMPOSSIBLE, codes) if self.infinite else codes

    def decode(self, codes: Ints) -> Floats:
        """The real numbers that codes stand for."""
        values = np.multiply(codes, self.step, dtype=np.float64)
        return np.where(codes == IMPOSSIBLE, -np.inf, values) if self.infinite else values

    def to_port(self, codes: Ints) -> Ints:
        """Codes as a port or a stored table holds them."""
        return np.maximum(codes, self.bottom) if self.infinite else codes

    def from_port(self, codes: Ints) -> Ints:
        return np.where(codes == self.bottom, IMPOSSIBLE, codes) if self.infinite else codes
