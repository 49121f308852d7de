"""A constant matrix as a graph of two-input adders, with terms that several sums need computed once.

Each weight is written in canonical signed digits. The pair of digits whose sharing saves the most
adder bits then becomes a node of its own, again and again (Hartley's subexpression elimination).
What is left of each sum is added up narrowest first.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# Terms are shared among inputs that give no sum more digits than this, so that time is linear in the digits.
BLOCK_DIGITS = 96


class Term(NamedTuple):
    """`sign` × node × 2^`shift`. The inputs are the first nodes, and each adder is one more."""

    node: int
    shift: int
    sign: int


class Adder(NamedTuple):
    """`a` + `b`, from `low` to `high`. `a` is positive, and one of them is not shifted."""

    a: Term
    b: Term
    low: int
    high: int


@dataclass(frozen=True)
class AdderGraph:
    """`sums` has each row's result, or None where all its weights are 0."""

    adders: tuple[Adder, ...]
    sums: tuple[Term | None, ...]


def signed_digits(weight: int) -> Iterator[tuple[int, int]]:
    """The fewest (shift, sign) that add up to a weight."""
    shift = 0
    while weight:
        if weight & 1:
            sign = 1 if weight == 3 else -1 if weight == -3 else 2 - (weight & 3)
            weight -= sign
            yield shift, sign
        weight, shift = weight >> 1, shift + 1


def adder_graph(rows: Sequence[Mapping[int, int]], ranges: Sequence[tuple[int, int]]) -> AdderGraph:
    """Adders for sums that each map inputs to weights, given the range of every input."""
    nodes = _Nodes(ranges)
    left: list[list[Term]] = [[] for _ in rows]
    for block in _blocks(rows):
        for row, term in _Sharing(nodes, block).remaining():
            left[row].append(term)
    sums = tuple(nodes.total(terms) for terms in left)
    return AdderGraph(tuple(nodes.adders), sums)


def _blocks(rows: Sequence[Mapping[int, int]]) -> Iterator[list[tuple[int, Term]]]:
    """Every digit with its row, a few inputs at a time."""
    columns: dict[int, list[tuple[int, Term]]] = {}
    for row, weights in enumerate(rows):
        for node, weight in weights.items():
            columns.setdefault(node, []).extend((row, Term(node, *d)) for d in signed_digits(weight))
    block: list[tuple[int, Term]] = []
    digits: Counter[int] = Counter()
    for column in columns.values():
        if any(digits[row] >= BLOCK_DIGITS for row, _ in column):
            yield block
            block, digits = [], Counter()
        block += column
        digits.update(row for row, _ in column)
    yield block


class _Nodes:
    """The graph so far. Each node is known as a sum of inputs, so its range is exact even where terms cancel."""

    def __init__(self, ranges: Sequence[tuple[int, int]]) -> None:
        self.ranges = list(ranges)
        self.weights = [{node: 1} for node in range(len(ranges))]
        self.adders: list[Adder] = []
        self.spans = [high - low for low, high in ranges]

    def add(self, a: Term, b: Term) -> Term:
        shift = min(a.shift, b.shift)
        a, b = sorted((a, b), key=lambda term: -term.sign)
        sign = a.sign
        a, b = (Term(term.node, term.shift - shift, term.sign * sign) for term in (a, b))
        weights = {node: weight << a.shift for node, weight in self.weights[a.node].items()}
        for node, weight in self.weights[b.node].items():
            weights[node] = weights.get(node, 0) + (b.sign * weight << b.shift)
        low = sum(weight * self.ranges[node][weight < 0] for node, weight in weights.items())
        high = sum(weight * self.ranges[node][weight > 0] for node, weight in weights.items())
        self.weights.append(weights)
        self.spans.append(high - low)
        self.adders.append(Adder(a, b, low, high))
        return Term(len(self.spans) - 1, shift, sign)

    def total(self, terms: Sequence[Term]) -> Term | None:
        """A subtraction needs inverters, so those that are added and those that are not meet only once."""
        sides = [self._narrowest_first([t for t in terms if t.sign == sign]) for sign in (1, -1)]
        return self._narrowest_first([term for term in sides if term])

    def _narrowest_first(self, terms: Sequence[Term]) -> Term | None:
        heap = [(self.spans[term.node] << term.shift, term) for term in terms]
        heapq.heapify(heap)
        while len(heap) > 1:
            term = self.add(heapq.heappop(heap)[1], heapq.heappop(heap)[1])
            heapq.heappush(heap, (self.spans[term.node] << term.shift, term))
        return heap[0][1] if heap else None


