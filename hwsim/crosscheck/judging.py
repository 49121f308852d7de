"""One back end's verdicts, built up piece by piece so that data of any length fits in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwsim.backends import Observed
from hwsim.budget import Budget, Terms
from hwsim.crosscheck.blame import culprit
from hwsim.crosscheck.closeness import Values, compared, needed, within_budget
from hwsim.crosscheck.decisions import accuracy, changed, decisions, tally, truth
from hwsim.crosscheck.detections import Rows, candidates, detections_verdict
from hwsim.crosscheck.exact import exactness
from hwsim.crosscheck.verdicts import TIE, Change, Closeness, Divergence, Verdicts, WithinBudget
from hwsim.errors import InputError, ToolError
from hwsim.fixed import Saturations
from hwsim.netlist import Batch, Kind, Netlist
from hwsim.netlist.batch import cut_for, evidence, impossible_rows, locate, rows_per_sequence
from hwsim.reference import Reference


@dataclass(frozen=True, order=True)
class _Failure:
    sequence: int
    frame: int
    verdict: str
    output: str
    detail: str


def judge(backend: str, net: Netlist, batch: Batch, terms: Terms, pieces: Iterable[Observed]) -> Verdicts:
    signals, only_float = needed(net)
    flag, events = net.decision and net.decision.when, []
    if flag and (scores := candidates(net)):
        only_float |= set(scores.sources)
    reference, wanted = Reference(net), sorted({*signals, *only_float, *evidence(net)})
    excuses = decisions(net, batch.lengths, terms).excusable if terms.max_drop is None else 0
    outputs: dict[str, Closeness] = {}
    changes: list[Change] = []
    saturations: dict[str, Saturations] = {}
    suspects: dict[str, Divergence] = {}
    impossible: dict[int, int] = {}
    exact = inexact_at = extremes = None
    answers = np.zeros(6, np.int64)
    for number, seen in enumerate(pieces):
        piece = seen.piece
        if not number and piece.lengths.sum() < batch.lengths.sum():
            extremes = _extremes(reference, batch, wanted)
        expected = reference.trace(piece, wanted).values
        found = _complete(backend, seen.values, expected, signals)
        close = within_budget(net, expected, found, piece, terms, extremes).outputs
        new = changed(net, expected, found, piece, terms, extremes)
        if flag:
            events.append(Rows.of(net, expected, found, piece))
        if seen.rtl:
            exact, where = exactness(*seen.rtl, piece, exact)
            inexact_at = inexact_at or where
        used = sum(change.gap > TIE for change in changes)
        for failure in sorted(_failures(close, new, excuses - used, terms)):
            if not inexact_at and failure.verdict not in suspects:
                suspects[failure.verdict] = _blame(backend, net, terms.budget, seen, failure)
        outputs = {now.output: _worse(outputs.get(now.output), now) for now in close}
        changes += new
        for sequence, frame in _first_impossible(net, expected, piece):
            impossible.setdefault(sequence, frame)
        if right := truth(net, piece):
            answers += tally(net, right, expected, found, piece)
        for unit, counted in seen.saturations.items():
            if counted != Saturations():
                saturations[unit] = saturations.get(unit, Saturations()) + counted
        facts = seen.facts
        del seen, expected, found, close  # before the next piece is made
    if len(impossible) == len(batch.lengths) and not any(impossible.values()):
        raise InputError("no state explains the first frame of any sequence, so this data can check nothing")
    decided = decisions(net, batch.lengths, terms, changes, accuracy(net, answers))
    if (
        flag
        and (decided := detections_verdict(net, batch, terms, events)).passed is False
        and decided.changes
    ):
        change = max(decided.changes, key=lambda change: not change.near_tie)
        detail = f"it detects {change.found}, and float {change.expected}; their gap is {change.gap:.3g}"
        place = net.outputs[flag].sources[0], change.output, change.sequence, change.frame
        suspects["decisions"] = Divergence(backend, "decisions", *place, None, detail)
    failed = [where for where in suspects.values() if where.verdict == "budget" or not decided.passed]
    first = inexact_at or min(failed, key=lambda where: (where.sequence, where.frame), default=None)
    within = WithinBudget(terms.bounds, tuple(outputs.values()))
    return Verdicts(backend, exact, within, decided, first, saturations, facts, impossible)


def _first_impossible(net: Netlist, values: Values, piece: Batch) -> Iterator[tuple[int, int]]:
    """Each sequence of a piece that has an impossible frame, with the first."""
    rows = rows_per_sequence(piece.lengths, net.period)
    flags = impossible_rows(net, values, piece.lengths)
    counts = np.add.reduceat(flags, np.cumsum(rows) - rows, dtype=np.int64)
    for i in np.flatnonzero(counts).tolist():
        yield piece.first + i, piece.start // net.period + int(rows[i] - counts[i])


def _extremes(reference: Reference, batch: Batch, signals: Sequence[str]) -> Values:
    """Each element's lowest and highest value in float over all the data: a signed real's budget depends on them."""
    found: dict[str, np.ndarray] = {}
    signals = [name for name in signals if reference.net.signals[name].kind is Kind.REAL]
    size = sum(reference.net.signals[name].size for name in signals)
    for piece in batch.pieces(2**23 // size, cut_for(reference.net)) if signals else ():
        for name, values in reference.trace(piece, signals).values.items():
            rows = np.vstack([found[name], values]) if name in found else values
            found[name] = np.array([rows.min(axis=0), rows.max(axis=0)])
    return found


def _complete(backend: str, values: Values, expected: Values, signals: Iterable[str]) -> Values:
    found = {name: values[name] for name in signals if name in values}
    for name in signals:
        if name not in found or found[name].shape != expected[name].shape:
            raise ToolError(
                f"the back end {backend} did not give every frame of {name!r}, so it cannot be scored"
            )
    return found


def _worse(earlier: Closeness | None, now: Closeness) -> Closeness:
    if earlier is None:
        return now
    worst = max(earlier, now, key=lambda output: output.deviation.share.max())
    return replace(worst, rows_over=earlier.rows_over + now.rows_over)


def _failures(
    outputs: Sequence[Closeness], changes: Sequence[Change], excuses_left: int, terms: Terms
) -> Iterator[_Failure]:
    """In one piece, where each output first fails, and the first change that is not excused."""
    for output in outputs:
        if output.rows_over:
            row = int(output.deviation.over.argmax())
            error, allowed = output.deviation.error[row], output.deviation.allowed[row]
            detail = f"{output.output} is {error:.3g} from float, over the budget of {allowed:.3g}"
            sequence, frame = np.add(locate(output.lengths, row), output.origin).tolist()
            yield _Failure(sequence, frame, "budget", output.output, detail)
    for number, change in enumerate(c for c in changes if c.gap > TIE or terms.max_drop is not None):
        if not change.near_tie or number >= excuses_left:
            why = "one change more than may be excused" if change.near_tie else "not a near tie"
            why = why if terms.max_drop is None else "the first of more changes than the allowance explains"
            detail = f"{change.output} is {change.found}, and {change.expected} in float; a gap of {change.gap:.3g}"
            yield _Failure(change.sequence, change.frame, "decisions", change.output, f"{detail} is {why}")
            return


def _blame(backend: str, net: Netlist, budget: Budget, seen: Observed, failure: _Failure) -> Divergence:
    path = {net.traceback.output: net.outputs[net.traceback.pointers]} if net.traceback else {}
    wire, piece = {**net.outputs, **compared(net), **path}[failure.output], seen.piece
    number = failure.sequence - piece.first
    steps = min((failure.frame + 1) * wire.period - piece.start, piece.lengths[number])
    inside = {}
    for name in set(seen.values) & set(net.signals):
        rows = rows_per_sequence(piece.lengths, net.signals[name].period)
        inside[name] = seen.values[name][rows[:number].sum() :][: rows[number]]
    unit = culprit(net, inside, piece.sequence(number), budget, wire.sources, steps)
    cycle = seen.rtl[0].cycle(unit, piece.start + steps - 1) if seen.rtl and unit in inside else None
    return Divergence(
        backend, failure.verdict, unit, failure.output, failure.sequence, failure.frame, cycle, failure.detail
    )
