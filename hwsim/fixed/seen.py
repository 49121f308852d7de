"""The ranges that signals reach on given data, as against those proven from the netlist."""

from __future__ import annotations

import numpy as np

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.model import IntegerModel
from hwsim.netlist import Batch, Kind
from hwsim.netlist.ranges import Range


def seen_ranges(datapath: Datapath, batch: Batch) -> dict[str, Range]:
    """What each signal held in the integer model, over all of its elements."""
    model = IntegerModel(datapath)
    found: dict[str, Range] = {}
    for piece in datapath.pieces(batch):
        for name, values in model.trace(piece, datapath.signals).values.items():
            finite = values if np.isfinite(values.min()) else values[np.isfinite(values)]
            low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
            now = Range.between(low, high, 1, finite.size < values.size)
            found[name] = found[name].hull(now) if name in found else now
    return found


def longest_safe(datapath: Datapath) -> int | None:
    """The most steps in which no running total can overflow, by the proven ranges; None without totals."""
    held, steps = datapath.bounds[0], []
    for unit in datapath.net.units:
        owner = datapath.owners[unit.name]
        if (
            unit.name == owner
            and f"{owner}/earlier" in datapath.owners
            and unit.signals[0].kind is Kind.TOTAL
        ):
            form = datapath.formats[unit.name]
            terms = [
                held[name]
                for name in unit.wires["x"].sources
                if datapath.owners[datapath.net.drivers[name].name] != owner
            ]
            rise, fall = max(t.high.max() for t in terms), -min(t.low.min() for t in terms)
            for room, move in [(form.high * form.step, rise), (-form.low * form.step, fall)]:
                if move > 0:
                    steps.append(int(room / (move + form.step)) * unit.signals[0].period)
    return min(steps, default=None)
