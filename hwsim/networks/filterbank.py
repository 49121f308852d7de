"""The causal front end: a bank of band-passes, a logarithm and a gain control, in a dozen units.

Each unit does one thing for all bands, so that folded hardware builds it once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hwsim.netlist import Builder, Kind, Netlist, Wire, compose, interleave, join
from hwsim.netlist.wire import Floats
from hwsim.networks.cochlea import Ear
from hwsim.speech.audio import PCM_STEP, mono, pcm
from hwsim.speech.frontend import check_band

BANDS = 22
SECTIONS = 3
LOWEST_HERTZ, HIGHEST_SHARE = 150.0, 0.42  # of the sample rate
FRAME_SECONDS = 0.016
COEFFICIENT_STEP = 2.0**-13
#: The logarithm is the least of its tangents at these envelopes, which is within half a decibel of it.
TANGENTS = 2.0 ** -np.arange(2, 18)
#: Of a resonator, in steps between centres. Neighbouring bands then cross about 5 dB down.
_WIDTH = 1.4
#: The gain control's share of each new frame, for a time constant of a second; and its start, in nats under full scale.
_ADAPTATION, _FIRST_QUIETNESS = 1 / 64, 8.0


def hop(rate: int) -> int:
    """Samples per frame."""
    return 2 * round(rate * FRAME_SECONDS / 2)


def delay_line(b: Builder, name: str, x: Wire, length: int, initial: float = 0.0) -> Wire:
    """`x` one frame ago, then two, and so on up to `length`, in a single Delay."""
    line = b.later(name, len(x) * length, x.kind, period=x.period, levels=x.levels)
    return b.delay(name, join([x, line])[: len(line)], initial, learned=False)


def resonators(rate: int) -> Floats:
    """[bands, 4]: weights of a section's last two outputs and last two inputs, for a gain of 1 at its peak.

    The centres are equal steps apart in mels.
    """
    low, high = np.log1p(np.array([LOWEST_HERTZ, HIGHEST_SHARE * rate]) / 700)
    mels, step = np.linspace(low, high, BANDS, retstep=True)
    angle, width = 2 * np.pi / rate * 700 * np.array([np.expm1(mels), np.exp(mels) * step * _WIDTH])
    radius = np.exp(-width / 2)
    first, second = _rounded(np.array([(1 + radius**2) * np.cos(angle), -(radius**2)]))
    z = np.exp(-1j * angle)
    gain = _rounded(np.abs((1 - first * z - second * z**2) / (1 - z)))
    return np.column_stack([first, second, gain, -gain])


def _rounded(weights: Floats) -> Floats:
    return np.round(weights / COEFFICIENT_STEP) * COEFFICIENT_STEP


def envelopes(rate: int) -> Netlist:
    """From 16-bit samples to the output `envelopes`: each band's mean rectified signal, at every sample.

    A band is a cascade of resonators. Each reads the one before it a sample late, so all of them are one Sum.
    """
    b, size = Builder("envelopes"), SECTIONS * BANDS
    sample = b.input("samples", 1, low=-1, high=1 - PCM_STEP, resolution=PCM_STEP)
    past = delay_line(b, "past", join([sample, b.later("bands", size, Kind.REAL)]), 2)
    last, before = past[: size + 1], past[size + 1 :]
    feeds = np.maximum(np.arange(size) + 1 - BANDS, 0)
    terms = interleave([last[1:], before[1:], last[feeds], before[feeds]])
    weights = np.tile(resonators(rate).ravel(), SECTIONS)
    # In digital silence, rounding holds the lowest band over a hundred steps from 0, and the logarithm shows that.
    bands = b.sum_groups("bands", terms, 4, weights, learned=False, limit=2, resolution=2.0**-27)
    share = 2.0 ** -round(np.log2(hop(rate) / 2))
    earlier = b.delay("earlier_envelopes", b.later("envelopes", BANDS, Kind.REAL))
    rectified = b.activation("rectified", bands[-BANDS:], "ramp")
    smoothed = b.add("envelopes", earlier, rectified, signs=(1 - share, share), limit=1, resolution=2.0**-30)
    return b.build({"envelopes": smoothed})


def levels() -> Netlist:
    """From a frame's `envelopes` to the output `features`: their logarithms, less the recent mean of them all.

    That subtraction is the gain control. A level is in nats of amplitude, of 8.7 dB each.
    """
    b = Builder("levels")
    x = b.input("envelopes", BANDS).repeat(len(TANGENTS))
    slopes, heights = np.tile([-1 / TANGENTS, _rounded(1 - np.log(TANGENTS))], BANDS)
    tangents = b.sum_groups("tangents", x, 1, slopes, heights, learned=False, limit=16, resolution=2.0**-8)
    quietness, _ = b.max("quietness", tangents, len(TANGENTS))
    # `usual` is a leaky total, not a mean, so the fine steps that a mean would need do not widen the features.
    start = _FIRST_QUIETNESS / _ADAPTATION
    earlier = b.delay("earlier_usual", b.later("usual", 1, Kind.REAL), start, learned=False)
    terms, shares = join([earlier, quietness]), [1 - _ADAPTATION, *_rounded(np.full(BANDS, 1 / BANDS))]
    usual = b.sum_groups(
        "usual", terms, None, shares, learned=False, limit=16 / _ADAPTATION, resolution=2.0**-8
    )
    features = b.add(
        "features", usual.tile(BANDS), quietness, signs=(_ADAPTATION, -1), limit=16, resolution=2.0**-8
    )
    return b.build({"features": features})


def filterbank(rate: int) -> Netlist:
    """From samples to the output `features`, every 16 ms."""
    return compose(envelopes(rate), levels(), every=hop(rate), name="filterbank")


@dataclass(frozen=True, eq=False)
class FilterBank(Ear):
    """The front end that needs nothing of the host: it takes samples as a microphone gives them."""

    kind: str = field(default="filterbank", kw_only=True)
    build: Callable[[int], Netlist] = field(default=filterbank, kw_only=True, repr=False)
    causal = True

    def process(self, samples: Any, rate: int) -> Floats:
        check_band(rate, self.rate)
        return np.concatenate(list(pcm([mono(samples)], rate, self.rate)))[:, None]
