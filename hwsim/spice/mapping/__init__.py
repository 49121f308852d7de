"""From a netlist to a schematic of cells."""

from typing import cast

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist import Delay, Kind, Lookup, Netlist, Parameter, Sum, Total, Unit
from hwsim.netlist.ranges import AnyUnit
from hwsim.spice.mapping.mapper import Mapper
from hwsim.spice.mapping.schematic import Schematic
from hwsim.spice.mapping.units import place
from hwsim.spice.process import Process

MOST_TERMS = 200_000  # weights and table entries; ngspice would need days for more
STEP_SECONDS, LONGEST_STEP_SECONDS = 0.01, 0.1
LEAST_SETTLED = (
    5e-4  # the probability to which a sum falls from rest in the usual step, with little left over
)


def map_netlist(net: Netlist, process: Process, step_seconds: float | None) -> Schematic:
    """Running totals outgrow any voltage, so they and all that reads them are left to the host."""
    on_host: list[Unit] = []
    for stage in net.stages:
        if any(isinstance(u, Total) or not set(on_host).isdisjoint(net.reads(u)) for u in stage.units):
            on_host.extend(stage.units)
    units = [unit for unit in net.units if unit not in on_host]
    terms = sum(p.values.size for unit in units for p in unit.parameters.values())
    if terms > MOST_TERMS:
        raise InputError(f"{net.name} has {terms:,} constants; a circuit may have up to {MOST_TERMS:,}")
    for unit in units:
        unit.require(
            unit.signals[0].kind is not Kind.TOTAL, "it has no analog form: no voltage holds a total"
        )
        if isinstance(unit, Sum) and unit.x.kind is Kind.LOG:
            _refuse_a_lifted_floor(net, unit)
    mapper = Mapper(net, units, Schematic(process, step_seconds or _step_seconds(units), on_host))
    for unit in sorted(units, key=lambda unit: isinstance(unit, Delay)):  # a delay reads what comes later
        mapper.s.owner = unit.name
        place(mapper, cast(AnyUnit, unit))
    return mapper.s.finish()


def _step_seconds(units: list[Unit]) -> float:
    """A diode's current falls only as 1 / time, so a small floor under a sum, such as forgetting, needs longer."""
    biases = [
        unit.bias.values for unit in units if isinstance(unit, Sum) and unit.signals[0].kind is Kind.PROB
    ]
    least = min((float(bias[bias > 0].min(initial=1)) for bias in biases), default=1)
    return min(STEP_SECONDS * max(LEAST_SETTLED / least, 1), LONGEST_STEP_SECONDS)


def _refuse_a_lifted_floor(net: Netlist, unit: Sum) -> None:
    """The floor stands for −∞, but a tenth of it would pass for an ordinary score."""
    shrunk = np.flatnonzero((unit.weights.values > 0) & (unit.weights.values < 1))
    for source in net.upstream(unit.x[shrunk].sources) if shrunk.size else ():
        if isinstance(source, Lookup) and isinstance(source.table, Parameter):
            unit.require(
                np.isfinite(source.table.values).all(),
                f"in analog, a weight under 1 would make the −∞ of {source} an ordinary score; give that a finite cost",
            )
