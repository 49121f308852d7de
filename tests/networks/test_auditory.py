"""The front ends that are built in the design: each hears what it is named for, and carries a recogniser."""

import numpy as np
import pytest

import hwsim
from hwsim.netlist import bind, compose
from hwsim.networks import auditory
from hwsim.networks.cochlea import cochlea, emphasis
from hwsim.networks.frontends import FRONTENDS
from hwsim.networks.mel import GAIN, mel_cepstra
from hwsim.reference import spec
from hwsim.speech.synthetic import vowel, write_words

NAMES = ["ghitza", "seneff", "shamma", "deng-geisler", "hunt-lefebvre", "mel"]
SAMPLES, BANDS = 1600, 23
NOISE = np.random.default_rng(0).normal(0, 0.2, SAMPLES)


def tone(period, level=0.5):
    return level * np.sin(2 * np.pi * np.arange(SAMPLES) / period + 1)


def signals(net, sound):
    return spec.evaluate(net, bind(net, sound))


def steady(values):
    return values[len(values) // 2 :].mean(axis=0)


def band_of(period):
    return np.abs(auditory.band_periods(8000) - period).argmin()


@pytest.mark.parametrize("rate", [8000, 16000])
def test_the_bands_peak_at_their_stated_periods(rate):
    taps = signals(compose(emphasis(), cochlea(rate)), np.eye(1, SAMPLES)[0])["taps"][:, ::2]
    peaks = np.abs(np.fft.rfft(np.diff(taps, 2), rate, axis=0)).argmax(axis=0)
    np.testing.assert_allclose(auditory.band_periods(rate), rate / peaks, rtol=0.03)


@pytest.mark.parametrize(("period", "level"), [(5, 0.05), (5, 0.5), (23, 0.5)])
def test_ghitzas_histogram_peaks_at_a_tones_period(period, level):
    histogram = steady(signals(auditory.ghitza(), tone(period, level))["histogram"])
    centres = auditory.interval_edges(8000)[1:]
    assert histogram.argmax() == np.abs(centres - period).argmin()
    assert np.sort(histogram)[-2:].sum() > 0.75 * histogram.sum()


def test_seneffs_bands_repeat_for_their_own_tone_and_not_for_noise():
    def unrepeated(sound):
        found = signals(auditory.seneff(), sound)
        return (steady(found["unrepeated"]) / steady(found["firing"]))[band_of(16)]

    assert unrepeated(tone(16)) < 0.01 and unrepeated(NOISE) > 0.2 and unrepeated(tone(20)) > 0.4


def test_shammas_inhibition_turns_the_taps_edge_into_a_peak():
    found = signals(auditory.shamma(), tone(32))
    cells, firing = steady(np.abs(found["hair_cells"])), steady(found["firing"])
    assert abs(firing.argmax() - band_of(32)) <= 1
    assert firing[0] / firing.max() < 0.5 * cells[1] / cells.max()  # the early taps all pass this tone


def test_deng_and_geislers_channels_agree_on_a_tone_more_than_on_noise():
    def coefficient(sound):
        found, i = signals(auditory.deng_geisler(), sound), band_of(16) - 1
        return steady(found["agreement"])[i] / np.sqrt(steady(found["hair_cells"] ** 2)[[i, i + 2]].prod())

    assert coefficient(tone(16)) > 0.95 and coefficient(NOISE) < 0.7


def test_hunt_and_lefebvre_hear_voicing_and_the_start_of_a_sound():
    voiced, hiss = (signals(auditory.hunt_lefebvre(), x) for x in (vowel("ah", SAMPLES), NOISE))
    shares = [steady(x["periodic"]).sum() / steady(x["firing"]).sum() for x in (voiced, hiss)]
    assert shares[0] > shares[1]
    lags_ms = 3 + voiced["best_match.index"][-1]
    assert np.mean(lags_ms == 8) > 0.7  # the vowel's pitch is 125 Hz
    burst = np.concatenate([np.zeros(800), vowel("ah", 2400), np.zeros(800)])
    onsets = signals(auditory.hunt_lefebvre(), burst)["onsets"].sum(axis=1)
    assert 10 <= onsets.argmax() <= 13 and not onsets[:10].any() and onsets[35:].max() < 0.1 * onsets.max()


@pytest.mark.parametrize(("rate", "length", "size"), [(8000, 200, 256), (11025, 275, 512)])
def test_the_mel_front_ends_spectrum_is_numpys(rate, length, size):
    found = signals(mel_cepstra(rate), NOISE[:400])
    window = GAIN * np.hamming(length) / np.hamming(length).sum()
    expected = np.fft.rfft(window * np.diff(NOISE[:400])[::-1][:length], size)[:-1]
    np.testing.assert_allclose(found["spectrum"][-1].reshape(-1, 2) @ [1, 1j], expected, atol=1e-9)


@pytest.mark.parametrize("rate", [4000, 11025, 16000])
@pytest.mark.parametrize("name", NAMES)
def test_each_gives_26_features_every_10_ms_at_any_rate(name, rate):
    frontend = FRONTENDS[name](rate)
    assert frontend.size == 26 and frontend.analysis().period == round(rate / 100)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("words")
    return write_words(root / "train", 5, vocabulary=2), write_words(root / "test", 1, seed=1, vocabulary=2)


@pytest.mark.parametrize("name", NAMES)
def test_each_carries_a_stored_recogniser_into_hardware(name, folders, tmp_path):
    """Folded RTL is slow to build, so here only the one with three rates and a delay line runs in it."""
    backend = "rtl" if name == "hunt-lefebvre" else "fixed"
    hwsim.save(hwsim.train(folders[0], kind="gaussian", states=2, frontend=name), tmp_path / "words.json")
    models = hwsim.load(tmp_path / "words.json")
    result = hwsim.check(models, hwsim.data_for(models, folders[1]), backends=[backend], fold=True)
    assert models.frontend.kind == name and [unit.name for unit in result.net.inputs] == ["samples"]
    assert result.passed and result.backends[backend].decisions.accuracy.hardware == 1, result
