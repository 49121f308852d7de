"""The `spice` back end: a netlist as transistors, each sequence one closed-loop transient in ngspice."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hwsim import progress
from hwsim.cache import cached
from hwsim.errors import InputError
from hwsim.executor import cores, in_parallel
from hwsim.netlist import Batch, Trace
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats
from hwsim.spice import ngspice
from hwsim.spice.cells.parts import COMMON, FLOOR, ONE, TOP
from hwsim.spice.model import AnalogModel
from hwsim.spice.ngspice import deck
from hwsim.spice.ngspice.hierarchy import Hierarchy
from hwsim.spice.readout import read_signals
from hwsim.spice.waveforms import Waveforms, chosen

if TYPE_CHECKING:
    from PySpice.Spice.Netlist import Circuit

CPU_SECONDS_PER_TRANSISTOR_STEP = 5e-4
WORTH_A_NOTE_SECONDS = 10


class Transistors(AnalogModel):
    """Runs the circuit in ngspice. Finished runs are cached by their content."""

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.flat, deck.pins(self.schematic), self._outputs, self.options)

    @property
    def _outputs(self) -> list[str]:
        return list(dict.fromkeys(name for wire in self.net.outputs.values() for name in wire.sources))

    def circuit(self, batch: Batch, definitions: str | None = None) -> Circuit:
        """The chip on its bench, with the sequences end to end. It holds the chip, unless `definitions` includes it."""
        definitions = definitions or f"{self.schematic.process.models}\n{self.hierarchy.text}"
        return deck.bench(self.net.name, self.hierarchy, batch, self.timing, self._outputs, definitions)

    def deck(self, batch: Batch) -> str:
        """The text of one file that `ngspice -b` runs as it stands."""
        return deck.deck_text(self.circuit(batch))

    def files(self, batch: Batch) -> dict[str, str]:
        """The same as the bench `top.cir`, which includes `chip.spice` and any cards from a kit's subcircuits."""
        process, included = self.schematic.process, {"chip.spice": self.hierarchy.text}
        if process.nmos.subcircuit:
            included = {
                "models.spice": f"* The kit's cards, outside its subcircuits.\n{process.models}\n"
            } | included
        lines = [process.models] * (not process.nmos.subcircuit) + [f".include {name}" for name in included]
        return {"top.cir": deck.deck_text(self.circuit(batch, "\n".join(lines)))} | included

    def likely_seconds(self, steps: int) -> float:
        """The CPU time of one sequence, roughly. Power-up costs about as much as eight steps."""
        count = self.facts["transistors"] + self.facts["capacitors"] / 10
        effort = math.sqrt(max(1.0, count / 2000) * max(1.0, self.timing.points / 32))
        return CPU_SECONDS_PER_TRANSISTOR_STEP * count * effort * (steps + 8)

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals at the end of every frame. An index that nothing reads is not formed."""
        table = self._run_all(batch, ())
        watts = float(table[:, -1].mean()) / self.timing.step_seconds
        facts = self.facts | {"power_watts": watts}
        return self._traced(batch, self._read(table, batch, signals), facts)

    def response(self, batch: Batch, signal: str, shares: Sequence[float]) -> Floats:
        """A signal on its way, at these shares of each step: an array [shares, rows, size]."""
        table = self._run_all(batch, shares)
        parts = np.hsplit(table[:, :-1], len(shares))
        return np.array([self._read(part, batch, [signal])[signal] for part in parts])

    def waveforms(self, batch: Batch, nodes: Sequence[str] = ()) -> Waveforms:
        """The voltages of these nodes, named as in `chip.spice` or by shell patterns; by default, the top level's."""
        vectors = chosen(self.hierarchy, [nodes] if isinstance(nodes, str) else nodes)

        def run(sequence: Batch) -> Waveforms:
            text, frames = self.deck(sequence), int(sequence.lengths.sum())
            times, found = self._simulate(text, frames, advance, vectors)
            cached("spice", self._key(text, ()), lambda: self._table(times, found, frames, ()).tobytes())
            starts = [self.timing.power_up_seconds, *self.timing.ends(frames - 1)]
            volts = {name: found[name].copy() for name in vectors}
            return Waveforms(times.copy(), np.searchsorted(starts, times * (1 - 1e-9)) - 1, volts)

        with progress.task("Simulating transistors", int(batch.lengths.sum())) as advance:
            return Waveforms.end_to_end(in_parallel(run, self._runs(batch), self.options.workers))

    def stated(self, *, mismatch: bool, noise: bool) -> dict[str, Any]:
        facts = super().stated(mismatch=mismatch, noise=noise)
        if self.options.cells and (own := self.hierarchy.own):
            counts = Counter(self.hierarchy.cells[i].subcircuit for i in self.hierarchy.replaced)
            facts |= self.hierarchy.drawn.facts | {
                "own_cells": [f"{n} × {name}" for name, n in counts.items()]
            }
            facts["ideal"] += [f"{element} (not counted, no mismatch)" for element in own.uncounted]
        return facts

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

        pins = self.flat.pins(self.options.seed)
        return read_signals(self.net, self.schematic, batch, signals, volts, shares, (pins[FLOOR], pins[TOP]))

    def _run_all(self, batch: Batch, shares: Sequence[float]) -> Floats:
        if self.options.noise:
            raise InputError("a transient in ngspice has no noise; the back end behavioral has")
        runs = self._runs(batch)
        steps, workers = [int(run.lengths.sum()) for run in runs], min(len(runs), cores(self.options.workers))
        seconds = max(sum(map(self.likely_seconds, steps)) / workers, self.likely_seconds(max(steps)))
        likely = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
        size = f"{self.facts['transistors']:,} transistors over {sum(steps):,} frames"
        notes = [f"ngspice: {size}; about {likely}"] * (seconds > WORTH_A_NOTE_SECONDS)

        def run(sequence: Batch) -> Floats:
            text, frames, made = self.deck(sequence), int(sequence.lengths.sum()), False

            def make() -> bytes:
                nonlocal made
                made = True
                with suppress(IndexError):  # the first run that is not cached takes the note
                    progress.note(notes.pop())
                return self._table(*self._simulate(text, frames, advance), frames, shares).tobytes()

            table = cached("spice", self._key(text, shares), make)
            advance(0 if made else frames)
            return np.frombuffer(table).reshape(frames, -1)

        with progress.task("Simulating transistors", sum(steps)) as advance:
            return np.vstack(in_parallel(run, runs, self.options.workers))

    def _runs(self, batch: Batch) -> list[Batch]:
        """The data of each transient."""
        return [batch] if self.options.back_to_back else list(batch.pieces(1))

    def _key(self, text: str, shares: Sequence[float]) -> list[str | bytes]:
        return [
            ngspice.build_digest(ngspice.find_ngspice()),
            self.schematic.process.digest,
            text,
            *map(str, shares),
        ]

    def _simulate(
        self, text: str, steps: int, advance: Callable[[float], None], more: Mapping[str, str] = {}
    ) -> tuple[Floats, dict[str, Floats]]:
        """The bench's vectors, by the schematic's names, and `more` by their keys."""
        names = {name: self.hierarchy.vector(name) for name in deck.vectors(self.schematic)}
        extra = [vector for vector in more.values() if vector not in names.values()]
        text = text.removesuffix(".end\n") + "".join(f".save {vector}\n" for vector in extra) + ".end\n"
        end, limit = self.timing.ends(steps)[-1], 30 + 20 * self.likely_seconds(steps)
        times, saved = ngspice.simulate(
            text, [*names.values(), *extra], end, limit, lambda share: advance(share * steps)
        )
        return times, {name: saved[vector] for name, vector in {**names, **more}.items()}

    def _table(self, times: Floats, found: dict[str, Floats], steps: int, shares: Sequence[float]) -> Floats:
        """A row per step: all readings at each share of it (or at its end), then the joules delivered."""
        ends = self.timing.ends(steps)
        amps = {node: -found[f"i(v{node})"] for node in deck.sources(self.schematic)}
        amps[COMMON] -= sum(
            found[f"@mp{node}[id]"] for node in deck.probes(self.schematic)
        )  # the bench's own
        # A source that takes energy in gives none back.
        watts = sum(np.maximum(found[f"v({node})"] * given, 0) for node, given in amps.items())
        joules = np.interp(
            [self.timing.power_up_seconds, *ends], times, np.cumsum(watts * np.gradient(times))
        )
        instants = [ends - (1 - share) * self.timing.step_seconds for share in shares or (1.0,)]
        readings = [np.interp(at, times, found[name]) for at in instants for name in self._columns]
        return np.column_stack([*readings, np.diff(joules)])
