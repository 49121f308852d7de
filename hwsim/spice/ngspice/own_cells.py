"""A user's own subcircuits, which stand in for cells."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from hwsim.errors import InputError
from hwsim.spice import library
from hwsim.spice.cells.parts import GROUND, Capacitor, Current, Device, Mos, Resistor, Size
from hwsim.spice.ngspice.blocks import Block
from hwsim.spice.process import Process

PREFIX = "own_"  # keeps the user's subcircuits apart from the chip's
_COPIES, _QUOTES = "own_copies", "{}'"
_MULTIPLE = re.compile(r" m ?= ?(\{[^}]*\}|'[^']*'|\S+)")
_ALLOWED = ".subckt", ".ends", ".model", ".param", ".func"
_PASSIVE: dict[str, type[Capacitor | Resistor | Current]] = {"c": Capacitor, "r": Resistor, "i": Current}


def _error(label: str) -> str:
    """The parameter that carries a device's mismatch."""
    return "error_" + re.sub(r"\W", "_", label)


class OwnCells:
    """The subcircuits of a SPICE file. A `seed` gives their transistors and capacitors mismatch.

    `used` has those that have replaced a cell and all that they call, with the devices that vary in each
    of their elements. `uncounted` names the elements that are no transistor of the kit and no plain passive.
    """

    def __init__(self, path: str | os.PathLike[str], process: Process, seed: int | None) -> None:
        self.path, self.process, self.seed = Path(path), process, seed
        self.lines = [line for line in library.read(self.path) if line != ".end"]
        self.scope = library.parse(self.lines)
        self.used: dict[str, dict[str, list[str]]] = {}
        self.uncounted: dict[str, None] = {}
        words = [line.split()[0] for line in self.lines]
        if other := [word for word in words if word[0] == "." and word not in _ALLOWED] + self.scope.elements:
            raise InputError(
                f"{path} may hold only subcircuits, models and parameters, but has {other[0][:60]!r}"
            )
        if words.count(".subckt") != words.count(".ends") or not self.scope.subcircuits:
            raise InputError(f"{path} needs a .subckt, and an .ends for each")

    def stand_in(
        self, cell: Block, names: Sequence[str], shared: Mapping[str, str], copies: int, number: int
    ) -> Block | None:
        """The first subcircuit of these names whose ports are the cell's, but for the `shared` nets.

        The last name is that of a whole kind, of which other cells have other ports.
        """
        offered, needed = {**shared, **cell.ports}, cell.ports.keys() - shared.keys()
        name = next((name for name in names if name in self.scope.subcircuits), None)
        if name is None:
            return None
        own = self.scope.subcircuits[name]
        if not needed <= set(own.ports) <= offered.keys():
            if name == names[-1]:
                return None
            raise InputError(
                f"{self.path}: {name} has the ports {' '.join(own.ports)}; give it {' '.join(cell.ports)}"
            )
        multiples = {
            f"m_{key}": str(x.multiple * copies) for key, x in cell.devices.items() if isinstance(x, Mos)
        }
        # The cell's values are those of all its copies, and the subcircuit is one copy.
        given = {
            key: f"{float(value) * copies ** {'r': 1, 'v': 0}.get(key[0], -1):.9g}"
            for key, value in (multiples | cell.values).items()
            if key in own.parameters
        }
        devices = dict(self._devices(name, given, {port: port for port in own.ports}, "", ()))
        if self.seed is not None:
            rng = np.random.default_rng([4, self.seed, number])
            for label, device in devices.items():
                if isinstance(device, Mos):
                    volts, _ = self.process.mos_sigmas(*device.size, device.multiple * copies)
                    given[_error(label)] = f"{rng.normal(0, volts):.6g}"
                elif isinstance(device, Capacitor):
                    given[_error(label)] = (
                        f"{rng.normal(0, self.process.cap_sigma(device.farads * copies)):.6g}"
                    )
        call = " ".join(
            [PREFIX + name, *map("=".join, given.items()), *[f"{_COPIES}={copies}"] * (copies > 1)]
        )
        ports = {port: offered[port] for port in own.ports}
        return Block(cell.name, name, f"From {self.path.name}.", ports, devices=devices, call=call)

    def _devices(
        self,
        name: str,
        given: Mapping[str, str],
        ports: Mapping[str, str],
        path: str,
        within: tuple[str, ...],
    ) -> Iterator[tuple[str, Device]]:
        """The kit's transistors and the plain passives: to count, to draw and to vary."""
        if name in within:
            raise InputError(f"{self.path}: the subcircuit {name} calls itself")
        own, process, varied = self.scope.subcircuits[name], self.process, self.used.setdefault(name, {})
        known = {**self.scope.parameters, **own.parameters, **given}
        polarities = {(word or "").lower(): x for x in "np" for word in process.mos(x)[:2]}

        def value(text: str) -> str:
            return known.get(text.strip(_QUOTES), text)

        for line in own.elements:
            named = {key: value(text) for key, text in library.assignments(line).items()}
            label, *words = [word for word in library.positional(line) if word != "dc"] or [line]
            nodes = [
                ports.get(word) or (GROUND if word in (GROUND, "gnd") else path + word) for word in words
            ]
            width, length, count = (library.number(named.get(key, "1" * (key == "m"))) for key in "wlm")
            last = words[-1] if words else line
            amount = library.number(value(last)) if len(words) == 3 and count else None
            if label[0] == "x" and last in self.scope.subcircuits:
                inner = dict(zip(self.scope.subcircuits[last].ports, nodes, strict=False))
                yield from self._devices(last, named, inner, f"{path}{label}.", (*within, name))
                varied[label] = [f"{label}.{each}" for held in self.used[last].values() for each in held]
            elif label[0] in "mx" and len(words) == 5 and last in polarities and width and length and count:
                size = Size(polarities[last], *(round(x * process.scale * 1e6, 6) for x in (width, length)))
                try:
                    process.geometry(
                        size.polarity,
                        size.width_um / (library.number(named.get("nf", "1")) or 1),
                        size.length_um,
                    )
                except InputError as error:
                    raise InputError(f"{self.path}: {label} of {name}: {error}") from None
                varied[label] = [label] * ("delvto" not in named)
                yield path + label, Mos(nodes[0], nodes[1], nodes[2], size, max(1, round(count)))
            elif label[0] in _PASSIVE and amount and amount > 0 and count:
                # A value that the cell hands down has its mismatch already.
                varied[label] = [label] * (label[0] == "c" and last[1:3] != "c_")
                yield (
                    path + label,
                    _PASSIVE[label[0]](nodes[0], nodes[1], amount * count ** (-1 if label[0] == "r" else 1)),
                )
            else:
                self.uncounted[f"{label} of {name}"] = None

    def text(self) -> str:
        """The file's statements, without the subcircuits that are not used."""
        kept: list[str] = []
        nesting: list[str] = []
        for line in self.lines:
            words = line.split()
            if words[0] == ".subckt":
                nesting.append(words[1])
            if not nesting or nesting[0] in self.used:
                kept.append(self._written(words, nesting[0]) if len(nesting) == 1 else line)
            if words[0] == ".ends" and nesting:
                nesting.pop()
        return "\n".join(kept)

    def _written(self, words: list[str], name: str) -> str:
        """A statement of a subcircuit, with the subcircuits' new names, and parameters for copies and errors.

        ngspice's own `m` on a subcircuit would replace the multiples within it, and not multiply them.
        """
        label, last = words[0], len(library.positional(" ".join(words))) - 1
        varied = self.used[name] if self.seed is not None else {}
        if label in (".subckt", ".ends"):
            errors = [f"{_error(each)}=0" for held in varied.values() for each in held]
            return " ".join(
                [label, PREFIX + name, *[*words[2:], f"{_COPIES}=1", *errors] * (label == ".subckt")]
            )
        if label[0] == "x" and words[last] in self.used:
            words[last] = PREFIX + words[last]
            errors = [
                f"{_error(each.partition('.')[2])}={{{_error(each)}}}" for each in varied.get(label, ())
            ]
            return _multiplied(" ".join(words + errors), _COPIES, _COPIES)
        if label[0] not in "mxcri":
            return " ".join(words)
        kit = self.process.nmos.model.lower(), self.process.pmos.model.lower()
        if label[0] == "x" and words[last] in kit:
            # GF180MCU's subcircuits have their models' names. They ignore m, and draw a mismatch of their own.
            words = [f"m{label}", *re.sub(r" par ?= ?\S+", "", " ".join(words[1:])).split()]
        if varied.get(label) and label[0] == "c":
            return _multiplied(" ".join(words), "m", f"{_COPIES}*(1+{_error(label)})")
        return _multiplied(
            " ".join(words + [f"delvto={{{_error(label)}}}"] * bool(varied.get(label))), "m", _COPIES
        )


def _multiplied(line: str, name: str, factor: str) -> str:
    """The line without its `m`, and with the parameter `name` set to that times this factor."""
    given = _MULTIPLE.search(line)
    times = f"*({given[1].strip(_QUOTES)})" if given else ""
    return f"{_MULTIPLE.sub('', line)} {name}={{{factor}{times}}}"
