"""A datapath as instructions for the machine.

What a kernel may leave out is decided from the formats alone. The RTL is sized by the proven ranges, so
a wrong proof shows as a difference between the two.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import ArrayLike

from hwsim.fixed import machine
from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import IMPOSSIBLE, Format
from hwsim.fixed.kernel import CONSECUTIVE, REPEATED, Kernel
from hwsim.fixed.lower import Ratio, lowered
from hwsim.fixed.machine import FIELDS, NEVER, TILE, Driver, Move
from hwsim.jit import native
from hwsim.netlist import Activation, Delay, Input, Kind, LogSum, Lookup, Max, Product, Sum, Unit, Wire
from hwsim.netlist.wire import Ints

UNROLLED_DEPTH = 3
Fields = Mapping[str, int | Ints]


@cache
def compiled(kernel: Kernel | Move | Driver) -> native.Code:
    return native.Code(kernel.text(), native.pick_isa(None))


class When(NamedTuple):
    """When an instruction runs. Sorted, these are in the order of one step."""

    phase: int
    period: int = 1

    @property
    def block(self) -> tuple[bool, int, int]:
        """Its block's `at_end`, `since` and `until`, in its own periods."""
        return self.phase < HOLD, int(self.phase == RELEASE), 0 if self.phase == START else NEVER


# A delay whose value needs no rounding takes it in place, last of all. Any other holds it apart until released.
START, RELEASE, FRAME, HOLD, TAKE = range(5)


@dataclass(frozen=True)
class Operands:
    """Registers, and the left shift that aligns each."""

    registers: Ints
    shifts: Ints

    @classmethod
    def at(cls, first: int, size: int) -> Operands:
        return cls(np.arange(first, first + size), np.zeros(size, np.int64))

    def __getitem__(self, which: Ints) -> Operands:
        return Operands(self.registers[which], self.shifts[which])

    def beside(self, *others: Operands) -> Operands:
        """Element by element."""
        every = (self, *others)
        registers, shifts = [x.registers for x in every], [x.shifts for x in every]
        return Operands(np.ravel(registers, "F"), np.ravel(shifts, "F"))


@dataclass
class Instruction:
    """A field that is an array becomes its address. `signal` is a port's, or the one that is saturated."""

    when: When
    kernel: Kernel | Move
    fields: Fields
    signal: str = ""


