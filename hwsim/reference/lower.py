"""Each kind of unit as operations on registers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwsim.netlist import Kind, Netlist, Wire, units
from hwsim.netlist.wire import Floats, Ints
from hwsim.reference.fold import ADD, MAXIMUM, MINIMUM, Fold, Merge, Rule, Term
from hwsim.reference.moves import Choose, Port, Row
from hwsim.reference.vectors import Value, Vectors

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


Operation = Fold | Row | Choose | Port | Fallback


def _over(merge: Merge, term: Callable[[Vectors, Term], Value] = lambda v, t: t.x, cost: int = 1) -> Rule:
    return Rule(lambda v, partial, t: merge(v, partial, term(v, t)), merge, cost)


def _each(term: Callable[[Vectors, Term], Value], cost: int = 1) -> Rule:
    return _over(ADD, term, cost)


def _below_best(v: Vectors, t: Term) -> str:
    return v.subtract(t.x, v.where(v.equal(t.shared, -math.inf), 0.0, t.shared))


SUM = COPY = _over(ADD)
WEIGHTED = Rule(lambda v, partial, t: v.multiply_add(t.x, t.constant, partial))
ABSORBING = Rule(
    lambda v, partial, t: v.multiply_add(t.x, v.where(v.equal(t.x, -math.inf), 1.0, t.constant), partial)
)
BEST = _over(MAXIMUM)
LEAST = _over(MINIMUM)
FIRST_BEST = _over(MINIMUM, lambda v, t: v.where(v.less(t.x, t.shared), math.inf, t.constant), cost=2)
SUM_EXP = _over(ADD, lambda v, t: v.exp(_below_best(v, t)), cost=24)
LOG_PLUS = _each(lambda v, t: v.add(v.log(t.x), t.shared), cost=24)
LOG_ADD_EXP = _each(lambda v, t: v.log_add_exp(t.x, t.shared), cost=36)
BELOW_BEST = _each(_below_best)
SHARE = _each(lambda v, t: v.divide(t.x, v.where(v.less(0.0, t.shared), t.shared, 1.0)))
PLUS = _each(lambda v, t: v.add(t.x, t.shared))
TIMES = _each(lambda v, t: v.multiply(t.x, t.shared))
FUNCTIONS = {
    "ramp": _each(lambda v, t: v.maximum(0.0, t.x)),
    "step": _each(lambda v, t: v.where(v.less(0.0, t.x), 1.0, 0.0)),
    "sigmoid": _each(lambda v, t: v.multiply_add(v.tanh(v.multiply(t.x, 0.5)), 0.5, 0.5), cost=24),
    "tanh": _each(lambda v, t: v.tanh(t.x), cost=24),
    "square": _each(lambda v, t: v.multiply(t.x, t.x)),
    "exp": _each(lambda v, t: v.exp(t.x), cost=24),
    "log": _each(lambda v, t: v.log(t.x), cost=24),
}


@dataclass(frozen=True)
class Schedule:
    """`start` runs before each sequence. `frame` runs every step, each operation with its period."""

    start: list[Operation]
    frame: list[tuple[int, Operation]]
    registers: int


def lower(net: Netlist, inputs: Sequence[str], outputs: Sequence[str], lanes: int, slot: int) -> Schedule:
    """The operations that give `outputs`. The job holds the arrays, inputs first, from `slot` on."""
    lowering = _Lowering(net, lanes)
    needed = net.upstream(outputs)
    chosen = [unit for unit in net.units if unit in needed]
    read = Counter([*outputs, *(s for unit in chosen for wire in unit.wires.values() for s in wire.sources)])
    fused = {unit: terms for unit in chosen if (terms := _log_matrix(net, unit)) and read[terms.name] == 1}
    absorbed = set(fused.values())

    def ports(names: Sequence[str], first: int, inward: bool) -> Iterator[tuple[int, Operation]]:
        for k, signal in enumerate(net.signals[name] for name in names):
            address, whole = lowering.address[signal.name], signal.kind is Kind.INDEX
            yield signal.period, Port(lanes, address, signal.size, first + k, whole, inward)

    frame = list(ports(inputs, slot, inward=True))
    for unit in chosen:
        if isinstance(unit, units.LogSum) and unit in fused:
            frame += [(unit.x.period, operation) for operation in lowering.log_matrix(unit, fused[unit])]
        elif unit not in absorbed:
            second = unit.signals[-1].name in read
            frame += [(unit.signals[0].period, operation) for operation in lowering.unit(unit, second)]
    frame += [*lowering.latches, *ports(outputs, slot + len(inputs), inward=False)]
    return Schedule(lowering.start, frame, lowering.size + lanes)


def _log_matrix(net: Netlist, unit: units.Unit) -> units.Sum | None:
    """The Sum before a LogSum, if the two are a matrix product of logs with several terms per source."""
    if not isinstance(unit, units.LogSum) or len(unit.x.sources) != 1:
        return None
    terms = net.drivers[unit.x.sources[0]]
    if not isinstance(terms, units.Sum) or terms.x.period != unit.x.period:
        return None
    sources = int(np.count_nonzero(np.bincount(terms.x.element * len(terms.x.sources) + terms.x.which)))
    plain = (terms.groups == 1).all() and (terms.weights.values == 1).all()
    return terms if plain and len(unit.x) >= max(3 * sources, 32) else None


class _Lowering:
    def __init__(self, net: Netlist, lanes: int) -> None:
        self.lanes = lanes
        self.size = (
            lanes  # a vector that is read may reach a little before the first signal, or past the last
        )
        self.address = {name: self.allocate(signal.size) for name, signal in net.signals.items()}
        self.start: list[Operation] = []
        self.latches: list[tuple[int, Operation]] = []
        # Only a Sum of logs can put −∞ into a signed real.
        self.finite_reals = not any(
            isinstance(unit, units.Sum) and unit.kind is Kind.REAL and unit.x.kind.is_log
            for unit in net.units
        )

    def allocate(self, size: int) -> int:
        first, self.size = self.size, self.size + size + -size % self.lanes
        return first

    def registers(self, wire: Wire) -> Ints:
        return np.array([self.address[name] for name in wire.sources], np.int64)[wire.which] + wire.element

    def each(self, out: int, rule: Rule, x: Ints, shared: Ints | None = None) -> Fold:
        return Fold(self.lanes, out, x, np.ones(len(x), np.int64), rule, shared=shared)

    def state(self, address: int, initial: Floats) -> Ints:
        nothing = np.zeros(len(initial), np.int64)
        self.start.append(Fold(self.lanes, address, nothing[:0], nothing, SUM, bias=initial))
        return address + np.arange(len(initial))

    def unit(self, unit: units.Unit, second: bool) -> Iterator[Operation]:
        """`second` says whether a Max's index, or a Normalize's scale, is wanted."""
        out = self.address[unit.name]
        match unit:
            case units.Lookup(table=units.Parameter(values=table)) if len(unit.index) == 1:
                yield Row(self.lanes, out, int(self.registers(unit.index)[0]), table)
            case units.Lookup():
                entries = self.registers(unit.table) if isinstance(unit.table, Wire) else unit.table.values
                indices = np.broadcast_to(self.registers(unit.index), unit.columns)
                yield Choose(out, indices, entries.reshape(unit.rows, -1))
            case units.Product():
                yield self.each(out, TIMES, self.registers(unit.a), self.registers(unit.b))
            case units.Activation():
                yield self.each(out, FUNCTIONS[unit.function], self.registers(unit.x))
            case units.Delay():
                held = self.state(self.allocate(len(unit.x)), unit.initial.values)
                self.latches.append((unit.x.period, self.each(int(held[0]), COPY, self.registers(unit.x))))
                yield self.each(out, COPY, held)
            case units.Total():
                yield self.each(out, PLUS, self.registers(unit.x), self.state(out, np.zeros(len(unit.x))))
            case units.Grouped():
                yield from self.grouped(unit, out, self.address[unit.signals[-1].name] if second else None)

    def log_matrix(self, unit: units.LogSum, terms: units.Sum) -> Iterator[Operation]:
        """One exp per source in place of one per term, unless that would lose a small sum."""
        sources, places = np.unique(self.registers(terms.x)[unit.x.element], return_inverse=True)
        logs, group = terms.bias.values[unit.x.element], np.arange(len(unit.groups))
        tops = np.nan_to_num(np.maximum.reduceat(logs, unit.starts[:-1]), neginf=0.0)
        best, odds, sums, least = map(self.allocate, (1, len(sources), len(group), 1))
        out, weights = self.address[unit.name], np.exp(logs - tops[unit.group_of])
        yield Fold(self.lanes, best, sources, np.array([len(sources)]), BEST)
        yield self.each(odds, SUM_EXP, sources, np.full(len(sources), best))
        yield Fold(self.lanes, sums, odds + places, unit.groups, WEIGHTED, weights)
        yield replace(self.each(out, LOG_PLUS, sums + group, np.full(len(group), best)), bias=tops)
        yield Fold(self.lanes, least, sums + group, np.array([len(group)]), LEAST)
        yield Fallback(
            least, [*self.grouped(terms, self.address[terms.name], None), *self.grouped(unit, out, None)]
        )

    def grouped(self, unit: units.Grouped, out: int, second: int | None) -> Iterator[Fold]:
        x, groups, group = self.registers(unit.x), unit.groups, np.arange(len(unit.groups))
        match unit:
            case units.Sum():
                weights, bias = unit.weights.values, unit.bias.values if unit.bias.values.any() else None
                finite = unit.x.kind is Kind.PROB or (unit.x.kind is Kind.REAL and self.finite_reals)
                rule = (
                    SUM if (weights == 1).all() else WEIGHTED if finite or (weights > 0).all() else ABSORBING
                )
                yield Fold(self.lanes, out, x, groups, rule, None if rule is SUM else weights, bias=bias)
            case units.Max():
                yield Fold(self.lanes, out, x, groups, BEST)
                if second is not None:
                    places = np.arange(len(x), dtype=np.float64) - unit.starts[unit.group_of]
                    yield Fold(self.lanes, second, x, groups, FIRST_BEST, places, shared=out + group)
            case units.LogSum() if groups.max() <= 2:
                nothing = self.state(self.allocate(1), np.array([-np.inf]))
                partners = np.where(groups == 2, x[unit.starts[:-1]], nothing)
                yield self.each(out, LOG_ADD_EXP, x[unit.starts[1:] - 1], partners)
            case units.LogSum():
                best, total = self.allocate(len(groups)), self.allocate(len(groups))
                yield Fold(self.lanes, best, x, groups, BEST)
                yield Fold(self.lanes, total, x, groups, SUM_EXP, shared=best + group)
                yield self.each(out, LOG_PLUS, total + group, best + group)
            case units.Normalize() if unit.x.kind is Kind.PROB:
                total = self.allocate(len(groups))
                yield Fold(self.lanes, total, x, groups, SUM)
                yield self.each(out, SHARE, x, total + unit.group_of)
                if second is not None:
                    yield self.each(second, FUNCTIONS["log"], total + group)
            case units.Normalize():
                best = self.address[unit.signals[1].name]
                yield Fold(self.lanes, best, x, groups, BEST)
                yield self.each(out, BELOW_BEST, x, best + unit.group_of)
