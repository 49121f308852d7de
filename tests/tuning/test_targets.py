"""Tuning for a target: its prices, and its verdict on whether the design fits."""

import numpy as np
import pytest
from typer import Typer
from typer.testing import CliRunner

import hwsim
from hwsim.cli.options import expanded
from hwsim.cli.review import tune
from hwsim.errors import InputError
from hwsim.netlist import Builder
from hwsim.synth import PARTS, Part, targets
from hwsim.synth.targets import Fpga, target_named
from tests.synth.test_synthesise import accumulator, multiplier


def cost(name, design):
    return target_named(name).estimate(design.pruned_datapath(design.exported), design.fold).cost


def test_tune_minimises_the_targets_cost_and_says_when_the_result_does_not_fit(tmp_path):
    rng, b = np.random.default_rng(0), Builder()
    net = b.build({"y": b.sum("y", b.input("x", 24, low=-1, high=1), rng.normal(size=(16, 24)))})
    hwsim.save(hwsim.Design(net), tmp_path / "wide.json")
    np.savez(tmp_path / "data.npz", X=rng.uniform(-1, 1, (20, 24)))
    app = Typer()
    app.command()(expanded(tune))
    files = [str(tmp_path / name) for name in ("wide.json", "data.npz", "tuned.json")]
    said = (
        CliRunner()
        .invoke(app, [*files[:2], "--target", "hx1k", "-o", files[2]], catch_exceptions=False)
        .stdout
    )
    assert (
        "It does not fit ice40-hx1k: it needs" in said and "logic cells of 1,280" in said and "--fold" in said
    )
    assert f"{cost('hx1k', hwsim.load(files[2])):,.0f} tuned" in said


def test_synthesis_decides_where_the_estimate_cannot(monkeypatch):
    roomy = Fpga(PARTS["ice40-hx1k"]).fit(accumulator())
    assert (roomy.fits, roomy.basis) == (True, "estimated")
    cells = hwsim.synthesise(accumulator(), "hx1k", units=False).total.cells
    monkeypatch.setattr(targets, "DOUBT", 10)
    for held in (cells, cells - 1):
        monkeypatch.setitem(PARTS, "ice40-hx1k", Part("ice40-hx1k", held, 16, 0, "tq144"))
        tight = target_named("hx1k").fit(accumulator())
        assert (tight.fits, tight.basis) == (held == cells, "synthesised")


def test_a_wrong_target_is_refused_before_the_search(tmp_path):
    for options, cause in [
        ({"target": "z80"}, "no target is named"),
        ({"target": "up5k", "liberty": "cells.lib"}, "for --target asic"),
        ({"liberty": tmp_path / "absent.lib"}, "cannot read"),
    ]:
        with pytest.raises(InputError, match=cause):
            hwsim.tune(multiplier(), np.zeros((8, 2)), **options)
