"""How much logic a design may have. Describing more takes Amaranth many minutes and gigabytes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist import Netlist, Unit
from hwsim.netlist.units import Grouped
from hwsim.netlist.wire import Ints
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.folded.jobs import lanes

MOST_OPERATIONS = 100_000  # at a frame per clock
MOST_BUFFERS = 20_000  # of a folded design, which has one from each lane to each lane that reads it


def check_size(lowered: Netlist, architecture: Architecture) -> None:
    """Refuse a lowered netlist that is too large for this architecture."""
    if not architecture.folded:
        counts = {u.name: max([u.signals[0].size, *map(len, u.wires.values())]) for u in lowered.units}
        if (total := sum(counts.values())) > MOST_OPERATIONS:
            largest = max(counts, key=counts.__getitem__)
            raise InputError(
                f"{lowered.name} needs {total:,} operations at once for a frame per clock, "
                f"{counts[largest]:,} of them in unit {largest!r}, and the limit is {MOST_OPERATIONS:,}; "
                "use --fold, or in Python fold=True"
            )
    elif architecture.clocks < math.inf and any(
        n > MOST_BUFFERS for n in accumulate(_buffers(lowered, architecture))
    ):
        raise InputError(
            f"{lowered.name}, {architecture}, needs more buffers between its lanes than the limit of "
            f"{MOST_BUFFERS:,}; use --fold, or a larger --fold-factor"
        )


def _buffers(net: Netlist, architecture: Architecture) -> Iterator[int]:
    """For each wire, about how many pairs of lanes it joins. Formats are not yet chosen, so each term is a step."""
    lane_of = {unit: _lane_of(unit, architecture) for unit in net.units}
    for unit, own in lane_of.items():
        for wire in unit.wires.values():
            readers = own[unit.group_of] if isinstance(unit, Grouped) else np.resize(own, len(wire))
            for which, name in enumerate(wire.sources):
                mine = wire.which == which
                yield len(
                    np.unique(lane_of[net.drivers[name]][wire.element[mine]] * len(own) + readers[mine])
                )


def _lane_of(unit: Unit, architecture: Architecture) -> Ints:
    steps = (
        np.maximum(unit.groups, 1) if isinstance(unit, Grouped) else np.ones(unit.signals[0].size, np.int64)
    )
    sizes = [lane.stop - lane.start for lane in lanes(steps, architecture.clocks)]
    return np.repeat(np.arange(len(sizes)), sizes)
