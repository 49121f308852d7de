"""Synaptic triads (Lippmann's section 8.2): A then B fires, and B then A does not.

A triad's modulator opens a synapse, which then slowly closes. Its primary input gets through in proportion.
Here one triad hears A-B, and modulates a second, which hears A-B-C.

    python synaptic_triads.py [rtl] [spice]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import hwsim
from hwsim.netlist import Builder, Kind, interleave, join

DECAY = 0.75  # a frame
THRESHOLD = 0.35  # so the primary input has four frames in which to follow
TRIALS = {
    "A then B": ".A.B.....",
    "B then A": ".B.A.....",
    "B too late": ".A.....B.",
    "A, B, C": ".A.B.C...",
    "A, C, B": ".A.C.B...",
}


def triads():
    b = Builder("triads")
    sounds = b.input("sounds", 3, low=0, high=1)
    opening = b.delay("opening", b.later("opened", 2, Kind.REAL))  # the delay is what makes order matter
    passed = b.product("passed", opening, sounds[1:])
    fires = b.activation("fires", b.add("excess", passed, bias=-THRESHOLD), "step")
    modulators = join([sounds[:1], b.lookup("spike", fires[:1], [0, 1], Kind.REAL)])
    b.max("opened", interleave([modulators, b.add("closing", opening, signs=[DECAY])]), 2)
    return b.build({"opening": opening, "passed": passed, "fires": fires})


def pulses(trials):
    """X and lengths, from strings with a character for each frame."""
    X = [[float(heard == sound) for sound in "ABC"] for trial in trials for heard in trial]
    return np.array(X), [len(trial) for trial in trials]


def draw(X, out):
    figure, axes = plt.subplots(
        3, len(TRIALS), figsize=(10, 4.2), sharex=True, sharey=True, layout="constrained"
    )
    figure.suptitle("A synaptic triad fires only if its input comes soon after its modulator (simulated RTL)")
    for column, title, rows in zip(axes.T, TRIALS, np.split(np.arange(len(X)), len(TRIALS)), strict=True):
        frames = rows - rows[0]
        for frame, sound in np.argwhere(X[rows]):
            column[0].bar(frame, 1, color="0.3")
            column[0].text(frame, 1.08, "ABC"[sound], ha="center")
        for triad, panel in enumerate(column[1:]):
            panel.fill_between(
                frames, out["opening"][rows, triad], step="mid", color="0.85", label="synapse open"
            )
            panel.bar(frames, out["passed"][rows, triad], color="C0", label="input let through")
            panel.axhline(THRESHOLD, color="0.4", linestyle=":", label="threshold")
            for frame in np.flatnonzero(out["fires"][rows, triad]):
                panel.text(frame, 1.08, "fires", ha="center", color="C3", weight="bold")
        column[0].set(title=title, ylim=(0, 1.4), yticks=[])
        column[2].set(xlabel="frame", xticks=frames[::2])
    for panel, name in zip(axes[:, 0], ["input", "triad for\nA-B", "triad for\nA-B-C"], strict=True):
        panel.set_ylabel(name, rotation=0, ha="right", va="center")
    figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig("synaptic_triads.png")


def main(backends=("rtl",)):
    design, (X, lengths) = hwsim.Design(triads()), pulses(TRIALS.values())
    draw(X, hwsim.run(design, X, lengths, "rtl"))
    return hwsim.check(design, X, lengths, backends)


if __name__ == "__main__":
    print(result := main(sys.argv[1:] or ["rtl"]))
    sys.exit(not result.passed)
