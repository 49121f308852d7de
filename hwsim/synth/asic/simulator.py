"""A simulator of mapped netlists that counts what every net does.

A net is a word of 64 lanes. Only the cells whose inputs changed are evaluated, in the order of their levels, so
the cost follows the activity and not the size. A clock net is 1 in the lanes where it will pulse at the next
edge, which makes a clock gate an AND, and a flip-flop a multiplexer whose result waits for that edge.

Without delays a net changes at most once in a clock cycle. Given each cell's delay, it also shows its glitches.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints
from hwsim.synth.asic.functions import Truth, cubes, variables
from hwsim.synth.asic.netlist import GateNetlist

LANES = 64
_TICKS = 16  # a delay is fewer than this many, and the median cell's a quarter of them
_CLOCKS, _WAITING, _WORK = range(3)  # in `State.counters`
_compiled = njit(cache=True, nogil=True, _nrt=False)
_inlined = njit(inline="always", _nrt=False)


@dataclass(frozen=True)
class Activity:
    """For each net, over all lanes: its `changes`, and the share of the `clocks` in which it was `high` or pulsed."""

    changes: Array
    high: Array
    clocks: int


class State(NamedTuple):
    """A node is one function of a cell, as a sum of products. The last, from `first_stored`, wait for the edge."""

    literals: Ints  # 4 × net + 2 if inverted + 1 if it ends a product
    literal_starts: Ints
    results: Ints  # for each node, 2 × net + 1 if inverted
    readers: Ints
    reader_starts: Ints
    first_stored: int
    nets: Ints  # [nets, 3]: the value; its changes; each change in its count of ones, times the clock
    stale: Ints  # a bit for each node
    waiting: Ints  # [flip-flops, 2]: a net and its next value
    counters: Ints
    delays: Ints  # for each node, in ticks; or empty
    pending: Ints  # [ticks, nodes]: the lanes in which a node may change then. The ticks go round
    queues: Array  # [ticks, 1 + nodes]: how many nodes are pending, and which


class Stream(NamedTuple):
    """One port. Each lane goes round the rows of `beats` from its `place`. A row holds the bits of `nets`, packed."""

    nets: Ints
    valid: int
    ready: int
    beats: Array
    place: Ints
    due: Ints  # the clock from which each lane offers its beat


@intrinsic
def _ones(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@_inlined
def _change(s: State, net: int, value: int) -> bool:
    old = s.nets[net, 0]
    s.nets[net, 0] = value
    s.nets[net, 1] += _ones(old ^ value)
    s.nets[net, 2] += (_ones(value) - _ones(old)) * s.counters[_CLOCKS]
    return old != value


@_inlined
def _drive(s: State, net: int, value: int) -> None:
    if _change(s, net, value):
        for i in range(s.reader_starts[net], s.reader_starts[net + 1]):
            s.stale[s.readers[i] >> 6] |= 1 << (s.readers[i] & 63)


@_inlined
def _value(s: State, node: int) -> int:
    total, product = 0, -1
    for i in range(s.literal_starts[node], s.literal_starts[node + 1]):
        literal = s.literals[i]
        product &= s.nets[np.uint64(literal >> 2), 0] ^ -(literal >> 1 & 1)
        total |= product & -(literal & 1)
        product |= -(literal & 1)
    return total ^ -(s.results[node] & 1)


@_compiled
def _schedule(s: State, node: int, now: int) -> int:
    """An input of this node has changed. Gives the tick at which its result follows, or 0."""
    if node >= s.first_stored:
        s.stale[node >> 6] |= 1 << (node & 63)
        return 0
    lanes, then = _value(s, node) ^ s.nets[s.results[node] >> 1, 0], now + s.delays[node]
    if not lanes:
        return 0
    if not s.pending[then % _TICKS, node]:
        s.queues[then % _TICKS, 0] += 1
        s.queues[then % _TICKS, s.queues[then % _TICKS, 0]] = node
    s.pending[then % _TICKS, node] |= lanes
    return then


@_compiled
def _ripple(s: State) -> None:
    """Settle the logic tick by tick. A node is evaluated again when its time comes, so a shorter pulse is lost."""
    now, last = 0, 0
    for word in range(len(s.stale)):
        bits, s.stale[word] = s.stale[word], 0
        while bits:
            last = max(last, _schedule(s, 64 * word + _ones(~bits & bits - 1), 0))
            bits &= bits - 1
    while now < last:
        now += 1
        tick = now % _TICKS
        for place in range(s.queues[tick, 0]):
            node = s.queues[tick, 1 + place]
            net, lanes, s.pending[tick, node] = s.results[node] >> 1, s.pending[tick, node], 0
            if _change(s, net, s.nets[net, 0] & ~lanes | _value(s, node) & lanes):
                for i in range(s.reader_starts[net], s.reader_starts[net + 1]):
                    last = max(last, _schedule(s, s.readers[i], now))
        s.queues[tick, 0] = 0


@_compiled
def _settle(s: State) -> None:
    if len(s.delays):
        _ripple(s)
    work = len(s.stale) // 16
    for word in range(len(s.stale)):
        while s.stale[word]:
            bits = s.stale[word]
            s.stale[word] = bits & bits - 1
            node = 64 * word + _ones(~bits & bits - 1)
            net, value = s.results[node] >> 1, _value(s, node)
            if node < s.first_stored:
                _drive(s, net, value)
            elif value != s.nets[net, 0]:
                s.waiting[s.counters[_WAITING], 0], s.waiting[s.counters[_WAITING], 1] = net, value
                s.counters[_WAITING] += 1
            work += 1
    s.counters[_WORK] += work


@_compiled
def _edge(s: State) -> None:
    s.counters[_CLOCKS] += 1
    for i in range(s.counters[_WAITING]):
        _drive(s, s.waiting[i, 0], s.waiting[i, 1])
    s.counters[_WAITING] = 0


@_compiled
def _set(s: State, nets: Ints, value: int) -> None:
    for bit in range(len(nets)):
        _drive(s, nets[bit], -(value >> bit & 1))


@_inlined
def _column(stream: Stream, bit: int) -> int:
    """One bit of every lane's beat."""
    word = 0
    for lane in range(LANES):
        row = stream.place[lane] % len(stream.beats)
        word |= (stream.beats[row, bit >> 3] >> (bit & 7) & 1) << lane
    return word


