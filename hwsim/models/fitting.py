"""The schedules of training: where each kind of model starts, and which steps follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hwsim.executor import in_parallel
from hwsim.models import em_gaussian, starts
from hwsim.models.backward_forward import floored, iterate
from hwsim.models.discriminative import EVALUATIONS, boosted_mmi
from hwsim.models.em_discrete import hmm_step, srn_step
from hwsim.models.hmm import HMM, Discrete, Gaussian
from hwsim.models.modelset import Model
from hwsim.models.rules import Floats, Integers
from hwsim.models.srn import SRN, SRNUnit
from hwsim.progress import task
from hwsim.speech.quantisers import cell_sums, fit_codebook, nearest

#: EM stops once an iteration gains less than this, in nats a frame.
_CONVERGED = 1e-5
#: No variance falls below this share of the feature's variance over all the data. Word models get the
#: higher floor, as they must suit unheard speakers.
_LEAST_VARIANCE, _LEAST_WORD_VARIANCE = 1e-4, 0.05
_END_PULL_NATS = 5.0
_HEAT_ITERATIONS = 30
_EXCERPTS, _EXCERPT_FRAMES = 40, 500

Advance = Callable[[float], None]


@dataclass(frozen=True, eq=False)
class Group:
    """The sequences of one label."""

    name: str
    X: Any
    lengths: Integers
    U: Any = None


@dataclass(frozen=True)
class Settings:
    states: int
    left_to_right: bool
    iterations: int
    restarts: int
    smoothing: float | None
    seed: int

    def floor(self, frames: int) -> float:
        """By default half a count, as a share of the frames: less data, more smoothing."""
        return min(max(0.5 / frames, 1e-4), 1e-2) if self.smoothing is None else self.smoothing


def _excerpts(group: Group, rng: np.random.Generator) -> Group:
    """Random stretches of a large group: enough to tell a good start from a bad one."""
    frames = len(group.X)
    if frames <= _EXCERPTS * _EXCERPT_FRAMES:
        return group
    chosen = np.sort(rng.choice(frames // _EXCERPT_FRAMES, _EXCERPTS, replace=False))
    rows = (chosen[:, None] * _EXCERPT_FRAMES + np.arange(_EXCERPT_FRAMES)).ravel()
    firsts = np.flatnonzero((rows % _EXCERPT_FRAMES == 0) | np.isin(rows, np.cumsum(group.lengths)))
    inputs = None if group.U is None else group.U[rows]
    return Group(group.name, group.X[rows], np.diff(firsts, append=len(rows)), inputs)


def _run_em(model: Any, group: Group, floor: float, iterations: int, advance: Advance) -> tuple[float, Model]:
    step: Any
    if isinstance(model, SRN):
        step = srn_step(model, group.X, model.joint_inputs(group.U, len(group.X)), group.lengths, floor)
    else:
        step = hmm_step(model, group.X, group.lengths, floor)
    model, history = iterate(step, model, iterations, _CONVERGED * len(group.X), advance)
    return history[-1], model


def fit_discrete_words(groups: Sequence[Group], settings: Settings, symbols: int) -> list[Model]:
    """Left-to-right models start from equal shares of each sequence, so they need no restarts."""

    def fit(group: Group) -> Model:
        floor = settings.floor(len(group.X))
        cells = starts.equal_parts(group.lengths, settings.states) * symbols
        counts = np.bincount(cells + group.X, minlength=settings.states * symbols).reshape(-1, symbols)
        first = starts.left_to_right(group.name, Discrete(floored(counts + 0.1, floor)), group.lengths)
        return _run_em(first, group, floor, settings.iterations, advance)[1]

    with task("Training", len(groups) * settings.iterations) as advance:
        return in_parallel(fit, groups)


def fit_connected(
    groups: Sequence[Group], settings: Settings, symbols: int, units: Sequence[SRNUnit] | None
) -> list[Model]:
    """SRNs with these `units` or, without, fully connected HMMs.

    EM finds only a local maximum, so random starts race: all run briefly, and the best quarter run on.
    A large group races on excerpts, and its winner then trains on everything.
    """
    heat = min(_HEAT_ITERATIONS, settings.iterations)
    finalists, rest = -(-settings.restarts // 4), settings.iterations - heat

    def fit(group: Group) -> Model:
        floor, rng = settings.floor(len(group.X)), np.random.default_rng(settings.seed)
        sample = group if settings.restarts == 1 else _excerpts(group, rng)

        def attempt(own: np.random.Generator) -> tuple[float, Model]:
            if units is None:
                first: Model = starts.random_hmm(group.name, settings.states, symbols, floor, own)
            else:
                first = starts.random_srn(group.name, units, floor, own)
            return _run_em(first, sample, floor, heat, advance)

        attempts = in_parallel(attempt, rng.spawn(settings.restarts))
        leaders = sorted(attempts, key=lambda run: -run[0])[:finalists]
        if rest:
            leaders = in_parallel(lambda run: _run_em(run[1], sample, floor, rest, advance), leaders)
        winner = max(leaders, key=lambda run: run[0])[1]
        if sample is group:
            return winner
        iterations = min(max(10, settings.iterations * len(sample.X) // len(group.X)), settings.iterations)
        with task(f"Training {group.name} on all its frames", iterations) as polish:
            return _run_em(winner, group, floor, iterations, polish)[1]

    with task("Training", len(groups) * (settings.restarts * heat + finalists * rest)) as advance:
        return list(map(fit, groups))


def _first_gaussians(groups: Sequence[Group], settings: Settings, least: Floats, shared: bool) -> list[HMM]:
    states = settings.states
    sums: list[Any] = []
    for group in groups:
        if settings.left_to_right:
            state = starts.equal_parts(group.lengths, states)
        else:
            state = nearest(fit_codebook(group.X, states, settings.seed), group.X)
        sums.append(cell_sums(em_gaussian.moments(group.X), state, states)[:, None])
    pairs = zip(groups, em_gaussian.estimate(sums, 0, least, shared), strict=True)
    if settings.left_to_right:
        return [starts.left_to_right(group.name, emission, group.lengths) for group, emission in pairs]
    uniform = np.full((states, states), 1 / states)
    return [HMM(group.name, uniform[0], uniform, emission) for group, emission in pairs]


def fit_gaussians(
    groups: Sequence[Group], settings: Settings, mixtures: int, shared: bool, discriminative: bool
) -> list[HMM]:
    """One Gaussian a state, then one more at a time, with EM after each; then the discriminative stage."""
    # Sums of squares lose their precision far from 0, so training sees standardised features.
    X = np.concatenate([group.X for group in groups], dtype=np.float64)
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    groups = [replace(group, X=(group.X - centre) / spread) for group in groups]
    least = np.full(len(centre), _LEAST_WORD_VARIANCE if settings.left_to_right else _LEAST_VARIANCE)
    step = partial(
        em_gaussian.gaussian_step,
        data=[em_gaussian.blocks(group.X, group.lengths, settings.states * mixtures) for group in groups],
        floor=settings.floor(min(len(group.X) for group in groups)),
        least_variance=least,
        shared=shared,
        end_pull=_END_PULL_NATS if settings.left_to_right else 0.0,
    )
    models = _first_gaussians(groups, settings, least, shared)
    with task("Training", mixtures * settings.iterations) as advance:
        for components in range(mixtures):
            models = list(map(em_gaussian.with_one_more_component, models)) if components else models
            models, _ = iterate(step, models, settings.iterations, _CONVERGED * len(X), advance)
    if discriminative and settings.left_to_right and len(models) > 1:
        lengths = np.concatenate([group.lengths for group in groups])
        words = np.repeat(np.arange(len(groups)), [len(group.lengths) for group in groups])
        with task("Telling the words apart", EVALUATIONS) as advance:
            models = boosted_mmi(models, (X - centre) / spread, lengths, words, least, shared, advance)
    fitted = map(em_gaussian.mixtures_of, models)
    emissions = [Gaussian(e.means * spread + centre, e.variances * spread**2, e.weights) for e in fitted]
    return [replace(model, emission=emission) for model, emission in zip(models, emissions, strict=True)]
