"""The figures behind the behavioral cell models, fitted to ngspice's sweeps and cached per process."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hwsim import progress
from hwsim.cache import cached, digest
from hwsim.netlist import Builder, Kind, Netlist, bind, join
from hwsim.netlist.wire import Floats
from hwsim.spice import cells, ngspice
from hwsim.spice.cells.amplifiers import MILLER_FARADS
from hwsim.spice.cells.behavior import Fit, Law
from hwsim.spice.cells.parts import (
    BIAS,
    COMMON,
    GROUND,
    ONE,
    RAIL_VOLTS,
    SOURCE,
    SUPPLY,
    TRANSLINEAR,
    UNIT_AMPS,
    Capacitor,
    Device,
    Mos,
    Parts,
    Size,
)
from hwsim.spice.cells.translinear import BRANCH, BRANCHES_PER_UNIT, COLLECTING, LOAD_VOLTS
from hwsim.spice.mapping.drives import REST_SHARE
from hwsim.spice.mapping.flat import CURRENT
from hwsim.spice.ngspice import deck
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import Process
from hwsim.spice.transistors import Transistors

MID_VOLTS, LOAD_FARADS = 1.9, (0.5e-12, 3e-12)
CPU_LIMIT_SECONDS = 60


@cache
def _source_digest() -> bytes:
    """Any change to the cells, their bench or the fitting makes every cached fit stale."""
    return digest(path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))


def fitted(process: Process, options: AnalogOptions, step_seconds: float, warmth: float) -> Fit:
    """The fit for the process of these options, on references of the chip's own `warmth`. It takes a few seconds."""
    nominal = replace(
        options,
        faults=(),
        grow={},
        seed=None,
        size=1,
        noise=False,
        back_to_back=False,
        points=deck.FINE_POINTS,
        frame_seconds=step_seconds,
    )

    def make() -> bytes:
        with progress.task("Fitting the cell models"):
            return json.dumps(_fit(process, nominal, warmth)).encode()

    conditions = repr((process, step_seconds, warmth))
    inputs = ngspice.build_digest(ngspice.find_ngspice()), _source_digest(), conditions
    translinear, branch, mirror, *figures = json.loads(cached("cells", inputs, make))
    return Fit(Law(*translinear), Law(*branch), Law(*mirror), *figures)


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
    options = f".options temp={process.celsius:g} abstol=1e-17 {deck.OPTIONS}"  # the first one holds
    circuit.raw_spice = "\n".join([process.models, options, f".save {' '.join(vectors)}", analysis])
    return ngspice.simulate(deck.deck_text(circuit), vectors, end, CPU_LIMIT_SECONDS)


def _law(
    process: Process, size: Size, sources: Sequence[float], least: float, most: float, count: int = 1
) -> Law:
    """Of `count` in parallel, fitted to sweeps of the gate over currents from `least` to `most` units."""
    from scipy.optimize import least_squares

    sign, usual = (1, RAIL_VOLTS[SOURCE]) if size.polarity == "n" else (-1, process.supply_volts)
    drains = (0.3, 0.5, 0.8, 1.3) if size.polarity == "n" else (0.45, 0.7, 1.7, 2.0)
    points = [(source, drain) for source in sources for drain in drains]
    volts: dict[str, Any] = {"g": 0}
    for i, (source, drain) in enumerate(points):
        volts |= {f"s{i}": usual + source, f"d{i}": usual + source + sign * drain}
    devices = [
        Mos(f"d{i}", "g", f"s{i}", Size(size.polarity, *process.drawn(*size))) for i in range(len(points))
    ]
    names, end = [f"@m{i}[id]" for i in range(len(points))], round(process.supply_volts, 2)
    gate, found = _analyse(process, devices, volts, f".dc vg 0 {end + 0.005} 0.01", names, end)
    s, d = np.array(points).T[:, :, None] + 0 * gate
    shares = count * np.abs([found[name] for name in names]) / (UNIT_AMPS * process.bias)
    kept = (shares > least) & (shares < most)
    gates, s, d, logs = (sign * (gate - usual - s))[kept], s[kept], d[kept], np.log(shares[kept])

    def misfit(figures: Floats) -> Floats:
        """The last terms keep the body's figures at 0 where the source never moves."""
        return np.append(np.log(Law(*figures).share(gates, s, d)) - logs, 1e-3 * figures[3:6])

    best = least_squares(
        misfit, [gates.max() - 0.1, process.volts_per_nat, 0.01, 0, 0, 0, 0, 0], x_scale="jac"
    )
    return Law(*best.x.tolist())


def _noise_squared(process: Process, farads: float) -> float:
    """Of a buffer's output on this load, from 1 Hz up."""
    built = {
        cell: Parts(process, {"out": farads}) for cell in (cells.Bias(BIAS), cells.Maximum("out", ("x",)))
    }
    for cell, parts in built.items():
        cell.build(parts)
    devices = [device for parts in built.values() for device in parts.devices.values()]
    devices.append(Capacitor("out", GROUND, farads))
    analysis = f".nodeset v(out)={MID_VOLTS}\n.noise v(out) vx dec 10 1 1.01e7"
    volts = {"x": f"dc {MID_VOLTS} ac 1"}
    hertz, found = _analyse(process, devices, volts, analysis, ["onoise_spectrum"], 0.9e7)
    return float(np.trapezoid(found["onoise_spectrum"] ** 2, hertz))


