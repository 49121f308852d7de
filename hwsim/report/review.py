"""Gathering the evidence for a design review: the search, the cross-check, the area, and the analog alternative."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hwsim.budget import DEFAULT_MAX_DROP, FIXED_POINT
from hwsim.crosscheck import Result, Verdicts, check
from hwsim.crosscheck.blame import own_errors
from hwsim.crosscheck.decisions import truth
from hwsim.crosscheck.detections import thresholds, tracks_of
from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.fixed import IntegerModel
from hwsim.fixed.seen import seen_ranges
from hwsim.netlist import Batch
from hwsim.netlist.ranges import Range
from hwsim.report.comparison import AnalogSide, Bar, analog_side
from hwsim.rtl.architecture import Fold
from hwsim.simulate import simulator
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import load_process
from hwsim.spotting.listening import detections
from hwsim.spotting.tracks import LOWEST_THRESHOLD, Curve, curve
from hwsim.synth import Synthesis, synthesise
from hwsim.synth.flow import File
from hwsim.synth.targets import Fpga, Target, target_named
from hwsim.tuning import Tuning, least_answers, tune
from hwsim.tuning.detectors import DetectorJudge

BLAMED_STEPS = 2000
DEFAULT_PART = "ice40-up5k"


@dataclass(frozen=True)
class Request:
    """What a review was asked for; the fields are `review`'s parameters."""

    fold: Fold | None
    max_drop: float | None
    target: str | None
    route: bool
    liberty: File
    frame_rate: float | None
    target_yield: float
    analog_seconds: float
    analog: AnalogOptions

    def __post_init__(self) -> None:
        if not 0 < self.target_yield < 1:
            raise InputError(
                f"the yield target is {self.target_yield}; it must be between 0 and 1, as in 0.99"
            )


@dataclass(frozen=True)
class Review:
    """`tuning` is None for a design that was taken as it is.

    `check` is the design's in RTL, on the data that `checked_on` names. A detector's RTL can only run a stretch, so
    `whole` is its integer model's check on all the data, and `finds` its curve. `own_errors` is each unit's worst,
    as a share of the default budget. `analog` may be the reason why there is none.
    """

    design: Design
    target: Target
    tuning: Tuning | None
    check: Result
    checked_on: str
    whole: Result | None
    finds: Curve | None
    seen: Mapping[str, Range]
    own_errors: Mapping[str, float]
    synthesis: Synthesis
    analog: AnalogSide | str
    files: Sequence[Path] = ()

    @property
    def tuned(self) -> bool:
        return self.tuning is not None

    @property
    def passed(self) -> bool:
        return self.check.passed and (self.whole is None or self.whole.passed)

    @property
    def against_float(self) -> Verdicts:
        """Verdicts 2 and 3, from the longer run."""
        return self.whole.backends["fixed"] if self.whole else self.check.backends["rtl"]

    @property
    def objections(self) -> list[str]:
        """Why the digital design cannot be recommended, if it cannot."""
        found = [] if self.passed else ["it fails its cross-check"]
        if (part := self.synthesis.part) and self.synthesis.excess:
            needs = (
                f"{needed:,} {name} of {held:,}" for name, (needed, held) in self.synthesis.excess.items()
            )
            found.append(f"it does not fit {part.name}, as it needs {' and '.join(needs)}")
        gates = self.synthesis.gates
        if gates and gates.energy and gates.speed and gates.energy.clock_hertz > 1e6 * gates.speed.megahertz:
            found.append(f"its cells are too slow for {gates.energy.frame_rate:g} frames a second")
        return found


