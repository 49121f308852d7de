"""Finding what a register can really hold, which is often less than its shape, and sometimes one value.

A register stays within its initial value and whatever is written to it. That is true if all others stay
within their ranges, so each pass may only tighten them, and stopping after any pass is sound.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from hwsim.batchsim.graph import Graph, Node, Ram, operands_first

_MOST_PASSES = 4


def narrowed(graph: Graph, roots: Sequence[Node]) -> tuple[Graph, list[Node]]:
    """The graph rebuilt around its registers' true ranges, and what has become of the roots."""
    proven: dict[Node, tuple[int, int]] = {}
    for _ in range(_MOST_PASSES):
        rebuild = Rebuild(graph, proven)
        roots = rebuild.run(roots)
        graph, proven = rebuild.new, rebuild.proven_late
        if not proven:
            break
    return graph, list(roots)


class Rebuild:
    """One pass. `amend` sees each old node once that has been `made` anew, and says what is to stand for it."""

    def __init__(
        self,
        old: Graph,
        proven: dict[Node, tuple[int, int]],
        amend: Callable[[Node, Graph, Mapping[Node, Node]], Node] | None = None,
    ) -> None:
        self.old, self.new, self.proven, self.amend = old, Graph(), proven, amend
        self.amended: dict[Node, Node] = {}
        self.made: dict[Node, Node] = {}
        self.seen: set[Node] = set()
        self.rams: dict[Ram, Ram] = {}
        self.proven_late: dict[Node, tuple[int, int]] = {}  # for registers that were read too soon

    def run(self, roots: Sequence[Node]) -> list[Node]:
        # Registers were found from the outputs backward, so the reverse mostly follows the data.
        registers = [node for node in self.old.nodes if node in self.old.next]
        for register in reversed(registers):
            written = [self.node(source) for source in _sources(self.old, register)]
            lo = max(register.lo, min([register.param, *(node.lo for node in written)]))
            hi = min(register.hi, max([register.param, *(node.hi for node in written)]))
            early = self.made.get(register)
            if early is None:
                self.proven[register] = lo, hi
            elif hi - lo < early.hi - early.lo:
                self.proven_late[early] = lo, hi
        for register in registers:
            self.node(register)
            if (new := self.made[register]).op == "register":
                self.new.next[new] = self.node(self.old.next[register])
        for node in self.old.nodes:
            if node.op == "write":
                write = self.node(node)
                write.param.writes.append(write)
        return [self.node(root) for root in roots]

    def node(self, root: Node) -> Node:
        for node in operands_first([root], self.seen):
            self.made[node] = self._again(node, [self.amended[arg] for arg in node.args])
            self.amended[node] = self.made[node]
            if self.amend:
                self.amended[node] = self.amend(node, self.new, self.amended)
        return self.amended[root]

    def _again(self, node: Node, args: list[Node]) -> Node:
        new = self.new
        match node.op:
            case "const":
                return new.const(node.lo)
            case "input":
                return new.fresh("input", (), None, node.lo, node.hi)
            case "register":
                lo, hi = self.proven.get(node, (node.lo, node.hi))
                return new.const(lo) if lo == hi else new.fresh("register", (), node.param, lo, hi)
            case "read" | "write":
                ram = self.rams.setdefault(node.param, Ram(node.param.init, node.lo, node.hi))
                return (new.make if node.op == "read" else new.fresh)(
                    node.op, tuple(args), ram, node.lo, node.hi
                )
            case "and" | "or" | "xor":
                return new.bitwise(node.op, *args)
            case "min" | "max":
                return new.extreme(node.op, *args)
            case "wrap":
                return new.field(args[0], 0, *node.param)
            case "drop":
                return new.shr(args[0], new.const(node.param))
            case "cat":
                return new.cat(zip(args, node.param, strict=True))
            case "lookup":
                return new.lookup(args[0], node.param)
        return getattr(new, node.op)(*args)


def _sources(graph: Graph, register: Node) -> list[Node]:
    """What may be written to a register: its next value, less the multiplexer arms that keep the old one."""
    sources, pending, seen = [], [graph.next[register]], {register}
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            if node.op == "mux" and len(seen) < 32:
                pending += node.args[1:]
            else:
                sources.append(node)
    return sources
