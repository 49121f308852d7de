"""The analog back ends: a netlist as MOS transistors and capacitors."""

from hwsim.spice.transistors import Transistors

__all__ = ["Transistors"]
