"""A kit's figures for its process file: `python benchmarks/analog_kits.py DIR`."""

import re
import sys

import numpy as np

from hwsim.spice import ngspice
from hwsim.spice.cells.amplifiers import PULL_UP, matched_mirror
from hwsim.spice.cells.parts import SINK_AMPS, UNIT_AMPS
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import load_process


def gate_volts(process, polarity, size, amps, source=0.0, drain=0.65, models=None):
    """Vgs at these currents, with the source this far from the bulk."""
    sign = 1 if polarity == "n" else -1
    deck = f"""figures
{models or process.models}
vs s 0 {sign * source}
vd d s {sign * drain}
vg g s 0
m0 d g s 0 {process.mos(polarity).model} {process.geometry(polarity, *size)}
.options gmin=1e-18 abstol=1e-17
.save @m0[id]
.dc vg {-sign * 0.2} {sign * 1.6} {sign * 0.002}
.end
"""
    gate, found = ngspice.simulate(deck, ["@m0[id]"], -2, 60)
    return np.interp(np.log(amps), np.log(abs(found["@m0[id]"]) + 1e-30), sign * gate)


def equivalent_avt(process, polarity, size, source):
    """sky130 varies three parameters of a card. This is the A_VT that spreads Vgs as much, at 1 nA."""
    usual, area = gate_volts(process, polarity, size, 1e-9, source), size[0] * size[1]
    shifts = {}
    for name in "voff", "nfactor", "toxe":
        models = re.sub(rf"( {name} = \{{[^}}]*\+)mc_mm_switch\*\(0\)", rf"\g<1>{area**-0.5}", process.models)
        shifts[name] = 1e3 * (gate_volts(process, polarity, size, 1e-9, source, models=models) - usual)
    pair = {name: round(float(shift * (2 * area) ** 0.5), 1) for name, shift in shifts.items()}
    return f"{np.hypot.reduce(list(pair.values())):.1f} mV·µm, from {pair}"


def figures(pdk=None):
    process, amps = load_process(AnalogOptions(pdk=pdk)), 1e-10 * np.exp([-0.5, 0.5])
    low, high = gate_volts(process, "n", (40, 1), amps, 0.9)
    print(f"slope = {(high - low) / (process.volts_per_nat / process.slope):.3f}")
    near, far = (gate_volts(process, "n", (40, 1), 1e-10, 0.9, drain) for drain in (0.4, 0.9))
    print(f"drain_per_volt = {(near - far) / (high - low) / 0.5:.3f}")
    weak, moderate = gate_volts(process, "n", (40, 1), [1e-10, 100 * UNIT_AMPS], 0.9)
    print(f"bend_nats = {((moderate - weak) / (high - low) - np.log(100 * UNIT_AMPS / 1e-10)) / 10:.3f}")
    aspects = np.geomspace(8, 0.25, 11)
    pull_up, *mirrors = (
        gate_volts(process, "p", process.drawn(*size), SINK_AMPS)
        for size in (PULL_UP, *map(matched_mirror, aspects))
    )
    print(f"mirror_aspect = {np.interp(pull_up, mirrors, aspects):.2f}")
    if "mc_mm_switch" in process.models:
        for polarity, size, source in ("n", (40, 1), 0.9), ("n", (8, 2), 0.9), ("p", (2, 4), 0):
            print(f"{polarity}MOS {size[0]}/{size[1]}: {equivalent_avt(process, polarity, size, source)}")


if __name__ == "__main__":
    figures(*sys.argv[1:])
