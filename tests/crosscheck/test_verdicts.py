import json
from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.budget import FIXED_POINT, Budget, deviation
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Datapath, Format
from hwsim.models import HMM, Discrete
from hwsim.netlist import Builder, Decision, Kind
from hwsim.netlist.batch import cut_for
from hwsim.rtl.parallel import Parallel
from tests.hand_wired import dense_hmm, symbols, word_models


@pytest.fixture(scope="module")
def predictor():
    return Design(hwsim.networks.predictor(dense_hmm()))


def test_a_sound_design_passes_all_three(predictor):
    result = hwsim.check(predictor, *symbols(3, [30, 1, 9]))
    rtl = result.backends["rtl"]
    assert result.passed and result.first_divergence is None
    assert rtl.exact.compared > 40 * 20 and rtl.decisions.count == 40
    assert [output.output for output in rtl.within_budget.outputs] == ["state", "next", "loglik"]
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["passed"] is True


@pytest.mark.parametrize("fold", [False, True])
def test_a_flipped_weight_bit_is_named_at_the_first_frame_that_uses_it(predictor, fold):
    used = int(dense_hmm().emission.probabilities.max(axis=0).argmax())
    X = np.full(12, (used + 1) % 3)
    X[9] = used
    result = hwsim.check(predictor, X, [5, 7], faults=["emission"], fold=fold)
    where = result.first_divergence
    assert not result.passed and not result.backends["rtl"].exact.passed
    assert (where.verdict, where.unit, where.sequence, where.frame) == ("exact", "emission", 1, 4)
    assert where.cycle // result.backends["rtl"].facts["clocks per frame"] == (4 if fold else 6)


@pytest.mark.parametrize("unit", ["emission", "predicted", "next"])
def test_without_the_exact_verdict_the_unit_is_found_from_float(predictor, unit):
    where = hwsim.check(predictor, *symbols(3, [40]), backends=["fixed"], faults=[unit]).first_divergence
    assert (where.unit, where.backend) == (unit, "fixed")


def test_a_missing_delay_is_named(monkeypatch):
    b = Builder()
    late = b.delay("late", b.input("x", 1))
    net = b.build({"y": b.activation("y", late, "square")})

    def wire_through(self, math, unit, level, fires):
        return [(x, None) for x in self._read(unit.x, level)], lambda: None

    monkeypatch.setattr(Parallel, "_delay", wire_through)
    where = hwsim.check(net, [0, 0, 0.5, 0.25]).first_divergence
    assert (where.unit, where.frame) == ("late", 2)


def test_too_few_bits_fail_the_budget_but_not_exactness(predictor):
    result = hwsim.check(replace(predictor, formats={"predicted": Format(4, 3)}), *symbols(3, [40]))
    rtl = result.backends["rtl"]
    assert rtl.exact.passed and not rtl.within_budget.passed
    assert (result.first_divergence.unit, result.first_divergence.verdict) == ("predicted", "budget")
    assert "FAILED" in str(result) and "'predicted'" in str(result)


def test_overflows_are_counted_in_the_unit_that_had_them():
    b = Builder()
    net = b.build({"y": b.sum("double", b.input("x", 1), [[2.0]])})
    result = hwsim.check(Design(net, {"double": Format(8, 8)}), [0.1, 0.9, 0.2, 0.8])
    assert {unit: count.overflows for unit, count in result.backends["rtl"].saturations.items()} == {
        "double": 2
    }
    assert (result.first_divergence.unit, result.first_divergence.frame) == ("double", 1)


def picker(step):
    b = Builder()
    x = b.input("x", 2, Kind.LOG, low=-8, high=0)
    net = b.build({"winner": b.max("pick", x)[1][0]}, Decision("winner", ("no", "yes")))
    return Design(net, {"x": Format(12, -int(np.log2(step)), True, True, "floor")})


def test_scores_half_a_step_apart_tie_and_each_change_is_listed():
    X = np.array([[-1, -1], [-1, -0.875], [-1, -0.75]] + [[-2, -1]] * 47)
    decided = hwsim.check(picker(0.25), X, labels=None).backends["rtl"].decisions
    assert [(c.frame, c.expected, c.found, c.gap, c.near_tie) for c in decided.changes] == [
        (1, "yes", "no", 0.125, True)
    ]
    assert decided.passed and decided.excusable == 1
    X[3] = X[1]
    result = hwsim.check(picker(0.25), X)
    assert not result.passed and (result.first_divergence.verdict, result.first_divergence.frame) == (
        "decisions",
        3,
    )


