"""Characterising a cell: its transfer curve, error, settling, noise, mismatch, power and area."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hwsim import progress
from hwsim.errors import InputError
from hwsim.executor import spread
from hwsim.netlist import Batch, Delay, Kind, bind
from hwsim.netlist.wire import Floats
from hwsim.reference import spec
from hwsim.spice.behavioral import Behavioral
from hwsim.spice.behavioral.chips import Chips
from hwsim.spice.cells.parts import Mos
from hwsim.spice.options import DEFAULTS, AnalogOptions
from hwsim.spice.process import load_process
from hwsim.spice.sweeps.benches import CellBench, bench_for
from hwsim.spice.transistors import Transistors

USUAL_VALUES: dict[str, tuple[Any, ...]] = {
    "input": (),
    "size": (1, 4, 16),
    "bias": (0.25, 1.0, 4.0),
    "supply": (3.0, 3.3, 3.6),
    "temperature": (0.0, 27.0, 85.0),
    "corner": (),
}
ERROR_UNITS = {Kind.PROB: "% of value", Kind.LOG: "nat", Kind.REAL: "% of range"}
SETTLED = {Kind.PROB: 2.0, Kind.LOG: 0.1, Kind.REAL: 1.0}  # in those units
LEAST_JUDGED = 1e-3  # smaller probabilities are on the curve, but not in its worst error
CHIPS, NOISE_FRAMES = 256, 256


@dataclass(frozen=True)
class SweepPoint:
    """A cell under one set of conditions. Errors, noise and mismatch are in the `ERROR_UNITS` of its kind.

    Noise and mismatch are standard deviations, from the behavioral models; all else is from ngspice.
    """

    value: Any
    process: str
    frames_per_second: float
    expected: Floats
    found: Floats
    errors: Floats
    worst_error: float
    settling_ms: float
    noise: float
    mismatch: float
    power_nw: float
    area_um2: float
    transistors: int


FIGURES = "worst_error", "settling_ms", "noise", "mismatch", "power_nw", "area_um2", "transistors"


@dataclass(frozen=True)
class Sweep:
    cell: str
    over: str
    kind: Kind
    points: tuple[SweepPoint, ...]

    @property
    def bench(self) -> CellBench:
        return bench_for(self.cell)

    @property
    def unit(self) -> str:
        return ERROR_UNITS[self.kind]

    def rows(self) -> list[list[str]]:
        """A header, then the transfer curve of a sweep over the input, or else a row per value."""
        if self.over == "input":
            (point,) = self.points
            curve = zip(self.bench.inputs, point.expected, point.found, point.errors, strict=True)
            return [
                ["x", "float", "transistors", f"error ({self.unit})"],
                *([f"{x:.5g}" for x in row] for row in curve),
            ]
        return self.figures()

    def figures(self) -> list[list[str]]:
        header = [
            f"{name} ({self.unit})" if name in ("worst_error", "noise", "mismatch") else name
            for name in FIGURES
        ]
        rows = [
            [str(p.value), *(f"{float(f'{getattr(p, name):.3g}'):g}" for name in FIGURES)]
            for p in self.points
        ]
        return [[self.over, *header], *rows]


def sweep(
    cell: str,
    over: str = "input",
    values: Sequence[Any] = (),
    options: AnalogOptions = DEFAULTS,
    **changes: Any,
) -> Sweep:
    """A cell at each value of one condition. Other keywords change those of `options`."""
    options = options.changed(**changes)
    bench = bench_for(cell)
    if over not in USUAL_VALUES:
        raise InputError(f"cannot sweep over {over!r}; only over {', '.join(USUAL_VALUES)}")
    if len(values) if over == "input" else getattr(options, over) != getattr(DEFAULTS, over):
        raise InputError(f"a sweep over the {over} sets it; it cannot be given as well")
    corners = load_process(options).corners if over == "corner" else ["all"]
    values = list(values) or list(USUAL_VALUES[over] or corners)

    points = []
    with progress.task(f"Sweeping {cell} over {over}", len(values)) as advance:
        for point in spread(partial(_characterise, cell, over, options), values, options.workers):
            points.append(point)
            advance(1)
    return Sweep(cell, over, bench.netlist().signals["out"].kind, tuple(points))


def _characterise(cell: str, over: str, options: AnalogOptions, value: Any) -> SweepPoint:
    bench, options = bench_for(cell), options if over == "input" else options.changed(**{over: value})
    net, inputs = bench.netlist(), bench.inputs
    unit, kind = net.drivers["out"], net.signals["out"].kind
    lag = int(isinstance(unit, Delay))

    def batch(x: Floats) -> Batch:
        return bind(net, bench.data(np.append(x, x[-1:] if lag else [])))

    circuit, ramp = Transistors(net, options), batch(inputs)
    trace = circuit.trace(ramp, ["x", "out"])
    # Judged on the inputs that the cell really got, so that their converters' errors are not counted.
    expected = spec.apply(net, unit, trace.values, ramp.lengths)["out"][lag:, 0]
    found = trace.values["out"][lag:, 0]

    def in_units(x: Floats, reference: Floats) -> Floats:
        scale = {Kind.PROB: np.maximum(reference, 1e-12) / 100, Kind.REAL: np.ptp(expected) / 100}.get(
            kind, 1.0
        )
        return (x - reference) / scale

    errors = in_units(found, expected)
    judged = (expected >= LEAST_JUDGED) | (kind is not Kind.PROB)

    low, high = inputs[judged][[0, -1]]
    shares = np.geomspace(0.0102, 1, 80)  # the edges take the first hundredth of a step
    fine = Transistors(net, options, points=200)
    moving = fine.response(batch(np.array([low, high, low])), "out", shares.tolist())[:, 1 + lag :, 0]
    unsettled = (abs(in_units(moving, moving[-1])) > SETTLED[kind]).any(axis=1)
    settled = shares[np.flatnonzero(unsettled).max(initial=-1) + 1] - 0.01

    fit, flat = Behavioral(net, options).fit, circuit.flat
    own = flat.owners == "out"
    draws = np.stack([flat.mismatch(seed) for seed in range(CHIPS)], axis=-1) * own[:, None]
    usual = np.full(NOISE_FRAMES, inputs[3 * len(inputs) // 4])
    chips = np.array(
        [v["out"][-1, 0] for v in Chips(net, fit, flat, draws, None).run(batch(usual[:1]), ["out"])]
    )
    noisy = Chips(net, fit, flat, 0 * draws[..., :1], 0).run(batch(usual), ["out"])[0]["out"][lag:, 0]

    bare = Transistors(bench.netlist(bare=True), options, frame_seconds=circuit.timing.step_seconds).trace(
        ramp, ["x"]
    )
    return SweepPoint(
        value,
        trace.facts["process"],
        trace.facts["frames_per_second"],
        expected,
        found,
        errors,
        float(abs(errors[judged]).max()),
        1e3 * settled * circuit.timing.step_seconds,
        float(in_units(noisy, noisy.mean()).std()),
        float(in_units(chips, np.median(chips)).std()),
        1e9 * (trace.facts["power_watts"] - bare.facts["power_watts"]),
        float(flat.areas_um2[own].sum()),
        sum(isinstance(device, Mos) for device, mine in zip(flat.devices, own, strict=True) if mine),
    )
