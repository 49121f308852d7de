"""The figures behind the behavioral cell models, fitted to ngspice's sweeps and cached per process."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hwsim import progress
from hwsim.cache import cached, digest
from hwsim.netlist import Builder, Kind, bind, join
from hwsim.netlist.wire import Floats
from hwsim.spice import cells, ngspice
from hwsim.spice.cells.parts import (
    GROUND,
    MIRROR,
    PAIR,
    RAIL_VOLTS,
    SOURCE,
    SUPPLY,
    TRANSLINEAR,
    UNIT_AMPS,
    Device,
    Mos,
    Parts,
    Size,
)
from hwsim.spice.mapping.mapper import MULTIPLIER_INPUT, MULTIPLIER_TRIM
from hwsim.spice.ngspice import deck
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import Process
from hwsim.spice.transistors import Transistors

HOLD_DEGREE = 6
MID_VOLTS = 1.9  # the hold cell's polynomials are in volts from here
USUAL_DRAIN_VOLTS = 0.65
CPU_LIMIT_SECONDS = 60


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

    def volts_per_nat(self, share: float) -> float:
        """I / gm at this current."""
        return self.nat / (1 - self.bend * share**0.5)


class Fit(NamedTuple):
    """A buffer gives V + `offset` + `slope`·V, and stops at `buffer_floor`; an adder at `adder_floor`.

    A hold cell that is given V keeps V plus the polynomial `injection`. A Gilbert
    pair's argument is its input over `tanh_volts`, or `multiplier_volts` if stacked.
    """

    translinear: Law
    pair: Law
    mirror: Law
    offset: float
    slope: float
    buffer_floor: float
    adder_floor: float
    injection: list[float]
    tanh_volts: float
    multiplier_volts: float
    noise_volts: float


@cache
def _source_digest() -> bytes:
    """Any change to the cells, their bench or the fitting makes every cached fit stale."""
    return digest(path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))


def fitted(process: Process, options: AnalogOptions, step_seconds: float) -> Fit:
    """The fit for the process of these options. Making it takes ngspice a second or two."""
    nominal = replace(
        options, faults=(), seed=None, size=1, noise=False, points=8, frame_seconds=step_seconds
    )

    def make() -> bytes:
        with progress.task("Fitting the cell models"):
            return json.dumps(_fit(process, nominal)).encode()

    inputs = ngspice.build_digest(ngspice.find_ngspice()), _source_digest(), repr((process, step_seconds))
    translinear, pair, mirror, *figures = json.loads(cached("cells", inputs, make))
    return Fit(Law(*translinear), Law(*pair), Law(*mirror), *figures)


def _analyse(
    process: Process,
    devices: Sequence[Device],
    volts: Mapping[str, Any],
    analysis: str,
    vectors: Sequence[str],
    end: float,
) -> tuple[Floats, dict[str, Floats]]:
    circuit = deck.new_circuit("hwsim: calibration")
    for node, value in {SUPPLY: process.supply_volts, **volts}.items():
        circuit.V(node, node, GROUND, str(value))
    for number, device in enumerate(devices):
        deck.add_device(circuit, number, device, process)
    options = f".options temp={process.celsius:g} {deck.OPTIONS} abstol=1e-17".replace("abstol=1e-13 ", "")
    circuit.raw_spice = "\n".join([process.models, options, f".save {' '.join(vectors)}", analysis])
    return ngspice.simulate(deck.deck_text(circuit), vectors, end, CPU_LIMIT_SECONDS)


def _law(process: Process, size: Size, sources: Sequence[float], least: float, most: float) -> Law:
    """Fitted to sweeps of the gate, over currents from `least` to `most` units."""
    from scipy.optimize import least_squares

    sign, usual = (1, RAIL_VOLTS[SOURCE]) if size.polarity == "n" else (-1, process.supply_volts)
    drains = (0.3, 0.5, 0.8, 1.3) if size.polarity == "n" else (0.45, 0.7, 1.7, 2.0)
    points = [(source, drain) for source in sources for drain in drains]
    volts: dict[str, Any] = {"g": 0}
    for i, (source, drain) in enumerate(points):
        volts |= {f"s{i}": usual + source, f"d{i}": usual + source + sign * drain}
    devices = [Mos(f"d{i}", "g", f"s{i}", size) for i in range(len(points))]
    names, end = [f"@m{i}[id]" for i in range(len(points))], round(process.supply_volts, 2)
    gate, found = _analyse(process, devices, volts, f".dc vg 0 {end + 0.005} 0.01", names, end)
    s, d = np.array(points).T[:, :, None] + 0 * gate
    shares = np.abs([found[name] for name in names]) / (UNIT_AMPS * process.bias)
    kept = (shares > least) & (shares < most)
    gates, s, d, logs = (sign * (gate - usual - s))[kept], s[kept], d[kept], np.log(shares[kept])

    def misfit(figures: Floats) -> Floats:
        """The last terms keep the body's figures at 0 where the source never moves."""
        return np.append(np.log(Law(*figures).share(gates, s, d)) - logs, 1e-3 * figures[3:6])

    best = least_squares(
        misfit, [gates.max() - 0.1, process.volts_per_nat, 0.01, 0, 0, 0, 0, 0], x_scale="jac"
    )
    return Law(*best.x.tolist())


