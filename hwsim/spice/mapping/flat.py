"""A schematic flattened to its devices: their count, area and current, and what a seed makes of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats, Ints
from hwsim.spice.cells.parts import (
    BOTTOM_PLATE,
    COMMON,
    RAIL_VOLTS,
    SOURCE,
    STRAY_FARADS,
    STRAY_SPREAD,
    SUPPLY,
    Capacitor,
    Current,
    Device,
    Mos,
    Parts,
    Resistor,
    Stray,
)
from hwsim.spice.mapping.schematic import Schematic
from hwsim.spice.options import ROOM_CELSIUS

REFERENCE_SIGMA = 0.005
STARTING_VOLTS = 1.0  # a node that keeps its charge powers up anywhere within this of `common`
MIDDLE_VOLTS, USUAL_SUPPLY_VOLTS = 2.0, 3.3
CURRENT = "current"


class Draw(NamedTuple):
    """Chips side by side. `errors` is [2, devices, chips]: shifts of threshold in volts, and relative errors.

    `pins` has each chip's voltage at each reference, and under `CURRENT` its current over the nominal. If there
    are `units`, only they have errors and noise.
    """

    errors: Floats
    pins: dict[str, Floats]
    units: Collection[str | None] | None = None


@dataclass(frozen=True, eq=False)
class FlatCircuit:
    """Cell i's devices are `devices[starts[i]:starts[i + 1]]`, and no two of them have the same of `names`.

    Cell i is there `size` times `growth[i]` times over, wired in parallel. That changes no voltage, but
    multiplies its area and its `amps`, and divides its mismatch by the square root. `faulty` has the factor
    by which a planted fault changes a device. `warmth` is the factor on references that follow kT/q.
    """

    schematic: Schematic
    devices: tuple[Device, ...]
    names: tuple[str, ...]
    starts: Ints
    growth: Ints
    amps: Floats
    start_volts: Mapping[str, float]
    charged: tuple[str, ...]
    faulty: Mapping[int, float]
    size: int = 1
    warmth: float = 1.0

    @cached_property
    def owners(self) -> Array:
        """The unit that each device serves, or None."""
        return np.repeat(np.array(self.schematic.owners, object), np.diff(self.starts))

    @cached_property
    def _kinds(self) -> Array:
        return np.array([type(device) for device in self.devices], object)

    def _are(self, kind: type) -> Array:
        return self._kinds == np.array([kind], object)

    @cached_property
    def copies(self) -> Ints:
        """Of each device. Wiring does not grow."""
        return np.where(self._are(Stray), 1, self.size * np.repeat(self.growth, np.diff(self.starts)))

    @cached_property
    def areas_um2(self) -> Floats:
        """Of each gate, capacitor and resistor. A resistor shrinks as the bias grows."""
        process = self.schematic.process

        def area(device: Device, copies: int) -> float:
            match device:
                case Mos(size=size, multiple=multiple):
                    return size.width_um * size.length_um * multiple * copies
                case Capacitor(farads=farads):
                    return farads * 1e15 / process.cap_ff_per_um2 * copies
                case Resistor(ohms=ohms):
                    return ohms / process.bias / process.ohms_per_um2 * copies
            return 0.0

        return np.array(list(map(area, self.devices, self.copies.tolist())))

    @property
    def watts(self) -> float:
        """Estimated from the cells' bias currents, which are nearly all of it."""
        process = self.schematic.process
        amps = self.size * process.bias * self.warmth * float(self.amps @ self.growth)
        return process.supply_volts * amps

    @cached_property
    def sigmas(self) -> Floats:
        """[2, devices]: the spread of a threshold in volts, and of a gain, a capacitance or a conductance."""
        process = self.schematic.process
        mos = cache(process.mos_sigmas)

        def pair(device: Device, copies: int, area: float) -> tuple[float, float]:
            match device:
                case Mos(size=size, multiple=multiple):
                    return mos(*size, multiple * copies)
                case Capacitor(farads=farads):
                    return 0.0, process.cap_sigma(farads * copies)
                case Resistor():
                    return 0.0, process.ares_percent_um / 100 / (2 * max(area, 0.5)) ** 0.5
            return 0.0, 0.0

        return np.array(list(map(pair, self.devices, self.copies.tolist(), self.areas_um2.tolist()))).T

    def mismatch(self, seed: int | None) -> Floats:
        """One chip's errors, shaped as `sigmas`. A seed gives the same chip, to scale, at every size."""
        errors = np.zeros_like(self.sigmas)
        if seed is not None:
            rng = np.random.default_rng(seed)
            errors = self.sigmas * rng.standard_normal(self.sigmas.shape)
            strays = self._are(Stray)
            errors[1, strays] = rng.uniform(-STRAY_SPREAD, STRAY_SPREAD, strays.sum())
        errors[1, self._are(Current)] = self.pins(seed)[CURRENT] - 1
        for device, factor in self.faulty.items():
            errors[1, device] = (1 + errors[1, device]) * factor - 1
        return errors

    def pins(self, seed: int | None) -> dict[str, float]:
        """The supply and the references, as one chip gets them; and under `CURRENT`, a factor on its current.

        The ladder stays in the middle of the supply. Where voltages stand for logs of currents, its span and
        the current are in proportion to absolute temperature.
        """
        supply = self.schematic.process.supply_volts
        middle = MIDDLE_VOLTS + (supply - USUAL_SUPPLY_VOLTS) / 2
        found = {pin: middle + (volts - MIDDLE_VOLTS) * self.warmth for pin, volts in RAIL_VOLTS.items()}
        found |= {SOURCE: RAIL_VOLTS[SOURCE], CURRENT: self.warmth}
        if seed is not None:
            errors = np.random.default_rng([2, seed]).normal(1, REFERENCE_SIGMA, len(found)).tolist()
            found = {pin: value * error for (pin, value), error in zip(found.items(), errors, strict=True)}
        return found | {SUPPLY: supply}

    def powered_up(self, seed: int | None) -> dict[str, float]:
        """The voltages from which a chip starts. Its seed draws the charge of every node that can keep one."""
        spread = np.random.default_rng([3, seed or 0]).uniform(-1, 1, len(self.charged))
        charged = RAIL_VOLTS[COMMON] + STARTING_VOLTS * spread * (seed is not None)
        return {**self.start_volts, **dict(zip(self.charged, charged.tolist(), strict=True))}

    def draw(self, seeds: Sequence[int | None], units: Collection[str | None] | None = None) -> Draw:
        """These chips. If `units` are named, only they have errors; None stands for the references."""
        errors = np.stack([self.mismatch(seed) for seed in seeds], axis=-1)
        if units is not None:
            others = np.array([owner not in units for owner in self.owners])
            errors[:, others] = self.mismatch(None)[:, others, None]
        pins = [self.pins(seed if units is None or None in units else None) for seed in seeds]
        return Draw(errors, {pin: np.array([chip[pin] for chip in pins]) for pin in pins[0]}, units)

    @property
    def facts(self) -> dict[str, int | float]:
        kinds = {"transistors": Mos, "capacitors": Capacitor, "resistors": Resistor}
        areas = {"gate": Mos, "capacitor": Capacitor, "resistor": Resistor}
        return {name: int(self._are(kind).sum()) for name, kind in kinds.items()} | {
            f"{name}_area_um2": round(self.areas_um2[self._are(kind)].sum()) for name, kind in areas.items()
        }


