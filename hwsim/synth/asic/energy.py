"""Energy and leakage: the library's tables, summed over what the nets did. Also the estimate of a layout."""

from __future__ import annotations

import math

import numpy as np

from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints
from hwsim.synth.asic.functions import difference, variables
from hwsim.synth.asic.library import BUFFER, FANOUT, Cell, Library
from hwsim.synth.asic.netlist import GateNetlist
from hwsim.synth.asic.simulator import Activity

# What the estimate of a layout assumes.
UTILISATION = 0.7  # the share of the core that cells fill
WIRE_PITCHES = 4  # the wire to each pin, in mean distances between neighbouring cells
WIRE_FARADS_PER_UM = 0.2e-15


def switching(netlist: GateNetlist, activity: Activity, slews: Array, wire_farads: float = 0) -> Array:
    """Joules [instances, 2]: those that the clock's pulses cost each instance, and the rest.

    An instance pays for charging its own input pins, with their wires, and for what its tables give.
    """
    library, loads = netlist.library, netlist.loads(wire_farads)
    joules = np.zeros((len(netlist.instances), 2))
    for cell, numbers, nets in netlist.by_cell():
        changes, high = activity.changes[nets], activity.high[nets]
        if cell.clock is not None:
            # Data changes reach the first latch when the clock is low, whenever they come.
            pulses, high[:, cell.clock] = high[:, cell.clock].copy(), 0
            if not cell.stores:  # what counts of an enable is its value at the pulses
                high[:, cell.data] = high[:, -1] / np.maximum(pulses, 1e-30)
        each = _joules_per_change(library, cell, changes, _states(cell, high), slews[nets], loads[nets])
        each[:, : len(cell.inputs)] += (np.array(cell.farads) + wire_farads) * library.volts**2 / 2
        spent, clocks = changes * each, netlist.is_clock[nets]
        joules[numbers] = np.c_[(spent * clocks).sum(axis=1), (spent * ~clocks).sum(axis=1)]
    return joules


def _joules_per_change(
    library: Library, cell: Cell, changes: Ints, states: Array, slews: Array, loads: Array
) -> Array:
    """Inside the cell, for each pin of each instance, as the mean of a rise and a fall.

    An input's tables count by the chance of their states. An output's count by how often each input changes
    in a state that lets it through.
    """
    found, weights = np.zeros(changes.shape), np.zeros(changes.shape)
    outputs = dict(enumerate(cell.outputs.values(), cell.first_output))
    for power in cell.powers:
        pin, source = power.pin, power.source
        mean = sum(library.tables.at(table, slews[:, source], loads[:, pin]) for table in power.tables) / 2
        if pin not in outputs:
            found[:, pin] += mean * (states @ power.when)
            continue
        passes = source == cell.clock if cell.stores else difference(outputs[pin], source)
        # Two inputs may only ever change together, so that no chance is left; then all tables count alike.
        weight = changes[:, source] * (states @ (power.when & passes)) + 1e-12
        found[:, pin] += mean * weight
        weights[:, pin] += weight
    return found / np.where(weights > 0, weights, 1)


def _states(cell: Cell, high: Array) -> Array:
    """The chance of each row of a cell's truth tables, [instances, rows], as if its inputs were independent."""
    found = np.ones((len(high), 1 << cell.first_output))
    for i, values in enumerate(variables(cell.first_output)):
        found *= np.where(values, high[:, i, None], 1 - high[:, i, None])
    return found


def leakage(netlist: GateNetlist, activity: Activity) -> Array:
    """Watts for each instance, by the time that it spends in each state."""
    high, watts = activity.high / (1 + netlist.is_clock), np.zeros(len(netlist.instances))
    for cell, numbers, nets in netlist.by_cell():
        watts[numbers] = _states(cell, high[nets]) @ cell.leakage
    return watts


def wire_farads(netlist: GateNetlist) -> float:
    """The estimate for the wire to each pin."""
    area = sum(each.cell.area for each in netlist.instances)
    return WIRE_PITCHES * math.sqrt(area / UTILISATION / len(netlist.instances)) * WIRE_FARADS_PER_UM


def clock_buffers(netlist: GateNetlist) -> Ints:
    """The estimate for the buffers in each clock net's tree."""
    pins = np.zeros(netlist.net_count, np.int64)
    for cell, _, nets in netlist.by_cell():
        if cell.clock is not None:
            pins += np.bincount(nets[:, cell.clock], minlength=len(pins))
    return np.maximum(0, -(-(pins - FANOUT) // (FANOUT - 1)))


def clock_tree_joules(netlist: GateNetlist, activity: Activity, wire: float) -> float:
    library = netlist.library
    buffer, load = (
        library.logic[BUFFER],
        FANOUT * (library.flip_flop.farads[library.flip_flop.clock or 0] + wire),
    )
    inside = sum(
        library.tables.at(t, library.clock_slew, load) for power in buffer.powers for t in power.tables
    )
    each = (inside + (buffer.farads[0] + wire) * library.volts**2) / 2
    return float(each * (clock_buffers(netlist) @ activity.changes))
