"""Seeded random netlists that use every kind of unit, loops, −∞ and slower periods, with data for them."""

import numpy as np

from hwsim.netlist import Builder, Kind, bind, join

PROB, LOG, REAL, INDEX = Kind.PROB, Kind.LOG, Kind.REAL, Kind.INDEX


def random_net(seed, units=14, impossible=0.15):
    """`impossible` is the share of a table's scores that are −∞."""
    rng = np.random.default_rng(seed)
    b = Builder(f"random{seed}")
    names = (f"u{i}" for i in range(10_000))
    symbol = b.symbols("symbol", int(rng.integers(2, 6)), source="U")
    pool = {REAL: [b.input("x", 3, low=-2, high=2)], INDEX: [symbol]}
    pool[PROB] = [b.lookup("p", symbol, rng.uniform(0.05, 1, (symbol.levels, 4)))]
    costs = np.where(
        rng.random((symbol.levels, 4)) < impossible, -np.inf, rng.uniform(-5, 0, (symbol.levels, 4))
    )
    pool[LOG] = [b.lookup("l", symbol, costs, LOG)]
    totals = []

    def pick(kind, size=None):
        wires = [pool[kind][-1], pool[kind][rng.integers(len(pool[kind]))]]
        joined = join(wires)
        return joined[rng.integers(len(joined), size=size or rng.integers(1, 7))]

    def groups(x):
        cuts = np.flatnonzero(rng.random(len(x) - 1) < 0.35) + 1
        return np.diff([0, *cuts, len(x)])

    def any_of(*kinds):
        return kinds[rng.integers(len(kinds))]

    def add_sum():
        x = pick(any_of(PROB, LOG, REAL))
        weights = rng.uniform(-1 if x.kind is REAL else 0.1, 1, (rng.integers(1, 5), len(x))) / len(x)
        weights *= rng.random(weights.shape) < 0.7
        kind = any_of(REAL, LOG) if x.kind is REAL else x.kind
        return [b.sum(next(names), x, weights, rng.uniform(0.01, 0.3, len(weights)), kind=kind)]

    def add_product():
        x = pick(any_of(PROB, REAL))
        return [b.product(next(names), x, pick(any_of(PROB, x.kind), len(x)))]

    def add_max():
        x = pick(any_of(PROB, LOG, REAL))
        return b.max(next(names), x, groups(x))

    def add_logsum():
        x = pick(LOG)
        return [b.logsum(next(names), x, groups(x))]

    def add_normalize():
        x = pick(any_of(PROB, LOG))
        return b.normalize(next(names), x, groups(x))

    def add_activation():
        function, kind = any_of(
            *[(f, REAL) for f in ("ramp", "step", "sigmoid", "tanh", "square")],
            *[("ramp", LOG), ("step", LOG), ("exp", LOG), ("log", PROB)],
        )
        return [b.activation(next(names), pick(kind), function)]

    def add_lookup():
        columns = int(rng.integers(1, 4))
        index, kind = pick(INDEX, any_of(1, columns)), any_of(PROB, LOG, REAL, INDEX)
        if rng.random() < 0.5:
            return [b.select(next(names), index, pick(kind, index.levels * columns))]
        table = rng.uniform(0.05, 1, (index.levels, columns))
        return [b.lookup(next(names), index, np.floor(3 * table) if kind is INDEX else table, kind)]

    def add_delay():
        x = pick(any_of(PROB, LOG, REAL, INDEX))
        return [b.delay(next(names), x, 0 if x.kind is INDEX else rng.uniform(0.1, 1, len(x)))]

    def add_loop():
        drive = pick(any_of(PROB, LOG, REAL), 3)
        name, kind = next(names), drive.kind
        start = {PROB: [0.5, 0.3, 0.2], LOG: [0, -np.inf, -1], REAL: [0.1, -0.2, 0]}[kind]
        earlier = b.delay(next(names), b.later(name, 3, kind, period=drive.period), start)
        if kind is REAL:
            mixed = b.sum(next(names), join([earlier, drive]), rng.uniform(-0.3, 0.3, (3, 6)))
            return [b.activation(name, mixed, any_of("tanh", "ramp"))]
        if kind is PROB:
            moved = b.sum(next(names), earlier, rng.uniform(0.1, 1, (3, 3)))
            return b.normalize(name, b.product(next(names), moved, drive))
        best, _ = b.max(next(names), earlier[[0, 0, 1, 1, 2]], [1, 2, 2])
        return b.normalize(name, b.add(next(names), best, drive))

    def add_total():
        totals.append(b.total(next(names), pick(LOG)))
        return []

    makers = [add_sum, add_product, add_max, add_logsum, add_normalize, add_activation, add_activation]
    makers += [add_lookup, add_delay, add_loop, add_total]
    slow_at = rng.integers(units) if seed % 3 == 2 else None
    for step in range(units):
        if step == slow_at:
            pool = {kind: [wire.every(3) for wire in wires] for kind, wires in pool.items()}
            totals = [wire.every(3) for wire in totals]
        for wire in any_of(*makers)():
            pool[wire.kind].append(wire)
    return b.build({wire.sources[0]: wire for wires in [*pool.values(), totals] for wire in wires})


def random_batch(net, seed, lengths=(7, 1, 12, 3)):
    rng = np.random.default_rng(seed)
    steps = sum(lengths)
    symbols = rng.integers(net.signals["symbol"].levels, size=steps)
    return bind(net, rng.uniform(-2, 2, (steps, 3)), lengths, U=symbols)
