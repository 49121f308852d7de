"""Training a spotter from a folder."""

import numpy as np
import pytest
from autograd.test_util import check_grads

import hwsim
from hwsim.errors import InputError
from hwsim.models.spotter import Spotter
from hwsim.networks.filterbank import BANDS, FilterBank, filterbank
from hwsim.speech.synthetic import words, write_keywords
from hwsim.spotting import kernels, learning, mixing
from hwsim.spotting.clips import Clip, Clips
from hwsim.spotting.takes import Takes, filtered

RNG = np.random.default_rng(0)


def test_the_primitives_have_their_numerical_gradients():
    def through(x, taps, weights, bias):
        local = kernels.affine(kernels.ramp(kernels.along_time(x, taps)), weights, bias)
        return kernels.last_states(kernels.viterbi(local.reshape(len(x), 3, 2)))

    given = [RNG.normal(size=shape) for shape in [(70, 5), (4, 5), (5, 6), (6,)]]
    check_grads(through, (0, 1, 2, 3), modes=["rev"], order=1)(*given)


def test_training_computes_the_netlists_scores():
    shapes = [(learning.FRAMES, BANDS, 5), (5,), (2, 3, 5), (2, 5, 5), (2, 5), (5, 4, 3), (4, 3)]
    first, bias, taps, mix, mix_bias, last, last_bias = arrays = [
        RNG.normal(0, 0.5, shape) for shape in shapes
    ]
    sound = np.concatenate(words(1, vocabulary=3)[0])[: 256 * 40]
    expected = hwsim.run(Spotter(("a", "b", "c"), FilterBank(8000), *arrays), sound)["score"]
    blocks = [part[i] for i in range(2) for part in (taps, mix, mix_bias)]
    parameters = [first.reshape(-1, 5), bias, *blocks, last.reshape(5, -1), last_bias.ravel()]
    x = learning.stacked(hwsim.run(filterbank(8000), sound)["features"])
    np.testing.assert_allclose(learning.word_scores(x, parameters, 3), expected, atol=1e-9)


def test_a_keyword_is_blended_only_with_takes_of_its_own_word():
    """Each word lies in one half of the bands. A blend of the two would be faint in both."""
    powers = np.zeros((401, BANDS), np.float32)
    said = np.array([1, 0, 0, 1])
    bounds = 1 + 100 * np.arange(4)[:, None] + [0, 0, 100, 100]
    for word, (first, *_, last) in zip(said, bounds, strict=True):
        powers[first:last, 8 * word : 8 * word + 8] = 1
    takes = dict.fromkeys(mixing.SHARES, Takes(powers, bounds[:0], said[:0]))
    takes["keyword"] = Takes(powers, bounds, said)
    speech, _, spoken, starts, _ = mixing._one_after_another(takes, 4000, np.random.default_rng(0))
    np.testing.assert_allclose(speech[starts, 8 * spoken], 1, rtol=1e-5)


def test_a_speaker_with_many_recordings_has_each_at_fewer_speeds():
    """Beside others, nine times the recordings give three times the takes. A word that is all theirs keeps half."""
    tone = np.sin(np.arange(1600, dtype=np.float32))
    said = [(0, f"s{i}", 1) for i in range(5)] + [(0, "busy", 9), (1, "alone", 9)]
    keywords = [
        Clip(tone, word, f"{word}/{speaker}_nohash_{take}.wav")
        for word, speaker, count in said
        for take in range(count)
    ]
    takes = filtered(Clips(("a", "b"), 8000, keywords, [], []), np.random.default_rng(0))
    assert np.bincount(takes["keyword"].words).tolist() == [5 * 9 + 9 * 3, 9 * 5]


def test_whole_speakers_are_set_aside():
    keywords = [
        Clip(np.zeros(1), w, f"{w}/{s:x}_nohash_{t}.wav") for w in (0, 1) for s in range(30) for t in range(3)
    ]
    kept, aside = Clips(("a", "b"), 8000, keywords, [], []).split()
    speakers = [{clip.speaker for clip in part.keywords} for part in (kept, aside)]
    assert [len(part) for part in speakers] == [27, 3] and len(aside.keywords) == 18


def test_one_keyword_and_no_other_folder_is_enough(tmp_path, capfd):
    with hwsim.progress.shown():
        model = hwsim.train(write_keywords(tmp_path / "words", 12, 1, 0), kind="spotter", nodes=12)
    assert "no subfolder of other sounds" in capfd.readouterr().err
    loaded = hwsim.load(hwsim.save(model, tmp_path / "m.json"))
    sound = np.concatenate([np.pad(wave, 6000) / 8 for wave in words(4, seed=5, vocabulary=1)[0]])
    heard = list(hwsim.listen(loaded, sound + RNG.normal(0, 0.001, len(sound))))
    assert [detection.word for detection in heard] == ["ah-ee"] * 4, heard


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(InputError, match=r"at least 5 recordings .* 'ah-ee' has 2"):
        hwsim.train(write_keywords(tmp_path / "few", 2, 1, 0), kind="spotter")
    with pytest.raises(InputError, match="it has no keyword"):
        hwsim.train(write_keywords(tmp_path / "none", 2, 0, 1), kind="spotter")
    with pytest.raises(InputError, match="causal front end, and cochlea"):
        hwsim.train(tmp_path, kind="spotter", frontend="cochlea")
