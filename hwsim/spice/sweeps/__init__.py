"""Characterising a cell: its transfer curve, error, settling, noise, mismatch, power and area."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hwsim import progress
from hwsim.errors import InputError
from hwsim.executor import in_parallel, spread
from hwsim.netlist import Batch, Delay, Kind, Netlist, bind
from hwsim.netlist.wire import Floats
from hwsim.reference import spec
from hwsim.spice.behavioral import LEAST_STEP_SECONDS, Behavioral
from hwsim.spice.behavioral.chips import Chips
from hwsim.spice.cells.parts import Mos
from hwsim.spice.mapping import STEP_SECONDS
from hwsim.spice.mapping.drives import EDGE, RESTING
from hwsim.spice.options import DEFAULTS, AnalogOptions
from hwsim.spice.process import load_process
from hwsim.spice.sweeps.benches import CellBench, bench_for
from hwsim.spice.transistors import Transistors

USUAL_VALUES: dict[str, tuple[Any, ...]] = {
    "input": (),
    "size": (1, 4, 16),
    "bias": (0.5, 1.0, 4.0),
    "supply": (3.0, 3.3, 3.6),
    "temperature": (0.0, 27.0, 85.0),
    "corner": (),
}
ERROR_UNITS = {Kind.PROB: "% of value", Kind.LOG: "nat", Kind.REAL: "% of range"}
SETTLED = {Kind.PROB: 2.0, Kind.LOG: 0.1, Kind.REAL: 1.0}  # in those units
LEAST_JUDGED = 1e-3  # smaller probabilities are on the curve, but not in its worst error
CHIPS, NOISE_FRAMES, CHIPS_IN_NGSPICE = 256, 256, 32
SETTLING_POINTS = 800  # in a step; with 200, the solver's own lag adds half to the settling of a quick cell


@dataclass(frozen=True)
class SweepPoint:
    """A cell under one set of conditions. Errors, noise and mismatch are in the `ERROR_UNITS` of its kind.

    Noise and mismatch are standard deviations, from the behavioral models; all else is from ngspice. With
    `own_cells`, which have no such model, mismatch is from ngspice too, and noise is not a number.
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
    own_cells: Sequence[str] = ()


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
            [str(p.value), *(f"{float(f'{getattr(p, name):.3g}'):g}".replace("nan", "") for name in FIGURES)]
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
    released = RESTING[1] + EDGE  # signals leave their rests
    shares = released + np.geomspace(EDGE, 1 - released, 80)
    fine = Transistors(net, options, points=SETTLING_POINTS)
    moving = fine.response(batch(np.array([low, high, low])), "out", shares.tolist())[:, 1 + lag :, 0]
    unsettled = (abs(in_units(moving, moving[-1])) > SETTLED[kind]).any(axis=1)
    settled = shares[np.flatnonzero(unsettled).max(initial=-1) + 1] - released

    def error_on_chip(seed: int) -> float:
        values = Transistors(net, options, seed=seed).trace(usual[0], ["x", "out"]).values
        right = spec.apply(net, unit, values, usual[0].lengths)["out"]
        return float(in_units(values["out"][-1, 0], right[-1, 0]))

    usual = [batch(np.full(frames, inputs[3 * len(inputs) // 4])) for frames in (1, NOISE_FRAMES)]
    if options.cells:
        noise, mismatch = np.nan, np.std(in_parallel(error_on_chip, range(CHIPS_IN_NGSPICE), options.workers))
    else:
        chips, noisy = _modelled(net, options, *usual)
        noise, mismatch = (
            in_units(noisy[lag:], np.array(noisy[lag:].mean())).std(),
            in_units(chips, np.array(np.median(chips))).std(),
        )

    flat = circuit.hierarchy.drawn
    own, seconds = flat.owners == "out", circuit.timing.step_seconds
    bare = Transistors(bench.netlist(bare=True), replace(options, cells=None), frame_seconds=seconds).trace(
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
        float(noise),
        float(mismatch),
        1e9 * (trace.facts["power_watts"] - bare.facts["power_watts"]),
        float(flat.areas_um2[own].sum()),
        sum(isinstance(device, Mos) for device, mine in zip(flat.devices, own, strict=True) if mine),
        trace.facts.get("own_cells", ()),
    )


def _modelled(net: Netlist, options: AnalogOptions, short: Batch, long: Batch) -> tuple[Floats, Floats]:
    """The behavioral output: of many chips with the cell's own mismatch, and of many frames with noise."""
    settled = max(options.frame_seconds or STEP_SECONDS, LEAST_STEP_SECONDS / options.bias)
    model = Behavioral(net, options, frame_seconds=settled)
    fit, flat = model.fit, model.flat
    draws = flat.draw(range(CHIPS), ["out"])
    chips = np.array([v["out"][-1, 0] for v in Chips(net, fit, flat, draws, None).run(short, ["out"])])
    return chips, Chips(net, fit, flat, flat.draw([None], ["out"]), 0).run(long, ["out"])[0]["out"][:, 0]
