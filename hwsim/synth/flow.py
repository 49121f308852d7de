"""From a design to its figures."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from hwsim import progress
from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.netlist import Netlist
from hwsim.synth import fpga
from hwsim.synth.gates import standard_cells
from hwsim.synth.parts import part_named
from hwsim.synth.programs import locate
from hwsim.synth.result import Resources, Synthesis
from hwsim.synth.routing import cell_owners, place_and_route


def synthesise(
    design: Netlist | Design,
    target: str = "ice40-up5k",
    *,
    route: bool = False,
    liberty: str | os.PathLike[str] | None = None,
    units: bool = True,
) -> Synthesis:
    """The cost of the `top.v` that `export` writes, on an FPGA or, for the target `asic`, as standard cells.

    `route` adds the clock rate, if the design fits. `liberty` adds its area in that library's cells.
    Without `units`, an FPGA's totals come alone, in about half the time.
    """
    from hwsim.rtl.export import verilog
    from hwsim.rtl.limits import check_design_size
    from hwsim.rtl.stream import identifiers
    from hwsim.rtl.top import Top

    design, part = as_design(design), part_named(target)
    library = None if liberty is None else _read_library(Path(liberty))
    locate("yosys")
    if route:
        if part is None:
            raise InputError("routing needs an FPGA as the target")
        locate(f"nextpnr-{part.family}")
    check_design_size(design, design.exported)
    datapath = design.datapath.pruned(design.exported)
    top = Top(datapath, design.fold)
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
