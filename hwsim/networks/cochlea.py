"""Lyon and Mead's cochlea (Lippmann's section 3), and a recogniser's front end that is built on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist import Builder, Kind, Netlist, Wire, compose, interleave, join
from hwsim.netlist.builder import MOST_STAGES
from hwsim.netlist.wire import Floats, frozen
from hwsim.speech.features import STATIC, WINDOW_MS, sounding, too_short
from hwsim.speech.frontend import Standardised

FRAMES_PER_SECOND = 100
SECTIONS = 49
LOWEST_HERTZ = 150.0
HIGHEST_SHARE = (
    0.375  # of the sample rate; any higher, and aliasing parts the first taps from the analog ones
)
Q = 1.0
TAPS_PER_BAND = 2
SMOOTHING_HERTZ = 40.0
# Where the limiters of the logarithmic amplifier give way. Powers of two make their gains plain shifts.
KNEES = frozen(4.0 ** np.arange(-4, 2))
# Features stop this many standard deviations out. Speech stays inside, and the recogniser's formats need no more.
LIMIT = 12.0


def cochlea(
    rate: int = 8000,
    sections: int = SECTIONS,
    *,
    highest: float | None = None,
    lowest: float = LOWEST_HERTZ,
    q: float = Q,
) -> Netlist:
    """A cascade of second-order sections, from samples between −1 and 1 to the output `taps`.

    Their frequencies fall in equal ratios from `highest` (3/8 of the rate) to `lowest`. Each adds a
    little gain below its own frequency and cuts off above it, so every tap has a peak and a steep edge.
    """
    highest = HIGHEST_SHARE * rate if highest is None else highest
    if not 0 < lowest <= highest < np.inf:
        raise InputError(
            f"a cochlea's frequencies must fall and stay above 0, not go from {highest} to {lowest}"
        )
    if not isinstance(sections, int | np.integer) or not 1 <= sections <= MOST_STAGES:
        raise InputError(f"sections is {sections!r}; it must be a whole number from 1 to {MOST_STAGES}")
    b = Builder("cochlea")
    samples = b.input("samples", 1, low=-1, high=1)
    hertz = np.geomspace(highest, lowest, sections)
    return b.build({"taps": b.filter("taps", samples, hertz, rate, q=q, stages=sections)})


def envelopes(
    taps: int = SECTIONS,
    rate: int = 8000,
    *,
    taps_per_band: int = TAPS_PER_BAND,
    smoothing: float = SMOOTHING_HERTZ,
) -> Netlist:
    """The hair cells: from a cochlea's `taps` to each band's mean rectified signal, the output `envelopes`."""
    if not isinstance(taps_per_band, int | np.integer) or not 1 <= taps_per_band < taps / 2:
        raise InputError(
            f"taps_per_band is {taps_per_band!r}; it must be a whole number under half of {taps}"
        )
    b = Builder("envelopes")
    bands = band_passed(b, b.input("taps", taps, low=-1, high=1)[::taps_per_band])
    smoothed = b.filter("envelopes", b.activation("rectified", bands, "ramp"), smoothing, rate, stages=2)
    return b.build({"envelopes": smoothed[1::2]})


def cochlear_cepstra(rate: int = 8000, knees: Floats = KNEES) -> Netlist:
    """From samples to the output `cepstra`, every 10 ms: 13 of the compressed envelopes, then their slopes."""
    ear = compose(compose(emphasis(), cochlea(rate)), envelopes(rate=rate))
    b = Builder("cepstra")
    levels = compressed(b, b.input("envelopes", len(ear.outputs["envelopes"])), knees)
    return compose(ear, b.build({"cepstra": cepstra_and_slopes(b, levels)}), every=hop(rate), name="cochlea")


@dataclass(frozen=True, eq=False)
class Ear(Standardised):
    """A front end whose features are made in the design, which therefore takes samples.

    `build(rate)` gives its analysis. The host only sets the gain, and finds where the word starts and ends.
    """

    kind: str = field(default="cochlea", kw_only=True)
    build: Callable[[int], Netlist] = field(default=cochlear_cepstra, kw_only=True, repr=False)

    @property
    def size(self) -> int:
        (features,) = self.analysis().outputs.values()
        return len(features)

    def analysis(self) -> Netlist:
        return self.build(self.rate)

    def netlist(self) -> Netlist:
        return front_end(self)

    def process(self, samples: Any, rate: int) -> Floats:
        """[samples, 1] with a peak of 1, without the silence at either end."""
        samples = self.resampled(samples, rate)
        window, step = self.rate * WINDOW_MS // 1000, hop(self.rate)
        if len(samples) < window + 2 * step:
            raise too_short(samples, self.rate, 1000 * (window + 2 * step) / self.rate)
        energy = np.lib.stride_tricks.sliding_window_view(samples, window)[::step].var(axis=1) + 1e-12
        frames = sounding(10 * np.log10(energy / energy.max()))
        return samples[frames.start * step : frames.stop * step + window, None]


def front_end(frontend: Ear) -> Netlist:
    """From samples to the output `features`: the analysis, standardised as the models were trained."""
    b, gain = Builder("standardiser"), 1 / frontend.scale
    negated = b.sum_groups("negated", b.input("cepstra", len(gain)), 1, -gain, frontend.offset * gain)
    limit = b.constant("feature_limit", -LIMIT, Kind.REAL, learned=False).tile(len(gain))
    capped, _ = b.max("negated_capped", interleave([negated, limit]), 2)
    features, _ = b.max("features", interleave([b.add("capped", capped, signs=(-1,)), limit]), 2)
    return compose(frontend.analysis(), b.build({"features": features}), name=frontend.kind)


def hop(rate: int) -> int:
    """Samples per frame."""
    return round(rate / FRAMES_PER_SECOND)


def band_passed(b: Builder, taps: Wire) -> Wire:
    """A second difference along the taps takes away the low frequencies that they all pass, and leaves a band."""
    return b.add("bands", taps[:-2], taps[1:-1], taps[2:], signs=(1, -2, 1))


def cosines(bands: int, count: int = STATIC) -> Floats:
    """[count, bands]: the weights that turn a spectrum's levels into cepstra."""
    return np.cos(np.pi / bands * np.outer(np.arange(count), np.arange(bands) + 0.5))


