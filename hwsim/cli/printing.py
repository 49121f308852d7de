"""Results as text on standard output."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hwsim import progress
from hwsim.crosscheck.decisions import truth, unexplained
from hwsim.crosscheck.summary import counted, fact_lines
from hwsim.fixed import Datapath
from hwsim.fixed.seen import longest_safe, seen_ranges
from hwsim.io import Dataset
from hwsim.netlist import Batch, Netlist, bind
from hwsim.netlist.batch import locate
from hwsim.simulate import Outputs


def print_run(net: Netlist, data: Dataset, found: Outputs, backend: str) -> None:
    """A line per sequence: its decision, or each frame's; without a decision, its last frame's outputs."""
    decision = net.decision if net.decision and net.decision.output in found else None
    names, ends = [printable(name) for name in data.names], np.cumsum(found.lengths)
    labels = [printable(label) for label in decision.labels] if decision else []
    path = net.traceback.output if net.traceback and net.traceback.output in found else None
    batch, decided = bind(net, data), np.array(found[decision.output] if decision else [])
    if decision and decision.at_end and not decided[ends - 1].all():  # a tie at −∞ goes to the first model
        decided[ends[unexplained(net, batch)] - 1] = -1
    for name, end, length in zip(names, ends, found.lengths, strict=True):
        rows = slice(end - length, end)
        if decision is None:
            text = "; ".join(
                f"{printable(output)} {_numbers(values[rows] if output == path else values[end - 1])}"
                for output, values in found.items()
            )
        elif decision.when:
            at = np.flatnonzero(found[decision.when][rows])
            said = [labels[i] if labels else str(i) for i in decided[rows][at].tolist()]
            text = ", ".join(f"{word} in frame {frame}" for word, frame in zip(said, at, strict=True))
        else:
            answers = decided[rows].tolist()[-1 if decision.at_end else 0 :]
            text = " ".join("no model fits" if i < 0 else labels[i] if labels else str(i) for i in answers)
            text += f" (path {_numbers(found[path][rows])})" if path else ""
        if found.impossible[end - 1]:
            text += f" (impossible from frame {found.impossible[rows].argmax()}: no state explains it)"
        print(f"{name}: {text}")
    if decision and (right := truth(net, batch)):
        share, total = right.share_right(decided), len(right.rows)
        text = f"accuracy ({backend}, simulated): {share:.1%}, {round(share * total):,} of {total:,}"
        if right.baseline is not None:
            text += f"; repeating the last symbol: {np.mean(right.baseline == right.answers):.1%}"
        elif total < len(names):
            text += f"; left out: {counted(len(names) - total, 'sequence')} whose label names no model"
        print(text)
    for line in fact_lines(found.facts):
        progress.note(line)
    if found.overflow.any():
        sequence, frame = locate(found.lengths, int(found.overflow.argmax()))
        count = counted(int(found.overflow[ends - 1].sum()), "sequence")
        progress.note(
            f"A value overflowed its format in {count}, first in {names[sequence]}, frame {frame}; "
            "`hwsim check` names the unit."
        )


def print_formats(datapath: Datapath, batch: Batch | None = None) -> None:
    """Each signal and each parameter from a model; with data, also the range that it reached there."""
    seen = seen_ranges(datapath, batch) if batch else {}
    rows = [["name", "values", "bits", "format", "proven range", "saturates", "seen in the data"]]
    for unit in datapath.net.units:
        signals = [signal.name for signal in unit.signals if signal.name in datapath.signals]
        for name in [*signals, *(name for name, p in unit.parameters.items() if p.learned and p.values.size)]:
            form, held = datapath.formats[name], datapath.bounds[0][name]
            saturates = datapath.saturation(name) if name == unit.name else ""
            cells = printable(name), held.low.size, form.bits, form, held, saturates, seen.get(name, "")
            rows.append(list(map(str, cells)))
    print_table(rows if seen else [row[:-1] for row in rows])
    if (steps := longest_safe(datapath)) is not None:
        print(f"Running totals provably do not overflow in a sequence of up to {steps:,} steps.")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def printable(text: str) -> str:
    """A user's name, with nothing in it that a terminal would obey."""
    return text if text.isprintable() else repr(text)


def _numbers(values: ArrayLike) -> str:
    return " ".join(f"{value:.6g}" for value in np.atleast_1d(values))
