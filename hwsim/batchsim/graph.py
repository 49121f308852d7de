"""A design as a graph of operations on whole numbers, simplified as it is built.

No operation overflows: a node stands for an exact integer and knows its range, and only `wrap`
drops bits. So a slice that loses nothing disappears, and how wide a lane must be is decided later.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, TypeVar

T = TypeVar("T")
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def span(width: int, signed: bool) -> tuple[int, int]:
    """The least and the greatest number of a shape."""
    return (-(1 << width - 1), (1 << width - 1) - 1) if signed and width else (0, (1 << width) - 1)


def bits_for(lo: int, hi: int) -> int:
    """The width that holds a range, in two's complement if it reaches below zero."""
    return hi.bit_length() if lo >= 0 else max(~lo, hi).bit_length() + 1


def cut(numbers: Iterable[int], start: int, width: int, signed: bool) -> tuple[int, ...]:
    """The same field of each number."""
    mask, sign = (1 << width) - 1, -span(width, signed)[0]
    return tuple((number >> start & mask ^ sign) - sign for number in numbers)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One operation, whose result lies in `lo..hi` in every cycle."""

    op: str
    args: tuple[Node, ...]
    param: Any
    lo: int
    hi: int

    @property
    def bits(self) -> int:
        return bits_for(self.lo, self.hi)

    @property
    def is_flag(self) -> bool:
        return self.lo >= 0 and self.hi <= 1


@dataclass(eq=False)
class Ram:
    """Up to 64 bits of each word of a memory, all written under one enable."""

    init: tuple[int, ...]
    lo: int
    hi: int
    writes: list[Node] = field(default_factory=list)


def operands_first(
    roots: Iterable[T], seen: set[T], operands: Callable[[T], Iterable[T]] = operator.attrgetter("args")
) -> list[T]:
    """The nodes that the roots lead to and that are not yet seen, depth first. They are added to `seen`."""
    order: list[T] = []
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(operands(node)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def batches(lists: Iterable[Sequence[Node]], size: int) -> dict[Node, tuple[Node, ...]]:
    """Cut each list into batches of a size. Gives the batch of each node."""
    found = (tuple(nodes[at : at + size]) for nodes in lists for at in range(0, len(nodes), size))
    return {node: batch for batch in found for node in batch}


def _other(pair: Node, operand: Node) -> Node:
    return pair.args[pair.args[0] is operand]


def _wraps_above(node: Node, bits: int) -> bool:
    return node.op == "wrap" and bits <= node.param[0]


class Graph:
    """Makes nodes, each after its operands and none twice."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.next: dict[Node, Node] = {}  # what each register holds after the clock edge
        self._known: dict[tuple[str, tuple[Node, ...], Any], Node] = {}

    def fresh(self, op: str, args: tuple[Node, ...], param: Any, lo: int, hi: int) -> Node:
        """A node with an identity of its own: an input, a register or a write."""
        self.nodes.append(Node(op, args, param, lo, hi))
        return self.nodes[-1]

    def make(self, op: str, args: tuple[Node, ...], param: Any, lo: int, hi: int) -> Node:
        if lo == hi:
            op, args, param = "const", (), lo
        key = op, args, param
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = self.fresh(op, args, param, lo, hi)
        return node

    def const(self, number: int) -> Node:
        return self.make("const", (), number, number, number)

    def input(self, width: int, signed: bool) -> Node:
        return self.fresh("input", (), None, *span(width, signed))

    def _undropped(self, a: Node) -> tuple[Node, int]:
        """A number of under 64 bits, and how many of its low bits are dropped to give `a`."""
        inner = a.args[0] if a.op == "wrap" else a
        if inner.op != "drop" or inner.args[0].bits > 62:
            return a, 0
        if inner is a:
            return a.args[0], a.param
        return self.field(inner.args[0], 0, inner.param + a.param[0], a.param[1]), inner.param

    def add(self, a: Node, b: Node) -> Node:
        if a.op == "const":
            a, b = b, a
        if b.lo == b.hi == 0:
            return a
        if b.op == "wrap" and b.is_flag:
            whole, dropped = self._undropped(a)
            if dropped and b is self.field(whole, dropped - 1, 1, False):
                # Rounding, as a number plus its first dropped bit, needs only one shift.
                return self.shr(self.add(whole, self.const(1 << dropped - 1)), self.const(dropped))
        if a.op == "add" and max(a.args[0].bits, b.bits) < 32 < a.args[1].bits:
            return self.add(self.add(a.args[0], b), a.args[1])  # narrow numbers first, in narrow lanes
        return self.make("add", (a, b), None, a.lo + b.lo, a.hi + b.hi)

    def sub(self, a: Node, b: Node) -> Node:
        if b.op == "const":
            return self.add(a, self.const(-b.lo))
        return self.make("sub", (a, b), None, a.lo - b.hi, a.hi - b.lo)

    def mul(self, a: Node, b: Node) -> Node:
        if a.op == "const":
            a, b = b, a
        if b.op == "const" and b.lo > 0 and b.lo.bit_count() == 1:
            return self.cat([(a, b.lo.bit_length() - 1)])
        corners = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi
        return self.make("mul", (a, b), None, min(corners), max(corners))

    def div(self, a: Node, b: Node) -> Node:
        """Rounds down, and gives 0 for a divisor of 0."""
        if b.lo > 0:
            corners = a.lo // b.lo, a.lo // b.hi, a.hi // b.lo, a.hi // b.hi
            return self.make("div", (a, b), None, min(corners), max(corners))
        lo, hi = min(a.lo, 0), max(a.hi, 0)
        if b.lo < 0:
            lo, hi = min(lo, -hi), max(hi, -lo)
        return self.make("div", (a, b), None, lo, hi)

    def mod(self, a: Node, b: Node) -> Node:
        """Takes the divisor's sign, and gives 0 for a divisor of 0."""
        return self.make("mod", (a, b), None, min(b.lo + 1, 0), max(b.hi - 1, 0))

    def bitwise(self, op: str, a: Node, b: Node) -> Node:
        if a.op == "const":
            a, b = b, a
        if a.op == "const":
            return self.const(_BITWISE[op](a.lo, b.lo))
        if a is b:
            return self.const(0) if op == "xor" else a
        if b.op == "const":
            ones = b.lo == -1 or (a.lo >= 0 and b.lo == (1 << a.bits) - 1)
            if b.lo == 0:
                return b if op == "and" else a
            if ones and op != "xor":
                return a if op == "and" else b
            if op == "xor" and a.op == "xor" and a.args[1] is b:
                return a.args[0]
        lo, hi = min(a.lo, b.lo), max(a.hi, b.hi)
        if op == "and" and max(a.lo, b.lo) >= 0:
            return self.make(op, (a, b), None, 0, min(x.hi for x in (a, b) if x.lo >= 0))
        return self.make(op, (a, b), None, *span(bits_for(lo, hi), lo < 0))

    def negate(self, flag: Node) -> Node:
        return self.bitwise("xor", flag, self.const(1))

    def reduce(self, op: str, flags: Iterable[Node]) -> Node:
        return reduce(partial(self.bitwise, op), flags, self.const(int(op == "and")))

    def eq(self, a: Node, b: Node) -> Node:
        if a.op == "const":
            a, b = b, a
        if a is b or a.hi < b.lo or b.hi < a.lo:
            return self.const(int(a is b))
        if b.op == "const" and a.is_flag:
            return a if b.lo else self.negate(a)
        if b.op == "const" and a.op == "cat":
            # Comparing the parts spares building the whole.
            parts = list(zip(a.args, a.param, strict=True))
            wanted = [self.field(b, at, part.bits, part.lo < 0) for part, at in parts]
            if sum(number.lo << at for number, at in zip(wanted, a.param, strict=True)) != b.lo:
                return self.const(0)
            return self.reduce("and", map(self.eq, a.args, wanted))
        return self.make("eq", (a, b), None, 0, 1)

    def nonzero(self, a: Node) -> Node:
        if a.op == "cat":
            return self.reduce("or", map(self.nonzero, a.args))
        return a if a.is_flag else self.negate(self.eq(a, self.const(0)))

    def lt(self, a: Node, b: Node) -> Node:
        if b.op == "const":
            a, dropped = self._undropped(a)
            b = self.const(b.lo << dropped)
            if a.op == "sub" and b.lo == 0:
                a, b = a.args
        return self.make("lt", (a, b), None, int(a.hi < b.lo), int(a.lo < b.hi and a is not b))

    def parity(self, a: Node) -> Node:
        """Whether a number that is not negative has an odd count of ones."""
        if a.op == "const":
            return self.const(a.lo.bit_count() & 1)
        if a.op == "cat":
            return self.reduce("xor", map(self.parity, a.args))
        return a if a.is_flag else self.make("parity", (a,), None, 0, 1)

    def mux(self, flag: Node, a: Node, b: Node) -> Node:
        if flag.op == "const":
            return a if flag.lo else b
        if flag.op == "xor" and flag.args[1].lo == flag.args[1].hi == 1:
            flag, a, b = flag.args[0], b, a
        if a.op == "mux" and a.args[0] is flag:
            a = a.args[1]
        if b.op == "mux" and b.args[0] is flag:
            b = b.args[2]
        if a is b:
            return a
        if a.is_flag and b.is_flag:
            if b.op == "const":
                return self.bitwise("or", self.negate(flag), a) if b.lo else self.bitwise("and", flag, a)
            if a.op == "const":
                return self.bitwise("or", flag, b) if a.lo else self.bitwise("and", self.negate(flag), b)
        if flag.op == "lt":
            less, more = flag.args
            # The second form of each is a clamp at both ends, whose two tests are of the unclamped value.
            if a is less and (b is more or (b.op == "max" and more in b.args and _other(b, more).hi <= a.lo)):
                return self.extreme("min", a, b)
            if a is more and (b is less or (b.op == "min" and less in b.args and _other(b, less).lo >= a.hi)):
                return self.extreme("max", a, b)
            raised = a.op == "max" and less in a.args and _other(a, less).hi <= b.lo
            if more.op == b.op == "const" and b.lo == more.lo - 1 and (a is less or raised):
                return self.extreme("min", a, b)
            if a.op == "sub" and a.args == (self.const(0), b) and flag is self.lt(b, a.args[0]):
                return self.make("mux", (flag, a, b), None, 0, max(a.hi, b.hi))  # a magnitude
        return self.make("mux", (flag, a, b), None, min(a.lo, b.lo), max(a.hi, b.hi))

    def extreme(self, op: str, a: Node, b: Node) -> Node:
        """The "min" or the "max" of two."""
        for less, more in ((a, b), (b, a)):
            if less.hi <= more.lo:
                return less if op == "min" else more
        pick = min if op == "min" else max
        return self.make(op, (a, b), None, pick(a.lo, b.lo), pick(a.hi, b.hi))

    def shl(self, a: Node, amount: Node) -> Node:
        if amount.op == "const":
            return self.cat([(a, amount.lo)])
        corners = a.lo << amount.lo, a.lo << amount.hi, a.hi << amount.lo, a.hi << amount.hi
        return self.make("shl", (a, amount), None, min(corners), max(corners))

    def shr(self, a: Node, amount: Node) -> Node:
        if amount.op == "const":
            return self.field(a, amount.lo, max(a.bits - amount.lo, 1), a.lo < 0)
        corners = a.lo >> amount.lo, a.lo >> amount.hi, a.hi >> amount.lo, a.hi >> amount.hi
        return self.make("shr", (a, amount), None, min(corners), max(corners))

    def field(self, a: Node, start: int, width: int, signed: bool) -> Node:
        """`width` bits of a number, from bit `start` up."""
        least, most = span(width, signed)
        while start or a.lo < least or a.hi > most:
            if a.op == "const" or width == 0:
                return self.const(*cut([a.lo], start, width, signed))
            if a.op == "lookup":
                return self.lookup(a.args[0], cut(a.param, start, width, signed))
            if a.op == "cat":
                return self._field_of_cat(a, start, width, signed)
            if a.op == "drop":
                a, start = a.args[0], start + a.param
            elif _wraps_above(a, start + width):
                a = a.args[0]
            elif a.op == "add" and a.args[1].is_flag and _wraps_above(a.args[0], start + width):
                a = self.add(a.args[0].args[0], a.args[1])
            else:
                if start:
                    if width == 1 and a.lo < 0 and start >= a.bits - 1 and not signed:
                        return self.lt(a, self.const(0))
                    lo, hi = a.lo >> start, a.hi >> start
                    a = self.make("drop", (a,), min(start, a.bits - 1), lo, hi)
                if a.op == "const":
                    return self.field(a, 0, width, signed)
                if a.lo < least or a.hi > most:
                    a = self.make("wrap", (a,), (width, signed), least, most)
                break
        return a

    def _field_of_cat(self, a: Node, start: int, width: int, signed: bool) -> Node:
        stop = start + width
        parts = []
        for part, begin, end in zip(a.args, a.param, (*a.param[1:], stop), strict=True):
            begin_here, end_here = max(begin, start), min(end, stop)
            if begin_here < end_here:
                bits = self.field(part, begin_here - begin, end_here - begin_here, signed and end >= stop)
                parts.append((bits, begin_here - start))
        return self.cat(parts)

    def cat(self, parts: Iterable[tuple[Node, int]]) -> Node:
        """Numbers side by side, each at its bit offset, lowest first. Only the last may be negative."""
        flat: list[tuple[Node, int]] = []
        for part, at in parts:
            if part.op == "cat":
                flat += ((inner, at + offset) for inner, offset in zip(part.args, part.param, strict=True))
            elif part.lo or part.hi:
                flat.append((part, at))
        if len(flat) == 1 and flat[0][1] == 0:
            return flat[0][0]
        if len(flat) == 2 and flat[0][1] == 0 and (total := self._whole_sum(flat[0][0], *flat[1])):
            return total
        lo, hi = sum(part.lo << at for part, at in flat), sum(part.hi << at for part, at in flat)
        if (
            len(flat) > 2
            and flat[0][0].is_flag
            and all(part is flat[0][0] for part, _ in flat)
            and hi < 1 << 64
        ):
            return self.mux(flat[0][0], self.const(hi), self.const(lo))
        return self.make("cat", tuple(part for part, _ in flat), tuple(at for _, at in flat), lo, hi)

    def _whole_sum(self, low: Node, high: Node, at: int) -> Node | None:
        """One sum, where the low bits of an operand pass by an adder that has the rest."""
        upper = high.args[0] if high.op == "wrap" else high
        if upper.op not in ("add", "sub") or upper.bits + at > 63:
            return None
        whole, dropped = self._undropped(upper.args[0])
        if dropped != at or whole.bits < upper.args[1].bits or low is not self.field(whole, 0, at, False):
            return None
        total = getattr(self, upper.op)(whole, self.cat([(upper.args[1], at)]))
        return total if upper is high else self.field(total, 0, at + high.param[0], high.param[1])

    def lookup(self, address: Node, table: Sequence[int]) -> Node:
        """An entry of a constant table, or 0 past its end."""
        table = (*table[: address.hi + 1], *(0,) * (address.hi + 1 - len(table)))
        if address.op == "const":
            return self.const(table[address.lo])
        lo, hi = min(table), max(table)
        width = bits_for(lo, hi)
        if width > 64:
            limbs = {at: cut(table, at, 64, lo < 0 and at + 64 >= width) for at in range(0, width, 64)}
            return self.cat((self.lookup(address, limb), at) for at, limb in limbs.items())
        return self.make("lookup", (address,), table, lo, hi)

    def choose(self, index: Node, options: Sequence[Node]) -> Node:
        """One of the options, which cover every value of the index."""
        if all(option.op == "const" for option in options):
            return self.lookup(index, [option.lo for option in options])
        for bit in range(index.bits):
            odd = self.field(index, bit, 1, False)
            pairs = [options[at : at + 2] for at in range(0, len(options), 2)]
            options = [self.mux(odd, pair[-1], pair[0]) for pair in pairs]
        return options[0]
