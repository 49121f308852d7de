"""The kinds of unit. Each checks its own rules, and says what it reads and what it drives.

Sum, Max, LogSum and Normalize share one shape: a wire of terms, cut into consecutive groups. A
sparse matrix is therefore plain wiring, and its mask is the terms that exist.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats, Ints, Kind, Signal, Wire, frozen

Function = Literal["ramp", "step", "sigmoid", "tanh", "square", "exp", "log"]

# For each function, the kinds of signal that it takes, and the kind that it then gives.
FUNCTIONS: dict[str, dict[Kind, Kind]] = {
    "ramp": {Kind.REAL: Kind.REAL, Kind.LOG: Kind.LOG},
    "step": {Kind.REAL: Kind.INDEX, Kind.LOG: Kind.INDEX},
    "sigmoid": {Kind.REAL: Kind.REAL},
    "tanh": {Kind.REAL: Kind.REAL},
    "square": {Kind.REAL: Kind.REAL},
    "exp": {Kind.LOG: Kind.PROB},
    "log": {Kind.PROB: Kind.LOG},
}
LONGEST_MEMORY = 2**17  # the time constants along a Filter's chain, together, in values of its input


@dataclass(frozen=True, eq=False)
class Parameter:
    """Constants of a unit. `learned` ones come from a model, and a reloadable design stores them.

    A convolution uses each weight many times. It has its kernel once, in `stored`, and for each of its
    `values` a place there.
    """

    stored: Floats
    learned: bool = True
    places: NDArray[np.unsignedinteger] | None = None

    @classmethod
    def shared(cls, kernel: Floats, places: Ints, learned: bool) -> Parameter:
        """The values `kernel[places]`, with each one that is used kept once."""
        used = np.bincount(places, minlength=len(kernel)) > 0
        if used.sum() == len(places):
            return cls(frozen(kernel[places]), learned)
        narrow = np.min_scalar_type(used.sum()).type
        return cls(frozen(kernel[used]), learned, frozen((np.cumsum(used) - 1)[places], narrow))

    @property
    def values(self) -> Floats:
        return self.stored if self.places is None else self.stored[self.places]

    @property
    def uses(self) -> Ints:
        """Each value's place in `stored`."""
        return np.arange(len(self.stored)) if self.places is None else self.places.astype(np.int64)

    def only(self, kept: NDArray[np.bool_]) -> Parameter:
        return Parameter.shared(self.stored, self.uses[kept], self.learned)


