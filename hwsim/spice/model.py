"""What both analog back ends start from: a netlist mapped to devices, under stated conditions."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.fixed.stimulus import stimulus
from hwsim.netlist import Batch, Input, Netlist, Trace
from hwsim.netlist.batch import Array, kept_rows, sticky
from hwsim.reference import spec
from hwsim.spice.mapping import map_netlist
from hwsim.spice.mapping.flat import flatten
from hwsim.spice.ngspice.deck import StepTiming
from hwsim.spice.options import DEFAULTS, AnalogOptions
from hwsim.spice.process import load_process
from hwsim.spice.readout import left_ideal


class AnalogModel:
    """A netlist as MOS transistors and capacitors. Keywords, such as `pdk`, change those of `options`."""

    def __init__(self, net: Netlist, options: AnalogOptions = DEFAULTS, **changes: Any) -> None:
        self.net = net
        self.options = options = options.changed(**changes)
        self.schematic = map_netlist(net, load_process(options), options.frame_seconds)
        self.timing = StepTiming.of(self.schematic.step_seconds, options)
        if unknown := set(options.grow) - set(self.schematic.owners):
            raise InputError(f"cannot grow {min(unknown)!r}: no such unit has cells")
        self.flat = flatten(
            self.schematic, options.size, options.grow, list(map(self._weak_spot, options.faults))
        )

    def _weak_spot(self, name: str) -> str:
        """The node of a unit's busiest element, where a fault is sure to matter."""
        unit = self.net.drivers.get(name)
        if unit is None or name not in self.schematic.nodes or isinstance(unit, Input):
            raise InputError(f"cannot plant a fault in {name!r}: no such unit has an amplifier")
        values = spec.evaluate(self.net, stimulus(self.net, [32] * 4))[name]
        return self.schematic.nodes[name][np.maximum(values, -100).mean(axis=0).argmax()]

    def _clipped(self, batch: Batch) -> dict[str, Array]:
        """For each analog input, the values that its voltage could not hold. A score at the floor is routine."""
        events = {}
        for unit in self.net.inputs:
            if scale := self.schematic.scales.get(unit.name):
                values = batch.inputs[unit.name]
                lost = scale.zero + scale.slope * values - scale.volts(values)
                events[unit.name] = (lost if unit.kind.is_log else abs(lost)) > 0
        return {name: clipped for name, clipped in events.items() if clipped.any()}

    def _traced(self, batch: Batch, values: Mapping[str, Array], facts: Mapping[str, Any]) -> Trace:
        """With the sticky flag, and the count, of inputs that were clipped."""
        if not (clipped := self._clipped(batch)):
            return Trace(values, facts=facts)
        flag = sticky(np.hstack(list(clipped.values())).sum(axis=1) > 0, batch.lengths)
        counts = {name: int(events.sum()) for name, events in clipped.items()}
        return Trace(values, None, flag[kept_rows(batch.lengths, 1, self.net.period)], facts, counts)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What is known without a run."""
        return self.stated(mismatch=self.options.seed is not None, noise=self.options.noise)

    def stated(self, *, mismatch: bool, noise: bool) -> dict[str, Any]:
        ideal = left_ideal(self.schematic)
        if absent := ["no mismatch"] * (not mismatch) + ["no noise"] * (not noise):
            ideal.append(f"devices ({', '.join(absent)})")
        return self.flat.facts | {
            "frames_per_second": 1 / (self.timing.step_seconds * self.net.period),
            "process": str(self.schematic.process),
            "ideal": ideal,
        }
