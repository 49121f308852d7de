"""The front end whose features are made in the netlist, so that the design itself takes samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from hwsim.netlist.wire import Floats
from hwsim.speech.features import WINDOW_MS, sounding, too_short
from hwsim.speech.frontend import Cepstra

FRAMES_PER_SECOND = 100


def hop(rate: int) -> int:
    """Samples per frame."""
    return round(rate / FRAMES_PER_SECOND)


class Cochlea(Cepstra):
    """Cepstra of a cochlea's envelopes, which `hwsim.networks.cochlea.front_end` computes and standardises.

    The host only sets the gain, and finds where the word starts and ends.
    """

    def process(self, samples: Any, rate: int) -> Floats:
        """[samples, 1] with a peak of 1, without the silence at either end."""
        samples = self._resampled(samples, rate)
        window, step = self.rate * WINDOW_MS // 1000, hop(self.rate)
        if len(samples) < window + 2 * step:
            raise too_short(samples, self.rate, 1000 * (window + 2 * step) / self.rate)
        energy = np.lib.stride_tricks.sliding_window_view(samples, window)[::step].var(axis=1) + 1e-12
        frames = sounding(10 * np.log10(energy / energy.max()))
        return samples[frames.start * step : frames.stop * step + window, None]
