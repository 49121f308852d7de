"""The exported Verilog, in outside simulators."""

import hashlib
import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from vcd.reader import TokenKind, tokenize

import hwsim
from hwsim.bundle import export_weights
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Format
from hwsim.models import HMM, Discrete, ModelSet
from hwsim.netlist import bind
from hwsim.rtl.architecture import PARALLEL
from hwsim.rtl.export.waveform import write_vcd
from hwsim.sources import with_models
from tests.hand_wired import HOSTILE_NAMES, dense_hmm, hostile_net, symbols, word_models
from tests.random_formats import random_design
from tests.random_nets import random_net


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, timeout=600)


def icarus(folder, arguments=""):
    return shell(f"iverilog -g2012 -o tb top.v top_tb.v && vvp tb {arguments}", folder)


def verilator(folder, arguments=""):
    build = "verilator --binary -MAKEFLAGS 'OPT_FAST=-O0 OPT_GLOBAL=-O0' --top-module top_tb top.v top_tb.v"
    return shell(f"{build} && obj_dir/Vtop_tb {arguments}", folder)


def assert_passes(run):
    assert run.returncode == 0 and "PASS" in run.stdout.split(), run.stdout[-2000:] + run.stderr[-2000:]


def beats(path):
    return [(int(last), int(data, 16)) for last, data in map(str.split, path.read_text().splitlines())]


@pytest.mark.parametrize("simulate", [icarus, verilator])
def test_the_predictor_passes_its_bench(tmp_path, simulate):
    net = hwsim.networks.predictor(dense_hmm())
    hwsim.export(net, tmp_path, outputs=list(net.outputs))
    assert_passes(simulate(tmp_path))


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("simulate", [icarus, verilator])
def test_a_recogniser_with_ties_saturation_and_a_reload(tmp_path, simulate, fold):
    """Two words are the same, so they tie exactly; scores hit the floor, and the total overflows."""
    first, other, _ = word_models()
    twins = ModelSet((other, first, replace(first, name="twin")))
    narrow = {"state": Format(7, 2, True, True), "score": Format(8, 2, True, True)}
    design = replace(
        hwsim.design_for(twins),
        formats=narrow,
        outputs=["winner", "margin", "score"],
        fold=fold,
        reloadable=True,
    )
    X, lengths = symbols(5, [40, 1, 9, 12])
    found = hwsim.simulator(design, "fixed").run(X, lengths)
    assert (
        found.overflow.any()
        and ((found["margin"] == 0) & (found["winner"] == 1)).any()
        and 2 not in found["winner"]
    )
    hwsim.export(design, tmp_path, X, lengths, check=False)  # it is meant to saturate
    assert_passes(simulate(tmp_path))

    reloaded = with_models(design, word_models(seed=1))
    export_weights(reloaded, tmp_path / "other", X, lengths, check=False)
    assert beats(tmp_path / "other/expected.hex") != beats(tmp_path / "expected.hex")
    assert_passes(
        shell(("vvp tb" if simulate is icarus else "obj_dir/Vtop_tb") + " +vectors=other +seed=5", tmp_path)
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_netlists_in_icarus(tmp_path, seed):
    hwsim.export(random_design(random_net(seed), seed, fold=[False, True, 3, False][seed % 4]), tmp_path)
    assert_passes(icarus(tmp_path))


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "message"),
    [
        ("expected.hex", r"^0 00", "0 03", "expected"),
        ("expected.hex", r"(?s).*", "", "no vectors"),
        ("expected.hex", r"1 \w+\n\Z", "", "one too many"),
        ("top.v", r"assign s_axis_tready = [^;]*;", "assign s_axis_tready = 0;", "FAIL"),
        ("top_tb.v", r"\.s_axis_tvalid\(s_axis_tvalid\)", ".s_axis_tvalid(1'b0)", "stalled"),
        ("top_tb.v", r"\.m_axis_tready\(m_axis_tready\)", ".m_axis_tready(1'b1)", "round 1"),
        ("top_tb.v", r"\.rst\(rst\)", ".rst(rst && round !== 2)", "round 3"),
        ("top_tb.v", r"\.rst\(rst\)", ".rst(1'b0)", "ready during reset"),
    ],
)
def test_the_bench_can_fail(tmp_path, file, pattern, replacement, message):
    hwsim.export(hwsim.networks.predictor(dense_hmm(2)), tmp_path)
    damaged, count = re.subn(pattern, replacement, (tmp_path / file).read_text(), count=1)
    assert count
    (tmp_path / file).write_text(damaged)
    run = icarus(tmp_path)
    assert run.returncode and message in run.stdout and "PASS" not in run.stdout


@pytest.mark.parametrize("fold", [False, True])
def test_a_code_past_the_last_symbol_is_defined_and_flagged(tmp_path, fold):
    hwsim.export(hwsim.networks.predictor(dense_hmm(symbols=3)), tmp_path, [0, 2, 1, 0], [3, 1], fold=fold)
    (tmp_path / "inputs.hex").write_text("0 00\n0 03\n1 01\n1 fc\n")  # the last has noise in its padding
    flags = [0, 0x100, 0x100, 0]
    lines = [
        f"{last} {data | flag:x}\n"
        for (last, data), flag in zip(beats(tmp_path / "expected.hex"), flags, strict=True)
    ]
    (tmp_path / "expected.hex").write_text("".join(lines))
    assert_passes(icarus(tmp_path))


