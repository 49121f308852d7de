"""The integer model gives the same bits however its work is laid out. tests/rtl holds it to the RTL."""

import threading
from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.executor import in_parallel
from hwsim.fixed import Format, IntegerModel, instructions, model
from hwsim.netlist import Builder, Kind, bind, join
from tests.random_formats import random_design
from tests.random_nets import random_batch, random_net


def ragged(net, seed):
    """Enough sequences to run abreast, with idle lanes, and one so long that it runs alone."""
    rng, few = np.random.default_rng(seed), random_batch(net, seed).inputs
    lengths = np.append(rng.integers(1, 14, 27), 90)
    rows = rng.integers(len(few["x"]), size=lengths.sum())
    return bind(net, few["x"][rows], lengths, U=few["symbol"][rows])


def straddling(net, seed):
    """Random formats on both sides of 32 bits."""
    design, rng = random_design(net, seed), np.random.default_rng(seed)

    def widened(form):
        more = 0 if form.levels else int(rng.choice([0, 0, 8, 20, 24])) * (seed % 2)
        return replace(form, bits=form.bits + more, fraction=form.fraction + more // 2)

    return replace(design, formats={name: widened(form) for name, form in design.formats.items()})


@pytest.mark.parametrize(("seed", "tailored"), [(1, False), (2, False), (5, True), (9, False), (4, True)])
def test_special_kernels_abreast_equal_general_ones_alone(seed, tailored, monkeypatch):
    datapath = straddling(random_net(seed), seed).datapath
    batch, integers = ragged(datapath.net, seed), IntegerModel(datapath, tailored)
    alone = [integers.codes(batch.sequence(n), datapath.signals) for n in range(len(batch.lengths))]
    monkeypatch.setattr("hwsim.fixed.runner.GENERAL_TERMS", 0)
    together = integers.codes(batch, datapath.signals)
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


@pytest.mark.parametrize("bits", [12, 40])
def test_long_groups_of_one_sequence_are_searched_in_lanes(bits, monkeypatch):
    monkeypatch.setattr("hwsim.fixed.runner.GENERAL_TERMS", 0)
    b = Builder()
    best, _ = b.max("best", b.input("x", 45, Kind.LOG, low=-1000, high=0), [26, 19])
    X = np.random.default_rng(0).integers(-1000, 0, (200, 45)).astype(float)
    X[X < -900], X[0, 26:] = -np.inf, -np.inf
    formats = dict.fromkeys(["x", "best"], Format.parse(f"s{bits}.0 -inf"))
    found = hwsim.run(hwsim.Design(b.build({"best": best}), formats), X, backend="fixed")
    assert np.array_equal(found["best"], np.maximum.reduceat(X, [0, 26], axis=1))


def test_a_short_group_of_narrow_codes_that_align_past_32_bits(monkeypatch):
    monkeypatch.setattr("hwsim.fixed.runner.GENERAL_TERMS", 0)
    b = Builder()
    x = b.input("x", 2, low=-2000, high=0)
    best, _ = b.max("best", join([x, b.activation("fine", x[0], "ramp")]), [1, 2])
    formats = {"x": Format(12, 0, True), "fine": Format(28, 28), "best": Format(40, 28, True)}
    found = hwsim.run(hwsim.Design(b.build({"best": best}), formats), [[-1500, -7]], backend="fixed")
    assert found["best"].tolist() == [[-1500, 0]]


def test_threads_that_compile_a_kernel_at_once_share_one_copy(monkeypatch):
    both = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(instructions, "_library", {})
    monkeypatch.setattr(instructions, "remembered", lambda *_: [both.wait()])
    first, second = in_parallel(instructions.compiled, [instructions.Driver(1)] * 2, workers=2)
    assert first is second
