"""Random loops with gates equal NumPy in float, and pass the default check. HWSIM_PROPERTY_CASES says how many."""

import os

import numpy as np
import pytest

import hwsim
from hwsim.design import Design
from tests.gated_loops import Loop

CASES = int(os.environ.get("HWSIM_PROPERTY_CASES", "6"))
NUDGE = 1e-10


def is_chaotic(loop, X, exact):
    """Whether noise in the state grows ten times as far as it would in a perfect memory, in NumPy alone."""
    return np.abs(loop.run(X, NUDGE) - exact).max() > 10 * NUDGE * np.sqrt(len(X))


@pytest.mark.parametrize("seed", range(CASES))
def test_a_random_loop_equals_numpy_and_passes_by_default(seed):
    loop = Loop.random(seed)
    runs = [(sort, X, loop.run(X)) for sort, X in loop.signals().items()]
    runs = [run for run in runs if not is_chaotic(loop, *run[1:])]
    if not runs:
        pytest.skip("it is chaotic on every input, so no finite precision can follow it")
    design = Design(loop.net())
    reference = hwsim.simulator(design, "float")
    for sort, X, exact in runs:
        found = reference.run(X)
        for i, name in enumerate(design.net.outputs):
            np.testing.assert_allclose(found[name], exact[:, i], rtol=1e-9, atol=1e-9)
        result = hwsim.check(design, X)
        assert result.passed, f"{loop}, on {sort} input: {result}"
