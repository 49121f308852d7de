"""The cells that compute with currents, by a transistor's exponential law."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hwsim.spice.cells import behavior
from hwsim.spice.cells.behavior import Operation, Own
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    COMMON,
    SINK_AMPS,
    SOURCE,
    SUPPLY,
    TOP,
    TRANSLINEAR,
    UNIT_AMPS,
    Mos,
    Parts,
    Resistor,
    Size,
)

BRANCHES_PER_UNIT = 8
BRANCH = Size("n", TRANSLINEAR.width_um / BRANCHES_PER_UNIT, TRANSLINEAR.length_um)
COLLECTING = Size("p", 8, 1.5)  # small, as its node moves with picoamperes; zeroing takes its mismatch away
LOAD_VOLTS = 0.05  # across a load that carries the unit current
DIODE_FARADS = 80e-15  # a diode's gate and junction, with the mirror and the buffer on its node
DUTY = 0.55  # a probability's mean current, in units: 1 at rest, and mostly little in between
SPILT = "spilt"


def _shot_volts(own: Own) -> float:
    return math.sqrt(behavior.ELECTRON_COULOMBS * own.fit.translinear.nat / DIODE_FARADS / own.copies)


@dataclass(frozen=True)
class Diode(Cell):
    """The gate voltage of the current that flows into `out`. It cannot drive a capacitor."""

    def build(self, parts: Parts) -> None:
        parts.add(diode=Mos(self.out, self.out, SOURCE, TRANSLINEAR))
        parts.amps += DUTY * UNIT_AMPS
        parts.starts[self.out] = 1.5

    def behave(self, own: Own) -> list[Operation]:
        given, params = [f"{self.out}_in"], np.array([0 * own.ones, own.shift("diode")])
        return [Operation(behavior.DIODE, self.out, given, given, params, _shot_volts(own), (1, 0))]


class Branch(NamedTuple):
    """So many unit branches draw from `node`, with their gates at the tap `weight`."""

    node: str
    weight: str
    multiple: int


@dataclass(frozen=True)
class Splitter(Cell):
    """Gilbert's current splitter: `multiple` copies of a current, shared out as the gates' voltages say.

        branch  branch  branch
           └──────┼──────┘
                tail ◄─ x

    The shares add up to the whole whatever the transistors do, so no probability is lost or made. A large
    weight has up to eight unit branches, for matching. A small one has one, with a lower gate, so that it
    adds little capacitance to nodes that picoamperes must move.
    """

    x: str
    multiple: int
    branches: tuple[Branch, ...]

    @property
    def width(self) -> float:
        """Of all transistors on its common node, in units. That node's capacitance is in proportion."""
        return self.multiple + sum(branch.multiple for branch in self.branches) / BRANCHES_PER_UNIT

    def build(self, parts: Parts) -> None:
        parts.add(tail=Mos(self.out, self.x, SOURCE, TRANSLINEAR, self.multiple))
        for i, (target, weight, multiple) in enumerate(self.branches):
            parts.add(i, branch=Mos(target, weight, self.out, BRANCH, multiple))
        parts.amps += 2 * DUTY * UNIT_AMPS * self.multiple  # once here, and once in the collectors' mirrors
        parts.starts[self.out] = 1.5

    def behave(self, own: Own) -> list[Operation]:
        out, targets = self.out, [SPILT if node == SUPPLY else node for node, _, _ in self.branches]
        gates, currents = [gate for _, gate, _ in self.branches], [f"{out}_{target}" for target in targets]
        roughs, pulls = ([f"{target}_{role}" for target in targets] for role in ("rough", "pull"))
        params = [self.multiple * own.ones, own.shift("tail")]
        for i, branch in enumerate(self.branches):
            params += [own.volts(f"branch{i}"), own.gain(f"branch{i}") * branch.multiple / BRANCHES_PER_UNIT]
        first, second = [self.x, *_woven(gates, currents, roughs)], _woven(currents, pulls, targets)
        reads, figures = [self.x, *gates], (own.fit.trickle * self.width, 0.0)
        return [
            Operation(behavior.SPLITTER, out, first, reads, np.array(params), 0.0, figures, roughs),
            Operation(behavior.RESHARE, f"{out}_done", second, [out, *pulls], also_writes=targets),
        ]


def _woven(*lists: list[str]) -> list[str]:
    return [node for nodes in zip(*lists, strict=True) for node in nodes]


