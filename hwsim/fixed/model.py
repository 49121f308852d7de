"""The integer model: what the RTL must compute, bit for bit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import assert_never

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwsim.executor import cores, in_parallel
from hwsim.fixed.datapath import Datapath
from hwsim.fixed.formats import IMPOSSIBLE, ROUNDINGS
from hwsim.fixed.lower import Ratio, lowered
from hwsim.netlist import (
    Activation,
    Batch,
    Delay,
    Input,
    Kind,
    LogSum,
    Lookup,
    Max,
    Product,
    Sum,
    Trace,
    Unit,
    Wire,
)
from hwsim.netlist.batch import gather, kept_rows, rows_per_sequence, sticky
from hwsim.netlist.units import Grouped
from hwsim.netlist.wire import Ints


@dataclass(frozen=True)
class Saturations:
    """How many of a unit's values overflowed, and how many scores stopped at the floor, which is routine."""

    overflows: int = 0
    floored: int = 0

    def __add__(self, other: Saturations) -> Saturations:
        return Saturations(self.overflows + other.overflows, self.floored + other.floored)


@dataclass(frozen=True)
class Codes:
    """A digital run: each signal's codes [rows, size], and the sticky flags in each row of the outputs."""

    values: Mapping[str, Ints]
    overflow: NDArray[np.bool_]
    impossible: NDArray[np.bool_]
    saturations: Mapping[str, Saturations] = field(default_factory=dict)

    def outputs(self, datapath: Datapath, lengths: Ints) -> dict[str, Ints]:
        """Each output's codes, in the one format that it has at the port."""
        found = {}
        for name, wire in datapath.net.outputs.items():
            shifts = [
                datapath.operand(wire).fraction - datapath.formats[source].fraction for source in wire.sources
            ]
            codes = gather(datapath.net, wire, self.values, lengths)
            found[name] = np.where(codes == IMPOSSIBLE, codes, codes << np.array(shifts)[wire.which])
        return found

    def trace(self, datapath: Datapath, batch: Batch) -> Trace:
        """The run on float's scale. An input that the host had to clip also counts as an overflow."""
        overflow = self.overflow
        for clipped in datapath.clipped(batch).values():
            overflow = (
                overflow | sticky(clipped, batch.lengths)[kept_rows(batch.lengths, 1, datapath.net.period)]
            )
        return Trace(
            {name: datapath.decode(name, codes) for name, codes in self.values.items()},
            self.impossible,
            overflow,
        )


