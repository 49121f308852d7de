"""Tensors that depend on a graph's input, and the layers that compute them one frame at a time.

An imported graph is run once, on a tensor whose cells name values instead of holding them. Reshaping
only moves the names about, and arithmetic makes a new `Stage`. When the stages become layers, values
that are the same function of inputs a few frames apart become one node and a delay line. So a
convolution costs one column of hardware, plus one for each column that its padding touches.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.neural.layers import Apply, Dense, Largest, Layer, Window
from hwsim.models.rules import Floats, Integers
from hwsim.options import check_limit
from hwsim.reference.spec import FUNCTIONS


@dataclass(frozen=True, eq=False)
class Frames:
    """The input. Value i is feature `elements[i]` of `lags[i]` frames ago."""

    elements: Integers
    lags: Integers


@dataclass(frozen=True, eq=False)
class Sums:
    """Value i is `bias[i]` plus `weights[i]` times the values `terms[i]` of `source`."""

    source: Stage
    terms: Integers
    weights: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class Maxima:
    """Value i is the largest of the values `terms[i]` of `source`."""

    source: Stage
    terms: Integers


@dataclass(frozen=True, eq=False)
class Mapped:
    """Value i is a `function` of value i of `source`."""

    source: Stage
    function: str


@dataclass(frozen=True, eq=False)
class Shares:
    """A soft maximum, or its log, over each row of `terms`. Its values lie row after row."""

    source: Stage
    terms: Integers
    function: str


Stage = Frames | Sums | Maxima | Mapped | Shares


def numbered(shape: tuple[int, ...]) -> Integers:
    return np.arange(np.prod(shape, dtype=np.int64)).reshape(shape)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Each of `cells` is the number of one of the stage's values."""

    stage: Stage
    cells: Integers

    def sums(self, terms: Integers, weights: Any, bias: Any = 0.0) -> Tensor:
        """Weighted sums along the last axis of `terms`, which are cells of this tensor, or −1 for a zero."""
        shape = np.broadcast_shapes(terms.shape, np.shape(weights))
        check_limit(int(np.prod(shape)), rules.MAX_TABLE_ENTRIES, "products")
        weights = np.where(terms < 0, 0.0, weights).reshape(-1, shape[-1])
        flat = np.broadcast_to(np.maximum(terms, 0), shape).reshape(weights.shape)
        stage = Sums(self.stage, flat, weights, np.broadcast_to(bias, shape[:-1]).astype(float).ravel())
        return Tensor(stage, numbered(shape[:-1]))

    def maxima(self, terms: Integers) -> Tensor:
        return Tensor(Maxima(self.stage, terms.reshape(-1, terms.shape[-1])), numbered(terms.shape[:-1]))

    def mapped(self, function: str) -> Tensor:
        return replace(self, stage=Mapped(self.stage, function))

    def shares(self, axis: int, function: str) -> Tensor:
        terms = np.moveaxis(self.cells, axis, -1)
        stage = Shares(self.stage, terms.reshape(-1, terms.shape[-1]), function)
        return Tensor(stage, np.moveaxis(numbered(terms.shape), -1, axis))

    def scaled(self, factor: Any, offset: Any = 0.0) -> Tensor:
        """`factor` times this plus `offset`, broadcast. After a sum, that only changes the sum's constants."""
        cells, factor, offset = np.broadcast_arrays(self.cells, factor, offset)
        if not isinstance(stage := self.stage, Sums):
            return self.sums(cells[..., None], factor[..., None], offset)
        terms, weights = stage.terms[cells], stage.weights[cells] * factor[..., None]
        return Tensor(stage.source, cells).sums(terms, weights, stage.bias[cells] * factor + offset)


def _in_order_of_appearance(rows: Floats) -> tuple[Integers, Integers]:
    """Where each distinct row first stands, and which of those each row equals."""
    seen: dict[bytes, int] = {}
    which = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in rows + 0.0])
    return np.unique(which, return_index=True)[1], which


class Chain:
    """The layers so far. `rest` is the last one's output after an endless run of the resting input."""

    def __init__(self, rest: Floats) -> None:
        self.layers: list[Layer] = []
        self.rest = rest

    @property
    def memory(self) -> int:
        """How many frames back the layers can see."""
        return sum(int(layer.lags.max()) for layer in self.layers if isinstance(layer, Window))

    def give(self, stage: Stage, values: Integers) -> None:
        """Add layers until the last one's output is these values of the stage, in order."""
        self._tap(*self._compute(stage, values))

    def _add(self, layer: Layer, rest: Floats) -> None:
        self.layers.append(layer)
        self.rest = rest

    def _tap(self, elements: Integers, lags: Integers) -> None:
        if lags.any() or not np.array_equal(elements, np.arange(len(self.rest))):
            self._add(Window(elements, lags, self.rest), self.rest[elements])

    def _compute(self, stage: Stage, values: Integers) -> tuple[Integers, Integers]:
        """Add the layers for these values. Each is then an element of the last layer, some frames ago."""
        if isinstance(stage, Frames):
            return stage.elements[values], stage.lags[values]
        if isinstance(stage, Mapped):
            found = self._compute(stage.source, values)
            self._add(Apply(stage.function), FUNCTIONS[stage.function](self.rest))
            return found
        if isinstance(stage, Shares):
            row, place = np.divmod(values, stage.terms.shape[1])
            if (row != row.flat[0]).any():
                raise InputError("a Softmax is supported only as one distribution, over the outputs")
            self.give(stage.source, stage.terms[row.flat[0]])
            self._add(Apply(stage.function), self.rest)
            return place, np.zeros_like(place)
        wanted, back = np.unique(values, return_inverse=True)
        elements, lags = (self._sums if isinstance(stage, Sums) else self._maxima)(stage, wanted)
        return elements[back].reshape(values.shape), lags[back].reshape(values.shape)

    def _maxima(self, stage: Any, values: Integers) -> tuple[Integers, Integers]:
        elements, lags = self._compute(stage.source, stage.terms[values])
        newest = lags.min(axis=1)
        lags = lags - newest[:, None]
        nodes, which = _in_order_of_appearance(np.hstack([elements, lags]))
        self._tap(elements[nodes].ravel(), lags[nodes].ravel())
        self._add(Largest(lags.shape[1]), self.rest.reshape(len(nodes), -1).max(axis=1))
        return which, newest

    def _sums(self, stage: Any, values: Integers) -> tuple[Integers, Integers]:
        weights, bias, terms = stage.weights[values], stage.bias[values], stage.terms[values]
        live = weights != 0
        if not live.any():
            raise InputError("its output does not depend on its input: a layer's weights are all 0")
        elements, lags = np.zeros((2, *terms.shape), np.int64)
        elements[live], lags[live] = self._compute(stage.source, terms[live])
        newest = np.where(live, lags, lags.max()).min(axis=1) * live.any(axis=1)
        lags = (lags - newest[:, None]) * live
        nodes, which = _in_order_of_appearance(np.column_stack([elements, lags, weights, bias]))
        rows, columns = np.nonzero(live[nodes])
        places = (lags * len(self.rest) + elements)[nodes][rows, columns]
        if lags.any():
            taps, places = np.unique(places, return_inverse=True)
            self._tap(taps % len(self.rest), taps // len(self.rest))
        check_limit(len(nodes) * len(self.rest), rules.MAX_TABLE_ENTRIES, "weights in a layer")
        matrix = np.zeros((len(nodes), len(self.rest)))
        np.add.at(matrix, (rows, places), weights[nodes][rows, columns])
        self._add(Dense(matrix, bias[nodes]), matrix @ self.rest + bias[nodes])
        return which, newest
