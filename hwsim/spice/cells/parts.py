"""The devices that cells are made of, and the pins that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from hwsim.spice.process import Process

UNIT_AMPS = 8e-9  # a probability of 1: a thousandth of it still moves a diode within a frame
SINK_AMPS = 0.25e-9  # of one SINK whose gate is on BIAS

GROUND, SUPPLY, BIAS = "0", "vdd", "bias"
ONE = "one"  # the gate voltage of probability 1
# FLOOR and TOP are the ends of the ladder, and every stored voltage is a share of their distance. Amplifiers
# are zeroed at COMMON. Translinear sources sit well above the bulk, at SOURCE: the body effect then keeps a
# hot, fast transistor in saturation at picoamperes, and the slope factor changes less with the source.
FLOOR, SOURCE, COMMON, TOP = "floor", "source", "common", "top"
RAIL_VOLTS = {FLOOR: 0.8, SOURCE: 0.9, COMMON: 1.65, TOP: 3.0}
SPAN_VOLTS = RAIL_VOLTS[TOP] - RAIL_VOLTS[FLOOR]

STRAY_FARADS, STRAY_SPREAD = 5e-15, 0.5  # a chip's are spread evenly, by this share either way
BOTTOM_PLATE = 0.08  # the share of a capacitor that also lies between its `plus` and ground
GATE_FARADS_PER_UM2 = 1.3e-15  # in weak inversion


class Size(NamedTuple):
    """A unit transistor. Larger ones are multiples of it, since ratios of widths are not accurate."""

    polarity: str
    width_um: float
    length_um: float


TRANSLINEAR = Size("n", 40, 1)  # within 6% of exponential up to the unit current
SINK = Size("n", 1, 4)
# A switch that leaves a node floating is the smallest, to inject little charge. Any other is long: its megohm
# softens the steps that amplifiers must follow, and that ngspice must solve.
SWITCH_WIDTH_UM, SHORT_UM, LONG_UM = 0.22, 0.28, 10.0


class Mos(NamedTuple):
    drain: str
    gate: str
    source: str
    size: Size
    multiple: int = 1


class Capacitor(NamedTuple):
    plus: str
    minus: str
    farads: float


class Stray(NamedTuple):
    """The capacitance of a node's wiring, to ground. Nobody draws it."""

    node: str
    farads: float = STRAY_FARADS


class Resistor(NamedTuple):
    plus: str
    minus: str
    ohms: float


class Current(NamedTuple):
    """A reference current from outside the chip, flowing from `plus` to `minus`."""

    plus: str
    minus: str
    amps: float


class Line(NamedTuple):
    """A logic signal and its complement."""

    on: str
    off: str

    def __invert__(self) -> Line:
        return Line(self.off, self.on)


class Band(Enum):
    """The voltages that a switch must pass. One transistor does for low ones, or for high ones."""

    LOW, HIGH, ANY = "n", "p", "np"

    @classmethod
    def of(cls, volts: float) -> Band:
        return cls.LOW if volts <= RAIL_VOLTS[COMMON] else cls.HIGH if volts >= 2.45 else cls.ANY


ZERO = Line("zero", "zero_bar")  # the chip's clock: on while signals rest and adders are zeroed
EARLY = Line("early", "early_bar")  # the same, but off one edge sooner
Device = Mos | Capacitor | Stray | Resistor | Current


@dataclass
class Parts:
    """Collects one cell's devices, in sizes that the process has.

    `loads` is the capacitance on each node, which sizes the stage that drives it; the cell's `copies` share
    that work. `amps` is one copy's mean current from the supply, and `starts` has a voltage near which
    a node should power up.
    """

    process: Process
    loads: Mapping[str, float] = field(default_factory=dict)
    copies: int = 1
    devices: dict[str, Device] = field(default_factory=dict)
    amps: float = 0.0
    starts: dict[str, float] = field(default_factory=dict)
    charged: list[str] = field(default_factory=list)  # the nodes that keep whatever charge they start with
    switched: list[tuple[str, str]] = field(default_factory=list)
    drawn: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # what it adds to `loads`

    def load(self, node: str) -> float:
        return self.loads.get(node, 0.0) / self.copies

    def add(self, suffix: object = "", /, **devices: Device) -> None:
        """Each device is named by its keyword and the suffix. Capacitors become whole units."""
        for name, device in devices.items():
            if isinstance(device, Mos):
                size = Size(device.size.polarity, *self.process.drawn(*device.size))
                device = device._replace(size=size)
                area = size.width_um * size.length_um * device.multiple
                self.drawn[device.gate] += GATE_FARADS_PER_UM2 * area
            elif isinstance(device, Capacitor):
                unit = self.process.cap_unit_ff * 1e-15
                device = device._replace(farads=max(round(device.farads / unit), 1) * unit)
                self.drawn[device.plus] += device.farads
            self.devices[f"{name}{suffix}"] = device

    def switch(
        self,
        name: str,
        source: str,
        target: str,
        line: Line,
        band: Band = Band.ANY,
        length_um: float = LONG_UM,
    ) -> None:
        """`source` drives `target` while the line is on."""
        self.switched.append((source, target))
        for polarity, gate in zip("np", line, strict=True):
            if polarity in band.value:
                size = Size(polarity, SWITCH_WIDTH_UM, length_um)
                self.add(**{f"{name}_{polarity}": Mos(source, gate, target, size)})

    def sink(self, name: str, node: str, count: int) -> None:
        self.amps += count * SINK_AMPS
        self.add(**{name: Mos(node, BIAS, GROUND, SINK, count)})
