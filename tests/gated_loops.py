"""Random loops with gates, each written once as equations and then run in two ways: as wires, and in NumPy."""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.special import expit

from hwsim.netlist import Builder, Kind, join

FUNCTIONS = {"sigmoid": expit, "tanh": np.tanh, "ramp": lambda x: np.maximum(x, 0)}


class Numbers:
    """The operations of a cell, on arrays [..., size]."""

    def layer(self, function, weights, bias, *parts):
        return FUNCTIONS[function](np.concatenate(parts, axis=-1) @ weights.T + bias)

    def times(self, a, b):
        return a * b

    def add(self, *terms, signs=None, bias=None):
        return sum(s * x for s, x in zip(signs or [1] * len(terms), terms, strict=True)) + (bias or 0)


class Wires:
    """The same operations, as units."""

    def __init__(self):
        self.b, self.names = Builder("gated loop"), (f"u{i}" for i in count())

    def layer(self, function, weights, bias, *parts):
        return self.b.activation(
            next(self.names), self.b.sum(next(self.names), join(parts), weights, bias), function
        )

    def times(self, a, b):
        return self.b.product(next(self.names), a, b)

    def add(self, *terms, signs=None, bias=None):
        return self.b.add(next(self.names), *terms, signs=signs, bias=bias)


def weighted(op, z, n, h):
    return op.add(op.times(op.add(z, signs=[-1], bias=1), n), op.times(z, h))


def towards_state(op, z, n, h):
    return op.add(n, op.times(z, op.add(h, n, signs=[1, -1])))


def towards_candidate(op, z, n, h):
    return op.add(h, op.times(op.add(z, signs=[-1], bias=1), op.add(n, h, signs=[1, -1])))


def multiplied_out(op, z, n, h):
    return op.add(n, op.times(z, h), op.times(z, n), signs=[1, 1, -1])


MIXES = [weighted, towards_state, towards_candidate, multiplied_out]  # all are (1 − z) n + z h


def gru(op, layer, mix, x, h, c):
    z, r = layer("keep", x, h), layer("sigmoid", x, h)
    return mix(op, z, layer("tanh", x, op.times(r, h)), h), None


def minimal(op, layer, mix, x, h, c):
    z = layer("keep", x, h)
    return mix(op, z, layer("tanh", x, op.times(z, h)), h), None


def rectified(op, layer, mix, x, h, c):
    return mix(op, layer("keep", x, h), layer("ramp", x, layer("tanh", x, h)), h), None


def lstm(op, layer, mix, x, h, c):
    c = op.add(op.times(layer("keep", x, h), c), op.times(layer("sigmoid", x, h), layer("tanh", x, h)))
    return op.times(layer("sigmoid", x, h), layer("squash", c)), c


def peephole(op, layer, mix, x, h, c):
    c = op.add(op.times(layer("keep", x, h, c), c), op.times(layer("sigmoid", x, h, c), layer("tanh", x, h)))
    return op.times(layer("sigmoid", x, h, c), layer("squash", c)), c


def mixture(op, layer, mix, x, h, c):
    """Two gates that do not add up to 1, into a state that a third gate mixes in."""
    c = op.add(op.times(layer("keep", x), c), op.times(layer("sigmoid", h), layer("ramp", x, h)))
    return mix(op, layer("keep", x, h), layer("tanh", x, c), h), c


CELLS = [gru, lstm, minimal, mixture, rectified, peephole]


@dataclass(frozen=True)
class Loop:
    """A cell of `size` elements on inputs within ±`swing`. `gain` scales its weights, and `keep` holds its state."""

    cell: object
    mix: object = weighted
    size: int = 4
    inputs: int = 3
    swing: float = 1.0
    gain: float = 1.0
    keep: float = 0.0
    seed: int = 0

    @classmethod
    def random(cls, seed):
        rng = np.random.default_rng(seed)
        size, inputs = rng.integers(1, 9), rng.integers(1, 6)
        swing, gain = 10 ** rng.uniform(-2, 2), 2 ** rng.uniform(-3, 2.5)
        cell, mix = CELLS[seed % len(CELLS)], MIXES[rng.integers(len(MIXES))]
        return cls(cell, mix, size, inputs, swing, gain, rng.choice([0, 1, 3, 7]), seed)

    def equations(self, op):
        """A function from (x, h, c) to the next (h, c). A layer's weights are drawn at its first use."""
        rng, drawn = np.random.default_rng([self.seed, 1]), {}

        def step(x, h, c):
            numbers = count()

            def layer(function, *parts):
                if function == "squash":
                    return op.layer("tanh", np.eye(self.size), 0.0, *parts)
                if (number := next(numbers)) not in drawn:
                    scales = np.concatenate(
                        [[1 / self.swing] * self.inputs if part is x else [1] * self.size for part in parts]
                    )
                    weights = (
                        rng.normal(0, self.gain / np.sqrt(len(scales)), (self.size, len(scales))) * scales
                    )
                    drawn[number] = weights, rng.normal(self.keep * (function == "keep"), 0.3, self.size)
                return op.layer(function.replace("keep", "sigmoid"), *drawn[number], *parts)

            return self.cell(op, layer, self.mix, x, h, c)

        return step

    def net(self):
        """Its outputs are `h` and, if the cell has one, `c`."""
        op = Wires()
        x = op.b.input("x", self.inputs, low=-self.swing, high=self.swing)
        earlier = [op.b.later(f"earlier_{name}", self.size, Kind.REAL) for name in "hc"]
        states = dict(zip("hc", self.equations(op)(x, *earlier), strict=True))
        states = {name: wire for name, wire in states.items() if wire is not None}
        for name, wire in states.items():
            op.b.delay(f"earlier_{name}", wire)
        return op.b.build(states)

    def run(self, X, nudge=0.0):
        """h and c as [frames, 2, ..., size], for X [frames, ..., inputs]. Each frame disturbs them by `nudge`."""
        step, rows, state = self.equations(Numbers()), [], np.zeros((2, *X.shape[1:-1], self.size))
        for x, noise in zip(
            X, np.random.default_rng(0).normal(0, nudge, (len(X), *state.shape)), strict=True
        ):
            h, c = step(x, *(state + noise))
            rows.append(state := np.array([h, 0 * h if c is None else c]))
        return np.array(rows)

    def signals(self):
        """Inputs of several sorts, none of them like the stimulus that chooses formats."""
        rng, shape = np.random.default_rng([self.seed, 2]), (300, self.inputs)
        slow = np.sin(np.arange(4000)[:, None] * rng.uniform(0.001, 0.1, self.inputs))
        found = {
            "quiet": rng.normal(0, 0.01, shape),
            "loud": rng.choice([-1.0, 1.0], shape),
            "constant": np.tile(rng.choice([-1.0, 1.0], self.inputs), (2000, 1)),
            "long": np.clip(slow + rng.normal(0, 0.1, slow.shape), -1, 1),
        }
        return {name: self.swing * X for name, X in found.items()}
