"""Memories built of standard cells, in place of the exported modules that describe them.

Left to Yosys, a read is a tree of multiplexers, which is twice as large as an AND and an OR for each bit, and
changes far more nets. A write would reach the clock gate and the data pins of every word.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from hwsim.netlist.wire import Ints
from hwsim.rtl.export.memories import Memory, module

BANK_BITS = 3  # a bank holds eight words, or eight smaller banks
# About the area of each, in two-input NANDs, with which a table's shape is chosen.
_ROW, _OR_INPUT, _AND_OR_INPUT, _PATTERN = 1.3, 0.6, 1.1, 1.4


def as_cells(memory: Memory, gated: bool) -> str:
    """The module, for a library that has a clock gate or has none. The gate is the module `gate`."""
    body = _Body(memory, gated)
    if memory.writable:
        body.write(0, memory.depth, "clk", "write_enable", "write_data")
    read = body.read_words if memory.writable else body.read_table
    return module(memory, body.lines, [read(f"read{i}_address") for i in range(len(memory.reads))])


class _Body:
    def __init__(self, memory: Memory, gated: bool) -> None:
        self.memory, self.gated = memory, gated
        self.lines: list[str] = []
        self.wire = cache(self._wire)

    def _wire(self, value: str, width: int = 1) -> str:
        name = f"w{len(self.lines)}"
        self.lines.append(f"wire [{width - 1}:0] {name} = {value};")
        return name

    def any_of(self, terms: Sequence[str]) -> str:
        return self.wire("|{" + ", ".join(terms) + "}") if terms else "1'b0"

    def decoded(self, address: str, low: int, high: int, value: int) -> str:
        """Whether bits `low` up to `high` of an address have this value. All values share the decoded halves."""
        if high - low <= 1:
            return "1'b1" if high == low else f"{'' if value else '~'}{address}[{low}]"
        half = (high - low) // 2
        lower = self.decoded(address, low, low + half, value % (1 << half))
        return self.wire(f"{lower} & {self.decoded(address, low + half, high, value >> half)}")

    def write(self, first: int, count: int, clock: str, selected: str, data: str) -> None:
        """A tree of banks, each of which gets the clock and the data only while it is written."""
        width, bits = self.memory.width, (count - 1).bit_length()
        if count == 1:
            self.lines.append(f"reg [{width - 1}:0] word{first};")
            self.lines.append(f"always @(posedge {clock}) if ({selected}) word{first} <= {data};")
            return
        if count > 4:
            data = self.wire(f"{data} & {{{width}{{{selected}}}}}", width)
            if self.gated:
                name = f"{first}_{count}"
                self.lines.append(
                    f"wire clock{name}; gate gate{name} (.C({clock}), .E({selected}), .Q(clock{name}));"
                )
                clock = f"clock{name}"
        low = 0 if count <= 3 << BANK_BITS - 1 else max(1, (bits - 2) // BANK_BITS) * BANK_BITS
        for i, start in enumerate(range(0, count, 1 << low)):
            chosen = self.wire(f"{selected} & {self.decoded('write_address', low, bits, i)}")
            self.write(first + start, min(1 << low, count - start), clock, chosen, data)

    def read_words(self, address: str) -> str:
        memory = self.memory
        rows = [self.decoded(address, 0, memory.address_bits, i) for i in range(memory.depth)]
        terms = [
            self.wire(f"word{i} & {{{memory.width}{{{row}}}}}", memory.width) for i, row in enumerate(rows)
        ]
        bits = [self.any_of([f"{term}[{bit}]" for term in terms]) for bit in range(memory.width)]
        return "{" + ", ".join(reversed(bits)) + "}"

    def read_table(self, address: str) -> str:
        """The low bits of the address choose a row. In it, each bit of the word is a pattern over the high bits.

        The rows that share a pattern are joined by an OR, and meet it in one AND. High bits seldom change,
        so a read moves little more than the line of one row.
        """
        memory = self.memory
        planes = np.array([[word >> bit & 1 for word in memory.words] for bit in range(memory.width)])
        inverted = planes.mean(axis=1) > 0.5
        planes ^= inverted[:, None]
        splits = range(max(0, memory.address_bits - 5), memory.address_bits + 1)
        low = min(splits, key=lambda low: _area(_patterns(planes, low)))
        high = memory.address_bits - low

        def pattern(mask: int, first: int, count: int) -> str:
            if not mask % (1 << count):
                return "1'b0"
            if count == 1:
                return self.decoded(address, low, memory.address_bits, first)
            half = count // 2
            return self.wire(f"{pattern(mask, first, half)} | {pattern(mask >> half, first + half, half)}")

        bits = []
        for masks, invert in zip(_patterns(planes, low).tolist(), inverted, strict=True):
            rows = defaultdict(list)
            for row in np.flatnonzero(masks).tolist():
                rows[masks[row]].append(self.decoded(address, 0, low, row))
            terms = [f"{pattern(mask, 0, 1 << high)} & {self.any_of(rows[mask])}" for mask in sorted(rows)]
            bits.append("~" * bool(invert) + self.any_of(terms))
        return "{" + ", ".join(reversed(bits)) + "}"


def _patterns(planes: Ints, low: int) -> Ints:
    """For each bit of the word and each row, its values in all the columns, as one number."""
    columns = np.pad(planes, ((0, 0), (0, -planes.shape[1] % (1 << low)))).reshape(len(planes), -1, 1 << low)
    return (columns << np.arange(columns.shape[1])[:, None]).sum(axis=1)


def _area(patterns: Ints) -> float:
    ands = sum(np.count_nonzero(np.unique(plane)) for plane in patterns)
    distinct = np.unique(patterns)
    parts = sum(len(np.unique(distinct >> shift & 255)) for shift in range(0, 32, 8) if (distinct >> 8).any())
    wide = 1 + int(distinct.max() >= 1 << 16)
    return (
        _ROW * patterns.any(axis=0).sum()
        + _OR_INPUT * (np.count_nonzero(patterns) - ands)
        + _AND_OR_INPUT * ands
        + _PATTERN * (wide * len(distinct) + parts)
    )
