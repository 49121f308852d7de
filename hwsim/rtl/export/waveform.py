"""An RTL run as a VCD waveform, with every signal under the user's name and at its own clock cycle."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from vcd import VCDWriter

from hwsim.errors import InputError
from hwsim.files import replacing
from hwsim.fixed import Datapath, Format
from hwsim.netlist import Batch
from hwsim.netlist.batch import frame_numbers, kept_rows, rows_per_sequence
from hwsim.netlist.wire import Ints
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.model import RtlModel
from hwsim.rtl.stream import identifiers

MOST_VALUES = 20_000_000


def write_vcd(
    datapath: Datapath,
    architecture: Architecture,
    batch: Batch,
    target: str | os.PathLike[str],
    engine: str = "batchsim",
) -> None:
    """The scope `units` has every signal, and `outputs` what leaves the port. A clock cycle is 10 ns.

    Each element is shown as its bits and, under `real`, as the number that they stand for. The
    sequences follow one another without stalls.
    """
    net, lengths = datapath.net, batch.lengths
    total = sum(int(rows_per_sequence(lengths, s.period).sum()) * s.size for s in net.signals.values())
    if total > MOST_VALUES:
        raise InputError(
            f"the waveform would hold {total:,} values, and the limit is {MOST_VALUES:,}; use fewer sequences"
        )
    rtl = RtlModel(datapath, architecture, datapath.signals, engine)
    run, timing = rtl.run(batch), rtl.timing
    starts = np.cumsum([0, *(rtl.accepted(n)[-1] + max(timing.interval.values()) for n in lengths)])
    changes: list[tuple[int, Any, Any]] = []

    def leaving(length: int) -> Ints:
        return rtl.accepted(length)[kept_rows(np.array([length]), 1, net.period), None] + timing.latency

    def show(scope: str, name: str, form: Format, codes: Ints, when: Callable[[int], Ints]) -> None:
        cycles = np.concatenate([start + when(n) for start, n in zip(starts, lengths, strict=False)])
        cycles = np.broadcast_to(cycles, codes.shape)
        views: list[tuple[Any, ...]] = [((), "wire", form.bits, form.to_port(codes) & ((1 << form.bits) - 1))]
        if not form.levels:
            views.append((("real",), "real", 64, form.decode(codes)))
        for view, kind, bits, values in views:
            for j in range(codes.shape[1]):
                variable = writer.register_var(("top", scope, name, *view), f"{name}_{j}", kind, bits)
                changes.extend(
                    zip(cycles[:, j].tolist(), [variable] * len(values), values[:, j].tolist(), strict=True)
                )

    with replacing(target) as scratch, scratch.open("w") as file, VCDWriter(file, "1 ns", date="") as writer:
        counts = {"sequence": np.repeat(np.arange(len(lengths)), lengths), "step": frame_numbers(lengths)}
        for name, count in counts.items():
            show("stream", name, Format.index(2**31), count[:, None], lambda n: rtl.accepted(n)[:, None])
        for name, flag in {"overflow": run.inside.overflow, "impossible": run.inside.impossible}.items():
            show("stream", name, Format.index(2), flag[:, None].astype(np.int64), leaving)
        for name, shown in identifiers(net.outputs).items():
            show("outputs", shown, datapath.operand(net.outputs[name]), run.outputs[name], leaving)
        for name, shown in identifiers(datapath.signals).items():
            show("units", shown, datapath.formats[name], run.inside.values[name], partial(rtl.cycles, name))
        for cycle, variable, value in sorted(changes, key=lambda change: change[0]):
            writer.change(variable, 10 * cycle, value)
