"""Counts of what one unit is made of, in terms that belong to no technology."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from hwsim.netlist.batch import Array
from hwsim.rtl.arithmetic.blocks import BLOCK_BITS, LOGIC_ROM_BITS, blocks, table_luts


class Tally(defaultdict[str, float]):
    """How much of each thing. "RAM bit" and "RAM block" are what an FPGA puts in block RAM.

    A target without that prices "stored bit", which is all state, "memory bit", the part of it in block RAM,
    and "ROM LUT", the logic of the tables in block RAM.
    """

    def __init__(self) -> None:
        super().__init__(float)

    def add(self, other: Tally) -> None:
        for thing, count in other.items():
            self[thing] += count

    def multiplier(self, a: Array | float, b: Array | float, signed: Array | bool) -> None:
        """Of operands with these bits. Yosys extends a signed one across the whole product."""
        self["multiplier bit"] += float(np.sum(np.maximum(a - 1, 0) * np.maximum(b - 1, 0)))
        self["sign bit"] += float(np.sum(np.minimum(a, b) ** 2 / 2 * signed))
        for size in (16, 18):  # Yosys gives DSPs to all but the smallest products
            large = (np.minimum(a, b) > 1) & (a + b > 10)
            self[f"{size}-bit multiplier"] += float(np.sum(np.ceil(a / size) * np.ceil(b / size) * large))

    def memory(self, words: int, bits: int, small: bool, ports: int = 1) -> None:
        """One that is written. In block RAM, each read port takes a copy."""
        self["stored bit"] += words * bits
        if small:
            self["buffer bit"] += ports * (words - 1) * bits
            self["gate"] += words
        else:
            self["memory bit"] += words * bits
            self["RAM bit"] += ports * words * bits
            self["RAM block"] += ports * blocks(words, bits)
            self["buffer bit"] += ports * bits * ((words - 1) // (BLOCK_BITS // 2))

    def table(self, codes: Array) -> None:
        """Constants [rows, columns], with a row at each address."""
        bits = int(np.ptp(codes)).bit_length()
        if len(codes) * bits <= LOGIC_ROM_BITS:
            self["table LUT"] += table_luts(codes)
            return
        codes = codes - codes.min()
        self["RAM bit"] += codes.size * bits
        self["RAM block"] += codes.shape[1] * -(-len(codes) * bits // BLOCK_BITS)
        sample = codes[:: -(-len(codes) // 1024) | 1]
        self["ROM LUT"] += table_luts(sample) * len(codes) / len(sample)
        self["buffer bit"] += bits * ((len(codes) - 1) // (BLOCK_BITS // 2))
