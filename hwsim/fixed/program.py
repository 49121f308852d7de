"""A datapath as instructions for the machine.

What a kernel may leave out is decided from the formats alone. The RTL is sized by the proven ranges, so
a wrong proof shows as a difference between the two.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import assert_never

import numpy as np

from hwsim.fixed import machine
from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.fixed.instructions import FRAME, HOLD, RELEASE, START, TAKE, Instruction, When, linked
from hwsim.fixed.kernel import PASSING_NEG_INF, Kernel
from hwsim.fixed.lower import Ratio, lowered
from hwsim.fixed.machine import TILE, Fields, Move
from hwsim.fixed.operands import Operands, Place, Span, bits_for, listed, lowest, stored, tiled
from hwsim.fixed.recipes import GUARD_BITS
from hwsim.netlist import Activation, Delay, Input, Kind, LogSum, Lookup, Max, Product, Sum, Unit, Wire
from hwsim.netlist.batch import Array, frame_numbers
from hwsim.netlist.wire import Ints

UNROLLED_DEPTH = 3
PADDED_WITH_NEG_INF = ("max", "argmax", "gap", "logsum")
ANYTHING: Span = -(2**62), 2**62


@dataclass(frozen=True)
class Work:
    """An operation over `groups` of operands. Its exact results, and all on the way, stay within `span`."""

    operation: str
    x: Operands
    span: Span
    groups: int | Ints = 1
    fields: Fields = field(default_factory=dict)
    weights: Ints | None = None
    bias: Ints | None = None

    @classmethod
    def copy(cls, x: Operands) -> Work:
        return cls("copy", x, x.span)


@dataclass
class Program:
    """Computes `units` from the `given` signals' rows, and writes those of the `wanted` ones in a `way`.

    A `general` program is for a short run. It leaves nothing out of its kernels, so it shares a few with all others.
    A `tailored` one has a driver of its own.
    """

    datapath: Datapath
    units: Sequence[Unit]
    given: Collection[str]
    wanted: Mapping[str, str]
    abreast: int
    general: bool
    tailored: bool
    instructions: list[Instruction] = field(default_factory=list)

    def __post_init__(self) -> None:
        signals = self.datapath.net.signals
        names = dict.fromkeys([*self.given, *(signal.name for unit in self.units for signal in unit.signals)])
        self.bytes = len(machine.HEADER) * 8 * self.abreast
        self._places = {name: self._registers(name, signals[name].size) for name in names}
        self._read = {name for unit in self.units for wire in unit.wires.values() for name in wire.sources}
        for name in self.given:
            self._port(name, "read")
        for unit in self.units:
            self._unit(unit)
        for name, way in self.wanted.items():
            self._port(name, way)
        self._allocate(TILE, 64)  # a tile that is read may reach past the last signal
        self.instructions.sort(key=lambda instruction: instruction.when)
        self.table, self.driver = linked(self.instructions, self.abreast, self.tailored)

    def blocks(self, table: Ints, stride: int) -> Ints:
        """The blocks of a copy of the table, for a machine whose step is `stride` of the netlist's."""
        rows, first = [], table.ctypes.data
        for when, group in groupby(instruction.when for instruction in self.instructions):
            count, period, (at_end, since, until) = (
                len(list(group)),
                max(1, when.period // stride),
                when.block,
            )
            rows.append((first, count, period, at_end, since * period, until))
            first += count * table.strides[0]
        return np.array(rows, np.int64).reshape(-1, len(machine.BLOCK))

    def _bits(self, span: Span) -> int:
        return 64 if self.general else bits_for(span)

    def _registers(self, name: str, size: int) -> Place:
        """For codes of a signal's or a parameter's format."""
        form = self.datapath.formats[name]
        return self._allocate(size, 32 if form.levels else self._bits((form.low, form.high)))

    def _allocate(self, size: int, bits: int) -> Place:
        place = Place(self.bytes + -self.bytes % 64, size, bits, self.abreast * bits // 8)
        self.bytes = place.first + (size + -size % TILE) * place.stride
        return place

    def _port(self, name: str, way: str) -> None:
        place, step = self._places[name], np.float64(self.datapath.formats[name].step)
        fields = {"size": place.size, "out": place.first, "step": int(step.view(np.int64))}
        when = When(FRAME, self.datapath.net.signals[name].period)
        self.instructions.append(Instruction(when, Move(way, self.abreast, place.bits), fields, name))

    def _operands(self, wire: Wire) -> Operands:
        form, places = self.datapath.operand(wire), [self._places[name] for name in wire.sources]
        shifts = [min(form.fraction - self.datapath.formats[name].fraction, 63) for name in wire.sources]
        sources = np.array(
            [(p.first, p.stride, p.bits, shift) for p, shift in zip(places, shifts, strict=True)]
        )
        first, stride, bits, shift = sources.reshape(-1, 4).T.astype(np.int32)[:, wire.which]
        return Operands(first + stride * wire.element, shift, bits, (form.low, form.high), form.infinite)

    def _held(self, place: Place, name: str) -> Operands:
        """Registers that hold codes of a signal's or a parameter's format."""
        form = self.datapath.formats[name]
        return place.operands((form.low, form.high), form.infinite)

    def _unit(self, unit: Unit) -> None:
        datapath, out, now = self.datapath, self._places[unit.name], When(FRAME, unit.signals[0].period)
        x, y, *_ = *map(self._operands, unit.wires.values()), Operands.none(), Operands.none()
        constants = [datapath.constants[name] for name in unit.parameters]
        match unit := lowered(unit):
            case Input():  # a batch that was never bound may hold any number
                work = Work("copy", self._held(out, unit.name), (lowest(out.bits) + 1, -lowest(out.bits) - 1))
            case Lookup() if constants and len(unit.index) == 1:
                [table] = unit.parameters
                fits = not self._changes(unit, Work.copy(self._held(out, table)))
                row = out if fits else self._registers(table, out.size)
                rows = stored(np.pad(constants[0], ((0, 0), (0, -out.size % TILE))), row.bits)
                fields: Fields = {
                    "size": rows.shape[1],
                    "out": row.first,
                    "index": x.places[0],
                    "rows_at": rows,
                }
                self.instructions.append(Instruction(now, Move("table", self.abreast, row.bits), fields))
                if fits:
                    return
                work = Work.copy(self._held(row, table))
            case Lookup():
                every = self._allocate(unit.rows * out.size, 64)
                if constants:
                    self._fill(every, constants[0].ravel())
                    y = self._held(every, *unit.parameters)
                else:
                    self._emit(now, Work.copy(y), every)
                index = replace(x[np.arange(out.size) % len(unit.index)], neg_inf=y.neg_inf)
                work = Work("select", index, ANYTHING, 1, {"second": every.first})
            case Sum():
                bias, shift = datapath.bias(unit)
                bias = np.where(bias == IMPOSSIBLE, bias, bias << shift)
                x = replace(x, neg_inf=x.neg_inf or bool((bias == IMPOSSIBLE).any()))
                work = Work("sum", x, x.summed(unit, constants[0], bias), unit.groups, {}, constants[0], bias)
            case Max():
                place = unit.signals[1].name
                operation = "argmax" if place in self._read or place in self.wanted else "max"
                x, groups = self._in_lanes(now, x, unit) if operation == "max" else (x, unit.groups)
                work = Work(operation, x, x.span, groups, {"second": self._places[place].first})
            case LogSum():
                work = self._logsum(now, x, unit)
            case Product():
                corners = [a * b for a in x.span for b in y.span]
                work = Work("product", x.beside(y), (min(corners), max(corners)), 2)
            case Ratio():
                _, first, which = np.unique(y.places, return_index=True, return_inverse=True)
                bits = self._bits((0, 2 << datapath.recipes[unit.name].mantissa))
                inverses, lifts = self._allocate(len(first), bits), self._allocate(len(first), bits)
                self._emit(
                    now,
                    Work("inverse", y[first], ANYTHING, 1, {**self._recipe(unit), "second": lifts.first}),
                    inverses,
                )
                operands = x.beside(*(place.operands()[which] for place in (inverses, lifts)))
                work = Work("ratio", operands, ANYTHING if x.span[0] < 0 else (0, ANYTHING[1]), 3)
            case Activation():
                spans = {
                    "ramp": (0, x.span[1]),
                    "step": (0, 1),
                    "square": (0, x.size**2),
                    "log": ANYTHING,
                    "exp": ANYTHING,
                }
                span = spans.get(unit.function) or self._curve_span(unit, x.size)
                work = Work(unit.function, x, span, 1, self._recipe(unit))
            case Delay():
                self._fill(out, constants[0])
                work, now = Work.copy(x), When(TAKE, now.period)
                if self._changes(unit, work) or any(isinstance(u, Delay) for u in datapath.net.reads(unit)):
                    held = self._allocate(out.size, self._bits(x.span))
                    self._emit(When(HOLD, now.period), work, held)
                    work, now = Work.copy(held.operands(x.span, x.neg_inf)), When(RELEASE, now.period)
            case _:
                assert_never(unit)
        self._emit(now, work, out, unit)

    def _logsum(self, when: When, x: Operands, unit: LogSum) -> Work:
        """In three passes, whose short chains of steps the processor overlaps. The curve's is mostly in 32 bits."""
        fields, size = self._recipe(unit), len(unit.groups)
        span = x.span[0] << GUARD_BITS, self._curve_span(unit, x.size << GUARD_BITS)[1]
        work, stop = Work("logsum", x, span, unit.groups), int(fields["stop"])
        gaps = self._allocate(size, self._bits((0, stop)))
        corrections = self._allocate(size, self._kernel(work, x.shifts, self._places[unit.name], unit).works)
        self._emit(when, Work("gap", x, span, unit.groups, fields), gaps)
        self._emit(
            when, Work("curve", gaps.operands((0, stop)), self._curve_span(unit), 1, fields), corrections
        )
        return replace(work, fields={"second": corrections.first})

    def _in_lanes(self, when: When, x: Operands, unit: Max) -> tuple[Operands, Ints]:
        """What is left of a few long groups in a single sequence, once each lane has found its own largest."""
        if self.abreast > 1 or self.general or len(unit.groups) > 2 or unit.groups.min() < 2 * TILE:
            return x, unit.groups
        lanes = unit.group_of * TILE + frame_numbers(unit.groups) % TILE
        best = self._allocate(TILE * len(unit.groups), self._bits(x.span))
        self._emit(when, Work("max", x[np.argsort(lanes, kind="stable")], x.span, np.bincount(lanes)), best)
        return best.operands(x.span, x.neg_inf), np.full(len(unit.groups), TILE)

    def _fill(self, out: Place, codes: Ints) -> None:
        span = ANYTHING if out.bits == 64 else (0, 0)
        self._emit(When(START), Work("sum", Operands.none(), span, 0, {}, np.zeros(0, np.int64), codes), out)

    def _recipe(self, unit: Unit) -> Fields:
        how = self.datapath.recipes[unit.name]
        if not (curve := how.curve):
            return {}
        fields: dict[str, int | Array] = {
            name: getattr(how, name) for name in ("mantissa", "factor", "drop", "top", "lift")
        }
        fields |= {"start": curve.start, "stop": curve.stop, "segment": curve.shift}
        fields |= {
            "curve_at": np.column_stack([curve.base, curve.slope]),
            "x_low": how.low,
            "x_high": how.high,
        }
        return fields | {"x_fraction": self.datapath.operand(unit.wires["x"]).fraction}

    def _curve_span(self, unit: Unit, beside: int = 0) -> Span:
        curve = self.datapath.recipes[unit.name].curve
        assert curve
        size = beside + int(np.abs(curve.base).max()) + (int(np.abs(curve.slope).max()) + 1 << curve.shift)
        size = max(size, abs(curve.start) + abs(curve.stop))
        return -size, size

    def _shift(self, unit: Unit) -> int:
        """From a unit's exact results to its format, to the right."""
        return max(
            -63,
            min(self.datapath.recipes[unit.name].fraction - self.datapath.formats[unit.name].fraction, 63),
        )

    def _saturates(self, unit: Unit, work: Work) -> tuple[bool, bool]:
        """Whether a result can be below the unit's format, and above."""
        form, shift, (low, high) = self.datapath.formats[unit.name], self._shift(unit), work.span
        low, high = (low >> shift, -(-high >> shift)) if shift > 0 else (low << -shift, high << -shift)
        neg_inf = work.x.neg_inf and work.operation in PASSING_NEG_INF
        unknown = work.span is ANYTHING
        return unknown or low < form.low or neg_inf > form.infinite, unknown or high > form.high

    def _changes(self, unit: Unit, work: Work) -> bool:
        return bool(self._shift(unit)) or any(self._saturates(unit, work))

    def _finish(self, unit: Unit, works: int, writes: int) -> Fields:
        """How a unit's exact results are rounded and saturated."""
        form, limited, shift = (
            self.datapath.formats[unit.name],
            self.datapath.limited(unit),
            self._shift(unit),
        )
        scores, odd = unit.signals[0].kind is Kind.LOG, shift > 0 and form.rounding == "even"
        return {
            "half": (1 << shift - 1) - odd if shift > 0 and form.rounding != "floor" else 0,
            "odd": odd,
            "right": max(shift, 0),
            "left": max(-shift, 0),
            "low": form.low,
            "high": form.high,
            "under": lowest(writes) if limited and form.infinite else form.low,
            "stand_in": 0 if form.infinite else lowest(works),
            "nothing": lowest(writes) if form.infinite else form.low,
            "empty": lowest(writes) if scores else 0,
            "flags_above": scores or not limited,
            "flags_below": not scores and not limited,
        }

    def _widened(self, when: When, x: Operands) -> Operands:
        """With those in 32 bits copied to 64."""
        narrow = x.bits == 32
        places, which = np.unique(x.places[narrow], return_inverse=True)
        wide, replaced = self._allocate(len(places), 64), x.places.copy()
        self._emit(when, Work.copy(Operands(places, 0 * places, 0 * places + 32, (0, 0), x.neg_inf)), wide)
        replaced[narrow] = wide.first + wide.stride * which
        return replace(x, places=replaced, bits=0 * x.bits + 64)

    def _kernel(self, work: Work, factors: Ints, out: Place, unit: Unit | None) -> Kernel:
        x, operation, shift, general = work.x, work.operation, self._shift(unit) if unit else 0, self.general
        tile = TILE if self.abreast == 1 and out.size > 2 and not general else 1
        depth = 2 if operation in ("gap", "logsum") else int(np.max(work.groups))
        if operation in ("sum", "max", "argmax") and (general or depth > UNROLLED_DEPTH):
            depth = 0
        factor_span = int(factors.min(initial=0)), int(factors.max(initial=0))
        reads, size = (
            max(int(x.bits.max(initial=32)), bits_for(factor_span)),
            max(-work.span[0], work.span[1], 1),
        )
        size = size + (1 << shift) if shift > 0 else size << -shift
        works = max(reads, out.bits * (operation != "curve"), self._bits((0, size)), bits_for(x.span))
        scaled = general or bool((factors != int(operation == "sum")).any())
        neg_inf = general or x.neg_inf or (reads < works and operation in PADDED_WITH_NEG_INF)
        rounds = bool(unit and (general or shift))
        sides = [general or side for side in self._saturates(unit, work)] if unit else [False, False]
        signed = neg_inf or work.span[0] < 0 or not rounds
        evidence = bool(unit and unit.name in self.datapath.evidence)
        parts = scaled, neg_inf, signed, rounds, sides[0], sides[1], evidence
        return Kernel(operation, self.abreast, tile, depth, reads, works, out.bits, *parts)

    def _emit(self, when: When, work: Work, out: Place, unit: Unit | None = None) -> None:
        """With a `unit`, the results are brought into its format."""
        x = work.x
        factors = x.shifts if work.weights is None else work.weights << x.shifts
        kernel = self._kernel(work, factors, out, unit)
        if (x.bits < kernel.reads).any():
            x = self._widened(when, x)
        depths, terms = tiled(np.broadcast_to(work.groups, out.size), kernel.tile, kernel.depth)
        absent = machine.LOWEST[kernel.reads] if work.operation in PADDED_WITH_NEG_INF else machine.ZERO
        places = np.append(x.places, absent * 8 * self.abreast)[terms]
        fields: dict[str, int | Array] = {"size": out.size, "out": out.first, "nothing": lowest(out.bits)}
        fields["depths_at"] = depths
        fields |= {"operands_at": listed(places, kernel.reads, out.size % kernel.tile, depths), **work.fields}
        if kernel.scaled:
            fields["factors_at"] = np.append(factors, 0).astype(f"i{kernel.reads // 8}")[terms]
        if work.bias is not None:
            fields["bias_at"] = np.append(work.bias, [0] * TILE)
        for name in {"bias_at", "curve_at"} & fields.keys():
            fields[name] = stored(np.asarray(fields[name]), kernel.works)
        if unit:
            fields |= self._finish(unit, kernel.works, out.bits)
        self.instructions.append(Instruction(when, kernel, fields, unit.name if unit else ""))
