"""Running Yosys and nextpnr, with each run's results cached by everything that went into it."""

from __future__ import annotations

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_dir

from hwsim import progress
from hwsim.cache import cached
from hwsim.errors import ToolError

# Yosys commands that leave `top` with one module for each unit, which holds that unit's memories.
MERGE_MEMORIES = (
    "hierarchy -top top",
    "proc",
    "setattr -set keep_hierarchy 1 top/t:top_u_*",
    "flatten -noscopeinfo",
    "setattr -unset keep_hierarchy",
)


def locate(program: str) -> tuple[list[str], str]:
    """The command for `yosys` or `nextpnr-FAMILY`, and text that changes when the program does.

    The environment's choice comes first, then the WebAssembly build of the `synth` extra, then PATH.
    """
    variable = program.upper().replace("-", "_")
    chosen = os.environ.get(variable)
    if not chosen:
        with suppress(metadata.PackageNotFoundError):
            version = metadata.version(f"yowasp-{program}")
            name = variable.lower()
            code = f"import sys, yowasp_{name} as tool; sys.exit(tool.run_{name}(sys.argv[1:]))"
            return [sys.executable, "-c", code], f"yowasp-{program} {version}"
    if not (found := shutil.which(chosen or program)):
        fault = f"{variable} is {chosen!r}, which is not a program" if chosen else f"{program} was not found"
        raise ToolError(
            f"{fault}; run `pip install '.[synth]'` in hwsim's folder, or set {variable} to a native build"
        )
    path = Path(found).absolute()
    return [str(path)], f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}"


def run(
    program: str, arguments: Sequence[str], given: Mapping[str, str | bytes], wanted: Sequence[str]
) -> dict[str, str]:
    """The `wanted` files that a program writes in a folder that holds the `given` ones."""
    command, identity = locate(program)

    def results() -> bytes:
        # WebAssembly builds have a temporary folder of their own, so every path is relative.
        with tempfile.TemporaryDirectory(prefix="hwsim-") as scratch, progress.task(f"Running {program}"):
            folder = Path(scratch)
            for name, content in given.items():
                (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
            if identity.startswith("yowasp-"):
                _compile_once(program, tuple(command))
            _execute(program, [*command, *arguments], folder)
            if missing := [name for name in wanted if not (folder / name).exists()]:
                raise ToolError(f"{program} did not write {missing[0]}")
            found = {name: (folder / name).read_text("utf-8", "replace") for name in wanted}
        return gzip.compress(json.dumps(found).encode(), 1)

    inputs = [json.dumps([identity, arguments, list(given), wanted]), *given.values()]
    return dict(json.loads(gzip.decompress(cached("synth", inputs, results))))


def yosys(script: Sequence[str], given: Mapping[str, str | bytes], wanted: Sequence[str]) -> dict[str, str]:
    return run("yosys", ["-q", "run.ys"], {**given, "run.ys": "\n".join(script) + "\n"}, wanted)


@cache
def _compile_once(program: str, command: tuple[str, ...]) -> None:
    """A WebAssembly build's first call writes its machine code in place, which would crash another run."""
    machine_code = Path(os.environ.get("YOWASP_CACHE_DIR") or user_cache_dir("YoWASP", appauthor=False))
    with ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        with suppress(OSError):  # in a read-only folder, no run writes it
            stack.enter_context(FileLock(machine_code / f"hwsim-{program}.lock"))
        _execute(program, [*command, "--version"], Path(folder))


def _execute(program: str, command: Sequence[str], folder: Path) -> None:
    said = []
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ToolError(f"cannot run {program}: {error.strerror}") from error
    with process:
        for line in process.stdout or ():
            if line.startswith("Preparing to run"):
                progress.note(f"The first call of {program} compiles it, which takes up to two minutes.")
            said.append(line.strip())
    if process.returncode:
        errors = [line for line in said if "ERROR" in line] or said[-3:]
        raise ToolError(f"{program} failed with status {process.returncode}: {' '.join(errors)[-500:]}")
