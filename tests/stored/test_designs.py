"""Design files of each released version open whole, and give the results that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import hwsim
from hwsim.errors import HwsimError, InputError

HERE = Path(__file__).parent
STORED = sorted(path.name.removesuffix(".design.json") for path in HERE.glob("*.design.json"))


@pytest.mark.parametrize("name", STORED)
def test_a_stored_design_gives_its_stored_results(name):
    design, stored = (
        hwsim.load(HERE / f"{name}.design.json"),
        json.loads((HERE / f"{name}.results.json").read_text()),
    )
    found = hwsim.simulator(design, "rtl").run(stored["X"], stored["lengths"])
    assert {output: values.tolist() for output, values in found.items()} == stored["outputs"]
    assert design.origin.models.names == tuple(stored["models"])


def test_there_are_stored_designs():
    assert len(STORED) >= 2


def test_a_newer_version_is_refused(tmp_path):
    document = json.loads((HERE / f"{STORED[0]}.design.json").read_text())
    (tmp_path / "new.json").write_text(json.dumps({**document, "version": 3}))
    with pytest.raises(InputError, match=r"new\.json.*version 3 design.*upgrade"):
        hwsim.load(tmp_path / "new.json")


def test_a_design_saved_on_windows_is_the_same(tmp_path):
    original = HERE / f"{STORED[0]}.design.json"
    (tmp_path / "d.json").write_bytes(b"\xef\xbb\xbf" + original.read_bytes().replace(b"\n", b"\r\n"))
    assert hwsim.load(tmp_path / "d.json").formats == hwsim.load(original).formats


@pytest.mark.parametrize("name", STORED)
def test_a_damaged_design_gives_a_result_or_the_projects_own_error(name, tmp_path):
    text, stored = (
        (HERE / f"{name}.design.json").read_text(),
        json.loads((HERE / f"{name}.results.json").read_text()),
    )
    rng, refused = np.random.default_rng(0), 0
    for _ in range(200):
        document = json.loads(text)
        document["origin"] = None  # the models have a reader and tests of their own
        node = document["netlist"] if rng.random() < 0.7 else document
        while True:
            key = rng.choice(list(node)) if isinstance(node, dict) else rng.integers(len(node))
            if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9):
                break
            node = node[key]
        node[key] = [None, -1, 0, 7, 10**30, 0.5, "x", [], [1], [[1]], {}, True][rng.integers(12)]
        (tmp_path / "d.json").write_text(json.dumps(document))
        try:
            hwsim.simulator(hwsim.load(tmp_path / "d.json"), "fixed").run(stored["X"], stored["lengths"])
        except HwsimError:
            refused += 1
    assert refused > 70


def test_a_model_saved_from_an_onnx_import_gives_its_stored_scores():
    net = hwsim.networks.build(hwsim.load(HERE / "v1-onnx.model.json"))
    stored = json.loads((HERE / "v1-onnx.results.json").read_text())
    np.testing.assert_allclose(hwsim.simulator(net).run(stored["X"])["score"], stored["score"], atol=1e-12)
