"""A user's own subcircuits, which stand in for cells."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from hwsim.errors import InputError
from hwsim.spice import library
from hwsim.spice.cells.parts import Capacitor, Current, Device, Mos, Resistor, Size
from hwsim.spice.ngspice.blocks import Block
from hwsim.spice.process import Process

PREFIX = "own_"  # keeps the user's subcircuits apart from the chip's
_ALLOWED = ".subckt", ".ends", ".model", ".param", ".func", ".end"
_PASSIVE: dict[str, type[Capacitor | Resistor | Current]] = {"c": Capacitor, "r": Resistor, "i": Current}


class OwnCells:
    """The subcircuits of a SPICE file. `used` names those that have replaced a cell, with all that they call."""

    def __init__(self, path: str | os.PathLike[str], process: Process) -> None:
        self.path, self.process = Path(path), process
        self.lines = [line for line in library.read(self.path) if line != ".end"]
        self.scope = library.parse(self.lines)
        self.used: set[str] = set()
        self.uncounted: dict[str, None] = {}
        words = [line.split()[0] for line in self.lines]
        strays = [word for word in words if word[0] == "." and word not in _ALLOWED] + self.scope.elements
        if strays:
            raise InputError(
                f"{path} may hold only subcircuits, models and parameters, but has {strays[0][:60]!r}"
            )
        if words.count(".subckt") != words.count(".ends") or not self.scope.subcircuits:
            raise InputError(f"{path} needs a .subckt, and an .ends for each")

    def stand_in(
        self, cell: Block, names: Collection[str], shared: Mapping[str, str], copies: int
    ) -> Block | None:
        """The first subcircuit of these names whose ports are the cell's, but for the `shared` nets."""
        for name in names:
            own = self.scope.subcircuits.get(name)
            offered = {**shared, **cell.ports}
            if own and cell.ports.keys() - shared.keys() <= set(own.ports) <= offered.keys():
                given = {key: value for key, value in cell.values.items() if key in own.parameters}
                # The cell's values are those of all its copies, and the subcircuit is one copy.
                for key in (key for key in given if key[:2] in ("c_", "i_", "m_", "r_")):
                    given[key] = f"{float(given[key]) * copies ** (1 if key[0] == 'r' else -1):.9g}"
                words = [PREFIX + name, *map("=".join, given.items()), *[f"m={copies}"] * (copies > 1)]
                return replace(
                    cell,
                    subcircuit=name,
                    about=f"From {self.path.name}",
                    ports={port: offered[port] for port in own.ports},
                    elements=[],
                    devices=dict(self._devices(name, given, {port: port for port in own.ports}, "", ())),
                    call=" ".join(words),
                )
        return None

    def _devices(
        self,
        name: str,
        given: Mapping[str, str],
        ports: Mapping[str, str],
        path: str,
        within: tuple[str, ...],
    ) -> Iterator[tuple[str, Device]]:
        """The kit's transistors and the plain passives, to count and to draw. The rest is `uncounted`."""
        if name in within:
            raise InputError(f"{self.path}: the subcircuit {name} calls itself")
        self.used.add(name)
        own, process = self.scope.subcircuits[name], self.process
        known = {**self.scope.parameters, **own.parameters, **given}
        polarities = {(word or "").lower(): x for x in "np" for word in process.mos(x)[:2]}

        def value(text: str) -> str:
            return known.get(text.strip("{}'"), text)

        for line in own.elements:
            named = {key: value(text) for key, text in library.assignments(line).items()}
            label, *words = [word for word in library.positional(line) if word != "dc"]
            nodes = [ports.get(word) or (word if word == "0" else path + word) for word in words]
            width, length, count = (library.number(named.get(key, "1" * (key == "m"))) for key in "wlm")
            last = words[-1] if words else ""
            if label[0] == "x" and last in self.scope.subcircuits:
                inner = dict(zip(self.scope.subcircuits[last].ports, nodes, strict=False))
                yield from self._devices(last, named, inner, f"{path}{label}.", (*within, name))
            elif label[0] in "mx" and len(words) == 5 and last in polarities and width and length and count:
                size = Size(polarities[last], *(round(x * process.scale * 1e6, 6) for x in (width, length)))
                process.geometry(*size)
                yield path + label, Mos(nodes[0], nodes[1], nodes[2], size, max(1, round(count)))
            elif (
                label[0] in _PASSIVE
                and len(words) == 3
                and (amount := library.number(value(last)))
                and count == 1
            ):
                yield path + label, _PASSIVE[label[0]](nodes[0], nodes[1], amount)
            else:
                self.uncounted[f"{label} of {name}"] = None

    def text(self) -> str:
        """The file's statements, without the subcircuits that are not used."""
        kept, nesting = [], []
        for line in self.lines:
            words = line.split()
            if words[0] == ".subckt":
                nesting.append(words[1])
            if not nesting or nesting[0] in self.used:
                at = 1 if words[0] in (".subckt", ".ends") else len(library.positional(line)) - 1
                if (words[0] in (".subckt", ".ends") or line[0] == "x") and set(
                    words[at : at + 1]
                ) & self.used:
                    words[at] = PREFIX + words[at]
                kept.append(" ".join(words))
            if words[0] == ".ends" and nesting:
                nesting.pop()
        return "\n".join(kept)
