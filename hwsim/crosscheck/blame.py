"""Telling an error that a unit made from one that it inherited, by feeding the float unit hardware's inputs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hwsim.budget import Budget, compare
from hwsim.crosscheck.closeness import Values
from hwsim.netlist import Batch, Delay, Filter, Input, Kind, Max, Netlist, Normalize, Total, Unit, gather
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats
from hwsim.reference.spec import apply


def own_errors(net: Netlist, hardware: Values, batch: Batch, budget: Budget) -> dict[str, Floats]:
    """For each unit that can be observed, and each of its rows, the error that it made, as a share of the budget."""
    errors = {}
    for unit in net.units:
        remembers = isinstance(unit, Delay | Filter | Total)
        if batch.start and remembers:
            continue  # what it remembers lies in an earlier piece
        if all(name in hardware for wire in unit.wires.values() for name in wire.sources):
            if isinstance(unit, Input):
                ideal = {unit.name: batch.inputs[unit.name]}
            else:
                ideal = apply(net, unit, hardware, batch.lengths)
            if shares := [_share(*sides, budget) for sides in _sides(net, unit, ideal, hardware, batch)]:
                errors[unit.name] = np.max(shares, axis=0)
    return errors


def culprit(
    net: Netlist, hardware: Values, batch: Batch, budget: Budget, signals: Sequence[str], steps: int
) -> str:
    """The unit behind these signals that made the largest error in the first `steps` of one sequence."""
    errors, behind = own_errors(net, hardware, batch, budget), net.upstream(signals)
    worst = {
        unit.name: errors[unit.name][: -(-steps // unit.signals[0].period)].max()
        for unit in net.units
        if unit in behind and unit.name in errors
    }
    return max(worst, key=worst.__getitem__, default=net.drivers[signals[0]].name)


def _sides(
    net: Netlist, unit: Unit, ideal: Values, hardware: Values, batch: Batch
) -> list[tuple[Kind, Array, Array]]:
    """What to compare: the kind, float's answer and hardware's."""
    main, last = unit.signals[0], unit.signals[-1]
    sides = [(s.kind, ideal[s.name], hardware[s.name]) for s in unit.signals if s.name in hardware]
    if isinstance(unit, Max) and last.name in hardware:  # a wrong index is as bad as the value that it picks
        x = gather(net, unit.x, hardware, batch.lengths)
        picked = np.take_along_axis(x, unit.starts[:-1] + hardware[last.name], axis=1)
        sides[-1] = main.kind, ideal[main.name], picked
    elif isinstance(unit, Normalize) and unit.free and len(sides) == 2:
        whole = np.add if main.kind is Kind.LOG else lambda value, scale: value * np.exp(scale)
        a, b = (whole(values[main.name], values[last.name][:, unit.group_of]) for values in (ideal, hardware))
        sides = [(main.kind, a, b)]
    return sides


def _share(kind: Kind, ideal: Array, found: Array, budget: Budget) -> Floats:
    if kind is Kind.PROB:  # a normaliser further on will blow a row of small values up to this
        size = np.maximum(ideal, found).sum(axis=1, keepdims=True).clip(1e-300, 1.0)
        ideal, found = ideal / size, found / size
    return compare(kind, ideal, found, budget.of(kind, ideal) if kind is not Kind.INDEX else 1.0).share