@_compiled
def _play(s: State, sent: Stream, expected: Stream, pace: int, clocks: int) -> int:
    """Offer each lane a beat when it is due, and check what comes out. Gives the row of a wrong beat, or -1."""
    moved = -1
    for _ in range(clocks):
        offered = 0
        for lane in range(LANES):
            offered |= int(sent.due[lane] <= s.counters[_CLOCKS]) << lane
        _drive(s, sent.valid, offered)
        if moved:
            for bit in range(len(sent.nets)):
                _drive(s, sent.nets[bit], _column(sent, bit))
        _settle(s)
        moved, given, wrong = offered & s.nets[sent.ready, 0], s.nets[expected.valid, 0], 0
        if given:
            for bit in range(len(expected.nets)):
                wrong |= given & (s.nets[expected.nets[bit], 0] ^ _column(expected, bit))
        if moved or given:
            for lane in range(LANES):
                if wrong >> lane & 1:
                    return expected.place[lane] % len(expected.beats)
                sent.place[lane] += moved >> lane & 1
                sent.due[lane] += pace * (moved >> lane & 1)
                expected.place[lane] += given >> lane & 1
        _edge(s)
    return -1


class Simulator:
    """Every flip-flop starts with a random value in each lane, as on a chip."""

    def __init__(self, netlist: GateNetlist) -> None:
        self.netlist, self._counted_from = netlist, 0
        nodes, stored = [], np.zeros(0, np.int64)
        for cell, numbers, nets in netlist.by_cell():
            for pin, truth in enumerate(cell.outputs.values(), cell.first_output):
                nodes.append((netlist.levels[numbers], *_nodes(truth, nets, pin)))
            if cell.stores:
                values = variables(cell.first_output)
                following = np.where(values[cell.clock or 0], values[cell.data], values[-1])
                nodes.append(
                    (np.full(len(nets), netlist.levels.max() + 1), *_nodes(following, nets, len(cell.inputs)))
                )
                stored = nets[:, len(cell.inputs)]
        levels, results = (np.concatenate([node[i] for node in nodes]) for i in (0, 1))
        counts = np.concatenate([np.full(len(literals), literals.shape[1]) for *_, literals in nodes])
        order = np.lexsort((results, levels))
        owners = np.repeat(np.argsort(order), counts)
        literals = np.concatenate([node[2].ravel() for node in nodes])
        read, readers = np.divmod(np.unique((literals >> 2) * len(order) + owners), len(order))
        values_now = np.zeros((netlist.net_count, 3), np.int64)
        values_now[[1, *netlist.inputs["clk"]], 0] = -1
        values_now[stored, 0] = np.random.default_rng(0).integers(-(2**63), 2**63, len(stored))
        self._state = State(
            literals[np.argsort(owners, kind="stable")].astype(np.int32),
            np.cumsum([0, *counts[order]]).astype(np.uint32),
            results[order].astype(np.int32),
            readers.astype(np.uint32),
            np.searchsorted(read, np.arange(netlist.net_count + 1)).astype(np.uint32),
            len(order) - len(stored),
            values_now,
            np.packbits(np.arange(-(-len(order) // 64) * 64) < len(order), bitorder="little").view(np.int64),
            np.zeros((len(stored), 2), np.int64),
            np.zeros(3, np.int64),
            np.zeros(0, np.int64),
            np.zeros((0, 0), np.int64),
            np.zeros((0, 0), np.int32),
        )

    def fork(self, seconds: Array | None = None) -> Simulator:
        """A copy that goes on from here; with glitches, given the delay of the cell that drives each net."""
        other, s = copy.copy(self), self._state
        s = s._replace(nets=s.nets.copy(), stale=s.stale.copy(), counters=s.counters.copy())
        if seconds is not None:
            each = seconds[s.results >> 1]
            ticks = (
                np.rint(each / np.median(each[each > 0]) * _TICKS / 4).clip(1, _TICKS - 1).astype(np.int64)
            )
            pending, queues = (
                np.zeros((_TICKS, len(each)), np.int64),
                np.zeros((_TICKS, 1 + len(each)), np.int32),
            )
            s = s._replace(delays=ticks, pending=pending, queues=queues)
        other._state = s
        return other

    @property
    def clocks(self) -> int:
        return int(self._state.counters[_CLOCKS])

    @property
    def work(self) -> int:
        """About how many cells have been evaluated."""
        return int(self._state.counters[_WORK])

    def clock(self, **inputs: int) -> None:
        """One cycle, after giving these inputs the same values in all lanes. The others keep theirs."""
        for name, value in inputs.items():
            _set(self._state, np.array(self.netlist.inputs[name]), value)
        _settle(self._state)
        _edge(self._state)

    def play(self, sent: Stream, expected: Stream, pace: int, clocks: int) -> int | None:
        """Run both streams for some clocks. Gives the row of the first wrong beat, if there is one."""
        row = _play(self._state, sent, expected, pace, clocks)
        return None if row < 0 else row

    def start_counting(self) -> None:
        nets, self._counted_from = self._state.nets, self.clocks
        nets[:, 1], nets[:, 2] = 0, self._high_now() * self.clocks

    def activity(self) -> Activity:
        nets, clocks = self._state.nets, LANES * (self.clocks - self._counted_from)
        high = self._high_now() * self.clocks - nets[:, 2]
        return Activity(np.where(self.netlist.is_clock, 2 * high, nets[:, 1]), high / clocks, clocks)

    def _high_now(self) -> Ints:
        return np.bitwise_count(self._state.nets[:, 0].view(np.uint64)).astype(np.int64)


def _nodes(truth: Truth, nets: Ints, pin: int) -> tuple[Ints, Ints]:
    """The results and the literals that give one pin of each instance: by the function, or by its inverse."""
    forms = {inverted: cubes(truth ^ inverted) for inverted in (False, True)}
    inverted = min(forms, key=lambda form: (sum(map(len, forms[form])), len(forms[form])))
    literals = [
        (i, 2 * (not level) + ((i, level) == cube[-1])) for cube in forms[inverted] for i, level in cube
    ]
    pins, flags = np.array(literals, np.int64).reshape(-1, 2).T
    return 2 * nets[:, pin] + inverted, 4 * nets[:, pins] + flags
