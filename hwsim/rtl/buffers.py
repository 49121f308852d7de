"""Buffers that carry a lane's results to a lane that reads them later, each no deeper than the schedule needs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Const, Shape, Signal, Value

from hwsim.netlist.wire import Ints
from hwsim.rtl.logic import Number, number
from hwsim.rtl.sequencer import Clock, Sequencer, counter


@dataclass(frozen=True)
class Source:
    """A lane's output register, which holds its kth element in cycle `emitted[k]`, when `valid` is high."""

    result: Number
    valid: Signal
    emitted: Ints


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
    if bank is None:
        if (written[wanted] == start + steps - 1).all():
            return logic.register(logic.register(x))
        # A ring: each element must outlive every write up to its last reading.
        depth = int((np.searchsorted(written, start + steps, "right") - wanted).max())
    else:
        depth = len(written)
    bits = (depth - 1).bit_length()
    if bank is None and not bits:
        return logic.register(logic.register(x, enable=write))
    word = Cat(logic.net(x.value, shape=x.shape), *([] if x.dead is None else [x.dead]))
    banks = [Const(0, 0)] * 2 if bank is None else [bank, ~bank]
    memory = logic.memory(Shape(len(word)), [0] * (1 << (bits + len(banks[0]))))
    logic.write(
        memory, Cat(counter(logic, 1 << bits, write, ~clock.busy).value[:bits], banks[0]), word, write
    )
    address = reader.addresses(steps, wanted, bits) if bits else Const(0, 0)
    found = logic.read(memory, Cat(address, banks[1]), registered=True)
    return number(found[: x.shape.width], x.low, x.high, None if x.dead is None else found[-1])
