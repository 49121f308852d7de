"""From the data to each state's emission: a table, Gaussians, or a vector quantiser before a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwsim.errors import InputError
from hwsim.models import HMM, SRN, Discrete, Gaussian, Model, ModelSet
from hwsim.models.srn import split_joint
from hwsim.netlist import Builder, Kind, Netlist, Wire, join
from hwsim.netlist.wire import Floats, Ints
from hwsim.networks.chain import Chain
from hwsim.networks.gaussians import REACH, dense, log_densities
from hwsim.networks.steps import conditional, joint_value
from hwsim.networks.trellis import Semiring, split


@dataclass(frozen=True)
class Emissions:
    """`emission` has an element per state. `common` is a log term that all share, and that is left out
    of them. `given` is the joint input of SRNs."""

    emission: Wire
    common: Wire | None = None
    given: Wire | None = None


def is_gaussian(model: Model) -> bool:
    return isinstance(model, HMM) and isinstance(model.emission, Gaussian)


def emission_table(model: Model) -> tuple[Floats, Ints]:
    """Eq. 10 as [inputs or 1, rows, symbols], and each state's row.

    An SRN's states share a row when they agree on the parents of its outputs.
    """
    states = np.arange(model.states)
    if isinstance(model, SRN):
        parents, table = conditional(model, model.outputs)
        return table, joint_value(parents, split_joint(model.hidden, states)) + 0 * states
    assert isinstance(model.emission, Discrete)
    return model.emission.probabilities[None], states


def input_symbols(models: Sequence[Model]) -> int:
    """The number of joint inputs that the models read, or 0."""
    counts = {m.input_symbols: m.name for m in models if isinstance(m, SRN) and m.inputs}
    if len(counts) > 1:
        found = ", ".join(f"{name!r} has {count}" for count, name in counts.items())
        raise InputError(f"the models must read the same inputs U, but of joint inputs {found}")
    return max(counts, default=0)


def observe(
    semiring: Semiring, models: ModelSet, chains: Sequence[Chain], quantiser: bool, like: Netlist | None
) -> Emissions:
    """Place the inputs, and the units that score them."""
    b = semiring.b
    if is_gaussian(models[0]):
        return Emissions(*log_densities(b, models, chains, like))
    levels = input_symbols(models)
    given = b.symbols("input", levels, source="U") if levels else None
    codebook = models.frontend.codebook if models.frontend and quantiser else None
    tables = [emission_table(chain.model) for chain in chains]
    if codebook is None:
        symbol = b.symbols("symbol", tables[0][0].shape[2])
    else:  # fitted cepstra have a variance of 1, however few the codewords
        symbol = _quantise(
            b, codebook, 1.5 * REACH if models.frontend and models.frontend.unit_variance else 0.0
        )

    # Only an HMM has a gain, and it has a row per state.
    blocks = [t * c.gain[: t.shape[1], None] for (t, _), c in zip(tables, chains, strict=True)]
    stored = np.vstack([block.reshape(-1, symbol.levels) for block in blocks])
    found = b.lookup("emission", symbol, semiring.coded(stored.T), semiring.kind)
    parts = split(found, [len(block) * block.shape[1] for block in blocks])
    if driven := [n for n, block in enumerate(blocks) if len(block) > 1]:
        assert given is not None
        sizes = [blocks[n].shape[1] for n in driven]
        choices = [split(parts[n], [size] * levels) for n, size in zip(driven, sizes, strict=True)]
        chosen = b.select("emission_given", given, join([row[u] for u in range(levels) for row in choices]))
        for n, part in zip(driven, split(chosen, sizes), strict=True):
            parts[n] = part
    return Emissions(join([part[rows] for part, (_, rows) in zip(parts, tables, strict=True)]), given=given)


def _quantise(b: Builder, codebook: Floats, least_room: float) -> Wire:
    """Lippmann's section 4. The nearest codeword c has the largest c·x − |c|²/2."""
    centre = codebook.mean(axis=0)
    # A codebook says nothing of the spread around its codewords, but Euclidean distance treats all
    # features alike, so each gets three times the room of the widest.
    reach = np.abs(codebook - centre).max(axis=0)
    reach = reach + max(3 * reach.max(), least_room)
    x = b.input("features", len(centre), low=centre - reach, high=centre + reach)
    weights = codebook - centre  # the same for every codeword, so it only narrows the sums
    nearness = dense(b, "nearness", x, weights, -(weights * (centre + weights / 2)).sum(axis=1), Kind.REAL)
    return b.max("symbol", nearness)[1]
