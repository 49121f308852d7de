"""Mapping Verilog to an FPGA's cells, and counting them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hwsim.rtl.estimate import INTERFACE
from hwsim.synth.parts import Part
from hwsim.synth.programs import MERGE_MEMORIES, yosys
from hwsim.synth.result import Resources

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


def by_unit(verilog: str, part: Part, instances: Mapping[str, str]) -> dict[str, Resources]:
    """What each unit takes when the same script maps it on its own, given the unit of each of `top`'s instances."""
    script = [
        "read_verilog top.v",
        *MERGE_MEMORIES,
        f"{part.command} -top top -noflatten",
        "json -o top.json top*",
    ]
    modules = json.loads(yosys(script, {"top.v": verilog}, ["top.json"])["top.json"])["modules"]
    used = dict.fromkeys([*instances.values(), INTERFACE], Resources())
    for name, module in modules.items():
        used[instances.get(name.removeprefix("top_"), INTERFACE)] += count(module)
    return used


def pins(cell: Json, direction: str) -> Iterator[int]:
    """The nets at a cell's inputs or outputs."""
    for port, bits in cell["connections"].items():
        if cell.get("port_directions", {}).get(port) == direction:
            yield from (bit for bit in bits if isinstance(bit, int))


def count(module: Json) -> Resources:
    """What a module's own cells use."""
    used = Resources(cells=-len(_packed(module["cells"])))
    for cell in module["cells"].values():
        used += next((cost for kind, cost in _COSTS.items() if cell["type"].startswith(kind)), Resources())
    return used


def _packed(cells: Json) -> set[str]:
    """The iCE40 flip-flops and carries that can share a LUT's logic cell."""
    readers = Counter(bit for cell in cells.values() for bit in pins(cell, "input"))
    luts = [cell["connections"] for cell in cells.values() if cell["type"] == "SB_LUT4"]
    private = {lut["O"][0] for lut in luts if readers[lut["O"][0]] == 1}
    operands = {(*lut["I1"], *lut["I2"]) for lut in luts}
    # A carry with no sum of its own, as in a comparator, takes in a small LUT that feeds it.
    small = {lut["O"][0] for lut in luts if lut["I0"] == lut["I1"] == ["0"]}
    packed = set()
    for name, cell in cells.items():
        kind, nets = cell["type"], cell["connections"]
        if (kind.startswith("SB_DFF") and nets["D"][0] in private) or (
            kind == "SB_CARRY" and (*nets["I0"], *nets["I1"]) in operands
        ):
            packed.add(name)
        elif kind == "SB_CARRY" and (feeders := small & {*nets["I0"], *nets["I1"]}):
            small.remove(min(feeders))
            packed.add(name)
    return packed
