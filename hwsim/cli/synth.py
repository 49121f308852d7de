"""The command that measures a design's area and timing."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hwsim.cli.options import FrameRate, Source

if TYPE_CHECKING:
    from hwsim.rtl.estimate import Estimate
    from hwsim.synth import Energy, Gates, Routing, Synthesis


def synth(
    source: Source,
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Run this on the standard cells, for their energy.")
    ] = None,
    target: Annotated[
        str, Option(metavar="PART", help="ice40-{hx1k,up5k,lp8k,hx8k}, ecp5-{25k,45k,85k}, or asic.")
    ] = "ice40-up5k",
    route: Annotated[bool, Option("--route", help="Place and route, for the clock rate.")] = False,
    liberty: Annotated[
        Path | None, Option(metavar="FILE", help="The standard cells to map to; it may be gzipped.")
    ] = None,
    units: Annotated[bool, Option(help="Also map each unit on its own, which doubles the time.")] = True,
    estimate: Annotated[bool, Option("--estimate", help="Only estimate iCE40 LUT4s, without Yosys.")] = False,
    frame_rate: FrameRate = None,
    all_data: Annotated[
        bool, Option("--all-data", help="Simulate all of DATA, however long it takes.")
    ] = False,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="Write the standard cells to DIR/gates.v.")
    ] = None,
    name: Annotated[str, Option(help="The module in gates.v.")] = "top",
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Synthesise the exported Verilog: area for each unit, timing, and in standard cells energy."""
    from hwsim.synth import Synthesis, synthesise

    design, given = source.with_data(data) if data else (source.design(), None)
    cells = {
        "liberty": liberty,
        "frame_rate": frame_rate,
        "all_data": all_data,
        "folder": output,
        "name": name,
    }
    found = synthesise(design, target, route=route, units=units, estimate=estimate, X=given, **cells)
    if as_json:
        print(json.dumps(found.to_json(), indent=1))
    elif not isinstance(found, Synthesis):
        _print_estimate(found)
    else:
        _print_fpga(found)
        if found.routing:
            _print_routing(found.routing, found.clocks_per_frame)
        if found.gates:
            print(end="\n" * bool(found.part))
            _print_gates(found.gates)


def _print_rows(heads: Sequence[str], rows: Iterable[tuple[Any, ...]], form: str = ",.0f") -> None:
    """Each row is a name and its figures."""
    from hwsim.cli.printing import print_table, printable

    print_table([heads, *([printable(name), *(format(x, form) for x in figures)] for name, *figures in rows)])


def _print_estimate(found: "Estimate") -> None:
    print("iCE40 without DSPs, estimated")
    _print_rows(["unit", "LUT4s"], [*found.per_unit.items(), ("total", found.luts)])
    print(f"Block RAM: {found.ram_bits:,} bits")


def _print_fpga(found: "Synthesis") -> None:
    if not (part := found.part):
        return
    print(f"{part.name}, synthesised ({part.command})")
    used = [*found.units.items(), ("total", found.total)]
    rows = [(name, x.luts, x.flip_flops, x.cells, x.rams, x.dsps) for name, x in used]
    rows.append(("available", part.cells, part.cells, part.cells, part.rams, part.dsps))
    _print_rows(["unit", "LUT4s", "flip-flops", "logic cells", "RAM blocks", "DSPs"], rows)
    if found.units:
        print("Each unit was mapped on its own. The total is for the flattened design.")
    lacks = [f"{needed:,} {name} of {held:,}" for name, (needed, held) in found.excess.items()]
    print(f"It does not fit: it needs {' and '.join(lacks)}." if lacks else "It fits.")


def _print_routing(routing: "Routing", clocks: int) -> None:
    rate = routing.megahertz * 1e6 / clocks
    print(f"\nRouted as a core: {routing.megahertz:.1f} MHz in {routing.cells:,} logic cells")
    print(f"At {clocks:,} clock{'s' * (clocks > 1)} a frame, that is {rate:,.0f} frames a second.")
    _print_rows(["critical path", "ns"], routing.critical_path, ".2f")


def _print_gates(gates: "Gates") -> None:
    from hwsim.cli.printing import printable
    from hwsim.crosscheck.summary import si

    energy = gates.energy
    cells = (
        f"Standard cells of {printable(gates.library)}"
        if gates.library is not None
        else "Generic standard cells"
    )
    print(f"{cells}, synthesised")
    areas = [*gates.units.items(), ("total", gates.total)]
    columns = {
        "unit": [name for name, _ in areas],
        "gate equivalents": [area.gate_equivalents for _, area in areas],
    }
    if gates.library is not None:
        columns["µm²"] = [area.square_microns for _, area in areas]
    if energy:
        columns["pJ a frame"] = [
            1e12 * joules for joules in (*energy.units.values(), energy.joules_per_frame)
        ]
    _print_rows(list(columns), zip(*columns.values(), strict=True))
    print(
        f"{gates.cells:,} cells, with {gates.flip_flops:,} flip-flops and {gates.clock_gates:,} clock gates."
    )
    print("Memories are built of cells. Wires, the clock tree and pads are left out.")
    if gates.speed:
        print(f"\nFastest clock, without wires: {gates.speed.megahertz:.1f} MHz")
        _print_rows(["critical path", "ns"], gates.speed.critical_path, ".2f")
    if energy:
        _print_energy(energy)
    if layout := gates.layout:
        print(f"\nWith wires, glitches and a tree of {layout.clock_buffers:,} clock buffers, estimated")
        figures = [f"a core of {layout.core_area_um2:,.0f} µm²", f"{layout.megahertz:.1f} MHz"]
        if layout.joules_per_frame and layout.watts:
            figures += [f"{si(layout.joules_per_frame, 'J')} a frame", si(layout.watts, "W")]
        print(f"  {', '.join(figures)}")
    if energy and gates.speed and energy.clock_hertz > 1e6 * gates.speed.megahertz:
        print(f"\nThe cells are too slow for {energy.frame_rate:g} frames a second; fold the design less.")


def _print_energy(energy: "Energy") -> None:
    from hwsim.crosscheck.summary import si

    print(f"\nEnergy at {energy.volts:g} V, simulated without glitches")
    print(
        f"  The cells ran {energy.frames_simulated:,} of {energy.frames_given:,} frames, and equal the integer model."
    )
    share = energy.clock_joules_per_frame / energy.joules_per_frame
    print(f"  Switching: {si(energy.joules_per_frame, 'J')} a frame, {share:.0%} of it for clock pulses")
    print(f"  Leakage: {si(energy.leakage_watts, 'W')}")
    print(
        f"  Both, at {energy.frame_rate:g} frames a second and a clock of {si(energy.clock_hertz, 'Hz')}: "
        f"{si(energy.watts, 'W')}, or {si(energy.joules_per_sequence, 'J')} a sequence"
    )
