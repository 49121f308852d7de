from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Format
from hwsim.fixed.seen import longest_safe, seen_ranges
from hwsim.io import save_models
from hwsim.io.designfile import save_design
from hwsim.netlist import Builder, Kind, bind
from tests.command_line import refused
from tests.hand_wired import dense_hmm, spoken, symbols, word_models


@pytest.fixture(scope="module")
def words():
    models = word_models(4, 4, 8)
    X, lengths, labels = spoken(models, 800, seed=1)
    return models, hwsim.tune(hwsim.design_for(models), X, lengths, labels=labels, max_drop=2)


def test_the_tuned_design_is_far_smaller_and_keeps_its_accuracy_on_new_data(words):
    models, tuning = words
    assert tuning.confirmation.passed and tuning.confirmation.sequences == 200
    assert tuning.steps[-1].area.luts < tuning.steps[0].area.luts / 2.5
    X, lengths, labels = spoken(models, 2000, seed=2)
    accuracy = hwsim.check(tuning.design, X, lengths, labels=labels).backends["rtl"].decisions.accuracy
    assert accuracy.reference > 0.7 and accuracy.reference - accuracy.hardware <= 0.02


def test_a_design_file_gives_the_same_results_in_both_architectures(words, tmp_path):
    models, tuning = words
    loaded = hwsim.load(save_design(tuning.design, tmp_path / "design.json"))
    assert loaded.budget == tuning.design.budget and loaded.datapath.formats == tuning.design.datapath.formats
    X, lengths, _ = spoken(models, 5, seed=3)
    expected = hwsim.simulator(tuning.design, "fixed").run(X, lengths)
    for fold in False, True:
        found = hwsim.simulator(loaded, "rtl", fold=fold).run(X, lengths)
        assert all(np.array_equal(found[name], expected[name]) for name in expected)


def test_without_labels_the_budget_holds_pins_stay_and_totals_keep_their_range():
    pin = {"emission.table": Format(15, 15)}
    design = Design(hwsim.networks.predictor(dense_hmm()), pin)
    tuning = hwsim.tune(design, symbols(3, [2000])[0])
    assert tuning.max_drop is None and tuning.design.budget == design.budget
    assert tuning.design.formats["emission.table"] == pin["emission.table"]
    assert tuning.steps[-1].area.luts < 0.8 * tuning.steps[0].area.luts
    assert longest_safe(tuning.design.datapath) >= 2**20
    assert hwsim.check(tuning.design, symbols(3, [2000], seed=1)[0]).passed


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("band", ["s7.-5 -inf floor", "s8.-6 -inf floor"])
def test_a_coarse_normaliser_changes_no_score(band, fold):
    """With a range that nothing reaches, only the scale differs, and it cancels."""
    net, (X, lengths) = hwsim.networks.viterbi(word_models()), symbols(5, [14, 3, 9])
    exact = Design(net)
    coarse = Design(net, {"state": Format.parse("s7.10 -inf"), "state/band": Format.parse(band)}, fold=fold)
    assert hwsim.check(coarse, X, lengths).passed
    expected, found = (hwsim.simulator(design, "rtl").run(X, lengths) for design in (exact, coarse))
    assert all(np.array_equal(found[name], expected[name]) for name in expected)


def test_a_band_widens_for_the_scores_of_a_reloadable_design():
    net, band = hwsim.networks.viterbi(word_models()), Format.parse("s7.-5 -inf floor")
    design = Design(net, {"state": Format.parse("s7.10 -inf"), "state/band": band})
    pinned = {
        **design.datapath.formats,
        "emission.table": Format(20, 10, True),
        "emission": Format(20, 10, True),
    }
    pinned["joint"] = Format(21, 10, True, True)
    stored = Design(net, pinned, fold=True, reloadable=True)
    assert stored.datapath.formats["state/band"].bits > band.bits
    assert hwsim.check(stored, *symbols(5, [14, 3, 9])).passed


def test_proven_ranges_hold_the_seen_ones_and_say_where_a_unit_saturates():
    b = Builder()
    x = b.input("x", 2, Kind.LOG, low=-3, high=0)
    net = b.build({"total": b.total("total", b.sum("sum", x, [[1, 1]]))})
    formats = {"x": Format(4, 1, True), "sum": Format(4, 1, True), "total": Format(10, 1, True)}
    path = Design(net, formats).datapath
    assert [path.saturation(name) for name in ("x", "sum", "total")] == [
        "never",
        "can overflow",
        "can overflow",
    ]
    assert str(seen_ranges(path, bind(net, [[-1, -0.5], [-3, -3]]))["sum"]) == "-4 to -1.5"
    safe = longest_safe(path)
    assert 50 < safe <= 64  # 256 nats of room, at 4 a frame
    found = hwsim.simulator(replace(Design(net), formats=formats), "fixed").run(np.full((70, 2), -3.0))
    assert found.overflow.argmax() == 64


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_drop": 1}, "needs a decision, and labels"),
        ({"max_drop": -1}, "from 0 to 100"),
        ({"frames": 2}, "too little"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(InputError, match=message):
        hwsim.tune(
            hwsim.networks.viterbi(word_models()),
            symbols(5, [options.get("frames", 20)])[0],
            max_drop=options.get("max_drop"),
        )


def test_the_command_never_writes_over_its_model(tmp_path):
    model = save_models(word_models(), tmp_path / "m.json")
    assert "is the source" in refused("tune", model, tmp_path / "d.txt", "-o", model)
