"""Gathering the evidence for a design review: the search, the cross-check, the area, and the analog alternative."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hwsim import progress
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
from hwsim.report.comparison import AnalogSide, Bar, analog_side, obstacle
from hwsim.rtl.architecture import Fold
from hwsim.simulate import simulator
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import load_process
from hwsim.spotting.listening import detections
from hwsim.spotting.tracks import LOWEST_THRESHOLD, Curve, curve
from hwsim.synth import Synthesis, synthesise
from hwsim.synth.asic.liberty import read_liberty
from hwsim.synth.flow import File, require_programs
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

    @property
    def synthesised(self) -> bool:
        """Otherwise the area is only estimated."""
        return bool(self.target or self.route or self.liberty)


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
    frame_rate: float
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
        found, part, routing = self.objections_to_a_chip, self.synthesis.part, self.synthesis.routing
        if part and self.synthesis.excess:
            needs = (
                f"{needed:,} {name} of {held:,}" for name, (needed, held) in self.synthesis.excess.items()
            )
            found.append(f"it does not fit {part.name}, as it needs {' and '.join(needs)}")
        if part and routing and self.clock_hertz > 1e6 * routing.megahertz:
            found.append(f"{part.name} is too slow for {self.frame_rate:g} frames a second")
        return found

    @property
    def objections_to_a_chip(self) -> list[str]:
        """Those that hold in standard cells, where an FPGA's limits do not count."""
        found, gates = [] if self.passed else ["it fails its cross-check"], self.synthesis.gates
        if gates and gates.speed and self.clock_hertz > 1e6 * gates.speed.megahertz:
            found.append(f"its cells are too slow for {self.frame_rate:g} frames a second")
        return found

    @property
    def clock_hertz(self) -> float:
        """The slowest clock that keeps up. A simulation also counts the clocks between sequences."""
        if (gates := self.synthesis.gates) and gates.energy:
            return gates.energy.clock_hertz
        return self.synthesis.clocks_per_frame * self.frame_rate


def gather_review(design: Design, batch: Batch, asked: Request) -> Review:
    """Review a design whose formats are all pinned as it is; tune any other first."""
    named = asked.target or ("asic" if asked.liberty and not asked.route else DEFAULT_PART)
    cells = asked.liberty if named == "asic" else None
    target, design = target_named(named, cells), as_design(design, fold=asked.fold)
    net, tuning = design.pruned_net(), None
    detects, rate = bool(net.decision and net.decision.when), _frame_rate(design, asked)
    drop = next(x for x in (asked.max_drop, design.max_drop, DEFAULT_MAX_DROP) if x is not None)
    bar = Bar(drop, asked.target_yield, rate if asked.liberty or asked.frame_rate is not None else None)
    _refuse_before_the_long_work(asked, target)
    uncompared = obstacle(design, batch, bar, asked.analog, bool(asked.liberty))
    if uncompared and asked.analog.pdk:
        progress.note(uncompared)

    if not design.frozen:
        design = _cheaper_architecture(design, target) if asked.fold is None else design
        allowed = asked.max_drop
        if allowed is None and (detects or truth(net, batch)):  # without labels there is no accuracy to hold
            allowed = design.max_drop if uncompared else drop
        tuning = tune(design, batch, max_drop=allowed, target=named, liberty=cells)
        design, result, checked_on = tuning.design, tuning.confirmation, tuning.confirmed_on
    else:
        if asked.max_drop is not None and design.max_drop is not None:
            design = replace(design, max_drop=asked.max_drop)
        part = DetectorJudge(net, batch, design.terms, cautious=False).excerpt() if detects else batch
        result, checked_on = check(design, part), "a stretch of the data" if detects else "all the data"

    datapath, sample = design.pruned_datapath(), batch.opening(BLAMED_STEPS)
    found = IntegerModel(datapath).trace(sample, datapath.signals).values
    shares = own_errors(result.net, found, sample, FIXED_POINT)
    # The two sides are compared on data that the search never saw, if there is enough of it.
    right = tuning and not detects and truth(net, tuning.held_back)
    unseen = tuning.held_back if tuning and right and len(right.rows) >= least_answers(drop) else batch
    if isinstance(target, Fpga) and not asked.synthesised:
        synthesis = (tuning and tuning.fit) or target.fit(design)
    else:
        data = unseen if asked.liberty else None
        synthesis = synthesise(
            design, named, route=asked.route, liberty=asked.liberty, X=data, frame_rate=rate
        )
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
        rate,
        analog_side(design, unseen, bar, asked.analog_seconds, asked.analog, uncompared),
    )


def _frame_rate(design: Design, asked: Request) -> float:
    if asked.frame_rate is not None:
        return asked.frame_rate
    step = asked.analog.frame_seconds
    return 1 / (step * design.pruned_net(design.exported).period) if step else design.frame_rate


def _refuse_before_the_long_work(asked: Request, target: Target) -> None:
    load_process(asked.analog)
    if asked.analog.noise:
        raise InputError("noise does not apply to a review: its yield always has noise, and ngspice has none")
    if asked.synthesised:
        require_programs(target.part if isinstance(target, Fpga) else None, asked.route)
    if asked.liberty:
        from hwsim.synth.asic.flow import require_power_tables  # Numba is slow to load

        require_power_tables(read_liberty(asked.liberty))


def _cheaper_architecture(design: Design, target: Target) -> Design:
    """Folded, unless a frame per clock costs less, as it does for a very small net."""
    if design.architecture.folded:
        return design
    folded = as_design(design, fold=True)
    datapath = folded.rtl_datapath(folded.exported)
    return min(design, folded, key=lambda each: target.estimate(datapath, each.fold).cost)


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
