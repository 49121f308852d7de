"""Mel cepstra inside the design: the conventional front end, with the cochlea's logarithm and cosine sums."""

from __future__ import annotations

import numpy as np

from hwsim.netlist import Builder, Netlist, Wire, compose, interleave, join
from hwsim.netlist.wire import Floats
from hwsim.networks.auditory import delayed
from hwsim.networks.cochlea import cepstra_and_slopes, compressed, emphasis, hop
from hwsim.speech.features import WINDOW_MS

BANDS = 23
RADIX = 16
GAIN = 4  # brings a tone to about the level that it has in a cochlea's envelope


def mel_cepstra(rate: int = 8000) -> Netlist:
    """From samples to the output `cepstra`, every 10 ms: 13 of a short spectrum's mel bands, then their slopes."""
    b, length = Builder("mel"), rate * WINDOW_MS // 1000
    samples = b.input("samples", 1, low=-1, high=1)
    recent = join([samples, delayed(b, samples, np.arange(1, length)[None])]).every(hop(rate))
    window, size = np.hamming(length), 2 ** (length - 1).bit_length()
    parts = _transform(b, recent, GAIN * window / window.sum(), size)
    # The larger part's size stands in for the magnitude: at most 3 dB low, and with no squarer or root.
    magnitudes, _ = b.max("magnitudes", interleave([parts, b.add("opposites", parts, signs=[-1])]), 4)
    mels = np.log1p(np.arange(len(magnitudes)) * rate / size / 700)
    edges = np.linspace(np.log1p(100 / 700), np.log1p(0.4625 * rate / 700), BANDS + 2)
    triangles = np.maximum(1 - np.abs(mels - edges[1:-1, None]) / (edges[1] - edges[0]), 0)
    levels = compressed(b, b.sum("bands", magnitudes, triangles, learned=False))
    return compose(emphasis(), b.build({"cepstra": cepstra_and_slopes(b, levels)}), name="mel")


def _transform(b: Builder, x: Wire, window: Floats, size: int) -> Wire:
    """The real and imaginary part of each bin under half the rate, in two Cooley-Tukey stages."""
    residues, times, bins = size // RADIX, np.arange(len(x)), np.arange(size // 2)
    # Bin k needs, for each phase of the time modulo RADIX, a sum that depends only on k modulo `residues`.
    turns = np.outer(np.arange(residues), times // RADIX)[:, None] / residues
    first = np.exp(-2j * np.pi * turns) * window * (times % RADIX == np.arange(RADIX)[:, None])
    weights = np.stack([first.real, first.imag], axis=2).reshape(-1, len(x))
    sums = b.sum("partial_spectra", x, weights.round(12), learned=False)
    twiddles = np.exp(-2j * np.pi * np.outer(bins, np.arange(RADIX)) / size)
    rotations = np.array([[twiddles.real, -twiddles.imag], [twiddles.imag, twiddles.real]])
    terms = sums[np.arange(len(sums)).reshape(residues, 1, -1)[bins % residues].repeat(2, axis=1)]
    return b.sum_groups("spectrum", terms, 2 * RADIX, rotations.transpose(2, 0, 3, 1).ravel(), learned=False)
