"""One step of EM for an SRN ("local backward-forward") and for a discrete HMM."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hwsim.models import rules
from hwsim.models.backward_forward import TransitionGraph, expected_counts, floored, matrix_graph
from hwsim.models.hmm import HMM, Discrete
from hwsim.models.rules import Floats, Integers
from hwsim.models.srn import SRN, SRNUnit, joint_size, split_joint
from hwsim.options import check_limit

#: A step gives the log likelihood of the model that it was handed, and the improved model.
HMMStep = Callable[[HMM], tuple[float, HMM]]
SRNStep = Callable[[SRN], tuple[float, SRN]]

#: A dense row runs as vector code, which is about this much faster per product than a factored stage.
_DENSE_ADVANTAGE = 6


def hmm_step(like: HMM, symbols: Integers, lengths: Integers, floor: float) -> HMMStep:
    """The step for models with the forbidden starts and transitions of `like`."""
    starts, moves = like.startprob > 0, like.transmat > 0
    graph = matrix_graph(moves)

    def step(model: HMM) -> tuple[float, HMM]:
        assert isinstance(model.emission, Discrete)
        weights, likelihoods = model.transmat.reshape(1, -1), model.emission.probabilities.T
        counts = expected_counts(graph, model.startprob, weights, likelihoods, symbols, lengths)
        return counts.loglik, HMM(
            model.name,
            floored(counts.start, floor, starts),
            floored(counts.weights.reshape(moves.shape), floor, moves),
            Discrete(floored(counts.rows.T, floor)),
        )

    return step


def _still_read(model: SRN) -> list[list[SRNUnit]]:
    """For each hidden unit in turn, the previous values that it or a later unit still has to read."""
    hidden = model.hidden
    needed = [{parent for unit in hidden[index:] for parent in unit.parents} for index in range(len(hidden))]
    return [list(hidden), *([unit for unit in hidden if unit.name in names] for names in needed[1:]), []]


def _factored(model: SRN) -> tuple[TransitionGraph, list[Integers]]:
    """A stage per hidden unit, which adds its next value and sums out what no later unit reads.

    A node of a stage stands for (previous values kept, next values so far). Also returns, per unit, the
    [inputs, weights] entries of its flattened table that the stage uses as weights.
    """
    kept, runs, entries = _still_read(model), [], []
    first_node = first_weight = 0
    for index, unit in enumerate(model.hidden):
        done = joint_size(model.hidden[:index])
        sources = np.arange(joint_size(kept[index]) * done)
        values = split_joint(kept[index], sources // done)
        state, remembered = np.zeros_like(sources), np.zeros_like(sources)
        for other in model.hidden:
            state = state * other.levels + (values[other.name] if other.name in unit.parents else 0)
        for other in kept[index + 1]:
            remembered = remembered * other.levels + values[other.name]
        distinct, row = np.unique(state, return_inverse=True)
        entries.append(_entries(model, unit)[:, distinct].reshape(model.input_symbols, -1))
        targets = first_node + len(sources) + (remembered * done + sources % done) * unit.levels
        first_weights, counts = first_weight + row * unit.levels, np.full_like(row, unit.levels)
        runs.append(np.column_stack([first_node + sources, targets, first_weights, counts]))
        first_node += len(sources)
        first_weight += len(distinct) * unit.levels
    return TransitionGraph(np.concatenate(runs).astype(np.uint32), first_node + model.states), entries


def _entries(model: SRN, unit: SRNUnit) -> Integers:
    """[inputs, states, levels]: indices into the unit's flattened table."""
    pairs = model.input_symbols * model.states
    check_limit(pairs * unit.levels, rules.MAX_TABLE_ENTRIES, f"weights of unit {unit.name!r}")
    return model.table_rows(unit)[..., None] * unit.levels + np.arange(unit.levels)


def srn_step(like: SRN, symbols: Integers, inputs: Integers, lengths: Integers, floor: float) -> SRNStep:
    """The step for networks with the topology of `like`. Large ones never build their transition matrix."""
    states, kept = like.states, _still_read(like)
    products = sum(joint_size(kept[i]) * joint_size(like.hidden[: i + 1]) for i in range(len(like.hidden)))
    dense = states**2 <= _DENSE_ADVANTAGE * products and like.input_symbols * states**2 <= 2**20
    if dense:
        graph = matrix_graph(np.ones((states, states), dtype=bool))
        after = split_joint(like.hidden, np.arange(states))
        moves = [_entries(like, u)[..., after[u.name]].reshape(like.input_symbols, -1) for u in like.hidden]
    else:
        check_limit(products, rules.MAX_TABLE_ENTRIES, "products a frame")
        graph, moves = _factored(like)
    # Likelihoods are needed only for the pairs of input and symbol that occur.
    pairs, rows = np.unique(inputs * like.symbols + symbols, return_inverse=True)
    check_limit(len(pairs) * states, rules.MAX_TABLE_ENTRIES, "emission probabilities")
    seen = split_joint(like.outputs, pairs[:, None] % like.symbols)
    emits = [like.table_rows(u)[pairs // like.symbols] * u.levels + seen[u.name] for u in like.outputs]
    uniform, splits = np.full(states, 1 / states), np.cumsum([entries.shape[1] for entries in moves])[:-1]

    def gathered(units: tuple[SRNUnit, ...], indices: list[Integers]) -> list[Floats]:
        return [unit.table.take(entries) for unit, entries in zip(units, indices, strict=True)]

    def step(model: SRN) -> tuple[float, SRN]:
        local = gathered(model.hidden, moves)
        weights = np.asarray(math.prod(local)) if dense else np.hstack(local)
        likelihoods = np.asarray(math.prod(gathered(model.outputs, emits)))
        counts = expected_counts(graph, uniform, weights, likelihoods, rows, lengths, inputs)
        shares = [counts.weights] * len(moves) if dense else np.hsplit(counts.weights, splits)
        shares += [counts.rows] * len(emits)
        updated = {}
        for unit, entries, share in zip(model.hidden + model.outputs, moves + emits, shares, strict=True):
            # The "local" in the method's name: joint counts, summed onto one unit and its parents.
            summed = np.bincount(entries.ravel(), share.ravel(), unit.table.size).reshape(unit.table.shape)
            updated[unit.name] = replace(unit, table=floored(summed, floor))
        return counts.loglik, SRN(model.name, tuple(updated.get(unit.name, unit) for unit in model.units))

    return step
