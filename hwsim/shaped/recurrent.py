"""Recurrent layers, along the first axis of an array [steps, ..., features].

Weights are stacked gate by gate in ONNX's order, and are [gates × size, inputs].
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from hwsim.netlist import Kind, Wire, join
from hwsim.netlist.units import Function
from hwsim.options import refusing_unknown
from hwsim.shaped.arithmetic import activation, add, dense, multiply
from hwsim.shaped.array import Nodes, Operand, Shaped, concatenate, lifted

State = Sequence[Shaped]
Step = Callable[[str, Shaped, State], State]


def scan(name: str, step: Step, x: Shaped, initial: Sequence[Operand]) -> list[Shaped]:
    """Each part of the state after each step, where `step(name, x[i], state)` gives the next state.

    Steps that are the same signal in successive frames share one loop of hardware. Any other, such as one
    that padding touches or one that runs back in time, has units of its own.
    """
    states: list[State] = [lifted([x, *initial])[1:]]
    steady, lags = _steady_steps(x), x.nodes.newest(x.cells.reshape(len(x), -1))
    while (i := len(states) - 1) < len(x):
        if (
            steady
            and i == steady[0]
            and all((part.fixed | (part.lags >= lags[i])).all() for part in states[i])
        ):
            looped = _loop(name, step, x[i], states[i], int(lags[i]), int(lags[i] - lags[i + 1]))
            states += [[_older(part, lag) for part in looped] for lag in lags[steady]]
        else:
            states.append(step(f"{name}/step{i}", x[i], states[i]))
    return [x.holding([part.cells for part in parts]) for parts in zip(*states[1:], strict=True)]


def _older(x: Shaped, lag: int) -> Shaped:
    return x.holding(x.nodes.older(x.cells, lag))


def _steady_steps(x: Shaped) -> list[int]:
    """The longest run of steps that differ only by an even gap in time, and lie within the sequence."""
    rows = x.cells.reshape(len(x), -1)
    lags = x.nodes.newest(rows)
    gaps = -np.diff(lags)
    alike = (x.nodes.older(rows[1:], gaps[:, None]) == rows[:-1]).all(axis=1)
    gaps *= alike & (gaps > 0) & (lags[:-1] < x.nodes.length) & x.nodes.from_start
    runs = [list(run) for gap, run in groupby(range(len(gaps)), gaps.__getitem__) if gap]
    return max(([*run, run[-1] + 1] for run in runs), key=len, default=[])


def _loop(name: str, step: Step, x: Shaped, entry: State, lag: int, gap: int) -> State:
    """The state in the present frame, of a loop that takes over from `entry` at the step `x`, `lag` frames ago."""
    nodes, b = x.nodes, x.nodes.b
    start = nodes.length - 1 - lag  # the frame of that step
    at_once = (start, gap) == (0, 1) and all(part.fixed.all() for part in entry)
    started = None if at_once else _after(f"{name}/started", nodes, start)
    names, before = [f"{name}/state{i}" for i in range(len(entry))], []
    for own, part in zip(names, entry, strict=True):
        held = b.later(own, part.cells.size, Kind.REAL, period=nodes.period)
        if started is not None:
            held = b.select(f"{own}/chosen", started, join([_older(part, -lag).wire(), held]))
        before.append(x.holding(nodes.adopt(held.sources[0], held, part.rest.ravel()).reshape(part.shape)))
    after = step(name, _older(x, -lag), before)
    for own, part, first in zip(names, after, entry, strict=True):
        b.delay(own, _older(part, gap - 1).wire(), first.rest.ravel() if first.rest.any() else None)
    return after


def _after(name: str, nodes: Nodes, frame: int) -> Wire:
    """An index that is 0 up to this frame of a sequence, and 1 after it."""
    b, counts = nodes.b, np.arange(frame + 2)
    following = b.later(f"{name}/next", 1, Kind.INDEX, period=nodes.period, levels=len(counts))
    count = b.delay(f"{name}/count", following)
    b.lookup(f"{name}/next", count, np.minimum(counts + 1, frame + 1), Kind.INDEX, learned=False)
    return b.lookup(name, count, counts > frame, Kind.INDEX, learned=False)


def _layer(name: str, function: Function, parts: State, weights: ArrayLike, bias: ArrayLike) -> Shaped:
    return activation(name, dense(f"{name}/sum", concatenate(parts, -1), weights, bias), function)


def _initial(x: Shaped, size: int, given: Operand | None) -> Shaped:
    state = lifted([x, 0.0 if given is None else given])[1]
    return state.holding(np.broadcast_to(state.cells, (*x.shape[1:-1], size)))


@refusing_unknown
def rnn(
    name: str,
    x: Shaped,
    weights: ArrayLike,
    recurrent: ArrayLike,
    bias: ArrayLike = 0.0,
    *,
    function: Function = "tanh",
    initial: Operand | None = None,
) -> Shaped:
    """Elman's net: h = `function`(weights · x + recurrent · h + bias), after each step."""
    both = np.column_stack([weights, recurrent])

    def step(name: str, x: Shaped, state: State) -> State:
        return [_layer(name, function, [x, *state], both, bias)]

    return scan(name, step, x, [_initial(x, len(both), initial)])[0]


