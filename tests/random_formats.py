"""Narrow, mismatched formats for a netlist, so that every unit rounds and saturates."""

from dataclasses import replace

import numpy as np

from hwsim.design import Design
from hwsim.fixed import Format
from hwsim.fixed.formats import ROUNDINGS
from hwsim.fixed.lower import lower
from hwsim.netlist import Kind


def random_design(net, seed, **choices):
    rng = np.random.default_rng(seed)
    lowered, formats = lower(net).net, {}
    for unit in lowered.units:
        kinds = {signal.name: signal.kind for signal in unit.signals}
        kinds |= dict.fromkeys(unit.parameters, unit.signals[0].kind)
        for name, kind in kinds.items():
            if kind is Kind.INDEX:
                formats[name] = Format.index(lowered.signals.get(name, unit.signals[0]).levels)
                continue
            bits = int(rng.integers(2, 13))
            form = Format(bits, bits - int(rng.integers(0, 6)), kind is not Kind.PROB)
            infinite = kind.is_log and not name.endswith(".weights") and rng.random() < 0.8
            formats[name] = replace(form, infinite=bool(infinite), rounding=ROUNDINGS[rng.integers(3)])
    return Design(net, formats, **choices)