def test_a_change_between_distant_candidates_is_never_excused():
    design = replace(picker(4), budget=Budget(excused=1.0))
    assert not hwsim.check(design, [[-3.5, -2.25]]).backends["rtl"].decisions.passed
    assert hwsim.check(design, [[-3.25, -2.25]]).backends["rtl"].decisions.passed


def test_accuracy_is_given_for_both_sides_with_a_paired_interval():
    X = np.array([[-1, -0.875]] * 2 + [[-2, -1]] * 8)
    accuracy = (
        hwsim.check(picker(0.25), X, [1] * 10, labels=["yes"] * 9 + ["no"]).backends["rtl"].decisions.accuracy
    )
    assert (accuracy.count, accuracy.reference, accuracy.hardware) == (10, 0.9, 0.7)
    # Agresti and Min (2005) with 2 and 0 discordant pairs of 10: −2/12 ± 1.96 √(3 − 4/12) / 12
    assert accuracy.interval == pytest.approx((-0.4334, 0.1001), abs=1e-4)


@pytest.mark.parametrize(
    ("found", "over"),
    [
        ([0, -5.4, -30], False),
        ([0, -5.6, -30], True),
        ([0, -5, -900], False),  # far behind on both sides
        ([0, -5, -19], True),  # hardware brought a loser into the window
        ([0, -np.inf, -30], True),
        ([0, -5, np.nan], True),
        ([1, -4, -29], True),  # the best itself is off
    ],
)
def test_log_scores_are_compared_near_the_best(found, over):
    b = Builder()
    net = b.build({"x": b.input("x", 3, Kind.LOG)})
    sides = {"x": np.array([[0.0, -5, -30]])}, {"x": np.array([found], float)}
    assert deviation(net, net.outputs["x"], *sides, np.array([1]), FIXED_POINT).over.tolist() == [over]


@pytest.mark.parametrize("fold", [False, True])
def test_a_path_is_judged_by_its_float_score(fold):
    net, (X, lengths) = hwsim.networks.viterbi(word_models(), path=True), symbols(5, [20, 1, 30])
    assert hwsim.check(net, X, lengths, fold=fold).passed
    X, coarse = X[-30:], Design(net, {"emission": Format(4, -2, True, True)}, fold=fold)
    found = hwsim.simulator(coarse, "rtl").run(X)
    model, path = word_models()[found["winner"][-1]], found["path"]
    score = (
        np.log(model.emission.probabilities[path, X]).sum()
        + np.log(model.transmat[path[:-1], path[1:]]).sum()
    )
    lost = hwsim.simulator(net).run(X)["score"][-1].max() - score
    judged = hwsim.check(coarse, X).backends["rtl"].within_budget.outputs[-1]
    assert lost > 0.01 and (judged.output, judged.error) == ("path", pytest.approx(lost))


@pytest.mark.parametrize("network", ["predictor", "classifier", "viterbi"])
@pytest.mark.parametrize(
    ("backend", "fold"), [("float", False), ("fixed", False), ("rtl", False), ("rtl", True)]
)
def test_a_frame_that_no_state_explains_is_flagged_and_no_forbidden_path_wins(network, backend, fold):
    """Only the second state emits symbol 1, and a sequence must start in the first; none emits symbol 2."""
    model = HMM("m", [1, 0], [[0.5, 0.5], [0, 1]], Discrete([[1, 0, 0], [0.5, 0.5, 0]]))
    net = hwsim.networks.build([model], network)
    found = hwsim.simulator(net, backend, fold=fold).run([0, 1, 2, 0, 1, 0, 1], [4, 1, 2])
    impossible = [False, False, True, True, True, False, False]
    assert found.impossible.tolist() == impossible and not found.overflow.any()
    assert (
        np.isneginf(found["score" if network == "viterbi" else "loglik"]).reshape(-1).tolist() == impossible
    )
    assert not any(np.isnan(values).any() for values in found.values())


