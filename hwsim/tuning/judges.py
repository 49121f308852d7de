"""Whether a datapath is still good enough: by its accuracy, or by an error budget."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hwsim.budget import Budget
from hwsim.crosscheck.closeness import Values, needed, within_budget
from hwsim.crosscheck.decisions import Truth, decisions
from hwsim.fixed import Datapath, IntegerModel
from hwsim.netlist import Batch, Netlist, gather
from hwsim.netlist.batch import Array
from hwsim.reference import Reference


@dataclass(frozen=True)
class Score:
    """`harm` grows smoothly with the error, and passes 1 where the allowance is used up."""

    acceptable: bool
    harm: float
    accuracy: float | None = None


class AccuracyJudge:
    """At most `max_drop`, a share, may be lost.

    A search that only counted would stop at designs that are lucky on this data. So a `cautious` judge
    adds a 90% margin to the count, and also holds a smooth estimate of the answers that change, for
    better or worse, to three times the allowance: about a third of them are net losses.
    """

    def __init__(self, net: Netlist, batch: Batch, right: Truth, max_drop: float, cautious: bool) -> None:
        assert net.decision
        self.net, self.batch, self.right, self.max_drop, self.cautious = net, batch, right, max_drop, cautious
        self.decision, picker = net.outputs[net.decision.output], net.picker(net.decision.output)
        self.candidates = picker.x if picker and len(picker.x) > 1 else None
        self.signals = sorted({*self.decision.sources, *(self.candidates.sources if self.candidates else ())})
        values = Reference(net).trace(batch, self.signals).values
        self.answers = self._answers(values)
        self.accuracy = float(np.mean(self.answers == right.answers))
        self.leads = self._leads(values)
        # Near ties stand in for the few that will really flip; this is how near.
        self.scale = (
            float(np.quantile(self.leads[self.leads > 0].clip(max=1e30), 0.05)) / 2
            if self.leads.any()
            else 1.0
        )

    def _answers(self, values: Values) -> Array:
        return gather(self.net, self.decision, values, self.batch.lengths)[self.right.rows, 0]

    def _leads(self, values: Values) -> Array:
        """How far float's choice is ahead of the best other."""
        if self.candidates is None:
            return np.where(self._answers(values) == self.answers, np.inf, -np.inf)
        scores = gather(self.net, self.candidates, values, self.batch.lengths)[self.right.rows]
        chosen = np.arange(scores.shape[1]) == self.answers[:, None]
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(
                scores[chosen] - np.where(chosen, -np.inf, scores).max(axis=1), posinf=np.inf, neginf=-np.inf
            )

    def __call__(self, path: Datapath) -> Score:
        trace = IntegerModel(path).trace(self.batch, self.signals)
        before, after = self.answers == self.right.answers, self._answers(trace.values) == self.right.answers
        lost, gained, count = int((before & ~after).sum()), int((~before & after).sum()), len(before)
        shifts = expit(self._leads(trace.values) / self.scale) - expit(self.leads / self.scale)
        harm = float(np.abs(shifts).mean()) / 3 / max(self.max_drop, 0.25 / count)
        drop = lost - gained + 1.28 * math.sqrt(lost + gained) * self.cautious
        sound = not (trace.overflow is not None and trace.overflow.any())
        return Score(
            sound and drop <= self.max_drop * count and (harm <= 1 or not self.cautious),
            harm,
            float(after.mean()),
        )


class BudgetJudge:
    """Verdicts 2 and 3 must pass. A `cautious` judge keeps half of the budget for data that it has not seen."""

    def __init__(
        self, net: Netlist, batch: Batch, right: Truth | None, budget: Budget, cautious: bool
    ) -> None:
        self.net, self.batch, self.right, self.budget = (
            net,
            batch,
            right,
            budget.scaled(0.5 if cautious else 1),
        )
        signals, only_float = needed(net)
        self.signals = sorted(signals)
        self.reference = Reference(net).trace(batch, sorted(signals | only_float)).values
        self.accuracy = self._accuracy(self.reference)

    def _accuracy(self, values: Values) -> float | None:
        if not (self.right and self.net.decision):
            return None
        return self.right.share_right(
            gather(self.net, self.net.outputs[self.net.decision.output], values, self.batch.lengths)
        )

    def __call__(self, path: Datapath) -> Score:
        trace = IntegerModel(path).trace(self.batch, self.signals)
        sides = self.net, self.reference, trace.values, self.batch, self.budget
        close = within_budget(*sides)
        sound = not (trace.overflow is not None and trace.overflow.any())
        acceptable = sound and close.passed and decisions(*sides).passed
        harm = max((float(output.deviation.share.max()) for output in close.outputs), default=0.0)
        return Score(acceptable, harm, self._accuracy(trace.values))
