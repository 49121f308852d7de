"""Line charts as a PNG, drawn with Pillow. Every `check` makes one, and matplotlib would double its time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hwsim.files import replacing
from hwsim.netlist.batch import Array

HEIGHT, COLUMN_WIDTH, LEAST_WIDTH, DPI = 550, 462, 880, 110
FINE = 3  # all is drawn this many times as large, and then averaged, which smooths its edges
LEAST_SIZE = 11  # of letters
Value = TypeVar("Value", float, Array)


@dataclass(frozen=True)
class Pen:
    name: str
    colour: str
    width: float
    dashed: bool = False


@dataclass(frozen=True)
class Panel:
    """Each pen's lines [points, lines], which have gaps where they are not finite. `limits` default to theirs."""

    label: str
    lines: dict[Pen, Array]
    limits: tuple[float, float] | None = None
    logarithmic: bool = False


@dataclass(frozen=True)
class Column:
    """A tall panel over a short one, against the same whole numbers `x`."""

    title: str
    x: Array
    label: str
    panels: tuple[Panel, Panel]


def save_chart(path: Path, title: str, columns: Sequence[Column], legend: Sequence[Pen]) -> None:
    """Columns side by side, between a title and a legend."""
    width, lines = max(LEAST_WIDTH, COLUMN_WIDTH * len(columns)), title.splitlines()
    sheet = _Sheet(width, HEIGHT)
    for row, line in enumerate(lines):
        sheet.text(width / 2, 14 + 20 * row, line, size=16, room=width - 40)
    for number, column in enumerate(columns):
        left, right = (width * k // len(columns) for k in (number, number + 1))
        _column(sheet, column, left, right - 20, min(32 + 20 * len(lines), HEIGHT // 2))
    at = (width - sum(68 + _length(pen.name) for pen in legend)) / 2
    for pen in legend:
        sheet.curve(np.array([at + 14, at + 44]), np.full(2, HEIGHT - 18), pen)
        sheet.text(at + 54, HEIGHT - 18, pen.name, "lm")
        at += 68 + _length(pen.name)
    with replacing(path) as scratch:
        sheet.image.reduce(FINE).save(scratch, "PNG", dpi=(DPI, DPI), compress_level=3)


def _column(sheet: _Sheet, column: Column, edge: int, right: int, top: int) -> None:
    bottom = HEIGHT - 82
    split = (top + 2 * bottom) // 3
    rows = (top, split - 10), (split + 10, bottom)
    axes = [_y_axis(panel, most) for panel, most in zip(column.panels, (8, 4), strict=True)]
    left = edge + 38 + round(max(_length(label) for _, ticks in axes for label in ticks))
    along = _padded(column.x)
    frames = {f"{x:,.0f}": x for x in _round_numbers(*along, most=5, least_step=1)}
    for panel, ((low, high), ticks), (upper, lower) in zip(column.panels, axes, rows, strict=True):
        inside = _Sheet(right - left, lower - upper)
        for pen, lines in panel.lines.items():
            for y in np.log10(lines.T) if panel.logarithmic else lines.T:
                inside.curve(
                    _placed(column.x, along, 0, right - left), _placed(y, (high, low), 0, lower - upper), pen
                )
        sheet.image.paste(inside.image, (left * FINE, upper * FINE))
        sheet.rule((left, upper), (left, lower), (right, lower))
        for label, value in ticks.items():
            y = _placed(value, (high, low), upper, lower)
            sheet.rule((left - 5, y), (left, y))
            sheet.text(left - 9, y, label, "rm")
        for label, value in frames.items():
            x = _placed(value, along, left, right)
            sheet.rule((x, lower), (x, lower + 5))
            sheet.text(x, lower + 17, label * (lower == bottom))
        upright = _Sheet(lower - upper + 20, 20)
        upright.text((lower - upper + 20) / 2, 10, panel.label, room=lower - upper + 20)
        sheet.image.paste(upright.image.rotate(90, expand=True), ((edge + 4) * FINE, (upper - 10) * FINE))
    sheet.text((left + right) / 2, top - 15, column.title, size=15, room=right - left + 30)
    sheet.text((left + right) / 2, bottom + 37, column.label)


def _y_axis(panel: Panel, most: int) -> tuple[tuple[float, float], dict[str, float]]:
    """Its ends, and its ticks by label; as powers of ten if it is logarithmic."""
    low, high = panel.limits or _padded(np.concatenate([lines.ravel() for lines in panel.lines.values()]))
    if not panel.logarithmic:
        return (low, high), {f"{y:.12g}".replace("-", "−"): y for y in _round_numbers(low, high, most)}
    low, high = math.log10(low), math.log10(high)
    return (low, high), {f"{10.0**y:g}": y for y in _round_numbers(low, high, most, least_step=1)}


def _padded(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    margin = max((high - low) / 20, abs(high) * 1e-9, 1e-300) if high > low else 0.5 + abs(high) * 1e-9
    return low - margin, high + margin


def _round_numbers(low: float, high: float, most: int, least_step: float = 0) -> list[float]:
    """At most `most` steps of 1, 2 or 5 times a power of ten."""
    least = max((high - low) / most, least_step)
    step = next(x for k in (1, 2, 5, 10) if (x := k * 10.0 ** math.floor(math.log10(least))) >= least)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _placed(value: Value, ends: tuple[float, float], first: float, last: float) -> Value:
    return first + (value - ends[0]) / (ends[1] - ends[0]) * (last - first)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """That of the other figures, found without importing their library."""
    library = find_spec("matplotlib")
    assert library and library.origin
    path = Path(library.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def _length(text: str, size: int = 14) -> float:
    return _font(size * FINE).getlength(text) / FINE


class _Sheet:
    """A white picture. Places are in pixels of the finished one."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width * FINE, height * FINE), "white")
        self._draw = ImageDraw.Draw(self.image)

    def text(
        self, x: float, y: float, text: str, anchor: str = "mm", size: int = 14, room: int = 999
    ) -> None:
        """On one line. To fit its `room` it gets smaller letters, and then loses its middle."""
        text = " ".join(text.split())
        while (half := len(text) * 9 // 20) and _length(text, LEAST_SIZE) > room:
            text = f"{text[: half - 1]}…{text[-half:]}"
        fitting = int(size * FINE * room / max(room, _length(text, size)))
        self._draw.text((x * FINE, y * FINE), text, "black", _font(fitting), anchor)

    def rule(self, *points: tuple[float, float]) -> None:
        self._draw.line([(x * FINE, y * FINE) for x, y in points], "black", FINE)

    def curve(self, x: Array, y: Array, pen: Pen) -> None:
        """A point with no neighbour becomes a dot."""
        if pen.dashed and len(x) > 1:
            x, y = (pixels := np.arange(x[0], x[-1])), np.interp(pixels, x, y)
            y[np.arange(len(x)) % 9 > 6] = np.nan
        points = np.column_stack([x, y.clip(-100 * HEIGHT, 100 * HEIGHT)]) * FINE
        finite = np.flatnonzero(np.isfinite(y))
        for run in np.split(finite, np.flatnonzero(np.diff(finite) > 1) + 1):
            if len(run) > 1:
                self._draw.line(points[run].ravel().tolist(), pen.colour, round(pen.width * FINE), "curve")
            elif len(run) and not (pen.dashed and len(x) > 1):
                self._draw.circle(points[run[0]].tolist(), (pen.width + 1) * FINE, pen.colour)
