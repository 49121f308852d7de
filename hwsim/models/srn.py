"""Kehagias's stochastic recurrent network (his section 2): a graph of units with local conditionals."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.hmm import cumulative, sample_rows
from hwsim.models.rules import Floats, Integers
from hwsim.options import check_count, check_limit, one_of, refusing_unknown


@refusing_unknown
@dataclass(frozen=True, eq=False)
class SRNUnit:
    """One unit. `table` is indexed by the parents in the order listed, then by the unit's own value.

    A hidden unit reads its hidden parents' previous values; an output unit reads their present ones.
    Both read the present input. The table is checked by the `SRN` that holds the unit.
    """

    name: str
    role: str
    levels: int
    parents: tuple[str, ...] = ()
    table: Any = None

    def __post_init__(self) -> None:
        rules.check_name(self.name, "a unit")
        with rules.about(f"unit {self.name!r}"):
            one_of("role", self.role, "input", "hidden", "output")
            if isinstance(self.parents, str):
                raise InputError(f"parents is {self.parents!r}; it must be a list of names")
            object.__setattr__(self, "levels", check_count(self.levels, "levels"))
            object.__setattr__(self, "parents", tuple(self.parents))
            rules.check_distinct(self.parents, "parents")
            if self.role == "input" and (self.parents or self.table is not None):
                raise InputError("an input unit can have neither parents nor a table")


def joint_size(units: Sequence[SRNUnit]) -> int:
    return math.prod(unit.levels for unit in units)


def split_joint(units: Sequence[SRNUnit], joint: Integers) -> dict[str, Integers]:
    """Each unit's value within joint values; the first unit is the most significant digit."""
    values = {}
    for unit in reversed(units):
        joint, values[unit.name] = np.divmod(joint, unit.levels)
    return values


def check_topology(units: Sequence[SRNUnit]) -> None:
    """The paper's rules and the size limits, none of which needs a table."""
    rules.check_distinct([unit.name for unit in units], "units")
    for role, limit, what in (
        ("hidden", rules.MAX_JOINT_STATES, "joint states"),
        ("output", rules.MAX_SYMBOLS, "joint output symbols"),
        ("input", rules.MAX_SYMBOLS, "joint input symbols"),
    ):
        members = [unit for unit in units if unit.role == role]
        if not members and role != "input":
            raise InputError(f"there is no {role} unit; an SRN needs at least one")
        check_limit(len(members), rules.MAX_UNITS, f"{role} units")
        check_limit(joint_size(members), limit, what)
    check_limit(len(units), rules.MAX_UNITS, "units")
    by_name = {unit.name: unit for unit in units}
    for unit in units:
        with rules.about(f"unit {unit.name!r}"):
            for parent in unit.parents:
                if parent not in by_name:
                    raise InputError(f"parent {parent!r} is not a unit of this network")
                if by_name[parent].role == "output":
                    raise InputError(f"parent {parent!r} is an output; parents must be input or hidden units")
            entries = joint_size([by_name[parent] for parent in unit.parents]) * unit.levels
            check_limit(entries, rules.MAX_TABLE_ENTRIES, "table entries")


