"""Random loops with gates equal NumPy in float, and pass the default check. HWSIM_PROPERTY_CASES says how many."""

import os

import numpy as np
import pytest

import hwsim
from hwsim.design import Design
from tests.gated_loops import Loop, gru, lstm, towards_state, weighted

CASES = int(os.environ.get("HWSIM_PROPERTY_CASES", "6"))
NUDGE = 1e-10


def steady_runs(loop):
    """Each input's sort, frames and answer, unless it is chaotic.

    It is if, in NumPy alone, noise in the state grows ten times as far as it would in a perfect memory.
    A state that spans more than 1 may gather that much more, since a gain is not chaos.
    """
    signals = loop.signals()
    shape = max(X.shape for X in signals.values())
    pairs = np.stack([[np.resize(X, shape)] * 2 for X in signals.values()]).transpose(2, 0, 1, 3)
    answers = loop.run(pairs, np.array([[0], [NUDGE]]))
    for i, (sort, X) in enumerate(signals.items()):
        exact, nudged = np.moveaxis(answers[: len(X), :, i], 2, 0)
        spans = np.maximum(np.ptp(exact, axis=(0, 2), keepdims=True), 1)
        if (np.abs(nudged - exact) <= 10 * NUDGE * np.sqrt(len(X)) * spans).all():
            yield sort, X, exact


# Seed 179 feeds a state that can grow without bound into its own steep gates.
@pytest.mark.parametrize("seed", sorted({*range(CASES), 179}))
def test_a_random_loop_equals_numpy_and_passes_by_default(seed):
    loop = Loop.random(seed)
    runs = list(steady_runs(loop))
    if not runs:
        pytest.skip("it is chaotic on every input, so no finite precision can follow it")
    design = Design(loop.net())
    reference = hwsim.simulator(design, "float")
    for sort, X, exact in runs:
        found = reference.run(X)
        for i, name in enumerate(design.net.outputs):
            np.testing.assert_allclose(found[name], exact[:, i], rtol=1e-9, atol=1e-9)
        result = hwsim.check(design, X, backends=["fixed"])  # alone, so that its own range sets the budget
        assert result.passed, f"{loop}, on {sort} input: {result}"
    result = hwsim.check(design, np.vstack([X for _, X, _ in runs]), [len(X) for _, X, _ in runs])
    assert result.passed, f"{loop}: {result}"


@pytest.mark.parametrize(("cell", "mix"), [(gru, weighted), (gru, towards_state), (lstm, None)])
def test_a_gated_loop_passes_in_transistors(cell, mix):
    loop = Loop(cell, mix, size=2, inputs=2)
    result = hwsim.check(loop.net(), loop.signals()["long"][:400:20], backends=["spice"])
    assert result.passed, result
