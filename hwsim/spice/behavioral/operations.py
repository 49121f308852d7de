"""Each cell as an operation of the behavioral kernel, with its devices' mismatch folded into parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats
from hwsim.spice import cells
from hwsim.spice.behavioral import kernel
from hwsim.spice.behavioral.calibration import Fit
from hwsim.spice.cells.amplifiers import BRANCH_DEVICES
from hwsim.spice.cells.parts import RAIL_VOLTS, SOURCE, SUPPLY, Device, Mos
from hwsim.spice.cells.switches import HOLD_FARADS
from hwsim.spice.mapping.flat import FlatCircuit

DIODE_FARADS = 80e-15  # a diode's gate and junction, with the mirror and the amplifier on its node
ELECTRON_COULOMBS, JOULES_PER_KELVIN = 1.602e-19, 1.381e-23
NOWHERE, SPILT, SPILT_PULL = "nowhere", "spilt", "spilt_pull"


@dataclass(frozen=True, eq=False)
class Operation:
    """`params` is [count, lanes]. `reads` and `writes` give the order; the kernel gets `out` and `nodes`."""

    code: int
    out: str
    nodes: Sequence[str]
    reads: Sequence[str]
    params: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    noise_volts: float = 0.0
    figures: tuple[float, float] = (0.0, 0.0)
    also_writes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class _Devices:
    """One cell's devices, in the order that it builds them: threshold shifts and gains, [devices, lanes]."""

    fit: Fit
    volts: Floats
    gains: Floats
    devices: Sequence[Device]

    def shifts(self, devices: slice | int) -> Floats:
        """What a translinear transistor's errors take off its gate voltage."""
        return self.volts[devices] - self.fit.translinear.nat * np.log(self.gains[devices])

    def mirror_nats(self, diode: int) -> Floats:
        """How much more current an amplifier's mirror gives than it takes."""
        nat = self.fit.mirror.volts_per_nat(0.5)
        return (self.volts[diode] - self.volts[diode + 1]) / nat + np.log(
            self.gains[diode + 1] / self.gains[diode]
        )

    def offset(self, first: int) -> Floats:
        """What a first stage adds to its plus input. Errors of later devices are divided by its gain."""
        nats = np.log(self.gains[first] / self.gains[first + 1]) - self.mirror_nats(first + 2)
        return (
            self.volts[first + 1]
            - self.volts[first]
            + self.fit.pair.volts_per_nat(0.5) * nats
            + self.fit.offset
        )

    def imbalance(self, branches: int) -> float:
        """What an amplifier loses when its pull-ups run at a higher current density than its mirror."""
        pull_up, sink = self.devices[BRANCH_DEVICES - 2], self.devices[BRANCH_DEVICES * branches]
        assert isinstance(pull_up, Mos) and isinstance(sink, Mos)
        pair, mirror, share = self.fit.pair, self.fit.mirror, sink.multiple / pull_up.multiple
        swing = mirror.volts_per_nat((share / 2) ** 0.5) * math.log(2 * share)
        return swing * pair.volts_per_nat(0.5) * (pair.drain + mirror.drain)


def operations(flat: FlatCircuit, fit: Fit, errors: Floats) -> list[Operation]:
    """`errors` is the mismatch of each chip, [2, devices, lanes]."""
    schematic, lanes = flat.schematic, errors.shape[2]
    found = [Operation(kernel.LINEAR, SPILT_PULL, (), (), np.ones((1, lanes)))]
    gains = 1 + errors[1]
    for number in flat.faulty:
        device = flat.devices[number]
        gains[number] *= device.multiple if isinstance(device, Mos) else 1
    kelvins = schematic.process.celsius + 273.15
    for cell, first, last in zip(schematic.cells, flat.starts, flat.starts[1:], strict=False):
        own = _Devices(fit, errors[0, first:last], gains[first:last], flat.devices[first:last])
        found += _operations(cell, own, kelvins, cell.out in schematic.feeds)
    return found


