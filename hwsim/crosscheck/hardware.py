"""Running a back end for a cross-check, in pieces small enough that every signal can be watched."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hwsim import progress
from hwsim.crosscheck.closeness import Values
from hwsim.crosscheck.result import Divergence, Exactness
from hwsim.fixed import Datapath, IntegerModel, Saturations
from hwsim.fixed.faults import with_flipped_bits
from hwsim.netlist import Batch, Netlist
from hwsim.netlist.batch import rows_per_sequence
from hwsim.simulate import analog_backend

if TYPE_CHECKING:
    from hwsim.rtl.model import RtlModel


@dataclass(frozen=True)
class Observed:
    """`values` has the signals that the verdicts read; `inside(i)` gives every signal of sequence i."""

    values: Values
    inside: Callable[[int], Values]
    exact: Exactness | None = None
    inexact_at: Divergence | None = None
    rtl: RtlModel | None = None
    saturations: Mapping[str, Saturations] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)


def observe_fixed(path: Datapath, batch: Batch, signals: Collection[str], faults: Sequence[str]) -> Observed:
    model = IntegerModel(with_flipped_bits(path, faults))
    codes = model.codes(batch, sorted(signals))
    values = codes.trace(path, batch).values
    return Observed(
        values, lambda i: model.trace(batch.sequence(i), path.signals).values, saturations=codes.saturations
    )


def observe_rtl(
    path: Datapath,
    batch: Batch,
    signals: Collection[str],
    faults: Sequence[str],
    fold: bool | int,
    engine: str,
) -> Observed:
    from hwsim.crosscheck.exact import exactness
    from hwsim.rtl.model import RtlModel

    model, rtl = IntegerModel(path), RtlModel(with_flipped_bits(path, faults), fold, path.signals, engine)
    pieces, verdicts, counts, done = [], [], [], 0
    with progress.task("Simulating the RTL and the integer model", len(batch.lengths)) as advance:
        for piece in path.pieces(batch):
            codes, run = model.codes(piece, path.signals), rtl.run(piece)
            verdicts.append(exactness(path, rtl, codes, run, piece.lengths, done))
            pieces.append({name: path.decode(name, run.inside.values[name]) for name in signals})
            counts.append(codes.saturations)
            done += len(piece.lengths)
            advance(len(piece.lengths))
            del codes, run
    timing = rtl.top.timing
    return Observed(
        _joined(pieces, signals),
        lambda i: rtl.run(batch.sequence(i)).inside.trace(path, batch.sequence(i)).values,
        Exactness(sum(v.compared for v, _ in verdicts), sum(v.different for v, _ in verdicts)),
        next((where for _, where in verdicts if where), None),
        rtl,
        {unit: sum((count[unit] for count in counts), Saturations()) for unit in counts[0]},
        {"clocks per frame": int(rtl.accepted(path.net.period + 1)[-1]), "latency in clocks": timing.latency},
    )


def observe_analog(
    backend: str, net: Netlist, batch: Batch, faults: Sequence[str], options: Mapping[str, Any]
) -> Observed:
    trace = analog_backend(backend, net, faults=tuple(faults), **options).trace(batch, list(net.signals))

    def inside(i: int) -> Values:
        ends = {
            name: np.cumsum(rows_per_sequence(batch.lengths, net.signals[name].period))
            for name in trace.values
        }
        return {name: np.split(x, ends[name])[i] for name, x in trace.values.items()}

    return Observed(trace.values, inside, facts=trace.facts)


def _joined(pieces: Sequence[Values], signals: Iterable[str]) -> Values:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in signals}
