"""Bytes, text, JSON and NumPy archives from disk, with every failure as an `InputError`."""

from __future__ import annotations

import io
import json
import math
import os
import tokenize
import zipfile
import zlib
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from hwsim.errors import InputError
from hwsim.options import check_limit

MAX_FILE_BYTES = 2**31
ZIP_MAGIC = b"PK"
_Schema = TypeVar("_Schema", bound=BaseModel)


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        if most < 0:
            check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None


def files_under(folder: Path) -> list[Path]:
    """Sorted, and without the hidden files that operating systems and archives leave behind."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__MACOSX")) and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def decode(content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError("it holds zero bytes, so it is not UTF-8 text; save the file as UTF-8")
    return text


class Entry(BaseModel):
    # An unknown field is refused, because a misspelt optional one would otherwise change results silently.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def parse_json(content: bytes, object_pairs_hook: Any = None) -> Any:
    try:
        return json.loads(content, object_pairs_hook=object_pairs_hook)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None


def validated(schema: type[_Schema], document: Any, noun: str, newest: int) -> _Schema:
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int | float) and version > newest:
        raise InputError(
            f"it is a version {version} {noun}, and this hwsim reads version {newest}; upgrade hwsim"
        )
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        raise InputError(_complaint(error)) from None


def _complaint(error: ValidationError) -> str:
    # A misspelt field is also a missing one, and the misspelling is the more useful to hear of.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    # After a union's place comes the name of its kind, which is not a field.
    pairs = pairwise((None, *fault["loc"]))
    steps = [step for before, step in pairs if before != "frontend" and step not in ("hmm", "srn")]
    where = (
        "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".") or "it"
    )
    if fault["type"] == "missing":
        return f"{where} is missing"
    if fault["type"] == "union_tag_not_found":
        return f"{where}.kind is missing"
    if fault["type"] == "union_tag_invalid":
        return f"{where}.kind is {fault['input']['kind']!r:.60}; it must be one of {fault['ctx']['expected_tags']}"
    if fault["type"] == "extra_forbidden":
        return f"{where} is not a field of such a file"
    return f"{where} is {fault['input']!r:.60}: {fault['msg']}"


def read_arrays(content: bytes) -> dict[str, NDArray[Any]]:
    """The arrays of an .npz file. Sizes are checked before unpacking, and nothing is unpickled."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_limit(sum(item.file_size for item in archive.infolist()), MAX_FILE_BYTES, "unpacked bytes")
            members = {name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"it is not a readable .npz archive ({error})") from None
    return {name[:-4]: read_array(member, name[:-4]) for name, member in members.items()}


def read_array(content: bytes, name: str) -> NDArray[Any]:
    """The array in the bytes of an .npy file."""
    stream, npy = io.BytesIO(content), np.lib.format
    try:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = npy.read_array_header_1_0(stream) if old else npy.read_array_header_2_0(stream)
        if not dtype.hasobject:
            if math.prod(shape) * max(dtype.itemsize, 1) > len(content):
                raise ValueError("it is shorter than its header says")
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise InputError(f"{name} is not a readable NumPy array ({error})") from None
    raise InputError(
        f"{name} holds pickled Python objects, which are never loaded; save plain arrays "
        "(text with .astype(str); sequences end to end, with lengths)"
    )
