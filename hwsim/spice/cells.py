"""The cells: MOS transistors in weak inversion, and capacitors.

A probability is a current, and travels as the gate voltage of the mirror that carries it, so any number
of readers can copy it. That voltage is its logarithm. Scores and signed reals are voltages too, and one
amplifier, one adder and one hold cell therefore serve every kind of signal.

Each cell adds its devices to a `Parts`. Its inner nodes are named after its output.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hwsim.spice.filters import Integrator
from hwsim.spice.parts import (
    BIAS,
    GROUND,
    MIRROR,
    PAIR,
    RAIL_VOLTS,
    SINK,
    SOURCE,
    SUPPLY,
    TOP,
    TRANSLINEAR,
    UNIT_AMPS,
    Capacitor,
    Current,
    Line,
    Mos,
    Parts,
    Resistor,
    Size,
)

MILLER_FARADS = 0.5e-12  # with a tail of 2 nA: 10 kHz, and 4 V per ms
STAGE_FARADS = 1e-12  # the load per 4 nA of output stage that keeps the second pole above that
FEEDBACK_FARADS = 0.5e-12
MOST_SUMMING_FARADS = 4e-12
HOLD_FARADS = 10e-12  # the switch then leaves about 0.1 mV: 0.3% of a probability
LOAD_OHMS = 25e6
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
        parts.add(
            *(Mos(gate, plus, common, pair) for plus in inputs),
            Mos(diode, minus, common, pair),
            Mos(diode, diode, SUPPLY, MIRROR, tail),
            Mos(gate, diode, SUPPLY, MIRROR, tail),
            Mos(common, BIAS, GROUND, SINK, tail),
            Mos(out, gate, SUPPLY, MIRROR, pull_up),
            Capacitor(gate, out, miller),
        )
    parts.add(Mos(out, BIAS, GROUND, SINK, sink))
    return pull_up, sink


@dataclass(frozen=True)
class Bias:
    """The gate voltage at which a unit sink carries the unit current. Many drains kick it, so it is stiff."""

    out: str = BIAS

    def build(self, parts: Parts) -> None:
        parts.add(
            Current(SUPPLY, self.out, 32 * UNIT_AMPS),
            Mos(self.out, self.out, GROUND, SINK, 32),
            Capacitor(self.out, GROUND, 20e-12),
        )


@dataclass(frozen=True)
class Diode:
    """The gate voltage of a current: a stored weight, or whatever else flows into `out`."""

    out: str
    share: float = 0.0
    rail: str = SOURCE

    def build(self, parts: Parts) -> None:
        parts.diode(self.out, self.rail)
        if self.share:
            parts.add(Current(SUPPLY, self.out, self.share * UNIT_AMPS))


@dataclass(frozen=True)
class Adder:
    """out = Σ weight · input + offset, by capacitors onto the floating inputs of an amplifier.

        inputs of weight > 0 ─┤├─ p ─ + ╲
                                          ├── out
        inputs of weight < 0 ─┤├─ m ─ − ╱   │
                                  └───┤├────┘

    Capacitors to `top` and to ground give the offset, and make both sides equal, so that the gates' own
    charges cancel. The output is good from 0.2 V to 0.2 V under the supply, and stops at the rails.
    On gate voltages, x + y − one closes a translinear loop, and is the product of two currents.
    """

    out: str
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
        parts.add(*self.capacitors)


@dataclass(frozen=True)
class Maximum:
    """The highest input, from 0.8 V to 3 V: an amplifier per input, with their pull-ups wired together.

    With one input it is a buffer. Only the winner's pull-up conducts, so a copy of each, against a small
    sink, raises that input's flag: a winner-take-all. Up to four inputs that tie all raise theirs.
    """

    out: str
    inputs: tuple[str, ...]
    flags: tuple[str, ...] = ()

    def build(self, parts: Parts) -> None:
        pull_up, sink = _amplifier(parts, self.out, [[node] for node in self.inputs], self.out)
        for i, flag in enumerate(self.flags):
            parts.add(
                Mos(flag, f"{self.out}_g{i}", SUPPLY, MIRROR, math.ceil(6 * pull_up / sink)),
                Mos(flag, BIAS, GROUND, SINK),
            )


@dataclass(frozen=True)
class SoftMaximum:
    """The gate voltage of the sum of the inputs' currents: a buffer with all inputs on one side of its pair.

    The pair is translinear, and its tail is two units, so that it works where a probability of 1 does.
    """

    out: str
    inputs: tuple[str, ...]

    def build(self, parts: Parts) -> None:
        _amplifier(parts, self.out, [self.inputs], self.out, TRANSLINEAR, tail=2)


@dataclass(frozen=True)
class Splitter:
    """Gilbert's current splitter: `multiple` copies of a current, shared out as the gates' currents are.

        branch  branch  branch        each branch: (the node that it draws from, a weight's diode)
           └──────┼──────┘
                tail ◄─ x

    The shares add up to the whole whatever the transistors do, so no probability is lost or made.
    """

    out: str
    x: str
    multiple: int
    branches: tuple[tuple[str, str], ...]

    def build(self, parts: Parts) -> None:
        parts.precharged.append(self.out)
        parts.add(Mos(self.out, self.x, SOURCE, TRANSLINEAR, self.multiple))
        parts.add(*(Mos(target, weight, self.out, TRANSLINEAR) for target, weight in self.branches))


@dataclass(frozen=True)
class Collector:
    """The gate voltage of all that splitters draw from `node`, plus a stored share: a mirror into a diode."""

    out: str
    node: str
    share: float = 0.0

    def build(self, parts: Parts) -> None:
        parts.add(Mos(self.node, self.node, SUPPLY, MIRROR), Mos(self.out, self.node, SUPPLY, MIRROR))
        Diode(self.out, self.share).build(parts)


@dataclass(frozen=True)
class Selector:
    """Transmission gates from the input whose line is on. Its reader must take no steady current."""

    out: str
    choices: tuple[tuple[str, Line], ...]

    def build(self, parts: Parts) -> None:
        for node, line in self.choices:
            parts.switch(node, self.out, line)


@dataclass(frozen=True)
class Hold:
    """A capacitor that follows `x` while its line is on. Two make a delay: one is written, one is read.

        x ─┬─ write 0 ─┬─ buffer ─ read 0 ─┬─ delayed
           │           ═                   │
           └─ write 1 ─┬─ buffer ─ read 1 ─┤
                       ═  initial ─ start ─┘

    The logic then has a whole frame to settle. One buffer would do for both, but its gate would carry
    0.2% of each frame into the next, which is half a nat after a jump from the floor.
    """

    out: str
    x: str
    write: Line

    def build(self, parts: Parts) -> None:
        parts.switch(self.x, self.out, self.write)
        parts.add(Capacitor(self.out, GROUND, HOLD_FARADS))


@dataclass(frozen=True)
class Nor:
    """A logic gate, for the lines of an index. With one input, an inverter."""

    out: str
    inputs: tuple[str, ...]

    def build(self, parts: Parts) -> None:
        parts.nor(self.out, *self.inputs)


@dataclass(frozen=True)
class Gilbert:
    """out − `minus` = `swing_volts` · tanh(a / 2nU), times tanh(b / 2nU) if there is an upper pair of inputs `b`.

    Small inputs make it a four-quadrant multiplier. The loads are resistors, and equal, so the
    difference has no offset.
    """

    out: str
    minus: str
    a: tuple[str, str]
    b: tuple[str, str] | None = None

    @property
    def ohms(self) -> float:
        """A product's swing is a small part of the tail, and can afford larger loads."""
        return 8 * LOAD_OHMS if self.b else LOAD_OHMS

    @property
    def swing_volts(self) -> float:
        return 2 * UNIT_AMPS * self.ohms

    def build(self, parts: Parts) -> None:
        common, loads = f"{self.out}_t", (self.minus, self.out)
        drains = (f"{self.out}_u0", f"{self.out}_u1") if self.b else loads
        parts.add(Current(common, GROUND, 2 * UNIT_AMPS))
        parts.add(*(Resistor(TOP, node, self.ohms) for node in loads))
        for side in range(2):
            parts.add(Mos(drains[side], self.a[side], common, TRANSLINEAR))
            for other, gate in enumerate(self.b or ()):
                parts.add(Mos(loads[side ^ other], gate, drains[side], TRANSLINEAR))


@dataclass(frozen=True)
class Load:
    """out = `rail` − 0.05 V · the probability whose gate voltage is `x`: a current into a resistor."""

    out: str
    x: str
    rail: str

    swing_volts = UNIT_AMPS * LOAD_OHMS

    def build(self, parts: Parts) -> None:
        parts.add(Mos(self.out, self.x, SOURCE, TRANSLINEAR), Resistor(self.rail, self.out, LOAD_OHMS))


Cell = (
    Bias
    | Diode
    | Adder
    | Maximum
    | SoftMaximum
    | Splitter
    | Collector
    | Selector
    | Hold
    | Nor
    | Gilbert
    | Load
    | Integrator
)
