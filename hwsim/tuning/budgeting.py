"""The error budget that a design tuned for accuracy carries."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hwsim.budget import Budget
from hwsim.crosscheck.closeness import needed, within_budget
from hwsim.crosscheck.decisions import decisions
from hwsim.design import Design
from hwsim.fixed import IntegerModel
from hwsim.netlist import Batch, Kind, prune
from hwsim.netlist.batch import frame_numbers
from hwsim.reference import Reference

HEADROOM = 2.0  # of a tuned design's budget, over the errors seen in the search


def tuned_budget(design: Design, batch: Batch) -> Budget:
    """The errors that a design makes on the search's data, with headroom, and no less than its own budget."""
    base, net = design.budget, prune(design.net, design.outputs)
    signals, only_float = needed(net)
    reference = Reference(net).trace(batch, sorted(signals | only_float)).values
    sides = (
        net,
        reference,
        IntegerModel(design.datapath.pruned(design.outputs)).trace(batch, sorted(signals)).values,
        batch,
    )
    shares: dict[str, float] = {}
    # With drift allowed without limit, what is left of a running total's error is that between its elements.
    for output in within_budget(*sides, replace(base, nats_per_frame=1e30)).outputs:
        shares[output.kind] = max(shares.get(output.kind, 0.0), float(output.deviation.share.max()))
    logs = max(shares.get(kind, 0.0) for kind in (Kind.LOG.value, Kind.TOTAL.value, "path"))
    decided = decisions(*sides, base)
    changes = decided.changes
    picker = net.picker(net.decision.output) if net.decision else None
    gap = max((change.gap for change in changes if np.isfinite(change.gap)), default=0.0) / 2

    def allowed(own: float, share: float, *kinds: Kind) -> float:
        needed = max(own * min(share, 1e6), gap if picker and picker.x.kind in kinds else 0.0)
        return max(own, float(f"{HEADROOM * needed:.2g}"))

    budget = Budget(
        allowed(base.probability, shares.get(Kind.PROB.value, 0.0), Kind.PROB),
        allowed(base.nats, logs, Kind.LOG, Kind.TOTAL),
        0.0,
        allowed(base.real, shares.get(Kind.REAL.value, 0.0)),
        # Models are surer of the data that they were trained on, so new data has more near ties.
        min(
            1.0,
            max(base.excused, float(f"{2 * HEADROOM * len(changes) / max(1, decided.count):.2g}")),
        ),
    )
    drift = 0.0
    for output in within_budget(*sides, budget).outputs:
        if output.kind == Kind.TOTAL.value:
            beyond = output.deviation.error - budget.nats / HEADROOM
            drift = max(drift, float((beyond / (frame_numbers(output.lengths) + 1)).clip(0, 1e6).max()))
    return replace(budget, nats_per_frame=max(base.nats_per_frame, float(f"{HEADROOM * drift:.2g}")))
