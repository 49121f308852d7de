# amaranth: UnusedElaboratable=no
"""Seeded random designs, and Amaranth's own simulator as the judge of any component."""

import operator
import random

import numpy as np
from amaranth.hdl import Array, Cat, ClockDomain, Const, Module, Mux, ResetSignal, Shape, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.sim import Simulator

NARROW = [1, 1, 2, 3, 5, 7, 8, 8, 9, 12, 15, 16, 17, 24, 31, 32]
WIDE = [*NARROW, 33, 50, 63, 64, 65, 100, 128, 150]
HUGE = [66, 70, 100, 128, 129]


class Built(wiring.Component):
    """A component with the given ports, whose logic is `build(module, component)`."""

    def __init__(self, build, **members):
        self.build = build
        super().__init__(members)

    def elaborate(self, platform):
        m = Module()
        self.build(m, self)
        return m


def amount(d):
    return d.pick().as_unsigned()[: d.rng.randint(1, 7)]


def clamp(d):
    """Its bounds come in either order."""
    a = d.pick()
    low, high = d.number(a.shape()), d.number(a.shape())
    return Mux(a > high, high, Mux(a < low, low, a)) - Mux(a < low, low, Mux(a > high, high, a)) * 3


def bit_range(d):
    a = d.pick()
    return a[slice(*sorted(d.rng.randint(0, len(a)) for _ in range(2)))]


def matches(d):
    a = d.pick()
    return a.matches(d.pattern(len(a)), d.number(a.shape()))


def table(d):
    size, shape = d.rng.choice([3, 7, 16, 40]), d.shape()
    return Array(Const(d.number(shape), shape) for _ in range(size))[amount(d)]


BINARY = ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"]
EXPRESSIONS = {
    **{name: lambda d, name=name: getattr(operator, name)(*d.pair()) for name in BINARY},
    "<<": lambda d: d.operand() << amount(d)[: 7 if max(d.widths) > 64 else 5],
    ">>": lambda d: d.operand() >> amount(d),
    "negate": lambda d: -d.pick(),
    "invert": lambda d: ~d.pick(),
    "bool": lambda d: d.pick().bool(),
    "any": lambda d: d.pick().any(),
    "all": lambda d: d.pick().all(),
    "parity": lambda d: d.pick().xor(),
    "signed": lambda d: d.pick().as_signed(),
    "unsigned": lambda d: d.pick().as_unsigned(),
    "abs": lambda d: abs(d.pick()),
    "shift_left": lambda d: d.pick().shift_left(d.rng.randint(0, 9)),
    "shift_right": lambda d: d.pick() >> d.rng.randint(0, 20),
    "rotate": lambda d: d.pick().rotate_left(d.rng.randint(0, 9)),
    "replicate": lambda d: d.pick()[-1].replicate(d.rng.randint(1, 9)),
    "slice": bit_range,
    "cat": lambda d: Cat(d.operand(), bit_range(d), d.pick()[:3]),
    "cat_equals": lambda d: Cat(d.pick()[:1], Const(0, 1), d.pick()[:2]).as_signed() == d.rng.randint(-4, 4),
    "bit_select": lambda d: d.pick().bit_select(amount(d), d.rng.randint(1, 9)),
    "word_select": lambda d: d.pick().word_select(amount(d)[:4], d.rng.randint(1, 9)),
    "mux": lambda d: Mux(d.pick()[: d.rng.randint(1, 2)], d.operand(), d.operand()),
    "least": lambda d: Mux((a := d.pick()) < (b := d.pick() + 1), a, b),
    "most": lambda d: Mux((a := d.pick()) >= (b := d.pick() - 1), a, b),
    "clamp": clamp,
    "round": lambda d: ((a := d.pick() * 5) >> (drop := d.rng.randint(1, 3))) + a[drop - 1],
    "parity_of_sum": lambda d: (d.pick() + 1).xor(),
    "array": lambda d: Array(d.operand() for _ in range(d.rng.randint(1, 7)))[amount(d)[:3]],
    "table": table,
    "matches": matches,
    "nested": lambda d: (d.pick() + d.pick() - d.operand())[1:] * d.rng.randint(-9, 9),
}


