"""The commands that take a model or a design."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import hwsim
from hwsim import progress
from hwsim.cli.options import Chip, Data, Engine, OptionalData, Source

Folder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")]
Verify = Annotated[bool, Option(help="Write Verilog only if the design passes against float on DATA.")]


def run(
    source: Source,
    data: Data,
    analog: Chip,
    backend: Annotated[str, Option(help="float, fixed, rtl, spice or behavioral.")] = "float",
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "--output",
            metavar="OUT.npz",
            help="Save every output; or, as OUT.txt, a spotter's detections.",
        ),
    ] = None,
    threshold: Annotated[float | None, Option(metavar="NATS", help="spotter: in place of its own.")] = None,
    vcd: Annotated[Path | None, Option(metavar="FILE", help="rtl: save a waveform of every signal.")] = None,
    waves: Annotated[
        Path | None, Option(metavar="FILE", help="spice: save node voltages, as .raw or .csv.")
    ] = None,
    nodes: Annotated[
        str | None, Option(metavar="A,B", help="The nodes to save, as in 'state_*,xjoint.xadder0.*'.")
    ] = None,
    engine: Engine = "batchsim",
) -> None:
    """Run one back end, and print the decisions. A spotter streams a recording, or PCM on standard input for -."""
    from hwsim.cli.printing import print_run
    from hwsim.io.outputs import check_output
    from hwsim.spotting.listening import spotter_of

    design = source.design(data)
    whole = (
        vcd
        or waves
        or nodes
        or data.is_dir()
        or (output and output.suffix.lower() == ".npz")
        or analog.given()
        or source.outputs
    )
    if (spotter := spotter_of(design)) and not whole and engine == "batchsim":
        from hwsim.cli.listening import print_detections

        return print_detections(design, spotter, data, backend, threshold, output)
    if threshold is not None:
        raise hwsim.InputError("--threshold applies only to a spotter that streams a recording")
    if output:
        check_output(output, "a file of results", source=source.source, data=data)
    if vcd:
        check_output(vcd, "a waveform", source=source.source, data=data)
        if output and output.resolve() == vcd.resolve():
            raise hwsim.InputError(f"-o and --vcd both name {vcd}")
    if waves:
        check_output(waves, "a file of node voltages", source=source.source, data=data)
        if output and output.resolve() == waves.resolve():
            raise hwsim.InputError(f"-o and --waves both name {waves}")
    given = hwsim.data_for(design, data)
    wanted = None if output else design.exported
    options = {"outputs": wanted, "vcd": vcd, "engine": engine, **analog.given()}
    named = [name.strip() for name in nodes.split(",")] if nodes else ()
    found = hwsim.run(design, given, backend=backend, waves=waves, nodes=named, **options)
    if output:
        hwsim.save(found, output)
    print_run(design.net, given, found, backend)


def check(
    source: Source,
    data: Data,
    analog: Chip,
    backend: Annotated[
        list[str] | None, Option(help="rtl (the default), fixed, spice or behavioral; repeat it.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where the plots go.")] = Path(
        "hwsim-check"
    ),
    plot: Annotated[bool, Option(help="Plot each back end over float.")] = True,
    plant: Annotated[
        list[str] | None, Option(metavar="UNIT", help="Plant a fault, to see the check fail.")
    ] = None,
    engine: Engine = "batchsim",
) -> None:
    """Cross-check hardware against float. Exit with 1 if any verdict fails."""
    options = {"engine": engine, "faults": plant or (), **analog.given()}
    result = hwsim.check(*source.with_data(data), backends=backend or ["rtl"], **options)
    print(json.dumps(result.to_json(), indent=1) if as_json else result, flush=True)
    if plot:
        for path in hwsim.plot_check(result, output):
            progress.note(f"Plotted {path}")
    raise Exit(0 if result.passed else 1)


def export(
    source: Source,
    output: Folder,
    analog: Chip,
    data: OptionalData = None,
    to: Annotated[str, Option(help="verilog or spice.")] = "verilog",
    name: Annotated[str | None, Option(help="The Verilog's top module and files; by default top.")] = None,
    check: Verify = True,
) -> None:
    """Write Verilog with a self-checking bench, or a SPICE deck."""
    design, given = source.with_data(data) if data else (source.design(), None)
    options = {"fold": source.architecture(), "reloadable": source.reloadable or None, **analog.given()}
    print(*hwsim.export(design, output, given, to=to, name=name, check=check, **options), sep="\n")


def reload(
    design: Annotated[
        Path, Argument(metavar="DESIGN", help="A reloadable export's folder, or its design.json.")
    ],
    model: Annotated[Path, Argument(metavar="MODEL", help="The model file to load into it.")],
    output: Folder,
    data: OptionalData = None,
    check: Verify = True,
) -> None:
    """Write another model's memory image for a reloadable design, or refuse one that does not fit."""
    from hwsim.io import load_models
    from hwsim.io.designfile import load_design

    hardware = load_design(design / "design.json" if design.is_dir() else design)
    loaded = hwsim.with_models(hardware, load_models(model))
    given = hwsim.data_for(loaded, data) if data else None
    print(*hwsim.export_weights(loaded, output, given, check=check), sep="\n")


def draw(
    source: Source,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="By default, standard output.")
    ] = None,
    show_formats: Annotated[bool, Option("--formats", help="Show each unit's fixed-point format.")] = False,
) -> None:
    """Draw the netlist as SVG."""
    from hwsim.files import write_whole
    from hwsim.io.outputs import check_output

    if output:
        check_output(output, "a drawing", source=source.source)
    design = source.design()
    svg = hwsim.draw(design.pruned_net(), design.datapath.formats if show_formats else None)
    print(write_whole(output, svg) if output else svg)


def formats(
    source: Source,
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Also show the ranges seen in this data.")
    ] = None,
) -> None:
    """Show the fixed-point format and the proven range of every signal and parameter."""
    from hwsim.cli.printing import print_formats
    from hwsim.netlist import bind

    design = source.design(data)
    datapath = design.pruned_datapath()
    print_formats(datapath, bind(datapath.net, hwsim.data_for(design, data)) if data else None)
