"""Static timing from the library's tables of delay and slew, with an ideal clock."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hwsim.netlist.batch import Array
from hwsim.synth.asic.netlist import GateNetlist


@dataclass(frozen=True)
class Delays:
    """`path` has each instance on the slowest path into a flip-flop or a clock gate, and the seconds spent in it.

    `slews` has each net's, as the mean of its two edges, and `drives` the mean delay of the cell that drives it.
    """

    path: list[tuple[int, float]]
    slews: Array
    drives: Array

    @property
    def seconds(self) -> float:
        return sum(seconds for _, seconds in self.path)


def delays(netlist: GateNetlist, wire_farads: float = 0) -> Delays:
    """Inputs change with the clock, which reaches every pin at once. Edge 2n is net n's fall, and 2n + 1 its rise."""
    library, loads = netlist.library, netlist.loads(wire_farads)
    arcs = np.concatenate(
        [
            np.stack(
                np.broadcast_arrays(
                    numbers,
                    2 * nets[:, arc.source] + arc.source_rises,
                    2 * nets[:, arc.pin] + arc.rises,
                    arc.delay,
                    arc.slew,
                )
            )
            for cell, numbers, nets in netlist.by_cell()
            for arc in cell.arcs
            if cell is not library.clock_gate
        ],
        axis=1,
    )
    arcs = arcs[:, np.argsort(netlist.levels[arcs[0]], kind="stable")]
    arrival, slew = np.zeros(2 * netlist.net_count), np.full(2 * netlist.net_count, library.clock_slew)
    slew[arcs[2]] = 0
    before, through = np.full((2, len(arrival)), -1)
    taken = []
    starts = np.flatnonzero(np.diff(netlist.levels[arcs[0]])) + 1
    for instance, source, edge, delay_table, slew_table in np.split(arcs, starts, axis=1):
        conditions = slew[source], loads[edge // 2]
        taken.append(np.maximum(library.tables.at(delay_table, *conditions), 0))
        reached = arrival[source] + taken[-1]
        np.maximum.at(arrival, edge, reached)
        np.maximum.at(slew, edge, library.tables.at(slew_table, *conditions))
        last = reached == arrival[edge]
        before[edge[last]], through[edge[last]] = source[last], instance[last]

    ends = []
    for cell, numbers, nets in netlist.by_cell():
        if cell.clock is not None:
            for rises, table in cell.setups or [(False, None), (True, None)]:
                edges = 2 * nets[:, cell.data] + rises
                setup = 0 if table is None else library.tables.at(table, slew[edges], library.clock_slew)
                worst = (needed := arrival[edges] + setup).argmax()
                ends.append((float(needed[worst]), int(numbers[worst]), int(edges[worst])))
    seconds, number, at = max(ends)
    path = [(number, seconds - float(arrival[at]))]
    while before[at] >= 0:
        path.append((int(through[at]), float(arrival[at] - arrival[before[at]])))
        at = before[at]
    total, count = (np.bincount(arcs[2] // 2, x, netlist.net_count) for x in (np.concatenate(taken), None))
    return Delays(path[::-1], slew.reshape(-1, 2).mean(axis=1), total / np.maximum(count, 1))
