"""From which step each element can be possible. A left-to-right model reaches its last state late."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import assert_never, cast

import numpy as np

from hwsim.netlist.ranges import AnyUnit, elements
from hwsim.netlist.units import (
    Activation,
    Delay,
    Filter,
    Input,
    LogSum,
    Lookup,
    Max,
    Normalize,
    Product,
    Sum,
    Total,
    Unit,
)
from hwsim.netlist.wire import Floats, Kind, Wire


def first_possible(units: Sequence[Unit]) -> dict[str, Floats]:
    """The first step at which the masks let each element be above −∞.

    A voltage has no −∞, only a floor from which a state could climb, so a delay stays shut until then.
    """
    first = {s.name: np.full(s.size, np.inf if s.kind is Kind.LOG else 0.0) for u in units for s in u.signals}
    changed = True
    while changed:
        changed = False
        for unit in units:
            for signal, steps in zip(unit.signals, _first(unit, first), strict=False):
                if signal.kind is Kind.LOG and (steps < first[signal.name]).any():
                    first[signal.name], changed = steps + np.zeros(signal.size), True
    return first


def _first(unit: Unit, first: Mapping[str, Floats]) -> list[Floats]:
    def never(values: Floats) -> Floats:
        return np.where(np.isneginf(values), np.inf, 0.0)

    unit = cast(AnyUnit, unit)
    match unit:
        case Lookup():
            rows = elements(unit.table, first) if isinstance(unit.table, Wire) else never(unit.table.values)
            return [rows.reshape(unit.rows, -1).min(axis=0)]
        case Sum():
            steps = never(unit.bias.values)
            if len(unit.x):
                np.maximum.at(steps, unit.group_of, elements(unit.x, first))
            return [steps]
        case Max() | LogSum() | Normalize():
            x = elements(unit.x, first)
            groups = np.minimum.reduceat(x, unit.starts[:-1])
            return [x, groups] if isinstance(unit, Normalize) else [groups]
        case Delay():
            later = (np.floor(elements(unit.x, first) / unit.x.period) + 1) * unit.x.period
            return [np.minimum(never(unit.initial.values), later)]
        case Input() | Product() | Activation() | Filter() | Total():
            return [np.zeros(1)]
        case _:
            assert_never(unit)
