"""The cache on disk: machine code, synthesis results and transistor runs, each kept by what went into it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from hwsim.errors import InputError
from hwsim.files import write_whole


def cache_folder(topic: str) -> Path:
    """The folder for one kind of cached result, under `$HWSIM_CACHE` or the user's cache folder."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("HWSIM_CACHE") or user_cache_dir("hwsim")) / topic


def digest(parts: Iterable[str | bytes]) -> bytes:
    """32 bytes that change with any of the parts, and with where one ends and the next begins."""
    each = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts)
    return hashlib.sha256(b"".join(each)).digest()


def cached(topic: str, inputs: Iterable[str | bytes], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, or gave before for the same `inputs`: all that it depends on, its tools' versions too.

    An entry starts with a checksum, so a damaged one is made again. A cache that cannot be written costs only time.
    """
    key = digest(inputs)
    path = cache_folder(topic) / f"{key.hex()}.bin"
    with suppress(OSError):
        entry = path.read_bytes()
        if entry[:32] == digest([key, content := entry[32:]]):
            return content
    content = make()
    with suppress(InputError):
        write_whole(path, digest([key, content]) + content)
    return content
