"""A design: a netlist, and the choices that make it digital hardware."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hwsim.budget import FIXED_POINT, Budget, Terms
from hwsim.errors import InputError
from hwsim.fixed.datapath import Datapath, quantise
from hwsim.fixed.defaults import default_formats
from hwsim.fixed.formats import Format
from hwsim.fixed.lower import lower
from hwsim.models import ModelSet
from hwsim.models.neural import NeuralNet
from hwsim.netlist import Kind, Netlist


@dataclass(frozen=True)
class Origin:
    """How a netlist was built. The models also say how users' files become its input."""

    models: ModelSet | NeuralNet
    network: str
    options: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Design:
    """Whatever is not chosen has a default that is derived from the netlist.

    `formats` pins the format of any signal or parameter, by name. `fold` is False for a frame per
    clock, True for the least hardware, or about how many clock cycles each unit may take. `longest` is
    the longest sequence, in steps, for which running totals are sized. `max_drop` is the
    points of accuracy that a design tuned for accuracy was allowed to lose.
    """

    net: Netlist
    formats: Mapping[str, Format] = field(default_factory=dict)
    outputs: Sequence[str] | None = None
    fold: bool | int = False
    reloadable: bool = False
    longest: int = 2**20
    budget: Budget = FIXED_POINT
    origin: Origin | None = None
    max_drop: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.outputs, str):
            object.__setattr__(self, "outputs", (self.outputs,))
        if isinstance(self.fold, np.generic):
            object.__setattr__(self, "fold", self.fold.item())
        if not isinstance(self.fold, int) or self.fold < 0:
            raise InputError(f"fold must be True, False or a number of clock cycles, not {self.fold!r}")
        if not 1 <= self.longest <= 2**40:
            raise InputError(f"the longest sequence must have 1 to 2⁴⁰ steps, not {self.longest}")
        if self.max_drop is not None and not 0 <= self.max_drop <= 100:
            raise InputError(f"the drop in accuracy must be from 0 to 100 points, not {self.max_drop}")

    @cached_property
    def datapath(self) -> Datapath:
        """The whole netlist in fixed point. Asking for fewer outputs prunes it, and changes no number."""
        lowered = lower(self.net, self.formats)
        names = {*lowered.net.signals, *lowered.net.parameters}
        for name in self.formats:
            if name not in names:
                raise InputError(
                    f"no signal or parameter is named {name!r}; there are {', '.join(sorted(names))}"
                )
        complete = names <= set(self.formats)
        formats = {} if complete else default_formats(self.net, self.budget, self.longest, self.reloadable)
        for name, pinned in self.formats.items():
            signal = lowered.net.signals.get(name)
            if signal and signal.kind is Kind.INDEX and pinned != Format.index(signal.levels):
                raise InputError(
                    f"{name!r} is an index, so its format follows from its {signal.levels} levels"
                )
            if signal and signal.kind is not Kind.INDEX and pinned.levels:
                raise InputError(f"{name!r} is not an index, so its format has no levels")
            if signal and signal.kind is Kind.PROB and pinned.signed:
                raise InputError(f"{name!r} is a probability, so its format must be unsigned")
            if signal and pinned.infinite and not signal.kind.is_log:
                raise InputError(f"{name!r} is a {signal.kind.value}, so its format has no code for −∞")
            formats[name] = pinned
        return quantise(lowered, formats, self.reloadable)

    @property
    def architecture(self) -> str:
        return architecture(self.fold)

    @property
    def exported(self) -> tuple[str, ...]:
        """The outputs that exported hardware carries: those asked for, by default the decision."""
        decision = self.net.decision
        if self.outputs is not None or decision is None:
            return tuple(self.outputs or self.net.output_names)
        path = (self.net.traceback.output,) if self.net.traceback else ()
        return (decision.output, *(decision.exported if self.max_drop is None else ()), *path)

    @property
    def terms(self) -> Terms:
        """What a cross-check holds its digital hardware to."""
        return Terms(self.budget, self.max_drop, self.exported)


def architecture(fold: bool | int) -> str:
    """A choice of `fold`, in words."""
    return "a frame per clock" if not fold else "folded" if fold is True else f"folded by {fold}"


def as_design(source: Netlist | Design, **choices: object) -> Design:
    """A design from a netlist or another design, with any choices that are not None."""
    given = {name: value for name, value in choices.items() if value is not None}
    if not isinstance(source, Netlist | Design):
        raise InputError(f"expected a netlist or a design, not {type(source).__name__}; see hwsim.networks")
    design = source if isinstance(source, Design) else Design(source)
    return replace(design, **given) if given else design  # type: ignore[arg-type]
