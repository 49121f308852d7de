"""Quantised vowels for the two demos of Kehagias's networks, and the SRNs that are trained on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hwsim.crosscheck import Result
from hwsim.demos.messages import folder_name
from hwsim.errors import InputError
from hwsim.io import load_data, load_training_data
from hwsim.models import ModelSet, rules, train
from hwsim.netlist import Kind
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats, Ints
from hwsim.networks import predictor
from hwsim.speech import Waveform, quantise, synthetic
from hwsim.speech.audio import at_rate
from hwsim.speech.frontend import MAX_LEVELS

RATE, LEVELS = 8000, 4
TRAINING_SAMPLES, UNSEEN_SAMPLES = 360, 180  # the paper's waveforms are 180 samples long
STRETCH = TRAINING_SAMPLES + UNSEEN_SAMPLES
LEAST_PROBABILITIES = 0.002, 0.005, 0.01, 0.02
PITCH_PERIODS = range(RATE // 400, RATE // 60)
#: Noise scores about 0.15, and a steady vowel above 0.8.
LEAST_STEADINESS = 0.5
RECORDINGS_PER_LABEL = 12


@dataclass(frozen=True, eq=False)
class Vowel:
    """Symbols to train on, and the `unseen` ones that follow them. `source` credits them on a figure."""

    name: str
    source: str
    training: Ints
    unseen: Ints


def find_vowels(data: Path | None, count: int) -> list[Vowel]:
    """Synthetic vowels, a folder's NAME-train.txt and NAME-test.txt, or the steadiest of its recordings."""
    if data is None:
        names = ("ah", "ou")[:count]
        return [_quantised(n, f"synthetic vowel [{n}]", synthetic.vowel(n, STRETCH)) for n in names]
    if ready := sorted(data.glob("?*-train.txt")):
        vowels = [_from_symbols(path) for path in ready[:count]]
    else:
        vowels = _from_recordings(data)[:count]
    if len(vowels) < count:
        raise InputError(
            f"{data}: this demo needs {count} of its labels to have a steady voiced stretch of "
            f"{1000 * STRETCH // RATE} ms, or a NAME-train.txt and a NAME-test.txt; {len(vowels)} did"
        )
    return sorted(vowels, key=lambda vowel: vowel.name)


def joined(vowels: Sequence[Vowel]) -> Ints:
    return np.concatenate([vowel.unseen for vowel in vowels])


def levels_of(vowels: Sequence[Vowel]) -> int:
    return max(LEVELS, *(int(part.max()) + 1 for v in vowels for part in (v.training, v.unseen)))


def train_srns(vowels: Sequence[Vowel], states: int) -> ModelSet:
    """Smoothed just enough that the networks can hold probabilities: logs take five times the transistors."""
    X, lengths = np.concatenate([v.training for v in vowels]), [len(v.training) for v in vowels]
    names, levels = [v.name for v in vowels], levels_of(vowels)
    for least in LEAST_PROBABILITIES:
        models = train(X, lengths, names, "srn", states=states, symbols=levels, smoothing=least)
        if all(predictor(model).signals["joint"].kind is Kind.PROB for model in models):
            break
    return models


def traces_of(result: Result, output: str, in_float: Array) -> dict[str, Array]:
    """An output over one sequence, in float and as each back end of a cross-check gave it."""
    traces = {"float": in_float}
    for backend, verdicts in result.backends.items():
        compared = {each.output: each.found for each in verdicts.within_budget.outputs}
        traces[backend] = compared.get(output, in_float[: result.frames].copy())
        for change in verdicts.decisions.changes:  # of a decision, a check keeps only what differs
            if change.output == output:
                traces[backend][change.frame] = int(change.found)
    return traces


def _quantised(name: str, source: str, samples: Floats) -> Vowel:
    seen = samples[:TRAINING_SAMPLES]
    symbols = quantise(samples, LEVELS, seen.min(), seen.max())
    return Vowel(name, source, symbols[:TRAINING_SAMPLES], symbols[TRAINING_SAMPLES:])


def _from_symbols(path: Path) -> Vowel:
    name = path.name.removesuffix("-train.txt")
    test = path.with_name(f"{name}-test.txt")
    # An alphabet makes the reader refuse anything but symbols, and name the file.
    training, unseen = (load_data(part, symbols=rules.MAX_SYMBOLS - 1) for part in (path, test))
    if unseen.lengths[0] < 2:
        raise InputError(f"{test}: its first line needs at least 2 symbols, so that one can be predicted")
    source = f"{folder_name(path.parent)}/{test.name}"
    return Vowel(name, source, training.X[:, 0], unseen.X[: min(unseen.lengths[0], UNSEEN_SAMPLES), 0])


def _from_recordings(folder: Path) -> list[Vowel]:
    """Each label's steadiest stretch, if it is voiced; the steadiest comes first."""
    data = load_training_data(folder, "srn", symbols=MAX_LEVELS)  # which is 16-bit audio
    if not isinstance(data.frontend, Waveform):
        raise InputError(f"{folder}: the folder holds no recordings, and no NAME-train.txt")
    recordings, labels = np.split(data.X[:, 0], np.cumsum(data.lengths)[:-1]), np.array(data.labels)
    found = []
    for label in dict.fromkeys(labels.tolist()):
        own = np.flatnonzero(labels == label)
        best, vowel = LEAST_STEADINESS, None
        for i in own[:: -(-len(own) // RECORDINGS_PER_LABEL)]:
            samples = at_rate(recordings[i], data.frontend.rate, RATE)
            steadiness, first = steadiest(samples)
            if steadiness > best:
                source = f"{folder_name(folder)}/{data.names[i]}, from {1000 * first // RATE} ms"
                best, vowel = steadiness, _quantised(label, source, samples[first : first + STRETCH])
        if vowel:
            found.append((best, vowel))
    return [vowel for _, vowel in sorted(found, key=lambda pair: -pair[0])]


def steadiest(samples: Floats) -> tuple[float, int]:
    """How steady the best loud stretch is, up to 1, and its first sample.

    A vowel repeats after a pitch period and keeps its loudness. The slope must repeat, not only the
    samples, or rumble would count. Quiet stretches are passed over: a nasal's hum is steadier still.
    """
    if len(samples) < STRETCH:
        return 0.0, 0
    envelope = np.convolve(samples**2, np.hanning(2 * PITCH_PERIODS.stop), "same")
    starts = np.arange(0, len(samples) - STRETCH + 1, 30)
    least, most = (f(sliding_window_view(envelope, STRETCH)[::30], axis=1) for f in (np.min, np.max))
    loud = least > least.max() / 3
    if not loud.any():
        return 0.0, 0
    starts, evenness = starts[loud], np.sqrt(least[loud] / most[loud])
    slopes = sliding_window_view(np.diff(samples), STRETCH - 1)[starts]

    def likeness(period: int) -> Floats:
        early, late = slopes[:, :-period], slopes[:, period:]
        return 2 * np.vecdot(early, late) / (np.vecdot(early, early) + np.vecdot(late, late) + 1e-12)

    scores = np.max([likeness(period) for period in PITCH_PERIODS], axis=0) * evenness
    return float(scores.max()), int(starts[scores.argmax()])
