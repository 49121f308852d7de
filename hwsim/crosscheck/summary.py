"""A cross-check's result as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from hwsim.budget import Budget
from hwsim.crosscheck.result import Accuracy, Decisions, Result, Verdicts, WithinBudget

LISTED_CHANGES = 50


def summary(result: Result) -> str:
    lines = [
        f"{result.network}: {counted(result.frames, 'frame')} in {counted(result.sequences, 'sequence')}, simulated"
    ]
    for verdicts in result.backends.values():
        lines += ["", *_backend(verdicts)]
    return "\n".join([*lines, "", "PASSED" if result.passed else "FAILED"])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fact_lines(facts: Mapping[str, Any]) -> Iterator[str]:
    """A run's facts, one to a line."""
    for name, value in facts.items():
        if isinstance(value, list | tuple):
            value = "; ".join(map(str, value))
        yield (
            f"{name.replace('_', ' ')}: {value:.4g}"
            if isinstance(value, float)
            else f"{name.replace('_', ' ')}: {value}"
        )


def _mark(passed: bool) -> str:
    return "pass" if passed else "FAIL"


def _backend(verdicts: Verdicts) -> Iterator[str]:
    yield f"{verdicts.backend}: {_mark(verdicts.passed)}"
    if exact := verdicts.exact:
        differ = f"{exact.different:,} of {exact.compared:,} values differ"
        yield f"  1. Equal to the integer model: {_mark(exact.passed)} ({differ})"
    else:
        yield "  1. Equal to the integer model: applies only to rtl"
    yield from _within(verdicts.within_budget)
    yield from _decisions(verdicts.decisions)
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


def _within(verdict: WithinBudget) -> Iterator[str]:
    yield f"  2. Within the budget of float: {_mark(verdict.passed)} ({budget_text(verdict.budget)})"
    width = max((len(output.output) for output in verdict.outputs), default=0)
    for output in verdict.outputs:
        over = f"; {counted(output.rows_over, 'frame')} over" if output.rows_over else ""
        where = f"sequence {output.sequence}, frame {output.frame}"
        error = f"worst error {output.error:.3g} of {output.allowed:.3g} allowed"
        yield f"     {output.output:{width}}  {error} ({where}){over}"


def _decisions(verdict: Decisions) -> Iterator[str]:
    changed = f"{len(verdict.changes):,} of {verdict.count:,} changed"
    yield f"  3. Decisions: {_mark(verdict.passed)} ({changed}; up to {counted(verdict.excusable, 'near tie')} may)"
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
    return text if accuracy.baseline is None else f"{text}; repeating the last symbol {accuracy.baseline:.1%}"