# Two nodes, how far the second is shifted from the first, and the product of their signs.
Pair = tuple[int, int, int, int]


class _Sharing:
    """The greedy search. A pair's uses can only fall, so they are counted again only when it leads the queue."""

    def __init__(self, nodes: _Nodes, digits: Sequence[tuple[int, Term]]) -> None:
        self.nodes = nodes
        self.rows: dict[int, dict[tuple[int, int], int]] = {}  # the sign of each node and shift
        self.uses: dict[int, dict[tuple[int, int], int]] = {}  # by node, the sign in each row and shift
        self.queue: list[tuple[int, Pair]] = []
        self._insert(digits)

    def remaining(self) -> Iterator[tuple[int, Term]]:
        """Share all that pays, and give what each row then has left to add."""
        while self.queue:
            promised, pair = heapq.heappop(self.queue)
            places = self._places(pair)
            if len(places) > 1 and -promised == self._saving(pair, len(places)):
                self._share(pair, places)
            else:
                self._offer(pair, len(places))
        for row, terms in self.rows.items():
            yield from ((row, Term(*place, sign)) for place, sign in terms.items())

    def _insert(self, terms: Sequence[tuple[int, Term]]) -> None:
        pairs: Counter[Pair] = Counter()
        for row, (node, shift, sign) in terms:
            others = self.rows.setdefault(row, {})
            pairs.update(
                (other, node, shift - at, sign * theirs)
                if (other, at) < (node, shift)
                else (node, other, at - shift, sign * theirs)
                for (other, at), theirs in others.items()
            )
            others[node, shift] = self.uses.setdefault(node, {})[row, shift] = sign
        for pair, count in pairs.items():
            if count > 1:
                self._offer(pair, count)

    def _offer(self, pair: Pair, count: int) -> None:
        if count > 1 and (saving := self._saving(pair, count)) > 0:
            heapq.heappush(self.queue, (-saving, pair))

    def _saving(self, pair: Pair, count: int) -> int:
        """Each use saves about as many adder bits as the two terms overlap.

        A difference needs inverters, which cost less on an input, where all its users share them.
        """
        first, second, distance, product = pair
        widths = [self.nodes.spans[node].bit_length() for node in (first, second)]
        overlap = min(widths[0], widths[1] + distance) - max(0, distance)
        inverters = 0 if product > 0 else 2 if second < len(self.nodes.ranges) else 8
        return count * overlap - inverters

    def _places(self, pair: Pair) -> list[tuple[int, Term]]:
        """Where a pair occurs, as the row and its first term, with no digit used twice."""
        first, second, distance, product = pair
        found = []
        taken: set[tuple[int, int, int]] = set()
        for (row, shift), sign in self.uses[first].items():
            if self.uses[second].get((row, shift + distance)) == sign * product:
                both = {(row, first, shift), (row, second, shift + distance)}
                if not both & taken:
                    taken |= both
                    found.append((row, Term(first, shift, sign)))
        return found

    def _share(self, pair: Pair, places: Sequence[tuple[int, Term]]) -> None:
        first, second, distance, product = pair
        shared = self.nodes.add(Term(first, 0, 1), Term(second, distance, product))
        for row, (_, shift, _) in places:
            for node, at in (first, shift), (second, shift + distance):
                del self.rows[row][node, at], self.uses[node][row, at]
        self._insert(
            [(row, Term(shared.node, t.shift + shared.shift, t.sign * shared.sign)) for row, t in places]
        )
