"""The compiled path against the specification."""

import numpy as np
import pytest

from hwsim import networks
from hwsim.batchsim import available_isas
from hwsim.errors import InputError
from hwsim.netlist import Batch, Builder, Kind, bind, join
from hwsim.reference import Reference, program
from hwsim.reference.spec import evaluate
from tests.networks import cases
from tests.random_nets import random_batch, random_net

ISAS = [isa for isa in available_isas() if isa != "scalar"]


@pytest.fixture(params=["unrolled", "rolled"])
def form(request, monkeypatch):
    if request.param == "rolled":
        monkeypatch.setattr(program, "UNROLL_ALL", 0)


def assert_meets_specification(net, batch, signals=None, isa=None):
    signals = signals or [name for name in net.signals if name not in batch.inputs]
    found, expected = program.Program(net, signals, isa).run(batch), evaluate(net, batch)
    assert list(found) == signals
    for name in signals:
        assert found[name].dtype == expected[name].dtype
        np.testing.assert_allclose(found[name], expected[name], 1e-12, 1e-12, equal_nan=False, err_msg=name)


@pytest.mark.parametrize("seed", range(24))
def test_random_netlists(seed, form):
    net = random_net(seed)
    assert_meets_specification(net, random_batch(net, seed), isa=ISAS[seed // 3 % len(ISAS)])


@pytest.mark.parametrize("seed", range(6))
def test_groups_of_any_size_and_wiring_with_ties_and_impossible_terms(seed, form):
    rng = np.random.default_rng(seed)
    groups = rng.choice([[1, 2, 3], [1, 5, 70], [17, 18, 40]][seed % 3], rng.integers(9, 30))
    places = [rng.integers(90, size=groups.sum()), np.concatenate([np.arange(n) for n in groups])][seed % 2]
    b = Builder()
    x = b.input("x", 90, Kind.LOG)
    terms, odds = x[places], b.activation("odds", x, "exp")[places]
    weights = rng.integers(-2, 3, len(places))
    real = b.sum_groups(
        "real", terms, [0, *groups, 0], weights, rng.normal(size=len(groups) + 2), kind=Kind.REAL
    )
    b.sum_groups("again", real, 1, -1.0)
    b.sum_groups("mixed", odds, groups, np.abs(weights))
    b.max("max", terms, groups)
    b.logsum("logsum", terms, groups)
    b.normalize("shares", odds, groups)
    net = b.build({"y": b.normalize("logs", terms, groups)[0]})
    X = np.where(
        rng.random((12, 90)) < np.linspace(0, 1, 12)[:, None] ** 3, -np.inf, rng.integers(-4, 1, (12, 90))
    )
    assert_meets_specification(net, bind(net, X), isa=ISAS[seed // 2 % len(ISAS)])


NETWORKS = {
    "smoother": lambda: networks.predictor(cases.random_srn(3), lag=3, horizon=2, domain="log"),
    "dense": lambda: networks.predictor(cases.random_hmm(0, 37, 4)),
    "factored": lambda: networks.predictor(cases.ring(6)),
    "classifier": lambda: networks.classifier([cases.word(n, 5 + n, symbols=4) for n in range(6)]),
    "forgetting": lambda: networks.classifier(
        [cases.random_srn(n, name=str(n)) for n in range(3)], forgetting=1e-9
    ),
    "viterbi": lambda: networks.viterbi([cases.word(n, 9, n % 2, symbols=4) for n in range(5)], path=True),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_networks(name, form):
    net, rng = NETWORKS[name](), np.random.default_rng(0)
    assert_meets_specification(net, bind(net, rng.integers(2, size=40), [1, 30, 9], rng.integers(4, size=40)))


def test_a_matrix_of_logs_keeps_sums_that_plain_probabilities_would_lose(form):
    rng = np.random.default_rng(0)
    logs = np.where(rng.random((9, 9)) < 0.4, -np.inf, rng.normal(0, 3, (9, 9)))
    logs[0], logs[1] = [0] + [-900] * 8, logs[1] + 800
    b = Builder()
    terms = b.add("terms", b.input("x", 9, Kind.LOG).tile(9), bias=logs.ravel())
    net = b.build({"y": b.logsum("y", terms, 9)})
    X = rng.normal(size=(40, 9)) * np.geomspace(1, 3000, 40)[:, None]
    X[::7, :5] = X[9] = -np.inf
    assert_meets_specification(net, bind(net, X), ["y"])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("function", "kind"), [("exp", Kind.LOG), ("log", Kind.PROB), ("tanh", Kind.REAL)])
def test_functions_are_right_to_the_last_places_over_their_whole_range(function, kind, isa):
    sizes = np.concatenate([[0, 1], np.geomspace(5e-324, 1e308, 20_000), np.linspace(0, 750, 20_000)])
    X = np.concatenate([sizes, 1 + np.linspace(-1e-3, 1e-3, 999) if kind is Kind.PROB else -sizes])
    b = Builder()
    net = b.build({"y": b.activation("y", b.input("x", 1, kind), function)})
    found = program.Program(net, ["y"], isa).run(bind(net, X))["y"][:, 0]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, getattr(np, function)(X), rtol=1e-15, atol=5e-324)


def test_loops_at_several_periods_resume_between_calls(monkeypatch):
    monkeypatch.setattr(program, "INSTRUCTIONS_PER_CALL", 500)
    b = Builder()
    x = b.input("x", 2)
    fast = b.add("fast", x, b.delay("fast_before", b.later("fast", 2, Kind.REAL), [1, 2]))
    held = b.delay("held", b.delay("slow_before", b.later("slow", 2, Kind.REAL, period=2), [3, 4]))
    slow = b.add("slow", fast.every(2), held)
    net = b.build({"y": b.delay("y", join([slow.every(3), x.every(6)]))})
    X = np.random.default_rng(0).normal(size=(45, 2))
    assert_meets_specification(net, bind(net, X, [13, 1, 6, 5, 20]))


@pytest.mark.parametrize("isa", ISAS)
def test_large_dense_layers_run_frames_ahead_across_sequences_and_calls(isa, form, monkeypatch):
    monkeypatch.setattr(program, "INSTRUCTIONS_PER_CALL", 40_000)
    rng, b = np.random.default_rng(0), Builder()
    x = b.input("x", 45)
    both = join([x, b.activation("squares", x, "square")])
    hidden = b.activation(
        "hidden", b.sum("first", both, rng.normal(size=(37, 90)), rng.normal(size=37)), "tanh"
    )
    b.sum("beside", x, rng.normal(size=(70, 45)))
    b.sum("second", hidden, rng.normal(size=(100, 37)))
    b.sum("sparse", x, rng.normal(size=(99, 45)) * (rng.random((99, 45)) < 0.9))
    net = b.build({"y": b.sum("late", b.delay("before", x), rng.normal(size=(70, 45)))})
    assert_meets_specification(net, bind(net, rng.normal(size=(61, 45)) / 3, [1, 40, 20]), isa=isa)


def test_a_chain_of_a_thousand_units():
    b = Builder()
    x = b.input("x", 3)
    for k in range(500):
        x = b.activation(f"ramp{k}", b.add(f"sum{k}", x[[1, 2, 0]], bias=[k % 3 - 1, 1, -1]), "ramp")
    net = b.build({"y": x})
    assert_meets_specification(net, bind(net, [[900, 2, 3], [4, 5, 700]]), ["ramp499"])


def test_reference_gives_the_signals_asked_for_and_refuses_others():
    net = random_net(0)
    batch, reference = random_batch(net, 0), Reference(net)
    values = reference.trace(batch, ["p", "x"]).values
    assert list(values) == ["p", "x"]
    assert (values["p"] == evaluate(net, batch)["p"]).all()
    with pytest.raises(InputError, match="no signal 'q'"):
        reference.trace(batch, ["q"])
    with pytest.raises(InputError, match="'symbol' does not fit its lengths"):
        reference.trace(Batch(batch.inputs, batch.lengths + 1), ["p"])
