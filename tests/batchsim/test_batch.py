# amaranth: UnusedElaboratable=no
import itertools
import zlib

import numpy as np
import pytest
from amaranth.hdl import Array, Cat, EnableInserter, Mux, ResetInserter, Signal, _ast, signed, unsigned
from amaranth.lib import cdc, crc, data, fifo, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from hwsim.batchsim import BatchSimulator, available_isas, kernel, plan
from hwsim.errors import InputError
from hwsim.jit import native
from tests.batchsim.designs import HUGE, NARROW, WIDE, Built, RandomDesign, amaranth_outputs, random_inputs

DESIGNS = list(enumerate([NARROW] * 8 + [WIDE] * 3 + [HUGE] * 2))
every_isa = pytest.mark.parametrize(
    "isa", [*available_isas(), None]
)  # by default, these short runs are drafts


def assert_same_as_amaranth(build, isa, cycles, streams=5, copies=30):
    """Amaranth runs a few streams. Copies of them fill more than one group of lanes."""
    twin = build()
    inputs = random_inputs(twin, 0, cycles, streams)
    expected = amaranth_outputs(twin, inputs)
    out = BatchSimulator(build(), isa=isa).run({name: np.tile(inputs[name], copies) for name in inputs})
    assert out.keys() == expected.keys()
    for name, rows in expected.items():
        assert out[name].tolist() == [row * copies for row in rows], name


@every_isa
@pytest.mark.parametrize(("seed", "widths"), DESIGNS)
def test_random_designs_equal_amaranth(seed, widths, isa, monkeypatch):
    if seed % 2:  # so that many values cross from one function to the next
        monkeypatch.setattr(plan, "STEPS_PER_FUNCTION", 40)
    if widths is HUGE:  # left alone, such a design would get a single lane
        monkeypatch.setattr(
            kernel, "lane_count", lambda plan, isa: 1 if isa in ("scalar", native.DRAFT) else 2
        )
    assert_same_as_amaranth(lambda: RandomDesign(seed, widths), isa, 16)


def test_the_random_designs_cover_every_operator(monkeypatch):
    operators, construct = set(), _ast.Operator.__init__

    def spy(self, operator, operands, **options):
        construct(self, operator, operands, **options)
        operators.add((operator, *(operand.shape().signed for operand in self.operands)))

    monkeypatch.setattr(_ast.Operator, "__init__", spy)
    plans = [BatchSimulator(RandomDesign(*design))._plan for design in DESIGNS]
    signs = False, True
    unary = "~", "-", "b", "r|", "r&", "r^", "u", "s"
    binary = "+", "-", "*", "//", "%", "&", "|", "^", "==", "!=", "<", "<=", ">", ">="
    assert operators == (
        {(op, a) for op in unary for a in signs}
        | {(op, a, b) for op in binary for a in signs for b in signs}
        | {(op, a, False) for op in ("<<", ">>") for a in signs}
    )
    # They must also survive simplification, and reach the code generator with wide operands.
    steps = [step for item in plans for function in item.parts for step in function]
    computed = {"add", "sub", "mul", "div", "mod", "and", "or", "xor", "shl", "shr", "eq", "lt", "min", "max"}
    computed |= {"parity", "mux", "wrap", "drop", "cat"}
    assert {step.op for step in steps} == computed | {"lookup", "read", "write", "copy", "store"}
    assert {step.op for step in steps if any(node.bits > 64 for node in (step, *step.args))} == computed


