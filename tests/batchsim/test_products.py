# amaranth: UnusedElaboratable=no
"""Sums of products are exact whether or not the guess at their operands' limit holds."""

import numpy as np
import pytest
from amaranth.hdl import Mux, Signal
from amaranth.lib.wiring import In

from hwsim.batchsim import Feed, StreamSimulator, Tap, available_isas
from tests.batchsim.designs import Built

LIMIT = 1 << 17
WEIGHTS = np.random.default_rng(0).integers(3, 1 << 16, (6, 5))


def sums(x, low_bits):
    """Each product and each sum has only the bits that it needs if no operand is over the limit."""
    return [
        low_bits(sum(low_bits(each * w, w * LIMIT) for each, w in zip(x, row, strict=True)), sum(row) * LIMIT)
        for row in WEIGHTS.tolist()
    ]


@pytest.mark.parametrize("isa", available_isas())
def test_a_wrong_guess_costs_only_time(isa):
    held, full = [Signal(18) for _ in WEIGHTS.T], Signal()

    def build(m, top):
        m.d.sync += [full.eq(top.valid), *(register.eq(x) for register, x in zip(held, top.x, strict=True))]

    design, pick = Built(build, valid=In(1), x=In(18).array(5)), held[0][:2]
    values, direct = (sums(x, lambda value, most: value[: most.bit_length()]) for x in (held, design.x))
    values.append(Mux(pick[1], Mux(pick[0], 70, -3), Mux(pick[0], 9, 500)))
    taps = {"held": Tap(full, values), "direct": Tap(design.valid, direct)}
    sim = StreamSimulator(design, Feed(design.valid, 1, design.x), taps, isa=isa)
    rows, counts = np.random.default_rng(1).integers(0, LIMIT + 1, (60, 5)), [20, 1, 39]
    for last in (LIMIT, 2 * LIMIT - 1):
        rows[-1] = last
        expected = sums(rows.T, lambda value, most: value % (1 << most.bit_length()))
        picked = np.array([500, 9, -3, 70])[rows[:, 0] % 4]
        out = sim.run(rows, counts, dict.fromkeys(taps, counts), max_cycles=50)
        np.testing.assert_equal(
            [out["held"].T, out["direct"].T], [np.array([*expected, picked]), np.array(expected)]
        )
        assert sim._guessing == (last == LIMIT)


def test_a_slice_that_cannot_reach_the_guessed_limit_still_drops_its_top_bit():
    design = Built(lambda m, top: None, valid=In(1), x=In(19).array(5))
    values = sums([design.x[0][:17], *(x[:18] for x in design.x[1:])], lambda value, most: value)
    values = [
        value[: (sum(row) * LIMIT).bit_length()] for value, row in zip(values, WEIGHTS.tolist(), strict=True)
    ]
    taps = {"sums": Tap(design.valid, values)}
    sim = StreamSimulator(design, Feed(design.valid, 1, design.x), taps, isa="scalar")
    out = sim.run([[LIMIT, 1, 0, 0, 0]], [1], {"sums": [1]}, max_cycles=5)
    assert out["sums"].tolist() == [WEIGHTS[:, 1].tolist()]
