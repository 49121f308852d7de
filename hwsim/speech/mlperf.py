"""The features of MLPerf Tiny's keyword benchmark, as TensorFlow's `tf.signal` makes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats
from hwsim.speech.audio import mono
from hwsim.speech.frontend import Standardised

RATE = 16_000
_WINDOW, _HOP, _FFT = 480, 320, 512  # samples
_BANDS, _LOWEST_HERTZ, _HIGHEST_HERTZ = 40, 20, 4000
_FLOOR = 1e-6


def _mel(hertz: Any) -> Floats:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


class MLPerf(Standardised):
    """Ten mel cepstra every 20 ms, which the host computes. A clip of up to a second gives 49 frames."""

    kind = "mlperf"
    size = 10
    beat_rate = RATE / _HOP

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate != RATE:
            raise InputError(f"the sample rate is {self.rate}; MLPerf's features need {RATE} Hz")

    def process(self, samples: Any, rate: int) -> Floats:
        # The benchmark keeps a recording's offset, and scales it by its highest sample, whatever its lowest.
        sound = mono(samples) if rate == RATE else self.resampled(samples, rate)
        sound = np.pad(sound / (max(sound.max(), 0) or -sound.min()), (0, max(0, RATE - len(sound))))
        frames = np.lib.stride_tricks.sliding_window_view(sound, _WINDOW)[::_HOP]
        spectra = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1], _FFT))
        edges = np.linspace(_mel(_LOWEST_HERTZ), _mel(_HIGHEST_HERTZ), _BANDS + 2)
        away = np.abs(_mel(np.fft.rfftfreq(_FFT, 1 / RATE))[:, None] - edges[1:-1]) / (edges[1] - edges[0])
        cosines = np.cos(np.pi / _BANDS * np.outer(np.arange(_BANDS) + 0.5, np.arange(self.size)))
        levels = np.log(spectra @ np.maximum(1 - away, 0) + _FLOOR)
        return self.standardised(levels @ cosines * np.sqrt(2 / _BANDS))
