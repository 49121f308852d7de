"""What every cell is: ports, named devices between them, and a model of what they do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import ClassVar

from hwsim.spice.cells.behavior import Operation, Own
from hwsim.spice.cells.parts import Line, Parts


@dataclass(frozen=True)
class Cell(ABC):
    """A small circuit that drives `out`. Every string among its fields is a node, and so a port.

    Its inner nodes are named `out`, an underscore and a role. Any other node that it touches is global.
    """

    out: str
    # The device that a planted fault sizes wrongly, and by what factor.
    weak_spot: ClassVar[tuple[str, float] | None] = None

    @property
    def ports(self) -> dict[str, str]:
        """The node of each role. Two roles may share a node."""
        return dict(port for field in fields(self) for port in _ports(field.name, getattr(self, field.name)))

    @abstractmethod
    def build(self, parts: Parts) -> None:
        """Add its devices, each under a name of its own."""

    @abstractmethod
    def behave(self, own: Own) -> list[Operation]:
        """Its settled voltages, on chips whose devices have these errors."""


def _ports(role: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield role, value
    elif isinstance(value, Line):
        yield from ((role, value.on), (f"{role}_bar", value.off))
    elif hasattr(value, "_fields"):
        for name in value._fields:
            yield from _ports(role if name == "node" else f"{role}_{name}", getattr(value, name))
    elif isinstance(value, tuple):
        for i, item in enumerate(value):
            yield from _ports(f"{role.removesuffix('s')}{i}", item)
