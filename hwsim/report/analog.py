"""Pictures of analog cells, and of a design's yield."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from hwsim.netlist import Kind
from hwsim.report.figures import COLOURS, figure, logarithmic

if TYPE_CHECKING:
    from hwsim.spice.montecarlo import Lot
    from hwsim.spice.sweeps import Sweep

_UNITS = {
    "supply": " (V)",
    "temperature": " (°C)",
    "bias": " (× usual currents)",
    "size": " (× unit devices)",
}


def plot_sweep(sweep: Sweep, path: str | os.PathLike[str]) -> None:
    """The transfer curve and its error at each value; below them, the figures against the swept condition."""
    several, first = len(sweep.points) > 1, sweep.points[0]
    with figure(path, 9, 5.6 if several else 3.4) as made:
        rows = made.subfigures(1 + several, squeeze=False, height_ratios=(3, 2)[: 1 + several])[:, 0]
        curve, error = rows[0].subplots(1, 2)
        curve.plot(sweep.bench.inputs, first.expected, color=COLOURS["float"], linewidth=4, label="float")
        for point in sweep.points:
            label = f"{sweep.over} {point.value}" if several else "transistors"
            colour = None if several else COLOURS["spice"]
            curve.plot(sweep.bench.inputs, point.found, linewidth=1, label=label, color=colour)
            error.plot(sweep.bench.inputs, point.errors, linewidth=1, color=colour)
        curve.set(xlabel="x", ylabel=sweep.kind.value)
        error.set(xlabel="x", ylabel=f"error ({sweep.unit})")
        curve.legend()
        if sweep.kind is Kind.PROB:
            logarithmic(curve, "y")
        for axes in (curve, error) if sweep.bench.kind is Kind.PROB else ():
            logarithmic(axes, "x")
        if several:
            _figures(sweep, rows[1].subplots(1, 5))
        process = first.process.split(",")[0] if several else first.process
        rate = f"{first.frames_per_second:g} frames a second"
        made.suptitle(f"{sweep.cell}: {sweep.bench.function}\nsimulated; {process}; {rate}")


def circuit_files(cell: str, **analog: Any) -> dict[str, str | bytes]:
    """The circuit on a cell's bench: its subcircuits, a schematic of each kind, and how they are joined."""
    from hwsim.report.schematics import draw_cells, draw_unit
    from hwsim.spice.sweeps.benches import bench_for
    from hwsim.spice.transistors import Transistors

    chip = Transistors(bench_for(cell).netlist(), **analog).hierarchy
    with tempfile.TemporaryDirectory() as scratch:
        draw_cells(chip.cells_of("out"), picture := Path(scratch, "cells.png"))
        return {
            f"{cell}.spice": chip.text,
            f"{cell}-schematic.png": picture.read_bytes(),
            f"{cell}-cells.svg": draw_unit(chip.cells_of("out")),
        }


def _figures(sweep: Sweep, panels: Sequence[Axes]) -> None:
    labels = {
        "settling_ms": "settling (ms)",
        "noise": f"noise ({sweep.unit})",
        "mismatch": f"mismatch ({sweep.unit})",
        "power_nw": "power (nW)",
        "area_um2": "area (µm²)",
    }
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        heights = [getattr(point, name) for point in sweep.points]
        axes.bar(range(len(heights)), heights, color=[f"C{i}" for i in range(len(heights))])
        axes.set_xticks(range(len(heights)), [str(point.value)[:4] for point in sweep.points])
        axes.set(xlabel=sweep.over + _UNITS.get(sweep.over, ""), ylabel=label)


def plot_yield(lots: Sequence[Lot], float_accuracy: float, title: str, path: str | os.PathLike[str]) -> None:
    areas = [lot.area_um2 / 1e6 for lot in lots]
    with figure(path, 9, 3.8) as made:
        good, right = made.subplots(1, 2)
        shares = np.array([lot.share_good for lot in lots])
        bars = abs(np.array([lot.interval for lot in lots]).T - shares)
        good.errorbar(areas, 100 * shares, 100 * bars, color=COLOURS["behavioral"], marker="o", capsize=3)
        good.set(ylabel="yield (%), with its 95% interval", ylim=(-3, 103))
        low, median, high = 100 * np.quantile([lot.accuracies for lot in lots], [0.05, 0.5, 0.95], axis=1)
        right.axhline(100 * float_accuracy, color=COLOURS["float"], linewidth=3, label="float")
        right.fill_between(areas, low, high, color=COLOURS["behavioral"], alpha=0.25, label="90% of chips")
        right.plot(areas, median, color=COLOURS["behavioral"], marker="o", label="median chip")
        right.set(ylabel="accuracy (%)")
        right.legend()
        for axes in good, right:
            logarithmic(axes, "x")
            axes.set_xticks(
                areas, [f"{area:.3g}\n× {lot.size}" for area, lot in zip(areas, lots, strict=True)]
            )
            axes.set_xticks([], minor=True)
            axes.set_xlabel("area of devices (mm²), and size")
        made.suptitle(title)
