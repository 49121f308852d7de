import numpy as np
import pytest

from hwsim.errors import InputError
from hwsim.speech import synthetic


@pytest.mark.parametrize("name, first_formant", [("ah", 730), ("ou", 300)])
def test_a_vowel_peaks_within_a_harmonic_of_its_first_formant(name, first_formant):
    second = synthetic.vowel(name, 8000, seed=1)
    assert second.shape == (8000,) and np.abs(second).max() == 1
    assert abs(np.abs(np.fft.rfft(second)).argmax() - first_formant) < 125
    np.testing.assert_array_equal(second, synthetic.vowel(name, 8000, seed=1))
    assert not np.array_equal(second, synthetic.vowel(name, 8000, seed=2))


def test_takes_of_a_word_differ():
    waves, labels = synthetic.words(3, vocabulary=2)
    assert labels == ["ah-ee"] * 3 + ["ee-ah"] * 3
    assert len(set(map(len, waves))) == 6 and max(np.abs(wave).max() for wave in waves) < 1


def test_unknown_requests_are_refused():
    with pytest.raises(InputError, match="choose from ah, ou"):
        synthetic.vowel("oy", 10)
    with pytest.raises(InputError, match="99 words"):
        synthetic.words(vocabulary=99)
