"""A spotter's training folder: keywords, other sounds and noises, and the part of them that is set aside."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.files import PathLike
from hwsim.io.data.folders import find_data
from hwsim.io.data.labels import check_spellings, respelt
from hwsim.models.rules import about
from hwsim.options import check_limit
from hwsim.progress import task
from hwsim.speech.audio import at_once, blocks, mono, opened, pcm
from hwsim.speech.frontend import check_band

Samples = NDArray[np.float32]
NOISE_FOLDER = "_background_noise_"
HIGHEST_RATE = 16_000
#: Shares that training never hears. False alarms are rarer than misses, and so take more sound to count.
KEYWORDS_ASIDE, OTHERS_ASIDE = 0.1, 0.2
LEAST_TAKES, MOST_WORDS, MOST_HOURS = 5, 256, 48
LONGEST_KEYWORD_SECONDS, LONGEST_CLIP_SECONDS, SHORTEST_SECONDS = 10, 12, 0.1
_LEAST_SPEAKERS = 10


@dataclass(frozen=True)
class Clip:
    """`word` counts the keywords, and is −1 for any other sound. `name` is its file's, within the folder."""

    samples: Samples
    word: int
    name: str = ""

    @property
    def speaker(self) -> str | None:
        """From a name like Speech Commands' `SPEAKER_nohash_0`, or like `WORD_SPEAKER_0`."""
        found = re.fullmatch(r"(?:.*_)?([^_]+)_nohash_\d+|[^_]+_([^_]+)_\d+", Path(self.name).stem)
        return found and (found[1] or found[2])


@dataclass(frozen=True)
class Clips:
    """Recordings at one rate: `keywords` of one word each, `others` that hold none, and `noises` to mix in."""

    words: tuple[str, ...]
    rate: int
    keywords: Sequence[Clip]
    others: Sequence[Clip]
    noises: Sequence[Samples]

    @property
    def has_speakers(self) -> bool:
        return len({clip.speaker for clip in self.keywords} - {None}) >= _LEAST_SPEAKERS

    def split(self) -> tuple[Clips, Clips]:
        """Those to train on, and those set aside: whole speakers, if the names give enough of them, or else files.

        Both have all the noises. Only the names decide, so that tuning sets the same ones aside as training did.
        """
        by_speaker = self.has_speakers

        def group(clip: Clip) -> str:
            return (by_speaker and clip.speaker) or clip.name

        def first(groups: Iterable[str], share: float) -> set[str]:
            ordered = sorted(set(groups), key=lambda name: (zlib.crc32(name.encode(errors="replace")), name))
            return set(ordered[: min(max(1, round(share * len(ordered))), len(ordered) - 1)])

        said = [
            {group(clip) for clip in self.keywords if clip.word == word} for word in range(len(self.words))
        ]
        aside = set().union(
            *(first(groups, KEYWORDS_ASIDE) for groups in ([set().union(*said)] if by_speaker else said))
        )
        aside -= set().union(*(groups for groups in said if groups <= aside))
        others = aside | first(map(group, self.others), OTHERS_ASIDE)
        kept, held = (
            replace(
                self,
                keywords=[clip for clip in self.keywords if (group(clip) in aside) == side],
                others=[clip for clip in self.others if (group(clip) in others) == side],
            )
            for side in (False, True)
        )
        return kept, held


def read_clips(folder: PathLike, words: Sequence[str] | None = None, rate: int | None = None) -> Clips:
    """Each subfolder is a keyword, unless its name starts with `_`. A trained spotter gives `words` and `rate`."""
    root = Path(folder)
    form, files = find_data(root)
    if form != "audio" or not root.is_dir():
        raise InputError(
            f"{root}: a spotter learns from a folder, with a subfolder of recordings for each keyword"
        )
    names = [file.relative_to(root) for file in files]
    labels = [name.parts[0] if name.parent.name else name.stem.split("_")[0] or "_" for name in names]
    counts = Counter(label for label in labels if not label.startswith("_"))
    with about(root):
        words = _keywords(counts) if words is None else tuple(words)
        labels = list(respelt(labels, words))
        if not set(words) & set(labels):
            raise InputError(f"it has no subfolder named after a keyword ({', '.join(words):.100})")
    rate = rate or min(
        HIGHEST_RATE, *(_rate(file) for file, label in zip(files, labels, strict=True) if label in words)
    )
    keywords, others, noises, heard = [], [], [], 0
    with task("Reading recordings", len(files)) as advance:
        for file, name, label in zip(files, names, labels, strict=True):
            samples = _samples(file, rate, label in words)
            check_limit((heard := heard + len(samples)) // (3600 * rate), MOST_HOURS, "hours of recordings")
            if label in words:
                keywords.append(Clip(samples, words.index(label), name.as_posix()))
            elif label.lower() == NOISE_FOLDER:
                noises += [samples] * bool(len(samples) >= SHORTEST_SECONDS * rate and np.ptp(samples))
            else:
                parts = np.array_split(samples, len(samples) // (LONGEST_CLIP_SECONDS * rate) + 1)
                others += [
                    Clip(part, -1, name.as_posix() + f"#{i}" * (len(parts) > 1))
                    for i, part in enumerate(parts)
                    if len(part) >= SHORTEST_SECONDS * rate and np.ptp(part)
                ]
            advance(1)
    return Clips(words, rate, keywords, others, noises)


def _keywords(counts: Counter[str]) -> tuple[str, ...]:
    if not counts:
        raise InputError("it has no keyword: a subfolder of recordings whose name does not start with _")
    check_spellings(list(counts))
    check_limit(len(counts), MOST_WORDS, "keywords")
    for word, count in counts.items():
        if count < LEAST_TAKES:
            raise InputError(
                f"a keyword needs at least {LEAST_TAKES} recordings in a subfolder of its own, "
                f"and {word!r:.40} has {count}; a hundred, by many speakers, are better"
            )
    return tuple(counts)


def _rate(file: Path) -> int:
    with opened(file) as sound:
        return sound.samplerate


def _samples(file: Path, rate: int, keyword: bool) -> Samples:
    with opened(file) as sound:
        samples = at_once(pcm(blocks(sound), sound.samplerate, rate))
        if keyword:
            check_band(sound.samplerate, rate)
            if not SHORTEST_SECONDS <= (seconds := len(mono(samples)) / rate) <= LONGEST_KEYWORD_SECONDS:
                raise InputError(
                    f"it lasts {seconds:.3g} s; a keyword's recording holds the word once, "
                    f"in {SHORTEST_SECONDS} to {LONGEST_KEYWORD_SECONDS} s"
                )
        return samples.astype(np.float32)


def spoken_part(power: NDArray[np.floating], pause: int) -> tuple[int, int]:
    """The first frame of a clip's word, and the one after its last. A `pause` of this many frames ends a word."""
    floor = np.quantile(power, 0.1)
    above = np.flatnonzero(power >= min(max(4 * floor, power.max() / 150), power.max() / 10))
    bursts = np.split(above, np.flatnonzero(np.diff(above) > pause) + 1)
    burst = max(bursts, key=lambda frames: np.sqrt(power[frames]).sum())
    return int(burst[0]), int(burst[-1]) + 1