def cepstra_and_slopes(b: Builder, levels: Wire, weights: Floats | None = None) -> Wire:
    """Sums over a frame's levels, by default with 13 cosines, and the slope of each over the last five frames."""
    recent = [b.sum("cepstra", levels, cosines(len(levels)) if weights is None else weights, learned=False)]
    for age in range(1, 5):
        recent.append(b.delay(f"cepstra_{age}_ago", recent[-1]))
    return join([recent[0], b.add("slopes", *recent[:2], *recent[3:], signs=(2, 1, -1, -2))])


def emphasis() -> Netlist:
    """A first difference. Without it, a vowel's strong low harmonics leak into every band."""
    b = Builder("emphasis")
    samples = b.input("samples", 1, low=-1, high=1)
    return b.build({"samples": b.add("emphasised", samples, b.delay("last_sample", samples), signs=(1, -1))})


def compressed(b: Builder, x: Wire, knees: Floats = KNEES) -> Wire:
    """A logarithmic amplifier by successive detection: the sum of min(x / knee, 1), which is 0 in silence."""
    limits = b.constant("knees", -knees, Kind.REAL, period=x.period, learned=False)
    # An envelope is never negative. The ramp proves that, and so spares every later format ten bits.
    inverted = b.add("inverted", b.activation("positive", x, "ramp"), signs=(-1,))
    limited, _ = b.max("limited", interleave([inverted.repeat(len(knees)), limits.tile(len(x))]), 2)
    return b.sum_groups("levels", limited, len(knees), np.tile(-1 / knees, len(x)), learned=False)
