"""The IR of tables and memories, where each lane may have an address of its own.

A small table is held in vector registers and permuted. Of larger ones with one address, each lane loads its row, and
the rows are transposed. A design that sleeps or has memory first asks whether all active lanes have the same address,
as in a folded design they nearly always do. A memory keeps each word as a vector, so that one address is one load.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from hwsim.batchsim.graph import Node, Ram, batches
from hwsim.batchsim.plan import Plan, stored_width
from hwsim.jit.ir import Function

# For each instruction set: the bits of an entry and the count of entries that one permute handles.
_PERMUTES = {"avx512": (16, 64), "avx2": (8, 16)}
_FEW_PERMUTES = 8  # up to this many, asking whether the lanes agree is not worth its time
_ROW_BITS = 128  # so many are loaded at once, and every instruction set can interleave them


class Tables:
    """The constants of a design. They stay out of the IR, so that LLVM need not read them."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._offsets: dict[bytes, int] = {}

    def place(self, values: np.ndarray) -> int:
        content = values.tobytes()
        if content not in self._offsets:
            self._offsets[content] = len(self.data)
            self.data += content + bytes(-len(content) % 64 + 64)  # a row's load may reach past the end
        return self._offsets[content]


class Memories:
    """Emits the accesses of one function. `get` gives a node's value at a width."""

    def __init__(
        self, f: Function, plan: Plan, tables: Tables, isa: str, get: Callable[[Node, int], str]
    ) -> None:
        self.f, self.plan, self.tables, self.isa, self.get = f, plan, tables, isa, get
        self._agreed: dict[Node, tuple[str, str]] = {}
        self._buffers: list[str] = []
        self._asks = plan.sleep or any(isinstance(item, Ram) for item in plan.home)
        self._rows: dict[Node, tuple[Node, ...]] = {}
        self._columns = cache(self._transposed)

    def expect(self, steps: Sequence[Node]) -> None:
        """Put side by side the tables that these steps read at one address."""
        alike = defaultdict(list)
        for node in steps:
            if node.op == "lookup":
                alike[node.args[0], stored_width(node)].append(node)
        for (_, width), nodes in alike.items():
            count = 1 if self._asks else min(_ROW_BITS // width, self.f.lanes)
            self._rows |= batches([nodes], count)

    def lookup(self, node: Node) -> str:
        f, address, width = self.f, node.args[0], stored_width(node)
        table, row = _entries(node), self._rows[node]
        permutes = f.lanes + 1  # more permutes than lanes are slower than going lane by lane
        if self.isa in _PERMUTES and f.lanes > 1:
            bits, entries = _PERMUTES[self.isa]
            permutes = -(-node.bits // bits) * -(-len(table) // entries) * len(row)

        def apart() -> str:
            if permutes <= f.lanes:
                return self._permute(node, table, self.get(address, _PERMUTES[self.isa][0]))
            return self._columns(row)(row.index(node))

        if f.lanes > 1 and (permutes <= _FEW_PERMUTES or not self._asks):
            return apart()
        base = f.at("%tables", self.tables.place(table))
        same, index = self._agreement(address)
        entry = f.broadcast(f.load(f"i{width}", f.at(base, index, width // 8)), width)
        if f.lanes == 1:
            return entry
        self.get(address, 32)  # what a branch computes first is not there after it
        self.get(address, _PERMUTES.get(self.isa, [32])[0])
        result = f.variable(f.type(width), entry)
        with f.either(same) as otherwise:
            f.do(otherwise)
            f.store(f.type(width), apart(), result)
        return f.load(f.type(width), result)

    def _transposed(self, row: tuple[Node, ...]) -> Callable[[int], str]:
        """Load each lane's row. Gives a function that makes a column of them."""
        f, width = self.f, stored_width(row[0])
        count, kind = min(_ROW_BITS // width, f.lanes), f.type(width)
        base = f.at("%tables", self.tables.place(np.stack([*map(_entries, row)], axis=1)))
        offsets, scale = f.buffer(4 * f.lanes), f.constant(len(row) * width // 8, 32)
        f.store(f.type(32), f(f"mul {f.type(32)} {self.get(row[0].args[0], 32)}, {scale}"), offsets)

        def rows(lanes: range) -> str:
            if len(lanes) == 1:
                offset = f.fetch("i32", f.at(offsets, lanes[0], 4))
                return f.load(f"<{count} x i{width}>", f.at(base, f(f"zext i32 {offset} to i64")))
            half = len(lanes) // 2
            halves = rows(lanes[:half]), rows(lanes[half:])
            return f.shuffle(f"<{half * count} x i{width}>", *halves, range(2 * half * count))

        @cache
        def interleaved(index: int, times: int = count.bit_length() - 1) -> str:
            if not times:
                return rows(range(index, f.lanes, count))
            a, b = (interleaved((index + side) // 2, times - 1) for side in (0, count))
            picks = (
                n - n % count + (n % count + index % 2 * count) // 2 + n % 2 * f.lanes for n in range(f.lanes)
            )
            return f.shuffle(kind, a, b, picks)

        return interleaved

    def read(self, node: Node) -> str:
        f, address, width = self.f, node.args[0], stored_width(node)
        base = f.slot(self.plan.home[node.param])
        same, index = self._agreement(address)
        word = f.load(f.type(width), f.at(base, index, width // 8 * f.lanes))
        if f.lanes == 1 or address.op == "const":
            return word
        result = f.variable(f.type(width), word)
        with f.either(same) as otherwise:
            f.do(otherwise)
            f.store(f.type(width), self._gather(base, address, width), result)
        return f.load(f.type(width), result)

    def write(self, node: Node) -> None:
        f, address, width = self.f, node.args[0], stored_width(node)
        kind, data, enable = f.type(width), self.get(node.args[1], width), self.get(node.args[2], 1)
        base = f.slot(self.plan.home[node.param])
        same, index = self._agreement(address)
        with f.either(same) as otherwise:
            word = f.at(base, index, width // 8 * f.lanes)
            f.store(kind, f.select(enable, width, data, f.load(kind, word)), word)
            f.do(otherwise)
            if f.lanes > 1:
                addresses, values = self._spill(address)
                f.store(kind, data, values)
                with f.each_lane(f(f"and i64 {f.lane_set(enable)}, %active")) as lane:
                    word = f.at(base, _index(f, addresses, stored_width(address), lane), width // 8 * f.lanes)
                    value = f.load(f"i{width}", f.at(values, lane, width // 8))
                    f.store(f"i{width}", value, f.at(word, lane, width // 8))

    def _agreement(self, address: Node) -> tuple[str, str]:
        """Whether all active lanes have the same address, and the first one's."""
        f, width = self.f, stored_width(address)
        if address.op == "const":
            return "true", str(address.lo)
        if f.lanes == 1:
            return "true", f.resize(self.get(address, width), width, 64, False)
        if address not in self._agreed:
            addresses, _ = self._spill(address)
            first = f.load(f"i{width}", f.at(addresses, f.first_lane("%active"), width // 8))
            others = f(f"icmp ne {f.type(width)} {self.get(address, width)}, {f.broadcast(first, width)}")
            same = f(f"icmp eq i64 {f(f'and i64 {f.lane_set(others)}, %active')}, 0")
            self._agreed[address] = same, f(f"zext i{width} {first} to i64")
        return self._agreed[address]

    def _spill(self, address: Node) -> list[str]:
        """Two buffers through which single lanes can be reached, the first filled with the addresses."""
        f, width = self.f, stored_width(address)
        if not self._buffers:
            self._buffers = [f.buffer(8 * f.lanes), f.buffer(8 * f.lanes)]
        f.store(f.type(width), self.get(address, width), self._buffers[0])
        return self._buffers

    def _gather(self, base: str, address: Node, width: int) -> str:
        """Each lane's own word of a memory."""
        f, size, address_width = self.f, width // 8, stored_width(address)
        name = f"gather{address_width}.{width}"
        if name not in f.module.functions:
            g = f.module.function(name, "ptr noalias %base, ptr noalias %addresses, ptr noalias %values")
            for lane in range(f.lanes):
                row = g.at("%base", _index(g, "%addresses", address_width, lane), size * f.lanes)
                value = g.load(f"i{width}", g.at(row, lane, size))
                g.store(f"i{width}", value, g.at("%values", lane, size))
            g.do("ret void")
        addresses, values = self._spill(address)
        f.do(f"call void @{name}(ptr {base}, ptr {addresses}, ptr {values})")
        return f.load(f.type(width), values)

    def _permute(self, node: Node, table: np.ndarray, low: str) -> str:
        """Look up each slice of bits in blocks of entries, and let the address's high bits pick the block."""
        f, address, width = self.f, node.args[0], stored_width(node)
        bits, entries = _PERMUTES[self.isa]
        table = np.pad(table.astype("u8"), (0, -len(table) % entries))
        if self.isa == "avx2":
            low = f(f"and {f.type(8)} {low}, {f.constant(15, 8)}")
        own = stored_width(address)
        high = []
        for bit in range(entries.bit_length() - 1, address.bits):
            masked = f(f"and {f.type(own)} {self.get(address, own)}, {f.constant(1 << bit, own)}")
            high.append(f(f"icmp ne {f.type(own)} {masked}, {f.constant(0, own)}"))
        result, kind = f.constant(0, width), f.type(width)
        for shift in range(0, node.bits, bits):
            blocks = (table >> np.uint64(shift)).astype(f"u{bits // 8}").reshape(-1, entries)
            found: Sequence[str] = [self._permute_block(block, low) for block in blocks]
            for odd in high:
                pairs = [found[at : at + 2] for at in range(0, len(found), 2)]
                found = [f.select(odd, bits, pair[-1], pair[0]) for pair in pairs]
            part = f.resize(found[0], bits, width, node.lo < 0 and shift + bits >= node.bits)
            result = f(f"or {kind} {result}, {f(f'shl {kind} {part}, {f.constant(shift, width)}')}")
        return result

    def _permute_block(self, block: np.ndarray, index: str) -> str:
        """Both instructions work on 32 lanes; with fewer, the rest go to waste."""
        f, bits = self.f, 8 * block.itemsize
        kind, own = f"<32 x i{bits}>", f.type(bits)
        index = f.shuffle(own, index, "poison", [*range(f.lanes), *["poison"] * (32 - f.lanes)])
        if self.isa == "avx2":  # each half of the vector has its own copy of the block
            entries = f.load(kind, f.at("%tables", self.tables.place(np.tile(block, 2))))
            found = f.intrinsic("x86.avx2.pshuf.b", kind, (kind, entries), (kind, index))
        else:
            first, second = (
                f.load(kind, f.at("%tables", self.tables.place(block) + half)) for half in (0, 64)
            )
            found = f.intrinsic(
                "x86.avx512.vpermi2var.hi.512", kind, (kind, first), (kind, index), (kind, second)
            )
        return f.shuffle(kind, found, "poison", range(f.lanes))


def _entries(lookup: Node) -> np.ndarray:
    return np.array(lookup.param, "i8" if lookup.lo < 0 else "u8").astype(f"u{stored_width(lookup) // 8}")


def _index(f: Function, addresses: str, width: int, lane: int | str) -> str:
    return f(f"zext i{width} {f.load(f'i{width}', f.at(addresses, lane, width // 8))} to i64")
