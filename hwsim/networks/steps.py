"""A model's transition as a list of sparse matrices: one for an HMM, several for a factored SRN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwsim.models import SRN, Model, SRNUnit, rules
from hwsim.models.srn import joint_size, split_joint
from hwsim.netlist.wire import Floats, Ints
from hwsim.options import check_limit

MAX_TERMS = 2**24
# The entry of a term whose weight is 1 in every model of this structure, and which so costs nothing.
UNWEIGHTED = -1


@dataclass(frozen=True, eq=False)
class SparseStep:
    """A sparse matrix. Under joint input u, term i carries `sources[i]` to `targets[i]`, weighted by
    `table[u, entries[i]]`. The table has one row if the input does not matter.

    Terms are sorted by target, then source, and every target has at least one.
    """

    targets: Ints
    sources: Ints
    entries: Ints
    table: Floats
    width: int  # the size of the vector that it takes

    @property
    def groups(self) -> Ints:
        return np.bincount(self.targets)

    @property
    def driven(self) -> bool:
        return len(self.table) > 1

    def weights(self, given: int = 0) -> Floats:
        return np.append(self.table[given], 1.0)[self.entries]

    def matrix(self, given: int = 0) -> Any:
        """As something that has `@`. A small one is dense, which spares importing SciPy."""
        shape = self.targets[-1] + 1, self.width
        if shape[0] * shape[1] > 2**14:
            from scipy.sparse import csr_array

            return csr_array((self.weights(given), (self.targets, self.sources)), shape=shape)
        dense = np.zeros(shape)
        dense[self.targets, self.sources] = self.weights(given)
        return dense

    def transposed(self) -> SparseStep:
        return sparse_step(self.sources, self.targets, self.entries, self.table, self.width, len(self.groups))


def sparse_step(
    targets: Ints, sources: Ints, entries: Ints, table: Floats, height: int, width: int
) -> SparseStep:
    """The terms whose weight can be above 0. A target that has none gets one of weight 0."""
    kept = np.append(table.any(axis=0), True)[entries]
    unreached = np.flatnonzero(np.bincount(targets[kept], minlength=height) == 0)
    targets = np.concatenate([targets[kept], unreached])
    sources = np.concatenate([sources[kept], np.minimum(unreached, width - 1)])
    entries = np.concatenate([entries[kept], np.full(len(unreached), table.shape[1])])
    if len(unreached):
        table = np.pad(table, ((0, 0), (0, 1)))
    order = np.argsort(targets * width + sources, kind="stable")
    return SparseStep(targets[order], sources[order], entries[order], table, width)


def matrix_step(matrices: Floats) -> SparseStep:
    """From an array [inputs or 1, from, to]."""
    sources, targets = np.nonzero(matrices.any(axis=0))
    table, (width, height) = matrices[:, sources, targets], matrices.shape[1:]
    return sparse_step(targets, sources, np.arange(len(sources)), table, height, width)


def side_by_side(steps: Sequence[SparseStep]) -> SparseStep:
    """The block-diagonal step that does all of these at once."""
    sizes = np.array([(len(step.groups), step.width, step.table.shape[1]) for step in steps])
    rows, columns, stored = (np.cumsum(sizes, axis=0) - sizes).T
    entries = [np.where(s.entries < 0, UNWEIGHTED, s.entries + k) for s, k in zip(steps, stored, strict=True)]
    return SparseStep(
        np.concatenate([step.targets + first for step, first in zip(steps, rows, strict=True)]),
        np.concatenate([step.sources + first for step, first in zip(steps, columns, strict=True)]),
        np.concatenate(entries),
        np.hstack([step.table for step in steps]),
        int(sizes[:, 1].sum()),
    )


def transition_steps(model: Model, transition: str) -> tuple[SparseStep, ...]:
    """Eq. 9, as one matrix or as factors; `auto` takes whichever has fewer terms."""
    if not isinstance(model, SRN):
        return (matrix_step(model.transmat[None]),)
    blocks, terms = _elimination_order(model)
    if transition == "dense" or (transition == "auto" and terms >= model.states**2):
        blocks, terms = [model.hidden], model.states**2
    with rules.about(f"model {model.name!r}"):
        check_limit(terms, MAX_TERMS, "products a frame in its transition")
    return tuple(_block_step(model, blocks, k) for k in range(len(blocks)))


def conditional(model: SRN, units: Sequence[SRNUnit]) -> tuple[list[SRNUnit], Floats]:
    """The hidden parents of some units, and the product of their tables: [inputs or 1, parents, units]."""
    parents = _read_by(model, units)
    driven = any(given.name in unit.parents for given in model.inputs for unit in units)
    shape = model.input_symbols if driven else 1, joint_size(parents)
    with rules.about(f"model {model.name!r}"):
        check_limit(shape[0] * shape[1] * joint_size(units), MAX_TERMS, "entries of a joint table")
    values = split_joint(model.inputs, np.arange(shape[0])[:, None])
    values |= split_joint(parents, np.arange(shape[1]))
    product = np.ones((*shape, 1))
    for unit in units:
        local = unit.table[tuple(values[parent] for parent in unit.parents)]
        product = (product[..., None] * local[..., None, :]).reshape(*shape, -1)
    return parents, product


def joint_value(units: Sequence[SRNUnit], values: dict[str, Ints]) -> Ints:
    """The inverse of `split_joint`, for any of the units."""
    joint = np.zeros((), dtype=np.int64)
    for unit in units:
        joint = joint * unit.levels + values[unit.name]
    return joint


def _read_by(model: SRN, units: Sequence[SRNUnit]) -> list[SRNUnit]:
    return [parent for parent in model.hidden if any(parent.name in unit.parents for unit in units)]


def _elimination_order(model: SRN) -> tuple[list[tuple[SRNUnit, ...]], int]:
    """Blocks of hidden units to update in turn, and the terms that this takes.

    A unit's old value is summed out once its last reader is updated. Each next unit is the one that
    leaves the smallest vector; a block goes on until something can be summed out.
    """
    waiting, block = list(model.hidden), []
    old, new, terms = joint_size(_read_by(model, waiting)), 1, 0
    # An empty first block only adds: it sums out the old values that no hidden unit reads.
    blocks: list[tuple[SRNUnit, ...]] = [()] if old < model.states else []

    def still_read(after: SRNUnit) -> int:
        return joint_size(_read_by(model, [unit for unit in waiting if unit is not after]))

    while waiting:
        unit = min(waiting, key=lambda unit: still_read(unit) * unit.levels)
        left = still_read(unit)
        waiting.remove(unit)
        block.append(unit)
        new *= unit.levels
        if left < old or not waiting:
            blocks.append(tuple(block))
            terms, old, block = terms + old * new, left, []
    return blocks, terms


def _block_step(model: SRN, blocks: Sequence[Sequence[SRNUnit]], k: int) -> SparseStep:
    """The vector between two steps is indexed by the old values still needed, then the new ones so far."""

    def held(done: int) -> tuple[Sequence[SRNUnit], Sequence[SRNUnit]]:
        new = [unit for unit in model.hidden if any(unit in block for block in blocks[:done])]
        return _read_by(model, [u for u in model.hidden if u not in new]) if done else model.hidden, new

    (old, new), (old_after, new_after) = held(k), held(k + 1)
    parents, table = conditional(model, blocks[k])
    width, choices = joint_size(old) * joint_size(new), table.shape[2]
    sources, chosen = np.arange(width)[:, None], np.arange(choices)
    before = split_joint(old, sources // joint_size(new))
    after = split_joint(new, sources % joint_size(new)) | split_joint(blocks[k], chosen)
    targets = joint_value(old_after, before) * joint_size(new_after) + joint_value(new_after, after)
    entries = joint_value(parents, before) * choices + chosen if blocks[k] else np.array(UNWEIGHTED)
    targets, sources, entries, _ = (a.ravel() for a in np.broadcast_arrays(targets, sources, entries, chosen))
    height = joint_size(old_after) * joint_size(new_after)
    return sparse_step(targets, sources, entries, table.reshape(len(table), -1), height, width)
