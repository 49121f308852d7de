"""What a cross-check found: three verdicts for each back end, never merged into one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hwsim.budget import Budget, Deviation
from hwsim.fixed import Saturations
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints

TIE = 1e-9  # candidates this close are equal but for float's own rounding, so either is right


@dataclass(frozen=True)
class Divergence:
    """The first frame that fails a verdict, and the unit where the error arose.

    Sequences and frames count from 0, and clock cycles from the sequence's first beat, without stalls.
    """

    backend: str
    verdict: str
    unit: str
    signal: str
    sequence: int
    frame: int
    cycle: int | None
    detail: str

    def __str__(self) -> str:
        cycle = "" if self.cycle is None else f", clock cycle {self.cycle}"
        return f"unit {self.unit!r}, sequence {self.sequence}, frame {self.frame}{cycle}: {self.detail}"


@dataclass(frozen=True)
class Exactness:
    """Verdict 1: every signal, port and flag of the RTL against the integer model."""

    compared: int
    different: int

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not self.different


@dataclass(frozen=True)
class Closeness:
    """One output against float. `error` and `allowed` are those of the row that came nearest to failing.

    `allowed` is None for an output that is not held. The arrays hold the piece of the data around that row,
    which starts at the sequence and frame `origin`.
    """

    output: str
    kind: str
    error: float
    allowed: float | None
    rows_over: int
    sequence: int
    frame: int
    deviation: Deviation = field(repr=False)
    expected: Array = field(repr=False)
    found: Array = field(repr=False)
    lengths: Ints = field(repr=False)
    origin: tuple[int, int] = field(repr=False)


@dataclass(frozen=True)
class WithinBudget:
    """Verdict 2: hardware against float, within a budget that was fixed before the run.

    If it holds no output, it neither passes nor fails.
    """

    budget: Budget
    outputs: tuple[Closeness, ...]

    @property
    def held(self) -> list[Closeness]:
        return [output for output in self.outputs if output.allowed is not None]

    @property
    def passed(self) -> bool | None:
        return not any(output.rows_over for output in self.held) if self.held else None

    @property
    def worst_share(self) -> float:
        """The largest error of any output that is held, as a share of what is allowed."""
        return max((float(output.deviation.share.max()) for output in self.held), default=0.0)


@dataclass(frozen=True)
class Change:
    """A decision that differs from float's. `gap` is float's own distance between the two candidates."""

    output: str
    element: int
    sequence: int
    frame: int
    expected: str
    found: str
    gap: float
    near_tie: bool


@dataclass(frozen=True)
class Accuracy:
    """Shares of `count` answers that were right, and a 95% interval for hardware's less float's.

    `baseline`, for a predictor, is the share that repeating the last symbol gets right. For a detector the answers
    are keywords, and `false_alarms` has float's and hardware's.
    """

    count: int
    reference: float
    hardware: float
    interval: tuple[float, float]
    baseline: float | None
    false_alarms: tuple[int, int] | None = None

    @property
    def lost(self) -> int:
        """How many fewer answers hardware has right, or more false alarms if that is worse."""
        lost = round((self.reference - self.hardware) * self.count)
        return max(lost, self.false_alarms[1] - self.false_alarms[0]) if self.false_alarms else lost


@dataclass(frozen=True)
class Allowance:
    """What a drop of `max_drop` points explains `among` the answers: further changes, and with labels lost ones."""

    max_drop: float
    among: int
    changes: int
    lost: int | None


@dataclass(frozen=True)
class Decisions:
    """Verdict 3: of `count` decisions, only near ties may change, and at most `excusable` of them.

    A design tuned for accuracy has its `allowance` besides. Without decisions, it neither passes nor fails.
    """

    count: int
    excusable: int
    changes: tuple[Change, ...]
    accuracy: Accuracy | None
    allowance: Allowance | None = None

    @property
    def unexcused(self) -> int:
        changes = [change for change in self.changes if change.gap > TIE]
        return len(changes) - min(self.excusable, sum(change.near_tie for change in changes))

    @property
    def passed(self) -> bool | None:
        if not self.allowance:
            return not self.unexcused if self.count else None
        too_wrong = self.accuracy and self.accuracy.lost > (self.allowance.lost or 0)
        return not too_wrong and self.unexcused <= self.allowance.changes


@dataclass(frozen=True)
class Verdicts:
    """One back end's results. Only RTL has `exact`.

    `impossible` gives, for each sequence that has one, the first frame that no state explains in float.
    """

    backend: str
    exact: Exactness | None
    within_budget: WithinBudget
    decisions: Decisions
    first_divergence: Divergence | None
    saturations: Mapping[str, Saturations]
    facts: Mapping[str, Any]
    impossible: Mapping[int, int]

    @property
    def passed(self) -> bool:
        outcomes = {self.exact and self.exact.passed, self.within_budget.passed, self.decisions.passed}
        return True in outcomes and False not in outcomes
