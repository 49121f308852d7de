"""Gathering the evidence for a design review: the search, the cross-check, the area, and the analog alternative."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hwsim.budget import ANALOG, FIXED_POINT, Terms
from hwsim.crosscheck import Result, check_batch
from hwsim.crosscheck.blame import own_errors
from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.fixed import IntegerModel
from hwsim.fixed.lower import lower
from hwsim.fixed.seen import seen_ranges
from hwsim.netlist import Batch, Netlist, bind, prune
from hwsim.netlist.ranges import Range
from hwsim.rtl.limits import check_design_size
from hwsim.simulate import analog_backend
from hwsim.tuning import Tuning, tune
from hwsim.tuning.judge import Judge
from hwsim.tuning.search import Step

if TYPE_CHECKING:
    from hwsim.synth import Synthesis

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


def review(
    source: Netlist | Design,
    X: ArrayLike | Mapping[str, ArrayLike],
    lengths: ArrayLike | None = None,
    *,
    U: ArrayLike | None = None,
    labels: Sequence[object] | None = None,
    max_drop: float | None = None,
    target: str | None = None,
    route: bool = False,
    analog_seconds: float = 30,
    **analog: Any,
) -> Review:
    """Review a design whose formats are all pinned as it is; tune any other first.

    With a `target` the area is synthesised, and otherwise estimated. Transistors run on as much of the
    first sequence as `analog_seconds` of CPU time allow.
    """
    design = as_design(source)
    if target:
        from hwsim.synth.parts import part_named

        part_named(target)  # a misspelt part is refused before the long work
    check_design_size(design, design.outputs)
    batch = bind(prune(design.net, design.outputs), X, lengths, U, labels)
    tuned = not set(lower(design.net).net.signals) <= set(design.formats)
    start = design if tuned else replace(design, formats={})
    tuning = tune(
        start, X, lengths, U=U, labels=labels, max_drop=design.max_drop if max_drop is None else max_drop
    )
    design = tuning.design if tuned else design
    check = tuning.confirmation if tuned else check_batch(design, batch, ["rtl"])

    path, sample = design.datapath.pruned(design.outputs), _start(batch, BLAMED_STEPS)
    errors = own_errors(check.net, IntegerModel(path).trace(sample, path.signals).values, sample, FIXED_POINT)
    synthesis = None
    if target:
        from hwsim.synth import synthesise

        synthesis = synthesise(design, target, route=route)
    worst = {unit: float(shares.max()) for unit, shares in errors.items()}
    side = _analog(design, tuning, batch, analog_seconds, analog)
    return Review(design, tuned, tuning, check, seen_ranges(path, batch), worst, synthesis, side)


def _start(batch: Batch, steps: int) -> Batch:
    """The start of the first sequence."""
    steps = min(steps, int(batch.lengths[0]))
    return Batch({name: x[:steps] for name, x in batch.inputs.items()}, np.array([steps]))


def _analog(
    design: Design, tuning: Tuning, batch: Batch, seconds: float, options: Mapping[str, Any]
) -> AnalogSide | str:
    if not seconds:
        return "Transistors were left out of this report."
    if not shutil.which("ngspice"):
        return (
            "ngspice was not found, so no transistors were simulated; `hwsim doctor` says how to install it."
        )
    net = prune(design.net, design.outputs)
    try:
        chip = analog_backend("spice", net, **options)
    except InputError as refusal:
        if options:
            raise
        return f"This network has no analog form: {refusal}."
    steps = next(
        (n for n in range(min(batch.lengths[0], 2000), 0, -1) if chip.likely_seconds(n) <= seconds), 0
    )
    if steps < min(LEAST_ANALOG_FRAMES * net.period, batch.lengths[0]):
        count = chip.facts["transistors"]
        return f"Its {count:,} transistors are too many to simulate in {seconds:g} s; raise --analog-seconds."
    sample = _start(batch, steps)
    check = check_batch(design, sample, ["spice"], **options)
    error = check.backends["spice"].within_budget.worst_share
    judge = Judge(net, sample, Terms(ANALOG), cautious=False)
    errors = [
        (step, judge(step.path.pruned(design.outputs)).harm) for step in (*tuning.steps, *tuning.too_far)
    ]
    equal = [pair for pair in errors if pair[1] <= error] or errors[:1]
    return AnalogSide(check, error, *min(equal, key=lambda pair: pair[0].area.cost))
