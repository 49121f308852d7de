"""Lippmann's Viterbi net (his section 7.2 and figure 7), for any structure of transitions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hwsim.errors import InputError
from hwsim.models import as_model_set
from hwsim.netlist import Builder, Decision, Kind, Max, Netlist, Traceback, Wire
from hwsim.netlist.wire import Floats
from hwsim.networks.chain import Chain, with_offsets
from hwsim.networks.emission import observe
from hwsim.networks.options import Models, chains_of, finish
from hwsim.networks.steps import side_by_side
from hwsim.networks.trellis import Semiring, Trellis, log, running_total
from hwsim.options import refusing_unknown
from hwsim.speech.frontend import with_front_end

MARGIN_CAP_NATS = 20.0


@refusing_unknown
def viterbi(
    models: Models,
    *,
    force_end: bool = False,
    path: bool = False,
    transition: str = "auto",
    offsets: bool = True,
    quantiser: bool = True,
    picker: str = "compare",
    depth: int | None = None,
    like: Netlist | None = None,
) -> Netlist:
    """A word recogniser: each model's best path.

    Outputs: `score`, that path's log probability per model; `winner`; `margin`, the winner's lead in
    nats, up to 20. A path ends in any state that `endprob` allows or, with `force_end`, in the last.
    With `path`, the host traces the winner's states through the outputs `pointers` and `last`.
    The model set's priors count toward the winner and its margin, and not toward `score`.
    """
    models = as_model_set(models)
    if path and transition == "factored":
        raise InputError("path needs one back-pointer per state, so the transition cannot be 'factored'")
    chains = chains_of(models, "dense" if path and transition == "auto" else transition)
    for chain in chains:
        if chain.driven:
            raise InputError(f"viterbi cannot take {chain.model.name!r}: inputs drive its transitions")
    chains = [_ending_last(chain) if force_end else chain for chain in chains]
    chains = [with_offsets(chain) if offsets else chain for chain in chains]

    b = Builder("viterbi")
    semiring = Semiring(b, Kind.LOG, best_path=True)
    seen = observe(semiring, models, chains, quantiser, like)  # figure 7's lower subnets
    trellis = Trellis(semiring, chains, seen.given)
    state, scale = trellis.update("state", seen.emission, one_scale=True, free=True)  # its nodes
    trellis.advance(state)  # its upper subnets and its delays
    best = trellis.ending("best", state)
    ranked = _with_priors(b, "ranked", best, models.priors)
    top, winner = b.max("pick", ranked)
    outputs = {
        "score": running_total(b, "score", scale, seen.common, best),
        "winner": winner[0],
        "margin": _margin(b, ranked, top, winner)[0],
    }
    traceback = _pointers(b, trellis, models.priors, outputs) if path else None
    decision = Decision("winner", models.names, at_end=True, exported=("margin",))
    return with_front_end(finish(b.build(outputs, decision, traceback), picker, depth), models.frontend)


def _ending_last(chain: Chain) -> Chain:
    end = np.zeros(len(chain.start))
    end[-1] = 1.0 if chain.end is None else chain.end[-1]
    if not end[-1]:
        raise InputError(f"force_end: the endprob of {chain.model.name!r} forbids its last state")
    return replace(chain, end=end)


def _with_priors(b: Builder, name: str, scores: Wire, priors: Floats | None) -> Wire:
    return scores if priors is None else b.add(name, scores, bias=log(priors))


def _margin(b: Builder, best: Wire, top: Wire, winner: Wire) -> Wire:
    """The winner, less the cap, competes with the others. The ramp gives 0 where no model has a path."""
    handicaps = np.diag(np.full(len(best), -MARGIN_CAP_NATS))
    handicap = b.lookup("handicap", winner, handicaps, Kind.LOG, learned=False)
    second, _ = b.max("second", b.add("rivals", best, handicap))
    return b.activation("margin", b.add("lead", top, second, signs=(1, -1)), "ramp")


def _pointers(b: Builder, trellis: Trellis, priors: Floats | None, outputs: dict[str, Wire]) -> Traceback:
    """Add the two outputs that the host traces a path from."""
    maxima = {unit.name: unit for unit in b.units if isinstance(unit, Max)}
    step = side_by_side([chain.steps[0] for chain in trellis.chains])
    ends = side_by_side([chain.ending for chain in trellis.chains]).sources
    priors = None if priors is None else priors[maxima["best"].group_of]
    _, last = b.max("last", _with_priors(b, "ranked_ends", maxima["best"].x, priors))
    if len(ends) < step.width:
        last = b.lookup("last_state", last, ends, Kind.INDEX, learned=False)
    outputs |= {"pointers": maxima["predicted"].signals[1].wire, "last": last[0]}

    first, groups = maxima["predicted"].starts[:-1, None], step.groups[:, None]
    sources = step.sources[first + np.minimum(np.arange(groups.max()), groups - 1)]
    labels = np.concatenate([np.arange(size) for size in trellis.sizes])
    return Traceback("path", "pointers", "last", sources, labels)
