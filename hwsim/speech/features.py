"""Mel cepstra and their deltas, every 10 ms, as in Lippmann's recogniser."""

from __future__ import annotations

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats, Ints

#: Log energy and 12 cepstra; their 13 deltas follow.
STATIC = 13
FEATURES = 2 * STATIC
WINDOW_MS = 25
_SHORTEST_FRAMES = 3

# Levels are in dB, relative to the loudest frame.
_SILENCE_DB = -40
_LOUD_DB = -20
_NOISE_SPREAD_DB = 5
#: A pause this long is not part of a word, and a level held this long is not a consonant.
_PAUSE_FRAMES = 25
_NATS_PER_DB = np.log(10) / 10


def _mel_cepstra(samples: Floats, rate: int) -> Floats:
    import kaldi_native_fbank as kaldi

    options = kaldi.MfccOptions()
    options.num_ceps, options.use_energy = STATIC, True
    options.frame_opts.samp_freq, options.frame_opts.frame_length_ms = rate, WINDOW_MS
    options.frame_opts.dither, options.frame_opts.window_type = 0, "hamming"
    # The band's edges are left out: hum lives at one, and resamplers differ at the other.
    options.mel_opts.num_bins, options.mel_opts.low_freq, options.mel_opts.high_freq = 23, 100, 0.4625 * rate
    analyser = kaldi.OnlineMfcc(options)
    for first in range(0, len(samples), 2**16):
        analyser.accept_waveform(rate, (samples[first : first + 2**16] * 2**15).tolist())
    analyser.input_finished()
    return np.array([analyser.get_frame(i) for i in range(analyser.num_frames_ready)], dtype=np.float64)


def sounding(level_db: Floats) -> slice:
    """The frames left when silence, steady background noise and faint stray clicks are cut from both ends."""
    threshold: float = _SILENCE_DB
    audible = np.sort(level_db[level_db > _SILENCE_DB - _NOISE_SPREAD_DB])
    if len(audible) > _PAUSE_FRAMES:
        noise = audible[len(audible) // 10]
        steady = np.abs(level_db - noise) < _NOISE_SPREAD_DB / 2
        if noise < _LOUD_DB + _NOISE_SPREAD_DB and steady.sum() >= _PAUSE_FRAMES:
            threshold = max(threshold, noise + _NOISE_SPREAD_DB)
    above = np.flatnonzero(level_db > threshold)
    bursts = np.split(above, np.flatnonzero(np.diff(above) > _PAUSE_FRAMES) + 1)
    loud = [burst for burst in bursts if level_db[burst].max() > _LOUD_DB]
    # A click is spread over at most three overlapping windows.
    kept = [burst for burst in loud if len(burst) > 4] or loud
    return slice(kept[0][0], kept[-1][-1] + 1)


def too_short(samples: Floats, rate: int, needed_ms: float) -> InputError:
    lasts_ms = 1000 * len(samples) / rate
    return InputError(f"the recording is too short: it lasts {lasts_ms:.0f} ms, and needs {needed_ms:.0f}")


def _deltas(static: Floats) -> Floats:
    """The slope of the line through each frame and two on either side."""
    padded = static[np.clip(np.arange(-2, len(static) + 2), 0, len(static) - 1)]
    return (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10


def cepstra(samples: Floats, rate: int) -> Floats:
    """[frames, 26] for mono samples with a peak of 1. The energy is relative to the loudest frame's."""
    static = _mel_cepstra(samples, rate)
    if len(static) < _SHORTEST_FRAMES:
        raise too_short(samples, rate, WINDOW_MS + 10 * (_SHORTEST_FRAMES - 1))
    level_db = (static[:, 0] - static[:, 0].max()) / _NATS_PER_DB
    static[:, 0] = np.maximum(level_db, _SILENCE_DB) * _NATS_PER_DB
    static = static[sounding(level_db)]
    if len(static) < _SHORTEST_FRAMES:
        raise InputError("the recording is too short: apart from silence it holds only a click")
    return np.hstack([static, _deltas(static)])


def recoloured(features: Floats, lengths: Ints, rng: np.random.Generator) -> Floats:
    """The same utterances through other microphones: a fixed filter adds a constant to the cepstra.

    The first half of the features are the level and the cepstra, and the second their slopes.
    """
    static = features.shape[1] // 2
    shifts = np.zeros((len(lengths), features.shape[1]))
    shifts[:, 1:static] = rng.normal(0, 0.6, shifts[:, 1:static].shape)
    return features + np.repeat(shifts * features.std(axis=0), lengths, axis=0)
