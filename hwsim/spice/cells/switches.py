"""The cells that steer and hold voltages."""

from dataclasses import dataclass
from typing import NamedTuple

from hwsim.spice.cells.behavior import NOR, SELECT, Operation, Own, copy
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import GROUND, LONG_UM, SUPPLY, ZERO, Band, Capacitor, Line, Mos, Parts, Size

LOGIC_N, LOGIC_P = Size("n", 0.3, 10), Size("p", 0.3, 4)  # weak, because their inputs move slowly


class Choice(NamedTuple):
    node: str
    line: Line


@dataclass(frozen=True)
class Selector(Cell):
    """Transmission gates from the input whose line is on. Its reader must take no steady current."""

    choices: tuple[tuple[str, Line], ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", tuple(Choice(*choice) for choice in self.choices))

    def build(self, parts: Parts) -> None:
        for i, (node, line) in enumerate(self.choices):
            parts.switch(f"pass{i}", node, self.out, line)

    def behave(self, own: Own) -> list[Operation]:
        nodes = [node for source, line in self.choices for node in (source, line.on)]
        return [Operation(SELECT, self.out, nodes, nodes)]


@dataclass(frozen=True)
class Gate(Cell):
    """`rest` while the chip is zeroed, and then `x`: what makes any voltage fit for an adder.

    From one stored voltage to another it is a pulse, which is how an adder gets a constant.
    """

    x: str
    rest: str
    rest_band: Band = Band.ANY
    band: Band = Band.ANY
    clock: Line = ZERO

    def build(self, parts: Parts) -> None:
        parts.switch("drive", self.x, self.out, ~self.clock, self.band)
        parts.switch("rest", self.rest, self.out, self.clock, self.rest_band)

    def behave(self, own: Own) -> list[Operation]:
        return [copy(self.out, self.x, len(own.ones), self.rest)]


@dataclass(frozen=True)
class Hold(Cell):
    """A capacitor that follows `x` while its line is on. If `early`, that is before `x` changes in a step.

    A logic level needs a long switch: with its source at a rail, a short one leaks it away on a hot, fast chip.
    """

    x: str
    write: Line
    farads: float = 0.25e-12
    length_um: float = LONG_UM
    early: bool = False

    def build(self, parts: Parts) -> None:
        parts.switch("write", self.x, self.out, self.write, length_um=self.length_um)
        parts.add(store=Capacitor(self.out, GROUND, self.farads))
        parts.charged.append(self.out)

    def behave(self, own: Own) -> list[Operation]:
        nodes = [self.x, self.write.on]
        return [Operation(SELECT, self.out, nodes, nodes[self.early :], early=self.early)]


@dataclass(frozen=True)
class Nor(Cell):
    """A logic gate, for the lines of an index. With one input, an inverter."""

    inputs: tuple[str, ...]

    def build(self, parts: Parts) -> None:
        stack = [SUPPLY, *(f"{self.out}_stack{i}" for i in range(len(self.inputs) - 1)), self.out]
        for i, (gate, upper, lower) in enumerate(zip(self.inputs, stack, stack[1:], strict=False)):
            parts.add(i, down=Mos(self.out, gate, GROUND, LOGIC_N), up=Mos(lower, gate, upper, LOGIC_P))

    def behave(self, own: Own) -> list[Operation]:
        return [Operation(NOR, self.out, self.inputs, self.inputs)]
