"""Gathering the evidence for a design review: the search, the cross-check, the area, and the analog alternative."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hwsim.budget import ANALOG, FIXED_POINT, Terms
from hwsim.crosscheck import Result, check
from hwsim.crosscheck.blame import own_errors
from hwsim.crosscheck.decisions import truth
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import IntegerModel
from hwsim.fixed.seen import seen_ranges
from hwsim.netlist import Batch
from hwsim.netlist.ranges import Range
from hwsim.spice import Transistors
from hwsim.spice.options import DEFAULTS, AnalogOptions
from hwsim.synth import Synthesis, synthesise
from hwsim.synth.parts import part_named
from hwsim.tuning import Tuning, tune
from hwsim.tuning.judge import Judge
from hwsim.tuning.search import Step

LEAST_ANALOG_FRAMES = 4
BLAMED_STEPS = 2000


@dataclass(frozen=True)
class AnalogSide:
    """The transistors' check on the start of the data, and the cheapest digital design that errs no more there.

    Errors are the worst of any output, as a share of the analog budget.
    """

    check: Result
    error: float
    digital: Step
    digital_error: float


@dataclass(frozen=True)
class Review:
    """`check` is the design's in RTL: on the data held back if it was `tuned` here, else on all the data.

    `own_errors` is each unit's worst, as a share of the default budget. `analog` may be the reason why there is none.
    """

    design: Design
    tuned: bool
    tuning: Tuning
    check: Result
    seen: Mapping[str, Range]
    own_errors: Mapping[str, float]
    synthesis: Synthesis | None
    analog: AnalogSide | str
    files: Sequence[Path] = ()


def gather_review(
    design: Design,
    batch: Batch,
    max_drop: float | None,
    target: str | None,
    route: bool,
    analog_seconds: float,
    analog: AnalogOptions,
) -> Review:
    """Review a design whose formats are all pinned as it is; tune any other first."""
    if target:
        part_named(target)  # a misspelt part is refused before the long work
    tuned = not design.frozen
    if max_drop is not None and design.max_drop is not None:
        design = replace(design, max_drop=max_drop)
    if max_drop is None and truth(design.pruned_net(), batch):  # without labels there is no accuracy to hold
        max_drop = design.max_drop
    tuning = tune(design, batch, max_drop=max_drop)
    design = tuning.design if tuned else design
    result = tuning.confirmation if tuned else check(design, batch)

    datapath, sample = design.pruned_datapath(), _start(batch, BLAMED_STEPS)
    found = IntegerModel(datapath).trace(sample, datapath.signals).values
    shares = own_errors(result.net, found, sample, FIXED_POINT)
    worst = {unit: float(own.max()) for unit, own in shares.items()}
    synthesis = synthesise(design, target, route=route) if target else None
    side = _analog(design, tuning, batch, analog_seconds, analog)
    return Review(design, tuned, tuning, result, seen_ranges(datapath, batch), worst, synthesis, side)


def _start(batch: Batch, steps: int) -> Batch:
    """The start of the first sequence."""
    steps = min(steps, int(batch.lengths[0]))
    return Batch({name: x[:steps] for name, x in batch.inputs.items()}, np.array([steps]))


def _analog(
    design: Design, tuning: Tuning, batch: Batch, seconds: float, options: AnalogOptions
) -> AnalogSide | str:
    if not seconds:
        return "Transistors were left out of this report."
    if not shutil.which("ngspice"):
        return (
            "ngspice was not found, so no transistors were simulated; `hwsim doctor` says how to install it."
        )
    net = design.pruned_net()
    try:
        chip = Transistors(net, options)
    except InputError as refusal:
        if options != DEFAULTS:
            raise
        return f"This network has no analog form: {refusal}."
    longest = min(batch.lengths[0], 2000)
    steps = next((n for n in range(longest, 0, -1) if chip.likely_seconds(n) <= seconds), 0)
    if steps < min(LEAST_ANALOG_FRAMES * net.period, batch.lengths[0]):
        count = chip.facts["transistors"]
        return f"Its {count:,} transistors are too many to simulate in {seconds:g} s; raise --analog-seconds."
    sample = _start(batch, steps)
    result = check(design, sample, backends="spice", **vars(options))
    error = result.backends["spice"].within_budget.worst_share
    judge = Judge(net, sample, Terms(ANALOG), cautious=False)
    tried = *tuning.steps, *tuning.too_far
    errors = [(step, judge(step.datapath.pruned(design.outputs)).harm) for step in tried]
    equal = [pair for pair in errors if pair[1] <= error] or errors[:1]
    return AnalogSide(result, error, *min(equal, key=lambda pair: pair[0].area.cost))
