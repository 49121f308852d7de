"""Lippmann's two ways of picking a maximum with threshold-logic nodes, as transformations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.batch import frame_numbers
from hwsim.netlist.builder import Builder
from hwsim.netlist.graph import Netlist
from hwsim.netlist.passes import prune
from hwsim.netlist.units import Max
from hwsim.netlist.wire import Ints, Kind, Wire, join

FLOOR_NATS = 4096.0
MAX_DEPTH = 4096


def expand_max(net: Netlist, floor_nats: float = FLOOR_NATS) -> Netlist:
    """Figure 7: each Max as a tree of max(a, b) = a + ramp(b − a). Signals and outputs keep their names.

    A node cannot hold −∞, so a maximum of logs is never below −`floor_nats`. A Max over running totals,
    which have no floor, stays. So does Normalize, which keeps the scores above the floor.
    """
    b = Builder(net.name)
    for unit in net.units:
        if isinstance(unit, Max) and unit.x.kind is not Kind.TOTAL and unit.groups.max() > 1:
            _tournament(b, unit.name, unit.x, unit.groups, floor_nats, unit.name)
        else:
            b.place(unit)
    return prune(replace(net, units=tuple(b.units)))


def lateral_inhibition(net: Netlist, depth: int | None = None, floor_nats: float = FLOOR_NATS) -> Netlist:
    """Section 4: the decision is picked by nodes that inhibit each other, unrolled into `depth` layers.

    In each layer, each of the M nodes loses 1/M of the others' sum. The best never dies, but a close
    rival needs many layers to; the default is 4 M. The new output `active` marks the nodes that are
    left, and the decision is the lowest of them. So it is sure to be the best only where one is left.
    """
    picker = net.picker(net.decision.output) if net.decision else None
    if picker is None or picker.x.kind is Kind.TOTAL:
        raise InputError(f"{net.name} has no decision among bounded scores for lateral inhibition to pick")
    x, name, count = picker.x, picker.name, len(picker.x)
    depth = min(4 * count, MAX_DEPTH) if depth is None else depth
    if isinstance(depth, bool) or not isinstance(depth, int | np.integer) or not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"depth is {depth!r}; it must be a whole number from 1 to {MAX_DEPTH}")
    if count == 1:
        return prune(net)
    b = Builder(net.name)
    b.units = [unit for unit in net.units if unit is not picker]
    nodes = _lift(b, name, x, floor_nats) if x.kind is Kind.LOG else x
    nodes = b.add(f"{name}_level", nodes, kind=Kind.REAL)
    for layer in range(depth + 1):
        # Layer 0 takes off the mean, so that the race does not depend on the scores' common level.
        total = b.sum_groups(f"{name}_sum{layer}", nodes).tile(count)
        drive = b.add(f"{name}_drive{layer}", nodes, total, signs=(1 + bool(layer) / count, -1 / count))
        nodes = b.activation(f"{name}_node{layer}", drive, "ramp")
    active = b.activation(f"{name}_active", nodes, "step")
    ones = b.lookup(f"{name}_one", active, np.repeat([[0.0], [1.0]], count, axis=1), Kind.REAL, learned=False)
    b.select(name, _tournament(b, f"{name}_first", ones, picker.groups, floor_nats, name), x)
    return prune(replace(net, units=tuple(b.units), outputs={**net.outputs, "active": active}))


def _lift(b: Builder, name: str, x: Wire, floor_nats: float) -> Wire:
    """Each log's height above the floor, or 0."""
    return b.activation(f"{name}_height", b.add(f"{name}_lift", x, bias=floor_nats, learned=False), "ramp")


def _tournament(b: Builder, name: str, x: Wire, groups: Ints, floor_nats: float, owner: str) -> Wire:
    """Place each group's maximum as `name`, and its place as `owner.index`, which is also returned."""
    rounds, index = int(groups.max() - 1).bit_length(), None
    for k in range(1, rounds + 1):
        place = frame_numbers(groups)
        left = np.flatnonzero(place % 2 == 0)
        paired = place[left] + 1 < np.repeat(groups, groups)[left]
        right, match = left + paired, np.maximum(np.cumsum(paired) - 1, 0)  # one with no rival meets itself
        label, index_label = (name, f"{owner}.index") if k == rounds else (f"{name}_max{k}", f"{name}_at{k}")

        # ramp(b − a) copes with a b of −∞, so only each a of the first round needs the floor.
        lifted = floor_nats if k == 1 and x.kind is Kind.LOG else 0.0
        a = _lift(b, name, x[left], lifted) if lifted else x[left]
        kind = Kind.REAL if x.kind is Kind.PROB else x.kind
        rivals = x[right[paired]], a[paired]
        gap = b.add(f"{name}_gap{k}", *rivals, signs=(1, -1), bias=lifted, kind=kind, learned=False)
        beaten = b.activation(f"{name}_step{k}", gap, "step")[match]
        if index is None:
            index = b.lookup(index_label, beaten, [place[left], place[right]], Kind.INDEX, learned=False)
        else:
            index = b.select(index_label, beaten, join([index[left], index[right]]))
        if x.kind is Kind.PROB:  # a probability cannot be the sum of signed values, so the step selects it
            x = b.select(label, beaten, join([a, x[right]]))
        else:
            both = join([a, b.activation(f"{name}_ramp{k}", gap, "ramp")])
            order = np.argsort(np.concatenate([np.arange(len(a)), np.flatnonzero(paired)]), kind="stable")
            x = b.sum_groups(label, both[order], 1 + paired, bias=0.0 - lifted, learned=False)
        groups = (groups + 1) // 2
    assert index is not None
    return index
