"""Tuning a detector, which listens for ever and is judged by what it finds and by its false alarms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hwsim.budget import Terms
from hwsim.crosscheck.closeness import within_budget
from hwsim.crosscheck.detections import SAME_ROWS, Rows, candidates, detections_verdict, thresholds, tracks_of
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Datapath
from hwsim.fixed.replay import Replay
from hwsim.netlist import Batch, Input, Kind, Lookup, Netlist, Sum, gather
from hwsim.netlist.batch import locate, rows_per_sequence
from hwsim.reference import Reference
from hwsim.reference.spec import FUNCTIONS
from hwsim.spotting.tracks import LATE_SECONDS, Track
from hwsim.tuning.judge import Score
from hwsim.tuning.space import Move, Point, Space, with_fraction

#: Long recordings are cut into scenes of about this many rows, and no more than so many rows are searched on.
_SCENE_ROWS, _MOST_ROWS = 500, 20_000
#: Peaks this close to the threshold, in nats, stand in for the few that will really cross it.
_NEAR_NATS = 0.5
_LEAST_DETECTIONS, _RTL_ROWS = 4, 96


def in_scenes(net: Netlist, batch: Batch) -> Batch:
    """The data as short sequences, cut where no keyword is, each with its own part of the track."""
    stride, tracks = _SCENE_ROWS * net.period, tracks_of(batch)
    spans, labels = [], []
    for number, (length, end) in enumerate(
        zip(batch.lengths.tolist(), np.cumsum(batch.lengths).tolist(), strict=True)
    ):
        cuts = [*range(0, max(length - stride // 2, 1), stride), length]
        if tracks:
            rate, keywords = tracks[number].rate, tracks[number].keywords
            for start, stop, _ in keywords:
                first, last = (start - LATE_SECONDS) * rate, (stop + LATE_SECONDS) * rate
                cuts[1:-1] = [min(int(last), length) if first < cut < last else cut for cut in cuts[1:-1]]
            cuts = sorted(set(cuts))
        for first, last in pairwise(cuts):
            spans.append(np.arange(first, last) + end - length)
            if tracks:
                own = [
                    (a - first / rate, b - first / rate, w)
                    for a, b, w in keywords
                    if first <= a * rate < last
                ]
                labels.append(Track(own, rate))
    kept = np.random.RandomState(0).permutation(len(spans))[: _MOST_ROWS // _SCENE_ROWS]
    if len(kept) < 4:
        raise InputError(
            f"tuning a detector takes at least {4 * _SCENE_ROWS:,} frames of sound, about a minute"
        )
    rows = np.concatenate([spans[i] for i in kept])
    lengths = np.array([len(spans[i]) for i in kept])
    return Batch(
        {name: x[rows] for name, x in batch.inputs.items()},
        lengths,
        [labels[i] for i in kept] if labels else None,
    )


class DetectorSpace(Space):
    """Only Sums lose bits, at their low end. No range is cut to the data, as any sound at all may come later."""

    def __init__(self, design: Design, judged: Sequence[str]) -> None:
        super().__init__(design, judged, {})
        net = design.datapath.net
        self.kinds = {
            name: kind
            for name, kind in self.kinds.items()
            if isinstance(unit := net.drivers.get(name), Sum) and len(unit.x) and kind is Kind.REAL
        }

    def together(self) -> Iterator[Move]:
        """The units of each rate, the slowest first: its trials need no sample to be filtered again."""
        periods = {name: self.design.datapath.net.signals[name].period for name in self.kinds}
        for period in sorted(set(periods.values()), reverse=True):
            yield Move("coarsen", tuple(name for name in periods if periods[name] == period))

    def moves(self) -> Iterator[Move]:
        yield from self.together()
        yield from (Move("coarsen", (name,)) for name in self.kinds)

    def datapath(self, point: Point, like: Datapath | None = None) -> Datapath:
        """Whatever only passes values on keeps its sources' precision. A delay line would keep its own."""
        net, formats = self.design.datapath.net, {**self.defaults, **point.formats}
        passing = [
            u for u in net.units if not isinstance(u, Sum | Input | Lookup) and u.signals[0].kind is Kind.REAL
        ]
        fractions: Mapping[str, int] = {name: form.fraction for name, form in formats.items()}
        fractions, before = {**fractions, **{unit.name: -256 for unit in passing}}, None
        while fractions != before:
            before = fractions
            fractions = {**before, **{u.name: max(before[s] for s in u.wires["x"].sources) for u in passing}}
        followed = {u.name: with_fraction(formats[u.name], fractions[u.name]) for u in passing}
        return super().datapath(
            replace(point, formats={**point.formats, **followed, **self.design.formats}), like
        )


