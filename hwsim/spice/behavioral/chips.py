"""Many chips at once: their operations put in order, tabulated where they can be, and run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from hwsim.netlist import Batch, Netlist
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats, Ints
from hwsim.spice.behavioral import kernel
from hwsim.spice.cells import behavior
from hwsim.spice.cells.behavior import Fit, Operation, Own, copy
from hwsim.spice.cells.parts import COMMON, FLOOR, GROUND, ONE, RAIL_VOLTS, SOURCE, SPAN_VOLTS, TOP
from hwsim.spice.cells.translinear import SPILT
from hwsim.spice.mapping.drives import Level
from hwsim.spice.mapping.flat import CURRENT, Draw, FlatCircuit
from hwsim.spice.readout import needed_nodes, read_signals

Cause = tuple[str, int] | None  # an element of an index input; None stands for anything else that moves


class _Program(NamedTuple):
    operations: Ints
    wiring: Ints
    constants: Floats
    params: Floats


class Chips:
    """Chips of one design, side by side. Without a `noise_seed` they have no noise.

    What never changes, as the voltages at rest, is computed once, and what follows one index input alone once
    for each of its values. That turns a table's capacitors, which are most of a recogniser, back into a table.
    """

    def __init__(self, net: Netlist, fit: Fit, flat: FlatCircuit, draw: Draw, noise_seed: int | None) -> None:
        self.net, self.fit, self.lanes, self.pins = net, fit, draw.errors.shape[2], draw.pins
        self.schematic = schematic = flat.schematic
        self.loudness = float(noise_seed is not None)
        self.noise = np.random.default_rng([1, noise_seed or 0]).standard_normal(
            kernel.NOISE_SAMPLES + self.lanes
        )
        self.drives = {
            node: (drive, inverted)
            for line, drive in schematic.lines.items()
            for inverted, node in enumerate(line)
        }
        self.feeds = {f"{node}_in": feed for node, feed in schematic.feeds.items()}
        ordered = _in_order(_operations(flat, fit, draw))
        names = [GROUND, *draw.pins, *self.drives, *self.feeds]
        names += [node for operation in ordered for node in (operation.out, *operation.nodes)]
        self.number = {node: i for i, node in enumerate(dict.fromkeys(names))}
        self.volts = np.zeros((len(self.number), self.lanes))
        for node, volts in draw.pins.items():
            self.volts[self.number[node]] = volts
        ordered = self._zeroed(ordered)

        held = [operation.out for operation in ordered if operation.early]
        sources: dict[str, set[Cause]] = defaultdict(set, {node: {None} for node in (*self.feeds, *held)})
        for node, (drive, _) in self.drives.items():
            sources[node] = {(drive.signal, drive.element) if isinstance(drive, Level) else None}
        groups: dict[frozenset[Cause], list[Operation]] = defaultdict(list)
        moving: list[Operation] = []
        for operation in ordered:
            own = {source for node in operation.reads for source in sources[node]}
            if (operation.code in behavior.ACCUMULATING and operation.reads) or operation.out in held:
                own.add(None)  # splitters add to what a collector empties, so they must all run together
            for node in (operation.out, *operation.also_writes):
                sources[node] |= own
            (groups[frozenset(own)] if len(own) < 2 and None not in own else moving).append(operation)

        self._run(self._compile(groups.pop(frozenset(), []), 0.0), np.zeros((1, 0)), [], self.volts)
        seen = {node for operation in moving for node in (*operation.reads, *operation.nodes)}
        seen |= {*needed_nodes(net, schematic, list(net.signals))}
        self.indices = [source for (source,) in groups if source]
        rows = [
            row
            for column, source in enumerate(self.indices)
            for row in self._tabulated(groups[frozenset([source])], source, column, seen)
        ]
        self.driven = [node for node in (*self.drives, *self.feeds) if node in seen]
        early, others = ([op for op in moving if op.early == first] for first in (True, False))
        steps = [*_driving(self.driven, len(self.indices)), *early, *rows, *others]
        self.program = self._compile(steps, self.loudness)

    def _zeroed(self, ordered: Sequence[Operation]) -> list[Operation]:
        """The operations, once their capacitors have taken up the voltages of the chip at rest."""
        rest = self.volts.copy()
        for node, (_, inverted) in self.drives.items():
            rest[self.number[node]] = inverted * self.schematic.process.supply_volts
        rest[[self.number[node] for node in self.feeds]] = 1.0
        resting = [copy(op.out, op.rest, self.lanes) if op.rest else op for op in ordered]
        self._run(self._compile(resting, 0.0), np.zeros((1, 0)), [], rest)

        def zeroed(operation: Operation) -> Operation:
            params, inputs = operation.params.copy(), [self.number[node] for node in operation.nodes[1:]]
            params[0] -= (params[2:] * rest[inputs]).sum(axis=0)
            return replace(operation, params=params)

        return [zeroed(operation) if operation.zeroed else operation for operation in ordered]

    def run(self, batch: Batch, signals: Sequence[str]) -> list[dict[str, Array]]:
        """Each chip's signals."""
        schematic, net, law = self.schematic, self.net, self.fit.translinear
        columns = [batch.inputs[name][:, element] for name, element in self.indices]
        for node in self.driven:
            if node in self.feeds:
                columns.append(self.feeds[node].values(batch))
            else:
                drive, inverted = self.drives[node]
                columns.append((drive.states(batch) != inverted) * schematic.process.supply_volts)
        drives = np.zeros((batch.lengths.sum(), len(columns)))
        drives.T[:] = columns or 0.0
        place = {node: i for i, node in enumerate(needed_nodes(net, schematic, signals))}
        record = self._run(self.program, drives, list(place), self.volts.copy())

        def read(table: Floats, floor: float, top: float) -> dict[str, Array]:
            def volts(nodes: Sequence[str]) -> Floats:
                return table[:, [place[node] for node in nodes]]

            def shares(nodes: Sequence[str]) -> Floats:
                source = RAIL_VOLTS[SOURCE]
                amps = law.share(volts([ONE, *nodes]) - source, 0.0, RAIL_VOLTS[COMMON] - source)
                return amps[:, 1:] / amps[:, :1]

            return read_signals(net, schematic, batch, signals, volts, shares, (floor, top))

        return list(map(read, record, self.pins[FLOOR].tolist(), self.pins[TOP].tolist()))

    def _tabulated(
        self, group: Sequence[Operation], source: tuple[str, int], column: int, seen: set[str]
    ) -> list[Operation]:
        """In place of these operations, a look-up for each of their nodes that anything else sees."""
        lines = [
            (node, np.arange(self.net.signals[drive.signal].levels) == drive.value, inverted)
            for node, (drive, inverted) in self.drives.items()
            if isinstance(drive, Level) and (drive.signal, drive.element) == source
        ]
        drives = (
            np.array([on != inverted for _, on, inverted in lines]).T * self.schematic.process.supply_volts
        )
        program = self._compile([*_driving([node for node, _, _ in lines], 0), *group], 0.0)
        kept = {node: op.noise_volts for op in group for node in (op.out, *op.also_writes) if node in seen}
        tables = self._run(program, np.ascontiguousarray(drives), list(kept), self.volts.copy()).T
        return [
            Operation(behavior.ROW, node, (), (), table, noise, (column, 0))
            for (node, noise), table in zip(kept.items(), tables, strict=True)
        ]

    def _compile(self, steps: Sequence[Operation], loudness: float) -> _Program:
        nodes = np.cumsum([0, *(len(step.nodes) for step in steps)])
        params = np.cumsum([0, *(len(step.params) for step in steps)])
        rows = [step.params for step in steps if len(step.params)]
        heads = np.array([(step.code, self.number[step.out]) for step in steps], np.int64).reshape(-1, 2)
        return _Program(
            np.column_stack([heads, nodes[:-1], nodes[1:], params[:-1], params[1:]]),
            np.array([self.number[node] for step in steps for node in step.nodes], np.int64),
            np.array([(loudness * step.noise_volts, *step.figures) for step in steps]).reshape(-1, 3),
            np.ascontiguousarray(np.vstack([np.zeros((0, self.lanes)), *rows])),
        )

    def _run(self, program: _Program, drives: Floats, recorded: Sequence[str], volts: Floats) -> Floats:
        fit, record = self.fit, np.empty((self.lanes, len(drives), len(recorded)))
        kernel.run(
            *program,
            volts,
            drives,
            np.array([self.number[node] for node in recorded], np.int64),
            (fit.translinear, fit.branch, fit.mirror),
            self.schematic.process.supply_volts,
            self.noise,
            np.zeros(self.lanes),
            record,
        )
        return record


