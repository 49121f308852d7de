"""A seeded stress stimulus that needs no data, only a netlist's inputs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hwsim.netlist import Batch, Filter, Kind, Netlist, bind
from hwsim.netlist.batch import Array


def stimulus(net: Netlist, frames: Sequence[int], seed: int = 0) -> Batch:
    """Sequences of these lengths, in rows of the outputs.

    Long runs of one value make a network sure of itself, and the jumps between them surprise it; that
    is where too few bits show. Sequences differ in how long their runs are, and how far they swing.
    """
    # NumPy promises never to change this generator's output, so neither will a design's formats.
    random = np.random.RandomState(seed)
    lengths = np.array(frames) * net.period
    # Filters take sound, whose level spans decades, and their rounding shows most when it is faint.
    swings = [1.0, 0.25, 0.06] + [0.004, 0.001] * any(isinstance(unit, Filter) for unit in net.units)
    data: dict[str, Array] = {"X": np.zeros(lengths.sum())}
    for unit in {(unit.source, unit.column): unit for unit in net.inputs}.values():
        sequences = []
        for number, length in enumerate(lengths):
            held = np.cumsum(random.random_sample(length) < (1.0, 0.3, 0.1, 0.03)[number % 4])
            drawn = random.random_sample((length + 1, len(unit.low)))[held]
            if unit.kind is Kind.INDEX:
                sequences.append(np.floor(drawn * unit.levels))
            else:
                swing = swings[number % len(swings)]
                sequences.append(unit.low + (unit.high - unit.low) * (0.5 + swing * (drawn - 0.5)))
        values = np.concatenate(sequences)
        if unit.column is not None:
            width = max((u.column or 0) + len(u.low) for u in net.inputs if u.source == unit.source)
            earlier = np.reshape(data.get(unit.source, values), (len(values), -1))
            values = np.where(np.arange(width) == unit.column, values, earlier)
        data[unit.source] = values
    return bind(net, data, lengths)
