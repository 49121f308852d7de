"""Forward recursions in logs, run in probabilities, against the specification."""

import numpy as np
import pytest

from hwsim import networks
from hwsim.models import HMM, Discrete
from hwsim.netlist import Builder, Kind, bind
from hwsim.reference import Reference, program
from hwsim.reference.linear import in_probabilities
from hwsim.reference.spec import evaluate
from tests.networks import cases

NETWORKS = {
    "words": lambda: networks.classifier([cases.word(n, 4 + n, n % 2, symbols=4) for n in range(5)]),
    "dense": lambda: networks.predictor(cases.random_hmm(0, 7, 4), domain="log", lag=2),
    "factored": lambda: networks.predictor(cases.ring(4), domain="log"),
}


def assert_meets_specification(net, batch):
    assert in_probabilities(net, list(net.signals))
    found, expected = Reference(net).trace(batch, list(net.signals)).values, evaluate(net, batch)
    for name in net.signals:
        np.testing.assert_allclose(found[name], expected[name], 1e-12, 1e-12, equal_nan=False, err_msg=name)
    return found


@pytest.mark.parametrize("name", NETWORKS)
def test_every_signal_keeps_its_meaning_on_any_number_of_cores(name, monkeypatch):
    monkeypatch.setattr(program, "INSTRUCTIONS_PER_CALL", 5000)
    monkeypatch.setattr(program, "cores", lambda: 3)
    net, rng = NETWORKS[name](), np.random.default_rng(0)
    assert_meets_specification(
        net, bind(net, rng.integers(2, size=50), [1, 30, 9, 10], rng.integers(4, size=50))
    )


@pytest.mark.parametrize("probe", [20, 2000])
def test_a_state_and_a_model_come_back_from_thousands_of_nats_behind(probe, monkeypatch):
    monkeypatch.setattr("hwsim.reference.PROBE_STEPS", probe)
    ahead = HMM("ahead", [1, 0], [[0.5, 0.5], [0, 1]], Discrete([[1e-4, 0.9999], [1 - 1e-9, 1e-9]]))
    steady = HMM("steady", [1], [[1]], Discrete([[0.99999, 1e-5]]))
    net = networks.classifier([ahead, steady], domain="log")
    X = [1, 0, 0] + [0] * 300 + [1] * 600 + [0, 1, 1, 0]
    found = assert_meets_specification(net, bind(net, X, [3, 900, 4]))
    assert found["alpha"][302, 0] < -2000 and found["alpha"][902, 0] == 0
    assert found["pick.index"][[302, 902], 0].tolist() == [1, 0]


def test_one_recursion_may_pick_the_symbols_of_the_next():
    rng, b = np.random.default_rng(0), Builder()
    symbol = b.symbols("symbol", 2)
    for name in "first", "second":
        prior = b.delay(f"{name} prior", b.later(f"{name} moved", 2, Kind.LOG), [-0.5, -1])
        emission = b.lookup(f"{name} emission", symbol, -rng.random((2, 2)), Kind.LOG)
        state, _ = b.normalize(name, b.add(f"{name} joint", prior, emission))
        b.logsum(f"{name} moved", state[[0, 1, 1]], [2, 1])
        _, symbol = b.max(f"{name} pick", state)
    net = b.build({"winner": symbol})
    assert_meets_specification(net, bind(net, rng.integers(2, size=20)))
