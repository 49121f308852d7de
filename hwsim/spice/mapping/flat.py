"""A schematic flattened to its devices: their sizes, their count and area, and one chip's draw of mismatch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats, Ints
from hwsim.spice.cells.parts import Capacitor, Device, Mos, Parts, Resistor
from hwsim.spice.mapping.schematic import Schematic

FAULT_MULTIPLE = 32


@dataclass(frozen=True, eq=False)
class FlatCircuit:
    """Cell i's devices are `devices[starts[i]:starts[i + 1]]`, and no two of them have the same of `names`.

    `size` is the number of copies, wired in parallel, of every device and bias. It changes no voltage, but
    multiplies area and power, and divides mismatch by its square root.
    """

    schematic: Schematic
    devices: tuple[Device, ...]
    names: tuple[str, ...]
    starts: Ints
    precharged: tuple[str, ...]
    size: int = 1
    faulty: tuple[int, ...] = ()

    @cached_property
    def owners(self) -> Array:
        """The unit that each device serves, or None."""
        return np.repeat(np.array(self.schematic.owners, object), np.diff(self.starts))

    @cached_property
    def areas_um2(self) -> Floats:
        """Of each gate and capacitor."""
        farads_per_um2 = self.schematic.process.cap_ff_per_um2 * 1e-15

        def area(device: Device) -> float:
            if isinstance(device, Mos):
                return device.size.width_um * device.size.length_um * device.multiple
            return device.farads / farads_per_um2 if isinstance(device, Capacitor) else 0.0

        return np.array([area(device) for device in self.devices]) * self.size

    @cached_property
    def sigmas(self) -> Floats:
        """Pelgrom's law, [2, devices]: the spread of a threshold in volts, and of a gain or a capacitance."""
        process = self.schematic.process

        def pair(device: Device) -> tuple[float, float]:
            if isinstance(device, Mos):
                return process.mos_sigmas(*device.size, device.multiple * self.size)
            if isinstance(device, Capacitor):
                # The law fails for slivers, which a layout would make from larger capacitors in series.
                return 0.0, process.cap_sigma(max(device.farads * self.size, 1e-16))
            return 0.0, 0.0

        return np.array([pair(d) for d in self.devices]).T

    def mismatch(self, seed: int | None) -> Floats:
        """One chip's errors, shaped as `sigmas`. A seed gives the same chip, to scale, at every size."""
        if seed is None:
            return np.zeros_like(self.sigmas)
        return self.sigmas * np.random.default_rng(seed).standard_normal(self.sigmas.shape)

    @property
    def facts(self) -> dict[str, int | float]:
        counts = Counter(map(type, self.devices))
        gates = np.array([isinstance(device, Mos) for device in self.devices])
        return {
            "transistors": counts[Mos],
            "capacitors": counts[Capacitor],
            "resistors": counts[Resistor],
            "gate_area_um2": round(self.areas_um2[gates].sum()),
            "capacitor_area_um2": round(self.areas_um2[~gates].sum()),
        }


def flatten(schematic: Schematic, size: int = 1, faulty: Collection[str] = ()) -> FlatCircuit:
    """Build the cells twice: once to learn the loads, and again with output stages to suit.

    In the amplifiers that drive the `faulty` nodes, an input transistor is far too wide.
    """
    trial = Parts()
    for cell in schematic.cells:
        cell.build(trial)
    parts, starts, wrong = Parts(trial.found_loads()), [0], []
    for cell in schematic.cells:
        cell.build(parts)
        first = parts.devices[starts[-1]]
        if cell.out in faulty and isinstance(first, Mos):
            parts.devices[starts[-1]] = first._replace(multiple=FAULT_MULTIPLE)
            wrong.append(starts[-1])
        starts.append(len(parts.devices))
    return FlatCircuit(
        schematic,
        tuple(parts.devices),
        tuple(parts.names),
        np.array(starts),
        tuple(parts.precharged),
        size,
        tuple(wrong),
    )
