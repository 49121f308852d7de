"""The AXI4-Stream interface: where each field lies in `tdata`, and what both architectures do with it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Shape, Signal, Value

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import Format
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.elements import from_code, to_code
from hwsim.rtl.arithmetic.logic import Logic, Number


@dataclass(frozen=True)
class Field:
    """`count` values from bit `offset` up, each padded to whole bytes."""

    name: str
    offset: int
    count: int
    format: Format

    @property
    def stride(self) -> int:
        return -(-self.format.bits // 8) * 8

    @property
    def end(self) -> int:
        return self.offset + self.count * self.stride

    def slices(self, tdata: Value) -> list[Value]:
        """Each value with its padding, which repeats the sign of a signed one."""
        found = [tdata[at : at + self.stride] for at in range(self.offset, self.end, self.stride)]
        return [bits.as_signed() for bits in found] if self.format.signed else found

    def to_bytes(self, codes: Ints) -> np.ndarray:
        """Codes [rows, count] as the bytes of this field, lowest first."""
        octets = np.ascontiguousarray(self.format.to_port(codes), "<i8").view(np.uint8)
        return octets.reshape(len(codes), self.count, 8)[:, :, : self.stride // 8].reshape(len(codes), -1)


@dataclass(frozen=True)
class StreamLayout:
    """The fields of both streams. The last byte out holds the sticky flags: overflow, then impossible."""

    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    flags: Field

    @classmethod
    def of(cls, datapath: Datapath) -> StreamLayout:
        net = datapath.net
        inputs = _pack((unit.name, len(unit.low), datapath.formats[unit.name]) for unit in net.inputs)
        outputs = _pack((name, len(wire), datapath.operand(wire)) for name, wire in net.outputs.items())
        return cls(inputs, outputs, Field("flags", outputs[-1].end, 1, Format(2)))

    @property
    def input_bits(self) -> int:
        return self.inputs[-1].end if self.inputs else 8

    @property
    def output_bits(self) -> int:
        return self.flags.end

    def unpack(self, logic: Logic, tdata: Value, name: str) -> list[Number]:
        """An input's elements. Padding is ignored."""
        field = next(field for field in self.inputs if field.name == name)
        return [from_code(logic, bits, field.format) for bits in field.slices(tdata)]

    def pack(
        self, logic: Logic, outputs: Mapping[str, Sequence[Number]], overflow: Value, impossible: Value
    ) -> Value:
        parts = [
            logic.net(to_code(x, field.format), shape=Shape(field.stride))
            for field in self.outputs
            for x in outputs[field.name]
        ]
        return Cat(*parts, overflow, impossible, Const(0, 6))


def _pack(items: Iterable[tuple[str, int, Format]]) -> tuple[Field, ...]:
    fields: list[Field] = []
    for name, count, form in items:
        fields.append(Field(name, fields[-1].end if fields else 0, count, form))
    return tuple(fields)


@dataclass(frozen=True)
class Beat:
    """What is known of a step. For each period: whether it has a value now, and whether that is its first."""

    last: Value
    due: Mapping[int, Value]
    first: Mapping[int, Value]

    def held(self, logic: Logic, enable: Value, suffix: str) -> Beat:
        """This beat, in registers."""
        due = {
            p: bit if p == 1 else logic.flop(bit, f"due_{p}_{suffix}", enable) for p, bit in self.due.items()
        }
        first = {p: logic.flop(bit, f"first_{p}_{suffix}", enable) for p, bit in self.first.items()}
        return Beat(logic.flop(self.last, f"last_{suffix}", enable), due, first)


def incoming(logic: Logic, datapath: Datapath, last: Value, accepted: Value) -> Beat:
    """The beat that the input port offers."""
    due, first = {}, {}
    for period in sorted({datapath.net.period, *(signal.period for signal in datapath.net.signals.values())}):
        due[period] = Const(1)
        if period > 1:
            phase = Signal(range(period), name=f"phase_{period}")
            due[period] = logic.net(last | (phase == period - 1))
            logic.m.d.sync += phase.eq(Mux(accepted, Mux(due[period], 0, phase + 1), phase))
        first[period] = ~logic.flop(~last, f"started_{period}", accepted & due[period])
    return Beat(last, due, first)


@dataclass(frozen=True)
class Echo:
    """`elements` of a Delay that are a probe's `places` of `lags` frames ago, shifted left to the Delay's format."""

    delay: str
    elements: Ints
    places: Ints
    lags: Ints
    shift: int


@dataclass(frozen=True)
class Probe:
    """Where a signal can be watched. Each frame has one strobe per row of `elements`, `cycles` after its beat.

    A folded design has no wires for its Delays, which are known as `echoes` of what went into them.
    """

    signal: str | None
    period: int
    strobe: Value
    numbers: Sequence[Number]
    elements: Ints
    cycles: Ints
    echoes: Sequence[Echo] = ()


@dataclass(frozen=True)
class Timing:
    """Clock cycles without stalls: from a beat in to its beat out, and for each period from a frame to the next.

    The periods work side by side. A beat waits only for those that are due in it.
    """

    latency: int
    interval: Mapping[int, int]

    @property
    def pace(self) -> int:
        """The fewest clock cycles from each beat to the next at which no beat of a sequence has to wait."""
        return max(-(-cycles // period) for period, cycles in self.interval.items())


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A plain identifier for each name, as like it as possible, and distinct even if case is ignored."""
    found: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:48]
        candidate = stem = stem if stem[:1].isalpha() else f"n{stem}"
        copies = 1
        while candidate.lower() in taken:
            copies += 1
            candidate = f"{stem}_v{copies}"
        taken.add(candidate.lower())
        found[name] = candidate
    return found
