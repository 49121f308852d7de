"""The symbols of a schematic: their pins, their strokes and the room that they take, on a grid with y upward."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from hwsim.spice.cells.parts import GROUND, SUPPLY

Point = tuple[int, int]
Stroke = list[tuple[float, float]]
LEFT, RIGHT, UP, DOWN = (-1, 0), (1, 0), (0, 1), (0, -1)
POSES = LEFT, RIGHT, UP, DOWN  # where a symbol's first pin points
LETTER = 0.33  # the width of one, in steps of the grid


class Pin(NamedTuple):
    net: str
    at: Point
    toward: Point

    @property
    def exit(self) -> Point:
        return self.at[0] + self.toward[0], self.at[1] + self.toward[1]


class Text(NamedTuple):
    """`side` is where the text lies from its anchor."""

    words: str
    x: float
    y: float
    side: Point

    def points(self) -> Iterator[Point]:
        """Those of the grid that it covers."""
        width = LETTER * max(map(len, self.words.split("\n")))
        left = self.x + width * (self.side[0] - 1) / 2
        y = round(self.y + 0.35 * self.side[1])
        return ((x, y) for x in range(math.ceil(left - 0.6), math.floor(left + width + 0.6) + 1))


def label(pin: Pin) -> Text:
    """A net's name, in place of a wire to this pin."""
    gap = 0.4 if pin.toward[1] else 0.2
    x, y = (at + gap * toward for at, toward in zip(pin.at, pin.toward, strict=True))
    return Text("" if pin.net == GROUND and pin.toward == DOWN else pin.net, x, y, pin.toward)


def _circle(x: float, y: float, radius: float) -> Stroke:
    return [(x + radius * math.cos(a), y + radius * math.sin(a)) for a in np.linspace(0, 2 * math.pi, 25)]


# With the first pin on the left.
_CHANNEL: list[Stroke] = [
    [(0, 1), (0, 0.5), (-0.7, 0.5)],
    [(0, -1), (0, -0.5), (-0.7, -0.5)],
    [(-0.7, 0.7), (-0.7, -0.7)],
    [(-0.95, 0.5), (-0.95, -0.5)],
]
_STROKES: dict[str, list[Stroke]] = {
    "n": [*_CHANNEL, [(-2, 0), (-0.95, 0)], [(-0.35, -0.32), (-0.05, -0.5), (-0.35, -0.68)]],
    "p": [
        *_CHANNEL,
        [(-2, 0), (-1.31, 0)],
        _circle(-1.13, 0, 0.18),
        [(-0.3, 0.32), (-0.6, 0.5), (-0.3, 0.68)],
    ],
    "capacitor": [
        [(-1, 0), (-0.15, 0)],
        [(1, 0), (0.15, 0)],
        *([(x, -0.45), (x, 0.45)] for x in (-0.15, 0.15)),
    ],
    "switch": [
        [(-1, 0), (-0.5, 0), (0.45, 0.45)],
        [(1, 0), (0.5, 0)],
        *(_circle(x, 0, 0.08) for x in (-0.5, 0.5)),
    ],
    "resistor": [
        [(-1, 0), (-0.6, 0), *((-0.5 + i / 5, 0.25 * (-1) ** i) for i in range(6)), (0.6, 0), (1, 0)]
    ],
    "current": [
        [(-1, 0), (-0.55, 0)],
        [(1, 0), (0.55, 0)],
        _circle(0, 0, 0.55),
        [(-0.35, 0), (0.35, 0)],
        [(0.1, 0.18), (0.35, 0), (0.1, -0.18)],
    ],
    "port": [_circle(0, 0, 0.15)],
}


@dataclass(frozen=True)
class Symbol:
    """A transistor's `nets` are its gate, then the upper and the lower end of its channel."""

    kind: Literal["n", "p", "switch", "capacitor", "resistor", "current", "port"]
    nets: tuple[str, ...]
    name: str
    value: str = ""
    pose: Point | None = None  # where it has no choice

    @property
    def conducts(self) -> bool:
        """Whether it is on a path of direct current, which is drawn from top to bottom."""
        return self.kind in ("n", "p", "resistor", "current")

    @property
    def poses(self) -> tuple[Point, ...]:
        if self.pose:
            return (self.pose,)
        if self.kind in ("n", "p"):
            return LEFT, RIGHT
        if self.conducts or self.nets[0] == SUPPLY or self.nets[1] == GROUND:
            return (UP,)
        return (DOWN,) if self.nets[0] == GROUND or self.nets[1] == SUPPLY else POSES


class Placed(NamedTuple):
    symbol: Symbol
    x: int
    y: int
    pose: Point

    @property
    def pins(self) -> list[Pin]:
        dx, dy = self.pose
        if self.symbol.kind in ("n", "p"):
            arms = [(2, self.pose), (1, UP), (1, DOWN)]
        else:
            arms = [(0, self.pose)] if self.symbol.kind == "port" else [(1, self.pose), (1, (-dx, -dy))]
        return [
            Pin(net, (self.x + reach * toward[0], self.y + reach * toward[1]), toward)
            for net, (reach, toward) in zip(self.symbol.nets, arms, strict=True)
        ]

    @property
    def strokes(self) -> list[Stroke]:
        dx, dy = self.pose
        return [
            [(self.x - dx * u - abs(dy) * v, self.y - dy * u + abs(dx) * v) for u, v in stroke]
            for stroke in _STROKES[self.symbol.kind]
        ]

    @property
    def text(self) -> Text:
        words, side = "\n".join(filter(None, [self.symbol.name, self.symbol.value])), -self.pose[0]
        if self.symbol.kind in ("n", "p", "port"):
            return Text(words, self.x + 0.3 * side, self.y, (side, 0))
        if self.pose[1]:
            return Text(words, self.x + 0.7, self.y, RIGHT)
        return Text(words.replace("\n", " "), self.x, self.y + 0.55, UP)

    def covered(self, labelled: Collection[str]) -> set[Point]:
        """The points that no wire may cross."""
        points = {(self.x, self.y), (self.x + self.pose[0], self.y), *self.text.points()}
        points -= {pin.exit for pin in self.pins}
        for pin in self.pins:
            points |= {pin.at, pin.exit, *label(pin).points()} if pin.net in labelled else {pin.at}
        return points
