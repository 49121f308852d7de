"""Small made-up designs at chosen widths: some that the quick estimate is calibrated on, and ten that test it."""

from dataclasses import dataclass, replace

import numpy as np

from hwsim import networks
from hwsim.design import Design
from hwsim.fixed.lower import Relative
from hwsim.models import HMM, Discrete, Gaussian, ModelSet
from hwsim.netlist import Builder, Kind
from hwsim.tuning.space import Point, Space, fitted, with_fraction


@dataclass(frozen=True)
class Sample:
    """`size` is models × states × symbols or features; for `perceptron`, the sizes of its layers.

    Probabilities and reals get `bits` bits, and scores 6 whole bits and the rest; None keeps the defaults.
    """

    network: str
    size: tuple[int, int, int]
    bits: int | None
    fold: bool | int = False
    coarse: bool = False
    rounding: str = "nearest"
    reloadable: bool = False

    def __str__(self):
        folded = "" if not self.fold else "folded" if self.fold is True else f"folded by {self.fold}"
        notes = [
            f"{self.network} {'×'.join(map(str, self.size))}",
            f"{self.bits or 'default'} bits",
            folded,
            "coarse" * self.coarse,
            "floor" * (self.rounding == "floor"),
            "reloadable" * self.reloadable,
        ]
        return ", ".join(filter(None, notes))

    def design(self):
        design = Design(
            self._net(np.random.default_rng(self.size)), fold=self.fold, reloadable=self.reloadable
        )
        if self.bits is None:
            return design
        space, path, formats = Space(design, design.exported, {}), design.datapath, {}
        for name, kind in space.kinds.items():
            form = path.formats[name]
            if kind is Kind.REAL:
                fraction = form.fraction + self.bits - fitted(form, path.bounds[0][name]).bits
            else:
                fraction = self.bits if kind is Kind.PROB else self.bits - 6
            form = with_fraction(form, fraction)
            if isinstance(path.net.drivers.get(name), Relative):
                form = replace(form, bits=self.bits)
            formats[name] = replace(form, rounding=self.rounding) if name in path.net.signals else form
        coarse = dict.fromkeys(space.bands, 0) if self.coarse else {}
        return replace(design, formats=space.final(Point(formats, coarse)))

    def _net(self, rng):
        if self.network == "perceptron":
            b = Builder()
            x = b.input("x", self.size[0], low=-1, high=1)
            for layer, size in enumerate(self.size[1:]):
                x = b.activation("hidden", x, "sigmoid") if layer else x
                x = b.sum(f"layer{layer}", x, rng.normal(size=(size, len(x))), rng.normal(size=size))
            return b.build({"winner": b.max("pick", x)[1]})
        models = ModelSet(tuple(self._model(rng, f"m{i}") for i in range(self.size[0])))
        return networks.build(models, "viterbi" if self.network == "gaussian" else self.network)

    def _model(self, rng, name):
        _, states, width = self.size
        if self.network == "gaussian":
            shape = states, 1, width
            emission = Gaussian(rng.normal(size=shape), rng.uniform(0.5, 2, shape), np.ones((states, 1)))
        else:
            emission = Discrete(0.02 / width + 0.98 * rng.dirichlet(np.full(width, 0.4), states))
        if self.network in ("predictor", "classifier"):
            rows = 0.1 / states + 0.9 * rng.dirichlet(np.full(states, 0.5), states + 1)
            return HMM(name, rows[0], rows[1:], emission)
        stay = np.append(rng.uniform(0.5, 0.9, states - 1), 1.0)
        return HMM(name, np.eye(states)[0], np.diag(stay) + np.diag(1 - stay[:-1], 1), emission)


CALIBRATION = [
    Sample("viterbi", (3, 4, 16), 7),
    Sample("viterbi", (3, 5, 64), 6, coarse=True),
    Sample("viterbi", (4, 6, 32), 7, True),
    Sample("predictor", (1, 3, 4), 6),
    Sample("predictor", (1, 8, 4), 8, True),
    Sample("classifier", (2, 2, 4), 6),
    Sample("classifier", (2, 4, 6), 7, True),
    Sample("gaussian", (2, 2, 2), 7),
    Sample("gaussian", (3, 5, 6), 8, True),
    Sample("perceptron", (4, 3, 2), 6),
    Sample("perceptron", (12, 8, 4), 8, True),
    Sample("viterbi", (10, 8, 64), 6, True, coarse=True),
    Sample("viterbi", (2, 3, 4), None),
    Sample("viterbi", (2, 3, 4), None, True),
    Sample("viterbi", (4, 4, 8), 8, 8, coarse=True),
    Sample("viterbi", (2, 8, 8), 9, coarse=True, rounding="floor"),
    Sample("predictor", (1, 4, 3), 5, rounding="floor"),
    Sample("predictor", (1, 2, 2), 10),
    Sample("predictor", (1, 16, 4), 10, True, rounding="floor"),
    Sample("predictor", (1, 4, 4), 6, 8),
    Sample("classifier", (3, 3, 4), 9, True, rounding="floor"),
    Sample("gaussian", (2, 3, 3), 6, rounding="floor"),
    Sample("gaussian", (2, 4, 3), 10, True),
    Sample("perceptron", (6, 4, 3), 8, rounding="floor"),
    Sample("perceptron", (6, 4, 3), 5, 12),
    Sample("viterbi", (2, 4, 8), 7, reloadable=True),
    Sample("predictor", (1, 6, 4), 7, True, reloadable=True),
    Sample("viterbi", (6, 3, 128), 7, True, rounding="floor"),
    Sample("viterbi", (6, 3, 4), 6, coarse=True),
    Sample("classifier", (2, 2, 3), 8, rounding="floor"),
]
HELD_OUT = [
    Sample("viterbi", (4, 5, 32), 7, coarse=True),
    Sample("viterbi", (2, 6, 12), 10),
    Sample("predictor", (1, 4, 5), 7),
    Sample("gaussian", (3, 2, 2), 8, rounding="floor"),
    Sample("perceptron", (5, 5, 3), 7),
    Sample("viterbi", (8, 6, 48), 8, True, coarse=True),
    Sample("predictor", (1, 12, 6), 9, True),
    Sample("classifier", (3, 5, 8), 8, True),
    Sample("gaussian", (4, 6, 8), 9, True),
    Sample("viterbi", (3, 6, 16), 9, 9),
]
