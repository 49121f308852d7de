"""A process: its device models, and the few figures that the cells are designed and judged with."""

from __future__ import annotations

import math
import re
import shutil
import tomllib
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from hwsim.cache import cache_folder, digest
from hwsim.errors import InputError
from hwsim.files import replacing
from hwsim.spice import library
from hwsim.spice.library import KitMos
from hwsim.spice.options import DEFAULTS, ROOM_CELSIUS, SUPPLY_VOLTS, AnalogOptions, check_within

PROCESS_FILE = "process.toml"
# Where a kit keeps its ngspice files: as open_pdks installs it, and in the foundries' repositories.
MODEL_FOLDERS = ".", "libs.tech/ngspice", "models/ngspice", "models"
DIFFUSION_UM = 0.3  # of a drain or source that two fingers share
_VOLTS_PER_KELVIN = 8.617333e-5
_WORD = re.compile(r"[A-Za-z0-9_.]+")
_TEXTS = "name", "include", "library", "corners", "nmos", "pmos"
_SIGNED = "match_length_um", "match_width_um"


@dataclass(frozen=True)
class Process:
    """`models` is the SPICE text that defines the devices, and `digest` stands for the files that it reads.

    `slope` and `drain_per_volt` describe the unit nMOS in weak inversion with its source at 0.9 V: its
    slope factor, and the share by which its current grows per volt on the drain. A large pMOS whose
    W / L is `mirror_aspect` has the gate voltage of an amplifier's pull-up. The matching figures
    are Pelgrom's, for the difference of a pair, on a gate that is smaller than drawn by `match_length_um`
    and `match_width_um`. `scale` is the metres that a size of 1 stands for in a deck.
    """

    name: str
    models: str = field(repr=False)
    nmos: KitMos = field(repr=False)
    pmos: KitMos = field(repr=False)
    corner: str = "typical"
    digest: str = ""
    corners: tuple[str, ...] = ("typical",)
    scale: float = 1.0
    celsius: float = ROOM_CELSIUS
    bias: float = 1.0
    supply_volts: float = 3.3
    slope: float = 1.29
    split_slope: float = 1.245
    bend_nats: float = 0.053
    drain_per_volt: float = 0.08
    mirror_aspect: float = 0.5
    avt_n_mv_um: float = 7.1
    avt_p_mv_um: float = 6.7
    abeta_n_percent_um: float = 1.0
    abeta_p_percent_um: float = 1.0
    match_length_um: float = 0.0
    match_width_um: float = 0.0
    acap_percent_um: float = 1.0
    cap_ff_per_um2: float = 2.0
    cap_unit_ff: float = 2.0
    ohms_per_um2: float = 3000.0
    ares_percent_um: float = 2.0

    def __str__(self) -> str:
        return (
            f"{self.name}, {self.corner}, {self.celsius:g} °C, {self.supply_volts:g} V"
            + f", bias × {self.bias:g}" * (self.bias != 1)
        )

    @property
    def volts_per_nat(self) -> float:
        """The step in gate voltage that multiplies a weak-inversion current by e."""
        return self.slope * _VOLTS_PER_KELVIN * (self.celsius + 273.15)

    @property
    def bend(self) -> float:
        """`bend_nats` at the chip's own unit current. It grows as the root of the current."""
        return self.bend_nats * math.sqrt(self.bias)

    def mos(self, polarity: str) -> KitMos:
        return self.nmos if polarity == "n" else self.pmos

    def drawn(self, polarity: str, width_um: float, length_um: float) -> tuple[float, float]:
        """The nearest width and length that the kit's models cover."""
        return _nearest(self.mos(polarity).bins, width_um, length_um)

    def geometry(self, polarity: str, width_um: float, length_um: float) -> str:
        """A transistor's sizes, in the kit's units. A size that its models do not cover is refused."""
        if (near := self.drawn(polarity, width_um, length_um)) != (width_um, length_um):
            raise InputError(
                f"{self.name} has no {polarity}MOS of {width_um:g}/{length_um:g} µm; "
                f"the nearest is {near[0]:g}/{near[1]:g}"
            )
        k, u, p = (1, "u", "p") if self.scale == 1 else (1e-6 / self.scale, "", "")
        area, edge = f"{width_um * DIFFUSION_UM * k * k:g}{p}", f"{(width_um + 2 * DIFFUSION_UM) * k:g}{u}"
        return f"w={width_um * k:g}{u} l={length_um * k:g}{u} ad={area} as={area} pd={edge} ps={edge}"

    def mos_sigmas(
        self, polarity: str, width_um: float, length_um: float, count: float = 1
    ) -> tuple[float, float]:
        """The spread of the threshold, in volts, and of the gain, for `count` transistors in parallel."""
        width, length = width_um - self.match_width_um, length_um - self.match_length_um
        if min(width, length) <= 0:
            raise InputError(
                f"{self.name}: its matching leaves no area to a {width_um:g}/{length_um:g} µm gate"
            )
        root = math.sqrt(2 * count * width * length)
        if polarity == "n":
            return self.avt_n_mv_um / 1e3 / root, self.abeta_n_percent_um / 100 / root
        return self.avt_p_mv_um / 1e3 / root, self.abeta_p_percent_um / 100 / root

    def cap_sigma(self, farads: float) -> float:
        """The relative spread of one capacitor."""
        return self.acap_percent_um / 100 / math.sqrt(2 * farads * 1e15 / self.cap_ff_per_um2)


