"""Wiring a netlist, a line per unit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hwsim.errors import InputError
from hwsim.netlist import units
from hwsim.netlist.graph import Decision, Netlist, Traceback
from hwsim.netlist.units import Function, Parameter, Unit
from hwsim.netlist.wire import Floats, Ints, Kind, Signal, Wire, frozen, interleave
from hwsim.options import refusing_unknown

# None: one group of everything. A whole number: groups of that size. Otherwise each group's size.
Groups = int | Sequence[int] | Ints | None
MOST_STAGES = 1024


@refusing_unknown
class Builder:
    """Each method adds one unit, under the name that every message and waveform will use for it.

    Constants are `learned` (they come from a model) unless a method says otherwise or is told so.
    """

    def __init__(self, name: str = "network") -> None:
        self.name = name
        self.units: list[Unit] = []
        self._promised: list[Signal] = []

    def place(self, unit: Unit) -> Wire:
        """Add a ready-made unit, and give its main signal."""
        self.units.append(unit)
        return unit.signals[0].wire

    @refusing_unknown
    def later(self, name: str, size: int, kind: Kind, *, period: int = 1, levels: int = 0) -> Wire:
        """The signal of a unit that is yet to be added. This is how a loop is closed."""
        self._promised.append(Signal(name, size, kind, period, levels))
        return self._promised[-1].wire

    @refusing_unknown
    def symbols(self, name: str, levels: int, *, size: int = 1, source: str = "X", ahead: int = 0) -> Wire:
        """An input of indices from 0 to `levels` − 1."""
        return self.input(name, size, Kind.INDEX, low=0, high=levels - 1, source=source, ahead=ahead)

    @refusing_unknown
    def input(
        self,
        name: str,
        size: int,
        kind: Kind = Kind.REAL,
        *,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        source: str = "X",
        ahead: int = 0,
        headroom: float = 1.0,
        column: int | None = None,
        default: float | None = None,
        resolution: float | None = None,
    ) -> Wire:
        """An input vector, which hardware must hold from `low` to `high`."""
        bounds = _spread(name, "low bounds", low, size), _spread(name, "high bounds", high, size)
        return self.place(
            units.Input(name, kind, *bounds, source, ahead, headroom, column, default, resolution=resolution)
        )

    @refusing_unknown
    def constant(
        self,
        name: str,
        values: ArrayLike,
        kind: Kind,
        *,
        period: int = 1,
        learned: bool = True,
        resolution: float | None = None,
    ) -> Wire:
        """A vector that never changes: a Sum with no terms."""
        bias = Parameter(frozen(np.atleast_1d(values)), learned)
        nothing = Signal(name, 0, kind, period).wire[:]
        groups = frozen(np.zeros(len(bias.values)), np.int64)
        return self.place(
            units.Sum(name, nothing, groups, Parameter(frozen([]), False), bias, kind, resolution=resolution)
        )

    @refusing_unknown
    def lookup(
        self, name: str, index: Wire, table: ArrayLike, kind: Kind = Kind.PROB, *, learned: bool = True
    ) -> Wire:
        """The row of `table` that `index` selects."""
        values = frozen(table)
        values = values[:, None] if values.ndim == 1 else values
        return self.place(units.Lookup(name, index, Parameter(values, learned), len(values), kind))

    @refusing_unknown
    def select(self, name: str, index: Wire, rows: Wire) -> Wire:
        """The row that `index` selects, of a wire that holds one row per level, end to end."""
        return self.place(units.Lookup(name, index, rows, index.levels, rows.kind))

    @refusing_unknown
    def sum(
        self,
        name: str,
        x: Wire,
        weights: Any,
        bias: ArrayLike | None = None,
        *,
        kind: Kind | None = None,
        learned: bool = True,
    ) -> Wire:
        """`weights @ x + bias`. Zeros of a dense matrix cost nothing; a SciPy one keeps its own mask."""
        if hasattr(weights, "tocsr"):
            matrix = weights.tocsr()
            shape, sizes, columns, values = matrix.shape, np.diff(matrix.indptr), matrix.indices, matrix.data
        else:
            dense = np.atleast_2d(np.asarray(weights, dtype=np.float64))
            shape, sizes, columns = dense.shape, np.count_nonzero(dense, axis=1), np.nonzero(dense)[1]
            values = dense[dense != 0]
        if shape[1:] != (len(x),):
            raise InputError(f"Sum {name!r}: its weights have shape {shape}, but it is given {x}")
        return self.sum_groups(name, x[columns], sizes, values, bias, kind=kind, learned=learned)

    @refusing_unknown
    def sum_groups(
        self,
        name: str,
        x: Wire,
        groups: Groups = None,
        weights: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        *,
        kind: Kind | None = None,
        learned: bool = True,
        limit: float | None = None,
        resolution: float | None = None,
    ) -> Wire:
        """The sum of each group of `x`, with a weight per element (default 1) and a bias per group."""
        sizes = _sizes(name, x, groups)
        unit = units.Sum(
            name,
            x,
            sizes,
            _parameter(name, "weights", weights, 1.0, len(x), learned),
            _parameter(name, "biases", bias, 0.0, len(sizes), learned),
            kind or x.kind,
            limit=limit,
            resolution=resolution,
        )
        return self.place(unit)

    @refusing_unknown
    def add(
        self,
        name: str,
        *terms: Wire,
        signs: Sequence[float] | None = None,
        bias: ArrayLike | None = None,
        kind: Kind | None = None,
        learned: bool = True,
        limit: float | None = None,
        resolution: float | None = None,
    ) -> Wire:
        """Wires added element by element, each times its fixed sign or factor, plus a bias."""
        try:
            x = interleave(terms)
        except InputError as error:
            raise InputError(f"Sum {name!r}: {error}") from None
        weights = Parameter(
            frozen(np.tile(np.ones(len(terms)) if signs is None else signs, len(terms[0]))), False
        )
        offset = _parameter(name, "biases", bias, 0.0, len(terms[0]), learned)
        sizes = _sizes(name, x, len(terms))
        return self.place(
            units.Sum(name, x, sizes, weights, offset, kind or x.kind, limit=limit, resolution=resolution)
        )

    @refusing_unknown
    def product(self, name: str, a: Wire, b: Wire) -> Wire:
        """`a * b`, element by element."""
        return self.place(units.Product(name, a, b))

    @refusing_unknown
    def max(self, name: str, x: Wire, groups: Groups = None) -> tuple[Wire, Wire]:
        """Each group's largest value, and its place in the group."""
        return self._pair(units.Max(name, x, _sizes(name, x, groups)))

    @refusing_unknown
    def logsum(self, name: str, x: Wire, groups: Groups = None) -> Wire:
        """Each group's log of the sum of exponentials."""
        return self.place(units.LogSum(name, x, _sizes(name, x, groups), fine=True))

    @refusing_unknown
    def normalize(
        self, name: str, x: Wire, groups: Groups = None, *, free: bool = False
    ) -> tuple[Wire, Wire]:
        """`x` with each group rescaled, and the log of each group's scale."""
        return self._pair(units.Normalize(name, x, _sizes(name, x, groups), free))

    @refusing_unknown
    def activation(self, name: str, x: Wire, function: Function, *, resolution: float | None = None) -> Wire:
        """`function` of each element: ramp, step, sigmoid, tanh, square, exp or log."""
        return self.place(units.Activation(name, x, function, resolution=resolution, fine=True))

    @refusing_unknown
    def delay(self, name: str, x: Wire, initial: ArrayLike | None = None, *, learned: bool = True) -> Wire:
        """`x` one frame earlier, and `initial` (default 0) in each sequence's first frame."""
        return self.place(
            units.Delay(name, x, _parameter(name, "initial values", initial, 0.0, len(x), learned))
        )

    @refusing_unknown
    def filter(
        self,
        name: str,
        x: Wire,
        hertz: ArrayLike,
        rate: float,
        *,
        q: ArrayLike | None = None,
        stages: int = 1,
    ) -> Wire:
        """A low-pass for each element of `x`, which has `rate` values a second; with `q`, of second order.

        With `stages`, each element feeds a cascade of that many, and the result has every tap, chain by
        chain. `hertz` and `q` are one value, or one for each tap.
        """
        if not isinstance(stages, int | np.integer) or not 1 <= stages <= MOST_STAGES:
            raise InputError(f"Filter {name!r}: stages must be a whole number from 1 to {MOST_STAGES}")
        size = len(x) * stages
        qualities = None if q is None else _spread(name, "values of Q", q, size)
        return self.place(
            units.Filter(name, x, _spread(name, "frequencies", hertz, size), float(rate), qualities)
        )

    @refusing_unknown
    def total(self, name: str, x: Wire) -> Wire:
        """The running total of `x` since the sequence's start."""
        return self.place(units.Total(name, x))

    @refusing_unknown
    def build(
        self,
        outputs: Mapping[str, Wire],
        decision: Decision | None = None,
        traceback: Traceback | None = None,
    ) -> Netlist:
        """Validate, and give the netlist."""
        net = Netlist(self.name, tuple(self.units), dict(outputs), decision, traceback)
        for promised in self._promised:
            found = net.signals.get(promised.name, promised)
            if found.size != promised.size:
                fault = f"it has {found.size} elements, but was announced with {promised.size}"
                raise InputError(f"{net.drivers[found.name]}: {fault}")
        return net

    def _pair(self, unit: Unit) -> tuple[Wire, Wire]:
        return self.place(unit), unit.signals[1].wire


def _sizes(name: str, x: Wire, groups: Groups) -> Ints:
    if groups is None:
        return frozen([len(x)], np.int64)
    if isinstance(groups, int | np.integer):
        if groups < 1 or len(x) % groups:
            raise InputError(f"unit {name!r}: {x} do not make groups of {groups}")
        return frozen(np.full(len(x) // groups, groups), np.int64)
    return frozen(groups, np.int64)


def _spread(name: str, what: str, values: ArrayLike, size: int) -> Floats:
    """One value for all elements, or one each."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape not in ((), (size,)):
        raise InputError(f"unit {name!r}: it needs {size} {what}, not an array of shape {array.shape}")
    return frozen(np.broadcast_to(array, size))


def _parameter(
    name: str, what: str, values: ArrayLike | None, default: float, size: int, learned: bool
) -> Parameter:
    given = values is not None
    return Parameter(_spread(name, what, default if values is None else values, size), learned and given)
