"""A Filter in continuous time: transconductors that charge capacitors, as in Lyon and Mead's cochlea.

It has no clock. Its bias currents are set so that one step of the circuit stands for one sample, so it
runs in real time when a step lasts as long as a sample does.
"""

from dataclasses import dataclass

from hwsim.errors import InputError
from hwsim.spice.cells.behavior import Operation, Own
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    COMMON,
    GROUND,
    SHORT_UM,
    SUPPLY,
    Capacitor,
    Current,
    Line,
    Mos,
    Parts,
    Resistor,
    Size,
)

WIDE_PAIR = Size("n", 16, 1)  # in weak inversion up to the 13 nA of a 3 kHz section in real time
CASCODE, MIRROR = Size("n", 8, 2), Size("p", 2, 4)
DIVIDER_OHMS = 50e6
LEAST_FARADS = 10e-12  # far above the mirrors' own nodes, whose lag raises the Q
# Through a tail in each step, so that inner nodes settle during power-up. A slow section gets a larger capacitor.
LEAST_COULOMBS = 0.15e-12
REST = Line("rest", "running")  # on during power-up, and for an instant between sequences


@dataclass(frozen=True)
class Integrator(Cell):
    """A differential pair into a capacitor: `out` moves by `volts_per_step` in a step, times the pair's tanh.

          vdd ──┬─────────┐
             stacked mirror
                │         ├───┬─ out ─ rest ─ common
             cascode   cascode│
         plus ─pair      pair─│─ minus
                └────┬────┘  ─┴─
                    tail     ─┬─

    Offsets add up along a cascade, and the swing is small, so both sides are cascoded. A step lasts
    `step_seconds` at the usual bias.
    """

    plus: str
    minus: str
    cascode: str
    volts_per_step: float
    step_seconds: float

    def build(self, parts: Parts) -> None:
        tail, left, right, lower, upper, copy = (
            f"{self.out}_{role}" for role in ("tail", "left", "right", "lower", "upper", "copy")
        )
        farads = max(LEAST_FARADS, LEAST_COULOMBS / self.volts_per_step)
        parts.add(
            plus=Mos(left, self.plus, tail, WIDE_PAIR),
            minus=Mos(right, self.minus, tail, WIDE_PAIR),
            left=Mos(lower, self.cascode, left, CASCODE),
            right=Mos(self.out, self.cascode, right, CASCODE),
            lower_diode=Mos(lower, lower, upper, MIRROR),
            lower=Mos(self.out, lower, copy, MIRROR),
            diode=Mos(upper, upper, SUPPLY, MIRROR),
            mirror=Mos(copy, upper, SUPPLY, MIRROR),
            tail=Current(tail, GROUND, farads * self.volts_per_step / self.step_seconds),
            store=Capacitor(GROUND, self.out, farads),  # its bottom plate is the grounded one
        )
        parts.switch("rest", COMMON, self.out, REST, length_um=SHORT_UM)
        parts.amps += farads * self.volts_per_step / self.step_seconds

    def behave(self, own: Own) -> list[Operation]:
        raise InputError("a Filter never settles, so the back end behavioral cannot run it; use spice")


@dataclass(frozen=True)
class Divider(Cell):
    """`share` of the way from `common` to `x`, all of the time: a Filter's input, within its pairs' linear range."""

    x: str
    share: float

    def build(self, parts: Parts) -> None:
        parts.add(
            upper=Resistor(self.x, self.out, DIVIDER_OHMS * (1 - self.share)),
            lower=Resistor(self.out, COMMON, DIVIDER_OHMS * self.share),
        )
        parts.drawn[self.x] += 12e-12  # an amplifier that is sized for this load can give the current

    def behave(self, own: Own) -> list[Operation]:
        return []  # only an Integrator reads it
