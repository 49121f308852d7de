"""The cochlea, and a recogniser that takes samples."""

import numpy as np
import pytest
from scipy import signal

import hwsim
from hwsim.errors import InputError
from hwsim.netlist import compose
from hwsim.networks.cochlea import Ear, cochlea, cochlear_cepstra, envelopes, front_end
from hwsim.speech.synthetic import words, write_words
from tests.command_line import hwsim as command
from tests.command_line import refused


def test_all_49_taps_peak_where_the_continuous_cascade_does():
    taps = hwsim.simulator(cochlea()).run(np.eye(1, 800)[0])["taps"]
    found = np.abs(np.fft.rfft(taps, 8000, axis=0))
    each = [
        signal.freqs([1], [1 / f**2, 1 / f, 1], np.arange(4001.0))[1] for f in np.geomspace(3000, 150, 49)
    ]
    expected = np.abs(np.cumprod(each, axis=0)).T
    np.testing.assert_allclose(found.argmax(axis=0), expected.argmax(axis=0), rtol=0.07)
    np.testing.assert_allclose(found.max(axis=0), expected.max(axis=0), rtol=0.12)


def test_a_lower_tone_excites_a_later_band():
    tones = np.sin(2 * np.pi / 8000 * np.outer([2000, 1000, 500, 250], np.arange(800)) + 1)
    out = hwsim.simulator(compose(cochlea(), envelopes())).run(tones.ravel(), [800] * 4)
    places = out["envelopes"][799::800].argmax(axis=1)
    # 48 steps span a ratio of 20, so an octave is 11.1 taps, or 5.6 bands.
    assert set(np.diff(places)) <= {5, 6}


def test_the_features_are_the_standardised_cepstra_within_limits():
    wave = Ear().process(words(1, vocabulary=1)[0][0], 8000)
    cepstra = hwsim.simulator(cochlear_cepstra()).run(wave)["cepstra"]
    frontend = Ear(8000, cepstra.mean(axis=0), cepstra.std(axis=0) / 8)
    expected = frontend.standardised(cepstra)
    assert len(expected) == -(-len(wave) // 80) and expected.min() < -12 and expected.max() > 12
    found = hwsim.simulator(front_end(frontend)).run(wave)["features"]
    np.testing.assert_allclose(found, expected.clip(-12, 12), atol=1e-9)


def test_gain_and_surrounding_silence_play_no_part():
    wave = words(1, vocabulary=1)[0][0]
    wave -= wave.mean()
    np.testing.assert_allclose(
        Ear().process(np.pad(wave, 8000) / 7, 8000),
        Ear().process(np.pad(wave, 800), 8000),
        atol=1e-12,
    )
    with pytest.raises(InputError, match="too short: it lasts 10 ms, and needs 45"):
        Ear().process(np.sin(np.arange(80)), 8000)


@pytest.mark.parametrize("kind", [["gaussian"], ["discrete", "--symbols", 24]], ids=lambda kind: kind[0])
def test_samples_go_in_and_a_word_comes_out_of_the_rtl(tmp_path, kind):
    model, folder = tmp_path / "words.json", write_words(tmp_path / "train", takes=8, vocabulary=3)
    command("train", folder, "--frontend", "cochlea", "--states", 3, "-o", model, "--kind", *kind)
    models = hwsim.load(model)
    net = hwsim.networks.viterbi(models)
    assert [unit.name for unit in net.inputs] == ["samples"] and net.period == 80
    test = hwsim.load_data(write_words(tmp_path / "test", takes=1, seed=1, vocabulary=3), models.frontend)
    result = hwsim.check(net, test.X, test.lengths, ["rtl"], labels=test.labels, fold=True)
    assert result.passed, result
    assert result.backends["rtl"].decisions.accuracy.hardware == 1


def test_bad_requests_are_refused(tmp_path):
    (tmp_path / "symbols.txt").write_text("0 1 0 1\n")
    said = refused(
        "train", tmp_path / "symbols.txt", "--kind", "discrete", "--cochlea", "-o", tmp_path / "m.json"
    )
    assert "a front end needs recordings" in said
    said = refused(
        "train",
        tmp_path / "symbols.txt",
        "--kind",
        "discrete",
        "--frontend",
        "ear",
        "-o",
        tmp_path / "m.json",
    )
    assert "no front end 'ear'; choose from cepstra, " in said and "cochlea" in said
    with pytest.raises(InputError, match="must fall"):
        cochlea(highest=100, lowest=200)
    with pytest.raises(InputError, match="sections is 0"):
        cochlea(sections=0)
    with pytest.raises(InputError, match="taps_per_band is 2"):
        envelopes(4)
