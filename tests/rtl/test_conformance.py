"""RTL equals the integer model in every bit: every kind of unit, both architectures, random formats."""

import numpy as np
import pytest

import hwsim
from hwsim.design import Design
from hwsim.netlist import Activation, Builder, Kind
from hwsim.netlist.units import FUNCTIONS
from tests.hand_wired import symbols, word_models
from tests.random_formats import random_design
from tests.random_nets import random_batch, random_net

SEEDS = range(40)


def exact(design, seed, **options):
    batch = random_batch(design.net, seed)
    result = hwsim.check(design, batch.inputs["x"], batch.lengths, U=batch.inputs["symbol"], **options)
    assert result.backends["rtl"].exact.passed, result.first_divergence


def test_the_random_netlists_cover_every_unit_and_function():
    units = [unit for seed in SEEDS for unit in random_net(seed).units]
    assert len({type(unit) for unit in units}) == 10
    assert {unit.function for unit in units if isinstance(unit, Activation)} == set(FUNCTIONS)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_netlists(seed, monkeypatch):
    if seed % 3 == 0:  # as in a long run
        monkeypatch.setattr("hwsim.batchsim.kernel.DRAFT_CYCLES", 0)
    if seed % 5 < 2:  # as with very many sequences, which follow each other in a lane
        monkeypatch.setattr("hwsim.rtl.model._LANES_TO_FILL", 2)
    choices = {"fold": [False, True, 3, False][seed % 4], "reloadable": seed % 5 == 4}
    net = random_net(seed)
    exact(random_design(net, seed, **choices) if seed % 7 < 5 else Design(net, **choices), seed)


@pytest.mark.parametrize("fold", [False, True])
def test_amaranths_own_simulator_is_selectable(fold):
    exact(random_design(random_net(1, units=6), 1, fold=fold), 1, engine="amaranth")


@pytest.mark.parametrize("fold", [False, True, 4])
def test_ties_go_to_the_lowest_index(fold):
    b = Builder()
    net = b.build({"winner": b.max("pick", b.input("x", 5, low=0, high=4))[1]})
    X = [[1, 1, 1, 1, 1], [0, 2, 1, 2, 2], [0, 0, 0, 3, 3], [0, 1, 3, 2, 3]]
    assert hwsim.simulator(net, "rtl", fold=fold).run(X)["winner"].tolist() == [0, 1, 3, 2]


@pytest.mark.parametrize("backend", ["float", "fixed", "rtl"])
@pytest.mark.parametrize("fold", [False, True])
def test_a_slower_period_keeps_each_kth_value_and_the_last(backend, fold):
    b = Builder()
    slow = b.input("x", 1, low=0, high=16).every(3)
    net = b.build({"now": slow[0], "before": b.delay("before", slow, 15)[0]})
    found = hwsim.simulator(net, backend, fold=fold).run(np.arange(11), [7, 1, 3])
    assert found.lengths.tolist() == [3, 1, 1]
    assert found["now"].tolist() == [2, 5, 6, 7, 10]
    assert found["before"].tolist() == [15, 2, 5, 15, 15]


def test_a_wide_max_and_a_long_chain_need_no_recursion():
    b = Builder()
    wire, winner = b.max("pick", b.input("x", 512))
    for i in range(1000):
        wire = b.activation(f"ramp{i}", wire, "ramp")
    X = np.random.default_rng(0).permutation(1024).reshape(2, 512) / 1024
    found = hwsim.simulator(b.build({"top": wire[0], "winner": winner}), "rtl").run(X)
    assert found["winner"].tolist() == X.argmax(axis=1).tolist()
    assert found["top"].tolist() == X.max(axis=1).tolist()


def test_a_fold_factor_trades_clocks_for_lanes():
    net, (X, lengths) = hwsim.networks.viterbi(word_models(8, 10)), symbols(5, [6, 3])
    results = [hwsim.check(net, X, lengths, fold=fold) for fold in (False, 4, 16, True)]
    clocks = [result.backends["rtl"].facts["clocks per frame"] for result in results]
    assert all(result.passed for result in results)
    assert clocks[0] == 1 and clocks[0] < clocks[1] < clocks[2] < clocks[3]


@pytest.mark.parametrize("columns", [80, 16, 65])
def test_a_table_that_just_overfills_its_block_rams(columns):
    table = np.random.default_rng(0).integers(-20, 0, (64, columns))  # 6.25, 1.25 and 5.08 blocks at 5 bits
    b = Builder()
    net = b.build({"row": b.lookup("row", b.symbols("i", 64), table, Kind.LOG)})
    assert np.array_equal(hwsim.simulator(net, "rtl", fold=True).run(np.arange(64))["row"], table)
