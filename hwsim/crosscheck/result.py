"""A whole cross-check, as text and as JSON."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from hwsim.crosscheck.summary import counted, verdict_lines
from hwsim.crosscheck.verdicts import Divergence, Verdicts
from hwsim.errors import HwsimError
from hwsim.netlist import Netlist


@dataclass(frozen=True)
class Result:
    """A whole cross-check. Every figure in it is simulated.

    `unknown_labels` counts the sequences of each label that names no model; accuracy leaves them out.
    """

    network: str
    sequences: int
    frames: int
    backends: Mapping[str, Verdicts]
    unknown_labels: Mapping[str, int]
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
        frames, sequences = counted(self.frames, "frame"), counted(self.sequences, "sequence")
        lines = [f"{self.network}: {frames} in {sequences}, simulated"]
        if unknown := self.unknown_labels:
            left_out = counted(sum(unknown.values()), "sequence")
            lines.append(
                f"Accuracy leaves out {left_out} whose label names no model, such as {next(iter(unknown))!r}."
            )
        for verdicts in self.backends.values():
            lines += ["", *verdict_lines(verdicts)]
        return "\n".join([*lines, "", "PASSED" if self.passed else "FAILED"])


class CheckFailed(HwsimError):
    """Work that stopped because a design failed its cross-check, which is kept as `result`."""

    exit_status = 1

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(f"{result}\n{message}")
        self.result = result


def plain(item: Any) -> Any:
    """Dataclasses, mappings and NumPy values as what strict JSON can hold."""
    if is_dataclass(item):
        shown = {f.name: plain(getattr(item, f.name)) for f in fields(item) if f.repr}
        return {"passed": plain(item.passed), **shown} if hasattr(item, "passed") else shown
    if isinstance(item, Mapping):
        return {str(name): plain(value) for name, value in item.items()}
    if isinstance(item, np.generic | np.ndarray):
        return plain(item.tolist())
    if isinstance(item, tuple | list):
        return [plain(value) for value in item]
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
