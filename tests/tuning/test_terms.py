"""What a tuned design is held to, and that each of those verdicts can fail."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

import hwsim
from hwsim.budget import FIXED_POINT
from hwsim.design import Design
from hwsim.fixed import Format
from hwsim.io import save_models
from hwsim.io.designfile import save_design
from hwsim.netlist import Builder, Decision, Kind
from tests import command_line
from tests.hand_wired import spoken, word_models

MODELS = word_models(3, 3, 8)
X, LENGTHS, LABELS = spoken(MODELS, 400, seed=1)
OUTPUTS = ("winner", "margin", "score", "path")
COARSE = Format.parse("s8.-3 -inf")


@pytest.fixture(scope="module")
def decision_only():
    return hwsim.tune(hwsim.design_for(MODELS), X, LENGTHS, labels=LABELS, max_drop=2).design


@pytest.fixture(scope="module")
def everything():
    design = replace(hwsim.design_for(MODELS, path=True), outputs=OUTPUTS)
    return hwsim.tune(design, X, LENGTHS, labels=LABELS, max_drop=2).design


def ruined(design, signal, form=COARSE):
    return replace(design, formats={**design.formats, signal: form})


def test_a_tuned_design_records_its_allowance_and_keeps_its_budget(decision_only, tmp_path):
    loaded = hwsim.load(save_design(decision_only, tmp_path / "d.json"))
    assert (loaded.max_drop, loaded.budget, loaded.exported) == (2, FIXED_POINT, ("winner",))


def test_what_is_not_held_never_reads_pass(decision_only):
    result = hwsim.check(decision_only, X, LENGTHS, ["fixed"])
    within = result.to_json()["backends"]["fixed"]["within_budget"]
    assert result.passed and within["passed"] is None
    assert {output["output"]: output["allowed"] for output in within["outputs"]} == {
        "score": None,
        "margin": None,
    }
    assert "float: not held" in str(result)


@pytest.mark.parametrize("labels", [LABELS, None], ids=["labels", "no labels"])
@pytest.mark.parametrize(
    ("output", "signal"), [("winner", "best"), ("margin", "margin"), ("score", "score"), ("path", "emission")]
)
def test_ruining_any_output_of_a_tuned_design_fails_its_check(everything, output, signal, labels):
    def check(design, outputs):
        return hwsim.check(design, X, LENGTHS, ["fixed"], labels=labels, outputs=outputs)

    assert everything.max_drop == 2 and check(everything, [output]).passed
    assert not check(ruined(everything, signal), None).passed
    result = check(ruined(everything, signal), [output])
    assert not result.passed and result.first_divergence.signal == output


def test_a_margin_that_is_asked_for_is_within_2_nats(everything):
    exact, found = (hwsim.simulator(everything, b).run(X, LENGTHS)["margin"] for b in ("float", "fixed"))
    [held] = (
        hwsim.check(everything, X, LENGTHS, ["fixed"], outputs=["margin"])
        .backends["fixed"]
        .within_budget.outputs
    )
    assert held.allowed == 2 and held.error == np.abs(exact - found).max() <= 2


def verdict(lost, gained, labelled=True, count=1000, gap=1.5):
    """Steps of 4 nats turn the gap into a tie, which goes to "no"."""
    b = Builder()
    x = b.input("x", 2, Kind.LOG, low=-8, high=0)
    net = b.build({"winner": b.max("pick", x)[1][0]}, Decision("winner", ("no", "yes")))
    design = Design(net, {"x": Format(12, -2, True, True, "floor")}, max_drop=0.5)
    scores = [[-2 - gap, -2]] * (lost + gained) + [[-8, 0]] * (count - lost - gained)
    labels = ["no"] * gained + ["yes"] * (count - gained) if labelled else None
    result = hwsim.check(design, scores, [1] * count, ["fixed"], labels=labels)
    assert (result.first_divergence is None) == result.passed
    return result.backends["fixed"].decisions


def test_the_allowance_depends_only_on_the_drop_and_the_amount_of_data():
    allowed = int(binom.ppf(0.9, 1000, 0.005))
    for labelled in True, False:
        assert verdict(allowed, 0, labelled).passed and not verdict(allowed + 1, 0, labelled).passed
        assert not verdict(allowed, 1, labelled).passed
    assert not any(change.near_tie for change in verdict(2, 0).changes)


def test_with_labels_even_near_ties_may_lose_no_more_than_the_allowance():
    assert verdict(15, 0, labelled=False, gap=0.5).passed and verdict(10, 5, gap=0.5).passed
    assert not verdict(15, 0, gap=0.5).passed


@pytest.mark.parametrize("max_drop", [None, 0])
def test_too_little_data_for_an_allowance_holds_the_error_budget(max_drop):
    few, lengths, labels = spoken(MODELS, 12, seed=4)
    tuning = hwsim.tune(hwsim.design_for(MODELS), few, lengths, labels=labels, max_drop=max_drop)
    assert tuning.design.max_drop is None and "the error budget, since" in tuning.goal
    assert tuning.confirmation.backends["rtl"].within_budget.passed


@pytest.mark.parametrize("max_drop", ["0.5", "2"])
def test_tune_writes_no_design_that_a_pin_has_ruined(data, tmp_path, max_drop):
    files = data / "cases/three-words.json", data / "cases/three-words.npz"
    options = "--format", "emission.table=s5.-1", "--max-drop", max_drop, "-o", tmp_path / "d.json"
    assert "FAILED" in command_line.hwsim("tune", *files, *options, status=1).out
    assert not (tmp_path / "d.json").exists()


def test_a_version_1_budget_made_from_a_designs_own_errors_is_not_trusted(tmp_path):
    stored = Path(__file__).parent.parent / "stored"
    document = json.loads((stored / "v1-viterbi.design.json").read_text())
    document["budget"] |= {"nats": 320.0, "excused": 1.0}
    document["formats"]["emission"] |= {"bits": 4, "fraction": -3}
    (tmp_path / "d.json").write_text(json.dumps(document))
    design = hwsim.load(tmp_path / "d.json")
    assert (design.budget, design.max_drop, design.exported[0]) == (FIXED_POINT, 0.5, "winner")
    assert not hwsim.check(design, *spoken(design.origin.models, 100)[:2], ["fixed"]).passed


def test_a_verilog_export_stops_when_the_design_fails_on_its_data(tmp_path):
    np.savez(tmp_path / "x.npz", X=X[:240], lengths=LENGTHS[:20])
    command = "export", save_models(MODELS, tmp_path / "m.json"), tmp_path / "x.npz", "-o", tmp_path / "v"
    coarse = "--format", "emission.table=s5.-2"
    assert "FAILED" in command_line.hwsim(*command, *coarse, status=1).err
    assert not (tmp_path / "v").exists()
    command_line.hwsim(*command, *coarse, "--no-check")
    command_line.hwsim(*command)


def test_another_index_output_neither_widens_the_allowance_nor_counts_unless_exported():
    def check(outputs, coarse):
        """Steps of 4 nats change 30 of 100 choices. `other` has 100 elements, and so 10,000 decisions."""
        b = Builder()
        x, y = (b.input(name, 2, Kind.LOG, low=-8, high=0) for name in "xy")
        wires = {"winner": b.max("pick", x)[1][0], "other": b.max("beside", y)[1][[0] * 100]}
        net = b.build(wires, Decision("winner", ("no", "yes")))
        design = Design(net, {coarse: Format(12, -2, True, True, "floor")}, outputs, max_drop=0.5)
        return hwsim.check(design, [[-3.5, -2]] * 30 + [[-8, 0]] * 70, [1] * 100, ["fixed"])

    for outputs in None, ["winner", "other"]:
        assert not check(outputs, "x").passed
    assert check(None, "y").passed and not check(["winner", "other"], "y").passed


@pytest.mark.parametrize(
    ("outputs", "noted"), [(None, False), (["score"], True), (["winner", "margin"], True)]
)
def test_an_export_without_data_says_when_an_output_may_not_hold(decision_only, tmp_path, outputs, noted):
    options = ["--outputs", ",".join(outputs)] if outputs else []
    design = save_design(decision_only, tmp_path / "d.json")
    assert ("Give DATA" in command_line.hwsim("export", design, "-o", tmp_path / "v", *options).err) == noted
