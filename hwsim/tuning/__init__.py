"""Finding the cheapest design that is still good enough, and confirming it on data that the search never saw."""

from __future__ import annotations

import math
import os
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from hwsim.budget import CONFIDENCE, DEFAULT_MAX_DROP
from hwsim.crosscheck import Result, check
from hwsim.crosscheck.decisions import truth, unknown_labels
from hwsim.crosscheck.summary import points
from hwsim.design import Design, Source, as_design
from hwsim.errors import InputError
from hwsim.fixed import Format
from hwsim.fixed.seen import seen_ranges
from hwsim.netlist import Batch, Netlist, bind
from hwsim.netlist.batch import Data, Labels, frame_numbers
from hwsim.options import refusing_unknown
from hwsim.rtl.architecture import Fold
from hwsim.rtl.estimate import estimate
from hwsim.synth import Synthesis
from hwsim.synth.targets import Target, target_named
from hwsim.tuning.detectors import DetectorJudge, DetectorSpace, in_scenes
from hwsim.tuning.judge import Judge
from hwsim.tuning.search import Search, Step
from hwsim.tuning.space import Space

HELD_BACK = 0.25
SAME_COST = 0.02  # a target's prices cannot tell designs this close apart, so the least harmful is kept


@dataclass(frozen=True)
class Tuning:
    """`steps` runs from the default design to the chosen one, on the search's part of the data.

    `too_far` shows what still fewer bits would do. `goal` says what the design was held to, and why.

    `confirmation` is the chosen design's cross-check in RTL, on the data that `confirmed_on` names. If it
    did not pass, no design did. `rejected` counts the cheaper designs that failed there first.

    Each step's `area.cost` is what the `target` charges. For an FPGA, `fit` says whether the chosen design fits.
    """

    design: Design
    steps: tuple[Step, ...]
    too_far: tuple[Step, ...]
    goal: str
    float_accuracy: float | None
    tried: int
    rejected: int
    confirmation: Result
    confirmed_on: str
    held_back: Batch = field(repr=False)
    target: Target | None = None
    fit: Synthesis | None = None

    @property
    def max_drop(self) -> float | None:
        return self.design.max_drop


@refusing_unknown
def tune(
    source: Source,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    U: ArrayLike | None = None,
    labels: Labels = None,
    max_drop: float | None = None,
    outputs: Sequence[str] | None = None,
    fold: Fold | None = None,
    formats: Mapping[str, Format] | None = None,
    target: str | None = None,
    liberty: str | os.PathLike[str] | None = None,
) -> Tuning:
    """Search the widths, the rounding and the way of normalising, for the cheapest design that is good enough.

    Args:
        source, outputs, fold: The design.
        X, lengths, U, labels: The data. A quarter of it is held back to confirm the result.
        max_drop: The points of accuracy that may be lost; with labels, 0.5. A predictor's labels are its
            data, if this is given. Without labels, or with too few, the design keeps its error budget.
        formats: Those to pin; by default the design's own, unless it pins all, as a tuned one does.
        target, liberty: Whose cost to minimise: an FPGA, or `asic` and its cells. By default, an iCE40 without DSPs.

    Returns:
        The design, the search's steps and the `confirmation`, which fails if no design passed.

    Raises:
        InputError: The data does not suit the design, or cannot measure `max_drop`; or the target or its
            library is wrong.
    """
    design = as_design(source, outputs=outputs, fold=fold)
    pricing = None if target is liberty is None else target_named(target or "asic", liberty)
    pinned = formats if formats is not None else {} if design.frozen else design.formats
    design = replace(design, formats=pinned, max_drop=max_drop)
    batch = bind(design.pruned_net(), X, lengths, U, labels)
    decision = design.pruned_net().decision
    if detects := bool(decision and decision.when):
        batch = in_scenes(design.pruned_net(), batch)
    searched, held_back = _split(batch)
    max_drop, goal = _goal(design.pruned_net(), batch, max_drop)
    design = replace(design, max_drop=max_drop)
    design.rtl_datapath()  # the winner must run in RTL
    net = design.pruned_net(None if max_drop is None else design.exported)
    judged = net.output_names
    judging = DetectorJudge if detects else Judge
    first, second = judging(net, searched, design.terms, True), judging(net, held_back, design.terms, False)
    if max_drop is not None and not detects and None in (first.accuracy, second.accuracy):
        raise InputError("there are too few labelled sequences both to search and to confirm")

    if detects:
        space: Space = DetectorSpace(design, judged)
    else:
        space = Space(design, judged, seen_ranges(design.datapath.pruned(judged), searched))
    search = Search(
        space, first, partial(pricing.estimate if pricing else estimate, fold=design.architecture), judged
    )
    trial = _Confirmation(space, second, held_back, batch)
    steps = search.run()
    too_far, kept = tuple(search.beyond(steps[-1])), trial.last_holding(steps)
    if kept < len(steps):
        # The data held back has shown how much harm is too much. Moves that do less may still save something.
        most_harm = (steps[kept - 1].score.harm + steps[kept].score.harm) / 2
        steps = search.resume(steps[:kept], max(most_harm, steps[kept - 1].score.harm))
        kept = trial.last_holding(steps, kept)
    if pricing:
        near = [i for i in range(kept) if steps[i].area.cost <= (1 + SAME_COST) * steps[kept - 1].area.cost]
        kept = trial.last_holding(steps[: 1 + min(near, key=lambda i: (steps[i].score.harm, -i))])
    while not (confirmed := trial.in_rtl(steps[kept - 1]))[0].passed and kept > 1:
        kept = trial.last_holding(steps[: kept - 1])
    found = trial.design(steps[kept - 1]), tuple(steps[:kept]), too_far, goal, first.accuracy
    fit = pricing.fit(found[0]) if pricing and confirmed[0].passed else None
    return Tuning(*found, search.tried, trial.rejected, *confirmed, held_back, pricing, fit)


