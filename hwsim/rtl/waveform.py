"""An RTL run as a VCD waveform, with every signal under the user's name and at its own clock cycle."""

from __future__ import annotations

import os

import numpy as np
from vcd import VCDWriter

from hwsim.errors import InputError
from hwsim.files import replacing
from hwsim.fixed import Datapath
from hwsim.netlist import Batch, Kind
from hwsim.netlist.batch import rows_per_sequence
from hwsim.rtl.model import RtlModel
from hwsim.rtl.stream import identifiers

MOST_VALUES = 20_000_000


def write_vcd(
    path: Datapath, fold: bool | int, batch: Batch, target: str | os.PathLike[str], engine: str = "batchsim"
) -> None:
    """Each element is shown as its bits and, under `real`, as the number that they stand for.

    A clock cycle is 10 ns. The sequences follow one another without stalls.
    """
    signals = [path.net.signals[name] for name in path.signals]
    total = sum(int(rows_per_sequence(batch.lengths, s.period).sum()) * s.size for s in signals)
    if total > MOST_VALUES:
        raise InputError(
            f"the waveform would hold {total:,} values, and the limit is {MOST_VALUES:,}; use fewer sequences"
        )
    rtl = RtlModel(path, fold, path.signals, engine)
    codes, names = rtl.run(batch).inside.values, identifiers(path.signals)
    starts = np.cumsum(
        [0, *(rtl.accepted(n)[-1] + max(rtl.top.timing.interval.values()) for n in batch.lengths)]
    )
    with replacing(target) as scratch, scratch.open("w") as file, VCDWriter(file, "1 ns", date="") as writer:
        counters = [writer.register_var("top", name, "integer", 32) for name in ("sequence", "step")]
        changes = [
            (int(start + cycle), counter, value)
            for number, (start, length) in enumerate(zip(starts, batch.lengths, strict=False))
            for step, cycle in enumerate(rtl.accepted(length))
            for counter, value in zip(counters, (number, step), strict=True)
        ]
        for signal in signals:
            form, name = path.formats[signal.name], names[signal.name]
            cycles = np.concatenate(
                [start + rtl.cycles(signal.name, n) for start, n in zip(starts, batch.lengths, strict=False)]
            )
            views: list[tuple[str, str, int, np.ndarray]] = [
                ("bits", "wire", form.bits, form.to_port(codes[signal.name]) & ((1 << form.bits) - 1))
            ]
            if signal.kind is not Kind.INDEX:
                views.append(("real", "real", 64, form.decode(codes[signal.name])))
            for view, kind, bits, values in views:
                for j in range(signal.size):
                    variable = writer.register_var(("top", view, name), f"{name}_{j}", kind, bits)
                    changes += zip(
                        cycles[:, j].tolist(), [variable] * len(values), values[:, j].tolist(), strict=True
                    )
        for cycle, variable, value in sorted(changes, key=lambda change: change[0]):
            writer.change(variable, 10 * cycle, value)
