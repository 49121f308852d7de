# amaranth: UnusedElaboratable=no
import pytest
from amaranth.hdl import Assert, ClockDomain, ClockSignal, Instance, IOPort, Module, Print, Signal
from amaranth.hdl._ast import AnyConst
from amaranth.lib import fifo, io
from amaranth.lib.wiring import In, Out

from hwsim.batchsim import BatchSimulator
from hwsim.errors import InputError
from tests.batchsim.designs import Built


def clocked(m, top, **options):
    m.domains.sync = ClockDomain(**options)
    m.d.sync += top.y.eq(top.a)


def two_clocks(m, top):
    m.submodules.queue = fifo.AsyncFIFO(width=4, depth=4)


def two_local_clocks(m, top):
    for name in ("left", "right"):
        m.submodules[name] = child = Module()
        child.domains.sync = ClockDomain(local=True)
        child.d.sync += Signal().eq(1)


def gated(m, top):
    clocked(m, top)
    m.d.comb += ClockSignal().eq(top.a[0])


def black_box(m, top):
    m.submodules.pll = Instance("SB_PLL40", o_out=top.y)


def pad(m, top):
    m.submodules.pad = io.Buffer("i", io.SingleEndedPort(IOPort(1, name="pin")))


def loop(m, top):
    other = Signal(4)
    m.d.comb += [other.eq(top.y + top.a), top.y.eq(~other)]


def two_drivers(m, top):
    m.submodules.child = child = Module()
    m.d.comb += top.y.eq(1)
    child.d.comb += top.y[2].eq(0)


def comb(statement):
    def build(m, top):
        m.d.comb += statement(top)

    return build


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (two_clocks, "several clock domains: .*'write' in top.queue"),
        (two_local_clocks, "several clock domains: 'sync' in top.left, 'sync' in top.right"),
        (lambda m, top: clocked(m, top, async_reset=True), "asynchronous reset: domain 'sync'"),
        (lambda m, top: clocked(m, top, clk_edge="neg"), "negedge clock: domain 'sync'"),
        (gated, "gated or derived clock"),
        (comb(lambda top: top.y.eq(ClockSignal())), "clock that is used as data"),
        (black_box, "Instance: top.pll is the black box 'SB_PLL40'"),
        (pad, "I/O buffer: top.pad"),
        (loop, "combinational loop: through 'y', 'other'"),
        (two_drivers, "bit 2 of 'y' has two drivers: top and top.child"),
        (comb(lambda top: top.a.eq(1)), "'a' has two drivers: top and an input"),
        (comb(lambda top: Assert(top.a)), "Assert statements: top has one at .*test_refusals"),
        (comb(lambda top: Print(top.a)), "Print statements"),
        (comb(lambda top: top.y.eq(AnyConst(4))), "formal value"),
        (comb(lambda top: top.y.eq(top.a << top.a.replicate(8))), "left shift by up to"),
    ],
)
def test_what_cannot_be_simulated_is_refused_by_name(build, message):
    with pytest.raises(InputError, match=message):
        BatchSimulator(Built(build, a=In(4), y=Out(4)))


def test_a_design_without_ports_is_refused():
    with pytest.raises(InputError, match="component with a signature, not Module"):
        BatchSimulator(Module())


def test_the_one_clock_may_have_any_name():
    def build(m, top):
        m.d.pixel += top.y.eq(top.a)

    assert BatchSimulator(Built(build, a=In(4), y=Out(4))).run({"a": [[3], [4]]})["y"].tolist() == [[0], [3]]
