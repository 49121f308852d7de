"""The back ends as a cross-check sees them: each gives every signal that it can, a piece of the data at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hwsim import progress
from hwsim.crosscheck.closeness import Values
from hwsim.crosscheck.verdicts import Divergence, Exactness
from hwsim.fixed import Codes, Datapath, IntegerModel, Saturations
from hwsim.fixed.faults import with_flipped_bits
from hwsim.netlist import Batch, Netlist
from hwsim.netlist.batch import Array
from hwsim.simulate import analog_backend


@dataclass(frozen=True)
class Observed:
    """One piece. For RTL, `cycle` gives the clock cycle in which a signal is complete for a step."""

    piece: Batch
    values: Values
    saturations: Mapping[str, Saturations] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    exact: Exactness | None = None
    inexact_at: Divergence | None = None
    cycle: Callable[[str, int], int] | None = None


class _Decoded(Mapping[str, Array]):
    """Codes on float's scale. Most signals are read only after a failure, so each is converted on demand."""

    def __init__(self, path: Datapath, codes: Codes) -> None:
        self._path, self._codes = path, codes.values

    def __getitem__(self, name: str) -> Array:
        return self._path.decode(name, self._codes[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._codes)

    def __len__(self) -> int:
        return len(self._codes)


def observe_fixed(path: Datapath, batch: Batch, faults: Sequence[str]) -> Iterator[Observed]:
    model = IntegerModel(with_flipped_bits(path, faults))
    for piece in _shown(path, batch, "Running the integer model"):
        codes = model.codes(piece, path.signals)
        yield Observed(piece, _Decoded(path, codes), codes.saturations)


def observe_rtl(
    path: Datapath, batch: Batch, faults: Sequence[str], fold: bool | int, engine: str
) -> Iterator[Observed]:
    from hwsim.crosscheck.exact import exactness
    from hwsim.rtl.model import RtlModel

    model, rtl = IntegerModel(path), RtlModel(with_flipped_bits(path, faults), fold, path.signals, engine)
    facts = {
        "clocks per frame": int(rtl.accepted(path.net.period + 1)[-1]),
        "latency in clocks": rtl.top.timing.latency,
    }

    def observed(piece: Batch) -> Observed:
        codes, run = model.codes(piece, path.signals), rtl.run(piece)
        exact, where = exactness(path, rtl, codes, run, piece)
        return Observed(piece, _Decoded(path, run.inside), codes.saturations, facts, exact, where, rtl.cycle)

    return map(observed, _shown(path, batch, "Simulating the RTL and the integer model"))


def observe_analog(
    backend: str, net: Netlist, batch: Batch, faults: Sequence[str], options: Mapping[str, Any]
) -> Iterator[Observed]:
    trace = analog_backend(backend, net, faults=tuple(faults), **options).trace(batch, list(net.signals))
    yield Observed(batch, trace.values, facts=trace.facts)


def _shown(path: Datapath, batch: Batch, description: str) -> Iterator[Batch]:
    with progress.task(description, int(batch.lengths.sum())) as advance:
        for piece in path.pieces(batch):
            yield piece
            advance(int(piece.lengths.sum()))
