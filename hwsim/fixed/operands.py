"""Where the machine's operands lie, how large their formats let them be, and the tables that list them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.fixed.kernel import CONSECUTIVE, REPEATED
from hwsim.fixed.machine import TILE
from hwsim.netlist import Sum
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints

Span = tuple[int, int]  # the lowest and the highest finite code


def lowest(bits: int) -> int:
    """What stands for −∞ in a register."""
    return -(1 << bits - 1)


def bits_for(span: Span) -> int:
    return 32 if lowest(32) < span[0] and span[1] < -lowest(32) else 64


def stored(codes: Ints, bits: int) -> Array:
    return np.maximum(codes, lowest(bits)).astype(f"i{bits // 8}", order="C")


@dataclass(frozen=True)
class Place:
    """Consecutive registers. `first` and `stride` are in bytes."""

    first: int
    size: int
    bits: int
    stride: int

    def operands(self, span: Span = (0, 0), neg_inf: bool = False) -> Operands:
        numbers = np.arange(self.size)
        return Operands(
            self.first + self.stride * numbers, 0 * numbers, 0 * numbers + self.bits, span, neg_inf
        )


@dataclass(frozen=True)
class Operands:
    """Each one's register, the left shift that aligns it, and its register's width. `span` is of the aligned codes."""

    places: Ints
    shifts: Ints
    bits: Ints
    span: Span
    neg_inf: bool

    @classmethod
    def none(cls) -> Operands:
        return Place(0, 0, 32, 0).operands()

    @property
    def size(self) -> int:
        """The largest magnitude."""
        return max(-self.span[0], self.span[1])

    def __getitem__(self, which: Ints) -> Operands:
        return replace(self, places=self.places[which], shifts=self.shifts[which], bits=self.bits[which])

    def beside(self, *others: Operands) -> Operands:
        """Element by element. None of them is −∞."""
        every = self, *others
        places, shifts, bits = (
            np.ravel([vars(x)[name] for x in every], "F") for name in ("places", "shifts", "bits")
        )
        size = max(x.size for x in every)
        return Operands(places, shifts, bits, (-size, size), False)

    def summed(self, unit: Sum, weights: Ints, bias: Ints) -> Span:
        """The span of a Sum's results. Its partial sums may wrap round, and come back."""
        up, down = (np.bincount(unit.group_of, np.maximum(w, 0), len(bias)) for w in (weights, -weights))
        (low, high), bias = map(float, self.span), np.where(bias == IMPOSSIBLE, 0, bias)
        ends = (bias + up * low - down * high).min(), (bias + up * high - down * low).max()
        size = (np.abs(bias) + (up + down) * float(self.size)).max()
        error = math.ceil(size * 2.0**-30) if size >= 2.0**52 else 0  # of float64
        return int(ends[0]) - error, int(ends[1]) + error


def tiled(groups: Ints, tile: int, depth: int) -> tuple[Ints, Ints]:
    """Each tile's depth, and for each of its levels the term [levels, tile] in each lane, or −1 for none."""
    sizes = np.append(groups, np.zeros(-len(groups) % tile, np.int64)).reshape(-1, tile)
    depths = np.full(len(sizes), depth) if depth else sizes.max(axis=1)
    if tile == 1 and (depths == groups).all():
        return depths, np.arange(depths.sum())[:, None]
    starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    level = (np.arange(depths.sum()) - np.repeat(np.cumsum(depths) - depths, depths))[:, None]
    return depths, np.where(level < sizes.repeat(depths, axis=0), starts.repeat(depths, axis=0) + level, -1)


def listed(places: Ints, bits: int, last_lanes: int, depths: Ints) -> Array:
    """Registers [levels, tile] as a kernel takes them. The last tile may use only `last_lanes` of its lanes."""
    table = places.astype(np.int32)
    if table.shape[1] > 1:
        unused = np.zeros(table.shape, bool)
        unused[len(unused) - depths[-1] :, last_lanes or TILE :] = True
        offsets = table - table[:, :1]
        table[((offsets == np.arange(TILE) * (bits // 8)) | unused).all(axis=1), 1] = CONSECUTIVE
        table[((offsets == 0) | unused).all(axis=1), 1] = REPEATED
    return table