def _built(schematic: Schematic, growth: Sequence[int], loads: Mapping[str, float]) -> list[Parts]:
    found = []
    for cell, copies in zip(schematic.cells, growth, strict=True):
        parts = Parts(schematic.process, loads, copies)
        cell.build(parts)
        found.append(parts)
    return found


def _wire(schematic: Schematic, built: Sequence[Parts], size: int) -> None:
    """Give a stray to each node that a cell drives, with the bottom plates of the capacitors on it."""
    plates = defaultdict[str, float](float)
    for parts in built:
        for device in parts.devices.values():
            if isinstance(device, Capacitor):
                plates[device.plus] += BOTTOM_PLATE * device.farads * parts.copies * size
    for cell, parts in zip(schematic.cells, built, strict=True):
        nodes = (node for device in parts.devices.values() if isinstance(device, Mos) for node in device[:3])
        for node in dict.fromkeys(nodes):
            if f"{node}_".startswith(f"{cell.out}_") and node not in parts.charged:
                parts.add(node.removeprefix(cell.out), stray=Stray(node, STRAY_FARADS + plates[node]))


def _loads(built: Sequence[Parts]) -> dict[str, float]:
    """The capacitance on each node, and behind the switches that it feeds."""
    direct, behind = defaultdict[str, float](float), defaultdict(list)
    for parts in built:
        for node, farads in parts.drawn.items():
            direct[node] += farads * parts.copies
        for source, target in parts.switched:
            behind[source].append(target)

    @cache
    def load(node: str) -> float:
        return direct.get(node, 0.0) + sum(map(load, behind.get(node, ())))

    return {node: load(node) for node in [*direct, *behind]}


def flatten(
    schematic: Schematic, size: int = 1, grown: Mapping[str, int] | None = None, faulty: Collection[str] = ()
) -> FlatCircuit:
    """Build the cells twice: once to learn the loads, and again with output stages to suit.

    `grown` has the copies of some units. The cells that drive the `faulty` nodes have one device wrongly sized.
    """
    growth = [(grown or {}).get(owner or "", 1) for owner in schematic.owners]
    built = _built(schematic, growth, _loads(_built(schematic, growth, {})))
    _wire(schematic, built, size)
    starts = np.cumsum([0, *(len(parts.devices) for parts in built)])
    wrong = {}
    for cell, parts, first in zip(schematic.cells, built, starts.tolist(), strict=False):
        if cell.out in faulty and cell.weak_spot:
            name, factor = cell.weak_spot
            wrong[first + list(parts.devices).index(name)] = factor
    rests = {node: schematic.rests[home] for node, home in schematic.homes.items()} | schematic.rests
    resting = {node: rest.volts + 1.5 * rest.gate for node, rest in rests.items()}
    return FlatCircuit(
        schematic,
        tuple(device for parts in built for device in parts.devices.values()),
        tuple(name for parts in built for name in parts.devices),
        starts,
        np.array(growth),
        np.array([parts.amps for parts in built]),
        resting | {node: volts for parts in built for node, volts in parts.starts.items()},
        tuple(node for parts in built for node in parts.charged),
        wrong,
        size,
        (schematic.process.celsius + 273.15) / (ROOM_CELSIUS + 273.15) if schematic.thermal else 1.0,
    )
