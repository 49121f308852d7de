"""Front ends: what turns a recording into the input of a set of models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Cepstra:
    """Mel cepstra and deltas. `codebook` is [symbols, features], or None for Gaussian models."""

    rate: int = 8000
    codebook: NDArray[Any] | None = None

    @property
    def gives(self) -> tuple[int, str]:
        return (26, "features") if self.codebook is None else (len(self.codebook), "symbols")


Frontend = Cepstra
