"""Which updates of a cycle can be left out, because they would change nothing.

A folded design is mostly idle: its registers have enables, and those are low. An *alarm* is a flag that is watched,
and an update has a set of alarms such that it does nothing while they are all low. Updates with like alarms form a
group, which runs only in the cycles in which one of them is up. Running a group is never wrong, only slow.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from hwsim.batchsim.graph import Graph, Node, Ram, operands_first

MANY_USERS = 8  # a flag with so many is worth watching by itself
MANY_DECODES = 4  # a flag that gates so many comparisons is mostly up, as when it says that a counter runs
_MOST_BITS = 63

Alarms = frozenset[Node] | None  # None where there are none that would do


@dataclass(eq=False)
class Group:
    """Runs if its `bit` is set, or always if that is 0. A "wake" step sets bits, for this cycle or the next."""

    updates: list[Node] = field(default_factory=list)
    bit: int = 0
    given: set[Node] = field(default_factory=set)  # values that it takes from earlier groups


def follows_a_schedule(nodes: Iterable[Node]) -> bool:
    """Whether a register is told apart by many of its values, as a count of cycles or a machine's state is."""
    compared = Counter(node.args[0] for node in nodes if node.op == "eq" and node.args[1].op == "const")
    return any(node.op == "register" and count >= MANY_DECODES for node, count in compared.items())


def _together(sets: Iterable[Alarms]) -> Alarms:
    found: set[Node] = set()
    for alarms in sets:
        if alarms is None:
            return None
        found |= alarms
    return frozenset(found)


class _Watch:
    """Finds the alarms. Each is a register, or is `computed` early in the cycle if one of its own alarms is up."""

    def __init__(self, graph: Graph, live: set[Node]) -> None:
        self.graph, nodes = graph, [node for node in graph.nodes if node in live]
        self.raised: dict[Node, Alarms] = {}  # a flag is low while these are
        self.computed: dict[Node, Alarms] = {}
        self.popular: set[Node] = set()
        users = Counter(arg for node in nodes for arg in node.args)
        decodes = {node for node in nodes if node.op == "and" and any(arg.op == "eq" for arg in node.args)}
        gated = Counter(arg for node in decodes for arg in node.args)
        for node in (node for node in nodes if node.is_flag):
            alarms = self._raisers(node)
            if users[node] >= MANY_USERS and node.op in ("and", "eq"):
                self.popular.add(node)
            if node in self.popular or (
                node in decodes and max(gated[arg] for arg in node.args) >= MANY_DECODES
            ):
                self.computed[node], alarms = alarms, frozenset([node])
            self.raised[node] = alarms

    def _raisers(self, node: Node) -> Alarms:
        inner = [self.raised.get(arg) for arg in node.args]
        match node.op:
            case "const" if node.hi == 0:
                return frozenset()
            case "register" if self.graph.next[node].op not in ("mux", "wrap"):  # not data, nor a counter
                return frozenset([node])
            case "and":
                return min((alarms for alarms in inner if alarms is not None), key=len, default=None)
            case "or":
                return _together(inner)
        return None

    def changers(self, register: Node) -> Alarms:
        node, enables = self.graph.next[register], []
        if self.raised.get(register):
            return _together([self.raised.get(node), self.raised[register]])
        if node.op == "wrap" and node.lo <= register.lo and register.hi <= node.hi:
            node = node.args[0]
        while node.op == "mux":
            enables.append(self.raised.get(node.args[0]))
            node = node.args[2]
        return _together(enables) if node is register else None

    def families(self, registers: Iterable[Node]) -> dict[Node, Hashable]:
        """Alarms that are up at about the same time: a register and its echoes, or those that one wakes."""
        source: dict[Node, list[Node]] = {}
        for register in filter(self.raised.get, registers):
            others = (self.changers(register) or frozenset()) - {register} - self.computed.keys()
            source[register] = [*others] if len(others) == 1 else []
        family: dict[Node, Hashable] = {}
        for register in operands_first(source, set(), source.__getitem__):
            family[register] = next(
                (family[other] for other in source[register] if other in family), register
            )
        for alarm, alarms in self.computed.items():
            family[alarm] = alarms and frozenset(family[other] for other in alarms)
        return family


def groups_of(
    graph: Graph,
    live: set[Node],
    updates: Mapping[Node, Node | Ram | None],
    strobes: Mapping[Node, Sequence[Node]],
) -> list[Group]:
    """Those that compute alarms, in order, and then the rest.

    `updates` maps each to the register or memory that it changes. Any other gives an output, which matters only
    while one of its `strobes` is up.
    """
    watch = _Watch(graph, live)
    family = watch.families(target for target in updates.values() if isinstance(target, Node))
    groups: dict[Hashable, Group] = defaultdict(Group)
    woken: dict[Node, set[Group]] = defaultdict(set)

    def join(stage: float, alarms: Alarms) -> Group:
        lasting = [alarm for alarm in alarms or () if alarm not in watch.computed]
        group = groups[stage, None if alarms is None else frozenset(map(family.get, lasting or alarms))]
        group.bit, group.given = alarms is not None, {x for x in watch.popular if depth[x] < stage}
        for alarm in alarms or ():
            woken[alarm].add(group)
        return group

    depth: dict[Node, int] = {}
    for alarm, alarms in watch.computed.items():
        depth[alarm] = 1 + max((depth.get(other, 0) for other in alarms or ()), default=0)
    wakes: list[tuple[Group, Node, Node, bool]] = []  # the group, the alarm, its flag, and whether at once

    def lower_again(group: Group, flag: Node) -> None:
        """A flag that others read is up for no longer than it should be if its group runs once more."""
        woken[token := replace(flag)].add(group)
        wakes.append((group, token, flag, False))

    for alarm in sorted(depth, key=depth.__getitem__):
        wakes.append((group := join(depth[alarm], watch.computed[alarm]), alarm, alarm, True))
        if alarm in watch.popular:
            lower_again(group, alarm)
    for update, target in updates.items():
        value = update.args[0]
        if isinstance(target, Node):
            group = join(inf, watch.changers(target))
            wakes += [(group, target, value, False)] * (target in family)
        elif isinstance(target, Ram):
            group = join(inf, _together(watch.raised.get(write.args[2]) for write in target.writes))
        else:
            output = value.args[0] if value.op == "copy" else value
            group = join(inf, _together(map(watch.raised.get, strobes[output])))
            if output in strobes[output]:
                lower_again(group, value)
        group.updates.append(update)

    sleepers = [group for group in groups.values() if group.bit]
    for index, group in enumerate(sleepers):
        group.bit = 1 << index * _MOST_BITS // max(len(sleepers), _MOST_BITS)
    # The registers of a family all wake the same groups, so that they can be tested together.
    bits: dict[Hashable, int] = defaultdict(int)
    for alarm, wanted in woken.items():
        for group in wanted:
            bits[alarm if alarm in depth else family.get(alarm, alarm)] |= group.bit
    for group, alarm, flag, now in wakes:
        if alarm in woken:
            group.updates.append(
                Node("wake", (flag,), (bits[alarm if now else family.get(alarm, alarm)], now), 0, 0)
            )
    return [group for group in groups.values() if group.updates]
