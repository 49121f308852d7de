"""Transformations from netlist to netlist. Units keep their names, and outputs their values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hwsim.errors import InputError
from hwsim.netlist.graph import Netlist
from hwsim.netlist.units import Input


def prune(net: Netlist, outputs: Sequence[str] | None = None) -> Netlist:
    """Keep these outputs (default: all), in this order, and drop the units that none of them needs."""
    if isinstance(outputs, str):
        outputs = [outputs]
    wanted = list(dict.fromkeys(net.output_names if outputs is None else outputs))
    for name in wanted:
        if name not in net.output_names:
            raise InputError(f"{net.name} has no output {name!r}; it has {', '.join(net.output_names)}")
    if (key := tuple(wanted)) in net.prunings:
        return net.prunings[key]
    traceback = net.traceback if net.traceback and net.traceback.output in wanted else None
    if traceback:
        wanted = [name for name in wanted if name != traceback.output] + [traceback.pointers, traceback.last]
    if net.decision and net.decision.when and net.decision.output in wanted:
        wanted.append(net.decision.when)
    kept = {name: net.outputs[name] for name in wanted}
    needed = net.upstream([source for wire in kept.values() for source in wire.sources])
    # Data of one shape suits a network whatever is asked of it, so only look-ahead inputs may go.
    units = tuple(u for u in net.units if u in needed or (isinstance(u, Input) and not u.ahead))
    decision = net.decision if net.decision and net.decision.output in kept else None
    if decision:
        decision = replace(decision, exported=tuple(name for name in decision.exported if name in kept))
    return net.prunings.setdefault(key, Netlist(net.name, units, kept, decision, traceback))
