"""The command that measures a design's area and timing."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hwsim.cli.options import Source

if TYPE_CHECKING:
    from hwsim.rtl.estimate import Estimate
    from hwsim.synth import Gates, Routing, Synthesis


def synth(
    source: Source,
    target: Annotated[
        str, Option(metavar="PART", help="ice40-{hx1k,up5k,lp8k,hx8k}, ecp5-{25k,45k,85k}, or asic.")
    ] = "ice40-up5k",
    route: Annotated[bool, Option("--route", help="Place and route, for the clock rate.")] = False,
    liberty: Annotated[
        Path | None, Option(metavar="FILE", help="Also map to these standard cells, for µm².")
    ] = None,
    units: Annotated[bool, Option(help="Also map each unit on its own, which doubles the time.")] = True,
    estimate: Annotated[bool, Option("--estimate", help="Only estimate iCE40 LUT4s, without Yosys.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Synthesise the exported Verilog: area for each unit, and on request routed timing."""
    from hwsim.synth import Synthesis, synthesise

    found = synthesise(source.design(), target, route=route, liberty=liberty, units=units, estimate=estimate)
    if as_json:
        print(json.dumps(found.to_json(), indent=1))
    elif not isinstance(found, Synthesis):
        _print_estimate(found)
    else:
        _print_fpga(found)
        if found.routing:
            _print_routing(found.routing, found.clocks_per_frame)
        if found.gates:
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
    real = gates.total.square_microns is not None
    print("\n" * real + f"{'Standard' if real else 'Generic standard'} cells, synthesised")
    areas = [*gates.units.items(), ("total", gates.total)]
    rows = [(name, area.gate_equivalents, area.square_microns)[: 2 + real] for name, area in areas]
    _print_rows(["unit", "gate equivalents", "µm²"][: 2 + real], rows)
    print("Memories are counted as gates and flip-flops. Wiring, the clock tree and pads are left out.")
