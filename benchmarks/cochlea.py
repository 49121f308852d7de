"""The figures of docs/cochlea.md, and reports/cochlea/response.png.

    python benchmarks/cochlea.py [response] [small] [split] [digits]

`split` and `digits` read the Free Spoken Digit Dataset from $HWSIM_DATA. All four take about 11 CPU minutes.
"""

import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from places import DATA, ROOT

import hwsim
from hwsim.io import load_data, load_training_data
from hwsim.models import train
from hwsim.netlist import bind, compose
from hwsim.networks.cochlea import cochlea, envelopes
from hwsim.report.figures import COLOURS, figure
from hwsim.speech.audio import at_rate, read_audio
from hwsim.spice import Transistors

RATE = 8000
REAL_TIME = {"frame_seconds": 1 / RATE, "bias": 100}
HERTZ = np.geomspace(50, RATE / 2, 1500)
SETTLING = 400  # samples of silence, in which the offsets pass down the cascade


def spectra(responses, rate):
    """[frequencies, taps]: the magnitude of each impulse response's transform."""
    return np.abs(np.exp(-2j * np.pi * np.outer(HERTZ, np.arange(len(responses))) / rate) @ responses)


def response():
    """All 49 taps' answers to one sample of 1, in float, in RTL, and in transistors in real time."""
    net, pulse = cochlea(RATE), np.eye(1, 450)[0]
    gains = {name: spectra(hwsim.simulator(net, name).run(pulse)["taps"], RATE) for name in ("float", "rtl")}
    chip = Transistors(net, **REAL_TIME)
    late = bind(net, np.concatenate([np.zeros(SETTLING), pulse]))
    taps = chip.trace(late, ["taps"]).values["taps"]
    gains["spice"] = spectra(taps[SETTLING:] - taps[SETTLING - 1], RATE)
    peaks = {name: HERTZ[gain.argmax(axis=0)] for name, gain in gains.items()}
    errors = {name: 100 * (found / peaks["float"] - 1) for name, found in peaks.items() if name != "float"}
    print(f"float peaks: {peaks['float'].max():.0f} to {peaks['float'].min():.0f} Hz; {chip.facts}")
    for name, error in errors.items():
        decibels = np.abs(20 * np.log10(gains[name].max(axis=0) / gains["float"].max(axis=0))).max()
        worst = np.abs(error).argmax()
        print(
            f"{name}: peaks off by {error[worst]:+.1f}% at worst (tap {worst}), "
            f"median {np.median(np.abs(error)):.1f}%; their heights by up to {decibels:.2f} dB"
        )
    draw(gains, errors)


def draw(gains, errors):
    with figure(ROOT / "reports" / "cochlea" / "response.png", 10, 3.8) as made:
        left, right = made.subplots(1, 2, width_ratios=(3, 2))
        for name, label, width in [("float", "float", 4), ("rtl", "RTL", 1), ("spice", "transistors", 1)]:
            decibels = 20 * np.log10(gains[name][:, ::8])
            dashes = "--" if name == "spice" else "-"
            left.semilogx(HERTZ, decibels, dashes, color=COLOURS[name], linewidth=width)[0].set_label(label)
        ticks = [50, 100, 200, 500, 1000, 2000, 4000]
        left.set_xticks(ticks, map(str, ticks))
        left.set(xlabel="Hz", ylabel="gain, dB", ylim=(-25, 28), title="Taps 0, 8, … 48, simulated")
        left.legend(loc="upper center", ncols=3)
        right.axhspan(-10, 10, color="#f0f0f0")
        right.plot(errors["rtl"], color=COLOURS["rtl"], label="RTL")
        right.plot(errors["spice"], "o", color=COLOURS["spice"], ms=3, label="transistors")
        right.set(
            xlabel="tap", ylabel="%", ylim=(-12, 18), title="Peak frequency against float; ±10% is shaded"
        )
        right.legend(loc="upper right", borderaxespad=0.2)


def small():
    """Five sections, with rectifiers and smoothing, on a falling tone."""
    ear = compose(
        cochlea(RATE, 5, highest=400, lowest=150), envelopes(5, RATE, taps_per_band=1, smoothing=100)
    )
    tone = np.sin(2 * np.pi * np.cumsum(np.geomspace(400, 100, 200)) / RATE) * np.hanning(200)
    for options in [{}, REAL_TIME, REAL_TIME | {"pdk": DATA / "pdk" / "gf180mcu"}]:
        if "pdk" not in options or options["pdk"].is_dir():
            print(options, hwsim.check(ear, tone, backends=["spice"], **options), sep="\n")


@cache
def training():
    return load_training_data(DATA / "fsdd" / "train", "gaussian", cochlea=True)


def trained(chosen):
    data = training()
    X, labels = data.X[np.repeat(chosen, data.lengths)], np.array(data.labels)[chosen]
    return train(X, data.lengths[chosen], labels, "gaussian", frontend=data.frontend)


def right(sim, X, lengths, labels):
    out = sim.run(X, lengths, ["winner"], threads=1)
    words = np.array(sim.design.net.decision.labels)[out["winner"][np.cumsum(out.lengths) - 1]]
    return f"{np.sum(words == labels)} of {len(labels)} ({np.mean(words == labels):.1%})"


def split():
    """Where the settings were chosen: takes 5 to 14 of the training set, with models from the other takes."""
    data = training()
    held = np.array([int(Path(name).stem.split("_")[-1]) < 15 for name in data.names])
    sim = hwsim.simulator(hwsim.networks.viterbi(replace(trained(~held), frontend=None)))
    X, labels = data.X[np.repeat(held, data.lengths)], np.array(data.labels)[held]
    print("held-out takes, float:", right(sim, X, data.lengths[held], labels))


def digits():
    """The folded design on the test set, from samples."""
    models = trained(np.ones(len(training().lengths), bool))
    design, folder = replace(hwsim.design_for(models), fold=True), DATA / "fsdd" / "test"
    test = load_data(folder, models.frontend)
    start = time.process_time()
    print(hwsim.check(design, test.X, test.lengths, ["rtl"], labels=test.labels))
    print(f"{len(test.X):,} samples, {time.process_time() - start:.0f} CPU s")

    sim = hwsim.simulator(design, "rtl")
    recordings = [read_audio(folder / name) for name in test.names]
    for what, waves in [
        ("whole recordings at a peak of 1", [at_rate(*recording, RATE) for recording in recordings]),
        ("the files' own samples", [samples for samples, _ in recordings]),
    ]:
        print(f"RTL, {what}:", right(sim, np.concatenate(waves), list(map(len, waves)), test.labels))

    some = test.lengths[:8]
    print("parallel:", hwsim.check(design, test.X[: some.sum()], some, ["rtl"], fold=False))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (response, small, split, digits)}
    for name in sys.argv[1:] or parts:
        print(f"== {name}", flush=True)
        parts[name]()
