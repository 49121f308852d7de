"""Whether a datapath is still good enough for the terms that its design will be held to."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hwsim.budget import Terms
from hwsim.crosscheck.closeness import Values, compared, needed, within_budget
from hwsim.crosscheck.decisions import changed, decisions, tally, truth
from hwsim.fixed import Datapath
from hwsim.fixed.replay import Replay
from hwsim.netlist import Batch, Netlist, gather
from hwsim.netlist.batch import Array
from hwsim.reference import Reference
from hwsim.reference.spec import FUNCTIONS


@dataclass(frozen=True)
class Score:
    """`harm` grows smoothly with the error, and passes 1 where the allowance is used up."""

    acceptable: bool
    harm: float
    accuracy: float | None = None


class Judge:
    """Verdicts 2 and 3 must pass, with no overflow, and with nothing excused as chance.

    A search that only counted would stop at designs that are lucky on its data. So a `cautious` judge
    keeps half of the budget spare, adds a 90% margin to the answers lost, and also holds a smooth
    estimate of the answers that change.
    """

    def __init__(self, net: Netlist, batch: Batch, terms: Terms, cautious: bool) -> None:
        self.net, self.batch, self.cautious = net, batch, cautious
        self.terms = replace(terms, budget=terms.budget.scaled(0.5)) if cautious else terms
        signals, only_float = needed(net)
        self.signals = sorted(signals if terms.max_drop is None else signals | only_float)
        self.reference = Reference(net).trace(batch, sorted(signals | only_float)).values
        self.replay = Replay(batch)
        self.right = truth(net, batch)
        self.accuracy = self._accuracy(self.reference)

    def __call__(self, datapath: Datapath) -> Score:
        values, overflowed = self.replay.run(datapath, self.signals)
        sides = self.net, self.reference, values, self.batch
        holds_numbers = self.net.traceback or any(map(self.terms.holds, compared(self.net)))
        harm = within_budget(*sides, self.terms).worst_share if holds_numbers else 0.0
        acceptable = harm <= 1 and not overflowed
        if self.terms.max_drop is not None:
            drift = self._drift(values)
            acceptable &= self._keeps_accuracy(values) and (drift <= 1 or not self.cautious)
            harm = max(harm, drift)
        acceptable = acceptable and self._decides_alike(values)
        return Score(acceptable, harm, self._accuracy(values))

    def _decides_alike(self, values: Values) -> bool:
        changes = changed(self.net, self.reference, values, self.batch, self.terms)
        verdict = decisions(self.net, self.batch.lengths, self.terms, changes)
        among = verdict.allowance.among if verdict.allowance else 0
        return verdict.unexcused <= self.terms.loss_rate * among

    def _keeps_accuracy(self, values: Values) -> bool:
        assert self.right
        count, *_, lost, gained = tally(self.net, self.right, self.reference, values, self.batch).tolist()
        drop = lost - gained + 1.28 * math.sqrt(lost + gained) * self.cautious
        return drop <= self.terms.loss_rate * count

    def _drift(self, values: Values) -> float:
        """A smooth estimate of the answers that change, as a share of three times the allowance.

        About a third of them are net losses.
        """
        before, after = self._float_leads, self._leads(values)
        # Near ties stand in for the few that will really flip; this is how near.
        near = float(np.quantile(before[before > 0].clip(max=1e30), 0.05)) / 2 if before.any() else 1.0
        after, before = (FUNCTIONS["sigmoid"](leads / near) for leads in (after, before))
        return float(np.abs(after - before).mean()) / (3 * self.terms.loss_rate)

    @cached_property
    def _float_leads(self) -> Array:
        return self._leads(self.reference)

    def _leads(self, values: Values) -> Array:
        """How far float's choice is ahead of the best other."""
        assert self.right and self.net.decision
        answers, picker = self._answers(self.reference), self.net.picker(self.net.decision.output)
        if not picker or len(picker.x) == 1:
            return np.where(self._answers(values) == answers, np.inf, -np.inf)
        scores = gather(self.net, picker.x, values, self.batch.lengths)[self.right.rows]
        chosen = np.arange(scores.shape[1]) == answers[:, None]
        with np.errstate(invalid="ignore"):
            leads = scores[chosen] - np.where(chosen, -np.inf, scores).max(axis=1)
        return np.nan_to_num(leads, posinf=np.inf, neginf=-np.inf)

    def _answers(self, values: Values) -> Array:
        assert self.right and self.net.decision
        wire = self.net.outputs[self.net.decision.output]
        return gather(self.net, wire, values, self.batch.lengths)[self.right.rows, 0]

    def _accuracy(self, values: Values) -> float | None:
        return float(np.mean(self._answers(values) == self.right.answers)) if self.right else None
