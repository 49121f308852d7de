"""A sequential associative memory (Lippmann's section 8.3): it completes a word from a smudged first letter.

Each node is a pixel. Links with a short delay hold the present letter, and clean it up. Stronger links with
a long delay call up the next one.

    python sequence_memory.py [rtl] [spice]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import hwsim
from hwsim.netlist import Builder, Kind, join

FONT = """
.#### #...# ##### ####. #...# .###. #...#
#.... #...# ..#.. #...# #...# #...# .#.#.
#.... ##### ..#.. ####. .#.#. #...# ..#..
#.... #...# ..#.. #.... .#.#. #...# .#.#.
.#### #...# ##### #.... ..#.. .###. #...#
"""
PIXELS = np.array([[list(letter) for letter in row.split()] for row in FONT.strip().splitlines()])
LETTERS = dict(zip("CHIPVOX", np.where(PIXELS == "#", 1.0, -1.0).swapaxes(0, 1).reshape(7, -1), strict=True))
WORDS = ["CHIP", "VOX"]
LONG_DELAY = 3  # frames, and so the time for which each letter stays
CUE, HOLD, ADVANCE = 2.0, 4.0, 8.0  # the strengths of the input, and of the two kinds of link


def memory(sequences):
    """Each sequence is [patterns, nodes] of ±1. Its last pattern follows itself, so the net stops there."""
    now = np.vstack(sequences).T
    following = np.vstack([[*patterns[1:], patterns[-1]] for patterns in sequences]).T
    recognise = np.linalg.pinv(now)  # Hebb's rule has the transpose, which confuses patterns that overlap
    nodes = len(now)
    b = Builder("memory")
    cue = b.input("cue", nodes, low=-1, high=1)
    past = [b.later("state", nodes, Kind.REAL)]
    for age in range(1, LONG_DELAY + 1):
        past.append(b.delay(f"state_{age}_ago", past[-1]))
    holding = now @ recognise * (1 - np.eye(nodes))  # a node that held itself would keep its smudge
    links = np.hstack([CUE * np.eye(nodes), HOLD * holding, ADVANCE * following @ recognise])
    field = b.sum("field", join([cue, past[1], past[-1]]), links.round(2))
    return b.build({"state": b.activation("state", field, "tanh")})


def cues(words, smudged=(6, 18)):
    """X and lengths: for one frame each word's first letter, with some pixels wrong, and then nothing."""
    lengths = [LONG_DELAY * len(word) for word in words]
    X = np.zeros((sum(lengths), PIXELS[:, 0].size))
    X[np.cumsum(lengths) - lengths] = [LETTERS[word[0]] for word in words]
    X[:, smudged] *= -1
    return X, lengths


def draw(X, lengths, state):
    figure = plt.figure(figsize=(10, 2.6), layout="constrained")
    figure.suptitle("Shown a smudged first letter for one frame, the memory plays the rest (simulated RTL)")
    grid = figure.add_gridspec(len(lengths), 2 + max(lengths), width_ratios=[1, 0.4] + [1] * max(lengths))
    for row, (start, length) in enumerate(zip(np.cumsum(lengths) - lengths, lengths, strict=True)):
        shown = [(0, "input", X[start], "Oranges")]
        shown += [(2 + t, f"frame {t}", state[start + t], "Blues") for t in range(length)]
        for column, title, pixels, colours in shown:
            panel = figure.add_subplot(grid[row, column], xticks=[], yticks=[])
            panel.imshow(pixels.reshape(len(PIXELS), -1), cmap=colours, vmin=-1, vmax=1.3)
            panel.set_title(title, fontsize=9)
    figure.savefig("sequence_memory.png")


def main(backends=("rtl",)):
    design = hwsim.Design(memory([[LETTERS[letter] for letter in word] for word in WORDS]))
    X, lengths = cues(WORDS)
    draw(X, lengths, hwsim.run(design, X, lengths, "rtl")["state"])
    return hwsim.check(design, X, lengths, backends)


if __name__ == "__main__":
    print(result := main(sys.argv[1:] or ["rtl"]))
    sys.exit(not result.passed)
