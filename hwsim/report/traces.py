"""The picture of a cross-check: a back end over float, with the error below it."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hwsim.budget import WINDOW_NATS
from hwsim.crosscheck.result import Result
from hwsim.crosscheck.verdicts import Closeness, Verdicts
from hwsim.errors import InputError
from hwsim.netlist import Kind
from hwsim.options import refusing_unknown
from hwsim.report.figures import COLOURS, NAMES, count_along_x, figure, logarithmic

MOST_FRAMES, MOST_LINES, MOST_OUTPUTS = 80, 3, 4
_UNITS = {Kind.PROB.value: "probability", Kind.REAL.value: "value", "path": "state"}
#: How these plots start: a PNG that is 550 pixels high, at 110 dpi, and names no software.
_OUR_HEADER = re.compile(rb"\x89PNG.{16}\0\0\x02\x26.{13}pHYs\0\0\x10\xeb", re.DOTALL)


@refusing_unknown
def plot_check(result: Result, folder: str | os.PathLike[str], caption: str = "") -> list[Path]:
    """One PNG for each back end, named after it. Each output is shown around its worst error.

    It is an `InputError` if that would replace any other file than such a plot.
    """
    plots = {Path(folder, f"{v.backend}.png"): v for v in result.backends.values() if v.within_budget.outputs}
    for path in plots:
        if path.is_file() and not _OUR_HEADER.match(path.read_bytes()):
            raise InputError(
                f"will not replace {path}: it is not a plot of hwsim's; move it, or choose another folder"
            )
    for path, verdicts in plots.items():
        _plot(result, verdicts, path, caption)
    return list(plots)


def _plot(result: Result, verdicts: Verdicts, path: Path, caption: str) -> None:
    outputs = sorted(verdicts.within_budget.outputs, key=lambda output: not output.rows_over)[:MOST_OUTPUTS]
    colour, name = COLOURS[verdicts.backend], NAMES.get(verdicts.backend, verdicts.backend)
    with figure(path, max(8, 4.2 * len(outputs)), 5) as made:
        axes = made.subplots(2, len(outputs), sharex="col", squeeze=False, height_ratios=(2, 1))
        made.get_layout_engine().set(wspace=0.06)  # type: ignore[union-attr, call-arg]
        for output, top, bottom in zip(outputs, *axes, strict=True):
            _column(output, top, bottom, colour)
        outcome = "passed" if verdicts.passed else "FAILED"
        title = f"{result.network}: {name} over float, simulated; {outcome}"
        made.suptitle(f"{title}\n{caption}" if caption else title)
        handles = [
            Line2D([], [], label="float", color=COLOURS["float"], linewidth=3),
            Line2D([], [], label=name, color=colour, linewidth=1),
            Line2D([], [], label="budget", color="black", linewidth=1, linestyle="--"),
        ]
        made.legend(handles=handles, loc="outside lower center", ncols=3)


def _column(output: Closeness, top: Axes, bottom: Axes, colour: str) -> None:
    sequence, worst = np.subtract((output.sequence, output.frame), output.origin)
    length = output.lengths[sequence]
    first = int(np.clip(worst - MOST_FRAMES // 2, 0, max(0, length - MOST_FRAMES)))
    places = np.arange(first, min(length, first + MOST_FRAMES))
    rows, frames = places + output.lengths[:sequence].sum(), places + output.origin[1]
    expected, found, unit = output.expected[rows], output.found[rows], _UNITS.get(output.kind, "nats")
    relative = unit == "nats" and expected.shape[1] > 1
    if relative:
        with np.errstate(invalid="ignore"):
            expected, found = (x - x.max(axis=1, keepdims=True) for x in (expected, found))
    means = np.nan_to_num(expected, nan=-np.inf).clip(-2 * WINDOW_NATS).mean(axis=0)
    shown = np.argsort(-means, kind="stable")[:MOST_LINES]
    marker = "o" if len(frames) == 1 else None
    top.plot(frames, expected[:, shown], color=COLOURS["float"], linewidth=3, marker=marker, markersize=8)
    top.plot(frames, found[:, shown], color=colour, linewidth=0.8, marker=marker, markersize=3)
    if relative:
        top.set_ylim(-2 * WINDOW_NATS, 2)
    some = f", largest {len(shown)} of {expected.shape[1]}" if len(shown) < expected.shape[1] else ""
    some += " (not held)" * (output.allowed is None)
    top.set(title=f"{output.output}{some}", ylabel="nats from the frame's best" if relative else unit)

    error, allowed = output.deviation.error[rows], output.deviation.allowed[rows]
    reach = max(allowed.max(), error[np.isfinite(error)].max(initial=0)) or 1.0
    least = float(np.clip(np.quantile(error.clip(0, reach), 0.1), reach / 1e5, reach / 30))
    bottom.plot(frames, error.clip(least, 2 * reach), color=colour, linewidth=0.8, marker=marker)
    if output.allowed is not None:
        bottom.plot(frames, allowed, "k--", linewidth=1, marker=marker and "_")
    logarithmic(bottom, "y")
    bottom.set(ylim=(least, 3 * reach), ylabel=f"error, {'nats lost' if output.kind == 'path' else unit}")
    count_along_x(bottom, f"frame of sequence {output.sequence}", 5)
