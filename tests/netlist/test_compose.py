"""A composed netlist gives what its parts give when they are run one after another."""

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.models import HMM, Discrete
from hwsim.netlist import Builder, Kind, compose, join

LENGTHS = [1, 9, 30]
X = np.random.default_rng(0).uniform(-1, 1, (sum(LENGTHS), 2))


def smoother():
    b = Builder("smoother")
    x = b.input("x", 2, low=-1)
    return b.build({"features": b.add("pick", x, b.delay("before", x))})


def quantiser(levels=3):
    b = Builder("quantiser")
    nearness = b.sum(
        "nearness", b.input("features", 2, low=-2, high=2), [[1, 0], [0, 1], [-1, -1], [1, 1]][:levels]
    )
    return b.build({"code": b.max("code", nearness)[1]})


def recogniser():
    rng = np.random.default_rng(1)
    models = [
        HMM(name, [1, 0], [[0.8, 0.2], [0, 1]], Discrete(rng.dirichlet(np.ones(3), 2)))
        for name in ("no", "yes")
    ]
    return hwsim.networks.viterbi(models, path=True)


def test_a_front_end_a_quantiser_and_a_recogniser_join():
    whole = compose(compose(smoother(), quantiser(), every=4), recogniser())
    features = np.split(hwsim.simulator(smoother()).run(X, LENGTHS)["features"], np.cumsum(LENGTHS))[:-1]
    frames = [rows[sorted({*range(3, len(rows), 4), len(rows) - 1})] for rows in features]
    symbols = hwsim.simulator(quantiser()).run(np.vstack(frames))["code"]
    expected = hwsim.simulator(recogniser()).run(symbols, [1, 3, 8])

    found = hwsim.simulator(whole).run(X, LENGTHS)
    assert found.lengths.tolist() == [1, 3, 8] and list(found) == list(expected)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-12)
    assert whole.decision.labels == ("no", "yes")
    assert {"pick", "viterbi.pick", "viterbi.pick.index", "nearness", "state"} <= set(whole.signals)
    result = hwsim.check(whole, X, LENGTHS, ["rtl"], fold=True)
    assert result.passed, result


def test_inputs_connect_by_name_and_may_share_a_wire_with_inner_signals():
    b = Builder("first")
    x = b.input("x", 2)
    first = b.build({"left": x[:1], "right": x[1:]})
    b = Builder("second")
    right, left = b.input("right", 1), b.input("left", 1)
    second = b.build({"y": join([right, b.constant("x", 7, Kind.REAL), left]).every(2)})
    data = np.arange(24).reshape(12, 2)
    assert hwsim.simulator(compose(first, second, every=3)).run(data)["y"].tolist() == [
        [11, 7, 10],
        [23, 7, 22],
    ]
    crossed = compose(first, second, every=6, connect={"left": "right", "right": "left"})
    assert hwsim.simulator(crossed).run(data)["y"].tolist() == [[22, 7, 23]]
    with pytest.raises(InputError, match="Input 'right': nothing feeds it"):
        compose(first, second, connect={"left": "left"})


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (smoother, recogniser, {}, "it takes an index"),
        (lambda: quantiser(4), recogniser, {}, "takes 3 levels, but the output 'code' has 4"),
        (recogniser, quantiser, {}, r"connect must map inputs of quantiser \(features\)"),
        (smoother, quantiser, {"connect": {"features": "other"}}, r"outputs of smoother \(features\)"),
        (smoother, quantiser, {"every": 0}, "at least 1"),
    ],
)
def test_parts_that_do_not_fit_are_refused(first, second, options, message):
    with pytest.raises(InputError, match=message):
        compose(first(), second(), **options)
