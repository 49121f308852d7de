"""The hierarchy, waveforms and a user's own cells."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.io import save_models
from hwsim.netlist import Builder, bind
from hwsim.spice import Transistors, ngspice
from tests import command_line
from tests.spice import circuits

X = np.array([[0.5, -0.2], [-0.9, 0.3], [0.1, 0.8]])
IDEAL = ".subckt {} out input1 input0 vss\nBout out vss v={}(v(input0), v(input1))\n.ends\n"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def larger(name="y"):
    b = Builder("larger")
    return b.build({"y": b.max(name, b.input("x", 2, low=-1, high=1))[0]})


def y(net=None, **options):
    return hwsim.run(net or larger(), X, backend="spice", **options)


def stock_cell(**options):
    text = Transistors(larger(), **options).hierarchy.text
    return re.search(r"(?ms)^\.subckt maximum_.*?^\.ends.*?$", text)[0]


def test_the_chip_is_apart_from_its_bench():
    net, batch = circuits.weather()
    files = Transistors(net).files(batch)
    chip = files["chip.spice"]
    assert not re.search(r"(?im)^(v|\.model|\.tran|\.include)", chip)
    assert ".include chip.spice" in files["top.cir"] and ".subckt" not in files["top.cir"]
    assert {"unit_joint", "unit_state", "chip"} <= set(re.findall(r"(?m)^\.subckt (\w+)", chip))
    assert " state_1 " in chip and not re.search(r" [ns]\d+\b", chip)


def test_blocks_with_too_many_ports_are_written_out_and_give_the_same(monkeypatch):
    batch = bind(larger(), X)
    nested = Transistors(larger()).waveforms(batch, "xy.*")
    monkeypatch.setattr("hwsim.spice.ngspice.blocks.MOST_PORTS", 3)
    chip = Transistors(larger())
    assert ".subckt chip" not in chip.deck(batch)
    for name, volts in chip.waveforms(batch, "xy.*").volts.items():
        assert volts[-1] == pytest.approx(nested.volts[name][-1], abs=1e-3)


def test_a_star_keeps_every_node():
    volts = Transistors(larger()).waveforms(bind(larger(), X), "*").volts
    assert {"vdd", "x_0", "xy.xmaximum0.tail0"} <= volts.keys()


def test_names_that_spice_would_fold_together_stay_apart():
    b = Builder()
    x = b.input("x", 2, low=-1, high=1)
    net = b.build({"high": b.max("A.b", x)[0], "first": b.max("a_B", x[:1])[0]})
    found = hwsim.run(net, X, backend="spice")
    np.testing.assert_allclose(np.c_[found["high"], found["first"]], np.c_[X.max(1), X[:, 0]], atol=0.02)


def test_a_sky130_export_is_in_the_kits_devices_and_runs(data):
    hwsim.export(larger(), "deck", X, to="spice", pdk=data / "pdk" / "sky130")
    chip = Path("deck/chip.spice").read_text("utf-8")
    sizes = np.array(re.findall(r"(?m)^XM.* sky130_fd_pr__.fet_g5v0d10v5 w=(\S+) l=(\S+)", chip), float)
    assert len(sizes) > 10 and not re.search(r"(?m)^M", chip) and (sizes >= [0.42, 0.5]).all()
    run = subprocess.run(["ngspice", "-b", "top.cir"], cwd="deck", capture_output=True, text=True)
    assert run.returncode == 0 and "Transient Analysis" in run.stdout


def test_waveforms_are_those_of_the_run_and_ngspice_reads_them(monkeypatch):
    runs = []
    simulate = ngspice.simulate
    monkeypatch.setattr(ngspice, "simulate", lambda *given: runs.append(1) or simulate(*given))
    net = larger("kept")
    found = hwsim.run(net, X, [2, 1], "spice", waves="w.csv", nodes=["KEPT_0", "xkept.xmaximum0.*"])
    assert len(runs) == 2
    table = np.genfromtxt("w.csv", delimiter=",", names=True, deletechars="")
    assert table.dtype.names[:3] == ("seconds", "step", "kept_0") and len(table.dtype.names) > 5
    assert (np.diff(table["seconds"]) >= 0).all()
    ends = [table["kept_0"][table["step"] == step][-1] for step in range(3)]
    slope, zero = np.polyfit(found["y"].ravel(), ends, 1)
    np.testing.assert_allclose(ends, zero + slope * X.max(axis=1), atol=0.02)
    assert 0.5 < slope < 1.5

    hwsim.run(net, X, [2, 1], "spice", waves="w.raw")
    Path("read.cir").write_text("read\n.control\nload w.raw\nprint vecmax(v(kept_0))\n.endc\n.end\n")
    said = subprocess.run(["ngspice", "-b", "read.cir"], capture_output=True, text=True).stdout
    assert float(re.search(r"kept_0\)\) = (\S+)", said)[1]) == pytest.approx(table["kept_0"].max(), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--backend spice --waves w.raw --nodes stat_0", "no node 'stat_0'; the nearest are state_0"),
        ("--backend spice --waves w.txt", "suffix"),
        ("--backend spice --waves mine.csv", "will not replace mine.csv"),
        ("--backend spice --nodes state_0", "a file to go to"),
        ("--waves w.raw", "need --backend spice"),
        ("--backend behavioral --cells mine.csv", "cells"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    save_models(circuits.word_models()[0], "model.json")
    Path("days.txt").write_text("0 1 2\n")
    Path("mine.csv").write_text("1,2\n")
    assert message in command_line.refused("run", "model.json", "days.txt", *options.split())
    assert Path("mine.csv").read_text() == "1,2\n"


@pytest.mark.parametrize("size", [1, 4])
def test_a_copy_of_a_cell_as_windows_saves_it_changes_nothing(size):
    Path("mine.spice").write_bytes(
        f"{stock_cell().upper()}\n.END\n".replace("\n", "\r\n").encode("utf-8-sig")
    )
    stock, mine = y(size=size), y(size=size, cells="mine.spice")
    np.testing.assert_allclose(mine["y"], stock["y"], atol=1e-4)
    for fact in "transistors", "gate_area_um2", "capacitor_area_um2", "power_watts":
        assert mine.facts[fact] == pytest.approx(stock.facts[fact], rel=0.01)


@pytest.mark.parametrize(("function", "passes"), [("max", True), ("min", False)])
def test_the_check_judges_the_users_circuit(function, passes):
    Path("mine.spice").write_text(IDEAL.format("maximum", function))
    result = hwsim.check(larger(), X, backends=["spice"], cells="mine.spice")
    facts = result.backends["spice"].facts
    assert result.passed == passes and facts["own_cells"] == ["1 × maximum"]
    assert any("bout of maximum" in item for item in facts["ideal"])


def test_a_seed_gives_a_users_transistors_mismatch_at_any_depth():
    cell = stock_cell()
    name, *words = cell.replace("\n+", "").partition("\n")[0].split()[1:]
    ports = " ".join(word for word in words if "=" not in word)
    outer = f"\n.subckt maximum {ports}\nXcore {ports} core\n.ends\n"
    Path("mine.spice").write_text(cell.replace(name, "core") + outer)
    b = Builder()
    net = b.build({"y": b.max("y", b.input("x", 48, low=-1, high=1), 2)[0]})
    given = np.tile([0.5, -0.5], 24)[None]
    stock, mine = (
        hwsim.run(net, given, backend="spice", seed=1, **o)["y"] for o in ({}, {"cells": "mine.spice"})
    )
    assert mine.std() == pytest.approx(stock.std(), rel=0.5) and not np.allclose(mine, stock, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (IDEAL.format("maximun", "max"), r"(?s)replaces no cell.*maximum_\w+ out input0 input1"),
        (IDEAL.format("maximum", "max") + ".control\nshell touch made\n.endc\n", "but has '.control'"),
        (IDEAL.format("maximum", "max").replace(".ends", ""), "an .ends for each"),
        (".subckt maximum out input0 input1\nXa out input0 input1 maximum\n.ends", "calls itself"),
        (
            ".subckt maximum out input0 input1\nM1 out input0 0 0 nmos_3p3 w=.1u l=1u\n.ends",
            "m1 of maximum: GF180MCU has no",
        ),
        (None, "cannot read"),
    ],
)
def test_a_bad_file_of_cells_is_explained(data, text, message):
    if text:
        Path("mine.spice").write_text(text)
    with pytest.raises(InputError, match=message):
        y(cells="mine.spice", pdk=data / "pdk" / "gf180mcu")
