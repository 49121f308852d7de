"""Passes that make a netlist smaller, for one that a program wired. Its outputs keep their values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hwsim.netlist.graph import Netlist
from hwsim.netlist.passes import prune
from hwsim.netlist.units import Activation, Delay, Grouped, Normalize, Parameter, Product, Sum, Unit
from hwsim.netlist.wire import Ints, Kind, Wire, frozen


def tidy(net: Netlist) -> Netlist:
    """Drop each element that no output needs, then merge each Sum that only rescales another into it."""
    return _merged(_trimmed(prune(net)))


def _moved(wire: Wire, places: Mapping[str, tuple[str, Ints]]) -> Wire:
    """For some signals, `places` gives the signal and the elements that now hold their values."""
    if not any(source in places for source in wire.sources):
        return wire
    element = wire.element.copy()
    for number, source in enumerate(wire.sources):
        if source in places:
            own = wire.which == number
            element[own] = places[source][1][element[own]]
    sources = tuple(places[source][0] if source in places else source for source in wire.sources)
    return replace(wire, sources=sources, element=frozen(element, np.int64))


def _rebuilt(net: Netlist, units: list[Unit], places: Mapping[str, tuple[str, Ints]]) -> Netlist:
    outputs = {name: _moved(wire, places) for name, wire in net.outputs.items()}
    return replace(
        net, units=tuple(u.rewired(lambda wire: _moved(wire, places)) for u in units), outputs=outputs
    )


def _parts(unit: Unit, size: int, of_terms: bool) -> Ints:
    """For each element of one of a unit's wires or signals, the part of the unit that it belongs to.

    A part is a group or an element, and can go alone. Other kinds of unit are all one part.
    """
    if isinstance(unit, Grouped) and of_terms:
        return unit.group_of
    return np.arange(size) * isinstance(unit, Grouped | Activation | Product | Delay)


def _trimmed(net: Netlist) -> Netlist:
    owners = {
        signal.name: _parts(unit, signal.size, isinstance(unit, Normalize) and signal.name == unit.name)
        for unit in net.units
        for signal in unit.signals
    }
    needed = {unit: np.zeros(owners[unit.name].max() + 1, bool) for unit in net.units}

    def need(wire: Wire, chosen: np.ndarray) -> None:
        for number, source in enumerate(wire.sources):
            needed[net.drivers[source]][owners[source][wire.element[chosen & (wire.which == number)]]] = True

    for wire in net.outputs.values():
        need(wire, np.ones(len(wire), bool))
    for port in net.inputs:
        needed[port][:] = True
    for stage in reversed(net.stages):
        count = -1
        while count < (count := sum(int(needed[unit].sum()) for unit in stage.units)):
            for unit in reversed(stage.units):
                for wire in unit.wires.values():
                    need(wire, needed[unit][_parts(unit, len(wire), True)])
    places = {
        name: (name, np.cumsum(needed[unit][owners[name]]) - 1)
        for name, unit in net.drivers.items()
        if not needed[unit].all()
    }
    return _rebuilt(net, [_only(unit, kept) for unit, kept in needed.items() if kept.any()], places)


def _only(unit: Unit, kept: np.ndarray) -> Unit:
    """The unit with only these parts."""
    if kept.all():
        return unit
    terms = kept[unit.group_of] if isinstance(unit, Grouped) else kept
    changes: dict[str, object] = {name: wire[terms] for name, wire in unit.wires.items()}
    if isinstance(unit, Grouped):
        changes["groups"] = frozen(unit.groups[kept], np.int64)
    if isinstance(unit, Sum):
        changes |= {"weights": unit.weights.only(terms), "bias": unit.bias.only(kept)}
    if isinstance(unit, Delay):
        changes["initial"] = unit.initial.only(kept)
    return replace(unit, **changes)  # type: ignore[arg-type]


def _merged(net: Netlist) -> Netlist:
    wires = [*net.outputs.values(), *(wire for unit in net.units for wire in unit.wires.values())]
    readers = Counter(source for wire in wires for source in wire.sources)
    units = {unit.name: unit for unit in net.units}
    places: dict[str, tuple[str, Ints]] = {}
    for outer in net.units:
        if isinstance(outer, Sum) and len(outer.x.sources) == 1 and readers[outer.x.sources[0]] == 1:
            x = _moved(outer.x, places)
            inner = units[x.sources[0]]
            if isinstance(inner, Sum) and _only_rescales(outer, inner):
                units[inner.name], places[outer.name] = _rescaled(inner, outer, x), (inner.name, x.element)
                del units[outer.name]
    return _rebuilt(net, list(units.values()), places)


def _only_rescales(outer: Sum, inner: Sum) -> bool:
    """After trimming, all of `inner` is read, so equal sizes mean that each element is read once."""
    one_each = (outer.groups == 1).all() and len(outer.groups) == len(inner.groups)
    plain = inner.kind is inner.x.kind is Kind.REAL and not (inner.limit or inner.resolution)
    return bool(one_each and plain and outer.x.period == inner.x.period)


def _rescaled(inner: Sum, outer: Sum, x: Wire) -> Sum:
    order = np.argsort(x.element)
    factors, offsets = outer.weights.values[order], outer.bias.values[order]
    weights, learned = inner.weights, inner.weights.learned or outer.weights.learned
    distinct, which = np.unique(factors, return_inverse=True)
    pairs, places = np.unique(weights.uses * len(distinct) + which[inner.group_of], return_inverse=True)
    kernel = weights.stored[pairs // len(distinct)] * distinct[pairs % len(distinct)]
    bias = Parameter(frozen(inner.bias.values * factors + offsets), inner.bias.learned or outer.bias.learned)
    shared = Parameter.shared(kernel, places, learned)
    return replace(outer, name=inner.name, x=inner.x, groups=inner.groups, weights=shared, bias=bias)