class RandomDesign(wiring.Component):
    """Every expression once, and every kind of statement and memory port, wired at random."""

    def __init__(self, seed, widths):
        self.seed, self.rng, self.widths = seed, random.Random(seed), widths
        self.m = m = Module()
        inputs = [Signal(self.shape(), name=f"i{n}") for n in range(6)]
        registers = [self.signal(reset_less=n == 0) for n in range(6)]
        self.pool = [*inputs, *registers]
        m.submodules.child = child = Module()
        makers = [*EXPRESSIONS.values(), *[RandomDesign.ram, RandomDesign.rom, RandomDesign.procedure] * 2]
        self.rng.shuffle(makers)
        for maker in makers:
            value = Value.cast(maker(self))
            exact = 0 < len(value) <= max(widths) and self.rng.random() < 0.6
            result = Signal(value.shape() if exact else self.shape())
            self.rng.choice([m, child]).d.comb += result.eq(value)
            self.pool.append(result)
        self.statements(m, "sync", registers, 2)
        with m.FSM() as fsm:
            for state in range(3):
                with m.State(state):
                    self.statements(m, "sync", registers, 1)
                    with m.If(self.pick()[0]):
                        m.next = (state + 1) % 3
        m.d.comb += ResetSignal().eq(inputs[0][0] & inputs[1][0] & inputs[2][0] & fsm.ongoing(2))
        # A value that is no output is computed only as far as its readers need.
        shown = [signal for signal in self.pool[len(inputs) :] if self.rng.random() < 0.7]
        members = {f"i{n}": wiring.In(signal.shape()) for n, signal in enumerate(inputs)}
        super().__init__(members | {f"o{n}": wiring.Out(signal.shape()) for n, signal in enumerate(shown)})
        m.d.comb += [signal.eq(getattr(self, f"i{n}")) for n, signal in enumerate(inputs)]
        m.d.comb += [getattr(self, f"o{n}").eq(signal) for n, signal in enumerate(shown)]

    def elaborate(self, platform):
        return self.m

    def shape(self):
        return Shape(self.rng.choice(self.widths), self.rng.random() < 0.4)

    def number(self, shape):
        return random_number(self.rng, shape)

    def signal(self, **options):
        shape = self.shape()
        return Signal(shape, init=self.number(shape), **options)

    def pick(self):
        return self.rng.choice(
            self.pool if self.rng.random() < 0.6 and self.widths is not HUGE else self.pool[:6]
        )

    def operand(self):
        shape = self.shape()
        return self.pick() if self.rng.random() < 0.75 else Const(self.number(shape), shape)

    def pair(self):
        """Two operands. Any four seeds in a row give every pairing of signed and unsigned."""
        a, b = self.rng.sample([self.pick(), self.operand()], 2)
        return [x.as_signed() if self.seed & bit else x.as_unsigned() for x, bit in ((a, 1), (b, 2))]

    def pattern(self, width):
        return "".join(self.rng.choices("01-", [1, 1, width], k=width))

    def target(self, signals):
        a, b = self.rng.sample(signals, 2)
        low, high = sorted(self.rng.randint(0, len(a)) for _ in range(2))
        return self.rng.choice(
            [
                a,
                a,
                a[low:high],
                Cat(a[low:], b),
                a.bit_select(amount(self)[:4], self.rng.randint(1, 5)),
                a.word_select(amount(self)[:3], self.rng.randint(1, 5)),
                Array([a, b])[amount(self)[:2]],
            ]
        )

    def statements(self, m, domain, signals, depth):
        m.d[domain] += self.target(signals).eq(self.operand())
        if depth == 0:
            return
        with m.If(self.pick()[:2]):
            self.statements(m, domain, signals, depth - 1)
        with m.Elif(self.pick()[0]):
            self.statements(m, domain, signals, 0)
        with m.Else():
            self.statements(m, domain, signals, 0)
        test = amount(self)[:3]
        with m.Switch(test):
            for patterns in ([0], [1, self.pattern(len(test))]):
                with m.Case(*patterns):
                    self.statements(m, domain, signals, 0)
            with m.Default():
                self.statements(m, domain, signals, depth - 1)

    def procedure(self):
        signals = [self.signal(), self.signal()]
        self.statements(self.m, "comb", signals, 1)
        return signals[0] ^ signals[1]

    def memory(self, shape, depth):
        result = memory.Memory(shape=shape, depth=depth, init=[self.number(shape) for _ in range(depth)])
        self.m.submodules += result
        return result

    def read(self, port):
        self.m.d.comb += port.addr.eq(self.pick())
        if port.domain != "comb":
            self.m.d.comb += port.en.eq(self.pick()[:2].any())
        return port.data

    def rom(self):
        rom = self.memory(self.shape(), self.rng.choice([2, 13, 32, 64, 100, 256, 700, 3000]))
        return self.read(rom.read_port(domain="comb")) ^ self.read(rom.read_port())[1:]

    def ram(self):
        shape, granules = self.shape(), self.rng.choice([1, 1, 2, 3])
        if granules > 1:
            shape = Shape(-(-shape.width // granules) * granules)
        ram = self.memory(shape, self.rng.choice([1, 3, 4, 11]))
        writers = [
            ram.write_port(granularity=shape.width // granules if granules > 1 else None),
            ram.write_port(),
        ]
        for port in writers:
            self.m.d.comb += [port.addr.eq(self.pick()), port.data.eq(self.pick()), port.en.eq(self.pick())]
        transparent = self.rng.sample(writers, self.rng.randint(1, 2))
        ports = ram.read_port(domain="comb"), ram.read_port(), ram.read_port(transparent_for=transparent)
        return self.read(ports[0]) ^ self.read(ports[1]) ^ self.read(ports[2])


def random_number(rng, shape):
    """Mostly any number of the shape, but often one at an edge, where the faults are."""
    top = 1 << shape.width >> 1
    edges = [0, 1, -1, 2, top, top - 1, top + 1, rng.randint(-9, 9)]
    return Const(rng.choice(edges) if rng.random() < 0.3 else rng.getrandbits(shape.width), shape).value


def ports(component, flow):
    flat = component.signature.flatten(component)
    return {"__".join(map(str, path)): Value.cast(port) for path, member, port in flat if member.flow == flow}


def random_inputs(component, seed, cycles, streams):
    rng = random.Random(seed)
    return {
        name: np.array(
            [[random_number(rng, port.shape()) for _ in range(streams)] for _ in range(cycles)], object
        )
        for name, port in ports(component, wiring.In).items()
    }


def amaranth_outputs(component, inputs):
    """What `BatchSimulator.run` must give, as nested lists."""
    cycles, streams = next(iter(inputs.values())).shape
    sources, sinks = ports(component, wiring.In), ports(component, wiring.Out)
    out = {name: np.zeros((cycles, streams), object) for name in sinks}
    top = Module()
    top.domains.sync = ClockDomain()
    top.submodules.design = component
    applied = Cat(sources[name] for name in inputs)

    async def bench(ctx):
        for cycle in range(cycles):
            numbers = (Const(int(inputs[name][cycle, stream]), len(sources[name])) for name in inputs)
            ctx.set(applied, Const.cast(Cat(numbers)).value)
            for name, port in sinks.items():
                out[name][cycle, stream] = ctx.get(port)
            await ctx.tick()

    simulator = Simulator(top)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    for stream in range(streams):
        if stream:
            simulator.reset()
        simulator.run()
    return {name: values.tolist() for name, values in out.items()}
