"""The design file: JSON that holds a whole netlist and every choice, so that it always gives the same hardware."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from hwsim import progress
from hwsim.budget import DEFAULT_MAX_DROP, FIXED_POINT, Budget
from hwsim.design import Design, Origin
from hwsim.errors import InputError
from hwsim.files import PathLike, write_whole
from hwsim.fixed.formats import Format
from hwsim.io.modelfile import models_from_document, models_to_document
from hwsim.io.reading import Entry, parse_json, read_bytes, validated
from hwsim.models.rules import about
from hwsim.netlist import Decision, Kind, Netlist, Parameter, Traceback, Unit, Wire, units
from hwsim.netlist.wire import frozen
from hwsim.rtl.architecture import Architecture

FORMAT = "hwsim-design"
VERSION = 2
_UNITS = {
    kind.__name__: kind
    for kind in vars(units).values()
    if isinstance(kind, type) and issubclass(kind, Unit) and kind not in (Unit, units.Grouped)
}


Count = Annotated[int, Field(ge=0, lt=2**31)]


class _Wire(Entry):
    sources: tuple[str, ...]
    which: list[Count]
    element: list[Count]
    kind: Kind
    period: Annotated[Count, Field(ge=1)]
    levels: Count
    scalar: bool

    def wire(self) -> Wire:
        if len(self.which) != len(self.element) or (self.scalar and len(self.element) != 1):
            raise InputError(f"a wire from {', '.join(self.sources)} has the wrong number of elements")
        return Wire(
            **{**dict(self), "which": frozen(self.which, np.int64), "element": frozen(self.element, np.int64)}
        )


class _Parameter(Entry):
    values: list[float | None] | list[list[float | None]]
    learned: bool

    def parameter(self) -> Parameter:
        return Parameter(
            frozen(np.nan_to_num(np.array(self.values, float), nan=-np.inf, posinf=np.inf)), self.learned
        )


def _adapter(schema: Any, convert: Callable[[Any], Any] = lambda value: value) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[schema, AfterValidator(convert)])


_FIELDS = {
    "str": _adapter(str),
    "int": _adapter(Count),
    "float": _adapter(float),
    "int | None": _adapter(Count | None),
    "float | None": _adapter(float | None),
    "bool": _adapter(bool),
    "Function": _adapter(str),
    "Kind": _adapter(Kind),
    "Ints": _adapter(list[Count], lambda values: frozen(values, np.int64)),
    "Floats": _adapter(list[float], frozen),
    "Floats | None": _adapter(list[float] | None, lambda values: values and frozen(values)),
    "Wire": _adapter(_Wire, _Wire.wire),
    "Parameter": _adapter(_Parameter, _Parameter.parameter),
    "Parameter | Wire": _adapter(
        _Parameter | _Wire, lambda x: x.wire() if isinstance(x, _Wire) else x.parameter()
    ),
}


class _Traceback(Entry):
    output: str
    pointers: str
    last: str
    sources: list[list[Count]]
    labels: list[Count]

    def traceback(self, outputs: Mapping[str, Wire]) -> Traceback:
        pointers, last, states = outputs.get(self.pointers), outputs.get(self.last), len(self.labels)
        if not (
            pointers
            and last
            and pointers.kind is last.kind is Kind.INDEX
            and len(pointers) == len(self.sources) == states >= last.levels
            and len(last) == 1
            and {len(row) for row in self.sources} == {pointers.levels}
            and max(map(max, self.sources)) < states
        ):
            raise InputError("its traceback does not match its outputs")
        tables = frozen(self.sources, np.int64), frozen(self.labels, np.int64)
        return Traceback(self.output, self.pointers, self.last, *tables)


class _Netlist(Entry):
    name: str
    units: list[dict[str, Any]]
    outputs: dict[str, _Wire]
    decision: Decision | None
    traceback: _Traceback | None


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
    netlist: _Netlist
    origin: _Origin | None


def _plain(value: Any) -> Any:
    """A part of a netlist as JSON. Only a parameter can hold −∞, which is written as null."""
    if isinstance(value, Parameter):
        values = value.values.astype(object)
        values[np.isneginf(value.values)] = None
        return {"values": values.tolist(), "learned": value.learned}
    if isinstance(value, Netlist | Unit | Wire | Traceback | Decision):
        named = {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        return {"unit": type(value).__name__, **named} if isinstance(value, Unit) else named
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.value if isinstance(value, Kind) else value


def _unit(entry: dict[str, Any]) -> Unit:
    """Each field is read as its annotation in the unit's class says."""
    given = dict(entry)
    try:
        kind = _UNITS[given.pop("unit")]
        annotations = {field.name: str(field.type) for field in fields(kind)}
        return kind(
            **{name: _FIELDS[annotations[name]].validate_python(value) for name, value in given.items()}
        )
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, ArithmeticError) as error:
        fault = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
        raise InputError(f"the unit {entry.get('name')!r} is damaged: {fault}") from None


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
        "netlist": _plain(design.net) | {"outputs": dict(design.net.outputs)},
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


def save_design(design: Design, path: PathLike) -> Path:
    """Write a design file, which every command takes as its SOURCE."""
    return write_whole(path, design_text(design))


def is_design_file(path: Path) -> bool:
    with about(path):
        return path.is_file() and f'"{FORMAT}"'.encode() in read_bytes(path)


def load_design(path: PathLike) -> Design:
    with about(path):
        file = validated(_File, parse_json(read_bytes(Path(path))), "design", VERSION)
        stored, back = file.netlist, file.netlist.traceback
        outputs = {name: wire.wire() for name, wire in stored.outputs.items()}
        traceback = back.traceback(outputs) if back else None
        net = Netlist(stored.name, tuple(map(_unit, stored.units)), outputs, stored.decision, traceback)
        made = file.origin
        origin = Origin(models_from_document(made.models), made.network, made.options) if made else None
        fold = Architecture(1) if file.fold is not True and file.fold == 1 else file.fold
        choices = file.formats, file.outputs, fold, file.reloadable, file.longest, file.budget
        design = Design(net, *choices, origin, file.max_drop)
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
