"""From a design to its figures."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from hwsim import progress
from hwsim.design import Source, as_design
from hwsim.errors import InputError
from hwsim.files import write_bundle
from hwsim.netlist import bind
from hwsim.netlist.batch import Data
from hwsim.options import refusing_unknown
from hwsim.rtl import estimate as quick
from hwsim.rtl.export import verilog
from hwsim.rtl.stream import identifiers
from hwsim.synth import fpga
from hwsim.synth.asic.liberty import read_liberty
from hwsim.synth.asic.library import generic_library
from hwsim.synth.parts import Part, part_named
from hwsim.synth.programs import locate
from hwsim.synth.result import Resources, Synthesis
from hwsim.synth.routing import cell_owners, place_and_route

File = str | os.PathLike[str] | None


def check_frame_rate(hertz: float) -> None:
    if not 0 < hertz < math.inf:
        raise InputError(f"the frame rate must be above 0 Hz, not {hertz}")


def require_programs(part: Part | None, route: bool) -> None:
    """Those that synthesis will run."""
    if route and part is None:
        raise InputError("routing needs an FPGA as the target")
    locate("yosys")
    if route and part:
        locate(f"nextpnr-{part.family}")


@overload
def synthesise(
    design: Source, target: str = ..., *, estimate: Literal[False] = ..., **options: Any
) -> Synthesis: ...
@overload
def synthesise(
    design: Source, target: str = ..., *, estimate: bool, **options: Any
) -> Synthesis | quick.Estimate: ...
@refusing_unknown  # type: ignore[misc]
def synthesise(
    design: Source,
    target: str = "ice40-up5k",
    *,
    route: bool = False,
    liberty: File = None,
    units: bool = True,
    estimate: bool = False,
    X: Data | None = None,
    lengths: ArrayLike | None = None,
    U: ArrayLike | None = None,
    frame_rate: float | None = None,
    all_data: bool = False,
    folder: File = None,
    name: str = "top",
) -> Synthesis | quick.Estimate:
    """What the Verilog that `export` writes costs: its area, its clock rate, and in standard cells its energy.

    Args:
        design: A design, a netlist or models.
        target: An FPGA in `PARTS`, or `asic` for standard cells.
        route: Add an FPGA's clock rate, if the design fits.
        liberty: A file of standard cells, which may be gzipped. It adds their area in µm², and their timing.
        units: Without it, an FPGA's totals come alone, in about half the time.
        estimate: Only count iCE40 LUT4s from the structure, without Yosys.
        X, lengths, U: Data to run on the standard cells, for their energy and to check them.
        frame_rate: The rows of output each second, for the power; by default the front end's, or else 100.
        all_data: Simulate all of the data, and not only as much as takes about ten seconds.
        folder, name: Write the standard cells to `gates.v` in this folder, as a module of this name.

    Returns:
        A `Synthesis`, or with `estimate` an `Estimate`. A design that does not fit is a result too.

    Raises:
        InputError: The target is unknown, options do not go together, the library is damaged or unsuitable,
            the data does not suit the design, or the design is too large for its architecture.
        ToolError: Yosys or nextpnr is missing or fails, or the cells' answers differ from the integer model's.
    """
    from hwsim.synth.asic.flow import Workload, require_power_tables, standard_cells  # Numba is slow to load

    design, part = as_design(design), part_named(target)
    if estimate:
        if route or liberty or folder or X is not None or part is None or part.family != "ice40":
            raise InputError("--estimate is for iCE40 area only; the rest needs synthesis")
        return quick.estimate(design.datapath.pruned(design.exported), design.fold)
    library = read_liberty(liberty) if liberty is not None else None if part else generic_library()
    if library is None and (folder or X is not None):
        raise InputError("DATA and -o are for standard cells; add --target asic --liberty FILE")
    if frame_rate is None:
        frame_rate = design.frame_rate
    check_frame_rate(frame_rate)
    verilog.check_name(name)
    workload = None
    if library and X is not None:
        require_power_tables(library)
        workload = Workload(bind(design.pruned_net(design.exported), X, lengths, U), frame_rate, all_data)
    require_programs(part, route)
    top = design.top()
    datapath = top.datapath
    names = identifiers(datapath.net.signals)
    instances = {f"u_{names[unit.name]}": datapath.owners[unit.name] for unit in datapath.net.units}

    found = Synthesis(part, Resources(), {}, top.timing.pace * datapath.net.period)
    if library:
        gates = standard_cells(top, instances, library, workload, name)
        found = replace(found, gates=gates)
        if folder:
            write_bundle(folder, {"gates.v": gates.verilog}, ".gates.manifest.json")
    if part is None:
        return found
    top = design.top() if library else top  # Amaranth can write a component out only once
    text = verilog.sources(top, design.longest)["top.v"]
    module = fpga.mapped(text, part)
    found = replace(
        found, total=fpga.count(module), units=fpga.by_unit(text, part, instances) if units else {}
    )
    if route and found.fits:
        return replace(found, routing=place_and_route(module, part, cell_owners(module, text, instances)))
    if route:
        progress.note(f"The design does not fit {part.name}, so it was not routed.")
    return found
