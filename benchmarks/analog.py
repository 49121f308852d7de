"""Whole chips in ngspice, against float and the behavioral models: `python benchmarks/analog.py [PART]...`.

All parts take over an hour of CPU time, as three words cost 5 to 10 s a frame. That is why they hear only the shortest
test utterances. Finished runs are cached, so an interrupted benchmark resumes; a cached run shows no CPU time.
"""

import argparse
import os
import resource
import time

import numpy as np
from places import DATA

import hwsim
from hwsim.models import HMM, Discrete
from hwsim.netlist import bind, prune
from hwsim.reference import Reference
from hwsim.spice import Behavioral, Transistors
from hwsim.spice.montecarlo import rms_distance

PDK, SKY130 = DATA / "pdk" / "gf180mcu", DATA / "pdk" / "sky130"
WORKERS = int(os.environ.get("HWSIM_WORKERS", os.cpu_count()))
VOWELS = "one", "two"
DIGITS = {"size": 2, "bias": 0.5}  # the largest whole size within 2 mm², on the power of size 1
# The copies fill 0.6 mm², each unit's about in proportion to the spread that it gives to near ties in the training
# samples, over the root of its area.
GROWN = {"next": 16, "pick": 25, "emission": 4, "predicted": 3, "prior": 3, "state": 2, "joint": 3}
AUDIO_BIAS = 22  # of 16, 22, 30, 40 and 60, that with the least error on training samples


def child_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def vowel(name):
    model = hwsim.load(DATA / "vowels" / "one-two.json")[VOWELS.index(name)]
    return hwsim.networks.predictor(model), np.loadtxt(DATA / "vowels" / f"{name}-test.txt")


def words(count):
    models = hwsim.load(DATA / "digits" / "discrete-10x8.json")
    return prune(hwsim.networks.viterbi(models[:count]), ["score", "winner"])


def shortest(digits, count=1):
    """The shortest test utterances of these digits: X and lengths."""
    data = np.load(DATA / "digits" / "test-symbols.npz")
    sequences = np.split(data["X"], np.cumsum(data["lengths"])[:-1])
    spoken = (x for x, label in zip(sequences, data["labels"].astype(int), strict=True) if label in digits)
    chosen = sorted(spoken, key=len)[:count]
    return np.concatenate(chosen), list(map(len, chosen))


def report(title, net, X, lengths=None, pdk=PDK, **options):
    """One row of `check`. Gives the CPU time."""
    before = child_seconds()
    result = hwsim.check(net, X, lengths, ["spice"], workers=WORKERS, pdk=pdk, **options)
    verdicts, seconds = result.backends["spice"], child_seconds() - before
    facts, changes = verdicts.facts, verdicts.decisions.changes
    errors = ", ".join(f"{o.output} {o.deviation.error.max():.3g}" for o in verdicts.within_budget.outputs)
    gap = f" (float's gap at most {max(change.gap for change in changes):.2g})" if changes else ""
    print(
        f"| {title} | {facts['process']} | {result.frames} | {errors} "
        f"| {len(changes)} of {verdicts.decisions.count}{gap} | {'pass' if result.passed else 'FAIL'} "
        f"| {facts['transistors']:,} | {facts['power_watts'] * 1e6:.2f} µW | {facts['frames_per_second']:g} "
        f"| {seconds:.0f} |",
        flush=True,
    )
    return seconds


def beside_models(title, net, signals, X, lengths=None, leak_siemens=0.0, **options):
    """That row, and then the same chip on the behavioral models."""
    slow = report(title, net, X, lengths, leak_siemens=leak_siemens, **options)
    batch, model = bind(net, X, lengths), Behavioral(net, pdk=PDK, **options)
    kinds = Transistors(net, model.options, leak_siemens=leak_siemens), model, Reference(net)
    real, found, exact = (kind.trace(batch, [*signals, "pick.index"]).values for kind in kinds)
    start = time.process_time()
    for _ in range(20):
        model.trace(batch, list(found))
    fast = (time.process_time() - start) / 20
    for name in signals:
        near, far = (rms_distance(real[name], x[name], net.signals[name].kind.is_log) for x in (found, exact))
        print(f"  {name}: RMS {near:.2g} from the models, {far:.2g} from float; ratio {near / far:.2f}")
    same = (real["pick.index"] == found["pick.index"])[:, 0]
    ends = same[np.cumsum(batch.lengths) - 1]
    print(
        f"  The models' winner in {same.sum()} of {len(same)} frames, and at {ends.sum()} of {len(ends)} ends; "
        f"{model.flat.watts * 1e6:.2f} µW estimated; {fast * 1e3:.2f} ms, {slow / fast:,.0f} times as fast",
        flush=True,
    )


def chips():
    for seed, digit in (2, 0), (3, 1):
        beside_models(
            f"Three words, chip {seed}", words(3), ["score"], *shortest([digit]), seed=seed, **DIGITS
        )


def ten_words():
    beside_models("Ten words, chip 1", words(10), ["score"], *shortest(range(10)), seed=1, **DIGITS)


def conditions():
    for corner, celsius in ("typical", 27), ("ss", 0), ("ff", 70), ("ss", 70), ("ff", 0):
        given = {"seed": 1, "corner": corner, "temperature": celsius, **DIGITS}
        beside_models("Three words, chip 1", words(3), ["score"], *shortest(range(3)), **given)


def back_to_back():
    given = {"seed": 1, "back_to_back": True, "leak_siemens": 1e-15, **DIGITS}
    beside_models("Three words, chip 1, back to back", words(3), ["score"], *shortest(range(3), 10), **given)


def vowels():
    for name, grow in ("one", {}), ("two", GROWN):
        net, X = vowel(name)
        beside_models(f"Vowel {name}, chip 1", net, ["state", "next"], X[30:70], seed=1, grow=grow)


def pace():
    net, X = vowel("one")
    for rate in 8000, 4000:
        report("Vowel one", net, X, frame_seconds=1 / rate, bias=AUDIO_BIAS)


def leak():
    coin = HMM("coin", [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Discrete([[0.5, 0.5], [0.1, 0.9]]))
    for siemens in (1e-15, 0):
        report(
            f"Coin, {siemens:g} S", hwsim.networks.predictor(coin), coin.sample(300)[0], leak_siemens=siemens
        )
        given = {"seed": 1, "back_to_back": True, "leak_siemens": siemens, **DIGITS}
        report(f"Three words, chip 1, {siemens:g} S", words(3), *shortest(range(3), 14), **given)


def sky130_vowel():
    net, X = vowel("one")
    report("Vowel one", net, X[36:56], pdk=SKY130)


def sky130_words():
    report("Three words", words(3), *shortest(range(3)), pdk=SKY130)


def main():
    parts = {
        p.__name__: p
        for p in (chips, ten_words, conditions, back_to_back, vowels, pace, leak, sky130_vowel, sky130_words)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    chosen = [parts[name] for name in parser.parse_args().parts or parts]
    print("| Chip | Process | Frames | Errors | Changed | Check | Transistors | Power | Frames/s | CPU s |")
    print("| --- " * 10 + "|")
    for part in chosen:
        part()


if __name__ == "__main__":
    main()
