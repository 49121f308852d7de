"""What each kind of unit does to one element, as logic. Both architectures are built from these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import assert_never

from amaranth.hdl import Cat, Const, Mux, Value

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import Format
from hwsim.fixed.lower import Elementwise, Ratio
from hwsim.fixed.recipes import GUARD_BITS, Curve
from hwsim.netlist import Activation, Kind, Product, Unit
from hwsim.netlist.units import Function
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.logic import GATE_ADDER_BITS, Logic, Number, constant, number


class Arithmetic:
    """The arithmetic of one unit, built into one module."""

    def __init__(self, logic: Logic, datapath: Datapath, unit: Unit) -> None:
        self.logic, self.datapath, self.unit = logic, datapath, unit
        self.recipe, self.format = datapath.recipes[unit.name], datapath.formats[unit.name]
        self._inverse = cache(self._invert)  # the elements of a group share one

    def elementwise(self, unit: Elementwise, operands: Sequence[Number]) -> Number:
        """The exact result of a unit that works on each element alone."""
        match unit:
            case Product():
                return self.logic.multiply(*operands)
            case Ratio():
                return self._ratio(*operands)
            case Activation():
                return self._activation(unit.function, *operands)
        assert_never(unit)

    def beats(self, challenger: Number, holder: Number, invert_holder: bool = False) -> Value:
        """Whether the later of two values is the larger: a tie stays with the earlier.

        A carry chain needs one side inverted. A value that is in several contests should be the
        inverted side in all or in none, so that it is only ever made in one polarity.
        """
        if challenger.shape.width <= GATE_ADDER_BITS >= holder.shape.width:
            larger = challenger.value > holder.value
        elif invert_holder:
            larger = ~self.logic.net(challenger.value + ~_signed(holder.value))[-1]
        else:
            larger = self.logic.net(holder.value - challenger.value)[-1]
        larger = larger if holder.neg_inf is None else larger | holder.neg_inf
        return self.logic.net(challenger.unless_neg_inf(larger))

    def larger(self, wins: Value, challenger: Number, holder: Number) -> Number:
        """The value that `beats` picked."""
        picked = self.logic.mux(wins, replace(challenger, neg_inf=None), replace(holder, neg_inf=None))
        certain = [x.low for x in (challenger, holder) if x.neg_inf is None]
        if certain:
            return picked.within(max(certain), picked.high)
        return replace(picked, neg_inf=self.logic.net(challenger.neg_inf & holder.neg_inf))  # type: ignore[operator]

    def logsum(self, a: Number, b: Number | None = None) -> Number:
        """The exact result of a LogSum of one or two."""
        if b is None:
            return a.shifted(GUARD_BITS)
        logic, wins = self.logic, self.beats(b, a)
        gap = logic.subtract(b, a)
        distance = logic.wire(abs(gap.value), 0, max(gap.high, -gap.low))
        correction = self._curve(distance)
        if gap.neg_inf is not None:
            correction = logic.mux(gap.neg_inf, constant(0), correction)
        return logic.add(self.larger(wins, b, a).shifted(GUARD_BITS), correction)

    def delayed(
        self, held: Number, initial: Number, first: Value, elements: slice | Ints
    ) -> tuple[Number, Value | None]:
        """A Delay's result, from the last frame's input, and whether it overflowed."""
        result, overflow = self.finish(held, elements)
        return self.logic.mux(first, initial, result), None if overflow is None else overflow & ~first

    def exact_range(self, elements: slice | Ints) -> tuple[int, int]:
        """The proven range of these elements' exact results, in the recipe's own steps."""
        low, high = self.datapath.code_range(self.unit.name, elements, saturated=False)
        shift = self.recipe.fraction - self.format.fraction
        return (low << shift, high << shift) if shift >= 0 else (low >> -shift, high >> -shift)

    def finish(self, exact: Number, elements: slice | Ints) -> tuple[Number, Value | None]:
        """An exact result rounded and saturated to the unit's format, and whether it overflowed."""
        logic, form = self.logic, self.format
        rounded = self._round(exact).within(
            *self.datapath.code_range(self.unit.name, elements, saturated=False)
        )
        if not self.datapath.bounds[1][self.unit.name].dead[elements].any():
            rounded = replace(rounded, neg_inf=None)
        result, below, above = logic.clamp(rounded, form.low, form.high)
        below, above = (x if x is None else result.unless_neg_inf(x) for x in (below, above))
        if result.neg_inf is not None and not form.infinite:
            below = logic.any([below, result.neg_inf])
            result = logic.mux(result.neg_inf, constant(form.low), replace(result, neg_inf=None))
        floor_is_routine = self.unit.signals[0].kind is Kind.LOG
        if self.datapath.limited(self.unit):
            if not floor_is_routine:
                return result, None
            result = replace(result, neg_inf=logic.any([below, result.neg_inf]))
        return result, above if floor_is_routine else logic.any([below, above])

    def is_something(self, x: Number) -> Value:
        """Whether a sum or a maximum leaves any state possible."""
        return x.finite if self.unit.signals[0].kind.is_log else x.value.bool()

    def _round(self, x: Number) -> Number:
        drop = self.recipe.fraction - self.format.fraction
        if drop <= 0 or self.format.rounding == "floor":
            return x.shifted(-drop)
        halves = x.shifted(1 - drop)
        up = halves.value[0]
        if self.format.rounding == "even":  # an exact half goes up only from an odd number
            up = up & (x.shifted(-drop).value[0] | x.value[: drop - 1].any())
        return self.logic.add(x.shifted(-drop), Number(up, 0, 1))

    def _activation(self, function: Function, x: Number) -> Number:
        logic = self.logic
        match function:
            case "square":
                return logic.multiply(x, x).within(0, max(x.high, -x.low) ** 2)
            case "step":
                return logic.wire(x.unless_neg_inf(x.value > 0), 0, 1)
            case "ramp":
                return logic.wire(
                    Mux(x.unless_neg_inf(x.value >= 0 if x.low < 0 else Const(1)), x.value, 0),
                    0,
                    max(x.high, 0),
                )
            case "log":
                return self._log(x)
            case "exp":
                return self._exp(x)
            case "sigmoid" | "tanh":
                return self._curve(x)
        assert_never(function)

    def _curve(self, x: Number) -> Number:
        logic, curve = self.logic, self.recipe.curve
        assert isinstance(curve, Curve)
        offset = logic.subtract(logic.clamp(x, curve.start, curve.stop)[0], constant(curve.start))
        segment = offset.shifted(-curve.shift)
        base = logic.rom(curve.base.tolist(), segment)
        if not curve.shift:
            return base
        rise = logic.multiply(logic.rom(curve.slope.tolist(), segment), offset.low_bits(curve.shift))
        knots = [*curve.base.tolist(), int(curve.base[-1] + curve.slope[-1])]
        return logic.add(base, rise.shifted(-curve.shift)).within(min(knots), max(knots))

    def _justify(self, x: Number) -> tuple[Number, Number]:
        """How many zeros lead `x`, and the recipe's number of mantissa bits after its leading one."""
        width, value, zeros = x.shape.width, self.logic.net(x.value, shape=x.shape), []
        for bit in reversed(range((width - 1).bit_length())):
            zeros.append(self.logic.net(value[-(1 << bit) :] == 0))
            value = self.logic.net(Mux(zeros[-1], value.shift_left(1 << bit), value), shape=x.shape)
        count = Number(self.logic.net(Cat(*reversed(zeros), 0)), 0, (1 << len(zeros)) - 1)
        after = number(value[:-1], 0, (1 << (width - 1)) - 1)
        return count, after.shifted(self.recipe.mantissa - width + 1)

    def _log(self, x: Number) -> Number:
        logic = self.logic
        zeros, mantissa = self._justify(x)
        top = x.shape.width - 1 - self.datapath.operand(self.unit.wires["x"]).fraction
        octaves = logic.multiply(logic.subtract(constant(top), zeros), constant(self.recipe.factor))
        return replace(logic.add(self._curve(mantissa), octaves), neg_inf=logic.net(x.value == 0))

    def _invert(self, whole: Number) -> tuple[Number, Number]:
        zeros, mantissa = self._justify(whole)
        return zeros, self._curve(mantissa)

    def _ratio(self, x: Number, whole: Number) -> Number:
        zeros, inverse = self._inverse(whole)
        width = whole.shape.width  # a part is no larger than its whole, so no bit of it is shifted out
        scaled = self.logic.wire(x.value << zeros.value[: (width - 1).bit_length()], 0, (1 << width) - 1)
        return self.logic.multiply(scaled.shifted(self.recipe.mantissa - width + 1), inverse)

    def _exp(self, x: Number) -> Number:
        logic, how = self.logic, self.recipe
        held = logic.clamp(replace(x, neg_inf=None), how.low, how.high)[0]
        power = logic.multiply(held, constant(how.factor)).shifted(-how.drop)
        whole = power.shifted(-how.mantissa)
        part = logic.subtract(power, whole.shifted(how.mantissa)).within(0, (1 << how.mantissa) - 1)
        y, down = self._curve(part).shifted(how.lift), logic.subtract(constant(how.top), whole)
        shifted = y.value >> down.value
        return logic.wire(shifted if x.neg_inf is None else Mux(x.neg_inf, 0, shifted), 0, y.high >> down.low)


def _signed(value: Value) -> Value:
    return value if value.shape().signed else Cat(value, 0).as_signed()


def from_code(logic: Logic, bits: Value, form: Format) -> Number:
    """The number that a port or a stored word holds."""
    value = bits[: form.bits].as_signed() if form.signed else bits[: form.bits]
    neg_inf = logic.net(value == form.bottom) if form.infinite else None
    return Number(value, form.low, (1 << (form.bits - form.signed)) - 1, neg_inf)


def to_code(x: Number, form: Format) -> Value:
    return x.value if x.neg_inf is None else Mux(x.neg_inf, Const(form.bottom), x.value)