class DetectorJudge:
    """The detections must pass verdict 3, with no overflow.

    Few peaks lie near the threshold, so counting those that cross it would stop at a lucky design. `harm` is a
    smooth count of them, as a share of twice the allowance: as many cross one way as the other.
    """

    def __init__(self, net: Netlist, batch: Batch, terms: Terms, cautious: bool) -> None:
        scores = candidates(net)
        if scores is None:
            raise InputError("a detector can be tuned only if a Max picks its word")
        self.net, self.batch, self.terms, self.cautious, self.scores = net, batch, terms, cautious, scores
        self.signals = sorted({name for wire in (*net.outputs.values(), scores) for name in wire.sources})
        self.reference, self.replay = Reference(net).trace(batch, self.signals).values, Replay(batch)
        found = gather(net, scores, self.reference, batch.lengths)
        best = found.max(axis=1)
        around = np.lib.stride_tricks.sliding_window_view(np.pad(best, SAME_ROWS, "edge"), 2 * SAME_ROWS + 1)
        self.peaks = np.flatnonzero(best == around.max(axis=1))
        self.thresholds = thresholds(net, batch)[self.peaks]
        self.detections = np.count_nonzero(best[self.peaks] > self.thresholds)
        if self.detections < (_LEAST_DETECTIONS if cautious else 1):
            raise InputError("too little is detected in this data to judge a design by; give more keywords")
        self.surest = int(best.argmax())
        self.accuracy = self._score(self.reference, False).accuracy

    def excerpt(self) -> Batch:
        """The few seconds up to the surest detection. Each takes the RTL millions of clocks."""
        sequence, row = locate(rows_per_sequence(self.batch.lengths, self.net.period), self.surest)
        first, last = (max(0, row + SAME_ROWS - rows) * self.net.period for rows in (_RTL_ROWS, 0))
        inputs = {name: x[first:last] for name, x in self.batch.sequence(sequence).inputs.items()}
        return Batch(inputs, np.array([min(last, self.batch.lengths[sequence]) - first]))

    def __call__(self, datapath: Datapath) -> Score:
        return self._score(*self.replay.run(datapath, self.signals))

    def _score(self, values: Mapping[str, np.ndarray], overflowed: bool) -> Score:
        net, batch, terms = self.net, self.batch, self.terms
        before, after = (
            gather(net, self.scores, side, batch.lengths)[self.peaks] for side in (self.reference, values)
        )
        odds = [
            FUNCTIONS["sigmoid"]((side - self.thresholds[:, None]) / _NEAR_NATS) for side in (before, after)
        ]
        harm = float(np.abs(odds[1] - odds[0]).sum()) / max(2 * terms.loss_rate * self.detections, 1e-9)
        verdict = detections_verdict(net, batch, terms, [Rows.of(net, self.reference, values, batch)])
        close = within_budget(net, self.reference, values, batch, terms).worst_share <= (
            0.5 if self.cautious else 1
        )
        acceptable = (
            close and not overflowed and verdict.passed is not False and (harm <= 1 or not self.cautious)
        )
        return Score(acceptable, harm, verdict.accuracy.hardware if verdict.accuracy else None)