@dataclass(frozen=True)
class Collector(Cell):
    """The gate voltage of all that splitters draw from `node`, over `multiple`: a mirror into a diode.

    At rest every splitter carries a whole unit, so the collector's current is known: the sum of its weights.
    The adder that follows is zeroed on that, which takes away the mismatch of the mirror and the diode.
    """

    node: str
    multiple: int = 1

    def build(self, parts: Parts) -> None:
        parts.add(
            taking=Mos(self.node, self.node, SUPPLY, COLLECTING, self.multiple),
            giving=Mos(self.out, self.node, SUPPLY, COLLECTING, self.multiple),
            diode=Mos(self.out, self.out, SOURCE, TRANSLINEAR, self.multiple),
        )
        parts.starts |= {self.out: 1.5, self.node: parts.process.supply_volts - 0.7}

    def behave(self, own: Own) -> list[Operation]:
        node, rough, figures = self.node, [f"{self.node}_rough"], (self.multiple, 0)
        mirror = own.gain("giving") / own.gain("taking"), own.volts("taking") - own.volts("giving")
        params, noise = np.array([0 * own.ones, own.shift("diode"), *mirror]), math.sqrt(2) * _shot_volts(own)
        return [
            Operation(behavior.PULL, f"{node}_pull", rough, rough, figures=figures),
            Operation(behavior.DIODE, self.out, [node], [node], params, noise, figures),
        ]


@dataclass(frozen=True)
class Gilbert(Cell):
    """out − `minus` = `swing_volts` · tanh(a / 2nU), times tanh(b / 2nU) if there is an upper pair of inputs `b`.

    Small inputs make it a four-quadrant multiplier. At rest they are 0, so the adder that follows is zeroed
    on the cell's own offset.
    """

    minus: str
    a: tuple[str, str]
    b: tuple[str, str] | None = None

    @property
    def swing_volts(self) -> float:
        """A product's swing is a small part of the tail, and can afford larger loads."""
        return 2 * LOAD_VOLTS * (8 if self.b else 1)

    def build(self, parts: Parts) -> None:
        common, loads = f"{self.out}_tail", (self.minus, self.out)
        drains = (f"{self.out}_upper0", f"{self.out}_upper1") if self.b else loads
        parts.sink("tail", common, round(2 * UNIT_AMPS / SINK_AMPS))
        for side in range(2):
            parts.add(side, load=Resistor(TOP, loads[side], self.swing_volts / (2 * UNIT_AMPS)))
            parts.add(side, lower=Mos(drains[side], self.a[side], common, TRANSLINEAR))
            for other, gate in enumerate(self.b or ()):
                parts.add(f"{side}{other}", upper=Mos(loads[side ^ other], gate, drains[side], TRANSLINEAR))
        parts.starts |= dict.fromkeys(loads, 2.8)

    def behave(self, own: Own) -> list[Operation]:
        fit, inputs = own.fit, (*self.a, *(self.b or ()))
        tail = own.current * fit.tail_gain * np.exp(-own.shift("tail") / fit.translinear.nat)
        params = [tail * self.swing_volts, own.shift("lower0") - own.shift("lower1")]
        params += [own.shift(f"upper{side}0") - own.shift(f"upper{side}1") for side in range(2) if self.b]
        figures = fit.multiplier_volts if self.b else fit.tanh_volts, fit.tail_rise
        nodes = [*inputs, self.minus]
        return [
            Operation(behavior.GILBERT, self.out, nodes, inputs, np.array(params), 0.0, figures, nodes[-1:])
        ]


@dataclass(frozen=True)
class Load(Cell):
    """out = `common` − 0.05 V · the probability whose gate voltage is `x`: a current into a resistor."""

    x: str

    def build(self, parts: Parts) -> None:
        parts.add(
            copy=Mos(self.out, self.x, SOURCE, TRANSLINEAR),
            load=Resistor(COMMON, self.out, LOAD_VOLTS / UNIT_AMPS),
        )
        parts.amps += DUTY * UNIT_AMPS

    def behave(self, own: Own) -> list[Operation]:
        params, nodes = np.array([own.shift("copy"), LOAD_VOLTS / own.gain("load")]), [self.x, COMMON]
        return [Operation(behavior.LOAD, self.out, nodes, nodes, params)]
