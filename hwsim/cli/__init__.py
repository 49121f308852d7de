"""The command line: argument parsing and printing only. Heavy modules are imported by the command that runs."""

from __future__ import annotations

import atexit
import gc
import sys

import typer

from hwsim.cli import analog, designs, review, setup, synth, train
from hwsim.cli.options import expanded
from hwsim.errors import HwsimError

app = typer.Typer(
    help="Probabilistic sequence models as fixed-point RTL and as transistors, cross-checked against float.",
    epilog="Exit status: 0 success, 1 a check failed, 2 bad input or a missing tool.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    setup.demo,
    train.train,
    designs.run,
    designs.check,
    review.tune,
    designs.export,
    designs.reload,
    synth.synth,
    analog.sweep,
    analog.montecarlo,
    review.report,
    designs.draw,
    designs.formats,
    setup.doctor,
):
    app.command()(expanded(command))


def main() -> None:
    # Collecting the libraries' objects on the way out would take a third of a second.
    atexit.register(gc.freeze)
    gc.set_threshold(2_000_000)  # and while they are imported or a design is built, a tenth
    try:
        app(prog_name="hwsim")
    except HwsimError as error:
        print(f"hwsim: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
