"""A large dense Sum for several frames at once, which fetches each weight once in place of once a frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hwsim.netlist.wire import Floats
from hwsim.reference.loops import Emitter

FRAMES = 6


def block_vectors(lanes: int) -> int:
    """Vectors of sums per frame, such that a block fits the 32 registers of AVX-512, or the 16 of AVX2."""
    return lanes // 2


@dataclass(frozen=True, eq=False)
class Matrix:
    """For each of `FRAMES` rows of registers, `weights @ x + bias`. Rows lie their strides apart."""

    lanes: int
    x: int
    x_stride: int
    out: int
    out_stride: int
    weights: Floats
    bias: Floats

    @property
    def cost(self) -> float:
        return self.weights.size / self.lanes

    def emit(self, code: Emitter) -> None:
        f, width, terms = code.f, block_vectors(self.lanes), self.weights.shape[1]
        table = np.pad(
            np.column_stack([self.bias, self.weights]), ((0, self.out_stride - len(self.bias)), (0, 0))
        )
        blocks = table.reshape(-1, width * self.lanes, terms + 1).swapaxes(1, 2)
        vector, address = code.constants(blocks), code.numbers(np.array([self.x, self.out]))
        x, out = address(0), address(1)
        for block in code.each(len(blocks)):
            first = code.index(block, terms + 1)
            biases = [vector(code.index(first, width, k)) for k in range(width)]
            sums = [[f.variable(code.type, bias) for bias in biases] for _ in range(FRAMES)]
            for term in code.each(terms):
                weights = [
                    vector(code.index(code.index(term, 1, first), width, width + k)) for k in range(width)
                ]
                for frame, slots in enumerate(sums):
                    value = code.spread(code.scalar(code.index(frame, self.x_stride, code.index(term, 1, x))))
                    for slot, weight in zip(slots, weights, strict=True):
                        f.store(code.type, code.multiply_add(value, weight, f.load(code.type, slot)), slot)
            for frame, slots in enumerate(sums):
                row = code.index(frame, self.out_stride, code.index(block, width * self.lanes, out))
                for k, slot in enumerate(slots):
                    code.store(code.index(k, self.lanes, row), f.load(code.type, slot))
