"""Sums of probabilities: splitters that share currents out, and collectors that add them up."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from hwsim.netlist import Sum
from hwsim.spice import cells
from hwsim.spice.cells.parts import FLOOR, SUPPLY
from hwsim.spice.cells.translinear import BRANCHES_PER_UNIT, Branch
from hwsim.spice.mapping.mapper import Mapper
from hwsim.spice.mapping.schematic import Rest

MOST_GAIN = 256  # of a sum of probabilities, in unit transistors
LEAST_AT_REST = 0.125  # units of current in a collector; less would not settle while the chip is zeroed
WEIGHT_VOLTS = 2.4  # at the gate of a branch that carries its full current


def from_diode(m: Mapper, diode: str, gain: float, rest_nats: float, out: str) -> None:
    """A diode's voltage as a signal, by how far it moves from a current that is known: that of `rest_nats`."""
    buffer = m.s.place(cells.Maximum(m.s.fresh(), (diode,)))
    m.s.rests[buffer] = rest = Rest(m.nat * rest_nats, gate=True)
    m.s.adder({buffer: gain}, rest, out)


def current_sum(m: Mapper, unit: Sum, outs: Sequence[str]) -> None:
    """A splitter per input, and a collector per sum. A bias is a weight on a probability of 1."""
    s = m.s
    collecting = [s.fresh() for _ in outs]
    shares: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    at_rest = dict.fromkeys(collecting, 0.0)

    def weigh(node: str, target: str, weight: float) -> None:
        if weight:
            shares[node if node == s.one else s.gated(node, s.one)][target] += weight
            at_rest[target] += weight

    for node, group, weight in zip(m.nodes(unit.x), unit.group_of, unit.weights.values.tolist(), strict=True):
        weigh(node, collecting[group], weight)
    for target, bias in zip(collecting, unit.bias.values.tolist(), strict=True):
        weigh(s.one, target, bias)
        if at_rest[target] < LEAST_AT_REST:
            weigh(FLOOR, target, LEAST_AT_REST)  # a current that flows only at rest
    for node, own in shares.items():
        total = sum(own.values())
        unit.require(
            total <= MOST_GAIN or node == s.one, f"an input's weights add up to {total:g}, above {MOST_GAIN}"
        )
        multiple = math.ceil(total * (1 - 1e-4))
        if total < multiple * (1 - 1e-4):
            own[SUPPLY] = multiple - total  # what the weights leave over is spilt
        s.place(cells.Splitter(s.fresh(), node, multiple, tuple(_branch(m, *item) for item in own.items())))

    # As a current falls, so does its diode's drain, while its tail's rises. Both inflate small
    # probabilities, frame after frame, unless this gain takes it back.
    gain = 1 + 2.3 * s.process.drain_per_volt * m.nat
    for out, (node, total) in zip(outs, at_rest.items(), strict=True):
        multiple = math.ceil(total / 2)
        nats = math.log(total) + s.process.bend * (math.sqrt(total) - 1) / math.sqrt(multiple)
        from_diode(m, s.place(cells.Collector(s.fresh(), node, multiple)), gain, nats, out)


def _branch(m: Mapper, target: str, weight: float) -> Branch:
    multiple = math.ceil(weight * BRANCHES_PER_UNIT * (1 - 1e-9))
    density = weight * BRANCHES_PER_UNIT / multiple
    nats = math.log(density) + m.s.process.bend * (math.sqrt(density) - 1)
    nat = m.nat * m.s.process.split_slope / m.s.process.slope
    return Branch(target, m.s.tap(WEIGHT_VOLTS + nat * nats), multiple)
