"""A neural net is a chain of layers, each of which turns one vector a frame into another.

Every net that hwsim trains or imports is made of these few, so one file format and one builder serve all.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, assert_never

import numpy as np

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.columns import Columns
from hwsim.models.parameter_kinds import plain_kind
from hwsim.models.rules import Floats, Integers
from hwsim.netlist import Delay, Kind, Netlist, Sum, Unit, Wire
from hwsim.options import check_count, check_limit, one_of
from hwsim.speech.frontend import Frontend, check_frontend

MAX_LAYERS = 256
MAX_LAG = 512
FUNCTIONS = ("ramp", "tanh", "sigmoid", "softmax", "log_softmax")


def _array(layer: object, field: str, **axes: int | None) -> Floats:
    """Replace a field with its checked, read-only copy."""
    array = rules.finite_array(getattr(layer, field), field, axes)
    object.__setattr__(layer, field, array)
    return array


def _positive(layer: object, field: str) -> None:
    value = getattr(layer, field)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 1e-9 < value < 1e9:
        raise InputError(f"{field} is {value!r:.40}; it must be a number between 1e-9 and 1e9")


@dataclass(frozen=True, eq=False)
class Dense:
    """`weights` [nodes, inputs] times the input, plus `bias`. A weight of 0 costs no hardware."""

    weights: Floats
    bias: Floats

    def __post_init__(self) -> None:
        _array(self, "bias", nodes=len(_array(self, "weights", nodes=None, inputs=None)))


@dataclass(frozen=True, eq=False)
class Apply:
    """A `function` of each value or, for the soft maxima, of all together."""

    function: str

    def __post_init__(self) -> None:
        one_of("function", self.function, *FUNCTIONS)


@dataclass(frozen=True, eq=False)
class Window:
    """A tapped delay line: output i is input `elements[i]` of `lags[i]` frames ago.

    Before a sequence's start the input counts as `rest`.
    """

    elements: Integers
    lags: Integers
    rest: Floats

    def __post_init__(self) -> None:
        inputs, taps = len(_array(self, "rest", inputs=None)), len(_array(self, "elements", taps=None))
        object.__setattr__(self, "elements", rules.whole_numbers(self.elements, "elements", inputs))
        lags = rules.whole_numbers(_array(self, "lags", taps=taps), "lags", MAX_LAG + 1)
        object.__setattr__(self, "lags", lags)

    @classmethod
    def over(cls, size: int, lags: Any) -> Window:
        """Whole frames, at each of these lags."""
        return cls(np.tile(np.arange(size), len(lags)), np.repeat(lags, size), np.zeros(size))


@dataclass(frozen=True, eq=False)
class Largest:
    """The largest of each `group` consecutive values."""

    group: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "group", check_count(self.group, "group"))


@dataclass(frozen=True, eq=False)
class Kernels:
    """exp(−|x − c|² / 2 `width`²) for each row c of `centres`."""

    centres: Floats
    width: float

    def __post_init__(self) -> None:
        _array(self, "centres", nodes=None, inputs=None)
        _positive(self, "width")


@dataclass(frozen=True, eq=False)
class Recurrent:
    """tanh(`weights` · [the input, this layer's last output] + `bias`), starting from 0."""

    weights: Floats
    bias: Floats

    def __post_init__(self) -> None:
        _array(self, "bias", nodes=len(_array(self, "weights", nodes=None, inputs=None)))


@dataclass(frozen=True, eq=False)
class Integrate:
    """Each value's sum since the sequence's start, in nats."""


@dataclass(frozen=True, eq=False)
class Align:
    """The Viterbi net: each chain's best path, given a log score for each of its states.

    `moves` [chains, from, to] weighs the transitions; a weight of 1 is free. A path starts in a chain's
    first state, and ends anywhere.
    """

    moves: Floats

    def __post_init__(self) -> None:
        moves = rules.probabilities(self.moves, "moves", {"chains": None, "from": None, "to": None})
        if moves.shape[1] != moves.shape[2] or not moves.any(axis=2).all():
            raise InputError("moves must be square for each chain, with a way on from every state")
        object.__setattr__(self, "moves", moves)


@dataclass(frozen=True, eq=False)
class Closeness:
    """1 for the best score, falling to 0 for one that is `nats` or more behind it."""

    nats: float

    def __post_init__(self) -> None:
        _positive(self, "nats")


@dataclass(frozen=True, eq=False)
class Wired:
    """A first layer that is any netlist from the input `features` to one output, such as an imported graph.

    With `at_end`, only its output at a sequence's end is an answer.
    """

    net: Netlist
    at_end: bool = False

    def __post_init__(self) -> None:
        if [(x.name, x.kind) for x in self.net.inputs] != [("features", Kind.REAL)] or len(
            self.net.outputs
        ) != 1:
            raise InputError("its netlist must have one input, the signed real 'features', and one output")

    @property
    def output(self) -> Wire:
        return next(iter(self.net.outputs.values()))


Layer = Dense | Apply | Window | Largest | Kernels | Recurrent | Integrate | Align | Closeness | Wired


def output_size(layer: Layer, size: int) -> int:
    """How many values a layer gives for `size` values. It is an `InputError` if it cannot take that many."""
    match layer:
        case Dense(matrix) | Kernels(matrix):
            gives, takes = matrix.shape
        case Recurrent(weights):
            gives, takes = len(weights), weights.shape[1] - len(weights)
        case Window():
            gives, takes = len(layer.elements), len(layer.rest)
        case Align(moves):
            gives, takes = len(moves), len(moves) * moves.shape[1]
        case Wired(net):
            gives, takes = len(layer.output), len(net.inputs[0].low)
        case Largest(group):
            if size % group:
                raise InputError(f"{size} values do not make groups of {group}")
            return size // group
        case Apply() | Integrate() | Closeness():
            return size
        case _:
            assert_never(layer)
    if size != takes:
        raise InputError(f"it takes {takes} values, but is given {size}")
    return gives


def layer_name(layer: Layer) -> str:
    """In a model file, and in front of its number in the names of its units."""
    return type(layer).__name__.lower()


def input_bounds(X: Floats) -> tuple[Floats, Floats]:
    """What hardware should hold of each feature, given examples: their range, and half as much again each way."""
    room = np.ptp(X, axis=0) / 2
    return X.min(axis=0) - room, X.max(axis=0) + room


def nearness(codewords: Any, gain: float = 1.0) -> tuple[Any, Any]:
    """Section 4: weights and biases that give −|x − c|²/2 for each codeword c, less the −|x|²/2 that all share."""
    return gain * codewords, -gain * (codewords**2).sum(axis=1) / 2


@dataclass(frozen=True, eq=False)
class NeuralNet:
    """`layers` in order; the last gives a score for each of `labels`, or one whose sign picks between two.

    A net without labels decides nothing: its last layer rebuilds the input from the code before it.
    Hardware holds each input from `low` to `high`. `frontend` turns audio into the input.
    HTK feature files must be of the `parameter_kind`, if there is one.
    """

    kind: str
    layers: tuple[Layer, ...]
    labels: tuple[str, ...]
    low: Floats
    high: Floats
    frontend: Frontend | None = None
    columns: Columns | None = None
    parameter_kind: str | None = None

    def __post_init__(self) -> None:
        rules.check_name(self.kind, "the kind")
        size = len(_array(self, "low", inputs=None))
        if (self.low > _array(self, "high", inputs=size)).any():
            raise InputError("an input's low bound is above its high bound")
        check_frontend(self.frontend, size, "features")
        if self.parameter_kind is not None:
            object.__setattr__(self, "parameter_kind", plain_kind(self.parameter_kind))
        object.__setattr__(self, "layers", tuple(self.layers))
        object.__setattr__(self, "labels", tuple(rules.check_name(x, "a label") for x in self.labels))
        rules.check_distinct(self.labels, "labels")
        check_limit(len(self.layers), MAX_LAYERS, "layers")
        if not self.layers:
            raise InputError("the net has no layers")
        for number, layer in enumerate(self.layers):
            with rules.about(f"layer {number}"):
                size = output_size(layer, size)
                if isinstance(layer, Wired) and number:
                    raise InputError("a netlist must be the first layer")
                if isinstance(layer, Integrate) and number < len(self.layers) - 1:
                    raise InputError("sums over time have no bound, so they must be the last layer")
        if sum(isinstance(layer, Align) for layer in self.layers) > 1:
            raise InputError("a net may align only once")
        if size != (len(self.labels) or len(self.low)) and (size, len(self.labels)) != (1, 2):
            wanted = f"{len(self.labels)} labels" if self.labels else f"{len(self.low)} inputs to rebuild"
            raise InputError(f"the last layer gives {size} values, but there are {wanted}")

    @property
    def over_time(self) -> bool:
        """Whether it sums, aligns or recurs over a whole sequence, and so decides at the end."""
        return any(
            isinstance(x, Integrate | Align) or (isinstance(x, Wired) and x.at_end) for x in self.layers
        )

    @property
    def _wired_units(self) -> tuple[Unit, ...]:
        return first.net.units if isinstance(first := self.layers[0], Wired) else ()

    @property
    def static(self) -> bool:
        """Whether it remembers no earlier frame, so that each row of data is a pattern of its own."""
        return not self.over_time and not any(
            isinstance(part, Recurrent | Delay) or (isinstance(part, Window) and part.lags.any())
            for part in (*self.layers, *self._wired_units)
        )

    @property
    def weights(self) -> int:
        """How many multiplications by a constant one frame takes."""
        matrices = (getattr(layer, "weights", getattr(layer, "centres", 0)) for layer in self.layers)
        wired = sum(
            len(unit.x) for unit in self._wired_units if isinstance(unit, Sum) and unit.weights.learned
        )
        return wired + sum(int(np.count_nonzero(matrix)) for matrix in matrices)
