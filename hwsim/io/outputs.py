"""Output files: refusing one that would cost the user another, and saving a run's results."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from hwsim.errors import InputError
from hwsim.files import PathLike, replacing
from hwsim.io.data.folders import would_be_read
from hwsim.netlist.batch import Array

Sort = Literal[
    "a model file",
    "a design file",
    "a file of results",
    "a waveform",
    "a file of node voltages",
    "a drawing",
    "a track of detections",
]


def check_output(
    output: PathLike, sort: Sort, *, source: PathLike | None = None, data: PathLike | None = None
) -> None:
    """Call before any work. An output may replace an earlier one of its sort, but no input and no other file.

    Nor may it join a folder of inputs, where the next run would read it as one of them.
    """
    output = Path(output)
    if output.is_dir():
        raise InputError(f"{output} is a folder; name {sort}")
    for role, given in {"source": source, "data": data}.items():
        if given is None or not (path := Path(given)).exists():
            continue
        if output.exists() and output.samefile(path):
            raise InputError(f"{output} is the {role}; name another file")
        if any(parent.is_dir() and parent.samefile(path) for parent in output.resolve().parents) and (
            would_be_read(output, path) if role == "data" else output.suffix.lower() in (".json", ".npz")
        ):
            raise InputError(f"{output} would be read as part of the {role}, {path}; name a file outside it")
    if output.is_file() and output.stat().st_size and not _is(sort, output):
        raise InputError(
            f"will not replace {output}: it is not {sort} of hwsim's; move it, or name another file"
        )


def _is(sort: Sort, path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(4096)
            match sort:
                case "a model file" | "a design file":
                    # A design file holds a model file, after its own format.
                    text = head + file.read() if b"{" in head[:100] else b""
                    named = re.search(rb'"format"\s*:\s*"hwsim-(\w+)"', text)
                    return named is not None and sort == f"a {named[1].decode()} file"
                case "a file of results":
                    names = set(map(str.lower, zipfile.ZipFile(file).namelist()))
                    return "lengths.npy" in names and not names & {"x.npy", "labels.npy"}
                case "a waveform":
                    return head.startswith(b"$") and b"$scope module stream" in head + file.read(2**24)
                case "a file of node voltages":
                    return head.startswith((b"Title: hwsim waveforms", b"seconds,step,"))
                case "a drawing":
                    return b"<svg" in head and b"<title>unit0</title>" in head + file.read()
                case "a track of detections":
                    return is_detections(path)
    except (OSError, zipfile.BadZipFile):
        return False


def is_detections(path: Path) -> bool:
    """Whether a spotter wrote this label track: each label lasts a second, to four decimals, or starts at 0."""
    with path.open("rb") as file:
        lines = [re.fullmatch(rb"(\d+)\.(\d{4})\t(\d+)\.(\d{4})\t.+\n", line) for line in file]
    spans = [(int(m[1] + m[2]), int(m[3] + m[4])) for m in lines if m]
    return 0 < len(spans) == len(lines) and all(start == max(0, end - 10_000) for start, end in spans)


def save_outputs(outputs: Mapping[str, Array], lengths: Array, path: PathLike) -> Path:
    """An `.npz` of every output, and `lengths`. `numpy.savez` would take an output named `file` for its argument."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in {**outputs, "lengths": lengths}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return Path(path)