def idioms(width):
    """The forms that the graph rewrites, and near misses of them. Each output is narrower than its value may be."""
    shapes = {"a": signed(width), "b": signed(width), "u": unsigned(width), "v": unsigned(3)}

    def build(m, top):
        a, b, u, v = top.a, top.b, top.u, top.v
        gap, found = (a - b)[:width].as_signed(), []
        for x, near in itertools.product([a, u, a - b, gap], [0, 1]):
            high, low = x >> 2, (x >> 1)[:2].as_signed()
            found += [
                Cat(high < 1 - near, low < -near, Cat(x[:near], b[0], v).any()),
                Mux(x < near, -x, x),
                Mux(high < 1, x, 3 + near),
                Mux(x < 2, Mux(x < 4 * near - 2, 4 * near - 2, x), 1),
                Cat(x[: 2 - near], high + v),
                Cat(x[:2], (high[: width - 3] - v)[: width - 2 - near]),
                high[: width - 3] + x[1 - near],
                ((v + x)[: width + 1 - 3 * near] + u[0])[:width],
            ]
        m.d.comb += [y.eq(value) for y, value in zip(top.y, found, strict=True)]

    return Built(build, **{name: In(shapes[name]) for name in shapes}, y=Out(signed(width + 1)).array(64))


@pytest.mark.parametrize("isa", [available_isas()[0], None])
@pytest.mark.parametrize("width", [4, 31, 36])
def test_rewritten_idioms_equal_amaranth(width, isa):
    assert_same_as_amaranth(lambda: idioms(width), isa, 60, copies=4)


def wrapped(inner, inputs, outputs):
    """A component around a part of `amaranth.lib` that is none."""
    members = {name: In(getattr(inner, name).shape()) for name in inputs}
    members |= {name: Out(getattr(inner, name).shape()) for name in outputs}

    def build(m, top):
        m.submodules.inner = inner
        m.d.comb += [getattr(inner, name).eq(getattr(top, name)) for name in inputs]
        m.d.comb += [getattr(top, name).eq(getattr(inner, name)) for name in outputs]

    return Built(build, **members)


def queue(kind, width, depth):
    return wrapped(
        kind(width=width, depth=depth), ["w_data", "w_en", "r_en"], ["w_rdy", "r_data", "r_rdy", "level"]
    )


def checksum(algorithm, width):
    return wrapped(algorithm(width).create(), ["start", "data", "valid"], ["crc", "match_detected"])


def synchronizer(m, top):
    inner = cdc.FFSynchronizer(top.a, top.y, stages=3, init=5, reset_less=False)
    m.submodules.inner = ResetInserter(top.clear.all())(EnableInserter(top.enable)(inner))


def register_file():
    ram = memory.Memory(
        shape=data.StructLayout({"a": signed(50), "b": 30}), depth=3, init=[{"a": -2, "b": 9}]
    )
    write = ram.write_port()
    read = ram.read_port(transparent_for=[write])

    def build(m, top):
        m.submodules.ram = ram
        wiring.connect(m, wiring.flipped(top.write), write)
        wiring.connect(m, wiring.flipped(top.read), read)

    return Built(build, write=Out(write.signature), read=Out(read.signature))


LIBRARY = {
    "SyncFIFO": lambda: queue(fifo.SyncFIFO, 9, 5),
    "SyncFIFOBuffered": lambda: queue(fifo.SyncFIFOBuffered, 70, 4),
    "empty SyncFIFO": lambda: queue(fifo.SyncFIFO, 0, 1),
    "CRC-16": lambda: checksum(crc.catalog.CRC16_USB, 4),
    "CRC-82": lambda: checksum(crc.catalog.CRC82_DARC, 2),
    "FFSynchronizer": lambda: Built(synchronizer, a=In(4), clear=In(3), enable=In(1), y=Out(4)),
    "Memory": register_file,
}


@every_isa
@pytest.mark.parametrize("name", LIBRARY)
def test_library_components_equal_amaranth(name, isa):
    assert_same_as_amaranth(LIBRARY[name], isa, 40)


@every_isa
def test_crc32_equals_zlib(isa):
    messages = np.random.default_rng(0).integers(0, 256, (21, 100), np.uint8)
    sim = BatchSimulator(checksum(crc.catalog.CRC32_ISO_HDLC, 8), isa=isa)
    out = sim.run({"data": messages, "valid": np.ones_like(messages, bool)})
    assert out["crc"][-1].tolist() == [zlib.crc32(column.tobytes()) for column in messages[:-1].T]


