import numpy as np
import pytest

from hwsim.netlist import Builder, Decision, Kind, Max, bind, gather
from hwsim.netlist.threshold import expand_max, lateral_inhibition
from hwsim.networks import predictor, viterbi
from hwsim.reference.spec import evaluate
from tests.networks import cases


def run(net, X):
    batch = bind(net, X)
    values = evaluate(net, batch)
    return {name: gather(net, wire, values, batch.lengths) for name, wire in net.outputs.items()}


def picker(size, kind, groups=None):
    b = Builder()
    best, place = b.max("pick", b.input("x", size, kind), groups)
    return b.build({"best": best, "place": place}, None if groups else Decision("place"))


@pytest.mark.parametrize("kind", [Kind.PROB, Kind.LOG, Kind.REAL])
def test_every_max_becomes_threshold_logic_with_ties_to_the_lowest(kind):
    groups = [1, 2, 3, 7, 1, 8]
    X = np.random.default_rng(0).integers(0, 4, (200, sum(groups))) / 4 - (kind is not Kind.PROB)
    net = expand_max(picker(sum(groups), kind, groups))
    assert not any(isinstance(unit, Max) for unit in net.units)
    assert {"pick", "pick.index"} <= set(net.signals)
    out, parts = run(net, X), np.split(X, np.cumsum(groups)[:-1], axis=1)
    assert ([part.max(axis=1) for part in parts] == out["best"].T).all()
    assert ([part.argmax(axis=1) for part in parts] == out["place"].T).all()


def test_impossible_becomes_the_floor():
    X = [[-np.inf, -3, -np.inf], [-2, -np.inf, -np.inf], [-np.inf, -np.inf, -7], [-np.inf] * 3, [-900] * 3]
    out = run(expand_max(picker(3, Kind.LOG), floor_nats=512), X)
    assert out["best"][:, 0].tolist() == [-3, -2, -7, -512, -512]
    assert out["place"][:, 0].tolist() == [1, 0, 2, 0, 0]


def test_a_max_over_totals_stays():
    b = Builder()
    net = b.build({"best": b.max("pick", b.total("sum", b.input("x", 2, Kind.LOG)))[0]})
    assert run(expand_max(net), [[-5000, -6000]] * 2)["best"][:, 0].tolist() == [-5000, -10_000]


@pytest.mark.parametrize("choice", ["threshold", "inhibition"])
def test_networks_keep_their_outputs(choice):
    words = [cases.word(n, 4, skip=n == 1) for n in range(3)]
    X, _ = words[1].sample(40)
    depth = 40 if choice == "inhibition" else None
    for network, models, options in [(viterbi, words, {"path": True}), (predictor, words[0], {})]:
        found = cases.run(network(models, picker=choice, depth=depth, **options), X)
        expected = cases.run(network(models, **options), X)
        for name in set(expected) - {"pointers"}:  # those of unreachable states mean nothing
            np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", [Kind.PROB, Kind.LOG, Kind.REAL])
def test_inhibition_never_kills_the_best_and_is_right_once_settled(kind):
    X = np.random.default_rng(1).random((300, 6))
    if kind is Kind.LOG:
        X = np.where(X < 0.2, -np.inf, 30 * X - 100)
    settled = []
    for depth in (2, 8, 96):
        out = run(lateral_inhibition(picker(6, kind), depth), X)
        assert out["active"][np.arange(300), X.argmax(axis=1)].all()
        assert (out["place"][:, 0] == out["active"].argmax(axis=1)).all()
        assert (out["best"][:, 0] == X[np.arange(300), out["place"][:, 0]]).all()
        settled.append((out["active"].sum(axis=1) == 1).mean())
    assert settled[0] < settled[1] < settled[2] == 1


def test_inhibition_leaves_a_tie_to_the_lowest():
    out = run(lateral_inhibition(picker(4, Kind.REAL)), [[0, 2, 1, 2], [1, 1, 1, 1]])
    assert out["place"][:, 0].tolist() == [1, 0]
