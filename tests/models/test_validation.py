import re
import time

import numpy as np
import pytest

from hwsim.errors import InputError
from hwsim.models import HMM, SRN, Discrete, Gaussian, ModelSet, SRNUnit, as_model_set
from hwsim.speech import Waveform

THIRDS = np.full((3, 3), 1 / 3)


def hmm(name="m", transmat=THIRDS, emission=THIRDS, **rest):
    return HMM(name, [1, 0, 0], transmat, Discrete(emission), **rest)


@pytest.mark.parametrize(
    "row, complaint",
    [
        ([122, 0.4, 0.5], "has 122 at position 0; a probability must lie between 0 and 1"),
        ([0.6, 0.6, -0.2], "has -0.2 at position 2"),
        ([0, 0, 0], "sums to 0; it must sum to 1, within 0.01"),
        ([0.3, 0.3, 0.38], "sums to 0.98"),
        ([np.nan, 0.5, 0.5], "has nan at position 0; values must be finite"),
    ],
)
def test_a_bad_row_is_named(row, complaint):
    with pytest.raises(InputError, match=re.escape(f"model 'm': transmat row 1 {complaint}")):
        hmm(transmat=[[1, 0, 0], row, [0, 0, 1]])


def test_rounded_rows_are_renormalised_and_right_rows_keep_their_bits():
    right = [0.7, 0.2, 0.1]
    assert sum(right) != 1
    model = hmm(transmat=[[0.333] * 3, np.float32(right), right])
    np.testing.assert_allclose(model.transmat.sum(axis=1), 1, rtol=0, atol=3e-16)
    assert model.transmat[2].tolist() == right


def test_a_model_cannot_be_changed_through_its_arrays():
    source = THIRDS.copy()
    model = hmm(transmat=source)
    source[0] = 7
    assert model.transmat[0, 0] == 1 / 3
    assert not model.transmat.flags.writeable


def test_left_to_right():
    assert hmm(transmat=[[0.5, 0, 0.5], [0, 1, 0], [0, 0, 1]]).left_to_right
    assert not hmm().left_to_right


X = SRNUnit("x", "hidden", 2, ("x",), np.eye(2))
Y = SRNUnit("y", "output", 2, ("x",), np.eye(2))


@pytest.mark.parametrize(
    "build, complaint",
    [
        (lambda: hmm(transmat=np.eye(2)), "transmat has shape [2, 2]; it must be [from=3, to=3]"),
        (lambda: hmm(transmat=[[1], [0, 1], [1]]), "unequal length"),
        (lambda: hmm(transmat=[["1", "0", "0"]] * 3), "transmat row 0 has '1'; it must hold plain numbers"),
        (lambda: hmm(emission=np.eye(2)), "emissionprob has 2 rows, but there are 3 states"),
        (lambda: hmm(endprob=[0, 0, 0]), "endprob is all 0"),
        (lambda: hmm(name=""), "not empty"),
        (lambda: Gaussian(np.ones((2, 1, 2)), [[[1, 1]], [[0, 1]]], [[1], [1]]), "covars row 1 has 0"),
        (lambda: Discrete(np.broadcast_to(0.0, (2**20, 2**20))), "more than the limit"),
        (lambda: SRN("s", [X]), "no output unit"),
        (lambda: SRN("s", [X, X, Y]), "two units are named 'x'"),
        (lambda: SRN("s", [SRNUnit("x", "hidden", 2, ("y",), np.eye(2)), Y]), "parent 'y' is an output"),
        (lambda: SRN("s", [SRNUnit("x", "hidden", 2, ("z",), np.eye(2)), Y]), "parent 'z' is not a unit"),
        (lambda: SRN("s", [SRNUnit("x", "hidden", 2), Y]), "model 's': unit 'x': it has no table"),
        (lambda: SRN("s", [X, SRNUnit("y", "output", 3, ("x",), np.eye(2))]), "[parent x=2, levels=3]"),
        (lambda: SRNUnit("u", "input", 2, ("x",)), "neither parents nor a table"),
        (lambda: SRNUnit("u", "input", 2.5), "levels is 2.5"),
        (lambda: ModelSet([hmm(), hmm()]), "two models are named 'm'"),
        (lambda: ModelSet([hmm(), SRN("s", [X, Y])]), "'s' observes 2 symbols, but model 'm' observes 3"),
        (lambda: ModelSet([hmm()], priors=[0.5, 0.5]), "priors has shape [2]"),
        (lambda: ModelSet([hmm()], frontend=Waveform(levels=4)), "the frontend gives 4 symbols"),
        (lambda: ModelSet([hmm()], symbol_names=["a", "b"]), "2 symbols are named"),
        (lambda: as_model_set([]), "no models"),
        (lambda: as_model_set("digits.json"), "read files with hwsim.load"),
    ],
)
def test_refusals(build, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        build()


def test_forty_binary_hidden_units_are_refused_at_once():
    hidden = [SRNUnit(f"x{i}", "hidden", 2, (f"x{i}",), np.eye(2)) for i in range(40)]
    start = time.process_time()
    with pytest.raises(InputError, match="1,099,511,627,776 joint states are more than the limit of 65,536"):
        SRN("s", [*hidden, SRNUnit("y", "output", 2, ("x0",), np.eye(2))])
    assert time.process_time() - start < 1


def test_a_slice_is_a_model_set_with_its_share_of_the_priors():
    models = ModelSet([hmm("a"), hmm("b"), hmm("c")], [0.6, 0.1, 0.3], Waveform(levels=3))
    rest = models[1:]
    assert rest.names == ("b", "c") and rest.frontend is models.frontend
    np.testing.assert_allclose(rest.priors, [0.25, 0.75])
    assert as_model_set(models) is models and as_model_set(models[-1]).names == ("c",)
