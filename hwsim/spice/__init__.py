"""The analog back ends: a netlist as MOS transistors and capacitors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hwsim.spice.transistors import Transistors

if TYPE_CHECKING:
    from hwsim.spice.behavioral import Behavioral

__all__ = ["Behavioral", "Transistors"]


def __getattr__(name: str) -> Any:
    if name == "Behavioral":  # it brings in the compiler
        from hwsim.spice.behavioral import Behavioral

        return Behavioral
    raise AttributeError(f"module 'hwsim.spice' has no attribute {name!r}")
