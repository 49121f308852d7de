"""Each kind of unit as operations on registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import assert_never, cast

import numpy as np

from hwsim.netlist import Kind, Netlist, Signal, Wire, units
from hwsim.netlist.ranges import AnyUnit
from hwsim.netlist.wire import Floats, Ints
from hwsim.reference import rules
from hwsim.reference.fold import Fold, Rule
from hwsim.reference.linear import Faintest, NormalLog, Over
from hwsim.reference.matrix import FRAMES, Matrix, block_vectors
from hwsim.reference.moves import Choose, Port, Row

# From this many weights on, a dense Sum no longer fits a first-level cache.
LARGE_MATRIX = 3000
# Terms that underflow are under 1e-307 each, and so cannot show in a sum above this.
SAFE_SUM = 1e-280


@dataclass(frozen=True, eq=False)
class Fallback:
    """Operations that run only in a frame where the register `watched` is below `SAFE_SUM`."""

    watched: int
    operations: Sequence[Fold]

    @property
    def cost(self) -> float:
        return sum(operation.cost for operation in self.operations)


@dataclass(frozen=True, eq=False)
class Ahead:
    """Once in `FRAMES` steps, `operations` run for all of them and leave their rows at `x` for the matrix.

    Each step then takes its own row of the results to `out`.
    """

    operations: Sequence[Operation]
    x: int
    matrix: Matrix
    out: int

    @property
    def cost(self) -> float:
        return self.matrix.cost + sum(operation.cost for operation in self.operations)


Operation = Fold | Row | Choose | Port | Matrix | Fallback | Ahead


@dataclass(frozen=True)
class Schedule:
    """`start` runs before each sequence. `frame` runs every step, each operation with its period.

    `arrays` names the signal behind each of the job's pointers to the host.
    """

    start: list[Operation]
    frame: list[tuple[int, Operation]]
    arrays: list[Signal]
    registers: int


def lower(net: Netlist, outputs: Sequence[str], lanes: int) -> Schedule:
    """The operations that give `outputs`, and no more."""
    lowering = _Lowering(net, lanes)
    frame = lowering.frame(outputs, [unit for unit in net.units if lowering.runs_ahead(unit)])
    frame += [(net.signals[name].period, lowering.port(net.signals[name], inward=False)) for name in outputs]
    frame += lowering.latches
    return Schedule(lowering.start, frame, lowering.arrays, lowering.size + lanes)


def _taps(wire: Wire) -> Ints:
    """A number for each element, the same wherever the wire repeats one."""
    return wire.element * len(wire.sources) + wire.which


def _log_matrix(net: Netlist, unit: units.Unit) -> units.Sum | None:
    """The Sum before a LogSum, if the two are a matrix product of logs with several terms per source."""
    if not isinstance(unit, units.LogSum) or len(unit.x.sources) != 1:
        return None
    terms = net.drivers[unit.x.sources[0]]
    if not isinstance(terms, units.Sum) or terms.x.period != unit.x.period:
        return None
    sources = int(np.count_nonzero(np.bincount(_taps(terms.x))))
    plain = (terms.groups == 1).all() and (terms.weights.values == 1).all()
    return terms if plain and len(unit.x) >= max(3 * sources, 32) else None


class _Lowering:
    def __init__(self, net: Netlist, lanes: int) -> None:
        self.net, self.lanes = net, lanes
        # A vector that is read may reach a little before the first signal, or past the last.
        self.size = lanes
        self.address: dict[str, int] = {}
        self.arrays: list[Signal] = []
        self.start: list[Operation] = []
        self.latches: list[tuple[int, Operation]] = []
        # Only a Sum of logs can put −∞ into a signed real.
        sums = [unit for unit in net.units if isinstance(unit, units.Sum)]
        self.finite_reals = not any(unit.kind is Kind.REAL and unit.x.kind.is_log for unit in sums)

    def frame(self, wanted: Sequence[str], ahead: Sequence[units.Unit]) -> list[tuple[int, Operation]]:
        """Give registers to these signals and those that they need, and compute them."""
        read, waiting = Counter(wanted), [self.net.drivers[name] for name in wanted]
        needed: set[units.Unit] = set()
        while waiting:
            if (unit := waiting.pop()) not in needed:
                needed.add(unit)
                if unit not in ahead:
                    read.update(name for wire in unit.wires.values() for name in wire.sources)
                    waiting += self.net.reads(unit)
        chosen = [unit for unit in self.net.units if unit in needed]
        self.address = {s.name: self.allocate(s.size) for unit in chosen for s in unit.signals}
        pairs = {unit: _log_matrix(self.net, unit) for unit in chosen}
        fused = {unit: terms for unit, terms in pairs.items() if terms and read[terms.name] == 1}
        absorbed = set(fused.values())

        def operations(unit: units.Unit) -> Iterator[Operation]:
            if isinstance(unit, units.Sum) and unit in ahead:
                yield self.ahead(unit)
            elif isinstance(unit, units.LogSum) and unit in fused:
                yield from self.log_matrix(unit, fused[unit])
            elif isinstance(unit, units.Normalize) and unit.x.kind is Kind.PROB and unit.name not in read:
                total, _, log = self.unit(unit, second=True)  # only its scale is wanted
                yield from (total, log)
            elif unit not in absorbed:
                yield from self.unit(unit, second=unit.signals[-1].name in read)

        return [(unit.signals[0].period, operation) for unit in chosen for operation in operations(unit)]

    def allocate(self, size: int) -> int:
        first, self.size = self.size, self.size + size + -size % self.lanes
        return first

    def port(self, signal: Signal, inward: bool) -> Port:
        self.arrays.append(signal)
        whole = signal.kind is Kind.INDEX
        return Port(self.lanes, self.address[signal.name], signal.size, len(self.arrays) - 1, whole, inward)

    def finite(self, x: Wire) -> bool:
        return x.kind is Kind.PROB or (x.kind is Kind.REAL and self.finite_reals)

    def runs_ahead(self, unit: units.Unit) -> bool:
        """Whether it is the first large dense Sum on a way from the inputs that has no memory."""

        def large(unit: units.Unit) -> bool:
            return isinstance(unit, units.Sum) and len(unit.x) >= LARGE_MATRIX

        if not (isinstance(unit, units.Sum) and large(unit) and unit.x.period == 1 and self.finite(unit.x)):
            return False
        if any(
            large(u) or isinstance(u, units.Delay | units.Total) for u in self.net.upstream(unit.x.sources)
        ):
            return False
        taps = _taps(unit.x)
        dense = (
            np.ptp(unit.groups) == 0 and (taps.reshape(len(unit.groups), -1) == taps[: unit.groups[0]]).all()
        )
        return bool(dense) and not unit.whole and len(unit.groups) >= self.lanes

    def ahead(self, unit: units.Sum) -> Ahead:
        """The units before the Sum get registers of their own, as they are at another step than the rest."""
        outer, row = self.address, unit.x[: unit.groups[0]]
        operations = [operation for _, operation in self.frame(row.sources, [])]
        x = self.allocate(len(row))
        operations.append(self.each(x, rules.COPY, self.registers(row)))
        self.address = outer
        x_stride = len(row) + -len(row) % self.lanes
        out_stride = len(unit.groups) + -len(unit.groups) % (block_vectors(self.lanes) * self.lanes)
        rows, results = self.allocate(FRAMES * x_stride), self.allocate(FRAMES * out_stride)
        weights = unit.weights.values.reshape(-1, len(row))
        matrix = Matrix(self.lanes, rows, x_stride, results, out_stride, weights, unit.bias.values)
        return Ahead(operations, x, matrix, self.address[unit.name])

    def registers(self, wire: Wire) -> Ints:
        return np.array([self.address[name] for name in wire.sources], np.int64)[wire.which] + wire.element

    def each(self, out: int, rule: Rule, x: Ints, shared: Ints | None = None) -> Fold:
        return Fold(self.lanes, out, x, np.ones(len(x), np.int64), rule, shared=shared)

    def state(self, address: int, initial: Floats) -> Ints:
        nothing = np.zeros(len(initial), np.int64)
        self.start.append(Fold(self.lanes, address, nothing[:0], nothing, rules.SUM, bias=initial))
        return address + np.arange(len(initial))

    def unit(self, unit: units.Unit, second: bool) -> Iterator[Operation]:
        """`second` says whether a Max's index, or a Normalize's scale, is wanted."""
        unit, out = cast(AnyUnit, unit), self.address[unit.name]
        match unit:
            case units.Input():
                yield self.port(unit.signals[0], inward=True)
            case units.Lookup(table=units.Parameter(values=table)) if len(unit.index) == 1:
                yield Row(self.lanes, out, int(self.registers(unit.index)[0]), table)
            case units.Lookup():
                entries = self.registers(unit.table) if isinstance(unit.table, Wire) else unit.table.values
                indices = np.broadcast_to(self.registers(unit.index), unit.columns)
                yield Choose(out, indices, entries.reshape(unit.rows, -1))
            case Over() if len(unit.a) <= self.lanes:
                yield self.each(out, rules.SHARE, self.registers(unit.a), self.registers(unit.b))
            case Over():
                divisors, which = np.unique(self.registers(unit.b), return_inverse=True)
                yield self.each(inverses := self.allocate(len(divisors)), rules.INVERSE, divisors)
                yield self.each(out, rules.TIMES, self.registers(unit.a), inverses + which)
            case units.Product():
                yield self.each(out, rules.TIMES, self.registers(unit.a), self.registers(unit.b))
            case NormalLog():
                yield self.each(out, rules.NORMAL_LOG, self.registers(unit.x))
            case units.Activation():
                yield self.each(out, rules.FUNCTIONS[unit.function], self.registers(unit.x))
            case units.Delay() if not any(isinstance(source, units.Delay) for source in self.net.reads(unit)):
                self.state(out, unit.initial.values)  # it takes its next value in place, after all others
                self.latches.append((unit.x.period, self.each(out, rules.COPY, self.registers(unit.x))))
            case units.Delay():
                held = self.state(self.allocate(len(unit.x)), unit.initial.values)
                self.latches.insert(
                    0, (unit.x.period, self.each(int(held[0]), rules.COPY, self.registers(unit.x)))
                )
                yield self.each(out, rules.COPY, held)
            case units.Total():
                yield self.each(
                    out, rules.PLUS, self.registers(unit.x), self.state(out, np.zeros(len(unit.x)))
                )
            case units.Sum() | units.Max() | units.LogSum() | units.Normalize():
                yield from self.grouped(unit, out, self.address[unit.signals[-1].name] if second else None)
            case units.Filter():
                raise TypeError(f"{unit} was not expanded")
            case _:
                assert_never(unit)

    def log_matrix(self, unit: units.LogSum, terms: units.Sum) -> Iterator[Operation]:
        """One exp per source in place of one per term, unless that would lose a small sum."""
        sources, places = np.unique(self.registers(terms.x)[unit.x.element], return_inverse=True)
        logs, group = terms.bias.values[unit.x.element], np.arange(len(unit.groups))
        tops = np.nan_to_num(np.maximum.reduceat(logs, unit.starts[:-1]), neginf=0.0)
        best, odds, sums, least = map(self.allocate, (1, len(sources), len(group), 1))
        out, weights = self.address[unit.name], np.exp(logs - tops[unit.group_of])
        yield Fold(self.lanes, best, sources, np.array([len(sources)]), rules.BEST)
        yield self.each(odds, rules.SUM_EXP, sources, np.full(len(sources), best))
        yield Fold(self.lanes, sums, odds + places, unit.groups, rules.WEIGHTED, weights)
        yield replace(self.each(out, rules.LOG_PLUS, sums + group, np.full(len(group), best)), bias=tops)
        yield Fold(self.lanes, least, sums + group, np.array([len(group)]), rules.LEAST)
        yield Fallback(
            least, [*self.grouped(terms, self.address[terms.name], None), *self.grouped(unit, out, None)]
        )

    def grouped(
        self, unit: units.Sum | units.Max | units.LogSum | units.Normalize, out: int, second: int | None
    ) -> Iterator[Fold]:
        x, groups, group = self.registers(unit.x), unit.groups, np.arange(len(unit.groups))
        match unit:
            case units.Sum():
                weights, bias = unit.weights.values, unit.bias.values if unit.bias.values.any() else None
                if (weights == 1).all():
                    yield Fold(self.lanes, out, x, groups, rules.SUM, bias=bias)
                else:
                    rule = rules.WEIGHTED if self.finite(unit.x) or (weights > 0).all() else rules.ABSORBING
                    yield Fold(self.lanes, out, x, groups, rule, weights, bias=bias)
                if unit.whole:
                    yield self.each(out, rules.ROUND, out + group)
            case Faintest():
                yield Fold(self.lanes, out, x, groups, rules.FAINTEST)
            case units.Max():
                yield Fold(self.lanes, out, x, groups, rules.BEST)
                if second is not None:
                    places = np.arange(len(x), dtype=np.float64) - unit.starts[unit.group_of]
                    yield Fold(self.lanes, second, x, groups, rules.FIRST_BEST, places, shared=out + group)
            case units.LogSum() if groups.max() <= 2:
                nothing = self.state(self.allocate(1), np.array([-np.inf]))
                partners = np.where(groups == 2, x[unit.starts[:-1]], nothing)
                yield self.each(out, rules.LOG_ADD_EXP, x[unit.starts[1:] - 1], partners)
            case units.LogSum():
                best, total = self.allocate(len(groups)), self.allocate(len(groups))
                yield Fold(self.lanes, best, x, groups, rules.BEST)
                yield Fold(self.lanes, total, x, groups, rules.SUM_EXP, shared=best + group)
                yield self.each(out, rules.LOG_PLUS, total + group, best + group)
            case units.Normalize() if unit.x.kind is Kind.PROB:
                total = self.allocate(len(groups))
                yield Fold(self.lanes, total, x, groups, rules.SUM)
                yield self.each(out, rules.SHARE, x, total + unit.group_of)
                if second is not None:
                    yield self.each(second, rules.FUNCTIONS["log"], total + group)
            case units.Normalize():
                best = self.address[unit.signals[1].name]
                yield Fold(self.lanes, best, x, groups, rules.BEST)
                yield self.each(out, rules.BELOW_BEST, x, best + unit.group_of)
            case _:
                assert_never(unit)
