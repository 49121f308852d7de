"""A kit's figures for its process file, and networks on it: `python benchmarks/analog_kits.py PART [DIR]`.

Parts: figures, predictor, words. The kit is sky130 unless DIR is given. HWSIM_FRAMES and HWSIM_UTTERANCES
lengthen the last two, which cost about 3 and 10 s of CPU time a frame.
"""

import os
import re
import sys

import numpy as np
from analog import PDK, report, utterances, vowel, words

from hwsim.spice import ngspice
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import load_process

SKY130 = PDK.parent / "sky130"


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


def figures(pdk=SKY130):
    process, amps = load_process(AnalogOptions(pdk=pdk)), 1e-10 * np.exp([-0.5, 0.5])
    low, high = gate_volts(process, "n", (40, 1), amps, 0.9)
    print(f"slope = {(high - low) / (process.volts_per_nat / process.slope):.3f}")
    near, far = (gate_volts(process, "n", (40, 1), 1e-10, 0.9, drain) for drain in (0.4, 0.9))
    print(f"drain_per_volt = {(near - far) / (high - low) / 0.5:.3f}")
    if "mc_mm_switch" in process.models:
        for polarity, size, source in ("n", (40, 1), 0.9), ("n", (8, 2), 0.9), ("p", (2, 4), 0):
            print(f"{polarity}MOS {size[0]}/{size[1]}: {equivalent_avt(process, polarity, size, source)}")


def predictor(pdk=SKY130):
    net, symbols = vowel(0)
    report("Predictor, one", net, symbols[36 : 36 + int(os.environ.get("HWSIM_FRAMES", 20))], pdk=pdk)


def three_words(pdk=SKY130):
    """The shortest utterances of the digits 0 to 2."""
    X, lengths, _ = utterances(range(3), 30)
    sequences = sorted(np.split(X, np.cumsum(lengths)[:-1]), key=len)[
        : int(os.environ.get("HWSIM_UTTERANCES", 1))
    ]
    report("Digits 0 to 2", words(3), np.concatenate(sequences), list(map(len, sequences)), pdk=pdk)


if __name__ == "__main__":
    {"figures": figures, "predictor": predictor, "words": three_words}[sys.argv[1]](*sys.argv[2:])
