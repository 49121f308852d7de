"""The figures of Kehagias's paper. `traces` maps each back end to its output, which may stop early."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hwsim.demos.waveforms import Vowel
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints
from hwsim.report.figures import COLOURS, NAMES, figure

Traces = Mapping[str, Array]

# Each is thinner than the one beneath it, so that all show where they agree.
_WIDTHS = {"float": 5.0, "rtl": 2.2, "spice": 0.9}
_MARKS: dict[str, dict[str, Any]] = {
    "float": {"marker": "o", "markersize": 6.5, "markeredgewidth": 0},
    "rtl": {"marker": "o", "markersize": 4, "markeredgewidth": 0},
    "spice": {"marker": "o", "markersize": 2, "markeredgewidth": 0},
}
_LEVEL = "amplitude, quantiser level"


def plot_waveform(path: Path, title: str, parts: Sequence[Vowel]) -> None:
    """Figures 1, 2 and 7."""
    with _sheet(path, title, parts, 3.2) as made:
        axes = made.subplots()
        _waveform(axes, parts, color="black", linewidth=1)
        _time_axis(axes, parts)


def plot_prediction(path: Path, title: str, vowel: Vowel, traces: Traces) -> None:
    """Figures 3 and 4. A prediction is drawn at the sample that it is for."""
    actual = vowel.unseen
    with _sheet(path, title, [vowel], 3.8) as made:
        axes = made.subplots()
        baseline = np.mean(actual[1:] == actual[:-1])
        label = f"actual (repeating the last sample: {baseline:.1%} right)"
        _waveform(axes, [vowel], color="black", linewidth=0.8, label=label)
        for backend, trace in traces.items():
            guesses = trace[: len(actual) - 1]
            samples = np.arange(1, len(guesses) + 1)
            label = f"{_name(backend, trace, len(actual))}: {np.mean(guesses == actual[samples]):.1%} right"
            axes.plot(samples, guesses, linestyle="", color=COLOURS[backend], label=label, **_MARKS[backend])
        _time_axis(axes, [vowel])
        _legend(axes)


def plot_posteriors(
    path: Path, title: str, parts: Sequence[Vowel], names: Sequence[str], traces: Traces
) -> None:
    """Figures 5, 6 and 9: a row for each model."""
    with _sheet(path, title, parts, 4.6) as made:
        rows = made.subplots(len(names), sharex=True)
        for model, axes in enumerate(rows):
            _posterior(axes, parts, names, model, traces)
        _time_axis(rows[-1], parts, rows[0])
        _legend(rows[-1])


def plot_posteriors_over_waveform(
    path: Path, title: str, parts: Sequence[Vowel], names: Sequence[str], traces: Traces
) -> None:
    """Figure 8. The second of two posteriors is 1 less the first, so only the first is drawn."""
    with _sheet(path, title, parts, 4) as made:
        axes = made.subplots()
        behind = axes.twinx()
        _waveform(behind, parts, color="#009e73", linewidth=0.6, alpha=0.6)
        behind.spines.right.set_visible(True)
        behind.yaxis.label.set_color("#007555")
        behind.set_zorder(-1)
        axes.patch.set_visible(False)
        _posterior(axes, parts, names, 0, traces)
        _time_axis(axes, parts)
        _legend(axes)


@contextmanager
def _sheet(path: Path, title: str, parts: Sequence[Vowel], height: float) -> Iterator[Figure]:
    with figure(path, 10, height) as made:
        made.suptitle(title, fontsize=12)
        sources = " and ".join(dict.fromkeys(part.source for part in parts))
        made.supxlabel(f"Unseen samples of {sources}", fontsize=8, color="#555555")
        yield made


def _joined(parts: Sequence[Vowel]) -> Ints:
    return np.concatenate([part.unseen for part in parts])


def _waveform(axes: Axes, parts: Sequence[Vowel], **style: Any) -> None:
    axes.plot(_joined(parts), drawstyle="steps-mid", **style)
    axes.set_ylabel(_LEVEL)
    axes.margins(y=0.1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _posterior(axes: Axes, parts: Sequence[Vowel], names: Sequence[str], model: int, traces: Traces) -> None:
    ends = np.cumsum([len(part.unseen) for part in parts])
    for backend, trace in traces.items():
        label = _name(backend, trace, ends[-1])
        axes.plot(trace[:, model], color=COLOURS[backend], linewidth=_WIDTHS[backend], label=label)
    axes.set(ylim=(-0.05, 1.05), ylabel=f"posterior of [{names[model]}],\nprobability")


def _name(backend: str, trace: Array, samples: int) -> str:
    stretch = f", first {len(trace)} samples only" if len(trace) < samples else ""
    return "float" if backend == "float" else f"{NAMES[backend]} (simulated{stretch})"


def _time_axis(bottom: Axes, parts: Sequence[Vowel], top: Axes | None = None) -> None:
    """Samples along the bottom and, for a composite, each vowel's name along the top."""
    edges = np.cumsum([0, *(len(part.unseen) for part in parts)]) - 0.5
    bottom.set(xlim=(edges[0], edges[-1]), xlabel="time, samples")
    if len(parts) > 1:
        above = (top or bottom).secondary_xaxis("top")
        above.set_xticks((edges[:-1] + edges[1:]) / 2, [f"[{part.name}]" for part in parts])
        above.tick_params(length=0)
        above.spines.top.set_visible(False)
        for axes in {bottom, top or bottom}:
            for edge in edges[1:-1]:
                axes.axvline(edge, color="black", linewidth=0.7, linestyle=":")


def _legend(axes: Axes) -> None:
    """Below the axes, at a fixed distance in points whatever their height."""
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.6, ncols=4, fontsize=8.5)
