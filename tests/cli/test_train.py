import re
from pathlib import Path

import numpy as np
import pytest

from hwsim.io import load_models
from hwsim.speech import synthetic
from tests.command_line import hwsim, refused


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("My Words")
    return synthetic.write_words(folder / "train", 8, 0, 3), synthetic.write_words(folder / "test", 3, 1, 3)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ("--kind discrete --symbols 16", "5 left-to-right states, 16 symbols"),
        ("--kind gaussian --mixtures 2", "5 left-to-right states, each 2 Gaussians over 26 features"),
        ("--kind gaussian --shared-variance", "5 left-to-right states, each 1 Gaussian over 26 features"),
    ],
)
def test_word_models_from_recordings_recognise_unseen_ones(recordings, options, shape):
    run = hwsim("train", recordings[0], *options.split(), "--states", 5, "-o", "my models/words.json")
    assert len(re.findall(rf"^[a-z-]+ +8 +\d+ +{shape}$", run.out, re.M)) == 3
    models = load_models("my models/words.json")
    assert models.names == ("ah-ee", "ah-ou", "ee-ah")
    if "gaussian" in options:
        variances = np.concatenate([model.emission.variances for model in models])
        assert (variances == variances[0]).all() == ("shared" in options)
    assert hwsim("run", "my models/words.json", recordings[1]).out.endswith("100.0%, 9 of 9\n")


def test_an_srn_from_a_recording_carries_its_quantiser(recordings):
    recording = recordings[0] / "ah-ee_synthetic_0.wav"
    hwsim(
        "train", recording, "--kind", "srn", "--states", 6, "--levels", 5, "--iterations", 5, "-o", "srn.json"
    )
    models = load_models("srn.json")
    assert models.names == ("ah-ee",) and (models.frontend.rate, models.frontend.levels) == (8000, 5)
    assert [unit.levels for unit in models[0].units] == [3, 2, 5]
    assert "repeating the last symbol" in hwsim("run", "srn.json", recording).out


def test_a_pattern_in_named_symbols_is_learned():
    Path("tune.txt").write_text("do do re mi " * 30)
    hwsim("train", "tune.txt", "--kind", "discrete", "--states", 6, "-o", "tune.json")
    share = re.search(r"simulated\): ([\d.]+)%", hwsim("run", "tune.json", "tune.txt").out)[1]
    assert float(share) > 99


def test_the_seed_settles_the_file():
    def trained(seed):
        hwsim("train", "days.txt", "--kind", "srn", "--states", 4, "--seed", seed, "-o", "srn.json")
        return Path("srn.json").read_bytes()

    assert trained(1) == trained(1) != trained(2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--kind lstm -o weather.json", "lstm"),
        ("--kind srn --states 0 -o weather.json", "states"),
        ("--kind srn --seed -1 -o weather.json", "seed"),
        ("--kind srn --mixtures 2 -o weather.json", "gaussian"),
        ("--kind gaussian --symbols 4 -o weather.json", "symbols"),
        ("--kind discrete --topology ring -o weather.json", "ring"),
        ("--kind srn -o days.txt", "the data"),
        ("--kind srn -o .", "a folder"),
        ("-o weather.json", "--kind"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_every_file_as_it_was(options, cause, workplace):
    before = {path: path.read_bytes() for path in workplace.iterdir()}
    assert cause in refused("train", "days.txt", *options.split())
    assert {path: path.read_bytes() for path in workplace.iterdir()} == before
