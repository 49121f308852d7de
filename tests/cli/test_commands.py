"""The commands as users drive them, on small files of the tests' own."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from typer.main import get_command
from vcd.reader import TokenKind, tokenize

from hwsim.cli import app
from hwsim.io import save_models
from tests.command_line import hwsim, refused
from tests.hand_wired import HOSTILE_NAMES, dense_hmm, word_models

COMMANDS = get_command(app).commands
REFERENCE = Path(__file__).parents[2] / "docs" / "commands.md"
WEATHER = "weather.json", "days.txt"
WORDS = "words.json", "words.npz"


def in_hmmlearn(model):
    other = CategoricalHMM(model.states)
    other.startprob_, other.transmat_ = model.startprob, model.transmat
    other.emissionprob_ = model.emission.probabilities
    return other


def bench(folder):
    command = "iverilog -g2012 -o tb top.v top_tb.v && vvp tb"
    return subprocess.run(
        command, shell=True, cwd=folder, capture_output=True, text=True, timeout=300
    ).stdout.split()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_the_reference_lists_its_options(name):
    assert name in hwsim("--help").out
    assert f"Usage: hwsim {name}" in hwsim(name, "--help").out
    reference = REFERENCE.read_text("utf-8")
    assert f"`hwsim {name}" in reference
    for parameter in COMMANDS[name].params:
        if parameter.param_type_name == "option":
            spellings = "|".join([*parameter.opts, *parameter.secondary_opts])
            assert re.search(rf"(?<![\w-])({spellings})(?![\w-])", reference), spellings


def test_the_program_itself_exits_with_0_1_or_2():
    def program(*arguments):
        return subprocess.run([sys.executable, "-m", "hwsim", *arguments], capture_output=True, text=True)

    runs = [
        program("run", *WEATHER),
        program("check", *WEATHER, "--backend", "fixed", "--plant", "predicted", "--no-plot"),
        program("run", "absent.json", "days.txt"),
    ]
    assert [run.returncode for run in runs] == [0, 1, 2]
    assert [bool(run.stdout) for run in runs] == [True, True, False]
    assert [len(run.stderr.splitlines()) for run in runs] == [0, 0, 1]


@pytest.mark.parametrize(
    ("backend", "tolerance"), [("float", 5e-4), ("fixed", 0.01), ("rtl", 0.01), ("spice", 0.05)]
)
def test_run_saves_the_published_filter_values(backend, tolerance):
    """Russell and Norvig's umbrella world: P(rain) is 0.818 on the first day, and 0.883 on the second."""
    run = hwsim("run", *WEATHER, "--backend", backend, "-o", "out put/all.npz")
    saved = np.load("out put/all.npz")
    assert set(saved) == {"state", "next", "prediction", "loglik", "lengths"}
    assert saved["lengths"].tolist() == [5, 3]
    assert saved["state"][:2, 0] == pytest.approx([0.818, 0.883], abs=tolerance)
    assert [line.split(": ")[1] for line in run.out.splitlines()[:2]] == ["0 0 1 0 0", "1 1 0"]
    assert ("transistors" in run.err) == (backend == "spice")


def test_run_takes_a_lag_and_a_choice_of_outputs():
    hwsim("run", *WEATHER, "--lag", 1, "--outputs", "state", "-o", "out.npz")
    saved = np.load("out.npz")
    assert set(saved) == {"state", "lengths"}
    assert saved["state"][1, 0] == pytest.approx(0.883, abs=5e-4)  # their smoothed value for the first day


def test_run_names_the_words_and_gives_hmmlearn_s_scores_and_paths():
    lines = hwsim("run", *WORDS, "--path", "-o", "out.npz").out.splitlines()
    saved, right = np.load("out.npz"), 0
    for i, utterance in enumerate(np.load("words.npz")["X"].reshape(6, 20, 1)):
        scores, paths = zip(*(in_hmmlearn(model).decode(utterance) for model in word_models()), strict=True)
        best = int(np.argmax(scores))
        assert saved["score"][20 * i + 19] == pytest.approx(scores, rel=1e-9)
        assert lines[i].endswith(f": word{best} (path {' '.join(map(str, paths[best]))})")
        right += best == i % 3
    assert lines[6].endswith(f"{right} of 6")


def test_run_writes_a_waveform_with_the_units_names():
    hwsim("run", *WEATHER, "--backend", "rtl", "--vcd", "a wave.vcd")
    with open("a wave.vcd", "rb") as file:
        tokens = list(tokenize(file))
    scopes = {token.scope.ident for token in tokens if token.kind is TokenKind.SCOPE}
    assert {"emission", "prior", "state", "next"} <= scopes
    assert sum(token.kind is TokenKind.CHANGE_TIME for token in tokens) >= 8


