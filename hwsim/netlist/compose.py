"""Joining netlists, so that a front end, a quantiser and a recogniser become one design."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.graph import Netlist
from hwsim.netlist.passes import prune
from hwsim.netlist.units import Input, Unit
from hwsim.netlist.wire import Wire, join


def compose(
    first: Netlist,
    second: Netlist,
    *,
    every: int = 1,
    connect: Mapping[str, str] | None = None,
    name: str | None = None,
) -> Netlist:
    """One netlist in which `first` feeds `second`, whose outputs and decision it has.

    `second` takes one step for `every` so many rows of `first`. `connect` maps its inputs to outputs of
    `first`; by default those of the same name, or else the only output to the only input. Units keep
    their names, but one of `second` whose name is taken becomes `second.name`.`unit.name`.
    """
    feeds = {
        unit.name: _checked(unit, output, first.outputs[output].every(every))
        for unit, output in _connections(first, second, connect)
    }
    period = first.period * int(every)
    for unit in second.inputs:
        if unit.name not in feeds:
            taken = any(other.source == unit.source for other in first.inputs)
            unit.require(
                not taken, f"nothing feeds it, and {first.name} already reads the data {unit.source}"
            )
            unit.require(period == 1, f"nothing feeds it, and data cannot enter once in {period} steps")
    kept = [unit for unit in second.units if unit.name not in feeds]
    renamed = _renamed(first, second, kept)

    def moved(wire: Wire) -> Wire:
        if not len(wire):
            return replace(wire, period=wire.period * period)
        wholes = [feeds[s] if s in feeds else _whole(renamed, second, s, period) for s in wire.sources]
        starts = np.cumsum([0, *map(len, wholes)])
        chosen = join([replace(whole, period=wire.period * period) for whole in wholes])
        chosen = chosen[starts[wire.which] + wire.element]
        return replace(chosen, kind=wire.kind, levels=wire.levels, scalar=wire.scalar)

    units = (*first.units, *(renamed[unit].rewired(moved) for unit in kept))
    outputs = {output: moved(wire) for output, wire in second.outputs.items()}
    decision = second.decision
    if decision and decision.ahead:  # its guess is no longer at the data's own next symbol
        decision = None
    return prune(Netlist(name or f"{first.name}+{second.name}", units, outputs, decision, second.traceback))


def _connections(
    first: Netlist, second: Netlist, connect: Mapping[str, str] | None
) -> list[tuple[Input, str]]:
    inputs = {unit.name: unit for unit in second.inputs}
    if connect is None:
        connect = {name: name for name in inputs if name in first.outputs}
        if not connect and len(inputs) == len(first.outputs) == 1:
            connect = dict(zip(inputs, first.outputs, strict=True))
    if not connect or not (set(connect) <= set(inputs) and set(connect.values()) <= set(first.outputs)):
        raise InputError(
            f"connect must map inputs of {second.name} ({', '.join(inputs)}) "
            f"to outputs of {first.name} ({', '.join(first.outputs)})"
        )
    return [(inputs[name], output) for name, output in connect.items()]


def _checked(unit: Input, output: str, wire: Wire) -> Wire:
    unit.require(not unit.ahead, f"it reads ahead, which the output {output!r} cannot give")
    unit.takes(wire, unit.kind)
    size = len(unit.low)
    unit.require(len(wire) == size, f"it takes {size} values, but the output {output!r} has {len(wire)}")
    unit.require(
        wire.levels <= unit.levels,
        f"it takes {unit.levels} levels, but the output {output!r} has {wire.levels}",
    )
    return wire


def _renamed(first: Netlist, second: Netlist, kept: list[Unit]) -> dict[Unit, Unit]:
    """Each unit, under a name that leaves all of its signals distinct."""
    taken, found = {*first.signals, *second.signals}, {}
    for unit in kept:
        new = unit
        if any(signal.name in first.signals for signal in unit.signals):
            while any(signal.name in taken for signal in new.signals):
                new = replace(new, name=f"{second.name}.{new.name}")
            taken |= {signal.name for signal in new.signals}
        found[unit] = new
    return found


def _whole(renamed: Mapping[Unit, Unit], second: Netlist, signal: str, period: int) -> Wire:
    driver = second.drivers[signal]
    return renamed[driver].signals[driver.signals.index(second.signals[signal])].wire.every(period)
