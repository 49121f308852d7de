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

from hwsim.demos.waveforms import Vowel, joined
from hwsim.netlist.batch import Array
from hwsim.report.figures import COLOURS, NAMES, figure

Traces = Mapping[str, Array]

# Wide, narrow and dashed, so that all three show where they agree.
_LINES: dict[str, dict[str, Any]] = {
    "float": {"color": COLOURS["float"], "linewidth": 5},
    "rtl": {"color": COLOURS["rtl"], "linewidth": 1.6},
    "spice": {"color": COLOURS["spice"], "linewidth": 2, "dashes": (2.2, 1.6)},
}
_WAVE = "#007555"


def plot_waveform(path: Path, title: str, parts: Sequence[Vowel]) -> None:
    """Figures 1, 2 and 7."""
    with _sheet(path, title, parts, 3.2) as made:
        axes = made.subplots()
        _waveform(axes, parts, color="black", linewidth=1)
        _time_axis(axes, parts)


def plot_prediction(path: Path, title: str, vowel: Vowel, traces: Traces) -> None:
    """Figures 3 and 4, with each miss marked below. A prediction is drawn at the sample that it is for."""
    actual = vowel.unseen
    with _sheet(path, title, [vowel], 4.6) as made:
        top, misses = made.subplots(2, sharex=True, height_ratios=(3, 1))
        _waveform(top, [vowel], color=_WAVE, linewidth=0.8)
        top.fill_between(range(len(actual)), actual, -1, step="mid", color=_WAVE, alpha=0.15, label="actual")
        top.set_ylim(-0.3, max(actual.max(), *(trace.max() for trace in traces.values())) + 0.3)
        shares = []
        for row, (backend, trace) in enumerate({**traces, "repeat last": actual}.items()):
            guesses, colour = trace[: len(actual) - 1], COLOURS.get(backend, "black")
            samples = np.arange(1, len(guesses) + 1)
            if backend in traces:
                label = _name(backend, trace, len(actual))
                top.plot(samples, guesses, drawstyle="steps-mid", label=label, **_LINES[backend])
            wrong = guesses != actual[samples]
            misses.hlines(row, 1, samples[-1], color=colour, linewidth=0.4)
            misses.vlines(samples[wrong], row - 0.35, row + 0.35, color=colour, linewidth=2)
            shares.append(f"{np.sum(~wrong)} of {len(wrong)} right, {np.mean(~wrong):.1%}")
        misses.set_yticks(range(len(shares)), [*(NAMES.get(name, name) for name in traces), "repeat last"])
        misses.set(ylim=(len(shares) - 0.4, -0.6), title="Wrong predictions")
        _captions(misses, "right", range(len(shares)), shares)
        _time_axis(misses, [vowel])
        _legend(misses, top)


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
        _waveform(behind, parts, color=_WAVE, linewidth=0.6, alpha=0.45)
        behind.spines.right.set_visible(True)
        behind.yaxis.label.set_color(_WAVE)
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


def _waveform(axes: Axes, parts: Sequence[Vowel], **style: Any) -> None:
    axes.plot(joined(parts), drawstyle="steps-mid", **style)
    axes.set_ylabel("amplitude, quantiser level")
    axes.margins(y=0.1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _posterior(axes: Axes, parts: Sequence[Vowel], names: Sequence[str], model: int, traces: Traces) -> None:
    for backend, trace in traces.items():
        axes.plot(trace[:, model], label=_name(backend, trace, len(joined(parts))), **_LINES[backend])
    axes.set(ylim=(-0.05, 1.05), ylabel=f"posterior of [{names[model]}],\nprobability")


def _name(backend: str, trace: Array, samples: int) -> str:
    only = stretch(first := first_of(trace), len(trace), samples)
    notes = f", {only} only" * bool(only) + ", from a fresh start" * bool(first)
    return "float" if backend == "float" else f"{NAMES[backend]} (simulated{notes})"


def first_of(trace: Array) -> int:
    """The sample at which a back end began to run. Its trace is NaN before."""
    return int(np.isnan(trace).reshape(len(trace), -1).any(axis=1).argmin())


def stretch(first: int, end: int, samples: int) -> str:
    """These samples in words, unless they are all."""
    return f"samples {first} to {end - 1}" if first else f"the first {end} samples" * (end < samples)


def _time_axis(bottom: Axes, parts: Sequence[Vowel], top: Axes | None = None) -> None:
    """Samples along the bottom and, for a composite, each vowel's name along the top."""
    edges = np.cumsum([0, *(len(part.unseen) for part in parts)]) - 0.5
    bottom.set(xlim=(edges[0], edges[-1]), xlabel="time, samples")
    if len(parts) > 1:
        _captions(top or bottom, "top", (edges[:-1] + edges[1:]) / 2, [f"[{part.name}]" for part in parts])
        for axes in {bottom, top or bottom}:
            for edge in edges[1:-1]:
                axes.axvline(edge, color="black", linewidth=0.7, linestyle=":")


def _captions(axes: Axes, side: str, places: Any, texts: Sequence[str]) -> None:
    extra = axes.secondary_xaxis("top") if side == "top" else axes.secondary_yaxis("right")
    extra.set_ticks(places, texts)
    extra.tick_params(length=0)
    extra.spines[side].set_visible(False)


def _legend(axes: Axes, of: Axes | None = None) -> None:
    """Below the axes, at a fixed distance in points whatever their height."""
    handles, labels = (of or axes).get_legend_handles_labels()
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.6}
    axes.legend(handles, labels, ncols=4, fontsize=8.5, **place)
