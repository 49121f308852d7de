"""The devices that cells are made of, their unit sizes, and the rails that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

UNIT_AMPS = 2e-9  # a probability of 1, and the tail of one amplifier

GROUND, SUPPLY, BIAS = "0", "vdd", "bias"
ONE = "one"  # the gate voltage of probability 1
# Translinear sources sit well above the bulk. The body effect then keeps a hot, fast transistor in
# saturation at picoamperes, and the slope factor changes less with the source.
SOURCE, SPLIT, DRAIN, TOP = "source", "split", "drain", "top"
RAIL_VOLTS = {SOURCE: 0.9, SPLIT: 1.4, DRAIN: 1.55, TOP: 3.0}


class Size(NamedTuple):
    """A unit transistor. Larger ones are multiples of it, since ratios of widths are not accurate."""

    polarity: str
    width_um: float
    length_um: float


TRANSLINEAR = Size("n", 40, 1)  # within 3% of exponential up to the unit current
PAIR = Size("n", 8, 2)  # small, because it loads a hold capacitor; long, for gain
MIRROR = Size("p", 2, 4)  # 1% per volt, so it needs no cascode
SINK = Size("n", 1, 4)
SWITCH_N, SWITCH_P = Size("n", 0.3, 0.3), Size("p", 0.3, 0.3)  # little charge to inject
LOGIC_N, LOGIC_P = Size("n", 0.3, 10), Size("p", 0.3, 4)  # weak, because their inputs move slowly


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


class Resistor(NamedTuple):
    plus: str
    minus: str
    ohms: float


class Current(NamedTuple):
    """An ideal bias or stored weight, flowing from `plus` to `minus`."""

    plus: str
    minus: str
    amps: float


class Line(NamedTuple):
    """A logic signal and its complement."""

    on: str
    off: str


Device = Mos | Capacitor | Resistor | Current


@dataclass
class Parts:
    """Collects devices. `loads` is the capacitance on each node, which sizes the stage that drives it."""

    loads: Mapping[str, float] = field(default_factory=dict)
    devices: list[Device] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    precharged: list[str] = field(default_factory=list)
    switched: list[tuple[str, str]] = field(default_factory=list)

    def add(self, suffix: object = "", /, **devices: Device) -> None:
        """Each device is named by its keyword and the suffix."""
        self.names.extend(f"{name}{suffix}" for name in devices)
        self.devices.extend(devices.values())

    def switch(self, name: str, source: str, target: str, line: Line) -> None:
        self.switched.append((source, target))
        self.add(
            f"_{name}", n=Mos(source, line.on, target, SWITCH_N), p=Mos(source, line.off, target, SWITCH_P)
        )

    def found_loads(self) -> dict[str, float]:
        """The capacitance on each node, and behind the switches that it feeds."""
        direct: dict[str, float] = defaultdict(float)
        for device in self.devices:
            if isinstance(device, Capacitor):
                direct[device.plus] += device.farads
        loads = direct.copy()
        for source, target in self.switched:
            loads[source] += direct[target]
        return loads
