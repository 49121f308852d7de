"""The IR of one clock cycle: every planned value is computed, and registers and memories change."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from hwsim.batchsim.deinterleaved import Dealer
from hwsim.batchsim.graph import Node
from hwsim.batchsim.memories import Memories, Tables
from hwsim.batchsim.plan import Plan, common_width, lane_width, stored_width
from hwsim.jit.integers import Lanes, Variable
from hwsim.jit.ir import Function, Module

_LOGIC = ("and", "or", "xor", "copy", "mux")
_PARAMETERS = "ptr noalias %work, ptr noalias %tables, i64 %active"
_SLEEPING_STEPS = 4000  # in one function: it is long straight lines that LLVM is slow on
_TESTED_TOGETHER = 8  # parts that sleep; neighbours mostly do so at the same time


def emit_steps(module: Module, plan: Plan, isa: str) -> tuple[list[str], bytes]:
    """Add the functions of a cycle. Gives their names in order, and the constant tables that they expect."""
    tables, sleep = Tables(), plan.sleep
    together = max(1, _SLEEPING_STEPS * len(plan.parts) // sum(map(len, plan.parts))) if sleep else 1
    names = {first: f"step{first}" for first in range(0, len(plan.parts), together)}
    for first, name in names.items():
        f = module.function(name, _PARAMETERS, inline=len(names) == 1)
        logic = partial(_Logic, f, plan, tables, isa)
        if sleep:
            parts = [*zip(sleep.bits, plan.parts, strict=True)][first : first + together]
            _emit_sleepers(f, f.slot(sleep.awake), not first, parts, logic)
        else:
            logic().emit(plan.parts[first])
        f.do("ret void")
    return [*names.values()], bytes(tables.data)


def _emit_sleepers(
    f: Function, awake: str, first: bool, parts: list[tuple[int, list[Node]]], logic: Callable[[], _Logic]
) -> None:
    """Run the parts whose bits are set. The `first` function of a cycle takes the bits that the last cycle left."""
    one, places = Lanes(f, 1), [awake, f.at(awake, 8)]
    kept = [one.load(place) for place in places]
    later, now = sets = [Variable(bits) for bits in ((one, kept[0]) if first else kept)]
    for at in range(0, len(parts), _TESTED_TOGETHER):
        some = parts[at : at + _TESTED_TOGETHER]
        with f.when(_awake(now, [bit for bit, _ in some])):
            for bit, part in some:
                with f.when(_awake(now, [bit])):
                    (emitted := logic()).emit(part)
                    for (bits, at_once), flags in emitted.wakes.items():
                        (now if at_once else later).value |= one.all(bits).but(_none(flags), 0)
    for variable, place in zip(sets, places, strict=True):
        variable.value.store(place)


def _awake(now: Variable, bits: list[int]) -> str:
    """Whether any of some parts must run."""
    return (now.value & sum(set(bits))) > 0 if all(bits) else "true"


def _none(flags: Lanes) -> str:
    f = flags.f
    return f(f"icmp eq i64 {f.lane_set(f(f'icmp ne {flags.type} {flags.name}, zeroinitializer'))}, 0")


class _Logic:
    """Writes one part. Its 64-bit vectors are dealt (see `deinterleaved`)."""

    def __init__(self, f: Function, plan: Plan, tables: Tables, isa: str) -> None:
        self.f, self.plan, self.isa, self.dealer = f, plan, isa, Dealer(f)
        self.values: dict[tuple[Node, int], str] = {}
        self.compared: dict[Node, str] = {}  # flags as they came from comparing dealt vectors
        self.lane: dict[Node, int] = {}  # the width in which each value was computed or loaded
        self._sums = cache(self._products)
        self._ports = set(plan.outputs.values())
        self.memories = Memories(f, plan, tables, isa, self._in_order)
        self.wakes: dict[tuple[int, bool], Lanes] = {}  # flags that wake some parts, now or in the next cycle

    def emit(self, steps: list[Node]) -> None:
        plan = self.plan
        self.memories.expect(steps)
        for node in steps:
            if node.op == "store":
                self._store(node.args[0], *node.param)
            elif node.op == "write":
                self.memories.write(node)
            elif node.op == "wake":
                flags = Lanes(self.f, self.f.lanes, plan.least, self.get(node.args[0], plan.least))
                self.wakes[node.param] = self.wakes[node.param] | flags if node.param in self.wakes else flags
            else:
                width = self.lane[node] = self._lane(node)
                value, have = self._compute(node, width)
                self.values[node, width] = self.dealer.resize(value, have, width, node.lo < 0)
                if node in plan.home:
                    self._store(node, plan.home[node], lane_width(max(width, plan.least)))

    def _store(self, node: Node, offset: int, width: int) -> None:
        value = (self._in_order if offset in self._ports else self.get)(node, width)
        self.f.store(self.f.type(width), value, self.f.slot(offset))

    def _in_order(self, node: Node, width: int) -> str:
        return self.dealer.collect(self.get(node, width), width)

    def get(self, node: Node, width: int) -> str:
        """A node's value in lanes of the given width."""
        f = self.f
        if node.op == "const":
            return f.constant(node.lo, width)
        if width == 64 and node in self.compared:
            return f.resize(self.compared[node], 1, 64, False)
        if (node, width) not in self.values:
            if node not in self.lane:
                least = 8 if node.op == "input" else self.plan.least
                own = self.lane[node] = lane_width(max(self.plan.width[node], least))
                # Bytes that were stored one by one would stall a load of several.
                load = f.fetch if f.lanes == 1 and own == least else f.load
                loaded = load(f.type(own), f.slot(self.plan.home[node]))
                self.values[node, own] = self.dealer.deal(loaded, own) if node.op == "input" else loaded
            own = self.lane[node]
            value = self.values[node, own]
            if width == 1 and own in (8, self.plan.least) and node.bits == 1:
                self.values[node, 1] = f(f"icmp ne {f.type(own)} {value}, zeroinitializer")
            else:
                self.values[node, width] = self.dealer.resize(value, own, width, node.lo < 0)
        return self.values[node, width]

    def _lane(self, node: Node) -> int:
        """Flags are bytes in memory, and stay bytes through logic unless all its operands are comparisons."""
        width = self.plan.width[node]
        if width == 1 and node.op in _LOGIC and all(arg.is_flag for arg in node.args):
            masks = sum(self.lane.get(arg) == 1 for arg in node.args)
            if masks < sum(arg.op != "const" for arg in node.args):
                return self.plan.least
        return width

    def _compute(self, node: Node, width: int) -> tuple[str, int]:
        """A node's value and the width that it came out in, which need not be the one asked for."""
        f, get, op, args = self.f, self.get, node.op, node.args
        kind = f.type(width)
        match op:
            case "add" | "sub" | "mul" | "and" | "or" | "xor":
                return f(f"{op} {kind} {get(args[0], width)}, {get(args[1], width)}"), width
            case "dot":
                matrix, row = node.param
                return f.fetch("i64", f.at(self._sums(args, matrix), row, 8)), 64
            case "copy":
                return get(args[0], width), width
            case "mux":
                flag = self.compared.get(args[0]) if width == 64 else None
                flag = flag or self.dealer.flags(get(args[0], 1), 1, width)
                return f.select(flag, width, get(args[1], width), get(args[2], width)), width
            case "eq" | "lt":
                common, signed = common_width(args)
                test = "eq" if op == "eq" else "slt" if signed else "ult"
                flag = f(f"icmp {test} {f.type(common)} {get(args[0], common)}, {get(args[1], common)}")
                if common == 64:
                    self.compared[node] = flag
                return self.dealer.flags(flag, common, 1), 1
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
        return self.dealer.deal(word, own), own

    def _products(self, operands: tuple[Node, ...], matrix: tuple[tuple[int, ...], ...]) -> str:
        """The address of several sums of the same operands. A single stream has the vectors to itself for them."""
        total = Lanes(self.f, len(matrix[0]))
        for node, factors in zip(operands, matrix, strict=True):
            column = total.named(f"<{', '.join(f'i64 {factor}' for factor in factors)}>")
            total += column * Lanes(self.f, 1, 64, self.get(node, 64))
        total.store(sums := self.f.buffer(8 * total.count))
        return sums

    def _wrap(self, node: Node, width: int) -> str:
        f, (bits, signed), kind = self.f, node.param, self.f.type(width)
        value = self.get(node.args[0], width)
        if self.plan.valid[node] <= bits:
            return value
        if not signed:
            return f(f"and {kind} {value}, {f.constant(node.hi, width)}")
        spare = f.constant(width - bits, width)
        if self.isa == "avx2" and f.lanes > 1 and 32 < bits < width == 64:
            # It has no arithmetic shift of 64 bits, but only the upper halves change.
            halves = f"<{2 * f.lanes} x i32>"
            spare = f"<{', '.join([f'i32 0, i32 {width - bits}'] * f.lanes)}>"
            raised = f(f"shl {halves} {f(f'bitcast {kind} {value} to {halves}')}, {spare}")
            return f(f"bitcast {halves} {f(f'ashr {halves} {raised}, {spare}')} to {kind}")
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
        width, signed = common_width([a, b, node, negated])[0], min(a.lo, b.lo) < 0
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
