"""Recordings as careless tools save them."""

import numpy as np
import pytest
import soundfile

from hwsim.errors import InputError
from hwsim.networks.cochlea import Ear
from hwsim.speech import Cepstra, audio, read_audio, synthetic

WORD = np.round(synthetic.vowel("ah", 70_000) * np.hanning(70_000) * 2**13).astype(np.int16)


@pytest.mark.parametrize("gains", [(1, -1), (1, -2, 1), (0, 1), (1, 1)])
def test_an_inverted_channel_is_turned_over(tmp_path, gains):
    soundfile.write(tmp_path / "a.wav", np.outer(WORD, np.int16(gains)), 8000)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0], WORD / 2**15 * np.abs(gains).mean())


def test_16_bit_values_in_a_32_bit_file_are_not_silence(tmp_path):
    soundfile.write(tmp_path / "a.wav", WORD.astype(np.int32), 8000, "PCM_32")
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav")[0] * 2**31, WORD)


def test_flac_that_does_not_state_its_length_is_read_up_to_the_limit(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "a.flac", WORD, 8000)
    content = path.read_bytes()
    path.write_bytes(content[:22] + bytes(20) + content[42:])  # STREAMINFO's count and MD5
    np.testing.assert_array_equal(read_audio(path)[0] * 2**15, WORD)
    monkeypatch.setattr(audio, "MAX_SAMPLES", 69_999)
    with pytest.raises(InputError, match="more than the limit"):
        read_audio(path)


def test_mp3_may_have_padding_after_its_tag(tmp_path):
    soundfile.write(path := tmp_path / "a.mp3", WORD, 8000)
    clean = soundfile.read(path)[0]
    path.write_bytes(b"ID3\3\0\0\0\0\1\2" + b"x" * 130 + bytes(300) + path.read_bytes())
    np.testing.assert_allclose(read_audio(path)[0], clean, atol=1e-6)


@pytest.mark.parametrize(
    "form", ["one-channel-inverted.wav", "padded-tag.mp3", "piped.flac", "unshifted-32-bit.wav"]
)
def test_a_real_recording_is_the_same_however_it_was_saved(data, form):
    clean, found = (read_audio(data / name)[0] for name in ("fsdd/test/7_jackson_0.wav", f"cases/7_{form}"))
    assert np.corrcoef(clean, found)[0, 1] > (0.99 if form.endswith("mp3") else 0.99999)


@pytest.mark.parametrize("frontend", [Cepstra, Ear])
def test_a_recording_that_lacks_the_models_band_is_refused(frontend):
    with pytest.raises(InputError, match=r"rate is 8,000 Hz.*trained at 16,000 Hz"):
        frontend(16_000).process(WORD, 8000)
