"""Who drives each bit of an elaborated Amaranth design, and the refusal of what cannot be simulated.

This reads Amaranth's syntax tree, which is private but word by word: its netlist and every format
written from that work bit by bit, and take several times as long as all of `batchsim`'s own reading.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from amaranth.hdl import ClockDomain, Elaboratable, Fragment, Instance, IOBufferInstance, _ast
from amaranth.hdl._mem import MemoryInstance

from hwsim.errors import InputError

Patterns = tuple[str, ...] | None

_OUTSIDE = "an input"


@dataclass(eq=False, slots=True)
class Branch:
    """One case of a switch: taken if `outer` is, `test` fits a pattern, and no `earlier` case does."""

    outer: Branch | None
    earlier: Branch | None
    test: Any
    patterns: Patterns


@dataclass(eq=False, slots=True)
class Read:
    """The word that a memory's read port sees."""

    memory: Any
    port: Any


@dataclass(eq=False, slots=True)
class Assignment:
    """Bits `start..stop` of a signal take the bits of `source` from `offset` up."""

    start: int
    stop: int
    source: Any
    offset: int
    branch: Branch | None
    module: str
    clocked: bool


@dataclass(eq=False, slots=True)
class Segment:
    """Bits of a signal that all have the same assignments, of which the last one taken wins."""

    signal: Any
    start: int
    stop: int
    assignments: list[Assignment] = field(default_factory=list)


def branches(outer: Branch | None, test: Any, cases: list[Patterns]) -> list[Branch]:
    """The cases of a switch. Those that exclude each other anyway are not made to wait their turn."""
    result: list[Branch] = []
    listed = [pattern for patterns in cases for pattern in patterns or ()]
    exclusive = None not in cases and len(set(listed)) == len(listed) and "-" not in "".join(listed)
    for patterns in cases:
        result.append(Branch(outer, result[-1] if result and not exclusive else None, test, patterns))
    return result


def where(item: Any) -> str:
    return " at {}:{}".format(*item.src_loc) if item.src_loc else ""


