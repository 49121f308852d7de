"""Hidden Markov models. Their fields mean what they mean in hmmlearn."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.rules import Floats, Integers
from hwsim.options import check_count, check_limit, refusing_unknown


def cumulative(rows: Floats) -> Floats:
    """Running sums that end in exactly 1, so that a uniform draw never lands on an impossible entry."""
    sums = np.cumsum(rows, axis=-1)
    return sums / sums[..., -1:]


def sample_rows(table: Floats, rows: Integers, rng: np.random.Generator) -> Integers:
    """One draw from each of the given rows of a table of distributions."""
    limits, uniform = cumulative(table), rng.random(len(rows))
    result = np.empty(len(rows), dtype=np.int64)
    order = np.argsort(rows, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
        result[group] = np.searchsorted(limits[rows[group[0]]], uniform[group], side="right")
    return result


@refusing_unknown
@dataclass(frozen=True, eq=False)
class Discrete:
    """`probabilities[state, symbol]`: hmmlearn's `emissionprob`.

    Rows that sum only nearly to 1 are rescaled, unless they are to count `as_written`, as in HTK.
    """

    probabilities: Floats
    as_written: bool = False

    def __post_init__(self) -> None:
        given = self.probabilities, "emissionprob", dict.fromkeys(["states", "symbols"])
        table = rules.distributions(*given)
        if self.as_written:
            table = rules.probabilities(*given)
        check_limit(table.shape[1], rules.MAX_SYMBOLS, "symbols")
        object.__setattr__(self, "probabilities", table)

    @property
    def states(self) -> int:
        return self.probabilities.shape[0]

    @property
    def symbols(self) -> int:
        return self.probabilities.shape[1]


@refusing_unknown
@dataclass(frozen=True, eq=False)
class Gaussian:
    """`means` and diagonal `variances` [states, mixtures, features]; `weights` [states, mixtures]."""

    means: Floats
    variances: Floats
    weights: Floats

    def __post_init__(self) -> None:
        means = rules.finite_array(self.means, "means", {"states": None, "mixtures": None, "features": None})
        states, mixtures, features = means.shape
        axes: dict[str, int | None] = {"states": states, "mixtures": mixtures}
        variances = rules.finite_array(self.variances, "covars", {**axes, "features": features})
        by_row = variances[:, 0] if mixtures == 1 else variances
        rules.check_entries(by_row, by_row > 1e-300, "covars", "a variance must be above 0")
        object.__setattr__(self, "means", means)
        object.__setattr__(self, "variances", variances)
        object.__setattr__(self, "weights", rules.distributions(self.weights, "weights", axes))

    @property
    def states(self) -> int:
        return self.means.shape[0]

    @property
    def mixtures(self) -> int:
        return self.means.shape[1]

    @property
    def features(self) -> int:
        return self.means.shape[2]


@refusing_unknown
@dataclass(frozen=True, eq=False)
class HMM:
    """`startprob` is that of the first emitting state. `endprob` weights the state of the last frame.

    In a model that `exits`, as HTK's do, `endprob` is the probability of leaving, and each row of `transmat`
    lacks that much of 1. What `startprob` lacks is the probability of leaving before the first frame.
    """

    name: str
    startprob: Floats
    transmat: Floats
    emission: Discrete | Gaussian
    endprob: Floats | None = None
    exits: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", rules.check_name(self.name, "a model"))
        with rules.about(f"model {self.name!r}"):
            checked = rules.probabilities if self.exits else rules.distributions
            start = checked(self.startprob, "startprob", {"states": None})
            states = len(start)
            check_limit(states, rules.MAX_STATES, "states")
            transmat = checked(self.transmat, "transmat", {"from": states, "to": states})
            object.__setattr__(self, "startprob", start)
            object.__setattr__(self, "transmat", transmat)
            if not isinstance(self.emission, Discrete | Gaussian):
                raise InputError(f"emission is a {type(self.emission).__name__}; use Discrete or Gaussian")
            if self.emission.states != states:
                field = "emissionprob" if isinstance(self.emission, Discrete) else "means"
                raise InputError(f"{field} has {self.emission.states} rows, but there are {states} states")
            if self.endprob is not None:
                end = rules.probabilities(self.endprob, "endprob", {"states": states})
                if not end.any():
                    raise InputError("endprob is all 0; at least one state must be able to end a sequence")
                object.__setattr__(self, "endprob", end)
            if self.exits:
                if self.endprob is None or not 0 < start.sum() <= 1 + rules.ROW_TOLERANCE:
                    raise InputError("with exits, it needs endprob, and a startprob that sums to at most 1")
                rows = np.column_stack([transmat, self.endprob])
                rules.distributions(rows, "transmat with endprob", {"from": None, "to": None})

    @property
    def states(self) -> int:
        return len(self.startprob)

    @property
    def left_to_right(self) -> bool:
        """Whether no transition leads back to an earlier state."""
        return not np.tril(self.transmat, -1).any()

    @refusing_unknown
    def sample(self, frames: int, seed: int = 0) -> tuple[NDArray[Any], Integers]:
        """One sequence: `X` [frames, 1 or features] and the hidden states. `endprob` plays no part."""
        frames = check_count(frames, "frames", limit=rules.MAX_FRAMES)
        rng = np.random.default_rng(seed)
        moves = self.transmat + np.diag(~self.transmat.any(axis=1))  # a state that only exits is held
        rows, row = cumulative(moves).tolist(), cumulative(self.startprob).tolist()
        visited = []
        for uniform in rng.random(frames).tolist():
            visited.append(bisect_right(row, uniform))
            row = rows[visited[-1]]
        states = np.array(visited, dtype=np.int64)
        if isinstance(self.emission, Discrete):
            return sample_rows(self.emission.probabilities, states, rng)[:, None], states
        chosen = states, sample_rows(self.emission.weights, states, rng)
        return rng.normal(self.emission.means[chosen], np.sqrt(self.emission.variances[chosen])), states
