"""Quicker ways to sums of products with constants.

A designer who knows that a number never reaches the top of its shape, as a probability of at most 1 does not, sizes
its products and their sums for less. The graph has a `wrap` for each. They all vanish under a *guess* at that
number's limit. The guess is checked in every cycle, and a run in which it fails is of no use.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

from hwsim.batchsim.graph import Graph, Node, batches, operands_first
from hwsim.batchsim.narrow import Rebuild, narrowed

Terms = dict[Node, int]  # the factor of each

MANY_PRODUCTS = 4  # fewer repay neither a guess nor a vector
_MOST_TERMS = 256
_ROWS_AT_ONCE = 4  # 64-bit sums in a vector of AVX2


def streamlined(graph: Graph, roots: Sequence[Node], scalar: bool) -> tuple[Graph, list[Node]]:
    """Another graph, with other registers. Its roots are as these, until one more, a flag, first goes up."""
    graph, roots = _guessed(graph, roots)
    rows, alike = _rows(graph, roots), defaultdict(list)
    for node, terms in rows.items():
        alike[frozenset(terms) if scalar and node.bits < 64 else node].append(node)
    blocks = batches(alike.values(), _ROWS_AT_ONCE)

    def summed(node: Node, new: Graph, made: Mapping[Node, Node]) -> Node:
        if node not in rows:
            return _tabulated(new, made[node]) if scalar else made[node]
        block = blocks[node]
        if len(block) == 1:
            return _narrowest_first(new, [new.mul(made[x], new.const(by)) for x, by in rows[node].items()])
        operands = rows[block[0]]
        matrix = tuple(tuple(rows[row][x] for row in block) for x in operands)
        return new.make(
            "dot", tuple(made[x] for x in operands), (matrix, block.index(node)), node.lo, node.hi
        )

    if not rows:
        return graph, roots
    rebuild = Rebuild(graph, {}, summed)
    return rebuild.new, rebuild.run(roots)


def _guessed(graph: Graph, roots: Sequence[Node]) -> tuple[Graph, list[Node]]:
    wrong, limits = [], _limits(graph, roots)

    def limited(node: Node, new: Graph, made: Mapping[Node, Node]) -> Node:
        if node not in limits:
            return made[node]
        x = made[node]
        if x.op == "wrap" and limits[node] <= x.hi and x.args[0].lo >= 0 and x.args[0].bits < 32:
            x = x.args[0]  # up to the limit, the wrap drops nothing
        held = new.extreme("min", x, new.const(limits[node]))
        wrong.append(new.bitwise("xor", held, x))
        return held

    if not limits:
        return graph, [*roots, graph.const(0)]
    rebuild = Rebuild(graph, {}, limited)
    roots = rebuild.run(roots)
    return narrowed(rebuild.new, [*roots, rebuild.new.nonzero(rebuild.new.reduce("or", wrong))])


def _terms(node: Node, known: Mapping[Node, Terms]) -> Terms:
    """A node as a sum of others, each times a positive constant."""
    if node.op == "mul" and node.args[1].lo == node.args[1].hi > 0:
        return {node.args[0]: node.args[1].lo}
    if node.op == "cat" and len(node.args) == 1:
        return {node.args[0]: 1 << node.param[0]}
    if node.op == "add" and sum(len(known[arg]) for arg in node.args) <= _MOST_TERMS:
        a, b = (known[arg] for arg in node.args)
        return a | {x: a.get(x, 0) + factor for x, factor in b.items()}
    return {node: 1}


def _live(graph: Graph, roots: Sequence[Node]) -> list[Node]:
    writes = (node for node in graph.nodes if node.op == "write")
    return operands_first([*roots, *graph.next.values(), *writes], set())


def _limits(graph: Graph, roots: Sequence[Node]) -> dict[Node, int]:
    """The limits that many wraps hint at. A number does need the top bit of its shape."""
    known: dict[Node, Terms] = {}
    hints = defaultdict(list)
    for node in _live(graph, roots):
        known[node] = _terms(node, known)
        if node.op == "wrap" and node.lo == 0 and max((terms := known[node.args[0]]).values()) > 1:
            limit = node.hi // sum(terms.values())
            if all(x.lo >= 0 and limit > x.hi // 2 for x in terms):
                known[node] = terms
                for x in terms:
                    hints[x].append(limit)
    found = {
        x: min(hints[x]) for x in hints if len(hints[x]) >= MANY_PRODUCTS and x.op not in ("const", "input")
    }
    # Numbers of one width are mostly of one kind, and a register then needs no check beside that of its source.
    least = {x.bits: found[x] for x in sorted(found, key=found.__getitem__, reverse=True)}
    return {x: least[x.bits] for x in found}


def _rows(graph: Graph, roots: Sequence[Node]) -> dict[Node, Terms]:
    """The whole sums that have many products."""
    known: dict[Node, Terms] = {}
    nodes = _live(graph, roots)
    for node in nodes:
        known[node] = _terms(node, known)
    whole = {*roots, *graph.next.values(), *(arg for node in nodes if node.op != "add" for arg in node.args)}
    return {
        node: known[node]
        for node in nodes
        if node in whole and sum(factor.bit_count() > 1 for factor in known[node].values()) >= MANY_PRODUCTS
    }


def _tabulated(graph: Graph, node: Node) -> Node:
    """A choice among constants by the bits of one number, as a table, which is a single load."""
    if node.op != "mux" or any(arm.op not in ("const", "lookup") for arm in node.args[1:]):
        return node
    flag, *arms = node.args
    index = flag.args[0] if flag.op in ("wrap", "drop") else flag
    index = index.args[0] if index.op == "drop" else index
    bit = next((bit for bit in range(min(index.bits, 4)) if graph.field(index, bit, 1, False) is flag), None)
    if bit is None or index.lo < 0 or index.bits > 4 or any(arm.args not in ((), (index,)) for arm in arms):
        return node
    tables = [arm.param if arm.args else [arm.lo] * (index.hi + 1) for arm in arms]
    return graph.lookup(index, [tables[~at >> bit & 1][at] for at in range(index.hi + 1)])


def _narrowest_first(graph: Graph, terms: Sequence[Node]) -> Node:
    """Their sum, with as much of it as possible in narrow lanes."""
    heap = sorted((term.hi - term.lo, order, term) for order, term in enumerate(terms))
    while len(heap) > 1:
        (_, order, a), (_, _, b) = heapq.heappop(heap), heapq.heappop(heap)
        total = graph.add(a, b)
        heapq.heappush(heap, (total.hi - total.lo, order, total))
    return heap[0][2]
