# amaranth: UnusedElaboratable=no
"""Parts of a design that sleep wake whenever they have work: each signal is as if all ran in every clock."""

import random

import numpy as np
import pytest
from amaranth.hdl import Cat, Mux, Signal, signed
from amaranth.lib import memory
from amaranth.lib.wiring import In

import hwsim
from hwsim.batchsim import AmaranthSimulator, Feed, StreamSimulator, Tap, available_isas, plan, sleep, stream
from hwsim.netlist import Builder, Kind, bind, join
from hwsim.netlist.batch import cut_for
from hwsim.rtl.model import RtlModel
from tests.batchsim.designs import Built


@pytest.fixture
def plans(monkeypatch):
    made = []
    monkeypatch.setattr(stream, "make_plan", lambda *args: made.append(plan.make_plan(*args)) or made[-1])
    return made


def strobed(seed):
    """A row starts a frame of 24 cycles, in which random strobes move data between registers and a memory."""
    rng, count, busy, start = random.Random(seed), Signal(5), Signal(), Signal()
    words = [Signal(signed(rng.choice([5, 20, 40])), init=rng.randint(-9, 9)) for _ in range(12)]
    moments, echo = [busy & (count == at) for at in range(24)], Signal()

    def build(m, top):
        m.d.comb += start.eq(top.valid & ~busy)
        m.d.sync += [
            busy.eq(start | busy & ~moments[-1]),
            count.eq(Mux(start, 0, Mux(busy, count + 1, count))),
        ]
        m.d.sync += [echo.eq(moments[5]), words[0].eq(Mux(start, top.x, words[0]))]
        strobes = rng.sample(moments, 4)
        for _ in range(12):
            flag, (a, b) = Signal(), rng.sample(strobes, 2)
            m.d.sync += flag.eq(
                rng.choice([a, a, a | b, a & rng.choice(words)[0], a | flag & ~rng.choice(moments)])
            )
            strobes.append(flag)
        m.submodules.ram = ram = memory.Memory(shape=signed(40), depth=4, init=[])
        for port in (ram.write_port(), ram.write_port()):
            a, b = rng.sample(words, 2)
            m.d.comb += [port.addr.eq(a), port.data.eq(b), port.en.eq(rng.choice(strobes[-2:]))]
        read = ram.read_port()
        m.d.comb += [read.addr.eq(rng.choice(words)), read.en.eq(rng.choice(strobes))]
        m.d.sync += words[1].eq(Mux(rng.choice(strobes), read.data, words[1]))
        for word in words[1:]:
            for _ in range(2):
                a, b = rng.sample([*words, read.data], 2)
                with m.If(Cat(rng.sample(strobes, rng.randint(1, 2))).any()):
                    m.d.sync += word.eq(rng.choice([a, a + b, a - words[0]]))

    design = Built(build, valid=In(1), x=In(signed(5)))
    taps = {"early": Tap(echo, words), "late": Tap(moments[-1], words[::2])}
    return design, Feed(design.valid, ~busy, [design.x]), taps


@pytest.mark.parametrize("seed", range(6))
def test_random_strobes_equal_amaranth(seed, plans, monkeypatch):
    monkeypatch.setattr(plan, "MOST_REPEATED", 99)
    monkeypatch.setattr(sleep, "MANY_USERS", 2 + seed)
    if seed % 2:  # groups share bits, and are cut into several parts and functions
        monkeypatch.setattr(sleep, "_MOST_BITS", 5)
        monkeypatch.setattr(plan, "STEPS_PER_FUNCTION", 9)
        monkeypatch.setattr("hwsim.batchsim.logic._SLEEPING_STEPS", 100)
    counts = np.array([4, 1, 3])
    rows = np.random.default_rng(seed).integers(-16, 16, (8, 1))

    def twice(sim):
        state, expect = sim.start(3), {"early": counts, "late": counts}
        return [sim.run(rows, counts, expect, max_cycles=200, state=state) for _ in range(2)]

    expected = twice(AmaranthSimulator(*strobed(seed)))
    for isa in (available_isas()[0], "scalar"):
        np.testing.assert_equal(twice(StreamSimulator(*strobed(seed), isa=isa)), expected)
    alone = StreamSimulator(
        *strobed(seed), isa="scalar"
    )  # without a state, its registers are laid out as words
    np.testing.assert_equal(
        alone.run(rows, counts, {"early": counts, "late": counts}, max_cycles=200), expected[0]
    )
    assert all(len(set(made.sleep.bits)) > 5 for made in plans)


@pytest.mark.parametrize(("lengths", "piece"), [((7, 1, 12, 9, 11), 99), ((40,), 9)])
def test_a_folded_design_with_two_periods(lengths, piece, plans, monkeypatch):
    rng, b = np.random.default_rng(0), Builder()
    fast = b.activation(
        "fast", b.sum("spread", b.input("x", 2, low=-1, high=1), rng.normal(size=(24, 2))), "ramp"
    )
    both = join([fast.every(3), b.delay("before", b.later("slow", 20, Kind.REAL, period=3))])
    slow = b.activation("slow", b.sum("mixed", both, rng.normal(size=(20, 44)) / 9), "tanh")
    design = hwsim.Design(b.build({"best": b.max("pick", slow)[1]}), fold=True)
    datapath, batch = design.datapath, bind(design.net, rng.uniform(-1, 1, (40, 2)), lengths)

    def signals(repeated):
        monkeypatch.setattr(plan, "MOST_REPEATED", repeated)
        monkeypatch.setattr("hwsim.cache._own_code", lambda: f"steps repeated {repeated} times")
        rtl = RtlModel(datapath, design.architecture, datapath.signals)
        return [rtl.run(part).inside.values for part in batch.pieces(piece, cut_for(datapath.net))]

    monkeypatch.setattr("hwsim.batchsim.kernel.DRAFT_CYCLES", 0)
    np.testing.assert_equal(signals(2), signals(0))
    assert [bool(made.sleep) for made in plans] == [True, False]