@every_isa
@pytest.mark.parametrize("agree", [False, True])
def test_tables_of_every_size_and_width(isa, agree):
    rng = np.random.default_rng(0)
    shapes = [(depth, width) for depth in (16, 17, 65, 300, 2500) for width in (1, 8, 11, 24, 64)]
    tables = [rng.integers(-(1 << width - 1), 1 << width - 1, depth) for depth, width in shapes]

    def build(m, top):
        for table, (depth, width), y in zip(tables, shapes, top.y, strict=True):
            m.submodules += (rom := memory.Memory(shape=signed(width), depth=depth, init=table.tolist()))
            port = rom.read_port(domain="comb")
            m.d.comb += [port.addr.eq(top.a), y.eq(port.data)]

    a = (np.arange(4096)[:, None] + np.arange(32) * (0 if agree else 37)) % 4096
    out = BatchSimulator(Built(build, a=In(12), y=Out(signed(64)).array(len(shapes))), isa=isa).run({"a": a})
    for index, table in enumerate(tables):
        reach = 1 << (len(table) - 1).bit_length()
        assert (out[f"y__{index}"] == np.pad(table, (0, reach))[a % reach]).all(), shapes[index]


@every_isa
def test_tables_with_one_address(isa):
    rng = np.random.default_rng(0)
    widths = [7] * 18 + [13] * 9 + [30] * 6 + [64] * 3
    tables = [rng.integers(-(1 << width - 1), 1 << width - 1, 128) for width in widths]

    def build(m, top):
        m.d.comb += [y.eq(Array(table.tolist())[top.a]) for table, y in zip(tables, top.y, strict=True)]

    a = rng.integers(0, 128, (40, 32))
    out = BatchSimulator(Built(build, a=In(7), y=Out(signed(64)).array(len(tables))), isa=isa).run({"a": a})
    np.testing.assert_equal(
        [out[f"y__{index}"] for index in range(len(tables))], [table[a] for table in tables]
    )


