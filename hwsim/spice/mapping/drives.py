"""What comes from outside the chip in each step: clock lines, the lines of an index input, and analog inputs."""

from __future__ import annotations

import math
from dataclasses import dataclass

from hwsim.netlist import Batch
from hwsim.netlist.batch import Array, frame_numbers
from hwsim.netlist.wire import Floats
from hwsim.spice.ranges import Scale

REST_SHARE = 0.45  # of a step, at its start; an adder slews for as long to be zeroed as to give its sum
EDGE = 0.002  # of a step
# Spans of a step, from the start of one edge to that of another. Switches that keep a charge open on an edge
# of their own, and everything else moves on the next.
WHOLE, RESTING = (EDGE, 1 + EDGE), (EDGE, REST_SHARE + EDGE)
ZEROING, UNSAMPLED, SETTLED = (EDGE, REST_SHARE), (0.0, REST_SHARE + EDGE), (0.7, 1.0 - EDGE)
_ROLES = {WHOLE: "step", RESTING: "zero", ZEROING: "early", UNSAMPLED: "unsampled", SETTLED: "settled"}


@dataclass(frozen=True)
class Clock:
    """A line that is on for this `span` of every `period`th step of a sequence, before step `until`."""

    span: tuple[float, float] = RESTING
    period: int = 1
    until: float = math.inf

    @property
    def role(self) -> str:
        every, before = f"_every{self.period}" * (self.period > 1), f"_before{self.until:g}"
        return _ROLES[self.span] + every + before * (self.until < math.inf)

    def states(self, batch: Batch) -> Array:
        """Whether the line comes on, at each step."""
        step = frame_numbers(batch.lengths)
        return (step % self.period == 0) & (step < self.until)


@dataclass(frozen=True)
class Level:
    """A line that is on while an element of an index input has this value."""

    signal: str
    element: int
    value: int

    span, role = WHOLE, "level"

    def states(self, batch: Batch) -> Array:
        return batch.inputs[self.signal][:, self.element] == self.value


@dataclass(frozen=True)
class InputFeed:
    """An element of an input: a voltage on this scale or, with none, a current that is one unit at rest."""

    signal: str
    element: int
    scale: Scale | None

    def values(self, batch: Batch) -> Floats:
        """Volts, or else probabilities, at each step."""
        values = batch.inputs[self.signal][:, self.element]
        return self.scale.volts(values) if self.scale else values
