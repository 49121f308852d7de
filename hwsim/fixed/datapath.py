"""A lowered netlist with every number decided: all that the integer model and the RTL share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hwsim.errors import InputError
from hwsim.fixed.formats import IMPOSSIBLE, MOST_BITS, Format
from hwsim.fixed.lower import Band, Lowered, Relative
from hwsim.fixed.ranges import index_ranges, reach
from hwsim.fixed.recipes import Recipe, recipe
from hwsim.models.rules import about
from hwsim.netlist import Batch, Delay, Input, Kind, Max, Netlist, Parameter, Sum, Unit, Wire, prune
from hwsim.netlist.batch import Array, cut_for
from hwsim.netlist.graph import Stage
from hwsim.netlist.ranges import Range, read
from hwsim.netlist.wire import Ints


@dataclass(frozen=True, eq=False)
class Datapath:
    """`formats` has every signal and parameter, `constants` every parameter's codes.

    If `reloadable`, nothing but `constants` depends on the values of the learned parameters. What it has
    in common with a datapath that it is `like`, of the same units and parameters, is not worked out again.
    """

    net: Netlist
    owners: Mapping[str, str]
    evidence: tuple[str, ...]
    formats: Mapping[str, Format]
    constants: Mapping[str, Ints]
    reloadable: bool = False
    like: Datapath | None = field(default=None, repr=False, compare=False)

    def operand(self, wire: Wire) -> Format:
        return operand(wire, self.formats)

    def stored(self, parameter: Parameter) -> bool:
        """Whether a parameter sits in writable memory, so that its values cannot be built in."""
        return self.reloadable and parameter.learned and parameter.stored.size > 0

    def limited(self, unit: Unit) -> bool:
        """Whether a Sum's format reaches its `limit`, beyond which a real stops and a score is −∞."""
        form = self.formats[unit.name]
        if not (isinstance(unit, Sum) and unit.limit):
            return False
        return form.bottom * form.step <= -unit.limit and (form.infinite or unit.kind is Kind.REAL)

    def formats_of(self, stage: Stage) -> tuple[Format, ...]:
        """Those of a stage's signals and parameters, and of all that it reads."""
        return tuple(self.formats[name] for name in stage.names)

    def _shares(self, stage: Stage) -> Datapath | None:
        """The datapath that this one is `like`, if a stage has the same formats in both."""
        return self.like if self.like and self.like.formats_of(stage) == self.formats_of(stage) else None

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        found = {}
        for stage in self.net.stages:
            like = self._shares(stage)
            for unit in stage.units:
                found[unit.name] = like.recipes[unit.name] if like else self._recipe(unit)
        return found

    def _recipe(self, unit: Unit) -> Recipe:
        operands = [self.operand(wire) for wire in unit.wires.values()]
        return recipe(
            unit, operands, [self.formats[name] for name in unit.parameters], self.formats[unit.name]
        )

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The signals that hardware has: all but the indices that nothing reads."""
        wires = [*self.net.outputs.values(), *(w for unit in self.net.units for w in unit.wires.values())]
        wanted = {name for wire in wires for name in wire.sources}
        return tuple(name for name, unit in self.net.drivers.items() if name == unit.name or name in wanted)

    @cached_property
    def bounds(self) -> tuple[dict[str, Range], dict[str, Range]]:
        """Proven ranges, in real numbers: of each signal and parameter, and of each signal before it saturates.

        Every signal starts at the whole range of its format, and each pass can only narrow that.
        """
        held: dict[str, Range] = {}
        wanted: dict[str, Range] = {}

        def narrow(units: Sequence[Unit]) -> None:
            for unit in units:
                form = self.formats[unit.name]
                wanted[unit.name] = found = self._unsaturated(unit, held)
                if not form.infinite:
                    found = Range(
                        np.where(found.dead, -np.inf, found.low), found.high, np.zeros_like(found.dead)
                    )
                elif self.limited(unit):
                    found = replace(found, dead=found.dead | (found.low < form.low * form.step))
                held[unit.name] = found.clipped(form.low * form.step, form.high * form.step)
                held.update(index_ranges(unit))

        for stage in self.net.stages:
            if (like := self._shares(stage)) and all(
                held[name] is like.bounds[0][name] for name in stage.names if name in held
            ):
                held |= {name: like.bounds[0][name] for name in stage.names}
                wanted |= {unit.name: like.bounds[1][unit.name] for unit in stage.units}
                continue
            for unit in stage.units:
                held |= {signal.name: self._whole_range(signal.name, signal.size) for signal in unit.signals}
                held |= {name: self._constant_range(name) for name in unit.parameters}
            delays = [unit for unit in stage.units if isinstance(unit, Delay) and stage.loop]
            # −∞ goes the other way: from the initial values, it spreads round a loop as far as it can.
            dead = {delay: held[f"{delay.name}.initial"].dead for delay in delays}
            while True:
                held |= {delay.name: replace(held[delay.name], dead=dead[delay]) for delay in delays}
                narrow([unit for unit in stage.units if unit not in dead])
                spread = {d: (dead[d] | read(d.x, held).dead) & self.formats[d.name].infinite for d in delays}
                if all(np.array_equal(spread[delay], dead[delay]) for delay in delays):
                    break
                dead = spread
            narrow(stage.units * 2 * stage.loop)
            if self.like:  # a change that moves no range goes no further
                before = self.like.bounds[0]
                held |= {name: before[name] for name in stage.names if held[name].equals(before[name])}
        return held, wanted

    def _constant_range(self, name: str) -> Range:
        if self.stored(self.net.parameters[name]):
            return self._whole_range(name, self.constants[name].shape)
        return Range.of(self.formats[name].decode(self.constants[name]))

    def _whole_range(self, name: str, shape: int | tuple[int, ...]) -> Range:
        form = self.formats[name]
        return Range.between(form.low * form.step, form.high * form.step, shape, form.infinite)

    def _unsaturated(self, unit: Unit, held: Mapping[str, Range]) -> Range:
        form, how = self.formats[unit.name], self.recipes[unit.name]
        if isinstance(unit, Input):  # a port can be driven with any code
            top = (1 << (form.bits - form.signed)) - 1
            return Range.between(form.low * form.step, top * form.step, len(unit.low), form.infinite)
        found = reach(unit, held).clipped(-(2.0**200), 2.0**200)
        size = found.size
        if isinstance(unit, Sum):
            terms = read(unit.x, held).size * held[f"{unit.name}.weights"].size
            size = np.bincount(unit.group_of, terms, len(size)) + held[f"{unit.name}.bias"].size
        needed = np.log2(size.max() + form.step) + max(how.fraction, form.fraction)
        if how.curve:  # its result is bounded by its tables, and errs by less than this
            slack = 4 * form.step + 2.0**-10 * (1 + size) + 2.0**-how.fraction * 4
        elif needed >= MOST_BITS:
            fault = f"its arithmetic needs {needed + 1:.0f} bits, and the limit is {MOST_BITS}"
            raise InputError(f"unit {self.owners[unit.name]!r}: {fault}; narrow its inputs or its weights")
        else:  # float64 has done the sum exactly, unless it is very wide
            slack = size * 2.0**-44 * (needed > 51)
        low = np.floor((found.low - slack) / form.step) * form.step
        if unit.signals[0].kind in (Kind.PROB, Kind.INDEX):
            low = np.maximum(low, 0.0)
        return Range(low, np.ceil((found.high + slack) / form.step) * form.step, found.dead)

    def saturation(self, name: str) -> str:
        """What is proven of a unit: it saturates `never`, only at the `floor` or its `limit`, or `can overflow`."""
        wanted, form = self.bounds[1][name], self.formats[name]
        below = wanted.low.min() < form.low * form.step or (wanted.dead.any() and not form.infinite)
        above, kind = wanted.high.max() > form.high * form.step, self.net.signals[name].kind
        if above or (below and kind is not Kind.LOG):
            return "limit" if kind is Kind.REAL and self.limited(self.net.drivers[name]) else "can overflow"
        return "floor" if below else "never"

    def code_range(self, name: str, elements: slice | Ints, saturated: bool = True) -> tuple[int, int]:
        """The proven range of some of a signal's codes, after it saturates or before."""
        found, form = self.bounds[not saturated][name], self.formats[name]
        low, high = int(found.low[elements].min() / form.step), int(found.high[elements].max() / form.step)
        # A format's own limits may be too wide for float64 to hold exactly.
        return (max(low, form.low), min(high, form.high)) if saturated else (low, high)

    def operand_ranges(self, wire: Wire) -> list[tuple[int, int, bool]]:
        """For each element of a wire, the range of its codes in the wire's format, and whether it can be −∞."""
        fraction, spans = self.operand(wire).fraction, []
        for name, element in wire.taps():
            low, high = self.code_range(name, slice(element, element + 1))
            shift = fraction - self.formats[name].fraction
            spans.append((low << shift, high << shift, bool(self.bounds[0][name].dead[element])))
        return spans

    def bias(self, unit: Sum) -> tuple[Ints, int]:
        """A Sum's bias codes, and the left shift that lines them up with its terms."""
        name = f"{unit.name}.bias"
        return self.constants[name], self.recipes[unit.name].fraction - self.formats[name].fraction

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        """The data in pieces, each small enough to keep every signal in memory.

        Fresh memory is slow, so a piece is large only to hold sequences enough for the SIMD lanes.
        """
        per_step = sum(signal.size / signal.period for signal in self.net.signals.values())
        steps = 64 * batch.lengths.mean() if len(batch.lengths) > 1 else 0
        return batch.pieces(int(np.clip(steps, 2**21 / per_step, 2**23 / per_step)), cut_for(self.net))

    def encode(self, batch: Batch) -> dict[str, Ints]:
        """The codes that the host sends for each input."""
        return {
            unit.name: batch.inputs[unit.name]
            if unit.kind is Kind.INDEX
            else self.formats[unit.name].encode(batch.inputs[unit.name])
            for unit in self.net.inputs
            if unit.name in batch.inputs
        }

    def clipped(self, batch: Batch) -> dict[str, Array]:
        """For each input that is not an index, how many values in each step the host had to saturate."""
        counts = {}
        for unit in self.net.inputs:
            if unit.kind is not Kind.INDEX and unit.name in batch.inputs:
                form = self.formats[unit.name]
                steps = form.rounded(batch.inputs[unit.name])
                counts[unit.name] = ((steps > form.high) | (steps < form.low) & (unit.kind is Kind.REAL)).sum(
                    axis=1
                )
        return counts

    def decode(self, name: str, codes: Ints) -> Array:
        """A signal's codes on float's scale."""
        return codes if self.net.signals[name].kind is Kind.INDEX else self.formats[name].decode(codes)

    def pruned(self, outputs: Sequence[str] | None) -> Datapath:
        """The part that these outputs need, with every number unchanged."""
        net = prune(self.net, outputs)
        evidence = tuple(name for name in self.evidence if name in net.signals)
        return replace(self, net=net, evidence=evidence, like=self if "bounds" in vars(self) else None)


