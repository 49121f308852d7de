"""Label tracks as Audacity saves them, and what detections are worth against one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.files import PathLike
from hwsim.io.data.labels import respelt
from hwsim.io.outputs import is_detections
from hwsim.io.reading import decode, read_bytes
from hwsim.models.rules import about
from hwsim.models.spotter import THRESHOLD_STEP
from hwsim.progress import note

#: How long after a keyword's end its detection may come.
LATE_SECONDS = 0.5
#: The hardware does not know where a word began, so a detection spans the second before it is reported.
SPAN_SECONDS = 1.0
#: A curve of finds reaches down to this threshold, in nats, at which far too much is detected.
LOWEST_THRESHOLD = -4.0
_LINE = re.compile(
    r"\s*(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)\s+(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)(?:\s+(.*?))?\s*", re.I
)


@dataclass(frozen=True)
class Detection:
    """`end` is when the hardware reports the word, in seconds. `confidence` is in nats against the background."""

    end: float
    word: str
    confidence: float = 0.0

    @property
    def start(self) -> float:
        return max(0.0, self.end - SPAN_SECONDS)

    def __str__(self) -> str:
        """A line of a label track."""
        end = round(self.end, 4)
        word = self.word if self.word.isprintable() else repr(self.word)
        return f"{max(0.0, end - SPAN_SECONDS):.4f}\t{end:.4f}\t{word}"


@dataclass(frozen=True)
class Tally:
    """For each keyword of a track, whether it was `found`; and how many detections answered none."""

    found: NDArray[np.bool_]
    false_alarms: int

    def __str__(self) -> str:
        share = f" ({self.found.mean():.1%})" if len(self.found) else ""
        alarms = f"{self.false_alarms:,} false alarm{'s' * (self.false_alarms != 1)}"
        return f"found {self.found.sum():,} of {len(self.found):,} keywords{share}, with {alarms}"


@dataclass(frozen=True)
class Track:
    """A recording's keywords in order, each as its start and end in seconds and its word. `rate` is the design's."""

    keywords: Sequence[tuple[float, float, str]]
    rate: int

    def tally(self, detections: Iterable[Detection]) -> Tally:
        """The first detection from a keyword's start to `LATE_SECONDS` after its end answers it, rightly or not.

        Every other one is a false alarm.
        """
        heard = sorted(detections, key=lambda detection: detection.end)
        latest = (
            np.searchsorted([start for start, _, _ in self.keywords], [d.end for d in heard], "right") - 1
        )
        found, answered = np.zeros(len(self.keywords), bool), set()
        for i, detection in zip(latest.tolist(), heard, strict=True):
            if i >= 0 and i not in answered and detection.end <= self.keywords[i][1] + LATE_SECONDS:
                answered.add(i)
                found[i] = detection.word == self.keywords[i][2]
        return Tally(found, len(heard) - len(answered))


def tally_all(tracks: Iterable[Track], detections: Iterable[Iterable[Detection]]) -> Tally:
    """Of several recordings together."""
    each = [track.tally(heard) for track, heard in zip(tracks, detections, strict=True)]
    return Tally(np.concatenate([t.found for t in each]), sum(t.false_alarms for t in each))


@dataclass(frozen=True)
class Curve:
    """The false alarms and the keywords found at each threshold, from the highest down; `threshold` is in use."""

    keywords: int
    threshold: float
    points: Mapping[float, tuple[int, int]]


def curve(tracks: Sequence[Track], peaks: Sequence[Sequence[Detection]], threshold: float) -> Curve:
    """A point for each threshold that the hardware can take, from the `peaks` that a low one let through."""
    sure = np.array([peak.confidence for each in peaks for peak in each])
    levels = {*(np.ceil(sure / THRESHOLD_STEP - 1) * THRESHOLD_STEP).tolist(), threshold}
    tallies = {
        level: tally_all(tracks, ([peak for peak in each if peak.confidence > level] for each in peaks))
        for level in sorted(levels, reverse=True)
    }
    points = {level: (tally.false_alarms, int(tally.found.sum())) for level, tally in tallies.items()}
    return Curve(len(tallies[threshold].found), threshold, points)


def track_beside(recording: PathLike, words: Sequence[str], rate: int) -> Track | None:
    """The track of the recording's name with `.txt`, unless there is none or it only holds earlier detections."""
    path = Path(recording).with_suffix(".txt")
    if not path.is_file() or is_detections(path):
        return None
    labels = []
    with about(path):
        for number, line in enumerate(decode(read_bytes(path)).splitlines(), 1):
            if not line.strip() or line.startswith("\\"):  # a label's frequencies follow it on such a line
                continue
            if not (found := _LINE.fullmatch(line)):
                raise InputError(
                    f"line {number} is not a label: its start, its end and its word, with tabs between"
                )
            start, end = (float(text.replace(",", ".")) for text in found.groups()[:2])
            if end < start:
                raise InputError(f"line {number}: the label ends before it starts")
            labels.append((start, end, found[3] or ""))
    spelt = respelt([word for _, _, word in labels], words)
    if strange := [word for word in spelt if word not in words]:
        note(
            f"{path}: {len(strange):,} labels, such as {strange[0]!r:.40}, name no keyword and count as other sound."
        )
    return Track(
        sorted((*label[:2], word) for label, word in zip(labels, spelt, strict=True) if word in words), rate
    )
