"""Verdict 3: every decision that hardware makes differently from float, and the accuracy of both."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwsim.budget import Terms, drifts_apart, extent, likely_most
from hwsim.crosscheck.closeness import Values, chooser, shortfall
from hwsim.crosscheck.verdicts import Accuracy, Allowance, Change, Decisions
from hwsim.netlist import Batch, Kind, Netlist, gather
from hwsim.netlist.batch import Labels, frame_numbers, rows_per_sequence
from hwsim.netlist.wire import Ints
from hwsim.reference import Reference


@dataclass(frozen=True)
class Truth:
    """The right answer in some rows of the decision, and for a predictor the answer of repeating the last symbol."""

    rows: Ints
    answers: Ints
    baseline: Ints | None = None

    def share_right(self, decided: Ints) -> float:
        return float(np.mean(decided.reshape(-1)[self.rows] == self.answers))


def truth(net: Netlist, batch: Batch) -> Truth | None:
    """A predictor's answers are the data itself. Labels are judged at each sequence's last frame.

    Sequences whose label names no model are left out.
    """
    decision, rows = net.decision, rows_per_sequence(batch.lengths, net.period)
    found = None
    symbols = [u.name for u in net.inputs if u.source == "X" and u.kind is Kind.INDEX and not u.ahead]
    if decision and decision.ahead and symbols:
        at = np.flatnonzero(frame_numbers(rows) + decision.ahead < np.repeat(rows, rows))
        seen = batch.inputs[symbols[0]][:, 0]
        found = Truth(at, seen[at + decision.ahead], seen[at])
    elif (answers := _answers(net, batch.labels)) is not None and not batch.unfinished:
        found = Truth((np.cumsum(rows) - 1)[answers >= 0], answers[answers >= 0])
    return found if found and len(found.rows) else None


def _answers(net: Netlist, labels: Labels) -> Ints | None:
    """The decision that each label asks for, or −1 if it names no model."""
    if labels is None or not net.decision or net.decision.ahead or net.decision.when:
        return None
    names = net.decision.labels or map(str, range(net.outputs[net.decision.output].levels))
    number = {name: i for i, name in enumerate(names)}
    return np.array([number.get(str(label), -1) for label in labels])


def unknown_labels(net: Netlist, labels: Labels) -> dict[str, int]:
    """How many sequences have each label that names no model."""
    if labels is None or (answers := _answers(net, labels)) is None:
        return {}
    return dict(Counter(str(labels[i]) for i in np.flatnonzero(answers < 0).tolist()))


def unexplained(net: Netlist, batch: Batch) -> NDArray[np.bool_]:
    """The sequences at whose end every candidate is −∞ in float, as when one is too short for any word."""
    if not (net.decision and (picker := net.picker(net.decision.output))):
        return np.zeros(len(batch.lengths), bool)
    scores = gather(net, picker.x, Reference(net).trace(batch, picker.x.sources).values, batch.lengths)
    return scores[np.cumsum(rows_per_sequence(batch.lengths, picker.x.period)) - 1].max(axis=1) == -np.inf


def _deciding(net: Netlist, terms: Terms) -> dict[str, bool]:
    """The outputs that are decisions, and whether each is made only at a sequence's end.

    That is every index that is held, except the back-pointers, which are judged as a path.
    A detector's are judged as events.
    """
    if net.decision and net.decision.when:
        return {}
    pointers = (net.traceback.pointers, net.traceback.last) if net.traceback else ()
    last_only = net.decision.output if net.decision and net.decision.at_end else None
    return {
        name: name == last_only
        for name, wire in net.outputs.items()
        if wire.kind is Kind.INDEX and name not in pointers and terms.holds(name)
    }


def changed(
    net: Netlist,
    reference: Values,
    hardware: Values,
    piece: Batch,
    terms: Terms,
    extremes: Values | None = None,
) -> list[Change]:
    """The decisions in a piece of the data that differ, in order."""
    lengths, budget, changes = piece.lengths, terms.budget, []
    rows = rows_per_sequence(lengths, net.period)
    sequence_of = np.repeat(np.arange(len(rows)), rows) + piece.first
    frame_of = frame_numbers(rows) + piece.start // net.period
    for name, at_end in _deciding(net, terms).items():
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
            pair = expected[row, element], found[row, element]
            was, became = (labels[n] if labels else str(n) for n in pair)
            place = int(sequence_of[row]), int(frame_of[row])
            changes.append(Change(name, element, *place, was, became, gap, bool(gap <= near[row])))
    return sorted(changes, key=lambda change: (change.sequence, change.frame))


def decisions(
    net: Netlist, lengths: Ints, terms: Terms, changes: Sequence[Change] = (), scored: Accuracy | None = None
) -> Decisions:
    """The verdict on these changes, in sequences of these lengths."""
    rows = int(rows_per_sequence(lengths, net.period).sum())
    counts = {
        name: len(net.outputs[name]) * (len(lengths) if at_end else rows)
        for name, at_end in _deciding(net, terms).items()
    }
    count = among = sum(counts.values())
    if net.decision and terms.max_drop is not None:  # other outputs must not widen the answer's allowance
        among = counts.get(net.decision.output, count)
    return decided(count, among, terms, changes, scored)


def decided(
    count: int, among: int, terms: Terms, changes: Sequence[Change], scored: Accuracy | None
) -> Decisions:
    """The verdict on `count` decisions, of which `among` are answers."""
    allowance = None
    if count and terms.max_drop is not None:
        lost = likely_most(scored.count, terms.loss_rate) if scored else None
        allowance = Allowance(terms.max_drop, among, likely_most(among, terms.loss_rate), lost)
    excusable = math.ceil(round(terms.budget.excused * among, 9))
    return Decisions(count, excusable, tuple(changes), scored, allowance)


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
    repeating = baseline / count if net.decision.ahead else None
    return Accuracy(count, first / count, second / count, interval, repeating)