class Elaboration:
    """An elaborated design with at most one clock."""

    def __init__(self, component: Any) -> None:
        if not isinstance(component, Elaboratable | Fragment):
            raise InputError(f"expected an Amaranth component, not {type(component).__name__}")
        self.fragment = Fragment.get(component, None)
        self._assignments: dict[int, tuple[Any, list[Assignment]]] = {}
        self._segments: dict[int, list[Segment]] = {}
        modules = self._modules()
        self.declared = {name: domain for _, module, _ in modules for name, domain in module.domains.items()}
        self._domains = dict(self.declared)
        self.clock = self._only_clock(modules)
        for path, module, _ in modules:
            self._read_module(path, module)
        if self.clock is not None and id(self.clock.clk) in self._assignments:
            raise InputError(
                f"cannot simulate a gated or derived clock: logic drives {self.clock.clk.name!r}"
            )

    def _modules(self) -> list[tuple[str, Any, dict[str, Any]]]:
        """Each module with its path and the clock domains that it or its parents declare."""
        modules = [("top", self.fragment, dict(self.fragment.domains))]
        seen: set[int] = set()
        for path, module, domains in modules:
            if isinstance(module, Instance):
                raise InputError(f"cannot simulate an Instance: {path} is the black box {module.type!r}")
            if isinstance(module, IOBufferInstance):
                raise InputError(f"cannot simulate an I/O buffer: {path}")
            origins = set(map(id, module.origins or ()))
            if origins & seen:
                raise InputError(f"{path} is a submodule in two places")
            seen |= origins
            for index, (child, name, _) in enumerate(module.subfragments):
                modules.append((f"{path}.{name or f'U${index}'}", child, domains | child.domains))
        return modules

    def _domain(self, name: str) -> Any:
        if name not in self._domains:
            self._domains[name] = ClockDomain(name)
        return self._domains[name]

    def _only_clock(self, modules: list[tuple[str, Any, dict[str, Any]]]) -> Any:
        users: dict[Any, str] = {}
        for path, module, domains in modules:
            names = list(module.statements)
            if isinstance(module, MemoryInstance):
                names += [port._domain for port in (*module._read_ports, *module._write_ports)]
            for name in names:
                if name != "comb":
                    users.setdefault(domains.get(name) or self._domain(name), path)
        if len(users) > 1:
            found = ", ".join(f"{domain.name!r} in {path}" for domain, path in users.items())
            raise InputError(f"cannot simulate several clock domains: {found}")
        for domain in users:
            if domain.async_reset:
                raise InputError(f"cannot simulate an asynchronous reset: domain {domain.name!r} has one")
            if domain.clk_edge != "pos":
                raise InputError(f"cannot simulate a negedge clock: domain {domain.name!r} has one")
        return next(iter(users), None)

    def resolve(self, value: Any) -> Any:
        """The signal that a `ClockSignal` or a `ResetSignal` stands for."""
        domain = self._domain(value.domain)
        if isinstance(value, _ast.ClockSignal):
            return domain.clk
        if domain.rst is None and not value.allow_reset_less:
            raise InputError(f"domain {domain.name!r} has no reset, but one is used{where(value)}")
        return _ast.Const(0) if domain.rst is None else domain.rst

    def _read_module(self, path: str, module: Any) -> None:
        if isinstance(module, MemoryInstance):
            for port in module._read_ports:
                enabled = Branch(None, None, port._en, ("1",))
                self._assign(port._data, Read(module, port), enabled, path, port._domain != "comb")
        for domain, statements in module.statements.items():
            pending: list[tuple[Any, Branch | None]] = [(item, None) for item in reversed(statements)]
            while pending:
                statement, branch = pending.pop()
                if isinstance(statement, _ast.Assign):
                    self._assign(statement.lhs, statement.rhs, branch, path, domain != "comb")
                elif isinstance(statement, _ast.Switch):
                    cases = branches(branch, statement.test, [case[0] for case in statement.cases])
                    for case, (_, body, _) in zip(cases[::-1], statement.cases[::-1], strict=True):
                        pending += ((item, case) for item in reversed(body))
                else:
                    kind = statement.kind.name if isinstance(statement, _ast.Property) else "Print"
                    raise InputError(f"cannot simulate {kind} statements: {path} has one{where(statement)}")

    def connect(self, inputs: Iterable[tuple[Any, Any]]) -> None:
        """Drive input ports, or parts of them, from outside, and see that no bit then has two drivers."""
        for port, source in inputs:
            self._assign(port, source, None, _OUTSIDE, False)
        for signal, _ in self._assignments.values():
            self.segments(signal)

    def _assign(self, target: Any, source: Any, outer: Branch | None, module: str, clocked: bool) -> None:
        pending = [(target, 0, len(target), 0, outer)]
        while pending:
            target, start, stop, offset, branch = pending.pop()
            kind = type(target)
            if kind in (_ast.ClockSignal, _ast.ResetSignal):
                target = self.resolve(target)
                kind = type(target)
            stop = min(stop, len(target))
            if start >= stop:
                continue
            inner: list[tuple[Any, int, int, int, Branch | None]] = []
            if kind is _ast.Signal:
                assignment = Assignment(start, stop, source, offset, branch, module, clocked)
                self._assignments.setdefault(id(target), (target, []))[1].append(assignment)
            elif kind is _ast.Slice:
                inner.append((target.value, start + target.start, stop + target.start, offset, branch))
            elif kind is _ast.Operator and target.operator in ("u", "s"):
                inner.append((target.operands[0], start, stop, offset, branch))
            elif kind is _ast.Concat:
                at = 0
                for part in target.parts:
                    inner.append((part, max(start - at, 0), stop - at, offset + max(at - start, 0), branch))
                    at += len(part)
            elif kind is _ast.Part:
                digits = len(target.offset)
                places = range(0, min(len(target.value), target.stride << digits), target.stride)
                numbers: list[Patterns] = [(f"{n:0{digits}b}"[:digits],) for n in range(len(places))]
                for at, case in zip(places, branches(branch, target.offset, numbers), strict=True):
                    inner.append((target.value, start + at, stop + at, offset, case))
            elif kind is _ast.SwitchValue:
                cases = branches(branch, target.test, [patterns for patterns, _ in target.cases])
                for case, (_, element) in zip(cases, target.cases, strict=True):
                    inner.append((element, start, stop, offset, case))
            else:
                raise InputError(f"{module} must be a signal or a slice of one, not {target!r}")
            pending += reversed(inner)

    def segments(self, signal: Any) -> list[Segment]:
        """A signal's segments, lowest first."""
        segments = self._segments.get(id(signal))
        if segments is not None:
            return segments
        assignments = self._assignments.get(id(signal), (signal, []))[1]
        if self.clock is not None and signal is self.clock.clk:
            raise InputError(f"cannot simulate a clock that is used as data: {signal.name!r}")
        edges = sorted({0, len(signal), *(edge for item in assignments for edge in (item.start, item.stop))})
        segments = [Segment(signal, start, stop) for start, stop in pairwise(edges)]
        for item in assignments:
            for segment in segments[bisect_left(edges, item.start) : bisect_left(edges, item.stop)]:
                first = segment.assignments[0] if segment.assignments else item
                if (first.module, first.clocked) != (item.module, item.clocked) or (
                    first is not item and item.module == _OUTSIDE
                ):
                    raise InputError(
                        f"bit {segment.start} of {signal.name!r} has two drivers: "
                        f"{first.module} and {item.module}"
                    )
                segment.assignments.append(item)
        self._segments[id(signal)] = segments
        return segments
