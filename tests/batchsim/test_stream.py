# amaranth: UnusedElaboratable=no
import os
import signal
import threading

import numpy as np
import pytest
from amaranth.hdl import Cat, Const, Module, Signal, signed
from amaranth.lib import memory, stream, wiring

from hwsim.batchsim import AmaranthSimulator, Feed, StreamSimulator, Tap, available_isas
from hwsim.errors import InputError, ToolError


class Histogram(wiring.Component):
    """Adds each row's amount to one of five bins, then reads the bins out; an odd amount costs a stall."""

    rows: wiring.In(stream.Signature(100))
    scale: wiring.In(4)

    def __init__(self):
        super().__init__()
        self.bin, self.amount = self.rows.payload[:3], self.rows.payload[70:82]
        self.reading, self.word, self.total = Signal(), Signal(signed(24)), Signal(signed(40))
        self.taken = Signal()

    def elaborate(self, platform):
        m = Module()
        m.submodules.bins = bins = memory.Memory(shape=signed(24), depth=5, init=[7])
        old, scan, write = bins.read_port(domain="comb"), bins.read_port(), bins.write_port()
        amount = self.amount.as_signed() * self.scale
        m.d.comb += [self.taken.eq(self.rows.valid & self.rows.ready), self.word.eq(scan.data)]
        m.d.comb += [old.addr.eq(self.bin), write.addr.eq(self.bin), write.data.eq(old.data + amount)]
        m.d.comb += write.en.eq(self.taken)
        m.d.sync += self.reading.eq(0)
        with m.FSM():
            with m.State("wait"):
                m.d.comb += self.rows.ready.eq(1)
                with m.If(self.rows.valid):
                    m.d.sync += [self.total.eq(self.total + amount), scan.addr.eq(0)]
                    m.next = "read"
                    with m.If(self.amount[0]):
                        m.next = "stall"
            with m.State("stall"):
                m.next = "read"
            with m.State("read"):
                m.d.sync += [self.reading.eq(1), scan.addr.eq(scan.addr + 1)]
                with m.If(scan.addr == 4):
                    m.next = "wait"
        return m


def build(engine):
    design = Histogram()
    feed = Feed(design.rows.valid, design.rows.ready, [design.bin, design.amount], [(design.scale, 3)])
    taps = {
        "bins": Tap(design.reading, [design.word]),
        "before": Tap(design.taken, [design.total, Const(-5), design.total[:2]] * 30),
        "tick": Tap(design.taken, []),
        "short": Tap(design.taken, [design.amount.as_signed(), design.bin, Const(-5)], np.int16),
    }
    if engine == "amaranth":
        return AmaranthSimulator(design, feed, taps)
    return StreamSimulator(design, feed, taps, isa=engine)


@pytest.fixture(scope="module", params=[*available_isas(), None, "amaranth"])
def sim(request):
    return build(request.param)


def job(counts, step=1):
    """Rows for streams of these lengths. With a step of 2 no lane stalls, so all keep in step."""
    rng, total = np.random.default_rng(1), sum(counts)
    return np.stack([rng.integers(0, 5, total), rng.integers(-1000, 1000, total) * step], 1), np.array(counts)


def expected(rows, counts):
    bins, before = [], []
    for part in np.split(rows, np.cumsum(counts)[:-1]):
        held, total = [7, 0, 0, 0, 0], 0
        for index, amount in part:
            before.append([total, -5, total % 4] * 30)
            held[index] += 3 * amount
            total += 3 * amount
            bins += [[word] for word in held]
    return {"bins": bins, "before": before}


def run(sim, rows, counts, **options):
    out = sim.run(rows, counts, {"bins": 5 * counts, "before": counts}, max_cycles=1000, **options)
    assert all(values.dtype == np.int64 for values in out.values())
    return {name: values.tolist() for name, values in out.items()}


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("counts", [[9], [0, 3], [n * 5 % 7 for n in range(70)], [0], []])
def test_streams_of_any_length_give_their_own_records(sim, counts, step):
    rows, counts = job(counts, step)
    assert run(sim, rows, counts, threads=3) == expected(rows, counts)


def test_only_wanted_taps_are_recorded(sim):
    rows, counts = job([2, 1, 3])
    out = sim.run(rows, counts, {"tick": counts}, max_cycles=100)
    assert {name: values.shape for name, values in out.items()} == {"tick": (6, 0)}


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", ">i4"])
def test_rows_and_records_may_be_narrow(sim, dtype):
    rows, counts = job([2, 1, 3] * 20)
    rows[:, 1] = rows[:, 1].astype("u1" if "u" in dtype else "i1")
    out = sim.run(rows.astype(dtype), counts.astype(dtype), {"short": counts}, max_cycles=100)["short"]
    assert out.dtype == np.int16
    assert out.tolist() == [[amount, index, -5] for index, amount in rows.tolist()]


