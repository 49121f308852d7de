"""The chip as a designer reads it: a subcircuit for each unit and for each cell, with nodes named for their jobs."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hwsim.cache import digest
from hwsim.errors import InputError
from hwsim.spice.cells.parts import GROUND, SUPPLY, Capacitor, Device, Stray
from hwsim.spice.mapping.flat import FlatCircuit
from hwsim.spice.ngspice.blocks import Block, Element, Subcircuits, element
from hwsim.spice.ngspice.own_cells import OwnCells
from hwsim.spice.options import AnalogOptions

VSS = "vss"
SHARED_UNIT = "shared"  # has the cells that serve no one unit
_NUMBERED = re.compile(r"[ns]\d")  # a node that the mapping gave no name of its own
_VECTOR = re.compile(r"(v\(|i\(v|@mp)(\w+)")


def quoted(text: str) -> str:
    """A user's text, safe within a comment."""
    return json.dumps(text[:200])


def terminals(device: Device) -> list[str]:
    return [field for field in device if isinstance(field, str)]


class _Names:
    """Gives out SPICE names, each once, as near as can be to the words that are asked for."""

    def __init__(self, *taken: str) -> None:
        self._counts = Counter(["gnd", "time", *taken])

    def new(self, words: str) -> str:
        name = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[:48]
        name = stem = name if name[:1].isalpha() else f"u{name}"
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 1
        return name


