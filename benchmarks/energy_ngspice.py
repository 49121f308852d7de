"""The energy calculation beside ngspice, on a small block made of the foundry's own transistors.

    python benchmarks/energy_ngspice.py

It needs the outside data ($HWSIM_DATA), ngspice and the `synth` extra, and takes about two minutes.

The cells' transistor netlists are schematics, and their Liberty tables include each layout's parasitics. So the block
also runs with junctions, and with a capacitor on every transistor's terminals. That capacitor is fitted to the
library's figure for one idle flip-flop, and not to the block.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from places import DATA

from hwsim.synth.asic import energy
from hwsim.synth.asic.liberty import read_liberty
from hwsim.synth.asic.mapping import mapped
from hwsim.synth.asic.netlist import read_blif
from hwsim.synth.asic.simulator import LANES, Simulator
from hwsim.synth.asic.timing import delays

KIT = DATA / "pdk"
CELLS = KIT / "gf180mcu-cells/gf180mcu_fd_sc_mcu7t5v0"
PERIOD, SETTLING = 20e-9, 2  # seconds; and the cycles that are not counted
DIFFUSION = 0.3e-6  # the length of each source and drain, as neighbours share theirs
FLIP_FLOP = "module top (input clk, input x, output reg y); always @(posedge clk) y <= x; endmodule\n"
ACCUMULATOR = """
module top (input clk, input clear, input enable, input [5:0] x, output reg [5:0] y);
  always @(posedge clk) if (enable) y <= clear ? 6'd0 : y + x;
endmodule
"""


def calculated(netlist, cycles, seconds=None):
    """hwsim's joules a cycle, and its cells' changes. The input pins' charge is left out, as ideal sources give it."""
    simulator = Simulator(netlist).fork(seconds)
    for number, inputs in enumerate(cycles):
        if number == SETTLING:
            simulator.start_counting()
        simulator.clock(**inputs)
    activity = simulator.activity()
    joules = energy.switching(netlist, activity, delays(netlist).slews).sum()
    ports = [net for nets in netlist.inputs.values() for net in nets]
    joules -= activity.changes[ports] @ netlist.loads()[ports] * netlist.library.volts**2 / 2
    return joules / activity.clocks, sum(
        activity.changes[each.nets[-1]] for each in netlist.instances
    ) // LANES


def subcircuits(netlist, farads):
    """Each cell's pins in order, and the text that defines them all. The 5 V devices have the 6 V models."""
    pins, text, source = {}, [], Path(f"{CELLS}.cdl").read_text()
    for cell, _, _ in netlist.by_cell():
        head, *devices = re.search(rf"\.SUBCKT {cell.name} .*?(?=\.ENDS)", source, re.DOTALL)[0].splitlines()
        pins[cell] = head.split()[2:]
        text.append(head)
        for name, *nodes, model, width, length in (
            line.split() for line in devices if line[:1] in ("M", "m")
        ):
            w = float(width[2:])
            area, edge = (0, 0) if farads is None else (w * DIFFUSION, w + 2 * DIFFUSION)
            junctions = f"ad={area} as={area} pd={edge} ps={edge}"
            text.append(
                f"X{name} {' '.join(nodes)} {model.replace('05v0', '06v0')} {width} {length} {junctions}"
            )
            text += [f"C{name}_{i} {node} VSS {farads}" for i, node in enumerate(nodes[:3]) if farads]
        text.append(".ENDS")
    return pins, text


