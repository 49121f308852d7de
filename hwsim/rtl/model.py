"""The RTL back end: drives the exported component through its ports, and reads any signal inside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from amaranth.hdl import Const

from hwsim import batchsim, progress
from hwsim.batchsim.stream import RememberedSimulator
from hwsim.cache import fingerprint, remembered
from hwsim.executor import building
from hwsim.fixed import Codes, Datapath
from hwsim.fixed.formats import IMPOSSIBLE
from hwsim.netlist import Batch
from hwsim.netlist.batch import frame_numbers, kept_rows, rows_per_sequence
from hwsim.netlist.wire import Ints
from hwsim.rtl.architecture import PARALLEL, Architecture
from hwsim.rtl.stream import Echo, Probe, StreamLayout
from hwsim.rtl.top import Top

# Of all cores. Beyond that, it is better not to drain the pipeline after each sequence.
_LANES_TO_FILL = 2048


@dataclass(frozen=True)
class RtlRun:
    """`outputs` and `last` are what left the output port; `inside` has the probed signals and the flags."""

    outputs: Mapping[str, Ints]
    last: Ints
    inside: Codes


@dataclass(frozen=True)
class _Watch:
    """What is known of a `Probe` without its wires, and whether any of its numbers can be −∞."""

    signal: str | None
    period: int
    elements: Ints
    cycles: Ints
    echoes: Sequence[Echo]
    neg_inf: bool


class RtlModel:
    """A datapath as RTL, compiled once with probes on `signals`. It is built only if the cache does not have it."""

    def __init__(
        self,
        datapath: Datapath,
        architecture: Architecture = PARALLEL,
        signals: Sequence[str] = (),
        engine: str = "batchsim",
    ) -> None:
        self.datapath, self.signals, self.layout = datapath, tuple(signals), StreamLayout.of(datapath)
        top, key = (
            cache(building()(lambda: Top(datapath, architecture))),
            fingerprint((datapath, architecture)),
        )
        with progress.task("Compiling the RTL"):
            self.timing, self._watches = remembered(
                "rtl", key, lambda: (top().timing, [*map(_watch, top().probes)])
            )
            self._probes = {
                f"{watch.signal or watch.echoes[0].delay} ({i})": i
                for i, watch in enumerate(self._watches)
                if watch.signal in signals or any(echo.delay in signals for echo in watch.echoes)
            }
            self._port_taps = [f"m_axis_tdata field {i}" for i in range(len(self.layout.outputs) + 1)]
            self._port_taps += ["m_axis_tlast"] if signals else []
            self._simulator = (
                RememberedSimulator(fingerprint((key, self.signals)), lambda: self._wired(top()))
                if engine == "batchsim"
                else batchsim.AmaranthSimulator(*self._wired(top()))
            )

    def _wired(self, top: Top) -> tuple[Top, batchsim.Feed, dict[str, batchsim.Tap]]:
        fields = [bits for field in top.layout.inputs for bits in field.slices(top.s_axis_tdata)]
        feed = batchsim.Feed(
            top.s_axis_tvalid, top.s_axis_tready, [*fields, top.s_axis_tlast], [(top.m_axis_tready, 1)]
        )
        taps = {}
        for name, number in self._probes.items():
            probe = top.probes[number]
            taps[name] = batchsim.Tap(probe.strobe, [x.value for x in probe.numbers])
            if self._watches[number].neg_inf:
                flags = [Const(0) if x.neg_inf is None else x.neg_inf for x in probe.numbers]
                taps[f"{name} is -inf"] = batchsim.Tap(probe.strobe, flags, np.uint8)
        ports = [batchsim.Tap(top.row_valid, field.slices(top.m_axis_tdata)) for field in top.layout.outputs]
        ports += [batchsim.Tap(top.row_valid, top.layout.flags.slices(top.m_axis_tdata), np.uint8)]
        ports += [batchsim.Tap(top.row_valid, [top.m_axis_tlast])]
        return top, feed, taps | dict(zip(self._port_taps, ports, strict=False))

    def run(self, batch: Batch, threads: int | None = None) -> RtlRun:
        """Each sequence from reset, in a lane of its own; of very many, a few follow each other in one."""
        datapath, layout, lengths = self.datapath, self.layout, batch.lengths
        codes = datapath.encode(batch)
        bits = max((field.format.bits + 1 for field in layout.inputs), default=1)
        dtype = np.min_scalar_type(-(1 << min(bits, 64) - 1))
        rows = np.zeros((lengths.sum(), sum(field.count for field in layout.inputs) + 1), dtype)
        column = 0
        for field in layout.inputs:
            rows[:, column : column + field.count] = field.format.to_port(codes[field.name])
            column += field.count
        rows[np.cumsum(lengths) - 1, -1] = not batch.unfinished
        expect = dict.fromkeys(self._port_taps, rows_per_sequence(lengths, datapath.net.period))
        probes = {name: self._watches[number] for name, number in self._probes.items()}
        for name, probe in probes.items():
            records = rows_per_sequence(lengths, probe.period) * len(probe.elements)
            expect |= dict.fromkeys([name, f"{name} is -inf"][: 1 + probe.neg_inf], records)
        firsts = np.arange(0, len(lengths), np.clip(len(lengths) // _LANES_TO_FILL, 1, 16))
        counts = np.add.reduceat(lengths, firsts)
        expect = {name: np.add.reduceat(records, firsts) for name, records in expect.items()}
        limit = int(counts.max()) * max(self.timing.interval.values()) + self.timing.latency + 8
        state = None if batch.carry is None else batch.kept(self, lambda: self._simulator.start(1))
        found = self._simulator.run(rows, counts, expect, max_cycles=limit, threads=threads, state=state)

        ports = [found[name] for name in self._port_taps]
        outputs = {
            field.name: field.format.from_port(x) for field, x in zip(layout.outputs, ports, strict=False)
        }
        flags = ports[len(outputs)][:, 0]
        values = {}
        for name in self.signals:
            signal = datapath.net.signals[name]
            values[name] = np.empty((rows_per_sequence(lengths, signal.period).sum(), signal.size), np.int64)
        for name, probe in probes.items():
            if probe.neg_inf:
                np.putmask(found[name], found[f"{name} is -inf"].view(bool), IMPOSSIBLE)
            seen = found[name].reshape(-1, probe.elements.size)
            if probe.signal in values:
                _fill(values, probe.signal, probe.elements.ravel(), seen)
            if probe.echoes:
                self._echo(probe, seen, batch, values)
        last = ports[-1][:, 0] if self.signals else np.zeros(0, np.int64)
        return RtlRun(outputs, last, Codes(values, flags & 1 > 0, flags & 2 > 0))

    def _echo(self, probe: _Watch, seen: Ints, batch: Batch, values: dict[str, Ints]) -> None:
        """Fill in the Delays that follow from what a probe saw. How the RTL reads them shows in their readers."""
        longest = max(int(echo.lags.max()) for echo in probe.echoes)
        before = batch.kept((self, id(probe)), lambda: np.zeros((longest, seen.shape[1]), np.int64))
        line = np.concatenate([before, seen])
        before[:] = line[-longest:]
        ages = frame_numbers(rows_per_sequence(batch.lengths, probe.period)) + batch.start // probe.period
        young = np.flatnonzero(ages < longest)
        for echo in (echo for echo in probe.echoes if echo.delay in values):
            places = (longest - echo.lags) * line.shape[1] + echo.places
            codes = line.take(np.arange(0, seen.size, seen.shape[1])[:, None] + places)
            if echo.shift:
                moved = codes << echo.shift if echo.shift > 0 else codes >> -echo.shift
                codes = np.where(codes == IMPOSSIBLE, codes, moved)
            initial = self.datapath.constants[f"{echo.delay}.initial"][echo.elements]
            codes[young] = np.where(ages[young, None] < echo.lags, initial, codes[young])
            _fill(values, echo.delay, echo.elements, codes)

    def accepted(self, length: int) -> Ints:
        """The cycle in which each step of a sequence enters, from its first, if each comes just as it can start."""
        interval = self.timing.interval
        waits, free = np.zeros(length, np.int64), dict.fromkeys(interval, 0)
        due = {
            period: set(kept_rows(np.array([length]), 1, period).tolist())
            for period in interval
            if period > 1
        }
        waited = 0
        for step in sorted(set().union(*due.values())):
            periods, now = [period for period in due if step in due[period]], step * interval[1] + waited
            waits[step] = max(0, *(free[period] - now for period in periods))
            free |= {period: now + waits[step] + interval[period] for period in periods}
            waited += waits[step]
        return np.arange(length) * interval[1] + np.cumsum(waits)

    def cycles(self, name: str, length: int) -> Ints:
        """The clock cycle in which each element [rows, size] of a signal is valid, counted likewise."""
        steps = kept_rows(np.array([length]), 1, self.datapath.net.signals[name].period)
        return self.accepted(length)[steps, None] + self._after(name)

    def cycle(self, name: str | None, step: int, element: int | None = None) -> int:
        """When a step's signal is complete, or one element of it is valid; for no signal, when its beat leaves."""
        after = np.array(self.timing.latency) if name is None else self._after(name)
        return int(self.accepted(step + 1)[-1] + (after.max() if element is None else after[element]))

    def _after(self, name: str) -> Ints:
        after = np.zeros(self.datapath.net.signals[name].size, np.int64)
        for probe in self._watches:
            if probe.signal == name:
                after[probe.elements] = probe.cycles[:, None]
        return after


def _fill(values: dict[str, Ints], name: str, elements: Ints, codes: Ints) -> None:
    """Set some columns of a signal. Consecutive ones are copied as a block, and a whole signal not at all."""
    if (np.diff(elements) != 1).any():
        values[name][:, elements] = codes
    elif len(elements) < values[name].shape[1]:
        values[name][:, elements[0] : elements[-1] + 1] = codes
    else:
        values[name] = codes


def _watch(probe: Probe) -> _Watch:
    neg_inf = any(x.neg_inf is not None for x in probe.numbers)
    return _Watch(probe.signal, probe.period, probe.elements, probe.cycles, probe.echoes, neg_inf)
