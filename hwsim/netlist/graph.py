"""The netlist: an immutable, validated graph of units, with named outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.units import Delay, Filter, Input, Max, Parameter, Total, Unit
from hwsim.netlist.wire import Ints, Kind, Signal, Wire


@dataclass(frozen=True)
class Decision:
    """The output that is the network's answer.

    A word recogniser decides `at_end` of each sequence, other networks at every frame. With `ahead`
    above 0, the answer is a guess at the symbol that many frames on. `exported` names further outputs
    that a design carries by default. A detector answers only in the rows where its output `when` is 1,
    and its hardware emits no other.
    """

    output: str
    labels: tuple[str, ...] = ()
    at_end: bool = False
    ahead: int = 0
    exported: tuple[str, ...] = ()
    when: str | None = None


@dataclass(frozen=True, eq=False)
class Traceback:
    """An output that the host traces back through two others, which the hardware emits.

    In a sequence's last row, the output `last` is the state where the path ends. If the path is in
    state j at frame t + 1, it was in `sources[j, pointers[t, j]]` at frame t. State j is reported as
    `labels[j]`.
    """

    output: str
    pointers: str
    last: str
    sources: Ints
    labels: Ints


@dataclass(frozen=True)
class Stage:
    """A loop, or one unit that is in no loop. A loop's units are in the order that one frame needs."""

    units: tuple[Unit, ...]
    loop: bool

    @property
    def period(self) -> int:
        return self.units[0].signals[0].period

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of its signals and parameters, and of the signals that it reads."""
        read = [name for unit in self.units for wire in unit.wires.values() for name in wire.sources]
        own = [name for unit in self.units for name in (*(s.name for s in unit.signals), *unit.parameters)]
        return tuple(dict.fromkeys([*own, *read]))


@dataclass(frozen=True, eq=False)
class Netlist:
    """Make one with `Builder`. `units` is kept in an order in which one frame can be computed."""

    name: str
    units: tuple[Unit, ...]
    outputs: Mapping[str, Wire]
    decision: Decision | None = None
    traceback: Traceback | None = None

    def __post_init__(self) -> None:
        for unit in self.units:
            for wire in unit.wires.values():
                self._check_wire(str(unit), wire)
        self._check_outputs()
        object.__setattr__(self, "units", tuple(unit for stage in self.stages for unit in stage.units))
        for stage in self.stages:
            for unit in stage.units:
                unit.require(not (stage.loop and isinstance(unit, Total)), "a total may not feed a loop")
                unit.require(not (stage.loop and isinstance(unit, Filter)), "a filter may not be in a loop")

    @cached_property
    def drivers(self) -> dict[str, Unit]:
        """The unit behind each signal."""
        found: dict[str, Unit] = {}
        for unit in self.units:
            for signal in unit.signals:
                unit.require(signal.name not in found, f"the name {signal.name!r} is already taken")
                found[signal.name] = unit
        return found

    @cached_property
    def signals(self) -> dict[str, Signal]:
        return {signal.name: signal for unit in self.units for signal in unit.signals}

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {name: p for unit in self.units for name, p in unit.parameters.items()}

    @cached_property
    def prunings(self) -> dict[tuple[str, ...], Netlist]:
        """What `prune` has made of it, by the outputs kept."""
        return {}

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(unit for unit in self.units if isinstance(unit, Input))

    @property
    def output_names(self) -> tuple[str, ...]:
        """The outputs, and the traced path if there is one."""
        return (*self.outputs, *([self.traceback.output] if self.traceback else []))

    @property
    def period(self) -> int:
        """Steps per row of the outputs."""
        return next(iter(self.outputs.values())).period

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The loops and the remaining units, each after all that it reads."""
        reads = {unit: self.reads(unit) for unit in self.units}
        within_frame = {unit: [] if isinstance(unit, Delay) else reads[unit] for unit in self.units}
        try:
            rank = {unit: i for i, unit in enumerate(TopologicalSorter(within_frame).static_order())}
        except CycleError as error:
            loop = " → ".join(repr(unit.name) for unit in error.args[1])
            raise InputError(f"{error.args[1][0]}: it is in a loop with no delay: {loop}") from None
        return tuple(
            Stage(tuple(sorted(part, key=rank.__getitem__)), len(part) > 1 or part[0] in reads[part[0]])
            for part in _strong_components(reads)
        )

    def reads(self, unit: Unit) -> list[Unit]:
        """The units that drive this one's inputs."""
        return list(dict.fromkeys(self.drivers[s] for wire in unit.wires.values() for s in wire.sources))

    def upstream(self, signals: Sequence[str]) -> set[Unit]:
        """Every unit that these signals depend on, their own included."""
        found: set[Unit] = set()
        waiting = [self.drivers[name] for name in signals]
        while waiting:
            unit = waiting.pop()
            if unit not in found:
                found.add(unit)
                waiting.extend(self.reads(unit))
        return found

    def part_name(self, unit: Unit, role: str) -> str:
        """A free name for a signal that a transformation adds inside a unit."""
        name = f"{unit.name}/{role}"
        while name in self.signals:
            name += "'"
        return name

    def picker(self, output: str) -> Max | None:
        """The Max whose whole index is this output, if there is one: its inputs are the candidates."""
        wire = self.outputs[output]
        unit = self.drivers[wire.sources[0]]
        whole = len(wire.sources) == 1 and np.array_equal(wire.element, unit.signals[-1].wire.element)
        return unit if isinstance(unit, Max) and wire.kind is Kind.INDEX and whole else None

    def _check_wire(self, reader: str, wire: Wire) -> None:
        sizes = np.zeros(len(wire.sources), np.int64)  # how much of each source it needs
        if valid := ((wire.which >= 0) & (wire.which < len(sizes)) & (wire.element >= 0)).all():
            np.maximum.at(sizes, wire.which, wire.element + 1)
        if not (valid and sizes.all()):
            raise InputError(f"{reader}: one of its wires selects an element that does not exist")
        for name, size in zip(wire.sources, sizes, strict=True):
            if name not in self.drivers:
                raise InputError(f"{reader}: it reads {name!r}, which no unit drives")
            signal, fault = self.signals[name], ""
            if signal.kind is not wire.kind and (signal.kind, wire.kind) != (Kind.LOG, Kind.TOTAL):
                fault = f"as {wire.kind.one}, but that is {signal.kind.one}"
            elif size > signal.size:
                fault = f"as {size} elements, but that has {signal.size}"
            elif wire.period % signal.period:
                fault = f"with period {wire.period}, but that has period {signal.period}"
            elif signal.levels > wire.levels:
                fault = f"as {wire.levels} levels, but that has {signal.levels}"
            if fault:
                raise InputError(f"{reader}: it reads {name!r} {fault}")

    def _check_outputs(self) -> None:
        if not self.outputs:
            raise InputError(f"netlist {self.name!r} has no outputs")
        for name, wire in self.outputs.items():
            if not isinstance(name, str) or name in ("", "lengths") or not len(wire):
                raise InputError(f"output {name!r} needs elements, and a name other than 'lengths'")
            self._check_wire(f"output {name!r}", wire)
            if wire.period != self.period:
                raise InputError(f"output {name!r} has period {wire.period}, but others have {self.period}")
        if self.decision:
            answer = self.outputs.get(self.decision.output)
            if answer is None or answer.kind is not Kind.INDEX or len(answer) != 1:
                raise InputError(f"the decision {self.decision.output!r} must be an output of one index")
            if (when := self.decision.when) is not None:
                flag = self.outputs.get(when)
                if flag is None or flag.kind is not Kind.INDEX or (len(flag), flag.levels) != (1, 2):
                    raise InputError(f"the decision's flag {when!r} must be an output of one index, 0 or 1")


def _strong_components(reads: Mapping[Unit, Sequence[Unit]]) -> list[list[Unit]]:
    """Tarjan's algorithm, with its own stack so that long chains need no recursion. Sources come first."""
    number: dict[Unit, int] = {}
    low: dict[Unit, int] = {}
    open_units: list[Unit] = []
    components = []
    for root in reads:
        path = [] if root in number else [(root, iter(reads[root]))]
        while path:
            unit, remaining = path[-1]
            if unit not in number:
                number[unit] = low[unit] = len(number)
                open_units.append(unit)
            source = next((s for s in remaining if s not in number), None)
            if source is not None:
                path.append((source, iter(reads[source])))
                continue
            path.pop()
            low[unit] = min([low[unit], *(low[s] for s in reads[unit] if s in low)])
            if low[unit] == number[unit]:
                component = [open_units.pop()]
                while component[-1] is not unit:
                    component.append(open_units.pop())
                for member in component:
                    del low[member]
                components.append(component)
    return components
