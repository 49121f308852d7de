"""Wires between placed symbols, by a maze router. Two nets meet only where they cross at a right angle."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from hwsim.report.schematics.placing import BEND, CROSSING
from hwsim.report.schematics.symbols import POSES, Pin, Placed, Point

MARGIN = 3
UNROUTED = 100.0


@dataclass
class Wiring:
    """`links` has, for each net, the neighbours of each point on its wires. `loose` pins get a label instead."""

    placed: Sequence[Placed]
    covered: set[Point]
    links: dict[str, dict[Point, set[Point]]] = field(default_factory=dict)
    loose: list[Pin] = field(default_factory=list)
    cost: float = 0.0


def wire(placed: Sequence[Placed], labelled: Collection[str]) -> Wiring:
    found = Wiring(placed, {point for each in placed for point in each.covered(labelled)})
    found.cost = 10 * UNROUTED * (sum(len(each.covered(labelled)) for each in placed) - len(found.covered))
    nets: dict[str, list[Pin]] = defaultdict(list)
    for pin in (pin for each in placed for pin in each.pins):
        (found.loose if pin.net in labelled else nets[pin.net]).append(pin)
    xs, ys = zip(*found.covered, strict=True)
    inside = range(min(xs) - MARGIN, max(xs) + MARGIN + 1), range(min(ys) - MARGIN, max(ys) + MARGIN + 1)
    # Who has each point, and along which axis another net may cross it.
    taken: dict[Point, tuple[str, int | None]] = {
        p.exit: (p.net, None) for pins in nets.values() for p in pins
    }

    def span(net: str) -> int:
        return max(_distance(a.at, b.at) for a in nets[net] for b in nets[net])

    for net in sorted(nets, key=span):
        links = found.links[net] = defaultdict(set)
        first, *waiting = nets[net]
        _join(links, [first.at, first.exit])
        while waiting:
            tree = links.keys() - found.covered or {first.exit}
            pin = min(waiting, key=lambda pin: min(_distance(pin.exit, point) for point in tree))
            waiting.remove(pin)
            cost, path = _search(pin, tree, found.covered, taken, inside)
            found.cost += cost
            _join(links, [pin.at, *path])
            if not path:
                found.loose += [pin, first]
        for (x, y), neighbours in links.items():
            axis = {frozenset({(x, y - 1), (x, y + 1)}): 0, frozenset({(x - 1, y), (x + 1, y)}): 1}
            alone = taken.get((x, y), (net,))[0] == net
            taken[x, y] = (net, axis.get(frozenset(neighbours))) if alone else ("", None)
    return found


def _distance(a: Point, b: Point) -> int:
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def _join(links: dict[Point, set[Point]], path: Sequence[Point]) -> None:
    for a, b in pairwise(path):
        links[a].add(b)
        links[b].add(a)


def _search(
    pin: Pin,
    tree: Collection[Point],
    covered: Collection[Point],
    taken: dict[Point, tuple[str, int | None]],
    inside: tuple[range, range],
) -> tuple[float, list[Point]]:
    """The cheapest way from a pin to its net's wires."""
    queue, seen = [(0.0, [pin.exit], pin.toward)], set()
    while queue:
        cost, path, heading = heapq.heappop(queue)
        if (here := path[-1], heading) in seen:
            continue
        seen.add((here, heading))
        crossing = taken.get(here, (pin.net,))[0] != pin.net
        if here in tree and not crossing:
            return cost, path
        for step in (heading,) if crossing else POSES:
            there = here[0] + step[0], here[1] + step[1]
            owner, axis = taken.get(there, (pin.net, None))
            if there in covered or there[0] not in inside[0] or there[1] not in inside[1]:
                continue
            if owner == pin.net or (axis is not None and step[axis]):
                price = 1 + BEND * (step != heading) + CROSSING * (owner != pin.net)
                heapq.heappush(queue, (cost + price, [*path, there], step))
    return UNROUTED, []
