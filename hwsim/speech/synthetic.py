"""Synthetic vowels and words, so that demos and tests need no recordings. They are not speech.

A train of pulses with jitter and shimmer drives three formant resonators: the source-filter model.
"""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from hwsim.errors import InputError
from hwsim.files import replacing
from hwsim.netlist.wire import Floats
from hwsim.options import refusing_unknown

RATE = 8000

#: Typical formants of a male voice, in Hz.
_FORMANTS = {
    "ah": (730, 1090, 2440),
    "ou": (300, 870, 2240),
    "ee": (270, 2290, 3010),
    "eh": (530, 1840, 2480),
    "aw": (570, 840, 2410),
    "er": (490, 1350, 1690),
}
_BANDWIDTHS = (60, 100, 160)
VOWELS = tuple(_FORMANTS)
#: Each word glides through the vowels of its name. Some differ only in their order.
WORDS = ("ah-ee", "ee-ah", "ah-ou", "ou-ah", "aw-ee", "eh-ou", "ee-er", "ou-eh-er", "er-ah-eh", "eh-ee-aw")

_BLOCK = 40


def _voiced(formants: Floats, pitch_hz: Floats, rng: np.random.Generator) -> Floats:
    """Samples with a peak of 1, from the formants [samples, 3] and the pitch [samples] at each."""
    from scipy.signal import lfilter

    source, time = rng.normal(0, 0.002, len(pitch_hz)), rng.uniform(0, RATE / pitch_hz[0])
    while time < len(source):
        source[int(time)] += rng.normal(1, 0.04)
        time += RATE / pitch_hz[int(time)] * rng.normal(1, 0.015)
    wave = lfilter([1], [1, -0.7], source)
    steady = np.all(formants == formants[0])
    block = len(wave) if steady else _BLOCK
    for track, bandwidth in zip(formants.T, _BANDWIDTHS, strict=True):
        radius, state = np.exp(-np.pi * bandwidth / RATE), np.zeros(2)
        for first in range(0, len(wave), block):
            poles = [1, -2 * radius * np.cos(2 * np.pi * track[first] / RATE), radius**2]
            part = slice(first, first + block)
            wave[part], state = lfilter([sum(poles)], poles, wave[part], zi=state)
    wave -= wave.mean()
    return wave / np.abs(wave).max()


@refusing_unknown
def vowel(name: str, samples: int, seed: int = 0) -> Floats:
    """A steady synthetic vowel at 8 kHz, with a peak of 1. Kehagias's two are "ah" and "ou"."""
    if name not in _FORMANTS:
        raise InputError(f"there is no synthetic vowel {name!r}; choose from {', '.join(VOWELS)}")
    if samples < 1:
        raise InputError(f"samples is {samples}; it must be at least 1")
    settling = RATE // 20
    total, rng = samples + settling, np.random.default_rng([seed, VOWELS.index(name)])
    formants = np.full((total, 3), _FORMANTS[name], dtype=float)
    wave = _voiced(formants, np.full(total, 125.0), rng)[settling:]
    return wave / np.abs(wave).max()


def _word(name: str, rng: np.random.Generator) -> Floats:
    targets = np.array([_FORMANTS[part] for part in name.split("-")], dtype=np.float64)
    targets *= rng.uniform(0.93, 1.07) * rng.normal(1, 0.03, targets.shape)
    # Each vowel is held, then glides to the next; all these times vary apart from the overall tempo.
    times = np.cumsum([0, *rng.uniform(0.7, 1.3, 2 * len(targets) - 1)])
    position = np.linspace(0, times[-1], int(RATE * rng.uniform(0.28, 0.5)))
    formants = np.column_stack([np.interp(position, times, track.repeat(2)) for track in targets.T])
    pitch = rng.uniform(95, 190) * np.linspace(1, rng.uniform(0.8, 1.1), len(position))
    ramp = np.minimum(np.arange(len(position)) / (0.03 * RATE), 1)
    wave = np.pad(_voiced(formants, pitch, rng) * ramp * ramp[::-1], rng.integers(RATE // 50, RATE // 10, 2))
    return rng.uniform(0.3, 0.9) * (wave + rng.normal(0, 0.001, len(wave)))


@refusing_unknown
def words(takes: int = 10, seed: int = 0, vocabulary: int = len(WORDS)) -> tuple[list[Floats], list[str]]:
    """Waveforms at 8 kHz and their labels: `takes` of each of the first `vocabulary` synthetic words.

    Tempo, pitch, vocal-tract length, gain and the surrounding silence vary. Use another seed for test data.
    """
    if takes < 1 or not 1 <= vocabulary <= len(WORDS):
        raise InputError(
            f"asked for {takes} takes of {vocabulary} words; need at least 1 of 1 to {len(WORDS)}"
        )
    rng = np.random.default_rng(seed)
    labels = [name for name in WORDS[:vocabulary] for _ in range(takes)]
    return [_word(label, rng) for label in labels], labels


@refusing_unknown
def write_words(
    folder: str | os.PathLike[str], takes: int = 10, seed: int = 0, vocabulary: int = len(WORDS)
) -> Path:
    """Save `words` as LABEL_synthetic_TAKE.wav: a folder that any command takes as data."""
    for index, (wave, label) in enumerate(zip(*words(takes, seed, vocabulary), strict=True)):
        _write(Path(folder, f"{label}_synthetic_{index % takes}.wav"), wave)
    return Path(folder)


@refusing_unknown
def write_keywords(
    folder: str | os.PathLike[str], takes: int = 40, keywords: int = 4, others: int = 3
) -> Path:
    """A spotter's training folder: a subfolder for each of the first words, and the next ones in `_unknown_`."""
    for index, (wave, label) in enumerate(zip(*words(takes, 0, keywords + others), strict=True)):
        _write(
            Path(folder, label if label in WORDS[:keywords] else "_unknown_", f"{label}-{index % takes}.wav"),
            wave,
        )
    return Path(folder)


def _write(path: Path, wave: Floats) -> None:
    import soundfile

    with replacing(path) as scratch, scratch.open("wb") as file:
        soundfile.write(file, wave, RATE, format="WAV")
