"""The cross-check: each back end against float, and the RTL against the integer model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from hwsim.backends import BACKENDS, Options
from hwsim.budget import ANALOG, Budget, Terms
from hwsim.crosscheck.decisions import unknown_labels
from hwsim.crosscheck.judging import judge
from hwsim.crosscheck.result import CheckFailed, Result
from hwsim.crosscheck.verdicts import Divergence, Verdicts
from hwsim.design import Source, as_design
from hwsim.errors import InputError
from hwsim.netlist import bind
from hwsim.netlist.batch import Data, Labels, rows_per_sequence
from hwsim.rtl.architecture import Fold

__all__ = ["CheckFailed", "Divergence", "Result", "Verdicts", "check"]


def check(
    source: Source,
    X: Data,
    lengths: ArrayLike | None = None,
    backends: Sequence[str] = ("rtl",),
    *,
    U: ArrayLike | None = None,
    labels: Labels = None,
    outputs: Sequence[str] | None = None,
    fold: Fold | None = None,
    reloadable: bool | None = None,
    engine: str = "batchsim",
    analog_budget: Budget = ANALOG,
    faults: Sequence[str] = (),
    **analog: Any,
) -> Result:
    """Run hardware back ends beside float, and give the three verdicts for each.

    Args:
        source, outputs, fold, reloadable: The design. Digital back ends are held to its terms.
        X, lengths, U, labels: The data. Labels add both sides' accuracy.
        backends, engine, analog: As for `simulator`.
        analog_budget: What analog back ends are held to.
        faults: Units to plant a fault in: a flipped weight bit, or a wrongly sized transistor.

    Returns:
        The verdicts, with `passed` and `first_divergence`. A failure is a result, not an error.

    Raises:
        InputError: The data does not suit the design, or an option is wrong.
        ToolError: ngspice is missing, or its run cannot be trusted.
    """
    backends = list(dict.fromkeys([backends] if isinstance(backends, str) else backends))
    options = Options.of(backends, engine, faults, analog)
    if not backends or "float" in backends:
        raise InputError(
            "a check needs hardware back ends, such as rtl or spice; float is what they are checked against"
        )
    design = as_design(source, outputs=outputs, fold=fold, reloadable=reloadable)
    net = design.pruned_net()
    batch, found = bind(net, X, lengths, U, labels), {}
    for name, backend in {name: BACKENDS[name].make(design, None, options) for name in backends}.items():
        terms = design.terms if BACKENDS[name].family == "digital" else Terms(analog_budget)
        found[name] = judge(name, net, batch, terms, backend.observe(batch))
    frames = int(rows_per_sequence(batch.lengths, net.period).sum())
    return Result(net.name, len(batch.lengths), frames, found, unknown_labels(net, batch.labels), net)
