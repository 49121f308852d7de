"""Parts of a design that sleep wake for every change that they read: each signal is as if all ran in every clock."""

import numpy as np
import pytest

import hwsim
from hwsim.batchsim import plan
from hwsim.netlist import Builder, Kind, bind, join
from hwsim.netlist.batch import cut_for
from hwsim.rtl.model import RtlModel


@pytest.mark.parametrize(("lengths", "piece"), [((7, 1, 12, 9, 11), 99), ((40,), 9)])
def test_a_folded_design_with_two_periods(lengths, piece, monkeypatch):
    rng, b = np.random.default_rng(0), Builder()
    fast = b.activation(
        "fast", b.sum("spread", b.input("x", 2, low=-1, high=1), rng.normal(size=(24, 2))), "ramp"
    )
    both = join([fast.every(3), b.delay("before", b.later("slow", 20, Kind.REAL, period=3))])
    slow = b.activation("slow", b.sum("mixed", both, rng.normal(size=(20, 44)) / 9), "tanh")
    design = hwsim.Design(b.build({"best": b.max("pick", slow)[1]}), fold=True)
    datapath, batch = design.datapath, bind(design.net, rng.uniform(-1, 1, (40, 2)), lengths)

    def signals(least_steps):
        monkeypatch.setattr(plan, "LEAST_SLEEPY_STEPS", least_steps)
        monkeypatch.setattr("hwsim.cache._own_code", lambda: f"sleeping from {least_steps} steps")
        rtl = RtlModel(datapath, design.architecture, datapath.signals)
        return [rtl.run(part).inside.values for part in batch.pieces(piece, cut_for(datapath.net))]

    monkeypatch.setattr("hwsim.batchsim.kernel.DRAFT_CYCLES", 0)
    made, sleep = [], plan._sleep
    monkeypatch.setattr(plan, "STEPS_PER_SLEEPER", 1)
    monkeypatch.setattr(plan, "_sleep", lambda parts, *rest: made.append(parts) or sleep(parts, *rest))
    np.testing.assert_equal(signals(0), signals(10**9))
    assert len(made) == 1 and len(made[0]) > 50
