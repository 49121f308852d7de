"""The `spice` back end: a netlist as transistors, each sequence one closed-loop transient in ngspice."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hwsim import progress
from hwsim.errors import InputError
from hwsim.files import cache_folder, replacing
from hwsim.fixed.stimulus import stimulus
from hwsim.netlist import Batch, Input, Netlist, Trace
from hwsim.netlist.wire import Floats
from hwsim.reference import spec
from hwsim.spice import deck, ngspice
from hwsim.spice.chip import lay_out
from hwsim.spice.mapping import map_netlist
from hwsim.spice.parts import ONE
from hwsim.spice.process import ROOM_CELSIUS, load_process
from hwsim.spice.readout import left_ideal, read_signals

if TYPE_CHECKING:
    from PySpice.Spice.Netlist import Circuit

VOLTAGE_STEP_SECONDS = 0.01
CURRENT_STEP_SECONDS = 0.1  # a probability of 0.001 is 2 pA, and needs this long to move its diode
CPU_SECONDS_PER_TRANSISTOR_STEP = 1.5e-4
WORTH_A_NOTE_SECONDS = 10


class Transistors:
    """A netlist mapped to MOS transistors and capacitors.

    `pdk`, `corner`, `temperature` (°C) and `supply` (V) choose the process and its conditions. `seed` draws
    one chip's mismatch, and `size` multiplies every device. `faults` names units in which one transistor is
    wrongly sized. `frame_seconds` is the time per step, and `points` ngspice's least time points in one.
    `workers` limits the sequences that run at once.
    """

    def __init__(
        self,
        net: Netlist,
        *,
        pdk: str | os.PathLike[str] | None = None,
        corner: str | None = None,
        temperature: float = ROOM_CELSIUS,
        supply: float | None = None,
        faults: Sequence[str] = (),
        seed: int | None = None,
        size: int = 1,
        frame_seconds: float | None = None,
        points: int = 8,
        workers: int | None = None,
    ) -> None:
        for name, value, least in (
            ("size", size, 1),
            ("points", points, 4),
            ("workers", workers or 1, 1),
            ("seed", seed or 0, 0),
        ):
            if not isinstance(value, int | np.integer) or value < least:
                raise InputError(f"{name} is {value!r}; it must be a whole number, at least {least}")
        if frame_seconds is not None and not 1e-6 <= frame_seconds <= 100:
            raise InputError(f"frame_seconds is {frame_seconds}; it must be from 1e-6 to 100")
        self.net, self.seed, self.workers = net, seed, workers or os.cpu_count() or 1
        self.schematic = map_netlist(net, load_process(pdk, corner, temperature, supply))
        self.layout = lay_out(self.schematic, int(size), [self._weak_spot(name) for name in faults])
        usual = CURRENT_STEP_SECONDS if self.schematic.has_currents else VOLTAGE_STEP_SECONDS
        self.timing = deck.Timing(frame_seconds or usual, points)

    def _weak_spot(self, name: str) -> str:
        """The node of a unit's busiest element, where a fault is sure to matter."""
        unit = self.net.drivers.get(name)
        if unit is None or name not in self.schematic.nodes or isinstance(unit, Input):
            raise InputError(f"cannot plant a fault in {name!r}: no such unit has an amplifier")
        values = spec.evaluate(self.net, stimulus(self.net, [32] * 4))[name]
        return self.schematic.nodes[name][np.maximum(values, -100).mean(axis=0).argmax()]

    def circuit(self, batch: Batch) -> Circuit:
        """The chip on its bench, with the sequences end to end."""
        outputs = dict.fromkeys(name for wire in self.net.outputs.values() for name in wire.sources)
        return deck.bench(self.net.name, self.layout, batch, self.timing, list(outputs), self.seed)

    def deck(self, batch: Batch) -> str:
        """The text of a file that `ngspice -b` runs as it stands."""
        return deck.deck_text(self.circuit(batch))

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What is known without a run."""
        ideal = left_ideal(self.net, self.schematic)
        return self.layout.facts | {
            "frames_per_second": 1 / (self.timing.step_seconds * self.net.period),
            "process": str(self.schematic.process),
            "ideal": [
                *ideal,
                "devices (no noise)" if self.seed is not None else "devices (no noise or mismatch)",
            ],
        }

    def likely_seconds(self, steps: int) -> float:
        """The CPU time of one sequence, roughly."""
        count = self.facts["transistors"] + self.facts["capacitors"] / 10
        effort = math.sqrt(max(1.0, count / 2000) * max(1.0, self.timing.points / 8))
        return CPU_SECONDS_PER_TRANSISTOR_STEP * count * effort * (steps + 4)

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals at the end of every frame. An index that steers nothing is not formed."""
        ngspice.find_ngspice()
        table = np.vstack(self._run_all(list(batch.pieces(1))))
        columns = {name: i for i, name in enumerate(self._measured)}

        def volts(nodes: Sequence[str]) -> Floats:
            return table[:, [columns[f"v({node})"] for node in nodes]]

        def shares(nodes: Sequence[str]) -> Floats:
            amps = table[:, [columns[f"@mp{node}[id]"] for node in (ONE, *nodes)]]
            return amps[:, 1:] / amps[:, :1]

        watts = float(table[:, -1].mean()) / self.timing.step_seconds
        values = read_signals(self.net, self.schematic, batch, signals, volts, shares)
        return Trace(values, facts=self.facts | {"power_watts": watts})

    @cached_property
    def _measured(self) -> list[str]:
        voltages = [f"v({node})" for node in deck.watched(self.schematic)]
        return voltages + [f"@mp{node}[id]" for node in deck.probes(self.schematic)]

    def _run_all(self, sequences: Sequence[Batch]) -> list[Floats]:
        steps = [int(sequence.lengths[0]) for sequence in sequences]
        workers = min(len(sequences), self.workers)
        seconds = max(sum(map(self.likely_seconds, steps)) / workers, self.likely_seconds(max(steps)))
        if seconds > WORTH_A_NOTE_SECONDS:
            likely = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
            progress.note(
                f"ngspice: {self.facts['transistors']:,} transistors over {sum(steps):,} frames; "
                f"about {likely}, less any sequences that were run before"
            )
        stop = threading.Event()
        with (
            progress.task("Simulating transistors", sum(steps)) as advance,
            ThreadPoolExecutor(workers) as pool,
        ):
            runs = [pool.submit(self._run, sequence, advance, stop) for sequence in sequences]
            try:
                for run in as_completed(runs):
                    run.result()
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)
        return [run.result() for run in runs]

    def _run(self, sequence: Batch, advance: Callable[[float], None], stop: threading.Event) -> Floats:
        """A row per step: what is measured, then the joules that all sources delivered."""
        steps, text = int(sequence.lengths[0]), self.deck(sequence)
        path = cache_folder("spice") / f"{ngspice.run_key(text, self.schematic.process.digest)}.npy"
        try:
            table = np.load(path)
            advance(steps)
            return table
        except (OSError, ValueError, EOFError):
            pass  # not run before, or damaged since
        ends, limit = self.timing.ends(steps), 30 + 20 * self.likely_seconds(steps)
        times, found = ngspice.simulate(
            text, deck.vectors(self.schematic), ends[-1], limit, lambda share: advance(share * steps), stop
        )
        watts = sum(
            np.maximum(-found[f"v({n})"] * found[f"i(v{n})"], 0) for n in deck.sources(self.schematic)
        )
        joules = np.interp(
            [self.timing.power_up_seconds, *ends], times, np.cumsum(watts * np.gradient(times))
        )
        table = np.column_stack(
            [*(np.interp(ends, times, found[n]) for n in self._measured), np.diff(joules)]
        )
        with replacing(path) as scratch:
            np.save(scratch, table)
        return table
