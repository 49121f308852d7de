"""What all of the project's figures share: their colours, and how they are made and saved."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.figure import Figure

from hwsim.files import replacing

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
    "svg.hashsalt": "hwsim",
}


@contextmanager
def figure(path: str | os.PathLike[str], width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, saved to `path` when the block ends."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        made = Figure((width, height), dpi=110, layout="constrained")
        yield made
        with replacing(path) as scratch:
            made.savefig(scratch, metadata={"Software": None} if scratch.suffix == ".png" else None)