def operand(wire: Wire, formats: Mapping[str, Format]) -> Format:
    """The one format in which a unit sees all elements of a wire."""
    try:
        return Format.common(formats[name] for name in wire.sources)
    except InputError as error:
        held = " and ".join(f"{name!r} ({formats[name]})" for name in wire.sources)
        raise InputError(
            f"{held} are read as one wire, and are too unlike in scale for that: {error}"
        ) from None


def quantise(
    lowered: Lowered, chosen: Mapping[str, Format], reloadable: bool = False, like: Datapath | None = None
) -> Datapath:
    """The datapath with these formats. A few follow from others, whatever was chosen for them.

    It is quicker for being `like` one that differs in only a few.
    """
    net, formats = lowered.net, dict(chosen)
    like = like if like and like.net is net else None
    bands = [unit for unit in net.units if isinstance(unit, Band)]
    for band in bands:
        formats[band.name] = replace(formats[band.name], rounding="floor")
    for name in lowered.evidence:
        unit = net.drivers[name]
        assert isinstance(unit, Sum | Max)
        x = operand(unit.x, formats)
        with about(f"unit {lowered.owners[name]!r}, to add up {unit.groups.max()} values of {x}"):
            formats[name] = (
                x if isinstance(unit, Max) else Format.holding(0, x.high * int(unit.groups.max()), x.fraction)
            )
    for unit in net.units:
        if isinstance(unit, Delay):  # the first frame is just another value of the signal
            formats[f"{unit.name}.initial"] = replace(formats[unit.name], rounding="nearest")
        elif isinstance(unit, Sum) and len(unit.x):
            weights, bias = unit.parameters
            if isinstance(unit, Relative | Band) or unit.name in lowered.evidence:
                fraction = formats[unit.name].fraction if unit in bands else 0
                code = round(math.ldexp(unit.bias.values[0], fraction))
                with about(repr(bias)):
                    formats |= {weights: Format(2, signed=True), bias: Format.holding(code, code, fraction)}
            # A bias has no more precision than the terms beside it.
            extra = (
                formats[bias].fraction
                - max(formats[s].fraction for s in unit.x.sources)
                - formats[weights].fraction
            )
            if extra > 0:
                form = formats[bias]
                formats[bias] = replace(
                    form, bits=max(2, form.bits - extra + 1), fraction=form.fraction - extra
                )
    same = (
        {name: codes for name, codes in like.constants.items() if like.formats[name] == formats[name]}
        if like
        else {}
    )
    constants = encode_parameters(net, formats, same)
    datapath = Datapath(net, lowered.owners, lowered.evidence, formats, constants, reloadable, like)
    wanted = datapath.bounds[1]  # refuses arithmetic that is too wide
    vars(datapath).update(recipes=datapath.recipes, like=None)  # or each would keep all before it in memory
    for band in bands:
        form = formats[band.name]
        fits = wanted[band.name].high.max() <= form.high * form.step
        if reloadable and not fits:  # stored weights may be any in their formats, so scores can be higher
            return quantise(lowered, {**chosen, band.name: replace(form, bits=form.bits + 1)}, reloadable)
        band.require(fits, f"{form} is too narrow for the scores")
        band.require(form.fraction <= datapath.operand(band.x).fraction, f"{form} is finer than the scores")
    return datapath


def encode_parameters(
    net: Netlist, formats: Mapping[str, Format], known: Mapping[str, Ints] | None = None
) -> dict[str, Ints]:
    """Each parameter's codes, unless they are `known`. A probability never rounds to 0: impossible is not small."""
    constants = dict(known or {})
    for unit in net.units:
        for name, parameter in unit.parameters.items():
            if name in constants:
                continue
            codes = formats[name].encode(parameter.values)
            if unit.signals[0].kind is Kind.PROB:
                codes = np.where((parameter.values > 0) & (codes != IMPOSSIBLE), np.maximum(codes, 1), codes)
            constants[name] = codes
    return constants