class IntegerModel:
    """Runs a datapath in exact integer arithmetic."""

    def __init__(self, datapath: Datapath) -> None:
        from hwsim.fixed import kernel

        self.datapath = datapath
        sizes = [signal.size for signal in datapath.net.signals.values()]
        self._places = dict(zip(datapath.net.signals, np.cumsum([0, *sizes]).tolist(), strict=False))
        self._size = sum(sizes)
        self._pool: list[Ints] = [np.zeros(1, np.int64)]
        self._filled = 1
        self._units = np.zeros(len(datapath.net.units), kernel.UNIT)
        for record, unit in zip(self._units, datapath.net.units, strict=True):
            record["operation"] = kernel.OPERATIONS.index(_operation(unit))
            for name, value in self._describe(unit).items():
                record[name] = value
        self._pool = [np.concatenate(self._pool)]

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals, on float's scale."""
        return self.codes(batch, signals).trace(self.datapath, batch)

    def codes(self, batch: Batch, signals: Sequence[str]) -> Codes:
        """The named signals, as codes. Sequences are shared out among the cores."""
        from hwsim.fixed import kernel

        net, lengths = self.datapath.net, batch.lengths
        ends = np.cumsum(lengths)
        inputs = np.hstack([np.empty((ends[-1], 0), np.int64), *self.datapath.encode(batch).values()])
        wanted = [net.signals[name] for name in signals]
        counts = [rows_per_sequence(lengths, signal.period) * signal.size for signal in wanted]
        spots = np.cumsum([0, *(count.sum() for count in counts)])
        records, flags = np.empty(spots[-1], np.int64), np.empty(ends[-1], np.uint8)

        def share(sequences: Ints) -> Ints:
            first = sequences[0]
            recorded = np.array(
                [
                    (signal.period, self._places[signal.name], signal.size, spot + count[:first].sum())
                    for signal, spot, count in zip(wanted, spots, counts, strict=False)
                ],
                np.int64,
            ).reshape(-1, 4)
            counted = np.zeros((len(net.units), 2), np.int64)
            start = ends[first] - lengths[first]
            held = batch.kept(self, lambda: np.zeros(self._size + 1, np.int64))
            kernel.run(
                self._units,
                self._pool[0],
                inputs,
                ends[sequences],
                start,
                batch.start,
                batch.unfinished,
                held,
                recorded,
                records,
                flags,
                counted,
            )
            return counted

        shares = np.array_split(np.arange(len(lengths)), min(len(lengths), cores()))
        counted = np.sum(in_parallel(share, shares), axis=0)
        saturations = {
            name: Saturations(int(count.sum())) for name, count in self.datapath.clipped(batch).items()
        }
        for unit, count in zip(net.units, counted.tolist(), strict=True):
            owner = self.datapath.owners[unit.name]
            saturations[owner] = saturations.get(owner, Saturations()) + Saturations(*count)
        values = {s.name: records[spots[i] : spots[i + 1]].reshape(-1, s.size) for i, s in enumerate(wanted)}
        flags = flags[kept_rows(lengths, 1, net.period)]
        return Codes(values, flags & kernel.IS_OVERFLOW > 0, flags & kernel.IS_IMPOSSIBLE > 0, saturations)

    def _store(self, *arrays: ArrayLike) -> int:
        at = self._filled
        for array in arrays:
            self._pool.append(np.asarray(array, np.int64).reshape(-1))
            self._filled += len(self._pool[-1])
        return at

    def _wire(self, wire: Wire) -> int:
        fraction = self.datapath.operand(wire).fraction
        places = np.array([self._places[name] for name in wire.sources], np.int64)
        shifts = np.array(
            [fraction - self.datapath.formats[name].fraction for name in wire.sources], np.int64
        )
        return self._store(places[wire.which] + wire.element, shifts[wire.which])

    def _describe(self, unit: Unit) -> dict[str, int]:
        """A unit's record, apart from its operation."""
        datapath, signal = self.datapath, unit.signals[0]
        form, how = datapath.formats[unit.name], datapath.recipes[unit.name]
        record = {
            "period": signal.period,
            "size": signal.size,
            "place": self._places[unit.name],
            "index_place": self._places[unit.signals[-1].name],
            "shift": min(how.fraction - form.fraction, 63),
            "rounding": ROUNDINGS.index(form.rounding),
            "low": form.low,
            "high": form.high,
            "infinite": form.infinite,
            "floor_is_routine": signal.kind is Kind.LOG,
            "limited": datapath.limited(unit),
            "evidence": unit.name in datapath.evidence,
        }
        for operand, wire in zip("ab", unit.wires.values(), strict=False):
            record |= {f"{operand}_at": self._wire(wire), f"{operand}_size": len(wire)}
        constants = [datapath.constants[name] for name in unit.parameters]
        if isinstance(unit, Input):
            record["a_at"] = sum(
                len(other.low) for other in datapath.net.inputs[: datapath.net.inputs.index(unit)]
            )
        if isinstance(unit, Grouped):
            record["starts_at"] = self._store(unit.starts)
        if constants:
            record["bias_at" if isinstance(unit, Delay) else "weights_at"] = self._store(constants[0])
        if isinstance(unit, Sum):
            bias, shift = datapath.bias(unit)
            record["bias_at"] = self._store(np.where(bias == IMPOSSIBLE, bias, bias << shift))
        if curve := how.curve:
            record |= {"start": curve.start, "stop": curve.stop, "segment": curve.shift}
            record |= {"base_at": self._store(curve.base), "slope_at": self._store(curve.slope)}
            record |= {name: getattr(how, name) for name in ("mantissa", "factor", "drop", "top", "lift")}
            record |= {
                "x_low": how.low,
                "x_high": how.high,
                "x_fraction": datapath.operand(unit.wires["x"]).fraction,
            }
        return record


def _operation(unit: Unit) -> str:
    match unit := lowered(unit):
        case Lookup():
            return "select" if isinstance(unit.table, Wire) else "table"
        case Activation():
            return "curve" if unit.function in ("sigmoid", "tanh") else unit.function
        case Sum():
            return "sum"
        case Delay():
            return "delay"
        case Input() | Product() | Max() | LogSum() | Ratio():
            return type(unit).__name__.lower()
    assert_never(unit)
