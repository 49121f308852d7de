"""Probabilistic sequence models as RTL and as transistors, cross-checked against float."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwsim import models as models
    from hwsim import netlist as netlist
    from hwsim import networks as networks
    from hwsim.budget import Budget as Budget
    from hwsim.bundle import export as export
    from hwsim.crosscheck import check as check
    from hwsim.design import Design as Design
    from hwsim.errors import HwsimError as HwsimError
    from hwsim.fixed import Format as Format
    from hwsim.io import load_data as load_data
    from hwsim.models import from_hmmlearn as from_hmmlearn
    from hwsim.simulate import simulator as simulator
    from hwsim.sources import design_for as design_for
    from hwsim.sources import load as load
    from hwsim.tuning import tune as tune

# Each name is imported when it is first used, so that the command line starts at once.
_HOMES = {
    "Budget": "budget",
    "Design": "design",
    "Format": "fixed",
    "HwsimError": "errors",
    "check": "crosscheck",
    "design_for": "sources",
    "export": "bundle",
    "from_hmmlearn": "models",
    "load": "sources",
    "load_data": "io",
    "simulator": "simulate",
    "tune": "tuning",
}
_PACKAGES = ("batchsim", "executor", "io", "models", "netlist", "networks", "speech", "spice", "synth")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"hwsim.{name}")
    if name in _HOMES:
        return getattr(import_module(f"hwsim.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hwsim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
