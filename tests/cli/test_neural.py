"""Neural nets and ONNX files through the commands."""

import json
import subprocess

import numpy as np
import pytest

from hwsim.io import load_models, save_models
from hwsim.io.modelfile import net_entry
from hwsim.models.neural import KINDS
from hwsim.speech.synthetic import write_words
from tests.command_line import hwsim, refused
from tests.onnx_graphs import Graph
from tests.small_nets import clouds, trained


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def passes_in_icarus(folder):
    subprocess.run(["iverilog", "-g2012", "-o", "tb", "top.v", "top_tb.v"], cwd=folder, check=True)
    return "PASS" in subprocess.run(["vvp", "tb"], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_net_loads_with_the_same_bits(kind):
    assert net_entry(load_models(save_models(trained(kind), "net.json"))) == net_entry(trained(kind))


@pytest.mark.parametrize("kind", ["time-delay", "hybrid"])
def test_recordings_to_checked_rtl(kind):
    known, new = write_words("known", 6, 0, 3), write_words("new", 2, 1, 3)
    assert (
        "weights"
        in hwsim("train", known, "--kind", kind, "--nodes", 4, "--iterations", 6, "-o", "m.json").out
    )
    assert "100.0%, 6 of 6" in hwsim("run", "m.json", new, "--backend", "rtl", "--fold", "-o", "out.npz").out
    assert set(np.load("out.npz")) == {"score", "winner", "lengths"}
    assert json.loads(hwsim("check", "m.json", new, "--fold", "--json", "--no-plot").out)["passed"]


def test_a_static_net_trained_on_recordings_decides_once_a_word():
    hwsim("train", write_words("known", 3, 0, 2), "--kind", "rbf", "--nodes", 4, "-o", "m.json")
    assert [len(line.split()) for line in hwsim("run", "m.json", "known").out.splitlines()[:6]] == [2] * 6


def test_a_neural_net_takes_samples_through_a_cochlea():
    known = write_words("known", 3, 0, 2)
    hwsim("train", known, "--kind", "dtw", "--cochlea", "-o", "m.json")
    assert "100.0%, 4 of 4" in hwsim("run", "m.json", write_words("new", 2, 1, 2)).out


def test_the_choice_of_chip_reaches_the_transistors():
    np.savez("data.npz", X=clouds(3, 1)[0])
    scores = []
    for chip in [], ["--seed", 1, "--size", 4, "--temperature", 50]:
        hwsim(
            "run",
            save_models(trained("lvq"), "m.json"),
            "data.npz",
            "--backend",
            "spice",
            *chip,
            "-o",
            "out.npz",
        )
        scores.append(np.load("out.npz")["score"])
    assert np.abs(scores[0] - scores[1]).max() > 1e-3


def test_a_table_to_verilog_and_back_through_the_design_file():
    X, _, labels = clouds(60, 0)
    with open("points.csv", "w") as file:
        print(
            "sequence,x,y,label",
            *(f"{i},{x},{y},{labels[i]}" for i, (x, y) in enumerate(X)),
            sep="\n",
            file=file,
        )
    hwsim("train", "points.csv", "--kind", "lvq", "-o", "m.json")
    hwsim("export", "m.json", "points.csv", "-o", "rtl")
    assert passes_in_icarus("rtl")
    assert "100.0%, 60 of 60" in hwsim("run", "rtl/design.json", "points.csv", "--backend", "rtl").out


def test_onnx_hardware_is_sized_to_hold_the_data(tmp_path):
    graph = Graph("N", 3).linear(3, 4)("Relu").linear(4, 3)
    path, X = graph.save(tmp_path), np.random.default_rng(0).normal(0, 200, (30, 3))
    np.savez("data.npz", X=X)
    hwsim("run", path, "data.npz", "--backend", "rtl", "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["winner"], graph.evaluate(X).argmax(axis=1))
    hwsim("check", path, "data.npz", "--no-plot")
    assert "features" in hwsim("check", path, "data.npz", "--no-plot", "--input-range", -8, 8, status=1).out
    hwsim("export", path, "-o", "rtl")
    assert passes_in_icarus("rtl")


def test_sequences_of_one_length_settle_a_free_one(tmp_path):
    graph = Graph("N", 2, "T").conv(2, 3, 3, pads=[1, 1])("Relu")("GlobalAveragePool")
    path, x = graph.save(tmp_path), np.random.default_rng(0).normal(size=(4, 2, 7))
    np.savez("even.npz", X=x.swapaxes(1, 2).reshape(-1, 2), lengths=[7] * 4)
    np.savez("uneven.npz", X=x.swapaxes(1, 2).reshape(-1, 2), lengths=[7, 21])
    for data in ["even.npz"], ["uneven.npz", "--frames", 7]:
        hwsim("run", path, *data, "-o", "out.npz")
        np.testing.assert_allclose(np.load("out.npz")["score"][6::7], graph.evaluate(x)[:, :, 0], atol=1e-6)
    assert "--frames N" in refused("run", path, "uneven.npz")


def test_options_of_other_kinds_are_refused():
    np.savez("data.npz", X=clouds(6, 0)[0], lengths=[3, 3], labels=["a", "b"])
    train = "train", "data.npz", "-o", "m.json", "--kind"
    assert "kind 'rbf' has no option 'mixtures'" in refused(*train, "rbf", "--mixtures", 2)
    assert "kind 'gaussian' has no option 'nodes'" in refused(*train, "gaussian", "--nodes", 2)
    assert "second-stage" in refused(*train, "boltzmann")
    assert "only to ONNX" in refused("run", save_models(trained("rbf"), "m.json"), "data.npz", "--frames", 3)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda net: net["layers"][1].update(layer="lstm"), "layer 1: its \"layer\" is 'lstm'"),
        (lambda net: net["layers"][1].pop("width"), "layer 1: a kernels layer has the fields"),
        (lambda net: net["layers"][1].update(width="wide"), "layer 1: width is 'wide'"),
        (lambda net: net["layers"][0]["bias"].pop(), "layer 0: bias has shape [1]"),
        (lambda net: net["layers"].pop(1), "layer 1: it takes 3 values, but is given 2"),
        (lambda net: net.pop("low"), "net.low is missing"),
    ],
)
def test_a_damaged_file_names_its_fault(damage, message):
    path = save_models(trained("rbf"), "m.json")
    document = json.loads(path.read_text())
    damage(document["net"])
    path.write_text(json.dumps(document))
    assert message in refused("draw", path)
