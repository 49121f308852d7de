"""The analog studies, each in one call: a sweep of a cell, and Monte Carlo over a design's chips."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hwsim import progress
from hwsim.crosscheck.decisions import truth
from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.files import write_bundle
from hwsim.netlist import Netlist, bind
from hwsim.netlist.batch import Data, Labels
from hwsim.spice import sweeps
from hwsim.spice.montecarlo import Confirmation, Lot, MonteCarlo
from hwsim.spice.options import check_whole


def sweep(
    cell: str,
    over: str = "input",
    values: Sequence[Any] = (),
    *,
    folder: str | os.PathLike[str] | None = None,
    schematic: bool = False,
    **analog: Any,
) -> sweeps.Sweep:
    """Characterise an analog cell: transfer curve, error, settling, noise, mismatch, power and area.

    `cell` is one of those that `hwsim sweep --help` lists. `over` is input, size, bias, supply, temperature or
    corner, and `values` those that it takes; by default a few. `folder` gets `CELL-OVER.csv` and `.png`; with
    `schematic`, also the circuit as `CELL.spice`, `CELL-schematic.png` and `CELL-cells.svg`. Other keywords are
    `AnalogOptions`, such as `pdk`, or `cells` for subcircuits of your own.

    The result has a point for each value. An unknown cell or option, or a value out of range, is an
    `InputError`; a missing or failed ngspice is a `ToolError`.
    """
    if schematic and folder is None:
        raise InputError("a schematic needs a folder to go to")
    found = sweeps.sweep(cell, over, values, **analog)
    if folder is not None:
        from hwsim.report.analog import plot_sweep

        _write(folder, f"{cell}-{over}", found.rows(), lambda path: plot_sweep(found, path))
        if schematic:
            from hwsim.report.analog import circuit_files

            written = write_bundle(folder, circuit_files(cell, **analog), f".{cell}.manifest.json")
            progress.note(f"Wrote {', '.join(map(str, written))}")
    return found


@dataclass(frozen=True)
class YieldStudy:
    """`lots` has each size, smallest first, and `sized` the least chip that reaches the target yield.

    `blame` is the share of decisions that each unit's errors and noise alone change, at the smallest size.
    `has_answers` is false where float's decisions stood in for the right ones. `trial` can make more lots.
    """

    trial: MonteCarlo
    has_answers: bool
    lots: tuple[Lot, ...]
    sized: Lot | None
    blame: dict[str, float]
    confirmations: tuple[Confirmation, ...]

    @property
    def facts(self) -> dict[str, Any]:
        """Of a chip of size 1, with what it leaves ideal."""
        return self.trial.model.stated(mismatch=True, noise=True)

    def rows(self) -> list[list[str]]:
        """A header, then a row for each size."""
        rows = [
            [
                "size",
                "area mm2",
                "power uW",
                "median accuracy",
                "worst accuracy",
                "yield",
                "yield low",
                "yield high",
            ]
        ]
        for lot in self.lots:
            shares = np.median(lot.accuracies), lot.accuracies.min(), lot.share_good, *lot.interval
            rows.append(
                [
                    str(lot.size),
                    f"{lot.area_um2 / 1e6:.3g}",
                    f"{lot.watts * 1e6:.3g}",
                    *(f"{share:.1%}" for share in shares),
                ]
            )
        return rows

    def as_json(self) -> dict[str, Any]:
        """All of it, in plain numbers, lists and objects. Shares are from 0 to 1."""

        def plain(lot: Lot) -> dict[str, Any]:
            return {
                "size": int(lot.size),
                "grow": dict(lot.grow),
                "area_um2": lot.area_um2,
                "watts": lot.watts,
                "yield": lot.share_good,
                "yield_interval": list(lot.interval),
                "median_accuracy": float(np.median(lot.accuracies)),
                "worst_accuracy": float(lot.accuracies.min()),
            }

        return {
            "chips": len(self.trial.seeds),
            "float_accuracy": self.trial.float_accuracy,
            "least_accuracy": self.trial.least_accuracy,
            "sizes": list(map(plain, self.lots)),
            "sized": self.sized and plain(self.sized),
            "blame": self.blame,
            "confirmations": list(map(asdict, self.confirmations)),
            "facts": self.facts,
        }


def montecarlo(
    source: Netlist | Design,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    U: ArrayLike | None = None,
    labels: Labels = None,
    chips: int = 200,
    sizes: Sequence[int] = (1, 4, 16, 64),
    max_drop: float = 1.0,
    target_yield: float | None = None,
    confirm: int = 0,
    folder: str | os.PathLike[str] | None = None,
    **analog: Any,
) -> YieldStudy:
    """Accuracy and yield against area, over many chips with mismatch and noise, on the behavioral models.

    X is a `Dataset`, or an array with `lengths`, `U` and `labels` as for `check`. There are `chips` of each of
    the `sizes`, which multiply the unit devices. A good chip loses at most `max_drop` points of float's accuracy.
    `target_yield`, as in 0.95, asks for the least chip that reaches it, by growing the units that the
    blame names. The first `confirm` chips also run in
    transistors, on the shortest sequence. `folder` gets `yield.csv` and `yield.png`. Other keywords are
    `AnalogOptions`, such as `pdk` and the first chip's `seed`.

    The result is a `YieldStudy`. A network with no decision, a yield that no size reaches, or a bad option is
    an `InputError`; a missing or failed ngspice is a `ToolError`.
    """
    check_whole("confirm", confirm, 0)
    if np.ndim(sizes) != 1 or not len(sizes):
        raise InputError(f"sizes is {sizes!r}; it must list at least one size, as in [1, 4]")
    net = as_design(source).net
    batch = bind(net, X, lengths, U, labels)
    right = truth(net, batch)
    known = (right.rows, right.answers) if right else None
    trial = MonteCarlo(net, batch, known, chips=chips, max_drop=max_drop, **analog)
    sized = None if target_yield is None else trial.sized_for(target_yield)
    lots = tuple(trial.lot(size) for size in sorted(set(sizes)))
    shortest = batch.sequence(int(batch.lengths.argmin()))
    chosen = sized or lots[0]
    confirmed = tuple(
        trial.confirm(chosen.size, seed, shortest, chosen.grow) for seed in trial.seeds[:confirm]
    )
    study = YieldStudy(trial, right is not None, lots, sized, trial.blame(lots[0].size), confirmed)
    if folder is not None:
        from hwsim.report.analog import plot_yield

        title = (
            f"{net.name}: {chips:,} chips a size, simulated on behavioral models\n{study.facts['process']}"
        )
        _write(
            folder, "yield", study.rows(), lambda path: plot_yield(lots, trial.float_accuracy, title, path)
        )
    return study


def _write(
    folder: str | os.PathLike[str], name: str, rows: list[list[str]], plot: Callable[[Path], None]
) -> None:
    """A table and its plot, in place of those of an earlier study and of nothing else."""
    table, text = f"{name}.csv", "".join(",".join(row) + "\n" for row in rows)
    with tempfile.TemporaryDirectory() as scratch:
        plot(picture := Path(scratch, "plot.png"))
        files = {table: text.encode(), f"{name}.png": picture.read_bytes()}
    header = re.escape(",".join(rows[0][:2]).encode())  # later columns have changed between releases
    written = write_bundle(folder, files, f".{name}.manifest.json", mark=(table, header))
    progress.note(f"Wrote {written[0]} and {written[1]}")
