"""TRACE (Lippmann's section 8.1): a sound halfway between b and p is settled by the word that it begins.

Features excite phonemes, phonemes excite words, and words excite their phonemes in return. Rivals inhibit
each other. There is a copy of the features and the phonemes for each place in the word.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import hwsim
from hwsim.netlist import Builder, Kind, join

PHONEMES = {
    "p": "stop lips voiceless",
    "b": "stop lips voiced",
    "d": "stop ridge voiced",
    "g": "stop velum voiced",
    "s": "fricative ridge voiceless",
    "sh": "fricative palate voiceless",
    "l": "liquid ridge voiced",
    "u": "vowel central voiced",
}
LEXICON = {"plug": "p l u g", "plus": "p l u s", "blush": "b l u sh", "blood": "b l u d"}
FEATURES = sorted({feature for features in PHONEMES.values() for feature in features.split()})
HAS = np.array([[feature in own.split() for feature in FEATURES] for own in PHONEMES.values()], float)
SOUNDS = dict(zip(PHONEMES, HAS, strict=True)) | {"?": (HAS[0] + HAS[1]) / 2}
HEARD = ["? l u g", "? l u sh"]
PLACES, PACE, FRAMES = 4, 10, 90  # a phoneme arrives every PACE frames
HEARING, UPWARD, FEEDBACK, PHONEME_RIVALRY, WORD_RIVALRY, DECAY = 0.06, 0.03, 0.06, 0.15, 0.2, 0.05


def trace(feedback=FEEDBACK):
    spelling = np.array([[p == own for own in word.split() for p in PHONEMES] for word in LEXICON.values()])
    words, phonemes = spelling.shape
    rivals = np.kron(np.eye(PLACES), 1 - np.eye(len(PHONEMES)))
    links = np.block(
        [
            [HEARING * np.kron(np.eye(PLACES), HAS - 0.25), -PHONEME_RIVALRY * rivals, feedback * spelling.T],
            [
                np.zeros((words, PLACES * len(FEATURES))),
                UPWARD * spelling,
                -WORD_RIVALRY * (1 - np.eye(words)),
            ],
        ]
    )
    b = Builder("TRACE")
    features = b.input("features", PLACES * len(FEATURES), low=0, high=1)
    before = b.delay("before", b.later("activity", phonemes + words, Kind.REAL))
    drive = b.activation("drive", b.sum("net", join([features, before]), links), "tanh")
    # Excitation acts on the room left below 1, and inhibition on the activity itself: the multiplying nodes.
    excitation = b.activation("excitation", drive, "ramp")
    shunt = b.product("shunt", before, b.add("strength", excitation, drive, signs=(2, -1), bias=DECAY))
    activity = b.add("activity", before, excitation, shunt, signs=(1, 1, -1))
    return b.build({"phonemes": activity[:phonemes], "words": activity[phonemes:]})


def spoken(utterances):
    """X and lengths. Each place's features come on in turn, and stay on."""
    arrived = (np.arange(FRAMES)[:, None] >= PACE * np.arange(PLACES)).repeat(len(FEATURES), axis=1)
    X = [arrived * np.concatenate([SOUNDS[sound] for sound in heard.split()]) for heard in utterances]
    return np.vstack(X), [FRAMES] * len(utterances)


def draw(out):
    figure, axes = plt.subplots(
        2, len(HEARD), figsize=(10, 5), sharex="col", sharey="row", layout="constrained"
    )
    figure.suptitle('The same unclear sound "?" becomes p or b, once its word is known (simulated RTL)')
    for i, ((words, first), heard) in enumerate(zip(axes.T, HEARD, strict=True)):
        rows = slice(i * FRAMES, (i + 1) * FRAMES)
        for name, activity, style in zip(
            LEXICON, out["words"][rows].T, ["C0", "C0:", "C1--", "C1:"], strict=True
        ):
            words.plot(activity, style, label=name)
        for name, activity, style in zip("pb", out["phonemes"][rows, :2].T, ["C0", "C1--"], strict=True):
            first.plot(activity, style, label=name)
        words.set(title=f'hearing "{heard.replace(" ", "")}"')
        first.set_xticks(PACE * np.arange(PLACES), heard.split(), fontsize=12, weight="bold")
        first.set(xlabel="time, and the sounds as they arrive")
    for panel, name in zip(axes[:, 0], ["words", "first phoneme"], strict=True):
        panel.set(ylabel=f"activity:\n{name}")
        panel.legend(loc="upper left")
    figure.savefig("trace_model.png")


def main():
    design, (X, lengths) = hwsim.Design(trace()), spoken(HEARD)
    draw(hwsim.run(design, X, lengths, "rtl"))
    return hwsim.check(design, X, lengths)


if __name__ == "__main__":
    print(result := main())
    sys.exit(not result.passed)
