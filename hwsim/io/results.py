"""Saving a run's outputs."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping

import numpy as np

from hwsim.files import replacing
from hwsim.netlist.batch import Array


def save_outputs(outputs: Mapping[str, Array], lengths: Array, path: str | os.PathLike[str]) -> None:
    """An `.npz` of every output, and `lengths`. `numpy.savez` would take an output named `file` for its argument."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in {**outputs, "lengths": lengths}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
