"""A spotter that is wired by hand, so that tests need not train one."""

import numpy as np

from hwsim.models.spotter import Spotter
from hwsim.networks.filterbank import BANDS, FilterBank

RATE = 8000
LOW, HIGH = 3, 16  # the bands of the two tones, at about 400 and 2,200 Hz
HERTZ = {"rising": (400, 2200), "falling": (2200, 400)}


def whistles():
    """One channel hears the low tone above the high one, and the other the reverse. A word is one, then the other."""
    first = np.zeros((2, BANDS, 2))
    first[0, LOW], first[0, HIGH] = (0.5, -0.5), (-0.5, 0.5)
    # Each channel is kept twice: as it is now, and as it was 0.2 s ago.
    first = np.tile(first, 2)
    taps = np.zeros((1, 7, 4))
    taps[0, 0, :2] = taps[0, 6, 2:] = 1
    last = np.zeros((4, 2, 2))
    last[2, 0, 0] = last[1, 1, 0] = last[3, 0, 1] = last[0, 1, 1] = 1
    last[2, 1, 0] = last[3, 1, 1] = 1
    arrays = (
        first,
        np.full(4, -0.5),
        taps,
        np.eye(4)[None],
        np.zeros((1, 4)),
        last,
        np.array([[-2, -2], [-3.0, -3]]),
    )
    return Spotter(tuple(HERTZ), FilterBank(RATE), *arrays, reach=16, threshold=1)


def whistled(words, level=0.1, pause=1.0, seed=0):
    """The samples, and each word's start, end and name. A word is two tones of 0.2 s, over a hiss 40 dB down."""
    time, gap = np.arange(RATE // 5) / RATE, np.zeros(int(pause * RATE))
    parts = [gap]
    for word in words:
        parts += [*(np.sin(2 * np.pi * hertz * time) for hertz in HERTZ[word]), gap]
    sound = np.concatenate(parts)
    sound = level * (sound + np.random.default_rng(seed).normal(0, 0.01, len(sound)))
    starts = pause + (0.4 + pause) * np.arange(len(words))
    return np.round(sound * 2**15) / 2**15, [
        (at, at + 0.4, word) for at, word in zip(starts, words, strict=True)
    ]
