"""Planted faults, which show that a cross-check can fail and that it names the right unit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwsim.errors import InputError
from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import IMPOSSIBLE


def with_flipped_bits(datapath: Datapath, units: Sequence[str]) -> Datapath:
    """The datapath with the leading bit of each of these units' largest constant flipped."""
    constants = dict(datapath.constants)
    sizes = {name: np.abs(np.where(codes == IMPOSSIBLE, 0, codes)) for name, codes in constants.items()}
    targets = {
        unit.name: found[0]
        for unit in datapath.net.units
        if (found := [name for name, p in unit.parameters.items() if p.learned and sizes[name].any()])
    }
    for unit in units:
        if unit not in targets:
            raise InputError(
                f"{unit!r} is not a unit with weights to plant a fault in; try {', '.join(targets)}"
            )
        name = targets[unit]
        codes, at = constants[name].copy(), sizes[name].argmax()
        codes.flat[at] -= np.sign(codes.flat[at]) << (int(sizes[name].max()).bit_length() - 1)
        constants[name] = codes
    return replace(datapath, constants=constants, like=None) if units else datapath
