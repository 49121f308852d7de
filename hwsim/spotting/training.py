"""From a folder of recordings to a spotter, with a threshold that was chosen on sound that it never heard."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from hwsim.errors import InputError
from hwsim.files import PathLike
from hwsim.models.spotter import MOST_THRESHOLD, THRESHOLD_STEP, Spotter
from hwsim.networks.filterbank import FilterBank
from hwsim.networks.frontends import frontend_named
from hwsim.options import check_count
from hwsim.progress import note, task
from hwsim.simulate import simulator
from hwsim.spotting.clips import NOISE_FOLDER, Clip, Clips, read_clips
from hwsim.spotting.listening import detections
from hwsim.spotting.scenes import at_most, at_speeds, scenes
from hwsim.spotting.tracks import Detection, Track, tally_all

#: Updates of the weights for each recording of a keyword, and their least and most.
_UPDATES_PER_CLIP, _LEAST_UPDATES, _MOST_UPDATES = 21, 1000, 46_000
#: Other sounds that were set aside are few, so each is played at all of these speeds.
_SPEEDS = (0.92, 0.96, 1.0, 1.0, 1.04, 1.08)
_MOST_SECONDS = 1200  # of the keywords set aside, and of the other sounds


def train(
    folder: PathLike,
    *,
    seed: int = 0,
    states: int = 5,
    nodes: int = 52,
    iterations: int | None = None,
    false_alarms: float = 6.0,
    frontend: str = "filterbank",
) -> Spotter:
    """Train on a folder with a subfolder for each keyword; those that start with `_` hold other sounds.

    A word has `states`, and the net `nodes` in each layer. It takes `iterations` updates, each on 49 s of sound.
    At its threshold, `false_alarms` in 100 of the other sounds that were set aside cause a detection.
    """
    from hwsim.spotting.learning import learn
    from hwsim.spotting.takes import filtered

    rng = np.random.default_rng(check_count(seed, "seed", 0))
    states, nodes = check_count(states, "states", 1, 32), check_count(nodes, "nodes", 4, 256)
    iterations = iterations if iterations is None else check_count(iterations, "iterations")
    if not isinstance(false_alarms, Real) or not 0 <= false_alarms <= 100:
        raise InputError(f"false_alarms is {false_alarms!r:.40}; it must be from 0 to 100")
    if not frontend_named(frontend)().causal:
        raise InputError(f"a spotter needs a causal front end, and {frontend} looks at the whole recording")
    clips = read_clips(folder)
    front = FilterBank(clips.rate)
    if not clips.others:
        note(
            f"{folder} has no subfolder of other sounds, such as _unknown_. The spotter can only learn to ignore "
            "noise and its keywords played backward, so other speech will set it off."
        )
    if not clips.noises:
        note(f"{folder} has no subfolder {NOISE_FOLDER}, so only hiss of many colours is mixed in.")
    kept, aside = clips.split()
    updates = iterations or min(max(_UPDATES_PER_CLIP * len(kept.keywords), _LEAST_UPDATES), _MOST_UPDATES)
    arrays, reach = learn(filtered(kept, rng), len(clips.words), states, nodes, updates, rng)
    model = Spotter(clips.words, front, **arrays, reach=2.0 ** math.ceil(math.log2(max(1.5 * reach, 1))))
    rng = np.random.default_rng(seed)  # the same scenes, however long the training was
    with task("Choosing the threshold"):
        model = replace(model, threshold=_threshold(model, aside, false_alarms / 100, rng))
        tracks, heard = _heard(model, aside, at_most(aside.keywords, _MOST_SECONDS * clips.rate, rng), rng)
    who = f"{len({clip.speaker for clip in aside.keywords})} speakers" if clips.has_speakers else "the files"
    if tracks:
        note(f"In noise, on the keywords of {who} that it never heard, it {tally_all(tracks, heard)}.")
    return model


def _threshold(model: Spotter, aside: Clips, share: float, rng: np.random.Generator) -> float:
    """The least at which no more than this share of other sounds is detected. Under 0, the background is likelier."""
    others = at_speeds(at_most(aside.others, _MOST_SECONDS * aside.rate // len(_SPEEDS), rng), _SPEEDS)
    _, heard = _heard(model, aside, others, rng)
    peaks = sorted((detection.confidence for scene in heard for detection in scene), reverse=True)
    least = [*peaks[int(share * len(others)) :], 0.0][0]
    return min(math.ceil(least / THRESHOLD_STEP) * THRESHOLD_STEP, MOST_THRESHOLD - THRESHOLD_STEP)


def _heard(
    model: Spotter, aside: Clips, played: Sequence[Clip], rng: np.random.Generator
) -> tuple[list[Track], list[list[Detection]]]:
    """The tracks of scenes with these clips, and what the whole netlist detects in each."""
    sim, tracks, heard = simulator(model), [], []
    for sound, track in scenes(aside, played, rng):
        tracks.append(track)
        heard.append(detections(sim.design.net, sim.run(sound, outputs=sim.design.exported), aside.rate))
    return tracks, heard
