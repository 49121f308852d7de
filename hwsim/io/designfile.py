"""The design file: JSON that holds a whole netlist and every choice, so that it always gives the same hardware."""

from __future__ import annotations

import json
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hwsim import progress
from hwsim.budget import DEFAULT_MAX_DROP, FIXED_POINT, Budget
from hwsim.design import Design, Origin
from hwsim.files import PathLike, write_whole
from hwsim.fixed.formats import Format
from hwsim.io.modelfile import models_from_document, models_to_document
from hwsim.io.netlistfile import StoredNetlist, plain
from hwsim.io.reading import Entry, parse_json, read_bytes, validated
from hwsim.models.rules import about
from hwsim.rtl.architecture import Architecture

FORMAT = "hwsim-design"
VERSION = 2


class _Origin(Entry):
    network: str
    options: dict[str, Any]
    models: dict[str, Any]


class _File(Entry):
    format: Literal["hwsim-design"]
    version: Literal[1, 2]
    outputs: list[str] | None
    fold: bool | int
    reloadable: bool
    longest: int
    budget: Budget
    max_drop: float | None = None
    formats: dict[str, Format]
    netlist: StoredNetlist
    origin: _Origin | None


def design_text(design: Design) -> str:
    """A design file's content, with every format pinned: one line for each format and each unit."""
    origin, clocks = design.origin, design.architecture.clocks
    document = {
        "format": FORMAT,
        "version": VERSION,
        "outputs": design.outputs and list(design.outputs),
        "fold": {0: False, np.inf: True}.get(clocks, clocks),
        "reloadable": design.reloadable,
        "longest": design.longest,
        "budget": asdict(design.budget),
        "max_drop": design.max_drop,
        "formats": {name: asdict(form) for name, form in design.datapath.formats.items()},
        "netlist": plain(design.net),
        "origin": origin
        and {
            "network": origin.network,
            "options": origin.options,
            "models": models_to_document(origin.models),
        },
    }
    return _lines(document, depth=2) + "\n"


def _lines(item: Any, depth: int, indent: str = "") -> str:
    if not (depth and isinstance(item, dict)):
        return json.dumps(item, default=plain, allow_nan=False)
    rows = [
        f"{indent} {json.dumps(key)}: {_lines(value, depth - 1, indent + ' ')}" for key, value in item.items()
    ]
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


def save_design(design: Design, path: PathLike) -> Path:
    """Write a design file, which every command takes as its SOURCE."""
    return write_whole(path, design_text(design))


def is_design_file(path: Path) -> bool:
    with about(path):
        return path.is_file() and f'"{FORMAT}"'.encode() in read_bytes(path)


def load_design(path: PathLike) -> Design:
    with about(path):
        file = validated(_File, parse_json(read_bytes(Path(path))), "design", VERSION)
        made = file.origin
        origin = Origin(models_from_document(made.models), made.network, made.options) if made else None
        fold = Architecture(1) if file.fold is not True and file.fold == 1 else file.fold
        choices = file.formats, file.outputs, fold, file.reloadable, file.longest, file.budget
        design = Design(file.netlist.netlist(), *choices, origin, file.max_drop)
        return _from_version_1(design, path) if file.version == 1 else design


def _from_version_1(design: Design, path: PathLike) -> Design:
    """Version 1 did not record the accuracy that tuning might lose, but a budget made from the design's errors.

    A budget of the user's own stands only in an export's file, which lists its outputs.
    """
    own = FIXED_POINT.scaled(1 if design.outputs is None else 4)
    if not design.net.decision or np.less_equal(astuple(design.budget), astuple(own)).all():
        return design
    progress.note(
        f"{path} has a budget that was made from its own errors. It is held to a drop of "
        f"{DEFAULT_MAX_DROP} points of accuracy instead; tune it again to record another."
    )
    return replace(design, budget=FIXED_POINT, max_drop=DEFAULT_MAX_DROP)
