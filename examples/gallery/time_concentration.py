"""A time-concentration net (Lippmann's section 6.1) tells synthetic words apart at several speaking rates.

Spectral peaks enter delay lines that blur them more the longer they delay them. Each word's matched filter
picks the delays that bring its sounds together at its end, and the blur forgives a change of pace.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import spectrogram
from sklearn.linear_model import Ridge

import hwsim
from hwsim.netlist import Builder, Decision, Kind, interleave
from hwsim.speech.synthetic import words

BANDS, PAUSE = 32, 15  # frames of silence after each word
SECTION_HERTZ = np.geomspace(12, 1.5, 6)  # each section is slower than the last, so blur grows with delay
RATES = (0.6, 0.8, 1, 1.25, 1.6)  # the net learns at 1 alone


def spoken(waves, rate=1):
    """X and lengths: levels from 0 to 1 over 40 dB. A longer hop makes a faster talker of the same pitch."""
    frames = []
    for wave in waves:
        power = spectrogram(np.diff(wave), nperseg=256, noverlap=256 - round(80 * rate))[2][1:]
        bands = power.reshape(BANDS, 4, -1).sum(axis=1).T
        frames.append(np.pad(1 + np.log10(np.maximum(bands / bands.max(), 1e-4)) / 4, [(0, PAUSE), (0, 0)]))
    return np.vstack(frames), np.array([len(x) for x in frames])


def delay_lines(b):
    bands = b.input("bands", BANDS, low=0, high=1)
    contrast = b.add("contrast", bands[:-4], bands[2:-2], bands[4:], signs=(-1, 2, -1))
    peaks = b.activation("peaks", contrast, "ramp")
    return b.filter("taps", peaks, np.tile(SECTION_HERTZ, len(peaks)), rate=100, stages=len(SECTION_HERTZ))


def learn(waves, labels):
    """The net whose outputs come nearest, in least squares, to a pulse at the end of their own word."""
    b, names, (X, lengths) = Builder("time concentration"), tuple(sorted(set(labels))), spoken(waves)
    taps = delay_lines(b)
    pulses = np.concatenate([np.exp(-(((np.arange(n) - n + PAUSE) / 6) ** 2)) for n in lengths])
    wanted = pulses[:, None] * (np.repeat(labels, lengths)[:, None] == names)
    fit = Ridge(0.3).fit(hwsim.run(b.build({"taps": taps}), X, lengths)["taps"], wanted)
    pulse = b.sum("pulse", taps, fit.coef_, fit.intercept_)
    before = b.delay("before", b.later("highest", len(names), Kind.REAL))
    highest, _ = b.max("highest", interleave([pulse, before]), 2)
    return b.build(
        {"pulse": pulse, "winner": b.max("pick", highest)[1]}, Decision("winner", names, at_end=True)
    )


def draw(runs, labels, names):
    figure, axes = plt.subplots(
        len(names), len(runs), figsize=(10, 6), sharex=True, sharey=True, layout="constrained"
    )
    figure.suptitle("Slow or fast, only a synthetic word's own node pulses at its end (simulated RTL)")
    for column, (rate, out) in zip(axes.T, runs.items(), strict=True):
        right = np.array(names)[out["winner"][out.lengths.cumsum() - 1]] == labels
        column[0].set(title=f"{rate} × the usual rate\n{right.sum()} of {len(right)} words right")
        column[-1].set(xlabel="ms; the word is shaded")
        for panel, row, name in zip(column, axes, names, strict=True):
            pulse = np.split(out["pulse"], out.lengths.cumsum())[labels.index(name)]
            panel.axvspan(0, 10 * (len(pulse) - PAUSE), color="0.92")
            panel.plot(10 * np.arange(len(pulse)), pulse, label=[f"node for {name}" for name in names])
            row[0].set(ylabel=f'hearing\n"{name}"')
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=len(names))
    figure.savefig("time_concentration.png")


def main():
    design = hwsim.Design(learn(*words(takes=20, vocabulary=4)), fold=True)
    waves, labels = words(takes=5, seed=1, vocabulary=4)
    rtl, data = hwsim.simulator(design, "rtl"), {rate: spoken(waves, rate) for rate in RATES}
    draw({rate: rtl.run(*data[rate]) for rate in RATES}, labels, design.net.decision.labels)
    return hwsim.check(
        design, *map(np.concatenate, zip(*data.values(), strict=True)), labels=labels * len(RATES)
    )


if __name__ == "__main__":
    print(result := main())
    sys.exit(not result.passed)