def transistors(netlist, cycles, farads):
    """Joules a cycle from the supply, and how often a cell's output crosses half of it.

    `farads` is None for the bare schematic.
    """
    volts, ramp = (
        netlist.library.volts,
        1.25 * netlist.library.clock_slew,
    )  # the tables' slew is 80% of a ramp
    pins, lines = subcircuits(netlist, farads)
    for number, each in enumerate(netlist.instances):
        nodes = {pin: f"n{each.nets[i]}" for pin, i in each.cell.pins.items()}
        nodes |= {"VDD": "vdd", "VNW": "vdd", "VSS": "0", "VPW": "0"}
        lines.append(f"X{number} {' '.join(nodes[pin] for pin in pins[each.cell])} {each.cell.name}")
    # A cycle starts with the clock's rise. Its inputs follow, as if from flip-flops.
    lines += [
        f"Vdd vdd 0 {volts}",
        f"Vclk n{netlist.inputs['clk'][0]} 0 PULSE(0 {volts} {PERIOD} {ramp} {ramp} {PERIOD / 2 - ramp} {PERIOD})",
    ]
    for port in cycles[0]:
        for bit, net in enumerate(netlist.inputs[port]):
            levels = [volts * (inputs[port] >> bit & 1) for inputs in cycles]
            steps = [
                f"{i * PERIOD + 1e-9} {levels[i - 1]} {i * PERIOD + 1e-9 + ramp} {levels[i]}"
                for i in range(1, len(levels))
            ]
            lines.append(f"V{net} n{net} 0 PWL(0 {levels[0]} {' '.join(steps)})")
    watched = [each.nets[-1] for each in netlist.instances]
    deck = [
        "energy",
        f'.include "{KIT}/gf180mcu-efabless/design.ngspice"',
        f'.lib "{KIT}/gf180mcu-efabless/sm141064.ngspice" typical',
        ".temp 25",
        *lines,
        ".control\nset num_threads=1\nset wr_singlescale",
        f"tran 0.1n {len(cycles) * PERIOD} {SETTLING * PERIOD} uic",
        f"wrdata out.txt i(vdd) {' '.join(f'v(n{net})' for net in watched)}",
        "quit\n.endc\n.end\n",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "deck.cir").write_text("\n".join(deck))
        run = subprocess.run(["ngspice", "-b", "deck.cir"], cwd=folder, capture_output=True, text=True)
        if not Path(folder, "out.txt").exists():
            raise SystemExit(run.stdout + run.stderr)
        seconds, amps, *nets = np.loadtxt(Path(folder, "out.txt")).T
    high = np.array(nets) > volts / 2
    return -volts * np.trapezoid(amps, seconds) / (len(cycles) - SETTLING), np.diff(high).sum()


def main():
    library = read_liberty(f"{CELLS}__tt_025C_3v30.lib.gz")
    flip_flop, block = (read_blif(mapped(text, [], library), library) for text in (FLIP_FLOP, ACCUMULATOR))
    idle, rng = [{"x": 0}] * (SETTLING + 2), np.random.default_rng(0)
    wanted = calculated(flip_flop, idle)[0]
    bare, low, high = (transistors(flip_flop, idle, farads)[0] for farads in (None, 0, 0.4e-15))
    farads = 0.4e-15 * (wanted - low) / (high - low)
    print(
        f"An idle flip-flop's cycle, in fJ: {1e15 * wanted:.0f} in the library, {1e15 * bare:.0f} as a schematic,"
    )
    print(f"{1e15 * low:.0f} with junctions. That leaves {1e15 * farads:.2f} fF for each terminal.\n")

    cycles = [{"clear": 1, "enable": 1, "x": 0}]
    cycles += [
        {"clear": 0, "enable": int(rng.random() < 0.75), "x": int(rng.integers(64))} for _ in range(41)
    ]
    print(f"A 6-bit accumulator of {len(block.instances)} cells, over {len(cycles) - SETTLING} cycles\n")
    rows = {
        "hwsim": calculated(block, cycles),
        "hwsim, with glitches": calculated(block, cycles, delays(block).drives),
        "ngspice, bare schematics": transistors(block, cycles, None),
        "ngspice, with parasitics": transistors(block, cycles, farads),
    }
    print("| Method | fJ a cycle | Beside the last | Changes of cells' outputs |\n" + "| --- " * 4 + "|")
    for label, (joules, changes) in rows.items():
        share = joules / rows["ngspice, with parasitics"][0] - 1
        print(f"| {label} | {1e15 * joules:,.0f} | {share:+.0%} | {changes:,} |")


if __name__ == "__main__":
    main()
