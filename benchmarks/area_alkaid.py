"""The same arithmetic from hwsim and from alkaid, in iCE40 LUT4s: `python benchmarks/area_alkaid.py [CASE...]`.

Needs the `bench` extra, and for the Viterbi step the outside data. Each case is one block of
combinational logic with no stream interface, from the same integer weights at the same widths; both
blocks must give the same outputs on random inputs. Yosys runs two scripts on each: the stock one, and
one that fixes the adders before flattening, which suits alkaid's Verilog better. alkaid is built with
and without its three-input adders, and its smaller result counts.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from alkaid.codegen import RTLModel
from alkaid.trace import FVArray, trace
from amaranth.back import verilog
from amaranth.hdl import Shape
from amaranth.lib.wiring import Component, In, Out
from places import DATA
from scipy.linalg import block_diag

import hwsim
from hwsim.batchsim import BatchSimulator
from hwsim.design import Design
from hwsim.fixed import Format
from hwsim.netlist import Builder, Input, Kind
from hwsim.rtl.arithmetic.elements import Arithmetic, from_code
from hwsim.rtl.arithmetic.logic import Logic, Number
from hwsim.rtl.parallel import Parallel
from hwsim.rtl.weights import Weights
from hwsim.synth import PARTS, fpga

SCRIPTS = {"stock": [], "adders first": ["hierarchy -top top", "proc", "opt", "wreduce", "alumacc"]}


@dataclass(frozen=True)
class Case:
    design: Design
    rival: Callable[..., FVArray]  # the same function of the inputs' codes, for alkaid to trace


def matrix(size, weight_bits, input_bits):
    weights = np.random.default_rng(size).integers(
        -(2 ** (weight_bits - 1)), 2 ** (weight_bits - 1), (size, size)
    )
    b = Builder()
    net = b.build({"y": b.sum("y", b.input("x", size, low=-1, high=1), weights)})
    formats = {
        "x": Format(input_bits, signed=True),
        "y.weights": Format(weight_bits, signed=True),
        "y": Format(input_bits + weight_bits + size.bit_length(), signed=True),
    }
    return Case(Design(net, formats), lambda x: x @ weights.T)


def forward(states=4, symbols=16):
    """(state × transitions) × emission[symbol], for a dense random model: 10-bit states, 8-bit probabilities."""
    rng = np.random.default_rng(0)
    transmat, table = rng.dirichlet(np.ones(states), states), rng.dirichlet(np.ones(symbols), states).T
    b = Builder()
    predicted = b.sum("predicted", b.input("x", states, Kind.PROB), transmat.T)
    joint = b.product(
        "y", predicted, b.lookup("emission", b.symbols("symbol", len(table), source="U"), table)
    )
    formats = dict.fromkeys(["x", "predicted", "y"], Format(10, 10, rounding="floor"))
    formats |= dict.fromkeys(["predicted.weights", "emission", "emission.table"], Format(8, 8))
    design = Design(b.build({"y": joint}), formats)
    transitions = design.datapath.constants["predicted.weights"].reshape(states, states)

    def rival(x, symbol):
        predicted = (x @ transitions.T / 256).quantize(0, 10, 0, "SAT")
        return (predicted * _looked_up(design, symbol) / 256).quantize(0, 10, 0, "SAT")

    return Case(design, rival)


def viterbi(offsets, words=4):
    """max(stay, advance) + emission[symbol], for some of the digit models: 8-bit scores and 5-bit costs.

    With `offsets` the step is as hwsim's Viterbi network builds it: the cost of staying is in the
    emission table, and a constant offset of each score cancels the cost of advancing. alkaid is given that too.
    """
    models = list(hwsim.load(DATA / "digits" / "discrete-10x8.json"))[:words]
    transmat = block_diag(*(model.transmat for model in models))
    targets, sources = np.nonzero(transmat.T)
    table = np.log(np.vstack([model.emission.probabilities for model in models]).T)
    formats = dict.fromkeys(["x", "y"], Format(8, 1, signed=True)) | {"best": Format(9, 1, signed=True)}
    formats |= dict.fromkeys(["emission", "emission.table"], Format(6, 1, signed=True))
    b = Builder()
    terms = b.input("x", len(transmat), Kind.LOG, low=-64, high=0)[sources]
    if offsets:
        table += np.log(transmat.diagonal())
    else:
        terms = b.add("terms", terms, bias=np.log(transmat[sources, targets]))
        formats |= {"terms": formats["best"], "terms.bias": formats["emission"]}
    best, _ = b.max("best", terms, np.bincount(targets))
    emission = b.lookup("emission", b.symbols("symbol", len(table), source="U"), table, Kind.LOG)
    design = Design(b.build({"y": b.add("y", best, emission)}), formats)

    def rival(x, symbol):
        terms = x[sources] if offsets else x[sources] + design.datapath.constants["terms.bias"]
        best = np.concatenate([np.max(terms[targets == j], keepdims=True) for j in range(len(transmat))])
        return (best + _looked_up(design, symbol)).quantize(1, 7, 0, "SAT")

    return Case(design, rival)


def _looked_up(design, symbol):
    columns = design.datapath.constants["emission.table"].T.astype(float)
    return np.concatenate([symbol.apply(lambda i, c=c: c[i.astype(int)]).quantize() for c in columns])


class Block(Component):
    """A datapath's units as hwsim builds them, with no register and no stream between them."""

    def __init__(self, path):
        self.path = path
        shapes = {name: Shape(form.bits, form.signed) for name, form in path.formats.items()}
        self.inputs = {f"{u.name}{j}": shapes[u.name] for u in path.net.inputs for j in range(len(u.low))}
        self.outputs = {f"y{j}": shapes["y"] for j in range(path.net.signals["y"].size)}
        super().__init__(
            {n: In(shape) for n, shape in self.inputs.items()} | {n: Out(s) for n, s in self.outputs.items()}
        )

    def elaborate(self, platform):
        logic, path = Logic(), self.path
        units = Unpipelined(path)
        for unit in path.net.units:
            math = Arithmetic(logic, path, unit)
            if isinstance(unit, Input):
                ports = [getattr(self, f"{unit.name}{j}") for j in range(len(unit.low))]
                exact = [from_code(logic, port, math.format) for port in ports]
            else:
                exact = units._exact(math, unit, 0)[0]
            for j, x in enumerate(exact):
                units.elements[unit.name, j, 0] = math.finish(x, slice(j, j + 1))[0]
        for j, name in enumerate(self.outputs):
            logic.m.d.comb += getattr(self, name).eq(units.elements["y", j, 0].value)
        return logic.m