@pytest.mark.parametrize(
    ("dtype", "message"), [("u4", r"signed\(24\), which does not fit uint32"), (float, "integer type")]
)
def test_a_dtype_must_hold_its_tap(dtype, message):
    design = Histogram()
    with pytest.raises(InputError, match=message):
        StreamSimulator(design, Feed(design.rows.valid, 1, []), {"bins": Tap(1, [design.word], dtype)})


def test_a_state_carries_streams_across_pieces(sim, monkeypatch):
    monkeypatch.setattr("hwsim.batchsim.kernel.DRAFT_CYCLES", 0)
    # The second piece has one busy stream, so by default it runs on the scalar build.
    pieces = np.array([[n % 3 for n in range(35)], [0] * 34 + [4], [n % 4 for n in range(35)]])
    rows, counts = job(pieces.sum(0))
    piece_of_row = np.repeat(np.tile(range(3), 35), pieces.T.ravel())
    whole, state = expected(rows, counts), sim.start(35)
    for index, piece in enumerate(pieces):
        here = piece_of_row == index
        with pytest.raises(ToolError):  # which must leave the state alone
            sim.run(rows[here], piece, {"bins": 5 * piece, "before": piece}, max_cycles=9, state=state)
        out = run(sim, rows[here], piece, state=state)
        assert out["before"] == np.array(whole["before"])[here].tolist()
        assert out["bins"] == np.array(whole["bins"])[np.repeat(here, 5)].tolist()


def test_a_stall_names_the_tap_and_the_stream(sim):
    rows, counts = job([2, 3, 1, 3])
    with pytest.raises(
        ToolError, match=r"stream 2 .* 50 cycles: tap 'bins' gave 5 of 6 records, .* 1 of 1 rows"
    ):
        sim.run(rows, counts, {"bins": [10, 15, 6, 15], "before": counts}, max_cycles=50)


def test_max_cycles_is_exact(sim):
    rows, counts = job([2, 2, 2], 2)  # six cycles a row, and the last record comes one later
    assert len(sim.run(rows, counts, {"bins": 5 * counts, "before": counts}, max_cycles=13)["bins"]) == 30
    with pytest.raises(ToolError, match="not done after 12 cycles"):
        sim.run(rows, counts, {"bins": 5 * counts, "before": counts}, max_cycles=12)


def test_a_record_too_many_names_the_tap_and_the_stream(sim):
    rows, counts = job([2, 3, 1, 3])
    with pytest.raises(
        ToolError, match="tap 'before' of stream 3 fired more often than the expected 2 times"
    ):
        sim.run(rows, counts, {"bins": 5 * counts, "before": [2, 3, 1, 2]}, max_cycles=100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": [[0, 0], [8, 0]]}, r"rows\[1, 0\] is 8, which does not fit"),
        ({"rows": [[0, -2049], [0, 0]]}, r"rows\[0, 1\] is -2049"),
        ({"rows": [[0.5, 0], [0, 0]]}, "rows must be a 2-D array of integers"),
        ({"rows": [[0, 0], [0]]}, "rows is ragged"),
        ({"counts": [1, 2]}, r"call for \(3, 2\)"),
        ({"counts": [3, -1]}, "counts must be from 0"),
        ({"expect": {"bin": [1, 1]}}, "no tap 'bin'"),
        ({"expect": {"bins": [5]}}, "has 1 streams, but counts has 2"),
        ({"max_cycles": -1}, "max_cycles is -1"),
        ({"threads": 0}, "threads is 0"),
        ({"state": "fresh"}, "state must come from"),
    ],
)
def test_bad_input_is_refused(sim, change, message):
    good = {"rows": [[0, 0], [1, 0]], "counts": [1, 1], "expect": {"tick": [1, 1]}, "max_cycles": 50}
    with pytest.raises(InputError, match=message):
        sim.run(**good | change)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        (lambda d: Feed(d.rows.valid, d.rows.ready, [d.rows.payload]), "100 bits wide; the limit is 64"),
        (lambda d: Feed(d.rows.valid, d.rows.ready, [d.bin, d.bin[1:]]), "bit 1 of 'rows__payload' has two"),
        (lambda d: Feed(d.rows.valid, d.rows.ready, [d.total]), "two drivers: top and an input"),
        (lambda d: Feed(d.rows.valid, d.rows.ready, [d.bin + 1]), "must be a signal or a slice"),
        (lambda d: Feed(d.rows.valid, d.rows.ready, [], [(d.scale, 16)]), "it takes 0 to 15"),
        (lambda d: Feed(d.rows.valid, Cat(d.rows.ready, 1), []), "ready is 2 bits wide"),
    ],
)
def test_a_bad_feed_is_refused(feed, message):
    design = Histogram()
    with pytest.raises(InputError, match=message):
        StreamSimulator(design, feed(design), {})


def test_ctrl_c_stops_a_run_that_would_not_end():
    sim = build(None)
    rows, counts = job([1])
    sim.run(rows, counts, {"tick": counts}, max_cycles=10)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threads = threading.active_count()
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            sim.run(rows, counts, {"tick": [2]}, max_cycles=10**10)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert threading.active_count() == threads
