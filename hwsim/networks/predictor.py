"""Kehagias's section 3: prediction, filtering and smoothing for one model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hwsim.errors import InputError
from hwsim.models import as_model_set
from hwsim.netlist import Builder, Decision, Kind, Netlist, Wire, join
from hwsim.networks.chain import Chain
from hwsim.networks.domain import choose_domain
from hwsim.networks.emission import Emissions, emission_table, is_gaussian, observe
from hwsim.networks.options import Models, chains_of, finish
from hwsim.networks.steps import MAX_TERMS, matrix_step
from hwsim.networks.trellis import Semiring, Trellis, running_total
from hwsim.options import check_count, check_limit, refusing_unknown
from hwsim.speech.frontend import with_front_end

MAX_REACH = 1024  # frames of horizon or lag


@refusing_unknown
def predictor(
    model: Models,
    *,
    horizon: int = 1,
    lag: int = 0,
    domain: str = "auto",
    transition: str = "auto",
    quantiser: bool = True,
    picker: str = "compare",
    depth: int | None = None,
    like: Netlist | None = None,
) -> Netlist:
    """The forward filter of one model.

    Outputs: `state`, P(hidden state) of frame max(0, t − lag); `next`, P(symbol) `horizon` frames on;
    `prediction`, its arg max; `loglik`, log P(data so far). A Gaussian model has no symbols to predict.
    """
    models = as_model_set(model)
    if len(models) != 1:
        raise InputError(f"predictor takes one model, not {len(models)}; pick one, or use classifier")
    horizon, lag = check_count(horizon, "horizon"), check_count(lag, "lag", least=0)
    (chain,) = chains = chains_of(models, transition)
    if is_gaussian(chain.model) and horizon != 1:
        raise InputError(f"horizon does not apply to {chain.model.name!r}: a Gaussian model has no symbols")
    check_limit(max(horizon, lag), MAX_REACH, "frames of horizon or lag")
    terms = (lag + horizon * chain.driven) * sum(len(step.sources) for step in chain.steps)
    check_limit(terms, MAX_TERMS, "products a frame for this horizon and lag")

    b = Builder("predictor")
    semiring = Semiring(b, choose_domain(domain, chains, like))
    seen = observe(semiring, models, chains, quantiser, like)  # eq. 10
    trellis = Trellis(semiring, chains, seen.given)
    name = "filtered" if lag else "state"
    alpha, scale = trellis.update("alpha" if semiring.kind is Kind.LOG else name, seen.emission)  # eq. 11
    trellis.advance(alpha)  # eq. 9
    filtered, rest = semiring.probabilities(name, alpha)

    outputs, decision = {"state": _smooth(semiring, chain, seen, alpha, lag) if lag else filtered}, None
    if not is_gaussian(chain.model):
        outputs["next"] = _predict(b, chain, seen, filtered, horizon)  # eq. 1
        outputs["prediction"] = b.max("pick", outputs["next"])[1][0]  # eq. 2
        decision = Decision("prediction", models.symbol_names or (), ahead=horizon)
    outputs["loglik"] = running_total(b, "loglik", scale, seen.common, rest)[0]
    return with_front_end(finish(b.build(outputs, decision), picker, depth), models.frontend)


def _predict(b: Builder, chain: Chain, seen: Emissions, state: Wire, horizon: int) -> Wire:
    """state · P^horizon · Q. Nothing feeds back from here, so plain probabilities always do."""
    linear = Semiring(b, Kind.PROB)
    table, rows = emission_table(chain.model)
    check_limit(table[:, 0].size * len(rows), MAX_TERMS, "weights from states to the next symbol")
    readout = table[:, rows]

    def ahead(frames: int) -> Wire | None:
        return seen.given and b.symbols(f"input_ahead{frames}", seen.given.levels, source="U", ahead=frames)

    if chain.driven:
        for frames in range(1, horizon + 1):
            given = ahead(frames)
            state = linear.carry(f"ahead{frames}", [chain.steps], [state], given)
    else:  # the whole product is a constant, so a longer horizon costs nothing
        given = ahead(horizon)
        for matrix in [step.matrix().T for step in reversed(chain.steps)] * horizon:
            readout = np.stack([matrix @ weights for weights in readout])
    return linear.apply("next", matrix_step(readout), state, given)


def _smooth(semiring: Semiring, chain: Chain, seen: Emissions, alpha: Wire, lag: int) -> Wire:
    """α of `lag` frames ago times β, from a backward recursion unrolled over the frames since."""
    b, backward = semiring.b, [step.transposed() for step in reversed(chain.steps)]
    certain = semiring.coded(np.ones(len(alpha)))
    alphas, betas = [alpha], [b.constant("beta0", certain, semiring.kind, learned=False)]
    for k in range(1, lag + 1):
        evidence = seen.emission if k == 1 else semiring.times(f"evidence{k}", seen.emission, betas[-1])
        earlier = semiring.carry(f"backward{k}", [backward], [evidence], seen.given)
        betas.append(b.normalize(f"beta{k}", earlier, free=semiring.kind is Kind.PROB)[0])
        alphas.append(b.delay(f"alpha{k}", alphas[-1], certain, learned=False))
        emission = b.delay(f"emission{k}", seen.emission, certain, learned=False)
        seen = replace(seen, emission=emission, given=seen.given and b.delay(f"input{k}", seen.given))

    age = b.delay("age", b.later("older", 1, Kind.INDEX, levels=lag + 1))  # min(t, lag)
    b.lookup("older", age, np.minimum(np.arange(lag + 1) + 1, lag), Kind.INDEX, learned=False)
    both = semiring.times(
        "both", b.select("alpha_then", age, join(alphas)), b.select("beta", age, join(betas))
    )
    smoothed = b.normalize("smoothed" if semiring.kind is Kind.LOG else "state", both)[0]
    return semiring.probabilities("state", smoothed)[0]
