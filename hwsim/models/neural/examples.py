"""Training data, as the trainers want it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwsim.models.neural.layers import Window
from hwsim.models.rules import Floats, Integers
from hwsim.netlist.batch import frame_numbers


@dataclass(frozen=True, eq=False)
class Examples:
    """Standardised frames of sequences end to end, and each sequence's class, from 0 to `classes` − 1."""

    X: Floats
    lengths: Integers
    targets: Integers
    classes: int

    @property
    def features(self) -> int:
        return self.X.shape[1]

    @property
    def frame_targets(self) -> Integers:
        return np.repeat(self.targets, self.lengths)

    def only(self, chosen: Any) -> Examples:
        """The sequences that a boolean mask selects."""
        X = self.X[np.repeat(chosen, self.lengths)]
        return Examples(X, self.lengths[chosen], self.targets[chosen], self.classes)

    def through(self, window: Window) -> Examples:
        """The frames as a delay line shows them."""
        rows = np.arange(len(self.X))[:, None] - window.lags
        started = frame_numbers(self.lengths)[:, None] >= window.lags
        X = np.where(started, self.X[np.maximum(rows, 0), window.elements], window.rest[window.elements])
        return replace(self, X=X)

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats, Integers]]:
        """All sequences, shuffled: frames [time, sequences, features], a mask of the real ones, and classes.

        Sequences of about one length go together, so that little of a batch is padding.
        """
        order = np.argsort(self.lengths * rng.uniform(0.8, 1.25, len(self.lengths)))
        starts = np.cumsum(self.lengths) - self.lengths
        for first in rng.permutation(np.arange(0, len(order), size)):
            chosen = order[first : first + size]
            time = np.arange(self.lengths[chosen].max())[:, None]
            real = time < self.lengths[chosen]
            yield self.X[starts[chosen] + time * real], real[..., None].astype(float), self.targets[chosen]
