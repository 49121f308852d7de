"""What a design costs on a target, by the quick estimate: the number that tuning minimises, and whether it fits."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass

from hwsim import progress
from hwsim.design import Design
from hwsim.errors import InputError, ToolError
from hwsim.fixed import Datapath
from hwsim.rtl.architecture import Fold
from hwsim.rtl.estimate import LUTS, Estimate, estimate
from hwsim.synth.asic.liberty import read_liberty
from hwsim.synth.asic.library import NAND, Library, generic_library
from hwsim.synth.flow import synthesise
from hwsim.synth.parts import Part, part_named
from hwsim.synth.result import Resources, Synthesis

# Gate equivalents for each thing that the estimate counts, apart from flip-flops, which the library prices.
GATES = {
    "adder bit": 6.5,
    "tree bit": 6.5,
    "comparator bit": 3.5,
    "multiplexer bit": 2.0,
    "buffer bit": 1.4,
    "memory bit": 1.9,
    "shifter bit": 2.0,
    "saturation bit": 1.5,
    "multiplier bit": 8.5,
    "sign bit": 4.0,
    "table LUT": 2.2,
    "ROM LUT": 1.8,
    "register bit": 1.2,
    "gate": 4.0,
    "counter bit": 4.0,
    "lane": 8.0,
    "strobe": 12.0,
    "interface": 50.0,
}
DOUBT = 1.4  # an estimate within this factor of a part's limit does not decide whether a design fits


@dataclass(frozen=True)
class Priced(Estimate):
    """An estimate whose `cost` is at a target's prices."""

    prices: Mapping[str, float]

    @property
    def cost(self) -> float:
        return sum(price * self.total(thing) for thing, price in self.prices.items())

    @property
    def shares(self) -> dict[str, float]:
        """The cost of each unit."""
        return {
            unit: sum(self.prices.get(thing, 0) * n for thing, n in counts.items())
            for unit, counts in self.counts.items()
        }

    def total(self, thing: str) -> float:
        return sum(counts.get(thing, 0) for counts in self.counts.values())


@dataclass(frozen=True)
class Fpga:
    """Costs are in logic cells. A RAM block or a DSP is worth as large a share of the part's cells as of its kind."""

    part: Part
    area_unit = "LUT4s"

    @property
    def unit(self) -> str:
        return f"cost on {self.part.name}, with RAM and DSPs priced as logic cells"

    @property
    def _logic(self) -> dict[str, float]:
        return LUTS | ({"multiplier bit": 0, "sign bit": 0} if self.part.dsps else {})

    @property
    def _dsp(self) -> str:
        return f"{self.part.dsp_bits}-bit multiplier"

    def estimate(self, datapath: Datapath, fold: Fold) -> Priced:
        part = self.part
        blocks = {
            "RAM bit": part.cells / part.rams / part.ram_bits,
            self._dsp: part.dsps and part.cells / part.dsps,
        }
        return Priced(estimate(datapath, fold).counts, self._logic | blocks)

    def shown(self, cost: float) -> float:
        return cost

    def area(self, datapath: Datapath, fold: Fold) -> Priced:
        """The logic alone, in `area_unit`."""
        return Priced(estimate(datapath, fold).counts, self._logic)

    def fit(self, design: Design) -> Synthesis:
        """By the estimate, or where that is too close to a limit to tell, by synthesis."""
        part = self.part
        found = self.area(design.pruned_datapath(design.exported), design.fold)
        flip_flops = found.total("stored bit") - found.total("memory bit")
        used = Resources(
            luts=round(found.cost),
            flip_flops=round(flip_flops),
            rams=math.ceil(found.total("RAM block") * 4096 / part.ram_bits),
            dsps=round(found.total(self._dsp)) if part.dsps else 0,
            cells=round(
                found.cost + flip_flops / 2 * (part.family == "ice40")
            ),  # about half share a LUT's cell
        )
        top = design.top()
        guess = Synthesis(part, used, {}, top.timing.pace * top.datapath.net.period, basis="estimated")
        if 1 / DOUBT < max(needed / held for needed, held in guess.needs.values() if held) < DOUBT:
            try:
                return synthesise(design, part.name, units=False)
            except ToolError as error:
                progress.note(
                    f"The estimate is close to the part's limit, and only synthesis can tell: {error}"
                )
        return guess


@dataclass(frozen=True)
class StandardCells:
    """Costs are in gate equivalents, and are shown in µm² if the library is a real one."""

    library: Library

    @property
    def unit(self) -> str:
        return f"area in {self.area_unit}"

    @property
    def area_unit(self) -> str:
        return "gate equivalents" if self.library.name is None else "µm²"

    def estimate(self, datapath: Datapath, fold: Fold) -> Priced:
        flip_flop = self.library.flip_flop.area / self.library.logic[NAND].area
        return Priced(estimate(datapath, fold).counts, GATES | {"stored bit": flip_flop})

    def shown(self, cost: float) -> float:
        return cost if self.library.name is None else cost * self.library.logic[NAND].area

    def area(self, datapath: Datapath, fold: Fold) -> Priced:
        """In `area_unit`."""
        found = self.estimate(datapath, fold)
        return Priced(found.counts, {thing: self.shown(price) for thing, price in found.prices.items()})

    def fit(self, design: Design) -> None:
        """A chip is made as large as its design."""


Target = Fpga | StandardCells


def target_named(name: str, liberty: str | os.PathLike[str] | None = None) -> Target:
    part = part_named(name)
    if part and liberty is not None:
        raise InputError(f"a Liberty file is for --target asic, not for {part.name}")
    return (
        Fpga(part) if part else StandardCells(generic_library() if liberty is None else read_liberty(liberty))
    )
