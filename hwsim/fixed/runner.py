"""Running some of a datapath's units on the machine: sequences abreast where they fill its lanes, on all cores."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hwsim.errors import InputError
from hwsim.executor import cores, in_parallel
from hwsim.fixed import machine
from hwsim.fixed.datapath import Datapath
from hwsim.fixed.machine import ABREAST, FIELDS, NEVER, Move
from hwsim.fixed.operands import lowest
from hwsim.fixed.program import Program
from hwsim.jit.native import aligned
from hwsim.netlist import Batch, Kind, Unit
from hwsim.netlist.batch import Array, rows_per_sequence
from hwsim.netlist.wire import Ints

LEAST_ABREAST = 4  # lanes in use, on average, below which sequences are quicker one at a time
MOST_ABREAST_ELEMENTS = 2**20
GENERAL_TERMS = 1e8  # general kernels are done with so many long before special ones could be compiled
# Terms in one call of the machine. The least pays for a thread, and the most, a tenth of a second, lets Ctrl-C in.
LEAST_TERMS, MOST_TERMS = 2e7, 1e9


@dataclass(frozen=True)
class Run:
    """Each wanted signal's rows; each unit's overflows and floorings; and each sequence's first step with a flag."""

    values: dict[str, Array]
    saturations: dict[str, tuple[int, int]]
    first_overflow: Ints
    first_impossible: Ints


class _Share(NamedTuple):
    """One call of the machine: sequences [groups, abreast] by number, with −1 for an idle lane."""

    program: Program
    sequences: Ints


