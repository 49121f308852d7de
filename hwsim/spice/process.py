"""A process: its device models, and the few figures that the cells are designed and judged with."""

from __future__ import annotations

import math
import os
import re
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from hwsim.cache import cache_folder, digest
from hwsim.errors import InputError
from hwsim.files import replacing
from hwsim.spice.options import DEFAULTS, ROOM_CELSIUS, SUPPLY_VOLTS, AnalogOptions, check_within

PROCESS_FILE = "process.toml"
_VOLTS_PER_KELVIN = 8.617333e-5
_WORD = re.compile(r"[A-Za-z0-9_.]+")
_INCLUDE = re.compile(rb"""\n[ \t]*\.(?:inc|lib)\w*[ \t]+(?:["']([^"'\n]+)|(\S+))""", re.IGNORECASE)

# GlobalFoundries' open 180 nm models, as a process file would describe them.
_GF180MCU = {
    "name": "GF180MCU",
    "include": ["design.ngspice"],
    "library": "sm141064.ngspice",
    "corners": ["typical", "ff", "ss", "fs", "sf"],
    "nmos": "nmos_3p3",
    "pmos": "pmos_3p3",
}


@dataclass(frozen=True)
class Process:
    """`models` is the SPICE text that defines the devices, and `digest` stands for the files that it reads.

    `slope` and `drain_per_volt` describe the unit nMOS in weak inversion with its source at 0.9 V: its
    slope factor, and the share by which its current grows per volt on the drain. The matching figures
    are Pelgrom's, for the difference of a pair.
    """

    name: str
    models: str
    nmos: str
    pmos: str
    corner: str = "typical"
    digest: str = ""
    corners: tuple[str, ...] = ("typical",)
    celsius: float = ROOM_CELSIUS
    bias: float = 1.0
    supply_volts: float = 3.3
    slope: float = 1.29
    drain_per_volt: float = 0.08
    avt_n_mv_um: float = 7.1
    avt_p_mv_um: float = 6.7
    abeta_percent_um: float = 1.0
    acap_percent_um: float = 1.0
    cap_ff_per_um2: float = 2.0

    def __str__(self) -> str:
        return (
            f"{self.name}, {self.corner}, {self.celsius:g} °C, {self.supply_volts:g} V"
            + f", bias × {self.bias:g}" * (self.bias != 1)
        )

    @property
    def volts_per_nat(self) -> float:
        """The step in gate voltage that multiplies a weak-inversion current by e."""
        return self.slope * _VOLTS_PER_KELVIN * (self.celsius + 273.15)


_FIGURES = [
    field.name for field in fields(Process) if field.type == "float" and field.name not in ("celsius", "bias")
]


def load_process(options: AnalogOptions = DEFAULTS) -> Process:
    """The generic card, GF180MCU's folder, or a folder with a process file (or that file itself)."""
    if options.pdk is not None:
        process = _from_description(*_description(Path(options.pdk).resolve()), options.corner)
    elif options.corner in (None, "typical"):
        card = files(__package__).joinpath("generic.lib").read_text(encoding="utf-8")
        process = Process("generic", card.strip(), "generic_n", "generic_p")
    else:
        raise InputError(
            f"the generic card has no corner {options.corner!r}; corners come with a foundry's --pdk"
        )
    supply = options.supply or process.supply_volts
    check_within("supply", supply, *SUPPLY_VOLTS, "V")
    return replace(
        process, bias=float(options.bias), celsius=float(options.temperature), supply_volts=float(supply)
    )


def _description(path: Path) -> tuple[Path, dict[str, Any]]:
    file = path / PROCESS_FILE if path.is_dir() else path
    if file.is_file():
        try:
            return file.parent, tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the process file {file}: {error}") from None
    if (path / str(_GF180MCU["library"])).is_file():
        return path, _GF180MCU
    raise InputError(f"{path} is no process: it needs {PROCESS_FILE}, or GF180MCU's {_GF180MCU['library']}")


def _contents(paths: Sequence[Path]) -> Iterator[bytes]:
    """Of these files, and of all that they include in turn."""
    found = list(paths)
    for path in found:
        yield (content := path.read_bytes())
        for name in dict.fromkeys(map(b"".join, _INCLUDE.findall(b"\n" + content))):
            included = path.parent / os.path.expanduser(name.decode(errors="replace"))
            if os.path.isfile(included) and not any(map(included.samefile, found)):
                found.append(included)


def _unspaced(library: Path, version: str) -> Path:
    """ngspice cuts a library's path at a space, quoted or not, so such a folder is reached through the cache."""
    if " " not in str(library):
        return library
    link = cache_folder("processes").absolute() / digest([bytes(library.parent), version]).hex()[:16]
    if " " in str(link / library.name):
        raise InputError(f"ngspice cannot read a library with a space in its path: {library}")
    if not link.exists():
        with replacing(link) as scratch:
            try:
                scratch.symlink_to(library.parent, target_is_directory=True)
            except OSError:  # on Windows, links are a privilege
                shutil.copytree(library.parent, scratch)
    return link / library.name


def _from_description(folder: Path, given: dict[str, Any], corner: str | None) -> Process:
    def require(rule: object, fault: str) -> None:
        if not rule:
            raise InputError(f"the process in {folder}: {fault}")

    def texts(key: str) -> list[str]:
        found = given.get(key, [])
        found = found if isinstance(found, list) else [found]
        require(all(isinstance(text, str) and text.isprintable() for text in found), f"{key} must be text")
        return found

    for key, value in given.items():
        require(key in (*_GF180MCU, *_FIGURES), f"{key!r} is not one of {', '.join([*_GF180MCU, *_FIGURES])}")
        if key in _FIGURES:
            require(type(value) in (int, float) and 0 < value < math.inf, f"{key} must be a number above 0")
    for key in ("name", "nmos", "pmos"):
        require(isinstance(given.get(key), str) and texts(key), f"it needs {key}")
    corners = texts("corners") or ["typical"]
    for word in (given["nmos"], given["pmos"], *corners):
        require(_WORD.fullmatch(word), f"{word!r} is not a SPICE name")
    corner = corners[0] if corner is None else corner
    require(corner in corners, f"it has no corner {corner!r}; it has {', '.join(corners)}")

    includes, libraries = ([folder / name for name in texts(key)] for key in ("include", "library"))
    require(includes or libraries, "it needs include or library, to say where the models are")
    for path in includes + libraries:
        require(path.is_file(), f"{path.name} is missing")
        require(str(path).isprintable() and not set(str(path)) & set("\"';$"), f"SPICE cannot quote {path}")
    version = digest(_contents(includes + libraries)).hex()
    lines = [f'.include "{path}"' for path in includes] + [
        f'.lib "{_unspaced(path, version)}" {corner}' for path in libraries
    ]
    figures: dict[str, Any] = {key: float(given[key]) for key in _FIGURES if key in given}
    names = given["nmos"], given["pmos"]
    return Process(given["name"], "\n".join(lines), *names, corner, version, tuple(corners), **figures)
