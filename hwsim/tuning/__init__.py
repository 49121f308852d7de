"""Finding the cheapest design that is still good enough, and confirming it on data that the search never saw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from hwsim.crosscheck import Result, check_batch
from hwsim.crosscheck.decisions import truth
from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.fixed.seen import seen_ranges
from hwsim.netlist import Batch, Netlist, bind, prune
from hwsim.netlist.batch import frame_numbers
from hwsim.rtl.limits import check_design_size
from hwsim.tuning.budgeting import tuned_budget
from hwsim.tuning.judges import AccuracyJudge, BudgetJudge
from hwsim.tuning.search import Judge, Search, Step
from hwsim.tuning.space import Space

DEFAULT_MAX_DROP = 0.5  # points of accuracy, where the data has labels
HELD_BACK = 0.25

Labels = Sequence[object] | None


@dataclass(frozen=True)
class Tuning:
    """`steps` runs from the default design to the chosen one, on the search's part of the data.

    `too_far` shows what still fewer bits would do.

    `confirmation` is the chosen design's cross-check in RTL on the part held back. `rejected` counts the
    cheaper designs that failed there first.
    """

    design: Design
    steps: tuple[Step, ...]
    too_far: tuple[Step, ...]
    max_drop: float | None
    float_accuracy: float | None
    tried: int
    rejected: int
    confirmation: Result
    held_back: Batch


def tune(
    source: Netlist | Design,
    X: ArrayLike | Mapping[str, ArrayLike],
    lengths: ArrayLike | None = None,
    *,
    U: ArrayLike | None = None,
    labels: Labels = None,
    max_drop: float | None = None,
    fold: bool | int | None = None,
) -> Tuning:
    """Search the widths, the rounding and the way of normalising. Pinned formats stay as they are.

    With labels, the design may lose `max_drop` points of accuracy, by default 0.5. A predictor's labels
    are its data, if `max_drop` is given. Otherwise the design must keep its error budget.
    """
    design = as_design(source, fold=fold)
    check_design_size(design, design.outputs)  # the winner must run in RTL
    net = prune(design.net, design.outputs)
    batch = bind(net, X, lengths, U)
    max_drop = _allowance(net, batch, labels, max_drop)
    searched, held_back = _split(batch, labels)
    judged = list(net.output_names) if max_drop is None or not net.decision else [net.decision.output]

    def judge(part: tuple[Batch, Labels], cautious: bool) -> AccuracyJudge | BudgetJudge:
        right = truth(net, *part)
        if max_drop is None:
            return BudgetJudge(net, part[0], right, design.budget, cautious)
        if right is None:
            raise InputError("there are too few labelled sequences both to search and to confirm")
        return AccuracyJudge(net, part[0], right, max_drop / 100, cautious)

    space = Space(design, judged, seen_ranges(design.datapath.pruned(judged), searched[0]))
    first = judge(searched, cautious=True)
    search = Search(space, first, judged, judged if max_drop is None else design.exported)
    steps = search.run()
    confirm = judge(held_back, cautious=False)
    for rejected, step in enumerate(reversed(steps)):
        tuned = replace(design, formats=space.final(step.point))
        if max_drop is not None:
            tuned = replace(tuned, budget=tuned_budget(tuned, searched[0]))
        if step is steps[0] or _holds(tuned, confirm, judged, held_back):
            confirmation = check_batch(tuned, held_back[0], ["rtl"], held_back[1])
            taken, too_far = tuple(steps[: len(steps) - rejected]), tuple(search.beyond(steps[-1]))
            return Tuning(
                tuned,
                taken,
                too_far,
                max_drop,
                first.accuracy,
                search.tried,
                rejected,
                confirmation,
                held_back[0],
            )
    raise AssertionError("the search always has the default design")


def _holds(design: Design, judge: Judge, judged: Sequence[str], part: tuple[Batch, Labels]) -> bool:
    return judge(design.datapath.pruned(judged)).acceptable and check_batch(design, part[0], ["fixed"]).passed


def _allowance(net: Netlist, batch: Batch, labels: Labels, max_drop: float | None) -> float | None:
    if max_drop is not None and not 0 <= max_drop <= 100:
        raise InputError(f"the drop in accuracy must be from 0 to 100 points, not {max_drop}")
    if truth(net, batch, labels) is None:
        if max_drop is not None:
            raise InputError(
                "a drop in accuracy needs a decision, and labels that name its models; "
                "leave it out to tune to the error budget"
            )
        return None
    assert net.decision
    return DEFAULT_MAX_DROP if max_drop is None and not net.decision.ahead else max_drop


def _split(batch: Batch, labels: Labels) -> tuple[tuple[Batch, Labels], tuple[Batch, Labels]]:
    """A seeded share of the sequences is held back; of only a few, the end of each."""
    lengths = batch.lengths
    if len(lengths) >= 1 / HELD_BACK:
        chosen = np.random.RandomState(0).permutation(len(lengths)) < HELD_BACK * len(lengths)
        back = np.repeat(chosen, lengths)
    else:
        back = frame_numbers(lengths) >= np.repeat(np.ceil(lengths * (1 - HELD_BACK)), lengths)
    if not back.any():
        raise InputError("there is too little data to hold any back; give at least 4 frames")
    parts = []
    for rows in (~back, back):
        kept = np.add.reduceat(rows, np.cumsum(lengths) - lengths, dtype=np.int64)
        part = Batch({name: x[rows] for name, x in batch.inputs.items()}, kept[kept > 0])
        parts.append((part, None if labels is None else [labels[i] for i in np.flatnonzero(kept).tolist()]))
    return parts[0], parts[1]
