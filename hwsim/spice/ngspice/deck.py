"""The test bench: a chip, its ideal sources, and one transient over whole sequences, as a PySpice circuit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hwsim.netlist import Batch
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats, Ints
from hwsim.spice.cells.integrator import REST, Integrator
from hwsim.spice.cells.parts import (
    COMMON,
    FLOOR,
    GROUND,
    ONE,
    RAIL_VOLTS,
    SOURCE,
    SUPPLY,
    TOP,
    TRANSLINEAR,
    UNIT_AMPS,
    Device,
    Mos,
)
from hwsim.spice.mapping import STEP_SECONDS
from hwsim.spice.mapping.drives import EDGE, RESTING, WHOLE
from hwsim.spice.mapping.flat import CURRENT
from hwsim.spice.mapping.schematic import Schematic
from hwsim.spice.ngspice.blocks import element
from hwsim.spice.ngspice.hierarchy import Hierarchy, quoted
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import Process
from hwsim.spice.ranges import Scale

if TYPE_CHECKING:
    from PySpice.Spice.Netlist import Circuit

# The defaults of gmin and abstol are as large as the signals. Only settled values are read, so trtol lets Gear's
# method stride over the fast part of a step; at much more, Newton's method fails on slewing amplifiers, which
# costs more. Conductances are tiny beside the unit entries of sources, and strict pivoting would double the
# fill-in. OpenMP threads only spin at this size.
OPTIONS = "gmin=1e-18 abstol=1e-12 reltol=1e-3 method=gear trtol=40"
OPTIONS += " pivrel=1e-6 pivtol=1e-20 num_threads=1 noinit"
POINTS, FINE_POINTS = 32, 96


@dataclass(frozen=True)
class StepTiming:
    """After power-up, each step begins with two edges: delays take their samples, then the chip goes to rest.

    Signals are read just before the first edge. ngspice takes at least `points` time points a step.
    """

    step_seconds: float
    points: int

    @classmethod
    def of(cls, step_seconds: float, options: AnalogOptions) -> StepTiming:
        """Gear's method overshoots where a slew ends, and rings for a few time points.

        On a low bias, a large adder slews until late in its time of rest, and would be zeroed on that ringing.
        More points then cost nothing, as Newton's method fails less often.
        """
        hurried = step_seconds * options.bias < STEP_SECONDS * (1 - 1e-9)
        return cls(step_seconds, options.points or (FINE_POINTS if hurried else POINTS))

    @property
    def power_up_seconds(self) -> float:
        return 2 * self.step_seconds

    @property
    def edge_seconds(self) -> float:
        return self.step_seconds * EDGE

    def ends(self, steps: int) -> Floats:
        return self.power_up_seconds + self.step_seconds * np.arange(1, steps + 1)


def probes(schematic: Schematic) -> list[str]:
    """The gate voltages whose currents are measured, each by a transistor of the bench.

    The first is that of probability 1, and the others are read against it.
    """
    gates = [
        node for name, nodes in schematic.nodes.items() if name not in schematic.scales for node in nodes
    ]
    return [ONE, *gates] if gates else []


def watched(schematic: Schematic) -> list[str]:
    """The nodes whose voltages are measured."""
    signals = [*schematic.scales, *schematic.flags]
    return list(dict.fromkeys(node for name in signals for node in schematic.nodes_of(name)))


def sources(schematic: Schematic) -> list[str]:
    """The nodes that ideal voltage sources drive. Ideal currents all come from the supply."""
    fed = [node for node, feed in schematic.feeds.items() if feed.scale]
    return [SUPPLY, *RAIL_VOLTS, *(node for line in schematic.driven for node in line), *fed]


def vectors(schematic: Schematic) -> list[str]:
    """What the transient saves."""
    driven = sources(schematic)
    voltages = [f"v({node})" for node in dict.fromkeys([*watched(schematic), *driven])]
    return [*voltages, *(f"i(v{node})" for node in driven), *(f"@mp{node}[id]" for node in probes(schematic))]


def add_device(circuit: Circuit, name: Any, device: Device, process: Process) -> None:
    """A device of the bench. A transistor is the kit's bare model, so that its current can be read."""
    if isinstance(device, Mos):
        model = process.mos(device.size.polarity).model
        text = process.geometry(*device.size) + f" m={device.multiple}" * (device.multiple != 1)
        circuit.M(
            name, *device[:3], GROUND if device.size.polarity == "n" else SUPPLY, model=model, raw_spice=text
        )
    else:
        line = element(str(name), device, process)
        getattr(circuit, line.name[0])(name, *line.nodes, line.filled)


def _waveform(values: Array, timing: StepTiming, span: tuple[float, float] = WHOLE, idle: float = 0.0) -> str:
    """A value for this span of each step, and `idle` between. Power-up is as the first step's time of rest."""
    times = np.add.outer(timing.ends(len(values)), (np.array(span) - 1) * timing.step_seconds)
    levels = np.column_stack([values, np.full(len(values), idle)])
    times, levels = (times[:, 0], levels[:, 0]) if span == WHOLE else (times.ravel(), levels.ravel())
    before = np.append(levels[0] if span[0] <= EDGE else idle, levels[:-1])
    points = [f"0 {before[0]:.9g}"] + [
        f"{times[i]:.9g} {before[i]:.9g} {times[i] + timing.edge_seconds:.9g} {levels[i]:.9g}"
        for i in np.flatnonzero(levels != before)
    ]
    return "PWL(" + "\n+ ".join(" ".join(points[i : i + 4]) for i in range(0, len(points), 4)) + ")"


