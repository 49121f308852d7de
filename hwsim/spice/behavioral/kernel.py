"""The behavioral cell models, compiled. Every node holds a voltage per lane, and a lane is one chip."""

from __future__ import annotations

import math

from numba import njit

from hwsim.netlist.wire import Floats, Ints
from hwsim.spice.cells.behavior import (
    DIODE,
    DRIVE,
    GILBERT,
    LINEAR,
    MAXIMUM,
    NOR,
    PULL,
    RESHARE,
    ROW,
    SELECT,
    SOFT,
    SPLITTER,
    USUAL_DRAIN_VOLTS,
    Law,
)
from hwsim.spice.cells.parts import RAIL_VOLTS, SOURCE, TOP

NOISE_SAMPLES = 1 << 14
_SOURCE, _TOP = RAIL_VOLTS[SOURCE], RAIL_VOLTS[TOP]
# The kernel allocates nothing, and counting references to its slices would take a third of its time.
_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)


@_compiled
def _threshold(law: Law, source: float) -> float:
    s = source - _SOURCE
    return source + law.volts + s * (law.body + s * law.body2)


@_compiled
def _nat(law: Law, source: float) -> float:
    return law.nat + (source - _SOURCE) * law.nat_body


@_compiled
def _early(law: Law, across: float) -> float:
    d = across - USUAL_DRAIN_VOLTS
    return d * (law.drain + d * law.drain2)


@_compiled
def _share(law: Law, gate: float, source: float, drain: float) -> float:
    """`Law.share`, from the voltages of the nodes."""
    e = (gate - _threshold(law, source)) / _nat(law, source) + _early(law, drain - source)
    return 1 / (math.exp(-e / 2) + law.bend) ** 2


@_compiled
def _nats(law: Law, share: float) -> float:
    """The law's e for a current. Leakage keeps a diode from ever carrying none."""
    return -2 * math.log(max(1 / math.sqrt(max(share, 1e-7)) - law.bend, 1e-3))


@_compiled
def _diode(law: Law, share: float, source: float) -> float:
    nat = _nat(law, source)
    gate = _threshold(law, source) + nat * _nats(law, share)
    return gate - nat * _early(law, gate - source)


@_compiled
def _source_under(law: Law, gate: float, nats: float) -> float:
    """Where a source settles, given its gate and the law's e."""
    return _SOURCE + (gate - _SOURCE - law.volts - law.nat * nats) / (1 + law.body)


@_compiled
def _soft(law: Law, v: Floats, nodes: Ints, shifts: Floats, lane: int, size: float) -> float:
    """The gate voltage at which one transistor carries as much as all of the inputs, which is `size`² units."""
    top = -1e9
    for k in range(len(nodes)):
        top = max(top, v[nodes[k], lane] - shifts[k, lane])
    nat = _nat(law, _source_under(law, top, 2 * math.log(size)))
    plain = bent = 0.0
    for k in range(len(nodes)):
        root = math.exp((v[nodes[k], lane] - shifts[k, lane] - top) / (2 * nat))
        plain += root * root
        bent += root * root * root
    return top + nat * (math.log(plain) + 2 * law.bend * size * (1 - bent / plain**1.5))


@_compiled
def _split(law: Law, branch: Law, v: Floats, nodes: Ints, p: Floats, n: int, trickle: float) -> None:
    """Each branch's current, were all drains equal, and their sum at each target.

    `nodes` is the input, then each branch's gate, current and target. `p` is the tail's gain and shift,
    then each branch's shift and width in units. The branches also charge their sources' capacitance, and
    with no tail current, a `trickle` still does so at the end of a step.
    """
    count, gate, first = len(nodes) // 3, v[nodes[0], n] - p[1, n], 0.0
    for k in range(count):
        first = max(first, v[nodes[1 + 3 * k], n])
    source = _source_under(branch, first, (gate - _SOURCE - law.volts) / law.nat)
    source -= (source - _SOURCE) ** 2 * branch.body2 / (1 + branch.body)
    tail = p[0, n] * _share(law, gate, _SOURCE, source)
    tail /= -math.expm1(-max(tail / trickle, 1e-30))
    per_volt, total = 0.5 / _nat(branch, source), 0.0
    for k in range(count):
        root = v[nodes[2 + 3 * k], n] = math.exp(
            (v[nodes[1 + 3 * k], n] - p[2 + 2 * k, n] - first) * per_volt
        )
        total += p[3 + 2 * k, n] * root * root
    bend, total = branch.bend * math.sqrt(tail / total), 0.0
    for k in range(count):
        root = v[nodes[2 + 3 * k], n]
        part = v[nodes[2 + 3 * k], n] = p[3 + 2 * k, n] * (root / (1 + bend * root)) ** 2
        total += part
    for k in range(count):
        v[nodes[2 + 3 * k], n] *= tail / total
        v[nodes[3 + 3 * k], n] += v[nodes[2 + 3 * k], n]


@_compiled
def _reshare(v: Floats, nodes: Ints, n: int) -> None:
    """The same total, shared out again for unequal drains. `nodes` is each branch's current, pull and target."""
    total = pulled = 1e-30
    for k in range(0, len(nodes), 3):
        total += v[nodes[k], n]
        pulled += v[nodes[k], n] * v[nodes[k + 1], n]
    for k in range(0, len(nodes), 3):
        v[nodes[k + 2], n] += v[nodes[k], n] * v[nodes[k + 1], n] * (total / pulled)


@_compiled
def _pull(law: Law, mirror: Law, drawn: float) -> float:
    """How much less a branch carries into a collector than into the supply, from which it is a diode away."""
    drop = mirror.volts + mirror.nat * _nats(mirror, drawn)
    return 1 - drop * (law.drain + 2 * law.drain2 * USUAL_DRAIN_VOLTS)


