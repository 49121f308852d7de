"""A quick estimate of a datapath's area on iCE40, from its structure alone. It drives the width search."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hwsim.fixed import Datapath
from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.fixed.lower import Ratio
from hwsim.fixed.ranges import Range, read
from hwsim.netlist import Activation, Delay, Input, LogSum, Lookup, Max, Product, Sum, Unit, Wire
from hwsim.netlist.batch import Array
from hwsim.netlist.units import Grouped
from hwsim.rtl.schedule import accumulates, lanes_of

# LUT4s for each thing that is counted.
LUTS = {
    "adder bit": 1.0,
    "comparator bit": 1.0,
    "multiplexer bit": 1.0,
    "saturation bit": 0.7,
    "multiplier bit": 2.6,
    "table LUT": 1.0,
    "flag": 1.0,
    "counter bit": 1.3,
    "lane": 12.0,
    "interface": 25.0,
}
BLOCK_BITS = 4096
LUTS_PER_BLOCK = 150  # about the ratio in which iCE40 parts have them


@dataclass(frozen=True)
class Estimate:
    """Estimated, not synthesised. `counts` has, for each of the user's units, how much of each thing it needs."""

    counts: Mapping[str, Counter[str]]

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
        return int(sum(counts["RAM bit"] for counts in self.counts.values()))

    @property
    def cost(self) -> float:
        """Logic and RAM as one number, in LUTs."""
        return self.luts + LUTS_PER_BLOCK * self.ram_bits / BLOCK_BITS


def estimate(path: Datapath, fold: bool | int = False) -> Estimate:
    """Count what the RTL of this datapath would be made of."""
    counts: dict[str, Counter[str]] = {}
    for unit in path.net.units:
        found = _Counting(path, unit, fold)
        found.count()
        counts.setdefault(path.owners[unit.name], Counter()).update(found.counts)
    out = sum(len(wire) * path.operand(wire).bits for wire in path.net.outputs.values())
    counts["(interface)"] = Counter({"interface": 1, "multiplexer bit": 0 if fold else out})
    return Estimate(counts)


def widths(found: Range, step: float) -> Array:
    """The bits that each element needs; none for a constant."""
    span = np.maximum(found.high, -found.low - step) / step
    bits = np.ceil(np.log2(np.maximum(span, 0) + 1)) + ((found.low < 0) & (found.high >= 0))
    return np.where(found.low == found.high, 0, bits)


def table_luts(codes: Array, bits: int) -> float:
    """A table [rows, columns] as logic. A bit that is nearly always the same costs less."""
    rows = len(codes)
    ones = np.array([((codes >> bit) & 1).mean(axis=0) for bit in range(bits)])
    balance = 2 * np.sqrt(ones * (1 - ones))
    return float((np.maximum(1, rows / 10 * balance) * (balance > 0)).sum()) * min(1, rows / 8)


