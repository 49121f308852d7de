"""Endless training sound, as the filter bank's envelopes.

The powers of unrelated sounds add in every band. So level, colour, tempo, echo and noise are drawn afresh for
every word, and no sample is filtered again.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwsim.netlist.wire import Ints
from hwsim.networks.filterbank import BANDS
from hwsim.spotting.takes import FINE, Powers, Takes

#: How often each kind of take is played. Other words teach the most about false alarms, though they are few.
SHARES = {"keyword": 0.62, "other": 0.22, "long": 0.04, "decoy": 0.12}
#: The noise against full scale, and each word against the noise.
NOISE_DB, WORD_DB, LOUDEST_DB = (-80, -40), (4, 36), -14
#: Standard deviations: of the log of a word's tempo, of its colour in dB, and of the log of its contrast.
_TEMPO, _COLOUR_DB, _CONTRAST = 0.14, 3.3, 0.08
#: The most that the tempo drifts within a word, and the shares of words that echo, and of scenes with talk or no noise.
_DRIFT, _ECHOING, _TALKING, _SILENT = 0.3, 0.2, 0.2, 0.12
#: The share of keywords that are blended with another take, which gives up to half. That makes a new voice.
_BLENDED = 0.6
#: The share of scenes whose noise drips, gurgles or clatters.
_RESTLESS = 0.5
_SCENE_FRAMES = 512


@dataclass(frozen=True)
class Mixture:
    """`envelopes` is [frames, bands]. Each sound in it has a word or −1, a first frame, and the one after its word."""

    envelopes: Powers
    words: Ints
    starts: Ints
    ends: Ints


def mixture(takes: Mapping[str, Takes], frames: int, rng: np.random.Generator) -> Mixture:
    """One sound after another, with pauses, over a noise that changes every few seconds."""
    speech, sound, words, starts, ends = _one_after_another(takes, frames, rng)
    count, scenes = len(words), -(-frames // _SCENE_FRAMES)
    speech **= np.exp(rng.normal(0, _CONTRAST, (count, 1))).astype(np.float32)[sound]
    decay = rng.uniform(0.4, 0.8, (count, 1)).astype(np.float32)
    echo = (
        speech
        * ((1 - decay) * _power(rng.uniform(-15, 0, (count, 1))) * (rng.random((count, 1)) < _ECHOING))[sound]
    )
    speech += _ringing(echo, decay[sound])

    noise_db = rng.uniform(*NOISE_DB, (scenes, 1, 1))
    noise = _beds(takes["noise"], scenes, 2 * _COLOUR_DB, rng)
    restless = rng.random(scenes) < _RESTLESS
    noise[restless] *= _bursts(restless.sum(), rng)
    if len(takes["long"]):
        talking = rng.random(scenes) < _TALKING
        noise[talking] += _beds(takes["long"], talking.sum(), _COLOUR_DB, rng) * _power(
            rng.uniform(-15, -3, (talking.sum(), 1, 1))
        )
    noise *= _power(noise_db - rng.uniform(0, 60, noise_db.shape) * (rng.random(noise_db.shape) < _SILENT))
    word_db = noise_db[np.minimum(ends, frames - 1) // _SCENE_FRAMES, 0] + rng.uniform(*WORD_DB, (count, 1))
    speech *= (_colours(count, _COLOUR_DB, rng) * _power(np.minimum(word_db, LOUDEST_DB)))[sound]
    noise = noise.reshape(-1, BANDS)[:frames]
    # Two sounds in one band also beat, and a narrow band smooths less of that away.
    beats = (rng.random(speech.shape, np.float32) - 0.5) * np.linspace(2.4, 1, BANDS, dtype=np.float32)
    return Mixture(np.sqrt(speech + noise + beats * np.sqrt(speech * noise)), words, starts, ends)


def _one_after_another(
    takes: Mapping[str, Takes], frames: int, rng: np.random.Generator
) -> tuple[Powers, Ints, Ints, Ints, Ints]:
    """Each frame's powers and sound, and each sound's word, start and end."""
    names, count = [name for name in SHARES if len(takes[name])], frames // 6 + 1
    shares = np.array([SHARES[name] for name in names])
    kinds = rng.choice(len(names), count, p=shares / shares.sum())
    bounds, words = np.zeros((count, 4), np.int64), np.zeros(count, np.int64)
    for number, name in enumerate(names):
        chosen = rng.integers(len(takes[name]), size=np.count_nonzero(own := kinds == number))
        bounds[own], words[own] = takes[name].bounds[chosen], takes[name].words[chosen]
        if name == "long":  # a stretch of one to three seconds, often its start or its end
            size = bounds[own, 3] - bounds[own, 0]
            span = np.minimum(size, rng.integers(120, 400, len(size)))
            bounds[own, 1] = bounds[own, 0] + rng.uniform(-0.5, 1.5, len(size)).clip(0, 1) * (size - span)
            bounds[own, 2] = bounds[own, 1] + span
    first = np.maximum(bounds[:, 0], bounds[:, 1] - rng.integers(10, 40, count))
    last = np.minimum(bounds[:, 3], bounds[:, 2] + rng.integers(10, 40, count))
    played = np.ceil((last - first) / (FINE * np.exp(rng.normal(0, _TEMPO, count)))).astype(np.int64)
    pause = np.where(words >= 0, 18, 6) + rng.integers(0, 18, count) - (last - bounds[:, 2]) // FINE
    lengths = played + np.maximum(pause, 0)
    count = int(np.searchsorted(np.cumsum(lengths), frames)) + 1
    starts, sound = (
        (np.cumsum(lengths) - lengths)[:count],
        np.repeat(np.arange(count), lengths[:count])[:frames],
    )
    through = (np.arange(frames) - starts[sound] + rng.random(count)[sound]) / played[sound]
    sounding, turns = through < 1, np.pi * np.array([[1], [2]])
    through += (rng.uniform(-_DRIFT, _DRIFT, (2, count))[:, sound] * np.sin(turns * through) / turns).sum(
        axis=0
    )
    rows = (
        np.minimum(first[sound] + (through * (last - first)[sound]).astype(np.int64), last[sound] - 1)
        * sounding
    )
    speech = np.empty((frames, BANDS), np.float32)
    for number, name in enumerate(names):
        own = np.flatnonzero(kinds[sound] == number)
        speech[own] = takes[name].powers.take(rows[own], axis=0)
    own = np.flatnonzero(sounding & ((words >= 0) & (rng.random(len(words)) < _BLENDED))[sound])
    partners = _same_words(takes["keyword"], words[:count], rng)[sound[own]]
    partner = takes["keyword"].powers.take(_aligned(rows[own], bounds[sound[own]], partners), axis=0)
    share = rng.uniform(0, 0.5, (count, 1)).astype(np.float32)[sound[own]]
    speech[own] = np.exp((1 - share) * np.log(speech[own] + 1e-9) + share * np.log(partner + 1e-9))
    ends = starts + np.bincount(sound, sounding & (rows < bounds[sound, 2]), count).astype(np.int64)
    return speech, sound, words[:count], starts, ends


def _same_words(takes: Takes, words: Ints, rng: np.random.Generator) -> Ints:
    """The bounds of a random take of each of these words."""
    order = np.argsort(takes.words, kind="stable")
    first, last = (np.searchsorted(takes.words[order], words, side) for side in ("left", "right"))
    return takes.bounds[order[first + (rng.random(len(words)) * (last - first)).astype(np.int64)]]


def _aligned(rows: Ints, own: Ints, other: Ints) -> Ints:
    """The rows that are as far through the word with the bounds `other`, as `rows` are through their `own`."""
    found = other[:, 1] + (rows - own[:, 1]) * (other[:, 2] - other[:, 1]) // (own[:, 2] - own[:, 1])
    return found.clip(other[:, 0], other[:, 3] - 1)


def _beds(takes: Takes, scenes: int, colour_db: float, rng: np.random.Generator) -> Powers:
    """[scenes, frames, bands]: stretches of these sounds, each with a mean power of 1."""
    chosen = takes.bounds[rng.integers(len(takes), size=scenes)]
    first, size = chosen[:, :1], chosen[:, 3:] - chosen[:, :1]
    rows = rng.random((scenes, 1)) * size + np.arange(_SCENE_FRAMES) * FINE * rng.uniform(
        0.7, 1.4, (scenes, 1)
    )
    beds = (
        takes.powers.take(first + rows.astype(np.int64) % size, axis=0)
        * _colours(scenes, colour_db, rng)[:, None]
    )
    return beds / (BANDS * beds.mean(axis=(1, 2), keepdims=True) + 1e-20)


def _bursts(scenes: int, rng: np.random.Generator) -> Powers:
    """[scenes, frames, bands]: gains that burst out in a few bands or in all. The rarer, the louder."""
    chance = 10 ** rng.uniform(-3, -0.7, (scenes, 1))
    scene, frame = np.nonzero(rng.random((scenes, _SCENE_FRAMES)) < chance)
    centre, width = (
        rng.uniform(0, BANDS, (len(scene), 1)),
        BANDS * 2 ** rng.uniform(-5, -0.5, (len(scene), 1)),
    )
    gains = np.zeros((scenes, _SCENE_FRAMES, BANDS), np.float32)
    gains[scene, frame] = np.exp(-0.5 * ((np.arange(BANDS) - centre) / width) ** 2) * _power(
        rng.uniform(0, 10 - 8 * np.log10(5 * chance[scene]))
    )
    gains = 1 + _ringing(gains, rng.uniform(0.1, 0.85, (scenes, 1, 1)).astype(np.float32))
    return gains / np.sqrt(gains.mean(axis=(1, 2), keepdims=True))


def _ringing(powers: Powers, decay: Powers) -> Powers:
    """Each frame, on the last axis but one, dies away over the next 15. This changes `powers`."""
    for lag in (1, 2, 4, 8):
        powers[..., lag:, :] += (decay**lag * powers)[..., :-lag, :]
    return powers


def _colours(count: int, decibels: float, rng: np.random.Generator) -> Powers:
    """[count, bands]: the power gains of random microphones and rooms, smooth across the bands."""
    orders = np.arange(1, 8)[:, None]
    shapes = np.cos(np.pi * orders * (np.arange(BANDS) + 0.5) / BANDS) / orders**0.7
    return _power(rng.normal(0, decibels, (count, len(orders))) @ shapes)


def _power(decibels: NDArray[np.floating]) -> Powers:
    return (10 ** (decibels / 10)).astype(np.float32)