@dataclass(frozen=True, eq=False)
class Unit:
    """A named operation on vectors. Its main signal has the unit's name.

    A `resolution` is the step that default formats give that signal, if it is a signed real. It is for
    signals whose small values matter however large their range is.
    """

    name: str
    resolution: float | None = field(default=None, kw_only=True)

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The signals that this unit drives, the main one first."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise InputError, naming this unit, if it breaks a rule of its kind."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a unit's name must be a non-empty string, not {self.name!r}")
        periods = sorted({wire.period for wire in self.wires.values()})
        self.require(len(periods) <= 1, f"its inputs have different periods, {periods}; use every(k)")
        step = self.resolution
        self.require(step is None or 0 < step < np.inf, f"its resolution is {step}; it must be above 0")
        self.check()
        self.require(self.signals[0].size > 0, "it has no elements")

    def __str__(self) -> str:
        return f"{type(self).__name__} {self.name!r}"

    def require(self, rule: object, fault: str) -> None:
        if not rule:
            raise InputError(f"{self}: {fault}")

    def takes(self, wire: Wire, *kinds: Kind) -> None:
        wanted = " or ".join(kind.one for kind in kinds)
        self.require(wire.kind in kinds, f"it takes {wanted}, but {wire} hold {wire.kind.one}")

    def holds(self, what: str, values: Floats, kind: Kind) -> None:
        """Check that constants suit a kind of signal."""
        good = np.isfinite(values) | (kind.is_log & np.isneginf(values))
        if kind in (Kind.PROB, Kind.INDEX):
            good &= values >= 0
        if kind is Kind.INDEX:
            good &= values == np.floor(values)
        if not good.all():
            self.require(False, f"{values[~good][0]} in its {what} is not a valid {kind.value}")

    @cached_property
    def wires(self) -> dict[str, Wire]:
        """This unit's inputs, by field."""
        return {f.name: v for f in fields(self) if isinstance(v := getattr(self, f.name), Wire)}

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """This unit's constants, each named `unit.field`."""
        found = {f.name: getattr(self, f.name) for f in fields(self)}
        return {f"{self.name}.{name}": v for name, v in found.items() if isinstance(v, Parameter)}

    @cached_property
    def terms(self) -> int:
        """The values that it reads or makes in a frame, whichever are more: a measure of its work."""
        return max(self.signals[0].size, sum(map(len, self.wires.values())))

    def rewired(self, change: Callable[[Wire], Wire]) -> Self:
        """This unit with `change` applied to each of its inputs."""
        return replace(self, **{name: change(wire) for name, wire in self.wires.items()})  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Input(Unit):
    """Data from the host: the array `source` (X, or an SRN's U), read `ahead` frames early.

    `low` and `high` bound each element, and size the hardware. An index has `levels` in their place.
    Digital hardware holds outliers over `headroom` times that range. With a `column`, the input reads
    only that one of the array, and so has a format of its own. An input with a `default` is a setting:
    the data need not have its array.
    """

    kind: Kind
    low: Floats
    high: Floats
    source: str = "X"
    ahead: int = 0
    headroom: float = 1.0
    column: int | None = None
    default: float | None = None

    @property
    def levels(self) -> int:
        return int(self.high.max(initial=0)) + 1 if self.kind is Kind.INDEX else 0

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return (Signal(self.name, len(self.low), self.kind, 1, self.levels),)

    def check(self) -> None:
        self.require(self.kind is not Kind.TOTAL, "an input cannot be a running total")
        self.require(np.isfinite([self.low, self.high]).all(), "its bounds must be finite")
        self.holds("bounds", np.concatenate([self.low, self.high]), self.kind)
        self.require((self.low <= self.high).all(), "its low bound is above its high bound")
        self.require(self.ahead >= 0, f"it cannot read {self.ahead} frames ahead")
        self.require(1 <= self.headroom < np.inf, f"its headroom is {self.headroom}; it must be at least 1")
        self.require(self.headroom == 1 or self.kind is Kind.REAL, "only a signed real can have headroom")
        if self.column is not None:
            self.require(self.column >= 0 and len(self.low) == 1, "a column is one value, counted from 0")
        if (default := self.default) is not None:
            within = isinstance(default, Real) and ((self.low <= default) & (default <= self.high)).all()
            self.require(within, f"its default is {default!r:.40}; it must be one number within its bounds")
            self.holds("default", np.array([default]), self.kind)


@dataclass(frozen=True, eq=False)
class Lookup(Unit):
    """The row that `index` selects, of a constant table or of a wire that holds the rows end to end.

    With one index per column, each column picks its own row.
    """

    index: Wire
    table: Parameter | Wire
    rows: int
    kind: Kind

    @property
    def columns(self) -> int:
        return (len(self.table) if isinstance(self.table, Wire) else self.table.values.size) // self.rows

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        levels = 0
        if self.kind is Kind.INDEX:
            levels = self.table.levels if isinstance(self.table, Wire) else int(self.table.values.max()) + 1
        return (Signal(self.name, self.columns, self.kind, self.index.period, levels),)

    def check(self) -> None:
        self.takes(self.index, Kind.INDEX)
        levels = self.index.levels
        self.require(self.rows == levels, f"its table has {self.rows} rows, but its index {levels} levels")
        if isinstance(self.table, Wire):
            self.takes(self.table, self.kind)
            self.require(len(self.table) % self.rows == 0, f"{self.table} do not make {self.rows} rows")
        else:
            self.require(self.table.values.ndim == 2, "its table must have rows and columns")
            self.holds("table", self.table.values, self.kind)
        self.require(
            len(self.index) in (1, self.columns),
            f"it needs one index, or one for each of its {self.columns} columns, not {self.index}",
        )


