"""Yield on GF180MCU, on the behavioral models: `python benchmarks/analog_yield.py`. It takes three CPU minutes."""

import itertools
import time
from dataclasses import replace

import numpy as np
from analog import DIGITS, GROWN, PDK, VOWELS, vowel, words
from places import DATA

import hwsim
from hwsim.netlist import bind
from hwsim.spice.montecarlo import MonteCarlo

CHIPS = 1000
FOLDS, CHIPS_PER_FOLD = 8, 128


def trial_of(title, net, batch, truth, **options):
    trial = MonteCarlo(net, batch, truth, chips=CHIPS, pdk=PDK, workers=1, **options)
    print(f"{title}: float gets {trial.float_accuracy:.1%} of {len(trial.rows)} decisions.")
    return trial


def lot(trial, size, grow=None):
    start = time.process_time()
    found = trial.lot(size, grow)
    low, high = found.interval
    print(
        f"| {size}{', grown' * bool(grow)} | {found.area_um2 / 1e6:.3g} mm² | {found.watts * 1e6:.3g} µW "
        f"| {np.median(found.accuracies):.1%} | {found.share_good:.1%} | {low:.1%} to {high:.1%} "
        f"| {time.process_time() - start:.1f} s |",
        flush=True,
    )


def spoken(name, fold=0, folds=1):
    """Every `folds`th utterance of a set: its batch, and the rows of its right answers."""
    net, data = words(10), np.load(DATA / "digits" / f"{name}-symbols.npz")
    chosen = np.arange(len(data["lengths"])) % folds == fold
    X, lengths = data["X"][np.repeat(chosen, data["lengths"])], data["lengths"][chosen]
    return net, bind(net, X, lengths), (lengths.cumsum() - 1, data["labels"][chosen].astype(int))


def chosen_size():
    """The least size at which the yield's interval lies above 99%, on the training utterances.

    Yield depends on how many decisions judge a chip, so each chip hears an eighth of them: as many as the test set has.
    """
    options = {"chips": CHIPS_PER_FOLD, "pdk": PDK, "workers": 1, "bias": DIGITS["bias"]}
    trials = [
        MonteCarlo(*spoken("train", k, FOLDS), seed=CHIPS + k * CHIPS_PER_FOLD, **options)
        for k in range(FOLDS)
    ]
    for size in itertools.count(1):
        lots = [trial.lot(size) for trial in trials]
        pooled = replace(
            lots[0], accuracies=np.concatenate([x.accuracies for x in lots]), good=sum(x.good for x in lots)
        )
        print(
            f"Training, size {size}: {pooled.share_good:.1%}, and at least {pooled.interval[0]:.1%}",
            flush=True,
        )
        if pooled.interval[0] >= 0.99:
            return size


def digits():
    size = chosen_size()
    trial = trial_of(
        f"Ten digits, for which training chose size {size}", *spoken("test"), bias=DIGITS["bias"]
    )
    for each in sorted({1, 2, size}):
        lot(trial, each)
    print("Decisions changed at size 1:", ", ".join(f"{unit} {x:.2%}" for unit, x in trial.blame(1).items()))


def vowels():
    """Two of a recording's 179 decisions are over a point, so a long sample drawn from the model is judged too."""
    for name, model in zip(VOWELS, hwsim.load(DATA / "vowels" / "one-two.json"), strict=True):
        net, recorded = vowel(name)
        for source, X in ("recorded", recorded), ("synthetic", model.sample(1000)[0].ravel()):
            truth = np.arange(len(X) - 1), X[1:].astype(int)
            trial = trial_of(f"Vowel {name}, {source}", net, bind(net, X), truth)
            lot(trial, 1)
            if name == "two":
                lot(trial, 1, GROWN)
                lot(trial, 2, GROWN)


if __name__ == "__main__":
    digits()
    vowels()
