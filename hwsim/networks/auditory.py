"""The five physiological front ends of Lippmann's section 3, each a netlist from samples to the output `cepstra`.

The review gives each a line. docs/frontends.md says what that leaves open, and what was chosen. All five
listen to the cochlea, and give 26 values every 10 ms, as `cochlear_cepstra` does.
"""

from __future__ import annotations

import numpy as np

from hwsim.netlist import Builder, Kind, Netlist, Wire, compose, interleave, join
from hwsim.netlist.wire import Floats, Ints
from hwsim.networks.cochlea import (
    FRAMES_PER_SECOND,
    HIGHEST_SHARE,
    LOWEST_HERTZ,
    SECTIONS,
    SMOOTHING_HERTZ,
    TAPS_PER_BAND,
    band_passed,
    cepstra_and_slopes,
    cochlea,
    compressed,
    cosines,
    emphasis,
    hop,
)
from hwsim.speech.features import STATIC

THRESHOLDS = np.array([1 / 16, 1 / 4, 1])
COMPARATOR_GAIN = 64  # any steeper, and rounding in the cochlea takes scores out of their budget
TIMER_SECONDS = 0.004
EDGES_PER_BAND = 6
MEAN_RATE_CEPSTRA = 8
PITCH_HERTZ = 80, 330


def ghitza(rate: int = 8000) -> Netlist:
    """A histogram of the intervals between upward crossings of thresholds, pooled over the bands."""
    b = Builder("ghitza")
    return _behind_the_cochlea(b, rate, cepstra_and_slopes(b, _interval_histogram(b, rate)))


def seneff(rate: int = 8000) -> Netlist:
    """Each band's mean rate, and its synchrony: how well it repeats after one period of its own frequency."""
    b = Builder("seneff")
    firing = b.activation("firing", band_passed(b, _taps(b)), "ramp")
    period_ago = delayed(b, firing, np.rint(band_periods(rate)).astype(np.int64)[:, None])
    unrepeated = b.activation("unrepeated", b.add("change", firing, period_ago, signs=(1, -1)), "ramp")
    levels = compressed(b, _frame_means(b, join([firing, unrepeated]), rate))
    # The synchrony spectrum is firing² / unrepeated. Levels are logs, so the cosine sums can do the division.
    mean, synchrony = (cosines(len(firing), n) for n in (MEAN_RATE_CEPSTRA, STATIC - MEAN_RATE_CEPSTRA))
    weights = np.block([[mean, 0 * mean], [2 * synchrony, -synchrony]])
    return _behind_the_cochlea(b, rate, cepstra_and_slopes(b, levels, weights))


def shamma(rate: int = 8000) -> Netlist:
    """Saturating hair cells on the taps themselves, each inhibited by its two neighbours."""
    b = Builder("shamma")
    cells = b.activation("hair_cells", _taps(b), "tanh")
    inhibited = b.add("inhibited", cells[:-2], cells[1:-1], cells[2:], signs=(-1, 2, -1))
    levels = compressed(b, _frame_means(b, b.activation("firing", inhibited, "ramp"), rate))
    return _behind_the_cochlea(b, rate, cepstra_and_slopes(b, levels))


def deng_geisler(rate: int = 8000) -> Netlist:
    """The correlation of each band's hair cell with the next but one, which a tone reaches a whole cycle later."""
    b = Builder("deng-geisler")
    cells = b.activation("hair_cells", b.add("drive", band_passed(b, _taps(b)), signs=[1 / 2]), "tanh")
    correlation = _frame_means(b, b.product("agreement", cells[:-2], cells[2:]), rate)
    levels = compressed(b, b.add("correlation", correlation, signs=[4]))
    return _behind_the_cochlea(b, rate, cepstra_and_slopes(b, levels))