def _operations(flat: FlatCircuit, fit: Fit, draw: Draw) -> list[Operation]:
    """Those of the cells, and of the converters, which share the ladder's references."""
    schematic, lanes = flat.schematic, draw.errors.shape[2]
    found = [Operation(behavior.LINEAR, f"{SPILT}_pull", (), (), np.ones((1, lanes)))]
    gain = (draw.pins[TOP] - draw.pins[FLOOR]) / SPAN_VOLTS
    converter = np.array([draw.pins[FLOOR] - gain * RAIL_VOLTS[FLOOR], gain])
    for node in (node for node, feed in schematic.feeds.items() if feed.scale):
        found.append(Operation(behavior.LINEAR, node, [f"{node}_in"], [f"{node}_in"], converter))
    conditions = draw.pins[CURRENT], draw.pins[COMMON], schematic.process.celsius + 273.15
    for i, (cell, owner) in enumerate(zip(schematic.cells, schematic.owners, strict=True)):
        if cell.out in schematic.sequencer:
            continue  # its lines are taken as exact
        span = slice(*flat.starts[i : i + 2])
        places, copies = {name: k for k, name in enumerate(flat.names[span])}, int(flat.growth[i]) * flat.size
        own = cell.behave(Own(fit, flat.devices[span], places, draw.errors[:, span], copies, *conditions))
        found += (
            own if draw.units is None or owner in draw.units else [replace(op, noise_volts=0) for op in own]
        )
    return found


def _driving(nodes: Sequence[str], first_column: int) -> list[Operation]:
    return [
        Operation(behavior.DRIVE, node, (), (), figures=(first_column + i, 0)) for i, node in enumerate(nodes)
    ]


def _in_order(found: Sequence[Operation]) -> list[Operation]:
    """Each after those that it reads, or rests at."""
    writers = defaultdict(list)
    for operation in found:
        for node in (operation.out, *operation.also_writes):
            writers[node].append(operation)
    graph = {
        operation: [writer for node in (*operation.reads, operation.rest or "") for writer in writers[node]]
        for operation in found
    }
    return list(TopologicalSorter(graph).static_order())
