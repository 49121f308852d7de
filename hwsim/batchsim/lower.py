"""From a design's signals to a graph, on demand: logic that nobody asks for is never looked at.

Bits are asked for by field, and a field passes through wiring, so a wide word that only carries
fields never exists. The methods are generators that yield what they need, in place of recursion.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from amaranth.hdl import _ast

from hwsim.batchsim.elaboration import Branch, Elaboration, Patterns, Read, Segment, where
from hwsim.batchsim.graph import Graph, Node, Ram, cut, span
from hwsim.batchsim.narrow import narrowed
from hwsim.errors import InputError

Task = Generator[Any, Any, Any]
Piece = tuple[int, int, Node]

_BITWISE = {"&": "and", "|": "or", "^": "xor"}
_ARITHMETIC = {"+": Graph.add, "-": Graph.sub, "*": Graph.mul, "//": Graph.div, "%": Graph.mod}
_BINARY = _ARITHMETIC | {"<<": Graph.shl, ">>": Graph.shr, "==": Graph.eq, "<": Graph.lt}
_SWAPPED = {">": "<", "<=": ">="}
_NEGATED = {"!=": "==", ">=": "<"}
_LONGEST_SHIFT = 1 << 16  # Amaranth's own simulator stops at values of this width


class _Retry(Exception):
    """Signals that seemed to form a loop are now taken bit by bit."""


def _is_wiring(value: Any) -> bool:
    kind = type(value)
    return kind in (_ast.Signal, _ast.Slice, _ast.Concat) or (
        kind is _ast.Operator and value.operator in ("u", "s")
    )


def graph_of(
    component: Any, inputs: Sequence[Any], outputs: Sequence[Any], held: Sequence[tuple[Any, int]] = ()
) -> tuple[Graph, list[Node], list[Node]]:
    """The narrowed graph from some ports to some values, and the nodes of both. `held` ports are constants."""
    design, graph = Elaboration(component), Graph()
    sources = [graph.input(len(port), port.shape().signed) for port in inputs]
    design.connect([*zip(inputs, sources, strict=True), *((port, graph.const(n)) for port, n in held)])
    graph, nodes = narrowed(graph, [*sources, *map(_Lowering(design, graph).node, outputs)])
    return graph, nodes[: len(inputs)], nodes[len(inputs) :]


class _Lowering:
    """Builds the graph of the values that are asked for, and of the state that they depend on."""

    def __init__(self, design: Elaboration, graph: Graph) -> None:
        self.design, self.graph = design, graph
        self._values: dict[int, tuple[Node, Any]] = {}  # holding the value keeps its id its own
        self._offsets: dict[int, tuple[list[int], Any]] = {}
        self._outcomes: dict[tuple[Branch, bool], Node] = {}
        self._wires: dict[tuple[Segment, int, int, bool], Node] = {}
        self._registers: dict[Segment, list[Piece]] = {}
        self._rams: dict[tuple[int, int], Ram] = {}
        self._open: dict[tuple[Segment, int, int, bool], None] = {}
        self._bit_by_bit: set[Segment] = set()
        self._unfinished: deque[tuple[Any, ...]] = deque()

    def node(self, value: Any) -> Node:
        """The node of an Amaranth value."""
        node = self._run(self._value, value)
        while self._unfinished:
            self._run(*self._unfinished.popleft())
        return node

    def _run(self, method: Any, *args: Any) -> Node:
        stack = [method(*args)]
        result: Any = None
        while stack:
            try:
                stack.append(stack[-1].send(result))
                result = None
            except StopIteration as finished:
                stack.pop()
                result = finished.value
            except _Retry:
                self._open.clear()
                stack, result = [method(*args)], None
        return result

    def _value(self, value: Any) -> Task:
        """The number that a value stands for."""
        known = self._values.get(id(value))
        if known is not None:
            return known[0]
        graph, kind = self.graph, type(value)
        if kind is _ast.Const:
            return graph.const(value.value)
        if kind is Node:
            return value
        if _is_wiring(value):
            shape = value.shape()
            node = yield self._field(value, 0, shape.width, shape.signed, False)
        elif kind is _ast.Operator:
            operands = []
            for operand in value.operands:
                operands.append((yield self._value(operand)))
            node = self._unary(value, *operands) if len(operands) == 1 else self._binary(value, *operands)
        elif kind is _ast.SwitchValue:
            options = []
            for _, option in value.cases:
                options.append((yield self._value(option)))
            node = yield self._switch(value, options)
        elif kind is _ast.Part:
            node = yield self._part(value)
        elif kind is _ast.ClockSignal:
            raise InputError(f"cannot simulate a clock that is used as data{where(value)}")
        elif kind is _ast.ResetSignal:
            node = yield self._value(self.design.resolve(value))
        else:
            raise InputError(f"cannot simulate the formal value {value!r}{where(value)}")
        self._values[id(value)] = node, value
        return node

    def _unary(self, value: Any, a: Node) -> Node:
        graph = self.graph
        if value.operator == "-":
            return graph.sub(graph.const(0), a)
        if value.operator in ("b", "r|"):
            return graph.nonzero(a)
        shape = value.operands[0].shape()
        if value.operator == "r^":
            return graph.parity(graph.field(a, 0, shape.width, False))
        ones = graph.const(-1 if shape.signed else (1 << shape.width) - 1)
        return graph.eq(a, ones) if value.operator == "r&" else graph.bitwise("xor", a, ones)

    def _binary(self, value: Any, a: Node, b: Node) -> Node:
        graph, operator = self.graph, value.operator
        if operator == "<<" and b.hi > _LONGEST_SHIFT:
            raise InputError(f"cannot simulate a left shift by up to {b.hi} bits{where(value)}")
        if operator in _BITWISE:
            return graph.bitwise(_BITWISE[operator], a, b)
        if operator in _SWAPPED:
            operator, a, b = _SWAPPED[operator], b, a
        node = _BINARY[_NEGATED.get(operator, operator)](graph, a, b)
        return graph.negate(node) if operator in _NEGATED else node

    def _switch(self, value: Any, options: list[Node]) -> Task:
        graph, cases = self.graph, [patterns for patterns, _ in value.cases]
        listed = [pattern for patterns in cases for pattern in patterns or ()]
        if len(listed) > 3 and 1 << len(listed[0]) <= 4 * len(listed) and "-" not in "".join(listed):
            width = len(listed[0])
            table = [graph.const(0)] * (1 << width)
            for patterns, option in zip(cases[::-1], options[::-1], strict=True):
                for number in range(1 << width) if patterns is None else (int(p or "0", 2) for p in patterns):
                    table[number] = option
            index = yield self._field(value.test, 0, width, False, False)
            return graph.choose(index, table[: index.hi + 1])
        node = graph.const(0)
        for patterns, option in zip(cases[::-1], options[::-1], strict=True):
            node = graph.mux((yield self._fits(value.test, patterns)), option, node)
        return node

    def _part(self, value: Any) -> Task:
        graph, size = self.graph, len(value.value)
        index = yield self._value(value.offset)
        if size > 64 and (value.stride > 1 or value.width == 1 or type(value.value) is _ast.Const):
            # Selecting among fields is cheaper than shifting a wide word.
            beyond = graph.const(-(-size // value.stride))
            index = graph.mux(graph.lt(index, beyond), index, beyond)
            options = []
            for place in range(index.hi + 1):
                start = place * value.stride
                options.append((yield self._field(value.value, start, value.width, False, True)))
            return graph.choose(index, options)
        shifted = graph.shr((yield self._value(value.value)), graph.mul(index, graph.const(value.stride)))
        return graph.field(shifted, 0, value.width, False)

    def _field(self, value: Any, start: int, width: int, signed: bool, apart: bool) -> Task:
        """Some bits of a value; with `apart`, without asking for the others where that can be helped."""
        graph, kind = self.graph, type(value)
        if kind is Read:
            return (yield self._read(value, start, width, signed))
        if not _is_wiring(value):
            if apart and kind is _ast.SwitchValue:
                options = []
                for _, option in value.cases:
                    options.append((yield self._field(option, start, width, signed, True)))
                return (yield self._switch(value, options))
            if apart and kind is _ast.Operator and value.operator in _BITWISE:
                a = yield self._field(value.operands[0], start, width, signed, True)
                b = yield self._field(value.operands[1], start, width, signed, True)
                return graph.bitwise(_BITWISE[value.operator], a, b)
            if apart and kind is _ast.Operator and value.operator == "~" and start + width <= len(value):
                a = yield self._field(value.operands[0], start, width, signed, True)
                return graph.bitwise("xor", a, graph.const(-1 if signed else (1 << width) - 1))
            return graph.field((yield self._value(value)), start, width, signed)
        if kind is _ast.Concat and id(value) not in self._offsets:
            self._offsets[id(value)] = [0, *accumulate(map(len, value.parts))], value
        size = self._offsets[id(value)][0][-1] if kind is _ast.Concat else len(value)
        if size == 0 or width == 0:
            return graph.const(0)
        stop = start + width
        if stop > size:
            low = min(start, size - 1)
            top = yield self._field(value, low, size - low, value.shape().signed, apart)
            return graph.field(top, start - low, width, signed)
        if kind is _ast.Slice:
            apart = apart or value.stop > 64
            return (yield self._field(value.value, start + value.start, width, signed, apart))
        if kind is _ast.Operator:
            return (yield self._field(value.operands[0], start, width, signed, apart))
        if kind is _ast.Signal:
            return (yield self._signal(value, start, stop, signed))
        offsets, parts = self._offsets[id(value)][0], []
        for index in range(bisect_right(offsets, start) - 1, bisect_right(offsets, stop - 1)):
            at = offsets[index]
            low, high = max(at, start), min(offsets[index + 1], stop)
            part = yield self._field(value.parts[index], low - at, high - low, signed and high == stop, apart)
            parts.append((part, low - start))
        return graph.cat(parts)

    def _join(self, pieces: list[Piece], start: int, stop: int, signed: bool) -> Node:
        parts = []
        for begin, end, node in pieces:
            low, high = max(begin, start), min(end, stop)
            if low < high:
                part = self.graph.field(node, low - begin, high - low, signed and high == stop)
                parts.append((part, low - start))
        return parts[0][0] if len(parts) == 1 else self.graph.cat(parts)

    def _signal(self, signal: Any, start: int, stop: int, signed: bool) -> Task:
        segments = self.design.segments(signal)
        pieces: list[Piece] = []
        for index in range(bisect_right(segments, start, key=lambda item: item.stop), len(segments)):
            segment = segments[index]
            if segment.start >= stop:
                break
            first = segment.assignments[0] if segment.assignments else None
            packed = segment.stop - segment.start > 64 or (first is not None and type(first.source) is Read)
            if packed or segment in self._bit_by_bit:
                low, high = max(segment.start, start), min(segment.stop, stop)
                sign = signed and high == stop
            else:
                low, high = segment.start, segment.stop
                sign = high == len(signal) and signal.shape().signed
            if first is not None and first.clocked:
                pieces += self._stored(segment, low, high, sign)
            elif segment in self._bit_by_bit:
                for bit in range(low, high):
                    pieces.append((bit, bit + 1, (yield self._wire(segment, bit, bit + 1, False))))
            else:
                pieces.append((low, high, (yield self._wire(segment, low, high, sign))))
        return self._join(pieces, start, stop, signed)

    def _wire(self, segment: Segment, start: int, stop: int, signed: bool) -> Task:
        key = segment, start, stop, signed
        if key in self._open:
            path = list(self._open)
            loop = [entry[0] for entry in path[path.index(key) :]]
            if self._bit_by_bit.issuperset(loop):
                names = list(dict.fromkeys(repr(item.signal.name) for item in loop))
                raise InputError(f"cannot simulate a combinational loop: through {', '.join(names[:10])}")
            self._bit_by_bit.update(loop)
            raise _Retry
        if key not in self._wires:
            self._open[key] = None
            init = self.graph.const(*cut([segment.signal.init], start, stop - start, signed))
            self._wires[key] = yield self._assigned(segment, start, stop, signed, init)
            del self._open[key]
        return self._wires[key]

    def _assigned(self, segment: Segment, start: int, stop: int, signed: bool, node: Node) -> Task:
        """What the assignments make of some bits, which are `node` if none is taken."""
        apart = segment.stop - segment.start > 64 or segment in self._bit_by_bit
        choices = []
        for item in reversed(segment.assignments):
            taken = self.graph.const(1) if item.branch is None else (yield self._outcome(item.branch, True))
            if taken.hi:
                offset = item.offset + start - item.start
                choices.append((taken, (yield self._field(item.source, offset, stop - start, signed, apart))))
            if taken.lo:
                break
        for taken, source in reversed(choices):
            node = self.graph.mux(taken, source, node)
        return node

    def _stored(self, segment: Segment, start: int, stop: int, signed: bool) -> list[Piece]:
        """The registers that hold some bits; bits that have none yet get new ones."""
        pieces = self._registers.setdefault(segment, [])
        first = index = bisect_right(pieces, start, key=lambda piece: piece[1])
        while start < stop:
            following = pieces[index][0] if index < len(pieces) else stop
            if following > start:
                end = min(following, stop, start + 64)
                sign = signed and end == stop
                (init,) = cut([segment.signal.init], start, end - start, sign)
                register = self.graph.fresh("register", (), init, *span(end - start, sign))
                pieces.insert(index, (start, end, register))
                self._unfinished.append((self._clock, segment, start, end, register))
            start = pieces[index][1]
            index += 1
        return pieces[first:index]

    def _clock(self, segment: Segment, start: int, stop: int, register: Node) -> Task:
        graph, rst, signed = self.graph, self.design.clock.rst, register.lo < 0
        init = graph.const(register.param)
        reset = graph.const(0) if rst is None or segment.signal.reset_less else (yield self._value(rst))
        if type(segment.assignments[0].source) is Read:  # an enabled read port ignores the reset
            node = yield self._assigned(segment, start, stop, signed, graph.mux(reset, init, register))
        else:
            node = graph.mux(reset, init, (yield self._assigned(segment, start, stop, signed, register)))
        graph.next[register] = node

    def _fits(self, test: Any, patterns: Patterns) -> Task:
        graph = self.graph
        fits = graph.const(int(patterns is None))
        for pattern in patterns or ():
            runs = []
            for run in re.finditer("[01]+", pattern):
                bits = yield self._field(test, len(pattern) - run.end(), len(run[0]), False, False)
                runs.append(graph.eq(bits, graph.const(int(run[0], 2))))
            fits = graph.bitwise("or", fits, graph.reduce("and", runs))
        return fits

    def _outcome(self, branch: Branch | None, taken: bool) -> Task:
        """Whether a branch is reached and `taken`, or is reached and passed over."""
        graph = self.graph
        if branch is None:
            return graph.const(1)
        if (branch, taken) not in self._outcomes:
            reached = yield self._outcome(branch.earlier or branch.outer, branch.earlier is None)
            fits = yield self._fits(branch.test, branch.patterns)
            self._outcomes[branch, taken] = graph.bitwise(
                "and", reached, fits if taken else graph.negate(fits)
            )
        return self._outcomes[branch, taken]

    def _read(self, read: Read, start: int, width: int, signed: bool) -> Task:
        graph, memory, port = self.graph, read.memory, read.port
        words = memory._data.init._raw
        address = yield self._field(port._addr, 0, len(port._addr), False, False)
        if not memory._write_ports:
            return graph.lookup(address, cut(words, start, width, signed))
        size = len(port._data)
        steps = {64, *(writer._granularity for writer in memory._write_ports)}
        edges = sorted({size, *(edge for step in steps for edge in range(0, size, step))})
        pieces = []
        for low, high in pairwise(edges):
            if high <= start or low >= start + width:
                continue
            sign = high == size and port._data.shape().signed
            ram = self._rams.get((id(memory), low))
            if ram is None:
                init = cut(words, low, high - low, sign) + (0,) * ((1 << len(port._addr)) - len(words))
                ram = self._rams[id(memory), low] = Ram(init, *span(high - low, sign))
                self._unfinished.append((self._writes, memory, ram, low, high))
            node = graph.make("read", (address,), ram, ram.lo, ram.hi)
            for index in port._transparent_for:
                place, data, enable = yield self._write(memory._write_ports[index], low, high, sign)
                node = graph.mux(graph.bitwise("and", enable, graph.eq(place, address)), data, node)
            pieces.append((low, high, node))
        return self._join(pieces, start, start + width, signed)

    def _write(self, port: Any, start: int, stop: int, signed: bool) -> Task:
        address = yield self._field(port._addr, 0, len(port._addr), False, False)
        data = yield self._field(port._data, start, stop - start, signed, len(port._data) > 64)
        enable = yield self._field(port._en, start // port._granularity, 1, False, False)
        return address, data, enable

    def _writes(self, memory: Any, ram: Ram, start: int, stop: int) -> Task:
        graph = self.graph
        for port in memory._write_ports:
            address, data, enable = yield self._write(port, start, stop, ram.lo < 0)
            enable = graph.bitwise("and", enable, graph.lt(address, graph.const(memory._data.depth)))
            ram.writes.append(graph.fresh("write", (address, data, enable), ram, ram.lo, ram.hi))
