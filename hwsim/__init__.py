"""Probabilistic sequence models as RTL and as transistors, cross-checked against float.

A call's `source` is a `Design`, a `Netlist`, or models, which get their default network; `outputs`, `fold` and
`reloadable` replace the design's own choices. Its data is a `Dataset`, or arrays as in hmmlearn: `X` with the
sequences end to end, their `lengths`, an SRN's inputs `U`, and `labels`, one for each sequence.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwsim import models, netlist, networks
    from hwsim.budget import Budget
    from hwsim.bundle import export, export_weights
    from hwsim.crosscheck import CheckFailed, check
    from hwsim.design import Design, design_for
    from hwsim.errors import HwsimError, InputError, ToolError
    from hwsim.fixed import Format
    from hwsim.io import Dataset, load_data, load_training_data
    from hwsim.models import from_hmmlearn
    from hwsim.report.drawing import draw
    from hwsim.report.page import review
    from hwsim.report.traces import plot_check
    from hwsim.simulate import run, simulator
    from hwsim.sources import data_for, load, save, with_models
    from hwsim.spotting.listening import listen
    from hwsim.studies import montecarlo, sweep
    from hwsim.synth import synthesise
    from hwsim.training import train
    from hwsim.tuning import tune

# Each name is imported when it is first used, so that the command line starts at once.
_HOMES = {
    "budget": "Budget",
    "bundle": "export export_weights",
    "crosscheck": "CheckFailed check",
    "design": "Design design_for",
    "errors": "HwsimError InputError ToolError",
    "fixed": "Format",
    "io": "Dataset load_data load_training_data",
    "models": "from_hmmlearn",
    "report.drawing": "draw",
    "report.page": "review",
    "report.traces": "plot_check",
    "simulate": "run simulator",
    "sources": "data_for load save with_models",
    "spotting.listening": "listen",
    "studies": "montecarlo sweep",
    "synth": "synthesise",
    "training": "train",
    "tuning": "tune",
}
_NAMES = {name: home for home, names in _HOMES.items() for name in names.split()}
_PACKAGES = (
    "batchsim",
    "executor",
    "io",
    "models",
    "netlist",
    "networks",
    "progress",
    "speech",
    "spice",
    "synth",
)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"hwsim.{name}")
    if name in _NAMES:
        return getattr(import_module(f"hwsim.{_NAMES[name]}"), name)
    raise AttributeError(f"module 'hwsim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_NAMES, *_PACKAGES])
