"""Verdict 1: the RTL against the integer model, in every bit of every frame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hwsim.crosscheck.verdicts import Divergence, Exactness
from hwsim.fixed import Codes, Datapath
from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.netlist import Batch
from hwsim.netlist.batch import Array, locate, rows_per_sequence

if TYPE_CHECKING:
    from hwsim.rtl.model import RtlModel, RtlRun

PORT = "output port"


@dataclass(frozen=True)
class _Pair:
    unit: str
    signal: str
    period: int
    expected: Array
    found: Array


def exactness(
    rtl: RtlModel, run: RtlRun, model: Codes, piece: Batch, before: Exactness | None
) -> tuple[Exactness, Divergence | None]:
    """Add one piece of the data to the count. The earliest difference, in the earliest unit, is where the fault is."""
    compared, different = (before.compared, before.different) if before else (0, 0)
    earliest, lengths = [], piece.lengths
    for order, pair in enumerate(_pairs(rtl.datapath, model, run, piece)):
        wrong = pair.expected != pair.found
        compared, different = compared + wrong.size, different + int(np.count_nonzero(wrong))
        if wrong.any():
            row, element = divmod(int(wrong.argmax()), wrong.shape[1])
            sequence, frame = locate(rows_per_sequence(lengths, pair.period), row)
            step = min((frame + 1) * pair.period, lengths[sequence])
            earliest.append((sequence, step, order, frame, row, element, pair))
    if not earliest:
        return Exactness(compared, different), None
    sequence, step, _, frame, row, element, pair = min(earliest)
    step += piece.start - 1
    cycle = rtl.cycle(None, step) if pair.unit == PORT else rtl.cycle(pair.signal, step, element)
    found, expected = (
        "-inf" if x[row, element] == IMPOSSIBLE else int(x[row, element]) for x in (pair.found, pair.expected)
    )
    detail = f"{pair.signal}[{element}] has the code {found} in RTL, and {expected} in the integer model"
    place = piece.first + sequence, piece.start // pair.period + frame, cycle
    return Exactness(compared, different), Divergence("rtl", "exact", pair.unit, pair.signal, *place, detail)


def _pairs(datapath: Datapath, model: Codes, run: RtlRun, piece: Batch) -> Iterator[_Pair]:
    net, lengths = datapath.net, piece.lengths
    for name in datapath.signals:
        owner = datapath.owners[net.drivers[name].name]
        yield _Pair(owner, name, net.signals[name].period, model.values[name], run.inside.values[name])
    for name, codes in model.outputs(datapath, lengths).items():
        yield _Pair(PORT, name, net.period, codes, run.outputs[name])
    rows = rows_per_sequence(lengths, net.period)
    last = np.isin(np.arange(rows.sum()) + 1, np.cumsum(rows)) & (not piece.unfinished)
    for name, expected, found in [
        ("overflow", model.overflow, run.inside.overflow),
        ("impossible", model.impossible, run.inside.impossible),
        ("tlast", last, run.last),
    ]:
        yield _Pair(PORT, name, net.period, expected[:, None], found[:, None])
