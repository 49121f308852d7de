"""Kehagias's sections 5 and 6: which of several models made the data."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from hwsim.errors import InputError
from hwsim.models import as_model_set
from hwsim.netlist import Builder, Decision, Kind, Netlist, Wire, interleave
from hwsim.netlist.wire import Floats
from hwsim.networks.chain import left_to_right, with_offsets
from hwsim.networks.domain import choose_domain
from hwsim.networks.emission import Emissions, observe
from hwsim.networks.options import Models, chains_of, finish
from hwsim.networks.trellis import Semiring, Trellis, log, running_total
from hwsim.options import refusing_unknown
from hwsim.speech.frontend import with_front_end


@refusing_unknown
def classifier(
    models: Models,
    *,
    forgetting: float = 0,
    priors: ArrayLike | None = None,
    domain: str = "auto",
    transition: str = "auto",
    offsets: bool = True,
    quantiser: bool = True,
    picker: str = "compare",
    depth: int | None = None,
    like: Netlist | None = None,
) -> Netlist:
    """The maximum a posteriori classifier. `priors` default to the model set's, or else are equal.

    Outputs: `posterior` and `loglik` per model, and `winner`. With `forgetting`, the ε of eq. 15, it
    follows data that switches between models; there is then no `loglik`, and no use for `endprob`.
    """
    models = as_model_set(models)
    if priors is not None:
        models = replace(models, priors=priors)  # type: ignore[arg-type]
    if not isinstance(forgetting, Real) or not 0 <= forgetting < 1:
        raise InputError(f"forgetting is {forgetting!r}; it must be at least 0 and below 1")
    shares = np.full(len(models), 1 / len(models)) if models.priors is None else models.priors
    chains = chains_of(models, transition)
    weighted_end = any(chain.end is not None for chain in chains)

    b = Builder("classifier")
    semiring = Semiring(b, choose_domain(domain, chains, like, forgetting))
    if forgetting:
        chains = [
            replace(c, start=c.start * share, end=None) for c, share in zip(chains, shares, strict=True)
        ]
    elif offsets and semiring.kind is Kind.LOG:
        chains = [with_offsets(chain) for chain in chains]
    seen = observe(semiring, models, chains, quantiser, like)  # eq. 10
    trellis = Trellis(semiring, chains, seen.given)
    if forgetting:
        outputs = _forget(trellis, seen, float(forgetting))
    else:
        outputs = _remember(trellis, seen, shares, weighted_end)
    at_end = not forgetting and all(map(left_to_right, models))
    return with_front_end(
        finish(b.build(outputs, Decision("winner", models.names, at_end)), picker, depth), models.frontend
    )


def _remember(trellis: Trellis, seen: Emissions, priors: Floats, weighted_end: bool) -> dict[str, Wire]:
    """Each model has its own scale and the posterior is kept as a log, so a loser can always come back."""
    b, logs = trellis.semiring.b, Semiring(trellis.semiring.b, Kind.LOG)
    alpha, scale = trellis.update("alpha", seen.emission)  # eq. 14
    trellis.advance(alpha)  # eq. 9
    belief = b.delay("belief", b.later("lead", len(priors), Kind.LOG), log(priors))
    evidence, _ = b.normalize("lead", b.add("updated", belief, scale))  # eq. 13

    rest = None  # what the scales leave of each model's Σα
    if alpha.kind is Kind.LOG or weighted_end:
        rest = trellis.ending("mass", alpha)
        rest = rest if rest.kind is Kind.LOG else b.activation("log_mass", rest, "log")
        evidence = b.add("evidence", evidence, rest)
    if weighted_end:
        # No model may be able to end yet, and a Normalize would call that frame impossible.
        share = b.add("share", evidence, b.logsum("all", evidence).tile(len(priors)), signs=(1, -1))
        posterior = b.activation("posterior", share, "exp")  # eq. 12
    else:
        share = evidence if rest is None else b.normalize("share", evidence)[0]
        posterior, _ = logs.probabilities("posterior", share)  # eq. 12
    loglik = running_total(b, "loglik", scale, seen.common, rest)
    return {"posterior": posterior, "loglik": loglik, "winner": b.max("pick", evidence)[1][0]}  # eq. 3


def _forget(trellis: Trellis, seen: Emissions, epsilon: float) -> dict[str, Wire]:
    """Eq. 15, with α normalised over all models first. As printed, ε soon outweighs every model."""
    b = trellis.semiring.b
    alpha, _ = trellis.update("alpha", seen.emission, one_scale=True)  # eq. 14
    if alpha.kind is Kind.PROB:
        floored = b.add("floored", alpha, bias=epsilon, learned=False)  # eq. 15
    else:
        # Here α's best is 1, not its sum, so ε is scaled to match. The ramp acts only on an impossible frame.
        total = b.activation("all_or_one", b.logsum("all", alpha), "ramp")
        floor = b.add("floor", total, bias=np.log(epsilon), learned=False)
        floored = b.logsum("floored", interleave([alpha, floor.tile(len(alpha))]), 2)  # eq. 15
    trellis.advance(floored)  # eq. 9
    mass = trellis.ending("mass", floored)
    share, _ = b.normalize("posterior" if alpha.kind is Kind.PROB else "share", mass)  # eq. 12
    posterior, _ = trellis.semiring.probabilities("posterior", share)
    return {"posterior": posterior, "winner": b.max("pick", mass)[1][0]}  # eq. 3
