"""A SIMD simulator for any single-clock Amaranth design: one stream in each lane, on all cores."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwsim.batchsim.batch import BatchSimulator
    from hwsim.batchsim.handshake import Feed, Tap
    from hwsim.batchsim.interpreted import AmaranthSimulator
    from hwsim.batchsim.kernel import State
    from hwsim.batchsim.native import available_isas
    from hwsim.batchsim.stream import StreamSimulator

__all__ = ["AmaranthSimulator", "BatchSimulator", "Feed", "State", "StreamSimulator", "Tap", "available_isas"]

# The float reference shares the compiler's back end, and should not wait for Amaranth to be imported.
_HOMES = {
    "AmaranthSimulator": "interpreted",
    "BatchSimulator": "batch",
    "Feed": "handshake",
    "State": "kernel",
    "StreamSimulator": "stream",
    "Tap": "handshake",
    "available_isas": "native",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
