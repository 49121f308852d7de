"""The integer model gives the same bits however its work is laid out. tests/rtl holds it to the RTL."""

import numpy as np
import pytest

import hwsim
from hwsim.fixed import Format, IntegerModel, model
from hwsim.netlist import Builder, bind
from tests.random_formats import random_design
from tests.random_nets import random_batch, random_net


def ragged(net, seed):
    """Enough sequences to run abreast, with idle lanes, and one so long that it runs alone."""
    rng, few = np.random.default_rng(seed), random_batch(net, seed).inputs
    lengths = np.append(rng.integers(1, 14, 27), 90)
    rows = rng.integers(len(few["x"]), size=lengths.sum())
    return bind(net, few["x"][rows], lengths, U=few["symbol"][rows])


@pytest.mark.parametrize("seed", range(8))
def test_sequences_abreast_equal_each_alone(seed):
    datapath = random_design(random_net(seed), seed).datapath
    batch, integers = ragged(datapath.net, seed), IntegerModel(datapath)
    together = integers.codes(batch, datapath.signals)
    alone = [integers.codes(batch.sequence(n), datapath.signals) for n in range(len(batch.lengths))]
    for name, codes in together.values.items():
        assert np.array_equal(codes, np.concatenate([one.values[name] for one in alone])), name
    for flag in "overflow", "impossible":
        assert np.array_equal(getattr(together, flag), np.concatenate([getattr(one, flag) for one in alone]))
    for name, count in together.saturations.items():
        assert count == sum((one.saturations[name] for one in alone), model.Saturations()), name


def test_a_long_stream_in_pieces_keeps_its_state_and_its_flags(monkeypatch):
    b = Builder()
    x = b.input("x", 1, low=0, high=4)
    net = b.build({"before": b.delay("before", x.every(3), 2)[0]})
    X = np.arange(50.0) % 4
    X[10] = 100
    monkeypatch.setattr(model, "PIECE_VALUES", 7)
    found = hwsim.run(hwsim.Design(net, {"x": Format(3)}), X, backend="fixed")
    assert found["before"].tolist() == [2, *X[2:48:3]]
    assert found.overflow.tolist() == [False] * 3 + [True] * 14
