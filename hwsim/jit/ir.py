"""Writing LLVM IR as text, which is many times quicker than building it from llvmlite's objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Module:
    """Functions over vectors of `lanes` integers; with one lane, over plain integers."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, None] = {}

    def type(self, width: int) -> str:
        return f"i{width}" if self.lanes == 1 else f"<{self.lanes} x i{width}>"

    def function(self, name: str, parameters: str, result: str = "void", inline: bool = False) -> Function:
        linkage = "" if name == "run" else "internal "
        self.functions[name] = Function(
            self, f"{linkage}{result} @{name}({parameters}){' alwaysinline' * inline}"
        )
        return self.functions[name]

    def text(self) -> str:
        attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }'
        bodies = (function.text() for function in self.functions.values())
        return "\n".join([*self.declarations, *bodies, attributes, "!0 = !{}"])


class Function:
    """Calling it with an instruction appends that, and gives the name of its result.

    A set of lanes is an i64 with a bit for each. `%work` points to a thread's working memory.
    """

    def __init__(self, module: Module, head: str) -> None:
        self.module = module
        self.lanes, self.type = module.lanes, module.type
        self._signature = head
        self._head: list[str] = []
        self._lines: list[str] = []

    def text(self) -> str:
        body = "\n".join([*self._head, *self._lines])
        # LLVM would spill vectors across cache lines, or not, as the stack happens to lie.
        return f"define {self._signature}{' alignstack(64)' * ('<' in body)} #0 {{\n{body}\n}}"

    def __call__(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def constant(self, number: int, width: int) -> str:
        number &= (1 << width) - 1
        return str(number) if self.lanes == 1 else f"splat (i{width} {number})"

    def intrinsic(self, name: str, result: str, *arguments: tuple[str, str]) -> str:
        types = ", ".join(kind for kind, _ in arguments)
        self.module.declarations[f"declare {result} @llvm.{name}({types})"] = None
        call = f"call {result} @llvm.{name}({', '.join(map(' '.join, arguments))})"
        if result == "void":
            self.do(call)
            return ""
        return self(call)

    def lanewise(self, name: str, width: int, *values: str) -> str:
        """An intrinsic whose operands and result are all of one width."""
        kind, suffix = self.type(width), f"i{width}" if self.lanes == 1 else f"v{self.lanes}i{width}"
        return self.intrinsic(f"{name}.{suffix}", kind, *((kind, value) for value in values))

    def resize(self, value: str, have: int, want: int, signed: bool) -> str:
        if have == want:
            return value
        how = "trunc" if want < have else "sext" if signed else "zext"
        return self(f"{how} {self.type(have)} {value} to {self.type(want)}")

    def select(self, flag: str, width: int, a: str, b: str) -> str:
        kind = self.type(width)
        return self(f"select {self.type(1)} {flag}, {kind} {a}, {kind} {b}, !unpredictable !0")

    def shuffle(self, kind: str, a: str, b: str, picks: Iterable[int | str]) -> str:
        """The elements `picks` of two vectors laid end to end."""
        listed = [f"i32 {pick}" for pick in picks]
        return self(f"shufflevector {kind} {a}, {kind} {b}, <{len(listed)} x i32> <{', '.join(listed)}>")

    def broadcast(self, scalar: str, width: int) -> str:
        if self.lanes == 1:
            return scalar
        kind = self.type(width)
        first = self(f"insertelement {kind} poison, i{width} {scalar}, i32 0")
        return self(f"shufflevector {kind} {first}, {kind} poison, {self.type(32)} zeroinitializer")

    def lane_set(self, flags: str) -> str:
        """The lanes in which a flag is up."""
        packed = self(f"bitcast {self.type(1)} {flags} to i{self.lanes}")
        return self(f"zext i{self.lanes} {packed} to i64")

    def flags(self, lanes: str) -> str:
        """A flag that is up in a set of lanes."""
        packed = self(f"trunc i64 {lanes} to i{self.lanes}")
        return self(f"bitcast i{self.lanes} {packed} to {self.type(1)}")

    def first_lane(self, lanes: str) -> str:
        return "0" if self.lanes == 1 else self.intrinsic("cttz.i64", "i64", ("i64", lanes), ("i1", "true"))

    def at(self, base: str, index: int | str, size: int = 1) -> str:
        """The address of an element of `size` bytes."""
        return self(f"getelementptr inbounds [{size} x i8], ptr {base}, i64 {index}")

    def slot(self, offset: int) -> str:
        """The address of the vector that a plan puts at `offset`."""
        return self.at("%work", offset * self.lanes)

    def load(self, kind: str, address: str) -> str:
        return self(f"load {kind}, ptr {address}, align 1")

    def fetch(self, kind: str, address: str) -> str:
        """A load that stays as it is. LLVM would join it with its neighbours, or pick it out of a stored vector."""
        return self(f"load volatile {kind}, ptr {address}, align 1")

    def store(self, kind: str, value: int | str, address: str) -> None:
        self.do(f"store {kind} {value}, ptr {address}, align 1")

    def prefetch(self, base: str, offset: int | str) -> None:
        """Fetch a cache line early. It need not lie within any array."""
        address = "ptr", self(f"getelementptr i8, ptr {base}, i64 {offset}")
        self.intrinsic("prefetch.p0", "void", address, ("i32", "0"), ("i32", "3"), ("i32", "1"))

    def buffer(self, size: int) -> str:
        """The address of some bytes on the stack."""
        name = f"%local{len(self._head)}"
        self._head.append(f"{name} = alloca [{size} x i8], align 64")
        return name

    def variable(self, kind: str, value: int | str) -> str:
        """The address of a local variable, which LLVM turns into a register."""
        name = f"%local{len(self._head)}"
        self._head.append(f"{name} = alloca {kind}")
        self.store(kind, value, name)
        return name

    def _label(self) -> str:
        self._lines.append("")
        return f"b{len(self._lines)}"

    def mark(self) -> str:
        """Gives an instruction that goes back to this place."""
        label = self._label()
        self.do(f"br label %{label}\n{label}:")
        return f"br label %{label}"

    @contextmanager
    def when(self, condition: str, leave: str = "") -> Iterator[None]:
        """A block that runs if the condition holds, and ends with `leave` if that is given."""
        label = self._label()
        self.do(f"br i1 {condition}, label %{label}, label %{label}.end\n{label}:")
        yield
        self.do(f"{leave or f'br label %{label}.end'}\n{label}.end:")

    def return_if(self, condition: str, result: str) -> None:
        with self.when(condition, f"ret {result}"):
            pass

    @contextmanager
    def either(self, condition: str) -> Iterator[str]:
        """Two blocks, the first of them likely. Pass what this yields to `do` between them."""
        label = self._label()
        weights = '!prof !{!"branch_weights", i32 100, i32 1}'
        self.do(f"br i1 {condition}, label %{label}, label %{label}.else, {weights}\n{label}:")
        yield f"br label %{label}.end\n{label}.else:"
        self.do(f"br label %{label}.end\n{label}.end:")

    @contextmanager
    def until_zero(self, variable: str) -> Iterator[str]:
        """A loop that runs while an i64 variable, whose value it yields, is not zero."""
        label = self._label()
        self.do(f"br label %{label}\n{label}:")
        value = self.load("i64", variable)
        with self.when(self(f"icmp ne i64 {value}, 0"), f"br label %{label}"):
            yield value

    @contextmanager
    def repeat(self, count: int | str) -> Iterator[str]:
        """A loop that yields 0, 1, ... up to `count` - 1."""
        if count == 1:
            yield "0"
            return
        left = self.variable("i64", count)
        with self.until_zero(left) as value:
            self.store("i64", self(f"sub i64 {value}, 1"), left)
            yield self(f"sub i64 {count}, {value}")

    @contextmanager
    def each_lane(self, lanes: str) -> Iterator[str]:
        """A loop over a set of lanes."""
        if self.lanes == 1:
            with self.when(self(f"icmp ne i64 {lanes}, 0")):
                yield "0"
            return
        left = self.variable("i64", lanes)
        with self.until_zero(left) as value:
            self.store("i64", self(f"and i64 {value}, {self(f'sub i64 {value}, 1')}"), left)
            yield self.first_lane(value)
