"""From the exported Verilog to standard cells, with Yosys: clock gates, then the least area for each unit."""

from __future__ import annotations

from collections.abc import Sequence

from hwsim.rtl.export.memories import Memory
from hwsim.synth.asic.functions import expression
from hwsim.synth.asic.library import Cell, Library
from hwsim.synth.asic.memories import BANK, as_cells
from hwsim.synth.programs import MERGE_MEMORIES, yosys

LEAST_GATED = 3  # flip-flops with one enable; for fewer, their multiplexers are smaller than a clock gate
_ABC = "strash;&get,-n;&dch;&nf,-R,10000,-C,32;&put"  # for the least area, whatever the delay
_GATE = "(* blackbox *) module gate (input C, input E, output Q); endmodule\n"
_NO_GATE = "module gate (input C, input E, output Q); assign Q = C; endmodule\n"  # each word keeps its enable
# Always-on designs have time to spare, so carries ripple.
_RIPPLE = r"""
module \$lcu #(parameter WIDTH = 2) (input [WIDTH-1:0] P, G, input CI, output [WIDTH-1:0] CO);
  wire [WIDTH:0] carry = {CO, CI};
  assign CO = G | P & carry[WIDTH-1:0];
endmodule
"""


def mapped(logic: str, memories: Sequence[Memory], library: Library) -> str:
    """The flat netlist of `top` as BLIF. Each cell's name starts with that of the instance that it came from."""
    gate = library.clock_gate
    tidy = "opt -fast -nosdff"  # a reset stays logic, so that it becomes part of a flip-flop's enable
    script = [
        "read_verilog top.v",
        "read_liberty -lib cells.lib",
        *MERGE_MEMORIES,
        "setattr -unset init",  # standard cells have no power-up value; the design has a reset
        "opt -hier -nosdff",
        "wreduce",
        "alumacc",
        tidy,
        "techmap -map ripple.v -map +/techmap.v",
        "opt -fast -hier -nosdff",
        "dfflegalize -cell $_DFF_P_ x -cell $_DFFE_PP_ x",
        "opt_merge",
        *([f"clockgate -pos gate E:C:Q -min_net_size {LEAST_GATED}"] if gate else []),
        "dfflegalize -cell $_DFF_P_ x",
        "techmap -map clocked.v",
        "techmap",
        "opt_clean -purge",
        f"abc -liberty cells.lib -script +{_ABC}",
        "setattr -mod -unset keep_hierarchy",
        "flatten -noscopeinfo",
        "setundef -zero -undriven",
        "opt_clean -purge",
        "write_blif -cname -conn -impltf gates.blif",
    ]
    given = {
        "top.v": "".join([logic, _GATE if gate else _NO_GATE, BANK, *map(as_cells, memories)]),
        "cells.lib": "library(cells) {\n" + "".join(map(_declared, library.cells)) + "}\n",
        "ripple.v": _RIPPLE,
        "clocked.v": _clocked(r"\$_DFF_P_", "D", library.flip_flop)
        + (_clocked("gate", "E", gate) if gate else ""),
    }
    return yosys(script, given, ["gates.blif"])["gates.blif"]


def _declared(cell: Cell) -> str:
    """Yosys gets only the chosen cells, without their tables, which takes it a hundredth of the time."""
    pins = [f"pin({name}) {{ direction: input; }}" for name in cell.inputs]
    for name, truth in cell.outputs.items():
        function = "" if cell.clock is not None else f'function: "{expression(truth, cell.inputs)}";'
        pins.append(f"pin({name}) {{ direction: output; {function} }}")
    return f"cell({cell.name}) {{ area: {cell.area}; {' '.join(pins)} }}\n"


def _clocked(name: str, data: str, cell: Cell) -> str:
    """The rule that puts the library's flip-flop or clock gate in the place of Yosys's."""
    output, truth = max(
        cell.outputs.items(), key=lambda item: item[1][-1]
    )  # Q, if there is one; else its inverse
    nets = {pin: f"1'b{level:d}" for pin, level in cell.ties.items()}
    nets |= {cell.inputs[cell.clock or 0]: "C", cell.inputs[cell.data]: data, output: "out"}
    return (
        f"module {name} (input C, input {data}, output Q); wire out; assign Q = {'' if truth[-1] else '~'}out;\n"
        f"  {cell.name} _TECHMAP_REPLACE_ ({', '.join(f'.{pin}({net})' for pin, net in nets.items())});\nendmodule\n"
    )
