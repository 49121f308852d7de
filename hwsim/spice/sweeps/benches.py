"""A small netlist for each cell, with the input to sweep. The unit under test is named `out`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hwsim.netlist import Builder, Kind, Netlist, Wire
from hwsim.netlist.wire import Floats
from hwsim.options import one_of

_TABLE = np.geomspace(1e-3, 1, 16)
_INPUTS = {
    Kind.PROB: np.geomspace(1e-4, 1, 25),
    Kind.LOG: np.linspace(-32, 0, 33),
    Kind.REAL: np.linspace(-4, 4, 25),
    Kind.INDEX: np.arange(len(_TABLE), dtype=np.float64),
}


@dataclass(frozen=True)
class CellBench:
    """The first input, x, is swept; the `others` stay."""

    function: str
    circuit: str
    kind: Kind
    others: tuple[float, ...]
    wire: Callable[[Builder, Wire], Wire]

    @property
    def inputs(self) -> Floats:
        return _INPUTS[self.kind]

    def data(self, x: Floats) -> Floats:
        return np.column_stack([x, *(np.full(len(x), other) for other in self.others)])

    def netlist(self, *, bare: bool = False) -> Netlist:
        """If `bare`, only the inputs: what the bench costs without the cell."""
        b = Builder("bench")
        low = 0.0 if self.kind is Kind.PROB else self.inputs[0]
        x = b.input("x", 1 + len(self.others), self.kind, low=low, high=self.inputs[-1])
        return b.build({"out": x if bare else self.wire(b, x)})


BENCHES = {
    "sum": CellBench(
        "0.7 x + 0.2 y, with y = 0.01",
        "a Gilbert splitter per input, whose weights are taps of the ladder, and a mirror and a diode per sum",
        Kind.PROB,
        (0.01,),
        lambda b, x: b.sum("out", x, [[0.7, 0.2]]),
    ),
    "product": CellBench(
        "x y, with y = 0.3",
        "a translinear loop, closed by a switched-capacitor adder",
        Kind.PROB,
        (0.3,),
        lambda b, x: b.product("out", x[:1], x[1:]),
    ),
    "normalize": CellBench(
        "x / (x + y + z), with y = 0.01 and z = 0.02",
        "a many-input translinear pair for the total, and an adder per input",
        Kind.PROB,
        (0.01, 0.02),
        lambda b, x: b.normalize("out", x)[0],
    ),
    "winner-take-all": CellBench(
        "max(x, y), with y = 0.02",
        "an amplifier per input, with wired pull-ups",
        Kind.PROB,
        (0.02,),
        lambda b, x: b.max("out", x)[0],
    ),
    "delay": CellBench(
        "x of the frame before",
        "two adders of weight −1, on opposite phases of the clock",
        Kind.PROB,
        (),
        lambda b, x: b.delay("out", x, [0.5]),
    ),
    "lookup": CellBench(
        "row x of a table of 16 probabilities, from 0.001 to 1",
        "an adder with a capacitor per entry, each switched by its line",
        Kind.INDEX,
        (),
        lambda b, x: b.lookup("out", x, _TABLE),
    ),
    "score-sum": CellBench(
        "x + y − 3, with y = −5",
        "a switched-capacitor adder",
        Kind.LOG,
        (-5.0,),
        lambda b, x: b.sum("out", x, [[1, 1]], [-3]),
    ),
    "score-max": CellBench(
        "max(x, y), with y = −16",
        "an amplifier per input, with wired pull-ups",
        Kind.LOG,
        (-16.0,),
        lambda b, x: b.max("out", x)[0],
    ),
    "logsum": CellBench(
        "log(eˣ + eʸ), with y = −16",
        "a maximum, and a many-input translinear pair on the distances from it",
        Kind.LOG,
        (-16.0,),
        lambda b, x: b.logsum("out", x),
    ),
    "multiply": CellBench(
        "x y, with y = −3",
        "a Gilbert multiplier on small inputs, between adders",
        Kind.REAL,
        (-3.0,),
        lambda b, x: b.product("out", x[:1], x[1:]),
    ),
    "tanh": CellBench(
        "tanh x",
        "a differential pair in weak inversion",
        Kind.REAL,
        (),
        lambda b, x: b.activation("out", x, "tanh"),
    ),
}


def bench_for(cell: str) -> CellBench:
    one_of("the cell", cell, *BENCHES)
    return BENCHES[cell]
