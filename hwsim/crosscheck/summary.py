"""A back end's verdicts as text."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from hwsim.budget import Budget
from hwsim.crosscheck.verdicts import Accuracy, Closeness, Decisions, Verdicts, WithinBudget

LISTED_CHANGES = 50


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def points(drop: float) -> str:
    return f"{drop:g} point{'' if drop == 1 else 's'}"


def si(value: float, unit: str) -> str:
    """Three digits and a prefix, as in 10.8 nJ."""
    rounded = float(f"{value:.3g}")
    power = min(3, max(-5, math.floor(math.log10(rounded) / 3))) if rounded > 0 else 0
    return f"{rounded / 1000**power:g} {'fpnµm kMG'[power + 5].strip()}{unit}"


def fact_lines(facts: Mapping[str, Any]) -> Iterator[str]:
    """A run's facts, one to a line."""
    for name, value in facts.items():
        if isinstance(value, list | tuple):
            value = "; ".join(map(str, value))
        elif isinstance(value, float):
            value = f"{value:.4g}"
        yield f"{name.replace('_', ' ')}: {value}"


def mark(passed: bool | None) -> str:
    return {True: "pass", False: "FAIL", None: "not held"}[passed]


def verdict_lines(verdicts: Verdicts) -> Iterator[str]:
    yield f"{verdicts.backend}: {mark(verdicts.passed)}"
    if exact := verdicts.exact:
        differ = f"{exact.different:,} of {exact.compared:,} values differ"
        yield f"  1. Equal to the integer model: {mark(exact.passed)} ({differ})"
    else:
        yield "  1. Equal to the integer model: applies only to rtl"
    yield from _within(verdicts.within_budget)
    yield from _decisions(verdicts.decisions)
    if verdicts.impossible:
        yield f"  {impossible_text(verdicts.impossible)}"
    for unit, count in verdicts.saturations.items():
        yield f"  Saturations in {unit!r}: {count.overflows:,} overflows, {count.floored:,} scores at the floor"
    yield from (f"  {line}" for line in fact_lines(verdicts.facts))
    if verdicts.first_divergence:
        yield f"  First divergence: {verdicts.first_divergence}"


def budget_text(budget: Budget) -> str:
    return (
        f"probability {budget.probability:g}; log score {budget.nats:g} nat, and {budget.nats_per_frame:g} a frame "
        f"for totals; signed real {100 * budget.real:g}% of range"
    )


def impossible_text(impossible: Mapping[int, int]) -> str:
    sequence, frame = next(iter(impossible.items()))
    return (
        f"Impossible in float: {counted(len(impossible), 'sequence')}, first sequence {sequence} from frame {frame}. "
        "No state explains that frame, so the rest of its sequence tests little."
    )


def error_text(output: Closeness) -> str:
    bound = ", not held" if output.allowed is None else f" of {output.allowed:.3g} allowed"
    return f"{output.error:.3g}{bound}"


def changes_text(verdict: Decisions) -> str:
    if not verdict.count:
        return "no output is a decision, or nothing was detected"
    text = f"{len(verdict.changes):,} of {verdict.count:,} changed; up to {counted(verdict.excusable, 'near tie')} may"
    if not (allowance := verdict.allowance):
        return text
    text += f", and for a drop of {points(allowance.max_drop)} {counted(allowance.changes, 'other')}"
    if verdict.accuracy:
        text += f"; net loss {verdict.accuracy.lost:,} of {allowance.lost:,} allowed"
    return text


def _within(verdict: WithinBudget) -> Iterator[str]:
    terms = "it exports no number" if verdict.passed is None else budget_text(verdict.budget)
    yield f"  2. Within the budget of float: {mark(verdict.passed)} ({terms})"
    width = max((len(output.output) for output in verdict.outputs), default=0)
    for output in verdict.outputs:
        over = f"; {counted(output.rows_over, 'frame')} over" if output.rows_over else ""
        where = f"sequence {output.sequence}, frame {output.frame}"
        yield f"     {output.output:{width}}  worst error {error_text(output)} ({where}){over}"


def _decisions(verdict: Decisions) -> Iterator[str]:
    yield f"  3. Decisions: {mark(verdict.passed)} ({changes_text(verdict)})"
    for change in verdict.changes[:LISTED_CHANGES]:
        gap = f"float's gap {change.gap:.3g}, {'a near tie' if change.near_tie else 'NOT a near tie'}"
        what = f"{change.output} {change.expected} became {change.found}"
        yield f"     sequence {change.sequence}, frame {change.frame}: {what} ({gap})"
    if len(verdict.changes) > LISTED_CHANGES:
        yield f"     and {len(verdict.changes) - LISTED_CHANGES:,} more, all listed by --json"
    if verdict.accuracy:
        yield f"     {accuracy_text(verdict.accuracy)}"


def accuracy_text(accuracy: Accuracy) -> str:
    low, high = (100 * x for x in accuracy.interval)
    text = f"accuracy on {accuracy.count:,}: float {accuracy.reference:.1%}, hardware {accuracy.hardware:.1%}"
    text += f" (difference {low:+.1f} to {high:+.1f} points, 95% paired interval)"
    if accuracy.false_alarms:
        text += "; false alarms: float {:,}, hardware {:,}".format(*accuracy.false_alarms)
    return text if accuracy.baseline is None else f"{text}; repeating the last symbol {accuracy.baseline:.1%}"
