"""Placing a cell's symbols as a designer would: current runs down the page, and signals from left to right.

A device's row follows from its place on a path of direct current. Simulated annealing finds the rest.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numba import njit

from hwsim.report.schematics.symbols import POSES, Placed, Symbol
from hwsim.spice.cells.parts import GROUND, SUPPLY

COLUMN, ROW = 2, 3  # the lattice of positions; paths of direct current take every other row
STAGES, STEPS_PER_STAGE_AND_SYMBOL = 100, 60
# In steps of wire.
BEND, CROSSING, DETOUR = 3.0, 5.0, 10.0


def _rows(symbols: Sequence[Symbol], labelled: Collection[str]) -> list[int]:
    """Of each device that conducts, counted from the top: under all that feed it, and grounded ones last."""
    ends = [symbol.nets[-2:] for symbol in symbols if symbol.conducts]

    def depth(net: str, seen: tuple[str, ...] = ()) -> int:
        if net in labelled or net == SUPPLY:
            return 0
        feeding = {upper for upper, lower in ends if lower == net and upper not in (net, *seen)}
        return max((depth(upper, (*seen, net)) + 1 for upper in feeding), default=0)

    last = max((depth(upper) for upper, _ in ends), default=0)
    return [-1 if not s.conducts else last if s.nets[-1] == GROUND else depth(s.nets[-2]) for s in symbols]


def place(
    symbols: Sequence[Symbol], labelled: Collection[str], pulls: Mapping[str, float], seed: int
) -> list[Placed]:
    """Nets that are `labelled` get no wires. `pulls` draws the symbols on a net to the right, or to the left."""
    count = len(symbols)
    wired = sorted(
        (net, i, k) for i, s in enumerate(symbols) for k, net in enumerate(s.nets) if net not in labelled
    )
    boxes, exits = np.zeros((count, 4, 4), np.int64), np.zeros((len(wired), 4, 2), np.int64)
    for p, pose in enumerate(POSES):
        posed = [
            Placed(symbol, 0, 0, pose if pose in symbol.poses else symbol.poses[0]) for symbol in symbols
        ]
        for i, each in enumerate(posed):
            points = np.array([*each.covered(labelled), *(pin.exit for pin in each.pins)])
            boxes[i, p] = *points.min(axis=0), *points.max(axis=0)
        for j, (_, i, k) in enumerate(wired):
            exits[j, p] = posed[i].pins[k].exit
    allowed = np.array([[pose in symbol.poses for pose in POSES] for symbol in symbols])
    rows = np.array(_rows(symbols, labelled))
    # For each wired pin: its symbol, its net, and whether it is the end of a channel.
    nets = sorted({net for net, _, _ in wired})
    pins = [
        (i, nets.index(net), symbols[i].conducts and k >= len(symbols[i].nets) - 2) for net, i, k in wired
    ]
    sides = np.array([sum(pulls.get(net, 0.0) for net in symbol.nets) for symbol in symbols])
    state = np.column_stack([8 * np.arange(count), -2 * ROW * rows.clip(0), allowed.argmax(axis=1)])
    sheet = boxes, exits, np.array(pins, np.int64).reshape(-1, 3), sides
    best = _anneal(state, sheet, allowed, rows < 0, STEPS_PER_STAGE_AND_SYMBOL * count, seed)
    return [
        Placed(s, x, y, POSES[p] if POSES[p] in s.poses else s.poses[0])
        for s, (x, y, p) in zip(symbols, best.tolist(), strict=True)
    ]


@njit(cache=True)
def _cost(state: Any, sheet: Any, box: Any, at: Any, edges: Any, overlap: float, limit: float) -> float:
    """The sheet's size, overlaps, and each net as a spanning tree. It stops counting once past `limit`."""
    boxes, exits, pins, sides = sheet
    total, left, bottom, right, top = 0.0, 10**6, 10**6, -(10**6), -(10**6)
    for i in range(len(state)):
        for k in range(4):
            box[i, k] = boxes[i, state[i, 2], k] + state[i, k % 2]
        left, bottom = min(left, box[i, 0]), min(bottom, box[i, 1])
        right, top = max(right, box[i, 2]), max(top, box[i, 3])
        for j in range(i):
            across = min(box[i, 2], box[j, 2]) - max(box[i, 0], box[j, 0]) + 1
            along = min(box[i, 3], box[j, 3]) - max(box[i, 1], box[j, 1]) + 1
            if across > 0 and along > 0:
                total += overlap * (2 + min(across, along))
    total += 0.3 * (right - left) + 1.5 * (top - bottom)
    for i in range(len(state)):
        total += sides[i] * ((right if sides[i] > 0 else left) - state[i, 0])
    for j in range(len(pins)):
        i = pins[j, 0]
        at[j, 0], at[j, 1] = state[i, 0] + exits[j, state[i, 2], 0], state[i, 1] + exits[j, state[i, 2], 1]
        at[j, 2] = j == 0 or pins[j, 1] != pins[j - 1, 1]  # whether it is in its net's tree yet
    count, start = 0, 0
    while start < len(pins) and total < limit:
        end = start + 1
        while end < len(pins) and pins[end, 1] == pins[start, 1]:
            end += 1
        for _ in range(end - start - 1):
            least, a, b = 1e9, 0, 0
            for j in range(start, end):
                for k in range(start, end):
                    if at[j, 2] and not at[k, 2]:
                        dx, dy = abs(at[j, 0] - at[k, 0]), abs(at[j, 1] - at[k, 1])
                        length = dx + dy + BEND * (dx * dy > 0)
                        if length < least:
                            least, a, b = length, j, k
            at[b, 2], edges[count, 0], edges[count, 1] = 1, a, b
            total, count = total + least, count + 1
        # A branch hangs straight under what feeds it, and a tail midway under its pair.
        for j in range(start, end):
            for k in range(start, j):
                if pins[j, 2] and pins[k, 2] and state[pins[j, 0], 1] != state[pins[k, 0], 1]:
                    aside = abs(at[j, 0] - at[k, 0])
                    total += aside**1.2 + DETOUR * (
                        aside > 0 or _blocked(state, box, at[j, 0], at[j, 1], at[k, 1], 0)
                    )
        start = end
    for e in range(count if total < limit else 0):
        a, b = edges[e, 0], edges[e, 1]
        for f in range(e):
            c, d = edges[f, 0], edges[f, 1]
            if pins[a, 1] != pins[c, 1] and _splits(at, a, b, c, d) and _splits(at, c, d, a, b):
                total += CROSSING
        # A wire with one corner has two ways to go. If symbols lie on both, it must go round them.
        x0, y0, x1, y1 = at[a, 0], at[a, 1], at[b, 0], at[b, 1]
        if _blocked(state, box, x0, y0, y1, 0) or _blocked(state, box, y1, x0, x1, 1):
            total += DETOUR * (_blocked(state, box, y0, x0, x1, 1) or _blocked(state, box, x1, y0, y1, 0))
    return total


