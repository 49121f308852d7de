"""The `hwsim` command, run in this process through the entry point that the installed script calls."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from hwsim.cli import main


@dataclass(frozen=True)
class Run:
    out: str
    err: str


def hwsim(*arguments, status=0):
    """Any exception but the exit, which a user would see as a traceback, fails the test."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["hwsim", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        with pytest.raises(SystemExit) as stop:
            main()
    assert (stop.value.code or 0) == status, out.getvalue() + err.getvalue()
    return Run(out.getvalue(), err.getvalue())


def refused(*arguments):
    """The message of a command that must exit with 2, and print no result."""
    run = hwsim(*arguments, status=2)
    assert not run.out
    return run.err
