"""The folded architecture: its memories, its shared multipliers, and its periods side by side."""

import json
from dataclasses import replace

import numpy as np
import pytest
from amaranth.hdl import Mux, signed
from amaranth.lib import wiring

import hwsim
from hwsim.batchsim import BatchSimulator
from hwsim.design import Design
from hwsim.netlist import Builder, Kind, interleave, join
from hwsim.rtl.arithmetic.logic import Logic
from hwsim.rtl.folded.control import Clock, Steps
from hwsim.rtl.folded.patterns import Ramp, Window, compress, table_bits
from hwsim.rtl.folded.plan import Plan
from tests.hand_wired import word_models
from tests.rtl.test_export import assert_passes, icarus


def layered_net(seed):
    """Vectors long enough for memories: delay lines, loops, convolutions and several periods."""
    rng, b = np.random.default_rng(seed), Builder()
    names, size = (f"u{i}" for i in range(1000)), int(rng.integers(5, 12))
    pool = [b.input("x", size, low=-1, high=1)]

    def mixed(x, rows=size):
        return b.sum(
            next(names), x, rng.uniform(-1, 1, (rows, len(x))) / len(x), rng.uniform(-0.1, 0.1, rows)
        )

    def taps(wires):
        weights = rng.uniform(-1, 1, size * len(wires)) / len(wires)
        return b.sum_groups(next(names), interleave(wires), len(wires), weights)

    def line(x):
        wires, start = [x], rng.uniform(-1, 1, size) * rng.integers(2)
        for _ in range(rng.integers(1, 5)):
            wires.append(b.delay(next(names), wires[-1], start + 0.25 * (rng.random() < 0.2)))
        return taps(wires) if rng.random() < 0.5 else mixed(join(wires[::2]))

    def feeding_itself(x):
        name = next(names)
        older = b.later(name, 3 * size, Kind.REAL, period=x.period)
        held = b.delay(name, join([x, older[: 2 * size]]))
        return taps([held[:size], held[2 * size :]])

    def circle(x):
        name = next(names)
        own = b.later(name, size, Kind.REAL, period=x.period)
        return taps([x, b.delay(name, own[rng.permutation(size)], rng.uniform(-1, 1, size))])

    def loop(x):
        name = next(names)
        before = b.delay(next(names), b.later(name, size, Kind.REAL, period=x.period), 0.5)
        drive = mixed(join([x, before])) if rng.random() < 0.5 else taps([x, before])
        return b.activation(name, drive, "tanh")

    def convolution(x):
        near = np.arange(size)[:, None] + [-1, 0, 1]
        inside = (near >= 0) & (near < size)
        kernel = np.broadcast_to(rng.uniform(-0.3, 0.3, 3), near.shape)
        return b.sum_groups(next(names), x[near[inside]], inside.sum(axis=1), kernel[inside])

    def below_the_best(x):
        return b.add(next(names), x, b.max(next(names), x)[0].tile(size), signs=(0.5, -0.5))

    def other():
        return pool[rng.integers(len(pool))]

    layers = [mixed, line, line, feeding_itself, circle, loop, convolution, below_the_best]
    layers += [lambda x: b.product(next(names), x, other()), lambda x: taps([x[::-1], other()])]
    layers += [lambda x: b.add(next(names), x, other(), signs=(0.5, 0.5)), lambda x: b.delay(next(names), x)]
    for _ in range(7):
        if rng.random() < 0.2:
            every = int(rng.integers(2, 4))
            pool = [wire.every(every) for wire in pool]
        pool.append(layers[rng.integers(len(layers))](pool[-1]))
    return b.build({"y": pool[-1], "z": other()[::2]})


def layered_design(seed):
    """Some formats are too coarse or too narrow, so that Delays round and overflow."""
    rng, net = np.random.default_rng(seed), layered_net(seed)
    design = Design(net, fold=[True, True, 8][seed % 3], reloadable=seed % 4 == 3)
    formats = dict(design.datapath.formats)
    for name in (unit.name for unit in net.units if rng.random() < 0.3):
        coarser, narrower = rng.integers(3, size=2).tolist()
        form = formats[name]
        formats[name] = replace(
            form, bits=max(2, form.bits - coarser - narrower), fraction=form.fraction - coarser
        )
    return replace(design, formats=formats)


@pytest.mark.parametrize("seed", range(9))
def test_layered_netlists(seed):
    design, lengths = layered_design(seed), [23, 1, 40, 6]
    X = np.random.default_rng(seed).uniform(-1, 1, (sum(lengths), len(design.net.inputs[0].low)))
    result = hwsim.check(design, X, lengths)
    assert result.backends["rtl"].exact.passed, result.first_divergence


def plan_of(net, outputs=None):
    design = Design(net, fold=True, outputs=outputs)
    return Plan(design.pruned_datapath(), design.architecture)


def test_a_viterbi_net_stores_each_score_once():
    plan = plan_of(hwsim.networks.viterbi(word_models(5, 8)), ["winner"])
    assert [ram.words for ram in plan.rams] == [40]


def test_a_delay_line_is_one_ring_and_layers_share_a_multiplier():
    rng, b = np.random.default_rng(0), Builder()
    line = [b.input("x", 10, low=-1, high=1)]
    for lag in range(6):
        line.append(b.delay(f"lag{lag}", line[-1]))
    hidden = b.activation("hidden", b.sum("first", join(line[::3]), rng.normal(size=(12, 30))), "ramp")
    plan = plan_of(b.build({"y": b.sum("second", hidden, rng.normal(size=(3, 12)))}))
    assert sorted(buffer.words for buffer in plan.storage.buffers) == [12, 70]
    assert [[job.unit.name for job in jobs] for jobs in plan.multipliers] == [["first", "second"]]


