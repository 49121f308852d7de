"""The models that training starts from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwsim.models.backward_forward import floored
from hwsim.models.hmm import HMM, Discrete, Gaussian
from hwsim.models.rules import Integers
from hwsim.models.srn import SRN, SRNUnit
from hwsim.netlist.batch import frame_numbers


def equal_parts(lengths: Integers, states: int) -> Integers:
    """Each frame's state, if every sequence spends equally long in each and skips none."""
    return frame_numbers(lengths) * states // np.repeat(np.maximum(lengths, states), lengths)


def left_to_right(name: str, emission: Discrete | Gaussian, lengths: Integers) -> HMM:
    """Each state stays or advances by one, at the pace of the mean sequence."""
    states = emission.states
    stays = max(lengths.mean() / states - 1, 0.5)
    return HMM(name, np.eye(1, states)[0], floored(stays * np.eye(states) + np.eye(states, k=1), 0), emission)


def random_hmm(name: str, states: int, symbols: int, floor: float, rng: np.random.Generator) -> HMM:
    transmat, emission = (floored(rng.exponential(size=(states, size)), floor) for size in (states, symbols))
    return HMM(name, np.full(states, 1 / states), transmat, Discrete(emission))


def _prime_factors(number: int) -> list[int]:
    factor = next((d for d in range(2, math.isqrt(number) + 1) if number % d == 0), None)
    return [number] if factor is None else [factor, *_prime_factors(number // factor)]


def srn_units(states: int, symbols: int, inputs: Sequence[int], ring: bool) -> tuple[SRNUnit, ...]:
    """Units without tables. One output reads all hidden units, and every unit reads all inputs.

    In a ring each hidden unit is a prime factor of `states`, and reads itself and its neighbour. Otherwise
    there are two of nearly equal size, which read each other: 16 states are two units of 4 levels.
    """
    smaller = max(d for d in range(1, math.isqrt(states) + 1) if states % d == 0)
    levels = _prime_factors(states) if ring or smaller == 1 else [states // smaller, smaller]
    given, hidden = [f"u{i}" for i in range(len(inputs))], [f"x{i}" for i in range(len(levels))]
    return (
        *(SRNUnit(name, "input", size) for name, size in zip(given, inputs, strict=True)),
        *(
            SRNUnit(name, "hidden", size, (*given, *dict.fromkeys([hidden[index - 1], name])))
            for index, (name, size) in enumerate(zip(hidden, levels, strict=True))
        ),
        SRNUnit("y", "output", symbols, (*given, *hidden)),
    )


def random_srn(name: str, units: Sequence[SRNUnit], floor: float, rng: np.random.Generator) -> SRN:
    """A unit that already has a table keeps it."""
    levels = {unit.name: unit.levels for unit in units}

    def filled(unit: SRNUnit) -> SRNUnit:
        if unit.role == "input" or unit.table is not None:
            return unit
        shape = *(levels[parent] for parent in unit.parents), unit.levels
        return replace(unit, table=floored(rng.exponential(size=shape), floor))

    return SRN(name, tuple(map(filled, units)))
