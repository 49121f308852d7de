"""The integer model: what the RTL must compute, bit for bit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.netlist import Batch, Kind, Trace, gather
from hwsim.netlist.batch import Array, cut_for, frame_numbers, kept_rows, rows_per_sequence, sticky
from hwsim.netlist.wire import Ints

if TYPE_CHECKING:
    from hwsim.fixed.runner import Runner

PIECE_VALUES = 2**20  # of the inputs, that are converted to codes at a time


@dataclass(frozen=True)
class Saturations:
    """How many of a unit's values overflowed, and how many scores stopped at the floor, which is routine."""

    overflows: int = 0
    floored: int = 0

    def __add__(self, other: Saturations) -> Saturations:
        return Saturations(self.overflows + other.overflows, self.floored + other.floored)


@dataclass(frozen=True)
class Codes:
    """A digital run: each signal's codes [rows, size], and the sticky flags in each row of the outputs."""

    values: Mapping[str, Ints]
    overflow: NDArray[np.bool_]
    impossible: NDArray[np.bool_]
    saturations: Mapping[str, Saturations] = field(default_factory=dict)

    def outputs(self, datapath: Datapath, lengths: Ints) -> dict[str, Ints]:
        """Each output's codes, in the one format that it has at the port."""
        found = {}
        for name, wire in datapath.net.outputs.items():
            shifts = [
                datapath.operand(wire).fraction - datapath.formats[source].fraction for source in wire.sources
            ]
            codes = gather(datapath.net, wire, self.values, lengths)
            found[name] = np.where(codes == IMPOSSIBLE, codes, codes << np.array(shifts)[wire.which])
        return found

    def trace(self, datapath: Datapath, batch: Batch) -> Trace:
        """The run on float's scale."""
        values = {name: datapath.decode(name, codes) for name, codes in self.values.items()}
        return Trace(values, self.impossible, _or_clipped(self.overflow, datapath, batch))


def _or_clipped(overflow: NDArray[np.bool_], datapath: Datapath, batch: Batch) -> NDArray[np.bool_]:
    """An input that the host had to clip also counts as an overflow."""
    for clipped in datapath.clipped(batch).values():
        if clipped.any():
            rows = kept_rows(batch.lengths, 1, datapath.net.period)
            overflow = overflow | sticky(clipped, batch.lengths)[rows]
    return overflow


class IntegerModel:
    """Runs a datapath in exact integer arithmetic. If `tailored`, a long run compiles quicker code, for it alone."""

    def __init__(self, datapath: Datapath, tailored: bool = False) -> None:
        self.datapath, self._tailored = datapath, tailored
        self._runners: dict[tuple[tuple[str, ...], bool], Runner] = {}

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals, on float's scale. Besides them, a long input takes no more memory than a short one."""
        net = self.datapath.net
        parts: list[tuple[Array, ...]] = []
        steps = PIECE_VALUES // max(
            1, sum(len(unit.low) for unit in net.inputs if unit.kind is not Kind.INDEX)
        )
        whole = batch.carry is not None or all(unit.kind is Kind.INDEX for unit in net.inputs)
        for piece in [batch] if whole else batch.pieces(steps, cut_for(net)):
            run = self._run(piece, signals, real=True)
            overflow = _or_clipped(run.overflow, self.datapath, piece)
            if piece.start and parts:
                overflow = overflow | parts[-1][1][-1]
            parts.append((run.impossible, overflow, *run.values.values()))
        impossible, overflow, *values = (
            np.concatenate(x) if x[1:] else x[0] for x in zip(*parts, strict=True)
        )
        return Trace(dict(zip(run.values, values, strict=True)), impossible, overflow)

    def codes(self, batch: Batch, signals: Sequence[str]) -> Codes:
        """The named signals, as codes."""
        run = self._run(batch, signals, real=False)
        saturations = {
            name: Saturations(int(count.sum())) for name, count in self.datapath.clipped(batch).items()
        }
        for name, owner in self.datapath.owners.items():
            if name in run.saturations:
                saturations[owner] = saturations.get(owner, Saturations()) + run.saturations[name]
        return replace(run, saturations=saturations)

    def _run(self, batch: Batch, signals: Sequence[str], real: bool) -> Codes:
        """With each lowered unit's own saturations."""
        from hwsim.fixed.runner import Runner

        net, key = self.datapath.net, (tuple(signals), real)
        if key not in self._runners:
            decoded = [name for name in signals if real and net.signals[name].kind is not Kind.INDEX]
            self._runners[key] = Runner(self.datapath, net.units, signals, decoded, self._tailored)
        run = self._runners[key].run(batch, self.datapath.encode(batch))
        rows = rows_per_sequence(batch.lengths, net.period)

        def flag(first_steps: Ints) -> NDArray[np.bool_]:
            first_rows = (first_steps - batch.start) // net.period
            if (first_steps >= batch.start + batch.lengths).all():
                return np.zeros(rows.sum(), bool)
            return frame_numbers(rows) >= first_rows.repeat(rows)

        saturations = {name: Saturations(*counts) for name, counts in run.saturations.items()}
        return Codes(run.values, flag(run.first_overflow), flag(run.first_impossible), saturations)