def hunt_lefebvre(rate: int = 8000) -> Netlist:
    """Two spectra: the part of each band that repeats at a voice's pitch, and each band's onsets."""
    b = Builder("hunt-lefebvre")
    firing = b.activation("firing", band_passed(b, _taps(b)), "ramp")
    bands, step = len(firing), max(n for n in range(1, hop(rate) // 10 + 1) if hop(rate) % n == 0)
    pulses, slow = b.filter("pulses", firing, 300, rate).every(step), rate / step  # about 1,000 a second
    lags = np.arange(round(slow / PITCH_HERTZ[1]), round(slow / PITCH_HERTZ[0]) + 1)
    # The larger of a signal and its past is least, on average, at the lag after which it repeats.
    pairs = interleave([pulses.repeat(len(lags)), delayed(b, pulses, np.tile(lags, (bands, 1)))])
    means = b.filter("means", join([b.max("larger", pairs, 2)[0], pulses]), 20, slow).every(hop(rate) // step)
    best, _ = b.max("best_match", b.add("match", means[:-bands], signs=[-1]), len(lags))
    chance = b.sum_groups("mismatch", means[:-bands], len(lags), 1 / len(lags), learned=False)
    levels = compressed(b, join([b.add("periodic", best, chance, signs=(4, 4)), means[-bands:]]))
    adapted = b.filter("adapted", levels[bands:], 3, FRAMES_PER_SECOND)
    onsets = b.activation("onsets", b.add("rise", levels[bands:], adapted, signs=(1, -1)), "ramp")
    cepstra = b.sum(
        "cepstra", join([levels[:bands], onsets]), np.kron(np.eye(2), cosines(bands)), learned=False
    )
    return _behind_the_cochlea(b, rate, cepstra)


def _interval_histogram(b: Builder, rate: int) -> Wire:
    """For each bin, from the shortest, the time that all detectors spend in intervals of about its length.

    The comparators are steep but smooth, and the bins are overlapping triangles. With hard ones, a rounding
    error of any size would move whole counts, and no word length would keep hardware close to float.
    """
    bands, periods, levels = band_passed(b, _taps(b))[::2], band_periods(rate)[::2], len(THRESHOLDS)
    offsets = np.tile(-COMPARATOR_GAIN * THRESHOLDS, len(bands))
    excess = b.add(
        "excess", bands.repeat(levels), signs=[COMPARATOR_GAIN], bias=offsets, learned=False, limit=16
    )
    above = b.activation("above", excess, "sigmoid")
    rise = b.add("rise", above, b.delay("was_above", above), signs=(1, -1))
    crossing = b.activation("crossing", rise, "ramp")
    # A timer charges toward 1 like a capacitor, and so cannot overflow. A crossing reads it and empties it.
    decay = np.exp(-1 / (TIMER_SECONDS * rate))
    charge = b.delay("charge", b.later("left", len(crossing), Kind.REAL))
    timer = b.add("timer", charge, signs=[decay], bias=1 - decay, learned=False)
    interval = b.product("interval", crossing, timer)
    b.add("left", timer, interval, signs=(1, -1))

    # A band feeds only the bins near its own period. A triangle is a second difference of ramps.
    edges = interval_edges(rate)
    first = np.clip(np.searchsorted(edges, periods) - EDGES_PER_BAND // 2, 0, len(edges) - EDGES_PER_BAND)
    near, readings = first[:, None] + np.arange(EDGES_PER_BAND), 1 - decay**edges
    copies = interval[np.arange(len(interval)).reshape(-1, 1, levels).repeat(EDGES_PER_BAND, axis=1)]
    past = b.add("past_edge", copies, bias=-readings[near].repeat(levels), learned=False)
    ramps = b.sum_groups("ramps", b.activation("ramp", past, "ramp"), levels)
    triangles = np.zeros((len(edges), *near.shape))
    for band, own in enumerate(near):
        slopes = np.diff(np.eye(len(own)), axis=0) / np.diff(readings[own])[:, None]
        triangles[own[1:-1], band] = np.diff(slopes, axis=0) * edges[own[1:-1], None] / 8
    used = triangles[triangles.any(axis=(1, 2))].reshape(-1, len(ramps))
    return _frame_means(b, b.sum("histogram", ramps, used, learned=False), rate)


def interval_edges(rate: int) -> Floats:
    """The corners of the histogram's triangles, in samples. The first bin peaks at the second of them."""
    return np.unique(np.rint(np.geomspace(2, rate / 120, 21)))


def band_periods(rate: int) -> Floats:
    """The period, in samples, at which each band peaks: its middle section's, and a fitted term for sampling."""
    share = np.geomspace(HIGHEST_SHARE, LOWEST_HERTZ / rate, SECTIONS)[::TAPS_PER_BAND][1:-1]
    return 1 / share + 3.3 * share


def _taps(b: Builder) -> Wire:
    return b.input("taps", SECTIONS, low=-1, high=1)[::TAPS_PER_BAND]


def _behind_the_cochlea(b: Builder, rate: int, cepstra: Wire) -> Netlist:
    return compose(compose(emphasis(), cochlea(rate)), b.build({"cepstra": cepstra}), name=b.name)


def _frame_means(b: Builder, x: Wire, rate: int) -> Wire:
    return b.filter("means", x, SMOOTHING_HERTZ, rate, stages=2)[1::2].every(hop(rate))


def delayed(b: Builder, x: Wire, lags: Ints) -> Wire:
    """Each element of `x` at each lag in its row of `lags`. All the lines are one Delay, which shifts itself."""
    depths = lags.max(axis=1)
    starts = np.cumsum(depths) - depths
    line = b.later("delay_line", int(depths.sum()), Kind.REAL, period=x.period)
    feeds = np.arange(len(line)) - 1
    feeds[starts] = len(line) + np.arange(len(x))
    return b.delay("delay_line", join([line, x])[feeds])[starts[:, None] + lags - 1]
