"""What the demos tell their user."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from hwsim import progress
from hwsim.errors import ToolError


def say(*lines: object) -> None:
    """A paragraph of results. It is flushed, because a long simulation may follow."""
    print(*lines, sep="\n", end="\n\n", flush=True)


def conclude(folder: Path, files: Mapping[str, str], passed: bool, backends: list[str]) -> bool:
    """List the files, each with what it holds, and give the outcome."""
    width = max(map(len, files))
    say(f"In {folder}:", *(f"  {name:{width}}  {what}" for name, what in files.items()))
    print(f"{'PASSED' if passed else 'FAILED'}: {' and '.join(backends)} against float")
    return passed


def folder_name(folder: Path) -> str:
    """How a figure credits its data: by the folder's name and its parent's, as in fsdd/test."""
    return "/".join(folder.resolve().parts[1:][-2:])


def available_backends() -> list[str]:
    """RTL, and transistors if ngspice is installed."""
    from hwsim.spice.ngspice import find_ngspice

    try:
        find_ngspice()
    except ToolError as error:
        progress.note(f"{error}. Going on without transistors.")
        return ["rtl"]
    return ["rtl", "spice"]
