"""What the commands make of the files that they are given, and what they leave of them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hwsim.io import load_models, save_models
from hwsim.models import SRN, SRNUnit
from tests.command_line import hwsim, refused
from tests.hand_wired import word_models


def write_table(name, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.fixture
def points():
    """Two clusters that swap places if the features do, sorted by class."""
    x, y = (np.random.default_rng(0).normal(size=(40, 2)) + np.repeat([[9, 0], [0, 9]], 20, axis=0)).T
    return x, y, ["east"] * 20 + ["north"] * 20


@pytest.mark.parametrize(
    ("kind", "accuracy"), [("lvq", "100.0%, 40 of 40"), ("gaussian --states 1", "100.0%, 2 of 2")]
)
def test_a_model_finds_its_columns_by_heading(points, kind, accuracy):
    x, y, places = points
    write_table("train.csv", who=["ann"] * 40, X=x, Y=y, place=places)
    write_table("test.csv", place=places, y=y, height=x * y, x=x)
    train = ["train", "train.csv", "--kind", *kind.split(), "-o", "m.json"]
    assert "--label HEADING and --features A,B" in refused(*train)
    assert "no column headed 'class'" in refused(*train, "--features", "x,y", "--label", "class")
    hwsim(*train, "--features", "x, y", "--label", "Place")
    assert accuracy in hwsim("run", "m.json", "test.csv").out


def test_a_static_net_is_judged_on_every_labelled_row(points):
    x, y, places = points
    np.savez("rows.npz", X=np.column_stack([x, y]), labels=places)
    hwsim("train", "rows.npz", "--kind", "lvq", "-o", "m.json")
    write_table("rows.csv", x=x, y=y, label=["north"] * 4 + places[4:])
    assert "90.0%, 36 of 40" in hwsim("run", "m.json", "rows.csv").out
    assert "100.0%, 40 of 40" in hwsim("run", "m.json", "rows.npz").out


@pytest.mark.parametrize(
    "command",
    [
        "run words.json words.npz -o ./words.npz",
        "run words.json words.npz -o words.json",
        "run words.json words.npz --backend rtl --vcd words.npz",
        "draw words.json -o words.json",
    ],
)
def test_no_result_replaces_an_input(command):
    victim = Path(command.split()[-1])
    before = victim.read_bytes()
    assert f"{victim} is the " in refused(*command.split())
    assert victim.read_bytes() == before


@pytest.mark.parametrize("symbol", [2, -1])
def test_a_symbol_that_the_model_lacks_is_named_by_file_and_line(symbol):
    Path("odd.txt").write_text(f"0 1\n\n1 {symbol}\n")
    complaint = f"odd.txt: line 3: {symbol} is not a symbol; symbols are whole numbers from 0 to 1\n"
    assert refused("run", "weather.json", "odd.txt").endswith(complaint)


def test_a_models_kind_counts_in_any_case_and_a_wrong_one_is_named():
    document, expected = (
        json.loads(Path("weather.json").read_text()),
        hwsim("run", "weather.json", "days.txt"),
    )
    Path("loud.json").write_text(json.dumps(document).replace('"hmm"', '"HMM"'))
    assert hwsim("run", "loud.json", "days.txt") == expected
    Path("odd.json").write_text(json.dumps(document).replace('"hmm"', '"markov"'))
    assert "models[0].kind is 'markov'; it must be one of 'hmm', 'srn'" in refused(
        "run", "odd.json", "days.txt"
    )


def test_a_column_per_input_unit_serves_an_srn_that_is_not_the_first_model():
    ones = np.array([[0.1, 0.2], [0.3, 0.4]])
    units = [SRNUnit(name, "input", 2) for name in "uv"] + [
        SRNUnit("x", "hidden", 2, table=[0.5, 0.5]),
        SRNUnit("y", "output", 2, ["u", "v"], np.stack([1 - ones, ones], axis=-1)),
    ]
    save_models([*load_models("weather.json"), SRN("driven", units)], "both.json")
    np.savez("driven.npz", X=[1, 1], U=[[0, 1], [1, 0]])
    hwsim("run", "both.json", "driven.npz", "-o", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")["loglik"][:, 1], np.log([0.2, 0.2 * 0.3]))


def test_a_path_alone_is_printed_once():
    out = hwsim("run", "words.json", "words.npz", "--outputs", "path", "-o", "out.npz").out
    path = " ".join(map(str, np.load("out.npz")["path"][:20]))
    assert out.splitlines()[0] == f"sequence 0: path {path}"


def test_the_float_reference_does_not_import_amaranth():
    code = "import sys, hwsim.reference.program; sys.exit('amaranth' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_sequence_that_no_model_can_end_is_given_to_none(tmp_path):
    np.savez(tmp_path / "x.npz", X=np.zeros(9, int), lengths=[2, 7], labels=["word0"] * 2)
    models = save_models(word_models(), tmp_path / "m.json")
    short, long, accuracy = hwsim("run", models, tmp_path / "x.npz", "--force-end").out.splitlines()
    assert short.endswith("no model fits") and "word" in long
    assert f"{int(long.endswith('word0'))} of 2" in accuracy
