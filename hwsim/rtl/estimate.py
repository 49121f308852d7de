"""A quick estimate of a datapath's area on iCE40, from its structure alone. It drives the width search."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, assert_never

import numpy as np

from hwsim.fixed import Datapath
from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.fixed.lower import Ratio, lowered
from hwsim.netlist import Activation, Delay, Input, LogSum, Lookup, Max, Product, Sum, Unit, Wire
from hwsim.netlist.batch import Array
from hwsim.netlist.ranges import Range, read
from hwsim.netlist.units import Grouped
from hwsim.rtl.architecture import Architecture, Fold
from hwsim.rtl.arithmetic.blocks import BLOCK_BITS, table_luts
from hwsim.rtl.arithmetic.logic import GATE_ADDER_BITS, SMALL_MEMORY_WORDS
from hwsim.rtl.arithmetic.sums import adder_bits, uses_adders
from hwsim.rtl.folded.jobs import Job, Method
from hwsim.rtl.folded.overhead import count_pattern, overheads
from hwsim.rtl.folded.patterns import compress
from hwsim.rtl.folded.plan import Plan
from hwsim.rtl.tally import Tally

INTERFACE = "(interface)"  # the stream ports and the control, which belong to no unit

# LUT4s for each thing that is counted, fitted to synthesis by `benchmarks/area_estimate.py --calibrate`.
LUTS = {
    "adder bit": 1.11,
    "tree bit": 0.85,
    "comparator bit": 0.96,
    "multiplexer bit": 0.94,
    "buffer bit": 0.93,
    "shifter bit": 0.85,
    "saturation bit": 0.42,
    "multiplier bit": 2.43,
    "sign bit": 1.07,
    "table LUT": 1.34,
    "register bit": 0.47,
    "gate": 1.32,
    "counter bit": 0.98,
    "lane": 1.5,
    "strobe": 6.0,
    "interface": 18.15,
}
LUTS_PER_BLOCK = 150  # about the ratio in which iCE40 parts have them


@dataclass(frozen=True)
class Estimate:
    """Estimated, not synthesised. `counts` has, for each of the user's units, how much of each thing it needs."""

    counts: Mapping[str, Mapping[str, float]]

    @property
    def per_unit(self) -> dict[str, float]:
        return {
            unit: sum(LUTS.get(thing, 0) * n for thing, n in counts.items())
            for unit, counts in self.counts.items()
        }

    @property
    def luts(self) -> float:
        return sum(self.per_unit.values())

    @property
    def ram_bits(self) -> int:
        return int(sum(counts.get("RAM bit", 0) for counts in self.counts.values()))

    @property
    def cost(self) -> float:
        """Logic and RAM as one number, in LUTs."""
        return self.luts + LUTS_PER_BLOCK * self.ram_bits / BLOCK_BITS

    def to_json(self) -> dict[str, Any]:
        units = {name: round(luts) for name, luts in self.per_unit.items()}
        figures = {"luts": round(self.luts), "ram_bits": self.ram_bits, "units": units}
        return {"target": "ice40", "basis": "estimated", **figures}


def estimate(datapath: Datapath, fold: Fold = False) -> Estimate:
    """Count what the RTL of this datapath would be made of, on a part without DSPs."""
    counts: dict[str, Tally] = defaultdict(Tally)
    architecture, net = Architecture.of(fold), datapath.net
    lanes: dict[Unit, list[Job]] = defaultdict(list)
    wires, port = net.outputs.values(), counts[INTERFACE]
    out = sum(len(wire) * datapath.operand(wire).bits for wire in wires)
    port["interface"] = 1
    port["stored bit"] = sum(len(unit.low) * datapath.formats[unit.name].bits for unit in net.inputs)
    if architecture.folded:
        plan = Plan(datapath, architecture)
        for job in (job for job in plan.work.jobs if job.method is not Method.COPY):
            lanes[job.unit].append(job)
        for name, tally in overheads(plan).items():
            counts[datapath.owners[name]].add(tally)
        port["counter bit"] = sum(end.bit_length() for end in plan.ends.values())
        port["stored bit"] += port["counter bit"] + out
    else:
        port["multiplexer bit"] = out
        port["stored bit"] += 3 * out
    for stage in net.stages:
        for unit in stage.units:
            tally = counts[datapath.owners[unit.name]]
            counting = _Counting(datapath, unit, lanes[unit] if architecture.folded else None, tally)
            counting.count()
            if not architecture.folded and (isinstance(unit, Delay) or not stage.loop):
                tally["stored bit"] += float(counting.result.sum())
    return Estimate({name: dict(tally) for name, tally in counts.items()})


def widths(found: Range, step: float | Array) -> Array:
    """The bits that each element needs; none for a constant."""
    span = np.maximum(found.high, -found.low - step) / step
    bits = np.ceil(np.log2(np.maximum(span, 0) + 1)) + ((found.low < 0) & (found.high >= 0))
    return np.where(found.low == found.high, 0, bits)


