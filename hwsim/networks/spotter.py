"""The keyword spotter of Lippmann's section 10: from samples to detections, for ever.

As in his hybrids, a time-delay net gives the local scores, and a Viterbi net follows the words' states.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from hwsim.errors import InputError
from hwsim.models.spotter import MOST_THRESHOLD, THRESHOLD_STEP, Spotter
from hwsim.netlist import Builder, Decision, Kind, Netlist, Wire, interleave, join
from hwsim.netlist.wire import Floats
from hwsim.networks.filterbank import delay_line
from hwsim.options import refusing_unknown

#: The net takes a step for this many frames of features.
STRIDE = 2
#: The share of a path's score that survives a step. That bounds every score, and lets rounding errors die away.
KEEP = 15 / 16
#: Scores of a word's states before any sound, and the most that hardware follows, in nats against the background.
START, MOST_NATS = -16.0, 64.0
#: A peak beats the scores of this many steps before it. A detection silences as many, as a word may peak twice.
QUIET_STEPS = 16
_FINE = 2.0**-7  # the default step of every value


@refusing_unknown
def spotter(model: Spotter) -> Netlist:
    """A row every 32 ms. Where `detected` is 1, `word` was said, and `confidence` is its score's peak.

    `score` is each word's best path against the background, in nats, and `local` each state's share of this step.
    Beside `samples` it has the input `threshold`, which is the model's unless the data has an array of that name.
    """
    if not isinstance(model, Spotter):
        raise InputError("the network spotter needs a model that was trained with --kind spotter")
    b, front = Builder("spotter"), model.frontend.analysis()
    assert front
    for unit in front.units:
        b.place(unit)
    return _decoded(b, model, _local_scores(b, model, front.outputs["features"]))


@refusing_unknown
def decoder(model: Spotter, reach: float = 8.0) -> Netlist:
    """The spotter from its output `local` on, for scores within ±`reach`. This part is small enough for transistors."""
    b = Builder("decoder")
    return _decoded(b, model, b.input("local", model.last_bias.size, low=-reach, high=reach))


def _local_scores(b: Builder, model: Spotter, features: Wire) -> Wire:
    def recent(name: str, x: Wire, frames: int) -> Wire:
        return join([x, delay_line(b, name, x, frames - 1)]) if frames > 1 else x

    def dense(name: str, x: Wire, weights: Floats, bias: Floats, limit: float = model.reach) -> Wire:
        rows = weights.reshape(len(x), -1).T.ravel()
        return b.sum_groups(
            name, x.tile(bias.size), len(x), rows, bias.ravel(), limit=limit, resolution=_FINE
        )

    x = dense(
        "first", recent("recent", features, len(model.first)).every(STRIDE), model.first, model.first_bias
    )
    for i, (taps, mix, bias) in enumerate(zip(model.taps, model.mix, model.mix_bias, strict=True)):
        line = recent(f"line{i}", b.activation(f"hidden{i}", x, "ramp"), len(taps))
        terms = line[np.arange(len(line)).reshape(taps.shape).T]
        x = b.sum_groups(
            f"filtered{i}", terms, len(taps), taps.T.ravel(), limit=model.reach, resolution=_FINE
        )
        x = dense(f"mixed{i}", x, mix, bias)
    return dense("local", b.activation("top", x, "ramp"), model.last, model.last_bias, MOST_NATS)


def _decoded(b: Builder, model: Spotter, local: Wire) -> Netlist:
    """Every score is relative to the background's state. So that one is always 0, and any word can start from it."""
    words, period = len(model.words), local.period
    background = b.constant("background", 0.0, Kind.REAL, period=period, learned=False, resolution=1)
    earlier = b.delay("earlier", b.later("state", len(local), Kind.REAL, period=period), START, learned=False)
    entering = join([background.tile(words), earlier])[: len(local)]
    best, _ = b.max("predicted", interleave([earlier, entering]), 2)
    score = b.add("state", best, local, signs=(KEEP, 1), limit=MOST_NATS, resolution=_FINE)[-words:]
    outputs = {**_detections(b, model, score), "score": score, "local": local}
    return b.build(outputs, Decision("word", model.words, exported=("confidence",), when="detected"))


def _detections(b: Builder, model: Spotter, score: Wire) -> dict[str, Wire]:
    """The best score of a step ago is a detection if it beats the threshold, its `rival`, and this step's.

    A peak above the model's own threshold starts a `wait`, during which the rival is unbeatable. The threshold
    at the port has no part in that, so it only masks detections, and one run gives them for every threshold.
    """
    period, counts = score.period, np.arange(QUIET_STEPS + 1)

    def constant(name: str, values: ArrayLike) -> Wire:
        return b.constant(name, values, Kind.REAL, period=period, learned=False)

    leader, word = b.max("leader", score)
    history = delay_line(b, "history", leader, 1 + QUIET_STEPS, START)
    waiting = delay_line(b, "waiting", b.later("wait", 1, Kind.INDEX, period=period, levels=len(counts)), 1)
    bar = b.select("bar", waiting, constant("bars", np.where(counts, MOST_NATS, START)))
    rival, _ = b.max("rival", join([bar, history[1:]]))

    def peaked(name: str, least: Wire) -> Wire:
        """The earliest wins a tie, so a level score is one peak, and one that only equals `least` is none."""
        _, place = b.max(f"{name}_peak", join([least, rival, history[0], leader]))
        return b.lookup(name, place, [0, 0, 1, 0], Kind.INDEX, learned=False)

    following = [(max(count - 1, 0), QUIET_STEPS) for count in range(len(counts))]
    b.select(
        "wait",
        peaked("heard", constant("own_threshold", model.threshold)),
        b.lookup("next_wait", waiting, following, Kind.INDEX, learned=False),
    )
    bounds = {"low": -MOST_THRESHOLD, "high": MOST_THRESHOLD - THRESHOLD_STEP, "resolution": THRESHOLD_STEP}
    threshold = b.input("threshold", 1, source="threshold", default=model.threshold, **bounds)  # type: ignore[arg-type]
    return {
        "word": delay_line(b, "words", word, 1)[0],
        "confidence": b.add("confidence", history[0], kind=Kind.LOG, resolution=_FINE)[0],
        "detected": peaked("detected", threshold.every(period))[0],
    }
