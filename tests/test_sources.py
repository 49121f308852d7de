"""From models to designs."""

from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.models import HMM, Discrete
from hwsim.sources import with_models


def test_reloaded_models_keep_the_domain_of_the_hardware():
    emission, X = Discrete([[0.9, 0.1], [0.2, 0.8]]), [0, 1, 1, 0, 0]
    sticky = HMM("m", [0.5, 0.5], [[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]], emission)
    mixing = HMM("m", [0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], emission)
    assert len({hwsim.design_for(model).net.signals["joint"].kind for model in (sticky, mixing)}) == 2
    loaded = with_models(replace(hwsim.design_for(sticky), reloadable=True), mixing)
    expected = hwsim.simulator(hwsim.design_for(mixing)).run(X)["state"]
    assert hwsim.simulator(loaded, "fixed").run(X)["state"] == pytest.approx(np.array(expected), abs=0.01)