class _Confirmation:
    """A design must pass on what the search never saw, and on all the data, as its user will check."""

    def __init__(self, space: Space, judge: Judge | DetectorJudge, held_back: Batch, whole: Batch) -> None:
        self.judge, self.held_back, self.whole = judge, held_back, whole
        self.design = cache(lambda step: replace(space.design, formats=space.final(step.point)))
        self._passes_on_all = cache(lambda step: check(self.design(step), whole, backends="fixed").passed)
        self.rejected = 0

    def last_holding(self, steps: Sequence[Step], known: int = 1) -> int:
        """How many steps to keep, and at least `known`. Bisection gives luck few chances on the data held back."""
        if len(steps) == known or self._holds(steps[-1]):
            return len(steps)
        return bisect_left(steps, True, known, len(steps) - 1, key=lambda step: not self._holds(step))

    def _holds(self, step: Step) -> bool:
        datapath = self.design(step).datapath.pruned(self.judge.net.output_names)
        holds = self.judge(datapath).acceptable and self._passes_on_all(step)
        self.rejected += not holds
        return holds

    def in_rtl(self, step: Step) -> tuple[Result, str]:
        """The check to report, and its data. Only the default design can come this far and fail on all of it."""
        held_back = self._passes_on_all(step)
        data, named = (self.held_back, "the data held back") if held_back else (self.whole, "all the data")
        if held_back and isinstance(self.judge, DetectorJudge):
            data, named = self.judge.excerpt(), "a stretch of the data held back"
        result = check(self.design(step), data, backends="rtl")
        self.rejected += not result.passed and step.move != "defaults"
        return result, named


def _goal(net: Netlist, batch: Batch, asked: float | None) -> tuple[float | None, str]:
    """The points of accuracy that may be lost, or None to keep the error budget; and that in words."""
    if net.decision and net.decision.when:
        drop = DEFAULT_MAX_DROP if asked is None else asked
        return drop, f"a drop of at most {points(drop)} in keywords found, and as few more false alarms"
    right, budget = truth(net, batch), "the error budget"
    if right is None and asked is not None:
        raise InputError(
            "a drop in accuracy needs a decision, and labels that name its models; "
            "leave it out to tune to the error budget"
        )
    if right is None or (asked is None and right.baseline is not None):
        why = ", since no label names a model" if unknown_labels(net, batch.labels) else ""
        return None, budget + why
    drop = DEFAULT_MAX_DROP if asked is None else asked
    least = least_answers(drop)
    answers, goal = len(right.rows), f"a drop of at most {points(drop)}"
    if answers >= least:
        return drop, goal
    needs = f"needs at least {least:,} answers" if drop else "cannot be shown on any data"
    return None, f"{budget}, since {goal} {needs}, and the data has {answers:,}"


def least_answers(drop: float) -> float:
    """With fewer, a design that loses more than this many points could well lose none of them."""
    return math.ceil(-100 * math.log(1 - CONFIDENCE) / drop) if drop else math.inf


def _split(batch: Batch) -> tuple[Batch, Batch]:
    """A seeded share of the sequences is held back; of only a few, the end of each."""
    lengths = batch.lengths
    if len(lengths) >= 1 / HELD_BACK:
        chosen = np.random.RandomState(0).permutation(len(lengths)) < HELD_BACK * len(lengths)
        back = np.repeat(chosen, lengths)
    else:
        back = frame_numbers(lengths) >= np.repeat(np.ceil(lengths * (1 - HELD_BACK)), lengths)
    if not back.any():
        raise InputError("there is too little data to hold any back; give at least 4 frames")
    return batch.chosen(~back), batch.chosen(back)
