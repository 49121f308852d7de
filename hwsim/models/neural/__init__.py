"""Lippmann's neural nets: their layers, and their trainers."""

from hwsim.models.neural.layers import NeuralNet
from hwsim.models.neural.training import KINDS, STATIC_KINDS, train

__all__ = ["KINDS", "STATIC_KINDS", "NeuralNet", "train"]