@every_isa
def test_division_at_the_edges(isa):
    def build(m, top):
        m.d.comb += [top.q.eq(top.a // top.b), top.r.eq(top.a % top.b)]

    for width in (8, 32, 64, 128):
        edges = [-(1 << width - 1), -7, -1, 0, 1, 3, (1 << width - 1) - 1]
        word = signed(width)
        design = Built(build, a=In(word), b=In(word), q=Out(signed(width + 1)), r=Out(word))
        out = BatchSimulator(design, isa=isa).run({"a": [[a] * 7 for a in edges], "b": [edges] * 7})
        assert out["q"].tolist() == [[a // b if b else 0 for b in edges] for a in edges]
        assert out["r"].tolist() == [[a % b if b else 0 for b in edges] for a in edges]


def test_a_signal_may_feed_its_own_higher_bits():
    def build(m, top):
        carry = Signal(9)
        m.d.comb += carry.eq(Cat(0, top.a & top.b | ~(top.a ^ ~top.b) & carry[:8]))
        m.d.comb += top.y.eq(top.a ^ top.b ^ carry)

    a, b = np.random.default_rng(0).integers(0, 256, (2, 10, 40))
    assert (
        BatchSimulator(Built(build, a=In(8), b=In(8), y=Out(9))).run({"a": a, "b": b})["y"] == a + b
    ).all()


def test_registers_swap_and_chains_are_deep():
    def build(m, top):
        left, right = Signal(16, init=1), Signal(16, init=2)
        m.d.sync += [left.eq(right), right.eq(left)]
        value = left
        for _ in range(3000):
            value, before = Signal(16), value
            m.d.comb += value.eq(before + top.a)
        m.d.comb += top.y.eq(value)

    out = BatchSimulator(Built(build, a=In(4), y=Out(16))).run({"a": [[0, 1, 2]] * 3})
    assert out["y"].tolist() == [[1, 3001, 6001], [2, 3002, 6002], [1, 3001, 6001]]


@every_isa
def test_registers_that_use_little_of_their_range(isa):
    def build(m, top):
        stuck, count, late = Signal(), Signal(signed(40), init=-300), Signal(signed(40), init=70000)
        stages = [top.a, *(Signal(signed(50), init=n) for n in range(7))]
        m.d.sync += [stuck.eq(stuck & top.a[0]), late.eq(count)]
        with m.If(top.a[1] | stuck):
            m.d.sync += [count.eq(Mux(count + top.a < 200, Mux(count + top.a > 0, count + top.a, 0), 200))]
            m.d.sync += [after.eq(before * 3 - 100) for before, after in itertools.pairwise(stages)]
        m.d.comb += top.y.eq(stages[-1] + late * count)

    def design():
        return Built(build, a=In(6), y=Out(signed(60)))

    assert_same_as_amaranth(design, isa, 40)
    assert len(BatchSimulator(design())._plan.state[0]) <= 2  # of nine, in 64 bits


def test_the_top_bit_of_a_cut_value_selects_alone():
    def build(m, top):
        cut = Signal(3)
        m.d.comb += [cut.eq(Mux(top.a[0], top.a + 1, top.a * 3)), top.y.eq(Mux(cut[2], 5, 9))]

    out = BatchSimulator(Built(build, a=In(6), y=Out(4))).run({"a": [list(range(64))]})
    assert out["y"].tolist() == [[5 if (a + 1 if a % 2 else a * 3) & 4 else 9 for a in range(64)]]


def test_a_wide_word_of_fields_is_never_built():
    def build(m, top):
        held = Signal(400)
        with m.If(top.a[0]):
            m.d.sync += held.eq(Mux(top.a[1], Cat(top.a + n for n in range(40)), 0))
        m.d.comb += top.y.eq(sum(held.word_select(n, 10) for n in range(40)) + held.word_select(top.a, 10))

    sim = BatchSimulator(Built(build, a=In(9), y=Out(16)))
    assert max(sim._plan.width.values()) == 16
    assert sim.run({"a": [[3], [7]]})["y"].tolist() == [[0], [sum(range(3, 43)) + 10]]


def accumulator():
    def build(m, top):
        m.d.sync += top.total.eq(top.total + top.a * top.gain)
        m.d.comb += top.echo.payload.eq(top.word)

    echo = stream.Signature(64, always_valid=True, always_ready=True)
    return Built(
        build, a=In(signed(8)), gain=In(4, init=3), word=In(64), total=Out(signed(90)), echo=Out(echo)
    )


@pytest.mark.parametrize("streams", [0, 1, 5, 75])
@pytest.mark.parametrize("isa", [None, "portable"])
def test_a_state_carries_streams_across_pieces(streams, isa):
    a = np.random.default_rng(0).integers(-128, 128, (12, streams))
    sim = BatchSimulator(accumulator(), isa=isa)
    state = sim.start(streams)
    pieces = [sim.run({"a": piece}, threads=2, state=state)["total"] for piece in np.split(a, [5, 5, 6])]
    assert np.concatenate(pieces).tolist() == (3 * (a.cumsum(0) - a)).tolist()
    with pytest.raises(InputError, match=f"holds {streams} streams, but the input has 2"):
        sim.run({"a": [[1, 2]]}, state=state)


def test_all_64_bits_come_back_and_inputs_may_be_left_out():
    sim = BatchSimulator(accumulator())
    words = [[2**64 - 1, 2**63, 1]]
    for given in (words, np.array(words, np.uint64)):
        assert sim.run({"word": given})["echo__payload"].tolist() == words
    assert sim.run({}, shape=(2, 3))["echo__valid"].tolist() == [[1, 1, 1]] * 2


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"b": [[1]]}, "no input 'b'; the inputs are a, gain, word"),
        ({"total": [[1]]}, "no input 'total'"),
        ({"a": [[0, 0], [0, 128]]}, r"'a' is 128 in cycle 1 of stream 1, which does not fit signed\(8\)"),
        ({"gain": [[-1]]}, "'gain' is -1"),
        ({"gain": np.array([[16]], np.uint8)}, "'gain' is 16"),
        ({"word": [[2**64]]}, "does not fit"),
        ({"word": [[-1]]}, "does not fit"),
        ({"a": [[1, 2], [3]]}, "'a' is ragged"),
        ({"a": [1, 2]}, r"shape \[cycles, streams\], not \[2\]"),
        ({"a": np.ones((1, 1))}, "must hold integers, not float64"),
        ({"a": [[1.5]]}, "must hold integers"),
        ({"a": [[1, 2]], "gain": [[1]]}, r"input 'a' is \[1, 2\], but input 'gain' is \[1, 1\]"),
        ({}, "at least one input"),
        (np.ones((1, 1), int), "must map port names to arrays"),
    ],
)
def test_bad_inputs_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        BatchSimulator(accumulator()).run(inputs)


