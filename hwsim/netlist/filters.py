"""A Filter in discrete time: its coefficients, its bounds, and the Sums and Delays that compute it.

Each section has the continuous one's poles, so it rings and decays alike. A chain's first section is
exact for an input that is held through each step. Later ones are fed by a smooth signal, so their zero
is chosen to match the continuous gain, and each reads its neighbour one step late: that makes the
whole chain one vector operation, and stands in for most of the phase lag that sampling takes away.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from hwsim.netlist.builder import Builder
from hwsim.netlist.graph import Netlist
from hwsim.netlist.units import Delay, Filter, Parameter
from hwsim.netlist.wire import Floats, Kind, Wire, frozen, interleave, join

# The gain is matched at this share of the natural frequency, which is where a section with a Q of 1 peaks.
MATCHED_AT = 0.7


@dataclass(frozen=True)
class Sections:
    """For each section, with input u:

        velocity += rate · (u − position) − damping · velocity
        output = position + lead · rate · velocity
        position += rate · velocity

    and in first order, position += rate · (u − position) is the output. `rate` and `damping` shrink in
    proportion to the frequency, where a direct form's coefficients crowd against 1 and 2. However
    they are rounded, the gain at 0 Hz stays 1.
    """

    rate: Floats
    damping: Floats | None = None
    lead: Floats | None = None

    def polynomials(self, i: int) -> tuple[list[float], list[float]]:
        """The numerator and denominator, in powers of 1/z, from section i's input to its output."""
        rate = self.rate[i]
        if self.damping is None or self.lead is None:
            return [rate], [1, rate - 1]
        damping, lead = self.damping[i], self.lead[i]
        return [rate**2 * lead, rate**2 * (1 - lead)], [1, damping + rate**2 - 2, 1 - damping]


def sections(unit: Filter) -> Sections:
    """The coefficients of a Filter at its input's rate."""
    w, q = unit.radians, unit.q
    if q is None:
        return Sections(-np.expm1(-w))
    from scipy.linalg import expm

    poles = w * (-0.5 / q + np.outer([1, -1], np.sqrt(0.25 / q**2 - 1 + 0j)))
    squared = np.expm1(poles).prod(axis=0).real
    wanted = np.expm1(poles - 1j * MATCHED_AT * w).prod(axis=0) / (1 - MATCHED_AT**2 + 1j * MATCHED_AT / q)
    dip = (1 - np.abs(wanted / squared) ** 2) / (2 * np.sin(MATCHED_AT * w / 2)) ** 2
    lead = 0.5 + np.sqrt(np.maximum(0.25 - dip, 0))
    for i in range(0, len(w), unit.stages):
        after_one_step = expm(w[i] * np.array([[0, 1, 0], [-1, -1 / q[i], 1], [0, 0, 0]]))[0, 2]
        lead[i] = after_one_step / squared[i]
    return Sections(np.sqrt(squared), -np.expm1(-w / q), lead)


@lru_cache(maxsize=32)
def gains(unit: Filter) -> Floats:
    """[3, sections]: the most that output, position and velocity can reach, for inputs of at most 1.

    Each is the area under the magnitude of an impulse response.
    """
    from scipy.signal import lfilter

    made, found = sections(unit), np.zeros((3, len(unit.hertz)))
    for chain in np.arange(len(unit.hertz)).reshape(-1, unit.stages):
        decay = unit.time_constants[chain] + 1
        response = np.eye(1, int(12 * decay.max() + 4 * decay.sum()))[0]
        for i in chain:
            numerator, denominator = made.polynomials(i)
            position = lfilter([sum(numerator)], denominator, response)
            response = lfilter(numerator, denominator, response)
            velocity = np.diff(position, prepend=0) / made.rate[i]
            found[:, i] = np.abs([response, position, velocity]).sum(axis=1)
    return frozen(found * 1.01)  # for the tail that was cut off


@dataclass(frozen=True, eq=False)
class State(Delay):
    """A Delay inside `filter`. Interval analysis loses a resonance's signs, so this says what it can reach."""

    filter: Filter
    gain: Floats

    def bound(self, largest_inputs: Floats) -> Floats:
        """The largest magnitudes, from those of the filter's inputs, with room for rounding."""
        return 1.0625 * self.gain * largest_inputs.repeat(self.filter.stages)


def place_expanded(b: Builder, unit: Filter, part: Callable[[str], str]) -> None:
    """Add the Sums and Delays of a Filter. Its signal keeps its name, and `part` names each of the others."""
    made, size = sections(unit), len(unit.hertz)
    output_gain, position_gain, velocity_gain = gains(unit)

    def earlier(role: str, name: str, gain: Floats) -> Wire:
        x = b.later(name, size, Kind.REAL, period=unit.x.period)
        return b.place(State(part(role), x, Parameter(frozen(np.zeros(size)), False), unit, gain))

    def weighted(name: str, *terms: tuple[Floats, Wire]) -> Wire:
        weights, wires = zip(*terms, strict=True)
        return b.sum_groups(name, interleave(wires), len(terms), np.ravel(weights, "F"), learned=False)

    def error(position: Wire, outputs: Callable[[], Wire]) -> Wire:
        inputs, number = unit.x, np.arange(size)
        if unit.stages > 1:
            first = number % unit.stages == 0
            inputs = join([outputs(), unit.x])[np.where(first, size + number // unit.stages, number - 1)]
        return b.add(part("error"), inputs, position, signs=(1, -1))

    if made.damping is None or made.lead is None:
        before = earlier("earlier", unit.name, output_gain)
        b.add(unit.name, before, weighted(part("move"), (made.rate, error(before, lambda: before))))
        return
    position = earlier("earlier_position", part("position"), position_gain)
    velocity = earlier("earlier_velocity", part("velocity"), velocity_gain)
    behind = error(position, lambda: earlier("earlier", unit.name, output_gain))
    pull = weighted(part("pull"), (made.rate, behind), (-made.damping, velocity))
    move = weighted(part("move"), (made.rate, b.add(part("velocity"), velocity, pull)))
    b.add(part("position"), position, move)
    weighted(unit.name, (np.ones(size), position), (made.lead, move))


def expand_filters(net: Netlist) -> Netlist:
    """The netlist with Sums and Delays in place of each Filter. A new signal is named `unit/role`."""
    if not any(isinstance(unit, Filter) for unit in net.units):
        return net
    b = Builder(net.name)
    for unit in net.units:
        if isinstance(unit, Filter):
            place_expanded(b, unit, partial(net.part_name, unit))
        else:
            b.place(unit)
    return replace(net, units=tuple(b.units))
