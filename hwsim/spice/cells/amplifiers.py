"""The one amplifier, and the cells that are little more than it. They serve every kind of signal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hwsim.netlist.wire import Floats
from hwsim.spice.cells.behavior import MAXIMUM, SOFT, Operation, Own
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    RAIL_VOLTS,
    SINK_AMPS,
    SOURCE,
    SUPPLY,
    TRANSLINEAR,
    UNIT_AMPS,
    ZERO,
    Band,
    Capacitor,
    Mos,
    Parts,
    Size,
)

MILLER_FARADS = 0.25e-12  # with a tail of two sinks: 4 kHz, 2 V per ms, and 0.27 mV of noise
FARADS_PER_SINK = 0.2e-12  # of load: the output falls by 1.25 V per ms, and the second pole is above 5 kHz
PULL_UP = Size("p", 1, 2)
MOST_PULL_UPS = 16  # more would outweigh the Miller capacitor
LEVEL_UM = 2.0  # the length of a switch between first stages, whose leak is an offset
MATCHED_VOLTS = 0.45e-3  # the spread of one threshold in a matched pair


class FirstStage(NamedTuple):
    pair: Size
    mirror: Size
    pair_multiple: int = 1


PLAIN = FirstStage(Size("n", 2, 2), PULL_UP)  # small and quick, for an offset that is zeroed or does no harm
MATCHED_PAIR, MATCHED_MIRROR_UM2 = Size("n", 16, 4), 56  # on GF180MCU, with two of each pair: σ 1.1 mV
# At a pull-up's current density, as a short pair has little gain to hide a difference.
SOFT_MIRROR = Size("p", 2, 4)


def matched_mirror(aspect: float) -> Size:
    return Size("p", *(round(math.sqrt(MATCHED_MIRROR_UM2 * ratio), 1) for ratio in (aspect, 1 / aspect)))


def amplifier(
    parts: Parts,
    name: str,
    branches: Sequence[Sequence[str]],
    minus: str,
    out: str,
    stage: FirstStage = PLAIN,
    tails: int = 1,
    miller_farads: float = MILLER_FARADS,
    least_farads: float = 0.0,
) -> float:
    """Two stages with Miller compensation. Returns the pull-ups that each sink of the output has.

          vdd ──┬───────┬─────────┐
              diode───mirror   pull_up ◄─ g
                │       ├─ g ─┤├──┼── out
              minus    plus       │
                └───┬───┘        sink ◄─ bias
                   tail ◄─ bias

    Each branch is a first stage and a pull-up; they share the sink, so the highest branch sets `out`.
    A first stage has `tails` times the least current, and the output drives `least_farads` or more.
    `name` begins the names of its inner nodes.
    """
    load = max(parts.load(out), least_farads)
    if len(branches) == 1:  # a first stage must move its pull-ups, but many such stages would take the power
        tails = max(tails, math.ceil(load / FARADS_PER_SINK / 64))
    sinks = math.ceil((load + miller_farads * tails * len(branches)) / FARADS_PER_SINK)
    pull_ups = min(sinks, MOST_PULL_UPS * tails)
    for i, inputs in enumerate(branches):
        common, diode, gate = (f"{name}_{role}{i}" for role in ("tail", "diode", "gate"))
        for k, plus in enumerate(inputs):
            parts.add(i + k, plus=Mos(gate, plus, common, stage.pair, stage.pair_multiple))
        parts.add(
            i,
            minus=Mos(diode, minus, common, stage.pair, stage.pair_multiple),
            diode=Mos(diode, diode, SUPPLY, stage.mirror, tails),
            mirror=Mos(gate, diode, SUPPLY, stage.mirror, tails),
            pull_up=Mos(out, gate, SUPPLY, PULL_UP, pull_ups),
            miller=Capacitor(out, gate, miller_farads * tails),
        )
        parts.sink(f"tail{i}", common, 2 * tails)
        parts.starts |= dict.fromkeys([diode, gate], parts.process.supply_volts - 0.6) | {common: 0.8}
    parts.sink("sink", out, sinks)
    return pull_ups / sinks


def mirror_error(own: Own, branch: int) -> tuple[Floats, Floats]:
    """What a first stage's mirror takes off its plus input: a share of that voltage, and an offset.

    The pair makes up for the mirror's unequal currents, and needs fewer volts for that as its sources rise
    from the bulk. So zeroing at one voltage leaves some of the error at another.
    """
    nat, pair = own.fit.mirror.nat, own.fit.translinear
    nats = (own.shift(f"diode{branch}", nat) - own.shift(f"mirror{branch}", nat)) / nat
    per_volt = pair.nat_body / (1 + pair.body)
    return nats * per_volt, nats * (pair.nat - per_volt * (RAIL_VOLTS[SOURCE] + pair.volts))


def amplifier_noise(own: Own, load_farads: float | None = None) -> float:
    """At a buffer's output. The Miller capacitor filters the first stage's noise, and the load the second's.

    By default the load is that which the sinks were sized for.
    """
    miller = own.value("miller0").mean()
    if load_farads is None:
        millers = miller * sum(name.startswith("miller") for name in own.places)
        load_farads = max(own.multiple("sink") * own.copies * FARADS_PER_SINK - millers, miller)
    first, second = own.fit.noise_joules
    return math.sqrt(first / miller + second / load_farads)


@dataclass(frozen=True)
class Maximum(Cell):
    """The highest input, from 0.8 V to 3 V: an amplifier per input, with their pull-ups wired together.

    With one input it is a buffer. Only the winner's pull-up conducts, so a copy of each, against a small
    sink, raises that input's flag: a winner-take-all. Up to four inputs that tie all raise theirs.

    A loser's first stage rises to the supply, and for a lead of a few millivolts it would take longer than a
    step to come back. So while signals rest, switches join the first stages, and each step begins level.

    Nothing takes its offsets away. Where they matter it is `matched`: its pairs and mirrors are large, and
    its pairs larger still in a process that matches badly. The mirrors' shape gives them a pull-up's gate
    voltage, as unequal drains would be an offset of their own.
    """

    inputs: tuple[str, ...]
    flags: tuple[str, ...] = ()
    matched: bool = False

    weak_spot = "plus0", 32

    def build(self, parts: Parts) -> None:
        stage = PLAIN
        if self.matched:
            spread, _ = parts.process.mos_sigmas(*MATCHED_PAIR)
            pairs = min(max(round((spread / MATCHED_VOLTS) ** 2), 1), 8)
            stage = FirstStage(MATCHED_PAIR, matched_mirror(parts.process.mirror_aspect), pairs)
        pull_ups = amplifier(parts, self.out, [[node] for node in self.inputs], self.out, self.out, stage)
        for i in range(1, len(self.inputs)):
            parts.switch(
                f"level{i}", f"{self.out}_gate{i}", f"{self.out}_gate{i - 1}", ZERO, Band.HIGH, LEVEL_UM
            )
        for i, flag in enumerate(self.flags):
            parts.add(i, flag=Mos(flag, f"{self.out}_gate{i}", SUPPLY, PULL_UP, math.ceil(12 * pull_ups)))
            parts.sink(f"flag_sink{i}", flag, 2)

    def behave(self, own: Own) -> list[Operation]:
        slope, offset = own.fit.matched if self.matched else own.fit.plain
        lines = []
        for i in range(len(self.inputs)):
            share, volts = mirror_error(own, i)
            lines += [1 + slope - share, own.shift(f"minus{i}") - own.shift(f"plus{i}") - volts + offset]
        nodes, figures, noise = self.inputs + self.flags, (own.fit.buffer_floor, 0.0), amplifier_noise(own)
        return [Operation(MAXIMUM, self.out, nodes, self.inputs, np.array(lines), noise, figures, self.flags)]


@dataclass(frozen=True)
class SoftMaximum(Cell):
    """The gate voltage of the sum of the inputs' currents: a buffer with all inputs on one side of its pair.

    The pair is translinear, and each side carries `share` of the unit current. At 1 it bends as a
    probability's own transistor does; at less it is nearer to exponential, and takes less power.
    """

    inputs: tuple[str, ...]
    share: float = 1.0

    weak_spot = "plus0", 32

    def build(self, parts: Parts) -> None:
        stage, tails = FirstStage(TRANSLINEAR, SOFT_MIRROR), round(self.share * UNIT_AMPS / SINK_AMPS)
        amplifier(parts, self.out, [self.inputs], self.out, self.out, stage, tails)

    def behave(self, own: Own) -> list[Operation]:
        share, volts = mirror_error(own, 0)
        common = own.shift("minus0") - (share * 1.5 + volts) + np.polyval(own.fit.plain, 1.5)
        shifts = np.array([own.shift(f"plus{i}") - common for i in range(len(self.inputs))])
        figures = math.sqrt(self.share), 0.0
        return [Operation(SOFT, self.out, self.inputs, self.inputs, shifts, amplifier_noise(own), figures)]
