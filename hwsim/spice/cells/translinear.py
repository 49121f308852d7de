"""The cells that compute with currents, by a transistor's exponential law."""

from dataclasses import dataclass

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
class Diode:
    """The gate voltage of a current: a stored weight, or whatever else flows into `out`.

    It starts high: a diode discharges quickly, but picoamperes would take seconds to charge it.
    """

    out: str
    share: float = 0.0
    rail: str = SOURCE

    def build(self, parts: Parts) -> None:
        parts.precharged.append(self.out)
        parts.add(Mos(self.out, self.out, self.rail, TRANSLINEAR))
        if self.share:
            parts.add(Current(SUPPLY, self.out, self.share * UNIT_AMPS))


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