def _calibrating() -> tuple[Netlist, Floats]:
    """A netlist with every kind of amplifier, and data for it."""
    b = Builder("calibration")
    x, row = b.input("x", 1, low=-3, high=3), b.symbols("row", 8, source="U")
    steep = b.sum("steep", x, [[60]], kind=Kind.LOG)
    deep, _ = b.normalize("deep", join([steep, b.constant("zero", 0, Kind.LOG)]))
    odds = b.activation("odds", deep[1:], "exp")
    outputs = {
        "sums": b.sum("sums", x, [[1], [-1]]),
        "table": b.lookup("table", row, np.linspace(-1, 1, 8) ** 3, Kind.REAL),
        "matched": b.max("matched", x)[0],
        "plain": b.normalize("plain", b.sum("score", x, [[10]], [-30], kind=Kind.LOG), free=True)[1],
        "load": b.sum("load", odds, [[1]], kind=Kind.REAL),
        "split": b.sum("split", odds, [[1]]),
        "floor": b.max("floor", deep[:1])[0],
        "tanh": b.activation("tanh", x, "tanh"),
        "square": b.activation("square", x, "square"),
    }
    return b.build(outputs), np.random.RandomState(0).permutation(np.linspace(-3, 3, 10))


def _fit(process: Process, options: AnalogOptions, warmth: float) -> Fit:
    from scipy.optimize import curve_fit, least_squares

    net, given = _calibrating()
    bench = Transistors(net, options)
    bench.flat = replace(bench.flat, warmth=warmth)
    batch, schematic, timing = bind(net, given, U=np.arange(len(given)) % 8), bench.schematic, bench.timing
    nodes = dict.fromkeys(node for cell in schematic.cells for node in cell.ports.values())
    vectors = {node: bench.hierarchy.vector(f"v({node})") for node in nodes}
    text, ends = bench.deck(batch).removesuffix(".end\n") + ".save all\n.end\n", timing.ends(len(given))
    times, saved = ngspice.simulate(text, list(vectors.values()), ends[-1], CPU_LIMIT_SECONDS)
    volts, rests = (
        {node: np.interp(at, times, saved[vector]) for node, vector in vectors.items()}
        for at in (ends, ends - (1 - REST_SHARE) * timing.step_seconds)
    )
    moved = {node: volts[node] - rests[node] for node in nodes}
    pins = bench.flat.pins(None)

    causes, errors = [], []
    for cell in schematic.cells:
        if isinstance(cell, cells.Adder) and cell.noise_gain < 10:
            out, gain, per_farad = volts[cell.out], cell.noise_gain, 1 / (cell.feedback * process.cap_unit_ff)
            plus = sum((moved[node] * units for node, units in cell.terms if units > 0), 0 * out)
            exact = rests[cell.rest] + sum(moved[node] * units for node, units in cell.terms) / cell.feedback
            charges = per_farad * cell.balanced + 0 * out, per_farad * (not cell.balanced) + 0 * out
            sag = pins[COMMON] - out
            within = (exact > RAIL_VOLTS[SOURCE]) & (exact < process.supply_volts - 0.3)
            causes.append(
                np.column_stack([*charges, per_farad * sag, gain * sag, plus / cell.feedback])[within]
            )
            errors.append((out - exact)[within])
    # A few readings have not quite settled, and must not pull the fit.
    cause, error = np.vstack(causes), np.concatenate(errors)
    best = least_squares(lambda x: cause @ x - error, np.zeros(5), x_scale="jac", loss="cauchy", f_scale=2e-5)
    adder = best.x * [1e-15, 1e-15, 1e-15, 1, 1]

    def buffer(signal: str) -> list[float]:
        (cell,) = (c for c in schematic.cells if c.out == schematic.nodes[signal][0])
        x = volts[cell.ports["input0"]]
        return list(np.polyfit(x, volts[cell.out] - x, 1))

    def swing(cell: cells.Gilbert) -> Floats:
        return (volts[cell.out] - volts[cell.minus]) / cell.swing_volts / pins[CURRENT]

    pair, multiplier = (cell for cell in schematic.cells if isinstance(cell, cells.Gilbert))

    def lower(x: Floats, gain: float, volts: float, rise: float) -> Floats:
        return gain * np.tanh(x / volts) * (1 + rise * np.log((1 + np.exp(2 * x / volts)) / 2))

    (tail_gain, tanh_volts, tail_rise), _ = curve_fit(lower, moved[pair.a[0]], swing(pair), (1, 0.07, 0))
    (multiplier_volts,), _ = curve_fit(
        lambda x, v: lower(x, tail_gain, v, tail_rise) * np.tanh(x / v),
        moved[multiplier.a[0]],
        swing(multiplier),
        (0.07,),
    )
    law = _law(process, TRANSLINEAR, (-0.1, 0, 0.2), 1e-4, 2)
    (load,) = (rests[cell.out][0] for cell in schematic.cells if isinstance(cell, cells.Load))
    unit = (pins[COMMON] - load) / LOAD_VOLTS * np.exp(law.drain * (rests[ONE][0] - load))
    branch = _law(process, BRANCH, (0.4, 0.6, 0.8, 1.0), 1e-4, 1.5, BRANCHES_PER_UNIT)
    (splitter,) = (cell for cell in schematic.cells if isinstance(cell, cells.Splitter))
    ((drain, gate, _),), source = splitter.branches, volts[splitter.out]
    carried = branch.share(volts[gate] - source, source - RAIL_VOLTS[SOURCE], volts[drain] - source)
    noises = [_noise_squared(process, farads) for farads in LOAD_FARADS]
    return Fit(
        law,
        branch,
        _law(process, COLLECTING, (0,), 1e-3, 2),
        buffer("plain.scale"),
        buffer("matched"),
        volts[schematic.nodes["floor"][0]].min(),
        adder.tolist(),
        tanh_volts,
        multiplier_volts,
        tail_gain,
        tail_rise,
        unit / pins[CURRENT],
        carried.min() / splitter.width,
        np.linalg.solve([[1 / MILLER_FARADS, 1 / farads] for farads in LOAD_FARADS], noises).tolist(),
    )