@refusing_unknown
@dataclass(frozen=True, eq=False)
class SRN:
    """Joint values count with the first listed unit as the most significant digit.

    The state before the first step is uniform.
    """

    name: str
    units: tuple[SRNUnit, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", rules.check_name(self.name, "a model"))
        with rules.about(f"model {self.name!r}"):
            units = tuple(self.units)
            if not all(isinstance(unit, SRNUnit) for unit in units):
                raise InputError("units must all be SRNUnit objects")
            check_topology(units)
            levels = {unit.name: unit.levels for unit in units}
            object.__setattr__(self, "units", tuple(_with_checked_table(unit, levels) for unit in units))

    @property
    def inputs(self) -> tuple[SRNUnit, ...]:
        return tuple(unit for unit in self.units if unit.role == "input")

    @property
    def hidden(self) -> tuple[SRNUnit, ...]:
        return tuple(unit for unit in self.units if unit.role == "hidden")

    @property
    def outputs(self) -> tuple[SRNUnit, ...]:
        return tuple(unit for unit in self.units if unit.role == "output")

    @property
    def states(self) -> int:
        return joint_size(self.hidden)

    @property
    def symbols(self) -> int:
        return joint_size(self.outputs)

    @property
    def input_symbols(self) -> int:
        """The number of joint inputs; 1 for a network without input units."""
        return joint_size(self.inputs)

    def table_rows(self, unit: SRNUnit) -> Integers:
        """[inputs, states]: the row of `unit.table.reshape(-1, unit.levels)` that each pair selects."""
        shape = self.input_symbols, self.states
        check_limit(math.prod(shape), rules.MAX_TABLE_ENTRIES, "pairs of joint input and state")
        values = split_joint(self.inputs, np.arange(shape[0])[:, None])
        values |= split_joint(self.hidden, np.arange(shape[1]))
        rows = np.zeros(shape, dtype=np.int64)
        for parent, levels in zip(unit.parents, unit.table.shape, strict=False):
            rows = rows * levels + values[parent]
        return rows

    def _dense(self, units: Sequence[SRNUnit], what: str) -> Floats:
        shape = self.input_symbols, self.states
        with rules.about(f"model {self.name!r}"):
            entries = math.prod(shape) * joint_size(units)
            check_limit(entries, rules.MAX_TABLE_ENTRIES, f"entries of the dense {what} matrices")
        product = np.ones((*shape, 1))
        for unit in units:
            local = unit.table.reshape(-1, unit.levels)[self.table_rows(unit)]
            product = (product[..., None] * local[:, :, None]).reshape(*shape, -1)
        return product

    def transition_matrices(self) -> Floats:
        """[inputs, from, to]: the paper's eq. 9."""
        return self._dense(self.hidden, "transition")

    def emission_matrices(self) -> Floats:
        """[inputs, state, symbol]: the paper's eq. 10."""
        return self._dense(self.outputs, "emission")

    def joint_inputs(self, U: Any, frames: int) -> Integers:
        """[frames] joint inputs, from `U` given as such or with one column per input unit."""
        with rules.about(f"model {self.name!r}"):
            if U is None:
                if self.inputs:
                    raise InputError("it has input units, so the data needs U")
                return np.zeros(frames, dtype=np.int64)
            given = np.asarray(U)
            if given.shape in ((frames,), (frames, 1)):
                return rules.whole_numbers(given.reshape(frames), "U", self.input_symbols)
            if given.shape != (frames, len(self.inputs)):
                wanted = f"[{frames}] or [{frames}, {len(self.inputs)}]"
                raise InputError(f"U has shape {list(given.shape)}; it must be {wanted}")
            joint = np.zeros(frames, dtype=np.int64)
            for unit, column in zip(self.inputs, given.T, strict=True):
                joint = joint * unit.levels + rules.whole_numbers(column, f"U of {unit.name!r}", unit.levels)
            return joint

    @refusing_unknown
    def sample(self, frames: int, seed: int = 0, U: Any = None) -> tuple[Integers, Integers]:
        """One sequence, driven by `U` if there are inputs: symbols `X` [frames, 1] and the joint states."""
        frames = check_count(frames, "frames", limit=rules.MAX_FRAMES)
        inputs = self.joint_inputs(U, frames)
        rng = np.random.default_rng(seed)
        tables = {unit: unit.table.reshape(-1, unit.levels) for unit in self.hidden + self.outputs}
        steps = [(u.levels, cumulative(tables[u]).tolist(), self.table_rows(u).item) for u in self.hidden]
        states = np.empty(frames, dtype=np.int64)
        state, uniform = int(rng.integers(self.states)), rng.random
        for frame, given in enumerate(inputs.tolist()):
            previous, state = state, 0
            for levels, limits, row in steps:
                state = state * levels + bisect_right(limits[row(given, previous)], uniform())
            states[frame] = state
        symbols = np.zeros(frames, dtype=np.int64)
        for unit in self.outputs:
            rows = self.table_rows(unit)[inputs, states]
            symbols = symbols * unit.levels + sample_rows(tables[unit], rows, rng)
        return symbols[:, None], states


def _with_checked_table(unit: SRNUnit, levels: dict[str, int]) -> SRNUnit:
    if unit.role == "input":
        return unit
    with rules.about(f"unit {unit.name!r}"):
        if unit.table is None:
            raise InputError("it has no table; every hidden and output unit needs one")
        axes: dict[str, int | None] = {f"parent {parent}": levels[parent] for parent in unit.parents}
        table = rules.distributions(unit.table, "table", {**axes, "levels": unit.levels})
    return replace(unit, table=table)
