"""What a search reuses equals what it would have worked out afresh."""

from dataclasses import replace

import numpy as np
import pytest

from hwsim.fixed import Format, IntegerModel, runner
from hwsim.fixed.datapath import quantise
from hwsim.fixed.lower import lower
from hwsim.fixed.replay import Replay
from hwsim.netlist import Builder, Kind, bind
from tests.random_formats import random_design
from tests.random_nets import random_batch, random_net


@pytest.mark.parametrize("seed", range(6))
def test_a_walk_among_formats(seed, monkeypatch):
    monkeypatch.setattr("hwsim.fixed.replay.WORTH_KEEPING", seed % 3 * 2)
    net, rng = random_net(seed), np.random.default_rng(seed)
    lowered, formats, others = lower(net), *(dict(random_design(net, seed + k).formats) for k in (0, 1))
    batch, like = random_batch(net, seed), None
    replay, outputs = Replay(batch), list(net.outputs)[-4:]
    for name in rng.choice(list(formats), 8):
        formats[name] = others[name]
        like = quantise(lowered, formats, like=like)
        reused, fresh = like.pruned(outputs), replace(quantise(lowered, formats).pruned(outputs), like=None)
        for found, expected in zip(reused.bounds, fresh.bounds, strict=True):
            assert found.keys() == expected.keys() and all(found[n].equals(expected[n]) for n in found)
        signals = [name for wire in fresh.net.outputs.values() for name in wire.sources]
        (values, overflowed), trace = replay.run(reused, signals), IntegerModel(fresh).trace(batch, signals)
        assert all(np.array_equal(values[name], trace.values[name]) for name in signals)
        assert overflowed == trace.overflow.any()


def test_only_what_follows_a_change_runs_again_and_an_earlier_overflow_still_counts(monkeypatch):
    b = Builder()
    wide = b.sum("wide", b.input("x", 16, Kind.REAL, low=0, high=1), np.ones((2, 16)))
    lowered, ran = lower(b.build({"y": b.activation("y", wide.every(2), "square")})), []
    formats = dict.fromkeys([*lowered.net.signals, *lowered.net.parameters], Format(3))
    replay, run = Replay(bind(lowered.net, np.ones((5, 16)))), runner.Runner.run
    monkeypatch.setattr(
        runner.Runner, "run", lambda self, *given: ran.append(self.units) or run(self, *given)
    )
    for bits, square in (6, 49), (5, 31), (7, 49):
        values, overflowed = replay.run(quantise(lowered, {**formats, "y": Format(bits)}), ["y"])
        assert values["y"].tolist() == [[square] * 2] * 3 and overflowed
    assert [[unit.name for unit in units] for units in ran] == [["x", "wide", "y"], ["y"], ["y"]]
