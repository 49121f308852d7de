"""Writing files whole or not at all, and the folder where finished work is cached."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hwsim.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that takes the place of `path` if the block succeeds."""
    target = Path(os.path.realpath(path))  # a link stays a link, as it would with `open`
    scratch = target.parent / f".{uuid.uuid4().hex}{Path(path).suffix}"
    try:
        if target.exists() and not target.is_file():  # a rename would destroy a device or a pipe
            raise InputError(
                f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not a plain file'}"
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except FileExistsError as error:
        raise InputError(f"cannot write {path}: {error.filename} is not a folder") from error
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> Path:
    """Write text (as UTF-8) or bytes, leaving an earlier file intact on any failure."""
    return write_all(Path(path).parent, {Path(path).name: content})[0]


def write_all(folder: str | os.PathLike[str], files: Mapping[str, str | bytes]) -> list[Path]:
    """Write a set of files that belong together: none replaces an earlier one until all are on disk."""
    with ExitStack() as stack:
        for name, content in files.items():
            scratch = stack.enter_context(replacing(Path(folder) / name))
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)
    return [Path(folder) / name for name in files]


def cache_folder(topic: str) -> Path:
    """The folder for one kind of cached result, under `$HWSIM_CACHE` or the user's cache folder."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("HWSIM_CACHE") or user_cache_dir("hwsim")) / topic
