"""Continuous recordings with label tracks, made of a folder's clips: what a threshold and a design are tried on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import soxr

from hwsim.netlist.wire import Floats
from hwsim.speech.audio import pcm
from hwsim.spotting.clips import Clip, Clips
from hwsim.spotting.tracks import Track

#: A scene's noise against full scale, and each clip's loudest fifth of a second against the noise.
NOISE_DB, CLIP_DB = (-68, -40), (10, 30)
PAUSE_SECONDS, SCENE_SECONDS = (0.2, 1.0), 15


def scenes(clips: Clips, played: Sequence[Clip], rng: np.random.Generator) -> Iterator[tuple[Floats, Track]]:
    """The clips that are `played` in random order, with pauses, over the noises of `clips` or else a hiss."""
    rate, waiting = clips.rate, [played[i] for i in rng.permutation(len(played))]
    while waiting:
        parts, keywords, at = [np.zeros(rate)], [], rate
        while waiting and at < SCENE_SECONDS * rate:
            clip = waiting.pop()
            x = clip.samples - clip.samples.mean(dtype=np.float64)
            if clip.word >= 0:
                keywords.append((at / rate, (at + len(x)) / rate, clips.words[clip.word]))
            parts += [
                x * _gain(rng.uniform(*CLIP_DB)) / _loudness(x, rate),
                np.zeros(int(rng.uniform(*PAUSE_SECONDS) * rate)),
            ]
            at += len(x) + len(parts[-1])
        sound = np.concatenate([*parts, np.zeros(rate // 2)])
        noise = (
            clips.noises[int(rng.integers(len(clips.noises)))]
            if clips.noises
            else rng.standard_normal(len(sound))
        )
        bed = np.take(noise, rng.integers(len(noise)) + np.arange(len(sound)), mode="wrap")
        sound = (sound + bed / (bed.std() + 1e-9)) * _gain(rng.uniform(*NOISE_DB))
        yield np.concatenate(list(pcm([sound], rate, rate))), Track(keywords, rate)


def at_speeds(clips: Sequence[Clip], speeds: Sequence[float]) -> list[Clip]:
    return [Clip(soxr.resample(clip.samples, speed, 1), clip.word) for clip in clips for speed in speeds]


def at_most(clips: Sequence[Clip], samples: int, rng: np.random.Generator) -> list[Clip]:
    """A random choice that is about this long, or all of them."""
    order = rng.permutation(len(clips))
    count = np.searchsorted(np.cumsum([len(clips[i].samples) for i in order]), samples) + 1
    return [clips[i] for i in order[:count]]


def _loudness(x: Floats, rate: int) -> float:
    energy, window = np.cumsum(np.append(0, x * x)), min(rate // 5, len(x))
    return float(np.sqrt((energy[window:] - energy[:-window]).max() / window)) + 1e-9


def _gain(decibels: float) -> float:
    return 10 ** (decibels / 20)
