"""The charts of a check, read back from their pixels."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from hwsim.report.charts import Column, Panel, Pen, save_chart

RED, GREEN, BLUE = (Pen(colour, colour, 3) for colour in ("#ff0000", "#00ff00", "#0000ff"))


def drawn(path, top, bottom, points):
    """For each of the three pens, the rows and columns of its pixels."""
    save_chart(path, "title", [Column("two\nlines", np.arange(points), "x", (top, bottom))], [])
    pixels = np.asarray(Image.open(path))
    return [np.nonzero((pixels == colour).all(axis=2)) for colour in 255 * np.eye(3)]


@pytest.mark.parametrize(("levels", "logarithmic"), [((-30, -20, 10), False), ((1e-4, 1e-3, 1), True)])
def test_heights_are_in_proportion_and_an_infinite_value_leaves_a_gap(levels, logarithmic, tmp_path):
    lines = {pen: np.full((11, 1), float(y)) for pen, y in zip((RED, GREEN, BLUE), levels, strict=True)}
    lines[GREEN][5] = np.inf
    top = Panel("y", lines, (1e-5, 10) if logarithmic else None, logarithmic)
    found = drawn(tmp_path / "chart.png", top, Panel("empty", {RED: np.full((11, 1), np.nan)}), 11)
    low, middle, high = (rows.mean() for rows, _ in found)
    assert low > high and (low - middle) / (low - high) == pytest.approx(1 / 4, abs=0.01)
    assert len(set(found[1][1])) / len(set(found[0][1])) == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("value", [0.0, 1e-310, -1e17])
def test_a_single_point_shows(value, tmp_path):
    top, bottom = (Panel("y", {pen: np.array([[value]])}) for pen in (RED, BLUE))
    (red, _), _, (blue, _) = drawn(tmp_path / "chart.png", top, bottom, 1)
    assert red.max() < blue.min()


def test_plotting_a_check_does_not_import_matplotlib():
    code = "import sys, hwsim; hwsim.plot_check; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_long_title_stays_on_the_page_and_can_be_read(tmp_path):
    panel = Panel("y", {RED: np.zeros((2, 1))})
    save_chart(tmp_path / "chart.png", "H" * 500, [Column("", np.arange(2), "x", (panel, panel))], [])
    rows, columns = np.nonzero(np.asarray(Image.open(tmp_path / "chart.png"))[:28, :, 0] < 128)
    assert 10 < columns.min() < columns.max() < 870 and np.ptp(rows) >= 7
