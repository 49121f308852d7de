"""Mapping Verilog to an FPGA's cells, and counting them under the modules that they came from."""

from __future__ import annotations

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hwsim.synth.parts import Part
from hwsim.synth.programs import yosys
from hwsim.synth.result import INTERFACE, Resources

Json = dict[str, Any]

_COSTS = {
    "SB_LUT4": Resources(luts=1, cells=1),
    "SB_CARRY": Resources(cells=1),
    "SB_DFF": Resources(flip_flops=1, cells=1),
    "SB_RAM40_4K": Resources(rams=1),
    "SB_MAC16": Resources(dsps=1),
    "LUT4": Resources(luts=1, cells=1),
    "CCU2C": Resources(luts=2, cells=2),
    "TRELLIS_DPR16X4": Resources(luts=6, cells=6),  # four hold the bits, and the write port blocks two
    "TRELLIS_FF": Resources(flip_flops=1),  # an ECP5's has its own input, so it takes no LUT's place
    "DP16KD": Resources(rams=1),
    "PDPW16KD": Resources(rams=1),
    "MULT18X18D": Resources(dsps=1),
}


def mapped(verilog: str, part: Part, before: Sequence[str] = ()) -> Json:
    """The module `top`, in Yosys's JSON, after any commands that come `before` and then the stock script."""
    script = ["read_verilog top.v", *before, f"{part.command} -top top", "json -o top.json top"]
    return dict(json.loads(yosys(script, {"top.v": verilog}, ["top.json"])["top.json"])["modules"]["top"])


def pins(cell: Json, direction: str) -> Iterator[int]:
    """The nets at a cell's inputs or outputs."""
    for port, bits in cell["connections"].items():
        if cell["port_directions"][port] == direction:
            yield from (bit for bit in bits if isinstance(bit, int))


def cell_owners(module: Json, verilog: str, instances: Mapping[str, str]) -> dict[str, str]:
    """The unit of each cell, given the unit of each of `top`'s instances.

    Adders, flip-flops, RAMs and DSPs remember their line of Verilog. Other logic merges across units
    once they are flattened, so each such LUT goes to the unit of the nearest cell that it feeds.
    """
    units, unit = [INTERFACE], INTERFACE  # by line
    for line in verilog.split("\n"):
        if declared := re.match(r"module (?:top_)?(\w+)", line):
            unit = instances.get(declared[1], INTERFACE)
        units.append(unit)
    cells, owners = module["cells"], {}
    for name, cell in cells.items():
        if lines := re.findall(r"top\.v:(\d+)", cell["attributes"].get("src", "")):
            owners[name] = next((units[int(n)] for n in lines if units[int(n)] != INTERFACE), INTERFACE)
        elif (instance := name.partition(".")[0]) in instances and "LUT" not in cell["type"]:
            owners[name] = instances[instance]  # a block RAM is named after its memory
    drivers = {bit: name for name, cell in cells.items() for bit in pins(cell, "output")}
    queue = deque(owners)
    while queue:
        name = queue.popleft()
        for bit in pins(cells[name], "input"):
            if bit in drivers and drivers[bit] not in owners:
                owners[drivers[bit]] = owners[name]
                queue.append(drivers[bit])
    return {name: owners.get(name, INTERFACE) for name in cells}


def count(module: Json, owners: Mapping[str, str] | None = None) -> dict[str, Resources]:
    """What each unit's cells use."""
    packed = _packed(module["cells"])
    used: dict[str, Resources] = defaultdict(Resources)
    for name, cell in module["cells"].items():
        cost = next((cost for kind, cost in _COSTS.items() if cell["type"].startswith(kind)), Resources())
        used[owners[name] if owners else INTERFACE] += cost + Resources(cells=-(name in packed))
    return dict(used)


def _packed(cells: Json) -> set[str]:
    """The iCE40 flip-flops and carries that can share a LUT's logic cell."""
    readers: dict[int, int] = defaultdict(int)
    for cell in cells.values():
        for bit in pins(cell, "input"):
            readers[bit] += 1
    luts = [cell["connections"] for cell in cells.values() if cell["type"] == "SB_LUT4"]
    private = {lut["O"][0] for lut in luts if readers[lut["O"][0]] == 1}
    operands = {(*lut["I1"], *lut["I2"]) for lut in luts}
    packed = set()
    for name, cell in cells.items():
        kind, nets = cell["type"], cell["connections"]
        if (kind.startswith("SB_DFF") and nets["D"][0] in private) or (
            kind == "SB_CARRY" and (*nets["I0"], *nets["I1"]) in operands
        ):
            packed.add(name)
    return packed
