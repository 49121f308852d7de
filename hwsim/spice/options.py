"""The options that the analog back ends, sweeps and Monte Carlo share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

from hwsim.errors import InputError
from hwsim.options import refuse_unknown

ROOM_CELSIUS = 27.0
SUPPLY_VOLTS = 2.7, 5.5  # the least and the most on which the cells work


def check_whole(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number, at least {least}")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {value:,}; it may be up to {most:,}")


def check_within(name: str, value: Any, least: float, most: float, unit: str) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{name} is {value!r} {unit}; it must be from {least:g} to {most:g}")


@dataclass(frozen=True)
class AnalogOptions:
    """Which chip is simulated, under what conditions, and how. A value out of range is an `InputError`.

    `pdk`, `corner`, `temperature` (°C) and `supply` (V) choose the process and its conditions, and `bias`
    multiplies every current. `seed` draws one chip: its mismatch, strays, starting charge and reference errors.
    `size` multiplies every device, and `grow` those of some units, as in `{"joint": 2}`. `faults`
    names units in which one device is wrongly sized. `frame_seconds` is the time per step. `noise` adds
    the cells' noise. `points` is the least number of ngspice's time points in a step, and `workers` limits
    the runs that go on at once. In ngspice only, `cells` is a SPICE file whose subcircuits stand in for cells,
    `leak_siemens` lies across every capacitor, and `back_to_back` runs all sequences in one transient, with no
    fresh start.
    """

    pdk: str | os.PathLike[str] | None = None
    corner: str | None = None
    temperature: float = ROOM_CELSIUS
    supply: float | None = None
    bias: float = 1.0
    faults: Sequence[str] = ()
    seed: int | None = None
    size: int = 1
    frame_seconds: float | None = None
    noise: bool = False
    points: int | None = None
    workers: int | None = None
    cells: str | os.PathLike[str] | None = None
    leak_siemens: float = 0.0
    back_to_back: bool = False
    grow: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.pdk, str | os.PathLike | None):
            raise InputError(f"pdk is {self.pdk!r}; it must be the path of a folder or a process file")
        if not isinstance(self.cells, str | os.PathLike | None):
            raise InputError(f"cells is {self.cells!r}; it must be the path of a SPICE file")
        check_within("leak_siemens", self.leak_siemens, 0, 1e-6, "S")
        check_within("temperature", self.temperature, -55, 150, "°C")
        check_within("bias", self.bias, 0.01, 100, "times the usual")
        check_whole("size", self.size)
        if not isinstance(self.grow, Mapping):
            raise InputError(f"grow is {self.grow!r}; it must give units their copies, as in {{'joint': 2}}")
        for name, copies in self.grow.items():
            check_whole(f"the growth of {name!r}", copies)
        if self.points is not None:
            check_whole("points", self.points, 4)
        if self.supply is not None:
            check_within("supply", self.supply, *SUPPLY_VOLTS, "V")
        if self.frame_seconds is not None:
            check_within("frame_seconds", self.frame_seconds, 1e-6, 100, "s")
        if self.seed is not None:
            check_whole("seed", self.seed, 0)
        if self.workers is not None:
            check_whole("workers", self.workers)
        faults = [self.faults] if isinstance(self.faults, str) else self.faults
        object.__setattr__(self, "faults", tuple(faults))

    def changed(self, **changes: Any) -> AnalogOptions:
        """A copy with these options. One that is None stays as it is, and an unknown one is an `InputError`."""
        refuse_unknown(changes, vars(self), "an analog back end")
        return replace(self, **{name: value for name, value in changes.items() if value is not None})


DEFAULTS = AnalogOptions()
