"""The table of docs/frontends.md, and reports/frontends/noise.png: each front end under one recogniser.

    python benchmarks/frontends.py [--keep DIR] [--every N] [--only NAME ...] [noise] [hardware]

It reads the Free Spoken Digit Dataset and the noises of Speech Commands from $HWSIM_DATA. The noisy
recordings, the models and the accuracies stay in DIR, and are not made again.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from places import DATA, ROOT

import hwsim
from hwsim.networks.cochlea import KNEES, Ear, cochlear_cepstra
from hwsim.networks.frontends import FRONTENDS
from hwsim.report.figures import figure
from hwsim.speech.audio import at_rate, read_audio

DIGITS, RATE = DATA / "fsdd", 8000
NAMES = (
    "cepstra",
    "mel",
    "cochlea",
    "floored",
    "ghitza",
    "seneff",
    "shamma",
    "deng-geisler",
    "hunt-lefebvre",
)
DECIBELS = (20, 10, 0)
TRAININGS = ("clean", "noisy")
# A control: the plain cochlea, whose logarithm gives way 36 dB higher, and so hides faint noise.
FRONTENDS["floored"] = partial(Ear, kind="floored", build=partial(cochlear_cepstra, knees=KNEES[3:]))


def noises():
    """Those for training, and those for testing. They share no sample, and only the test has the tap."""
    dishes, bike, tap = (
        at_rate(*read_audio(next(DATA.glob(f"keywords/*/_background_noise_/{name}.flac"))), RATE)
        for name in ("doing_the_dishes", "exercise_bike", "running_tap")
    )
    first, second = zip(*(np.array_split(noise, 2) for noise in (dishes, bike)), strict=True)
    return first, (*second, tap)


def write_mixed(path, recording, noise, decibels, rng):
    """The recording with a stretch of noise, whose power over the whole file is that far below its own."""
    speech, start = read_audio(recording)[0], rng.integers(len(noise) - 3 * RATE)
    noise = noise[start : start + len(speech)]
    mixed = speech + noise * speech.std() / noise.std() * 10 ** (-decibels / 20)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.9 * mixed / np.abs(mixed).max(), RATE, "FLOAT")


def write_noisy(folder):
    """Each training recording at a random level, clean included; each test recording in each noise at each."""
    (training, testing), rng = noises(), np.random.default_rng(0)
    for file in sorted(DIGITS.glob("train/*.wav")):
        level = rng.choice([np.inf, *DECIBELS])
        write_mixed(folder / "train" / file.name, file, training[rng.integers(len(training))], level, rng)
    for level in DECIBELS:
        for file in sorted(DIGITS.glob("test/*.wav")):
            for i, noise in enumerate(testing):
                write_mixed(folder / f"test-{level}" / f"{file.stem}_{i}.wav", file, noise, level, rng)


def trained(keep, name, training="clean"):
    path = keep / f"{name}-{training}.json"
    if not path.exists():
        folder = (DIGITS if training == "clean" else keep) / "train"
        hwsim.save(hwsim.train(folder, kind="gaussian", frontend=name), path)
    return hwsim.load(path)


def accuracies(keep, name):
    """[trainings, levels]: the share of test recordings that float gets right."""
    path = keep / f"{name}-accuracy.json"
    if not path.exists():
        shares = []
        for training in TRAININGS:
            models = trained(keep, name, training)
            sim = hwsim.simulator(models)
            for folder in [DIGITS / "test", *(keep / f"test-{level}" for level in DECIBELS)]:
                data = hwsim.data_for(models, folder)
                out = sim.run(data, outputs=["winner"])
                words = np.array(sim.design.net.decision.labels)[out["winner"][out.lengths.cumsum() - 1]]
                shares.append(np.mean(words == data.labels))
        path.write_text(json.dumps(shares), "utf-8")
    return np.reshape(json.loads(path.read_text("utf-8")), (len(TRAININGS), -1))


def noise(options):
    if not (options.keep / "train").is_dir():
        write_noisy(options.keep)
    found, levels = {}, ["clean", *(f"{level} dB" for level in DECIBELS)]
    print(
        "| Front end |", " | ".join(f"Trained {how}: {level}" for how in TRAININGS for level in levels), "|"
    )
    for name in options.only:
        found[name] = accuracies(options.keep, name)
        print(
            f"| `{name}` |", " | ".join(f"{100 * share:.1f}" for share in found[name].flat), "|", flush=True
        )
    with figure(ROOT / "reports" / "frontends" / "noise.png", 9, 4) as made:
        made.suptitle("Spoken digits (FSDD) in real noise, simulated in float")
        for i, axes in enumerate(made.subplots(1, 2, sharey=True)):
            for name, shares in found.items():
                style = {"cepstra": "k--", "mel": "k:", "cochlea": "k-", "floored": "k-."}.get(name, "o-")
                axes.plot(levels, 100 * shares[i], style, markersize=3, label=name)
            axes.set(title=f"Trained on {TRAININGS[i]} speech", xlabel="speech over noise", ylabel="% right")
            axes.label_outer()
        axes.legend(loc="lower left")


def hardware(options):
    """Each whole recogniser, folded, with default formats: its integer model on all of the test set, then its RTL."""
    print(
        "| Front end | Right | `check` | Worst score error | RTL's `check` | LUTs | RAM kbit | Clocks a frame |"
    )
    for name in options.only:
        design = hwsim.Design(hwsim.networks.viterbi(models := trained(options.keep, name)), fold=True)
        test = hwsim.data_for(models, DIGITS / "test")
        fixed = hwsim.check(design, test, backends=["fixed"]).backends["fixed"]
        chosen = np.arange(len(test.lengths)) % options.every == 0
        rtl = hwsim.check(design, test.X[chosen.repeat(test.lengths)], test.lengths[chosen]).backends["rtl"]
        area = hwsim.synthesise(design, estimate=True)
        cells = [
            f"`{name}`",
            f"{fixed.decisions.accuracy.hardware:.1%}",
            "pass" if fixed.passed else "FAIL",
            f"{fixed.within_budget.outputs[0].error:.2f}",
            f"{'pass' if rtl.passed else 'FAIL'} on {chosen.sum()}",
            f"{area.luts:,.0f}",
            f"{area.ram_bits / 1024:,.0f}",
            f"{rtl.facts['clocks per frame']:,}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (noise, hardware)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--keep", type=Path, default=Path("hwsim-frontends"))
    parser.add_argument("--only", nargs="+", default=NAMES)
    parser.add_argument("--every", type=int, default=19, help="check the RTL on each Nth test recording")
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        parts[part](options)
