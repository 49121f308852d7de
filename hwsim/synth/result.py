"""The figures that synthesis gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass
from typing import Any

from hwsim.synth.asic.result import Gates
from hwsim.synth.parts import Part


@dataclass(frozen=True)
class Resources:
    """`cells` are the logic cells that the LUTs, carries and flip-flops fill between them."""

    luts: int = 0
    flip_flops: int = 0
    rams: int = 0
    dsps: int = 0
    cells: int = 0

    def __add__(self, other: Resources) -> Resources:
        return Resources(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Routing:
    """Timing from register to register. `critical_path` has each unit that it crosses, and the ns spent there."""

    megahertz: float
    critical_path: tuple[tuple[str, float], ...]
    cells: int


@dataclass(frozen=True)
class Synthesis:
    """`total` is for the flattened design. `units` has each mapped on its own, so it need not add up to that.

    `routing` is None unless it was asked for and the design fits. For the target `asic` there is no
    `part`, and only `gates` has figures.
    """

    part: Part | None
    total: Resources
    units: Mapping[str, Resources]
    clocks_per_frame: int
    routing: Routing | None = None
    gates: Gates | None = None
    basis: str = "synthesised"  # or "estimated", where tuning had no need of Yosys

    @property
    def needs(self) -> dict[str, tuple[int, int]]:
        """Each resource: how many are needed, and how many the part has."""
        if self.part is None:
            return {}
        return {
            "logic cells": (self.routing.cells if self.routing else self.total.cells, self.part.cells),
            "flip-flops": (self.total.flip_flops, self.part.cells),
            "RAM blocks": (self.total.rams, self.part.rams),
            "DSPs": (self.total.dsps, self.part.dsps),
        }

    @property
    def excess(self) -> dict[str, tuple[int, int]]:
        """The `needs` that the part cannot meet."""
        return {name: pair for name, pair in self.needs.items() if pair[0] > pair[1]}

    @property
    def fits(self) -> bool:
        return not self.excess

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "target": self.part.name if self.part else "asic",
            "clocks_per_frame": self.clocks_per_frame,
        }
        if self.part:
            found["fpga"] = {
                "basis": self.basis,
                "script": self.part.command,
                "fits": self.fits,
                "available": {"cells": self.part.cells, "rams": self.part.rams, "dsps": self.part.dsps},
                "total": asdict(self.total),
                "units": {name: asdict(used) for name, used in self.units.items()},
            }
        if self.routing:
            found["routing"] = {
                "basis": "routed",
                "megahertz": self.routing.megahertz,
                "cells": self.routing.cells,
                "critical_path": [{"unit": unit, "ns": ns} for unit, ns in self.routing.critical_path],
            }
        if self.gates:
            found |= self.gates.to_json()
        return found
