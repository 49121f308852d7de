"""The expectation step that every kind of model shares: one backward-forward pass over many sequences."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.executor import check_wanted, in_parallel
from hwsim.models.rules import Floats, Integers
from hwsim.options import check_limit

#: The pass keeps one value per frame and state of the sequence in hand.
MAX_TRELLIS = 2**27
_NEGLIGIBLE = 1e-290
_FAST = {"reassoc", "contract"}


@dataclass(frozen=True, eq=False)
class TransitionGraph:
    """A transition as an acyclic graph, so that a dense, a banded and a factored one run alike.

    The first `states` nodes are the previous state and the last `states` nodes the next. Each row of `runs`
    is (source node, first target node, first weight, count): consecutive weights lead from one node to
    consecutive nodes. A node is complete before it is a source.
    """

    runs: NDArray[np.uint32]
    nodes: int


def matrix_graph(allowed: NDArray[np.bool_]) -> TransitionGraph:
    """For weights that are a flattened [from, to] matrix; only each row's allowed span is visited."""
    states = len(allowed)
    source, first = np.arange(states), allowed.argmax(axis=1)
    count = states - allowed[:, ::-1].argmax(axis=1) - first
    runs = np.column_stack([source, states + first, source * states + first, count])
    return TransitionGraph(runs.astype(np.uint32), 2 * states)


@dataclass(frozen=True, eq=False)
class Counts:
    """Expected counts, shaped as the arrays that they re-estimate."""

    loglik: float
    start: Floats
    weights: Floats
    rows: Floats


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy", inline="always")
def _spread(runs: Any, weights: Any, given: int, previous: Any, row: int, nodes: Any) -> None:
    states = previous.shape[1]
    for node in range(len(nodes)):
        nodes[node] = 0.0
    for state in range(states):
        nodes[state] = previous[row, state]
    for run in range(len(runs)):
        value, target, weight = nodes[runs[run, 0]], np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
        for step in range(np.uint64(runs[run, 3])):
            nodes[target + step] += value * weights[given, weight + step]


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _sweep(
    runs: Any,
    node_count: int,
    start: Any,
    weights: Any,
    likelihoods: Any,
    rows: Any,
    inputs: Any,
    edges: Any,
    first_move: int,
) -> tuple[float, Any, Any, Any]:
    states = len(start)
    last = np.uint64(node_count - states)
    start_counts, slopes, row_counts = np.zeros(states), np.zeros(weights.shape), np.zeros(likelihoods.shape)
    longest = 0
    for sequence in range(len(edges) - 1):
        longest = max(longest, edges[sequence + 1] - edges[sequence])
    # Row t + 1 of alpha is the state given the symbols up to frame t.
    alpha, scales = np.empty((longest + 1, states)), np.empty(longest)
    nodes, back, beta = np.empty(node_count), np.empty(node_count), np.empty(states)
    each, loglik = np.uint64(states), 0.0
    for state in range(each):
        alpha[0, state] = start[state]
    for sequence in range(len(edges) - 1):
        first, length = edges[sequence], edges[sequence + 1] - edges[sequence]
        for t in range(length):
            if t >= first_move:
                _spread(runs, weights, inputs[first + t], alpha, t, nodes)
            else:
                for state in range(each):
                    nodes[last + state] = start[state]
            row, total = rows[first + t], 0.0
            for state in range(each):
                total += nodes[last + state] * likelihoods[row, state]
            if total < _NEGLIGIBLE:
                return -np.inf, start_counts, slopes, row_counts
            scales[t] = scale = 1.0 / total
            loglik += np.log(total)
            for state in range(each):
                value = nodes[last + state] * likelihoods[row, state] * scale
                alpha[t + 1, state] = value if value > _NEGLIGIBLE else 0.0
        for state in range(each):
            beta[state] = 1.0
        for t in range(length - 1, -1, -1):
            row, given = rows[first + t], inputs[first + t]
            for node in range(last):
                back[node] = 0.0
            for state in range(each):
                # A state that cannot be reached has no say, and its beta could grow without bound.
                kept = beta[state] if alpha[t + 1, state] > 0.0 else 0.0
                row_counts[row, state] += alpha[t + 1, state] * kept
                back[last + state] = kept * likelihoods[row, state] * scales[t]
            if t < first_move:
                for state in range(each):
                    start_counts[state] += alpha[1, state] * beta[state] if alpha[1, state] > 0.0 else 0.0
                break
            if node_count > 2 * states:
                _spread(runs, weights, given, alpha, t, nodes)
            else:
                for state in range(each):
                    nodes[state] = alpha[t, state]
            for run in range(len(runs) - 1, -1, -1):
                source, target, weight = runs[run, 0], np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
                value, total = nodes[source], 0.0
                for step in range(np.uint64(runs[run, 3])):
                    total += weights[given, weight + step] * back[target + step]
                    slopes[given, weight + step] += value * back[target + step]
                back[source] += total
            for state in range(each):
                beta[state] = back[state]
    return loglik, start_counts, slopes, row_counts


