"""One way to run a netlist, whatever the back end."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwsim.design import Design, as_design
from hwsim.errors import InputError
from hwsim.fixed import IntegerModel
from hwsim.netlist import Batch, Kind, Netlist, Trace, bind, gather, prune
from hwsim.netlist.batch import Array, evidence, impossible_rows, rows_per_sequence
from hwsim.netlist.paths import trace_states
from hwsim.netlist.wire import Ints
from hwsim.reference import Reference
from hwsim.rtl.limits import check_design_size

if TYPE_CHECKING:
    from hwsim.rtl.model import RtlModel

DIGITAL = ("fixed", "rtl")
ANALOG = {"spice": "Transistors", "behavioral": "Behavioral"}  # each one's class in hwsim.spice
BACKENDS = ("float", *DIGITAL, *ANALOG)


@dataclass(frozen=True, eq=False)
class Outputs(Mapping[str, Array]):
    """Each output by name: one row per frame, with the sequences end to end, on float's scale.

    `lengths` counts each sequence's rows. `overflow` and `impossible` are sticky within a sequence:
    a value left its format, or no state could explain a frame. `facts` describes an analog run.
    """

    arrays: Mapping[str, Array]
    lengths: Ints
    _flags: Callable[[], Trace] = field(repr=False)
    facts: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    @cached_property
    def overflow(self) -> NDArray[np.bool_]:
        return self._or_never(self._flags().overflow)

    @cached_property
    def impossible(self) -> NDArray[np.bool_]:
        return self._or_never(self._flags().impossible)

    def _or_never(self, flag: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
        return np.zeros(self.lengths.sum(), bool) if flag is None else flag


class Simulator:
    """A design on one back end. It is compiled once for each set of outputs, when first asked for them."""

    def __init__(
        self, design: Design, backend: str = "float", engine: str = "batchsim", **analog: Any
    ) -> None:
        check_backends([backend], analog)
        self.design, self.backend, self._engine, self._analog = design, backend, engine, analog
        self._compiled = cache(self._compile)

    def run(
        self,
        X: ArrayLike | Mapping[str, ArrayLike],
        lengths: ArrayLike | None = None,
        outputs: Sequence[str] | None = None,
        *,
        U: ArrayLike | None = None,
        threads: int | None = None,
    ) -> Outputs:
        """Run sequences that lie end to end in X, as in hmmlearn. `threads` limits the RTL engine's cores."""
        wanted = (
            [outputs]
            if isinstance(outputs, str)
            else outputs or self.design.outputs or self.design.net.output_names
        )
        net, model = self._compiled(tuple(wanted))
        batch = bind(net, X, lengths, U)
        if self.backend == "rtl":
            arrays, trace = _through_ports(model, batch, threads)
        else:
            trace = model.trace(
                batch, sorted({name for wire in net.outputs.values() for name in wire.sources})
            )
            arrays = {
                name: gather(net, wire, trace.values, batch.lengths) for name, wire in net.outputs.items()
            }
        rows = rows_per_sequence(batch.lengths, net.period)
        for name, wire in net.outputs.items():
            if wire.scalar or (wire.kind is Kind.INDEX and len(wire) == 1):
                arrays[name] = arrays[name][:, 0]
        if back := net.traceback:
            pointers = arrays[back.pointers].reshape(rows.sum(), -1)
            arrays[back.output] = back.labels[trace_states(back, pointers, arrays[back.last], rows)]

        def flags() -> Trace:
            # A circuit has no −∞, so for analog the host says what the model forbids.
            return trace if self.backend in DIGITAL else Trace({}, _impossible(net, batch))

        return Outputs({name: arrays[name] for name in wanted}, rows, flags, trace.facts)

    def _compile(self, outputs: tuple[str, ...]) -> tuple[Netlist, Any]:
        net = prune(self.design.net, outputs)
        if self.backend == "float":
            return net, Reference(net)
        if self.backend in ANALOG:
            return net, analog_backend(self.backend, net, **self._analog)
        if self.backend == "rtl":
            check_design_size(self.design, outputs)
        path = self.design.datapath.pruned(outputs)
        if self.backend == "fixed":
            return net, IntegerModel(path)
        from hwsim.rtl.model import RtlModel

        return net, RtlModel(path, self.design.fold, engine=self._engine)


def simulator(
    source: Netlist | Design,
    backend: str = "float",
    *,
    fold: bool | int | None = None,
    reloadable: bool | None = None,
    engine: str = "batchsim",
    **analog: Any,
) -> Simulator:
    """A netlist or a design on a back end: float, fixed, rtl or spice.

    `engine` runs the RTL: batchsim, or amaranth for Amaranth's own simulator. Other options, such as
    `pdk` and `corner`, go to an analog back end.
    """
    return Simulator(as_design(source, fold=fold, reloadable=reloadable), backend, engine, **analog)


def check_backends(backends: Sequence[str], analog: Mapping[str, Any]) -> None:
    """Refuse an unknown back end, and options that none of these would use."""
    for backend in backends:
        if backend not in BACKENDS:
            raise InputError(f"there is no back end {backend!r}; there are {', '.join(BACKENDS)}")
    if analog and not set(backends) & set(ANALOG):
        raise InputError(
            f"the option {next(iter(analog))!r} does not apply to the back end {' or '.join(backends)}"
        )


def analog_backend(backend: str, net: Netlist, **options: Any) -> Any:
    from hwsim import spice

    kind = getattr(spice, ANALOG[backend])
    try:
        inspect.signature(kind).bind(net, **options)
    except TypeError as error:
        raise InputError(f"the back end {backend} {error}") from None
    return kind(net, **options)


def _through_ports(model: RtlModel, batch: Batch, threads: int | None) -> tuple[dict[str, Array], Trace]:
    path, run = model.datapath, model.run(batch, threads)
    arrays = {
        name: run.outputs[name] if wire.kind is Kind.INDEX else path.operand(wire).decode(run.outputs[name])
        for name, wire in path.net.outputs.items()
    }
    return arrays, run.inside.trace(path, batch)


def _impossible(net: Netlist, batch: Batch) -> NDArray[np.bool_]:
    return impossible_rows(net, Reference(net).trace(batch, evidence(net)).values, batch.lengths)
