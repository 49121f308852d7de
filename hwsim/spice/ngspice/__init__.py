"""Running ngspice as a child process, and trusting nothing that it leaves until it is checked."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from hwsim.cache import digest
from hwsim.errors import ToolError
from hwsim.executor import check_wanted
from hwsim.netlist.wire import Floats
from hwsim.tools import TOOLS

KERNEL_LIMITS_CPU = hasattr(signal, "SIGXCPU")  # Windows does not
_REACHED = re.compile(rb"Reference value *: *([0-9.]+e[-+]\d\d)")
_ROUTINE = re.compile(
    r"Note:|Circuit:|binary raw|Doing analysis|No\. of|Using |Reference value|Total |DRAM|Stack|.*(size|pages) ="
)


def find_ngspice() -> str:
    if path := shutil.which("ngspice_con") or shutil.which("ngspice"):  # on Windows the latter opens a window
        return path
    advice = next(tool.advice for tool in TOOLS if tool.program == "ngspice")
    raise ToolError(f"ngspice is not installed, and the analog back ends need it. Install it with {advice}")


@cache
def build_digest(program: str) -> bytes:
    """Stands for a build of ngspice, in the key of whatever it makes."""
    return digest([Path(program).read_bytes()])


def simulate(
    deck: str,
    vectors: Sequence[str],
    end: float,
    cpu_seconds: float,
    advance: Callable[[float], None] = lambda share: None,
) -> tuple[Floats, dict[str, Floats]]:
    """An analysis that must reach `end`: its time points, and these vectors at them.

    `advance` is told each further share of the run that is done.
    """
    program = find_ngspice()
    with tempfile.TemporaryDirectory(prefix="hwsim-") as scratch:
        folder = Path(scratch)
        (folder / "top.cir").write_text(deck, encoding="utf-8")
        try:
            _run(program, folder, end, cpu_seconds, advance)
            return _checked(folder / "top.raw", vectors, end)
        except _Failure as failure:
            kept = Path(tempfile.mkdtemp(prefix="hwsim-failed-"))
            for name in "top.cir", "ngspice.log":
                (folder / name).rename(kept / name)
            said = _complaints((kept / "ngspice.log").read_text(encoding="utf-8", errors="replace"))
            raise ToolError(f"ngspice {failure}.{said}\nThe deck and the log are kept in {kept}") from None


class _Failure(Exception):
    """Completes the sentence "ngspice …"."""


def _complaints(log: str) -> str:
    """All that is not routine, as a reason need not hold the word "error". The fatal one comes first or last."""
    lines = dict.fromkeys(line.strip()[:200] for line in log.splitlines())
    said = [line for line in lines if line and not _ROUTINE.match(line)]
    said = said if len(said) <= 16 else [*said[:8], "…", *said[-8:]]
    return "\n  ".join([" It said:", *said]) if said else ""


def _run(
    program: str, folder: Path, end: float, cpu_seconds: float, advance: Callable[[float], None]
) -> None:
    command = [program, "-b", "-n", "-r", "top.raw", "top.cir"]
    if KERNEL_LIMITS_CPU:  # the child then ends even if this process is killed
        command = [
            "/bin/sh",
            "-c",
            f'ulimit -c 0; ulimit -S -t {int(cpu_seconds) + 1}; exec "$@"',
            "sh",
            *command,
        ]
    environment = os.environ | {"OMP_THREAD_LIMIT": "1", "SPICE_ASCIIRAWFILE": "0"}
    done, patience = 0.0, 2 * cpu_seconds
    began = heard = time.monotonic()
    with open(folder / "ngspice.log", "wb") as log, open(folder / "ngspice.log", "rb") as reader:
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            while child.poll() is None:
                check_wanted()
                time.sleep(0.02)
                if news := reader.read():
                    heard = time.monotonic()
                    share = max([done, *(float(t) / end for t in _REACHED.findall(news))])
                    advance(share - done)
                    done = share
                elif time.monotonic() - heard > patience:
                    raise _Failure(f"hung: it was silent for {patience:.0f} s, {done:.0%} of the way")
                if not KERNEL_LIMITS_CPU and time.monotonic() - began > patience:
                    raise _Failure(f"hung: in {patience:.0f} s it got {done:.0%} of the way")
        finally:
            child.kill()
            child.wait()
    if KERNEL_LIMITS_CPU and child.returncode == -signal.SIGXCPU:
        raise _Failure(f"hung: in {cpu_seconds:.0f} s of CPU time it got {done:.0%} of the way")
    if child.returncode:
        raise _Failure(f"failed with status {child.returncode}, {done:.0%} of the way")
    advance(1 - done)


def read_raw(content: bytes) -> dict[str, Floats]:
    """The vectors of a binary raw file's first plot, which must be real."""
    header, marker, body = content.partition(b"Binary:\n")
    names = re.findall(r"^\t\d+\t(\S+)", header.decode(errors="replace"), re.MULTILINE)
    if not (marker and names) or len(body) < 8 * len(names):
        raise _Failure("wrote no results")
    stated = re.search(rb"No. Points: *(\d+)", header)  # 0 until the analysis is over
    points = min(len(body) // 8 // len(names), int(stated[1]) if stated and int(stated[1]) else len(body))
    table = np.frombuffer(body, np.float64, points * len(names)).reshape(-1, len(names))
    return {re.sub(r"^i\((@.*)\)$", r"\1", name): table[:, i] for i, name in enumerate(names)}


def _checked(path: Path, vectors: Sequence[str], end: float) -> tuple[Floats, dict[str, Floats]]:
    found = read_raw(path.read_bytes() if path.exists() else b"")
    times = next(iter(found.values()))
    if not times[-1] >= end * (1 - 1e-8):
        raise _Failure(f"ended early, at {times[-1]:g} of {end:g}")
    for name in vectors:
        if name not in found:
            raise _Failure(f"did not save {name}")
        if not np.isfinite(found[name]).all():
            raise _Failure(f"gave {name} a value that is not a number")
    return times, {name: found[name] for name in vectors}
