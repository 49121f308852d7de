import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.models import HMM, SRN, Discrete, SRNUnit
from hwsim.netlist import Kind
from hwsim.networks import build, classifier, predictor
from tests.networks import cases

HMMS = [cases.random_hmm(n, name=f"m{n}") for n in range(2)]
WORDS = [cases.word(0), cases.word(1)]
GAUSSIAN = cases.random_hmm(0, emission=cases.gaussian(0, 3))


def test_default_networks():
    chosen = [build(models).name for models in (HMMS[0], WORDS[:1], WORDS, HMMS, [WORDS[0], HMMS[0]])]
    assert chosen == ["predictor", "predictor", "viterbi", "classifier", "classifier"]


def with_input(name, levels):
    table = np.full((levels, 2), 0.5)
    hidden, output = SRNUnit("x", "hidden", 2, ["u"], table), SRNUnit("y", "output", 2, ["x"], table[:2])
    return SRN(name, [SRNUnit("u", "input", levels), hidden, output])


@pytest.mark.parametrize(
    ("models", "network", "options", "message"),
    [
        (HMMS, "kalman", {}, "network is 'kalman'; it must be one of predictor, classifier, viterbi"),
        (
            WORDS,
            None,
            {"forgetting": 0.1},
            "'forgetting' does not apply to the network viterbi; it is for classifier",
        ),
        (HMMS, None, {"colour": 1}, "'colour' does not apply .* its options are forgetting"),
        (HMMS, "predictor", {}, "takes one model, not 2"),
        (HMMS[0], None, {"horizon": 0}, "horizon is 0"),
        (HMMS[0], None, {"lag": 1.5}, "lag is 1.5"),
        (HMMS[0], None, {"lag": 10**9}, "limit of 1,024"),
        (HMMS[0], None, {"domain": "lin"}, "domain is 'lin'"),
        (HMMS[0], None, {"transition": "factored"}, "needs an SRN"),
        (HMMS[0], None, {"depth": 3}, "depth applies only to picker 'inhibition'"),
        (HMMS, None, {"picker": "inhibition", "depth": 0}, "depth is 0"),
        (HMMS, None, {"forgetting": float("nan")}, "forgetting is nan"),
        (HMMS, None, {"forgetting": -1}, "forgetting is -1"),
        (HMMS, None, {"priors": [1.0]}, "priors has shape"),
        (GAUSSIAN, None, {"horizon": 2}, "Gaussian model has no symbols"),
        (GAUSSIAN, None, {"domain": "linear"}, "underflow"),
        (GAUSSIAN, None, {"picker": "inhibition"}, "has no decision"),
        (cases.word(0, 2, endprob=[1, 0]), "viterbi", {"force_end": True}, "forbids its last state"),
        (cases.ring(3), "viterbi", {"path": True, "transition": "factored"}, "one back-pointer per state"),
        (with_input("a", 2), "viterbi", {}, "inputs drive its transitions"),
        ([with_input("a", 2), with_input("b", 3)], None, {}, "'a' has 2, 'b' has 3"),
    ],
)
def test_refusals_name_the_cause(models, network, options, message):
    with pytest.raises(InputError, match=message):
        build(models, network, **options)


def domain(net):
    return net.signals["joint"].kind


def test_vowels_stay_linear(data):
    models = hwsim.load(data / "vowels/one-two.json")
    nets = [*map(predictor, models), classifier(models), classifier(models, forgetting=1e-4)]
    assert {domain(net) for net in nets} == {Kind.PROB}


def test_logs_are_chosen_where_probabilities_would_underflow():
    sticky = HMM(
        "sticky", [0.5, 0.5], [[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]], Discrete([[0.6, 0.4], [0.4, 0.6]])
    )
    rare = cases.random_hmm(0, 2, emission=Discrete([[1 - 1e-12, 1e-12], [1 - 3e-12, 3e-12]]))
    # Every entry is 1e-4 or more, but all three units must flip at once to explain a change of symbol.
    keep, names = [[1 - 1e-4, 1e-4], [1e-4, 1 - 1e-4]], ["a", "b", "c"]
    hidden = [SRNUnit(name, "hidden", 2, [name], keep) for name in names]
    locked = SRN("locked", [*hidden, *(SRNUnit(f"{name}_out", "output", 2, [name], keep) for name in names)])
    for model in (WORDS[0], GAUSSIAN, sticky, rare, locked):
        assert domain(predictor(model)) is Kind.LOG, model.name
    assert domain(classifier(WORDS, forgetting=1e-12)) is Kind.LOG
    assert domain(classifier(WORDS, forgetting=1e-3)) is Kind.PROB


def test_small_entries_with_a_detour_stay_linear():
    transmat = np.full((4, 4), 0.25)
    transmat[0] = [0.5 - 1e-9, 1e-9, 0.25, 0.25]
    model = HMM("a", [0.25] * 4, transmat, cases.random_hmm(0, 4).emission)
    assert domain(predictor(model)) is Kind.PROB


def retrained(model, rng):
    """The same SRN with other tables."""
    tables = [
        None if u.table is None else rng.dirichlet(np.ones(u.levels), u.table.shape[:-1]) for u in model.units
    ]
    units = [
        SRNUnit(u.name, u.role, u.levels, u.parents, t) for u, t in zip(model.units, tables, strict=True)
    ]
    return SRN(model.name, units)


@pytest.mark.parametrize(
    ("make", "network", "options"),
    [
        (lambda n: [cases.word(n), cases.word(n + 1, skip=True)], "viterbi", {"path": True}),
        (lambda n: [cases.word(n, emission=cases.gaussian(n, 4, 2))], "classifier", {}),
        (lambda n: [cases.word(n, emission=cases.gaussian(n, 4, shared=True))], "viterbi", {}),
        (lambda n: cases.random_hmm(n), "classifier", {"forgetting": 1e-3}),
        (
            lambda n: retrained(cases.random_srn(3), np.random.default_rng(n)),
            "predictor",
            {"lag": 2, "domain": "log"},
        ),
    ],
)
def test_models_of_one_structure_differ_only_in_learned_constants(make, network, options):
    def structure(net):
        wiring = [(u.signals, [w.taps() for w in u.wires.values()]) for u in net.units]
        return wiring, {
            k: p.values.shape if p.learned else p.values.tolist() for k, p in net.parameters.items()
        }

    one, other = (build(make(n), network, **options) for n in (0, 5))
    assert structure(one) == structure(other)
    assert any((p.values != other.parameters[name].values).any() for name, p in one.parameters.items())
