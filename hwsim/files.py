"""Writing files whole or not at all, and sets of files only in place of earlier ones."""

from __future__ import annotations

import hashlib
import json
import os
import re
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hwsim.errors import InputError

PathLike = str | os.PathLike[str]
Contents = Mapping[str, str | bytes]


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        raise InputError(f"cannot write {path}: {error.filename} is not a folder") from error
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _target(path: PathLike) -> Path:
    """The file that a rename must replace, in a folder that exists."""
    target = Path(os.path.realpath(path))  # a link stays a link, as it would with `open`
    if target.exists() and not target.is_file():  # a rename would destroy a device or a pipe
        raise InputError(
            f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not a plain file'}"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _scratch(target: Path, suffix: str = "") -> Path:
    return target.with_name(f".{uuid.uuid4().hex}{suffix}")


def _bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that takes the place of `path` if the block succeeds."""
    with _writing(path):
        target = _target(path)
        scratch = _scratch(target, Path(path).suffix)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


def write_whole(path: PathLike, content: str | bytes) -> Path:
    """Write text (as UTF-8) or bytes, leaving an earlier file intact on any failure."""
    with replacing(path) as scratch:
        scratch.write_bytes(_bytes(content))
    return Path(path)


def write_all(folder: PathLike, files: Contents, stale: Collection[str] = ()) -> list[Path]:
    """Write files that belong together, and delete the `stale` ones. Any failure brings the earlier files back.

    All the old files leave before a new one comes, so that not even a killed process leaves a mixture.
    The first of `files` is the last to leave and the first to come.
    """
    with _writing(folder), ExitStack() as cleanup:
        leaving = [(Path(folder, name), _scratch(Path(folder, name))) for name in stale]
        coming = []
        for name, content in files.items():
            with _writing(Path(folder, name)):
                target = _target(Path(folder, name))
                coming.append((_scratch(target), target))
                cleanup.callback(coming[-1][0].unlink, missing_ok=True)
                coming[-1][0].write_bytes(_bytes(content))
        leaving += [(target, _scratch(target)) for _, target in reversed(coming) if target.exists()]
        with ExitStack() as undo:
            for old, new in [*leaving, *coming]:
                undo.callback(_move_back, new, old)
                old.replace(new)
            undo.pop_all()
        for _, scratch in leaving:
            cleanup.callback(scratch.unlink)
    return [Path(folder, name) for name in files]


def _move_back(new: Path, old: Path) -> None:
    if not os.path.lexists(old):  # else the move was never made
        new.replace(old)


def write_bundle(
    folder: PathLike,
    files: Contents,
    manifest: str,
    facts: Mapping[str, object] | None = None,
    mark: tuple[str, bytes] | None = None,
) -> list[Path]:
    """Write `files` in place of an earlier bundle, and of nothing else. Writers to one folder take turns.

    `manifest` names the JSON file that holds `facts` and each file's SHA-256: `manifest.json`, or a hidden
    `.NAME.manifest.json`. A file is replaced only if it is as one of the folder's manifests lists it, and is
    deleted if only this manifest's earlier version lists it.

    A bundle that has no manifest is known by its `mark`: a file's name, and a pattern for that file's start.
    Nothing tells whether its files were edited, so each is kept as `NAME.old`.
    """
    folder = Path(folder)
    contents = {name: _bytes(content) for name, content in files.items()}
    listing = {**(facts or {}), "sha256": {name: _digest(content) for name, content in contents.items()}}
    with _writing(folder), _locked(folder):
        kept, stale = _displaced(folder, contents, manifest, mark)
        write_all(folder, {manifest: json.dumps(listing, indent=1) + "\n", **contents, **kept}, sorted(stale))
    return [folder / name for name in (*contents, *kept, manifest) if not name.startswith(".")]


def check_bundle(
    folder: PathLike, files: Contents, manifest: str, mark: tuple[str, bytes] | None = None
) -> None:
    """Refuse what `write_bundle` would, and write nothing. A file that is not made yet may be given as empty."""
    with _writing(folder):
        nearest = next(path for path in (Path(folder), *Path(folder).absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot write {folder}: {nearest} is not a folder")
        _displaced(Path(folder), {name: _bytes(content) for name, content in files.items()}, manifest, mark)


def _displaced(
    folder: Path, contents: Mapping[str, bytes], manifest: str, mark: tuple[str, bytes] | None
) -> tuple[dict[str, bytes], set[str]]:
    """The files that `write_bundle` would keep under new names, and those that it would delete; or its refusal."""
    earlier = {
        path.name: listed
        for path in (folder / "manifest.json", *folder.glob(".*.manifest.json"))
        if (listed := _listed(path))
    }
    found = {
        name: (folder / name).read_bytes()
        for name in (manifest, *contents, *earlier.get(manifest, ()))
        if (folder / name).is_file()
    }
    ours = {
        name
        for name, content in found.items()
        if name in earlier or any(listed.get(name) == _digest(content) for listed in earlier.values())
    }
    marked = mark and re.match(mark[1], found.get(mark[0], b""))
    kept = {}
    for name in (*contents, manifest):
        if name in found and name not in ours and found[name] != contents.get(name):
            edited = any(name in listed for listed in earlier.values())
            if edited or not marked or (folder / f"{name}.old").exists():
                cause = "it was changed after hwsim wrote it" if edited else "no manifest says hwsim wrote it"
                raise InputError(
                    f"will not replace {folder / name}: {cause}; move it, or choose another folder"
                )
            kept[f"{name}.old"] = found[name]
    stale = ours - {manifest, *contents}
    stale |= {name for name in earlier.keys() - {manifest} if earlier[name].keys() <= {*stale, *contents}}
    return kept, stale


def _digest(content: bytes) -> str:
    """Version control on Windows changes the ends of lines, which is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _listed(manifest: Path) -> dict[str, str]:
    """The hashes of the files beside a manifest; none, if it is some other program's."""
    try:
        hashes = json.loads(manifest.read_bytes())["sha256"]
        return {name: digest for name, digest in hashes.items() if Path(name).name == name}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ".hwsim.lock"
    with FileLock(path):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, only FileLock itself can delete it
                path.unlink()
