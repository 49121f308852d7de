"""Whole networks in transistors, against float: `python benchmarks/analog.py [PART]...`.

Parts: vowels, switch, digits, foundry, corners, lippmann, ten, steps. All of them take about an hour of CPU time.
Finished runs are cached, so an interrupted benchmark resumes; a cached run shows no CPU time.
"""

import argparse
import os
import resource
from dataclasses import replace
from pathlib import Path

import numpy as np

import hwsim
from hwsim import progress
from hwsim.budget import WINDOW_NATS
from hwsim.netlist import bind, prune
from hwsim.report.figures import COLOURS, NAMES, figure
from hwsim.spice import Transistors

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HWSIM_DATA", ROOT.parent / "shared" / "data"))
PDK = DATA / "pdk" / "gf180mcu"
DIGITS = {"size": 2, "bias": 0.6}  # as large as 2 mm² allows, on as much current as 10 µW does
NOMINAL = [{}, {"pdk": PDK}]
CORNERS = [{"pdk": PDK, "corner": "ss", "temperature": 0}, {"pdk": PDK, "corner": "ff", "temperature": 85}]
EACH = int(os.environ.get("HWSIM_UTTERANCES", 7))  # of each of the digits 0 to 2
WORKERS = int(os.environ.get("HWSIM_WORKERS", os.cpu_count()))


def child_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def vowel(number):
    model = hwsim.load(DATA / "vowels" / "one-two.json")[number]
    return hwsim.networks.predictor(model), np.loadtxt(DATA / "vowels" / f"{('one', 'two')[number]}-test.txt")


def words(count):
    models = hwsim.load(DATA / "digits" / "discrete-10x8.json")
    return prune(hwsim.networks.viterbi(models[:count]), ["score", "winner"])


def utterances(digits, each, file="test-symbols.npz", skip=0):
    """The first few utterances of each of these digits: X, lengths and labels."""
    data = np.load(DATA / "digits" / file)
    labels, sequences = data["labels"].astype(int), np.split(data["X"], np.cumsum(data["lengths"])[:-1])
    chosen = np.concatenate([np.flatnonzero(labels == digit)[skip : skip + each] for digit in digits])
    return np.concatenate([sequences[i] for i in chosen]), data["lengths"][chosen], labels[chosen]


def report(title, net, X, lengths=None, **options):
    before = child_seconds()
    result = hwsim.check(net, X, lengths, ["spice"], workers=WORKERS, **options)
    verdicts = result.backends["spice"]
    facts, changes = verdicts.facts, verdicts.decisions.changes
    errors = ", ".join(f"{o.output} {o.deviation.error.max():.3g}" for o in verdicts.within_budget.outputs)
    gap = f" (float's gap at most {max(change.gap for change in changes):.2g})" if changes else ""
    print(
        f"| {title} | {facts['process']} | {result.frames} | {errors} "
        f"| {len(changes)} of {verdicts.decisions.count}{gap} | {'pass' if result.passed else 'FAIL'} "
        f"| {facts['transistors']:,} | {facts['power_watts'] * 1e6:.1f} µW | {facts['frames_per_second']:g} "
        f"| {child_seconds() - before:.0f} |",
        flush=True,
    )
    return result


def vowels():
    for options in NOMINAL + CORNERS:
        for number, name in enumerate(["one", "two"]):
            report(f"Predictor, {name}", *vowel(number), **options)


def switch():
    net = hwsim.networks.classifier(hwsim.load(DATA / "vowels" / "one-two.json"), forgetting=1e-4)
    report("Classifier, one switch", net, np.r_[vowel(0)[1][:60], vowel(1)[1][:60]])


def digits(conditions=NOMINAL[:1]):
    for options in conditions:
        report("Digits 0 to 2", words(3), *utterances(range(3), EACH)[:2], **options)


def foundry():
    digits(NOMINAL[1:])


def corners():
    digits(CORNERS)


def ten():
    result = report("Ten digits", words(10), *utterances([2, 4, 6], 1)[:2])
    facts = result.backends["spice"].facts
    joules = facts["power_watts"] * result.frames / facts["frames_per_second"] / result.sequences
    area = f"{facts['gate_area_um2']:,} µm² of gate, {facts['capacitor_area_um2']:,} µm² of capacitor"
    print(f"Ten digits: {joules * 1e6:.1f} µJ a decision; {area}", flush=True)


def lippmann():
    """His own net: one variance for all states, so that a state's score is one weighted sum of voltages."""
    models = hwsim.load(DATA / "digits" / "gaussian-10x15.json")
    pooled = np.mean([model.emission.variances for model in models], axis=(0, 1))
    shared = [
        replace(
            m, emission=replace(m.emission, variances=np.broadcast_to(pooled, m.emission.variances.shape))
        )
        for m in models[:3]
    ]
    net = hwsim.networks.viterbi(shared)
    X = utterances([2], 1, "test-features.npz")[0]
    report("Lippmann's net", net, X)

    with figure(ROOT / "reports" / "cells" / "lippmann.png", 8, 5) as made:
        top, bottom = made.subplots(2, sharex=True, height_ratios=(2, 1))
        scores = {}
        for backend, width in ("float", 5), ("rtl", 2), ("spice", 0.9):
            found = hwsim.simulator(net, backend).run(X)["score"]
            scores[backend] = found - found.max(axis=1, keepdims=True)
            lines = top.plot(scores[backend], color=COLOURS[backend], linewidth=width)
            lines[0].set_label(NAMES.get(backend, backend))
            if backend != "float":
                error = abs(scores[backend] - scores["float"]) * (scores["float"] > -WINDOW_NATS)
                bottom.plot(error.max(axis=1), color=COLOURS[backend])
        top.set(
            ylabel="nats from the frame's best", title='Three words × 15 states on a spoken "two", simulated'
        )
        bottom.set(xlabel="frame (10 ms)", ylabel=f"error within {WINDOW_NATS:g} nats")
        top.legend()


def steps():
    """The default time step strides over ringing. Would one 25 times finer find other values?"""
    for net, X, name in (*vowel(0), "state"), (words(1), utterances([0], 1)[0], "score"):
        batch, signals = bind(net, X[:12]), [name]
        coarse, fine = (Transistors(net, points=n).trace(batch, signals).values[name] for n in (32, 800))
        print(f"{net.name}: a finer time step moves {name} by {abs(coarse - fine).max():.2g}", flush=True)


def main():
    parts = {part.__name__: part for part in (vowels, switch, digits, foundry, corners, lippmann, ten, steps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    print(
        "| Network | Process | Frames | Worst errors | Changed | Check | Transistors | Power | Frames/s | CPU s |"
    )
    print("| --- " * 10 + "|")
    with progress.shown():
        for name in parser.parse_args().parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()
