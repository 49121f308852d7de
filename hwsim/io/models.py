"""Loading and saving models."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from hwsim.errors import InputError
from hwsim.files import PathLike, write_whole
from hwsim.io.arrays import models_from_arrays
from hwsim.io.htk.models import is_htk, parse_htk_models
from hwsim.io.modelfile import models_to_document, parse_model_file
from hwsim.io.reading import ZIP_MAGIC, decode, files_under, read_arrays, read_bytes
from hwsim.models import Model, ModelSet, as_model_set
from hwsim.models.rules import about
from hwsim.models.spotter import Net
from hwsim.options import refusing_unknown


def _form(path: Path) -> str | None:
    """What the file's first bytes say that it is: HTK files come under any name."""
    with about(path):
        head = read_bytes(path, 4096)
    if head.startswith(ZIP_MAGIC):
        return "npz"
    if is_htk(head.decode("utf-8-sig", errors="replace")):
        return "htk"
    return "json" if b"{" in head[:100] or path.suffix.lower() == ".json" else None


def _model_files(path: Path) -> list[tuple[Path, str]]:
    if not path.is_dir():
        if (form := _form(path)) is None:
            raise InputError(
                f"{path}: it is not a model file: neither hwsim's JSON, .npz nor HTK text in UTF-8"
            )
        return [(path, form)]
    forms = [(file, _form(file)) for file in files_under(path)]
    found = [(file, form) for file, form in forms if form and form in ("htk", file.suffix.lower()[1:])]
    if not found:
        raise InputError(f"{path}: the folder holds no model file")
    return found


def check_htk_exits(exits: bool, htk_files: Sequence[Path]) -> None:
    if not exits and not htk_files:
        raise InputError("htk_exits applies only to HTK's model files")


def _read_htk(paths: list[Path], exits: bool) -> tuple[Sequence[Model], str | None]:
    check_htk_exits(exits, paths)
    texts = {}
    for path in paths:
        with about(path):
            content = read_bytes(path)
            if b"\0" in content:
                raise InputError("it is a binary HTK model; write it as text, with HHEd and without -B")
            texts[path] = decode(content)
    return parse_htk_models(texts, exits)


@refusing_unknown
def load_models(path: PathLike | Iterable[PathLike], *, htk_exits: bool = True) -> ModelSet | Net:
    """Models from a file, a folder or a list of these: hwsim's JSON, .npz under hmmlearn's names, or HTK text.

    HTK models score as in HTK: a sequence must leave through the exit state, and pays for that transition.
    Without `htk_exits` they score as hmmlearn would score them, ending in any state.
    """
    given = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    files = [found for each in given for found in _model_files(each)]
    models, kind = _read_htk([file for file, form in files if form == "htk"], htk_exits)
    columns = None
    for file, form in files:
        with about(file):
            if form == "npz":
                models = [*models, *models_from_arrays(read_arrays(read_bytes(file)), file.stem)]
            elif form == "json":
                loaded = parse_model_file(read_bytes(file))
                if len(files) == 1:
                    return loaded
                if isinstance(loaded, Net):
                    raise InputError("it holds a neural net, so it must be loaded alone")
                if loaded.frontend or loaded.symbol_names or loaded.priors is not None:
                    raise InputError("it has its own frontend, symbols or priors, so it must be loaded alone")
                if columns and loaded.columns not in (None, columns):
                    raise InputError("it was trained on other columns than the models before it")
                if kind and loaded.parameter_kind not in (None, kind):
                    raise InputError(f"it takes {loaded.parameter_kind}, but other models take {kind}")
                models = [*models, *loaded]
                columns, kind = columns or loaded.columns, kind or loaded.parameter_kind
    with about(", ".join(map(str, given))):
        return ModelSet(tuple(models), columns=columns, parameter_kind=kind)


@refusing_unknown
def save_models(models: Model | Iterable[Model] | Net, path: PathLike) -> Path:
    """Write the project's JSON model file. Loading it again gives the same bits."""
    saved = models if isinstance(models, Net) else as_model_set(models)
    return write_whole(path, json.dumps(models_to_document(saved)) + "\n")
