"""Audio, features and quantisers."""

from hwsim.speech.audio import read_audio
from hwsim.speech.frontend import Cepstra, Codebook, Frontend, Waveform
from hwsim.speech.quantisers import fit_codebook, quantise

__all__ = ["Cepstra", "Codebook", "Frontend", "Waveform", "fit_codebook", "quantise", "read_audio"]
