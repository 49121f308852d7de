"""The `spice` back end: a netlist as transistors, each sequence one closed-loop transient in ngspice."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hwsim import progress
from hwsim.errors import InputError
from hwsim.files import cache_folder, replacing
from hwsim.netlist import Batch, Trace
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats
from hwsim.spice import ngspice
from hwsim.spice.cells.parts import ONE
from hwsim.spice.model import AnalogModel
from hwsim.spice.ngspice import deck
from hwsim.spice.readout import read_signals

if TYPE_CHECKING:
    from PySpice.Spice.Netlist import Circuit

CPU_SECONDS_PER_TRANSISTOR_STEP = 1.8e-4
WORTH_A_NOTE_SECONDS = 10


class Transistors(AnalogModel):
    """Runs the circuit in ngspice. Finished runs are cached by their content."""

    def circuit(self, batch: Batch) -> Circuit:
        """The chip on its bench, with the sequences end to end."""
        outputs = dict.fromkeys(name for wire in self.net.outputs.values() for name in wire.sources)
        return deck.bench(self.net.name, self.flat, batch, self.timing, list(outputs), self.options.seed)

    def deck(self, batch: Batch) -> str:
        """The text of a file that `ngspice -b` runs as it stands."""
        return deck.deck_text(self.circuit(batch))

    def likely_seconds(self, steps: int) -> float:
        """The CPU time of one sequence, roughly. Power-up costs about as much as eight steps."""
        count = self.facts["transistors"] + self.facts["capacitors"] / 10
        effort = math.sqrt(max(1.0, count / 2000) * max(1.0, self.timing.points / 8))
        return CPU_SECONDS_PER_TRANSISTOR_STEP * count * effort * (steps + 8)

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals at the end of every frame. An index that nothing reads is not formed."""
        table = self._run_all(batch, ())
        watts = float(table[:, -1].mean()) / self.timing.step_seconds
        return Trace(self._read(table, batch, signals), facts=self.facts | {"power_watts": watts})

    def response(self, batch: Batch, signal: str, shares: Sequence[float]) -> Floats:
        """A signal on its way, at these shares of each step: an array [shares, rows, size]."""
        table = self._run_all(batch, shares)
        parts = np.hsplit(table[:, :-1], len(shares))
        return np.array([self._read(part, batch, [signal])[signal] for part in parts])

    @cached_property
    def _columns(self) -> dict[str, int]:
        names = [f"v({node})" for node in deck.watched(self.schematic)]
        names += [f"@mp{node}[id]" for node in deck.probes(self.schematic)]
        return {name: i for i, name in enumerate(names)}

    def _read(self, table: Floats, batch: Batch, signals: Sequence[str]) -> dict[str, Array]:
        def volts(nodes: Sequence[str]) -> Floats:
            return table[:, [self._columns[f"v({node})"] for node in nodes]]

        def shares(nodes: Sequence[str]) -> Floats:
            amps = table[:, [self._columns[f"@mp{node}[id]"] for node in (ONE, *nodes)]]
            return amps[:, 1:] / amps[:, :1]

        return read_signals(self.net, self.schematic, batch, signals, volts, shares)

    def _run_all(self, batch: Batch, shares: Sequence[float]) -> Floats:
        if self.options.noise:
            raise InputError("a transient in ngspice has no noise; the back end behavioral has")
        ngspice.find_ngspice()
        steps, workers = (
            batch.lengths.tolist(),
            min(len(batch.lengths), self.options.workers or os.cpu_count() or 1),
        )
        seconds = max(sum(map(self.likely_seconds, steps)) / workers, self.likely_seconds(max(steps)))
        likely = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
        size = f"{self.facts['transistors']:,} transistors over {sum(steps):,} frames"
        notes = [f"ngspice: {size}; about {likely}"] * (seconds > WORTH_A_NOTE_SECONDS)
        stop = threading.Event()
        with (
            progress.task("Simulating transistors", sum(steps)) as advance,
            ThreadPoolExecutor(workers) as pool,
        ):
            try:
                runs = [
                    pool.submit(self._run, sequence, shares, advance, stop, notes)
                    for sequence in batch.pieces(1)
                ]
                for run in as_completed(runs):
                    run.result()
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)
        return np.vstack([run.result() for run in runs])

    def _run(
        self,
        sequence: Batch,
        shares: Sequence[float],
        advance: Callable[[float], None],
        stop: threading.Event,
        notes: list[str],
    ) -> Floats:
        """A row per step: all readings at each share of it (or at its end), then the joules delivered."""
        steps, text = int(sequence.lengths[0]), self.deck(sequence)
        key = ngspice.run_key(text, self.schematic.process.digest, *map(str, shares))
        path = cache_folder("spice") / f"{key}.npy"
        try:
            table = np.load(path)
            advance(steps)
            return table
        except (OSError, ValueError, EOFError):
            pass  # not run before, or damaged since
        with suppress(IndexError):  # the first run that is not cached takes the note
            progress.note(notes.pop())
        ends, limit = self.timing.ends(steps), 30 + 20 * self.likely_seconds(steps)
        times, found = ngspice.simulate(
            text, deck.vectors(self.schematic), ends[-1], limit, lambda share: advance(share * steps), stop
        )
        # A source that takes energy in gives none back.
        watts = sum(
            np.maximum(-found[f"v({n})"] * found[f"i(v{n})"], 0) for n in deck.sources(self.schematic)
        )
        joules = np.interp(
            [self.timing.power_up_seconds, *ends], times, np.cumsum(watts * np.gradient(times))
        )
        instants = [ends - (1 - share) * self.timing.step_seconds for share in shares or (1.0,)]
        readings = [np.interp(at, times, found[name]) for at in instants for name in self._columns]
        table = np.column_stack([*readings, np.diff(joules)])
        with replacing(path) as scratch:
            np.save(scratch, table)
        return table
