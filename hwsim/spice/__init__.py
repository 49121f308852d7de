"""The analog back ends: a netlist as MOS transistors and capacitors."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwsim.spice.behavioral import Behavioral as Behavioral
    from hwsim.spice.transistors import Transistors as Transistors


def __getattr__(name: str) -> Any:
    """Each back end is imported when it is first used, as `Behavioral` brings in the compiler."""
    if name in ("Behavioral", "Transistors"):
        return getattr(import_module(f"hwsim.spice.{name.lower()}"), name)
    raise AttributeError(f"module 'hwsim.spice' has no attribute {name!r}")