def _rest_sources(schematic: Schematic, lengths: Ints, timing: StepTiming) -> dict[str, str]:
    """The waveforms of the line that empties the capacitors before each sequence, if anything needs it."""
    if not any(isinstance(cell, Integrator) for cell in schematic.cells):
        return {}
    edge, start = timing.edge_seconds, timing.power_up_seconds
    corners = [(0.0, True), (start, True), (start + edge, False)]
    for end in timing.ends(int(lengths.sum()))[np.cumsum(lengths)[:-1] - 1]:
        corners += [(end, False), (end + edge, True), (end + 4 * edge, True), (end + 5 * edge, False)]

    def waveform(level: bool) -> str:
        points = (f"{time:.9g} {schematic.process.supply_volts * (on == level):g}" for time, on in corners)
        return "PWL(" + "\n+ ".join(points) + ")"

    return {REST.on: waveform(True), REST.off: waveform(False)}


def new_circuit(title: str) -> Circuit:
    # The package gives Circuit its methods. Importing it first makes a second thread wait for them.
    import PySpice.Spice  # noqa: F401
    from PySpice.Spice.Netlist import Circuit

    return Circuit(title)


def pins(schematic: Schematic) -> list[str]:
    """The nodes that the bench drives."""
    resting = any(isinstance(cell, Integrator) for cell in schematic.cells)
    return list(dict.fromkeys([*sources(schematic), *REST * resting, *schematic.feeds]))


def bench(
    title: str, chip: Hierarchy, batch: Batch, timing: StepTiming, outputs: Sequence[str], definitions: str
) -> Circuit:
    """The sequences run end to end. `outputs` are the signals that a plain batch run prints.

    `definitions` holds or includes the models and the chip's subcircuits.
    """
    flat, at = chip.flat, chip.paths
    schematic, process = flat.schematic, flat.schematic.process
    circuit = new_circuit(f"hwsim: {quoted(title)} in {quoted(process.name)}, {process.corner}")
    circuit.raw_spice = "\n".join([*_legend(chip, timing), definitions, chip.instance, ""])
    given, supply = flat.pins(chip.options.seed), process.supply_volts
    for node in (SUPPLY, *RAIL_VOLTS):
        circuit.V(at[node], at[node], GROUND, f"{given[node]:.9g}")
    starts = flat.powered_up(chip.options.seed) | given
    for line, drive in schematic.lines.items():
        on = drive.states(batch)
        for node, high, idle in zip(line, (on, ~on), (0, supply), strict=True):
            if node not in schematic.sequencer:
                circuit.V(at[node], at[node], GROUND, _waveform(high * supply, timing, drive.span, idle))
            starts[node] = high[0] * supply if drive.span[0] <= EDGE else idle
    for node, waveform in _rest_sources(schematic, batch.lengths, timing).items():
        circuit.V(at[node], at[node], GROUND, waveform)
    for node, feed in schematic.feeds.items():
        values = feed.values(batch)
        if feed.scale:
            converter = Scale(0, 1).between(given[FLOOR], given[TOP])
            volts = converter.zero + converter.slope * values
            circuit.V(at[node], at[node], GROUND, _waveform(volts, timing))
        else:
            unit = UNIT_AMPS * given[CURRENT] * flat.size * process.bias
            waveform = _waveform(values * unit, timing, (RESTING[1], WHOLE[1]), unit)
            circuit.I(at[node], SUPPLY, at[node], waveform)
    steps = int(batch.lengths.sum())
    for node in probes(schematic):
        add_device(circuit, f"p{chip.names[node]}", Mos(COMMON, at[node], SOURCE, TRANSLINEAR), process)

    printed = [f"v({node})" for name in outputs for flags in schematic.flags.get(name, []) for node in flags]
    for name in outputs:
        form = "v({})" if name in schematic.scales else "@mp{}[id]"
        printed += map(form.format, schematic.nodes.get(name, []))
    longest = timing.step_seconds / timing.points
    circuit.raw_spice += "\n".join(
        [
            f".options temp={process.celsius:g} {OPTIONS}",
            *_wrapped(".ic", [f"v({at[n]})={volts:.4g}" for n, volts in starts.items() if n in at]),
            *_wrapped(".save", [chip.vector(name) for name in vectors(schematic)]),
            *_wrapped(".print tran", [chip.vector(name) for name in printed] or [f"v({SUPPLY})"]),
            f".tran {longest:.9g} {timing.ends(steps)[-1]:.9g} 0 {longest:.9g} uic",
        ]
    )
    return circuit


def _wrapped(command: str, words: Sequence[str]) -> list[str]:
    return [" ".join([command, *words[i : i + 6]]) for i in range(0, len(words), 6)]


def _legend(chip: Hierarchy, timing: StepTiming) -> list[str]:
    schematic, at = chip.flat.schematic, chip.paths
    first = timing.ends(1)[0]
    lines = [f"* Step 0 is read at {first:g} s, and each next one {timing.step_seconds:g} s later."]
    for name, nodes in schematic.nodes.items():
        meaning = f"the current of Mp<node> over that of Mp{ONE}"
        if scale := schematic.scales.get(name):
            meaning = f"(volts - {scale.zero:.6g}) / {scale.slope:.6g}"
        lines.append(
            f"* Signal {quoted(name)}: nodes {at[nodes[0]]} to {at[nodes[-1]]}; its value is {meaning}"
        )
    for name, elements in schematic.flags.items():
        lines.append(
            f"* Index {quoted(name)}: the first node that is high; element 0: {' '.join(at[n] for n in elements[0])}"
        )
    return lines


def deck_text(circuit: Circuit) -> str:
    return "\n".join(line.rstrip() for line in str(circuit).splitlines() if line.strip()) + "\n.end\n"
