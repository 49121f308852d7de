import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from hwsim.errors import InputError
from hwsim.io import load_data
from hwsim.speech import Cepstra, Codebook, Waveform, fit_codebook, quantise, synthetic

WORD = synthetic.words(1, vocabulary=1)[0][0]


def test_the_quantiser_has_equal_steps():
    assert quantise([-1, -0.51, -0.5, 0, 0.49, 0.5, 1], 4).tolist() == [0, 0, 1, 2, 2, 3, 3]
    assert quantise([-5, 0.4, 5], 3, 0, 1).tolist() == [0, 1, 2]
    assert Waveform(levels=4).process(0.1 * np.array([4, 1, -1, -4]) + 0.3, 8000).tolist() == [
        [3],
        [2],
        [1],
        [0],
    ]


def test_the_quantiser_reproduces_the_shared_vowel(data):
    samples = soundfile.read(data / "fsdd" / "test" / "1_george_1.wav")[0][1710:1890]
    np.testing.assert_array_equal(quantise(samples, 4), np.loadtxt(data / "vowels" / "one-train.txt"))


def test_energy_and_its_delta_follow_a_known_decay():
    time = np.arange(4000) / 8000
    features = Cepstra().process(np.exp(-4 * time) * np.sin(2 * np.pi * 500 * time), 8000)
    assert features.shape == (48, 26)
    np.testing.assert_allclose(features[:, 0], -0.08 * np.arange(48), atol=1e-3)
    np.testing.assert_allclose(features[2:-2, 13], -0.08, atol=1e-3)


def test_gain_offset_rate_and_channels_hardly_matter():
    plain = Cepstra().process(WORD, 8000)
    np.testing.assert_allclose(Cepstra().process(0.01 * WORD + 0.2, 8000), plain, atol=0.02)
    fast = resample_poly(WORD, 441, 80)
    other = Cepstra().process(np.column_stack([fast, 0 * fast]), 44_100)
    assert np.abs(other - plain).mean() < 0.05 * plain.std(axis=0).mean()


@pytest.mark.parametrize("noise", [0, 0.001, 0.01])
@pytest.mark.parametrize("click", [0, 1])
def test_silence_steady_noise_and_clicks_are_trimmed(noise, click):
    samples = np.pad(synthetic.vowel("ah", 2400), 8000) + np.random.default_rng(0).normal(0, noise, 18_400)
    samples[1000] += click
    assert 28 <= len(Cepstra().process(samples, 8000)) <= 33


def test_a_pause_between_two_sounds_is_kept():
    vowel = synthetic.vowel("ah", 2400)
    assert len(Cepstra().process(np.concatenate([vowel, np.zeros(4000), vowel]), 8000)) == 108


def test_clipped_audio_gives_finite_features():
    assert np.isfinite(Cepstra().process(np.sign(WORD), 8000)).all()


@pytest.mark.parametrize(
    "samples, complaint",
    [
        (np.zeros(0), "is empty"),
        (np.full(4000, 0.25), "is silent"),
        (np.random.default_rng(0).integers(-1, 2, 4000) / 2**15, "is silent"),
        (synthetic.vowel("ah", 300), "too short: it lasts 38 ms"),
        (np.random.default_rng(0).normal(0, 2**-18, 4000), "is silent"),
        (np.append(WORD, np.nan), "NaN"),
    ],
)
def test_a_useless_recording_is_refused_by_name(tmp_path, samples, complaint):
    soundfile.write(tmp_path / "good.wav", WORD, 8000)
    soundfile.write(tmp_path / "poor.wav", samples, 8000, "FLOAT")
    with pytest.raises(InputError, match=rf"poor\.wav: the recording.*{complaint}"):
        load_data(tmp_path, Cepstra())


def test_a_codebook_finds_clusters_and_ties_go_to_the_lowest():
    centres = np.array([[0, 0], [0, 10], [10, 0]])
    points = centres.repeat(2000, axis=0) + np.random.default_rng(0).normal(size=(6000, 2))
    assert sorted(fit_codebook(points, 3).round().tolist()) == centres.tolist()
    assert Codebook(centres).symbols([[1, 9], [5, 5], [6, 5]]).tolist() == [[1], [0], [2]]
    assert len(fit_codebook(centres.repeat(5, axis=0), 8)) == 3
    with pytest.raises(InputError, match=r"needs \[frames, 2\]"):
        Codebook(centres).symbols(np.ones((4, 3)))
