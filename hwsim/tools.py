"""The outside programs that hwsim and its tests use, and how to get them."""

from __future__ import annotations

import re
import shutil
import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Tool:
    program: str
    purpose: str
    version_flag: str = "--version"
    homebrew: str = ""

    @property
    def advice(self) -> str:
        name = self.program
        return f"`apt install {name}`, `brew install {self.homebrew or name}` or `conda install -c conda-forge {name}`"

    def version(self) -> str | None:
        """The version that the program reports, or None if it cannot be run."""
        if not (found := shutil.which(self.program)):
            return None
        try:
            text = subprocess.run(
                [found, self.version_flag],
                capture_output=True,
                text=True,
                timeout=20,
                stdin=subprocess.DEVNULL,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return None
        return number[0] if (number := re.search(r"\d+(\.\d+)*", text)) else "unknown version"


TOOLS = (
    Tool("ngspice", "the analog back ends"),
    Tool("iverilog", "running an exported bench", "-V", "icarus-verilog"),
    Tool("verilator", "running an exported bench, and the benchmarks"),
)
