import csv
import json
import re

import numpy as np
import pytest

from hwsim import networks, studies
from hwsim.errors import InputError
from hwsim.io import Dataset, save_models
from hwsim.netlist import Builder, Decision, Kind, bind, prune
from hwsim.reference import spec
from hwsim.spice import Behavioral, Transistors
from hwsim.spice.montecarlo import MonteCarlo, rms_distance
from hwsim.spice.sweeps import sweep
from hwsim.spice.sweeps.benches import BENCHES
from tests.command_line import hwsim
from tests.hand_wired import word_models
from tests.spice import circuits


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize(("circuit", "signal"), [(circuits.weather, "next"), (circuits.words, "score")])
def test_the_models_are_at_least_twice_as_near_the_transistors_as_float(circuit, signal, seed):
    net, batch = circuit()
    real, model = (
        kind(net, seed=seed).trace(batch, [signal]).values[signal] for kind in (Transistors, Behavioral)
    )
    exact = spec.evaluate(net, batch)[signal]
    assert rms_distance(real, model, False) < rms_distance(real, exact, False) / 2


@pytest.mark.parametrize(
    ("circuit", "signals"), [(circuits.reals, "tanh product"), (circuits.scores, "logsum mean")]
)
def test_a_seed_is_the_same_chip_in_both_back_ends(circuit, signals):
    (net, batch), signals = circuit(), signals.split()
    real, same, other = (
        kind(net, seed=seed, size=16).trace(batch, signals).values
        for kind, seed in [(Transistors, 5), (Behavioral, 5), (Behavioral, 6)]
    )
    for name in signals:
        assert rms_distance(real[name], same[name], False) < rms_distance(real[name], other[name], False) / 3


def test_the_models_follow_a_mirrors_mismatch_over_the_whole_range():
    """Zeroing does not take that away, and a recogniser adds it in every frame: 0.1 mV is 0.003 nat."""
    b = Builder()
    x = b.input("x", 1, Kind.LOG, low=-60, high=0)
    net = b.build({"y": b.add("y", x.tile(8), x.tile(8))})
    batch, chips = bind(net, [0, -15, -30]), [kind(net, seed=3) for kind in (Transistors, Behavioral)]
    real, model = (chip.trace(batch, ["y"]).values["y"] for chip in chips)
    assert np.ptp(real - model, axis=0).max() * chips[0].schematic.scales["y"].slope < 1e-4


def test_a_hot_chip_of_scores_is_fitted_on_its_own_references(data):
    """They do not follow kT/q, and a zeroing switch's charge depends on them: by 0.2 mV in this delay."""
    b = Builder()
    net = b.build({"y": b.delay("y", b.input("x", 1, Kind.LOG, low=-60, high=0), [0.0])})
    hot = {"pdk": data / "pdk/gf180mcu", "corner": "ff", "temperature": 70}
    batch, chips = bind(net, [-2, -5, 0]), [kind(net, **hot) for kind in (Transistors, Behavioral)]
    real, model = (chip.trace(batch, ["y"]).values["y"] for chip in chips)
    assert abs(real - model).max() * chips[0].schematic.scales["y"].slope < 5e-5


def test_the_models_have_the_trickle_of_splitters_with_no_input():
    b = Builder()
    x = b.lookup("x", b.symbols("row", 2), [[1.0] + [1e-9] * 12, [1e-3] + [1e-9] * 12], Kind.PROB)
    net = b.build({"y": b.sum("y", x, np.ones((1, 13)))})
    real, model = (
        kind(net).trace(bind(net, [0, 1]), ["y"]).values["y"][1, 0] for kind in (Transistors, Behavioral)
    )
    assert real > 1.3e-3 and abs(model - real) < (real - 1e-3) / 3


def buffers(count):
    b = Builder()
    net = b.build({"y": b.max("y", b.input("x", 1).tile(count), 1)[0]})
    return net, bind(net, [0.5] * 50)


@pytest.mark.parametrize("size", [1, 9])
def test_thresholds_follow_pelgroms_law(size):
    net, batch = buffers(300)
    shifts = re.findall(r"(?m)^(?:X|\+).*?vt_minus0=(\S+)", Transistors(net, seed=0, size=size).deck(batch))
    pairs = np.diff(np.array(shifts, float).reshape(-1, 2))
    assert pairs.std() == pytest.approx(7.1e-3 / np.sqrt(128 * size), rel=0.12)


