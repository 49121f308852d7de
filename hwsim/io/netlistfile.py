"""A netlist as JSON, for design files and for the model files of imported graphs."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from hwsim.errors import InputError
from hwsim.io.reading import Entry
from hwsim.netlist import Decision, Kind, Netlist, Parameter, Traceback, Unit, Wire, units
from hwsim.netlist.wire import Ints, frozen

_UNITS = {
    kind.__name__: kind
    for kind in vars(units).values()
    if isinstance(kind, type) and issubclass(kind, Unit) and kind not in (Unit, units.Grouped)
}


Count = Annotated[int, Field(ge=0, lt=2**31)]
_LONG, _LONGEST = 4096, 2**25  # of a list of counts: from where it is packed, and the most that is unpacked


def _packed(counts: Any) -> str:
    """A convolution's wiring repeats, so the differences between its counts shrink to almost nothing."""
    return base64.b64encode(
        zlib.compress(np.diff(counts.astype(int), prepend=0).astype("<i4").tobytes())
    ).decode()


def _counts(given: list[int] | str) -> Ints:
    if isinstance(given, list):
        return frozen(given, np.int64)
    stream = zlib.decompressobj()
    try:
        counts = np.frombuffer(stream.decompress(base64.b64decode(given), 4 * _LONGEST), "<i4").cumsum()
    except zlib.error as error:
        raise ValueError(f"its packed list is damaged ({error})") from None
    if not stream.eof or counts.min(initial=0) < 0:
        raise ValueError("its packed list is cut short, too long, or has a count below 0")
    return frozen(counts, np.int64)


Counts = Annotated[list[Count] | str, AfterValidator(_counts)]


class _Wire(Entry):
    sources: tuple[str, ...]
    which: Counts
    element: Counts
    kind: Kind
    period: Annotated[Count, Field(ge=1)]
    levels: Count
    scalar: bool

    def wire(self) -> Wire:
        if len(self.which) != len(self.element) or (self.scalar and len(self.element) != 1):
            raise InputError(f"a wire from {', '.join(self.sources)} has the wrong number of elements")
        return Wire(**dict(self))


class _Parameter(Entry):
    values: list[float | None] | list[list[float | None]]
    learned: bool
    places: Counts | None = None

    def parameter(self) -> Parameter:
        values = frozen(np.nan_to_num(np.array(self.values, float), nan=-np.inf, posinf=np.inf))
        if self.places is None:
            return Parameter(values, self.learned)
        if values.ndim != 1 or np.max(self.places, initial=0) >= len(values):
            raise ValueError("a weight's place lies outside its kernel")
        return Parameter.shared(values, np.asarray(self.places), self.learned)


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
    "Kind | None": _adapter(Kind | None),
    "Ints": _adapter(Counts),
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


class StoredNetlist(Entry):
    name: str
    units: list[dict[str, Any]]
    outputs: dict[str, _Wire]
    decision: Decision | None
    traceback: _Traceback | None

    def netlist(self) -> Netlist:
        outputs = {name: wire.wire() for name, wire in self.outputs.items()}
        traceback = self.traceback.traceback(outputs) if self.traceback else None
        return Netlist(self.name, tuple(map(_unit, self.units)), outputs, self.decision, traceback)


def plain(value: Any) -> Any:
    """A netlist or a part of one, as JSON. Only a parameter can hold −∞, which is written as null."""
    if isinstance(value, Parameter):
        values = value.stored.astype(object)
        values[np.isneginf(value.stored)] = None
        places = {} if value.places is None else {"places": plain(value.places)}
        return {"values": values.tolist(), "learned": value.learned, **places}
    if isinstance(value, Traceback):
        return {field.name: np.asarray(getattr(value, field.name)).tolist() for field in fields(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and len(value) >= _LONG:
        return _packed(value)
    if isinstance(value, Netlist | Unit | Wire | Decision):
        named = {field.name: plain(getattr(value, field.name)) for field in fields(value)}
        return {"unit": type(value).__name__, **named} if isinstance(value, Unit) else named
    if isinstance(value, Mapping):
        return {name: plain(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return list(map(plain, value))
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
