"""The cross-check: each back end against float, and the RTL against the integer model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from hwsim.budget import ANALOG, Budget, Terms
from hwsim.crosscheck import hardware
from hwsim.crosscheck.decisions import unknown_labels
from hwsim.crosscheck.judging import judge
from hwsim.crosscheck.result import Result
from hwsim.crosscheck.verdicts import Divergence, Verdicts
from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.netlist import Batch, Netlist, bind, prune
from hwsim.netlist.batch import rows_per_sequence
from hwsim.rtl.limits import check_design_size
from hwsim.simulate import DIGITAL, check_backends

__all__ = ["Divergence", "Result", "Verdicts", "check", "check_batch"]


def check(
    source: Netlist | Design,
    X: ArrayLike | Mapping[str, ArrayLike],
    lengths: ArrayLike | None = None,
    backends: Sequence[str] = ("rtl",),
    *,
    U: ArrayLike | None = None,
    labels: Sequence[object] | None = None,
    outputs: Sequence[str] | None = None,
    fold: bool | int | None = None,
    reloadable: bool | None = None,
    engine: str = "batchsim",
    analog_budget: Budget = ANALOG,
    faults: Sequence[str] = (),
    **analog: Any,
) -> Result:
    """Run hardware back ends beside float, and give the three verdicts for each.

    `labels`, one per sequence, add both sides' accuracy. Digital back ends are held to the design's
    budget. `faults` names units to plant a fault in: a flipped weight bit, or a wrongly sized transistor.
    """
    design = as_design(source, outputs=outputs, fold=fold, reloadable=reloadable)
    batch = bind(prune(design.net, design.outputs), X, lengths, U, labels)
    return check_batch(design, batch, backends, engine, analog_budget, faults, **analog)


def check_batch(
    design: Design,
    batch: Batch,
    backends: Sequence[str],
    engine: str = "batchsim",
    analog_budget: Budget = ANALOG,
    faults: Sequence[str] = (),
    **analog: Any,
) -> Result:
    """`check`, on data that is already bound to the design's inputs."""
    backends = list(dict.fromkeys([backends] if isinstance(backends, str) else backends))
    check_backends(backends, analog)
    if not backends or "float" in backends:
        raise InputError(
            "a check needs hardware back ends, such as rtl or spice; float is what they are checked against"
        )
    net = prune(design.net, design.outputs)
    if "rtl" in backends:
        check_design_size(design, design.outputs)
    found = {}
    for backend in backends:
        if backend == "rtl":
            pieces = hardware.observe_rtl(
                design.datapath.pruned(design.outputs), batch, faults, design.fold, engine
            )
        elif backend == "fixed":
            pieces = hardware.observe_fixed(design.datapath.pruned(design.outputs), batch, faults)
        else:
            pieces = hardware.observe_analog(backend, net, batch, faults, analog)
        found[backend] = judge(
            backend, net, batch, design.terms if backend in DIGITAL else Terms(analog_budget), pieces
        )
    return Result(
        net.name,
        len(batch.lengths),
        int(rows_per_sequence(batch.lengths, net.period).sum()),
        found,
        unknown_labels(net, batch.labels),
        net,
    )
