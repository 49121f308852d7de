"""The float64 back end: the meaning that all hardware is checked against."""

from __future__ import annotations

from collections.abc import Sequence

from hwsim.netlist import Batch, Netlist, Trace
from hwsim.reference.spec import evaluate


class Reference:
    """Runs a netlist in float64."""

    def __init__(self, net: Netlist) -> None:
        self.net = net

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals, for every frame."""
        values = evaluate(self.net, batch)
        return Trace({name: values[name] for name in signals})