def test_in_transistors_a_forbidden_path_does_not_win_and_the_host_reports_an_impossible_frame():
    first = HMM("forbidden", [1, 0], [[0.5, 0.5], [0, 1]], Discrete([[1, 0, 0], [0, 1, 0]]))
    second = replace(first, name="unlikely", emission=Discrete([[0.999, 0.001, 0], [0.999, 0.001, 0]]))
    found = hwsim.simulator(hwsim.networks.viterbi([first, second]), "spice").run([1, 1, 2])
    assert found["winner"][:2].tolist() == [1, 1] and found.impossible.tolist() == [False, False, True]
    assert not any(np.isnan(values).any() for values in found.values())


def test_bad_requests_are_refused(predictor):
    for options, message in [
        ({"backends": ["verilog"]}, "back end is 'verilog'; it must be one of float"),
        ({"backends": []}, "needs hardware back ends"),
        ({"faults": ["joint"]}, "'joint' is not a unit with weights"),
        ({"corner": "ss"}, "'corner' does not apply"),
        ({"labels": ["a", "b"]}, "2 labels for 1 sequences"),
    ]:
        with pytest.raises(InputError, match=message):
            hwsim.check(predictor, [0, 1], **options)


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("case", ["sound", "flipped bit", "few bits", "slow reals"])
def test_data_in_pieces_gives_the_same_result_as_all_at_once(monkeypatch, case, fold):
    X, lengths = symbols(5, [3, 50, 2, 2, 31])
    design, options = Design(hwsim.networks.viterbi(word_models()), fold=fold), {"labels": ["word1"] * 5}
    if case == "flipped bit":
        X[:20], options = 0, {"faults": ["emission"]}
    elif case == "few bits":
        design = replace(design, formats={"emission": Format(5, 0, True), "state.scale": Format(9, 2, True)})
    elif case == "slow reals":
        b = Builder()
        slow = b.delay("late", b.input("x", 1, low=0, high=4)).every(3)
        net = b.build({"y": b.activation("y", b.delay("later", slow), "tanh")})
        design, options, X = (
            Design(net, {"y": Format(6, 5, True)}, fold=fold),
            {},
            X * np.linspace(0.01, 1, len(X)),
        )
    whole = hwsim.check(design, X, lengths, **options)
    assert whole.passed == (case == "sound")
    monkeypatch.setattr(Datapath, "pieces", lambda self, batch: batch.pieces(7, cut_for(self.net)))
    assert hwsim.check(design, X, lengths, **options).to_json() == whole.to_json()


def test_separate_totals_may_drift_apart_by_their_budget_before_a_change_is_unexcused():
    b = Builder()
    totals = b.total("totals", b.input("x", 2, Kind.LOG, low=-2, high=0))
    net = b.build({"winner": b.max("pick", totals)[1]}, Decision("winner", at_end=True))
    X = np.tile([-1.0, -0.9], (20, 1))  # whole nats tie, where float's gap grows to 2
    for per_frame, excused in [(0.02, False), (0.03, True)]:
        design = Design(net, {"x": Format(4, 0, True)}, budget=Budget(nats_per_frame=per_frame))
        assert hwsim.check(design, X, backends=["fixed"]).backends["fixed"].decisions.passed == excused


def test_impossible_frames_are_reported_and_data_with_nothing_else_is_refused():
    model = HMM("m", [1, 0], [[0.5, 0.5], [0, 1]], Discrete([[1, 0, 0], [0.5, 0.5, 0]]))
    net = hwsim.networks.predictor(model)
    result = hwsim.check(net, [0, 1, 0, 1, 2, 0, 1], [2, 4, 1], ["fixed"])
    assert result.backends["fixed"].impossible == {1: 2, 2: 0}
    assert "2 sequences, first sequence 1 from frame 2" in str(result)
    with pytest.raises(InputError, match="can check nothing"):
        hwsim.check(net, [2, 0, 1], [2, 1], ["fixed"])


def test_labels_that_name_no_model_are_reported():
    result = hwsim.check(picker(0.25), [[-2, -1]] * 3, [1] * 3, ["fixed"], labels=["yes", "YES", "YES"])
    assert result.unknown_labels == {"YES": 2} and "leaves out 2 sequences" in str(result)


def test_candidates_that_tie_in_float_may_go_either_way_however_often():
    X = np.tile([-1 - 1e-13, -1], (50, 1))
    design = replace(picker(0.25), formats={"x": Format(12, 2, True, True)})
    decided = hwsim.check(design, X, backends=["fixed"]).backends["fixed"].decisions
    assert len(decided.changes) == 50 and decided.passed
