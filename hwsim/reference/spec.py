"""The specification: what each unit means, in plain NumPy and float64."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import assert_never, cast

import numpy as np

from hwsim.netlist import units
from hwsim.netlist.batch import Array, Batch, gather, rows_per_sequence
from hwsim.netlist.filters import sections
from hwsim.netlist.graph import Netlist, Stage
from hwsim.netlist.ranges import AnyUnit
from hwsim.netlist.wire import Ints, Kind, Wire

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "ramp": lambda x: np.maximum(x, 0.0),
    "step": lambda x: (x > 0).astype(np.int64),
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "tanh": np.tanh,
    "square": np.square,
    "exp": np.exp,
    "log": np.log,
}


def evaluate(net: Netlist, batch: Batch) -> dict[str, Array]:
    """Every signal, as an array [rows, size]."""
    values = dict(batch.inputs)
    for stage in net.stages:
        if stage.loop:
            values |= _run_loop(net, stage, values, batch.lengths)
        elif not isinstance(stage.units[0], units.Input):
            values |= apply(net, stage.units[0], values, batch.lengths)
    return values


def apply(net: Netlist, unit: units.Unit, values: Mapping[str, Array], lengths: Ints) -> dict[str, Array]:
    """One unit's signals over all frames, given those that it reads, from whichever back end."""
    inputs = {field: gather(net, wire, values, lengths) for field, wire in unit.wires.items()}
    rows = rows_per_sequence(lengths, unit.signals[0].period)
    starts = np.cumsum(rows) - rows
    if isinstance(unit, units.Delay):
        earlier = np.roll(inputs["x"], 1, axis=0)
        earlier[starts] = unit.initial.values
        return {unit.name: earlier}
    if isinstance(unit, units.Total):
        return {unit.name: np.concatenate([np.cumsum(x, axis=0) for x in np.split(inputs["x"], starts[1:])])}
    if isinstance(unit, units.Filter):
        return {unit.name: _filtered(unit, np.split(inputs["x"], starts[1:]))}
    return compute(unit, inputs)


def _filtered(unit: units.Filter, sequences: list[Array]) -> Array:
    """Each section in direct form. All but a chain's first read their neighbour one step late."""
    from scipy.signal import lfilter

    made, taps = sections(unit), []
    for i in range(len(unit.hertz)):
        numerator, denominator = made.polynomials(i)
        chain, stage = divmod(i, unit.stages)
        if not stage:
            passing = [x[:, chain] for x in sequences]
        passing = [lfilter([0] * bool(stage) + numerator, denominator, x) for x in passing]
        taps.append(np.concatenate(passing))
    return np.stack(taps, axis=1)


def compute(unit: units.Unit, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The signals of a unit that has no memory, for any number of rows."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        results = _meaning(unit, inputs)
    return {signal.name: result for signal, result in zip(unit.signals, results, strict=True)}


def _meaning(unit: units.Unit, inputs: Mapping[str, Array]) -> tuple[Array, ...]:
    unit = cast(AnyUnit, unit)
    match unit:
        case units.Lookup(table=units.Parameter(values=table)):
            row = table[inputs["index"], np.arange(unit.columns)]
            return (row.astype(np.int64) if unit.kind is Kind.INDEX else row,)
        case units.Lookup():
            places = inputs["index"] * unit.columns + np.arange(unit.columns)
            return (np.take_along_axis(inputs["table"], places, axis=1),)
        case units.Sum():
            x = inputs["x"]
            terms = np.where(np.isneginf(x), -np.inf, x * unit.weights.values)
            sums = np.tile(unit.bias.values, (len(x), 1))
            filled = unit.groups > 0
            if filled.any():
                sums[:, filled] += np.add.reduceat(terms, unit.starts[:-1][filled], axis=1)
            return (np.rint(sums) if unit.whole else sums,)
        case units.Product():
            return (inputs["a"] * inputs["b"],)
        case units.Max():
            best = _per_group(np.maximum, unit, inputs["x"])
            place = np.arange(len(unit.x)) - unit.starts[unit.group_of]
            beaten = inputs["x"] < best[:, unit.group_of]
            return best, _per_group(np.minimum, unit, np.where(beaten, len(unit.x), place))
        case units.LogSum():
            return (_per_group(np.logaddexp, unit, inputs["x"]),)
        case units.Normalize() if unit.x.kind is Kind.PROB:
            total = _per_group(np.add, unit, inputs["x"])
            return inputs["x"] / np.where(total > 0, total, 1.0)[:, unit.group_of], np.log(total)
        case units.Normalize():
            best = _per_group(np.maximum, unit, inputs["x"])
            return inputs["x"] - np.where(np.isneginf(best), 0.0, best)[:, unit.group_of], best
        case units.Activation():
            return (FUNCTIONS[unit.function](inputs["x"]),)
        case units.Input() | units.Delay() | units.Total() | units.Filter():
            raise TypeError(f"{unit} has no meaning in a single frame")
    assert_never(unit)


def _per_group(operation: np.ufunc, unit: units.Grouped, x: Array) -> Array:
    return operation.reduceat(x, unit.starts[:-1], axis=1)


def _run_loop(net: Netlist, stage: Stage, known: Mapping[str, Array], lengths: Ints) -> dict[str, Array]:
    """Frame by frame, with all sequences side by side."""
    rows = rows_per_sequence(lengths, stage.period)
    starts = np.cumsum(rows) - rows
    own = {
        signal.name: np.zeros(
            (rows.sum(), signal.size), np.int64 if signal.kind is Kind.INDEX else np.float64
        )
        for unit in stage.units
        for signal in unit.signals
    }
    outside = {s for unit in stage.units for wire in unit.wires.values() for s in wire.sources} - set(own)
    values = own | {
        name: gather(
            net, (signal := net.signals[name]).wire.every(stage.period // signal.period), known, lengths
        )
        for name in outside
    }

    def read(wire: Wire, at: Ints) -> Array:
        offsets = np.cumsum([0, *(values[name].shape[1] for name in wire.sources)])
        return np.hstack([values[name][at] for name in wire.sources])[:, offsets[wire.which] + wire.element]

    for frame in range(rows.max()):
        now = starts[rows > frame] + frame
        for unit in stage.units:
            if isinstance(unit, units.Delay):
                own[unit.name][now] = read(unit.x, now - 1) if frame else unit.initial.values
                continue
            for name, value in compute(unit, {f: read(wire, now) for f, wire in unit.wires.items()}).items():
                own[name][now] = value
    return own
