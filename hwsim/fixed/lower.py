"""Lowering: the units that digital hardware does not build whole, as ones that it does.

Afterwards there is no Normalize, Total or Filter, and a LogSum's groups are pairs. Every signal keeps
its name, and a new one is named `unit/role`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import assert_never, cast

import numpy as np

from hwsim.fixed.formats import Format
from hwsim.netlist import (
    Activation,
    Builder,
    Delay,
    Filter,
    Input,
    Kind,
    LogSum,
    Lookup,
    Max,
    Netlist,
    Normalize,
    Parameter,
    Product,
    Signal,
    Sum,
    Total,
    Unit,
    Wire,
)
from hwsim.netlist.filters import place_expanded
from hwsim.netlist.ranges import AnyUnit
from hwsim.netlist.wire import frozen, interleave


@dataclass(frozen=True, eq=False)
class Ratio(Unit):
    """Each element of `x` over its group's sum, in `whole`; 0 where that is 0."""

    x: Wire
    whole: Wire

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return (Signal(self.name, len(self.x), Kind.PROB, self.x.period),)

    def check(self) -> None:
        self.takes(self.x, Kind.PROB)


@dataclass(frozen=True, eq=False)
class Relative(Sum):
    """Each score less its group's scale, and so never above `ceiling`."""

    ceiling: float = 0.0


class Band(Sum):
    """Each score's top few bits, less a constant: all that a coarse normaliser compares."""


# The kinds of unit that lowering leaves. Add one, and the type check shows each place that lacks its case.
Elementwise = Product | Ratio | Activation
Stateless = Input | Lookup | Sum | Max | LogSum | Elementwise


def lowered(unit: Unit) -> Stateless | Delay:
    assert isinstance(unit, Stateless | Delay), f"{unit} was not lowered"
    return unit


@dataclass(frozen=True)
class Lowered:
    """`owners` gives the user's unit behind each unit of `net`.

    `evidence` names each Normalize's sums or maxima. They follow their input's format exactly, and
    when all elements of one are 0 or −∞ the frame is impossible.
    """

    net: Netlist
    owners: Mapping[str, str]
    evidence: tuple[str, ...]


def band_name(unit: Unit) -> str | None:
    """If a unit may be normalised coarsely, the signal whose format asks for that."""
    return (
        f"{unit.name}/band" if isinstance(unit, Normalize) and unit.free and unit.x.kind is Kind.LOG else None
    )


def lower(net: Netlist, pinned: Mapping[str, Format] | None = None) -> Lowered:
    """A free Normalize of scores is exact, unless `pinned` has a format for its band.

    It then subtracts a whole number of that format's steps, which brings the best score into the top
    step of its own format. That needs no full comparators, and changes only each score's top bits.
    """
    pinned = pinned or {}
    b = Builder(net.name)
    owners: dict[str, str] = {}
    evidence = []
    part = net.part_name

    for unit in net.units:
        first = len(b.units)
        match unit := cast(AnyUnit, unit):
            case Normalize() if unit.x.kind is Kind.PROB:
                whole = b.sum_groups(part(unit, "sum"), unit.x, unit.groups)
                b.place(Ratio(unit.name, unit.x, whole[unit.group_of]))
                b.activation(unit.signals[1].name, whole, "log")
                evidence.append(whole.sources[0])
            case Normalize():
                compared, ceiling, size = unit.x, 0.0, len(unit.x)
                if (band := band_name(unit)) and band in pinned:
                    unit.require(unit.name in pinned, f"a format for {band!r} needs one for the unit itself")
                    top = (pinned[unit.name].high + 1) * pinned[unit.name].step
                    unit.require(pinned[band].step < 2 * top, f"a step of {band!r} spans its whole format")
                    constants = _fixed([1] * size), _fixed([pinned[band].step - top] * size)
                    compared = b.place(Band(band, unit.x, frozen([1] * size, np.int64), *constants, Kind.LOG))
                    ceiling = top - pinned[unit.name].step
                best = b.place(Max(unit.signals[1].name, compared, unit.groups))
                pairs = interleave([unit.x, best[unit.group_of]]), frozen([2] * size, np.int64)
                b.place(
                    Relative(unit.name, *pairs, _fixed([1, -1] * size), _fixed([0] * size), Kind.LOG, ceiling)
                )
                evidence.append(best.sources[0])
            case LogSum():
                x, groups, level = unit.x, unit.groups, 1
                while groups.max() > 2:
                    sizes = [size for n in groups.tolist() for size in [2] * (n // 2) + [1] * (n % 2)]
                    x = b.place(LogSum(part(unit, f"level{level}"), x, frozen(sizes, np.int64), unit.fine))
                    groups, level = -(-groups // 2), level + 1
                b.place(LogSum(unit.name, x, frozen(groups, np.int64), unit.fine))
            case Filter():
                place_expanded(b, unit, partial(part, unit))
            case Total():
                earlier = b.delay(part(unit, "earlier"), unit.signals[0].wire)
                b.add(unit.name, earlier, unit.x)
            case Input() | Lookup() | Sum() | Product() | Max() | Activation() | Delay():
                b.place(unit)
            case _:
                assert_never(unit)
        owners |= {made.name: unit.name for made in b.units[first:]}
    return Lowered(b.build(net.outputs, net.decision, net.traceback), owners, tuple(evidence))


def _fixed(values: Sequence[float]) -> Parameter:
    return Parameter(frozen(values), learned=False)