def test_machine_code_is_cached_and_a_damaged_entry_rebuilt(tmp_path, monkeypatch):
    compiled, compile_ir = [], native.object_code
    monkeypatch.setattr(native, "object_code", lambda *args: compiled.append(1) or compile_ir(*args))
    monkeypatch.setenv("HWSIM_CACHE", str(tmp_path))

    def compilations():
        compiled.clear()
        assert BatchSimulator(accumulator()).run({"a": [[2], [0]]})["total"].tolist() == [[0], [6]]
        return len(compiled)

    assert [compilations(), compilations()] == [1, 0]
    (path,) = (tmp_path / "batchsim").iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:-100], whole[:200] + bytes(200) + whole[400:]):
        path.write_bytes(damaged)
        assert [compilations(), compilations()] == [1, 0]
    monkeypatch.setenv("HWSIM_CACHE", str(path))  # a file, so nothing can be kept
    assert compilations() == 1


def test_a_draft_gives_way_to_faster_code_once_there_is_enough_work_and_the_state_carries_over(monkeypatch):
    built, code = [], kernel.Code
    monkeypatch.setattr(kernel, "Code", lambda ir, isa: built.append(isa) or code(ir, isa))
    monkeypatch.setattr(kernel, "DRAFT_CYCLES", 50)
    sim = BatchSimulator(accumulator())
    state, ones = sim.start(5), np.ones((4, 5), int)
    totals = np.concatenate([sim.run({"a": ones}, state=state)["total"] for _ in range(4)])
    assert totals.tolist() == [[3 * cycle] * 5 for cycle in range(16)]
    assert built == [native.DRAFT, available_isas()[0]]


def test_the_portable_path_compiles_for_arm(monkeypatch):
    sources = []
    monkeypatch.setattr(kernel, "Code", lambda ir, isa: sources.append(ir) or native.Code(ir, isa))
    BatchSimulator(RandomDesign(0, NARROW))._kernel("portable")
    code = native.object_code(sources[0], native.target_machine("aarch64-unknown-linux-gnu", ""))
    assert code[:4] == b"\x7fELF" and int.from_bytes(code[18:20], "little") == 183  # EM_AARCH64


def test_an_instruction_set_is_refused_by_name(monkeypatch):
    with pytest.raises(InputError, match="no instruction set 'sse'"):
        BatchSimulator(accumulator(), isa="sse")
    monkeypatch.setattr(native, "available_isas", lambda: ("portable", "scalar"))
    with pytest.raises(InputError, match="lacks 'avx2'; choose from portable, scalar"):
        BatchSimulator(accumulator(), isa="avx2")
