"""Placing and routing a mapped design as a core inside a larger one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from itertools import groupby

from hwsim.errors import ToolError
from hwsim.synth.fpga import Json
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


def _by_unit(path: list[Json], units: Mapping[str, str]) -> tuple[tuple[str, float], ...]:
    """A path's delays, summed over each stretch in one unit. A cell that nextpnr made belongs with the last."""
    steps, unit = [], ""
    for step in path:
        unit = units.get(step["to"]["cell"].partition("_")[0] + "_", unit)
        steps.append((unit, step["delay"]))
    return tuple(
        (unit, round(sum(delay for _, delay in group), 2)) for unit, group in groupby(steps, lambda s: s[0])
    )
