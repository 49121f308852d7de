"""How much logic a design may have. Describing more takes Amaranth many minutes and gigabytes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice

from hwsim.errors import InputError
from hwsim.netlist import Netlist
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.folded.schedule import Engine, by_signal, lanes_of, operands, reads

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
    elif architecture.clocks < math.inf and any(islice(_buffers(lowered, architecture), MOST_BUFFERS, None)):
        raise InputError(
            f"{lowered.name}, {architecture}, needs more buffers between its lanes than the limit of "
            f"{MOST_BUFFERS:,}; use --fold, or a larger --fold-factor"
        )


def _buffers(net: Netlist, architecture: Architecture) -> Iterator[object]:
    """One item for each buffer."""
    engines = [Engine(unit, lanes_of(unit, architecture), 0) for unit in net.units]
    producers = by_signal(engines)
    for engine in engines:
        wires = operands(engine.unit)
        for lane in engine.lanes:
            for wire, terms in zip(wires, lane.terms, strict=True):
                yield from reads(wire, terms, producers)
