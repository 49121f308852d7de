"""A design: a netlist, the choices that make it hardware, and the passes that do so."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hwsim import networks
from hwsim.budget import FIXED_POINT, Budget, Terms
from hwsim.cache import remembered
from hwsim.errors import InputError
from hwsim.fixed.datapath import Datapath, quantise
from hwsim.fixed.defaults import default_formats
from hwsim.fixed.formats import Format
from hwsim.fixed.lower import lower
from hwsim.models import HMM, SRN, ModelSet, as_model_set
from hwsim.models.spotter import Net, Spotter
from hwsim.netlist import Filter, Kind, Netlist, Signal, prune
from hwsim.options import refuse_unknown, refusing_unknown
from hwsim.rtl.architecture import Architecture, Fold
from hwsim.rtl.limits import check_size

if TYPE_CHECKING:
    from hwsim.rtl.top import Top


@dataclass(frozen=True)
class Origin:
    """How a netlist was built. The models also say how users' files become its input."""

    models: ModelSet | Net
    network: str
    options: Mapping[str, Any]


@refusing_unknown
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
    fold: Fold = False
    reloadable: bool = False
    longest: int = 2**20
    budget: Budget = FIXED_POINT
    origin: Origin | None = None
    max_drop: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.outputs, str):
            object.__setattr__(self, "outputs", (self.outputs,))
        Architecture.of(self.fold)
        if not 1 <= self.longest <= 2**40:
            raise InputError(f"the longest sequence must have 1 to 2⁴⁰ steps, not {self.longest}")
        if self.max_drop is not None and not 0 <= self.max_drop <= 100:
            raise InputError(f"the drop in accuracy must be from 0 to 100 points, not {self.max_drop}")

    @property
    def architecture(self) -> Architecture:
        return Architecture.of(self.fold)

    @property
    def frozen(self) -> bool:
        """Whether every signal's format is pinned, as in a tuned or a stored design."""
        return lower(self.net).net.signals.keys() <= self.formats.keys()

    @property
    def exported(self) -> tuple[str, ...]:
        """The outputs that exported hardware carries: those asked for, by default the decision."""
        decision = self.net.decision
        if self.outputs is not None or decision is None:
            return tuple(self.outputs or self.net.output_names)
        if decision.when:
            return (decision.output, *decision.exported, decision.when)
        path = (self.net.traceback.output,) if self.net.traceback else ()
        return (decision.output, *(decision.exported if self.max_drop is None else ()), *path)

    @property
    def beat_rate(self) -> float | None:
        """The rows of input that make a second, if a Filter or the models' front end says so."""
        rates = [unit.rate * unit.x.period for unit in self.net.units if isinstance(unit, Filter)]
        frontend = self.origin and self.origin.models.frontend
        return max(rates) if rates else frontend.beat_rate if frontend else None

    @property
    def frame_rate(self) -> float:
        """The rows of output each second: the front end's, or else 100."""
        return self.beat_rate / self.pruned_net(self.exported).period if self.beat_rate else 100

    @property
    def terms(self) -> Terms:
        """What a cross-check holds its digital hardware to."""
        return Terms(self.budget, self.max_drop, self.exported)

    def pruned_net(self, outputs: Sequence[str] | None = None) -> Netlist:
        """The netlist with only these outputs; by default the design's own."""
        return prune(self.net, self.outputs if outputs is None else outputs)

    # The passes from a netlist to digital hardware, in order.

    @cached_property
    def datapath(self) -> Datapath:
        """Lower the whole netlist to simple units, choose the formats that are not pinned, and quantise."""
        lowered = lower(self.net, self.formats)
        names = {*lowered.net.signals, *lowered.net.parameters}
        for name, pinned in self.formats.items():
            if name not in names:
                raise InputError(
                    f"no signal or parameter is named {name!r}; there are {', '.join(sorted(names))}"
                )
            if name in lowered.net.signals:
                _check_pin(lowered.net.signals[name], pinned)
        complete = names <= set(self.formats)
        wanted = self.net, self.budget, self.longest, self.reloadable
        chosen = {} if complete else remembered("formats", wanted, lambda: default_formats(*wanted))
        return quantise(lowered, {**chosen, **self.formats}, self.reloadable)

    def pruned_datapath(self, outputs: Sequence[str] | None = None) -> Datapath:
        """Drop what these outputs do not need, which changes no number."""
        return self.datapath.pruned(self.outputs if outputs is None else outputs)

    def rtl_datapath(self, outputs: Sequence[str] | None = None) -> Datapath:
        """Refuse what is too large for the architecture, before the slow choice of formats."""
        check_size(lower(self.pruned_net(outputs)).net, self.architecture)
        return self.pruned_datapath(outputs)

    def top(self) -> Top:
        """Describe the exported outputs' datapath as an Amaranth component."""
        from hwsim.rtl.top import Top

        return Top(self.rtl_datapath(self.exported), self.architecture)


Source = Design | Netlist | ModelSet | Net | HMM | SRN


def _check_pin(signal: Signal, pinned: Format) -> None:
    name, kind = signal.name, signal.kind
    if kind is Kind.INDEX and pinned != Format.index(signal.levels):
        raise InputError(f"{name!r} is an index, so its format follows from its {signal.levels} levels")
    if kind is not Kind.INDEX and pinned.levels:
        raise InputError(f"{name!r} is not an index, so its format has no levels")
    if kind is Kind.PROB and pinned.signed:
        raise InputError(f"{name!r} is a probability, so its format must be unsigned")
    if pinned.infinite and not kind.is_log:
        raise InputError(f"{name!r} is a {kind.value}, so its format has no code for −∞")


def as_design(source: Source, **choices: Any) -> Design:
    """A design with any choices that are not None. Models get their default network."""
    if not isinstance(source, Source):
        raise InputError(
            f"expected models, a netlist or a design, not {type(source).__name__}; see hwsim.load"
        )
    design = Design(source) if isinstance(source, Netlist) else design_for(source)
    given = {name: value for name, value in choices.items() if value is not None}
    changed = replace(design, **given) if given else design
    if "datapath" in vars(design) and given.keys() <= {"outputs", "fold"}:  # neither changes a format
        vars(changed)["datapath"] = design.datapath
    return changed


def design_for(
    source: ModelSet | Net | HMM | SRN | Design, network: str | None = None, **options: Any
) -> Design:
    """A default design for one of the built-in networks. It remembers its models, so it can read recordings.

    `network` and `options` are those of `hwsim.networks.build`. A design is returned as it is, and it is
    an `InputError` if it was built otherwise.
    """
    if not isinstance(source, Design):
        models = source if isinstance(source, Net) else as_model_set(source)
        origin = Origin(models, network or networks.default_network(models), options)
        fold = isinstance(models, Spotter)  # a sample a clock would take a multiplier for each weight
        return Design(networks.build(models, origin.network, **options), fold=fold, origin=origin)
    built: dict[str, Any] = {"network": source.net.name}
    if source.origin:
        _, *taken = inspect.signature(networks.NETWORKS[source.origin.network]).parameters.values()
        built = {option.name: option.default for option in taken}
        built |= {"network": source.origin.network, **source.origin.options}
    refuse_unknown(options, built, f"this design's network, {built['network']},")
    for name, value in {"network": network or built["network"], **options}.items():
        if not np.array_equal(built[name], value):
            raise InputError(f"a design carries its network, and this one was not built with {name} {value}")
    return source
