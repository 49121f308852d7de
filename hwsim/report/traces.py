"""The picture of a cross-check: a back end over float, with the error below it."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from hwsim.budget import WINDOW_NATS
from hwsim.crosscheck.result import Result
from hwsim.crosscheck.verdicts import Closeness, Verdicts
from hwsim.errors import InputError
from hwsim.netlist import Kind
from hwsim.options import refusing_unknown
from hwsim.report.charts import Column, Panel, Pen, save_chart
from hwsim.report.figures import COLOURS, NAMES

MOST_FRAMES, MOST_LINES, MOST_OUTPUTS = 80, 3, 4
FLOAT, BUDGET = Pen("float", COLOURS["float"], 4.6), Pen("budget", "black", 1.4, dashed=True)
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
    pen = Pen(NAMES.get(verdicts.backend, verdicts.backend), COLOURS[verdicts.backend], 1.4)
    title = f"{result.network}: {pen.name} over float, simulated; {'passed' if verdicts.passed else 'FAILED'}"
    save_chart(
        path, f"{title}\n{caption}", [_column(output, pen) for output in outputs], [FLOAT, pen, BUDGET]
    )


def _column(output: Closeness, pen: Pen) -> Column:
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
    lines = {FLOAT: expected[:, shown], pen: found[:, shown]}
    top = (
        Panel("nats from the frame's best", lines, (-2 * WINDOW_NATS, 2)) if relative else Panel(unit, lines)
    )
    some = f", largest {len(shown)} of {expected.shape[1]}" if len(shown) < expected.shape[1] else ""
    some += " (not held)" * (output.allowed is None)

    error, allowed = output.deviation.error[rows], output.deviation.allowed[rows]
    reach = max(allowed.max(), error[np.isfinite(error)].max(initial=0)) or 1.0
    least = float(np.clip(np.quantile(error.clip(0, reach), 0.1), reach / 1e5, reach / 30))
    lines = {pen: error.clip(least, 2 * reach)[:, None]}
    if output.allowed is not None:
        lines[BUDGET] = allowed.clip(least)[:, None]
    label = f"error, {'nats lost' if output.kind == 'path' else unit}"
    bottom = Panel(label, lines, (least / 1.2, 3 * reach), logarithmic=True)
    return Column(f"{output.output}{some}", frames, f"frame of sequence {output.sequence}", (top, bottom))
