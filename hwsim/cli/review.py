"""The commands that search for the fewest bits, and that write up the result."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import hwsim
from hwsim import progress
from hwsim.cli.designs import Folder
from hwsim.cli.options import Analog, Data, FrameRate, Scheduler, Source

MaxDrop = Annotated[
    float | None,
    Option(
        metavar="POINTS",
        help="Accuracy that may be lost; 0.5 with labels, or beside analog. Otherwise the error budget holds.",
    ),
]


def tune(
    source: Source,
    data: Data,
    output: Annotated[Path, Option("-o", "--output", metavar="DESIGN", help="The design file to write.")],
    max_drop: MaxDrop = None,
    target: Annotated[
        str | None, Option(metavar="PART", help="Minimise the cost on this FPGA, or on asic; as for synth.")
    ] = None,
    liberty: Annotated[Path | None, Option(metavar="FILE", help="The standard cells of asic.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the cheapest design that is good enough, confirm it in RTL, and write a design file."""
    from hwsim.cli.printing import print_formats
    from hwsim.crosscheck.summary import counted
    from hwsim.io.outputs import check_output

    check_output(output, "a design file", data=data, source=source.source)
    design, given = source.with_data(data)
    found = hwsim.tune(
        design, given, max_drop=max_drop, formats=source.pins(), target=target, liberty=liberty
    )
    print_formats(found.design.pruned_datapath(None if found.max_drop is None else found.design.exported))
    first, last = found.steps[0], found.steps[-1]
    print(f"\nTried {counted(found.tried, 'design')} for {found.goal}.")
    before, after = (found.target.shown(s.area.cost) if found.target else s.area.luts for s in (first, last))
    unit = found.target.unit if found.target else "LUT4s"
    print(f"Estimated {unit}: {before:,.0f} with the default formats, {after:,.0f} tuned.")
    if found.max_drop is not None and found.float_accuracy is not None:
        print(
            f"Accuracy on the search's data: float {found.float_accuracy:.1%}, tuned {last.score.accuracy:.1%}."
        )
    if found.rejected:
        print(f"{counted(found.rejected, 'cheaper design')} failed the confirmation.")
    print(f"\nOn {found.confirmed_on}, {found.confirmation}")
    if not found.confirmation.passed:
        print(f"No design passed, not even the default one, so {output} was not written.")
        raise Exit(1)
    hwsim.save(found.design, output)
    if (fit := found.fit) and fit.part:
        needs = [
            f"{needed:,} {name} of {held:,}"
            for name, (needed, held) in (fit.excess or fit.needs).items()
            if needed
        ]
        print(
            f"\nIt {'fits' if fit.fits else 'does not fit'} {fit.part.name}: it needs {', '.join(needs)}, {fit.basis}."
        )
        if not fit.fits:
            print(
                f"Choose a larger part{'' if found.design.architecture.folded else ', --fold,'} or a larger --max-drop."
            )


def report(
    source: Source,
    data: Data,
    output: Folder,
    analog: Analog,
    max_drop: MaxDrop = None,
    target: Annotated[
        str | None,
        Option(metavar="PART", help="Synthesise for this part; by default, estimate for ice40-up5k."),
    ] = None,
    route: Annotated[bool, Option("--route", help="Also place and route, for the clock rate.")] = False,
    liberty: Annotated[
        Path | None,
        Option(metavar="FILE", help="Standard cells, for energy; with --pdk, to compare with analog."),
    ] = None,
    frame_rate: FrameRate = None,
    target_yield: Annotated[
        float, Option("--yield", help="The share of analog chips that must be good.")
    ] = 0.99,
    analog_seconds: Annotated[float, Option(min=0, help="CPU time for transistors; 0 leaves them out.")] = 30,
    caption: Annotated[str | None, Option(help="What the data is, and whose.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Write the page for a design review. A model is tuned first; a design file is reviewed as it is."""
    design, given = source.with_data(data)
    found = hwsim.review(
        design,
        output,
        given,
        max_drop=max_drop,
        target=target,
        route=route,
        liberty=liberty,
        frame_rate=frame_rate,
        target_yield=target_yield,
        analog_seconds=analog_seconds,
        caption=caption or f"{source.source.name} on {data.name}",
        **analog.given(),
    )
    print(*found.files, sep="\n")
    if found.objections:
        progress.note(f"The design is not recommended: {'; '.join(found.objections)}.")
    raise Exit(0 if found.passed else 1)
