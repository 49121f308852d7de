"""A whole Sum unit at once, as trees of exactly sized adders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from hwsim.fixed.datapath import Datapath
from hwsim.netlist import Sum
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.adders import BLOCK_DIGITS, adder_graph
from hwsim.rtl.arithmetic.logic import GATE_ADDER_BITS, Logic, Number, constant, tree
from hwsim.rtl.weights import Weights

Signed = tuple[Number, bool]  # a value, and whether it is subtracted

# Constant weights become shifts and adders if they are this narrow, or if a unit's have this few signed
# digits in all. Many wide weights would make so many adders that export and simulation were several times slower.
NARROW_BITS = 12
FEW_DIGITS = 256


def digit_count(codes: Ints) -> int:
    """How many signed digits, other than 0, these weights have in all."""
    size = np.abs(codes).astype(np.uint64)
    return int(np.bitwise_count(size ^ 3 * size).sum())


def uses_adders(datapath: Datapath, unit: Sum) -> bool:
    """Whether a unit's weights become shifts and adders, as opposed to multipliers."""
    codes = datapath.constants[f"{unit.name}.weights"]
    narrow = int(np.abs(codes).max(initial=0)).bit_length() <= NARROW_BITS
    return not datapath.stored(unit.weights) and (narrow or digit_count(codes) <= FEW_DIGITS)


def adder_bits(datapath: Datapath, unit: Sum) -> float:
    """About how many adder bits a unit's constant weights take as shifts and adders, without the search.

    The bias is left out. More is shared where inputs are used often and sums are long. The factors
    are fitted to the search's results on random matrices, where they are within about 5%.
    """
    codes = datapath.constants[f"{unit.name}.weights"]
    used = codes != 0
    if not used.any():
        return 0.0
    digits, rows = digit_count(codes), len(np.unique(unit.group_of[used]))
    inputs = len(np.unique(unit.x.element[used] * len(unit.x.sources) + unit.x.which[used]))
    uses, length = np.log2(used.sum() / inputs), np.log2(digits / rows)
    sample = datapath.operand_ranges(unit.x[:: -(-len(codes) // 32)])
    width = np.mean([(high - low).bit_length() for low, high, _ in sample])
    size = np.abs(codes[used])
    if size.max() == size.min() and digits == used.sum():  # plain sums seldom have terms in common
        return float((digits - rows) * (width + 1))
    spread = np.log2(size / (size & -size).min()).mean()
    adders = (digits - rows) / (0.98 + 0.117 * uses + 0.078 * min(length, np.log2(BLOCK_DIGITS)))
    return float(adders * (width + 1.55 + 0.087 * spread + 0.13 * uses + 0.14 * length))


def weighted_sums(logic: Logic, weights: Weights, unit: Sum, x: Sequence[Number]) -> list[Number]:
    """The exact result of each of the unit's groups."""
    datapath, groups = weights.datapath, [range(*ends) for ends in pairwise(unit.starts)]
    if uses_adders(datapath, unit):
        totals = _shifted_and_added(logic, datapath.constants[f"{unit.name}.weights"].tolist(), groups, x)
    else:
        totals = _multiplied(logic, weights, unit, groups, x)
    sums, shift = [], datapath.bias(unit)[1]
    for j, (group, (total, negative)) in enumerate(zip(groups, totals, strict=True)):
        bias = weights.one(logic, f"{unit.name}.bias", j).shifted(shift)
        if len(group) > 1 and not bias.low == bias.high == 0:
            total = _kept_apart(logic, total)
        exact, _ = _combine(logic, (total, negative), (replace(bias, neg_inf=None), False))
        sums.append(replace(exact, neg_inf=logic.any([bias.neg_inf, *(x[i].neg_inf for i in group)])))
    return sums


def _combine(logic: Logic, a: Signed, b: Signed) -> Signed:
    if a[1] == b[1]:
        return logic.add(a[0], b[0]), a[1]
    return (logic.subtract(b[0], a[0]) if a[1] else logic.subtract(a[0], b[0])), False


def _shifted_and_added(
    logic: Logic, codes: Sequence[int], groups: Sequence[range], x: Sequence[Number]
) -> list[Signed]:
    inputs = {operand: node for node, operand in enumerate(dict.fromkeys(x))}
    rows: list[dict[int, int]] = [{} for _ in groups]
    for row, group in zip(rows, groups, strict=True):
        for i in group:
            row[inputs[x[i]]] = row.get(inputs[x[i]], 0) + (codes[i] << x[i].zeros)
    nodes = [replace(operand.shifted(-operand.zeros), neg_inf=None, zeros=0) for operand in inputs]
    graph = adder_graph(rows, [(node.low, node.high) for node in nodes])
    operands = {term.node for adder in graph.adders for term in (adder.a, adder.b)}
    for a, b, low, high in graph.adders:
        pair = ((nodes[term.node].shifted(term.shift), term.sign < 0) for term in (a, b))
        total = _combine(logic, *pair)[0].within(low, high)
        # Where a term is shifted, low bits pass by the adder, and that alone keeps it from being merged.
        at_risk = len(nodes) in operands and not (a.shift or b.shift)
        nodes.append(_kept_apart(logic, total) if at_risk else total)
    return [
        (nodes[term.node].shifted(term.shift), term.sign < 0) if term else (constant(0), False)
        for term in graph.sums
    ]


def _kept_apart(logic: Logic, total: Number) -> Number:
    """The same sum, inverted twice, which costs nothing.

    Yosys merges an adder that feeds only another into a carry-save tree, which on an FPGA takes
    two LUTs a bit where a carry chain takes one. The inverters last until that pass is over.
    """
    if total.shape.width <= GATE_ADDER_BITS:
        return total
    return replace(logic.wire(~~total.value, total.low, total.high), zeros=total.zeros)


def _multiplied(
    logic: Logic, weights: Weights, unit: Sum, groups: Sequence[range], x: Sequence[Number]
) -> list[Signed]:
    codes = weights.datapath.constants[f"{unit.name}.weights"].tolist()

    @cache
    def scaled(operand: Number, factor: int) -> Number:
        return logic.multiply(replace(operand, neg_inf=None), constant(factor))

    def term(i: int) -> Signed:
        if weights.datapath.stored(unit.weights):
            weight = weights.one(logic, f"{unit.name}.weights", i)
            return logic.multiply(replace(x[i], neg_inf=None), weight), False
        return scaled(x[i], abs(codes[i])), codes[i] < 0

    return [
        tree(lambda a, b: _combine(logic, a, b), [*map(term, group), (constant(0), False)])
        for group in groups
    ]
