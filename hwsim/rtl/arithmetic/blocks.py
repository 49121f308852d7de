"""How tables and memories divide between block RAM and logic."""

from __future__ import annotations

import numpy as np

from hwsim.netlist.batch import Array

BLOCK_BITS = 4096  # of an iCE40 block RAM
LOGIC_ROM_BITS = 1024  # Yosys puts a larger table in block RAM
MOST_SPILLED_LUTS = 120  # that are spent to save a block RAM


def blocks(words: int, bits: int) -> int:
    """The block RAMs that a memory takes, in the best of their shapes."""
    return min(-(-bits // width) * -(-words * width // BLOCK_BITS) for width in (16, 8, 4, 2))


def spill(codes: Array) -> tuple[int, int] | None:
    """For a table that counts from 0: the word and the bit from which it is cheaper as logic than one more block."""
    bits, rest = int(codes.max()).bit_length(), len(codes) % BLOCK_BITS
    if len(codes) * bits <= BLOCK_BITS or not rest * bits % BLOCK_BITS:
        return None
    kept = rest * bits // BLOCK_BITS * BLOCK_BITS // (1 << (rest - 1).bit_length())
    cheap = table_luts(codes[-rest:, None] >> kept) <= MOST_SPILLED_LUTS
    return (len(codes) - rest, kept) if cheap and (kept or rest < len(codes)) else None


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
