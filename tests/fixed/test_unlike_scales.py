"""Signals far apart in scale keep their precision, or are refused by name."""

from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.fixed import Format
from hwsim.models import neural
from hwsim.netlist import Builder, Kind, join
from hwsim.sources import with_models


def test_a_neural_net_on_features_a_trillion_apart():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    X = (rng.normal(size=(200, 3)) + np.outer(labels, [3, 0, 1])) * [1e-6, 1, 1e6]
    first, second = (neural.train(x, labels=labels, nodes=4, iterations=30) for x in (X, 1.1 * X))
    design = replace(hwsim.design_for(first), reloadable=True)
    for each, x in (design, X), (with_models(design, second), 1.1 * X):
        assert hwsim.check(each, x, backends=["fixed"]).passed
        assert (hwsim.simulator(each, "fixed").run(x)["winner"] == labels).mean() > 0.9


@pytest.mark.parametrize("backend", ["fixed", "rtl"])
def test_beyond_its_limit_a_real_stops_and_a_score_is_impossible(backend):
    b = Builder()
    x = b.input("x", 1, low=-100, high=20, resolution=2**-11)
    real = b.add("real", x, signs=[2], limit=16, resolution=2**-10)
    net = b.build({"real": real[0], "score": b.add("score", x, kind=Kind.LOG, limit=32)[0]})
    found = hwsim.simulator(net, backend).run([-90, -30, 3, 20])
    assert found["real"].tolist() == [-16, -16, 6, 16 - 2**-10]
    assert found["score"].tolist() == [-np.inf, -30, 3, 20]
    assert not found.overflow.any()


def two_columns(size):
    b = Builder("pair")
    ports = [b.input(name, 1, high=high, column=i) for i, (name, high) in enumerate([("a", 1), ("b", size)])]
    return b.build({"sum": b.sum_groups("sum", join(ports))})


def test_inputs_read_their_own_columns_of_data_that_has_no_others():
    assert hwsim.simulator(two_columns(1)).run([[1, 20], [3, 40]])["sum"].tolist() == [[21], [43]]
    with pytest.raises(InputError, match="pair takes 2 values a frame, but X has 3"):
        hwsim.simulator(two_columns(1)).run([[1, 2, 3]])


@pytest.mark.parametrize(
    ("size", "pins", "fault"),
    [
        (1e30, {}, r"'a' \(u.*\) and 'b' \(u.*\) are read as one wire, and are too unlike in scale"),
        (1, {"a": Format(8, 70)}, r"'a' \(u-62.70\) and 'b' .* has 7\d bits, and must have 1 to 62"),
        (1e-100, {}, "'b', which holds 0 to .*e-100: no format"),
    ],
)
def test_a_format_that_cannot_exist_is_named(size, pins, fault):
    with pytest.raises(InputError, match=fault):
        hwsim.simulator(hwsim.Design(two_columns(size), pins), "fixed").run([[0, 0]])


def test_a_sum_keeps_the_step_that_its_bias_needs():
    b = Builder()
    x = b.input("x", 1, low=-4, high=4, resolution=1)
    outputs = {
        "y": b.add("y", x, bias=0.375, resolution=1 / 8),
        "z": b.sum("z", x, [[2]], [0.3]),
        "c": b.constant("c", 1.125, Kind.REAL, resolution=1 / 8),
    }
    found = hwsim.run(b.build(outputs), [[1.0]], backend="fixed")
    assert (found["y"].item(), found["c"].item()) == (1.375, 1.125)
    assert found["z"].item() == pytest.approx(2.3, abs=0.01)
