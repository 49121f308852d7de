"""A keyword spotter's parameters: a time-delay net that scores the states of word models."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

from hwsim.errors import InputError
from hwsim.models.neural import NeuralNet
from hwsim.models.rules import Floats, check_distinct, check_name, finite_array
from hwsim.speech.frontend import Standardised

#: A threshold is a whole number of steps, and less than the most from 0. Both are in nats.
THRESHOLD_STEP, MOST_THRESHOLD = 1 / 8, 16.0
#: Each array of parameters, and its axes. Weights have their inputs first.
ARRAYS = {
    "first": ("frames", "features", "channels"),
    "first_bias": ("channels",),
    "taps": ("blocks", "taps", "channels"),
    "mix": ("blocks", "channels", "channels"),
    "mix_bias": ("blocks", "channels"),
    "last": ("channels", "states", "words"),
    "last_bias": ("states", "words"),
}


def checked_threshold(threshold: object) -> float:
    """The nearest threshold that the hardware's port can hold."""
    most = MOST_THRESHOLD - THRESHOLD_STEP
    if not isinstance(threshold, Real) or not abs(float(threshold)) <= most:
        raise InputError(f"the threshold is {threshold!r:.40}; it must be from {-most} to {most} nats")
    return round(float(threshold) / THRESHOLD_STEP) * THRESHOLD_STEP


@dataclass(frozen=True, eq=False)
class Spotter:
    """The `first` layer reads a few frames of features, newest first. Each block filters every channel over time with
    its `taps`, and then `mix`es the channels. The `last` layer scores each state of each word against the background.

    `reach` bounds the hidden values that hardware follows. A word is detected if its score peaks above `threshold`.
    """

    words: tuple[str, ...]
    frontend: Standardised
    first: Floats
    first_bias: Floats
    taps: Floats
    mix: Floats
    mix_bias: Floats
    last: Floats
    last_bias: Floats
    reach: float = 32.0
    threshold: float = 0.0
    columns: ClassVar[None] = None
    parameter_kind: ClassVar[None] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", tuple(check_name(word, "a keyword") for word in self.words))
        check_distinct(self.words, "keywords")
        if not (self.frontend and self.frontend.causal):
            raise InputError("a spotter needs a causal frontend, such as the filterbank")
        sizes = {"words": len(self.words), "features": self.frontend.gives[0]}
        for name, axes in ARRAYS.items():
            array = finite_array(
                getattr(self, name), name, {f"{i}: {a}": sizes.get(a) for i, a in enumerate(axes)}
            )
            sizes |= dict(zip(axes, array.shape, strict=True))
            object.__setattr__(self, name, array)
        if not 1 <= self.reach <= 2**16:
            raise InputError(f"reach is {self.reach}; it must be from 1 to {2**16}")
        object.__setattr__(self, "threshold", checked_threshold(self.threshold))

    @property
    def rate(self) -> int:
        return self.frontend.rate

    @property
    def weights(self) -> int:
        return sum(getattr(self, name).size for name in ARRAYS)


#: One net for all labels, where a `ModelSet` has a model for each.
Net = NeuralNet | Spotter
