"""A kit's SPICE files, read as ngspice reads them: what its transistors are, and which sizes they cover."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hwsim.errors import InputError

GRID_UM = 0.01
_COMMENT = re.compile(r"^[ \t]*\*.*|(?:;|[ \t]\$[ \t]|[ \t]//).*", re.MULTILINE)
_FILE = re.compile(r"""\.(?:inc|lib)\w*\s+(?:["']([^"']+)["']|(\S+))\s*(\S*)""", re.IGNORECASE)
_ASSIGNED = re.compile(r"(?<![\w.])([a-z_]\w*)\s*=(?!=)")
_NAME = re.compile(r"(?<![\w.])[a-z_]\w*")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(meg|[tgkmunpf])?[a-z]*")
_PREFIXES = dict(zip("t g meg k m u n p f".split(), (12, 9, 6, 3, -3, -6, -9, -12, -15), strict=True))  # noqa: SIM905
_DRAW = re.compile(r"\ba?(?:gauss|unif)\(([^,()]*),[^()]*\)")


class Bin(NamedTuple):
    """The sizes that one card describes, in µm. The upper ends are left out."""

    wmin: float = 0.0
    wmax: float = math.inf
    lmin: float = 0.0
    lmax: float = math.inf

    def nearest(self, width_um: float, length_um: float) -> tuple[float, float]:
        def within(x: float, least: float, most: float) -> float:
            return max(least, x if x < most else round((math.ceil(most / GRID_UM - 1e-6) - 1) * GRID_UM, 2))

        return within(width_um, self.wmin, self.wmax), within(length_um, self.lmin, self.lmax)


class KitMos(NamedTuple):
    """A transistor: the name of its cards, and that of the subcircuit in which the kit ships them, if any."""

    model: str
    subcircuit: str | None = None
    bins: tuple[Bin, ...] = (Bin(),)


def statements(text: str) -> list[str]:
    """The lines, with no comments, and with continuation lines joined."""
    joined = " ".join(re.split(r"\n\s*\+", _COMMENT.sub("", text.replace("\r", ""))))
    return [" ".join(words) for line in joined.splitlines() if (words := line.split())]


def sections(path: Path) -> dict[str, list[str]]:
    """The statements of each `.lib` section of a file. Those outside all of them are under ""."""
    try:
        return _sections(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@lru_cache(maxsize=16)
def _sections(content: bytes) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"": []}
    current = found[""]
    for line in statements(content.decode("utf-8-sig", errors="replace")):
        word, *rest = line.lower().split(" ", 2)
        if word == ".endl":
            current = found[""]
        elif word == ".lib" and len(rest) == 1:
            current = found.setdefault(rest[0], [])
        else:
            current.append(line)
    return found


def read(path: Path, section: str = "", within: tuple[tuple[Path, str], ...] = ()) -> Iterator[str]:
    """The statements of a file or of one section, in lower case, with those of all that it includes."""
    here = path.resolve(), section.lower()
    if here in within:
        raise InputError(f"{path} includes itself")
    if (lines := sections(path).get(section.lower())) is None:
        raise InputError(f"{path} has no section {section!r}")
    for line in lines:
        if named := _FILE.match(line):
            other = path.parent / os.path.expanduser(os.path.expandvars(named[1] or named[2]))
            yield from read(other, named[3].strip("'\"") * (line[1] in "lL"), (*within, here))
        else:
            yield line.lower()


def number(text: str) -> float | None:
    """The value of a SPICE number, such as `2.5meg`; of an expression, None."""
    found = _NUMBER.fullmatch(text.strip(" {}'()"))
    return float(found[1]) * 10.0 ** _PREFIXES.get(found[2], 0) if found else None


def assignments(line: str) -> dict[str, str]:
    parts = _ASSIGNED.split(line)
    return {name: value.strip(" ,") for name, value in zip(parts[1::2], parts[2::2], strict=True)}


def positional(line: str) -> list[str]:
    """The words before the first assignment."""
    return _ASSIGNED.split(line, maxsplit=1)[0].replace("params:", "").split()


@dataclass
class Scope:
    """What a library, or one subcircuit in it, defines. `cards` has the bins of each model."""

    ports: tuple[str, ...] = ()
    parameters: dict[str, str] = field(default_factory=dict)
    cards: dict[str, list[str]] = field(default_factory=dict)
    subcircuits: dict[str, Scope] = field(default_factory=dict)
    elements: list[str] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)


def parse(lines: Iterable[str]) -> Scope:
    scopes = [Scope()]
    for line in lines:
        scope, (word, name, *_) = scopes[-1], [*line.split(" ", 2), ""]
        if word == ".subckt":
            scopes.append(Scope(tuple(positional(line)[2:]), assignments(line)))
            scope.subcircuits.setdefault(name, scopes[-1])
        elif word == ".ends" and len(scopes) > 1:
            scopes.pop()
        elif word == ".model":
            scope.cards.setdefault(re.sub(r"\.\d+$", "", name), []).append(line)
        elif word == ".param":
            scope.parameters |= assignments(line)
        elif word.startswith(".opt"):
            scope.options |= {key: value.partition(" ")[0] for key, value in assignments(line).items()}
        elif not word.startswith("."):
            scope.elements.append(line)
    return scopes[0]


def _bins(cards: Sequence[str]) -> tuple[Bin, ...]:
    def limit(card: str, name: str) -> float:
        given = re.search(rf"{name} ?= ?(\S+)", card)
        metres = number(given[1]) if given else None
        return Bin._field_defaults[name] if metres is None else round(metres * 1e6, 6)

    return tuple(Bin(*(limit(card, name) for name in Bin._fields)) for card in cards)


def transistor(library: Scope, name: str) -> tuple[KitMos, list[str]]:
    """A transistor of the kit and, if it is a subcircuit, what replaces that: its cards, and itself without them.

    ngspice copies a subcircuit's cards for every instance, at 60 ms each for sky130's 88 bins, and the
    subcircuit lets no threshold shift through. Outside, one set serves all.
    """
    if cards := library.cards.get(name.lower()):
        return KitMos(name, None, _bins(cards)), []
    if not (inner := library.subcircuits.get(name.lower())):
        raise InputError(f"its files define no model and no subcircuit {name!r}")
    words = inner.elements[0].split() if len(inner.elements) == 1 else [""]
    passed = {key: value.strip("{}' ") for key, value in assignments(" ".join(words)).items()}
    plain = words[0][:1] == "m" and tuple(words[1:5]) == inner.ports and len(words) > 5
    if not plain or (passed.get("w"), passed.get("l")) != ("w", "l"):
        raise InputError(f"the subcircuit {name} must be one transistor, with its own four ports, w and l")
    if not (cards := inner.cards.get(words[5]) or library.cards.get(words[5])):
        raise InputError(f"its files define no model {words[5]!r}")

    def without_instance(expression: re.Match[str]) -> str:
        """The instance's size may only scale a random draw, which hwsim makes itself."""
        text, draws = _DRAW.subn(r"(\1)", expression[0])
        if not draws and not inner.parameters.keys().isdisjoint(_NAME.findall(text)):
            raise InputError(f"the cards of {name} depend on each instance's parameters, in {text}")
        return _NAME.sub(lambda word: inner.parameters.get(word[0], word[0]), text)

    model = f"{name.lower()}__card"
    renamed = (card.replace(words[5], model, 1) for card in cards)
    lifted = [re.sub(r"\{[^}]*\}|'[^']*'", without_instance, card) for card in renamed]
    added = {key: value for key, value in {"m": "1", "delvto": "0"}.items() if key not in passed}
    lifted += [
        " ".join([".subckt", name, *inner.ports, *map("=".join, (inner.parameters | added).items())]),
        " ".join(["m0", *inner.ports, model, *words[6:], *(f"{key}={{{key}}}" for key in added)]),
        ".ends",
    ]
    return KitMos(model, name, _bins(cards)), lifted


def standing_alone(library: Scope, cards: Sequence[str]) -> list[str]:
    """These cards, after the few of the library's parameters that they need. sky130's 8,000 take ngspice 2 s."""
    needed: dict[str, str] = {}

    def gather(text: str) -> None:
        for name in _NAME.findall(text):
            if name in library.parameters and name not in needed:
                needed[name] = _DRAW.sub(r"(\1)", library.parameters[name])
                gather(needed[name])

    gather(" ".join(dict.fromkeys(re.findall(r"\{[^}]*\}|'[^']*'", " ".join(cards)))))
    options = [f".option {name}={value}" for name, value in library.options.items()]
    return [
        *options,
        *(f".param {name}={needed[name]}" for name in library.parameters if name in needed),
        *cards,
    ]