def test_fields_are_packed_from_bit_0_in_whole_bytes(tmp_path):
    sure = [
        HMM(name, [1], [[1]], Discrete(row))
        for name, row in [("a", [[0.5, 0.5, 0]]), ("b", [[0.25, 0.75, 0]])]
    ]
    net = hwsim.networks.viterbi(sure)
    hwsim.export(Design(net, {"margin": Format(10, 4)}), tmp_path, [0, 1, 2], [1, 2])
    assert beats(tmp_path / "inputs.hex") == [(1, 0), (0, 1), (1, 2)]
    margins = [round(16 * np.log(2)), round(16 * np.log(1.5))]
    assert beats(tmp_path / "expected.hex") == [(1, margins[0] << 8), (0, 1 | margins[1] << 8), (1, 2 << 24)]
    assert_passes(icarus(tmp_path))


def test_the_same_design_gives_the_same_bytes_and_the_manifest_holds_their_hashes(tmp_path):
    first = hwsim.export(hwsim.design_for(word_models()), tmp_path / "a", fold=True)
    hwsim.export(hwsim.load(tmp_path / "a/design.json"), tmp_path / "b")
    assert all(path.read_bytes() == (tmp_path / "b" / path.name).read_bytes() for path in first)
    hashes = json.loads((tmp_path / "a/manifest.json").read_text())["sha256"]
    assert hashes == {
        p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in first if p.name != "manifest.json"
    }


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (word_models(states=5), "does not fit"),
        (word_models(symbols=6), "6 levels"),
        ([replace(m, transmat=m.transmat[::-1, ::-1]) for m in word_models()], "does not fit"),
        (
            [replace(m, emission=Discrete([[1e-200, 0.25, 0.25, 0.25, 0.25]] * 4)) for m in word_models()],
            "outside its format",
        ),
    ],
)
def test_a_model_that_does_not_fit_is_refused(models, message):
    with pytest.raises(InputError, match=message):
        with_models(replace(hwsim.design_for(word_models()), reloadable=True), ModelSet(tuple(models)))


def test_any_name_is_valid_and_distinct_in_verilog_and_vcd(tmp_path):
    net, folder = hostile_net(), tmp_path / "My Run"
    hwsim.export(net, folder)
    assert_passes(icarus(folder))
    assert shell("verilator --lint-only -Wall top.v", folder).returncode == 0
    write_vcd(Design(net).datapath, PARALLEL, bind(net, np.ones((3, 2))), folder / "run.vcd")
    with (folder / "run.vcd").open("rb") as file:
        names = [
            t.var.reference.lower()
            for t in tokenize(file)
            if t.kind is TokenKind.VAR and t.var.type_.value == "real"
        ]
    units = names[2 * len(HOSTILE_NAMES) :]  # after the outputs, which have the same names
    assert len(set(units)) == len(units) == 2 * (len(HOSTILE_NAMES) + 1) and "input_0" in units


@pytest.mark.parametrize("fold", [False, True])
def test_the_waveform_agrees_with_icarus_on_values_and_clock_cycles(tmp_path, fold):
    net, (X, lengths) = hwsim.networks.predictor(dense_hmm()), symbols(3, [4, 2])
    design = Design(net, fold=fold)
    hwsim.export(design, tmp_path, X, lengths)
    assert_passes(icarus(tmp_path, "+vcd"))
    write_vcd(
        design.datapath.pruned(design.exported),
        design.architecture,
        bind(net, X, lengths),
        tmp_path / "own.vcd",
    )

    def changes(path, name):
        code, now, found = None, 0, {}
        for line in map(str.split, path.read_text().splitlines()):
            if line[:2] in (["$var", "wire"], ["$var", "reg"]) and line[4] == name:
                code = line[3]
            elif line and line[0].startswith("#"):
                now = int(line[0][1:])
            elif line[1:] == [code] and "x" not in line[0]:
                found[now] = int(line[0][1:], 2)
        return found

    theirs = changes(tmp_path / "top_tb.vcd", "state_0")
    ours = changes(tmp_path / "own.vcd", "state_0")
    leaving = changes(tmp_path / "own.vcd", "prediction_0")
    beats_out = changes(tmp_path / "top_tb.vcd", "m_axis_tdata")
    start = 3  # the bench's clock period is 3
    assert len(ours) == 6 and leaving
    for mine, icarus_has in [(ours, theirs), (leaving, beats_out)]:
        for time, value in mine.items():
            assert icarus_has[max(t for t in icarus_has if t <= start + 3 * (time // 10))] == value


def test_a_module_s_name_is_never_read_as_a_directive(tmp_path):
    hwsim.export(hwsim.networks.predictor(dense_hmm()), tmp_path, name="verilator_dut")
    run = shell("verilator --lint-only verilator_dut.v", tmp_path)
    assert run.returncode == 0, run.stderr
