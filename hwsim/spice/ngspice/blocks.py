"""Blocks within blocks, and their text: a subcircuit for each, shared by those that differ only in values."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hwsim.spice.cells.parts import GROUND, SUPPLY, Capacitor, Current, Device, Mos, Resistor, Stray
from hwsim.spice.process import Process

MOST_PORTS = 1000  # ngspice 39 allows no more; a larger block is written out within its parent


class Element(NamedTuple):
    """A line of SPICE. Its `text` follows the nodes, and holds `{name}` for each of its `values`."""

    name: str
    nodes: tuple[str, ...]
    text: str
    values: Mapping[str, str] = {}

    @property
    def filled(self) -> str:
        return self.text.format_map(self.values)


def element(
    name: str, device: Device, process: Process, copies: int = 1, errors: Sequence[float] = (0.0, 0.0)
) -> Element:
    """`errors` are the device's mismatch: of its threshold in volts, and of its gain or capacitance."""

    def valued(letter: str, value: float, *nodes: str) -> Element:
        key = f"{letter.lower()}_{name}"
        return Element(letter + name, nodes, f"{{{key}}}", {key: f"{value:.9g}"})

    shift, factor = errors[0], copies * (1 + errors[1])
    match device:
        case Mos(drain, gate, source, size, multiple):
            kit, sign = process.mos(size.polarity), 1 if size.polarity == "n" else -1
            text, values = f"{kit.subcircuit or kit.model} {process.geometry(*size)}", {}
            if any(errors):
                text += f" m={{m_{name}}} delvto={{vt_{name}}}"
                values = {f"m_{name}": f"{multiple * factor:.7g}", f"vt_{name}": f"{sign * shift:.6g}"}
            elif multiple * copies != 1:
                text += f" m={multiple * copies}"
            nodes = drain, gate, source, GROUND if sign > 0 else SUPPLY
            return Element(f"{'XM' if kit.subcircuit else 'M'}{name}", nodes, text, values)
        case Capacitor(plus, minus, farads):
            return valued("C", farads * factor, plus, minus)
        case Stray(node, farads):
            return valued("C", farads * factor, node, GROUND)
        case Resistor(plus, minus, ohms):
            return valued("R", ohms / (factor * process.bias), plus, minus)
        case Current(plus, minus, amps):
            return valued("I", amps * factor * process.bias, plus, minus)


@dataclass
class Block:
    """An instance. `ports` gives the parent's node for each of its own.

    A cell has `elements`, and `devices` as they are drawn. The user's has its subcircuit's `call`.
    Cells that are wired alike have one `tag`, in every chip.
    """

    name: str
    subcircuit: str
    about: str
    ports: dict[str, str]
    blocks: list[Block] = field(default_factory=list)
    elements: list[Element] = field(default_factory=list)
    devices: dict[str, Device] = field(default_factory=dict)
    call: str = ""
    tag: str = ""

    @property
    def values(self) -> dict[str, str]:
        return {name: value for element in self.elements for name, value in element.values.items()}


def _line(*words: str) -> str:
    line = " ".join(filter(None, words))
    if len(line) <= 120:
        return line
    return textwrap.fill(line, 120, subsequent_indent="+ ", break_long_words=False, break_on_hyphens=False)


class Subcircuits:
    """Collects definitions, innermost first. A parameter's default is its value in the first instance."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._defaults: dict[str, dict[str, str]] = {}

    def instance(self, block: Block, outside: Callable[[str], str] = str, prefix: str = "") -> Iterator[str]:
        """The lines that place a block. `outside` gives the text for a node of its parent."""
        name, nodes = f"X{prefix}{block.name}", [outside(node) for node in block.ports.values()]
        if block.call:
            yield _line(name, *nodes, block.call)
        if block.call or len(nodes) > MOST_PORTS:
            # Its nodes get the names that ngspice would have given them.
            def inside(node: str) -> str:
                return outside(block.ports.get(node) or f"x{block.name}.{node}")

            prefix += f"{block.name}_"
            for each in block.elements:
                yield _line(f"{each.name[0]}{prefix}{each.name[1:]}", *map(inside, each.nodes), each.filled)
            for inner in block.blocks:
                yield from self.instance(inner, inside, prefix)
        else:
            defaults = self.define(block)
            changed = (f"{key}={value}" for key, value in block.values.items() if value != defaults[key])
            yield _line(name, *nodes, block.subcircuit, *changed)

    def define(self, block: Block) -> dict[str, str]:
        """Its subcircuit, unless that is there already. Gives the defaults."""
        if block.subcircuit not in self.definitions:
            values = self._defaults[block.subcircuit] = block.values
            lines = [
                f"* {block.about}",
                _line(".subckt", block.subcircuit, *block.ports, *map("=".join, values.items())),
                *(_line(each.name, *each.nodes, each.text) for each in block.elements),
                *(line for inner in block.blocks for line in self.instance(inner)),
                f".ends {block.subcircuit}",
            ]
            self.definitions[block.subcircuit] = "\n".join(lines)
        return self._defaults[block.subcircuit]
