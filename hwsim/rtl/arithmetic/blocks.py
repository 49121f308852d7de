"""How tables and memories divide between block RAM and logic."""

from __future__ import annotations

import numpy as np

from hwsim.netlist.batch import Array

BLOCK_BITS = 4096  # of an iCE40 block RAM
LOGIC_ROM_BITS = 1024  # Yosys puts a larger table in block RAM


def blocks(words: int, bits: int) -> int:
    """The block RAMs that a memory takes, in the best of their shapes."""
    return min(-(-bits // width) * -(-words * width // BLOCK_BITS) for width in (16, 8, 4, 2))


def table_luts(codes: Array) -> float:
    """A table [rows, columns] as logic. Equal bits are made once, and one that seldom changes costs less."""
    rows = len(codes)
    bits = np.arange(int(np.abs(codes).max()).bit_length() + 1)
    planes = (codes[:, :, None] >> bits & 1).reshape(rows, -1)
    ones = planes.mean(axis=0)
    planes, ones = planes[:, ones % 1 > 0], ones[ones % 1 > 0]
    _, distinct = np.unique(np.sqrt(np.arange(rows) + np.pi) @ planes, return_index=True)
    balance = 2 * np.sqrt(ones * (1 - ones))[distinct]
    return float(np.maximum(rows > 2, (rows / 11 - 0.45) * balance).sum())
