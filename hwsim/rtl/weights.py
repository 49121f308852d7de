"""Parameters in hardware: built in, or in a reloadable design stored behind one write port."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from amaranth.hdl import Const, Shape, Signal, Value

from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import IMPOSSIBLE, Format
from hwsim.netlist.wire import Ints
from hwsim.rtl.arithmetic.elements import from_code
from hwsim.rtl.arithmetic.logic import Logic, Number, constant


@dataclass(frozen=True)
class Region:
    """One parameter's words in the register map. A table goes column by column."""

    name: str
    base: int
    words: int
    format: Format


def register_map(datapath: Datapath) -> dict[str, Region]:
    """Where each stored parameter lies. Regions start at a power of two, largest first, to decode cheaply."""
    stored = {name: p.stored.size for name, p in datapath.net.parameters.items() if datapath.stored(p)}
    regions, base = {}, 0
    for name in sorted(stored, key=lambda name: -stored[name]):
        regions[name] = Region(name, base, stored[name], datapath.formats[name])
        base += 1 << (stored[name] - 1).bit_length()
    return regions


def words(datapath: Datapath, name: str) -> Ints:
    """A parameter's codes in the order of its region. A kernel's are there once."""
    codes, parameter = datapath.constants[name], datapath.net.parameters[name]
    if parameter.places is None:
        return codes.T.reshape(-1)
    kernel = np.zeros(len(parameter.stored), np.int64)
    kernel[parameter.places] = codes
    return kernel


def memory_image(datapath: Datapath) -> list[tuple[int, int]]:
    """The address and the bits of every write that loads this datapath's parameters."""
    return [
        (region.base + i, code & ((1 << region.format.bits) - 1))
        for region in register_map(datapath).values()
        for i, code in enumerate(region.format.to_port(words(datapath, region.name)).tolist())
    ]


@dataclass(frozen=True)
class WritePort:
    enable: Value
    address: Value
    data: Value


class Weights:
    """Gives units their parameters. Stored ones start as the design's own, and a reset leaves them alone."""

    def __init__(self, datapath: Datapath, port: WritePort | None) -> None:
        self.datapath, self.port, self.regions = datapath, port, register_map(datapath)
        self._words = {name: words(datapath, name) for name in datapath.net.parameters}

    def places(self, name: str, values: Ints) -> Ints:
        """The words that hold some of a parameter's values."""
        places = self.datapath.net.parameters[name].places
        return values if places is None else places[values].astype(np.int64)

    def one(self, logic: Logic, name: str, value: int) -> Number:
        """One value of a parameter."""
        word = int(self.places(name, np.array(value)))
        return self.read(logic, name, slice(word, word + 1), constant(0))

    def read(
        self, logic: Logic, name: str, span: slice, index: Number, strobe: Value | None = None
    ) -> Number:
        """The word `index` of a span of a parameter: at once, or from the cycle after a `strobe`."""
        if name in self.regions:
            return self._stored(logic, self.regions[name], span, index, strobe)
        return self.listed(name, span, lambda codes: logic.rom(codes.tolist(), index, strobe))

    def listed(self, name: str, chosen: slice | Ints, table: Callable[[Ints], Number]) -> Number:
        """Some words of a built-in parameter, through a function that makes a table of plain numbers."""
        codes = self._words[name][chosen]
        neg_inf = codes == IMPOSSIBLE
        found = table(np.where(neg_inf, 0 if neg_inf.all() else codes[~neg_inf][0], codes))
        return replace(found, neg_inf=table(neg_inf.astype(np.int64)).value) if neg_inf.any() else found

    def _stored(
        self, logic: Logic, region: Region, span: slice, index: Number, strobe: Value | None
    ) -> Number:
        assert self.port
        form, first = region.format, region.base + span.start
        shape, contents = Shape(form.bits, form.signed), form.to_port(self._words[region.name][span]).tolist()
        if len(contents) == 1:
            word = Signal(shape, init=contents[0], name="", reset_less=True)
            logic.update(word, self.port.data, self.port.enable & (self.port.address == first))
        else:
            memory, offset = logic.memory(shape, contents), logic.net(self.port.address - Const(first))
            logic.write(
                memory, offset, self.port.data, self.port.enable & (offset.as_unsigned() < len(contents))
            )
            word = logic.read(memory, index.value, strobe)
        return from_code(logic, word, form)