@_compiled
def _collect(law: Law, mirror: Law, drawn: float, p: Floats, lane: int, supply: float) -> float:
    """`p` is a stored share, the diode's shift and, after a mirror, that mirror's gain and shift."""
    if len(p) > 2:
        nats, near = _nats(mirror, drawn), _diode(law, drawn, _SOURCE)
        error = _early(mirror, supply - near) - _early(mirror, mirror.volts + mirror.nat * nats)
        drawn *= p[2, lane] * math.exp(error + p[3, lane] * (1 - mirror.bend * math.sqrt(drawn)) / mirror.nat)
    return _diode(law, drawn + p[0, lane], _SOURCE) + p[1, lane]


@_compiled
def _gilbert(v: Floats, nodes: Ints, p: Floats, lane: int, volts: float, rise: float) -> float:
    """The difference of the two output currents, as a share of the tail. `p` is the swing, and each pair's offset."""
    argument = (v[nodes[0], lane] - v[nodes[1], lane] - p[1, lane]) / volts
    lower, tail = math.tanh(argument), 1 + rise * math.log((1 + math.exp(2 * argument)) / 2)
    if len(p) == 2:
        return tail * lower
    across = v[nodes[2], lane] - v[nodes[3], lane]
    left, right = math.tanh((across - p[2, lane]) / volts), math.tanh((across - p[3, lane]) / volts)
    return tail * ((1 + lower) * left - (1 - lower) * right) / 2


@_compiled
def run(
    program: Ints,
    wiring: Ints,
    constants: Floats,
    params: Floats,
    v: Floats,
    drives: Floats,
    recorded: Ints,
    laws: tuple[Law, Law, Law],
    supply: float,
    noise: Floats,
    work: Floats,
    record: Floats,
) -> None:
    """Run a step for each row of `drives`, and fill `record`, [lanes, steps, nodes], with the recorded nodes.

    A row of `program` is an operation, its output, and where its nodes and parameters start and end. A row of
    `constants` is its noise in volts, and two figures that all chips share. `noise` holds normal samples.
    """
    lanes, half, (law, branch, mirror) = v.shape[1], supply / 2, laws
    place = 1
    for step in range(len(drives)):
        for i in range(len(program)):
            code, out, at, end, p = program[i, 0], program[i, 1], program[i, 2], program[i, 3], program[i, 4]
            sigma, a, b = constants[i, 0], constants[i, 1], constants[i, 2]
            low, high = -supply, 2 * supply
            if code == LINEAR:
                low, high = 0.0, supply
                for n in range(lanes):
                    work[n] = params[p, n]
                for k in range(at, end):
                    node, row = wiring[k], p + 1 + k - at
                    for n in range(lanes):
                        work[n] += params[row, n] * v[node, n]
            elif code == MAXIMUM:
                low, high, count = a, supply, (program[i, 5] - p) // 2
                for n in range(lanes):
                    work[n] = -1e9
                for k in range(count):
                    node, row = wiring[at + k], p + 2 * k
                    for n in range(lanes):
                        work[n] = max(work[n], v[node, n] * params[row, n] + params[row + 1, n])
                for k in range(end - at - count):
                    node, flag, row = wiring[at + k], wiring[at + count + k], p + 2 * k
                    for n in range(lanes):
                        own = v[node, n] * params[row, n] + params[row + 1, n]
                        v[flag, n] = supply * (own >= work[n] - 1e-7)
            elif code == ROW:
                row = p + int(drives[step, int(a)])
                for n in range(lanes):
                    work[n] = params[row, n]
            elif code == SELECT:
                for n in range(lanes):
                    work[n] = v[out, n]
                for k in range(at, end, 2):
                    node, line = wiring[k], wiring[k + 1]
                    for n in range(lanes):
                        work[n] = v[node, n] if v[line, n] > half else work[n]
            elif code == DRIVE:
                for n in range(lanes):
                    work[n] = drives[step, int(a)]
            else:
                nodes, own_params = wiring[at:end], params[p : program[i, 5]]
                for n in range(lanes):
                    if code == SPLITTER:
                        _split(law, branch, v, nodes, own_params, n, a)
                    elif code == RESHARE:
                        _reshare(v, nodes, n)
                    elif code == PULL:
                        work[n], v[nodes[0], n] = _pull(branch, mirror, v[nodes[0], n] / a), 0.0
                    elif code == DIODE:
                        work[n] = _collect(law, mirror, v[nodes[0], n] / a, own_params, n, supply)
                        v[nodes[0], n] = 0.0
                    elif code == SOFT:
                        work[n] = _soft(law, v, nodes, own_params, n, a)
                    elif code == NOR:
                        work[n] = supply
                        for node in nodes:
                            work[n] *= v[node, n] <= half
                    elif code == GILBERT:
                        swing = own_params[0, n] * _gilbert(v, nodes, own_params, n, a, b) / 2
                        work[n], v[nodes[-1], n] = _TOP + swing, _TOP - swing
                    else:
                        gate, rail, full = v[nodes[0], n] - own_params[0, n], v[nodes[1], n], own_params[1, n]
                        drain = rail - full * _share(law, gate, _SOURCE, rail)
                        work[n] = rail - full * _share(law, gate, _SOURCE, drain)
            place = (place * 1103515245 + 12345) & 0x7FFFFFFF
            first = (place >> 16) % NOISE_SAMPLES
            for n in range(lanes):
                v[out, n] = min(max(work[n] + sigma * noise[first + n], low), high)
        for k in range(len(recorded)):
            for n in range(lanes):
                record[n, step, k] = v[recorded[k], n]