class Runner:
    """Gives the `wanted` signals of some units: as codes or, those that are `decoded`, as real numbers.

    It is given the codes of the inputs among the units, and of all other signals that they read. If `tailored`, a long
    run compiles code for this datapath. If it is `one_of_many` like it, quicker code pays for much shorter runs.
    """

    def __init__(
        self,
        datapath: Datapath,
        units: Sequence[Unit],
        wanted: Sequence[str],
        decoded: Collection[str] = (),
        tailored: bool = False,
        one_of_many: bool = False,
    ) -> None:
        self._done, self._weight = 0.0, 20 if one_of_many or tailored else 1
        self.datapath, self.units, self._tailored = datapath, units, tailored
        self._ways = {name: "decode" if name in decoded else "write" for name in wanted}
        self._programs: dict[tuple[int, bool], Program] = {}
        self._stride = math.gcd(*(unit.signals[0].period for unit in units))
        self._elements = sum(unit.signals[0].size for unit in units)
        self._terms = sum(unit.terms / unit.signals[0].period for unit in units)

    def run(self, batch: Batch, given: Mapping[str, Ints]) -> Run:
        signals, lengths = self.datapath.net.signals, batch.lengths
        arrays: dict[tuple[str, bool], Array] = {}
        for name, codes in given.items():
            arrays[name, True] = np.ascontiguousarray(codes, np.int64)
            if codes.shape != (rows_per_sequence(lengths, signals[name].period).sum(), signals[name].size):
                raise InputError(f"the batch's input {name!r} does not fit its lengths; use bind")
        for name, way in self._ways.items():
            shape = rows_per_sequence(lengths, signals[name].period).sum(), signals[name].size
            arrays[name, False] = np.empty(shape, np.float64 if way == "decode" else np.int64)
        flags = np.empty((2, len(lengths) + 1), np.int64)
        self._stride = math.gcd(self._stride, *(signals[name].period for name in given))
        counted = in_parallel(
            lambda share: self._call(share, batch, arrays, flags), self._shares(batch, given)
        )
        saturations = dict.fromkeys((unit.name for unit in self.units), (0, 0))
        for name, above, below in (entry for entries in counted for entry in entries):
            overflows, floored = saturations[name]
            if signals[name].kind is Kind.LOG:
                saturations[name] = overflows + above, floored + below
            elif not self.datapath.limited(self.datapath.net.drivers[name]):
                saturations[name] = overflows + above + below, floored
        last = np.minimum((np.minimum(flags[:, :-1], 2**40) + 1) * self._stride, batch.start + lengths) - 1
        overflow, impossible = np.where(flags[:, :-1] == NEVER, NEVER, last)
        return Run({name: arrays[name, False] for name in self._ways}, saturations, overflow, impossible)

    def _shares(self, batch: Batch, given: Collection[str]) -> list[_Share]:
        """Sequences of like length go abreast. One that is much longer than the next few goes alone."""
        lengths = batch.lengths
        order = np.argsort(-lengths, kind="stable")
        before = np.cumsum(np.append(0, lengths[order]))
        together = before[np.minimum(np.arange(len(order)) + ABREAST, len(order))] - before[:-1]
        fills, at = (together >= LEAST_ABREAST * lengths[order]).tolist(), 0
        firsts: dict[int, list[int]] = {ABREAST: [], 1: []}
        while at < len(order):
            abreast = ABREAST if fills[at] and self._elements <= MOST_ABREAST_ELEMENTS else 1
            firsts[abreast].append(at)
            at += abreast
        terms, shares = before[-1] * self._terms, []
        parts = max(math.ceil(terms / MOST_TERMS), min(cores(), int(terms / LEAST_TERMS)), 1)
        self._done += terms * self._weight
        general = bool(self._done < GENERAL_TERMS) and batch.carry is None
        for abreast, starts in firsts.items():
            if starts:
                if (key := (abreast, general)) not in self._programs:
                    self._programs[key] = Program(
                        self.datapath, self.units, given, self._ways, *key, self._tailored and not general
                    )
                groups = np.append(order, [-1] * ABREAST)[np.add.outer(starts, np.arange(abreast))]
                shares += [
                    _Share(self._programs[key], groups[k::parts]) for k in range(min(parts, len(groups)))
                ]
        return shares

    def _call(
        self, share: _Share, batch: Batch, arrays: Mapping[tuple[str, bool], Array], flags: Ints
    ) -> list[tuple[str, int, int]]:
        """Fills in `arrays` and `flags`, and gives how often each unit was above its format, and below."""
        (program, sequences), stride = share, self._stride
        table, starts = program.table.copy(), {}
        for row, instruction in zip(table, program.instructions, strict=True):
            if isinstance(instruction.kernel, Move) and instruction.signal:
                if (period := instruction.when.period) not in starts:
                    rows = rows_per_sequence(batch.lengths, period)
                    starts[period] = (np.cumsum(rows) - rows - batch.start // period)[sequences]
                row[FIELDS["rows_at"]] = arrays[
                    instruction.signal, instruction.kernel.way == "read"
                ].ctypes.data
                row[FIELDS["starts_at"]] = starts[period].ctypes.data
        registers = batch.kept(self, lambda: aligned(program.bytes))
        for bits, register in machine.LOWEST.items():
            registers[register * 8 * program.abreast :][: 8 * program.abreast].view(f"i{bits // 8}")[:] = (
                lowest(bits)
            )
        blocks, start = program.blocks(table, stride), batch.start // stride
        ends = start + np.append(rows_per_sequence(batch.lengths, stride), 0)[sequences]
        raised = np.empty((len(sequences), 2, program.abreast), np.int64)
        job = blocks.ctypes.data, len(blocks), ends.ctypes.data, raised.ctypes.data, len(sequences)
        numbers = np.array([*job, start, batch.unfinished], np.int64)
        program.driver.run(registers.ctypes.data, numbers.ctypes.data)
        flags[:, sequences] = raised.swapaxes(0, 1)
        counts = zip(program.instructions, table[:, [FIELDS["above"], FIELDS["below"]]].tolist(), strict=True)
        return [
            (instruction.signal, above, below) for instruction, (above, below) in counts if above or below
        ]
