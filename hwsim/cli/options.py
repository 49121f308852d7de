"""The arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hwsim import progress
from hwsim.errors import InputError
from hwsim.executor import cluster

if TYPE_CHECKING:
    from hwsim.design import Design
    from hwsim.fixed import Format
    from hwsim.io import Dataset
    from hwsim.rtl.architecture import Fold

Data = Annotated[Path, Argument(metavar="DATA", help="A data file, or a folder of recordings.")]
OptionalData = Annotated[
    Path | None, Argument(metavar="[DATA]", help="The stimulus; by default it is made up.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")]
Cells = Annotated[
    Path | None,
    Option(metavar="FILE", help="spice: your own subcircuits, in place of the cells of their names."),
]
FrameRate = Annotated[
    float | None, Option(metavar="HZ", help="Frames out each second; by default the front end's, or 100.")
]
Engine = Annotated[str, Option(help="What runs the RTL: batchsim, or amaranth for Amaranth's own simulator.")]


@dataclass(frozen=True)
class Source:
    """A model or design file, and the choices that make a design of it."""

    source: Annotated[Path, Argument(metavar="SOURCE", help="A model file, an ONNX file or a design file.")]
    network: Annotated[
        str | None, Option(help="predictor, classifier, viterbi or neural; by default, whichever suits.")
    ] = None
    outputs: Annotated[str | None, Option(metavar="A,B", help="Only these outputs.")] = None
    forgetting: Annotated[
        float | None, Option(metavar="EPS", help="classifier: add this to every state.")
    ] = None
    horizon: Annotated[int | None, Option(help="predictor: predict this many frames ahead.")] = None
    lag: Annotated[int | None, Option(help="predictor: smooth the state with this lag.")] = None
    path: Annotated[bool, Option("--path", help="viterbi: also give the winner's states.")] = False
    force_end: Annotated[bool, Option("--force-end", help="viterbi: a path must end in the last state.")] = (
        False
    )
    picker: Annotated[str | None, Option(help="How maxima are built: compare, threshold or inhibition.")] = (
        None
    )
    depth: Annotated[int | None, Option(help="Rounds of lateral inhibition.")] = None
    domain: Annotated[str | None, Option(help="linear or log; by default, whichever is safe.")] = None
    frames: Annotated[
        int | None, Option(metavar="N", help="ONNX: how many frames a net of free length sees.")
    ] = None
    hop: Annotated[int | None, Option(metavar="N", help="ONNX: work out the whole net once in N frames.")] = (
        None
    )
    time_axis: Annotated[
        int | None, Option(metavar="N", help="ONNX: the input's axis that rows step along.")
    ] = None
    labels: Annotated[str | None, Option(metavar="A,B", help="ONNX: the names of the classes.")] = None
    frontend: Annotated[
        str | None, Option(metavar="NAME[:RATE]", help="ONNX: take recordings through this front end.")
    ] = None
    input_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="ONNX: the inputs that hardware must hold."),
    ] = None
    fold: Annotated[bool, Option("--fold", help="Share the arithmetic, and keep the data in RAM.")] = False
    fold_factor: Annotated[
        int | None, Option(min=1, help="Fold so that a unit takes about this many clocks.")
    ] = None
    reloadable: Annotated[bool, Option("--reloadable", help="Write the weights through a port.")] = False
    longest: Annotated[int | None, Option(min=1, help="Size running totals for this many frames.")] = None
    format: Annotated[
        list[str] | None, Option(metavar="NAME=FORMAT", help="Pin a format, as in state=u1.9.")
    ] = None

    def design(self, data: Path | None = None) -> "Design":
        from hwsim.design import as_design, design_for
        from hwsim.sources import load

        options = _given(self, "forgetting", "horizon", "lag", "picker", "depth", "domain")
        outputs = None if self.outputs is None else [name.strip() for name in self.outputs.split(",")]
        options |= {"path": True} if self.path or "path" in (outputs or ()) else {}
        options |= {"force_end": True} if self.force_end else {}
        labels = None if self.labels is None else [name.strip() for name in self.labels.split(",")]
        of_graph = _given(self, "frames", "hop", "time_axis", "input_range", "frontend")
        loaded = load(self.source, data=data, labels=labels, **of_graph)
        design = design_for(loaded, self.network, **options)
        return as_design(
            design,
            outputs=outputs and list(dict.fromkeys([*outputs, *["path"] * self.path])),
            fold=self.architecture(),
            reloadable=self.reloadable or None,
            longest=self.longest,
            formats={**design.formats, **self.pins()},
        )

    def with_data(self, data: Path) -> tuple["Design", "Dataset"]:
        from hwsim.sources import data_for

        design = self.design(data)
        return design, data_for(design, data)

    def architecture(self) -> "Fold | None":
        from hwsim.rtl.architecture import Architecture

        return Architecture(self.fold_factor) if self.fold_factor else self.fold or None

    def pins(self) -> dict[str, "Format"]:
        from hwsim.fixed import Format

        pins = {}
        for pin in self.format or ():
            name, equals, text = pin.rpartition("=")
            if not equals:
                raise InputError(f"--format {pin}: write NAME=FORMAT, as in state=u1.9")
            pins[name] = Format.parse(text)
        return pins


@dataclass(frozen=True)
class Analog:
    """The process and conditions of an analog back end."""

    pdk: Annotated[
        Path | None, Option(metavar="DIR", help="Analog: device models; by default a generic card.")
    ] = None
    corner: Annotated[str | None, Option(help="Analog: the process corner.")] = None

    def given(self) -> dict[str, Any]:
        return _given(self, *vars(self))


@dataclass(frozen=True)
class Chip(Analog):
    """One chip of that process."""

    temperature: Annotated[float | None, Option(help="Analog: in °C; by default 27.")] = None
    seed: Annotated[int | None, Option(help="Analog: draw one chip; by default it is as drawn.")] = None
    size: Annotated[int | None, Option(help="Analog: a multiple of the unit devices.")] = None
    points: Annotated[int | None, Option(help="spice: the least number of time points in a step.")] = None
    cells: Cells = None
    supply: Annotated[float | None, Option(help="Analog: in volts; by default the process's own.")] = None
    grow: Annotated[
        str | None, Option(metavar="UNIT=N,...", help="Analog: more copies of some units' devices.")
    ] = None
    back_to_back: Annotated[bool, Option("--back-to-back", help="spice: all sequences in one transient.")] = (
        False
    )

    def given(self) -> dict[str, Any]:
        given = {name: value for name, value in super().given().items() if value is not False}
        if self.grow is not None:
            pairs = [word.rpartition("=") for word in self.grow.split(",")]
            if not all(unit and copies.strip().isdecimal() for unit, _, copies in pairs):
                raise InputError(f"--grow {self.grow}: write each unit and its copies, as in joint=2,state=3")
            given["grow"] = {unit.strip(): int(copies) for unit, _, copies in pairs}
        return given


def _given(group: object, *names: str) -> dict[str, Any]:
    return {name: getattr(group, name) for name in names if getattr(group, name) is not None}


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each dataclass among its parameters spread into its fields.

    It runs with progress shown and, if it has a `scheduler`, on that cluster.
    """
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    parts = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in parts[name]})
        with progress.shown(), cluster(given.get("scheduler")):
            command(**given)

    spread = [q for name, p in own.items() for q in parts.get(name, {name: p}).values()]
    # A command's own options come before the shared ones in its help; arguments keep their order.
    spread.sort(key=lambda p: p.name not in own and p.default is not p.empty)
    wrapper.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in spread}
    return wrapper