def _distinct(wire: Wire) -> Array:
    """The first place of each element that a wire carries."""
    return np.unique(wire.element * len(wire.sources) + wire.which, return_index=True)[1]


class _Counting:
    """One unit. Folded, a lane has the logic of one step of its widest element."""

    def __init__(self, datapath: Datapath, unit: Unit, lanes: list[Job] | None, counts: Tally) -> None:
        self.datapath, self.unit, self.form, self.counts = datapath, unit, datapath.formats[unit.name], counts
        self.folded, self.lanes = lanes is not None, lanes or []
        self.method = self.lanes[0].method if self.lanes else None
        self.result = widths(datapath.bounds[0][unit.name], self.form.step)
        self.unsaturated = widths(datapath.bounds[1][unit.name], self.form.step)

    @cached_property
    def held(self) -> list[Range]:
        return [read(wire, self.datapath.bounds[0]) for wire in self.unit.wires.values()]

    @cached_property
    def operands(self) -> list[Array]:
        return [self._widths(*pair) for pair in zip(self.unit.wires.values(), self.held, strict=True)]

    def _widths(self, wire: Wire, held: Range) -> Array:
        """Of each element in its own signal's format: the zeros that align it cost nothing."""
        return widths(held, np.array([self.datapath.formats[name].step for name in wire.sources])[wire.which])

    def each(self, thing: str, amounts: Array) -> None:
        """Count something that every element, or every term, has."""
        self.counts[thing] += float(
            amounts.max(initial=0) * len(self.lanes) if self.folded else amounts.sum()
        )

    def multipliers(self, a: Array, b: Array | int, signed: Array | bool = False) -> None:
        """Those that are a unit's own. The plan counts those that jobs share."""
        if not self.folded:
            self.counts.multiplier(a, b, signed)
        for _ in (job for job in self.lanes if not job.method.multiplies):
            self.counts.multiplier(a.max(initial=0), np.max(b), bool(np.any(signed)))

    def count(self) -> None:
        unit, datapath = lowered(self.unit), self.datapath
        match unit:
            case Lookup(table=Wire()):
                self.each("buffer bit", self.result * (0 if self.folded else unit.rows - 1))
            case Lookup():
                self._parameter(f"{unit.name}.table")
            case Sum():
                self._folded_sum(unit) if self.folded else self._sum(unit)
                self._inverters(unit)
            case Max() | LogSum():
                self._compare(unit)
            case Product():
                self.multipliers(
                    self.operands[0], self.operands[1], (self.held[0].low < 0) | (self.held[1].low < 0)
                )
            case Ratio():
                part, whole = self.operands
                mantissa = datapath.recipes[unit.name].mantissa + 1
                self.multipliers(np.minimum(whole, mantissa), mantissa)
                self.each("shifter bit", part * np.log2(whole + 1))
            case Activation():
                self._activation(unit)
            case Delay() if self.folded:
                self._parameter(f"{unit.name}.initial")
            case Delay():
                self.each("register bit", self.result)
            case Input():
                self.counts["buffer bit"] += self.form.bits * sum(len(job.elements) - 1 for job in self.lanes)
            case _:
                assert_never(unit)
        self._curve()
        self._finish()

    def _activation(self, unit: Activation) -> None:
        x = self.operands[0]
        match unit.function:
            case "square":
                self.multipliers(x, x * 0.6, self.held[0].low < 0)
            case "log" | "exp":
                shifted = x if unit.function == "log" else self.result + 2
                self.each("shifter bit", shifted * np.log2(shifted + 1))
            case "sigmoid" | "tanh":
                self.each("saturation bit", 2 * x)
            case "ramp" | "step":
                pass  # their few gates merge with the logic around them
            case _:
                assert_never(unit.function)

    def _parameter(self, name: str) -> None:
        """A parameter as tables: one for each column, or folded, one for each lane."""
        codes, form = self.datapath.constants[name], self.datapath.formats[name]
        stored = self.datapath.stored(self.unit.parameters[name])
        codes = np.where(codes == IMPOSSIBLE, form.low, codes)
        tables = [np.atleast_2d(codes)]
        if self.folded:
            kernel = self.unit.parameters[name].places is not None
            weights = (job.kernel[0] if kernel else job.weighted for job in self.lanes)
            own = [*weights] if name.endswith(".weights") else [job.elements for job in self.lanes]
            tables = [codes.T[words].reshape(-1, 1) for words in own or [np.arange(len(codes))]]
        for table in (table for table in tables if table.size):
            if stored:
                for _ in range(table.shape[1]):
                    self.counts.memory(len(table), form.bits, len(table) <= SMALL_MEMORY_WORDS)
                self.counts["gate"] += 8 * table.shape[1] * (len(table) > 1)
            elif self.folded and codes.ndim == 1:
                count_pattern(self.counts, compress(table[:, 0]), set())
            else:
                self.counts.table(table)

    def _sum(self, unit: Sum) -> None:
        datapath, x, name = self.datapath, self.operands[0], f"{unit.name}.weights"
        codes, stored = np.abs(datapath.constants[name]), datapath.stored(unit.weights)
        terms = np.bincount(unit.group_of, x > 0, len(unit.groups))
        if stored:
            self._parameter(name)
            self.multipliers(x, datapath.formats[name].bits, datapath.formats[name].signed)
        elif not uses_adders(datapath, unit):
            self.multipliers(x, np.bitwise_count(codes).astype(int), self.held[0].low < 0)
        elif (codes & codes - 1).any():
            self.counts["tree bit"] += adder_bits(datapath, unit)
            terms = np.minimum(terms, 1)
        self._parameter(f"{unit.name}.bias")
        self.each("adder bit", np.maximum(terms + self._biased(unit) - 1, 0) * self._adder_widths(unit))

    def _biased(self, unit: Sum) -> Array:
        """Which elements need an adder for their bias."""
        return self.datapath.stored(unit.bias) | ~np.isin(self.datapath.bias(unit)[0], (0, IMPOSSIBLE))

    def _inverters(self, unit: Sum) -> None:
        """A carry chain subtracts by adding the inverse, which all who subtract one value share."""
        if not unit.weights.learned and self.method in (None, Method.DIRECT):
            negative = np.flatnonzero(unit.weights.values < 0)
            self.each("gate", self.operands[0][negative[_distinct(unit.x[negative])]])

    def _adder_widths(self, unit: Sum) -> Array:
        """An adder spans only the bits that its coarser operand reaches, and those above."""
        datapath, fraction = self.datapath, self.datapath.recipes[unit.name].fraction
        exact = self.unsaturated + fraction - self.form.fraction
        if not len(unit.x):
            return exact
        fractions = np.array([datapath.formats[name].fraction for name in unit.x.sources])[unit.x.which]
        weights = datapath.constants[f"{unit.name}.weights"]
        zeros = fractions.max() - fractions + np.log2(np.maximum(weights & -weights, 1))
        skipped = np.maximum.reduceat(np.append(zeros, 0), unit.starts[:-1])
        skipped = np.where(unit.groups == 1, np.maximum(skipped, datapath.bias(unit)[1]), skipped)
        return np.maximum(exact - skipped - np.log2(np.maximum(unit.groups / 2, 1)) / 2, 1)

    def _folded_sum(self, unit: Sum) -> None:
        datapath, name = self.datapath, f"{unit.name}.weights"
        self._parameter(f"{unit.name}.bias")
        if datapath.stored(unit.weights):
            self._parameter(name)
        if self.method in (Method.DIRECT, Method.PRODUCT):
            digits = np.bitwise_count(datapath.constants[name][: unit.groups[0]]).sum()
            terms = int(digits) if self.method is Method.DIRECT else 1
            self.each("adder bit", np.maximum(terms - 1 + self._biased(unit), 0) * self._adder_widths(unit))
            return
        exact = self.unsaturated + datapath.recipes[unit.name].fraction - self.form.fraction
        self.each("adder bit", exact)
        self.each("multiplexer bit", exact)

    def _compare(self, unit: Grouped) -> None:
        widest = np.maximum.reduceat(self.operands[0], unit.starts[:-1])
        contests = np.minimum(unit.groups - 1, 1) if self.folded else unit.groups - 1
        self.each("comparator bit", contests * widest * np.where(widest > GATE_ADDER_BITS, 1, 0.3))
        if self.method is not Method.GATHER:  # which keeps its best so far with a clock enable
            self.each("multiplexer bit", contests * widest * (0.3 if widest.max() <= 2 else 1))
        if isinstance(unit, LogSum):
            self.each("adder bit", 4 * contests * widest)
        elif unit.signals[1].name in self.datapath.signals:
            self.each("multiplexer bit", contests)

    def _curve(self) -> None:
        unit, how = self.unit, self.datapath.recipes[self.unit.name]
        if not how.curve:
            return
        copies = np.ones(len(self.result))
        if isinstance(unit, LogSum):
            copies = copies[unit.groups > 1]
        elif isinstance(unit, Ratio):  # one reciprocal for each whole
            copies = self.operands[1][_distinct(unit.whole)]
            self.each("shifter bit", copies * np.log2(copies + 1))
            copies = np.ones(len(copies))
        curve = how.curve
        bits, slope = (int(np.abs(table).max()).bit_length() for table in (curve.base, curve.slope))
        self.each("table LUT", copies * table_luts(np.c_[curve.base, curve.slope * bool(curve.shift)]))
        self.multipliers(copies * slope, curve.shift, curve.slope.min() < 0)
        self.each("adder bit", copies * bits * (bool(curve.shift) + how.factor.bit_count() / 2))

    def _finish(self) -> None:
        wanted, form = self.datapath.bounds[1][self.unit.name], self.form
        if self.datapath.recipes[self.unit.name].fraction > form.fraction and form.rounding != "floor":
            self.each("adder bit", self.unsaturated)
        saturates = (wanted.low < form.low * form.step) | (wanted.high > form.high * form.step)
        self.each("saturation bit", saturates * (self.result + 2))
        self.each("gate", wanted.dead * float(isinstance(self.unit, Max | LogSum)))
