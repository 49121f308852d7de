import json
import re
from pathlib import Path

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM, MultinomialHMM

import hwsim
from hwsim.errors import InputError
from hwsim.io import load_models, save_models
from hwsim.models import HMM, Discrete, Gaussian, ModelSet, neural
from hwsim.sources import data_for
from hwsim.speech import Cepstra, Codebook

VERSION_1 = Path(__file__).parent / "fixtures" / "models-v1.json"
TEXT = VERSION_1.read_text()
CHAIN = {"startprob": [1, 0], "transmat": [[0.5, 0.5], [0, 1]]}


def test_a_version_1_file_keeps_its_meaning(tmp_path):
    models = load_models(VERSION_1)
    assert (models.names, models.symbol_names, models.frontend.levels) == (
        ("chain", "net"),
        ("low", "high"),
        2,
    )
    assert models[1].transition_matrices().tolist() == [[[1, 0], [0.5, 0.5]], [[0.25, 0.75], [0.125, 0.875]]]
    assert json.loads(save_models(models, tmp_path / "again.json").read_text()) == json.loads(TEXT)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("\n\n" + TEXT).replace("\n", "\r\n").encode(),
        TEXT.replace('"levels": 2', '"levels": 2.0').replace('"version": 1', '"version": 1.0').encode(),
        TEXT.replace("startprob", "StartProb").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "floats", "case"],
)
def test_other_ways_of_saving_give_the_same_models(tmp_path, content):
    (tmp_path / "m").write_bytes(content)
    assert json.loads(save_models(load_models(tmp_path / "m"), tmp_path / "again").read_text()) == json.loads(
        TEXT
    )


@pytest.mark.parametrize(
    "old, new, complaint",
    [
        (
            '"version": 1',
            '"version": 2, "novelty": 1',
            "it is a version 2 file, and this hwsim reads version 1",
        ),
        ("hwsim-model", "other", "it is not a model file"),
        ("endprob", "endprobs", "models[0].endprobs is not a field"),
        ('"startprob": [1, 0], ', "", "models[0].startprob is missing"),
        ('"endprob"', '"startprob"', "it is not valid JSON: two fields of one object are named 'startprob'"),
        ("[0.75, 0.25]", "[1.2, -0.2]", "model 'chain': transmat row 0 has 1.2"),
        ("[0.2, 0.8]", "[0.2, null]", "model 'chain': emissionprob row 1 has None"),
        ("[0.5, 0.5]", "[0, 0]", "model 'net': unit 'memory': table row 1,0 sums to 0"),
        ('"rate": 8000', '"rate": 8', "frontend: the sample rate is 8"),
        ("]}]}]}", "]}]}]", "it is not valid JSON"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, old, new, complaint):
    (tmp_path / "m.json").write_text(TEXT.replace(old, new))
    with pytest.raises(InputError, match=re.escape(f"m.json: {complaint}")):
        load_models(tmp_path / "m.json")


@pytest.mark.parametrize("mixtures", [1, 3])
def test_gaussians_and_their_frontend_come_back_bit_for_bit(tmp_path, mixtures):
    rng, shape = np.random.default_rng(0), (2, mixtures, 26)
    emission = Gaussian(rng.normal(size=shape), rng.random(shape), rng.dirichlet([1] * mixtures, 2))
    frontend = Cepstra(16_000, rng.normal(size=26), rng.random(26))
    models = ModelSet([HMM("été\n<b>", **CHAIN, emission=emission)], frontend=frontend)
    loaded = load_models(save_models(models, tmp_path / "My Run" / "m.json"))
    assert (
        loaded.names == models.names and loaded.frontend.rate == 16_000 and loaded.frontend.codebook is None
    )
    for field in "means", "variances", "weights":
        np.testing.assert_allclose(
            getattr(loaded[0].emission, field), getattr(emission, field), rtol=0, atol=2e-16
        )
    np.testing.assert_array_equal(
        [loaded.frontend.offset, loaded.frontend.scale], [frontend.offset, frontend.scale]
    )


def test_a_codebook_is_stored(tmp_path):
    models = ModelSet([HMM("m", **CHAIN, emission=Discrete(np.eye(2)))], frontend=Codebook([[0.1], [7]]))
    assert load_models(save_models(models, tmp_path / "m.json")).frontend.codebook.tolist() == [[0.1], [7]]


def test_npz_under_hmmlearns_names(tmp_path):
    full = np.array([np.diag([1, 2]), np.diag([3, 4])], dtype=np.float32)
    np.savez(
        tmp_path / "yes.npz", startprob_=[1, 0], transmat_=np.eye(2), means_=np.ones((2, 2)), covars_=full
    )
    np.savez_compressed(tmp_path / "no.npz", **CHAIN, means=np.ones((2, 2)), covars=[5, 6])
    (tmp_path / "notes.txt").write_text("{not a model}")
    no, yes = load_models(tmp_path)
    assert (no.name, no.emission.variances[:, 0].tolist()) == ("no", [[5, 5], [6, 6]])
    assert (yes.name, yes.emission.variances[:, 0].tolist()) == ("yes", [[1, 2], [3, 4]])


def test_npz_with_stacked_models(tmp_path):
    stacked = {field: [value, value] for field, value in CHAIN.items()}
    np.savez(tmp_path / "m.npz", **stacked, emissionprob=[np.eye(2), 1 - np.eye(2)], names=["a", "b"])
    models = load_models(tmp_path / "m.npz")
    assert models.names == ("a", "b") and models[1].emission.probabilities.tolist() == [[0, 1], [1, 0]]


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    np.savez(tmp_path / "m.npz", transmat=np.array([Trap()]))
    with pytest.raises(InputError, match="transmat holds pickled Python objects"):
        load_models(tmp_path / "m.npz")
    assert not (tmp_path / "sprung").exists()


def test_missing_and_foreign_files(tmp_path):
    with pytest.raises(InputError, match="the folder holds no model file"):
        load_models(tmp_path)
    with pytest.raises(InputError, match=r"gone\.json: cannot be read: No such file"):
        load_models(tmp_path / "gone.json")
    (tmp_path / "data.txt").write_text("0 1 2")
    with pytest.raises(InputError, match="not a model file"):
        load_models(tmp_path / "data.txt")


def test_the_attributes_of_a_fitted_spherical_model_load(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 3)) * np.repeat([[1], [4]], 30, axis=0)
    fitted = GaussianHMM(2, "spherical", n_iter=2, random_state=0).fit(X)
    fields = {name: getattr(fitted, name) for name in ("startprob_", "transmat_", "means_", "covars_")}
    np.savez(tmp_path / "m.npz", **fields)
    found = hwsim.simulator(hwsim.networks.predictor(load_models(tmp_path / "m.npz"))).run(X)
    assert found["loglik"][-1] == pytest.approx(fitted.score(X), rel=1e-9)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda path: hwsim.load(path, htk_exit=True), "htk_exit"),
        (lambda path: hwsim.load(path, htk_exits=False), "htk_exits"),
        (lambda path: hwsim.load(path, frames=3), "frames"),
        (lambda path: load_models(path, exits=True), "exits"),
        (lambda path: hwsim.design_for(hwsim.load(path), horizn=2), "horizn"),
        (lambda path: hwsim.design_for(hwsim.design_for(hwsim.load(path)), horizn=None), "horizn"),
        (lambda path: neural.train([[0.0], [1.0]], labels=[0, 1], node=2), "node"),
    ],
)
def test_an_unknown_option_is_named(tmp_path, call, named):
    path = save_models(HMM("a", [1], [[1]], Discrete([[0.5, 0.5]])), tmp_path / "a.json")
    with pytest.raises(InputError, match=rf"\b{named}\b"):
        call(path)