def test_a_buffers_noise_is_near_the_shot_noise_of_its_first_stage():
    net, batch = buffers(40)
    quiet, noisy = (Behavioral(net, noise=noise) for noise in (False, True))
    volts = (noisy.trace(batch, ["y"]).values["y"] - quiet.trace(batch, ["y"]).values["y"]).std()
    volts *= quiet.schematic.scales["y"].slope
    textbook = np.sqrt(2 * 1.6e-19 * 0.034 / 0.25e-12)  # 2 q nU / C
    assert textbook < volts < 5 * textbook  # the second stage has a wider band, and adds to it


@pytest.fixture(scope="module")
def spoken():
    """Words that sound much alike, so that many decisions are close."""
    models = word_models()
    X = np.concatenate([model.sample(6, seed)[0] for seed in range(40) for model in models])
    net = networks.viterbi(models)
    return net, bind(net, X, [6] * 120)


def test_yield_grows_with_area_and_sizing_grows_what_is_to_blame():
    b = Builder()
    coarse = b.add("coarse", b.add("fine", b.input("x", 2)), b.input("spare", 2, high=100, source="U"))
    net = b.build({"winner": b.max("pick", coarse)[1][0]}, Decision("winner"))
    X = np.random.RandomState(0).uniform(0, 1, (200, 2))
    trial = MonteCarlo(net, bind(net, X, U=0 * X), chips=64, max_drop=5)
    small, large, sized = trial.lot(1), trial.lot(256), trial.sized_for(0.9)
    assert large.area_um2 == pytest.approx(256 * small.area_um2)
    assert large.watts == pytest.approx(256 * small.watts)
    assert small.interval[1] < large.interval[0]
    assert large.good == 64 and large.interval[0] == pytest.approx(0.025 ** (1 / 64))
    assert sized.interval[0] >= 0.9 > trial.lot(1, {u: -(-n // 3) for u, n in sized.grow.items()}).interval[0]
    assert sized.grow["pick"] > 8 * sized.grow.get("fine", 1)
    as_large = int(sized.area_um2 / small.area_um2)
    assert trial.lot(as_large).good < sized.good
    with pytest.raises(InputError, match="that takes 368"):
        trial.sized_for(0.99)


def test_a_chip_of_a_lot_is_the_chip_of_its_seed(spoken):
    net, batch = prune(spoken[0], ["winner"]), spoken[1]
    trial = MonteCarlo(net, batch, chips=40, seed=3)
    found = trial._decisions(trial.model.flat, trial.seeds, noise=False)
    for chip in (0, 35):
        alone = Behavioral(net, seed=3 + chip).trace(batch, ["pick.index"]).values["pick.index"]
        assert np.array_equal(found[chip], alone[5::6, 0])
    assert len(np.unique(found, axis=0)) > 1


def test_blame_falls_on_the_unit_whose_range_wastes_its_volts():
    b = Builder()
    x = b.add("fine", b.input("x", 2), bias=[0, 0])
    coarse = b.add("coarse", x, b.input("spare", 2, high=100, source="U"))
    net = b.build({"winner": b.max("pick", b.add("last", x, x))[1][0], "other": coarse}, Decision("winner"))
    X = np.random.RandomState(0).uniform(0, 1, (200, 2))
    assert max(MonteCarlo(net, bind(net, X, U=0 * X), chips=32).blame(1).values()) < 0.02
    net = b.build({"winner": b.max("worse", coarse)[1][0]}, Decision("winner"))
    blame = MonteCarlo(net, bind(net, X, U=0 * X), chips=32).blame(1)
    assert min(blame["coarse"], blame["worse"]) > 0.02 > blame["fine"]


def test_the_models_refuse_a_frame_in_which_cells_cannot_settle():
    net, batch = circuits.weather()
    with pytest.raises(InputError, match=r"do not settle in 0\.001 s.*bias of 5 or more"):
        Behavioral(net, frame_seconds=1e-3).trace(batch, ["next"])


def test_a_network_with_no_decision_has_no_yield():
    with pytest.raises(InputError, match="makes no decision"):
        MonteCarlo(*circuits.slow())


@pytest.mark.parametrize("cell", BENCHES)
def test_every_cell_is_accurate_and_settles_within_half_a_frame(cell):
    # A normaliser is judged on inputs down to 0.8 pA, which need longer than the usual frame: see its datasheet.
    found = sweep(cell, frame_seconds=0.1 if cell == "normalize" else None)
    (point,) = found.points
    assert point.worst_error < {"% of value": 5, "nat": 0.05, "% of range": 2}[found.unit]
    assert 0 < point.settling_ms < 500 / point.frames_per_second
    assert min(point.noise, point.mismatch, point.power_nw, point.area_um2, point.transistors) > 0


def test_sweeps_show_what_size_and_bias_buy():
    small, large = sweep("score-sum", "size", [1, 16]).points
    # Devices match better by the root of their size. Strays do not grow, so their share falls by the size itself.
    assert 4 < small.mismatch / large.mismatch < 16
    slow, fast = sweep("score-sum", "bias", [1, 4]).points
    assert fast.power_nw == pytest.approx(4 * slow.power_nw, rel=0.1)
    assert fast.settling_ms < slow.settling_ms / 2


def test_a_study_is_one_call_on_a_dataset_or_on_arrays(tmp_path, spoken):
    net, batch = spoken
    X, labels = batch.inputs["symbol"], word_models().names * 40
    small = {"chips": 8, "sizes": [16, 1]}
    study = studies.montecarlo(net, Dataset(X, batch.lengths, labels=labels), folder=tmp_path, **small)
    assert study.rows() == studies.montecarlo(net, X, batch.lengths, labels=labels, **small).rows()
    assert study.has_answers and [lot.size for lot in study.lots] == [1, 16]
    assert list(csv.reader((tmp_path / "yield.csv").read_text().splitlines())) == study.rows()

    (tmp_path / "yield.csv").write_text("my own harvest")
    with pytest.raises(InputError, match="will not replace"):
        studies.montecarlo(net, X, batch.lengths, folder=tmp_path, **small)
    assert (tmp_path / "yield.csv").read_text() == "my own harvest"

    released = "size,area mm2,median accuracy,worst accuracy,yield,yield low,yield high\n"
    (older := tmp_path / "older").mkdir()
    (older / "yield.csv").write_text(released)
    studies.montecarlo(net, X, batch.lengths, folder=older, **small)
    assert (older / "yield.csv.old").read_text() == released


def test_a_study_names_a_bad_option(spoken):
    with pytest.raises(InputError, match="no option 'temp'"):
        studies.sweep("sum", temp=60)
    for name, value in ("chip", 5), ("sizes", []), ("sizes", 4), ("confirm", -1), ("size", 4):
        with pytest.raises(InputError, match=name):
            studies.montecarlo(spoken[0], [0, 1], **{name: value})


def test_the_commands(tmp_path, monkeypatch, spoken):
    monkeypatch.chdir(tmp_path)
    hwsim("sweep", "tanh", "-o", "cell")
    rows = list(csv.DictReader((tmp_path / "cell" / "tanh-input.csv").read_text().splitlines()))
    assert [float(row["transistors"]) for row in rows] == pytest.approx(
        np.tanh(np.linspace(-4, 4, 25)), abs=0.02
    )

    save_models(word_models(), "words.json")
    np.savez(
        "words.npz", X=spoken[1].inputs["symbol"], lengths=spoken[1].lengths, labels=word_models().names * 40
    )
    run = hwsim("montecarlo", "words.json", "words.npz", "--chips", "40", "--sizes", "16,1", "--confirm", "1")
    assert "120 decisions against the right answers" in run.out
    assert "Chip 0, size 1, in transistors: 1 of 1 decisions as predicted" in run.out
    rows = list(csv.DictReader((tmp_path / "hwsim-montecarlo" / "yield.csv").read_text().splitlines()))
    assert [row["size"] for row in rows] == ["1", "16"]
    run = hwsim("montecarlo", "words.json", "words.npz", "--chips", "8", "--sizes", "2,1", "--json")
    small, large = json.loads(run.out)["sizes"]
    assert (small["size"], large["size"]) == (1, 2) and 0 <= small["yield"] <= 1
    assert [large[key] / small[key] for key in ("area_um2", "watts")] == pytest.approx([2, 2])
    assert all(
        png.stat().st_size > 10_000
        for png in (tmp_path / "cell/tanh-input.png", tmp_path / "hwsim-montecarlo/yield.png")
    )
