"""Many chips of one design, each with its own mismatch and noise: accuracy and yield against area."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hwsim import progress
from hwsim.budget import WINDOW_NATS
from hwsim.errors import InputError
from hwsim.executor import spread
from hwsim.netlist import Batch, Netlist, gather, prune
from hwsim.netlist.batch import rows_per_sequence
from hwsim.netlist.wire import Floats, Ints
from hwsim.reference import Reference
from hwsim.spice.behavioral import Behavioral
from hwsim.spice.behavioral.chips import Chips
from hwsim.spice.mapping.flat import FlatCircuit
from hwsim.spice.options import DEFAULTS, AnalogOptions, check_whole, check_within
from hwsim.spice.transistors import Transistors

LANES = 32  # chips side by side; more would outgrow the processor's cache
STEPS_AT_ONCE = 20_000
MOST_CHIPS, LARGEST_SIZE = 1_000_000, 1024
SHARED = "(shared references)"


@dataclass(frozen=True)
class Lot:
    """The chips of one `size`, in which some units `grow` further. Its `watts` are estimated from the biases.

    `accuracies` has each chip's share of right decisions; `good` of them pass.
    """

    size: int
    area_um2: float
    accuracies: Floats
    good: int
    watts: float
    grow: Mapping[str, int]

    @property
    def share_good(self) -> float:
        return self.good / len(self.accuracies)

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval for the yield."""
        from scipy.stats import binomtest

        low, high = binomtest(self.good, len(self.accuracies)).proportion_ci()
        return float(low), float(high)


@dataclass(frozen=True)
class Confirmation:
    """One chip in both back ends, without noise: decisions that agree, and how far the candidates are apart."""

    size: int
    seed: int
    decisions: int
    agreeing: int
    behavioral_rms: float
    float_rms: float


