"""The design file: JSON that holds a whole netlist and every choice, so that it always gives the same hardware."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hwsim.budget import Budget
from hwsim.errors import InputError
from hwsim.files import write_whole
from hwsim.fixed.design import Design, Origin
from hwsim.fixed.formats import Format
from hwsim.io.modelfile import models_from_document, models_to_document
from hwsim.io.plumbing import read_bytes
from hwsim.models.rules import about
from hwsim.netlist import Decision, Kind, Netlist, Parameter, Traceback, Unit, Wire, units
from hwsim.netlist.wire import frozen

FORMAT = "hwsim-design"
VERSION = 1
_UNITS = {
    kind.__name__: kind
    for kind in vars(units).values()
    if isinstance(kind, type) and issubclass(kind, Unit) and kind not in (Unit, units.Grouped)
}


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Wire(_Entry):
    sources: tuple[str, ...]
    which: list[int]
    element: list[int]
    kind: Kind
    period: Annotated[int, Field(ge=1)]
    levels: Annotated[int, Field(ge=0)]
    scalar: bool

    def wire(self) -> Wire:
        if len(self.which) != len(self.element):
            raise InputError(f"a wire from {', '.join(self.sources)} has lists of different lengths")
        return Wire(
            **{**dict(self), "which": frozen(self.which, np.int64), "element": frozen(self.element, np.int64)}
        )


class _Traceback(_Entry):
    output: str
    pointers: str
    last: str
    sources: list[list[int]]
    labels: list[int]

    def traceback(self) -> Traceback:
        tables = frozen(self.sources, np.int64), frozen(self.labels, np.int64)
        return Traceback(self.output, self.pointers, self.last, *tables)


class _Netlist(_Entry):
    name: str
    units: list[dict[str, Any]]
    outputs: dict[str, _Wire]
    decision: Decision | None
    traceback: _Traceback | None


class _Origin(_Entry):
    network: str
    options: dict[str, Any]
    models: dict[str, Any]

    def origin(self) -> Origin:
        return Origin(models_from_document(self.models), self.network, self.options)


class _File(_Entry):
    format: Literal["hwsim-design"]
    version: Literal[1]
    outputs: list[str] | None
    fold: bool | int
    reloadable: bool
    longest: int
    budget: Budget
    formats: dict[str, Format]
    netlist: _Netlist
    origin: _Origin | None


def _plain(value: Any) -> Any:
    """A part of a netlist as JSON. Only a parameter can hold −∞, which is written as null."""
    if isinstance(value, Parameter):
        values = value.values.astype(object)
        values[np.isneginf(value.values)] = None
        return {"values": values.tolist(), "learned": value.learned}
    if isinstance(value, Unit | Wire | Traceback | Decision):
        named = {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        return {"unit": type(value).__name__, **named} if isinstance(value, Unit) else named
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.value if isinstance(value, Kind) else value


def _unit(entry: dict[str, Any]) -> Unit:
    given = dict(entry)
    try:
        kind = _UNITS[given.pop("unit")]
        for name, value in given.items():
            if isinstance(value, dict) and "values" in value:
                values = np.nan_to_num(np.array(value["values"], float), nan=-np.inf, posinf=np.inf)
                given[name] = Parameter(frozen(values), bool(value["learned"]))
            elif isinstance(value, dict):
                given[name] = _Wire.model_validate(value).wire()
            elif isinstance(value, list):
                given[name] = frozen(value, np.int64 if name == "groups" else np.float64)
            elif name == "kind":
                given[name] = Kind(value)
        return kind(**given)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"the unit {entry.get('name')!r} is damaged: {error}") from None


def design_text(design: Design) -> str:
    """A design file's content, with every format pinned: one line for each format and each unit."""
    net, origin = design.net, design.origin
    document = {
        "format": FORMAT,
        "version": VERSION,
        "outputs": design.outputs and list(design.outputs),
        "fold": design.fold,
        "reloadable": design.reloadable,
        "longest": design.longest,
        "budget": asdict(design.budget),
        "formats": {name: asdict(form) for name, form in design.datapath.formats.items()},
        "netlist": {
            "name": net.name,
            "units": list(map(_plain, net.units)),
            "outputs": {name: _plain(wire) for name, wire in net.outputs.items()},
            "decision": _plain(net.decision),
            "traceback": _plain(net.traceback),
        },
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
        return json.dumps(item, default=_plain, allow_nan=False)
    rows = [
        f"{indent} {json.dumps(key)}: {_lines(value, depth - 1, indent + ' ')}" for key, value in item.items()
    ]
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


def save_design(design: Design, path: str | os.PathLike[str]) -> Path:
    """Write a design file, which every command takes as its SOURCE."""
    return write_whole(path, design_text(design))


def is_design_file(path: Path) -> bool:
    with about(path):
        return path.is_file() and f'"{FORMAT}"'.encode() in read_bytes(path)


def load_design(path: str | os.PathLike[str]) -> Design:
    with about(path):
        try:
            document = json.loads(read_bytes(Path(path)))
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"it is not valid JSON: {error}") from None
        version = document.get("version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise InputError(
                f"it is a version {version} design, and this hwsim reads version {VERSION}; upgrade hwsim"
            )
        try:
            file = _File.model_validate(document)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"it is not a valid design file: {'.'.join(map(str, fault['loc']))}: {fault['msg']}"
            ) from None
        stored, back = file.netlist, file.netlist.traceback
        traceback = back.traceback() if back else None
        outputs = {name: wire.wire() for name, wire in stored.outputs.items()}
        net = Netlist(stored.name, tuple(map(_unit, stored.units)), outputs, stored.decision, traceback)
        origin = file.origin.origin() if file.origin else None
        return Design(
            net, file.formats, file.outputs, file.fold, file.reloadable, file.longest, file.budget, origin
        )
