"""A flat netlist of standard cells: read from Yosys, given its buffers, and written as Verilog."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from hwsim.errors import ToolError
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints
from hwsim.synth.asic.library import BUFFER, FANOUT, HIGH, LOW, Cell, Library


@dataclass(frozen=True)
class Instance:
    """`nets` has the net of each of the cell's pins. `scope` is the instance in `top` that it came from, if any."""

    cell: Cell
    scope: str
    nets: list[int]


@dataclass(frozen=True, eq=False)
class GateNetlist:
    """Nets are numbered, and 0 and 1 are those constants. A port lists its nets from bit 0."""

    library: Library
    instances: list[Instance]
    inputs: Mapping[str, list[int]]
    outputs: Mapping[str, list[int]]
    net_count: int

    @cached_property
    def _by_cell(self) -> dict[Cell, tuple[Ints, Ints]]:
        members = defaultdict(list)
        for number, instance in enumerate(self.instances):
            members[instance.cell].append(number)
        return {
            cell: (np.array(numbers), np.array([self.instances[i].nets for i in numbers]))
            for cell, numbers in members.items()
        }

    def by_cell(self) -> Iterator[tuple[Cell, Ints, Ints]]:
        """Each cell in use, the numbers of its instances, and their nets [instances, pins]."""
        return ((cell, *arrays) for cell, arrays in self._by_cell.items())

    @cached_property
    def is_clock(self) -> Array:
        found = np.zeros(self.net_count, bool)
        for cell, _, nets in self.by_cell():
            if cell.clock is not None:
                found[nets[:, cell.clock]] = True
        return found

    @cached_property
    def levels(self) -> Ints:
        """For each instance, the most cells between it and a flip-flop or a port."""
        logic = [(i, each) for i, each in enumerate(self.instances) if not each.cell.stores]
        drivers = {each.nets[-1]: i for i, each in logic}
        sorter = TopologicalSorter(
            {i: [drivers[n] for n in each.nets[:-1] if n in drivers] for i, each in logic}
        )
        sorter.prepare()
        levels, level = np.zeros(len(self.instances), np.int64), 0
        while ready := sorter.get_ready():
            levels[list(ready)] = level = level + 1
            sorter.done(*ready)
        return levels

    def loads(self, wire_farads: float = 0) -> Array:
        """The capacitance on each net: the pins that it drives, each with this much wire."""
        found = np.zeros(self.net_count)
        for cell, _, nets in self.by_cell():
            for pin, farads in enumerate(cell.farads):
                found += np.bincount(nets[:, pin], minlength=self.net_count) * (farads + wire_farads)
        return found

    def verilog(self, name: str) -> str:
        names = [f"n{net}" for net in range(self.net_count)]
        for port, nets in self.inputs.items():
            for bit, net in enumerate(nets):
                names[net] = _bit(port, nets, bit)
        driven = {n for each in self.instances for n in each.nets[each.cell.first_output :]}
        for constant in {0, 1} - driven:
            names[constant] = f"1'b{constant}"
        ports = [
            f"  {direction} {f'[{len(nets) - 1}:0] ' * (len(nets) > 1)}{port}"
            for direction, listed in (("input", self.inputs), ("output", self.outputs))
            for port, nets in listed.items()
        ]
        lines = [f"module {name} (", ",\n".join(ports), ");", *(f"  wire n{net};" for net in sorted(driven))]
        for number, each in enumerate(self.instances):
            pins = ", ".join(f".{pin}({names[each.nets[i]]})" for pin, i in each.cell.pins.items())
            lines.append(f"  {each.cell.name} {each.scope or 'top'}__{number} ({pins});")
        for port, nets in self.outputs.items():
            lines += [f"  assign {_bit(port, nets, bit)} = {names[net]};" for bit, net in enumerate(nets)]
        return "\n".join([*lines, "endmodule\n"])


def _bit(port: str, nets: list[int], bit: int) -> str:
    return f"{port}[{bit}]" if len(nets) > 1 else port


def read_blif(text: str, library: Library) -> GateNetlist:
    """The first model, with buffers where a net drives too many pins, and cells that give the constants."""
    lines = [line.split() for line in text.partition("\n.end")[0].splitlines() if line.startswith(".")]
    same = {words[2]: words[1] for words in lines if words[0] == ".conn"}
    numbers: dict[object, int] = {"$false": 0, "$true": 1}

    def net(name: object) -> int:
        while name in same:
            name = same[name]
        return numbers.setdefault(name, len(numbers))

    cells = {cell.name: (cell, cell.pins) for cell in library.cells}
    ports: dict[str, dict[str, list[int]]] = {".inputs": defaultdict(list), ".outputs": defaultdict(list)}
    instances = []
    for (keyword, *words), following in zip(lines, [*lines[1:], [""]], strict=True):
        if keyword in ports:
            for word in words:
                ports[keyword][word.partition("[")[0]].append(net(word))
        elif keyword == ".subckt" and words[0] in cells:
            cell, pins = cells[words[0]]
            given = {pins[pin]: name for pin, _, name in (word.partition("=") for word in words[1:])}
            nets = [net(given.get(pin) or object()) for pin in range(len(pins) + cell.stores)]
            scope = re.match(r"(?:\$flatten\\)?(\w+)\.", following[-1])
            instances.append(Instance(cell, scope[1] if scope else "", nets))
        elif keyword not in (".model", ".conn", ".cname"):
            raise ToolError(
                f"Yosys left logic that is no cell of the library: {keyword} {' '.join(words)[:80]}"
            )

    readers: dict[int, list[tuple[Instance, int]]] = defaultdict(list)
    for each in instances:
        for pin in range(len(each.cell.inputs)):
            if pin != each.cell.clock:  # a clock's tree is made with the layout
                readers[each.nets[pin]].append((each, pin))
    for source, pins_read in readers.items():
        while len(pins_read) > FANOUT and source > 1:
            # No more pins than need be go behind the next buffer. The first are neighbours, mostly of one unit.
            count = min(FANOUT, len(pins_read) - FANOUT + 1)
            instances.append(Instance(library.logic[BUFFER], pins_read[0][0].scope, [source, net(object())]))
            for each, pin in pins_read[:count]:
                each.nets[pin] = instances[-1].nets[1]
            pins_read = [*pins_read[count:], (instances[-1], 0)]
    used = {*readers, *(net for nets in ports[".outputs"].values() for net in nets)}
    for constant, function in enumerate((LOW, HIGH)):
        if constant in used and function in library.logic:
            instances.append(Instance(library.logic[function], "", [constant]))
    return GateNetlist(library, instances, dict(ports[".inputs"]), dict(ports[".outputs"]), len(numbers))
