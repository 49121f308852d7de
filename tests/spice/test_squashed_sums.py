"""A sum that only a tanh or a sigmoid reads gives up range for precision."""

import numpy as np

import hwsim
from hwsim.netlist import Builder


def test_a_long_sum_of_wide_inputs_is_precise_where_its_tanh_is_steep():
    b, rng = Builder(), np.random.default_rng(0)
    wide = b.sum("wide", b.input("x", 50, low=-2, high=2), rng.normal(size=(8, 50)))
    net = b.build({"y": b.activation("y", wide, "tanh")})
    result = hwsim.check(net, rng.uniform(-1, 1, (100, 50)), backends=["behavioral"])
    assert result.passed, result
