"""Small models and netlists that several tests share."""

import numpy as np

from hwsim.models import HMM, Discrete, ModelSet
from hwsim.netlist import Builder, Kind


def dense_hmm(states=4, symbols=3, seed=0, name="dense"):
    rng = np.random.default_rng(seed)

    def rows(count, size):
        return 0.02 / size + 0.98 * rng.dirichlet(np.full(size, 0.5), count)

    return HMM(name, rows(1, states)[0], rows(states, states), Discrete(rows(states, symbols)))


def word_models(words=3, states=4, symbols=5, seed=0):
    rng, models = np.random.default_rng(seed), []
    for word in range(words):
        stay = np.append(rng.uniform(0.5, 0.9, states - 1), 1.0)
        transitions = np.diag(stay) + np.diag(1 - stay[:-1], 1)
        emission = 0.05 / symbols + 0.95 * rng.dirichlet(np.full(symbols, 0.4), states)
        models.append(HMM(f"word{word}", np.eye(states)[0], transitions, Discrete(emission)))
    return ModelSet(tuple(models))


def symbols(levels, lengths, seed=0):
    return np.random.default_rng(seed).integers(levels, size=sum(lengths)), list(lengths)


HOSTILE_NAMES = [
    "input",
    "reg",
    "a-b",
    "a_b",
    "A",
    "a",
    "0",
    "gnd",
    "<script>",
    "=1+1",
    "two\nlines",
    "été",
    "*/ `x \\",
]


def hostile_net():
    """A chain of delays and sums whose every name is trouble in some file format."""
    b = Builder("<b>\n*/")
    wire, outputs = b.input("clk", 2, Kind.REAL, low=-1, high=1), {}
    for i, name in enumerate(HOSTILE_NAMES):
        wire = outputs[name] = (
            b.delay(name, wire) if i % 2 else b.sum(name, wire, [[0.5, 0.25], [-0.25, 0.75]])
        )
    return b.build(outputs)


def spoken(models, count, seed=0, frames=12):
    """Labelled sequences sampled from word models."""
    rng, X, labels = np.random.default_rng(seed), [], []
    for number in range(count):
        model = models[number % len(models)]
        state = rng.choice(model.states, p=model.startprob)
        for _ in range(frames):
            X.append(rng.choice(model.emission.symbols, p=model.emission.probabilities[state]))
            state = rng.choice(model.states, p=model.transmat[state])
        labels.append(model.name)
    return np.array(X), [frames] * count, labels
