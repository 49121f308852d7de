"""The quantised constants behind each unit's arithmetic: its tables, shifts and factors.

The integer model and the RTL both read these, and each does the arithmetic in its own code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from hwsim.fixed.formats import Format
from hwsim.fixed.lower import Ratio, lowered
from hwsim.netlist import Activation, Delay, Input, LogSum, Lookup, Max, Product, Sum, Unit
from hwsim.netlist.wire import Floats, Ints
from hwsim.reference.spec import FUNCTIONS

GUARD_BITS = 2  # that a table carries beyond its result
MOST_MANTISSA_BITS = 20  # 256 segments are good for no more
LN2 = math.log(2)


@dataclass(frozen=True)
class Curve:
    """A function in straight segments of 2^`shift` input codes each.

    With u = clamp(x, start, stop) − start and i = u >> shift, it is
    `base[i] + (slope[i] * (u − (i << shift)) >> shift)`.
    """

    start: int
    stop: int
    shift: int
    base: Ints
    slope: Ints


@dataclass(frozen=True)
class Recipe:
    """`fraction` is that of the unit's exact result, before it is rounded to its signal's format.

    Below, p is the place of a number's leading one, and m its next `mantissa` bits. The exact result of
    - sigmoid and tanh is curve(x);
    - LogSum is (max << GUARD_BITS) + curve(max − min);
    - log is curve(m) + (p − x's fraction) · `factor`;
    - Ratio is curve(m) · floor(x · 2^(`mantissa` − p)), with p and m from the whole;
    - exp is (curve(f) << `lift`) >> (`top` − n), where clamp(x, `low`, `high`) · `factor` >> `drop`
      has the whole part n and the `mantissa` bits f.
    """

    fraction: int
    curve: Curve | None = None
    mantissa: int = 0
    factor: int = 0
    low: int = 0
    high: int = 0
    drop: int = 0
    top: int = 0
    lift: int = 0


def recipe(unit: Unit, operands: Sequence[Format], constants: Sequence[Format], result: Format) -> Recipe:
    """The recipe of a lowered unit, from the formats of its wires, its parameters and its signal."""
    match unit := lowered(unit):
        case Input():
            return Recipe(result.fraction)
        case Lookup():
            return Recipe([*operands, *constants][1].fraction)
        case Sum():
            return Recipe(
                operands[0].fraction + constants[0].fraction if len(unit.x) else constants[1].fraction
            )
        case Product():
            return Recipe(operands[0].fraction + operands[1].fraction)
        case Ratio():
            bits = max(result.fraction, 0) + GUARD_BITS
            inverse = min(bits, MOST_MANTISSA_BITS)
            return Recipe(bits + inverse, _octave(lambda m: 1 / (1 + m), 2.0, bits, inverse), bits)
        case LogSum():
            x = operands[0]
            fraction = x.fraction + GUARD_BITS
            stop = math.ceil((max(fraction, 0) + 1) * LN2 / x.step)  # where the correction rounds to 0
            segments = 8192 if unit.fine and x.fraction > 20 else 512
            return Recipe(
                fraction, _fit(lambda d: np.log1p(np.exp(-d)), 0.25, 0, stop, x.fraction, fraction, segments)
            )
        case Activation():
            return _activation(unit, operands[0], result)
        case Max() | Delay():
            return Recipe(operands[0].fraction)
    assert_never(unit)


def _activation(unit: Activation, x: Format, result: Format) -> Recipe:
    fraction = max(result.fraction, 0) + GUARD_BITS
    match unit.function:
        case "sigmoid" | "tanh":
            flat, bend = (fraction * LN2, 0.1) if unit.function == "sigmoid" else (fraction * LN2 / 2, 0.8)
            edge = math.ceil(flat / x.step)
            start, stop = max(-edge, x.low), min(edge, x.high)
            squash = FUNCTIONS[unit.function], bend, start, stop
            return Recipe(fraction, _fit(*squash, x.fraction, fraction, 1024, centred=unit.fine))
        case "log":  # five more bits, because the error of ln 2 is multiplied by the exponent
            bits = min(fraction, MOST_MANTISSA_BITS)
            return Recipe(
                fraction + 5,
                _octave(np.log1p, 1.0, bits, fraction + 5),
                bits,
                round(LN2 * 2 ** (fraction + 5)),
            )
        case "exp":
            bits = min(result.bits + GUARD_BITS, MOST_MANTISSA_BITS)
            low = math.floor(-fraction * LN2 / x.step)  # rounds to 0 from here down
            high = max(low, min(x.high, math.ceil((result.bits - result.fraction + 1) * LN2 / x.step)))
            precision = max(bits + 5, bits - x.fraction)
            factor, drop = round(2**precision / LN2), precision + x.fraction - bits
            top = (high * factor) >> (drop + bits)
            lift = max(0, fraction + top - bits)
            curve = _octave(np.exp2, 1.0, bits, bits)
            return Recipe(bits + lift - top, curve, bits, factor, low, high, drop, top, lift)
        case "square" | "step" | "ramp":
            return Recipe({"square": 2 * x.fraction, "step": 0, "ramp": x.fraction}[unit.function])
    assert_never(unit.function)


def _octave(function: Callable[[Floats], Floats], bend: float, bits: int, fraction: int) -> Curve:
    """A curve over a mantissa: `bits` bits that stand for 0 up to 1."""
    return _fit(function, bend, 0, (1 << bits) - 1, bits, fraction, 256, min(bits, fraction))


def _fit(
    function: Callable[[Floats], Floats],
    bend: float,
    start: int,
    stop: int,
    x_fraction: int,
    fraction: int,
    most_segments: int,
    accuracy: int | None = None,
    centred: bool = False,
) -> Curve:
    """Chords short enough that, with a second derivative up to `bend`, they err by 2^−`accuracy`."""
    width = math.sqrt(8 * 2.0 ** -(fraction if accuracy is None else accuracy) / bend)
    shift = max(0, math.floor(math.log2(width)) + x_fraction, ((stop - start) // most_segments).bit_length())
    shift = min(shift, (stop - start).bit_length())
    knots = start + (np.arange(((stop - start) >> shift) + 2) << shift)
    at, step = np.ldexp(knots.astype(np.float64), -x_fraction), 2.0 ** (shift - x_fraction)
    exact = function(at)
    if (
        centred and shift and step > width
    ):  # chords that are too long err to one side, which adds up in a loop
        exact -= (function(at - step) - 2 * exact + function(at + step)) / 12
    values = np.rint(np.ldexp(exact, fraction)).astype(np.int64)
    return Curve(start, stop, shift, values[:-1], np.diff(values))