@lru_cache(maxsize=256)
def _nearest(bins: tuple[library.Bin, ...], *size: float) -> tuple[float, float]:
    return min((each.nearest(*size) for each in bins), key=lambda near: math.dist(near, size))


_FIGURES = [
    f.name for f in fields(Process) if f.type == "float" and f.name not in ("scale", "celsius", "bias")
]
_KEYS = *_TEXTS, *_FIGURES, "abeta_percent_um"


def load_process(options: AnalogOptions = DEFAULTS) -> Process:
    """The generic card, the folder of a kit in `kits.toml`, or a folder with a process file (or that file itself)."""
    if options.pdk is not None:
        process = _from_description(*_description(Path(options.pdk).resolve()), options.corner)
    elif options.corner in (None, "typical"):
        card = files(__package__).joinpath("generic.lib").read_text(encoding="utf-8")
        process = Process("generic", card.strip(), KitMos("generic_n"), KitMos("generic_p"))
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
    kits = tomllib.loads(files(__package__).joinpath("kits.toml").read_text(encoding="utf-8"))["kit"]
    for kit in kits:
        for folder in (path / name for name in MODEL_FOLDERS if (path / name / kit["library"]).is_file()):
            shipped, text = library.sections(folder / kit["library"]), (folder / kit["library"]).read_bytes()
            kit["corners"] = [corner for corner in kit["corners"] if corner in shipped] or kit["corners"]
            editions = kit.pop("editions", [])
            return folder, kit | next((each for each in editions if each["nmos"].encode() in text), {})
    known = ", or ".join(f"{kit['name']}'s {kit['library']}" for kit in kits)
    raise InputError(f"{path} is no process: it needs {PROCESS_FILE}, or {known}")


def _unspaced(file: Path, version: str) -> Path:
    """ngspice cuts a library's path at a space, quoted or not, so such a folder is reached through the cache."""
    if " " not in str(file):
        return file
    link = cache_folder("processes").absolute() / digest([bytes(file.parent), version]).hex()[:16]
    if " " in str(link / file.name):
        raise InputError(f"ngspice cannot read a library with a space in its path: {file}")
    if not link.exists():
        with replacing(link) as scratch:
            try:
                scratch.symlink_to(file.parent, target_is_directory=True)
            except OSError:  # on Windows, links are a privilege
                shutil.copytree(file.parent, scratch)
    return link / file.name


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
        require(key in _KEYS, f"{key!r} is not one of {', '.join(_KEYS)}")
        if key in _SIGNED:
            require(type(value) in (int, float) and abs(value) < 1, f"{key} must be a number from -1 to 1")
        elif key not in _TEXTS and not (key.startswith("abeta") and value == 0):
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
    try:
        parts = [(path, "") for path in includes] + [(path, corner) for path in libraries]
        lines = tuple(line for part in parts for line in library.read(*part))
        version, nmos, pmos, scale, lifted = _devices(lines, given["nmos"], given["pmos"])
    except InputError as error:
        raise InputError(f"the process in {folder}: {error}") from None
    models = lifted or "\n".join(
        [f'.include "{path}"' for path in includes]
        + [f'.lib "{_unspaced(path, version)}" {corner}' for path in libraries]
    )
    both = {f"abeta_{x}_percent_um": given["abeta_percent_um"] for x in "np" if "abeta_percent_um" in given}
    figures: dict[str, Any] = {key: float(value) for key, value in (both | given).items() if key in _FIGURES}
    return Process(given["name"], models, nmos, pmos, corner, version, tuple(corners), scale, **figures)


@lru_cache(maxsize=8)
def _devices(lines: tuple[str, ...], *names: str) -> tuple[str, KitMos, KitMos, float, str]:
    """A digest of the models, the two transistors and the scale; and, for subcircuits, what replaces the files."""
    kit = library.parse(lines)
    (nmos, n_cards), (pmos, p_cards) = (library.transistor(kit, name) for name in names)
    if bool(n_cards) != bool(p_cards):
        raise InputError("nmos and pmos must both be models, or both be subcircuits")
    lifted = library.standing_alone(kit, n_cards + p_cards) if n_cards else []
    scale = library.number(kit.options.get("scale", "1")) or 1.0
    return digest(["\n".join(lines)]).hex(), nmos, pmos, scale, "\n".join(lifted)
