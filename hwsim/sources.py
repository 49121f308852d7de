"""From a user's files to a design and to data that suits it, and back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hwsim import networks
from hwsim.design import Design, Source, as_design
from hwsim.errors import InputError
from hwsim.files import PathLike
from hwsim.io import Dataset, load_data, load_models, save_models
from hwsim.io.designfile import is_design_file, load_design, save_design
from hwsim.io.models import check_htk_exits
from hwsim.io.onnx.models import is_onnx_file, load_onnx
from hwsim.io.outputs import check_output, save_outputs
from hwsim.models import SRN, Model, ModelSet, as_model_set
from hwsim.models.neural import NeuralNet
from hwsim.models.rules import about
from hwsim.models.spotter import Net, Spotter
from hwsim.networks.frontends import frontend_named
from hwsim.options import refusing_unknown
from hwsim.reload import reloaded
from hwsim.simulate import Outputs
from hwsim.speech import Frontend
from hwsim.spotting.listening import recordings_for

_USUAL_RATE = 16_000


@refusing_unknown
def load(
    path: PathLike | Iterable[PathLike],
    *,
    data: PathLike | None = None,
    frames: int | None = None,
    hop: int | None = None,
    time_axis: int | None = None,
    input_range: Any = None,
    labels: Sequence[str] | None = None,
    frontend: Frontend | str | None = None,
    htk_exits: bool = True,
) -> ModelSet | Net | Design:
    """What a model file (hwsim's own, `.npz`, HTK text or ONNX) or a design file holds.

    `htk_exits` is as for `hwsim.io.load_models`. The other options fill in what an ONNX file does not say.

    Args:
        data: A file that the net is to run on. It widens the input's range, and may settle `frames`.
        frames: How many frames a net sees, if its length is free and its answer depends on that.
        hop: Work out the whole net once in this many frames, instead of streaming it.
        time_axis: The axis of the input along which rows of data step.
        input_range: (low, high), each one number or one for each feature.
        labels: The classes' names, in the order of the scores.
        frontend: What makes the net's features of recordings: the `frontend` of its training data, or a
            name such as "mlperf" or "cepstra:8000", for unscaled features at 16 kHz or at that rate.

    Raises:
        InputError: The file cannot be read or built, or an option does not suit it.
    """
    options = {"frames": frames, "hop": hop, "time_axis": time_axis, "input_range": input_range}
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(path, str | os.PathLike) and is_onnx_file(Path(path)):
        check_htk_exits(htk_exits, ())
        return _imported(Path(path), data, labels, frontend, given)
    for name, value in {**given, "labels": labels, "frontend": frontend}.items():
        if value is not None:
            raise InputError(f"{name} applies only to ONNX files")
    if isinstance(path, str | os.PathLike) and is_design_file(Path(path)):
        check_htk_exits(htk_exits, ())
        return load_design(path)
    return load_models(path, htk_exits=htk_exits)


def _imported(
    path: Path,
    data: PathLike | None,
    labels: Sequence[str] | None,
    frontend: Frontend | str | None,
    options: dict[str, Any],
) -> NeuralNet:
    if isinstance(frontend, str):
        name, _, rate = frontend.partition(":")
        if rate and not rate.isdecimal():
            raise InputError(f"frontend is {frontend!r:.40}; write NAME or NAME:RATE, as in cepstra:8000")
        frontend = frontend_named(name)(int(rate or _USUAL_RATE))
    # Data for a front end that is in the netlist is samples, which say nothing of the features.
    if data is not None and not (frontend and frontend.netlist()):
        options["data"] = load_data(data, frontend, model_names=())
    net = load_onnx(path, **options)
    with about(path):
        return replace(net, frontend=frontend, labels=net.labels if labels is None else tuple(labels))


@refusing_unknown
def save(item: Design | ModelSet | Net | Model | Iterable[Model] | Outputs, path: PathLike) -> Path:
    """Write models as a model file, a design as a design file, or a run's outputs as an `.npz`, and give its path.

    It is an `InputError` if that would replace a file of any other sort.
    """
    if isinstance(item, Design):
        check_output(path, "a design file")
        return save_design(item, path)
    if isinstance(item, Outputs):
        check_output(path, "a file of results")
        return save_outputs(item, item.lengths, path)
    check_output(path, "a model file")
    return save_models(item, path)


@refusing_unknown
def with_models(design: Design, models: ModelSet | Net) -> Design:
    """A reloadable design's hardware, holding other models."""
    if design.origin is None:
        raise InputError(
            "the design does not say how it was built from models; make it with hwsim.design_for"
        )
    if isinstance(models, Spotter):
        raise InputError("a spotter cannot be loaded into other hardware; export it")
    origin = replace(design.origin, models=models if isinstance(models, NeuralNet) else as_model_set(models))
    net = networks.build(origin.models, origin.network, **origin.options, like=design.net)
    return replace(reloaded(design, net), origin=origin)


@refusing_unknown
def data_for(source: Source, path: PathLike) -> Dataset:
    """A data file or folder, read the way that a design's models need; an `InputError` if it cannot be."""
    design = as_design(source)
    models, decision = design.origin.models if design.origin else None, design.net.decision
    names = decision.labels if decision and not decision.ahead else ()
    if models is None:
        return load_data(path, model_names=names)
    if isinstance(models, Spotter):
        return recordings_for(models, path)
    read = partial(
        load_data, path, columns=models.columns, parameter_kind=models.parameter_kind, model_names=names
    )
    if isinstance(models, NeuralNet):
        return read(models.frontend, patterns=models.static)
    size, what = models.observes
    data = read(models.frontend, models.symbol_names or (size if what == "symbols" else None))
    driven = [model for model in models if isinstance(model, SRN) and model.inputs]
    if data.U is not None and driven:
        return replace(data, U=driven[0].joint_inputs(data.U, len(data.X)))
    return data
