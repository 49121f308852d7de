"""A masking field (Lippmann's section 8.2, figure 8): C-A-T against T-A-C, and CAT masking AT.

Each letter has a storage node that fades, so the order of the letters becomes a pattern of strengths.
Each node of the field is tuned to one such pattern. All compete, and the longer ones inhibit more.
"""

import sys
from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np

import hwsim
from hwsim.netlist import Builder, Decision, Kind, interleave

ALPHABET = "CAT"
PATTERNS = ("CAT", "TAC", "AT", "AC", "T", "C")
HEARD = ["CAT", "TAC", "AT"]
DECAY = 0.6  # a letter
ROUNDS = 3  # of competition, after each letter


def stored(word):
    """What the storage nodes hold at the end of a word."""
    return np.array([DECAY ** word[::-1].index(x) if x in word else 0 for x in ALPHABET])


def tuned(pattern):
    """Weights and a bias that give 1 for this pattern, and 0 for the nearest that does not end like it."""
    weights = np.array([pattern.find(letter) + 1 for letter in ALPHABET])
    others = ["".join(word) for word in permutations(ALPHABET + ".", len(ALPHABET))]  # "." is a pause
    rival = max(weights @ stored(word) for word in others if not word.endswith(pattern))
    return np.append(weights, -rival) / (weights @ stored(pattern) - rival)


def masking_field():
    tuning, sizes = np.array([tuned(p) for p in PATTERNS]), np.array([len(p) for p in PATTERNS])
    inhibition = 0.5 * (sizes / sizes[:, None]) ** 2 * (1 - np.eye(len(sizes)))  # [of, by]
    b = Builder("masking field")
    letter = b.lookup("letter", b.symbols("symbol", len(ALPHABET)), np.eye(len(ALPHABET)), Kind.REAL)
    faded = b.add("faded", b.delay("before", b.later("storage", len(ALPHABET), Kind.REAL)), signs=[DECAY])
    storage, _ = b.max("storage", interleave([letter, faded]), 2)
    match = activity = b.activation("match", b.sum("tuned", storage, tuning[:, :-1], tuning[:, -1]), "ramp")
    for i in range(ROUNDS):
        left = b.add(f"left{i}", match, b.sum(f"inhibition{i}", activity, inhibition), signs=(1, -1))
        activity = b.activation(f"activity{i}", left, "ramp")
    outputs = {"storage": storage, "match": match, "activity": activity, "winner": b.max("pick", activity)[1]}
    return b.build(outputs, Decision("winner", PATTERNS, at_end=True))


def spelt(words):
    """X and lengths."""
    return [ALPHABET.index(letter) for word in words for letter in word], [len(word) for word in words]


def draw(out):
    figure, axes = plt.subplots(2, len(HEARD), figsize=(10, 4.8), sharey=True, layout="constrained")
    figure.suptitle("Order becomes strength, and the longest match masks the others (simulated RTL)")
    for (storage, field), word, end in zip(axes.T, HEARD, out.lengths.cumsum() - 1, strict=True):
        storage.bar(list(ALPHABET), out["storage"][end], color="0.4")
        storage.set(title=f"after hearing {'-'.join(word)}", ylim=(0, 1.1))
        field.bar(
            PATTERNS,
            out["match"][end],
            color="0.9",
            hatch="//",
            edgecolor="0.6",
            label="matches, but is masked",
        )
        field.bar(PATTERNS, out["activity"][end], color="C0", label="active after the competition")
    axes[0, 0].set(ylabel="storage nodes")
    axes[1, 0].set(ylabel="masking field's nodes")
    figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig("masking_field.png")


def main():
    design, (X, lengths) = hwsim.Design(masking_field()), spelt(HEARD)
    draw(hwsim.run(design, X, lengths, "rtl"))
    return hwsim.check(design, X, lengths, labels=HEARD)


if __name__ == "__main__":
    print(result := main())
    sys.exit(not result.passed)
