"""Parts of a design that sleep wake for every change that they read. The integer model is the oracle."""

import pytest

import hwsim
from hwsim.batchsim import plan
from hwsim.fixed import Datapath
from hwsim.netlist.batch import cut_for
from tests.random_formats import random_design
from tests.random_nets import random_batch, random_net


@pytest.mark.parametrize(("seed", "lengths"), [(2, (7, 1, 12, 9, 11)), (5, (20,))])
def test_folded_designs_with_two_periods(seed, lengths, monkeypatch):
    made, sleep = [], plan._sleep
    monkeypatch.setattr(plan, "LEAST_SLEEPY_STEPS", 0)
    monkeypatch.setattr(plan, "STEPS_PER_SLEEPER", 1)
    monkeypatch.setattr(plan, "_sleep", lambda parts, *rest: made.append(parts) or sleep(parts, *rest))
    if len(lengths) == 1:
        monkeypatch.setattr(Datapath, "pieces", lambda self, batch: batch.pieces(9, cut_for(self.net)))
    design = random_design(random_net(seed), seed, fold=True)
    result = hwsim.check(design, random_batch(design.net, seed, lengths))
    assert result.backends["rtl"].exact.passed, result.first_divergence
    assert len(made[0]) > 50
