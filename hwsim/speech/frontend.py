"""Front ends: what turns recordings into the input of a set of models. One is stored in the model file.

Each has `gives`, the models' input; `codebook`, the vector quantiser that a netlist must include, or None;
`process`, from a recording to the netlist's input; and `symbols`, from that to the models' symbols.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats, Ints
from hwsim.speech.audio import at_rate, check_rate
from hwsim.speech.features import FEATURES, STATIC, cepstra
from hwsim.speech.quantisers import nearest, quantise

MAX_LEVELS = 2**16
CEPSTRA_RATES = 4000, 48_000
#: A recording at this share of a front end's rate still reaches into the highest mel filter.
_LEAST_SHARE_OF_RATE = 7 / 8


def _checked(values: Any, field: str, shape: tuple[int | None, ...]) -> Floats:
    try:
        array = np.array(values, dtype=np.float64)
    except (ValueError, TypeError):
        raise InputError(f"{field} must be a rectangular array of numbers") from None
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(size == 0 or wanted not in (None, size) for size, wanted in sizes):
        allowed = [size or "any" for size in shape]
        raise InputError(f"{field} has shape {list(array.shape)}; it must be {allowed}")
    if not np.isfinite(array).all():
        raise InputError(f"{field} holds NaN or infinity; values must be finite")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Waveform:
    """Kehagias's front end: a symbol per sample, in `levels` equal steps between the recording's peaks."""

    rate: int = 8000
    levels: int = 4
    codebook: ClassVar[None] = None

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if not isinstance(self.levels, int | np.integer) or not 2 <= self.levels <= MAX_LEVELS:
            raise InputError(f"levels is {self.levels!r}; it must be a whole number from 2 to {MAX_LEVELS}")

    @property
    def gives(self) -> tuple[int, str]:
        return self.levels, "symbols"

    def process(self, samples: Any, rate: int) -> Ints:
        return quantise(at_rate(samples, rate, self.rate), self.levels, -1, 1)[:, None]

    def symbols(self, X: Any) -> Ints:
        return np.reshape(X, (-1, 1))


@dataclass(frozen=True, eq=False)
class Codebook:
    """A vector quantiser [symbols, features] for features that were computed elsewhere."""

    codebook: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "codebook", _checked(self.codebook, "codebook", (None, None)))

    @property
    def gives(self) -> tuple[int, str]:
        return len(self.codebook), "symbols"

    def process(self, samples: Any, rate: int) -> Floats:
        raise InputError("these models were trained on ready-made features, so they cannot take recordings")

    def symbols(self, features: Any) -> Ints:
        """[frames, 1]: each frame's nearest code word."""
        return nearest(self.codebook, features)[:, None]


@dataclass(frozen=True, eq=False)
class Cepstra:
    """(`features.cepstra` − `offset`) / `scale`, with a `codebook` [symbols, 26] for discrete models.

    Equal spreads make plain Euclidean distance a fair measure, and let one number format suit all features.
    """

    rate: int = 8000
    offset: Any = (0.0,) * FEATURES
    scale: Any = (1.0,) * FEATURES
    codebook: Floats | None = None

    def __post_init__(self) -> None:
        lowest, highest = CEPSTRA_RATES
        if not lowest <= check_rate(self.rate) <= highest:
            raise InputError(f"the sample rate is {self.rate}; mel cepstra need {lowest} to {highest} Hz")
        object.__setattr__(self, "offset", _checked(self.offset, "offset", (FEATURES,)))
        object.__setattr__(self, "scale", _checked(self.scale, "scale", (FEATURES,)))
        if self.scale.min() < 1e-9:
            raise InputError(f"scale has {self.scale.min():g}; each value must be at least 1e-9")
        if self.codebook is not None:
            object.__setattr__(self, "codebook", _checked(self.codebook, "codebook", (None, FEATURES)))

    @classmethod
    def fit(cls, rate: int, unscaled: Sequence[Floats]) -> Cepstra:
        """The front end that gives these outputs of `Cepstra(rate)` a mean of 0 and a variance of 1."""
        frames = np.concatenate(unscaled)
        return cls(rate, frames.mean(axis=0), np.maximum(frames.std(axis=0), 1e-3))

    @property
    def gives(self) -> tuple[int, str]:
        return (FEATURES, "features") if self.codebook is None else (len(self.codebook), "symbols")

    def standardised(self, unscaled: Floats) -> Floats:
        return (unscaled - self.offset) / self.scale

    def process(self, samples: Any, rate: int) -> Floats:
        return self.standardised(cepstra(self._resampled(samples, rate), self.rate))

    def _resampled(self, samples: Any, rate: int) -> Floats:
        """Models that listen to a band which the recording lacks mistake one word for another."""
        if check_rate(rate) < _LEAST_SHARE_OF_RATE * self.rate:
            raise InputError(
                f"the recording's rate is {rate:,} Hz, so it lacks the top of the band of models trained at "
                f"{self.rate:,} Hz; train them with a recording at {rate:,} Hz among the others"
            )
        return at_rate(samples, rate, self.rate)

    def symbols(self, features: Any) -> Ints:
        """[frames, 1]: each frame's nearest code word."""
        if self.codebook is None:
            raise InputError("this frontend has no codebook, so it gives features and no symbols")
        return nearest(self.codebook, features)[:, None]

    def recoloured(self, features: Floats, lengths: Ints, rng: np.random.Generator) -> Floats:
        """The same utterances through other microphones: a fixed filter adds a constant to the cepstra."""
        shifts = np.zeros((len(lengths), FEATURES))
        shifts[:, 1:STATIC] = rng.normal(0, 0.6, (len(lengths), STATIC - 1))
        return features + np.repeat(shifts * features.std(axis=0), lengths, axis=0)


Frontend = Cepstra | Waveform | Codebook


def check_frontend(frontend: Frontend | None, size: int, what: str) -> None:
    """A front end must give as many `symbols` or `features` as its models take."""
    if frontend is not None and (given := frontend.gives) != (size, what):
        raise InputError(f"the frontend gives {given[0]} {given[1]}, but the models take {size} {what}")
