"""The one operation that nearly every unit comes down to: a rule folded over each group of registers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hwsim.jit.vectors import Value, Vectors
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats, Ints
from hwsim.reference.loops import ANY, Access, Emitter, Index, access

# A long group keeps this many partial results, so that each step need not wait for the one before.
PARTIALS = 4


class Operands(NamedTuple):
    """An element, its constant, and the operand that its group shares."""

    x: str
    constant: str
    shared: str


@dataclass(frozen=True)
class Merge:
    """How partial results combine, and the result of no terms."""

    combine: Callable[[Vectors, Value, Value], str]
    empty: float

    def __call__(self, v: Vectors, a: Value, b: Value) -> Value:
        return b if a == self.empty else a if b == self.empty else self.combine(v, a, b)


ADD = Merge(Vectors.add, -0.0)
MAXIMUM = Merge(Vectors.maximum, -math.inf)
MINIMUM = Merge(Vectors.minimum, math.inf)


@dataclass(frozen=True)
class Rule:
    """`step` takes one more term into a partial result, at about `cost` times the price of an addition."""

    step: Callable[[Vectors, Value, Operands], Value]
    merge: Merge = ADD
    cost: int = 1


@dataclass(frozen=True, eq=False)
class Tiles:
    """Chunks of work of one shape. `terms` [chunks, depth, lanes] and `owners` [chunks, lanes] say
    which term and group each lane takes, or ANY."""

    terms: Ints
    owners: Ints


@dataclass(frozen=True, eq=False)
class Fold:
    """Register `out + j` becomes `rule` over group j of the registers `x`, plus `bias[j]`.

    `constants` has one per term, and `shared` a register per group. Lanes hold either neighbouring
    groups or, `across` one group, neighbouring terms; whichever needs fewer shuffles.
    """

    lanes: int
    out: int
    x: Ints
    groups: Ints
    rule: Rule
    constants: Floats | None = None
    shared: Ints | None = None
    bias: Floats | None = None

    @property
    def cost(self) -> float:
        """Roughly, the vector instructions that it takes."""
        return self._choice[0]

    @property
    def across(self) -> bool:
        return self._choice[1]

    def emit(self, code: Emitter) -> None:
        for tiles in self._tiles(self.groups, self.across):
            if code.unrolled:
                self._emit_tiles(code, tiles)
                continue
            ways = access(_pick(self.x, tiles.terms, ANY))
            if self.shared is not None:
                ways = ways * len(Access) + access(_pick(self.shared, tiles.owners, ANY)[:, None])
            for way in np.unique(ways):
                self._emit_tiles(code, Tiles(tiles.terms[ways == way], tiles.owners[ways == way]))

    @cached_property
    def _choice(self) -> tuple[float, bool]:
        sample = self.groups[: 4 * self.lanes]

        def cost(across: bool) -> float:
            total = 0
            for tiles in self._tiles(sample, across):
                held = np.sort(_pick(self.x, tiles.terms, ANY) // self.lanes, axis=-1)
                shuffles = (np.diff(held, axis=-1, prepend=ANY) > 0).sum()
                total += shuffles + held[..., 0].size * self.rule.cost + len(held) * (1 + 8 * across)
            return total * (len(self.x) + len(self.groups)) / (sample.sum() + len(sample))

        return min((cost(across), across) for across in {False, self.groups.max() > 1})

    def _tiles(self, groups: Ints, across: bool) -> Iterator[Tiles]:
        """Chunks are sorted by depth, within a factor of 2, so that padding costs little."""
        lane, starts = np.arange(self.lanes), np.cumsum(groups) - groups
        if across:
            owners = np.arange(len(groups))[:, None] + 0 * lane
        else:
            owners = np.arange(0, len(groups), self.lanes)[:, None] + lane
            owners[owners >= len(groups)] = ANY
        sizes, stride = _pick(groups, owners, 0), self.lanes if across else 1
        depths = -(-sizes.max(axis=1) // stride)
        classes = np.frexp(depths - 0.5)[1] + (depths > 0)
        for chosen in (classes == each for each in np.unique(classes)):
            places = np.arange(depths[chosen].max())[:, None] * stride + lane * across
            terms = np.where(places < sizes[chosen, None], starts[owners[chosen, None]] + places, ANY)
            yield Tiles(terms, owners[chosen])

    def _emit_tiles(self, code: Emitter, tiles: Tiles) -> None:
        merge, (chunks, depth, _) = self.rule.merge, tiles.terms.shape
        counts = np.where(tiles.owners == ANY, depth, (tiles.terms != ANY).sum(axis=1))
        span = min(self.lanes, 1 << int(self.groups.max() - 1).bit_length()) if self.across else self.lanes
        full = int(counts[:, :span].min())  # up to this depth, no lane needs a mask
        # The same for every chunk, so that equal groups are rounded alike and tie exactly.
        width = PARTIALS if self.groups.max() > PARTIALS * (self.lanes if self.across else 1) else 1

        read = code.reader(_pick(self.x, tiles.terms, ANY))
        constant = _constants(code, self.constants, tiles.terms)
        bias = _constants(code, self.bias, tiles.owners)
        count = code.constants(counts if full < depth else counts[:0])
        share = None if self.shared is None else code.reader(_pick(self.shared, tiles.owners, ANY))
        level = code.constants(np.arange(depth * (full < depth)).repeat(self.lanes))
        out = code.numbers(self.out + tiles.owners[:, 0])

        for chunk in code.each(chunks):
            shared = share(chunk) if share else ""

            def step(
                partial: Value, k: Index, masked: bool, chunk: Index = chunk, shared: str = shared
            ) -> Value:
                at = code.index(chunk, depth, k)
                result = self.rule.step(code, partial, Operands(read(at), constant(at), shared))
                return code.where(code.less(level(k), count(chunk)), result, partial) if masked else result

            partials = _accumulate(code, step, [merge.empty] * width, full, depth)
            while len(partials) > 1:
                partials = [merge(code, a, b) for a, b in zip(partials[::2], partials[1::2], strict=True)]
            result = code.named(partials[0])
            for half in (span >> k for k in range(1, span.bit_length()) if self.across):
                result = merge.combine(
                    code, result, code.shuffle(result, result, np.arange(self.lanes) ^ half)
                )
            if self.bias is not None:
                result = code.add(result, bias(chunk))
            if self.across:
                code.store_scalar(out(chunk), code.first(result))
            else:
                code.store(out(chunk), result)


def _accumulate(
    code: Emitter, step: Callable[[Value, Index, bool], Value], partials: list[Value], full: int, depth: int
) -> list[Value]:
    """Take term k into partial result k mod their number, masking those from `full` on."""
    width, done = len(partials), 0
    for end, masked in ((full, False), (depth, True)):
        turns = (end - done) // width
        if code.unrolled or turns < 2 or depth <= PARTIALS:
            continue
        slots = [code.f.variable(code.type, code.named(partial)) for partial in partials]
        for turn in code.each(turns):
            for k, slot in enumerate(slots):
                result = step(code.f.load(code.type, slot), code.index(turn, width, done + k), masked)
                code.f.store(code.type, code.named(result), slot)
        partials, done = [code.f.load(code.type, slot) for slot in slots], done + turns * width
    for k in range(done, depth):
        partials[k % width] = step(partials[k % width], k, k >= full)
    return partials


def _pick(values: Array, places: Ints, otherwise: int) -> Array:
    """`values[places]`, with `otherwise` for ANY."""
    picked = values[places]
    picked[places == ANY] = otherwise
    return picked


def _constants(code: Emitter, values: Floats | None, places: Ints) -> Callable[[Index], str]:
    return (lambda i: "") if values is None else code.constants(_pick(values, places, 0))