@pytest.mark.parametrize(
    ("endprob", "complaint"), [(None, "needs endprob"), ([0.1], "transmat with endprob row 0 sums to 0.6")]
)
def test_a_model_that_exits_must_account_for_each_row(endprob, complaint):
    with pytest.raises(InputError, match=complaint):
        HMM("a", [1], [[0.5]], Discrete([[1]]), endprob, exits=True)


def test_a_multinomial_model_takes_its_one_hot_rows(tmp_path):
    X = np.eye(3, dtype=int)[np.random.default_rng(0).integers(3, size=40)]
    theirs = MultinomialHMM(2, n_iter=3, random_state=0).fit(X)
    design = hwsim.design_for(hwsim.from_hmmlearn(theirs))
    np.savez(tmp_path / "x.npz", X=X)
    np.savetxt(tmp_path / "x.csv", X, delimiter=",")
    for rows in X, *(data_for(design, tmp_path / name).X for name in ("x.npz", "x.csv")):
        assert hwsim.simulator(design).run(rows)["loglik"][-1] == pytest.approx(theirs.score(X))
    with pytest.raises(InputError, match="frame 1: the row is not one-hot"):
        hwsim.simulator(design).run([[0, 1, 0], [1, 1, 0]])
    with pytest.raises(InputError, match="up to 2 trials"):
        hwsim.from_hmmlearn(MultinomialHMM(2, n_iter=1, random_state=0).fit(2 * X))


def test_a_tied_covariance_is_not_taken_for_variances(tmp_path):
    fields = {"startprob": [1, 0], "transmat": np.eye(2), "means": np.eye(2), "covars": [[2, 1], [1, 3]]}
    np.savez(tmp_path / "a.npz", **fields)
    with pytest.raises(InputError, match="tied covariance matrix; store covariance_type"):
        load_models(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", **fields, covariance_type="diag")
    (model,) = load_models(save_models(load_models(tmp_path / "a.npz"), tmp_path / "a.json"))
    assert model.emission.variances[:, 0].tolist() == fields["covars"]
