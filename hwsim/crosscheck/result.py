"""What a cross-check found: three verdicts for each back end, never merged into one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from hwsim.budget import Budget, Deviation
from hwsim.fixed import Saturations
from hwsim.netlist import Netlist
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints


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

    The arrays hold the piece of the data around that row, which starts at the sequence and frame `origin`.
    """

    output: str
    kind: str
    error: float
    allowed: float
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
    """Verdict 2: hardware against float, within a budget that was fixed before the run."""

    budget: Budget
    outputs: tuple[Closeness, ...]

    @property
    def passed(self) -> bool:
        return not any(output.rows_over for output in self.outputs)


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

    `baseline`, for a predictor, is the share that repeating the last symbol gets right.
    """

    count: int
    reference: float
    hardware: float
    interval: tuple[float, float]
    baseline: float | None


@dataclass(frozen=True)
class Decisions:
    """Verdict 3: of `count` decisions, only near ties may change, and at most `excusable` of them."""

    count: int
    excusable: int
    changes: tuple[Change, ...]
    accuracy: Accuracy | None

    @property
    def passed(self) -> bool:
        return len(self.changes) <= self.excusable and all(change.near_tie for change in self.changes)


@dataclass(frozen=True)
class Verdicts:
    """One back end's results. Only RTL has `exact`."""

    backend: str
    exact: Exactness | None
    within_budget: WithinBudget
    decisions: Decisions
    first_divergence: Divergence | None
    saturations: Mapping[str, Saturations]
    facts: Mapping[str, Any]

    @property
    def passed(self) -> bool:
        return (
            (self.exact is None or self.exact.passed) and self.within_budget.passed and self.decisions.passed
        )


@dataclass(frozen=True)
class Result:
    """A whole cross-check. Every figure in it is simulated."""

    network: str
    sequences: int
    frames: int
    backends: Mapping[str, Verdicts]
    net: Netlist = field(repr=False)

    @property
    def passed(self) -> bool:
        return all(verdicts.passed for verdicts in self.backends.values())

    @property
    def first_divergence(self) -> Divergence | None:
        """Where the first back end that failed did so; None if all passed."""
        return next((v.first_divergence for v in self.backends.values() if v.first_divergence), None)

    def to_json(self) -> dict[str, Any]:
        """The result as plain data, without its traces. Infinite numbers become strings."""
        return {**plain(self), "first_divergence": plain(self.first_divergence)}

    def __str__(self) -> str:
        from hwsim.crosscheck.summary import summary

        return summary(self)


def plain(item: Any) -> Any:
    """Dataclasses, mappings and NumPy values as what strict JSON can hold."""
    if is_dataclass(item):
        shown = {f.name: plain(getattr(item, f.name)) for f in fields(item) if f.repr}
        return {"passed": bool(item.passed), **shown} if hasattr(item, "passed") else shown
    if isinstance(item, Mapping):
        return {str(name): plain(value) for name, value in item.items()}
    if isinstance(item, np.generic | np.ndarray):
        return plain(item.tolist())
    if isinstance(item, tuple | list):
        return [plain(value) for value in item]
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
