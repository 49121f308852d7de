"""How much logic a design may have. Describing more takes Amaranth many minutes and gigabytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from hwsim.design import Design, architecture
from hwsim.errors import InputError
from hwsim.fixed.lower import lower
from hwsim.netlist import Netlist, prune
from hwsim.rtl.folded.schedule import NO_TERM, Engine, lanes_of, operands

MOST_OPERATIONS = 100_000  # at a frame per clock
MOST_BUFFERS = 20_000  # of a folded design, which has one from each lane to each lane that reads it


def check_size(lowered: Netlist, fold: bool | int) -> None:
    """Refuse a lowered netlist that is too large for this architecture."""
    if not fold:
        counts = {u.name: max([u.signals[0].size, *map(len, u.wires.values())]) for u in lowered.units}
        if (total := sum(counts.values())) > MOST_OPERATIONS:
            largest = max(counts, key=counts.__getitem__)
            raise InputError(
                f"{lowered.name} needs {total:,} operations at once for a frame per clock, "
                f"{counts[largest]:,} of them in unit {largest!r}, and the limit is {MOST_OPERATIONS:,}; "
                "use --fold, or in Python fold=True"
            )
    elif fold is not True and any(total > MOST_BUFFERS for total in accumulate(_buffers(lowered, fold))):
        raise InputError(
            f"{lowered.name}, {architecture(fold)}, needs more buffers between its lanes than the limit of "
            f"{MOST_BUFFERS:,}; use --fold, or a larger --fold-factor"
        )


def check_design_size(design: Design, outputs: Sequence[str] | None) -> None:
    """The same before formats are chosen, which for a large netlist is itself slow."""
    check_size(lower(prune(design.net, outputs)).net, design.fold)


def _buffers(net: Netlist, cycles: int) -> Iterator[int]:
    """For each lane and each signal in each of its operands, how many lanes it reads that signal from."""
    engines = {unit.name: Engine(unit, lanes_of(unit, cycles), 0) for unit in net.units}
    for engine in engines.values():
        wires = operands(engine.unit)
        for lane in engine.lanes:
            for wire, terms in zip(wires, lane.terms, strict=True):
                read = terms[terms != NO_TERM]
                for which in np.unique(wire.which[read]):
                    source = engines[net.drivers[wire.sources[which]].name]
                    yield len(np.unique(source.lane_of[wire.element[read[wire.which[read] == which]]]))
