"""The cells that compute with currents, by a transistor's exponential law."""

from dataclasses import dataclass

from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    GROUND,
    MIRROR,
    SOURCE,
    SUPPLY,
    TOP,
    TRANSLINEAR,
    UNIT_AMPS,
    Current,
    Mos,
    Parts,
    Resistor,
)

LOAD_OHMS = 25e6


@dataclass(frozen=True)
class Diode(Cell):
    """The gate voltage of a current: a stored weight, or whatever else flows into `out`.

    It starts high: a diode discharges quickly, but picoamperes would take seconds to charge it.
    """

    share: float = 0.0
    rail: str = SOURCE

    def build(self, parts: Parts) -> None:
        parts.precharged.append(self.out)
        parts.add(diode=Mos(self.out, self.out, self.rail, TRANSLINEAR))
        if self.share:
            parts.add(stored=Current(SUPPLY, self.out, self.share * UNIT_AMPS))


@dataclass(frozen=True)
class Splitter(Cell):
    """Gilbert's current splitter: `multiple` copies of a current, shared out as the gates' currents are.

        branch  branch  branch        each branch: (the node that it draws from, a weight's diode)
           └──────┼──────┘
                tail ◄─ x

    The shares add up to the whole whatever the transistors do, so no probability is lost or made.
    """

    x: str
    multiple: int
    branches: tuple[tuple[str, str], ...]

    def build(self, parts: Parts) -> None:
        parts.precharged.append(self.out)
        parts.add(tail=Mos(self.out, self.x, SOURCE, TRANSLINEAR, self.multiple))
        for i, (target, weight) in enumerate(self.branches):
            parts.add(i, branch=Mos(target, weight, self.out, TRANSLINEAR))


@dataclass(frozen=True)
class Collector(Cell):
    """The gate voltage of all that splitters draw from `node`, plus a stored share: a mirror into a diode."""

    node: str
    share: float = 0.0

    def build(self, parts: Parts) -> None:
        parts.add(
            taking=Mos(self.node, self.node, SUPPLY, MIRROR), giving=Mos(self.out, self.node, SUPPLY, MIRROR)
        )
        Diode(self.out, self.share).build(parts)


@dataclass(frozen=True)
class Gilbert(Cell):
    """out − `minus` = `swing_volts` · tanh(a / 2nU), times tanh(b / 2nU) if there is an upper pair of inputs `b`.

    Small inputs make it a four-quadrant multiplier. The loads are resistors, and equal, so the
    difference has no offset.
    """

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
        parts.add(tail=Current(common, GROUND, 2 * UNIT_AMPS))
        parts.add(load0=Resistor(TOP, loads[0], self.ohms), load1=Resistor(TOP, loads[1], self.ohms))
        for side in range(2):
            parts.add(side, lower=Mos(drains[side], self.a[side], common, TRANSLINEAR))
            for other, gate in enumerate(self.b or ()):
                parts.add(f"{side}{other}", upper=Mos(loads[side ^ other], gate, drains[side], TRANSLINEAR))


@dataclass(frozen=True)
class Load(Cell):
    """out = `rail` − 0.05 V · the probability whose gate voltage is `x`: a current into a resistor."""

    x: str
    rail: str

    swing_volts = UNIT_AMPS * LOAD_OHMS

    def build(self, parts: Parts) -> None:
        parts.add(
            copy=Mos(self.out, self.x, SOURCE, TRANSLINEAR), load=Resistor(self.rail, self.out, LOAD_OHMS)
        )
