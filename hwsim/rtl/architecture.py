"""How far a design's arithmetic is shared in time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from hwsim.errors import InputError


@dataclass(frozen=True)
class Architecture:
    """About how many `clocks` a unit may take: 0 for a frame per clock, and infinity for the least hardware."""

    clocks: float = 0

    @classmethod
    def of(cls, fold: Fold) -> Architecture:
        """False, True, or a number of clocks. As everywhere in Python, 1 is True."""
        if isinstance(fold, Architecture):
            return fold
        if not isinstance(fold, Integral | np.bool_) or fold < 0:
            raise InputError(f"fold must be True, False or a number of clock cycles, not {fold!r}")
        return cls(math.inf if fold == 1 else int(fold))

    @property
    def folded(self) -> bool:
        return self.clocks > 0

    def __str__(self) -> str:
        return {0: "a frame per clock", math.inf: "folded"}.get(self.clocks, f"folded by {self.clocks}")


Fold = bool | int | Architecture
PARALLEL = Architecture()
