"""Choosing between probabilities and their logs.

Probabilities are cheaper, and are what analog currents carry, but a small one rounds to 0 and then
cannot come back. Logs are chosen wherever that could show in the outputs of a 24-bit design.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hwsim.errors import InputError
from hwsim.models import SRN, Model
from hwsim.netlist import Kind
from hwsim.netlist.wire import Floats
from hwsim.networks.chain import Chain
from hwsim.networks.emission import emission_table, input_symbols, is_gaussian
from hwsim.networks.options import one_of

RESOLUTION = 2.0**-24
SMALLEST_WEIGHT = 2.0**-16
SMALLEST_FLOOR = 2.0**-20
# Half of fixed point's default budget, on data far more surprising than any that a model should meet.
TRIAL_TOLERANCE = 0.005
TRIAL_FRAMES, TRIAL_RUNS = 96, (1, 1, 2, 2, 3, 4, 6, 12)


def choose_domain(domain: str, chains: Sequence[Chain], forgetting: float = 0.0) -> Kind:
    one_of("domain", domain, "auto", "linear", "log")
    if is_gaussian(chains[0].model):
        if domain == "linear":
            raise InputError("Gaussian densities underflow in domain 'linear'; use 'log' or 'auto'")
        return Kind.LOG
    if domain == "auto":
        if forgetting:  # it puts a floor under every state
            safe = forgetting >= SMALLEST_FLOOR and _explains_every_symbol([c.model for c in chains])
        else:
            safe = all(_mixes(c.model) and _explains_every_symbol([c.model]) and _survives(c) for c in chains)
        domain = "linear" if safe else "log"
    return Kind.PROB if domain == "linear" else Kind.LOG


def _mixes(model: Model) -> bool:
    """Whether every value can follow every other, with a weight that the hardware holds well."""
    tables = [unit.table for unit in model.hidden] if isinstance(model, SRN) else [model.transmat]
    return min(table.min() for table in tables) >= SMALLEST_WEIGHT


def _explains_every_symbol(models: Sequence[Model]) -> bool:
    """Whether no emission is tiny. One of exactly 0 is held exactly."""
    tables = [emission_table(model)[0] for model in models]
    return min(table[table > 0].min() for table in tables) >= SMALLEST_FLOOR


def _survives(chain: Chain) -> bool:
    """Filter runs of random symbols twice, once with every product rounded, and compare the states.

    No bound on single entries settles this: an SRN's joint transitions are products of several.
    """
    table, rows = emission_table(chain.model)
    rng, runs = np.random.default_rng(0), np.array(TRIAL_RUNS)
    drawn = rng.integers(table.shape[2], size=(TRIAL_FRAMES, len(runs)))
    symbols = np.take_along_axis(drawn, np.arange(TRIAL_FRAMES)[:, None] // runs, axis=0)
    inputs = rng.integers(input_symbols([chain.model]) or 1, size=TRIAL_FRAMES)
    matrices = [{u: step.matrix(u) for u in set(inputs % len(step.table))} for step in chain.steps]

    def rounded(x: Floats) -> Floats:
        x[:, len(runs) :] = np.round(x[:, len(runs) :] / RESOLUTION) * RESOLUTION
        return x

    state = np.tile(chain.start[:, None], 2 * len(runs))
    for given, symbol in zip(inputs, np.tile(symbols, 2), strict=True):
        for step, matrix in zip(chain.steps, matrices, strict=True):
            state = rounded(matrix[given % len(step.table)] @ state)
        state = rounded(state * table[given % len(table)][:, symbol][rows])
        state = rounded(state / np.maximum(state.sum(axis=0), 1e-300))
        if np.abs(state[:, : len(runs)] - state[:, len(runs) :]).max() > TRIAL_TOLERANCE:
            return False
    return True
