"""The trellis. The forward and Viterbi recursions, linear or log, differ only in their semiring."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from hwsim.netlist import Builder, Kind, Wire, join
from hwsim.netlist.wire import Floats, Ints
from hwsim.networks.chain import Chain
from hwsim.networks.steps import UNWEIGHTED, SparseStep, side_by_side


def log(probabilities: ArrayLike) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def split(x: Wire, sizes: Sequence[int]) -> list[Wire]:
    return [x[first:last] for first, last in pairwise(np.cumsum([0, *sizes]))]


@dataclass(frozen=True)
class Semiring:
    """Places units for probabilities held as `kind`. With `best_path`, adding two keeps the larger."""

    b: Builder
    kind: Kind
    best_path: bool = False

    def coded(self, probabilities: ArrayLike) -> Floats:
        return log(probabilities) if self.kind is Kind.LOG else np.asarray(probabilities)

    def times(self, name: str, x: Wire, y: Wire) -> Wire:
        return self.b.add(name, x, y) if self.kind is Kind.LOG else self.b.product(name, x, y)

    def plus(self, name: str, x: Wire, groups: Sequence[int] | Ints) -> Wire:
        if self.best_path:
            return self.b.max(name, x, groups)[0]
        return self.b.logsum(name, x, groups) if self.kind is Kind.LOG else self.b.sum_groups(name, x, groups)

    def apply(self, name: str, step: SparseStep, x: Wire, given: Wire | None = None) -> Wire:
        """A sparse matrix times `x`. `given` is the joint input, for a step that it drives."""
        terms, weighted = x[step.sources], step.entries != UNWEIGHTED
        if not weighted.any():
            return self.plus(name, terms, step.groups)
        if step.driven:
            assert given is not None
            used, entries = np.unique(step.entries[weighted], return_inverse=True)
            weights = self.b.lookup(f"{name}_weights", given, self.coded(step.table[:, used]), self.kind)
            products = self.times(f"{name}_terms", terms[weighted], weights[entries])
        elif self.kind is Kind.LOG:
            products = self.b.add(f"{name}_terms", terms[weighted], bias=log(step.weights()[weighted]))
        else:
            return self.b.sum_groups(name, terms, step.groups, step.weights())
        places = np.where(weighted, len(terms) + np.cumsum(weighted) - 1, np.arange(len(terms)))
        return self.plus(name, join([terms, products])[places], step.groups)

    def carry(
        self,
        name: str,
        plans: Sequence[Sequence[SparseStep]],
        parts: Sequence[Wire],
        given: Wire | None = None,
    ) -> Wire:
        """Each model's part through its own steps. Steps at the same depth share their units."""
        parts, depth = list(parts), max(map(len, plans))
        for k in range(depth):
            now = {n: plan[k - depth] for n, plan in enumerate(plans) if len(plan) >= depth - k}
            label = name if k == depth - 1 else f"{name}_part{k + 1}"
            for driven in sorted({step.driven for step in now.values()}):
                steps = {n: step for n, step in now.items() if step.driven == driven}
                own = f"{label}_driven" if driven and len(steps) < len(now) else label
                x = self.apply(own, side_by_side([*steps.values()]), join([parts[n] for n in steps]), given)
                for n, part in zip(steps, split(x, [len(s.groups) for s in steps.values()]), strict=True):
                    parts[n] = part
        return join(parts)

    def probabilities(self, name: str, x: Wire) -> tuple[Wire, Wire | None]:
        """What a Normalize gave, as probabilities that sum to 1; for logs, also the log of their sum."""
        if self.kind is Kind.PROB:
            return x, None
        return self.b.normalize(name, self.b.activation(f"{name}_odds", x, "exp"))


@dataclass(frozen=True)
class Trellis:
    """Eq. 11 for several models side by side: call `update`, then close the loop with `advance`."""

    semiring: Semiring
    chains: Sequence[Chain]
    given: Wire | None

    @property
    def sizes(self) -> list[int]:
        return [len(chain.start) for chain in self.chains]

    def update(
        self, name: str, emission: Wire, *, one_scale: bool = False, free: bool = False
    ) -> tuple[Wire, Wire]:
        """α of this frame, rescaled per model or over all of them, and the log of the scale."""
        semiring, b = self.semiring, self.semiring.b
        priors: dict[int, Wire] = {}
        for driven, members in self._members().items():
            sizes = [len(self.chains[n].start) for n in members]
            x = b.later("previous" if driven else "prior", sum(sizes), semiring.kind)
            if driven:
                x = self._transition("expected", members, split(x, sizes))
            priors.update(zip(members, split(x, sizes), strict=True))
        joint = semiring.times("joint", join([priors[n] for n in sorted(priors)]), emission)
        return b.normalize(name, joint, None if one_scale else self.sizes, free=free)

    def advance(self, alpha: Wire) -> None:
        """Hold the predicted state for the next frame. A transition that needs that frame's input waits."""
        parts = split(alpha, self.sizes)
        for driven, members in self._members().items():
            own = [parts[n] for n in members]
            x = join(own) if driven else self._transition("predicted", members, own)
            start = self.semiring.coded(np.concatenate([self.chains[n].start for n in members]))
            self.semiring.b.delay("previous" if driven else "prior", x, start)

    def ending(self, name: str, alpha: Wire) -> Wire:
        """Each model's score, were the sequence to end here."""
        return self.semiring.apply(name, side_by_side([chain.ending for chain in self.chains]), alpha)

    def _members(self) -> dict[bool, list[int]]:
        members: dict[bool, list[int]] = {}
        for n, chain in enumerate(self.chains):
            members.setdefault(chain.driven, []).append(n)
        return members

    def _transition(self, name: str, members: Sequence[int], parts: Sequence[Wire]) -> Wire:
        return self.semiring.carry(name, [self.chains[n].steps for n in members], parts, self.given)


def running_total(b: Builder, name: str, scale: Wire, common: Wire | None, rest: Wire | None) -> Wire:
    """A log likelihood: all frames' scales and common terms so far, plus what is still in the state."""
    if common is not None:
        scale = b.add(f"{name}_step", scale, common.tile(len(scale)))
    if rest is None:
        return b.total(name, scale)
    return b.add(name, b.total(f"{name}_base", scale).tile(len(rest) // len(scale)), rest)