def _noise_volts(process: Process) -> float:
    """A buffer's output noise, from 1 Hz up."""
    parts = Parts()
    for cell in (cells.Bias(), cells.Maximum("out", ("x",))):
        cell.build(parts)
    analysis = f".nodeset v(out)={MID_VOLTS}\n.noise v(out) vx dec 10 1 1.01e7"
    volts = {"x": f"dc {MID_VOLTS} ac 1"}
    hertz, found = _analyse(process, parts.devices, volts, analysis, ["onoise_spectrum"], 0.9e7)
    return float(np.trapezoid(found["onoise_spectrum"] ** 2, hertz) ** 0.5)


def _fit(process: Process, options: AnalogOptions) -> Fit:
    b = Builder("calibration")
    x = b.input("x", 1, low=-1, high=1)
    steep = b.sum("steep", x, [[400]], kind=Kind.LOG)
    deep, _ = b.normalize("deep", join([steep, b.constant("zero", 0, Kind.LOG)]))
    buffer, _ = b.max("buffer", x)
    outputs = {
        "buffer": buffer,
        "hold": b.delay("hold", buffer),  # what a switch injects depends on what drives it
        "floor": b.max("floor", deep[:1])[0],
        "tanh": b.activation("tanh", x, "tanh"),
        "square": b.activation("square", x, "square"),
    }
    net = b.build(outputs)
    given = np.random.RandomState(0).uniform(-1.1, 1, 48)
    given[::10] = -1.1  # the floor, from which a state starts
    bench = Transistors(net, options)
    found = bench.trace(bind(net, given), ["x", "deep", *outputs]).values
    scales = bench.schematic.scales
    volts = {name: scales[name].zero + scales[name].slope * found[name][:, 0] for name in found}

    inside = given > -1
    slope, offset = np.polyfit(volts["x"][inside], (volts["buffer"] - volts["x"])[inside], 1)
    gave = (volts["hold"][1:] - offset) / (1 + slope)
    injection = np.polyfit(volts["buffer"][:-1] - MID_VOLTS, gave - volts["buffer"][:-1], HOLD_DEGREE)

    # The mapping designs for the process's stated slope factor; these ratios are what it really gets.
    design = 2 * process.volts_per_nat
    tanh = np.polyfit(given, np.arctanh(found["tanh"][:, 0]), 1)[0]
    square = np.polyfit(np.tanh(MULTIPLIER_INPUT * given) ** 2, found["square"][:, 0], 1)[0]
    return Fit(
        _law(process, TRANSLINEAR, (-0.2, 0, 0.25, 0.5, 0.75), 1e-4, 2),
        _law(process, PAIR, (0,), 0.1, 1),
        _law(process, MIRROR, (0,), 1e-3, 1.5),
        offset,
        slope,
        volts["floor"].min(),
        volts["deep"].min(),
        injection.tolist(),
        design / tanh,
        design * (MULTIPLIER_TRIM / square) ** 0.5 / MULTIPLIER_INPUT,
        _noise_volts(process),
    )
