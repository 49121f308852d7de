"""Standard cells: the mapped netlist in Icarus, and its figures against sums over what Icarus saw."""

import json
import re
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError, ToolError
from hwsim.fixed import Format
from hwsim.netlist import Builder, Kind
from hwsim.synth import synthesise
from hwsim.synth.asic import flow, stimulus
from hwsim.synth.asic.liberty import read_liberty
from hwsim.synth.asic.library import FANOUT, GENERIC_CELLS
from hwsim.synth.asic.netlist import read_blif
from hwsim.synth.asic.simulator import LANES, Simulator
from tests.synth import made_up_cells as made_up
from tests.synth.test_synthesise import TOTAL, accumulator, command, multiplier

SYMBOLS = np.random.default_rng(1).integers(0, 256, (40, 1))
MODELS = "".join(
    f"module {name}({', '.join(f'input {pin}' for pin in inputs)}, output Y); assign Y = {function}; endmodule\n"
    for name, (_, inputs, function) in GENERIC_CELLS.items()
) + (
    "module DFF(input C, D, RN, output reg QN); initial QN = $random;\n"
    "  always @(posedge C) QN <= #1 !(D & RN); endmodule\n"
    "module ICG(input C, E, output Q); reg on; always @* if (!C) on = E; assign Q = C & on; endmodule\n"
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("cells") / "cells.lib"
    path.write_text(made_up.liberty())
    return path


@pytest.fixture(scope="module")
def gates(library):
    return synthesise(accumulator(), "asic", liberty=library, X=SYMBOLS, all_data=True).gates


def instances(verilog):
    """Each instance's cell, and its net by pin."""
    found = re.findall(r"^  (\w+) \w+ \((\..*)\);$", verilog, re.MULTILINE)
    return [(cell, dict(re.findall(r"\.(\w+)\((.*?)\)", pins))) for cell, pins in found]


def icarus(folder, *files):
    subprocess.run(["iverilog", "-g2012", "-s", "top_tb", "-o", "tb", *files], cwd=folder, check=True)
    return subprocess.run(["vvp", "tb"], cwd=folder, capture_output=True, text=True).stdout


def tallies(**choices):
    """Folded, it keeps 40 running sums in a memory, and reads a table of 120 words."""
    b = Builder()
    table = np.random.default_rng(0).integers(0, 4, (3, 40))
    x = b.lookup("table", b.symbols("symbol", 3), table, Kind.REAL)
    total = b.add("total", b.delay("earlier", b.later("total", 40, Kind.REAL)), x)
    formats = {"table": Format(2), "table.table": Format(2), "total": Format(4), "earlier": Format(4)}
    return hwsim.Design(b.build({"most": b.max("pick", total)[1]}), formats, fold=True, **choices)


def test_area_and_leakage_are_the_sums_over_the_netlist(gates):
    cells = Counter(cell for cell, _ in instances(gates.verilog))
    transistors = {name: size for name, (size, *_) in GENERIC_CELLS.items()} | {"DFF": 24, "ICG": 20}
    area = made_up.UM2_PER_TRANSISTOR * sum(transistors[cell] * count for cell, count in cells.items())
    assert gates.total.square_microns == area == sum(unit.square_microns for unit in gates.units.values())
    assert gates.total.gate_equivalents == area / 10
    assert (gates.flip_flops, gates.clock_gates) == (cells["DFF"], cells["ICG"]) and cells["ICG"]
    assert gates.energy.leakage_watts / made_up.LEAKAGE_WATTS == pytest.approx(cells.total())
    assert gates.energy.watts == 100 * gates.energy.joules_per_frame + gates.energy.leakage_watts


def test_timing_is_the_longest_chain_and_no_net_is_overloaded(gates):
    listed = instances(gates.verilog)
    drivers = {nets.get("Y") or nets.get("QN"): (cell, nets) for cell, nets in listed}
    depths = {}

    def depth(net):
        if net in drivers and net not in depths:
            cell, nets = drivers[net]
            depths[net] = 1 + (cell != "DFF" and max(depth(n) for pin, n in nets.items() if pin != "Y"))
        return depths.get(net, 0)

    longest = max(depth(nets.get("E") or nets["D"]) for cell, nets in listed if cell in ("DFF", "ICG"))
    assert 1000 / gates.speed.megahertz == pytest.approx(longest * made_up.DELAY_NS + made_up.SETUP_NS)
    assert TOTAL in dict(gates.speed.critical_path)
    loads = Counter(
        n for cell, nets in listed for pin, n in nets.items() if cell in GENERIC_CELLS and pin != "Y"
    )
    assert max(loads.values()) <= FANOUT


def test_energy_is_the_sum_over_what_icarus_sees_change(gates, tmp_path):
    """The bench goes round the same data, and counts each net's settled changes and each clock's pulses."""
    listed = instances(gates.verilog)
    nets = sorted({net for _, pins in listed for net in pins.values()} - {"1'b0", "1'b1"})
    clocks = {pins["C"] for cell, pins in listed if cell in ("DFF", "ICG")}
    watched = "{" + ", ".join(f"dut.{net}" for net in nets) + "}"
    beats = "".join(
        f"data = {x}; last = {int(i == len(SYMBOLS) - 1)}; tick;\n" for i, x in enumerate(SYMBOLS[:, 0])
    )
    (tmp_path / "bench.v").write_text(f"""{MODELS}{gates.verilog}
module top_tb; reg clk = 0, rst = 1, last = 0; reg [7:0] data = 0;
  top dut (.clk(clk), .rst(rst), .s_axis_tdata(data), .s_axis_tvalid(!rst), .s_axis_tlast(last), .m_axis_tready(1'b1));
  wire [{len(nets) - 1}:0] watched = {watched};
  task tick; begin #5 clk = 1; $strobe("%b", watched); #5 clk = 0; end endtask
  initial begin tick; rst = 0; repeat (3) begin {beats} end end
endmodule""")
    rows = np.array([list(map(int, line)) for line in icarus(tmp_path, "bench.v").split()[-len(SYMBOLS) :]])
    changes = dict(zip(nets, (rows != np.roll(rows, 1, axis=0)).mean(axis=0), strict=True))
    changes |= {net: 2 * rows[:, nets.index(net)].mean() for net in clocks}
    joules = 0
    for _, pins in listed:
        for pin, net in pins.items():
            charge = made_up.PIN_FARADS * made_up.VOLTS**2 / 2 + made_up.CLOCK_JOULES * (net in clocks)
            joules += changes.get(net, 0) * (made_up.OUTPUT_JOULES if pin in ("Y", "Q", "QN") else charge)
    # hwsim's count need not span a whole number of rounds.
    assert gates.energy.joules_per_frame / joules == pytest.approx(1, abs=0.02)
    assert sum(gates.energy.units.values()) / gates.energy.joules_per_frame == pytest.approx(1)
    assert (gates.energy.frames_simulated, gates.energy.clock_hertz) == (40, 100)
    assert gates.layout.joules_per_frame > gates.energy.joules_per_frame


def test_energy_follows_the_data(gates, library):
    quiet = synthesise(accumulator(), "asic", liberty=library, X=0 * SYMBOLS).gates.energy
    # Only the clock moves in the table: at its gate, and at the eight flip-flops that hold its answer.
    pulse = 2 * made_up.CLOCK_JOULES + made_up.PIN_FARADS * made_up.VOLTS**2
    assert quiet.units["table"] / (9 * pulse + 2 * made_up.OUTPUT_JOULES) == pytest.approx(1)
    assert gates.energy.units["table"] > 2 * quiet.units["table"]


def test_long_data_is_sampled_and_says_so(library, monkeypatch):
    data = {"X": np.random.default_rng(2).integers(0, 256, (50_000, 1)), "lengths": [50] * 1000}
    whole = synthesise(accumulator(), "asic", liberty=library, **data, all_data=True).gates.energy
    monkeypatch.setattr(stimulus, "MOST_WORK", 50_000)
    part = synthesise(accumulator(), "asic", liberty=library, **data).gates.energy
    assert part.frames_simulated < 10_000 < part.frames_given == whole.frames_simulated == 50_000
    assert part.joules_per_frame / whole.joules_per_frame == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("old", "new", "cause"), [("XOR2", "XNOR2", "differs"), ("=s_axis_tvalid", "=$false", "stalls")]
)
def test_a_wrong_netlist_gives_no_figures(old, new, cause, library, monkeypatch, tmp_path):
    mapped = flow.mapped
    monkeypatch.setattr(flow, "mapped", lambda *given: mapped(*given).replace(old, new))
    with pytest.raises(ToolError, match=cause):
        synthesise(accumulator(), "asic", liberty=library, X=SYMBOLS, folder=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_command_gives_and_labels_its_figures(gates, library, tmp_path):
    np.savez(tmp_path / "data.npz", X=SYMBOLS)
    options = str(tmp_path / "data.npz"), "--target", "asic", "--liberty", str(library), "--frame-rate", "1e9"
    text = command(tmp_path, accumulator(), *options, "-o", str(tmp_path / "out"))
    assert all(
        words in text for words in ("synthesised", "simulated", "estimated", "40 of 40", "too slow", TOTAL)
    )
    assert (tmp_path / "out/gates.v").read_text() == gates.verilog
    found = json.loads(command(tmp_path, accumulator(), *options, "--json"))
    assert (found["area_um2"], found["joules_per_frame"]) == (
        gates.total.square_microns,
        gates.energy.joules_per_frame,
    )
    assert found["watts"] == replace(gates.energy, frame_rate=1e9).watts


def test_generic_cells_give_gate_equivalents_alone():
    generic = synthesise(multiplier(), "asic").gates
    assert generic.total.square_microns is generic.speed is None
    # 100 ANDs, 90 adders of 5 to 9 gates each, and 20 flip-flops
    assert 100 + 90 * 5 + 20 * 6 < generic.units["y"].gate_equivalents < 150 + 90 * 9 + 20 * 8
    for options, cause in [({"target": "asic"}, "give --liberty"), ({}, "add --target asic")]:
        with pytest.raises(InputError, match=cause):
            synthesise(multiplier(), X=[[0, 0]], **options)


@pytest.mark.parametrize(("reloadable", "clock_gate"), [(False, False), (True, True)])
def test_memories_made_of_cells_pass_the_exported_bench(reloadable, clock_gate, tmp_path):
    design, X = tallies(reloadable=reloadable), np.random.default_rng(0).integers(0, 3, (6, 1))
    (tmp_path / "cells.lib").write_text(made_up.liberty(clock_gate))
    (tmp_path / "cells.v").write_text(MODELS.replace("#1 ", ""))
    hwsim.export(design, tmp_path, X, [4, 2])
    found = synthesise(design, "asic", liberty=tmp_path / "cells.lib", X=X, folder=tmp_path).gates
    assert (bool(found.clock_gates), found.energy.frames_simulated) == (clock_gate, 6)
    assert "PASS" in icarus(tmp_path, "gates.v", "top_tb.v", "cells.v")


def test_a_foundrys_library_reads_as_its_text_says(data):
    library = read_liberty(data / "pdk/gf180mcu-cells/gf180mcu_fd_sc_mcu7t5v0__tt_025C_3v30.lib.gz")
    flip_flop, gate = library.flip_flop, library.clock_gate
    assert (flip_flop.name[-6:], flip_flop.area, gate.name[-7:], gate.ties) == (
        "dffq_1",
        63.6608,
        "icgtp_1",
        {"TE": False},
    )
    assert 1e15 * flip_flop.farads[flip_flop.clock] == pytest.approx(3.183)
    assert 1e12 * flip_flop.leakage[:4] == pytest.approx([150.4272, 209.2398, 170.6298, 226.1853])
    rise, fall = (library.tables.at(table, 8.6e-9, 0) for table in flip_flop.powers[0].tables)
    assert (1e15 * rise, 1e15 * fall) == pytest.approx((257.8, 311.8))
    assert not any(re.search("__(dly|sdff|bufz)", cell.name) for cell in library.cells)


def test_glitches_are_counted_where_paths_differ_in_length(library):
    """x ^ not not x is always 0, but pulses at each change of x. A pulse shorter than a cell's delay is lost."""
    blif = ".model top\n.inputs clk x\n.outputs y\n.subckt INV A=x Y=a\n.subckt INV A=a Y=b\n.subckt XOR2 A=x B=b Y=y\n"
    netlist = read_blif(blif, read_liberty(library))
    y, short, long = netlist.outputs["y"][0], np.ones(netlist.net_count), np.ones(netlist.net_count)
    long[y] = 3
    for seconds, changes in [(None, 0), (short, 2), (long, 0)]:
        simulator = Simulator(netlist).fork(seconds)
        simulator.clock(x=0)
        simulator.start_counting()
        for x in (1, 0, 0, 1):
            simulator.clock(x=x)
        assert simulator.activity().changes[y] == 3 * changes * LANES
