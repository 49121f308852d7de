"""Parts of a design that sleep wake for every change that they read: each signal is as if all ran in every clock."""

import numpy as np
import pytest

from hwsim.batchsim import plan
from hwsim.netlist.batch import cut_for
from hwsim.rtl.model import RtlModel
from tests.random_formats import random_design
from tests.random_nets import random_batch, random_net


@pytest.mark.parametrize(("seed", "lengths", "piece"), [(2, (7, 1, 12, 9, 11), 99), (5, (20,), 9)])
def test_folded_designs_with_two_periods(seed, lengths, piece, monkeypatch):
    design = random_design(random_net(seed), seed, fold=True)
    datapath, batch = design.datapath, random_batch(design.net, seed, lengths)

    def signals(least_steps):
        monkeypatch.setattr(plan, "LEAST_SLEEPY_STEPS", least_steps)
        monkeypatch.setattr("hwsim.cache._own_code", lambda: f"sleeping from {least_steps} steps")
        rtl = RtlModel(datapath, design.architecture, datapath.signals)
        return [rtl.run(part).inside.values for part in batch.pieces(piece, cut_for(datapath.net))]

    made, sleep = [], plan._sleep
    monkeypatch.setattr(plan, "STEPS_PER_SLEEPER", 1)
    monkeypatch.setattr(plan, "_sleep", lambda parts, *rest: made.append(parts) or sleep(parts, *rest))
    np.testing.assert_equal(signals(0), signals(10**9))
    assert len(made) == 1 and len(made[0]) > 50