class Unpipelined(Parallel):
    """The parallel architecture's own code for each unit, with every signal on one level."""

    def __init__(self, path):
        self.datapath, self.weights, self.aligned = path, Weights(path, None), cache(Number.shifted)
        self.level, self.elements = dict.fromkeys(path.net.signals, 0), {}


def traced(case):
    path, inputs = case.design.datapath, {}
    for unit in path.net.inputs:
        form, ones = path.formats[unit.name], np.ones(len(unit.low))
        inputs[unit.name] = FVArray.from_lhs(ones * form.low, ones * form.high, ones)
    return trace(np.concatenate(list(inputs.values())), case.rival(**inputs))


def require_same_function(block, rival):
    rng = np.random.default_rng(0)
    given = {
        name: rng.integers(0, 2**shape.width, (2000, 1)) - shape.signed * 2 ** (shape.width - 1)
        for name, shape in block.inputs.items()
    }
    ours = BatchSimulator(block).run(given)
    theirs = rival.predict(np.hstack(list(given.values())).astype(float), n_threads=1)
    np.testing.assert_array_equal(np.hstack([ours[name] for name in block.outputs]), theirs)


def rival_verilog(rival, ternary):
    with tempfile.TemporaryDirectory() as folder:
        RTLModel(rival, folder, "top", print_latency=False, ternary_fuse=ternary).write()
        sources = sorted(Path(folder, "src").rglob("*.v"))
        return "\n".join(path.read_text() for path in sources if "wrapper" not in path.name)


def luts(text, before):
    return fpga.count(fpga.mapped(text, PARTS["ice40-hx8k"], before)).luts


CASES = {
    "4x4": lambda: matrix(4, 6, 8),
    "8x8": lambda: matrix(8, 8, 12),
    "16x16": lambda: matrix(16, 8, 12),
    "forward": forward,
    "viterbi": lambda: viterbi(offsets=True),
    "viterbi-plain": lambda: viterbi(offsets=False),
}


def main():
    print("| Case | Script | hwsim | alkaid | Ratio |\n" + "| --- " * 5 + "|")
    for name in sys.argv[1:] or CASES:
        case = CASES[name]()
        block, rival = Block(case.design.datapath), traced(case)
        require_same_function(block, rival)
        text = verilog.convert(block, name="top", emit_src=False)
        rivals = {rival_verilog(rival, ternary) for ternary in (False, True)}
        for script, before in SCRIPTS.items():
            ours, theirs = luts(text, before), min(luts(other, before) for other in rivals)
            print(f"| {name} | {script} | {ours:,} | {theirs:,} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
