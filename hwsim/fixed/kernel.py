"""The integer model's arithmetic: a kernel for each operation, to which wiring and formats are only data.

SIMD lanes hold either one element of several sequences or, for a single sequence, a tile of neighbouring
elements. Each result comes from a few operands, its `depth`, whose registers a table lists.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from hwsim.fixed import machine
from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.fixed.machine import Body
from hwsim.fixed.recipes import GUARD_BITS
from hwsim.jit.integers import Lanes, Variable, gathered

# In place of a tile's second register, these say that all follow from its first.
CONSECUTIVE, REPEATED = -1, -2


class Kernel(NamedTuple):
    """One operation, without the parts that a unit has no use for. A `depth` of 0 comes from a table.

    If `scaled`, each operand has a factor: its weight in a sum, and elsewhere the left shift that aligns it.
    `neg_inf` says that an operand or the result can be −∞.
    """

    operation: str
    abreast: int
    tile: int
    depth: int
    scaled: bool
    neg_inf: bool
    rounds: bool = False
    saturates: bool = False
    evidence: bool = False

    def text(self) -> str:
        return _Writer(self).text()


class _Writer(Body):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.abreast * kernel.tile, kernel.abreast)
        self.kernel, f = kernel, self.f
        # Every field is read before the loop, and LLVM drops those that go unused.
        self.raw = {name: self.field(name) for name in machine.FIELDS}
        self.u = {name: self.spread(value) for name, value in self.raw.items() if not name.endswith("_at")}
        self.term = f.variable("i64", 0)
        above, below, something = Variable(f), Variable(f), Variable(f)
        numbers = f"<{', '.join(f'i64 {k}' for k in range(f.lanes))}>" if f.lanes > 1 else "0"
        self.lane = Lanes(f, numbers)
        rounded_up = f(f"add i64 {self.raw['size']}, {kernel.tile - 1}")
        with f.repeat(f(f"udiv i64 {rounded_up}, {kernel.tile}")) as self.tile:
            self.first = f(f"mul i64 {self.tile}, {kernel.tile}")
            self.element = self.spread(self.first) + (self.lane if kernel.tile > 1 else 0)
            x, impossible = self._exact()
            if kernel.rounds:
                x = self._rounded(x)
            if kernel.saturates:
                x = self._saturated(x, impossible, above, below)
            elif impossible:
                x = x.but(impossible, IMPOSSIBLE)
            if kernel.evidence:
                something.value += self._present(Lanes.of(f, 1).but(x.equals(self.u["empty"]), 0))
            self._put(x, "out")
        if kernel.saturates:
            self._count(above.value, below.value)
        if kernel.evidence:
            found = self.spread(something.value.total()) if kernel.tile > 1 else something.value
            self._raise(machine.IMPOSSIBLE_FLAG, self._due(Lanes.of(f, 0).but(found.equals(0), 1)))

    def _exact(self) -> tuple[Lanes, str]:
        """A tile's results before rounding, and the flags of any that are −∞ whatever their value."""
        operation, neg_inf = self.kernel.operation, self.kernel.neg_inf
        if operation == "sum":
            bias = self._constant("bias_at", self.tile)
            total, least = Variable(self.f, bias), Variable(self.f, bias)
            for x, weight in self._terms():
                total.value += x * weight if weight else x
                least.value = least.value.at_most(x)
            return total.value, least.value.equals(IMPOSSIBLE) if neg_inf else ""
        x = self._best() if operation in ("max", "argmax") else self._function(*self._operands())
        return x, x.equals(IMPOSSIBLE) if neg_inf else ""

    def _best(self) -> Lanes:
        best, place, count = Variable(self.f, IMPOSSIBLE), Variable(self.f), Variable(self.f)
        for x in self._operands():
            place.value = place.value.but(x > best.value, count.value)
            best.value = best.value.at_least(x)
            count.value += 1
        if self.kernel.operation == "argmax":
            self._put(place.value, "second")
        return best.value

    def _function(self, x: Lanes, *others: Lanes) -> Lanes:
        """The exact results that `Recipe` describes."""
        u, one = self.u, Lanes.of(self.f, 1)
        match self.kernel.operation:
            case "copy":
                return x
            case "select":  # from the registers that start at `second`
                place = u["second"] + self._present(x * u["size"] + self.element)
                return (place * self.abreast + (self.lane if self.abreast > 1 else 0)).looked_up("%work")
            case "product":
                return x * others[0]
            case "square":
                return x * x
            case "ramp":
                return x.at_least(0)
            case "step":
                return x.at_least(0).at_most(1)
            case "sigmoid" | "tanh":
                return self._curve(x)
            case "logsum":
                larger, smaller = x.at_least(others[0]), x.at_most(others[0])
                correction = self._curve(larger - smaller).but(smaller.equals(IMPOSSIBLE), 0)
                return ((larger << GUARD_BITS) + correction).but(larger.equals(IMPOSSIBLE), IMPOSSIBLE)
            case "inverse":
                lift = u["mantissa"] - x.leading_one()
                self._put(lift, "second")
                return self._curve(x.shifted(lift) & ((one << u["mantissa"]) - 1))
            case "ratio":
                inverse, lift = others
                return x.shifted(lift) * inverse
            case "log":
                whole = x.leading_one()
                y = self._curve(x.shifted(u["mantissa"] - whole) - (one << u["mantissa"]))
                return (y + (whole - u["x_fraction"]) * u["factor"]).but(x.equals(0), IMPOSSIBLE)
            case "exp":
                power = (x.at_least(u["x_low"]).at_most(u["x_high"]) * u["factor"]) >> u["drop"]
                whole = power >> u["mantissa"]
                y = self._curve(power - (whole << u["mantissa"]))
                return ((y << u["lift"]) >> (u["top"] - whole).at_most(63)).but(x.equals(IMPOSSIBLE), 0)
        raise ValueError(f"no kernel does {self.kernel.operation!r}")

    def _curve(self, x: Lanes) -> Lanes:
        u = self.u
        offset = x.at_least(u["start"]).at_most(u["stop"]) - u["start"]
        i = offset >> u["segment"]
        base, slope = i.looked_up(self.raw["base_at"]), i.looked_up(self.raw["slope_at"])
        return base + ((slope * (offset - (i << u["segment"]))) >> u["segment"])

    def _rounded(self, x: Lanes) -> Lanes:
        """For ties to even, `half` is one short and `odd` is 1."""
        u = self.u
        return ((x + u["half"] + ((x >> u["right"]) & u["odd"])) >> u["right"]) << u["left"]

    def _saturated(self, x: Lanes, impossible: str, above: Variable, below: Variable) -> Lanes:
        """What is too low becomes `under`. −∞ is counted as `stand_in` would be, and becomes `nothing`."""
        u = self.u
        x = self._present(x.but(impossible, u["stand_in"]) if impossible else x)
        too_high, too_low = x > u["high"], x < u["low"]
        above.value = above.value.but(too_high, above.value + 1)
        below.value = below.value.but(too_low, below.value + 1)
        x = x.at_most(u["high"]).but(too_low, u["under"])
        return x.but(impossible, u["nothing"]) if impossible else x

    def _count(self, above: Lanes, below: Lanes) -> None:
        f = self.f
        with f.when(f(f"icmp ne i64 {f.lane_set(above + below > 0)}, 0")):
            above, below = self._due(above), self._due(below)
            for name, count in ("above", above), ("below", below):
                f.store("i64", f(f"add i64 {self.raw[name]}, {count.total()}"), self.place(name))
            self._raise(machine.OVERFLOW_FLAG, above * self.u["flags_above"] + below * self.u["flags_below"])

    def _raise(self, flag: int, events: Lanes) -> None:
        f, address = self.f, self.register(flag)
        with f.when(f(f"icmp ne i64 {f.lane_set(events > 0)}, 0")):
            step = self.number(machine.STEP)
            if self.abreast > 1:
                first = self.load(address)
                self.store(first.but(events > 0, first.at_most(self.spread(step))), address)
            else:
                f.store(
                    "i64", f.intrinsic("smin.i64", "i64", ("i64", self.number(flag)), ("i64", step)), address
                )

    def _due(self, x: Lanes) -> Lanes:
        """0 for the sequences that are over, or between two frames."""
        return Lanes.of(self.f, 0).but(self.f.flags(self.number(machine.DUE)), x) if self.abreast > 1 else x

    def _present(self, x: Lanes) -> Lanes:
        """0 past the last element."""
        return Lanes.of(self.f, 0).but(self.element < self.u["size"], x) if self.kernel.tile > 1 else x

    def _put(self, x: Lanes, field: str) -> None:
        self.store(x, self.register(self.f(f"add i64 {self.raw[field]}, {self.first}")))

    def _constant(self, table: str, number: str) -> Lanes:
        address = self.f.at(self.raw[table], number, 8 * self.kernel.tile)
        return self.load(address) if self.kernel.tile > 1 else self.spread(self.f.load("i64", address))

    def _operands(self) -> Iterator[Lanes]:
        for x, shift in self._terms():
            yield (x << shift).but(x.equals(IMPOSSIBLE), x) if shift else x

    def _terms(self) -> Iterator[tuple[Lanes, Lanes | None]]:
        """This tile's operands and their factors: unrolled, or else once, inside a loop."""
        f = self.f
        for _ in range(self.kernel.depth):
            yield self._next_term()
        if not self.kernel.depth:
            with f.repeat(f.load("i64", f.at(self.raw["depths_at"], self.tile, 8))):
                yield self._next_term()

    def _next_term(self) -> tuple[Lanes, Lanes | None]:
        f, term = self.f, self.f.load("i64", self.term)
        f.store("i64", f(f"add i64 {term}, 1"), self.term)
        factor = self._constant("factors_at", term) if self.kernel.scaled else None
        listed = f.at(self.raw["operands_at"], term, 8 * self.kernel.tile)

        def address(lane: int) -> str:  # the table has bytes, which spares a multiplication
            return f.at("%work", f.load("i64", f.at(listed, lane, 8)))

        if self.kernel.tile == 1:
            return self.load(address(0)), factor
        x, first, second = Variable(f), address(0), f.load("i64", f.at(listed, 1, 8))
        with f.either(f(f"icmp eq i64 {second}, {CONSECUTIVE}")) as otherwise:
            x.value = self.load(first)
            f.do(otherwise)
            with f.either(f(f"icmp eq i64 {second}, {REPEATED}")) as scattered:
                x.value = self.spread(f.load("i64", first))
                f.do(scattered)
                x.value = gathered(f, [address(lane) for lane in range(f.lanes)])
        return x.value, factor
