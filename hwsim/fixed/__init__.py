"""Fixed point: formats, ranges, and the integer model."""

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.design import Design, as_design
from hwsim.fixed.formats import Format
from hwsim.fixed.model import Codes, IntegerModel, Saturations

__all__ = ["Codes", "Datapath", "Design", "Format", "IntegerModel", "Saturations", "as_design"]
