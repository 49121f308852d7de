"""The FPGAs that a design can be mapped to, and what each holds."""

from __future__ import annotations

from dataclasses import dataclass

from hwsim.errors import InputError

ASIC = "asic"  # the target with no FPGA: standard cells only


@dataclass(frozen=True)
class Part:
    """A logic cell is one LUT4 and one flip-flop."""

    name: str
    cells: int
    rams: int
    dsps: int
    package: str

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    @property
    def ram_bits(self) -> int:
        return 4096 if self.family == "ice40" else 18432

    @property
    def dsp_bits(self) -> int:
        """Of each operand."""
        return 16 if self.family == "ice40" else 18

    @property
    def command(self) -> str:
        """Yosys's stock script. `synth_ecp5` uses DSPs without being asked."""
        return f"synth_{self.family}" + (" -dsp" if self.family == "ice40" and self.dsps else "")

    @property
    def options(self) -> list[str]:
        """How nextpnr is told of this part."""
        return [f"--{self.name.partition('-')[2]}", "--package", self.package]


PARTS = {
    part.name: part
    for part in (
        Part("ice40-hx1k", 1280, 16, 0, "tq144"),
        Part("ice40-up5k", 5280, 30, 8, "sg48"),
        Part("ice40-lp8k", 7680, 32, 0, "cm225"),
        Part("ice40-hx8k", 7680, 32, 0, "ct256"),
        Part("ecp5-25k", 24288, 56, 28, "CABGA381"),
        Part("ecp5-45k", 43848, 108, 72, "CABGA381"),
        Part("ecp5-85k", 83640, 208, 156, "CABGA381"),
    )
}
# Plain `ice40` is a part without DSPs, so that its figures are those of a bare `synth_ice40`.
_FAMILIES = {"ice40": "ice40-hx8k", "ecp5": "ecp5-85k"}


def part_named(target: str) -> Part | None:
    """The part that a user means, or None for standard cells."""
    name = target.strip().lower()
    name = _FAMILIES.get(name, name)
    for part in PARTS.values():
        if name in (part.name, part.name.partition("-")[2]):
            return part
    if name != ASIC:
        raise InputError(f"no target is named {target!r}; choose {', '.join([*PARTS, *_FAMILIES, ASIC])}")
    return None
