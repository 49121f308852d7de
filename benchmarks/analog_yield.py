"""Yield on GF180MCU, on the behavioral models: `python benchmarks/analog_yield.py`. It takes about two CPU minutes."""

import time

import numpy as np
from analog import DIGITS, GROWN, PDK, VOWELS, vowel, words
from places import DATA

import hwsim
from hwsim.netlist import bind
from hwsim.spice.montecarlo import MonteCarlo

CHIPS = 1000


def trial_of(title, net, batch, truth, **options):
    trial = MonteCarlo(net, batch, truth, chips=CHIPS, pdk=PDK, workers=1, **options)
    print(f"{title}: float gets {trial.float_accuracy:.1%} of {len(trial.rows)} decisions.")
    return trial


def lot(trial, size, grow=None):
    start = time.process_time()
    found = trial.lot(size, grow)
    low, high = found.interval
    print(
        f"| {'grown' if grow else size} | {found.area_um2 / 1e6:.3g} mm² | {found.watts * 1e6:.3g} µW "
        f"| {np.median(found.accuracies):.1%} | {found.share_good:.1%} | {low:.1%} to {high:.1%} "
        f"| {time.process_time() - start:.1f} s |",
        flush=True,
    )


def digits():
    net, data = words(10), np.load(DATA / "digits" / "test-symbols.npz")
    given = (
        net,
        bind(net, data["X"], data["lengths"]),
        (data["lengths"].cumsum() - 1, data["labels"].astype(int)),
    )
    trial = trial_of("Ten digits", *given, bias=DIGITS["bias"])
    for size in 1, 2:
        lot(trial, size)
    print("Decisions changed at size 1:", ", ".join(f"{unit} {x:.2%}" for unit, x in trial.blame(1).items()))


def vowels():
    """Two of a recording's 179 decisions are over a point, so a long sample drawn from the model is judged too."""
    for name, model in zip(VOWELS, hwsim.load(DATA / "vowels" / "one-two.json"), strict=True):
        net, spoken = vowel(name)
        for source, X in ("recorded", spoken), ("synthetic", model.sample(1000)[0].ravel()):
            truth = np.arange(len(X) - 1), X[1:].astype(int)
            trial = trial_of(f"Vowel {name}, {source}", net, bind(net, X), truth)
            lot(trial, 1)
            if name == "two":
                lot(trial, 1, GROWN)


if __name__ == "__main__":
    digits()
    vowels()
