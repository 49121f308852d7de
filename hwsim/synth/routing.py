"""Placing and routing a mapped design as a core inside a larger one."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Mapping
from itertools import groupby

from hwsim.errors import ToolError
from hwsim.rtl.estimate import INTERFACE
from hwsim.synth.fpga import Json, pins
from hwsim.synth.parts import Part
from hwsim.synth.programs import run
from hwsim.synth.result import Routing

_GOAL_MHZ = "24"  # steers placement; the result is the highest rate that the routed design allows


def place_and_route(module: Json, part: Part, owners: Mapping[str, str]) -> Routing:
    """The buses are far wider than a package, so only the one-bit ports get pins, and the rest are left open.

    nextpnr removes no logic, so what it routes is what was counted, with no harness around it.
    """
    # Cells are numbered, so that whatever nextpnr adds to a name, the cell can be found again.
    core = module | {
        "ports": {name: port for name, port in module["ports"].items() if len(port["bits"]) == 1},
        "cells": {f"cell{i}_": cell for i, cell in enumerate(module["cells"].values())},
    }
    units = dict(zip(core["cells"], (owners[name] for name in module["cells"]), strict=True))
    options = ["--json", "top.json", "--report", "report.json", "--freq", _GOAL_MHZ, "--seed", "1"]
    files = run(
        f"nextpnr-{part.family}",
        [*part.options, *options, "--timing-allow-fail", "--quiet"],
        {"top.json": json.dumps({"modules": {"top": core}})},
        ["report.json"],
    )
    report = json.loads(files["report.json"])
    clocks = [name for name in report["fmax"] if "clk" in name]
    if len(clocks) != 1:
        raise ToolError(f"nextpnr timed {len(clocks)} clocks, and the design has one")
    path = next(p["path"] for p in report["critical_paths"] if p["from"] == p["to"] == f"posedge {clocks[0]}")
    used = report["utilization"]["ICESTORM_LC" if part.family == "ice40" else "TRELLIS_COMB"]["used"]
    return Routing(report["fmax"][clocks[0]]["achieved"], _by_unit(path, units), used)


def cell_owners(module: Json, verilog: str, instances: Mapping[str, str]) -> dict[str, str]:
    """The unit of each cell, given the unit of each of `top`'s instances.

    Adders, flip-flops and DSPs remember their line of Verilog, or are named after a signal of their unit.
    Other logic merges across units once they are flattened, and goes with the nearest cell that it feeds.
    """
    units, unit = [INTERFACE], INTERFACE  # by line
    for line in verilog.split("\n"):
        if declared := re.match(r"module (?:top_)?(\w+)", line):
            unit = instances.get(declared[1].partition("__")[0], INTERFACE)
        units.append(unit)
    cells, owners = module["cells"], {}
    for name, cell in cells.items():
        if lines := re.findall(r"top\.v:(\d+)", cell["attributes"].get("src", "")):
            owners[name] = next((units[int(n)] for n in lines if units[int(n)] != INTERFACE), INTERFACE)
        elif not re.search("LUT|CARRY|CCU2|MUX", cell["type"]):
            instance = name.partition(".")[0] if "." in name else "u_" + re.sub(r"_\d+_q\d+_.*", "", name)
            owners |= {name: instances[instance]} if instance in instances else {}
    drivers = {bit: name for name, cell in cells.items() for bit in pins(cell, "output")}
    queue = deque(owners)
    while queue:
        name = queue.popleft()
        for bit in pins(cells[name], "input"):
            if bit in drivers and drivers[bit] not in owners:
                owners[drivers[bit]] = owners[name]
                queue.append(drivers[bit])
    return {name: owners.get(name, INTERFACE) for name in cells}


def _by_unit(path: list[Json], units: Mapping[str, str]) -> tuple[tuple[str, float], ...]:
    """A path's delays, summed over each stretch in one unit. A cell that nextpnr made belongs with the last."""
    steps, unit = [], ""
    for step in path:
        unit = units.get(step["to"]["cell"].partition("_")[0] + "_", unit)
        steps.append((unit, step["delay"]))
    return tuple(
        (unit, round(sum(delay for _, delay in group), 2)) for unit, group in groupby(steps, lambda s: s[0])
    )
