"""The float64 back end: the meaning that all hardware is checked against.

`spec` says what each unit means, in plain NumPy. `Reference` computes the same in machine code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hwsim.errors import InputError
from hwsim.netlist import Batch, Netlist, Trace
from hwsim.netlist.filters import expand_filters

if TYPE_CHECKING:
    from hwsim.reference.program import Program


class Reference:
    """Runs a netlist in float64. It compiles once for each set of signals that is asked for."""

    def __init__(self, net: Netlist) -> None:
        self.net = net
        self._programs: dict[tuple[str, ...], Program] = {}

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals, for every frame."""
        from hwsim.reference.program import Program

        if unknown := [name for name in signals if name not in self.net.signals]:
            raise InputError(f"{self.net.name} has no signal {unknown[0]!r}")
        values = {unit.name: batch.inputs[unit.name] for unit in self.net.inputs if unit.name in signals}
        if computed := tuple(sorted(set(signals) - set(values))):
            if computed not in self._programs:
                self._programs[computed] = Program(expand_filters(self.net), computed)
            values |= self._programs[computed].run(batch)
        return Trace({name: values[name] for name in signals})
