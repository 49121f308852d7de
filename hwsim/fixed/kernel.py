"""The integer model's arithmetic: a kernel for each operation, to which wiring and formats are only data.

SIMD lanes hold either one element of several sequences or, for a single sequence, a tile of neighbouring
elements. Each result comes from a few operands, its `depth`, whose registers a table lists.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from hwsim.fixed import machine
from hwsim.fixed.machine import Body, Fields, recoded
from hwsim.fixed.recipes import GUARD_BITS
from hwsim.jit.integers import Lanes, Variable
from hwsim.jit.ir import Function
from hwsim.netlist.batch import Array

# In place of a tile's second register, these say that all follow from its first.
CONSECUTIVE, REPEATED = -1, -2
MOST_SHUFFLED = 3  # tiles, from which one is picked by shuffles
PASSING_NEG_INF = ("sum", "max", "argmax", "logsum", "copy", "select")


class Kernel(NamedTuple):
    """One operation, without the parts that a unit has no use for. A `depth` of 0 comes from a table.

    It `reads`, `works` and `writes` in 32 bits or 64. If `scaled`, each operand has a factor: its weight in a
    sum, and elsewhere the left shift that aligns it. `neg_inf` says that an operand can be −∞, and
    `signed` that a result can be negative. One can be `below` its format, or `above`.
    """

    operation: str
    abreast: int
    tile: int
    depth: int
    reads: int
    works: int
    writes: int
    scaled: bool
    neg_inf: bool
    signed: bool
    rounds: bool
    below: bool
    above: bool
    evidence: bool

    @property
    def saturates(self) -> bool:
        return self.below or self.above

    def emit(self, f: Function, job: str, known: Fields | None) -> None:
        (_Unrolled if known and self.abreast == 1 else _Writer)(self, f, job, known)


class _Writer(Body):
    def __init__(self, kernel: Kernel, f: Function, job: str, known: Fields | None) -> None:
        super().__init__(f, kernel.abreast, job, known)
        self.kernel = kernel
        f.lanes = f.module.lanes = kernel.abreast * kernel.tile
        self.zero = zero = Lanes(f, f.lanes, kernel.works)
        # Every field is read before the loop, and LLVM drops those that go unused.
        self.u = {
            name: zero.all(self.field(name).resized(zero.bits))
            for name in machine.FIELDS
            if name[-3:] != "_at"
        }
        self.at = {
            name: self.pointer(name)
            for name in machine.FIELDS
            if name[-3:] == "_at" or name in ("out", "second")
        }
        self.term, above, below, something = map(Variable, (self.one, zero, zero, zero))
        for tile in self.tiles(kernel.tile, partial=True):
            self.tile = tile
            self.element = zero.all((self.tile * kernel.tile).resized(zero.bits))
            self.element += zero.numbered() if kernel.tile > 1 else 0
            x, impossible = self._exact()
            if kernel.rounds:
                x = self._rounded(x)
            if kernel.saturates:
                x = self._saturated(x, impossible, above, below)
            elif impossible:
                x = x.but(impossible, self.u["nothing"])
            if kernel.evidence:
                something.value += self._present(zero.all(1).but(x.equals(self.u["empty"]), 0))
            self._put(x.resized(kernel.writes), "out")
        if kernel.saturates:
            self._count(above.value, below.value)
        if kernel.evidence:
            found = zero.all(something.value.total()) if kernel.tile > 1 else something.value
            self._raise(machine.IMPOSSIBLE_FLAG, self._due(zero.counting(found.equals(0))))

    def _exact(self) -> tuple[Lanes, str]:
        """A tile's results before rounding, and the flags of any that are −∞ whatever their value."""
        kernel = self.kernel
        if kernel.operation == "sum":
            bias = self._constant("bias_at", self.tile, kernel.works)
            stored = Lanes(self.f, bias.count, kernel.reads)
            total = Variable(bias)
            least = Variable(
                bias if bias.bits == stored.bits else stored.but(bias.equals(bias.lowest), stored.lowest)
            )
            for x, weight in self._terms():
                least.value = least.value.at_most(x)
                total.value += x.resized(kernel.works) * weight if weight else x.resized(kernel.works)
            return total.value, least.value.equals(stored.lowest) if kernel.neg_inf else ""
        if kernel.operation == "logsum":  # with the curve of each gap in the registers that start at `second`
            a, b = self._operands()
            larger, smaller = a.at_least(b), a.at_most(b)
            correction = a.load(self.f.at(self.at["second"], self.tile.name, a.count * a.bits // 8))
            x = (larger << GUARD_BITS) + correction.but(smaller.equals(a.lowest), 0)
            return x, larger.equals(a.lowest) if kernel.neg_inf else ""
        x = self._best() if kernel.operation in ("max", "argmax") else self._function(*self._operands())
        infinite = kernel.operation == "log" or (kernel.neg_inf and kernel.operation in PASSING_NEG_INF)
        unchanged = kernel.works == kernel.writes and not kernel.rounds and not kernel.saturates
        return x, x.equals(x.lowest) if infinite and not unchanged else ""

    def _best(self) -> Lanes:
        best, place, count = map(Variable, (self.zero.all(self.zero.lowest), self.zero, self.zero))
        for x in self._operands():
            place.value = place.value.but(x > best.value, count.value)
            best.value = best.value.at_least(x)
            count.value += 1
        if self.kernel.operation == "argmax":
            self._put(place.value.resized(32), "second")
        return best.value

    def _function(self, x: Lanes, *others: Lanes) -> Lanes:
        """The exact results that `Recipe` describes."""
        u, one, neg_inf = self.u, x.all(1), x.lowest
        match self.kernel.operation:
            case "copy":
                return x
            case "select":  # from the registers that start at `second`
                place = self._present(x * u["size"] + self.element) * self.abreast
                return self._entries(self.at["second"], place + (x.numbered() if self.abreast > 1 else 0))
            case "product":
                return x * others[0]
            case "square":
                return x * x
            case "ramp":
                return x.at_least(0)
            case "step":
                return x.at_least(0).at_most(1)
            case "sigmoid" | "tanh" | "curve":
                return self._curve(x)
            case "gap":
                return (x.at_least(others[0]) - x.at_most(others[0])).at_least(0).at_most(u["stop"])
            case "inverse":
                lift = u["mantissa"] - x.leading_one()
                self._put(lift.resized(self.kernel.writes), "second")
                return self._curve(x.shifted(lift) & ((one << u["mantissa"]) - 1))
            case "ratio":
                inverse, lift = others
                bits = (
                    x.bits if self.kernel.scaled else self.kernel.reads
                )  # a part fits where its inverse does
                return (
                    x.resized(bits).shifted(lift.resized(bits).at_least(1 - bits)).resized(x.bits) * inverse
                )
            case "log":
                whole = x.leading_one()
                y = self._curve(x.shifted(u["mantissa"] - whole) - (one << u["mantissa"]))
                return (y + (whole - u["x_fraction"]) * u["factor"]).but(x.equals(0), neg_inf)
            case "exp":
                power = (x.at_least(u["x_low"]).at_most(u["x_high"]) * u["factor"]) >> u["drop"]
                whole = power >> u["mantissa"]
                y = self._curve(power - (whole << u["mantissa"]))
                return ((y << u["lift"]) >> (u["top"] - whole).at_most(63)).but(x.equals(neg_inf), 0)
        raise ValueError(f"no kernel does {self.kernel.operation!r}")

    def _curve(self, x: Lanes) -> Lanes:
        u = self.u
        offset = x.at_least(u["start"]).at_most(u["stop"]) - u["start"]
        i = offset >> u["segment"]
        base, slope = self._pairs(i)
        return base + ((slope * (offset - (i << u["segment"]))) >> u["segment"])

    def _pairs(self, places: Lanes) -> list[Lanes]:
        """Two numbers that lie side by side in the curve's table, with one load for each lane."""
        f, x = self.f, Lanes(self.f, 2, places.bits)
        parts = [
            x.load(f.at(self.at["curve_at"], places.lane(k), x.bits // 4)).name for k in range(places.count)
        ]
        while len(parts) > 1:
            parts = [
                f.shuffle(x.type, a, b, range(2 * x.count))
                for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
            x = Lanes(f, 2 * x.count, x.bits)
        halves = (f.shuffle(x.type, parts[0], "poison", range(k, x.count, 2)) for k in (0, 1))
        return [
            places.named(f(f"bitcast <{places.count} x i{x.bits}> {half} to {places.type}"))
            for half in halves
        ]

    def _entries(self, table: str, places: Lanes) -> Lanes:
        return self.zero.gathered(
            [self.f.at(table, places.lane(k), places.bits // 8) for k in range(places.count)]
        )

    def _rounded(self, x: Lanes) -> Lanes:
        """For ties to even, `half` is one short and `odd` is 1."""
        u = self.u

        def shifted(x: Lanes, how: str) -> Lanes:  # AVX2 has only the logical shift in 64 bits
            return x.named(self.f(f"{how} {x.type} {x.name}, {u['right'].name}"))

        x += u["half"] + (shifted(x, "lshr") & u["odd"])
        return shifted(x, "ashr" if self.kernel.signed else "lshr") << u["left"]

    def _saturated(self, x: Lanes, impossible: str, above: Variable, below: Variable) -> Lanes:
        """What is too low becomes `under`. −∞ is counted as `stand_in` would be, and becomes `nothing`."""
        u = self.u
        x = self._present(x.but(impossible, u["stand_in"]) if impossible else x)
        if self.kernel.above:
            above.value, x = above.value.counting(x > u["high"]), x.at_most(u["high"])
        if self.kernel.below:
            below.value, x = below.value.counting(too_low := x < u["low"]), x.but(too_low, u["under"])
        return x.but(impossible, u["nothing"]) if impossible else x

    def _count(self, above: Lanes, below: Lanes) -> None:
        with self._when_any(above + below):
            above, below = self._due(above), self._due(below)
            for name, count in ("above", above), ("below", below):
                (self.field(name) + count.total().resized(64)).store(self.place(name))
            self._raise(machine.OVERFLOW_FLAG, above * self.u["flags_above"] + below * self.u["flags_below"])

    def _raise(self, flag: int, events: Lanes) -> None:
        with self._when_any(events):
            first = self.each.load(self.header(flag))
            now = first.at_most(self.number(machine.STEP))
            (first.but(events > 0, now) if self.abreast > 1 else now).store(self.header(flag))

    def _when_any(self, counts: Lanes) -> AbstractContextManager[None]:
        return self.f.when(self.one.named(self.f.lane_set(counts > 0)) > 0)

    def _due(self, x: Lanes) -> Lanes:
        """0 for the sequences that are over, or between two frames."""
        return self.zero.but(self.f.flags(self.number(machine.DUE).name), x) if self.abreast > 1 else x

    def _present(self, x: Lanes) -> Lanes:
        """0 past the last element."""
        return self.zero.but(self.element < self.u["size"], x) if self.kernel.tile > 1 else x

    def _put(self, x: Lanes, field: str) -> None:
        x.store(self.f.at(self.at[field], self.tile.name, x.count * x.bits // 8))

    def _constant(self, table: str, number: Lanes, bits: int, among: slice = slice(None)) -> Lanes:
        """A table's entry, which is `among` some. If those are known to be alike, it is built in."""
        if len(alike := set(np.ravel(self.known.get(table, []))[among].tolist())) == 1:
            return self.zero.all(*alike)
        x = Lanes(self.f, self.kernel.tile, bits).load(
            self.f.at(self.at[table], number.name, self.kernel.tile * bits // 8)
        )
        return Lanes(self.f, self.f.lanes, bits).all(x).resized(self.kernel.works)

    def _operands(self) -> Iterator[Lanes]:
        for stored, shift in self._terms():
            x = (recoded if self.kernel.neg_inf else Lanes.resized)(stored, self.kernel.works)
            yield (x << shift).but(x.equals(x.lowest), x) if shift else x

    def _terms(self) -> Iterator[tuple[Lanes, Lanes | None]]:
        """This tile's operands, as stored, and their factors: unrolled, or else once, inside a loop."""
        for level in range(self.kernel.depth):
            yield self._next_term(slice(level, None, self.kernel.depth))
        if not self.kernel.depth:
            with self.f.repeat(self.f.load("i64", self.f.at(self.at["depths_at"], self.tile.name, 8))):
                yield self._next_term(slice(None))

    def _next_term(self, among: slice) -> tuple[Lanes, Lanes | None]:
        f, kernel, term = self.f, self.kernel, self.term.value
        self.term.value = term + 1
        factor = self._constant("factors_at", term, kernel.reads, among) if kernel.scaled else None
        listed, stored = (
            f.at(self.at["operands_at"], term.name, 4 * kernel.tile),
            Lanes(f, f.lanes, kernel.reads),
        )

        def entry(lane: int) -> Lanes:
            return Lanes(f, 1, 32).load(f.at(listed, lane, 4))

        def address(lane: int) -> str:
            return f.at("%work", entry(lane).lane(0))

        if kernel.tile == 1:
            return stored.load(address(0)), factor
        x = Variable(stored)
        with f.either(entry(1).equals(CONSECUTIVE)) as otherwise:
            x.value = stored.load(address(0))
            f.do(otherwise)
            with f.either(entry(1).equals(REPEATED)) as scattered:
                x.value = stored.all(Lanes(f, 1, kernel.reads).load(address(0)))
                f.do(scattered)
                x.value = stored.gathered([address(lane) for lane in range(f.lanes)])
        return x.value, factor


class _Unrolled(_Writer):
    """For a single sequence whose tables are known: weights are constants, and wiring is shuffles."""

    def _table(self, name: str) -> Array:
        return np.asarray(self.known[name])

    def _constant(self, table: str, number: Lanes, bits: int, among: slice = slice(None)) -> Lanes:
        tile, kind = self.kernel.tile, f"i{self.kernel.works}"
        numbers = self._table(table).ravel()[int(number.name) * tile :][:tile].tolist()
        return self.zero.named(
            f"<{', '.join(f'{kind} {x}' for x in numbers)}>" if tile > 1 else str(*numbers)
        )

    def _terms(self) -> Iterator[tuple[Lanes, Lanes | None]]:
        kernel, depths, tile = self.kernel, self._table("depths_at"), int(self.tile.name)
        for term in range(depths[:tile].sum(), depths[: tile + 1].sum()):
            factor = self._constant("factors_at", self.one.all(term), kernel.reads) if kernel.scaled else None
            yield self._picked(self._table("operands_at")[term].tolist()), factor

    def _picked(self, places: list[int]) -> Lanes:
        """Whole tiles are read as they were written, since any other vector would wait for the cache."""
        f, x = self.f, Lanes(self.f, self.kernel.tile, self.kernel.reads)
        size = x.bits // 8
        if places[1:2] == [CONSECUTIVE]:
            places = [places[0] + size * lane for lane in range(x.count)]
        if x.count == 1 or places[1] == REPEATED:
            return x.all(Lanes(f, 1, x.bits).load(f.at("%work", places[0])))
        lanes = [place // size % x.count for place in places]
        tiles = [place - lane * size for place, lane in zip(places, lanes, strict=True)]
        sources = sorted(set(tiles) - {0})
        if len(sources) > MOST_SHUFFLED:
            return x.gathered([f.at("%work", place) for place in places])
        x = x.all(0 if machine.ZERO in places else x.lowest)  # for the absent terms, which the header holds
        for tile in sources:
            picks = (x.count + lane if tiles[k] == tile else k for k, lane in enumerate(lanes))
            x = x.named(f.shuffle(x.type, x.name, x.load(f.at("%work", tile)).name, picks))
        return x
