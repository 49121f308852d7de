"""What a design really costs: its exported Verilog through Yosys, and on request through nextpnr."""

from hwsim.synth.flow import synthesise
from hwsim.synth.parts import PARTS, Part
from hwsim.synth.result import Area, Gates, Resources, Routing, Synthesis

__all__ = ["PARTS", "Area", "Gates", "Part", "Resources", "Routing", "Synthesis", "synthesise"]
