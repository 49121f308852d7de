"""A spotter's figures: finds against false alarms, and a stretch of sound with its scores and detections."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps

from hwsim.models.spotter import Spotter
from hwsim.netlist.wire import Floats
from hwsim.report.figures import COLOURS, figure
from hwsim.spotting.tracks import Curve, Detection, Track


def plot_finds(path: Path, curve: Curve, title: str) -> Path:
    threshold = curve.threshold
    points = {
        level: (alarms, 100 * found / curve.keywords) for level, (alarms, found) in curve.points.items()
    }
    with figure(path, 5.5, 3.8) as made:
        axes = made.subplots()
        axes.plot(*zip(*points.values(), strict=True), ".-", color=COLOURS["rtl"], markersize=3)
        axes.plot(
            *points[threshold], "o", color=COLOURS["spice"], label=f"threshold {threshold:g}", clip_on=False
        )
        axes.set_xlim(0, max(10, curve.keywords / 10, 2 * points[threshold][0]))
        axes.set(
            xlabel="false alarms",
            ylabel=f"% of {curve.keywords:,} keywords found",
            title=title,
            ylim=(0, 101),
        )
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    return path


def plot_listening(
    path: Path,
    model: Spotter,
    sound: Floats,
    track: Track,
    features: Floats,
    scores: Floats,
    heard: Sequence[Detection],
    title: str,
) -> Path:
    """The sound with its keywords, the front end's features, and the words' scores with the detections."""
    seconds, colours = len(sound) / model.rate, colormaps["tab10"]
    with figure(path, 11, 6.5) as made:
        top, middle, bottom = made.subplots(3, sharex=True, height_ratios=(2, 2, 4))
        top.plot(np.arange(len(sound)) / model.rate, sound, color="#555555", linewidth=0.4)
        for start, end, word in track.keywords:
            top.axvspan(start, end, color=colours(model.words.index(word) % 10), alpha=0.18, linewidth=0)
            top.text(
                (start + end) / 2, 0.98, word, ha="center", va="top", transform=top.get_xaxis_transform()
            )
        top.margins(y=0.2)
        top.set(ylabel="sound", title=title, xlim=(0, seconds))
        middle.imshow(
            features.T,
            "magma",
            origin="lower",
            aspect="auto",
            extent=(0, seconds, 0.5, features.shape[1] + 0.5),
        )
        middle.set_ylabel("band")
        times = np.linspace(0, seconds, len(scores) + 1)[1:]
        for number in range(len(model.words)):
            bottom.plot(times, scores[:, number], color=colours(number % 10), linewidth=0.9)
        bottom.axhline(model.threshold, color="black", linestyle="--", linewidth=0.8, label="threshold")
        bottom.plot([d.end for d in heard], [d.confidence for d in heard], "kv", label="detection")
        for d in heard:
            bottom.annotate(d.word, (d.end, d.confidence), (0, 6), textcoords="offset points", ha="center")
        bottom.set(
            xlabel="seconds",
            ylabel="each word's score, nats",
            ylim=(-20, max(scores.max(), model.threshold) + 4),
        )
        bottom.legend(loc="lower left", ncols=2, frameon=True)
    return path
