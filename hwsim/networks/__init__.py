"""From models to netlists: Kehagias's predictor and classifier, and Lippmann's Viterbi and neural nets."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from hwsim.errors import InputError
from hwsim.models import as_model_set
from hwsim.models.spotter import Net, Spotter
from hwsim.netlist import Netlist
from hwsim.networks.chain import left_to_right
from hwsim.networks.classifier import classifier
from hwsim.networks.neural import neural
from hwsim.networks.options import Models
from hwsim.networks.predictor import predictor
from hwsim.networks.spotter import spotter
from hwsim.networks.viterbi import viterbi
from hwsim.options import one_of

__all__ = ["NETWORKS", "build", "classifier", "default_network", "neural", "predictor", "spotter", "viterbi"]

NETWORKS: dict[str, Callable[..., Netlist]] = {
    "predictor": predictor,
    "classifier": classifier,
    "viterbi": viterbi,
    "neural": neural,
    "spotter": spotter,
}


def default_network(models: Models | Net) -> str:
    """`predictor` for one model, `viterbi` for several left-to-right ones, and otherwise `classifier`."""
    if isinstance(models, Net):
        return "spotter" if isinstance(models, Spotter) else "neural"
    models = as_model_set(models)
    if len(models) == 1:
        return "predictor"
    return "viterbi" if all(map(left_to_right, models)) else "classifier"


def build(models: Models | Net, network: str | None = None, **options: Any) -> Netlist:
    """The named network, or the default one for these models."""
    models = models if isinstance(models, Net) else as_model_set(models)
    network = default_network(models) if network is None else network
    one_of("network", network, *NETWORKS)
    if isinstance(models, Net) and network != default_network(models):
        needed = "another model" if network in ("neural", "spotter") else "Markov models"
        raise InputError(f"the network {network} needs {needed}, and this is a neural net; leave it out")
    known = {name: list(inspect.signature(builder).parameters)[1:] for name, builder in NETWORKS.items()}
    for option in options:
        if option not in known[network]:
            takers = " and ".join(name for name in NETWORKS if option in known[name])
            hint = f"it is for {takers}" if takers else f"its options are {', '.join(known[network])}"
            raise InputError(f"the option {option!r} does not apply to the network {network}; {hint}")
    return NETWORKS[network](models, **options)