class _Counting:
    """One unit. Folded, a lane has the logic of one step of its widest element."""

    def __init__(self, path: Datapath, unit: Unit, fold: bool | int) -> None:
        self.path, self.unit, self.form = path, unit, path.formats[unit.name]
        self.lanes = len(lanes_of(unit, None if fold is True else fold)) if fold else 0
        self.counts: Counter[str] = Counter()
        self.operands = [self._widths(wire) for wire in unit.wires.values()]
        self.result = widths(path.bounds[0][unit.name], self.form.step)
        self.unsaturated = widths(path.bounds[1][unit.name], self.form.step)

    def _widths(self, wire: Wire) -> Array:
        """Of each element in its own signal's format: the zeros that align it cost nothing."""
        steps = np.array([self.path.formats[name].step for name in wire.sources])[wire.which]
        return widths(read(wire, self.path.bounds[0]), steps)  # type: ignore[arg-type]

    def each(self, thing: str, amounts: Array) -> None:
        """Count something that every element, or every term, has."""
        self.counts[thing] += float(amounts.max(initial=0) * self.lanes if self.lanes else amounts.sum())  # type: ignore[assignment]

    def count(self) -> None:
        unit, path = self.unit, self.path
        match unit:
            case Lookup(table=Wire()):
                self.each("multiplexer bit", self.result * (1 if self.lanes else unit.rows - 1))
            case Lookup():
                self._parameter(f"{unit.name}.table")
            case Sum():
                self._sum(unit)
            case Max() | LogSum():
                self._compare(unit)
            case Product():
                self.each("multiplier bit", self.operands[0] * self.operands[1])
            case Ratio():
                self.each("multiplier bit", np.full(len(unit.x), path.recipes[unit.name].mantissa ** 2))
                self.each("multiplexer bit", self.operands[1] * np.log2(self.operands[1] + 1))
            case Activation(function="square"):
                self.each("multiplier bit", self.operands[0] ** 2 * 0.6)
            case Activation():
                x = self.operands[0]
                self.each("multiplexer bit", x * np.log2(x + 1) if unit.function in ("log", "exp") else x)
            case Delay():
                self.each("multiplexer bit", self.result * (1 if self.lanes else 0.3))
            case Input() if self.lanes:
                self.counts["multiplexer bit"] += int(0.7 * self.form.bits * (len(unit.low) - self.lanes))
        self._curve()
        self._finish()
        if self.lanes:
            self._control()

    def _parameter(self, name: str) -> None:
        """Constants that a table holds."""
        codes, form = self.path.constants[name], self.path.formats[name]
        codes = np.where(codes == IMPOSSIBLE, form.low, codes)
        stored = self.path.stored(self.unit.parameters[name])
        if not codes.size or (not stored and not np.ptp(codes)):
            return
        bits = form.bits if stored else int(np.ptp(codes)).bit_length() + (not self.lanes)
        if stored or (self.lanes and codes.size > 256 * self.lanes):
            self.counts["RAM bit"] += codes.size * bits
        else:
            self.counts["table LUT"] += table_luts(codes.reshape(-1, 1) if self.lanes else codes, bits)  # type: ignore[assignment]

    def _sum(self, unit: Sum) -> None:
        path, x = self.path, self.operands[0]
        codes = np.abs(path.constants[f"{unit.name}.weights"])
        stored, bits = path.stored(unit.weights), path.formats[f"{unit.name}.weights"].bits
        digits = np.bitwise_count(codes ^ 3 * codes) * (x > 0)  # in canonical signed digits
        if self.lanes:
            self._parameter(f"{unit.name}.weights")
            self._parameter(f"{unit.name}.bias")
        if stored or (self.lanes and len(np.unique(codes)) > 1):
            self.each("multiplier bit", x * bits)
            digits = np.ones_like(digits)
        biased = path.stored(unit.bias) | ~np.isin(path.constants[f"{unit.name}.bias"], (0, IMPOSSIBLE))
        adders = np.maximum(np.bincount(unit.group_of, digits, len(unit.groups)) + biased - 1, 0)
        if self.lanes and accumulates(unit):
            extra = max(0, path.recipes[unit.name].fraction - self.form.fraction)
            self.each("adder bit", self.unsaturated + extra)
            self.each("multiplexer bit", self.unsaturated + extra)
            return
        # An adder spans only the bits that its narrower, coarser operand reaches, and those above.
        fractions = np.array([path.formats[name].fraction for name in unit.x.sources])[unit.x.which]
        skipped = fractions.max(initial=0) - fractions
        spans = np.bincount(unit.group_of, (x + 1) * digits, len(unit.groups)) / np.maximum(
            adders + 1 - biased, 1
        )
        if len(unit.x) and not unit.weights.learned:
            coarsest = np.maximum.reduceat(np.append(skipped, 0), unit.starts[:-1])
            finest = self.unsaturated + path.recipes[unit.name].fraction - self.form.fraction
            spans = np.maximum(finest - coarsest - (unit.groups == 1) * max(0, path.bias(unit)[1]), 1)
        self.each("adder bit", adders * spans)

    def _compare(self, unit: Grouped) -> None:
        widest = np.maximum.reduceat(self.operands[0], unit.starts[:-1])
        contests = np.minimum(unit.groups - 1, 1) if self.lanes else unit.groups - 1
        self.each("comparator bit", contests * widest * (widest > 2))
        self.each("multiplexer bit", contests * widest * (0.3 if widest.max() <= 2 else 1))
        if isinstance(unit, LogSum):
            self.each("adder bit", 3 * contests * widest)
        elif unit.signals[1].name in self.path.signals:
            self.each("multiplexer bit", contests * (np.log2(unit.groups) if self.lanes else 1))

    def _curve(self) -> None:
        how = self.path.recipes[self.unit.name]
        if not how.curve:
            return
        unit = self.unit
        copies = len(set(unit.whole.taps())) if isinstance(unit, Ratio) else len(self.result)
        copies = int((unit.groups > 1).sum()) if isinstance(unit, LogSum) else copies
        bits, slope = (int(np.abs(table).max()).bit_length() for table in (how.curve.base, how.curve.slope))
        tables = table_luts(how.curve.base[:, None], bits) + table_luts(
            how.curve.slope[:, None], slope
        ) * bool(how.curve.shift)
        self.each("table LUT", np.full(copies, tables))
        self.each("multiplier bit", np.full(copies, slope * how.curve.shift))
        self.each("adder bit", np.full(copies, bits * (1 + how.factor.bit_count() / 2)))

    def _finish(self) -> None:
        wanted, form = self.path.bounds[1][self.unit.name], self.form
        if self.path.recipes[self.unit.name].fraction > form.fraction and form.rounding != "floor":
            self.each("adder bit", self.unsaturated)
        saturates = (wanted.low < form.low * form.step) | (wanted.high > form.high * form.step)
        self.each("saturation bit", saturates * (self.result + 2))
        self.each("flag", wanted.dead * float(isinstance(self.unit, Max | LogSum)))

    def _control(self) -> None:
        unit = self.unit
        steps = max([len(self.result), *map(len, self.operands)]) / self.lanes
        self.counts["lane"] += self.lanes
        self.counts["counter bit"] += int(
            self.lanes * np.log2(steps) * (3 if accumulates(unit) or isinstance(unit, Delay) else 1)
        )
        if isinstance(unit, Delay):
            self._parameter(f"{unit.name}.initial")
            self.counts["RAM bit"] += 2 * int(self.result.sum())
