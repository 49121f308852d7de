"""The quick estimate against synthesis, and on every kind of unit."""

import json

import pytest

import hwsim
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.arithmetic.logic import Logic
from hwsim.rtl.estimate import estimate
from hwsim.rtl.top import Top
from hwsim.synth import synthesise
from tests.hand_wired import word_models
from tests.random_formats import random_design
from tests.random_nets import random_net
from tests.synth.test_synthesise import command


@pytest.mark.parametrize("fold", [False, True])
def test_the_estimate_is_within_15_percent_of_synthesis(fold):
    design = Design(hwsim.networks.viterbi(word_models(2, 2, 5)), fold=fold)
    guess = estimate(design.datapath.pruned(design.exported), fold)
    assert guess.luts == pytest.approx(synthesise(design, "ice40", units=False).total.luts, rel=0.15)


@pytest.mark.parametrize("fold", [False, True, 3])
@pytest.mark.parametrize("reloadable", [False, True])
def test_every_kind_of_unit_has_a_cost_that_is_not_negative(fold, reloadable):
    for seed in range(12):
        path = random_design(random_net(seed), seed, reloadable=reloadable).datapath
        found = estimate(path, fold)
        assert set(found.per_unit) == {*path.owners.values(), "(interface)"}
        assert all(0 <= luts < 1e6 for luts in found.per_unit.values())


@pytest.mark.parametrize("fold", [True, 20])
def test_the_memories_that_are_counted_are_those_that_are_built(fold, monkeypatch):
    path, built, write = Design(hwsim.networks.viterbi(word_models(5, 8))).datapath, [], Logic.write

    def watched(self, memory, *arguments):
        built.append(memory.depth * memory.shape.width * ("ram_style" not in memory.attrs))
        write(self, memory, *arguments)

    monkeypatch.setattr(Logic, "write", watched)
    Top(path, Architecture.of(fold))
    assert (
        sum(built) == sum(counts.get("memory bit", 0) for counts in estimate(path, fold).counts.values()) > 0
    )


def test_the_command_estimates_without_yosys(tmp_path, monkeypatch):
    monkeypatch.setenv("YOSYS", str(tmp_path / "absent"))
    design = Design(hwsim.networks.viterbi(word_models()))
    assert "estimated" in command(tmp_path, design, "--estimate")
    found = json.loads(command(tmp_path, design, "--estimate", "--json"))
    assert found["basis"] == "estimated"
    assert found["luts"] == pytest.approx(sum(found["units"].values()), abs=10)
    with pytest.raises(InputError, match="iCE40 area only"):
        command(tmp_path, design, "--estimate", "--target", "ecp5")
