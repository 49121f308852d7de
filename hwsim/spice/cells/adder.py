"""The switched-capacitor adder, which is zeroed in every step, and the delay that two of them make."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hwsim.spice.cells.amplifiers import MILLER_FARADS, amplifier, amplifier_noise, mirror_error
from hwsim.spice.cells.behavior import JOULES_PER_KELVIN, LINEAR, SELECT, Operation, Own
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.parts import (
    COMMON,
    EARLY,
    GROUND,
    RAIL_VOLTS,
    SHORT_UM,
    ZERO,
    Band,
    Capacitor,
    Line,
    Parts,
    Stray,
)

FEEDBACK_FARADS = 0.25e-12  # at least, where the gain allows: 0.06% of mismatch, and 0.13 mV of kT/C
SUMMING_FARADS = 1e-12  # on each side, where inputs move the plus node: unequal strays cost 0.2% of gain
MOST_SUMMING_FARADS = 4e-12
ROUNDING = 5e-4  # the share of the weights that rounding may change, if capacitors of that size allow


class Term(NamedTuple):
    """An input, on so many unit capacitors. They go to the minus node if the number is negative."""

    node: str
    units: int


@lru_cache(maxsize=4096)
def _feedback_units(weights: tuple[float, ...], least: int, most: int) -> int:
    """The fewest on which the weights round well, or else those on which they round best."""
    exact, units = np.array(weights), np.arange(least, most + 1)[:, None]
    errors = np.linalg.norm(np.rint(exact * units) / units - exact, axis=1)
    return least + int(np.maximum(errors, ROUNDING * np.linalg.norm(exact)).argmin())


@dataclass(frozen=True)
class Adder(Cell):
    """out = rest + Σ (units / feedback) · (how far the input has moved since the clock was on).

        inputs of weight > 0 ─┤├─ p ─┬────── + ╲
                     common ─ zero ──┘           ├─ amp ─ not zero ─┬── out
        inputs of weight < 0 ─┤├─ m ─┬────── − ╱      │             │
                                     ├───── zero ─────┘             ├── zero ─ rest
                                     └────────────┤├────────────────┘

    While the clock is on, every input is at its own rest. The capacitors take up those voltages and the
    amplifier's offset, so neither counts, nor does any charge that the nodes had. Capacitors to ground
    bring both nodes to `total` units. That keeps them within the amplifier's range, and lets the two
    zeroing switches' charges cancel. An adder that is not `balanced` has no node p.

    The zeroing switches open `early`, so no other switch's charge counts. They do so at half of the supply,
    where an nMOS and a pMOS leave equal charges. The output is good from 0.2 V to 0.2 V under the supply.
    On gate voltages, a sum closes a translinear loop, and is a product. `hush` multiplies the first stage's current
    and its Miller capacitor, and so divides the square of its noise.
    """

    terms: tuple[Term, ...]
    rest: str
    feedback: int
    total: int
    balanced: bool = True
    clock: Line = ZERO
    early: Line = EARLY
    rest_band: Band = Band.ANY
    band: Band = Band.ANY
    hush: int = 1

    weak_spot = "feedback", 0.25

    @classmethod
    def rounded(
        cls, out: str, weights: Mapping[str, float], rest: str, unit: float, swing: float, lean: bool
    ) -> Adder:
        """With these weights in capacitors of `unit` farads. An input moves by up to `swing` volts.

        With only negative weights it has no node p, if it is large or `lean`.
        """
        plus = [w for w in weights.values() if w > 0]
        reach = sum(min(w, 1.0) for w in plus) * swing / 0.7  # so that p moves by 0.7 V at most
        gain = max(1.5 * bool(plus), reach, sum(plus), 1 + sum(plus) - sum(weights.values()))
        small = all(abs(w) <= 1 for w in weights.values())  # as in a table, which needs six bits however long
        most = max(int(MOST_SUMMING_FARADS / gain / unit), 64 if small else 8)
        least = min(math.ceil(max(FEEDBACK_FARADS, SUMMING_FARADS * bool(plus) / gain) / unit), most // 2)
        feedback = _feedback_units(tuple(weights.values()), least, most)
        terms = tuple(Term(node, n) for node, w in weights.items() if (n := round(w * feedback)))
        sides = sum(n for _, n in terms if n > 0), feedback - sum(n for _, n in terms if n < 0)
        total = max(*sides, round(gain * feedback) if plus else 0)
        return cls(
            out, terms, rest, feedback, total, bool(sides[0]) or (total * unit <= SUMMING_FARADS and not lean)
        )

    @property
    def noise_gain(self) -> float:
        return self.total / self.feedback

    def build(self, parts: Parts) -> None:
        unit, gain = parts.process.cap_unit_ff * 1e-15, self.noise_gain
        amp, p, m = (f"{self.out}_{role}" for role in ("amp", "p", "m"))
        # A high gain would be slow with all of the compensation, but while it is zeroed, the loop has
        # a gain of 1 and all of node m for its load, and must not ring.
        haste = math.sqrt(max(gain / 4, 1))
        miller, tails = MILLER_FARADS / min(haste, 2) / round(haste / 2 + 0.5), round(haste / 2 + 0.5)
        plus = p if self.balanced else COMMON
        amplifier(
            parts,
            self.out,
            [[plus]],
            m,
            amp,
            tails=tails * self.hush,
            miller_farads=miller,
            least_farads=0.6 * haste * self.total * unit,
        )
        for i, (node, units) in enumerate(self.terms):
            parts.add(i, weight=Capacitor(node, p if units > 0 else m, abs(units) * unit))
        parts.add(feedback=Capacitor(self.out, m, self.feedback * unit))
        sides = [("m", m, amp, self.feedback - sum(n for _, n in self.terms if n < 0))]
        sides += [("p", p, COMMON, sum(n for _, n in self.terms if n > 0))] * self.balanced
        for side, node, zeroed_to, units in sides:
            parts.switch(f"zero_{side}", zeroed_to, node, self.early, length_um=SHORT_UM)
            parts.add(f"_{side}", stray=Stray(node))
            if units < self.total:
                parts.add(f"_{side}", padding=Capacitor(node, GROUND, (self.total - units) * unit))
            parts.charged.append(node)
        parts.switch("drive", amp, self.out, ~self.clock, self.band)
        parts.switch("rest", self.rest, self.out, self.clock, self.rest_band)
        parts.starts[amp] = RAIL_VOLTS[COMMON]

    def behave(self, own: Own) -> list[Operation]:
        """Each summing node keeps its charge, and the amplifier makes m move as p does."""
        both, alone, across, softness, common_mode = own.fit.adder
        plus = np.array([units > 0 for _, units in self.terms], bool)[:, None]
        farads = np.array([own.value(f"weight{i}") for i in range(len(plus))]).reshape(-1, len(own.ones))
        feedback = own.value("feedback")
        on_m = (farads * ~plus).sum(axis=0) + feedback + own.value("padding_m") + own.value("stray_m")
        on_p = (farads * plus).sum(axis=0) + own.value("padding_p") + own.value("stray_p") + 1e-30
        gain = on_m / feedback
        follows = 1 + common_mode - mirror_error(own, 0)[0]
        weights = np.where(plus, farads / on_p * gain * follows, -farads / feedback)
        charge = (both if self.balanced else alone) * own.copies
        sag = softness * gain + across * own.copies / feedback
        params = np.vstack([charge / feedback + sag * own.common, own.ones, weights]) / (1 + sag)

        # The amplifier's noise is kept at the end of zeroing, and comes again in a narrower band afterwards.
        g, farad = self.noise_gain, feedback.mean()
        thermal = (1 + self.balanced) * JOULES_PER_KELVIN * own.kelvins * g / farad
        noise = math.sqrt(amplifier_noise(own, g * farad) ** 2 * (g * g + g) + thermal)
        nodes = [self.rest, *(node for node, _ in self.terms)]
        return [Operation(LINEAR, self.out, nodes, nodes, params, noise, rest=self.rest, zeroed=True)]


@dataclass(frozen=True)
class Delay(Cell):
    """`x` of the step before: two adders of weight −1, on opposite phases of the clock.

        x ─ master ─ not start ─┬─ slave ─ out
           initial ─── start ───┘

    The master is zeroed on the signal, so that when `x` goes back to rest, it gives that signal about
    `middle`. The slave is zeroed on this, and gives it about `rest` when the master goes back. Neither has
    a node that a stray or an offset could move. With a slower `clock`, the slave holds for many steps.
    """

    x: str
    rest: str
    middle: str
    initial: str
    clock: Line
    early: Line
    sample: Line
    start: Line
    units: int
    rest_band: Band = Band.ANY
    band: Band = Band.ANY
    hush: int = 1
    balanced: bool = True

    weak_spot = "feedback_slave", 0.25

    @property
    def _stages(self) -> dict[str, Adder]:
        def stage(out: str, x: str, rest: str, *clocks: Line) -> Adder:
            adder = Adder(
                out, (Term(x, -self.units),), rest, self.units, 2 * self.units, self.balanced, hush=self.hush
            )
            return replace(adder, clock=clocks[0], early=clocks[1], rest_band=self.rest_band, band=self.band)

        return {
            "master": stage(f"{self.out}_master", self.x, self.middle, ~self.clock, self.sample),
            "slave": stage(self.out, f"{self.out}_chosen", self.rest, self.clock, self.early),
        }

    def build(self, parts: Parts) -> None:
        stages = self._stages
        for name, stage in stages.items():
            inner = replace(parts, devices={}, amps=0.0)
            stage.build(inner)
            parts.devices |= {f"{device}_{name}": found for device, found in inner.devices.items()}
            parts.amps += inner.amps
        parts.starts |= dict.fromkeys([stages["master"].out, f"{self.out}_chosen"], RAIL_VOLTS[COMMON])
        parts.switch("onward", stages["master"].out, f"{self.out}_chosen", ~self.start, self.band)
        parts.switch("start", self.initial, f"{self.out}_chosen", self.start, self.band)

    def behave(self, own: Own) -> list[Operation]:
        """Each stage sees its input move to rest, and not away from it, so its weight changes sign."""
        found = []
        for name, stage in self._stages.items():
            places = {key.removesuffix(f"_{name}"): i for key, i in own.places.items() if key.endswith(name)}
            (operation,) = stage.behave(replace(own, places=places))
            operation.params[2] *= -1
            found.append(operation)
        master, slave = found
        chosen, held, lines = f"{self.out}_chosen", f"{self.out}_held", [self.start.off, self.start.on]
        choices, nodes = [master.out, lines[0], self.initial, lines[1]], [self.rest, held]
        return [
            master,
            Operation(SELECT, chosen, choices, choices[1:], early=True),
            Operation(
                SELECT, held, [chosen, self.clock.on], [chosen, self.clock.on], rest=self.middle, early=True
            ),
            replace(slave, nodes=nodes, reads=nodes),
        ]
