"""What all of the project's figures share: their colours, and how they are made and saved."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hwsim.files import replacing

if TYPE_CHECKING:  # matplotlib is slow to import, and `check` needs only the colours
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = {
    "float": "#b4b4b4",
    "fixed": "#009e73",
    "rtl": "#0072b2",
    "spice": "#d55e00",
    "behavioral": "#cc79a7",
}
NAMES = {"fixed": "integer model", "rtl": "RTL", "spice": "transistors"}
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "text.parse_math": False,  # users' names stay text
    "axes.formatter.use_mathtext": False,
    "savefig.dpi": "figure",  # whatever the user's matplotlibrc says
    "savefig.bbox": "standard",
    "svg.hashsalt": "hwsim",
}


@contextmanager
def figure(path: str | os.PathLike[str], width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, saved to `path` when the block ends."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        made = Figure((width, height), dpi=110, layout="constrained")
        yield made
        with replacing(path) as scratch:
            made.savefig(scratch, metadata={"Software": None} if scratch.suffix == ".png" else None)


def logarithmic(axes: Axes, which: str) -> None:
    """Give the `x` or the `y` axis a log scale, labelled in plain numbers."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axis.set_minor_formatter("")


def count_along_x(axes: Axes, label: str, most_steps: int) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(most_steps, integer=True))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.0f}")