def test_a_kernel_is_stored_once():
    rng, b = np.random.default_rng(0), Builder()
    kernels, x = rng.normal(size=(8, 1, 9)), b.input("x", 28, low=-1, high=1)
    windows = np.tile((np.arange(20)[:, None] + np.arange(9)).ravel(), 8)
    [rom] = plan_of(b.build({"y": b.sum_groups("y", x[windows], 9, kernels.repeat(20, axis=1).ravel())})).roms
    assert table_bits(rom.pattern) <= kernels.size * (rom.high - rom.low).bit_length()


def test_loops_need_no_table():
    assert compress(np.tile(np.arange(3, 33, 3), 4)) == Ramp(3, 3, 10)
    assert compress(np.tile([0, 1, 1, 0, 0], 3)) == Window(1, 2, 5)
    grid = np.arange(7)[:, None, None] * 50 + np.zeros((4, 1), np.int64) + np.arange(9)
    assert compress(grid.ravel()).inner == Ramp(0, 1, 9)
    assert table_bits(compress(grid.ravel())) == 0


def listed(rng):
    """A list with some order: repeats that may be cut short, loops within loops, or ragged rows."""

    def short():
        count = rng.integers(1, 8)
        return rng.integers(rng.choice([2, 3, 40]), size=count) if rng.integers(3) else np.arange(count) * 3

    match rng.integers(4):
        case 0:
            return np.resize(short(), rng.integers(1, 60)), None
        case 1:
            return np.tile(np.add.outer(np.add.outer(short(), short()), short()).ravel(), 2)[:400], None
    sizes, words = rng.integers(1, 14, 30), rng.integers(-99, 99, 14)
    rows = [words[-n:] + short()[0] if words[0] > 0 else np.arange(n) == n - 1 for n in sizes]
    return np.concatenate(rows).astype(np.int64), sizes


def test_strobes_and_lists_follow_their_cycles():
    rng, logic, cases, end = np.random.default_rng(0), Logic(), [], 2000
    top = wiring.Component({"start": wiring.In(1), **{f"n{i}": wiring.Out(signed(12)) for i in range(120)}})
    clock = Clock(logic, top.start, end, "")
    for i in range(120):
        values, rows = listed(rng)
        gaps = np.resize(listed(rng)[0] % 3 + 1, len(values))
        steps = Steps(np.cumsum(gaps) + rng.integers(2, 9))
        if i % 4 == 0 and len(values) > 1:
            kept = np.flatnonzero(np.r_[1, 0, np.resize(listed(rng)[0] % 2, len(values) - 2)])
            steps, values, rows = steps.some(kept), values[kept], None
        played = Mux(clock.strobe(steps), clock.play(logic, steps, values, rows).value, -999)
        logic.m.d.comb += getattr(top, f"n{i}").eq(played)
        cases.append((steps.cycles, values))
    clock.finish()
    top.elaborate = lambda platform: logic.m
    start = np.tile(np.arange(end + 3) == 0, 2).astype(np.int64)[:, None]
    found = BatchSimulator(top).run({"start": start})
    for i, (cycles, values) in enumerate(cases):
        expected = np.full(end + 3, -999)
        expected[cycles + 1] = values
        assert found[f"n{i}"][:, 0].tolist() == expected.tolist() * 2, i


def two_rates():
    rng, b = np.random.default_rng(0), Builder()
    bands = b.filter("bands", b.input("x", 1, low=-1, high=1).tile(3), [300, 900, 2000], 8000)
    return b.build({"y": b.sum("y", bands.every(10).tile(5), rng.normal(size=(20, 15)))[-1]})


@pytest.mark.parametrize("short", [0, 1])
def test_a_source_that_cannot_wait_loses_nothing_at_the_stated_clock(tmp_path, short):
    design = Design(two_rates(), fold=True)
    hwsim.export(design, tmp_path)
    hertz = json.loads((tmp_path / "manifest.json").read_text())["least_clock_hz"]
    top, pace, samples = design.top(), round(hertz / 8000) - short, 200
    assert pace < top.timing.latency / 5  # the slow layer works behind the samples
    valid = np.zeros((pace * samples + top.timing.latency, 1), np.int64)
    valid[: pace * samples : pace] = 1
    ports = BatchSimulator(top).run({"s_axis_tvalid": valid, "m_axis_tready": np.ones_like(valid)})
    lost = (valid & ~ports["s_axis_tready"]).sum()
    assert lost > 0 if short else (lost == 0 and ports["m_axis_tvalid"].sum() == samples // 10)


def test_groups_of_unlike_sizes_need_no_table_for_each_term():
    rng, b = np.random.default_rng(0), Builder()
    x, sizes = b.input("x", 40, low=-1, high=1), rng.integers(20, 41, 30)
    terms = x[np.concatenate([np.arange(size) for size in sizes])]
    net = b.build({"sum": b.sum_groups("sum", terms, sizes), "place": b.max("pick", terms, sizes)[1]})
    [read, _] = plan_of(net).storage.buffers[0].reads
    assert table_bits(compress(read.places, read.rows)) < sizes.sum() / 2
    assert hwsim.check(net, rng.uniform(-1, 1, (5, 40)), fold=True).backends["rtl"].exact.passed


def test_several_rates_pass_the_bench_with_stalls_and_a_reset(tmp_path):
    design = layered_design(11)
    assert len({signal.period for signal in design.net.signals.values()}) > 3
    X = np.random.default_rng(0).uniform(-1, 1, (30, len(design.net.inputs[0].low)))
    hwsim.export(design, tmp_path, X, [13, 1, 2, 14], check=False)
    assert_passes(icarus(tmp_path))