@dataclass(frozen=True, eq=False)
class Grouped(Unit):
    """A unit over consecutive groups of `x`; `groups` holds their sizes."""

    x: Wire
    groups: Ints

    @cached_property
    def starts(self) -> Ints:
        """Where each group starts in `x`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.groups)])

    @cached_property
    def group_of(self) -> Ints:
        """The group of each element of `x`."""
        return np.repeat(np.arange(len(self.groups)), self.groups)

    def check_groups(self, smallest: int = 1) -> None:
        total = int(self.groups.sum())
        self.require(total == len(self.x), f"its groups hold {total} elements, but it is given {self.x}")
        self.require((self.groups >= smallest).all(), f"each group needs at least {smallest} element")


@dataclass(frozen=True, eq=False)
class Sum(Grouped):
    """Per group, a bias plus each term times its weight. Any term or bias of −∞ gives −∞.

    Hardware need not follow the result beyond a `limit`: a signed real may stop there, on either side,
    and a log probability below −`limit` may become −∞. Neither is an overflow.
    A `whole` Sum is a quantiser: float rounds it to a whole number, as its default format does.
    """

    weights: Parameter
    bias: Parameter
    kind: Kind
    limit: float | None = field(default=None, kw_only=True)
    whole: bool = field(default=False, kw_only=True)

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return (Signal(self.name, len(self.groups), self.kind, self.x.period),)

    def check(self) -> None:
        self.require(self.kind is not Kind.INDEX, "it cannot give an index")
        self.takes(
            self.x,
            *{
                Kind.PROB: [Kind.PROB],
                Kind.LOG: [Kind.LOG, Kind.REAL],
                Kind.TOTAL: [Kind.TOTAL, Kind.LOG],
                Kind.REAL: [Kind.REAL, Kind.PROB, Kind.LOG],
            }[self.kind],
        )
        self.check_groups(smallest=0)
        weights, bias = self.weights.values, self.bias.values
        self.require(weights.shape == (len(self.x),), f"it has {weights.size} weights for {self.x}")
        self.require(
            bias.shape == self.groups.shape, f"it has {bias.size} biases for {len(self.groups)} sums"
        )
        self.holds("weights", weights, Kind.PROB if self.kind is Kind.PROB else Kind.REAL)
        self.holds("bias", bias, self.kind)
        in_ones = self.kind is Kind.REAL and self.resolution == 1
        self.require(in_ones or not self.whole, "only a signed real with a resolution of 1 can be whole")
        if self.limit is not None:
            self.require(0 < self.limit < np.inf, f"its limit is {self.limit}; it must be above 0")
            self.require(self.kind in (Kind.REAL, Kind.LOG), f"{self.kind.one} cannot have a limit")


@dataclass(frozen=True, eq=False)
class Product(Unit):
    """Two signals multiplied, element by element."""

    a: Wire
    b: Wire

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        kind = Kind.PROB if self.a.kind is self.b.kind is Kind.PROB else Kind.REAL
        return (Signal(self.name, len(self.a), kind, self.a.period),)

    def check(self) -> None:
        self.takes(self.a, Kind.PROB, Kind.REAL)
        self.takes(self.b, Kind.PROB, Kind.REAL)
        self.require(len(self.a) == len(self.b), f"its inputs differ in size: {self.a}, and {self.b}")


@dataclass(frozen=True, eq=False)
class Max(Grouped):
    """Per group, the largest value and, as `name.index`, its place in the group; the lowest on a tie."""

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        size, period = len(self.groups), self.x.period
        index = Signal(f"{self.name}.index", size, Kind.INDEX, period, int(self.groups.max(initial=1)))
        return Signal(self.name, size, self.x.kind, period), index

    def check(self) -> None:
        self.takes(self.x, Kind.PROB, Kind.LOG, Kind.TOTAL, Kind.REAL)
        self.check_groups()


@dataclass(frozen=True, eq=False)
class LogSum(Grouped):
    """Per group, the log of the sum of exponentials.

    If `fine`, digital hardware gives it a longer table for scores of over 20 fractional bits. Design files
    of version 1 have no such tables.
    """

    fine: bool = False

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return (Signal(self.name, len(self.groups), Kind.LOG, self.x.period),)

    def check(self) -> None:
        self.takes(self.x, Kind.LOG)
        self.check_groups()


@dataclass(frozen=True, eq=False)
class Normalize(Grouped):
    """Rescales each group: probabilities to sum 1, log probabilities to a best of 0.

    `name.scale` is the log of what was divided out. A group with nothing left stays so, with a scale
    of −∞; when all groups are so, the frame is impossible. If `free`, hardware may divide by any
    scale, and only value and scale together are specified.
    """

    free: bool = False

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        scale = Signal(f"{self.name}.scale", len(self.groups), Kind.LOG, self.x.period)
        return Signal(self.name, len(self.x), self.x.kind, self.x.period), scale

    def check(self) -> None:
        self.takes(self.x, Kind.PROB, Kind.LOG)
        self.check_groups()


@dataclass(frozen=True, eq=False)
class Activation(Unit):
    """One function of each element. `ramp` is threshold logic, max(x, 0); `step` is the index x > 0.

    A square is never negative, so it may be given the `kind` PROB, which `log` takes.
    If `fine`, the errors of a sigmoid's or tanh's table average to 0. Design files of version 1 lack that.
    """

    x: Wire
    function: Function
    kind: Kind | None = field(default=None, kw_only=True)
    fine: bool = field(default=False, kw_only=True)

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        kind = self.kind or FUNCTIONS[self.function][self.x.kind]
        return (Signal(self.name, len(self.x), kind, self.x.period, 2 if kind is Kind.INDEX else 0),)

    def check(self) -> None:
        self.require(self.function in FUNCTIONS, f"{self.function!r} is not one of {', '.join(FUNCTIONS)}")
        self.takes(self.x, *FUNCTIONS[self.function])
        allowed = self.kind is None or (self.function, self.kind) == ("square", Kind.PROB)
        self.require(allowed, "only a square may be given a kind, and only that of a probability")


@dataclass(frozen=True, eq=False)
class Delay(Unit):
    """The frame before; `initial` at each sequence's start."""

    x: Wire
    initial: Parameter

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return (Signal(self.name, len(self.x), self.x.kind, self.x.period, self.x.levels),)

    def check(self) -> None:
        initial = self.initial.values
        self.require(initial.shape == (len(self.x),), f"it has {initial.size} initial values for {self.x}")
        self.holds("initial values", initial, self.x.kind)
        if self.x.kind is Kind.INDEX:
            self.require((initial < self.x.levels).all(), f"its initial index must be under {self.x.levels}")


