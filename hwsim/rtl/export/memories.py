"""Each memory as a Verilog module of its own, with plain ports, so that a macro can take its place."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, ClockSignal, Const, Fragment, Instance, Shape, Value
from amaranth.hdl._mem import MemoryInstance


@dataclass(frozen=True)
class Read:
    """A `registered` port answers after the clock edge, and a `transparent` one with what that edge wrote."""

    registered: bool
    transparent: bool


@dataclass(frozen=True)
class Memory:
    """`name` is its module's. `words` are a table's contents, or what a `writable` memory starts with on an FPGA."""

    name: str
    width: int
    words: tuple[int, ...]
    writable: bool
    reads: tuple[Read, ...]
    attributes: Mapping[str, int | str]

    @property
    def depth(self) -> int:
        return len(self.words)

    @property
    def address_bits(self) -> int:
        return max(1, (self.depth - 1).bit_length())

    @property
    def ports(self) -> dict[str, int]:
        """The bits of each. Those that end in `_data` and start with `read` are the outputs."""
        found = {"clk": 1} if self.writable or any(read.registered for read in self.reads) else {}
        if self.writable:
            found |= {"write_enable": 1, "write_address": self.address_bits, "write_data": self.width}
        for i, read in enumerate(self.reads):
            found |= {f"read{i}_enable": 1} if read.registered else {}
            found |= {f"read{i}_address": self.address_bits, f"read{i}_data": self.width}
        return found


def _is_output(port: str) -> bool:
    return port.startswith("read") and port.endswith("_data")


def separated(fragment: Fragment, name: str) -> tuple[Fragment, list[Memory]]:
    """A copy of the module `name`, with an instance in place of each memory inside it; and those memories."""
    outer = copy.copy(fragment)
    memories: list[Memory] = []
    outer.subfragments = []
    for inner, label, source in fragment.subfragments:
        if isinstance(inner, MemoryInstance):
            label = label or f"{'ram' if inner._write_ports else 'rom'}{len(memories)}"
            inner, memory = _instance(inner, f"{name}__{label}")
            memories.append(memory)
        else:
            inner, found = separated(inner, f"{name}_{label}")
            memories += found
        outer.subfragments.append((inner, label, source))
    return outer, memories


def _instance(given: MemoryInstance, name: str) -> tuple[Instance, Memory]:
    width = Shape.cast(given._data.shape).width
    reads = tuple(Read(port._domain != "comb", bool(port._transparent_for)) for port in given._read_ports)
    words = tuple(word % (1 << width) for word in given._data._init._raw)
    memory = Memory(name, width, words, bool(given._write_ports), reads, given._attrs)
    assert [len(port._en) for port in given._write_ports] in ([], [1]), "one port writes whole words"
    nets: dict[str, Value] = {"clk": ClockSignal()}
    for stem, port in [
        *(("write", p) for p in given._write_ports),
        *((f"read{i}", p) for i, p in enumerate(given._read_ports)),
    ]:
        address = Cat(port._addr, Const(0, memory.address_bits - len(port._addr)))
        nets |= {f"{stem}_enable": port._en, f"{stem}_address": address, f"{stem}_data": port._data}
    return Instance(
        name, *(("o" if _is_output(port) else "i", port, nets[port]) for port in memory.ports)
    ), memory


def module(memory: Memory, body: Sequence[str], values: Sequence[str]) -> str:
    """A memory's module around a `body` that stores it, given the value at each read port's address."""
    ports = [
        f"  {'output' if _is_output(port) else 'input'} {f'[{bits - 1}:0] ' * (bits > 1 or 'address' in port)}{port}"
        for port, bits in memory.ports.items()
    ]
    lines = list(body)
    for i, (read, value) in enumerate(zip(memory.reads, values, strict=True)):
        if read.transparent:
            value = f"write_enable && write_address == read{i}_address ? write_data : {value}"
        if read.registered:
            lines.append(f"reg [{memory.width - 1}:0] read{i};")
            lines.append(f"always @(posedge clk) if (read{i}_enable) read{i} <= {value};")
        lines.append(f"assign read{i}_data = {f'read{i}' if read.registered else value};")
    inside = "".join(f"  {line}\n" for line in lines)
    return f"\nmodule {memory.name} (\n" + ",\n".join(ports) + f"\n);\n{inside}endmodule\n"


def described(memory: Memory) -> str:
    """The module as an array, from which FPGA tools infer block RAM."""
    attributes = ", ".join(
        f"{name} = {value!r}".replace("'", '"') for name, value in memory.attributes.items()
    )
    body = [
        f"{f'(* {attributes} *) ' * bool(attributes)}reg [{memory.width - 1}:0] words [0:{memory.depth - 1}];"
    ]
    body += [
        "initial begin",
        *(f"  words[{i}] = {memory.width}'h{w:x};" for i, w in enumerate(memory.words)),
        "end",
    ]
    if memory.writable:
        body.append("always @(posedge clk) if (write_enable) words[write_address] <= write_data;")
    return module(memory, body, [f"words[read{i}_address]" for i in range(len(memory.reads))])