@refusing_unknown
def gru(
    name: str,
    x: Shaped,
    weights: ArrayLike,
    recurrent: ArrayLike,
    bias: ArrayLike = 0.0,
    recurrent_bias: ArrayLike = 0.0,
    *,
    reset_after: bool = True,
    initial: Operand | None = None,
) -> Shaped:
    """A gated recurrent unit's state after each step. The gates are update, reset and candidate.

    With `reset_after`, as in PyTorch, the reset gate acts after the recurrent weights, and otherwise before.
    """
    w, r = np.asarray(weights), np.asarray(recurrent)
    size, gates = r.shape[1], 2 * r.shape[1]
    bw, br = np.broadcast_to(bias, len(r)), np.broadcast_to(recurrent_bias, len(r))

    def step(name: str, x: Shaped, state: State) -> State:
        (h,) = state
        both = _layer(f"{name}/gates", "sigmoid", [x, h], np.hstack([w, r])[:gates], (bw + br)[:gates])
        keep, reset = both[..., :size], both[..., size:]
        if reset_after:
            recalled, through, offset = dense(f"{name}/recall", h, r[gates:], br[gates:]), np.eye(size), bw
        else:
            recalled, through, offset = h, r[gates:], bw + br
        parts = x, multiply(f"{name}/reset", reset, recalled)
        new = _layer(f"{name}/candidate", "tanh", parts, np.hstack([w[gates:], through]), offset[gates:])
        return [add(name, new, multiply(f"{name}/kept", keep, add(f"{name}/gap", h, new, signs=(1, -1))))]

    return scan(name, step, x, [_initial(x, size, initial)])[0]


@refusing_unknown
def lstm(
    name: str,
    x: Shaped,
    weights: ArrayLike,
    recurrent: ArrayLike,
    bias: ArrayLike = 0.0,
    *,
    initial: Operand | None = None,
    initial_cell: Operand | None = None,
) -> tuple[Shaped, Shaped]:
    """A long short-term memory's output and cell after each step. The gates are input, output, forget and candidate."""
    both = np.column_stack([weights, recurrent])
    size, offsets = len(both) // 4, np.broadcast_to(bias, len(both))

    def step(name: str, x: Shaped, state: State) -> State:
        h, cell = state
        gates = _layer(f"{name}/gates", "sigmoid", [x, h], both[:-size], offsets[:-size])
        write, read, keep = (gates[..., i * size : (i + 1) * size] for i in range(3))
        new = _layer(f"{name}/candidate", "tanh", [x, h], both[-size:], offsets[-size:])
        cell = add(
            f"{name}/cell", multiply(f"{name}/kept", keep, cell), multiply(f"{name}/written", write, new)
        )
        return [multiply(name, read, activation(f"{name}/squashed", cell, "tanh")), cell]

    outputs, cells = scan(name, step, x, [_initial(x, size, initial), _initial(x, size, initial_cell)])
    return outputs, cells
