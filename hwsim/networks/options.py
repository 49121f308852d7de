"""The options that several networks share."""

from __future__ import annotations

from collections.abc import Iterable

from hwsim.errors import InputError
from hwsim.models import SRN, Model, ModelSet
from hwsim.netlist import Netlist, prune
from hwsim.netlist.threshold import expand_max, lateral_inhibition
from hwsim.networks.chain import Chain, chain_of
from hwsim.options import one_of

Models = Model | Iterable[Model]


def chains_of(models: ModelSet, transition: str) -> list[Chain]:
    one_of("transition", transition, "auto", "dense", "factored")
    if transition == "factored" and not any(isinstance(model, SRN) for model in models):
        raise InputError("transition 'factored' needs an SRN; an HMM has only its one matrix")
    return [chain_of(model, transition) for model in models]


def finish(net: Netlist, picker: str, depth: int | None) -> Netlist:
    """Drop what no output needs, and build the maxima as `picker` says."""
    one_of("picker", picker, "compare", "threshold", "inhibition")
    if depth is not None and picker != "inhibition":
        raise InputError(f"depth applies only to picker 'inhibition', not to {picker!r}")
    if picker == "inhibition":
        net = lateral_inhibition(net, depth)
    return expand_max(net) if picker == "threshold" else prune(net)
