"""Whole jobs, from data to checked hardware. Each prints its verdicts and leaves its files in one folder."""

from __future__ import annotations

import os
from pathlib import Path

from hwsim.demos import digits, kehagias, vowel
from hwsim.errors import InputError

__all__ = ["DEMOS", "run_demo"]

DEMOS = {"vowel": vowel.run, "kehagias": kehagias.run, "digits": digits.run}


def run_demo(name: str, data: str | os.PathLike[str] | None, folder: str | os.PathLike[str]) -> bool:
    """Run a demo on a folder of data or, with None, on synthetic data. True if every cross-check passed."""
    if name not in DEMOS:
        raise InputError(f"there is no demo {name!r}; there are {', '.join(DEMOS)}")
    if data is not None and not Path(data).is_dir():
        raise InputError(f"{data}: a demo's data must be a folder, and this is not one")
    return DEMOS[name](None if data is None else Path(data), Path(folder))
