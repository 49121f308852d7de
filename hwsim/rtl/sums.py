"""A whole Sum unit at once, as trees of exactly sized adders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from hwsim.fixed.datapath import Datapath
from hwsim.netlist import Sum
from hwsim.rtl.logic import Logic, Number, constant, tree
from hwsim.rtl.weights import Weights

Term = tuple[Number, bool]  # a value, and whether it is subtracted


def weighted_sums(
    logic: Logic, path: Datapath, weights: Weights, unit: Sum, x: Sequence[Number]
) -> list[Number]:
    """The exact result of each of the unit's groups."""
    codes, shift = path.constants[f"{unit.name}.weights"].tolist(), path.bias(unit)[1]

    @cache
    def scaled(operand: Number, factor: int) -> Number:
        return logic.multiply(replace(operand, dead=None), constant(factor))

    def term(i: int) -> Term:
        if path.stored(unit.weights):
            return logic.multiply(
                replace(x[i], dead=None), weights.one(logic, f"{unit.name}.weights", i)
            ), False
        return scaled(x[i], abs(codes[i])), codes[i] < 0

    def combine(a: Term, b: Term) -> Term:
        if a[1] == b[1]:
            return logic.add(a[0], b[0]), a[1]
        return (logic.subtract(b[0], a[0]) if a[1] else logic.subtract(a[0], b[0])), False

    sums = []
    for j, (first, end) in enumerate(zip(unit.starts, unit.starts[1:], strict=False)):
        bias = weights.one(logic, f"{unit.name}.bias", j).shifted(shift)
        total, _ = tree(combine, [*map(term, range(first, end)), (replace(bias, dead=None), False)])
        sums.append(replace(total, dead=logic.any([bias.dead, *(operand.dead for operand in x[first:end])])))
    return sums
