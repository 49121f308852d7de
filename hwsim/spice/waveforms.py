"""The voltages of a chip's nodes through a run in ngspice, and their files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from hwsim.errors import InputError
from hwsim.files import replacing
from hwsim.netlist.wire import Floats, Ints
from hwsim.spice.ngspice.hierarchy import Hierarchy, terminals

SUFFIXES = ".raw", ".csv"


def chosen(chip: Hierarchy, patterns: Sequence[str]) -> dict[str, str]:
    """The nodes that match any of these shell patterns, or else those of the top level; each with its vector."""
    paths = [path for path in chip.paths.values() if path != "0"]
    for unit in chip.top.blocks:
        for cell in (cell for cell in unit.blocks if cell.call):
            inner = {node for device in cell.devices.values() for node in terminals(device)} - {
                "0",
                *cell.ports,
            }
            paths += [f"xchip.x{unit.name}.x{cell.name}.{node}" for node in sorted(inner)]
    nodes = {path.removeprefix("xchip."): f"v({path})" for path in paths}
    names = [name for name in nodes if "." not in name] * (not patterns)
    for pattern in (pattern.lower().removeprefix("xchip.") for pattern in patterns):
        if not (found := [name for name in nodes if fnmatchcase(name, pattern)]):
            near = get_close_matches(pattern, nodes, 5, 0)
            raise InputError(f"the chip has no node {pattern!r}; the nearest are {', '.join(near)}")
        names += found
    return {name: nodes[name] for name in names}


@dataclass(frozen=True)
class Waveforms:
    """`volts` has each node at the times `seconds`. `steps` is the row of the data then, or −1 during a power-up."""

    seconds: Floats
    steps: Ints
    volts: dict[str, Floats]

    @classmethod
    def end_to_end(cls, runs: Sequence[Waveforms]) -> Waveforms:
        starts = np.cumsum([0, *(run.seconds[-1] for run in runs)])
        firsts = np.cumsum([0, *(run.steps[-1] + 1 for run in runs)])
        return cls(
            np.concatenate([run.seconds + start for run, start in zip(runs, starts, strict=False)]),
            np.concatenate([run.steps + n * (run.steps >= 0) for run, n in zip(runs, firsts, strict=False)]),
            {name: np.concatenate([run.volts[name] for run in runs]) for name in runs[0].volts},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """As CSV if the name ends so, and else as a raw file of ngspice's."""
        table = np.column_stack([self.seconds, self.steps, *self.volts.values()])
        with replacing(path) as scratch:
            if Path(path).suffix.lower() == ".csv":
                header = ",".join(["seconds", "step", *self.volts])
                np.savetxt(
                    scratch,
                    table,
                    ["%.12g", "%d", *["%.7g"] * len(self.volts)],
                    ",",
                    header=header,
                    comments="",
                )
                return
            vectors = ["time\ttime", "step\tnotype", *(f"v({name})\tvoltage" for name in self.volts)]
            lines = ["Title: hwsim waveforms", "Date: none", "Plotname: Transient Analysis", "Flags: real"]
            lines += [f"No. Variables: {len(vectors)}", f"No. Points: {len(table)}", "Variables:"]
            lines += [f"\t{i}\t{vector}" for i, vector in enumerate(vectors)]
            scratch.write_bytes("\n".join([*lines, "Binary:\n"]).encode() + table.tobytes())
