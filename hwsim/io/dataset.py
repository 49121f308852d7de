"""Sequences end to end, as hmmlearn has them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from hwsim.models.rules import Integers


@dataclass(frozen=True, eq=False)
class Dataset:
    """`X` is int64 symbols [frames, 1] or float64 features [frames, features].

    `labels` and `names` have one entry per sequence; `names` say where each came from, for messages.
    `U` is an SRN's joint inputs [frames], or [frames, input units] (see `SRN.joint_inputs`).
    """

    X: NDArray[Any]
    lengths: Integers
    labels: tuple[str, ...] | None = None
    U: Integers | None = None
    names: tuple[str, ...] = ()
