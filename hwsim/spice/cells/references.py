"""The cells that make every bias and stored voltage from the chip's few pins."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hwsim.spice.cells.behavior import DIODE, LINEAR, Operation, Own
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    FLOOR,
    GROUND,
    RAIL_VOLTS,
    SINK_AMPS,
    SOURCE,
    SPAN_VOLTS,
    SUPPLY,
    TOP,
    TRANSLINEAR,
    UNIT_AMPS,
    Capacitor,
    Current,
    Mos,
    Parts,
    Resistor,
    Size,
)

LADDER = "ladder"  # names its cell, and is no node
BIAS_SINKS = 128
UNIT_MIRROR = Size("p", 8, 7)
RUNGS = 8192  # of 0.27 mV, or 0.8% of a probability
MOST_LADDER_OHMS = 40e6
LADDER_SECONDS = 0.6e-3  # its time constants together; the slowest is about a tenth of the time of rest


@dataclass(frozen=True)
class Bias(Cell):
    """The gate voltage of every sink, from the chip's one reference current. Many drains kick it, so it is stiff."""

    def build(self, parts: Parts) -> None:
        parts.add(
            reference=Current(SUPPLY, self.out, BIAS_SINKS * SINK_AMPS),
            decoupling=Capacitor(self.out, GROUND, 10e-12),
        )
        parts.sink("diode", self.out, BIAS_SINKS)
        parts.starts[self.out] = 0.5

    def behave(self, own: Own) -> list[Operation]:
        return []  # it sets only how fast the others settle


@dataclass(frozen=True)
class UnitDiode(Cell):
    """The gate voltage of probability 1: cascoded sinks, mirrored into a translinear diode.

    It follows the process and the temperature as every other probability does.
    """

    def build(self, parts: Parts) -> None:
        under, above = f"{self.out}_under", f"{self.out}_above"
        parts.sink("sink", under, round(UNIT_AMPS / SINK_AMPS))
        parts.add(
            cascode=Mos(above, SOURCE, under, TRANSLINEAR),
            taking=Mos(above, above, SUPPLY, UNIT_MIRROR, 4),
            giving=Mos(self.out, above, SUPPLY, UNIT_MIRROR, 4),
            diode=Mos(self.out, self.out, SOURCE, TRANSLINEAR),
        )
        parts.amps += UNIT_AMPS
        parts.starts |= {self.out: 1.5, under: 0.4, above: parts.process.supply_volts - 0.7}

    def behave(self, own: Own) -> list[Operation]:
        nat = own.fit.mirror.nat
        mirror = own.shift("taking", nat) - own.shift("giving", nat)
        share = (
            own.current
            * own.fit.unit_gain
            * np.exp(mirror / nat - own.shift("sink") / own.fit.translinear.nat)
        )
        return [
            Operation(DIODE, self.out, [GROUND], [], np.array([share, own.shift("diode")]), figures=(1, 0))
        ]


class Tap(NamedTuple):
    node: str
    rung: int

    @property
    def volts(self) -> float:
        return RAIL_VOLTS[FLOOR] + SPAN_VOLTS * self.rung / RUNGS


@dataclass(frozen=True)
class Ladder(Cell):
    """One string of equal resistors from `floor` to `top`. A contact at a rung is a stored value.

        floor ─/\\/\\─┬─/\\/\\─┬─ … ─/\\/\\─ top
                   tap    tap

    Every rest, offset, initial value and splitter's weight is a tap, so an error of either pin scales all
    of them alike. No tap gives a steady current. The string has as many ohms as its taps' loads allow.
    """

    taps: tuple[Tap, ...]

    @property
    def ports(self) -> dict[str, str]:
        return {role: node for role, node in super().ports.items() if node != LADDER}

    def build(self, parts: Parts) -> None:
        farads = sum(parts.load(node) * k * (RUNGS - k) / RUNGS**2 for node, k in self.taps)
        ohms = min(MOST_LADDER_OHMS, LADDER_SECONDS / max(farads, 1e-15))
        for i, (low, high) in enumerate(pairwise([Tap(FLOOR, 0), *self.taps, Tap(TOP, RUNGS)])):
            parts.add(i, string=Resistor(high.node, low.node, ohms * (high.rung - low.rung) / RUNGS))
        parts.amps += SPAN_VOLTS / ohms * RAIL_VOLTS[TOP] / parts.process.supply_volts
        parts.starts |= {tap.node: tap.volts for tap in self.taps}

    def behave(self, own: Own) -> list[Operation]:
        ohms = np.cumsum([1 / own.value(f"string{i}") for i in range(len(self.taps) + 1)], axis=0)
        return [
            Operation(LINEAR, tap.node, [FLOOR, TOP], [FLOOR, TOP], np.array([0 * share, 1 - share, share]))
            for tap, share in zip(self.taps, ohms / ohms[-1], strict=False)
        ]
