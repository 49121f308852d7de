"""Whole jobs, from data to checked hardware. Each prints its verdicts and leaves its files in one folder."""

from __future__ import annotations

import os
from pathlib import Path

from hwsim.demos import digits, kehagias, spotter, vowel
from hwsim.errors import InputError
from hwsim.files import write_whole
from hwsim.options import one_of

__all__ = ["DEMOS", "run_demo"]

DEMOS = {"vowel": vowel.run, "kehagias": kehagias.run, "digits": digits.run, "spotter": spotter.run}


def run_demo(name: str, data: str | os.PathLike[str] | None, folder: str | os.PathLike[str]) -> bool:
    """Run a demo on a folder of data or, with None, on synthetic data. True if every cross-check passed."""
    one_of("the demo", name, *DEMOS)
    if data is not None and not Path(data).is_dir():
        raise InputError(f"{data}: a demo's data must be a folder, and this is not one")
    folder, data = Path(folder), None if data is None else Path(data)
    if data and folder.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{folder} would be read as part of the data, {data}; name a folder outside it")
    mark = folder / ".hwsim-demo"  # a demo replaces files freely, so its folder must be its own
    if not mark.exists() and folder.parent.name != "hwsim-demo" and any(folder.glob("*")):
        raise InputError(f"{folder} holds files that no demo wrote; name a new or an empty folder")
    try:
        return DEMOS[name](data, folder)
    finally:
        if folder.is_dir():
            write_whole(mark, "")