def gather_review(design: Design, batch: Batch, asked: Request) -> Review:
    """Review a design whose formats are all pinned as it is; tune any other first."""
    named = asked.target or ("asic" if asked.liberty and not asked.route else DEFAULT_PART)
    cells = asked.liberty if named == "asic" else None
    target = target_named(named, cells)
    load_process(asked.analog)  # like a misspelt part, a wrong kit is refused before the long work
    design = as_design(design, fold=asked.fold)
    net, tuning = design.pruned_net(), None
    detects = bool(net.decision and net.decision.when)
    if not design.frozen:
        design = _cheaper_architecture(design, target) if asked.fold is None else design
        labelled = detects or truth(net, batch)  # without labels there is no accuracy to hold
        drop = design.max_drop if asked.max_drop is None and labelled else asked.max_drop
        tuning = tune(design, batch, max_drop=drop, target=named, liberty=cells)
        design, result, checked_on = tuning.design, tuning.confirmation, tuning.confirmed_on
    else:
        if asked.max_drop is not None and design.max_drop is not None:
            design = replace(design, max_drop=asked.max_drop)
        part = DetectorJudge(net, batch, design.terms, cautious=False).excerpt() if detects else batch
        result, checked_on = check(design, part), "a stretch of the data" if detects else "all the data"

    datapath, sample = design.pruned_datapath(), batch.opening(BLAMED_STEPS)
    found = IntegerModel(datapath).trace(sample, datapath.signals).values
    shares = own_errors(result.net, found, sample, FIXED_POINT)
    drop = next(x for x in (asked.max_drop, design.max_drop, DEFAULT_MAX_DROP) if x is not None)
    # The two sides are compared on data that the search never saw, if there is enough of it.
    right = tuning and not detects and truth(net, tuning.held_back)
    unseen = tuning.held_back if tuning and right and len(right.rows) >= least_answers(drop) else batch
    synthesis = _synthesis(design, target, tuning, unseen, asked)
    bar = Bar(drop, asked.target_yield, synthesis.gates.energy if synthesis.gates else None)
    return Review(
        design,
        target,
        tuning,
        result,
        checked_on,
        check(design, batch, backends="fixed") if detects else None,
        _finds(design, batch) if detects else None,
        seen_ranges(datapath, batch),
        {unit: float(own.max()) for unit, own in shares.items()},
        synthesis,
        analog_side(design, unseen, bar, asked.analog_seconds, asked.analog),
    )


def _cheaper_architecture(design: Design, target: Target) -> Design:
    """Folded, unless a frame per clock costs less, as it does for a very small net."""
    if design.architecture.folded:
        return design
    folded = as_design(design, fold=True)
    datapath = folded.rtl_datapath(folded.exported)
    return min(design, folded, key=lambda each: target.estimate(datapath, each.fold).cost)


def _synthesis(
    design: Design, target: Target, tuning: Tuning | None, batch: Batch, asked: Request
) -> Synthesis:
    """Only an estimate, unless a part, a route or a library was asked for."""
    part = target.part.name if isinstance(target, Fpga) else "asic"
    if isinstance(target, Fpga) and not (asked.target or asked.route or asked.liberty):
        return (tuning and tuning.fit) or target.fit(design)
    rate, step = asked.frame_rate, asked.analog.frame_seconds
    if rate is None and step:
        rate = 1 / (step * design.pruned_net(design.exported).period)
    data = batch if asked.liberty else None
    return synthesise(design, part, route=asked.route, liberty=asked.liberty, X=data, frame_rate=rate)


def _finds(design: Design, batch: Batch) -> Curve | None:
    """The threshold only masks peaks, so one run at a low one tells what every higher one would detect."""
    net, tracks = design.pruned_net(design.exported), tracks_of(batch)
    if "threshold" not in batch.inputs or not any(track.keywords for track in tracks):
        return None
    own = float(thresholds(net, batch)[0])
    low = np.full_like(batch.inputs["threshold"], min(own, LOWEST_THRESHOLD))
    lowered, model = replace(batch, inputs={**batch.inputs, "threshold": low}), simulator(design, "fixed")
    peaks = [
        detections(net, model.run(lowered.sequence(number), outputs=design.exported), track.rate)
        for number, track in enumerate(tracks)
    ]
    return curve(tracks, peaks, own)
