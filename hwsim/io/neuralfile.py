"""A neural net's entry in the model file. Each layer is its name and its fields, which the layer itself checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from hwsim.errors import InputError
from hwsim.models.neural.layers import Layer, NeuralNet, layer_name
from hwsim.models.rules import about

_LAYERS = {kind.__name__.lower(): kind for kind in get_args(Layer)}


def layer_from_entry(number: int, entry: Mapping[str, Any]) -> Layer:
    with about(f"layer {number}"):
        given = dict(entry)
        name = given.pop("layer", None)
        if not isinstance(name, str) or name not in _LAYERS:
            raise InputError(f'its "layer" is {name!r:.40}; it must be one of {", ".join(_LAYERS)}')
        wanted = [field.name for field in fields(_LAYERS[name])]
        if set(given) != set(wanted):
            raise InputError(f"a {name} layer has the fields {wanted}, not {list(given)!s:.200}")
        return _LAYERS[name](**given)


def net_entry(net: NeuralNet) -> dict[str, Any]:
    layers = [
        {"layer": layer_name(layer)}
        | {field.name: np.asarray(getattr(layer, field.name)).tolist() for field in fields(layer)}
        for layer in net.layers
    ]
    bounds = {"low": net.low.tolist(), "high": net.high.tolist()}
    return {"kind": net.kind, "labels": list(net.labels), **bounds, "layers": layers}
