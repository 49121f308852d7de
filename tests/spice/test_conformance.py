"""Random netlists in both analog back ends. Each unit is judged on the inputs that it really got."""

from typing import get_args

import numpy as np
import pytest

from hwsim.budget import ANALOG, FIXED_POINT, distance
from hwsim.errors import InputError
from hwsim.netlist import Activation, Builder, Input, Kind, Max, gather
from hwsim.netlist.ranges import AnyUnit
from hwsim.reference import spec
from hwsim.spice import Behavioral, Transistors
from hwsim.spice.cells import Cell
from tests.random_nets import random_batch, random_net
from tests.spice import circuits
from tests.spice.test_filters import sections

SEEDS = range(40)


def allowed(kind, expected):
    """One unit may use all of the analog budget, but for scores no more than fixed point's."""
    if kind is Kind.PROB:
        return ANALOG.probability * np.maximum(expected, 1)
    return FIXED_POINT.nats if kind.is_log else ANALOG.of(kind, np.append(expected, 0))


def near_ties(net, unit, values, lengths):
    """Where an index may differ: its two candidates are within a tenth of their allowance."""
    x = gather(net, unit.x, values, lengths)
    close = allowed(unit.x.kind, x) / 10 + np.zeros(x.shape)
    if isinstance(unit, Activation):
        return abs(x) <= close
    picked = unit.starts[:-1] + values[unit.signals[1].name]
    best = np.maximum.reduceat(x, unit.starts[:-1], axis=1)
    return distance(best, np.take_along_axis(x, picked, 1)) <= np.take_along_axis(close, picked, 1)


def assert_conforms(backend, net, batch):
    found = backend(net).trace(batch, list(net.signals)).values
    for unit in net.units:
        if isinstance(unit, Input):
            continue
        for name, expected in spec.apply(net, unit, found, batch.lengths).items():
            if name not in found:  # an index that nothing reads is not formed
                assert name.endswith(".index") and name not in net.outputs
                continue
            kind = net.signals[name].kind
            good = distance(expected, found[name]) <= allowed(kind, expected)
            if kind is Kind.INDEX and isinstance(unit, Max | Activation):
                good |= near_ties(net, unit, found, batch.lengths)
            assert good.all(), f"{unit}: {name} is {found[name][~good]}, not {expected[~good]}"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_netlists_on_the_models(seed):
    net = random_net(seed, impossible=0)
    assert_conforms(Behavioral, net, random_batch(net, seed))


@pytest.mark.parametrize("seed", range(3))
def test_random_netlists_in_transistors(seed):
    net = random_net(seed, units=4, impossible=0)
    assert_conforms(Transistors, net, random_batch(net, seed, [5]))


def test_every_kind_of_unit_and_of_cell_is_tried():
    nets = [sections(), circuits.currents()[0], *(random_net(seed, impossible=0) for seed in SEEDS)]
    assert {type(unit) for net in nets for unit in net.units} == set(get_args(AnyUnit))
    assert {type(cell) for net in nets for cell in Transistors(net).schematic.cells} == set(
        Cell.__subclasses__()
    )


@pytest.mark.parametrize("backend", [Transistors, Behavioral])
def test_a_share_of_minus_infinity_is_refused(backend):
    b = Builder()
    cost = b.lookup("cost", b.symbols("x", 2), [[-1.0], [-np.inf]], Kind.LOG)
    with pytest.raises(InputError, match=r"Sum 'tempered'.*−∞.*'cost'"):
        backend(b.build({"y": b.sum("tempered", cost, [[0.05]])}))
