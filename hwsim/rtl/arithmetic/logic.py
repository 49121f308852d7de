"""Integer logic that knows its own range, so that every adder is exactly as wide as it must be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory

from hwsim.rtl.arithmetic.blocks import BLOCK_BITS

T = TypeVar("T")
GATE_ADDER_BITS = 3  # up to here an adder is plain gates, which synthesis can merge with the logic around it
SMALL_MEMORY_WORDS = 16  # up to here a table is not worth a block RAM


@dataclass(frozen=True, eq=False)
class Number:
    """An integer from `low` to `high`. If it can be −∞, `neg_inf` says when, and `value` is then arbitrary.

    A separate bit for −∞ costs an OR gate per adder, where a reserved code would cost two comparators
    and a multiplexer. Only ports and stored tables use the code.
    """

    value: Value
    low: int
    high: int
    neg_inf: Value | None = None
    zeros: int = 0  # low bits that are known to be 0

    @property
    def shape(self) -> Shape:
        return shape_of(self.low, self.high)

    @property
    def finite(self) -> Value:
        return Const(1) if self.neg_inf is None else ~self.neg_inf

    def unless_neg_inf(self, bit: Value) -> Value:
        """A test of `value`, made false where that means nothing."""
        return bit if self.neg_inf is None else bit & ~self.neg_inf

    def within(self, low: int, high: int) -> Number:
        """The same number, known to lie in this range, and so without the bits that it cannot use."""
        low, high = (min(max(x, self.low), self.high) for x in (low, high))
        return number(self.value, low, high, self.neg_inf)

    def shifted(self, left: int) -> Number:
        """Times 2^`left`, rounded down."""
        if left < 0:
            moved = number(self.value.shift_right(-left), self.low >> -left, self.high >> -left, self.neg_inf)
        else:
            value = self.value.shift_left(left) if left else self.value
            moved = number(value, self.low << left, self.high << left, self.neg_inf)
        return replace(moved, zeros=max(moved.zeros, self.zeros + left))

    def low_bits(self, count: int) -> Number:
        """The remainder modulo 2^`count`, of a number that is not negative."""
        return number(self.value[:count], 0, min(self.high, (1 << count) - 1))


def shape_of(low: int, high: int) -> Shape:
    signed = low < 0
    return Shape(max(max(high, 0).bit_length(), (~low).bit_length() if signed else 0) + signed or 1, signed)


def number(value: Value, low: int, high: int, neg_inf: Value | None = None) -> Number:
    """A value whose bits, as many as the range needs, are a number in that range."""
    shape = shape_of(low, high)
    if low == high:
        return Number(Const(low, shape), low, high, neg_inf, max(0, (low & -low).bit_length() - 1))
    if len(value) >= shape.width and value.shape() != shape:
        value = value[: shape.width].as_signed() if shape.signed else value[: shape.width]
    return Number(value, low, high, neg_inf)


def _extended(value: Value, width: int) -> Value:
    """The low bits of a value, repeating its sign if it is shorter."""
    pad = value[-1] if value.shape().signed else Const(0, 1)
    return value[:width] if len(value) >= width else Cat(value, pad.replicate(width - len(value)))


def constant(code: int) -> Number:
    return number(Const(code), code, code)


def hull(numbers: Iterable[Number]) -> tuple[int, int, bool]:
    """The range that holds them all, and whether any can be −∞."""
    found = list(numbers)
    return min(x.low for x in found), max(x.high for x in found), any(x.neg_inf is not None for x in found)


def product_range(a: Number, b: Number) -> tuple[int, int]:
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def variable(name: str, low: int, high: int, infinite: bool, start: Number | None = None) -> Number:
    """A number that is yet to be driven, and powers up as the constant `start`. It has no reset."""
    at_first = start is not None and start.neg_inf is not None
    neg_inf = Signal(name=name and f"{name}_dead", init=at_first, reset_less=True) if infinite else None
    if low == high:
        return replace(constant(low), neg_inf=neg_inf)
    value = Signal(shape_of(low, high), name=name, init=start.low if start else 0, reset_less=True)
    return Number(value, low, high, neg_inf)


def tree(combine: Callable[[T, T], T], items: Sequence[T]) -> T:
    """Neighbours combined in pairs until one is left, so that earlier items stay on the left."""
    while len(items) > 1:
        items = [*map(combine, items[::2], items[1::2]), *items[len(items) & ~1 :]]
    return items[0]


class Logic:
    """Adds logic to one module. Each result gets a signal of its own, which keeps expressions shallow."""

    def __init__(self, module: Module | None = None) -> None:
        self.m = module or Module()

    def child(self, name: str) -> Logic:
        self.m.submodules[name] = module = Module()
        return Logic(module)

    def net(self, value: Value, name: str = "", shape: Shape | None = None) -> Signal:
        signal = Signal(shape or value.shape(), name=name)
        self.m.d.comb += signal.eq(value)
        return signal

    def wire(self, value: Value, low: int, high: int, neg_inf: Value | None = None) -> Number:
        if low == high:
            return number(value, low, high, neg_inf)
        return Number(self.net(value, shape=shape_of(low, high)), low, high, neg_inf)

    def flop(self, value: Value, name: str = "", enable: Value | None = None) -> Signal:
        """A control bit, one clock later. Reset clears it."""
        signal = Signal(name=name)
        self.update(signal, value, enable)
        return signal

    def update(self, register: Signal, value: Value | int, enable: Value | None = None) -> None:
        """Clock a value in. Synthesis makes the enable the flip-flops' own, or a gate on their clock."""
        self.m.d.sync += register.eq(value if enable is None else Mux(enable, value, register))

    def drive(self, target: Number, x: Number, enable: Value | None = None, domain: str = "sync") -> Number:
        """Drive a `variable`."""
        neg_inf = Const(0) if x.neg_inf is None else x.neg_inf
        for signal, value in [(target.value, x.value), (target.neg_inf, neg_inf)]:
            if isinstance(signal, Signal):
                self.m.d[domain] += signal.eq(value if enable is None else Mux(enable, value, signal))
        return target

    def register(self, x: Number, name: str = "", enable: Value | None = None) -> Number:
        return self.drive(variable(name, *hull([x])), x, enable)

    def named(self, x: Number, name: str) -> Number:
        return self.drive(variable(name, *hull([x])), x, domain="comb")

    def any(self, bits: Iterable[Value | None]) -> Value | None:
        """The OR of those that exist, if any do."""
        found = list({id(bit): bit for bit in bits if bit is not None}.values())
        if len(found) < 2:
            return found[0] if found else None
        return self.net(found[0] | found[1] if len(found) == 2 else Cat(found).any())

    def add(self, a: Number, b: Number) -> Number:
        if a.low == a.high == 0 or (a.zeros > b.zeros and not b.low == b.high == 0):
            a, b = b, a
        return self._adder(a, b, subtract=False)

    def subtract(self, a: Number, b: Number) -> Number:
        return self._adder(a, b, subtract=True)

    def _adder(self, a: Number, b: Number, subtract: bool) -> Number:
        neg_inf = self.any([a.neg_inf, b.neg_inf])
        low, high = (a.low - b.high, a.high - b.low) if subtract else (a.low + b.low, a.high + b.high)
        if b.low == b.high == 0:
            return replace(a, neg_inf=neg_inf)
        if b.zeros and low != high:  # the low bits of `a` pass by the adder
            tops = [replace(x.shifted(-b.zeros), neg_inf=None, zeros=0) for x in (a, b)]
            upper = self._adder(tops[0], tops[1], subtract)
            bits = Cat(_extended(a.value, b.zeros), upper.value)
            whole = self.wire(bits.as_signed() if upper.value.shape().signed else bits, low, high, neg_inf)
            return replace(whole, zeros=min(a.zeros, b.zeros))
        width = shape_of(low, high).width
        if width > GATE_ADDER_BITS:
            return self.wire(a.value - b.value if subtract else a.value + b.value, low, high, neg_inf)
        carry, sums = Const(subtract), []
        for x, y in zip(_extended(a.value, width), _extended(b.value, width), strict=True):
            y = ~y if subtract else y
            sums.append(x ^ y ^ carry)
            carry = self.net(x & y | (x ^ y) & carry)
        return self.wire(Cat(sums), low, high, neg_inf)

    def multiply(self, a: Number, b: Number) -> Number:
        neg_inf = self.any([a.neg_inf, b.neg_inf])
        if b.low == b.high > 0 and b.low.bit_count() == 1:
            return replace(a.shifted(b.low.bit_length() - 1), neg_inf=neg_inf)
        return self.wire(a.value * b.value, *product_range(a, b), neg_inf)

    def mux(self, select: Value, a: Number, b: Number) -> Number:
        """`a` if `select`, else `b`."""
        low, high, infinite = hull([a, b])
        bits = (Const(0) if x.neg_inf is None else x.neg_inf for x in (a, b))
        neg_inf = self.net(Mux(select, *bits)) if infinite else None
        return self.wire(Mux(select, a.value, b.value), low, high, neg_inf)

    def choose(self, index: Number, options: Sequence[Number]) -> Number:
        """`options[index]`, as a tree of multiplexers."""
        level = list(options[: index.high + 1])
        for bit in index.value:
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [self.mux(bit, odd, even) for even, odd in pairs] + level[len(level) & ~1 :]
        return level[0]

    def select(self, options: Sequence[tuple[Value, Value]]) -> tuple[Value, Value]:
        """Of pairs of a bit and a value, with at most one bit high: whether one is, and its value."""
        return tree(lambda a, b: (self.net(a[0] | b[0]), self.net(Mux(b[0], b[1], a[1]))), options)

    def clamp(self, x: Number, low: int, high: int) -> tuple[Number, Value | None, Value | None]:
        """`x` held within a range, and whether it was below it, or above; None where it cannot be."""
        if x.low < low and low % 4 == 1 and x.high > low:
            # One step above a round limit, as beside the code for −∞: only the lowest bit differs.
            held, _, above = self.clamp(x, low - 1, high)
            lowest = self.net(held.value == low - 1)
            return self.wire(held.value | lowest, low, held.high, x.neg_inf), lowest, above
        below = self.net(self.under(x, low)) if x.low < low else None
        above = self.net(~self.under(x, high + 1)) if x.high > high else None
        if below is None and above is None:
            return x, None, None
        value = x.value if below is None else Mux(below, low, x.value)
        value = value if above is None else Mux(above, high, value)
        least, most = (min(max(end, low), high) for end in (x.low, x.high))
        return self.wire(value, least, most, x.neg_inf), below, above

    def under(self, x: Number, bound: int) -> Value:
        """x < bound. A format's limits are powers of two, where the top bits decide."""
        zeros = constant(bound).zeros if bound else x.shape.width - x.shape.signed
        return x.shifted(-zeros).value < bound >> zeros

    def memory(
        self, shape: Shape, contents: Sequence[int], small: bool | None = None, name: str = ""
    ) -> Memory:
        # No design uses a word in the cycle that writes it, so synthesis need not add a bypass.
        padded = [*contents, *contents[:1]] if len(contents) == 1 else contents
        attributes: dict[str, int | str] = {"no_rw_check": 1}
        if len(contents) <= SMALL_MEMORY_WORDS if small is None else small:
            attributes["ram_style"] = "logic"
        memory = Memory(shape=shape, depth=len(padded), init=padded, attrs=attributes)
        if name:
            self.m.submodules[name] = memory
        else:
            self.m.submodules += memory
        return memory

    def read(self, memory: Memory, address: Value, strobe: Value | None = None) -> Value:
        """The word at once; or from the cycle after a `strobe` until the next."""
        port = memory.read_port(domain="comb" if strobe is None else "sync")
        self.m.d.comb += [port.addr.eq(address), *([] if strobe is None else [port.en.eq(strobe)])]
        return port.data

    def write(self, memory: Memory, address: Value, data: Value, enable: Value) -> None:
        port = memory.write_port()
        self.m.d.comb += [port.addr.eq(address), port.data.eq(data), port.en.eq(enable)]

    def rom(self, contents: Sequence[int], index: Number, strobe: Value | None = None) -> Number:
        """`contents[index]`: at once, or from the cycle after a `strobe` until the next."""
        contents = contents[: index.high + 1]
        low, high = min(contents[index.low :]), max(contents[index.low :])
        if low == high:
            return constant(low)
        contents = [low] * index.low + list(contents[index.low :])
        if len(contents) <= 4:
            found = self.choose(index, [constant(code) for code in contents])
            return found if strobe is None else self.register(found, enable=strobe)
        width = (high - low).bit_length()
        if strobe is not None and len(contents) * width > BLOCK_BITS and width < shape_of(low, high).width:
            # One adder is cheaper than another bit in every word.
            return self.add(self.rom([code - low for code in contents], index, strobe), constant(low))
        return Number(self.read(self.memory(shape_of(low, high), contents), index.value, strobe), low, high)
