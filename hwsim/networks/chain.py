"""What a trellis needs to know of a model, whatever its kind."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hwsim.models import HMM, SRN, Model
from hwsim.netlist.wire import Floats
from hwsim.networks.steps import UNWEIGHTED, SparseStep, transition_steps

# Offsets use up part of the range of every score, so beyond this the plain form is cheaper.
MAX_OFFSET_NATS = 40.0


@dataclass(frozen=True, eq=False)
class Chain:
    """A path's weight is `start`, each transition's `steps`, each frame's emission times `gain`, and `end`.

    `start` is the first frame's state or, if an input drives the steps, the state before it.
    An `end` of None lets a path end anywhere, at no cost.
    """

    model: Model
    start: Floats
    steps: tuple[SparseStep, ...]
    gain: Floats
    end: Floats | None

    @property
    def driven(self) -> bool:
        return any(step.driven for step in self.steps)

    @property
    def ending(self) -> SparseStep:
        """The step from the states in which a path may end to the model's one score."""
        states = np.arange(len(self.start))
        if self.end is None:
            return SparseStep(
                0 * states, states, np.full_like(states, UNWEIGHTED), np.ones((1, 0)), len(states)
            )
        last = states[self.end > 0]
        return SparseStep(0 * last, last, last, self.end[None], len(states))


def left_to_right(model: Model) -> bool:
    return isinstance(model, HMM) and model.left_to_right


def chain_of(model: Model, transition: str) -> Chain:
    steps, gain = transition_steps(model, transition), np.ones(model.states)
    if not isinstance(model, SRN):
        return Chain(model, model.startprob, steps, gain, model.endprob)
    start = np.full(model.states, 1 / model.states)
    if not any(step.driven for step in steps):
        for step in steps:
            start = step.matrix() @ start
    return Chain(model, start, steps, gain, None)


def with_offsets(chain: Chain) -> Chain:
    """The same path weights, with no cost left on staying in a state or on the nearest way into it.

    The cost of staying moves into the emission. Each state's score then carries a constant offset that
    cancels the cost of advancing, and `end` takes it off again. A left-to-right state is left with one
    comparison and one addition. Other chains are returned as they are.
    """
    if not left_to_right(chain.model):
        return chain
    (step,) = chain.steps
    weights, states = step.weights(), len(chain.start)
    stays = (step.sources == step.targets) & (weights > 0)
    stay, offset, free = np.zeros(states), np.zeros(states), stays.copy()
    stay[step.targets[stays]] = np.log(weights[stays])
    nearest = {step.targets[term]: term for term in np.flatnonzero(step.sources < step.targets)}
    for state, term in nearest.items():
        offset[state] = offset[step.sources[term]] + stay[state] - np.log(weights[term])
        free[term] = True
    if max(np.ptp(offset), -stay.min()) > MAX_OFFSET_NATS:
        return chain
    offset -= offset.max()
    weights = weights * np.exp(offset[step.targets] - offset[step.sources] - stay[step.targets])
    step = replace(step, entries=np.where(free, UNWEIGHTED, np.arange(len(free))), table=weights[None])
    end = np.exp(-offset) * (1.0 if chain.end is None else chain.end)
    return Chain(chain.model, chain.start * np.exp(offset - stay), (step,), np.exp(stay), end)