def test_check_prints_verdicts_and_leaves_a_plot_for_each_back_end():
    run = hwsim("check", *WEATHER, "--backend", "rtl", "--backend", "spice")
    assert "rtl: pass" in run.out and "spice: pass" in run.out and run.out.endswith("PASSED\n")
    for name in "rtl.png", "spice.png":
        assert Path("hwsim-check", name).read_bytes().startswith(b"\x89PNG")
        assert name in run.err and name not in run.out


@pytest.mark.parametrize("choices", [[], ["--fold"], ["--network", "classifier", "--forgetting", "1e-4"]])
def test_check_as_json_prints_nothing_else(choices):
    found = json.loads(hwsim("check", *WORDS, *choices, "--json", "--no-plot").out)
    assert found["passed"] is True and found["first_divergence"] is None and found["frames"] == 120
    assert list(found["backends"]) == ["rtl"]
    assert not Path("hwsim-check").exists()


@pytest.mark.parametrize("backend", ["rtl", "spice"])
@pytest.mark.parametrize("unit", ["emission", "predicted"])
def test_a_planted_fault_exits_with_1_and_names_the_unit_and_frame(backend, unit):
    command = "check", *WEATHER, "--backend", backend, "--plant", unit, "--no-plot"
    found = json.loads(hwsim(*command, "--json", status=1).out)
    where = found["first_divergence"]
    assert found["passed"] is False and (where["backend"], where["unit"]) == (backend, unit)
    text = hwsim(*command, status=1).out
    assert f"unit '{unit}', sequence {where['sequence']}, frame {where['frame']}" in text
    assert text.endswith("FAILED\n")


def test_too_narrow_a_format_fails_the_check():
    assert re.search(
        r"^state +2 +3 +u1\.2 ", hwsim("formats", "weather.json", "--format", "state=u1.2").out, re.M
    )
    assert "unit 'state'" in hwsim("check", *WEATHER, "--format", "state=u1.2", "--no-plot", status=1).out


def test_an_export_passes_its_bench_and_its_design_file_is_a_source():
    listed = hwsim("export", *WORDS, "--fold", "-o", "my chip").out.splitlines()
    assert sorted(listed) == sorted(map(str, Path("my chip").iterdir()))
    assert "PASS" in bench("my chip")
    found = json.loads(hwsim("check", "my chip/design.json", "words.npz", "--json", "--no-plot").out)
    assert found["passed"] and found["backends"]["rtl"]["facts"]["clocks per frame"] > 1


def test_reload_writes_an_image_for_the_same_hardware_or_refuses():
    hwsim("export", "words.json", "--fold", "--reloadable", "-o", "chip")
    hardware, weights = Path("chip/top.v").read_bytes(), Path("chip/weights.hex").read_bytes()
    save_models(word_models(seed=1), "other.json")
    hwsim("reload", "chip", "other.json", "-o", "chip")
    assert Path("chip/top.v").read_bytes() == hardware and Path("chip/weights.hex").read_bytes() != weights
    assert "PASS" in bench("chip")
    save_models(word_models(states=5), "larger.json")
    assert "fit" in refused("reload", "chip", "larger.json", "-o", "chip")


