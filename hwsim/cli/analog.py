"""The commands that characterise analog cells, and estimate a design's yield."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hwsim.cli.options import Analog, Cells, Data, Scheduler, Source
from hwsim.errors import InputError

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
    schematic: Annotated[
        bool, Option("--schematic", help="Also write the circuit, as SPICE and drawn.")
    ] = False,
    cells: Cells = None,
    scheduler: Scheduler = None,
) -> None:
    """Characterise an analog cell: transfer curve, error, settling, noise, mismatch, power and area."""
    from hwsim import studies
    from hwsim.cli.printing import print_table, printable

    convert: dict[str, Callable[[str], Any]] = {"size": int, "corner": str}
    given = [] if values is None else _listed("--values", values, convert.get(over, float))
    found = studies.sweep(
        cell, over, given, folder=output, schematic=schematic, cells=cells, **analog.given()
    )
    first = found.points[0]
    print(f"{cell}: {found.bench.function}")
    print(f"Simulated at {first.frames_per_second:g} frames a second; first row: {printable(first.process)}")
    print_table(found.figures())
    if cells:
        print(f"In place of hwsim's cells: {printable('; '.join(first.own_cells))}.")
        print("Mismatch is a standard deviation, over whole benches in ngspice. Noise is not simulated.")
    else:
        print("Noise and mismatch are standard deviations, estimated by the behavioral models.")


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
        float | None, Option("--yield", metavar="SHARE", help="Grow units for this yield, as in 0.95.")
    ] = None,
    confirm: Annotated[
        int, Option(min=0, metavar="CHIPS", help="Also run these in transistors, on the shortest sequence.")
    ] = 0,
    output: Folder = Path("hwsim-montecarlo"),
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Accuracy and yield over many chips with mismatch and noise, against area."""
    from hwsim import studies
    from hwsim.cli.printing import print_table, printable
    from hwsim.crosscheck.summary import fact_lines
    from hwsim.sources import data_for

    choices = {"sizes": _listed("--sizes", sizes, int), "max_drop": max_drop, **analog.given()}
    design = source.design(data)
    study = studies.montecarlo(
        design,
        data_for(design, data),
        chips=chips,
        target_yield=target,
        confirm=confirm,
        folder=output,
        **choices,
    )
    if as_json:
        print(json.dumps(study.as_json(), indent=1))
        return
    trial, against = study.trial, "the right answers" if study.has_answers else "float's decisions"
    print(f"{chips:,} chips, simulated on behavioral models; {len(trial.rows):,} decisions against {against}")
    print(f"Float gets {trial.float_accuracy:.1%}; a good chip gets at least {trial.least_accuracy:.1%}.")
    print_table(study.rows())
    if lot := study.sized:
        area, low = lot.area_um2 / 1e6, lot.interval[0]
        grown = ",".join(f"{printable(unit)}={copies}" for unit, copies in lot.grow.items())
        advice = f"use --grow {grown}" if grown else "size 1 is enough"
        print(
            f"For a yield of {target:g}, {advice}: {area:.3g} mm², {lot.watts * 1e6:.3g} µW, at least {low:.1%}."
        )
    print(f"\nDecisions changed by each unit's errors and noise alone, at size {study.lots[0].size}:")
    print_table([(printable(unit), f"{share:.2%}") for unit, share in study.blame.items()])
    for chip in study.confirmations:
        print(
            f"Chip {chip.seed}, size {chip.size}, in transistors: {chip.agreeing} of {chip.decisions} decisions as "
            f"predicted; RMS distance {chip.behavioral_rms:.3g} from behavioral, {chip.float_rms:.3g} from float"
        )
    print("\nAt size 1:", *(f"  {line}" for line in fact_lines(study.facts)), sep="\n")


def _listed(option: str, text: str, convert: Callable[[str], Any]) -> list[Any]:
    try:
        return [convert(word.strip()) for word in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if convert is int else "numbers"
        raise InputError(f"{option} {text}: write {wanted} with commas between them") from None
