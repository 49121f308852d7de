"""From a circuit's settled voltages and currents back to the netlist's signals."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hwsim.netlist import Batch, Input, Netlist, Unit
from hwsim.netlist.batch import Array, frame_numbers, kept_rows
from hwsim.netlist.wire import Floats
from hwsim.reference import spec
from hwsim.spice import cells
from hwsim.spice.cells.parts import ONE
from hwsim.spice.mapping.drives import Level
from hwsim.spice.mapping.schematic import Schematic

Meter = Callable[[Sequence[str]], Floats]  # from nodes to their readings, [steps, nodes]


def _plan(net: Netlist, schematic: Schematic, signals: Sequence[str]) -> tuple[list[str], list[Unit]]:
    """The signals to measure, and the units that the host then computes."""
    upstream = net.upstream(signals)
    on_host = [unit for unit in schematic.on_host if unit in upstream]
    wanted = [*signals, *(name for unit in on_host for wire in unit.wires.values() for name in wire.sources)]
    return [name for name in dict.fromkeys(wanted) if not isinstance(net.drivers[name], Input)], on_host


def needed_nodes(net: Netlist, schematic: Schematic, signals: Sequence[str]) -> list[str]:
    """The nodes that `read_signals` will ask its meters about."""
    measured = _plan(net, schematic, signals)[0]
    nodes = [node for name in measured for node in schematic.nodes_of(name)]
    currents = any(name in schematic.nodes and name not in schematic.scales for name in measured)
    return list(dict.fromkeys(nodes + [ONE] * currents))


def read_signals(
    net: Netlist,
    schematic: Schematic,
    batch: Batch,
    signals: Sequence[str],
    volts: Meter,
    shares: Meter,
    ladder: tuple[float, float],
) -> dict[str, Array]:
    """These signals, but for indices that the circuit never forms. `shares` measures probabilities.

    Voltages are read against the two ends of the `ladder`, as a converter on the same references would.
    """
    steps = frame_numbers(batch.lengths)
    measured, on_host = _plan(net, schematic, signals)
    values = dict(batch.inputs)
    for name in measured:
        if name in schematic.flags:
            half = schematic.process.supply_volts / 2
            found = np.stack(
                [(volts(flags) > half).argmax(axis=1) for flags in schematic.flags[name]], axis=1
            )
        elif scale := schematic.scales.get(name):
            scale = scale.between(*ladder)
            found = (volts(schematic.nodes[name]) - scale.zero) / scale.slope
            found[steps[:, None] < schematic.first_possible[name]] = -np.inf
        elif name in schematic.nodes:
            found = np.maximum(shares(schematic.nodes[name]), 0.0)
        else:
            continue
        period = net.signals[name].period
        values[name] = found if period == 1 else found[kept_rows(batch.lengths, 1, period)]
    for unit in on_host:
        values |= spec.apply(net, unit, values, batch.lengths)
    return {name: values[name] for name in signals if name in values}


def left_ideal(schematic: Schematic) -> list[str]:
    """What the circuit does not model, for the reader of a result. The costs are assumed, from typical blocks."""
    levels = sum(isinstance(drive, Level) for drive in schematic.driven.values())
    clocks = len(schematic.driven) - levels
    sections = sum(isinstance(cell, cells.Integrator) for cell in schematic.cells)
    references = "four reference voltages and a current" + " that follow kT/q" * schematic.thermal
    outside = [  # what, how many, and the mm² and µW of each
        (f"the supply, {references}", 1, 0.05, 0.5),
        (f"a sequencer for {clocks} pairs of clock lines", clocks + 10, 0.001, 0.01),
        (f"a decoder for the {levels} lines of index inputs", levels, 0.0001, 0.0005),
        (f"converters for {len(schematic.feeds)} analog inputs", len(schematic.feeds), 0.01, 0.05),
        (f"bias currents for {sections} integrators", sections, 0.001, 0.001),
    ]
    ideal = [f"{what} (about {n * mm2:.2g} mm² and {n * uw:.2g} µW)" for what, n, mm2, uw in outside if n]
    ideal.append("converters for analog outputs (about 0.01 mm² and 0.05 µW each)")
    if on_host := schematic.on_host:
        ideal.append(f"running totals, added on the host ({', '.join(unit.name for unit in on_host)})")
    return [*ideal, "layout (strays go to ground, and areas leave out wiring and spacing)"]
