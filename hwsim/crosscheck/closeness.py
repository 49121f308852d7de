"""Verdict 2: hardware's outputs against float's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hwsim.budget import Budget, Deviation, Terms, deviation, distance
from hwsim.crosscheck.verdicts import Closeness, WithinBudget
from hwsim.netlist import Activation, Batch, Kind, Lookup, Max, Netlist, Parameter, Wire, gather
from hwsim.netlist.batch import Array, locate, rows_per_sequence
from hwsim.netlist.paths import trace_states
from hwsim.netlist.wire import Ints

Values = Mapping[str, Array]


def compared(net: Netlist) -> dict[str, Wire]:
    """The outputs that are numbers. If all are indices, the candidates that they pick from stand in."""
    numbers = {name: wire for name, wire in net.outputs.items() if wire.kind is not Kind.INDEX}
    return numbers or {
        f"candidates for {name}": picker.x for name in net.outputs if (picker := net.picker(name))
    }


def within_budget(
    net: Netlist,
    reference: Values,
    hardware: Values,
    piece: Batch,
    terms: Terms,
    extremes: Values | None = None,
) -> WithinBudget:
    found, lengths, budget = [], piece.lengths, terms.bounds
    for name, wire in compared(net).items():
        expected, values = (gather(net, wire, side, lengths) for side in (reference, hardware))
        apart = deviation(net, wire, reference, hardware, lengths, budget, piece.start, extremes)
        found.append(_closeness(name, wire.kind.value, apart, expected, values, piece, wire.period))
    if net.traceback:
        found.append(_path(net, reference, hardware, piece, budget))
    return WithinBudget(
        budget, tuple(o if terms.holds(o.output) else replace(o, allowed=None, rows_over=0) for o in found)
    )


def _closeness(
    name: str, kind: str, apart: Deviation, expected: Array, found: Array, piece: Batch, period: int
) -> Closeness:
    worst, rows = int(apart.share.argmax()), rows_per_sequence(piece.lengths, period)
    figures = float(apart.error[worst]), float(apart.allowed[worst]), int(apart.over.sum())
    origin = piece.first, piece.start // period
    sequence, frame = np.add(locate(rows, worst), origin).tolist()
    return Closeness(name, kind, *figures, sequence, frame, apart, expected, found, rows, origin)


def _path(net: Netlist, reference: Values, hardware: Values, piece: Batch, budget: Budget) -> Closeness:
    """Equal scores can have different paths, so a path is judged by how much it loses, in float, to the best."""
    back, lengths = net.traceback, piece.lengths
    assert back
    rows = rows_per_sequence(lengths, net.period)
    ends, every = np.cumsum(rows) - 1, np.arange(rows.sum())
    pointers, last = net.outputs[back.pointers], net.outputs[back.last]
    expected, found = (
        trace_states(back, gather(net, pointers, values, lengths), gather(net, last, values, lengths), rows)
        for values in (reference, hardware)
    )
    group = np.roll(found, -1)
    loss = shortfall(net, back.pointers, reference, hardware, lengths)[every, group]
    loss[ends] = shortfall(net, back.last, reference, hardware, lengths)[ends, 0]
    error = np.zeros(len(every))
    error[ends] = np.add.reduceat(loss, ends - rows + 1)
    allowed = np.repeat(2 * (budget.nats + budget.nats_per_frame * rows), rows)
    states = back.labels[expected, None], back.labels[found, None]
    return _closeness(back.output, "path", Deviation(error, allowed), *states, piece, net.period)


def chooser(net: Netlist, output: str) -> tuple[Max | Activation, Wire] | None:
    """The Max or the step that makes an index output's choice, and the wire of that choice.

    A Lookup in a table only renames a choice, so the search goes on through it.
    """
    wire = net.outputs[output]
    while len(wire.sources) == 1:
        unit = net.drivers[wire.sources[0]]
        if isinstance(unit, Max | Activation):
            return unit, wire
        if not (isinstance(unit, Lookup) and isinstance(unit.table, Parameter)):
            break
        wire = unit.index[wire.element % len(unit.index)].every(wire.period // unit.index.period)
    return None


def shortfall(net: Netlist, output: str, reference: Values, hardware: Values, lengths: Ints) -> Array:
    """For each element of an index output, how far float puts hardware's choice below its own."""
    expected, found = (gather(net, net.outputs[output], values, lengths) for values in (reference, hardware))
    gap: Array | float = np.inf
    if made := chooser(net, output):
        unit, wire = made
        x = gather(net, unit.x.every(wire.period // unit.x.period), reference, lengths)
        if isinstance(unit, Max):
            choices = (gather(net, wire, values, lengths) for values in (reference, hardware))
            gap = distance(*(np.take_along_axis(x, unit.starts[wire.element] + i, axis=1) for i in choices))
        else:
            gap = np.abs(x[:, wire.element])
    return np.where(expected == found, 0.0, gap)


def needed(net: Netlist) -> tuple[set[str], set[str]]:
    """The signals that verdicts 2 and 3 read: from hardware, and from float alone."""
    indices = [name for name, wire in net.outputs.items() if wire.kind is Kind.INDEX]
    made = [found for name in indices if (found := chooser(net, name))]
    wires = [*net.outputs.values(), *compared(net).values(), *(wire for _, wire in made)]
    candidates = {name for unit, _ in made for name in unit.x.sources}
    return {name for wire in wires for name in wire.sources}, candidates
