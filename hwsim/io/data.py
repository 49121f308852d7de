"""Loading data."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hwsim.io.dataset import Dataset
from hwsim.io.plumbing import decode, read_arrays, read_bytes
from hwsim.models.rules import about, sequence_lengths
from hwsim.speech import Frontend


def load_data(
    path: str | os.PathLike[str], frontend: Frontend | None = None, symbols: Sequence[str] | None = None
) -> Dataset:
    """Read data for models; pass their `frontend` and `symbol_names`."""
    with about(path):
        content = read_bytes(Path(path))
        if Path(path).suffix.lower() == ".npz":
            arrays = read_arrays(content)
            X = arrays["X"].reshape(len(arrays["X"]), -1)
            X = X.astype(np.float64 if X.dtype.kind == "f" else np.int64)
            lengths = sequence_lengths(arrays.get("lengths"), len(X))
            labels = tuple(map(str, arrays["labels"])) if "labels" in arrays else None
            return Dataset(
                X, lengths, labels, arrays.get("U"), tuple(f"sequence {i}" for i in range(len(lengths)))
            )
        rows = [
            np.array(line.split(), dtype=np.int64) for line in decode(content).splitlines() if line.strip()
        ]
        names = tuple(f"sequence {i}" for i in range(len(rows)))
        return Dataset(np.concatenate(rows)[:, None], np.array(list(map(len, rows))), None, None, names)
