"""What one clock cycle computes, in which order, in lanes how wide, and where each value is kept.

Offsets are in bytes per lane. With n lanes, a value at offset k is a vector at byte n·k.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hwsim.batchsim.graph import Graph, Node, Ram, bits_for, operands_first

# LLVM's time grows faster than a function's length, and values between functions go through memory.
STEPS_PER_FUNCTION = 500
# Smaller parts sleep more often, and spend longer on finding out whether they may.
STEPS_PER_SLEEPER, MOST_SLEEPERS = 32, 63
LEAST_SLEEPY_STEPS = 800  # a smaller design has too few parts that are idle

_LEAVES = ("const", "input", "register")
_ON_FLAGS = {*_LEAVES, "and", "or", "xor", "mux", "eq", "lt", "parity", "wrap", "copy"}
_MODULAR = {"add", "sub", "mul", "and", "or", "xor", "copy"}  # low bits depend on low bits alone


def lane_width(bits: int) -> int:
    """The narrowest machine integer, or run of them, with that many bits."""
    return max(8, 1 << (bits - 1).bit_length()) if bits <= 64 else -(-bits // 64) * 64


def stored_width(item: Node | Ram) -> int:
    return lane_width(bits_for(item.lo, item.hi))


def common_width(nodes: Sequence[Node]) -> tuple[int, bool]:
    """The lane that holds each of the nodes exactly, and whether it is signed."""
    lo, hi = min(node.lo for node in nodes), max(node.hi for node in nodes)
    return lane_width(bits_for(lo, hi)), lo < 0


@dataclass(frozen=True)
class Sleep:
    """A part of the cycle runs only if something that it reads has changed. Sets of parts have a bit for each."""

    awake: int  # where the set of those that must run is kept
    always: int  # those that read an input
    readers: dict[int, int]  # for each place that is stored to, those to wake when it changes


@dataclass(frozen=True)
class Plan:
    parts: list[list[Node]]  # the steps of a cycle; a "store" step has (offset, width) as its parameter
    width: dict[Node, int]  # of each node's lane; 1 for flags
    valid: dict[Node, int]  # how many low bits of the lane must be right
    home: dict[Node | Ram, int]  # registers, memories, inputs, and values that outlive their part
    outputs: dict[Node, int]  # where each wanted value stands after the cycle; constants have no place
    state: list[np.ndarray]  # initial values from offset 0 on, one array per width
    size: int
    sleep: Sleep | None = None

    @property
    def state_size(self) -> int:
        return sum(values.nbytes for values in self.state)


def make_plan(
    graph: Graph, inputs: Sequence[Node], outputs: Sequence[Node], all_state: bool, may_sleep: bool = False
) -> Plan:
    """Plan what the outputs need; with `all_state`, also the registers and memories that they do not.

    If it `may_sleep`, a design with memory is taken to share its logic in time, and so to be mostly idle.
    """
    roots = [*outputs, *(node for node in graph.nodes if all_state and node.op in ("register", "read"))]
    nodes = operands_first(roots, set(), lambda node: _causes(graph, node))
    live = set(nodes)  # state lies in the graph's order, which is the same whatever is wanted
    registers = [node for node in graph.nodes if node.op == "register" and node in live]
    rams = list(dict.fromkeys(node.param for node in graph.nodes if node.op == "read" and node in live))
    home, state = _lay_out_state(registers, rams)
    memory = _Memory(sum(values.nbytes for values in state))
    home |= {node: memory.take(stored_width(node)) for node in inputs}
    places = {node: memory.take(stored_width(node)) for node in dict.fromkeys(outputs) if node.op != "const"}
    steps = _schedule(graph, nodes, home, places)
    width, valid = _lane_widths(steps)
    length = max(STEPS_PER_SLEEPER, -(-len(steps) // MOST_SLEEPERS))
    sleeps = may_sleep and bool(rams) and length <= STEPS_PER_FUNCTION and len(steps) >= LEAST_SLEEPY_STEPS
    length = length if sleeps else STEPS_PER_FUNCTION
    parts = [steps[at : at + length] for at in range(0, len(steps), length)]
    last_use = {arg: index for index, part in enumerate(parts) for step in part for arg in step.args}
    expiring = defaultdict(list)
    for index, part in enumerate(parts):
        for step in part:
            if last_use.get(step, index) > index:
                home[step] = memory.take(lane_width(width[step]))
                expiring[last_use[step]].append(step)
        for step in () if sleeps else expiring.pop(index, ()):  # a sleeper's values must last
            memory.free[lane_width(width[step])].append(home[step])
    sleep = _sleep(parts, home, inputs, memory.take(64)) if sleeps else None
    return Plan(parts, width, valid, home, places, state, memory.size, sleep)


def _sleep(parts: list[list[Node]], home: dict[Node | Ram, int], inputs: Sequence[Node], awake: int) -> Sleep:
    readers: dict[int, int] = defaultdict(int)
    for index, part in enumerate(parts):
        read = {arg for step in part for arg in step.args if arg.op != "const"} - set(part)
        for item in read | {step.param for step in part if step.op in ("read", "write")}:
            readers[home[item]] |= 1 << index
    return Sleep(awake, reduce(operator.or_, (readers[home[node]] for node in inputs), 0), dict(readers))


class _Memory:
    def __init__(self, size: int) -> None:
        self.size = size
        self.free: dict[int, list[int]] = defaultdict(list)

    def take(self, width: int) -> int:
        if not self.free[width]:  # eight bytes at a time keeps every vector aligned
            start = -(-self.size // 8) * 8
            self.size = start + max(8, width // 8)
            self.free[width] = list(range(start, self.size, width // 8))[::-1]
        return self.free[width].pop()


def _causes(graph: Graph, node: Node) -> Sequence[Node]:
    """What a node depends on, in this cycle or an earlier one."""
    if node.op == "register":
        return (graph.next[node],)
    return (*node.args, *node.param.writes) if node.op == "read" else node.args


def _lay_out_state(registers: list[Node], rams: list[Ram]) -> tuple[dict[Node | Ram, int], list[np.ndarray]]:
    home: dict[Node | Ram, int] = {}
    state, offset = [], 0
    items: list[Node | Ram] = [*registers, *rams]
    for width in (64, 32, 16, 8):
        values: list[int] = []
        for item in items:
            if stored_width(item) == width:
                home[item] = offset + len(values) * width // 8
                values += item.init if isinstance(item, Ram) else (item.param,)
        state.append(np.array([value % (1 << width) for value in values], f"u{width // 8}"))
        offset += state[-1].nbytes
    return home, state


def _schedule(
    graph: Graph, nodes: list[Node], home: dict[Node | Ram, int], outputs: dict[Node, int]
) -> list[Node]:
    """Registers change in place, each as soon as its new value is there and its old one has been read.

    Going from the outputs back toward the inputs, that is mostly at once.
    """
    reads = defaultdict(list)
    for node in nodes:
        if node.op == "read":
            reads[node.param].append(node)
    roots: list[Node] = []
    stores: list[tuple[Node, Node, int]] = []

    def store(value: Node, target: Node, offset: int) -> None:
        roots.append(Node("copy", (value,), None, value.lo, value.hi) if value.op in _LEAVES else value)
        stores.append((roots[-1], target, offset))

    for node, offset in outputs.items():
        store(node, node, offset)
    for node in reversed(nodes):
        if node.op == "register":
            store(graph.next[node], node, home[node])
        elif node.op == "write" and node.param in reads:
            roots += [*reads.pop(node.param), *node.param.writes]
    steps = [node for node in operands_first(roots, set()) if node.op not in _LEAVES]
    position = {step: index for index, step in enumerate(steps)}
    last_read = {arg: index for index, step in enumerate(steps) for arg in step.args}
    after = defaultdict(list)
    for value, target, offset in stores:
        ready = last_read.get(target, -1) if offset == home.get(target) else -1
        after[max(ready, position[value])].append(
            Node("store", (value,), (offset, stored_width(target)), 0, 0)
        )
    return [item for index, step in enumerate(steps) for item in (step, *after.get(index, ()))]


def _lane_widths(steps: list[Node]) -> tuple[dict[Node, int], dict[Node, int]]:
    """Give each node the narrowest lane that holds its range, or else the bits of it that are read.

    A node whose readers want more bits than its lane has is exact there, and is extended by its sign.
    """
    wanted: Counter[Node] = Counter()
    width, valid = {}, {}
    for node in reversed(steps):
        bits = min(wanted[node], node.bits)
        width[node] = 1 if bits == 1 and node.op in _ON_FLAGS else lane_width(bits)
        # A flag that lies in a byte is tested as a whole byte.
        valid[node] = width[node] if node.bits == 1 else min(wanted[node], width[node])
        for arg, demand in zip(node.args, _demands(node, valid[node]), strict=True):
            wanted[arg] = max(wanted[arg], demand, 1)
    for node in wanted:
        if node.op in _LEAVES:
            valid[node] = width[node] = 1 if node.bits == 1 else stored_width(node)
    return width, valid


def _demands(node: Node, valid: int) -> list[int]:
    """How many low bits of each operand decide the `valid` low bits of a node."""
    if node.op in _MODULAR:
        return [valid] * len(node.args)
    exact = [stored_width(arg) + 1 for arg in node.args]
    match node.op:
        case "mux":
            return [1, valid, valid]
        case "shl":
            return [valid, exact[1]]
        case "wrap":
            return [min(valid, node.param[0])]
        case "drop":
            return [valid + node.param]
        case "cat":
            return [valid - offset for offset in node.param]
    return exact
