"""The float64 back end: the meaning that all hardware is checked against.

`spec` says what each unit means, in plain NumPy. `Reference` computes the same in machine code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist import Batch, Netlist, Trace
from hwsim.netlist.batch import Array, rows_per_sequence
from hwsim.netlist.filters import expand_filters

if TYPE_CHECKING:
    from hwsim.reference.program import Program

PROBE_STEPS = 2000  # of a long sequence, that show whether it is worth trying in probabilities


class Reference:
    """Runs a netlist in float64. It compiles once for each set of signals that is asked for."""

    def __init__(self, net: Netlist) -> None:
        self.net = net
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals, for every frame."""
        if unknown := [name for name in signals if name not in self.net.signals]:
            raise InputError(f"{self.net.name} has no signal {unknown[0]!r}")
        values = {unit.name: batch.inputs[unit.name] for unit in self.net.inputs if unit.name in signals}
        if computed := tuple(sorted(set(signals) - set(values))):
            if computed not in self._compiled:
                self._compiled[computed] = _Compiled(expand_filters(self.net), computed)
            values |= self._compiled[computed].run(batch)
        return Trace({name: values[name] for name in signals})


class _Compiled:
    """Some signals: by way of probabilities in the sequences where that loses nothing, and otherwise as written."""

    def __init__(self, net: Netlist, signals: Sequence[str]) -> None:
        from hwsim.reference.linear import in_probabilities

        self.net, self.signals, self.linear = net, signals, in_probabilities(net, signals)

    @cached_property
    def _as_written(self) -> Program:
        from hwsim.reference.program import Program

        return Program(self.net, self.signals)

    @cached_property
    def _rewritten(self) -> Program:
        from hwsim.reference.program import Program

        assert self.linear
        return Program(self.linear.net, [*self.signals, self.linear.watch])

    def run(self, batch: Batch) -> dict[str, Array]:
        if not self.linear or batch.carry is not None or self._fails_early(batch):
            return self._as_written.run(batch)
        values, failed = self._attempt(batch)
        if failed.any():
            for name, again in self._as_written.run(batch.chosen(failed.repeat(batch.lengths))).items():
                values[name][
                    failed.repeat(rows_per_sequence(batch.lengths, self.net.signals[name].period))
                ] = again
        return values

    def _fails_early(self, batch: Batch) -> bool:
        if batch.lengths.mean() < 2 * PROBE_STEPS:
            return False
        return bool(self._attempt(next(batch.pieces(PROBE_STEPS, 1)))[1].any())

    def _attempt(self, batch: Batch) -> tuple[dict[str, Array], Array]:
        """The signals, and the sequences in which they may be wrong."""
        assert self.linear
        values, watch = self._rewritten.run(replace(batch, carry=None, unfinished=False)), self.linear.watch
        rows = rows_per_sequence(batch.lengths, self.linear.net.signals[watch].period)
        return values, np.minimum.reduceat(
            values.pop(watch)[:, 0], np.cumsum(rows) - rows
        ) < self.linear.floor
