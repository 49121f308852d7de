"""What one clock cycle computes, in which order, in lanes how wide, and where each value is kept.

Offsets are in bytes per lane. With n lanes, a value at offset k is a vector at byte n·k.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hwsim.batchsim.graph import Graph, Node, Ram, bits_for, operands_first
from hwsim.batchsim.sleep import Group, follows_a_schedule, groups_of

# LLVM's time grows faster than a function's length, and values between functions go through memory.
STEPS_PER_FUNCTION = 500
MOST_REPEATED = 2  # groups that sleep share no values; this many times the steps are too many

Targets = dict[Node, Node | Ram | None]  # the register or memory that each update changes, if any

_LEAVES = ("const", "input", "register")
_ON_FLAGS = {*_LEAVES, "and", "or", "xor", "mux", "eq", "lt", "parity", "wrap", "copy"}
_MODULAR = {"add", "sub", "mul", "and", "or", "xor", "copy"}  # low bits depend on low bits alone


def lane_width(bits: int) -> int:
    """The narrowest machine integer, or run of them, with that many bits."""
    return max(8, 1 << (bits - 1).bit_length()) if bits <= 64 else -(-bits // 64) * 64


def stored_width(item: Node | Ram) -> int:
    return lane_width(bits_for(item.lo, item.hi))


def common_width(nodes: Sequence[Node]) -> tuple[int, bool]:
    """The lane that holds each of the nodes exactly, and whether it is signed, as AVX2 prefers."""
    lo, hi = min(node.lo for node in nodes), max(node.hi for node in nodes)
    width = lane_width(bits_for(lo, hi))
    return width, hi < 1 << width - 1


@dataclass(frozen=True)
class Sleep:
    """Parts that run only when woken. Two sets of bits are kept at `awake`: for the next cycle, and for this one."""

    awake: int
    bits: list[int]  # of each part; 0 if it always runs


@dataclass(frozen=True)
class Plan:
    parts: list[list[Node]]  # the steps of a cycle; a "store" step has (offset, width) as its parameter
    width: dict[Node, int]  # of each node's lane; 1 for flags
    valid: dict[Node, int]  # how many low bits of the lane must be right
    home: dict[Node | Ram, int]  # registers, memories, inputs, and values that outlive their part
    outputs: dict[Node, int]  # where each wanted value stands after the cycle; constants have no place
    state: list[np.ndarray]  # initial values from offset 0 on: the 64-bit registers', then by width
    size: int
    sleep: Sleep | None = None
    least: int = 8  # the width of the narrowest home of a register or a computed value

    @property
    def state_size(self) -> int:
        return sum(values.nbytes for values in self.state)


def make_plan(
    graph: Graph,
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    all_state: bool,
    strobes: Mapping[Node, Sequence[Node]] | None = None,
    scalar: bool = False,
) -> Plan:
    """Plan what the outputs need; with `all_state`, also the registers and memories that they do not.

    If each output is read only while one of its `strobes` is up, a design that follows a schedule may sleep.
    """
    roots = [*outputs, *(node for node in graph.nodes if all_state and node.op in ("register", "read"))]
    nodes = operands_first(roots, set(), lambda node: _causes(graph, node))
    live = set(nodes)  # state lies in the graph's order, which is the same whatever is wanted
    registers = [node for node in graph.nodes if node.op == "register" and node in live]
    rams = list(dict.fromkeys(node.param for node in graph.nodes if node.op == "read" and node in live))
    may_sleep = strobes is not None and follows_a_schedule(nodes)
    # Such a design's cycles are short, so each waits for the last one's stores. A whole word comes back soonest.
    least = 32 if may_sleep and scalar and not all_state else 8
    home, state = _lay_out_state(registers, rams, least)
    memory = _Memory(sum(values.nbytes for values in state))
    home |= {node: memory.take(stored_width(node)) for node in inputs}
    places = {node: memory.take(stored_width(node)) for node in dict.fromkeys(outputs) if node.op != "const"}
    updates = _updates(graph, nodes, home, places, least)
    runs, awake = [(0, _schedule(Group([*updates]), updates))], None
    if may_sleep and strobes is not None:
        grouped = _schedule_groups(groups_of(graph, live, updates, strobes), updates)
        if sum(len(steps) for _, steps in grouped) <= MOST_REPEATED * len(runs[0][1]):
            runs, awake = grouped, memory.take(128)
    cut = [(bit, part) for bit, steps in runs for part in _functions(steps)]
    parts = [part for _, part in cut]
    sleep = None if awake is None else Sleep(awake, [bit for bit, _ in cut])
    width, valid = _lane_widths([step for part in parts for step in part])
    last_use: dict[Node, int] = {}
    for index, part in enumerate(parts):
        own = set(part)
        last_use |= {arg: index for step in part for arg in step.args if arg not in own}
    expiring = defaultdict(list)
    for index, part in enumerate(parts):
        for step in part:
            if step in last_use and step not in home:
                home[step] = memory.take(lane_width(max(width[step], least)))
                expiring[last_use[step]].append(step)
        for step in () if sleep else expiring.pop(index, ()):  # several groups may compute one value
            memory.free[lane_width(max(width[step], least))].append(home[step])
    return Plan(parts, width, valid, home, places, state, memory.size, sleep, least)


def _functions(steps: list[Node]) -> list[list[Node]]:
    """Each should fit the processor's cache of decoded instructions, where a product with a constant is bulky."""
    parts, size = defaultdict(list), 0
    for step in steps:
        parts[size // STEPS_PER_FUNCTION].append(step)
        size += 3 if step.op == "mul" and step.args[1].op == "const" else 1
    return [*parts.values()]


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


def _lay_out_state(
    registers: list[Node], rams: list[Ram], least: int
) -> tuple[dict[Node | Ram, int], list[np.ndarray]]:
    home: dict[Node | Ram, int] = {}
    state, offset = [], 0
    every: list[Node | Ram] = [*registers, *rams]
    wide = every[: len(registers)], every[len(registers) :]
    for width, items in zip((64, 64, 32, 16, 8), (*wide, every, every, every), strict=True):
        values: list[int] = []
        for item in items:
            if max(stored_width(item), 0 if isinstance(item, Ram) else least) == width:
                home[item] = offset + len(values) * width // 8
                values += item.init if isinstance(item, Ram) else (item.param,)
        state.append(np.array([value % (1 << width) for value in values], f"u{width // 8}"))
        offset += state[-1].nbytes
    return home, state


def _updates(
    graph: Graph, nodes: list[Node], home: dict[Node | Ram, int], outputs: dict[Node, int], least: int
) -> Targets:
    """The steps that leave something behind, from the outputs back.

    They read no register themselves, so they can be put off.
    """

    def taken(value: Node) -> Node:
        return Node("copy", (value,), None, value.lo, value.hi) if value.op == "register" else value

    def store(value: Node, offset: int, width: int) -> Node:
        return Node("store", (taken(value),), (offset, width), 0, 0)

    updates: Targets = {store(node, offset, stored_width(node)): None for node, offset in outputs.items()}
    for node in reversed(nodes):
        if node.op == "register":
            updates[store(graph.next[node], home[node], max(stored_width(node), least))] = node
        elif node.op == "write" and node is node.param.writes[0]:
            for write in node.param.writes:
                updates[Node("write", tuple(map(taken, write.args)), write.param, write.lo, write.hi)] = (
                    write.param
                )
    return updates


def _operands(group: Group) -> tuple[list[Node], dict[Node | Ram | None, int]]:
    """The steps that compute what a group's updates need, and the last of them to read each register and memory."""
    roots = (arg for update in group.updates for arg in update.args)
    steps = [node for node in operands_first(roots, set(group.given)) if node.op not in _LEAVES]
    read: dict[Node | Ram | None, int] = {}
    for index, step in enumerate(steps):
        read |= dict.fromkeys([arg for arg in step.args if arg.op == "register"], index)
        if step.op == "read":
            read[step.param] = index
    return steps, read


def _schedule(group: Group, targets: Targets) -> list[Node]:
    """State changes in place, each item as soon as its new value is there and its old one has been read.

    Going from the outputs back toward the inputs, that is mostly at once.
    """
    steps, last_read = _operands(group)
    position = {step: index for index, step in enumerate(steps)}
    after = defaultdict(list)
    for update in group.updates:
        target = targets.get(update)
        ready = max(last_read.get(target, -1), *(position.get(arg, -1) for arg in update.args))
        after[ready].append(update)
        if update.op == "write":  # a memory's ports write in order
            last_read[target] = ready
    return after[-1] + [item for index, step in enumerate(steps) for item in (step, *after.get(index, ()))]


def _schedule_groups(groups: list[Group], targets: Targets) -> list[tuple[int, list[Node]]]:
    """Each group's bit and steps. Readers go before writers, and where they cannot, the update waits to the end."""
    readers = defaultdict(list)
    for group in groups:
        for item in _operands(group)[1]:
            readers[item].append(group)
    waking = [group for group in groups if group.updates[0].op == "wake"]
    ordered = waking + operands_first(
        groups,
        set(waking),
        lambda group: [reader for update in group.updates for reader in readers[targets.get(update)]],
    )
    runs, endings, done = [], [], set()
    for group in ordered:
        done.add(group)
        late = [update for update in group.updates if not done.issuperset(readers[targets.get(update)])]
        runs.append((group.bit, [step for step in _schedule(group, targets) if step not in late]))
        endings.append((group.bit, late))
    return runs + endings


def _lane_widths(steps: list[Node]) -> tuple[dict[Node, int], dict[Node, int]]:
    """Give each node the narrowest lane that holds its range, or else the bits of it that are read.

    A node whose readers want more bits than its lane has is exact there, and is extended by its sign.
    """
    wanted: Counter[Node] = Counter()
    width, valid = {}, {}
    used: dict[Node, int] = {}  # the narrowest lane among its readers
    for node in reversed(steps):
        bits = min(wanted[node], node.bits)
        width[node] = 1 if bits == 1 and node.op in _ON_FLAGS else lane_width(bits)
        if node.op in ("wrap", "drop") and bits > 1 and node.args[0].bits > 16 and used[node] >= 32:
            width[node] = max(width[node], 32)  # it would be narrowed only to be widened again
        # A flag that lies in a byte is tested as a whole byte.
        valid[node] = width[node] if node.bits == 1 else min(wanted[node], width[node])
        for arg, demand in zip(node.args, _demands(node, valid[node]), strict=True):
            wanted[arg] = max(wanted[arg], demand, 1)
            used[arg] = min(used.get(arg, 32), 32 if node.op == "lookup" else width[node])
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
