"""Verdict 3: every decision that hardware makes differently from float, and the accuracy of both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwsim.budget import Budget, drifts_apart, extent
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


def check_labels(labels: Sequence[object] | None, batch: Batch) -> None:
    if labels is not None and len(labels) != len(batch.lengths):
        raise InputError(f"there are {len(labels)} labels for {len(batch.lengths)} sequences")


def truth(net: Netlist, batch: Batch, labels: Sequence[object] | None) -> Truth | None:
    """A predictor's answers are the data itself. Labels are judged at each sequence's last frame.

    Sequences whose label names no model are left out.
    """
    decision, rows = net.decision, rows_per_sequence(batch.lengths, net.period)
    check_labels(labels, batch)
    found = None
    symbols = [
        unit.name for unit in net.inputs if unit.source == "X" and unit.kind is Kind.INDEX and not unit.ahead
    ]
    if decision and decision.ahead and symbols:
        at = np.flatnonzero(frame_numbers(rows) + decision.ahead < np.repeat(rows, rows))
        seen = batch.inputs[symbols[0]][:, 0]
        found = Truth(at, seen[at + decision.ahead], seen[at])
    elif decision and not decision.ahead and labels is not None and not batch.unfinished:
        names = decision.labels or map(str, range(net.outputs[decision.output].levels))
        number = {name: i for i, name in enumerate(names)}
        answers = np.array([number.get(str(label), -1) for label in labels])
        found = Truth((np.cumsum(rows) - 1)[answers >= 0], answers[answers >= 0])
    return found if found and len(found.rows) else None


def _deciding(net: Netlist) -> dict[str, bool]:
    """The outputs that are decisions, and whether each is made only at a sequence's end.

    That is every index, except the back-pointers, which are judged as a path.
    """
    pointers = (net.traceback.pointers, net.traceback.last) if net.traceback else ()
    last_only = net.decision.output if net.decision and net.decision.at_end else None
    return {
        name: name == last_only
        for name, wire in net.outputs.items()
        if wire.kind is Kind.INDEX and name not in pointers
    }


def count_decisions(net: Netlist, lengths: Ints) -> int:
    rows = int(rows_per_sequence(lengths, net.period).sum())
    return sum(
        len(net.outputs[name]) * (len(lengths) if at_end else rows) for name, at_end in _deciding(net).items()
    )


def excusable(budget: Budget, count: int) -> int:
    return math.ceil(round(budget.excused * count, 9))


def changed(
    net: Netlist,
    reference: Values,
    hardware: Values,
    piece: Batch,
    budget: Budget,
    extremes: Values | None = None,
) -> list[Change]:
    """The decisions in a piece of the data that differ, in order."""
    lengths, changes = piece.lengths, []
    rows = rows_per_sequence(lengths, net.period)
    sequence_of = np.repeat(np.arange(len(rows)), rows) + piece.first
    frame_of = frame_numbers(rows) + piece.start // net.period
    for name, at_end in _deciding(net).items():
        at = (np.cumsum(rows) - 1)[: 0 if piece.unfinished else None] if at_end else np.arange(rows.sum())
        expected, found = (gather(net, net.outputs[name], side, lengths) for side in (reference, hardware))
        gaps, near = shortfall(net, name, reference, hardware, lengths), np.zeros(len(frame_of))
        if made := chooser(net, name):
            x = made[0].x
            near += 2 * budget.nats_per_frame * (frame_of + 1) * drifts_apart(net, x)
            near += 2 * budget.of(x.kind, extent(x, gather(net, x, reference, lengths), extremes))
        labels = net.decision.labels if net.decision and net.decision.output == name else ()
        for i, element in np.argwhere(expected[at] != found[at]).tolist():
            row, gap = at[i], float(gaps[at[i], element])
            was, became = (
                labels[x[row, element]] if labels else str(x[row, element]) for x in (expected, found)
            )
            changes.append(
                Change(
                    name,
                    element,
                    int(sequence_of[row]),
                    int(frame_of[row]),
                    was,
                    became,
                    gap,
                    bool(gap <= near[row]),
                )
            )
    return sorted(changes, key=lambda change: (change.sequence, change.frame))


def decisions(net: Netlist, reference: Values, hardware: Values, batch: Batch, budget: Budget) -> Decisions:
    """The verdict on data that is in memory all at once, without accuracy."""
    count = count_decisions(net, batch.lengths)
    return Decisions(
        count, excusable(budget, count), tuple(changed(net, reference, hardware, batch, budget)), None
    )


def tally(net: Netlist, right: Truth, reference: Values, hardware: Values, piece: Batch) -> Ints:
    """How many answers there are; how many float, hardware and the baseline have right; and only float, or hardware."""
    assert net.decision
    wire = net.outputs[net.decision.output]
    first, second = (
        gather(net, wire, side, piece.lengths)[right.rows, 0] == right.answers
        for side in (reference, hardware)
    )
    masks = first, second, right.baseline == right.answers, first & ~second, second & ~first
    return np.array([len(first), *map(np.count_nonzero, masks)])


def accuracy(net: Netlist, tallied: Ints) -> Accuracy | None:
    """The interval is Agresti and Min's for paired proportions, which holds up when few answers differ."""
    count, first, second, baseline, lost, gained = tallied.tolist()
    if not (count and net.decision):
        return None
    pairs = count + 2
    centre = (gained - lost) / pairs
    spread = 1.96 * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / pairs) / pairs
    interval = max(-1.0, centre - spread), min(1.0, centre + spread)
    return Accuracy(
        count, first / count, second / count, interval, baseline / count if net.decision.ahead else None
    )
