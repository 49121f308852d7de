"""What a design really costs: its exported Verilog through Yosys, and on request through nextpnr."""

from hwsim.synth.asic.result import Area, Energy, Gates, Layout, Speed
from hwsim.synth.flow import synthesise
from hwsim.synth.parts import PARTS, Part
from hwsim.synth.result import Resources, Routing, Synthesis

__all__ = [
    "PARTS",
    "Area",
    "Energy",
    "Gates",
    "Layout",
    "Part",
    "Resources",
    "Routing",
    "Speed",
    "Synthesis",
    "synthesise",
]
