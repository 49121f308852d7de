"""Verdict 3: every decision that hardware makes differently from float, and the accuracy of both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwsim.budget import Budget
from hwsim.crosscheck.closeness import Values, chooser, shortfall
from hwsim.crosscheck.result import Accuracy, Change, Decisions
from hwsim.errors import InputError
from hwsim.netlist import Batch, Kind, Netlist, gather
from hwsim.netlist.batch import frame_numbers, rows_per_sequence
from hwsim.netlist.wire import Ints


@dataclass(frozen=True)
class Truth:
    """The right answer in some rows of the decision, and for a predictor the answer of repeating the last symbol."""

    rows: Ints
    answers: Ints
    baseline: Ints | None = None

    def share_right(self, decided: Ints) -> float:
        return float(np.mean(decided.reshape(-1)[self.rows] == self.answers))

    @property
    def baseline_share(self) -> float | None:
        return None if self.baseline is None else float(np.mean(self.baseline == self.answers))


def truth(net: Netlist, batch: Batch, labels: Sequence[object] | None) -> Truth | None:
    """A predictor's answers are the data itself. Labels are judged at each sequence's last frame.

    Sequences whose label names no model are left out.
    """
    decision, rows = net.decision, rows_per_sequence(batch.lengths, net.period)
    if labels is not None and len(labels) != len(rows):
        raise InputError(f"there are {len(labels)} labels for {len(rows)} sequences")
    found = None
    symbols = [
        unit.name for unit in net.inputs if unit.source == "X" and unit.kind is Kind.INDEX and not unit.ahead
    ]
    if decision and decision.ahead and symbols:
        at = np.flatnonzero(frame_numbers(rows) + decision.ahead < np.repeat(rows, rows))
        seen = batch.inputs[symbols[0]][:, 0]
        found = Truth(at, seen[at + decision.ahead], seen[at])
    elif decision and not decision.ahead and labels is not None:
        names = decision.labels or map(str, range(net.outputs[decision.output].levels))
        number = {name: i for i, name in enumerate(names)}
        answers = np.array([number.get(str(label), -1) for label in labels])
        found = Truth((np.cumsum(rows) - 1)[answers >= 0], answers[answers >= 0])
    return found if found and len(found.rows) else None


def decisions(
    net: Netlist, reference: Values, hardware: Values, lengths: Ints, budget: Budget, right: Truth | None
) -> Decisions:
    """Every index among the outputs is a decision, except the back-pointers, which are judged as a path."""
    rows, decision = rows_per_sequence(lengths, net.period), net.decision
    sequence_of, frame_of = np.repeat(np.arange(len(rows)), rows), frame_numbers(rows)
    pointers = (net.traceback.pointers, net.traceback.last) if net.traceback else ()
    count, changes, accuracy = 0, [], None
    for name, wire in net.outputs.items():
        if wire.kind is not Kind.INDEX or name in pointers:
            continue
        main = decision if decision and decision.output == name else None
        at = np.cumsum(rows) - 1 if main and main.at_end else np.arange(rows.sum())
        expected, found = (gather(net, wire, values, lengths) for values in (reference, hardware))
        gaps, near = shortfall(net, name, reference, hardware, lengths), 0.0
        if made := chooser(net, name):
            near = 2 * budget.of(made[0].x.kind, gather(net, made[0].x, reference, lengths))
        count += len(at) * len(wire)
        for i, element in np.argwhere(expected[at] != found[at]):
            row = at[i]
            sides = (
                main.labels[x[row, element]] if main and main.labels else str(x[row, element])
                for x in (expected, found)
            )
            gap = float(gaps[row, element])
            changes.append(
                Change(
                    name,
                    int(element),
                    int(sequence_of[row]),
                    int(frame_of[row]),
                    next(sides),
                    next(sides),
                    gap,
                    gap <= near,
                )
            )
        if main and right:
            accuracy = _accuracy(right, expected, found)
    changes.sort(key=lambda change: (change.sequence, change.frame))
    return Decisions(count, math.ceil(round(budget.excused * count, 9)), tuple(changes), accuracy)


def _accuracy(right: Truth, expected: Ints, found: Ints) -> Accuracy:
    """The interval is Agresti and Min's for paired proportions, which holds up when few answers differ."""
    first, second = (x[right.rows, 0] == right.answers for x in (expected, found))
    lost, gained, pairs = (first & ~second).sum() + 0.5, (~first & second).sum() + 0.5, len(first) + 2
    centre = (gained - lost) / pairs
    spread = 1.96 * math.sqrt(gained + lost - (gained - lost) ** 2 / pairs) / pairs
    interval = max(-1.0, float(centre - spread)), min(1.0, float(centre + spread))
    return Accuracy(len(first), float(first.mean()), float(second.mean()), interval, right.baseline_share)