def added(results: Iterable[tuple[Any, ...]]) -> list[Any]:
    """The sums of what each piece of the data gave, field by field."""
    return [sum(parts) for parts in zip(*results, strict=True)]


def expected_counts(
    graph: TransitionGraph,
    start: Floats,
    weights: Floats,
    likelihoods: Floats,
    rows: Integers,
    lengths: Integers,
    inputs: Integers | None = None,
) -> Counts:
    """Frame t has the likelihood `likelihoods[rows[t], state]` and is reached through `weights[inputs[t]]`.

    With `inputs`, `start` is the state before the first transition, as in an SRN. Without, it is the first
    frame's state and `weights` has one row, as in an HMM.
    """
    check_limit(int(lengths.max()) * len(start), MAX_TRELLIS, "pairs of frame and state in one sequence")
    edges = np.concatenate([[0], np.cumsum(lengths)])
    first_move = int(inputs is None)
    inputs = np.zeros(len(rows), dtype=np.int64) if inputs is None else inputs
    # One signature, whether or not the arrays are a model's read-only ones, so the kernel compiles once.
    arrays = [
        np.require(array, requirements=["C", "W"]) for array in (start, weights, likelihoods, rows, inputs)
    ]
    # The split depends on the data alone, so the sums come out the same on any number of cores.
    work = len(rows) * int(graph.runs[:, 3].sum())
    pieces = max(1, min(work // 2**21, len(rows) // (4 * len(likelihoods)), 2**24 // weights.size, 64))
    cuts = np.unique(np.searchsorted(edges, np.linspace(0, len(rows), pieces + 1)))

    def piece(index: int) -> Any:
        own = edges[cuts[index] : cuts[index + 1] + 1]
        return _sweep(graph.runs, graph.nodes, *arrays, own, first_move)

    loglik, first, slopes, seen = added(in_parallel(piece, range(len(cuts) - 1)))
    if loglik == -np.inf:
        raise InputError("the starting model gives the data a probability of 0")
    return Counts(loglik, first, slopes * weights, seen)


def floored(counts: NDArray[Any], floor: float, allowed: NDArray[np.bool_] | None = None) -> Floats:
    """The likeliest distributions, along the last axis, that give each allowed entry at least `floor`.

    This is the exact maximum under that constraint, so unlike added counts it keeps EM's promise never to
    lower the likelihood. A row without counts becomes uniform.
    """
    allowed = np.ones(counts.shape, dtype=bool) if allowed is None else allowed
    floor = min(floor, 0.5 / allowed.sum(axis=-1).max())
    counts = np.where(counts.sum(axis=-1, keepdims=True) > _NEGLIGIBLE, counts, 1.0) * allowed
    pinned = np.zeros(counts.shape, dtype=bool)
    while True:
        free = np.where(pinned, 0.0, counts)
        rest = 1 - floor * pinned.sum(axis=-1, keepdims=True)
        result = np.where(pinned, floor, free / free.sum(axis=-1, keepdims=True) * rest)
        low = (result < floor) & allowed
        if not low.any():
            return result
        pinned |= low


def iterate(
    step: Callable[[Any], tuple[float, Any]],
    model: Any,
    iterations: int,
    enough: float,
    advance: Callable[[float], None],
) -> tuple[Any, list[float]]:
    """Apply `step` until ten in a row gain less than `enough` nats each: EM often dawdles, then picks up."""
    history: list[float] = []
    while len(history) < iterations and not (len(history) > 10 and history[-1] - history[-11] < 10 * enough):
        check_wanted()
        loglik, model = step(model)
        history.append(loglik)
        advance(1)
    advance(iterations - len(history))
    return model, history