class MonteCarlo:
    """Chips that carry only the network's decision. Chip i has the mismatch of `seed` + i, at every size.

    `truth` is some rows of the decision and their right answers; without it, float's answers are right.
    A chip is good if its accuracy is at most `max_drop` points under float's. Other keywords, `seed` among
    them, change those of `options`.
    """

    def __init__(
        self,
        net: Netlist,
        batch: Batch,
        truth: tuple[Ints, Ints] | None = None,
        *,
        chips: int = 200,
        max_drop: float = 1.0,
        options: AnalogOptions = DEFAULTS,
        **changes: Any,
    ) -> None:
        if net.decision is None:
            raise InputError(f"{net.name} makes no decision here, so its chips have no accuracy to judge")
        check_whole("chips", chips, 1, MOST_CHIPS)
        check_within("max_drop", max_drop, 0, 100, "points")
        self.options = options.changed(**changes)
        if self.options.size != 1:
            raise InputError(
                "size does not apply here, as each lot has its own; give sizes, or call lot(size)"
            )
        self.net, self.batch = prune(net, [net.decision.output]), batch
        first = self.options.seed or 0
        self.seeds = range(first, first + chips)
        self.model = Behavioral(self.net, self.options)
        self._output, self._at_end = net.decision.output, net.decision.at_end
        self._wire = self.net.outputs[self._output]
        in_float = self._decided(Reference(self.net).trace(batch, self._wire.sources).values, batch)
        rows = self._decisive(batch)
        self.rows, self.answers = truth or (rows, in_float[rows])
        self.float_accuracy = float(np.mean(in_float[self.rows] == self.answers))
        self.least_accuracy = self.float_accuracy - max_drop / 100
        self._lots: dict[object, Lot] = {}
        self._blames: dict[int, dict[str, float]] = {}

    def lot(self, size: int, grow: Mapping[str, int] | None = None) -> Lot:
        """All the chips, with every device this many times its unit size, and those of some units more still."""
        check_whole("size", size, 1, LARGEST_SIZE)
        grow = dict(self.options.changed(grow=grow).grow)
        if (key := (size, *grow.items())) not in self._lots:
            flat = self._flat(size, grow)
            accuracies = (self._decisions(flat, self.seeds) == self.answers).mean(axis=1)
            good = int((accuracies >= self.least_accuracy - 1e-12).sum())
            self._lots[key] = Lot(size, float(flat.areas_um2.sum()), accuracies, good, flat.watts, grow)
        return self._lots[key]

    def _flat(self, size: int, grow: Mapping[str, int]) -> FlatCircuit:
        if grow == self.options.grow:
            return replace(self.model.flat, size=size)
        return Behavioral(self.net, self.options, size=size, grow=grow).flat

    def sized_for(self, target: float) -> Lot:
        """The smallest chip, by bisection, whose yield is at least `target` with 97.5% confidence.

        Only what the blame names grows. A unit's blame falls with the root of its copies, so the least area
        gives each unit copies in proportion to its blame over the root of its area.
        """
        if not 0 < target < 1:
            raise InputError(f"the yield target is {target}; it must be between 0 and 1, as in 0.95")
        if (needed := math.ceil(math.log(0.025) / math.log(target))) > len(self.seeds):
            raise InputError(
                f"{len(self.seeds):,} chips cannot show a yield of {target:g}; that takes {needed:,}"
            )
        if (least := self.lot(1)).interval[0] >= target:
            return least
        flat, unseen = self.model.flat, 0.5 / (LANES * len(self.rows))
        needs = {
            name: max(share, unseen) / math.sqrt(flat.areas_um2[flat.owners == name].sum())
            for name, share in self.blame(1).items()
            if name != SHARED
        }

        def grown(most: int) -> Lot:
            copies = {name: round(most * need / max(needs.values())) for name, need in needs.items()}
            return self.lot(
                1, {**least.grow, **{u: n * least.grow.get(u, 1) for u, n in copies.items() if n > 1}}
            )

        fails, passes = 1, 4
        while grown(passes).interval[0] < target:
            if passes == LARGEST_SIZE:
                best = grown(passes).share_good
                raise InputError(f"no size reaches a yield of {target:g}; size {passes:,} gives {best:g}")
            fails, passes = passes, min(4 * passes, LARGEST_SIZE)
        while passes - fails > max(1, passes // 8):
            middle = (fails + passes) // 2
            fails, passes = (middle, passes) if grown(middle).interval[0] < target else (fails, middle)
        return grown(passes)

    def blame(self, size: int) -> dict[str, float]:
        """The share of a perfect chip's decisions that one unit's errors and noise alone change; worst first."""
        if size not in self._blames:
            flat, seeds = self._flat(size, self.options.grow), self.seeds[:LANES]
            perfect = self._decisions(flat, seeds[:1], ())
            changed = {
                name or SHARED: float(np.mean(self._decisions(flat, seeds, [name]) != perfect))
                for name in dict.fromkeys(flat.schematic.owners)
            }
            self._blames[size] = dict(sorted(changed.items(), key=lambda item: -item[1]))
        return self._blames[size]

    def confirm(
        self, size: int, seed: int, batch: Batch, grow: Mapping[str, int] | None = None
    ) -> Confirmation:
        """Run one chip in transistors too, on a little data."""
        picker = self.net.picker(self._output)
        wire = picker.x if picker else self._wire
        signals = [*self._wire.sources, *wire.sources]
        chip = self.options.changed(size=size, seed=seed, noise=False, grow=grow)
        models = Transistors(self.net, chip), Behavioral(self.net, chip), Reference(self.net)
        traces = [model.trace(batch, signals).values for model in models]
        rows = self._decisive(batch)
        agreeing = self._decided(traces[0], batch)[rows] == self._decided(traces[1], batch)[rows]
        real, *others = (gather(self.net, wire, values, batch.lengths) for values in traces)
        distances = (rms_distance(real, other, wire.kind.is_log) for other in others)
        return Confirmation(size, seed, len(rows), int(agreeing.sum()), *distances)

    def _decisive(self, batch: Batch) -> Ints:
        rows = rows_per_sequence(batch.lengths, self.net.period)
        return np.cumsum(rows) - 1 if self._at_end else np.arange(rows.sum())

    def _decided(self, values: Any, batch: Batch) -> Ints:
        return gather(self.net, self._wire, values, batch.lengths)[:, 0]

    def _decisions(
        self,
        flat: FlatCircuit,
        seeds: Sequence[int],
        units: Collection[str | None] | None = None,
        noise: bool = True,
    ) -> Ints:
        """[chips, rows that are judged]. If there are `units`, only they have errors and noise."""
        _ = self.model.fit  # once, before the workers start
        blocks, found = [seeds[i : i + LANES] for i in range(0, len(seeds), LANES)], []
        with progress.task(f"Chips of size {flat.size}", len(seeds)) as advance:
            for decided in spread(partial(self._block, flat, units, noise), blocks, self.options.workers):
                found.append(decided)
                advance(len(decided))
        return np.vstack(found)

    def _block(
        self, flat: FlatCircuit, units: Collection[str | None] | None, noise: bool, seeds: Sequence[int]
    ) -> Ints:
        chips = Chips(self.net, self.model.fit, flat, flat.draw(seeds, units), seeds[0] if noise else None)
        pieces = [
            [self._decided(values, piece) for values in chips.run(piece, self._wire.sources)]
            for piece in self.batch.pieces(STEPS_AT_ONCE)
        ]
        return np.hstack(pieces)[:, self.rows]


def rms_distance(real: Floats, other: Floats, scores: bool) -> float:
    """Between two arrays [rows, size]; for log scores, only those within the check's window of the best."""
    kept = np.isfinite(real) & np.isfinite(other)
    if scores:
        kept &= real >= real.max(axis=1, keepdims=True) - WINDOW_NATS
    return float(np.sqrt(np.mean((real[kept] - other[kept]) ** 2.0)))
