"""The behavioral back end beside ngspice, and Monte Carlo: `python benchmarks/analog_behavioral.py [PART]...`.

Parts: fidelity, lots, predictor. The models are fitted on single cells, so no network or data here is in the fit.
ngspice's time is measured in an empty cache, and both times are CPU time on one core.
"""

import os
import sys
import tempfile
import time

import numpy as np
from analog import DATA, DIGITS, PDK, ROOT, child_seconds, utterances, vowel, words

import hwsim
from hwsim.netlist import bind
from hwsim.reference import Reference
from hwsim.report.analog import plot_yield
from hwsim.spice import Behavioral, Transistors
from hwsim.spice.montecarlo import MonteCarlo, rms_distance

CHIPS = 512


def compare(title, net, X, signals, seed):
    batch, model = bind(net, X), Behavioral(net, seed=seed)
    found = model.trace(batch, signals).values
    start = time.process_time()
    for _ in range(20):
        model.trace(batch, signals)
    fast = (time.process_time() - start) / 20
    start = child_seconds()
    real = Transistors(net, seed=seed).trace(batch, signals).values
    slow = child_seconds() - start
    exact = Reference(net).trace(batch, signals).values
    distances = [
        [rms_distance(real[name], other[name], net.signals[name].kind.is_log) for other in (found, exact)]
        for name in signals
    ]
    text = "; ".join(f"{name} {a:.2g} / {b:.2g}" for name, (a, b) in zip(signals, distances, strict=True))
    worst = max(a / b for a, b in distances)
    print(
        f"| {title} | {'none' if seed is None else seed} | {len(X)} | {text} | {worst:.2f} "
        f"| {slow:.0f} s | {1e3 * fast:.2f} ms | {slow / fast:,.0f}× |",
        flush=True,
    )


def fidelity():
    print(
        "| Network | Chip | Frames | RMS from transistors: behavioral / float | Ratio | ngspice | Models | Speed |"
    )
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as os.environ["HWSIM_CACHE"]:
        for seed in (None, 1):
            compare("Vowel two", *vowel(1), ["state", "next"], seed)
            compare("Digits 0 to 2", words(3), utterances([1], 1, skip=10)[0], ["score"], seed)
    del os.environ["HWSIM_CACHE"]


def lot_row(trial, size):
    start = time.process_time()
    lot = trial.lot(size)
    low, high = lot.interval
    print(
        f"| {size} | {lot.area_um2 / 1e6:.3g} | {lot.watts * 1e6:.3g} | {np.median(lot.accuracies):.1%} "
        f"| {lot.share_good:.1%} | {low:.1%} to {high:.1%} | {time.process_time() - start:.1f} |",
        flush=True,
    )
    return lot


def yields(net, X, lengths, truth, sizes, **options):
    trial = MonteCarlo(net, bind(net, X, lengths), truth, chips=CHIPS, pdk=PDK, workers=1, **options)
    print(f"Float gets {trial.float_accuracy:.1%} of {len(trial.rows)} decisions.")
    print("| Size | Area, mm² | µW | Median accuracy | Yield | 95% interval | CPU s |\n" + "| --- " * 7 + "|")
    return trial, [lot_row(trial, size) for size in sizes]


def lots():
    net = hwsim.networks.viterbi(hwsim.load(DATA / "digits" / "discrete-10x8.json"))
    X, lengths, labels = utterances(range(10), 30)
    truth = np.cumsum(lengths) - 1, labels
    yields(net, X, lengths, truth, [DIGITS["size"]], bias=DIGITS["bias"])
    trial, found = yields(net, X, lengths, truth, (1, 2))
    title = (
        f"Ten digits: {CHIPS:,} chips a size, simulated on behavioral models\n{trial.model.facts['process']}"
    )
    plot_yield(found, trial.float_accuracy, title, ROOT / "reports" / "cells" / "yield.png")
    print("Decisions changed at size 1:", ", ".join(f"{unit} {x:.2%}" for unit, x in trial.blame(1).items()))


def predictor():
    """Each vowel's chip is also sized for 99% on its training samples, and then judged on the others."""
    for number, name in enumerate(["one", "two"]):
        (net, X), seen = vowel(number), np.loadtxt(DATA / "vowels" / f"{name}-train.txt")
        trial, _ = yields(net, X, None, (np.arange(len(X) - 1), X[1:].astype(int)), (1, 2, 3))
        truth = np.arange(len(seen) - 1), seen[1:].astype(int)
        grow = MonteCarlo(net, bind(net, seen), truth, chips=CHIPS, pdk=PDK, workers=1).sized_for(0.99).grow
        lot = trial.lot(1, grow)
        print(
            f"Grown by {grow}: {lot.area_um2 / 1e6:.3g} mm², {lot.watts * 1e6:.3g} µW, yield {lot.share_good:.1%}"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["fidelity", "lots", "predictor"]:
        {"fidelity": fidelity, "lots": lots, "predictor": predictor}[part]()
