"""Front ends: what turns recordings into the input of a set of models. One is stored in the model file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist import Netlist, compose
from hwsim.netlist.wire import Floats, Ints
from hwsim.speech.audio import at_rate, check_rate
from hwsim.speech.features import FEATURES, cepstra
from hwsim.speech.quantisers import nearest, quantise

MAX_LEVELS = 2**16
FEATURE_RATES = 4000, 48_000
#: A recording at this share of a front end's rate still reaches into the highest mel filter.
_LEAST_SHARE_OF_RATE = 7 / 8


def _checked(values: Any, name: str, shape: tuple[int | None, ...]) -> Floats:
    try:
        array = np.array(values, dtype=np.float64)
    except (ValueError, TypeError):
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(size == 0 or wanted not in (None, size) for size, wanted in sizes):
        allowed = [size or "any" for size in shape]
        raise InputError(f"{name} has shape {list(array.shape)}; it must be {allowed}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity; values must be finite")
    array.flags.writeable = False
    return array


class Frontend:
    """A front end has two parts: `process` runs on the host, and `netlist` is in the design.

    Attributes:
        kind: Its name, in a model file and after `--frontend`.
        codebook: The vector quantiser that a network must include, if any.
        causal: Whether it can listen for ever: nothing in it looks ahead, or at a whole recording.
        unit_variance: Whether its features were given a mean of 0 and a variance of 1.
    """

    kind: str
    codebook: Floats | None = None
    causal: ClassVar[bool] = False
    unit_variance: ClassVar[bool] = False

    @property
    def gives(self) -> tuple[int, str]:
        """The models' input: so many "symbols" or "features"."""
        raise NotImplementedError

    @property
    def beat_rate(self) -> float | None:
        """The rows of the design's input that make a second, if that is known."""
        return None

    def process(self, samples: Any, rate: int) -> Floats | Ints:
        """From a recording to the design's input."""
        raise NotImplementedError

    def netlist(self) -> Netlist | None:
        """From the design's input to the output `features`; None if the host has already made them."""
        return None

    def symbols(self, features: Any) -> Ints:
        """[frames, 1]: each frame's nearest code word."""
        if self.codebook is None:
            raise InputError("this frontend has no codebook, so it gives features and no symbols")
        return nearest(self.codebook, features)[:, None]


@dataclass(frozen=True, eq=False)
class Waveform(Frontend):
    """Kehagias's front end: a symbol per sample, in `levels` equal steps between the recording's peaks."""

    rate: int = 8000
    levels: int = 4
    kind = "waveform"

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if not isinstance(self.levels, int | np.integer) or not 2 <= self.levels <= MAX_LEVELS:
            raise InputError(f"levels is {self.levels!r}; it must be a whole number from 2 to {MAX_LEVELS}")

    @property
    def gives(self) -> tuple[int, str]:
        return self.levels, "symbols"

    @property
    def beat_rate(self) -> float:
        return self.rate

    def process(self, samples: Any, rate: int) -> Ints:
        return quantise(at_rate(samples, rate, self.rate), self.levels, -1, 1)[:, None]

    def symbols(self, features: Any) -> Ints:
        return np.reshape(features, (-1, 1))


@dataclass(frozen=True, eq=False)
class Codebook(Frontend):
    """A vector quantiser [symbols, features] for features that were computed elsewhere."""

    codebook: Floats = field()
    kind = "codebook"

    def __post_init__(self) -> None:
        object.__setattr__(self, "codebook", _checked(self.codebook, "codebook", (None, None)))

    @property
    def gives(self) -> tuple[int, str]:
        return len(self.codebook), "symbols"

    def process(self, samples: Any, rate: int) -> Floats:
        raise InputError("these models were trained on ready-made features, so they cannot take recordings")


@dataclass(frozen=True, eq=False)
class Standardised(Frontend):
    """Features of recordings at `rate`, less `offset` and over `scale`, with a `codebook` for discrete models.

    Equal spreads make plain Euclidean distance a fair measure, and let one number format suit all features.
    """

    rate: int = 8000
    offset: Any = None
    scale: Any = None
    codebook: Floats | None = None
    unit_variance = True

    def __post_init__(self) -> None:
        lowest, highest = FEATURE_RATES
        if not lowest <= check_rate(self.rate) <= highest:
            raise InputError(f"the sample rate is {self.rate}; this front end needs {lowest} to {highest} Hz")
        size = self.size
        offset = _checked(np.zeros(size) if self.offset is None else self.offset, "offset", (size,))
        scale = _checked(np.ones(size) if self.scale is None else self.scale, "scale", (size,))
        if scale.min() < 1e-9:
            raise InputError(f"scale has {scale.min():g}; each value must be at least 1e-9")
        object.__setattr__(self, "offset", offset)
        object.__setattr__(self, "scale", scale)
        if self.codebook is not None:
            object.__setattr__(self, "codebook", _checked(self.codebook, "codebook", (None, size)))

    @property
    def size(self) -> int:
        """Features in a frame."""
        raise NotImplementedError

    @property
    def beat_rate(self) -> float:
        """A design takes samples, unless the host makes the features."""
        return self.rate

    @property
    def gives(self) -> tuple[int, str]:
        return (self.size, "features") if self.codebook is None else (len(self.codebook), "symbols")

    def analysis(self) -> Netlist | None:
        """The part of `netlist` that comes before the offset and the scale. It has one output."""
        return None

    def fitted(self, unscaled: Floats) -> Self:
        """The front end that gives these frames a mean of 0 and a variance of 1."""
        return replace(self, offset=unscaled.mean(axis=0), scale=np.maximum(unscaled.std(axis=0), 1e-3))

    def standardised(self, unscaled: Floats) -> Floats:
        return (unscaled - self.offset) / self.scale

    def resampled(self, samples: Any, rate: int) -> Floats:
        """The recording at this front end's rate, with a peak of 1."""
        check_band(rate, self.rate)
        return at_rate(samples, rate, self.rate)


class Cepstra(Standardised):
    """`features.cepstra`, which the host computes."""

    kind = "cepstra"
    size = FEATURES
    beat_rate = 100.0

    def process(self, samples: Any, rate: int) -> Floats:
        return self.standardised(cepstra(self.resampled(samples, rate), self.rate))


def check_band(rate: int, trained_rate: int) -> None:
    """Models that listen to a band which the recording lacks mistake one word for another."""
    if check_rate(rate) < _LEAST_SHARE_OF_RATE * trained_rate:
        raise InputError(
            f"the recording's rate is {rate:,} Hz, so it lacks the top of the band of models trained at "
            f"{trained_rate:,} Hz; train them with a recording at {rate:,} Hz among the others"
        )


def check_frontend(frontend: Frontend | None, size: int, what: str) -> None:
    """A front end must give as many `symbols` or `features` as its models take."""
    if frontend is not None and (given := frontend.gives) != (size, what):
        raise InputError(f"the frontend gives {given[0]} {given[1]}, but the models take {size} {what}")


def with_front_end(net: Netlist, frontend: Frontend | None) -> Netlist:
    """The network behind its front end's netlist, if there is one and the network reads `features`."""
    front = frontend.netlist() if frontend and any(unit.name == "features" for unit in net.inputs) else None
    return net if front is None else compose(front, net, name=net.name)
