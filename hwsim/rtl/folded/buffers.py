"""Buffers that carry a lane's results to a lane that reads them later, each no deeper than the schedule needs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Const, Shape, Signal, Value

from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.logic import Number, number
from hwsim.rtl.folded.sequencer import Clock, Sequencer, counter


@dataclass(frozen=True)
class Source:
    """A lane's output register, which holds its kth element in cycle `emitted[k]`, when `valid` is high."""

    result: Number
    valid: Signal
    emitted: Ints


def is_shift_register(waits: Ints) -> bool:
    """Whether elements that wait this many cycles to be read are cheapest in a few tapped registers."""
    return waits.max() <= 8 and len(np.unique(waits)) <= 3


def address_bits(written: Ints, wanted: Ints, read: Ints) -> int:
    """Of a ring in which each element outlives every write up to its last reading."""
    return int((np.searchsorted(written, read, "right") - wanted).max() - 1).bit_length()


def carry(
    reader: Sequencer, clock: Clock, source: Source, start: int, steps: Ints, wanted: Ints, bank: Value | None
) -> Number:
    """The source's element `wanted[i]`, one clock after the reader's step `steps[i]`; step 0 is cycle `start`.

    With `bank`, a bit that flips between frames, the element comes from the frame before.
    """
    logic, x = reader.logic, source.result
    first, last = int(wanted.min()), int(wanted.max())
    written, wanted = source.emitted[first : last + 1], wanted - first
    write = source.valid
    if len(written) < len(source.emitted):
        write = logic.net(write & clock.during(int(written[0]), int(written[-1])))
    waits = start + steps - written[wanted]
    bits = address_bits(written, wanted, start + steps) if bank is None else (len(written) - 1).bit_length()
    if bank is None and not bits and waits.max() > 1:
        return logic.register(logic.register(x, enable=write))
    if bank is None and is_shift_register(waits):
        line = [x]
        for _ in range(waits.max() + 1):
            line.append(logic.register(line[-1]))
        distinct, choice = np.unique(waits, return_inverse=True)
        listed = choice[np.searchsorted(steps, np.arange(steps[-1] + 1))]
        return logic.choose(
            reader.values(listed.tolist(), registered=True), [line[wait + 1] for wait in distinct]
        )
    word = Cat(logic.net(x.value, shape=x.shape), *([] if x.neg_inf is None else [x.neg_inf]))
    banks = [Const(0, 0)] * 2 if bank is None else [bank, ~bank]
    memory = logic.memory(Shape(len(word)), [0] * (1 << (bits + len(banks[0]))))
    logic.write(
        memory, Cat(counter(logic, 1 << bits, write, ~clock.busy).value[:bits], banks[0]), word, write
    )
    address = reader.addresses(steps, wanted, bits) if bits else Const(0, 0)
    found = logic.read(memory, Cat(address, banks[1]), registered=True)
    return number(found[: x.shape.width], x.low, x.high, None if x.neg_inf is None else found[-1])
