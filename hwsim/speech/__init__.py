"""Audio, features and quantisers."""

from hwsim.speech.frontend import Cepstra, Frontend

__all__ = ["Cepstra", "Frontend"]