@dataclass(frozen=True, eq=False)
class Filter(Unit):
    """Low-pass sections with a gain of 1 at 0 Hz, at rest at each sequence's start.

    A section is 1 / (1 + s) or, with `q`, 1 / (1 + s / q + s²), where s is in units of 2π `hertz`. Each
    element of `x` feeds its own chain of equally many sections, and every section's output is in the
    signal. `rate` is how many values of `x` make a second.
    """

    x: Wire
    hertz: Floats
    rate: float
    q: Floats | None = None

    @property
    def stages(self) -> int:
        """The sections in each chain."""
        return len(self.hertz) // len(self.x)

    @property
    def radians(self) -> Floats:
        """Each section's natural frequency, per value of `x`."""
        return 2 * np.pi * self.hertz / self.rate

    @property
    def time_constants(self) -> Floats:
        """A bound on the values of `x` in which each section's memory fades by a factor of e."""
        return (1 if self.q is None else np.maximum(2 * self.q, 1 / self.q)) / self.radians

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return (Signal(self.name, len(self.hertz), Kind.REAL, self.x.period),)

    def check(self) -> None:
        self.takes(self.x, Kind.REAL)
        size = self.hertz.size
        self.require(
            self.hertz.ndim == 1 and size and len(self.x) and size % len(self.x) == 0,
            f"its {size} sections do not make equal chains for {self.x}",
        )
        self.require(0 < self.rate < np.inf, f"its rate is {self.rate}; it must be above 0")
        self.require(
            ((self.hertz > 0) & (self.hertz < self.rate / 2)).all(),
            f"its frequencies must be above 0 and below {self.rate / 2:g} Hz, which is half of its rate",
        )
        if self.q is not None:
            self.require(self.q.shape == (size,), f"it has {self.q.size} values of Q for {size} sections")
            self.require(((self.q >= 0.1) & (self.q <= 100)).all(), "its Q must be from 0.1 to 100")
        memory = self.time_constants.reshape(len(self.x), -1).sum(axis=1).max()
        self.require(
            memory <= LONGEST_MEMORY,
            f"it remembers {memory:.3g} values, and the limit is {LONGEST_MEMORY:,}; slow its input with every(k)",
        )


@dataclass(frozen=True, eq=False)
class Total(Unit):
    """The running total of log probabilities since the sequence's start, this frame included.

    It feeds no loop, so a back end may build it only on request, or leave it to the host.
    """

    x: Wire

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return (Signal(self.name, len(self.x), Kind.TOTAL, self.x.period),)

    def check(self) -> None:
        self.takes(self.x, Kind.LOG)