def _operations(cell: cells.Cell, own: _Devices, kelvins: float, fed: bool) -> list[Operation]:
    fit, out, ones = own.fit, cell.out, np.ones(own.volts.shape[1])
    shot_volts = math.sqrt(ELECTRON_COULOMBS * fit.translinear.nat / DIODE_FARADS)
    match cell:
        case cells.Adder():
            return [_adder(cell, own)]
        case cells.Maximum(inputs=inputs, flags=flags):
            offsets = np.array([own.offset(BRANCH_DEVICES * i) for i in range(len(inputs))])
            offsets -= own.imbalance(len(inputs))
            figures = fit.buffer_floor, 1 + fit.slope
            return [
                Operation(
                    kernel.MAXIMUM, out, inputs + flags, inputs, offsets, fit.noise_volts, figures, flags
                )
            ]
        case cells.SoftMaximum(inputs=inputs):
            count, nat = len(inputs), fit.translinear.nat
            common = own.shifts(count) - nat * own.mirror_nats(count + 1) + fit.offset + 1.5 * fit.slope
            shifts = own.shifts(slice(count)) - common
            return [Operation(kernel.SOFT, out, inputs, inputs, shifts, fit.noise_volts / math.sqrt(2))]
        case cells.Diode():
            params = np.array([cell.share * ones, own.shifts(0)])
            figures, given = (RAIL_VOLTS[cell.rail], 0.0), [f"{out}_in" if fed else NOWHERE]
            return [Operation(kernel.DIODE, out, given, given * fed, params, shot_volts * fed, figures)]
        case cells.Collector(node=node):
            mirror = own.gains[1] / own.gains[0], own.volts[0] - own.volts[1]
            params = np.array([cell.share * ones, own.shifts(2), *mirror])
            figures = RAIL_VOLTS[SOURCE], 0.0
            return [
                Operation(kernel.PULL, f"{node}_pull", [f"{node}_rough"], [f"{node}_rough"]),
                Operation(kernel.DIODE, out, [node], [node], params, math.sqrt(2) * shot_volts, figures),
            ]
        case cells.Splitter():
            targets = [SPILT if target == SUPPLY else target for target, _ in cell.branches]
            gates, currents = [gate for _, gate in cell.branches], [f"{out}_{target}" for target in targets]
            roughs, pulls = ([f"{target}_{role}" for target in targets] for role in ("rough", "pull"))
            first, second = [cell.x, *_woven(gates, currents, roughs)], _woven(currents, pulls, targets)
            params = np.vstack([cell.multiple * ones, own.shifts(slice(None))])
            return [
                Operation(kernel.SPLITTER, out, first, [cell.x, *gates], params, also_writes=roughs),
                Operation(kernel.RESHARE, f"{out}_done", second, [out, *pulls], also_writes=targets),
            ]
        case cells.Selector():
            nodes = [node for source, line in cell.choices for node in (source, line.on)]
            return [Operation(kernel.SELECT, out, nodes, nodes)]
        case cells.Hold():
            nodes, thermal = [cell.x, cell.write.on], math.sqrt(JOULES_PER_KELVIN * kelvins / HOLD_FARADS)
            return [Operation(kernel.HOLD, out, nodes, nodes, noise_volts=thermal)]
        case cells.Integrator():
            raise InputError("a Filter never settles, so the back end behavioral cannot run it; use spice")
        case cells.Nor(inputs=inputs):
            return [Operation(kernel.NOR, out, inputs, inputs)]
        case cells.Gilbert():
            shifts, inputs = own.shifts(slice(3, None)), (*cell.a, *(cell.b or ()))
            offsets = shifts[[0, 1, 4]] - shifts[[3, 2, 5]] if cell.b else shifts[:1] - shifts[1:]
            figures = fit.multiplier_volts if cell.b else fit.tanh_volts, cell.swing_volts
            nodes = [*inputs, cell.minus]
            return [Operation(kernel.GILBERT, out, nodes, inputs, offsets, 0.0, figures, [cell.minus])]
        case cells.Load():
            figures = RAIL_VOLTS[cell.rail], cell.swing_volts
            return [Operation(kernel.LOAD, out, [cell.x], [cell.x], own.shifts(slice(1)), 0.0, figures)]
        case cells.Bias():
            return []  # it sets only how fast the others settle
        case _:
            raise InputError(f"the cell {type(cell).__name__} has no behavioral model; use spice")


def _woven(*lists: Sequence[str]) -> list[str]:
    return [node for nodes in zip(*lists, strict=True) for node in nodes]


def _adder(cell: cells.Adder, own: _Devices) -> Operation:
    """Both floating nodes hold no charge, so each sits at the mean of its inputs, weighted by capacitance."""
    capacitors, fit = cell.capacitors, own.fit
    farads = np.array([c.farads for c in capacitors])[:, None] * own.gains[-len(capacitors) :]
    plus = np.array([c.minus.endswith("p") for c in capacitors])[:, None]
    shares = np.where(plus, farads / (farads * plus).sum(axis=0), -farads / (farads * ~plus).sum(axis=0))
    params = np.vstack([own.offset(0) + fit.slope * 1.5, shares[:-1]]) / -shares[-1]
    nodes = [c.plus for c in capacitors[:-1]]
    # Less compensation widens the band in which the amplifier's noise is multiplied.
    noise = fit.noise_volts * cell.noise_gain**0.75
    return Operation(kernel.LINEAR, cell.out, nodes, nodes, params, noise, (fit.adder_floor, 0.0))
