"""What both analog back ends start from: a netlist mapped to devices, under stated conditions."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.fixed.stimulus import stimulus
from hwsim.netlist import Input, Netlist
from hwsim.reference import spec
from hwsim.spice.chip import lay_out
from hwsim.spice.deck import Timing
from hwsim.spice.filters import set_pace
from hwsim.spice.mapping import map_netlist
from hwsim.spice.process import ROOM_CELSIUS, load_process
from hwsim.spice.readout import left_ideal

VOLTAGE_STEP_SECONDS = 0.01
CURRENT_STEP_SECONDS = 0.1  # a probability of 0.001 is 2 pA, and needs this long to move its diode


def whole_number(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number, at least {least}")
    return int(value)


class Mapped:
    """A netlist as MOS transistors and capacitors.

    `pdk`, `corner`, `temperature` (°C) and `supply` (V) choose the process and its conditions, and `bias`
    multiplies every current. `seed` draws one chip's mismatch, and `size` multiplies every device. `faults`
    names units in which one transistor is wrongly sized. `frame_seconds` is the time per step. `noise` adds
    the cells' noise. `points` is the least number of ngspice's time points in a step, and `workers` limits
    the runs that go on at once.
    """

    def __init__(
        self,
        net: Netlist,
        *,
        pdk: str | os.PathLike[str] | None = None,
        corner: str | None = None,
        temperature: float = ROOM_CELSIUS,
        supply: float | None = None,
        bias: float = 1.0,
        faults: Sequence[str] = (),
        seed: int | None = None,
        size: int = 1,
        frame_seconds: float | None = None,
        noise: bool = False,
        points: int = 8,
        workers: int | None = None,
    ) -> None:
        if frame_seconds is not None and not 1e-6 <= frame_seconds <= 100:
            raise InputError(f"frame_seconds is {frame_seconds}; it must be from 1e-6 to 100")
        self.net, self.noise = net, noise
        self.seed = None if seed is None else whole_number("seed", seed, 0)
        self.workers = (os.cpu_count() or 1) if workers is None else whole_number("workers", workers)
        self.conditions: dict[str, Any] = {
            "pdk": pdk,
            "corner": corner,
            "temperature": temperature,
            "supply": supply,
            "bias": bias,
        }
        self.schematic = map_netlist(net, load_process(**self.conditions))
        usual = CURRENT_STEP_SECONDS if self.schematic.has_currents else VOLTAGE_STEP_SECONDS
        self.timing = Timing(frame_seconds or usual, whole_number("points", points, 4))
        set_pace(self.schematic, self.timing.step_seconds)
        self.layout = lay_out(self.schematic, whole_number("size", size), list(map(self._weak_spot, faults)))

    def _weak_spot(self, name: str) -> str:
        """The node of a unit's busiest element, where a fault is sure to matter."""
        unit = self.net.drivers.get(name)
        if unit is None or name not in self.schematic.nodes or isinstance(unit, Input):
            raise InputError(f"cannot plant a fault in {name!r}: no such unit has an amplifier")
        values = spec.evaluate(self.net, stimulus(self.net, [32] * 4))[name]
        node = self.schematic.nodes[name][np.maximum(values, -100).mean(axis=0).argmax()]
        return self.schematic.behind.get(node, node)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What is known without a run."""
        return self.stated(mismatch=self.seed is not None, noise=self.noise)

    def stated(self, *, mismatch: bool, noise: bool) -> dict[str, Any]:
        ideal = left_ideal(self.net, self.schematic)
        if absent := ["no mismatch"] * (not mismatch) + ["no noise"] * (not noise):
            ideal.append(f"devices ({', '.join(absent)})")
        return self.layout.facts | {
            "frames_per_second": 1 / (self.timing.step_seconds * self.net.period),
            "process": str(self.schematic.process),
            "ideal": ideal,
        }
