"""The keyword spotter of Lippmann's section 10: from samples to detections, for ever.

As in his hybrids, a time-delay net gives the local scores, and a Viterbi net follows the words' states.
"""

from __future__ import annotations

import numpy as np

from hwsim.errors import InputError
from hwsim.models.spotter import MOST_THRESHOLD, THRESHOLD_STEP, Spotter
from hwsim.netlist import Builder, Decision, Kind, Netlist, Wire, interleave, join
from hwsim.networks.filterbank import delay_line
from hwsim.options import refusing_unknown

#: The net takes a step for this many frames of features.
STRIDE = 2
#: The share of a path's score that survives a step. That bounds every score, and lets rounding errors die away.
KEEP = 15 / 16
#: Scores of a word's states before any sound, and the most that hardware follows, in nats against the background.
START, MOST_NATS = -16.0, 64.0
#: A detection is a score that beat the threshold and the steps before it, and was not beaten in those after.
STEPS_BEFORE, STEPS_AFTER = 16, 2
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
    """Each block reads the one below it a step late. All blocks are then the same four units, built once."""
    blocks, taps, channels = model.taps.shape

    def layer(name: str, terms: Wire, weights: np.ndarray, bias: np.ndarray | None, limit: float) -> Wire:
        """`weights` has the terms of one sum along its last axis."""
        flat = None if bias is None else bias.ravel()
        return b.sum_groups(
            name, terms, weights.shape[-1], weights.ravel(), flat, limit=limit, resolution=_FINE
        )

    frames = len(model.first)
    recent = join([features, delay_line(b, "recent", features, frames - 1)]) if frames > 1 else features
    weights = model.first.reshape(-1, channels).T
    first = layer("first", recent.every(STRIDE).tile(channels), weights, model.first_bias, model.reach)
    above = b.later("hidden", blocks * channels, Kind.REAL, period=first.period)
    line = delay_line(b, "line", join([b.activation("first_hidden", first, "ramp"), above])[:-channels], taps)
    terms = line[np.arange(len(line)).reshape(taps, -1).T]
    filtered = layer("filtered", terms, model.taps.transpose(0, 2, 1), None, model.reach)
    terms = filtered[np.arange(len(filtered)).reshape(blocks, 1, channels).repeat(channels, axis=1)]
    mixed = layer("mixed", terms, model.mix.transpose(0, 2, 1), model.mix_bias, model.reach)
    top = b.activation("hidden", mixed, "ramp")[-channels:]
    weights = model.last.reshape(channels, -1).T
    return layer("local", top.tile(len(weights)), weights, model.last_bias, MOST_NATS)


def _decoded(b: Builder, model: Spotter, local: Wire) -> Netlist:
    """Every score is relative to the background's state. So that one is always 0, and any word can start from it."""
    words, period = len(model.words), local.period
    background = b.constant("background", 0.0, Kind.REAL, period=period, learned=False, resolution=1)
    earlier = b.delay("earlier", b.later("state", len(local), Kind.REAL, period=period), START, learned=False)
    entering = join([background.tile(words), earlier])[: len(local)]
    best, _ = b.max("predicted", interleave([earlier, entering]), 2)
    score = b.add("state", best, local, signs=(KEEP, 1), limit=MOST_NATS, resolution=_FINE)[-words:]

    leader, word = b.max("leader", score)
    history = delay_line(b, "history", leader, STEPS_BEFORE + STEPS_AFTER, START)
    bounds = {"low": -MOST_THRESHOLD, "high": MOST_THRESHOLD - THRESHOLD_STEP, "resolution": THRESHOLD_STEP}
    threshold = b.input("threshold", 1, source="threshold", default=model.threshold, **bounds)  # type: ignore[arg-type]
    # The earliest wins a tie, so a level score is one peak, and one that only equals the threshold is none.
    peak, place = b.max("peak", join([threshold.every(period), history[::-1], leader]))
    detected = b.lookup(
        "detected", place, np.arange(place.levels) == 1 + STEPS_BEFORE, Kind.INDEX, learned=False
    )
    outputs = {
        "word": delay_line(b, "words", word, STEPS_AFTER)[-1],
        "confidence": b.add("confidence", peak, kind=Kind.LOG, resolution=_FINE)[0],
        "detected": detected[0],
        "score": score,
        "local": local,
    }
    return b.build(outputs, Decision("word", model.words, exported=("confidence",), when="detected"))