@njit(cache=True, inline="always")
def _blocked(state: Any, box: Any, track: int, start: int, end: int, axis: int) -> bool:
    """Whether a symbol lies on a straight wire, which stays at `track` on this axis."""
    low, high, found = min(start, end), max(start, end), False
    for i in range(len(state)):
        inside = (track == state[i, axis]) | ((box[i, axis] < track) & (track < box[i, axis + 2]))
        found |= inside & (low <= state[i, 1 - axis]) & (state[i, 1 - axis] <= high)
    return found


@njit(cache=True, inline="always")
def _splits(at: Any, a: int, b: int, c: int, d: int) -> bool:
    """Whether the line through a and b has c on one side and d on the other."""
    dx, dy = at[b, 0] - at[a, 0], at[b, 1] - at[a, 1]
    first = dx * (at[c, 1] - at[a, 1]) - dy * (at[c, 0] - at[a, 0])
    return first * (dx * (at[d, 1] - at[a, 1]) - dy * (at[d, 0] - at[a, 0])) < 0


@njit(cache=True, inline="always")
def _move(state: Any, allowed: Any, free: Any) -> None:
    i, j, choice = np.random.randint(len(state)), np.random.randint(len(state)), np.random.random()
    pose, shift = np.random.randint(4), COLUMN * (np.random.randint(9) - 4)
    low, high = min(state[i, 0], state[j, 0]), max(state[i, 0], state[j, 0])
    if choice < 0.6:  # a step, or a jump to beside another, perhaps with a turn
        near = i if choice < 0.3 else j
        state[i, 0] = state[near, 0] + shift
        if free[i]:
            state[i, 1] = state[near, 1] + ROW * (np.random.randint(3) - 1)
        if allowed[i, pose]:
            state[i, 2] = pose
    elif choice < 0.75:  # two change places
        for k in range(3):
            if k == 0 or (k == 1 and free[i] and free[j]) or (k == 2 and not free[i] and not free[j]):
                state[i, k], state[j, k] = state[j, k], state[i, k]
    else:  # all that lie between two are mirrored or shifted, or all to the right of one
        for k in range(len(state)):
            if choice < 0.83 and low <= state[k, 0] <= high:
                state[k, 0] = low + high - state[k, 0]
                if state[k, 2] < 2:
                    state[k, 2] = 1 - state[k, 2]
            elif choice >= 0.83 and low <= state[k, 0] and (state[k, 0] <= high or choice > 0.91):
                state[k, 0] += shift


@njit(cache=True)
def _anneal(state: Any, sheet: Any, allowed: Any, free: Any, steps: int, seed: int) -> Any:
    """`state` has each symbol's x, y and pose."""
    np.random.seed(seed)
    box, trial = np.empty((len(state), 4), np.int64), state.copy()
    at, edges = np.empty((len(sheet[2]), 3), np.int64), np.empty((len(sheet[2]), 2), np.int64)
    for stage in range(STAGES):
        # At first symbols pass through each other easily.
        heat, overlap = 15 * 0.02 ** (stage / STAGES), 1.5 * 40 ** (stage / STAGES)
        cost = _cost(state, sheet, box, at, edges, overlap, 1e18)
        for _ in range(steps):
            for i in range(len(state)):
                for k in range(3):
                    trial[i, k] = state[i, k]
            _move(trial, allowed, free)
            limit = cost - heat * np.log(1 - np.random.random())
            found = _cost(trial, sheet, box, at, edges, overlap, limit)
            if found < limit:
                state, trial, cost = trial, state, found
    return state