def test_an_exported_deck_runs_as_it_stands_with_no_ideal_arithmetic():
    hwsim("export", *WEATHER, "--to", "spice", "-o", "my deck")
    run = subprocess.run(
        ["ngspice", "-b", "top.cir"], cwd="my deck", capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0 and "error" not in (run.stdout + run.stderr).lower()
    circuit = re.sub(
        r"(?ms)^\.control.*?^\.endc",
        "",
        "".join(f.read_text("utf-8") for f in map(Path, ["my deck/top.cir", "my deck/chip.spice"])),
    )
    devices = {line[0].upper() for line in circuit.splitlines()[1:] if line[:1].isalpha()}
    assert "M" in devices and devices <= set("MCRVIX")


def test_a_tuned_design_has_fewer_bits_and_passes_its_check_folded():
    def bits(source):
        rows = re.findall(r"^\S+ +(\d+) +(\d+) ", hwsim("formats", source).out, re.M)
        return sum(int(values) * int(width) for values, width in rows)

    hwsim("tune", *WORDS, "--max-drop", 1, "-o", "my design.json")
    assert 0 < bits("my design.json") < bits("words.json")
    hwsim("check", "my design.json", "words.npz", "--fold", "--no-plot")


def test_report_writes_a_page_in_which_the_caption_stays_text():
    listed = hwsim("report", *WORDS, "--analog-seconds", 0, "--caption", "<b>mine</b>", "-o", "my review").out
    [page] = [Path(name).read_text("utf-8") for name in listed.splitlines() if name.endswith(".html")]
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page


def test_sweep_and_montecarlo_leave_a_table_and_a_plot():
    hwsim("sweep", "product", "-o", "my cells")
    assert {path.suffix for path in Path("my cells").glob("[!.]*")} == {".csv", ".png"}
    hwsim("montecarlo", *WEATHER, "--chips", 5, "--sizes", "1,16", "-o", "my lot")
    with open("my lot/yield.csv") as file:
        small, large = csv.DictReader(file)
    assert (small["size"], large["size"]) == ("1", "16") and float(small["area mm2"]) < float(
        large["area mm2"]
    )
    assert Path("my lot/yield.png").read_bytes().startswith(b"\x89PNG")


def test_draw_gives_svg_on_standard_output_or_in_a_file():
    svg = hwsim("draw", "words.json").out
    assert "winner" in {text.strip() for text in ElementTree.fromstring(svg).itertext()}
    hwsim("draw", "words.json", "-o", "my net.svg")
    assert Path("my net.svg").read_text("utf-8").strip() == svg.strip()


def test_any_model_name_stays_text():
    names = [*HOSTILE_NAMES, "\x1b[2J", "$\\frac$"]
    save_models([dense_hmm(2, 2, seed, name) for seed, name in enumerate(names)][-7:], "named.json")
    Path("long.txt").write_text("0 " * 9 + "\n" + "1 " * 9 + "\n" + "0 1 " * 9)
    lines = hwsim("run", "named.json", "long.txt").out.splitlines()
    assert len(lines) == 3 and all(line.isprintable() for line in lines)
    hwsim("check", "named.json", "long.txt", "--backend", "fixed")
    assert ElementTree.fromstring(hwsim("draw", "named.json").out).tag.endswith("svg")


def test_doctor_reports_each_tool(monkeypatch):
    found = hwsim("doctor").out
    assert all(re.search(rf"^{tool} +\d", found, re.M) for tool in ("ngspice", "iverilog", "verilator"))
    monkeypatch.setenv("PATH", "")
    assert re.search(r"^ngspice +not found .*apt install ngspice", hwsim("doctor").out, re.M)


def test_without_ngspice_digital_commands_work_and_analog_ones_say_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert hwsim("check", *WEATHER, "--no-plot").out.endswith("PASSED\n")
    assert "top.cir" in hwsim("export", "weather.json", "--to", "spice", "-o", "deck").out
    for command in "run", "check":
        assert "apt install ngspice" in refused(command, *WEATHER, "--backend", "spice")
    assert "apt install ngspice" in refused("sweep", "sum")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run absent.json days.txt", "absent.json"),
        ("run weather.json absent.txt", "absent.txt"),
        ("run days.txt weather.json", "not a model file"),
        ("run weather.json words.npz", "X"),
        ("run weather.json", "DATA"),
        ("run weather.json days.txt --backend fpga", "fpga"),
        ("run weather.json days.txt --network lstm", "lstm"),
        ("run weather.json days.txt --outputs stat", "stat"),
        ("run weather.json days.txt --horizon 0", "horizon"),
        ("run weather.json days.txt --lag soon", "--lag"),
        ("run weather.json days.txt --forgetting 0.01", "classifier"),
        ("run weather.json days.txt --vcd wave.vcd", "--backend rtl"),
        ("run weather.json days.txt --corner ff", "corner"),
        ("run weather.json days.txt --backend spice --pdk absent", "absent"),
        ("run weather.json days.txt --backend rtl --engine vcs", "vcs"),
        ("run weather.json days.txt -o days.txt/out.npz", "cannot write"),
        ("run words.json words.npz --network predictor", "one model"),
        ("check weather.json days.txt --backend float", "hardware"),
        ("check weather.json days.txt --plant nothing", "nothing"),
        ("check weather.json days.txt --format state", "NAME=FORMAT"),
        ("check weather.json days.txt --format state=wide", "wide"),
        ("export weather.json --to vhdl -o out", "vhdl"),
        ("export weather.json --to spice --fold -o out", "Verilog"),
        ("export weather.json", "--output"),
        ("reload weather.json weather.json -o out", "weather.json"),
        ("synth weather.json --target z80", "z80"),
        ("tune words.json words.npz --max-drop -1 -o tuned.json", "drop"),
        ("report words.json absent.npz -o out", "absent.npz"),
        ("sweep flux", "flux"),
        ("sweep sum --over size --values big", "whole numbers"),
        ("montecarlo weather.json days.txt --chips 0", "chips"),
        ("demo opera", "kehagias"),
        ("demo --data absent", "absent"),
        ("simulate", "simulate"),
    ],
)
def test_bad_input_exits_with_2_names_its_cause_and_writes_nothing(command, cause, workplace):
    before = set(workplace.iterdir())
    assert cause in refused(*command.split())
    assert set(workplace.iterdir()) == before
