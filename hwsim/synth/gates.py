"""Mapping Verilog to standard cells: a user's Liberty library, or a generic one sized by transistor count."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hwsim.errors import ToolError
from hwsim.rtl.estimate import INTERFACE
from hwsim.synth.programs import yosys
from hwsim.synth.result import Area, Gates

# Static CMOS: each cell's transistors, its inputs and its function.
_GENERIC = {
    "BUF": (4, "A", "A"),
    "INV": (2, "A", "!A"),
    "NAND2": (4, "AB", "!(A&B)"),
    "NOR2": (4, "AB", "!(A|B)"),
    "NAND3": (6, "ABC", "!(A&B&C)"),
    "NOR3": (6, "ABC", "!(A|B|C)"),
    "AOI21": (6, "ABC", "!((A&B)|C)"),
    "OAI21": (6, "ABC", "!((A|B)&C)"),
    "AOI22": (8, "ABCD", "!((A&B)|(C&D))"),
    "OAI22": (8, "ABCD", "!((A|B)&(C|D))"),
    "XOR2": (10, "AB", "A^B"),
    "XNOR2": (10, "AB", "!(A^B)"),
    "MUX2": (12, "ABS", "(A&!S)|(B&S)"),
}
_FLIP_FLOP = """cell(DFF) { area: 24; ff(IQ, IQN) { clocked_on: "C"; next_state: "D"; }
pin(C) { direction: input; clock: true; } pin(D) { direction: input; }
pin(Q) { direction: output; function: "IQ"; } }"""
# Mapped beside the design, to learn the area of one gate equivalent in any library.
_NAND = "module nand2(input a, input b, output y); assign y = ~(a & b); endmodule\n"


def generic_library() -> str:
    cells = [_FLIP_FLOP]
    for name, (transistors, inputs, function) in _GENERIC.items():
        ports = " ".join(f"pin({pin}) {{ direction: input; }}" for pin in inputs)
        output = f'pin(Y) {{ direction: output; function: "{function}"; }}'
        cells.append(f"cell({name}) {{ area: {transistors}; {ports} {output} }}")
    return "library(generic) {\n" + "\n".join(cells) + "\n}\n"


def standard_cells(verilog: str, instances: Mapping[str, str], liberty: bytes | None) -> Gates:
    """Each unit is mapped on its own, for the least area."""
    script = [
        "read_verilog top.v",
        "synth -top top -noabc",
        "read_verilog nand2.v",
        "techmap nand2",
        "setattr -unset init",  # standard cells have no power-up value; the design has a reset
        "dfflibmap -liberty cells.lib",
        "abc -liberty cells.lib -script +strash;dc2;dch;amap,-m",
        "opt_clean",
        "delete top/t:top_*",  # so that each module's area is its own
        "setattr -mod -unset top",
        "tee -q -o stat.txt stat -liberty cells.lib",  # older versions have no area in their JSON
    ]
    given = {"top.v": verilog, "nand2.v": _NAND, "cells.lib": liberty or generic_library()}
    report = yosys(script, given, ["stat.txt"])["stat.txt"]
    if unknown := re.search(r"Area for cell type \\?(\S+) is unknown", report):
        raise ToolError(f"the Liberty file gives no area for the cell {unknown[1]}")
    modules = {name: float(size) for name, size in re.findall(r"area for module '\\(\w+)': (\S+)", report)}
    nand = modules.pop("nand2", 0)
    if not nand:
        raise ToolError("the Liberty file gives its cells no area")
    areas = dict.fromkeys([*instances.values(), INTERFACE], 0.0)
    for name, size in modules.items():
        areas[instances.get(name.removeprefix("top_"), INTERFACE)] += size

    def area(size: float) -> Area:
        return Area(round(size / nand, 1), round(size, 2) if liberty else None)

    return Gates(area(sum(areas.values())), {unit: area(size) for unit, size in areas.items()})
