"""Verdict 3 for a detector, whose decisions are rare events and may come a step or two apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwsim.budget import Terms
from hwsim.crosscheck.closeness import Values
from hwsim.crosscheck.decisions import accuracy, decided
from hwsim.crosscheck.verdicts import Change, Decisions
from hwsim.netlist import Batch, Delay, Max, Netlist, Wire, gather
from hwsim.netlist.batch import Array, rows_per_sequence
from hwsim.spotting.listening import detections
from hwsim.spotting.tracks import Track, tally_all

#: Two detections this many rows apart, or fewer, are of the same sound.
SAME_ROWS = 8
NOTHING = "nothing"


def candidates(net: Netlist) -> Wire | None:
    """The scores among which a detector's word is picked, if a Max picks it and only Delays follow."""
    assert net.decision
    name, element = net.outputs[net.decision.output].taps()[0]
    for _ in range(SAME_ROWS):
        if isinstance(unit := net.drivers[name], Delay):
            name, element = unit.x.taps()[element]
    return unit.x if isinstance(unit, Max) and len(unit.groups) == 1 else None


def tracks_of(batch: Batch) -> Sequence[Track]:
    """Each sequence's track; none unless all have one."""
    tracks = [label for label in batch.labels or () if isinstance(label, Track)]
    return tracks if len(tracks) == len(batch.lengths) else ()


def thresholds(net: Netlist, batch: Batch) -> Array:
    """The input `threshold` in each row of the outputs."""
    given = net.signals.get("threshold")
    if given and given.name in batch.inputs:
        return gather(net, given.wire.every(net.period), batch.inputs, batch.lengths)[:, 0]
    return np.full(rows_per_sequence(batch.lengths, net.period).sum(), np.inf)


@dataclass(frozen=True)
class Rows:
    """What the verdict reads of a piece of the data: both sides' flags and words, and float's candidates."""

    expected: Array
    found: Array
    scores: Array

    @classmethod
    def of(cls, net: Netlist, reference: Values, hardware: Values, piece: Batch) -> Rows:
        assert net.decision and net.decision.when
        wires = [net.outputs[name] for name in (net.decision.when, net.decision.output)]
        sides = [
            np.hstack([gather(net, w, side, piece.lengths) for w in wires]) for side in (reference, hardware)
        ]
        x = candidates(net)
        scores = (
            gather(net, x, reference, piece.lengths)
            if x
            else np.full((len(sides[0]), wires[1].levels), np.nan)
        )
        return cls(sides[0], sides[1], np.column_stack([scores, thresholds(net, piece)]))


def detections_verdict(net: Netlist, batch: Batch, terms: Terms, pieces: Iterable[Rows]) -> Decisions:
    """A change is a detection that only one side makes, or that names another word.

    Its gap is float's distance between the two words' best scores near it, with the threshold standing for none.
    """
    decision = net.decision
    assert decision and decision.when
    cuts = np.cumsum(rows_per_sequence(batch.lengths, net.period))[:-1]
    joined = zip(*(vars(rows).values() for rows in pieces), strict=True)
    expected, found, scores = (np.split(np.concatenate(parts), cuts) for parts in joined)
    names = [*(decision.labels or map(str, range(scores[0].shape[1] - 1))), NOTHING]
    changes, count = [], 0
    for sequence, (*sides, own) in enumerate(zip(expected, found, scores, strict=True)):
        for row, (was, became) in _paired(*sides).items():
            count += 1
            if was != became:
                best = own[max(0, row - SAME_ROWS) : row + SAME_ROWS // 2].max(axis=0)
                gap = float(np.nan_to_num(abs(best[was] - best[became]), nan=np.inf, posinf=np.inf))
                near = gap <= 2 * terms.budget.nats
                changes.append(
                    Change(decision.output, 0, sequence, row, names[was], names[became], gap, near)
                )
    scored = None
    if tracks := tracks_of(batch):
        heard = [
            [
                detections(net, {decision.when: x[:, 0], decision.output: x[:, 1]}, tracks[0].rate)
                for x in side
            ]
            for side in (expected, found)
        ]
        first, second = (tally_all(tracks, side) for side in heard)
        masks = first.found, second.found, False, first.found & ~second.found, second.found & ~first.found
        scored = accuracy(net, np.array([len(first.found), *(np.sum(mask) for mask in masks)]))
        scored = scored and replace(scored, false_alarms=(first.false_alarms, second.false_alarms))
    return decided(count, count, terms, changes, scored)


def _paired(expected: Array, found: Array) -> Mapping[int, tuple[int, int]]:
    """By row, the word that each side detected there or close by; −1 for none."""
    pairs = {row: (int(expected[row, 1]), -1) for row in np.flatnonzero(expected[:, 0]).tolist()}
    for row in np.flatnonzero(found[:, 0]).tolist():
        near = sorted(range(row - SAME_ROWS, row + SAME_ROWS + 1), key=lambda at: abs(at - row))
        at = next((at for at in near if at in pairs and pairs[at][1] < 0), row)
        pairs[at] = pairs.get(at, (-1,))[0], int(found[row, 1])
    return dict(sorted(pairs.items()))
