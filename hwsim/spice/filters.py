"""A Filter in continuous time: transconductors that charge capacitors, as in Lyon and Mead's cochlea.

It has no clock. Its bias currents are set so that one step of the circuit stands for one sample, so it
runs in real time when a step lasts as long as a sample does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from hwsim.netlist import Filter
from hwsim.netlist.wire import Ints
from hwsim.spice.parts import (
    DRAIN,
    GROUND,
    MIRROR,
    PAIR,
    RAIL_VOLTS,
    SUPPLY,
    Capacitor,
    Current,
    Line,
    Mos,
    Parts,
    Size,
)
from hwsim.spice.ranges import HIGH_VOLTS, Scale

if TYPE_CHECKING:
    from hwsim.spice.deck import Timing
    from hwsim.spice.mapping import _Mapper
    from hwsim.spice.schematic import Schematic

SWING_VOLTS = 0.02  # the most that any input can cause at any tap; a pair's tanh is then 3% short of a line
CASCODE_VOLTS = 1.95
WIDE_PAIR = Size("n", 16, 1)  # in weak inversion up to the 13 nA of a 3 kHz section in real time
LEAST_FARADS = 10e-12  # far above the mirrors' own nodes, whose lag raises the Q
# Through a tail in each step, so that inner nodes settle during power-up. A slow section gets a larger capacitor.
LEAST_COULOMBS = 0.15e-12
REST = Line("rest", "running")  # on during power-up, and for an instant between sequences


@dataclass(frozen=True)
class Integrator:
    """d out / dt = (plus − minus) / (`steps` · `step_seconds`), by a differential pair into a capacitor.

          vdd ──┬─────────┐
             stacked mirror
                │         ├───┬─ out ─ rest ─ centre
             cascode   cascode│
         plus ─pair      pair─│─ minus
                └────┬────┘  ─┴─
                    tail     ─┬─

    Offsets add up along a cascade, and the swing is small, so both sides are cascoded. The pair's
    transconductance is the tail over twice `volts_per_nat`. The bench multiplies every current by `bias`.
    """

    out: str
    plus: str
    minus: str
    cascode: str
    steps: float
    volts_per_nat: float
    bias: float
    step_seconds: float = 1.0

    def build(self, parts: Parts) -> None:
        tail, left, right, lower, upper, copy = (f"{self.out}_{role}" for role in "tlrduc")
        volts_per_step = 2 * self.volts_per_nat / self.steps
        farads = max(LEAST_FARADS, LEAST_COULOMBS / volts_per_step)
        parts.add(
            Mos(left, self.plus, tail, WIDE_PAIR),
            Mos(right, self.minus, tail, WIDE_PAIR),
            Mos(lower, self.cascode, left, PAIR),
            Mos(self.out, self.cascode, right, PAIR),
            Mos(lower, lower, upper, MIRROR),
            Mos(self.out, lower, copy, MIRROR),
            Mos(upper, upper, SUPPLY, MIRROR),
            Mos(copy, upper, SUPPLY, MIRROR),
            Current(tail, GROUND, farads * volts_per_step / self.step_seconds / self.bias),
            Capacitor(self.out, GROUND, farads),
        )
        parts.switch(DRAIN, self.out, REST)


def place_filter(mapper: _Mapper, unit: Filter, outs: Sequence[str]) -> None:
    """Each input is attenuated into the pairs' linear range, and each tap is buffered and amplified.

    A second-order section is two integrators in a loop. Their time constants' product sets the
    frequency and their ratio the Q, so it needs no positive feedback, and is stable at any amplitude.
    """
    s, scale = mapper.s, mapper.s.scales[unit.name]
    unit.require(unit.x.period == 1, "in analog it filters all of the time, so its input cannot be slowed")
    small = Scale(RAIL_VOLTS[DRAIN], scale.slope * SWING_VOLTS / (HIGH_VOLTS - scale.zero))
    inputs = mapper.linear(unit.x)

    def integrate(out: str, plus: str, minus: str, steps: float) -> str:
        cascode, process = s.rail(CASCODE_VOLTS), s.process
        return s.place(Integrator(out, plus, minus, cascode, steps, process.volts_per_nat, process.bias))

    for i, (out, radians) in enumerate(zip(outs, unit.radians.tolist(), strict=True)):
        chain, stage = divmod(i, unit.stages)
        if not stage:
            x = mapper.rescaled(*inputs[chain], small)
        tap, q = s.fresh(), 1.0
        if unit.q is not None:
            q = float(unit.q[i])
            x = integrate(s.fresh(), x, tap, 1 / (q * radians))
        x = integrate(tap, x, tap, q / radians)
        mapper.affine([(s.buffer(tap), small)], [1], 0, scale, out)


def set_pace(schematic: Schematic, step_seconds: float) -> None:
    """Set the tail currents, once a step's length is known."""
    schematic.cells[:] = [
        replace(cell, step_seconds=step_seconds) if isinstance(cell, Integrator) else cell
        for cell in schematic.cells
    ]


def rest_sources(schematic: Schematic, lengths: Ints, timing: Timing) -> dict[str, str]:
    """The waveforms of the line that empties the capacitors before each sequence, if anything needs it."""
    if not any(isinstance(cell, Integrator) for cell in schematic.cells):
        return {}
    edge, start = timing.edge_seconds, timing.power_up_seconds
    corners = [(0.0, True), (start, True), (start + edge, False)]
    for end in timing.ends(int(lengths.sum()))[np.cumsum(lengths)[:-1] - 1]:
        corners += [(end, False), (end + edge, True), (end + 2 * edge, True), (end + 3 * edge, False)]

    def waveform(level: bool) -> str:
        points = (f"{time:.9g} {schematic.process.supply_volts * (on == level):g}" for time, on in corners)
        return "PWL(" + "\n+ ".join(points) + ")"

    return {REST.on: waveform(True), REST.off: waveform(False)}
