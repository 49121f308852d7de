"""The IR of one clock cycle: every planned value is computed, and registers and memories change."""

from __future__ import annotations

from collections.abc import Iterator

from hwsim.batchsim import deinterleaved
from hwsim.batchsim.graph import Node
from hwsim.batchsim.memories import Memories, Tables
from hwsim.batchsim.plan import STEPS_PER_FUNCTION, Plan, common_width, lane_width, stored_width
from hwsim.jit.integers import Lanes, Variable
from hwsim.jit.ir import Function, Module

_LOGIC = ("and", "or", "xor", "copy", "mux")
_PARAMETERS = "ptr noalias %work, ptr noalias %tables, i64 %active"


def emit_steps(module: Module, plan: Plan, isa: str) -> tuple[list[str], bytes]:
    """Add the functions of a cycle. Gives their names in order, and the constant tables that they expect."""
    tables, dealt, sleep = Tables(), deinterleaved.pays(plan, isa), plan.sleep
    names: list[str] = []
    together = max(1, STEPS_PER_FUNCTION // len(plan.parts[0])) if sleep else 1
    for first in range(0, len(plan.parts), together):
        names.append(f"step{len(names)}")
        f = module.function(names[-1], _PARAMETERS)
        if not sleep:
            _Logic(f, plan, tables, isa, dealt).emit(plan.parts[first])
        else:
            one = Lanes(f, 1)
            awake = Variable(one.load(f.slot(sleep.awake)))
            for index, part in enumerate(plan.parts[first : first + together], first):
                with f.when("true" if sleep.always >> index & 1 else (awake.value & 1 << index) > 0):
                    logic, woken = _Logic(f, plan, tables, isa, dealt), awake.value & ~(1 << index)
                    logic.emit(part)
                    for changed, readers in logic.changes():
                        woken = woken.but(changed, woken | readers)
                    awake.value = woken
            awake.value.store(f.slot(sleep.awake))
        f.do("ret void")
    return names, bytes(tables.data)


class _Logic:
    """Writes one part. Its 64-bit vectors may be dealt (see `deinterleaved`), and put in order for memory."""

    def __init__(self, f: Function, plan: Plan, tables: Tables, isa: str, dealt: bool) -> None:
        self.f, self.plan, self.dealer = f, plan, deinterleaved.Dealer(f, dealt)
        self.values: dict[tuple[Node, int], str] = {}
        self.lane: dict[Node, int] = {}  # the width in which each value was computed or loaded
        self.memories = Memories(f, plan, tables, isa, self._in_order)
        self._changed: dict[
            tuple[int, int], Lanes
        ] = {}  # bits that changed, by their readers and their width

    def emit(self, steps: list[Node]) -> None:
        plan = self.plan
        for node in steps:
            if node.op == "store":
                self._store(node.args[0], *node.param)
            elif node.op == "write":
                self.memories.write(node)
                if readers := self._readers(plan.home[node.param]):
                    self._note(readers, Lanes(self.f, self.f.lanes, 1, self._in_order(node.args[2], 1)))
            else:
                width = self.lane[node] = self._lane(node)
                value, have = self._compute(node, width)
                self.values[node, width] = self.dealer.resize(value, have, width, node.lo < 0)
                if node in plan.home:
                    self._store(node, plan.home[node], lane_width(width))

    def changes(self) -> Iterator[tuple[str, int]]:
        """Whether anything has changed in any lane, for each set of parts that read it."""
        for (readers, _), bits in self._changed.items():
            flags = self.f(f"icmp ne {bits.type} {bits.name}, zeroinitializer")
            yield self.f(f"icmp ne i64 {self.f.lane_set(flags)}, 0"), readers

    def _readers(self, offset: int) -> int:
        sleep = self.plan.sleep
        return sleep.readers.get(offset, 0) & ~sleep.always if sleep else 0

    def _note(self, readers: int, bits: Lanes) -> None:
        key = readers, bits.bits
        self._changed[key] = self._changed[key] | bits if key in self._changed else bits

    def _store(self, node: Node, offset: int, width: int) -> None:
        value, place = Lanes(self.f, self.f.lanes, width, self._in_order(node, width)), self.f.slot(offset)
        if readers := self._readers(offset):
            self._note(readers, value ^ value.load(place))
        value.store(place)

    def _in_order(self, node: Node, width: int) -> str:
        return self.dealer.collect(self.get(node, width), width, width)

    def get(self, node: Node, width: int) -> str:
        """A node's value in lanes of the given width."""
        f = self.f
        if node.op == "const":
            return f.constant(node.lo, width)
        if (node, width) not in self.values:
            if node not in self.lane:
                own = self.lane[node] = lane_width(self.plan.width[node])
                loaded = f.load(f.type(own), f.slot(self.plan.home[node]))
                self.values[node, own] = self.dealer.deal(loaded, own, own)
            own = self.lane[node]
            value = self.values[node, own]
            if (own, width) == (8, 1) and node.bits == 1:
                self.values[node, 1] = f(f"icmp ne {f.type(8)} {value}, zeroinitializer")
            else:
                self.values[node, width] = self.dealer.resize(value, own, width, node.lo < 0)
        return self.values[node, width]

    def _lane(self, node: Node) -> int:
        """Flags are bytes in memory, and stay bytes through logic unless all its operands are comparisons."""
        width = self.plan.width[node]
        if width == 1 and node.op in _LOGIC and all(arg.is_flag for arg in node.args):
            masks = sum(self.lane.get(arg) == 1 for arg in node.args)
            if masks < sum(arg.op != "const" for arg in node.args):
                return 8
        return width

    def _compute(self, node: Node, width: int) -> tuple[str, int]:
        """A node's value and the width that it came out in, which need not be the one asked for."""
        f, get, op, args = self.f, self.get, node.op, node.args
        kind = f.type(width)
        match op:
            case "add" | "sub" | "mul" | "and" | "or" | "xor":
                return f(f"{op} {kind} {get(args[0], width)}, {get(args[1], width)}"), width
            case "copy":
                return get(args[0], width), width
            case "mux":
                flag = self.dealer.deal(get(args[0], 1), 1, width)
                return f.select(flag, width, get(args[1], width), get(args[2], width)), width
            case "eq" | "lt":
                common, signed = common_width(args)
                test = "eq" if op == "eq" else "slt" if signed else "ult"
                flag = f(f"icmp {test} {f.type(common)} {get(args[0], common)}, {get(args[1], common)}")
                return self.dealer.collect(flag, 1, common), 1
            case "min" | "max":
                common, signed = common_width(args)
                a, b = (get(arg, common) for arg in args)
                return f.lanewise("us"[signed] + op, common, a, b), common
            case "wrap":
                return self._wrap(node, width), width
            case "drop":
                own = stored_width(args[0]) if args[0].op == "const" else max(self.plan.width[args[0]], 8)
                shift = "ashr" if node.lo < 0 else "lshr"
                return f(f"{shift} {f.type(own)} {get(args[0], own)}, {f.constant(node.param, own)}"), own
            case "cat":
                value = f.constant(0, width)
                for part, offset in zip(args, node.param, strict=True):
                    if offset < self.plan.valid[node]:
                        moved = f(f"shl {kind} {get(part, width)}, {f.constant(offset, width)}")
                        value = f(f"or {kind} {value}, {moved}")
                return value, width
            case "shl":
                return self._shift("shl", args[0], args[1], width), width
            case "shr":
                own = stored_width(args[0])
                return self._shift("ashr" if args[0].lo < 0 else "lshr", args[0], args[1], own), own
            case "parity":
                own = stored_width(args[0])
                return self.dealer.resize(f.lanewise("ctpop", own, get(args[0], own)), own, 1, False), 1
            case "div" | "mod":
                return self._divide(node)
        word = self.memories.lookup(node) if op == "lookup" else self.memories.read(node)
        own = stored_width(node)
        return self.dealer.deal(word, own, own), own

    def _wrap(self, node: Node, width: int) -> str:
        f, (bits, signed), kind = self.f, node.param, self.f.type(width)
        value = self.get(node.args[0], width)
        if self.plan.valid[node] <= bits:
            return value
        if not signed:
            return f(f"and {kind} {value}, {f.constant(node.hi, width)}")
        spare = f.constant(width - bits, width)
        return f(f"ashr {kind} {f(f'shl {kind} {value}, {spare}')}, {spare}")

    def _shift(self, how: str, value: Node, amount: Node, width: int) -> str:
        """LLVM leaves a shift by the lane's width or more undefined."""
        f, kind = self.f, self.f.type(width)
        if amount.hi < width:
            return f(f"{how} {kind} {self.get(value, width)}, {self.get(amount, width)}")
        own = stored_width(amount)
        limit = f.constant(width - (how == "ashr"), own)
        steps = self.dealer.resize(f.lanewise("umin", own, self.get(amount, own), limit), own, width, False)
        shifted = f(f"{how} {kind} {self.get(value, width)}, {steps}")
        if how == "ashr":
            return shifted
        within = f(f"icmp ult {kind} {steps}, {f.constant(width, width)}")
        return f.select(within, width, shifted, f.constant(0, width))

    def _divide(self, node: Node) -> tuple[str, int]:
        f, (a, b) = self.f, node.args
        # Room for the negated dividend keeps the one quotient that overflows from trapping.
        negated = Node("const", (), None, 0, -a.lo if b.lo < 0 else 0)
        width, signed = common_width([a, b, node, negated])
        kind, zero = f.type(width), f.constant(0, width)
        dividend, divisor = self.get(a, width), self.get(b, width)
        by_zero = f(f"icmp eq {kind} {divisor}, {zero}")
        divisor = f.select(by_zero, width, f.constant(1, width), divisor)
        if width > 64:
            name = _long_division(f.module, width, signed)
            quotient = f(f"call {kind} @{name}({kind} {dividend}, {kind} {divisor})")
        else:
            quotient = f(f"{'us'[signed]}div {kind} {dividend}, {divisor}")
        rest = f(f"sub {kind} {dividend}, {f(f'mul {kind} {quotient}, {divisor}')}")
        if signed:  # the machine rounds toward zero, Amaranth down
            opposed = f(f"icmp slt {kind} {f(f'xor {kind} {rest}, {divisor}')}, {zero}")
            too_high = f(f"and {f.type(1)} {opposed}, {f(f'icmp ne {kind} {rest}, {zero}')}")
            quotient = f(f"add {kind} {quotient}, {f.resize(too_high, 1, width, True)}")
            rest = f(f"add {kind} {rest}, {f.select(too_high, width, divisor, zero)}")
        return (f.select(by_zero, width, zero, quotient) if node.op == "div" else rest), width


def _long_division(module: Module, width: int, signed: bool) -> str:
    """Name a function that divides bit by bit, toward zero. LLVM would call a C library that may be absent."""
    name = f"divide{width}{'us'[signed]}"
    if name in module.functions:
        return name
    kind = module.type(width)
    f = module.function(name, f"{kind} %a, {kind} %b", kind)
    zero, one = f.constant(0, width), f.constant(1, width)

    def negated_if_below_zero(test: str, value: str) -> str:
        if not signed:
            return value
        return f.select(f(f"icmp slt {kind} {test}, {zero}"), width, f(f"sub {kind} {zero}, {value}"), value)

    divisor = negated_if_below_zero("%b", "%b")
    # The dividend's bits move up out of `bits` into `rest`, and the quotient's move in behind them.
    bits, rest = f.variable(kind, negated_if_below_zero("%a", "%a")), f.variable(kind, zero)
    with f.repeat(width):
        upper = f.lanewise("fshl", width, f.load(kind, rest), f.load(kind, bits), one)
        fits = f(f"icmp uge {kind} {upper}, {divisor}")
        f.store(kind, f.select(fits, width, f(f"sub {kind} {upper}, {divisor}"), upper), rest)
        moved = f(f"shl {kind} {f.load(kind, bits)}, {one}")
        f.store(kind, f(f"or {kind} {moved}, {f.resize(fits, 1, width, False)}"), bits)
    f.do(f"ret {kind} {negated_if_below_zero(f(f'xor {kind} %a, %b'), f.load(kind, bits))}")
    return name
