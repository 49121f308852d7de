"""Area and timing of tiny designs, against Yosys's own count and against what their structure dictates."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from typer import Typer
from typer.testing import CliRunner

import hwsim
from hwsim.cli.options import expanded
from hwsim.cli.synth import synth
from hwsim.design import Design
from hwsim.errors import InputError, ToolError
from hwsim.fixed import Format
from hwsim.io.designfile import design_text
from hwsim.netlist import Builder, Kind
from hwsim.synth import PARTS, Resources, Synthesis, programs, synthesise

TOTAL = "running total <1>"


def accumulator():
    """A table of 256 bytes and a 16-bit running sum, which is the only loop."""
    b = Builder()
    table = np.random.default_rng(0).integers(0, 256, 256)
    x = b.lookup("table", b.symbols("symbol", 256), table, Kind.REAL)
    total = b.add(TOTAL, b.delay("earlier", b.later(TOTAL, 1, Kind.REAL)), x)
    formats = {"table": Format(8), "table.table": Format(8), TOTAL: Format(16), "earlier": Format(16)}
    return Design(b.build({"total": total}), formats)


def multiplier():
    b = Builder()
    x = b.input("x", 2)
    return Design(b.build({"y": b.product("y", x[:1], x[1:])}), {"x": Format(10), "y": Format(20)})


def command(tmp_path, design, *arguments):
    (tmp_path / "design.json").write_text(design_text(design))
    app = Typer()
    app.command()(expanded(synth))
    result = CliRunner().invoke(app, [str(tmp_path / "design.json"), *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def routed():
    return synthesise(accumulator(), "ice40-hx1k", route=True)


def test_totals_are_those_of_the_exported_script(routed, tmp_path):
    hwsim.export(accumulator(), tmp_path)
    log = subprocess.run(
        [*programs.locate("yosys")[0], "-q", "-l", "log", "synth.ys"], cwd=tmp_path, capture_output=True
    )
    assert log.returncode == 0
    table = (tmp_path / "log").read_text().rpartition("=== top ===")[2]
    cells = {kind: int(count) for count, kind in re.findall(r"(\d+) +(SB_\w+)", table)}
    assert routed.total.luts == cells["SB_LUT4"]
    assert routed.total.flip_flops == sum(count for kind, count in cells.items() if "DFF" in kind)
    assert routed.total.rams == cells["SB_RAM40_4K"] == 1


def test_cells_are_counted_under_the_users_units(routed):
    assert sum(routed.units.values(), Resources()).luts == pytest.approx(routed.total.luts, rel=0.3)
    assert routed.units["table"].rams == 1
    assert routed.units["earlier"].flip_flops == 16
    assert routed.units[TOTAL].luts >= 16


def test_routing_times_the_loop_and_keeps_every_cell(routed):
    routing = routed.routing
    assert routed.fits and routing.cells == pytest.approx(routed.total.cells, rel=0.1)
    assert sum(ns for _, ns in routing.critical_path) == pytest.approx(1000 / routing.megahertz, abs=0.05)
    assert max(routing.critical_path, key=lambda step: step[1])[0] == TOTAL


def test_a_second_run_starts_no_synthesis(routed, monkeypatch):
    monkeypatch.setattr(programs, "_execute", lambda *_: pytest.fail("not cached"))
    assert synthesise(accumulator(), "HX1K", route=True) == routed


def test_the_command_labels_its_figures(routed, tmp_path):
    options = "--target", "ice40-hx1k", "--route"
    text = command(tmp_path, accumulator(), *options)
    assert all(word in text for word in ("synthesised", "It fits", "Routed", "MHz", TOTAL))
    found = json.loads(command(tmp_path, accumulator(), *options, "--json"))
    assert (found["fpga"]["basis"], found["routing"]["basis"]) == ("synthesised", "routed")
    assert found["fpga"]["total"]["luts"] == routed.total.luts


@pytest.mark.parametrize("target", ["ice40-up5k", "ecp5"])
def test_a_product_takes_a_dsp(target):
    found = synthesise(multiplier(), target)
    assert found.total.dsps == found.units["y"].dsps == 1


def test_what_runs_out_is_named():
    found = Synthesis(PARTS["ice40-up5k"], Resources(luts=5000, cells=5281, rams=30, dsps=9), {}, 1)
    assert not found.fits
    assert found.excess == {"logic cells": (5281, 5280), "DSPs": (9, 8)}


def test_the_estimate_needs_no_yosys(monkeypatch, tmp_path):
    monkeypatch.setenv("YOSYS", str(tmp_path / "absent"))
    found = json.loads(command(tmp_path, accumulator(), "--estimate", "--json"))
    assert found == synthesise(accumulator(), estimate=True).to_json()
    assert (found["basis"], found["ram_bits"]) == ("estimated", 256 * 8)
    assert "estimated" in command(tmp_path, accumulator(), "--estimate")


def test_bad_requests_name_their_cause(tmp_path):
    (tmp_path / "notes.lib").write_text("nothing here")
    for options, cause in [
        ({"target": "xc7a35t"}, "no target is named 'xc7a35t'.*ice40-up5k"),
        ({"rout": True}, "no option 'rout'"),
        ({"target": "ecp5", "estimate": True}, "iCE40 area only"),
        ({"target": "asic", "route": True}, "needs an FPGA"),
        ({"liberty": tmp_path / "absent.lib"}, "cannot read"),
        ({"liberty": tmp_path / "notes.lib"}, "not a Liberty file"),
    ]:
        with pytest.raises(InputError, match=cause):
            synthesise(multiplier(), **options)


@pytest.mark.parametrize("variable", ["YOSYS", "NEXTPNR_ICE40"])
def test_a_missing_tool_names_the_extra(variable, monkeypatch, tmp_path):
    monkeypatch.setenv(variable, str(tmp_path / "absent"))
    with pytest.raises(ToolError, match=rf"{variable} is .*install '\.\[synth\]'"):
        synthesise(multiplier(), route=True)


def test_the_chosen_yosys_is_run_and_its_error_is_shown(monkeypatch, tmp_path, capsys):
    program = tmp_path / "yosys"
    said = "Preparing to run yosys\\nERROR: out of memory"
    program.write_text(f"#!{sys.executable}\nprint('{said}'); raise SystemExit(1)\n")
    program.chmod(0o755)
    monkeypatch.setenv("YOSYS", str(program))
    with hwsim.progress.shown(), pytest.raises(ToolError, match="status 1: ERROR: out of memory"):
        synthesise(multiplier())
    assert "The first call of yosys" in capsys.readouterr().err
