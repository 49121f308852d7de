"""Recordings as the hardware's filter bank hears them, each at several speeds. Filtering is done only here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from hwsim.netlist import Builder, bind, compose
from hwsim.netlist.wire import Ints
from hwsim.networks.filterbank import BANDS, FRAME_SECONDS, envelopes, hop
from hwsim.progress import task
from hwsim.reference import Reference
from hwsim.spotting.clips import Clips, Samples, spoken_part

Powers = NDArray[np.float32]
#: Rows of powers to a frame, so that a word can be played at any tempo and phase.
FINE = 2
ROW_SECONDS = FRAME_SECONDS / FINE
#: A change of speed moves the pitch and the formants, as another speaker would.
SLOWEST, FASTEST = 0.83, 1.2
_MOST_SPEEDS, _MOST_SECONDS, _MOST_DECOYS = 9, 24_000, 6000
_LONGEST_WORD_SECONDS, _PAUSE_ROWS, _LOUDEST_ROWS = 1.5, 20, 25


@dataclass(frozen=True)
class Takes:
    """Sounds' band powers, end to end after a silent row. Each one's loudest fifth of a second has a power of 1.

    Sound i has the rows `bounds[i, 0]` up to `bounds[i, 3]`, and its word those from `bounds[i, 1]` to `bounds[i, 2]`.
    """

    powers: Powers
    bounds: Ints
    words: Ints

    def __len__(self) -> int:
        return len(self.bounds)


def filtered(clips: Clips, rng: np.random.Generator) -> dict[str, Takes]:
    """The takes of `keyword`s, `other` words, `long` sounds, `decoy`s and `noise`."""
    heard = sum(len(clip.samples) for clip in (*clips.keywords, *clips.others)) / clips.rate
    speeds = int(np.clip(_MOST_SECONDS // heard, 1, _MOST_SPEEDS))
    longest = _LONGEST_WORD_SECONDS * clips.rate
    long = [clip.samples for clip in clips.others if len(clip.samples) > longest]
    said = Counter(clip.speaker or clip.name for clip in clips.keywords)
    # A speaker with many recordings has each at fewer speeds, or a few voices would fill most of the training.
    shares = np.median(list(said.values())) / [said[clip.speaker or clip.name] for clip in clips.keywords]
    shares, spoken = np.sqrt(shares.clip(max=1)), np.array([clip.word for clip in clips.keywords])
    # But a word keeps half of its takes, even if one speaker says them all.
    shares /= np.minimum(1, 2 * np.bincount(spoken, shares)[spoken] / np.bincount(spoken)[spoken])
    keyword_speeds = np.ceil(speeds * shares.clip(max=1)).astype(int)
    sounds: dict[str, tuple[list[Any], Any]] = {
        "keyword": ([clip.samples for clip in clips.keywords], keyword_speeds),
        "other": ([clip.samples for clip in clips.others if len(clip.samples) <= longest], 2 * speeds),
        "long": (long, -(-speeds // 3)),
        "decoy": (list(decoys(clips, min(3 * len(clips.keywords), _MOST_DECOYS), rng)), 1),
        "noise": ([*clips.noises, rng.standard_normal(20 * clips.rate, np.float32) / 8], -(-speeds // 3)),
    }
    b = Builder("powers")
    squares = b.build({"powers": b.activation("powers", b.input("envelopes", BANDS), "square")})
    bank, found = Reference(compose(envelopes(clips.rate), squares, every=hop(clips.rate) // FINE)), {}
    samples = sum(int(np.sum(np.multiply(list(map(len, xs)), n))) for xs, n in sounds.values())
    with task("Filtering the recordings", samples) as advance:
        for name, (xs, counts) in sounds.items():
            parts, bounds, at = [np.zeros((1, BANDS), np.float32)], [], 1
            for x, count in zip(xs, np.broadcast_to(counts, len(xs)).tolist(), strict=True):
                for share in (np.arange(count) + rng.random(count)) / count:
                    played = soxr.resample(x, SLOWEST * (FASTEST / SLOWEST) ** share, 1, "LQ")
                    powers = bank.trace(bind(bank.net, played), ["powers"]).values["powers"]
                    total = powers.sum(axis=1)
                    loudest = np.convolve(total, np.ones(_LOUDEST_ROWS)).max() / _LOUDEST_ROWS
                    parts.append((powers / (loudest + 1e-20)).astype(np.float32))
                    bounds.append(at + np.array([0, *spoken_part(total, _PAUSE_ROWS), len(powers)]))
                    at += len(powers)
                advance(len(x) * count)
            words = [clip.word for clip in clips.keywords] if name == "keyword" else [-1] * len(xs)
            found[name] = Takes(
                np.concatenate(parts), np.array(bounds).reshape(-1, 4), np.repeat(words, counts)
            )
    return found


def decoys(clips: Clips, count: int, rng: np.random.Generator) -> Iterator[Samples]:
    """Sounds that are like words and are no keyword: scraps of long sounds, and words backward."""
    step = round(clips.rate * ROW_SECONDS)
    long = [clip.samples for clip in clips.others if len(clip.samples) > _LONGEST_WORD_SECONDS * clips.rate]
    words = [clip.samples for clip in (*clips.keywords, *clips.others)]
    for _ in range(count):
        if long and rng.random() < 0.7:
            x, size = long[rng.integers(len(long))], int(rng.uniform(0.2, 0.8) * clips.rate)
            made = x[rng.integers(len(x) - size) :][:size]
        else:
            x = words[rng.integers(len(words))]
            first, last = spoken_part(x[: len(x) // step * step].reshape(-1, step).var(axis=1), _PAUSE_ROWS)
            made = x[max(first - 6, 0) * step : (last + 6) * step][::-1][: clips.rate]
        fade = np.minimum(np.arange(len(made), dtype=np.float32) / (3 * step), 1)
        yield np.pad(made * fade * fade[::-1], (step, 12 * step))
