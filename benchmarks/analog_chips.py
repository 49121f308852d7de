"""Seeded chips on GF180MCU, in ngspice: `python benchmarks/analog_chips.py [PART]...`.

Parts: chips, conditions, back_to_back, leak, pace. Three words cost several CPU seconds a frame, so `chips` and
`conditions` run the shortest test utterance of the digits 0 to 2. Finished runs are cached.
"""

import sys
import time

import numpy as np
from analog import DIGITS, PDK, child_seconds, report, utterances, vowel, words

import hwsim
from hwsim.models import HMM, Discrete
from hwsim.netlist import bind
from hwsim.reference import Reference
from hwsim.spice import Behavioral, Transistors
from hwsim.spice.montecarlo import rms_distance

WORDS = {"pdk": PDK, **DIGITS}


def shortest(count):
    X, lengths, _ = utterances(range(3), 30)
    chosen = sorted(np.split(X, np.cumsum(lengths)[:-1]), key=len)[:count]
    return np.concatenate(chosen), list(map(len, chosen))


def chips():
    net = words(3)
    batch = bind(net, *shortest(1))
    exact = Reference(net).trace(batch, ["score"]).values["score"]
    for seed in (1, 2, 3):
        before, model = child_seconds(), Behavioral(net, **WORDS, seed=seed)
        trace = Transistors(net, **WORDS, seed=seed).trace(batch, ["score", "pick.index"])
        slow, real = child_seconds() - before, trace.values
        model.trace(batch, list(real))
        start = time.process_time()
        found = [model.trace(batch, list(real)).values for _ in range(20)][-1]
        fast = (time.process_time() - start) / 20
        same = real["pick.index"] == found["pick.index"]
        distances = (rms_distance(real["score"], other, True) for other in (found["score"], exact))
        print(
            f"Chip {seed}: decides {real['pick.index'][-1, 0]}, the models {found['pick.index'][-1, 0]}, float "
            f"{exact[-1].argmax()}; the same leader in {same.sum()} of {len(same)} frames; RMS nats from the models "
            "{:.3f}, from float {:.3f}; ".format(*distances)
            + f"{trace.facts['power_watts'] * 1e6:.2f} µW, estimated {model.flat.watts * 1e6:.2f}; "
            f"{slow:.0f} s against {fast * 1e3:.2f} ms",
            flush=True,
        )


def conditions():
    for given in ({}, {"temperature": 70}, {"temperature": 0}, {"corner": "ss"}, {"corner": "ff"}):
        report("Digits 0 to 2, chip 1", words(3), *shortest(1), **WORDS, seed=1, **given)


def back_to_back():
    report("Digits 0 to 2, chip 1, back to back", words(3), *shortest(10), **WORDS, seed=1, back_to_back=True)


def leak():
    coin = HMM("coin", [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Discrete([[0.5, 0.5], [0.1, 0.9]]))
    for siemens in (1e-15, 0):
        report(
            f"Coin, {siemens:g} S",
            hwsim.networks.predictor(coin),
            coin.sample(300)[0],
            pdk=PDK,
            leak_siemens=siemens,
        )


def pace():
    """Six surprising frames of a vowel, with every current grown as the frame rate is."""
    net, X = vowel(0)
    for rate in (8000, 1000, 100):
        report("Predictor", net, X[44:50], pdk=PDK, frame_seconds=1 / rate, bias=rate / 100)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chips, conditions, back_to_back, leak, pace)}
    for name in sys.argv[1:] or parts:
        parts[name]()
