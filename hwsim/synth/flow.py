"""From a design to its figures."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import overload

from hwsim import progress
from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.netlist import Netlist
from hwsim.options import refusing_unknown
from hwsim.rtl import estimate as quick
from hwsim.rtl.export import verilog
from hwsim.rtl.stream import identifiers
from hwsim.synth import fpga
from hwsim.synth.gates import standard_cells
from hwsim.synth.parts import part_named
from hwsim.synth.programs import locate
from hwsim.synth.result import Resources, Synthesis
from hwsim.synth.routing import cell_owners, place_and_route

File = str | os.PathLike[str] | None


@overload
def synthesise(
    design: Netlist | Design, target: str = ..., *, route: bool = ..., liberty: File = ..., units: bool = ...
) -> Synthesis: ...
@overload
def synthesise(
    design: Netlist | Design,
    target: str = ...,
    *,
    estimate: bool,
    route: bool = ...,
    liberty: File = ...,
    units: bool = ...,
) -> Synthesis | quick.Estimate: ...
@refusing_unknown
def synthesise(
    design: Netlist | Design,
    target: str = "ice40-up5k",
    *,
    route: bool = False,
    liberty: File = None,
    units: bool = True,
    estimate: bool = False,
) -> Synthesis | quick.Estimate:
    """The area, and on request the clock rate, of the `top.v` that `export` writes for a netlist or design.

    `target` is an FPGA in `PARTS`, or `asic` for standard cells. `route` adds the clock rate, if the design
    fits. `liberty` is a file of standard cells, and adds the area in µm². Without `units`, an FPGA's totals
    come alone, in about half the time. `estimate` counts iCE40 LUT4s from the structure, without Yosys.

    Returns a `Synthesis`, or with `estimate` an `Estimate`; a design that does not fit is a result too.
    Raises `InputError` for an unknown target, options that do not go together, an unreadable library or
    a design too large for its architecture, and `ToolError` if Yosys or nextpnr is missing or fails.
    """
    design, part = as_design(design), part_named(target)
    if estimate:
        if route or liberty or part is None or part.family != "ice40":
            raise InputError("--estimate is for iCE40 area only; the rest needs synthesis")
        return quick.estimate(design.datapath.pruned(design.exported), design.fold)
    library = None if liberty is None else _read_library(Path(liberty))
    locate("yosys")
    if route:
        if part is None:
            raise InputError("routing needs an FPGA as the target")
        locate(f"nextpnr-{part.family}")
    top = design.top()
    datapath = top.datapath
    text = verilog.sources(top, design.longest)["top.v"]
    names = identifiers(datapath.net.signals)
    instances = {f"u_{names[unit.name]}": datapath.owners[unit.name] for unit in datapath.net.units}

    found = Synthesis(part, Resources(), {}, max(top.timing.interval.values()))
    if library is not None or part is None:
        found = replace(found, gates=standard_cells(text, instances, library))
    if part is None:
        return found
    module = fpga.mapped(text, part)
    found = replace(
        found, total=fpga.count(module), units=fpga.by_unit(text, part, instances) if units else {}
    )
    if route and found.fits:
        return replace(found, routing=place_and_route(module, part, cell_owners(module, text, instances)))
    if route:
        progress.note(f"The design does not fit {part.name}, so it was not routed.")
    return found


def _read_library(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if b"library" not in content:
        raise InputError(f"{path} is not a Liberty file: it declares no library")
    return content
