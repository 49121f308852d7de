"""What folding adds to each unit, whatever its widths: buffers, counters and tables of addresses.

This follows `lane`, `buffers` and `sequencer` without building any logic, for the quick estimate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from hwsim.netlist import Delay, Input, Lookup, Max, Netlist, Sum, Unit, Wire
from hwsim.netlist.wire import Ints
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.arithmetic.logic import SMALL_MEMORY_WORDS
from hwsim.rtl.folded.buffers import address_bits, is_shift_register
from hwsim.rtl.folded.schedule import NO_TERM, Engine, Lane, accumulates, by_signal, operands, reads, schedule
from hwsim.rtl.folded.sequencer import shortest_period


@dataclass(frozen=True)
class Buffer:
    """Holds some elements of a signal: in `words` of block RAM, or else in registers behind `ways` taps."""

    signal: str
    elements: slice
    ways: int = 1
    words: int = 0


@dataclass
class Overhead:
    """One unit's. `choices` counts, for each operand, the multiplexers between its buffers.

    `tables` are the lists that its sequencers play, and `weights` each lane's period of a Sum's terms.
    """

    lanes: Sequence[Lane]
    buffers: list[Buffer] = field(default_factory=list)
    choices: list[int] = field(default_factory=list)
    tables: list[Ints] = field(default_factory=list)
    weights: list[Ints] = field(default_factory=list)
    periods: set[tuple[int, int]] = field(default_factory=set)
    counter_bits: int = 0
    enables: int = 0

    def play(self, lane: Lane, listed: Ints) -> int:
        period = shortest_period(listed.tolist()) if len(listed) else 1
        if period > 1 and (len(lane.closes), period) not in self.periods:
            self.periods.add((len(lane.closes), period))
            self.count_to(period)
        return period

    def table(self, lane: Lane, listed: Ints) -> None:
        if (period := self.play(lane, listed)) > 1:
            self.tables.append(listed[:period])

    def count_to(self, count: int) -> None:
        self.counter_bits += int(count - 1).bit_length()


def overheads(net: Netlist, architecture: Architecture) -> dict[str, Overhead]:
    """A search asks again and again about the same units, so the answer is kept."""
    return _overheads(net.units, architecture)


@lru_cache(maxsize=32, typed=True)
def _overheads(units: tuple[Unit, ...], architecture: Architecture) -> dict[str, Overhead]:
    engines = schedule(Netlist("", units, {"all": units[-1].signals[0].wire}), architecture)
    producers = by_signal(engines.values())
    return {name: _overhead(engine, producers) for name, engine in engines.items()}


def _overhead(engine: Engine, producers: dict[str, Engine]) -> Overhead:
    unit, found = engine.unit, Overhead(engine.lanes)
    for i, wire in enumerate(operands(unit)):
        found.choices.append(
            sum(_fetch(found, engine, lane, wire, lane.terms[i], producers) for lane in engine.lanes)
        )
    for lane in engine.lanes:
        found.table(lane, lane.closes.astype(np.int64))
        per_element = (
            unit.initial if isinstance(unit, Delay) else unit.bias if isinstance(unit, Sum) else None
        )
        varies = per_element is not None and len(np.unique(per_element.values[lane.elements])) > 1
        if varies or isinstance(unit, Input | Lookup):
            found.count_to(lane.closes.sum())
        if isinstance(unit, Max) and accumulates(unit):
            found.count_to(unit.groups[lane.elements].max())
        if isinstance(unit, Sum) and accumulates(unit):
            terms = lane.terms[0][lane.terms[0] != NO_TERM]
            found.weights.append(terms[: found.play(lane, unit.weights.values[terms])])
    return found


def _fetch(
    found: Overhead, engine: Engine, lane: Lane, wire: Wire, terms: Ints, producers: dict[str, Engine]
) -> int:
    """Add the buffers of one operand of one lane, and give the multiplexers between them."""
    choice, options = np.zeros(len(terms), np.int64), int(NO_TERM in terms)
    for name, i, steps, wanted in reads(wire, terms, producers):
        ways, words = _carry(found, engine, lane, producers[name], steps, wanted)
        found.buffers.append(Buffer(name, producers[name].lanes[i].elements, ways, words))
        choice[steps] = options
        options += 1
    found.table(lane, choice)
    return max(0, options - 1)


def _carry(
    found: Overhead, engine: Engine, lane: Lane, producer: Engine, steps: Ints, wanted: Ints
) -> tuple[int, int]:
    """One buffer's taps and its words of block RAM."""
    written, wanted = producer.emitted[wanted.min() : wanted.max() + 1], wanted - wanted.min()
    waits, banked = engine.start + steps - written[wanted], isinstance(engine.unit, Delay)
    bits = (len(written) - 1).bit_length() if banked else address_bits(written, wanted, engine.start + steps)
    latest = np.searchsorted(steps, np.arange(steps[-1] + 1))
    if not banked and not bits and waits.max() > 1:
        return 1, 0
    if not banked and is_shift_register(waits):
        distinct, choice = np.unique(waits, return_inverse=True)
        found.table(lane, choice[latest])
        return len(distinct), 0
    found.counter_bits += 2 * bits
    found.table(lane, np.diff(wanted[latest]) % (1 << bits))
    words = 1 << (bits + banked)
    if words > SMALL_MEMORY_WORDS:
        return 1, words
    found.enables += words
    return words, 0
