"""Fixed point: formats, ranges, and the integer model."""

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import Format
from hwsim.fixed.model import Codes, IntegerModel, Saturations

__all__ = ["Codes", "Datapath", "Format", "IntegerModel", "Saturations"]
