"""Loops and memory for generated code.

All signals of one frame lie in one array, the registers, each padded to whole vectors. A small
operation is unrolled: its addresses are in the code, and any wiring is a few shuffles. A large one is
rolled into loops that take their addresses from a table, so operations of one shape share their code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import DTypeLike

from hwsim.jit.ir import Function
from hwsim.jit.native import aligned
from hwsim.jit.vectors import Vectors
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints

# A number that is known now, or the name of an i64 in the IR.
Index = int | str
ANY = -1  # the address of a lane whose value is not used
# The job: two tables, the present sequence's entry in the lengths, the step within it, the steps to run,
# and then pointers into the host's arrays.
FLOATS, INTS, LENGTH, STEP, STEPS, ARRAYS = range(6)


class Access(IntEnum):
    """How the lanes of a vector lie in the registers."""

    RUN = 0
    ONE = 1
    SCATTERED = 2


def access(addresses: Ints) -> Ints:
    """For addresses [chunks, vectors, lanes], the quickest Access that suits all of each chunk's vectors."""

    def uniform(places: Ints) -> Array:
        return ((places == _common(places, addresses)[..., None]) | (addresses == ANY)).all(axis=(1, 2))

    run = uniform(addresses - np.arange(addresses.shape[-1]))
    return np.where(run, Access.RUN, np.where(uniform(addresses), Access.ONE, Access.SCATTERED))


def _common(places: Ints, addresses: Ints) -> Ints:
    return np.where(addresses == ANY, 0, places).max(axis=-1)


@dataclass
class Pool:
    """Tables end to end, each on a cache line."""

    dtype: DTypeLike
    size: int = 0
    tables: dict[int, Array] = field(default_factory=dict)

    def add(self, table: Array) -> int:
        start = self.size
        self.tables[start] = table.astype(self.dtype).ravel()
        self.size += -(-max(table.size, 1) // 16) * 16
        return start

    def joined(self) -> Array:
        whole = aligned(self.size, self.dtype)
        for start, table in self.tables.items():
            whole[start : start + len(table)] = table
        return whole


class Emitter(Vectors):
    """The body of a function that has the pointers `%registers`, `%floats`, `%ints` and `%job`."""

    def __init__(self, function: Function, floats: Pool, ints: Pool, *, unrolled: bool) -> None:
        super().__init__(function)
        self.floats, self.ints, self.unrolled = floats, ints, unrolled
        self.origin = floats.size, ints.size  # where this function's two pointers point
        self.known: dict[int, str] = {}  # vectors of the registers that need no load
        self.loaded: set[int] = set()  # those that did, somewhere: no other outlives its step

    def each(self, count: int) -> Iterator[Index]:
        """A loop, or its unrolled turns."""
        if self.unrolled or count == 1:
            yield from range(count)
        elif count:
            with self.f.repeat(count) as turn:
                yield turn

    def index(self, major: Index, stride: int, minor: Index = 0) -> Index:
        if isinstance(major, int) and isinstance(minor, int):
            return major * stride + minor
        return self.f(f"add i64 {self.f(f'mul i64 {major}, {stride}')}, {minor}")

    def numbers(self, table: Ints) -> Callable[[Index], Index]:
        """Store whole numbers; the result fetches the ith."""
        if self.unrolled:
            return lambda i: int(table.flat[int(i)])
        start = self.ints.add(table) - self.origin[1]
        return lambda i: self.f(
            f"sext i32 {self.f.load('i32', self.f.at('%ints', self.index(i, 1, start), 4))} to i64"
        )

    def constants(self, table: Array, kind: str = "") -> Callable[[Index], str]:
        """Store floats; the result fetches the ith vector of them, or the ith double."""
        start, stride = self.floats.add(table) - self.origin[0], 1 if kind else self.lanes
        return lambda i: self.f.load(kind or self.type, self.f.at("%floats", self.index(i, stride, start), 8))

    def reader(self, addresses: Ints) -> Callable[[Index], str]:
        """For addresses [..., lanes] of registers; the result fetches the ith vector."""
        addresses = addresses.reshape(-1, self.lanes)
        if self.unrolled:
            return lambda i: self._shuffled(addresses[int(i)].tolist())
        how = access(addresses[None])[0]
        if how == Access.RUN:
            first = self.numbers(_common(addresses - np.arange(self.lanes), addresses))
            return lambda i: self.load(first(i))
        if how == Access.ONE:
            only = self.numbers(_common(addresses, addresses))
            return lambda i: self.spread(self.scalar(only(i)))
        every = self.numbers(np.maximum(addresses, 0))

        def gathered(i: Index) -> str:  # the processor's own gather instruction is no quicker
            vector = "poison"
            for lane in range(self.lanes):
                vector = self.insert(vector, self.scalar(every(self.index(i, self.lanes, lane))), lane)
            return vector

        return gathered

    def load(self, address: Index) -> str:
        if not isinstance(address, int):
            return self.f.load(self.type, self._register(address))
        if address not in self.known:
            self.loaded.add(address)
            self.known[address] = self.f.load(self.type, self._register(address))
        return self.known[address]

    def store(self, address: Index, vector: str) -> None:
        self.f.store(self.type, vector, self._register(address))
        if isinstance(address, int):
            self.known[address] = vector

    def copy(self, to: Index, source: Index, size: int) -> None:
        """Move whole vectors of registers."""
        with self.f.repeat(-(-size // self.lanes)) as chunk:
            self.store(self.index(chunk, self.lanes, to), self.load(self.index(chunk, self.lanes, source)))
        self.known.clear()

    def scalar(self, address: Index) -> str:
        if isinstance(address, int):
            return self.first(self._shuffled([address] * self.lanes))
        return self.f.load("double", self._register(address))

    def store_scalar(self, address: Index, value: str) -> None:
        if isinstance(address, int):
            lane = address % self.lanes
            self.store(address - lane, self.insert(self.load(address - lane), value, lane))
        else:
            self.f.store("double", value, self._register(address))

    def _register(self, address: Index) -> str:
        return self.f.at("%registers", address, 8)

    def _shuffled(self, addresses: list[int]) -> str:
        """Any registers as one vector, from the whole vectors that hold them."""
        places = [(ANY, ANY) if address == ANY else divmod(address, self.lanes) for address in addresses]
        result = "zeroinitializer"
        for held in sorted({vector for vector, _ in places} - {ANY}):
            source = self.load(held * self.lanes)
            if result == "zeroinitializer":
                result = self.shuffle(source, source, [k if v == held else ANY for v, k in places])
            else:
                result = self.shuffle(
                    result, source, [self.lanes + k if v == held else ANY for v, k in places]
                )
        return result
