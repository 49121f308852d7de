"""The cells that are built round one amplifier, and its bias. They serve every kind of signal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    BIAS,
    GROUND,
    MIRROR,
    PAIR,
    RAIL_VOLTS,
    SINK,
    SUPPLY,
    TOP,
    TRANSLINEAR,
    UNIT_AMPS,
    Capacitor,
    Current,
    Mos,
    Parts,
    Size,
)

MILLER_FARADS = 0.5e-12  # with a tail of 2 nA: 10 kHz, and 4 V per ms
STAGE_FARADS = 1e-12  # the load per 4 nA of output stage that keeps the second pole above that
FEEDBACK_FARADS = 0.5e-12
MOST_SUMMING_FARADS = 4e-12
BRANCH_DEVICES = 7  # of an amplifier, for each branch of one input


def _amplifier(
    parts: Parts,
    out: str,
    branches: Sequence[Sequence[str]],
    minus: str,
    pair: Size = PAIR,
    tail: int = 1,
    gain: float = 1.0,
) -> tuple[int, int]:
    """Two stages with Miller compensation. Returns the multiples of a pull-up and of the output sink.

          vdd ──┬───────┬─────────┐
               mirror──mirror  pull-up ◄─ g
                │       ├─ g ─┤├──┼── out
        minus ─pair    pair─ plus │
                └───┬───┘        sink ◄─ bias
                   tail ◄─ bias

    Each branch is a first stage and a pull-up; they share the sink, so the highest branch sets `out`.
    A pull-up runs at the mirror's current density, which leaves no systematic offset. Feedback that
    is divided by `gain` needs less compensation, and would be slow with all of it.
    """
    miller = MILLER_FARADS * tail / math.sqrt(gain)
    stages = math.ceil((parts.loads.get(out, 0.0) + miller * len(branches)) / STAGE_FARADS)
    sink = 2 * stages
    pull_up = 2 * (sink if len(branches) == 1 else min(sink, 16))
    for i, inputs in enumerate(branches):
        common, diode, gate = (f"{out}_{role}{i}" for role in "tdg")
        for k, plus in enumerate(inputs):
            parts.add(i + k, plus=Mos(gate, plus, common, pair))
        parts.add(
            i,
            minus=Mos(diode, minus, common, pair),
            diode=Mos(diode, diode, SUPPLY, MIRROR, tail),
            mirror=Mos(gate, diode, SUPPLY, MIRROR, tail),
            tail=Mos(common, BIAS, GROUND, SINK, tail),
            pull_up=Mos(out, gate, SUPPLY, MIRROR, pull_up),
            miller=Capacitor(gate, out, miller),
        )
    parts.add(sink=Mos(out, BIAS, GROUND, SINK, sink))
    return pull_up, sink


@dataclass(frozen=True)
class Bias(Cell):
    """The gate voltage at which a unit sink carries the unit current. Many drains kick it, so it is stiff."""

    out: str = BIAS

    def build(self, parts: Parts) -> None:
        parts.add(
            source=Current(SUPPLY, self.out, 32 * UNIT_AMPS),
            diode=Mos(self.out, self.out, GROUND, SINK, 32),
            decoupling=Capacitor(self.out, GROUND, 20e-12),
        )


@dataclass(frozen=True)
class Adder(Cell):
    """out = Σ weight · input + offset, by capacitors onto the floating inputs of an amplifier.

        inputs of weight > 0 ─┤├─ p ─ + ╲
                                          ├── out
        inputs of weight < 0 ─┤├─ m ─ − ╱   │
                                  └───┤├────┘

    Capacitors to `top` and to ground give the offset, and make both sides equal, so that the gates' own
    charges cancel. The output is good from 0.2 V to 0.2 V under the supply, and stops at the rails.
    On gate voltages, x + y − one closes a translinear loop, and is the product of two currents.
    """

    terms: tuple[tuple[str, float], ...]
    offset_volts: float = 0.0

    @cached_property
    def capacitors(self) -> list[Capacitor]:
        """The feedback capacitor comes last."""
        top = self.offset_volts / RAIL_VOLTS[TOP]
        ground = 1 - top - sum(weight for _, weight in self.terms)
        weights = [(node, w) for node, w in (*self.terms, (TOP, top), (GROUND, ground)) if abs(w) > 1e-9]
        unit = min(FEEDBACK_FARADS, MOST_SUMMING_FARADS / sum(w for _, w in weights if w > 0))
        return [
            Capacitor(node, f"{self.out}_{'p' if w > 0 else 'm'}", abs(w) * unit)
            for node, w in (*weights, (self.out, -1.0))
        ]

    @cached_property
    def noise_gain(self) -> float:
        """What the amplifier's own offset is multiplied by."""
        capacitors = self.capacitors
        return sum(c.farads for c in capacitors) / 2 / capacitors[-1].farads

    def build(self, parts: Parts) -> None:
        _amplifier(parts, self.out, [[f"{self.out}_p"]], f"{self.out}_m", gain=self.noise_gain)
        for i, capacitor in enumerate(self.capacitors):
            parts.add(i, weight=capacitor)


@dataclass(frozen=True)
class Maximum(Cell):
    """The highest input, from 0.8 V to 3 V: an amplifier per input, with their pull-ups wired together.

    With one input it is a buffer. Only the winner's pull-up conducts, so a copy of each, against a small
    sink, raises that input's flag: a winner-take-all. Up to four inputs that tie all raise theirs.
    """

    inputs: tuple[str, ...]
    flags: tuple[str, ...] = ()

    def build(self, parts: Parts) -> None:
        pull_up, sink = _amplifier(parts, self.out, [[node] for node in self.inputs], self.out)
        for i, flag in enumerate(self.flags):
            parts.add(
                i,
                flag=Mos(flag, f"{self.out}_g{i}", SUPPLY, MIRROR, math.ceil(6 * pull_up / sink)),
                flag_sink=Mos(flag, BIAS, GROUND, SINK),
            )


@dataclass(frozen=True)
class SoftMaximum(Cell):
    """The gate voltage of the sum of the inputs' currents: a buffer with all inputs on one side of its pair.

    The pair is translinear, and its tail is two units, so that it works where a probability of 1 does.
    """

    inputs: tuple[str, ...]

    def build(self, parts: Parts) -> None:
        _amplifier(parts, self.out, [self.inputs], self.out, TRANSLINEAR, tail=2)
