"""The dynamic nets of Lippmann's section 6. Each scores every frame, and sums the scores over the word."""

from __future__ import annotations

from typing import Any

import autograd.numpy as anp
import numpy as np

from hwsim.models.neural.descent import dense, descend, random_layer, window
from hwsim.models.neural.examples import Examples
from hwsim.models.neural.layers import Apply, Dense, Integrate, Largest, Layer, Recurrent, Window, nearness
from hwsim.models.neural.static import learn_codewords

# The paper's windows of 3, 5 and 7 frames were for consonants. Words need a longer view, so the taps are spread.
INPUT_LAGS = (0, 2, 4)
HIDDEN_LAGS = (0, 3, 6, 9, 12)
LVQ_LAGS = (0, 3, 6)
NOISE = 0.5


def _per_frame(weights: Any, bias: Any, examples: Examples) -> Dense:
    """Training averages over a word, and hardware sums. Scaled so, a word of typical length gets the same score."""
    return Dense(weights / examples.lengths.mean(), bias / examples.lengths.mean())


def time_delay(
    examples: Examples, rng: np.random.Generator, nodes: int = 32, iterations: int = 30
) -> list[Layer]:
    """Waibel's net, figure 4: three frames feed the hidden nodes, and five frames of those a node per class."""

    def scores(p: list[Any], x: Any) -> Any:
        hidden = anp.tanh(dense(window(x, INPUT_LAGS), *p[:2]))
        return 4 * dense(window(hidden, HIDDEN_LAGS), *p[2:])

    start = random_layer(nodes, examples.features * len(INPUT_LAGS), rng)
    start += random_layer(examples.classes, nodes * len(HIDDEN_LAGS), rng)
    p = descend(scores, start, examples, rng, epochs=iterations, rate=0.01, noise=NOISE, decay=0.01)
    return [
        Window.over(examples.features, INPUT_LAGS),
        Dense(*p[:2]),
        Apply("tanh"),
        Window.over(nodes, HIDDEN_LAGS),
        _per_frame(4 * p[2], 4 * p[3], examples),
        Integrate(),
    ]


def time_delay_lvq(
    examples: Examples, rng: np.random.Generator, nodes: int = 6, iterations: int = 10
) -> list[Layer]:
    """Section 6.2: each class's nearest codeword to a window of seven frames, its distance summed over time."""
    taps = Window.over(examples.features, LVQ_LAGS)
    codewords = learn_codewords(examples.through(taps), nodes, 1.0, rng, epochs=iterations, noise=NOISE)
    return [taps, _per_frame(*nearness(codewords), examples), Largest(nodes), Integrate()]


def recurrent(
    examples: Examples, rng: np.random.Generator, nodes: int = 32, iterations: int = 15
) -> list[Layer]:
    """Figure 5, with Robinson and Fallside's carry nodes, trained by unrolling the net over each word."""

    def scores(p: list[Any], x: Any) -> Any:
        carried = [np.zeros((x.shape[1], nodes), np.float32)]
        weights = p[0].T
        for frame in x:
            carried.append(anp.tanh(anp.dot(anp.concatenate([frame, carried[-1]], axis=1), weights) + p[1]))
        return 4 * dense(anp.reshape(anp.concatenate(carried[1:]), (*x.shape[:2], nodes)), *p[2:])

    start = random_layer(nodes, examples.features + nodes, rng) + random_layer(examples.classes, nodes, rng)
    p = descend(scores, start, examples, rng, epochs=iterations, rate=0.01, noise=NOISE, decay=0.05)
    return [Recurrent(*p[:2]), _per_frame(4 * p[2], 4 * p[3], examples), Integrate()]
