"""From a user's files to a design and to data that suits it, and back."""

from __future__ import annotations

import os
from collections.abc import Iterable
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
from hwsim.options import refusing_unknown
from hwsim.reload import reloaded
from hwsim.simulate import Outputs


@refusing_unknown
def load(
    path: PathLike | Iterable[PathLike],
    *,
    data: PathLike | None = None,
    frames: int | None = None,
    input_range: Any = None,
    htk_exits: bool = True,
) -> ModelSet | NeuralNet | Design:
    """What a model file (hwsim's own, `.npz`, HTK text or ONNX) or a design file holds.

    An ONNX file says little of its input. `data`, a file that the net is to run on, fills that in, as do
    the options `frames` and `input_range`. `htk_exits` is as for `hwsim.io.load_models`.
    """
    if isinstance(path, str | os.PathLike) and is_onnx_file(Path(path)):
        check_htk_exits(htk_exits, ())
        given = None if data is None else load_data(data, model_names=())
        return load_onnx(Path(path), frames=frames, input_range=input_range, data=given)
    if frames is not None or input_range is not None:
        raise InputError(f"{'input_range' if frames is None else 'frames'} applies only to ONNX files")
    if isinstance(path, str | os.PathLike) and is_design_file(Path(path)):
        check_htk_exits(htk_exits, ())
        return load_design(path)
    return load_models(path, htk_exits=htk_exits)


@refusing_unknown
def save(item: Design | ModelSet | NeuralNet | Model | Iterable[Model] | Outputs, path: PathLike) -> Path:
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
def with_models(design: Design, models: ModelSet | NeuralNet) -> Design:
    """A reloadable design's hardware, holding other models."""
    if design.origin is None:
        raise InputError(
            "the design does not say how it was built from models; make it with hwsim.design_for"
        )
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
