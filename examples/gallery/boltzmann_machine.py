"""A Boltzmann machine with carry nodes (Lippmann's section 6.3, figure 5) names synthetic vowels in noise.

A node fires if its input beats a random number. Those numbers shrink from sweep to sweep, which anneals each
frame's answer. Carry nodes hold the answer of the frame before. The random numbers are an input, U, and
they and the weights lie on a coarse grid, so that every back end must give the very same bits.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import hwsim
from hwsim.netlist import Builder, Kind, join
from hwsim.speech.synthetic import VOWELS, vowel

HIDDEN, TEMPERATURES, GRID = 12, (1, 0.5, 0.25), 1 / 8
HELD, WINDOW = 12, 64  # frames in a vowel, and samples in a frame
NOISE = 1.0  # as strong as the vowels


def heard(count, rng):
    """A run of vowels: for each frame, which of 32 bands are loud, and which vowel it is."""
    which = np.concatenate([rng.permutation(len(VOWELS)) for _ in range(count // len(VOWELS))])
    sound = np.concatenate([vowel(VOWELS[i], HELD * WINDOW, rng.integers(2**31)) for i in which])
    sound = np.diff(sound, prepend=0)  # lifts the higher formants
    spectra = np.abs(np.fft.rfft(rng.normal(sound / sound.std(), NOISE).reshape(-1, WINDOW)))[:, 1:]
    return 1.0 * (spectra > 1.5 * spectra.mean(axis=1, keepdims=True)), which.repeat(HELD)


def learn(bits, classes, rng, carry=True, passes=200):
    """Weights onto the hidden and the output nodes, from [bits, carry, 1, the other layer].

    Boltzmann's rule: strengthen what fires together when the answer is clamped, less when it runs free.
    """
    wanted = np.eye(classes.max() + 1)[classes]
    free, given = np.zeros_like(wanted), bits.shape[1] + wanted.shape[1] + 1
    hidden, output = np.zeros((given, HIDDEN)), np.zeros((given, wanted.shape[1]))
    between = rng.normal(0, 0.3, (wanted.shape[1], HIDDEN))  # links act both ways
    for _ in range(passes):
        x = np.column_stack([bits, carry * np.roll(free, 1, axis=0), np.ones(len(bits))])
        clamped = expit(x @ hidden + wanted @ between)
        free = 0 * free
        for _ in TEMPERATURES:
            fired = rng.random(clamped.shape) < expit(x @ hidden + free @ between)
            free = 1.0 * (rng.random(free.shape) < expit(x @ output + fired @ between.T))
        loose, rate = expit(x @ hidden + free @ between), 2 / len(x)
        hidden += rate * x.T @ (clamped - loose)
        output += rate * x.T @ (wanted - free)
        between += rate * (wanted.T @ clamped - free.T @ loose)
    return [GRID * np.round(np.vstack(w).T / GRID) for w in [(hidden, between), (output, between.T)]]


def machine(weights):
    hidden, outputs = map(len, weights)
    b = Builder("Boltzmann machine")
    bits = b.input("bits", weights[0].shape[1] - 2 * outputs - 1, low=0, high=1)
    noise = b.input("noise", len(TEMPERATURES) * (hidden + outputs), low=-8, high=8, source="U")
    carry = b.delay("carry", b.later(f"output{len(TEMPERATURES) - 1}", outputs, Kind.REAL))
    given = join([bits, carry, b.constant("one", 1, Kind.REAL)])
    other, used = b.constant("silent", np.zeros(outputs), Kind.REAL), 0  # each frame is annealed afresh
    for sweep, temperature in enumerate(TEMPERATURES):
        for name, w in zip([f"hidden{sweep}", f"output{sweep}"], weights, strict=True):
            own, used = noise[used : used + len(w)], used + len(w)
            gap = b.sum(
                f"{name}_gap", join([given, other, own]), np.hstack([w, -temperature * np.eye(len(w))])
            )
            fires = b.activation(f"{name}_fires", gap, "step")
            other = b.lookup(name, fires, [[0] * len(w), [1] * len(w)], Kind.REAL)
    return b.build({"vowel": other})


def noise_for(net, frames, rng):
    """Logistic noise, which makes a threshold fire with Boltzmann's probability. Off the grid, nothing ties."""
    drawn = rng.logistic(size=(frames, net.signals["noise"].size)).clip(-7, 7)
    return GRID * (np.floor(drawn / GRID) + 0.5)


def draw(bits, classes, answers):
    figure, axes = plt.subplots(3, figsize=(10, 5.6), sharex=True, layout="constrained")
    figure.suptitle(
        "Carry nodes steady a Boltzmann machine's answer to noisy synthetic vowels (simulated RTL)"
    )
    axes[0].imshow(bits[:144].T, cmap="Greys", origin="lower", aspect="auto")
    axes[0].set(title="input: the loud bands of each frame", ylabel="band")
    for panel, (title, fired) in zip(axes[1:], answers.items(), strict=True):
        truth = np.eye(len(VOWELS))[classes]
        panel.imshow(truth[:144].T, cmap="Greys", vmax=6, aspect="auto")
        panel.plot(*np.nonzero((fired * truth)[:144]), "C0s", markersize=3, label="the right node fires")
        panel.plot(*np.nonzero((fired > truth)[:144]), "C3x", markersize=5, label="a wrong one fires")
        panel.set_yticks(range(len(VOWELS)), VOWELS)
        panel.set(
            title=f"{title}: {(fired == truth).all(axis=1).mean():.0%} of {len(truth)} frames are right"
        )
    axes[2].set(xlabel="frame; the vowel that was played is shaded")
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig("boltzmann_machine.png")


def main():
    rng, answers = np.random.default_rng(0), {}
    training, (bits, classes) = heard(120, rng), heard(60, rng)
    for title, carry in [("without carry nodes", False), ("with carry nodes", True)]:
        design = hwsim.Design(machine(learn(*training, rng, carry)))
        noise = noise_for(design.net, len(bits), rng)
        answers[title] = hwsim.run(design, bits, backend="rtl", U=noise, fold=True)["vowel"]
    draw(bits, classes, answers)
    return hwsim.check(design, bits, U=noise, fold=True)


if __name__ == "__main__":
    print(result := main())
    sys.exit(not result.passed)
