"""The commands that a new user runs first."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def demo(
    name: Annotated[str, Argument(metavar="[NAME]", help="vowel, kehagias, digits or spotter.")] = "vowel",
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Recordings; by default, synthetic data.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="The folder to write; by default hwsim-demo/NAME."),
    ] = None,
) -> None:
    """The main job, from start to end: train, cross-check, plot and export."""
    from hwsim.demos import run_demo

    raise Exit(0 if run_demo(name, data, output or Path("hwsim-demo", name)) else 1)


def doctor() -> None:
    """Show which outside tools were found, and how to install the others."""
    import platform
    from importlib.metadata import version

    from hwsim.batchsim import available_isas
    from hwsim.cache import cache_folder
    from hwsim.cli.printing import print_table
    from hwsim.errors import ToolError
    from hwsim.synth.programs import locate
    from hwsim.tools import TOOLS

    rows = [("hwsim", version("hwsim"), f"on Python {platform.python_version()}")]
    rows.append(("batchsim", ", ".join(available_isas()), "the RTL engine's paths on this processor"))
    rows.append(("cache", "", str(cache_folder(""))))
    for tool in TOOLS:
        found = tool.version()
        advice = "" if found else f"; use {tool.advice}"
        rows.append((tool.program, found or "not found", f"for {tool.purpose}{advice}"))
    for program in "yosys", "nextpnr-ice40", "nextpnr-ecp5":
        try:
            rows.append((program, "found", f"for synth: {locate(program)[1].split(' ')[0]}"))
        except ToolError as error:
            rows.append((program, "not found", f"for synth: {error}"))
    print_table(rows)
