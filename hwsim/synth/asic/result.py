"""The figures of a design in standard cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Area:
    """In gate equivalents, each the area of a two-input NAND; and in µm², given a Liberty file."""

    gate_equivalents: float
    square_microns: float | None


@dataclass(frozen=True)
class Speed:
    """From register to register. `critical_path` has each unit that it crosses, and the ns spent there."""

    megahertz: float
    critical_path: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Energy:
    """Simulated on the mapped netlist, without glitches, wires or a clock tree. Joules are for switching alone.

    A frame is one row of output, and `units` shares out its joules; `clock_joules_per_frame` is the part that
    clock pulses cost. The clock runs at `clock_hertz`, just fast enough for `frame_rate`. Of the data's
    `frames_given`, `frames_simulated` ran, and each gave the integer model's answer.
    """

    joules_per_frame: float
    clock_joules_per_frame: float
    units: Mapping[str, float]
    leakage_watts: float
    volts: float
    frame_rate: float
    clock_hertz: float
    frames_per_sequence: float
    frames_simulated: int
    frames_given: int

    @property
    def watts(self) -> float:
        """Switching and leakage, at the frame rate."""
        return self.joules_per_frame * self.frame_rate + self.leakage_watts

    @property
    def joules_per_sequence(self) -> float:
        """Switching and leakage over the data's mean sequence: for a recogniser, one decision."""
        return self.watts * self.frames_per_sequence / self.frame_rate


@dataclass(frozen=True)
class Layout:
    """Estimated, not placed: the design with wires, a clock tree and glitches. Each figure is a total."""

    core_area_um2: float
    clock_buffers: int
    megahertz: float
    joules_per_frame: float | None = None
    watts: float | None = None
    joules_per_sequence: float | None = None


@dataclass(frozen=True)
class Gates:
    """The design as standard cells, before placement, with its memories made of them too.

    `speed` and `layout` need a library with timing tables, and `energy` also needs data.
    `library` is None for the generic cells.
    """

    total: Area
    units: Mapping[str, Area]
    library: str | None = None
    cells: int = 0
    flip_flops: int = 0
    clock_gates: int = 0
    speed: Speed | None = None
    energy: Energy | None = None
    layout: Layout | None = None
    verilog: str = field(default="", repr=False)

    def to_json(self) -> dict[str, Any]:
        """The keys that these figures add to a synthesis's."""
        own = {name: getattr(self, name) for name in ("library", "cells", "flip_flops", "clock_gates")}
        areas = {"total": asdict(self.total), "units": {name: asdict(a) for name, a in self.units.items()}}
        found: dict[str, Any] = {}
        if self.total.square_microns is not None:
            found["area_um2"] = self.total.square_microns
        if self.energy:
            found |= {"joules_per_frame": self.energy.joules_per_frame, "watts": self.energy.watts}
            derived = {"joules_per_sequence": self.energy.joules_per_sequence, "equals_integer_model": True}
            found["energy"] = {"basis": "simulated", **asdict(self.energy), **derived}
        found["gates"] = {"basis": "synthesised", **own, **areas}
        if self.speed:
            path = [{"unit": unit, "ns": ns} for unit, ns in self.speed.critical_path]
            found["timing"] = {
                "basis": "synthesised",
                "megahertz": self.speed.megahertz,
                "critical_path": path,
            }
        if self.layout:
            found["layout"] = {"basis": "estimated", **asdict(self.layout)}
        return found
