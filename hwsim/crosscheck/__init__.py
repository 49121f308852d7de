"""The cross-check: each back end against float, and the RTL against the integer model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from hwsim.budget import ANALOG, Budget
from hwsim.crosscheck import hardware
from hwsim.crosscheck.blame import culprit
from hwsim.crosscheck.closeness import Values, compared, needed, within_budget
from hwsim.crosscheck.decisions import Truth, decisions, truth
from hwsim.crosscheck.result import Decisions, Divergence, Result, Verdicts, WithinBudget
from hwsim.errors import InputError, ToolError
from hwsim.fixed import Design, as_design
from hwsim.netlist import Batch, Netlist, bind, prune
from hwsim.netlist.batch import locate, rows_per_sequence
from hwsim.reference import Reference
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
    batch = bind(prune(design.net, design.outputs), X, lengths, U)
    return check_batch(design, batch, backends, labels, engine, analog_budget, faults, **analog)


def check_batch(
    design: Design,
    batch: Batch,
    backends: Sequence[str],
    labels: Sequence[object] | None = None,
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
    right = truth(net, batch, labels)
    signals, only_float = needed(net)
    reference = Reference(net).trace(batch, sorted(signals | only_float)).values

    found = {}
    for backend in backends:
        if backend == "rtl":
            seen = hardware.observe_rtl(
                design.datapath.pruned(design.outputs), batch, signals, faults, design.fold, engine
            )
        elif backend == "fixed":
            seen = hardware.observe_fixed(design.datapath.pruned(design.outputs), batch, signals, faults)
        else:
            seen = hardware.observe_analog(backend, net, batch, faults, analog)
        for name in signals:
            if name not in seen.values or seen.values[name].shape != reference[name].shape:
                raise ToolError(
                    f"the back end {backend} did not give every frame of {name!r}, so it cannot be scored"
                )
        budget = design.budget if backend in DIGITAL else analog_budget
        found[backend] = _judge(backend, net, batch, reference, seen, budget, right)
    return Result(
        net.name, len(batch.lengths), int(rows_per_sequence(batch.lengths, net.period).sum()), found, net
    )


def _judge(
    backend: str,
    net: Netlist,
    batch: Batch,
    reference: Values,
    seen: hardware.Observed,
    budget: Budget,
    right: Truth | None,
) -> Verdicts:
    close = within_budget(net, reference, seen.values, batch.lengths, budget)
    decided = decisions(net, reference, seen.values, batch.lengths, budget, right)
    where = seen.inexact_at
    if where is None and (failure := _first_failure(close, decided)):
        sequence, frame, verdict, output, detail = failure
        path = {net.traceback.output: net.outputs[net.traceback.pointers]} if net.traceback else {}
        wire = {**net.outputs, **compared(net), **path}[output]
        steps = min((frame + 1) * wire.period, batch.lengths[sequence])
        unit = culprit(net, seen.inside(sequence), batch.sequence(sequence), budget, wire.sources, steps)
        cycle = int(seen.rtl.cycles(unit, steps)[-1].max()) if seen.rtl and unit in seen.rtl.signals else None
        where = Divergence(backend, verdict, unit, output, sequence, frame, cycle, detail)
    saturations = {
        unit: count for unit, count in seen.saturations.items() if count.overflows or count.floored
    }
    return Verdicts(backend, seen.exact, close, decided, where, saturations, seen.facts)


def _first_failure(close: WithinBudget, decided: Decisions) -> tuple[int, int, str, str, str] | None:
    """The sequence, frame, verdict, output and description of the earliest failure of verdicts 2 and 3."""
    failures = []
    for output in close.outputs:
        if output.rows_over:
            row = int(output.deviation.over.argmax())
            error, allowed = output.deviation.error[row], output.deviation.allowed[row]
            detail = f"{output.output} is {error:.3g} from float, over the budget of {allowed:.3g}"
            failures.append((*locate(output.lengths, row), "budget", output.output, detail))
    for number, change in enumerate(decided.changes):
        if not change.near_tie or number >= decided.excusable:
            why = "one change more than may be excused" if change.near_tie else "not a near tie"
            detail = f"{change.output} is {change.found}, and {change.expected} in float"
            detail += f"; a gap of {change.gap:.3g} is {why}"
            failures.append((change.sequence, change.frame, "decisions", change.output, detail))
            break
    return min(failures, default=None)
