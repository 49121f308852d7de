import re
import struct
from pathlib import Path

import numpy as np
import pytest
from hmmlearn import hmm
from scipy.stats import norm

import hwsim
from hwsim.errors import InputError
from hwsim.io import load_data, load_models, save_models
from hwsim.io.designfile import save_design
from tests import command_line

TEXT = (Path(__file__).parent / "fixtures" / "words.mmf").read_text()


def loaded(folder, text, **options):
    (folder / "hmmdefs").write_text(text)
    return load_models(folder, **options)


def forward(model, X):
    mixture = model.emission
    each = norm.logpdf(X[:, None, None], mixture.means, np.sqrt(mixture.variances)).sum(axis=-1)
    with np.errstate(divide="ignore"):
        scores = np.logaddexp.reduce(each + np.log(mixture.weights), axis=-1)
        alpha = np.log(model.startprob) + scores[0]
        for row in scores[1:]:
            alpha = np.logaddexp.reduce(alpha[:, None] + np.log(model.transmat)) + row
        return np.logaddexp.reduce(alpha + (0 if model.endprob is None else np.log(model.endprob)))


@pytest.mark.parametrize("respell", [str, str.lower, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_macros_shared_states_and_mixtures(tmp_path, respell):
    word, pause = loaded(tmp_path, respell(TEXT))
    assert (word.name, pause.name) == ("été", "pause")
    assert word.transmat.tolist() == [[0.6, 0.4], [0, 0.7]] and word.endprob.tolist() == [0, 0.3]
    assert word.emission.weights.tolist() == [[1, 0], [0.25, 0.75]]
    assert word.emission.means[0, 0].tolist() == [3, 4]
    assert word.emission.means[1].tolist() == pause.emission.means[0].tolist() == [[0, 0], [1, -2]]
    assert pause.emission.variances.tolist() == [[[1, 1], [0.5, 4]]]


def test_without_exits_rows_are_rescaled(tmp_path):
    word, pause = loaded(tmp_path, TEXT, htk_exits=False)
    assert word.transmat.tolist() == [[0.6, 0.4], [0, 1]] and word.endprob is None
    assert (pause.startprob.tolist(), pause.transmat.tolist()) == ([1], [[1]])


def test_macros_may_stand_in_any_file(tmp_path):
    macros, models = TEXT.split("~o <VECSIZE> 2<USER>")
    (tmp_path / "macros").write_text(macros)
    (tmp_path / "LICENSE").write_text("Some terms")
    assert loaded(tmp_path, models).names == load_models([tmp_path / "hmmdefs", tmp_path / "macros"]).names
    with pytest.raises(InputError, match='hmmdefs: line 3: ~v "unit" is not defined; load the folder'):
        load_models(tmp_path / "hmmdefs")


def test_a_score_is_htks(tmp_path):
    X = np.array([[3.0, 4], [2, 2], [0, 0]])
    first = norm.pdf(X, [3, 4]).prod(axis=1)
    second = 0.25 * norm.pdf(X).prod(axis=1) + 0.75 * norm.pdf(X, [1, -2], [0.5**0.5, 2]).prod(axis=1)
    paths = first[0] * (0.6 * first[1] * 0.4 + 0.4 * second[1] * 0.7) * second[2] * 0.3
    assert forward(loaded(tmp_path, TEXT)[0], X) == pytest.approx(np.log(paths), rel=1e-12)


def test_a_discrete_model_without_a_name(tmp_path):
    text = "<BeginHMM> <Discrete> <NumStates> 3 <State> 2 <NumMixes> 4 <DProb> 3288*2 1644 32767 <TransP> 3 "
    (model,) = loaded(tmp_path, text + "0 1 0 0 0.5 0.5 0 0 0 <EndHMM>")
    assert model.name == "hmmdefs"
    np.testing.assert_allclose(model.emission.probabilities, [[0.25, 0.25, 0.5, 1e-6]], rtol=1e-3)


@pytest.mark.parametrize(
    "old, new, complaint",
    [
        ("<DIAGC>", "<FULLC>", "line 1: <FULLC> is not supported"),
        ("<STREAMINFO> 1 2", "<STREAMINFO> 2 1 1", "line 1: there are 2 streams"),
        ("2 3 4", "2 3", "line 15: expected number 2 of 2, but found ~V"),
        ("2 3 4", "3 3 4 5", "model 'été': means has rows of unequal length"),
        ("0.6 0.4", "0.6 0.6", "model 'été': <TRANSP> row 1 sums to 1.2"),
        ("0.5 4.0e+00", "0 4", "model 'été': covars row 1,1 has 0"),
        ('<STATE> 3 ~s "shared"', "", "line 17: <NUMSTATES> 4 needs the states 2 to 3"),
        ("~o <VECSIZE> 2<USER>", '~v "unit" <VARIANCE> 2 1 2', 'line 14: ~v "unit" is defined twice'),
        ("2<USER>\n~h", "2<MFCC_D_E>\n~h", "line 13: the parameter kind is MFCC_E_D, but it was USER before"),
        ("<MEAN> 2 0 0", "\0\2", "it is a binary HTK model"),
    ],
)
def test_faults_are_named(tmp_path, old, new, complaint):
    with pytest.raises(InputError, match=re.escape(f"hmmdefs: {complaint}")):
        loaded(tmp_path, TEXT.replace(old, new))


def test_a_real_model_set_scores_as_hmmlearn_does(data):
    models, X = (
        load_models(data / "htk" / "prosodylab", htk_exits=False),
        load_data(data / "htk" / "pyhtk" / "file.htk").X[:20],
    )
    text = (data / "htk" / "prosodylab" / "hmmdefs").read_text()
    tied, *definitions = text.split("~h ")
    assert len(models) == len(definitions) == 70

    def numbers(keyword, block):
        return np.array([row.split() for row in re.findall(rf"<{keyword}> \d+([^<~]*)", block)], dtype=float)

    for model, definition in zip(models, definitions, strict=True):
        assert definition.startswith(f'"{model.name}"')
        definition = definition.replace('~s "silst"', tied)
        other = hmm.GaussianHMM(model.states, "diag")
        other.means_, other.covars_ = numbers("MEAN", definition), numbers("VARIANCE", definition)
        rows = numbers("TRANSP", definition).reshape(model.states + 2, -1)[:-1, 1:-1]
        rows /= rows.sum(axis=1, keepdims=True)
        other.startprob_, other.transmat_ = rows[0], rows[1:]
        assert forward(model, X) == pytest.approx(other.score(X), rel=1e-9)


@pytest.mark.parametrize(("kind", "nats"), [("discrete", 1e-4), ("gaussian", 5e-3)])
def test_words_and_scores_are_hvites(data, tmp_path, kind, nats):
    """HVite adds in float32, which is good to about 10⁻⁶ of a score."""
    folder = data / "htk" / "digits" / kind
    files, words, scores = np.loadtxt(folder / "hvite.tsv", str).T
    saved = save_models(hwsim.load(folder / "models"), tmp_path / "digits.json")
    for source in folder / "models", saved:
        run = command_line.hwsim("run", source, folder / "features", "-o", tmp_path / "out.npz")
        assert run.out.splitlines()[:60] == [
            f"{file}.mfc: {word}" for file, word in zip(files, words, strict=True)
        ]
        found = np.load(tmp_path / "out.npz")
        best = found["score"][np.cumsum(found["lengths"]) - 1].max(axis=1)
        np.testing.assert_allclose(best, scores.astype(float), rtol=0, atol=nats)
    command_line.hwsim("check", saved, folder / "features", "--backend", "fixed", "--no-plot")


def test_a_model_that_can_be_skipped_and_a_state_that_only_exits(tmp_path):
    pause = loaded(tmp_path, TEXT)[1]
    found = hwsim.simulator(hwsim.networks.viterbi(pause)).run([[0.0, 0], [0, 0]])["score"]
    density = 0.25 * norm.pdf(0) ** 2 + 0.75 * norm.pdf(0, [1, -2], [0.5**0.5, 2]).prod()
    np.testing.assert_allclose(np.ravel(found), [np.log(0.5 * density), -np.inf])
    assert pause.sample(3)[1].tolist() == [0, 0, 0]


def test_real_feature_files(data):
    folder = data / "htk" / "pyhtk"
    both = load_data(folder)
    assert both.lengths.tolist() == [623, 1248] and both.names == ("file.htk", "file8k.htk")
    np.testing.assert_array_equal(both.X[:623].ravel(), np.fromfile(folder / "file.htk", ">f4", offset=12))


@pytest.mark.parametrize(
    "content, expected",
    [
        (struct.pack(">iihh4f", 2, 100_000, 8, 9, 0.5, 1, 2, -3), [[0.5, 1], [2, -3]]),
        (struct.pack("<iihh4f", 2, 100_000, 8, 9, 0.5, 1, 2, -3), [[0.5, 1], [2, -3]]),
        (struct.pack(">iihh4f5h", 6, 100_000, 4, 0o12011, 2, 4, 1, 0, 0, 4, 3, -12, 99), [[0.5, 1], [2, -3]]),
        (struct.pack(">iihh2h", 2, 100_000, 2, 10, 1, 3), [[0], [2]]),
    ],
    ids=["plain", "little-endian", "compressed with a checksum", "discrete"],
)
def test_feature_files(tmp_path, content, expected):
    (tmp_path / "a.MFC").write_bytes(content)
    assert load_data(tmp_path / "a.MFC").X.tolist() == expected
    (tmp_path / "a.MFC").write_bytes(content[:-3])
    with pytest.raises(InputError, match="cut short"):
        load_data(tmp_path / "a.MFC")


def test_features_of_another_parameter_kind_are_refused(data, tmp_path):
    folder = data / "htk" / "digits" / "gaussian"
    models = hwsim.load(folder / "models")
    saved = save_models(models, tmp_path / "digits.json")
    save_design(hwsim.design_for(models), tmp_path / "design.json")
    for source in folder / "models", saved, tmp_path / "design.json":
        message = command_line.refused("run", source, folder / "other-kind.mfc")
        assert re.search(r"other-kind\.mfc: .*MFCC_E_D, but MFCC_0_D", " ".join(message.split()))