@dataclass
class Program:
    """Computes `units` from the `given` signals' rows, and writes those of the `wanted` ones in a `way`."""

    datapath: Datapath
    units: Sequence[Unit]
    given: Collection[str]
    wanted: Mapping[str, str]
    abreast: int
    registers: int = TILE
    instructions: list[Instruction] = field(default_factory=list)

    def __post_init__(self) -> None:
        signals = self.datapath.net.signals
        names = dict.fromkeys([*self.given, *(signal.name for unit in self.units for signal in unit.signals)])
        self._places = {name: self._allocate(signals[name].size) for name in names}
        self._read = {name for unit in self.units for wire in unit.wires.values() for name in wire.sources}
        for name in self.given:
            self._port(name, "read")
        for unit in self.units:
            self._unit(unit)
        for name, way in self.wanted.items():
            self._port(name, way)
        self._allocate(TILE)  # a tile that is read may reach past the last signal
        self.instructions.sort(key=lambda instruction: instruction.when)
        self.table = np.zeros((len(self.instructions), len(FIELDS)), np.int64)
        for row, instruction in zip(self.table, self.instructions, strict=True):
            row[FIELDS["kernel"]] = compiled(instruction.kernel).address
            for name, value in instruction.fields.items():
                row[FIELDS[name]] = value.ctypes.data if isinstance(value, np.ndarray) else value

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

    def _allocate(self, size: int) -> int:
        first, self.registers = self.registers, self.registers + size + -size % TILE
        return first

    def _port(self, name: str, way: str) -> None:
        signal, step = self.datapath.net.signals[name], np.float64(self.datapath.formats[name].step)
        fields = {"size": signal.size, "out": self._places[name], "step": int(step.view(np.int64))}
        self.instructions.append(
            Instruction(When(FRAME, signal.period), Move(way, self.abreast), fields, name)
        )

    def _operands(self, wire: Wire) -> Operands:
        fraction, formats = self.datapath.operand(wire).fraction, self.datapath.formats
        places = np.array([self._places[name] for name in wire.sources], np.int64)
        shifts = np.array([min(fraction - formats[name].fraction, 63) for name in wire.sources], np.int64)
        return Operands(places[wire.which] + wire.element, shifts[wire.which])

    def _unit(self, unit: Unit) -> None:
        datapath, signal = self.datapath, unit.signals[0]
        out, size, now = self._places[unit.name], signal.size, When(FRAME, signal.period)
        operands = [self._operands(wire) for wire in unit.wires.values()]
        forms = [datapath.operand(wire) for wire in unit.wires.values()]
        constants = [datapath.constants[name] for name in unit.parameters]
        neg_inf, own = any(form.infinite for form in forms), Operands.at(out, size)
        match unit := lowered(unit):
            case Input():
                self._emit(now, "copy", out, own, 1, datapath.formats[unit.name].infinite, unit)
            case Lookup() if constants and len(unit.index) == 1:
                padded = np.append(constants[0], np.zeros(TILE, np.int64))
                fields: Fields = {
                    "size": size,
                    "out": out,
                    "index": operands[0].registers[0],
                    "rows_at": padded,
                }
                self.instructions.append(Instruction(now, Move("table", self.abreast), fields))
                if not self._fits(form := datapath.formats[f"{unit.name}.table"], unit):
                    self._emit(now, "copy", out, own, 1, form.infinite, unit)
            case Lookup():
                rows = self._allocate(unit.rows * size)
                if constants:
                    self._fill(rows, constants[0].ravel())
                else:
                    self._emit(now, "copy", rows, operands[1], 1, neg_inf)
                index = operands[0][np.arange(size) % len(unit.index)]
                self._emit(now, "select", out, index, 1, signal.kind.is_log, unit, {"second": rows})
            case Sum():
                bias, shift = datapath.bias(unit)
                bias = np.where(bias == IMPOSSIBLE, bias, bias << shift)
                neg_inf |= bool((bias == IMPOSSIBLE).any())
                self._emit(now, "sum", out, operands[0], unit.groups, neg_inf, unit, {}, constants[0], bias)
            case Max():
                index_name = unit.signals[1].name
                operation = "argmax" if index_name in self._read or index_name in self.wanted else "max"
                fields, fits = {"second": self._places[index_name]}, self._fits(forms[0], unit)
                self._emit(now, operation, out, operands[0], unit.groups, neg_inf, unit, fields, fits=fits)
            case LogSum():
                self._emit(now, "logsum", out, operands[0], unit.groups, neg_inf, unit, self._recipe(unit))
            case Product():
                self._emit(now, "product", out, operands[0].beside(operands[1]), 2, False, unit)
            case Ratio():
                _, first, which = np.unique(operands[1].registers, return_index=True, return_inverse=True)
                inverses, lifts = self._allocate(len(first)), self._allocate(len(first))
                fields = {**self._recipe(unit), "second": lifts}
                self._emit(now, "inverse", inverses, operands[1][first], 1, False, None, fields)
                shared = [Operands.at(place, len(first))[which] for place in (inverses, lifts)]
                self._emit(now, "ratio", out, operands[0].beside(*shared), 3, False, unit)
            case Activation():
                self._emit(
                    now, unit.function, out, operands[0], 1, unit.function == "log", unit, self._recipe(unit)
                )
            case Delay():
                self._fill(out, constants[0])
                chained = any(isinstance(source, Delay) for source in datapath.net.reads(unit))
                if (fits := self._fits(forms[0], unit)) and not chained:
                    self._emit(When(TAKE, signal.period), "copy", out, operands[0], 1, neg_inf)
                else:
                    held, release = self._allocate(size), When(RELEASE, signal.period)
                    self._emit(When(HOLD, signal.period), "copy", held, operands[0], 1, neg_inf)
                    self._emit(release, "copy", out, Operands.at(held, size), 1, neg_inf, unit, fits=fits)
            case _:
                assert_never(unit)

    def _fill(self, out: int, codes: Ints) -> None:
        nothing = Operands.at(0, 0)
        self._emit(When(START), "sum", out, nothing, 0 * codes, False, None, {}, nothing.shifts, codes)

    def _fits(self, exact: Format, unit: Unit) -> bool:
        """Whether a unit's format holds every code of another, unchanged."""
        form = self.datapath.formats[unit.name]
        inside = form.low <= exact.low and exact.high <= form.high and exact.infinite <= form.infinite
        return inside and exact.fraction == form.fraction

    def _recipe(self, unit: Unit) -> Fields:
        how = self.datapath.recipes[unit.name]
        if not (curve := how.curve):
            return {}
        return {
            **{name: getattr(how, name) for name in ("mantissa", "factor", "drop", "top", "lift")},
            "start": curve.start,
            "stop": curve.stop,
            "segment": curve.shift,
            "base_at": curve.base,
            "slope_at": curve.slope,
            "x_low": how.low,
            "x_high": how.high,
            "x_fraction": self.datapath.operand(unit.wires["x"]).fraction,
        }

    def _finish(self, unit: Unit) -> dict[str, int]:
        """How a unit's exact results are rounded and saturated."""
        form, limited = self.datapath.formats[unit.name], self.datapath.limited(unit)
        shift = max(-63, min(self.datapath.recipes[unit.name].fraction - form.fraction, 63))
        scores, odd = unit.signals[0].kind is Kind.LOG, shift > 0 and form.rounding == "even"
        return {
            "half": (1 << shift - 1) - odd if shift > 0 and form.rounding != "floor" else 0,
            "odd": odd,
            "right": max(shift, 0),
            "left": max(-shift, 0),
            "low": form.low,
            "high": form.high,
            "under": IMPOSSIBLE if limited and form.infinite else form.low,
            "stand_in": 0 if form.infinite else IMPOSSIBLE,
            "nothing": IMPOSSIBLE if form.infinite else form.low,
            "empty": IMPOSSIBLE if scores else 0,
            "flags_above": scores or not limited,
            "flags_below": not scores and not limited,
        }

    def _emit(
        self,
        when: When,
        operation: str,
        out: int,
        x: Operands,
        groups: int | Ints,
        neg_inf: bool,
        unit: Unit | None = None,
        more: Fields | None = None,
        weights: Ints | None = None,
        bias: Ints | None = None,
        fits: bool = False,
    ) -> None:
        """An operation over groups of `x`. Its results take a `unit`'s format, which may be one that `fits`."""
        groups = np.full(len(x.registers) // groups, groups) if isinstance(groups, int) else groups
        tile = TILE if self.abreast == 1 and len(groups) > 2 else 1
        deepest = 2 if operation == "logsum" else int(groups.max())
        depth = deepest if deepest <= UNROLLED_DEPTH else 0
        depths, terms = _tiled(groups, tile, depth)
        absent = machine.MINUS_INFINITY if operation in ("max", "argmax", "logsum") else machine.ZERO
        factors, neutral = (x.shifts, 0) if weights is None else (weights << x.shifts, 1)
        finish = self._finish(unit) if unit else {}
        fields = {
            "size": len(groups),
            "out": out,
            "depths_at": depths,
            **finish,
            **(more or {}),
            "operands_at": _listed(
                np.append(x.registers, absent)[terms], self.abreast, len(groups) % tile, depths
            ),
        }
        if scaled := bool((factors != neutral).any()):
            fields["factors_at"] = np.append(factors, neutral)[terms]
        if bias is not None:
            fields["bias_at"] = _padded(bias, tile)
        rounds = bool(finish.get("right") or finish.get("left"))
        saturates, name = bool(unit) and not fits, unit.name if unit else ""
        neg_inf &= saturates or operation == "sum"
        evidence = name in self.datapath.evidence
        kernel = Kernel(operation, self.abreast, tile, depth, scaled, neg_inf, rounds, saturates, evidence)
        self.instructions.append(Instruction(when, kernel, fields, name))


def _padded(values: ArrayLike, tile: int) -> Ints:
    return np.append(values, np.zeros(-np.size(values) % tile, np.int64))


def _tiled(groups: Ints, tile: int, depth: int) -> tuple[Ints, Ints]:
    """Each tile's depth, and for each of its levels the term [levels, tile] in each lane, or −1 for none."""
    sizes = _padded(groups, tile).reshape(-1, tile)
    depths = np.full(len(sizes), depth) if depth else sizes.max(axis=1)
    if tile == 1 and (depths == groups).all():
        return depths, np.arange(depths.sum())[:, None]
    starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    level = (np.arange(depths.sum()) - np.repeat(np.cumsum(depths) - depths, depths))[:, None]
    return depths, np.where(level < sizes.repeat(depths, axis=0), starts.repeat(depths, axis=0) + level, -1)


def _listed(registers: Ints, abreast: int, last_lanes: int, depths: Ints) -> Ints:
    """Registers [levels, tile] as places in bytes. The last tile may use only `last_lanes` of its lanes."""
    listed = registers * (8 * abreast)
    if registers.shape[1] > 1:
        unused = np.zeros(registers.shape, bool)
        unused[len(unused) - depths[-1] :, last_lanes or TILE :] = True
        offsets = registers - registers[:, :1]
        listed[((offsets == np.arange(TILE)) | unused).all(axis=1), 1] = CONSECUTIVE
        listed[((offsets == 0) | unused).all(axis=1), 1] = REPEATED
    return listed
