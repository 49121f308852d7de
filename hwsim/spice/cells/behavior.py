"""What a cell's behavioral model is written in: fitted figures, its own devices' errors, and operations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hwsim.netlist.wire import Floats
from hwsim.spice.cells.parts import Capacitor, Device, Mos, Resistor, Stray

DRIVE, ROW, LINEAR, MAXIMUM, SOFT, SELECT, NOR, GILBERT, LOAD = range(9)
SPLITTER, PULL, RESHARE, DIODE = ACCUMULATING = range(9, 13)
USUAL_DRAIN_VOLTS = 0.65
ELECTRON_COULOMBS, JOULES_PER_KELVIN = 1.602e-19, 1.381e-23


class Law(NamedTuple):
    """A transistor near weak inversion. With its source s volts from the usual, and its drain d:

    e = (Vgs − volts − s·(body + s·body2)) / (nat + s·nat_body) + d·(drain + d·drain2)
    √(I / unit) = 1 / (exp(−e / 2) + bend)
    """

    volts: float
    nat: float
    bend: float
    body: float
    body2: float
    nat_body: float
    drain: float
    drain2: float

    def share(self, gate: Floats, source: Floats | float, drain: Floats | float) -> Floats:
        """I / unit, from Vgs, the source's distance from the usual, and Vds."""
        s, d = source, drain - USUAL_DRAIN_VOLTS
        e = (gate - self.volts - s * (self.body + s * self.body2)) / (self.nat + s * self.nat_body)
        return (np.exp(-(e + d * (self.drain + d * self.drain2)) / 2) + self.bend) ** -2.0


class Fit(NamedTuple):
    """The figures of one process under one set of conditions.

    A buffer that is given V adds to it the line `plain` or `matched`, a slope and an offset, and stops at
    `buffer_floor`. The square of its output noise is `noise_joules` over its Miller capacitor and its load.

    `adder` is what an adder's errors are made of: the charge that its two zeroing switches leave, that of one
    alone, the farads across one, one over its amplifier's gain, and the share of its common mode that passes.

    A Gilbert pair's argument is its input over `tanh_volts`, or `multiplier_volts` if stacked. It has `tail_gain`
    times its nominal current, and `tail_rise` more for each nat by which an input lifts its sources. The diode
    of probability 1 has `unit_gain` times its own.

    A splitter whose input is 0 still gives `trickle` at the end of a step, for each unit of its width.
    """

    translinear: Law
    branch: Law
    mirror: Law
    plain: list[float]
    matched: list[float]
    buffer_floor: float
    adder: list[float]
    tanh_volts: float
    multiplier_volts: float
    tail_gain: float
    tail_rise: float
    unit_gain: float
    trickle: float
    noise_joules: list[float]


@dataclass(frozen=True, eq=False)
class Operation:
    """One step of the kernel. `params` is [count, lanes], and a lane is one chip.

    `reads` and `also_writes` give the order; the kernel gets `out` and `nodes`. While the chip is zeroed,
    `out` is at the node `rest`, if it has one. A `zeroed` operation is linear, and adds to that voltage
    what its inputs have moved since. An `early` one begins a step, and so takes what the one before left.
    """

    code: int
    out: str
    nodes: Sequence[str]
    reads: Sequence[str]
    params: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    noise_volts: float = 0.0
    figures: tuple[float, float] = (0.0, 0.0)
    also_writes: Sequence[str] = ()
    rest: str | None = None
    zeroed: bool = False
    early: bool = False


@dataclass(frozen=True, eq=False)
class Own:
    """One cell's devices on many chips. `errors` is [2, devices, lanes]: shifts of threshold, and of gain.

    There are `copies` of each device in parallel, `current` is each chip's reference over its nominal, and
    `common` the voltage of that pin.
    """

    fit: Fit
    devices: Sequence[Device]
    places: Mapping[str, int]
    errors: Floats
    copies: int
    current: Floats
    common: Floats
    kelvins: float

    @property
    def ones(self) -> Floats:
        return np.ones(self.errors.shape[2])

    def volts(self, name: str) -> Floats:
        return self.errors[0, self.places[name]]

    def gain(self, name: str) -> Floats:
        return 1 + self.errors[1, self.places[name]]

    def shift(self, name: str, nat: float | None = None) -> Floats:
        """What a transistor's errors take off its gate voltage, where its current grows by e in `nat` volts."""
        return self.volts(name) - (nat or self.fit.translinear.nat) * np.log(self.gain(name))

    def value(self, name: str) -> Floats:
        """A capacitor's farads or a resistor's siemens, with all of its copies; 0 if there is no such device."""
        match self.devices[self.places[name]] if name in self.places else None:
            case Capacitor(farads=farads):
                return farads * self.copies * self.gain(name)
            case Stray(farads=farads):
                return farads * self.gain(name)
            case Resistor(ohms=ohms):
                return self.copies / ohms * self.gain(name)
        return 0 * self.ones

    def multiple(self, name: str) -> int:
        device = self.devices[self.places[name]]
        return device.multiple if isinstance(device, Mos) else 1


def copy(out: str, node: str, lanes: int, rest: str | None = None) -> Operation:
    return Operation(LINEAR, out, [node], [node], np.array([[0.0], [1.0]]).repeat(lanes, 1), rest=rest)
