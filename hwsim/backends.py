"""What a back end must do, and the one table of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from hwsim import progress, spice
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Codes, Datapath, IntegerModel, Saturations
from hwsim.fixed.faults import with_flipped_bits
from hwsim.netlist import Batch, Kind, Netlist, Trace, gather
from hwsim.netlist.batch import Array
from hwsim.options import from_keywords, one_of
from hwsim.reference import Reference
from hwsim.spice.options import AnalogOptions

if TYPE_CHECKING:
    from hwsim.rtl.model import RtlModel, RtlRun


@dataclass(frozen=True)
class Options:
    """`engine` runs the RTL, and `faults` names the units to plant a fault in."""

    engine: str
    faults: Sequence[str]
    analog: AnalogOptions

    @classmethod
    def of(
        cls, backends: Sequence[str], engine: str, faults: Sequence[str], analog: Mapping[str, Any]
    ) -> Options:
        """Refuses an unknown back end, engine or option, and an option that none of these back ends would use."""
        for backend in backends:
            one_of("the back end", backend, *BACKENDS)
        one_of("the RTL engine", engine, "batchsim", "amaranth")
        options = from_keywords(AnalogOptions, {"faults": faults, **analog})
        if analog and all(BACKENDS[backend].family != "analog" for backend in backends):
            raise InputError(
                f"the option {next(iter(analog))!r} does not apply to the back end {' or '.join(backends)}"
            )
        return cls(engine, options.faults, options)


@dataclass(frozen=True)
class Observed:
    """Every signal that a back end can give, in one piece of the data.

    RTL also gives itself, its run, and the integer model's codes that the run must equal.
    """

    piece: Batch
    values: Mapping[str, Array]
    saturations: Mapping[str, Saturations] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    rtl: tuple[RtlModel, RtlRun, Codes] | None = None


class Backend(Protocol):
    """Some outputs of a design, ready to run. All values are on float's scale."""

    def outputs(self, batch: Batch, threads: int | None) -> Trace:
        """The outputs, by name."""

    def observe(self, batch: Batch) -> Iterator[Observed]:
        """The signals, for a cross-check."""


class Tracer(Protocol):
    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace: ...


@dataclass(frozen=True)
class _Traced:
    """A back end that can give any signal of the netlist."""

    net: Netlist
    model: Tracer

    def outputs(self, batch: Batch, threads: int | None) -> Trace:
        wires = self.net.outputs
        trace = self.model.trace(batch, sorted({name for wire in wires.values() for name in wire.sources}))
        values = {name: gather(self.net, wire, trace.values, batch.lengths) for name, wire in wires.items()}
        return replace(trace, values=values)

    def observe(self, batch: Batch) -> Iterator[Observed]:
        trace = self.model.trace(batch, list(self.net.signals))
        clipped = {name: Saturations(count) for name, count in trace.clipped.items()}
        yield Observed(batch, trace.values, clipped, trace.facts)


class _Fixed:
    def __init__(self, design: Design, outputs: Sequence[str] | None, options: Options) -> None:
        self.datapath = design.pruned_datapath(outputs)
        self.model = IntegerModel(with_flipped_bits(self.datapath, options.faults), tailored=True)
        self.outputs = _Traced(self.datapath.net, self.model).outputs

    def observe(self, batch: Batch) -> Iterator[Observed]:
        for piece in _pieces(self.datapath, batch, "Running the integer model"):
            codes = self.model.codes(piece, self.datapath.signals)
            yield Observed(piece, _Decoded(self.datapath, codes), codes.saturations)


class _Rtl:
    def __init__(self, design: Design, outputs: Sequence[str] | None, options: Options) -> None:
        self.datapath = design.rtl_datapath(outputs)
        self.architecture, self.options = design.architecture, options
        self.compiled: RtlModel | None = None

    def _compile(self, probes: Sequence[str]) -> RtlModel:
        from hwsim.rtl.model import RtlModel

        datapath = with_flipped_bits(self.datapath, self.options.faults)
        return RtlModel(datapath, self.architecture, probes, self.options.engine)

    def outputs(self, batch: Batch, threads: int | None) -> Trace:
        self.compiled = self.compiled or self._compile(())
        run, values = self.compiled.run(batch, threads), {}
        for name, wire in self.datapath.net.outputs.items():
            codes = run.outputs[name]
            values[name] = codes if wire.kind is Kind.INDEX else self.datapath.operand(wire).decode(codes)
        return replace(run.inside.trace(self.datapath, batch), values=values)

    def observe(self, batch: Batch) -> Iterator[Observed]:
        datapath = self.datapath
        model, rtl = IntegerModel(datapath), self._compile(datapath.signals)
        clocks = rtl.timing.pace * datapath.net.period
        facts = {"clocks per frame": clocks, "latency in clocks": rtl.timing.latency}

        def observed(piece: Batch) -> Observed:
            codes, run = model.codes(piece, datapath.signals), rtl.run(piece)
            values = _Decoded(datapath, run.inside)
            return Observed(piece, values, codes.saturations, facts, (rtl, run, codes))

        return map(observed, _pieces(datapath, batch, "Simulating the RTL and the integer model"))


class _Decoded(Mapping[str, Array]):
    """Codes on float's scale. Most signals are read only after a failure, so each is converted on demand."""

    def __init__(self, datapath: Datapath, codes: Codes) -> None:
        self._datapath, self._codes = datapath, codes.values

    def __getitem__(self, name: str) -> Array:
        return self._datapath.decode(name, self._codes[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._codes)

    def __len__(self) -> int:
        return len(self._codes)


def _pieces(datapath: Datapath, batch: Batch, description: str) -> Iterator[Batch]:
    with progress.task(description, int(batch.lengths.sum())) as advance:
        for piece in datapath.pieces(batch):
            yield piece
            advance(int(piece.lengths.sum()))


Maker = Callable[[Design, Sequence[str] | None, Options], Backend]


def _traced(model: Callable[[Netlist, AnalogOptions], Tracer]) -> Maker:
    def make(design: Design, outputs: Sequence[str] | None, options: Options) -> Backend:
        net = design.pruned_net(outputs)
        return _Traced(net, model(net, options.analog))

    return make


class Entry(NamedTuple):
    family: Literal["float", "digital", "analog"]
    make: Maker


BACKENDS = {
    "float": Entry("float", _traced(lambda net, _: Reference(net))),
    "fixed": Entry("digital", _Fixed),
    "rtl": Entry("digital", _Rtl),
    "spice": Entry("analog", _traced(lambda net, options: spice.Transistors(net, options))),
    "behavioral": Entry("analog", _traced(lambda net, options: spice.Behavioral(net, options))),
}
