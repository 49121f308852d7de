"""The commands that characterise analog cells, and estimate a design's yield."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hwsim import progress
from hwsim.cli.options import Analog, Data, Scheduler, Source
from hwsim.errors import InputError

if TYPE_CHECKING:
    from hwsim.spice.montecarlo import Lot

Folder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where the CSV file and the plot go.")]


@dataclass(frozen=True)
class Conditions(Analog):
    temperature: Annotated[float | None, Option(help="In °C; by default 27.")] = None
    supply: Annotated[float | None, Option(help="In volts; by default the process's own.")] = None
    bias: Annotated[float | None, Option(help="A factor on every current.")] = None


def sweep(
    cell: Annotated[
        str,
        Argument(
            metavar="CELL",
            help="sum, product, normalize, winner-take-all, delay, lookup, score-sum, score-max, logsum, "
            "multiply or tanh.",
        ),
    ],
    analog: Conditions,
    over: Annotated[str, Option(help="input, size, bias, supply, temperature or corner.")] = "input",
    values: Annotated[str | None, Option(metavar="A,B", help="The values to take; by default a few.")] = None,
    output: Folder = Path("hwsim-sweep"),
    scheduler: Scheduler = None,
) -> None:
    """Characterise an analog cell: transfer curve, error, settling, noise, mismatch, power and area."""
    from hwsim.cli.printing import print_table, printable
    from hwsim.files import write_whole
    from hwsim.report.analog import plot_sweep
    from hwsim.spice import sweeps

    convert: dict[str, Callable[[str], Any]] = {"size": int, "corner": str}
    given = [] if values is None else _listed("--values", values, convert.get(over, float))
    found = sweeps.sweep(cell, over, given, **analog.given())
    first = found.points[0]
    print(f"{cell}: {found.bench.function}")
    print(f"Simulated at {first.frames_per_second:g} frames a second; first row: {printable(first.process)}")
    print_table(found.figures())
    print("Noise and mismatch are standard deviations, estimated by the behavioral models.")
    table = write_whole(output / f"{cell}-{over}.csv", found.csv())
    plot_sweep(found, table.with_suffix(".png"))
    progress.note(f"Wrote {table} and {table.with_suffix('.png')}")


def montecarlo(
    source: Source,
    data: Data,
    analog: Conditions,
    chips: Annotated[int, Option(help="Chips of each size.")] = 200,
    sizes: Annotated[str, Option(metavar="A,B", help="Multiples of the unit devices.")] = "1,4,16,64",
    max_drop: Annotated[
        float, Option(metavar="POINTS", help="The accuracy that a good chip may lose.")
    ] = 1.0,
    target: Annotated[
        float | None, Option("--yield", metavar="SHARE", help="Size the devices for this yield, as in 0.95.")
    ] = None,
    confirm: Annotated[
        int, Option(min=0, metavar="CHIPS", help="Also run these in transistors, on the shortest sequence.")
    ] = 0,
    output: Folder = Path("hwsim-montecarlo"),
    scheduler: Scheduler = None,
) -> None:
    """Accuracy and yield over many chips with mismatch and noise, against area."""
    from hwsim.cli.printing import print_table, printable
    from hwsim.crosscheck.decisions import truth
    from hwsim.crosscheck.summary import fact_lines
    from hwsim.files import write_whole
    from hwsim.netlist import bind
    from hwsim.report.analog import plot_yield
    from hwsim.sources import data_for
    from hwsim.spice.montecarlo import MonteCarlo

    wanted = sorted(set(_listed("--sizes", sizes, int)))
    design = source.design(data)
    given = data_for(design, data)
    batch = bind(design.net, given.X, given.lengths, given.U, given.labels)
    right = truth(design.net, batch)
    known = (right.rows, right.answers) if right else None
    trial = MonteCarlo(design.net, batch, known, chips=chips, max_drop=max_drop, **analog.given())
    sized = None if target is None else trial.sized_for(target)
    lots = [trial.lot(size) for size in wanted]

    against = "the right answers" if right else "float's decisions"
    print(f"{chips:,} chips, simulated on behavioral models; {len(trial.rows):,} decisions against {against}")
    print(f"Float gets {trial.float_accuracy:.1%}; a good chip gets at least {trial.least_accuracy:.1%}.")
    rows = [["size", "area mm2", "median accuracy", "worst accuracy", "yield", "yield low", "yield high"]]
    rows += [_row(lot) for lot in lots]
    print_table(rows)
    if sized:
        size, area, *_, low, _ = _row(sized)
        print(f"For a yield of {target:g}, use size {size}: {area} mm², yield at least {low}.")
    print(f"\nDecisions changed by each unit's mismatch alone, at size {wanted[0]}:")
    print_table([(printable(unit), f"{share:.2%}") for unit, share in trial.blame(wanted[0]).items()])
    shortest, chosen = batch.sequence(int(batch.lengths.argmin())), sized or lots[0]
    for seed in trial.seeds[:confirm]:
        chip = trial.confirm(chosen.size, seed, shortest)
        print(
            f"Chip {seed}, size {chosen.size}, in transistors: {chip.agreeing} of {chip.decisions} decisions as "
            f"predicted; RMS distance {chip.behavioral_rms:.3g} from behavioral, {chip.float_rms:.3g} from float"
        )
    facts = trial.model.stated(mismatch=True, noise=True)
    print("\nAt size 1:", *(f"  {line}" for line in fact_lines(facts)), sep="\n")
    table = write_whole(output / "yield.csv", "".join(",".join(row) + "\n" for row in rows))
    title = f"{design.net.name}: {chips:,} chips a size, simulated on behavioral models\n{facts['process']}"
    plot_yield(lots, trial.float_accuracy, title, output / "yield.png")
    progress.note(f"Wrote {table} and {output / 'yield.png'}")


def _row(lot: "Lot") -> list[str]:
    import numpy as np

    shares = np.median(lot.accuracies), lot.accuracies.min(), lot.share_good, *lot.interval
    return [str(lot.size), f"{lot.area_um2 / 1e6:.3g}", *(f"{share:.1%}" for share in shares)]


def _listed(option: str, text: str, convert: Callable[[str], Any]) -> list[Any]:
    try:
        return [convert(word.strip()) for word in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if convert is int else "numbers"
        raise InputError(f"{option} {text}: write {wanted} with commas between them") from None
