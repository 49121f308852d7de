"""Watrous's temporal flow net (Lippmann's sections 6.1 and 6.3) tells "ah-ee" from "ee-ah" at several rates.

Links have delays, and each hidden and output node feeds itself, so it remembers what it heard for however
long that takes. Each output learns a Gaussian pulse in its own word. The words are synthetic.
"""

import sys

import autograd.numpy as np
import matplotlib.pyplot as plt
from autograd import value_and_grad
from autograd.misc import flatten
from scipy.optimize import minimize

import hwsim
from hwsim.netlist import Builder, Decision, Kind, join
from hwsim.speech.synthetic import WORDS, words

BANDS, HIDDEN, NAMES = 16, 6, WORDS[:2]
RATES = (0.6, 1, 1.6)  # the net learns at 1 alone


def spectra(wave, rate=1):
    """[frames, BANDS], every 20 ms at a rate of 1. A longer hop makes a faster talker of the same pitch."""
    windows = np.diff(wave)[np.arange(0, len(wave) - 257, round(160 * rate))[:, None] + np.arange(256)]
    bands = np.abs(np.fft.rfft(windows * np.hanning(256)))[:, 1:].reshape(-1, BANDS, 8).sum(axis=2)
    return np.sqrt(bands / bands.max())


def flow(layers, x):
    """The net over x [frames, words, BANDS], as autograd needs it for training."""
    for weights, loops, bias in layers:
        drive = np.dot(np.concatenate([x, np.concatenate([0 * x[:1], x[:-1]])], axis=2), weights) + bias
        states = [0.0]
        for frame in drive:
            states.append(np.tanh(frame + loops * states[-1]))
        x = np.stack(states[1:])
    return x


def learn(waves, labels):
    """Back-propagation through time, with a quasi-Newton optimiser."""
    heard, rng = [spectra(wave) for wave in waves], np.random.default_rng(0)
    x = np.stack(
        [np.pad(word, [(0, max(map(len, heard)) - len(word)), (0, 0)], "constant") for word in heard], 1
    )
    progress = np.arange(len(x))[:, None, None] / np.array([[len(word)] for word in heard])
    wanted = 0.9 * np.exp(-(((progress - 0.7) / 0.2) ** 2)) * (np.array(labels)[:, None] == NAMES)
    shapes = [(2 * BANDS, HIDDEN), (2 * HIDDEN, len(NAMES))]
    start, layers = flatten([(rng.normal(0, 0.2, s), np.full(s[1], 0.8), np.zeros(s[1])) for s in shapes])
    error = value_and_grad(lambda w: np.sum((flow(layers(w), x) - wanted) ** 2) + 0.05 * np.sum(w**2))
    return layers(minimize(error, start, jac=True, method="L-BFGS-B", options={"maxiter": 80}).x)


def temporal_flow(layers):
    b = Builder("temporal flow")
    x = b.input("bands", BANDS, low=0, high=1)
    earlier = b.delay("bands_before", x)
    for name, (weights, loops, bias) in zip(["hidden", "pulse"], layers, strict=True):
        own = b.delay(f"{name}_before", b.later(name, len(bias), Kind.REAL))
        drive = b.sum(f"{name}_drive", join([x, earlier, own]), np.vstack([weights, np.diag(loops)]).T, bias)
        x, earlier = b.activation(name, drive, "tanh"), own
    area = b.total("area", b.add("evidence", x, kind=Kind.LOG))
    return b.build({"pulse": x, "winner": b.max("pick", area)[1]}, Decision("winner", NAMES, at_end=True))


def draw(heard, labels, out):
    figure, axes = plt.subplots(
        4, len(RATES), figsize=(10, 6), sharex=True, sharey="row", layout="constrained"
    )
    figure.suptitle(
        "Slow or fast, each node answers to its own order of two synthetic vowels (simulated RTL)"
    )
    right = (np.array(NAMES)[out["winner"][out.lengths.cumsum() - 1]] == labels).reshape(len(RATES), -1)
    pulses = np.split(out["pulse"], out.lengths.cumsum())
    for i, (column, rate) in enumerate(zip(axes.T, RATES, strict=True)):
        for name, (sound, nodes) in zip(NAMES, column.reshape(2, 2), strict=True):
            word = labels.index(name, i * right.shape[1])
            sound.imshow(heard[word].T, cmap="Greys", origin="lower", aspect="auto")
            nodes.plot(pulses[word], label=[f"node for {name}" for name in NAMES])
            sound.set(ylabel="" if i else f'"{name}"\nband')
            nodes.set(ylabel="" if i else "output", xlim=(-1, max(out.lengths)))
        column[0].set(title=f"{rate} × the usual rate\n{right[i].sum()} of {right.shape[1]} words right")
        column[-1].set(xlabel="frame")
    figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig("temporal_flow.png")


def main():
    design = hwsim.Design(temporal_flow(learn(*words(takes=20, vocabulary=2))), fold=True)
    waves, labels = words(takes=10, seed=1, vocabulary=2)
    heard, labels = [spectra(wave, rate) for rate in RATES for wave in waves], labels * len(RATES)
    X, lengths = np.vstack(heard), [len(word) for word in heard]
    draw(heard, labels, hwsim.run(design, X, lengths, "rtl"))
    return hwsim.check(design, X, lengths, labels=labels)


if __name__ == "__main__":
    print(result := main())
    sys.exit(not result.passed)
