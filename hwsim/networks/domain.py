"""Choosing between probabilities and their logs.

Probabilities are cheaper, and are what analog currents carry, but a small one rounds to 0 and then
cannot come back. Logs are chosen wherever that could show in the outputs of a 24-bit design.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from hwsim.errors import InputError
from hwsim.models import SRN, Model
from hwsim.netlist import Kind, Netlist
from hwsim.netlist.wire import Floats
from hwsim.networks.chain import Chain
from hwsim.networks.emission import emission_table, input_symbols, is_gaussian
from hwsim.networks.steps import SparseStep
from hwsim.options import one_of

RESOLUTION = 2.0**-24
SMALLEST_WEIGHT = 2.0**-16
SMALLEST_FLOOR = 2.0**-20
# Fixed point's default budget, on data far more surprising than any that a model should meet.
TRIAL_TOLERANCE = 0.01
TRIAL_FRAMES, TRIAL_RUNS = 96, np.array([1, 1, 2, 2, 3, 4, 6, 12])


def choose_domain(
    domain: str, chains: Sequence[Chain], like: Netlist | None, forgetting: float = 0.0
) -> Kind:
    one_of("domain", domain, "auto", "linear", "log")
    if is_gaussian(chains[0].model):
        if domain == "linear":
            raise InputError("Gaussian densities underflow in domain 'linear'; use 'log' or 'auto'")
        return Kind.LOG
    if domain == "auto" and like and "joint" in like.signals:
        return like.signals["joint"].kind
    if domain == "auto":
        if forgetting:  # it puts a floor under every state
            safe = forgetting >= SMALLEST_FLOOR and _survives(chains, forgetting)
        else:
            safe = all(_mixes(chain.model) and _survives([chain], 0.0) for chain in chains)
        domain = "linear" if safe and all(_explains_symbols(chain.model) for chain in chains) else "log"
    return Kind.PROB if domain == "linear" else Kind.LOG


def _mixes(model: Model) -> bool:
    """Whether every value can follow every other, at once or by a detour, with a weight that is held well."""
    if isinstance(model, SRN):
        return min(unit.table.min() for unit in model.hidden) >= SMALLEST_WEIGHT
    least = model.transmat.min()
    return least >= SMALLEST_WEIGHT or (least > 0 and (model.transmat @ model.transmat).min() >= 2.0**-12)


def _explains_symbols(model: Model) -> bool:
    """Whether no emission is tiny, or else another state always has a fair share of that symbol."""
    table = emission_table(model)[0]
    if table[table > 0].min() >= SMALLEST_FLOOR:
        return True
    if isinstance(model, SRN):
        return False
    return (np.vstack([model.startprob, model.transmat]) @ table[0]).min() >= SMALLEST_WEIGHT


def _survives(chains: Sequence[Chain], forgetting: float) -> bool:
    """Filter runs of random symbols twice, once with every value rounded, and compare the state
    or, with forgetting, the posterior.

    No bound on single entries settles this: an SRN's joint transitions are products of several.
    """
    emissions, runs = [emission_table(chain.model) for chain in chains], len(TRIAL_RUNS)
    rng = np.random.default_rng(0)
    drawn = rng.integers(emissions[0][0].shape[2], size=(TRIAL_FRAMES, runs))
    symbols = np.take_along_axis(drawn, np.arange(TRIAL_FRAMES)[:, None] // TRIAL_RUNS, axis=0)
    inputs = rng.integers(input_symbols([chain.model for chain in chains]) or 1, size=TRIAL_FRAMES)
    matrix = cache(SparseStep.matrix)

    def filtered(rounded: Callable[[Floats], Floats]) -> Iterator[Floats]:
        """In units of the resolution, so that rounding is one pass over the values."""
        states = [np.tile(chain.start[:, None] / RESOLUTION, runs) for chain in chains]
        for given, symbol in zip(inputs, symbols, strict=True):
            for n, (table, rows) in enumerate(emissions):
                for step in chains[n].steps:
                    states[n] = rounded(matrix(step, given % len(step.table)) @ states[n])
                states[n] = rounded(states[n] * table[given % len(table)][:, symbol][rows])
            total = np.maximum(sum(x.sum(axis=0) for x in states) * RESOLUTION, 1e-300)
            states = [rounded(x / total + forgetting / RESOLUTION) for x in states]
            yield np.array([x.sum(axis=0) for x in states]) if forgetting else states[0]

    frames = zip(filtered(lambda x: x), filtered(lambda x: np.rint(x, out=x)), strict=True)
    return all(np.abs(exact - rough).max() * RESOLUTION <= TRIAL_TOLERANCE for exact, rough in frames)
