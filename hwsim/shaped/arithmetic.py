"""Operators that work cell by cell, or along an axis. Operands broadcast as in NumPy, and may be constants.

Each takes the name of the unit that gives its result. Its other units are named `name/role`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from hwsim.errors import InputError
from hwsim.netlist import Activation, Builder, Kind, Parameter, Sum, Wire
from hwsim.netlist.units import Function
from hwsim.netlist.wire import Ints, frozen
from hwsim.options import check_limit, one_of, refusing_unknown
from hwsim.shaped.array import MOST_TERMS, Operand, Shaped, each_row, lifted, paired

Axes = int | Sequence[int]
#: Of a quantiser's step. An average of codes is often an exact tie, which float's own noise would otherwise decide.
TIE_BREAK = 2.0**-20


def sums(
    name: str,
    terms: Shaped,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    learned: bool = True,
    keep_zeros: bool = False,
    **options: Any,
) -> Shaped:
    """Weighted sums along the last axis. A weight that broadcasting repeats is kept once.

    Constant terms join the bias, and those with a weight of 0 are left out unless `keep_zeros`.
    `options` are the Sum's.
    """
    nodes, kernel = terms.nodes, np.asarray(weights, float)
    offsets = np.asarray(0.0 if bias is None else bias, float)
    shape = np.broadcast_shapes(terms.shape, kernel.shape, (*offsets.shape, 1))
    check_limit(math.prod(shape), MOST_TERMS, "products in one operator")
    if not (np.isfinite(kernel).all() and np.isfinite(offsets).all()):
        raise InputError(f"the weights and biases of {name!r} must be finite")
    x = terms.holding(np.broadcast_to(terms.cells, shape).reshape(-1, shape[-1]))
    places = np.broadcast_to(np.arange(kernel.size).reshape(kernel.shape), shape).reshape(x.shape)
    factors, fixed = kernel.ravel()[places], x.fixed
    offsets = np.broadcast_to(offsets, shape[:-1]).ravel() + (factors * x.rest).sum(axis=1, where=fixed)
    live = ((factors != 0) | keep_zeros) & ~fixed
    varying = np.flatnonzero(live.any(axis=1))

    def make(rows: Ints, numbers: Ints) -> Ints:
        own = varying[numbers]
        used = live[own]
        shared = Parameter.shared(kernel.ravel(), places[own][used], learned)
        offset = Parameter(frozen(offsets[own]), bias is not None or bool(fixed.any()))
        groups = frozen(used.sum(axis=1), np.int64)
        return nodes.place(
            rows[used],
            lambda wire: nodes.b.place(Sum(name, wire, groups, shared, offset, Kind.REAL, **options)),
        )

    cells = np.empty(len(x), np.int64)
    if len(varying) < len(x):
        cells = nodes.constants(np.rint(offsets) if options.get("whole") else offsets)
    if len(varying):
        key = np.column_stack([factors, offsets])[varying]
        cells[varying] = nodes.compute(x.cells[varying], make, key)[:, 0]
    return terms.holding(cells.reshape(shape[:-1]))


def maxima(name: str, terms: Shaped) -> Shaped:
    """The largest along the last axis."""
    return each_row(terms, lambda x: terms.nodes.b.max(name, x, terms.shape[-1])[0])[..., 0]


@refusing_unknown
def add(name: str, *terms: Operand, signs: Sequence[float] | None = None) -> Shaped:
    """The terms added, each times its sign or fixed factor."""
    return sums(name, paired(terms), 1.0 if signs is None else signs, learned=False)


def multiply(name: str, a: Operand, b: Operand) -> Shaped:
    """`a * b`. With a constant it is a Sum, and otherwise a Product."""
    first, second = lifted([a, b])
    for x, factor in (first, second), (second, first):
        if factor.fixed.all():
            return sums(name, x[..., None], factor.rest[..., None])
    return each_row(paired([a, b]), lambda x: first.nodes.b.product(name, x[::2], x[1::2]))[..., 0]


def maximum(name: str, *operands: Operand) -> Shaped:
    """The largest of the operands, cell by cell."""
    return maxima(name, paired(operands))


def activation(name: str, x: Shaped, function: Function) -> Shaped:
    """`ramp` (ReLU), `sigmoid`, `tanh` or `square` of each cell."""
    one_of("function", function, "ramp", "sigmoid", "tanh", "square")
    return each_row(x[..., None], lambda wire: x.nodes.b.activation(name, wire, function))[..., 0]


def prelu(name: str, x: Shaped, slope: ArrayLike) -> Shaped:
    """`x` above 0, and `slope * x` below: a leaky or parametric ReLU."""
    slope = np.asarray(slope, float)
    both = paired([x, activation(f"{name}/ramp", x, "ramp")])
    return sums(name, both, np.stack([slope, 1 - slope], axis=-1))


@refusing_unknown
def clip(
    name: str,
    x: Shaped,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    *,
    resolution: float | None = None,
) -> Shaped:
    """`x`, held from `low` to `high`. A `resolution` is the step that default formats give its signals."""
    sign, base = 1.0, np.zeros(())  # the value so far is base + sign * x
    for role, side, bound in ("above", 1.0, low), ("below", -1.0, high):
        if bound is not None:
            gap = side * (base - np.asarray(bound))
            inside = sums(
                f"{name}/{role}", x[..., None], side * sign, gap, learned=False, resolution=resolution
            )
            x, sign, base = activation(f"{name}/{role}/ramp", inside, "ramp"), side, np.asarray(bound)
    return sums(name, x[..., None], sign, base, learned=False, resolution=resolution)


def quantise(name: str, x: Shaped, scale: ArrayLike, low: ArrayLike, high: ArrayLike) -> Shaped:
    """`x / scale` as a whole number from `low` to `high`. A tie rounds up."""
    factor = 1 / np.asarray(scale, float)[..., None]
    steps = sums(f"{name}/steps", x[..., None], factor, TIE_BREAK, resolution=1.0, whole=True)
    return clip(name, steps, low, high, resolution=1.0)


def dense(name: str, x: Shaped, weights: ArrayLike, bias: ArrayLike | None = None) -> Shaped:
    """A linear layer along the last axis, with `weights` [outputs, inputs]."""
    if np.shape(weights)[1:] != x.shape[-1:]:
        raise InputError(f"the weights of {name!r} are {list(np.shape(weights))}, for {x.shape[-1]} inputs")
    return sums(name, x[..., None, :], weights, bias)


def matmul(name: str, a: Operand, b: Operand) -> Shaped:
    """`a @ b`, as in NumPy. Either may be a constant."""
    left, right = lifted([a, b])
    rows = left[..., None, :] if right.ndim > 1 else left
    columns = right.moveaxis(-1, -2) if right.ndim > 1 else right
    if left.ndim == 1:
        rows = left
    elif right.ndim > 1:
        columns = columns[..., None, :, :]
    if rows.shape[-1] != columns.shape[-1]:
        raise InputError(f"{name!r} cannot multiply the shapes {list(left.shape)} and {list(right.shape)}")
    for x, weights in (rows, columns), (columns, rows):
        if weights.fixed.all():
            return sums(name, x, weights.rest)
    return sums(name, multiply(f"{name}/terms", rows, columns), 1.0, learned=False)


def _rows(x: Shaped, axes: Sequence[int]) -> Shaped:
    """With these axes as one, at the end."""
    moved = x.moveaxis(axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: x.ndim - len(axes)], -1)


def reduce(name: str, x: Shaped, axes: Axes, function: Literal["sum", "mean", "max"]) -> Shaped:
    """The `sum`, `mean` or `max` over these axes, which are left with a size of 1."""
    one_of("function", function, "sum", "mean", "max")
    wide = [axis for axis in normalize_axis_tuple(axes, x.ndim) if x.shape[axis] > 1]
    over_time = [axis for axis in wide if x.spans_time(axis)]
    # Within a frame first, which leaves less for delay lines to hold.
    parts = [part for part in ([axis for axis in wide if axis not in over_time], over_time) if part]
    count = math.prod(x.shape[axis] for axis in wide)
    for part in parts:
        own, terms = name if part is parts[-1] else f"{name}/frame", _rows(x, part)
        weight = 1 / count if function == "mean" and part is parts[-1] else 1.0
        y = maxima(own, terms) if function == "max" else sums(own, terms, weight, learned=False)
        x = y.holding(np.expand_dims(y.cells, part))
    return x


def softmax_units(b: Builder, name: str, x: Wire, size: int, log: bool) -> Wire:
    """The soft maximum of each `size` log scores, or its log."""
    behind, _ = b.normalize(f"{name}_behind", x, size)
    if log:
        return b.add(name, behind, b.logsum(f"{name}_sum", behind, size).repeat(size), signs=(1, -1))
    return b.normalize(name, b.activation(f"{name}_odds", behind, "exp"), size)[0]


@refusing_unknown
def softmax(name: str, x: Shaped, axis: int = -1, *, log: bool = False) -> Shaped:
    """The soft maximum along an axis, or its `log`."""
    b = x.nodes.b

    def units(wire: Wire) -> Wire:
        scores = b.add(f"{name}/scores", wire, kind=Kind.LOG)
        return b.add(name, softmax_units(b, f"{name}/shares", scores, x.shape[axis], log), kind=Kind.REAL)

    return each_row(x.moveaxis(axis, -1), units).moveaxis(-1, axis)


def standardise(name: str, x: Shaped, axes: Axes = -1, epsilon: float = 1e-5) -> Shaped:
    """(x − mean) / √(variance + `epsilon`) over these axes: layer normalisation, before its gain and bias."""
    if not epsilon > 0:
        raise InputError(f"the epsilon of {name!r} is {epsilon}; it must be above 0")
    b, axes = x.nodes.b, normalize_axis_tuple(axes, x.ndim)
    rows, last = _rows(x, axes), range(-len(axes), 0)
    size = rows.shape[-1]

    def units(wire: Wire) -> Wire:
        mean = b.sum_groups(f"{name}/mean", wire, size, 1 / size, learned=False)
        centred = b.add(f"{name}/centred", wire, mean.repeat(size), signs=(1, -1))
        squares = b.place(Activation(f"{name}/squares", centred, "square", kind=Kind.PROB))
        variance = b.sum_groups(f"{name}/variance", squares, size, 1 / size, epsilon, learned=False)
        log_gain = b.add(f"{name}/log_gain", b.activation(f"{name}/log", variance, "log"), signs=[-0.5])
        gain = b.activation(f"{name}/gain", log_gain, "exp")
        # Intervals cannot see that a large gain meets only small values.
        return b.add(name, b.product(f"{name}/scaled", centred, gain.repeat(size)), limit=math.sqrt(size))

    return each_row(rows, units).reshape(*x.moveaxis(axes, last).shape).moveaxis(last, axes)
