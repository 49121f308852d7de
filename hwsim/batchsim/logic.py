"""The IR of one clock cycle: `step` computes every planned value, then registers and memories change."""

from __future__ import annotations

from hwsim.batchsim.graph import Node
from hwsim.batchsim.ir import Module
from hwsim.batchsim.memories import Memories, Tables
from hwsim.batchsim.plan import Plan, common_width, lane_width, stored_width

STEP_PARAMETERS = "ptr noalias %work, ptr noalias %tables, i64 %active"


def emit_step(module: Module, plan: Plan, isa: str) -> bytes:
    """Add the function `step`, and give the constant tables that it expects. Only `%active` lanes count."""
    tables = Tables()
    step = module.function("step", STEP_PARAMETERS)
    for index, steps in enumerate(plan.functions):
        _Logic(module, f"step{index}", plan, tables, isa).emit(steps)
        step.do(f"call void @step{index}(ptr %work, ptr %tables, i64 %active)")
    step.do("ret void")
    return bytes(tables.data)


class _Logic:
    def __init__(self, module: Module, name: str, plan: Plan, tables: Tables, isa: str) -> None:
        self.f = module.function(name, STEP_PARAMETERS)
        self.plan = plan
        self.values: dict[tuple[Node, int], str] = {}
        self.memories = Memories(self.f, plan, tables, isa, self.get)

    def emit(self, steps: list[Node]) -> None:
        f, plan = self.f, self.plan
        for node in steps:
            if node.op == "store":
                self._store(node.args[0], *node.param)
            elif node.op == "write":
                self.memories.write(node)
            else:
                width = plan.width[node]
                value, have = self._compute(node, width)
                self.values[node, width] = f.resize(value, have, width, node.lo < 0)
                if node in plan.home:
                    self._store(node, plan.home[node], lane_width(width))
        f.do("ret void")

    def _store(self, node: Node, offset: int, width: int) -> None:
        self.f.store(self.f.type(width), self.get(node, width), self.f.slot(offset))

    def get(self, node: Node, width: int) -> str:
        """A node's value in lanes of the given width."""
        f = self.f
        if node.op == "const":
            return f.constant(node.lo, width)
        value = self.values.get((node, width))
        if value is None:
            own = self.plan.width[node]
            if width != own:
                value = f.resize(self.get(node, own), own, width, node.lo < 0)
            else:
                value = f.load(f.type(lane_width(own)), f.slot(self.plan.home[node]))
                if own == 1:
                    value = f(f"icmp ne {f.type(8)} {value}, {f.constant(0, 8)}")
            self.values[node, width] = value
        return value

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
                return f.select(get(args[0], 1), width, get(args[1], width), get(args[2], width)), width
            case "eq" | "lt":
                common, signed = common_width(args)
                test = "eq" if op == "eq" else "slt" if signed else "ult"
                return f(f"icmp {test} {f.type(common)} {get(args[0], common)}, {get(args[1], common)}"), 1
            case "min" | "max":
                common, signed = common_width(args)
                return f.lanewise(
                    "us"[signed] + op, common, get(args[0], common), get(args[1], common)
                ), common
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
                return f.resize(f.lanewise("ctpop", own, get(args[0], own)), own, 1, False), 1
            case "div" | "mod":
                return self._divide(node)
            case "lookup":
                return self.memories.lookup(node), stored_width(node)
        return self.memories.read(node), stored_width(node)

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
        steps, most = self.get(amount, own), f.constant(width - 1, own)
        limited = f.resize(f.lanewise("umin", own, steps, most), own, width, False)
        shifted = f(f"{how} {kind} {self.get(value, width)}, {limited}")
        if how == "ashr":
            return shifted
        return f.select(f(f"icmp ule {f.type(own)} {steps}, {most}"), width, shifted, f.constant(0, width))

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
