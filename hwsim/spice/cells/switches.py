"""The cells that steer and hold voltages."""

from dataclasses import dataclass

from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    GROUND,
    LOGIC_N,
    LOGIC_P,
    SUPPLY,
    Capacitor,
    Line,
    Mos,
    Parts,
)

HOLD_FARADS = 10e-12  # the switch then leaves about 0.1 mV: 0.3% of a probability


@dataclass(frozen=True)
class Selector(Cell):
    """Transmission gates from the input whose line is on. Its reader must take no steady current."""

    choices: tuple[tuple[str, Line], ...]

    def build(self, parts: Parts) -> None:
        for i, (node, line) in enumerate(self.choices):
            parts.switch(f"pass{i}", node, self.out, line)


@dataclass(frozen=True)
class Hold(Cell):
    """A capacitor that follows `x` while its line is on. Two make a delay: one is written, one is read.

        x ─┬─ write 0 ─┬─ buffer ─ read 0 ─┬─ delayed
           │           ═                   │
           └─ write 1 ─┬─ buffer ─ read 1 ─┤
                       ═  initial ─ start ─┘

    The logic then has a whole frame to settle. One buffer would do for both, but its gate would carry
    0.2% of each frame into the next, which is half a nat after a jump from the floor.
    """

    x: str
    write: Line

    def build(self, parts: Parts) -> None:
        parts.switch("write", self.x, self.out, self.write)
        parts.add(store=Capacitor(self.out, GROUND, HOLD_FARADS))


@dataclass(frozen=True)
class Nor(Cell):
    """A logic gate, for the lines of an index. With one input, an inverter."""

    inputs: tuple[str, ...]

    def build(self, parts: Parts) -> None:
        stack = [SUPPLY, *(f"{self.out}_s{i}" for i in range(len(self.inputs) - 1)), self.out]
        for i, (gate, upper, lower) in enumerate(zip(self.inputs, stack, stack[1:], strict=False)):
            parts.add(i, down=Mos(self.out, gate, GROUND, LOGIC_N), up=Mos(lower, gate, upper, LOGIC_P))
