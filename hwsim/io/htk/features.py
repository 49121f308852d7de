"""HTK parameter files: a 12-byte header, then the frames."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.models.parameter_kinds import BASES, QUALIFIERS, plain_kind
from hwsim.models.rules import check_entries

_WAVEFORM, _IREFC, _DISCRETE = 0, 5, 10
_COMPRESSED, _CHECKSUM, _WITH_VQ = 0o2000, 0o10000, 0o40000


def _header(content: bytes) -> tuple[str, int, int, int]:
    """The byte order, the number of frames, the bytes in each, and the parameter kind's code."""
    # HTK writes big-endian unless NATURALWRITEORDER is set; only one order agrees with the file's size.
    for order in "><":
        frames, _, size, kind = struct.unpack(order + "IIHH", content[:12].ljust(12))
        if len(content) - 12 - frames * size in ((0, 2) if kind & _CHECKSUM else (0,)):
            return order, frames, size, kind
    raise InputError("it is not an HTK feature file, or is cut short: its header disagrees with its size")


def _kind_name(code: int) -> str | None:
    if code & 0o77 >= len(BASES):
        return None
    return "_".join([BASES[code & 0o77], *(letter for letter, bit in QUALIFIERS.items() if code & bit)])


def parse_htk_features(content: bytes, parameter_kind: str | None = None) -> tuple[NDArray[Any], str | None]:
    """[frames, features], or [frames, 1] symbols counted from 0, and their kind, which must be `parameter_kind`."""
    order, frames, size, kind = _header(content)
    found = _kind_name(kind)
    if parameter_kind and found != plain_kind(parameter_kind):
        raise InputError(
            f"its features are of the kind {found or 'ANON'}, but {parameter_kind} is needed; "
            f"make them with HCopy and TARGETKIND = {parameter_kind}"
        )
    body, base = content[12 : 12 + frames * size], kind & 0o77
    if base in (_WAVEFORM, _IREFC) or kind & _WITH_VQ:
        raise InputError("it holds a waveform, IREFC or _V data; convert it to plain features with HCopy")
    short = base == _DISCRETE or kind & _COMPRESSED
    if frames <= (4 if kind & _COMPRESSED else 0) or size == 0 or size % (2 if short else 4):
        raise InputError(f"its header promises {frames} frames of {size} bytes, which hold no features")
    values = np.frombuffer(body, order + ("i2" if short else "f4")).reshape(frames, -1)
    if base == _DISCRETE:
        if size != 2:
            raise InputError(f"it has {size // 2} streams of symbols; only one is supported")
        return values.astype(np.int64) - 1, found
    with np.errstate(all="ignore"):
        if kind & _COMPRESSED:
            scale, offset = np.frombuffer(body[: 4 * size], order + "f4").reshape(2, -1).astype(np.float64)
            values = (values[4:] + offset) / scale
        values = values.astype(np.float64)
    check_entries(values, np.isfinite(values), "frames", "values must be finite")
    return values, found
