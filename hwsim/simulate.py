"""One way to run a netlist, whatever the back end."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwsim import spice
from hwsim.backends import BACKENDS, Options
from hwsim.design import Design, Source, as_design
from hwsim.errors import InputError
from hwsim.io.outputs import check_output
from hwsim.netlist import Kind, bind
from hwsim.netlist.batch import Array, Data, evidence, impossible_rows, rows_per_sequence
from hwsim.netlist.paths import trace_states
from hwsim.netlist.wire import Ints
from hwsim.options import one_of, refusing_unknown
from hwsim.reference import Reference
from hwsim.rtl.architecture import Fold


@dataclass(frozen=True, eq=False)
class Outputs(Mapping[str, Array]):
    """Each output by name: one row per frame, with the sequences end to end, on float's scale.

    `lengths` counts each sequence's rows. `overflow` and `impossible` are sticky within a sequence:
    a value left its format, or no state could explain a frame. `facts` describes an analog run.
    """

    arrays: Mapping[str, Array]
    lengths: Ints
    overflow: NDArray[np.bool_]
    _impossible: Callable[[], NDArray[np.bool_]] = field(repr=False)
    facts: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    @cached_property
    def impossible(self) -> NDArray[np.bool_]:
        return self._impossible()


class Simulator:
    """A design on one back end. It is compiled once for each set of outputs, when first asked for them."""

    def __init__(self, design: Design, backend: str, options: Options) -> None:
        self.design, self.backend, self.options = design, backend, options
        self._compiled = cache(
            lambda names: (design.pruned_net(names), BACKENDS[backend].make(design, names, options))
        )

    def wanted(self, outputs: Sequence[str] | None) -> tuple[str, ...]:
        named = [outputs] if isinstance(outputs, str) else outputs or self.design.outputs
        return tuple(named or self.design.net.output_names)

    @refusing_unknown
    def run(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        outputs: Sequence[str] | None = None,
        *,
        U: ArrayLike | None = None,
        threads: int | None = None,
    ) -> Outputs:
        """Run the data, as `hwsim.run` does. `threads` limits the RTL engine's cores."""
        wanted = self.wanted(outputs)
        net, model = self._compiled(wanted)
        batch = bind(net, X, lengths, U)
        trace = model.outputs(batch, threads)
        arrays, rows = dict(trace.values), rows_per_sequence(batch.lengths, net.period)
        for name, wire in net.outputs.items():
            if wire.scalar or (wire.kind is Kind.INDEX and len(wire) == 1):
                arrays[name] = arrays[name][:, 0]
        if back := net.traceback:
            pointers = arrays[back.pointers].reshape(rows.sum(), -1)
            arrays[back.output] = back.labels[trace_states(back, pointers, arrays[back.last], rows)]

        def or_never(flag: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
            return np.zeros(rows.sum(), bool) if flag is None else flag

        def impossible() -> NDArray[np.bool_]:
            if BACKENDS[self.backend].family == "digital":
                return or_never(trace.impossible)
            # A circuit has no −∞, so for analog the host says what the model forbids.
            return impossible_rows(net, Reference(net).trace(batch, evidence(net)).values, batch.lengths)

        kept = {name: arrays[name] for name in wanted}
        return Outputs(kept, rows, or_never(trace.overflow), impossible, trace.facts)


def simulator(
    source: Source,
    backend: str = "float",
    *,
    fold: Fold | None = None,
    reloadable: bool | None = None,
    engine: str = "batchsim",
    **analog: Any,
) -> Simulator:
    """A design on one back end, to compile once and `run` many times.

    Args:
        source, fold, reloadable: The design.
        backend: `float`, `fixed`, `rtl`, `spice` or `behavioral`.
        engine: What runs the RTL: `batchsim`, or `amaranth` for Amaranth's own simulator.
        analog: Fields of `AnalogOptions`, such as `pdk` and `corner`.

    Raises:
        InputError: An unknown back end or option, or one that does not apply.
    """
    design = as_design(source, fold=fold, reloadable=reloadable)
    return Simulator(design, backend, Options.of([backend], engine, (), analog))


def run(
    source: Source,
    X: Data,
    lengths: ArrayLike | None = None,
    backend: str = "float",
    *,
    U: ArrayLike | None = None,
    outputs: Sequence[str] | None = None,
    vcd: str | os.PathLike[str] | None = None,
    waves: str | os.PathLike[str] | None = None,
    nodes: Sequence[str] = (),
    **options: Any,
) -> Outputs:
    """Run data through one back end.

    Args:
        source, backend, options: As for `simulator`.
        X, lengths, U: The data.
        outputs: The ones to compute; by default the design's, or all.
        vcd: With `rtl`, a file for the waveform of every signal.
        waves, nodes: With `spice`, a `.raw` or `.csv` file for the voltages of these nodes, named as in
            `chip.spice` or by shell patterns. By default, those between the units.

    Returns:
        Each output by name, with a row per frame.

    Raises:
        InputError: The data does not suit the design, or an option is wrong.
        ToolError: ngspice is missing, or its run cannot be trusted.
    """
    sim = simulator(source, backend, **options)
    if vcd and backend != "rtl":
        raise InputError("a waveform (vcd) needs --backend rtl")
    if vcd:
        from hwsim.rtl.export.waveform import write_vcd

        check_output(vcd, "a waveform")
        datapath = sim.design.rtl_datapath()
        batch = bind(datapath.net, X, lengths, U)
        write_vcd(datapath, sim.design.architecture, batch, vcd, sim.options.engine)
    if waves is not None or nodes:
        if backend != "spice" or waves is None:
            raise InputError("node voltages need --backend spice, and a file to go to (--waves)")
        from hwsim.spice.waveforms import SUFFIXES

        one_of("the waveform's suffix", Path(waves).suffix.lower(), *SUFFIXES)
        check_output(waves, "a file of node voltages")
        net = sim.design.pruned_net(sim.wanted(outputs))
        # This run leaves its readings in the cache, where the next line finds them.
        spice.Transistors(net, sim.options.analog).waveforms(bind(net, X, lengths, U), nodes).save(waves)
    return sim.run(X, lengths, outputs, U=U)
