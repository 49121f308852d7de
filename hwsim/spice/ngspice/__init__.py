"""Running ngspice as a child process, and trusting nothing that it leaves until it is checked."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from hwsim.errors import ToolError
from hwsim.files import cache_folder, write_whole
from hwsim.netlist.wire import Floats
from hwsim.tools import TOOLS

_REACHED = re.compile(rb"Reference value *: *([0-9.]+e[-+]\d\d)")
_COMPLAINT = re.compile(r"error|too small|singular|aborted|fatal|could not|can't|unknown", re.IGNORECASE)


def find_ngspice() -> str:
    if path := shutil.which("ngspice"):
        return path
    advice = next(tool.advice for tool in TOOLS if tool.program == "ngspice")
    raise ToolError(f"ngspice is not installed, and the analog back ends need it. Install it with {advice}")


@cache
def _program_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def run_key(*texts: str) -> str:
    """Names a run by its content, and by the ngspice that would make it."""
    return hashlib.sha256("\0".join([_program_digest(find_ngspice()), *texts]).encode()).hexdigest()[:32]


def simulate(
    deck: str,
    vectors: Sequence[str],
    end: float,
    cpu_seconds: float,
    advance: Callable[[float], None] = lambda share: None,
    stop: threading.Event | None = None,
) -> tuple[Floats, dict[str, Floats]]:
    """An analysis that must reach `end`: its time points, and these vectors at them.

    `advance` is told each further share of the run that is done. Setting `stop` abandons the run.
    """
    program = find_ngspice()
    with tempfile.TemporaryDirectory(prefix="hwsim-") as scratch:
        folder = Path(scratch)
        (folder / "top.cir").write_text(deck, encoding="utf-8")
        try:
            _run(program, folder, end, cpu_seconds, advance, stop or threading.Event())
            return _checked(folder / "top.raw", vectors, end)
        except _Failure as failure:
            log = (folder / "ngspice.log").read_text(encoding="utf-8", errors="replace")
            kept = cache_folder("failed") / run_key(deck)
            write_whole(kept / "top.cir", deck)
            write_whole(kept / "ngspice.log", log)
            said = [line.strip()[:200] for line in log.splitlines() if _COMPLAINT.search(line)]
            because = f' It said: "{" ".join(said[:2])}".' if said else ""
            raise ToolError(f"ngspice {failure}.{because} The deck and the log are kept in {kept}") from None


class _Failure(Exception):
    """Completes the sentence "ngspice …"."""


def _run(
    program: str,
    folder: Path,
    end: float,
    cpu_seconds: float,
    advance: Callable[[float], None],
    stop: threading.Event,
) -> None:
    # The kernel holds the limit, so the child ends even if this process is killed.
    limited = ["/bin/sh", "-c", f'ulimit -c 0; ulimit -S -t {int(cpu_seconds) + 1}; exec "$@"', "sh"]
    command = [*limited, program, "-b", "-n", "-r", "top.raw", "top.cir"]
    environment = os.environ | {"OMP_THREAD_LIMIT": "1", "SPICE_ASCIIRAWFILE": "0"}
    done, heard = 0.0, time.monotonic()
    with open(folder / "ngspice.log", "wb") as log, open(folder / "ngspice.log", "rb") as reader:
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            while child.poll() is None:
                if stop.wait(0.02):
                    raise ToolError("the run was abandoned")
                if news := reader.read():
                    heard = time.monotonic()
                    share = max([done, *(float(t) / end for t in _REACHED.findall(news))])
                    advance(share - done)
                    done = share
                elif time.monotonic() - heard > 2 * cpu_seconds:
                    raise _Failure(f"hung: it was silent for {2 * cpu_seconds:.0f} s, {done:.0%} of the way")
        finally:
            child.kill()
            child.wait()
    if child.returncode == -signal.SIGXCPU:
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
