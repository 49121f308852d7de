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


# The smallest banks are a module of their own, so that Yosys maps one of each shape, however large the memory.
# A word is chosen by its bank's select and by its line. The read ports lie side by side, and give 0 unless selected.
BANK = """
(* keep_hierarchy *) module bank #(parameter WORDS = 8, WIDTH = 1, READS = 1) (
  input clk, input writing, input [WORDS-1:0] write_lines, input [WIDTH-1:0] data,
  input [READS-1:0] reading, input [READS*WORDS-1:0] read_lines, output reg [READS*WIDTH-1:0] found
);
  reg [WORDS*WIDTH-1:0] words;
  wire clock;
  wire [WIDTH-1:0] quiet_data = WORDS > 4 ? data & {WIDTH{writing}} : data;
  generate if (WORDS > 4) gate gate (.C(clk), .E(writing), .Q(clock)); else assign clock = clk; endgenerate
  integer i, port, word;
  always @(posedge clock)
    for (i = 0; i < WORDS; i = i + 1) if (writing & write_lines[i]) words[i*WIDTH +: WIDTH] <= quiet_data;
  always @* begin
    found = 0;
    for (port = 0; port < READS; port = port + 1) for (word = 0; word < WORDS; word = word + 1)
      found[port*WIDTH +: WIDTH] = found[port*WIDTH +: WIDTH]
        | words[word*WIDTH +: WIDTH] & {WIDTH{reading[port] & read_lines[port*WORDS + word]}};
  end
endmodule
"""


def as_cells(memory: Memory) -> str:
    """The module, which uses `BANK`, and the module `gate` for a clock gate."""
    body, ports = _Body(memory), range(len(memory.reads))
    if memory.writable:
        found = body.banks(0, memory.depth, "clk", "write_enable", "write_data")
        values = [f"{found}[{port * memory.width} +: {memory.width}]" for port in ports]
    else:
        values = [body.read_table(f"read{port}_address") for port in ports]
    return module(memory, body.lines, values)


def _joined(parts: Sequence[str]) -> str:
    """Verilog's concatenation, with the first part lowest."""
    return "{" + ", ".join(reversed(parts)) + "}"


class _Body:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.lines: list[str] = []
        self.wire = cache(self._wire)

    def _wire(self, value: str, width: int = 1) -> str:
        name = f"w{len(self.lines)}"
        self.lines.append(f"wire [{width - 1}:0] {name} = {value};")
        return name

    def any_of(self, terms: Sequence[str]) -> str:
        return self.wire(f"|{_joined(terms)}") if terms else "1'b0"

    def decoded(self, address: str, low: int, high: int, value: int) -> str:
        """Whether bits `low` up to `high` of an address have this value. All values share the decoded halves."""
        if high - low <= 1:
            return "1'b1" if high == low else f"{'' if value else '~'}{address}[{low}]"
        half = (high - low) // 2
        lower = self.decoded(address, low, low + half, value % (1 << half))
        return self.wire(f"{lower} & {self.decoded(address, low + half, high, value >> half)}")

    def banks(self, first: int, count: int, clock: str, writing: str, data: str) -> str:
        """A tree of banks, each of which gets the clock and the data only while it is written. Gives what is read."""
        memory, bits, name = self.memory, (count - 1).bit_length(), f"{first}_{count}"
        width, reads = memory.width, [f"read{port}_address" for port in range(len(memory.reads))]
        if count <= 1 << BANK_BITS:
            low = min(BANK_BITS, memory.address_bits)
            write_lines, *read_lines = (
                _joined([self.decoded(address, 0, low, word) for word in range(count)])
                for address in ("write_address", *reads)
            )
            reading = _joined(
                [self.decoded(address, low, memory.address_bits, first >> low) for address in reads]
            )
            self.lines += [
                f"wire [{len(reads) * width - 1}:0] found{name};",
                f"bank #({count}, {width}, {len(reads)}) bank{name}",
                f"  ({clock}, {writing}, {write_lines}, {data}, {reading}, {_joined(read_lines)}, found{name});",
            ]
            return f"found{name}"
        self.lines.append(f"wire clock{name}; gate gate{name} (.C({clock}), .E({writing}), .Q(clock{name}));")
        data = self.wire(f"{data} & {{{width}{{{writing}}}}}", width)
        low, found = max(1, (bits - 2) // BANK_BITS) * BANK_BITS, []
        for i, start in enumerate(range(0, count, 1 << low)):
            chosen = self.wire(f"{writing} & {self.decoded('write_address', low, bits, i)}")
            found.append(
                self.banks(first + start, min(1 << low, count - start), f"clock{name}", chosen, data)
            )
        return self.wire(" | ".join(found), len(reads) * width)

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
        return _joined(bits)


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
