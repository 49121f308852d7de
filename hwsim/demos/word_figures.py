"""A word recogniser's confusion matrix and trellis."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from hwsim.netlist.wire import Floats, Ints
from hwsim.report.figures import COLOURS, figure


def plot_confusion(path: Path, source: str, names: Sequence[str], spoken: Ints, heard: Ints) -> None:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (spoken, heard), 1)
    side = max(5.6, 0.28 * len(names) + 1.5)
    with figure(path, side + 1, side) as made:
        axes = made.subplots()
        image = axes.imshow(counts, cmap="Blues", vmin=0)
        made.colorbar(image, label="utterances", shrink=0.8, ticks=MaxNLocator(integer=True))
        for row, column in np.argwhere(counts):
            count = counts[row, column]
            colour = "white" if count > counts.max() / 2 else "black" if row == column else COLOURS["spice"]
            axes.text(column, row, str(count), ha="center", va="center", color=colour, weight="bold")
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 3 else {}
        axes.set_xticks(range(len(names)), names, **slant)  # type: ignore[arg-type]
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="word that the RTL chose", ylabel="true word")
        axes.spines[:].set_visible(True)
        right = np.trace(counts)
        made.suptitle(f"Folded Viterbi net in RTL, simulated: {right / len(spoken):.1%} right", fontsize=12)
        axes.set_title(f"{right:,} of {len(spoken):,} unseen utterances of {source}", color="#555555")


def plot_trellis(
    path: Path, source: str, names: Sequence[str], scores: Floats, came_from: Ints, winner: int, states: Ints
) -> None:
    """Every node's score [frames, words, states] and, below, the winner's back-pointers and path.

    `came_from[t]` gives, for each node of frame t + 1, its word's state at frame t.
    """
    frames, words, size = scores.shape
    behind = (scores - scores.max(axis=(1, 2), keepdims=True)).reshape(frames, -1)
    time, state = np.nonzero(np.isfinite(scores[:, winner]))
    with figure(path, 10, 7) as made:
        made.suptitle(f"The Viterbi net's trellis in RTL, simulated, for {source}", fontsize=12)
        top, bottom = made.subplots(2, sharex=True, height_ratios=(5, 3))
        shades = Normalize(min(-20, np.median(behind[np.isfinite(behind)])), 0)
        image = top.imshow(behind.T, "Blues", shades, origin="lower", aspect="auto", interpolation="none")
        made.colorbar(image, ax=top, label="score, nats from the frame's best", extend="min", pad=0.015)
        top.plot(winner * size + states, color=COLOURS["spice"], linewidth=1.6)
        top.hlines(np.arange(1, words) * size - 0.5, -0.5, frames - 0.5, color="#888888", linewidth=0.5)
        top.set_yticks((np.arange(words) + 0.5) * size - 0.5, names)
        top.set(title="Every node's score", ylabel=f"word, and its {size} states upwards")

        before = came_from[:, winner]
        edges = [[(t - 1, before[t - 1, j]), (t, j)] for t, j in zip(time, state, strict=True) if t]
        pointers = LineCollection(edges, colors=COLOURS["float"], linewidths=1, label="back-pointer")
        bottom.add_collection(pointers)
        bottom.plot(time, state, "o", color=COLOURS["rtl"], markersize=3, label="reachable node")
        bottom.plot(states, "o-", color=COLOURS["spice"], linewidth=2, markersize=4.5, label="best path")
        bottom.set(title=f"The winner, “{names[winner]}”", xlabel="time, frames of 10 ms", ylabel="state")
        bottom.set(yticks=range(size), xlim=(-0.5, frames - 0.5))
        made.legend(loc="outside lower center", ncols=3)