class Hierarchy:
    """One chip. The bench drives its `pins`, and the nodes of the signals `outputs` are ports too.

    `paths` has ngspice's name for each node of the schematic, and `replaced` the number of each cell that
    one of the user's stands in for.
    """

    def __init__(
        self, flat: FlatCircuit, pins: Sequence[str], outputs: Sequence[str], options: AnalogOptions
    ) -> None:
        self.flat, self.options, s = flat, options, flat.schematic
        self.own = OwnCells(options.cells, s.process, options.seed) if options.cells else None
        self.paths: dict[str, str] = {}
        self.replaced: list[int] = []
        units = _Names(SHARED_UNIT)
        self._units = {
            name: SHARED_UNIT if name is None else units.new(name) for name in dict.fromkeys(s.owners)
        }
        self._errors = flat.mismatch(options.seed).T.tolist()
        self._variants: dict[str, dict[object, str]] = defaultdict(dict)

        spans = [range(start, end) for start, end in zip(flat.starts, flat.starts[1:], strict=False)]
        touched = [dict.fromkeys(node for i in span for node in terminals(flat.devices[i])) for span in spans]
        joined = [set(cell.ports.values()) for cell in s.cells]
        reached = Counter(
            node for nodes, ports in zip(touched, joined, strict=True) for node in {*nodes, *ports}
        )
        inner = [
            {
                node: node[len(cell.out) + 1 :]
                for node in nodes
                if node.startswith(f"{cell.out}_") and reached[node] == 1 and node not in ports
            }
            for cell, nodes, ports in zip(s.cells, touched, joined, strict=True)
        ]
        implied = (
            node
            for nodes, own, ports in zip(touched, inner, joined, strict=True)
            for node in nodes
            if node not in own and node not in ports
        )
        self._shared = list(dict.fromkeys([SUPPLY, GROUND, *implied]))
        self._instances = list(self._instance_names())
        self.names = self._net_names(pins)
        self.cells = [self._cell(i, span, inner[i]) for i, span in enumerate(spans)]
        if self.own and not self.replaced:
            raise InputError(f"{options.cells} replaces no cell. This chip has:\n{self.menu()}")
        ports = [SUPPLY, GROUND, *pins, *(node for name in outputs for node in s.nodes_of(name))]
        self.top = self._chip(list(dict.fromkeys(ports)), inner)

    def _instance_names(self) -> Iterator[str]:
        counts: Counter[object] = Counter()
        for cell, owner in zip(self.flat.schematic.cells, self.flat.schematic.owners, strict=True):
            kind = re.sub(r"(?<!^)(?=[A-Z])", "_", type(cell).__name__).lower()
            yield f"{kind}{counts[owner, kind]}"
            counts[owner, kind] += 1

    def _net_names(self, pins: Sequence[str]) -> dict[str, str]:
        """A name for each node outside the cells: its signal's, or else that of the cell that it comes from."""
        s, names = self.flat.schematic, _Names(VSS)
        ports = [cell.ports for cell in s.cells]
        nodes = [*self._shared, *pins, *(node for each in ports for node in each.values())]
        found = {GROUND: VSS}

        def name(node: str, words: str) -> None:
            if node not in found:
                found[node] = names.new(words)

        for node in (node for node in nodes if not _NUMBERED.match(node)):
            name(node, node)
        for signal, elements in s.nodes.items():
            for i, node in enumerate(elements):
                name(node, f"{signal[:40]}_{i}")
        for signal, levels in s.flags.items():
            for i, flags in enumerate(levels):
                for level, node in enumerate(flags):
                    name(node, f"{signal[:36]}_{i}_is{level}")
        for line, drive in s.lines.items():
            name(line.on, drive.role)
            name(line.off, f"{found[line.on]}_bar")
        for each, owner, instance in zip(ports, s.owners, self._instances, strict=True):
            if "out" in each:
                name(each["out"], f"{self._units[owner]}_{instance}")
        for each, owner, instance in zip(ports, s.owners, self._instances, strict=True):
            for role, node in each.items():
                name(node, f"{self._units[owner]}_{instance}_{role}")
        for node in nodes:
            name(node, "pin")
        return found

    def _cell(self, number: int, span: range, inner: dict[str, str]) -> Block:
        flat, cell, instance = self.flat, self.flat.schematic.cells[number], self._instances[number]
        roles = {role: self.names[node] for role, node in cell.ports.items()}
        shared = {self.names[node]: self.names[node] for node in self._shared}
        local = {node: role for role, node in reversed(cell.ports.items())} | {SUPPLY: SUPPLY, GROUND: VSS}
        # An inner node or a role may be called as a shared net is, but not in a cell that uses that net.
        used = {node for i in span for node in terminals(flat.devices[i])} | {SUPPLY, GROUND}
        unique = _Names(*roles)
        implied = {node: unique.new(self.names[node]) for node in self._shared if node in used - local.keys()}
        inner |= {node: unique.new(role) for node, role in inner.items()}
        local = inner | implied | local
        ports = (
            roles | {name: self.names[node] for node, name in implied.items()} | {SUPPLY: SUPPLY, VSS: VSS}
        )

        devices: dict[str, Device] = {}
        elements, copies = [], int(flat.copies[span[0]])
        for i in span:
            device, name = flat.devices[i], flat.names[i]
            if not isinstance(device, Stray):
                devices[name] = type(device)(*(local[x] if isinstance(x, str) else x for x in device))  # type: ignore[arg-type]
            line = element(name, device, flat.schematic.process, int(flat.copies[i]), self._errors[i])
            elements.append(line._replace(nodes=tuple(local[node] for node in line.nodes)))
            if self.options.leak_siemens and isinstance(device, Capacitor):
                elements.append(
                    Element(f"Rleak_{name}", elements[-1].nodes, f"{1 / self.options.leak_siemens:g}")
                )

        # Cells that are wired alike share a tag, in every chip. Those whose transistors differ are numbered.
        kind = instance.rstrip("0123456789")
        wiring = [*roles, *(f"{name} {terminals(device)}" for name, device in devices.items())]
        tagged = f"{kind}_{digest(wiring).hex()[:4]}"
        variants, body = self._variants[tagged], (tuple(ports), *(each[:3] for each in elements))
        name = variants.setdefault(body, f"{tagged}_{len(variants) + 1}" if variants else tagged)
        about = " ".join((type(cell).__doc__ or kind).split("\n\n")[0].replace("`", "").split())
        stock = Block(instance, name, about, ports, elements=elements, devices=devices, tag=tagged)
        if self.own and (own := self.own.stand_in(stock, (name, tagged, kind), shared, copies, number)):
            self.replaced.append(number)
            inner.clear()
            # The wiring of its ports is still there.
            own.elements = [
                e
                for e in elements
                if e.name[1:] not in devices and e.name[0] == "C" and {*e.nodes} <= {*own.ports}
            ]
            return own
        return stock

    def _chip(self, ports: Sequence[str], inner: Sequence[dict[str, str]]) -> Block:
        s, members = self.flat.schematic, defaultdict(list)
        for cell, owner, nodes in zip(self.cells, s.owners, inner, strict=True):
            members[owner].append(cell)
            self.paths |= {n: f"xchip.x{self._units[owner]}.x{cell.name}.{name}" for n, name in nodes.items()}
        nets = {
            o: dict.fromkeys(n for cell in cells for n in cell.ports.values()) for o, cells in members.items()
        }
        reached = Counter(net for each in nets.values() for net in each)
        reached.update(self.names[n] for signal in (*s.nodes, *s.flags) for n in s.nodes_of(signal))
        pins = {self.names[node]: self.names[node] for node in ports}
        reached.update(pins.keys())
        units, scopes = [], dict.fromkeys(pins, "")
        for owner, cells in members.items():
            name, outer = (
                self._units[owner],
                sorted((net for net in nets[owner] if reached[net] > 1), key=_natural),
            )
            about = "The cells that all units share" if owner is None else f"The unit {quoted(owner)}"
            units.append(Block(name, f"unit_{name}", about, {net: net for net in outer}, cells))
            scopes |= {net: f"xchip.x{name}." for net in nets[owner] if reached[net] == 1}
        self.paths |= {node: scopes.get(name, "xchip.") + name for node, name in self.names.items()} | {
            GROUND: GROUND
        }
        return Block("chip", "chip", "The whole chip", pins | {VSS: GROUND}, units)

    def vector(self, name: str) -> str:
        """A vector of the bench, with the schematic's node in it named as ngspice has it."""
        return _VECTOR.sub(
            lambda found: found[1] + (self.paths if found[1] == "v(" else self.names).get(found[2], found[2]),
            name,
        )

    @cached_property
    def drawn(self) -> FlatCircuit:
        """The devices to count and to weigh: the user's, in the cells that they replace."""
        devices = tuple(device for cell in self.cells for device in cell.devices.values())
        names = tuple(name for cell in self.cells for name in cell.devices)
        starts = np.cumsum([0, *(len(cell.devices) for cell in self.cells)])
        return replace(self.flat, devices=devices, names=names, starts=starts)

    def cells_of(self, unit: str) -> list[Block]:
        return [
            cell for cell, owner in zip(self.cells, self.flat.schematic.owners, strict=True) if owner == unit
        ]

    def menu(self) -> str:
        """Each subcircuit of a cell, with its ports."""
        return "\n".join(dict.fromkeys(f"  {c.subcircuit} {' '.join(c.ports)}"[:200] for c in self.cells))

    @cached_property
    def _written(self) -> tuple[list[str], list[str]]:
        subcircuits = Subcircuits()
        placing = list(subcircuits.instance(self.top))
        cells = {cell.subcircuit for cell in self.cells}
        ordered = sorted(
            subcircuits.definitions.items(),
            key=lambda item: (item[0] not in cells, item[0] in cells and item[0]),
        )
        return [text for _, text in ordered], placing

    @property
    def text(self) -> str:
        """chip.spice: the subcircuits, with no source and no model."""
        process, seed = self.flat.schematic.process, self.options.seed
        which = "as drawn" if seed is None else f"with the mismatch of seed {seed}"
        header = f"* hwsim: a chip in {quoted(process.name)}, {which}. Its bench is top.cir."
        own = [f"* From {quoted(self.own.path.name)}\n{self.own.text()}"] if self.own else []
        return "\n\n".join([header, *own, *self._written[0]]) + "\n"

    @property
    def instance(self) -> str:
        """What places the chip on its bench."""
        return "\n".join(self._written[1])


def _natural(name: str) -> list[object]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
