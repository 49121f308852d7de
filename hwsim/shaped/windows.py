"""Padding, convolution and pooling, on arrays [batch, channels, ...] with any number of further axes."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from hwsim.errors import InputError
from hwsim.netlist.wire import Ints
from hwsim.options import check_limit, one_of, refusing_unknown
from hwsim.shaped.arithmetic import maxima, sums
from hwsim.shaped.array import FRAME, MOST_TERMS, Shaped


def pad(x: Shaped, widths: ArrayLike, value: float = 0.0) -> Shaped:
    """`x` with `value` around it. `widths` holds (before, after) for each axis, as for `numpy.pad`."""
    sizes = np.array(np.broadcast_to(np.asarray(widths, np.int64), (x.ndim, 2)))
    check_limit(int(np.prod(sizes.sum(axis=1) + x.shape, dtype=float)), MOST_TERMS, "cells after padding")
    for axis in np.flatnonzero(sizes[:, 0] > 0):
        if not value and (gap := _gap_to_start(x.moveaxis(axis, 0))):
            cells = np.moveaxis(x.nodes.zeroed(x.cells), axis, 0)
            earlier = [cells[0] + FRAME * gap * steps for steps in range(sizes[axis, 0], 0, -1)]
            x, sizes[axis, 0] = x.holding([*earlier, *cells]).moveaxis(0, axis), 0
    return x.holding(np.pad(x.cells, sizes, constant_values=x.nodes.constants(value))) if sizes.any() else x


def _gap_to_start(x: Shaped) -> int:
    """The frames between steps, if a step before the first would precede the sequence; otherwise 0.

    Delay lines that start with zeros then do the padding, and it needs no column of its own.
    """
    if not x.nodes.from_start or len(x) < 2:
        return 0
    gaps, lags = x.cells[0] - x.cells[1], x.lags[0]
    gap, other_node = divmod(int(gaps.flat[0]), FRAME)
    first = (lags < x.nodes.length) & (lags + gap >= x.nodes.length)
    return gap if not other_node and (gaps == gaps.flat[0]).all() and first.all() else 0


def _per_axis(x: Shaped, what: str, values: ArrayLike, least: int = 1, each: tuple[int, ...] = ()) -> Ints:
    shape = x.ndim - 2, *each
    array = np.asarray(values)
    if x.ndim < 3 or array.shape not in ((), each, shape) or array.dtype.kind != "i" or (array < least).any():
        raise InputError(f"{what} {array.tolist()} does not suit an array of shape {list(x.shape)}")
    return np.broadcast_to(array, shape)


def _padding(x: Shaped, padding: ArrayLike) -> Ints:
    """[axes, 2]. Two numbers for two axes are one for each, as in PyTorch."""
    if np.shape(padding) == (x.ndim - 2,):
        padding = np.repeat(padding, 2).reshape(-1, 2)
    return _per_axis(x, "the padding", padding, 0, (2,))


@refusing_unknown
def conv(
    name: str,
    x: Shaped,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: ArrayLike = 1,
    padding: ArrayLike = 0,
    dilation: ArrayLike = 1,
    groups: int = 1,
) -> Shaped:
    """A convolution as in PyTorch, with `weights` [outputs, channels / groups, ...].

    `stride`, `dilation` and `padding` are one number, or one for each axis. Uneven padding is a pair
    (before, after) for each axis or, along a single axis, that pair alone.
    """
    kernel, axes = np.asarray(weights, float), x.ndim - 2
    if kernel.ndim != x.ndim or kernel.shape[1] * groups != x.shape[1] or len(kernel) % groups:
        given = f"{list(kernel.shape)} in {groups} groups"
        raise InputError(f"the weights of {name!r} are {given}, for an array of shape {list(x.shape)}")
    strides, dilations = _per_axis(x, "the stride", stride), _per_axis(x, "the dilation", dilation)
    x = pad(x, [(0, 0), (0, 0), *_padding(x, padding)])
    spans = (np.array(kernel.shape[2:]) - 1) * dilations + 1
    if (spans > x.shape[2:]).any():
        raise InputError(f"{name!r} spans {spans.tolist()}, but is given only {list(x.shape[2:])}")
    windows = sliding_window_view(x.cells, tuple(spans), tuple(range(2, x.ndim)))
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    check_limit(windows.size * len(kernel) // groups, MOST_TERMS, "products in one operator")
    # As [batch, position..., group, output, tap and channel]: every position runs through the kernel in turn.
    grouped = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    terms = np.moveaxis(grouped, (1, 2), (1 + axes, -1))
    terms = terms.reshape(*terms.shape[: 2 + axes], 1, -1)
    kernel = np.moveaxis(kernel, 1, -1).reshape(groups, len(kernel) // groups, -1)
    offsets = None if bias is None else np.reshape(bias, (groups, -1))
    # Leaving out a few zeros would give each channel addresses of its own, which costs folded hardware more.
    y = sums(name, x.holding(terms), kernel, offsets, keep_zeros=bool(np.mean(kernel != 0) > 0.5))
    return y.reshape(*y.shape[:-2], -1).moveaxis(-1, 1)


@refusing_unknown
def pool(
    name: str,
    x: Shaped,
    size: ArrayLike,
    function: Literal["mean", "max"],
    *,
    stride: ArrayLike | None = None,
    padding: ArrayLike = 0,
    dilation: ArrayLike = 1,
    ceil: bool = False,
    count_padding: bool = True,
) -> Shaped:
    """The `mean` or `max` of each window, as in PyTorch. The `stride` is by default the window's `size`.

    With `ceil`, a last window may hang over the end. A mean counts padding as zeros if `count_padding`.
    """
    one_of("function", function, "mean", "max")
    sizes, dilations = _per_axis(x, "the size", size), _per_axis(x, "the dilation", dilation)
    strides = sizes if stride is None else _per_axis(x, "the stride", stride)
    pads = _padding(x, padding)
    # One axis at a time, and time last, which leaves less for delay lines to hold.
    order = sorted(range(len(sizes)), key=lambda i: x.spans_time(2 + i))
    divisor = 1  # what the axes so far have left for the last one to divide by
    for i in order:
        x, own = x.moveaxis(2 + i, -1), name if i == order[-1] else f"{name}/axis{2 + i}"
        length, (before, after) = x.shape[-1], pads[i]
        room = length + before + after - (sizes[i] - 1) * dilations[i] - 1
        check_limit(int(max(before, after, sizes[i])), 4096, "cells in a window or its padding")
        starts = np.arange(0, room + (strides[i] if ceil else 1), strides[i]) - before
        places = starts[starts < length if ceil else slice(None), None] + dilations[i] * np.arange(sizes[i])
        inside = (places >= 0) & (places < length)
        if not len(places) or not (inside.any(axis=1).all() or (function == "mean" and count_padding)):
            raise InputError(f"a window of {name!r} does not fit, or holds only padding")
        nearest = np.take_along_axis(places.clip(0, length - 1), inside.argmax(axis=1, keepdims=True), 1)
        terms = x[..., np.where(inside, places, nearest)]
        if sizes[i] == 1 and inside.all() and (divisor == 1 or i != order[-1]):
            x = terms[..., 0]
        elif function == "max":
            x = maxima(own, terms)
        else:
            counts = (places < length + after if count_padding else inside).sum(axis=1, keepdims=True)
            if i != order[-1] and not np.ptp(counts):
                counts, divisor = np.ones_like(counts), divisor * counts[0, 0]
            x = sums(own, terms, inside / (counts * (divisor if i == order[-1] else 1)), learned=False)
        x = x.moveaxis(-1, 2 + i)
    return x
