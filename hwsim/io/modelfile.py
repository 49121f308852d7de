"""The project's own model file: JSON. The schema checks the structure, and the models check the numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field

from hwsim.errors import InputError
from hwsim.io.netlistfile import StoredNetlist, plain
from hwsim.io.reading import Entry, parse_json, validated
from hwsim.models import SRN, Columns, Discrete, Model, ModelSet, SRNUnit
from hwsim.models.convert import hmm_from_fields
from hwsim.models.neural.layers import Layer, NeuralNet, layer_name
from hwsim.models.rules import about, check_distinct
from hwsim.models.spotter import ARRAYS, Net, Spotter
from hwsim.netlist import Netlist
from hwsim.networks.frontends import FRONTENDS
from hwsim.speech import Codebook, Frontend, Waveform

FORMAT = "hwsim-model"
VERSION = 1


class _HMM(Entry):
    name: str
    kind: Literal["hmm"]
    startprob: list[Any]
    transmat: list[Any]
    emissionprob: list[Any] | None = None
    means: list[Any] | None = None
    covars: list[Any] | None = None
    weights: list[Any] | None = None
    endprob: list[Any] | None = None
    exits: bool = False
    as_written: bool = False


class _Unit(Entry):
    name: str
    role: str
    levels: int
    parents: tuple[str, ...] = ()
    table: list[Any] | None = None


class _SRN(Entry):
    name: str
    kind: Literal["srn"]
    units: list[_Unit]


class _Net(Entry):
    kind: str
    labels: list[str]
    low: list[Any]
    high: list[Any]
    layers: list[dict[str, Any]]


class _Spotter(Entry):
    words: tuple[str, ...]
    threshold: float
    reach: float
    first: list[Any]
    first_bias: list[Any]
    taps: list[Any]
    mix: list[Any]
    mix_bias: list[Any]
    last: list[Any]
    last_bias: list[Any]


class _Features(Entry):
    kind: Literal[tuple(FRONTENDS)]  # type: ignore[valid-type]
    rate: int
    offset: list[float]
    scale: list[float]
    codebook: list[list[float]] | None = None


class _Waveform(Entry):
    kind: Literal["waveform"]
    rate: int
    levels: int


class _Codebook(Entry):
    kind: Literal["codebook"]
    codebook: list[list[float]]


_FRONTENDS: dict[str, Callable[..., Frontend]] = {**FRONTENDS, "waveform": Waveform, "codebook": Codebook}
_LAYERS = {kind.__name__.lower(): kind for kind in get_args(Layer)}


class _File(Entry):
    format: Literal["hwsim-model"]
    version: Annotated[int, Field(ge=1)]
    models: list[Annotated[_HMM | _SRN, Field(discriminator="kind")]] | None = None
    net: _Net | None = None
    spotter: _Spotter | None = None
    priors: list[Any] | None = None
    symbols: list[str] | None = None
    columns: Columns | None = None
    parameter_kind: str | None = None
    frontend: Annotated[_Features | _Waveform | _Codebook, Field(discriminator="kind")] | None = None


def _model(entry: _HMM | _SRN) -> Model:
    if isinstance(entry, _HMM):
        return hmm_from_fields(entry.name, dict(entry))
    with about(f"model {entry.name!r}"):
        units = tuple(SRNUnit(**dict(unit)) for unit in entry.units)
    return SRN(entry.name, units)


def _layer(number: int, entry: dict[str, Any]) -> Layer:
    with about(f"layer {number}"):
        given = dict(entry)
        name = given.pop("layer", None)
        if not isinstance(name, str) or name not in _LAYERS:
            raise InputError(f'its "layer" is {name!r:.40}; it must be one of {", ".join(_LAYERS)}')
        wanted = [field.name for field in fields(_LAYERS[name])]
        if set(given) != set(wanted):
            raise InputError(f"a {name} layer has the fields {wanted}, not {list(given)!s:.200}")
        if name == "wired":
            given["net"] = validated(StoredNetlist, given["net"], "netlist", VERSION).netlist()
        return _LAYERS[name](**given)


def models_from_document(document: Any) -> ModelSet | Net:
    """The models in a model file's parsed JSON."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'it is not a model file: that has "format": "{FORMAT}"')
    file = validated(_File, document, "file", VERSION)
    priors: Any = file.priors
    names = None if file.symbols is None else tuple(file.symbols)
    frontend = None
    if file.frontend is not None:
        with about("frontend"):
            frontend = _FRONTENDS[file.frontend.kind](**file.frontend.model_dump(exclude={"kind"}))
    if file.spotter:
        if any(part is not None for part in (file.models, file.net, priors, names)):
            raise InputError("a file with a spotter has no models, net, priors or symbols")
        with about("spotter"):
            return Spotter(**dict(file.spotter), frontend=frontend)  # type: ignore[arg-type]
    if (net := file.net) is None:
        if file.models is None:
            raise InputError("models is missing")
        return ModelSet(
            tuple(map(_model, file.models)), priors, frontend, names, file.columns, file.parameter_kind
        )
    if (file.models, priors, names) != (None, None, None):
        raise InputError("a file with a neural net has no models, priors or symbols")
    layers = tuple(_layer(number, entry) for number, entry in enumerate(net.layers))
    bounds: tuple[Any, Any] = net.low, net.high
    return NeuralNet(
        net.kind, layers, tuple(net.labels), *bounds, frontend, file.columns, file.parameter_kind
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Field names, kinds and roles count in any letter case. JSON would let a repeated field replace the first."""
    keys = [key.lower() for key, _ in pairs]
    check_distinct(keys, "fields of one object")
    return {
        key: value.strip().lower() if key in ("kind", "role") and isinstance(value, str) else value
        for key, (_, value) in zip(keys, pairs, strict=True)
    }


def parse_model_file(content: bytes) -> ModelSet | Net:
    return models_from_document(parse_json(content, _without_repeats))


def _entry(model: Model) -> dict[str, Any]:
    if isinstance(model, SRN):
        units = [
            {"name": unit.name, "role": unit.role, "levels": unit.levels}
            | ({} if unit.role == "input" else {"parents": list(unit.parents), "table": unit.table.tolist()})
            for unit in model.units
        ]
        return {"name": model.name, "kind": "srn", "units": units}
    arrays = {"startprob": model.startprob, "transmat": model.transmat}
    emission = model.emission
    if isinstance(emission, Discrete):
        arrays["emissionprob"] = emission.probabilities
    elif emission.mixtures == 1:
        arrays |= {"means": emission.means[:, 0], "covars": emission.variances[:, 0]}
    else:
        arrays |= {"means": emission.means, "covars": emission.variances, "weights": emission.weights}
    if model.endprob is not None:
        arrays["endprob"] = model.endprob
    flags = {"exits": model.exits, "as_written": isinstance(emission, Discrete) and emission.as_written}
    return (
        {"name": model.name, "kind": "hmm"}
        | {field: array.tolist() for field, array in arrays.items()}
        | {flag: True for flag, on in flags.items() if on}
    )


def _field(value: Any) -> Any:
    return plain(value) if isinstance(value, Netlist) else np.asarray(value).tolist()


def net_entry(net: NeuralNet) -> dict[str, Any]:
    layers = [
        {"layer": layer_name(layer)}
        | {field.name: _field(getattr(layer, field.name)) for field in fields(layer)}
        for layer in net.layers
    ]
    bounds = {"low": net.low.tolist(), "high": net.high.tolist()}
    return {"kind": net.kind, "labels": list(net.labels), **bounds, "layers": layers}


def models_to_document(models: ModelSet | Net) -> dict[str, Any]:
    """A model file's content, ready for `json.dumps`."""
    document: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    if isinstance(models, NeuralNet):
        document["net"] = net_entry(models)
    elif isinstance(models, Spotter):
        settings = {"words": list(models.words), "threshold": models.threshold, "reach": models.reach}
        document["spotter"] = settings | {name: getattr(models, name).tolist() for name in ARRAYS}
    else:
        document["models"] = list(map(_entry, models))
        if models.priors is not None:
            document["priors"] = models.priors.tolist()
        if models.symbol_names is not None:
            document["symbols"] = list(models.symbol_names)
    if models.columns is not None:
        document["columns"] = {"features": list(models.columns.features), "label": models.columns.label}
    if models.parameter_kind is not None:
        document["parameter_kind"] = models.parameter_kind
    if models.frontend is not None:
        document["frontend"] = {"kind": models.frontend.kind} | {
            key: np.asarray(value).tolist()
            for key in ("rate", "levels", "offset", "scale", "codebook")
            if (value := getattr(models.frontend, key, None)) is not None
        }
    return document
