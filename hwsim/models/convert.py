"""HMMs from arrays under hmmlearn's names, whether they sit in its objects or in a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.hmm import HMM, Discrete, Gaussian
from hwsim.models.modelset import ModelSet
from hwsim.models.rules import Floats
from hwsim.options import refusing_unknown

HMM_FIELDS = ("startprob", "transmat", "emissionprob", "means", "covars", "weights", "endprob")


def _is_covariance(matrices: Floats) -> bool:
    symmetric = np.allclose(matrices, matrices.swapaxes(-1, -2), atol=0)
    values = np.linalg.eigvalsh(matrices)
    return symmetric and bool((values > 1e-12 * values.max()).all())


def _variances(covars: Any, means: Floats, covariance_type: str | None) -> Floats:
    """Variances shaped as `means`, from any of hmmlearn's layouts that holds no covariance.

    A `covariance_type` of None is hwsim's own diagonal one, and "" is one that a file of hmmlearn's left out.
    """
    *leading, features = shape = means.shape
    layouts = {
        "diag": shape,
        "full": (*shape, features),
        "spherical": tuple(leading),
        "tied": (*leading[:-1], features, features),
        # After a spherical fit, `covars_` holds each state's matrix once for each feature.
        "repeated": (leading[0] * features, features, features) if len(leading) == 1 else None,
    }
    try:
        given = np.shape(covars)
    except ValueError:
        given = ()
    # hmmlearn's GaussianHMM reports full matrices whatever its type, so the type only settles ambiguities.
    candidates = [kind for kind in (covariance_type, *layouts) if layouts.get(kind or "") == given]
    kind = candidates[0] if candidates else "diag"
    if kind == "diag":
        names = ("states", "mixtures", "features") if len(shape) == 3 else ("states", "features")
        array = rules.finite_array(covars, "covars", dict(zip(names, shape, strict=True)))
        if covariance_type == "" and "tied" in candidates and features > 1 and _is_covariance(array):
            raise InputError(
                "covars may be each state's variances or a tied covariance matrix; "
                "store covariance_type='diag' beside it if they are variances"
            )
        return array
    array = rules.finite_array(covars, "covars", {f"axis {i}": size for i, size in enumerate(given)})
    if kind == "spherical":
        return np.broadcast_to(array[..., None], shape)
    rule = "only diagonal covariances are supported, so train with covariance_type='diag'"
    rules.check_entries(array, (array == 0) | np.eye(features, dtype=bool), "covars", rule)
    diagonal = np.diagonal(array, axis1=-2, axis2=-1)
    if kind == "repeated":
        rule = "these are more matrices than states, and not the repeats that a spherical fit leaves"
        rules.check_entries(diagonal, diagonal == diagonal[::features].repeat(features, 0), "covars", rule)
        return diagonal[::features]
    return np.broadcast_to(diagonal[..., None, :] if kind == "tied" else diagonal, shape)


def _emission(fields: Mapping[str, Any], covariance_type: str | None) -> Discrete | Gaussian:
    if "emissionprob" in fields:
        if mixed := sorted({"means", "covars", "weights"} & fields.keys()):
            raise InputError(f"it has both emissionprob and {mixed[0]}; a model is discrete or Gaussian")
        return Discrete(fields["emissionprob"], fields.get("as_written", False))
    if "means" not in fields or "covars" not in fields:
        raise InputError("it needs either emissionprob, or means and covars")
    axes = ["states", "mixtures", "features"] if "weights" in fields else ["states", "features"]
    means = rules.finite_array(fields["means"], "means", dict.fromkeys(axes))
    variances = _variances(fields["covars"], means, covariance_type)
    if "weights" in fields:
        return Gaussian(means, variances, fields["weights"])
    return Gaussian(means[:, None], variances[:, None], np.ones((len(means), 1)))


def hmm_from_fields(name: str, fields: Mapping[str, Any], covariance_type: str | None = None) -> HMM:
    """An HMM from those of `HMM_FIELDS` that are present and not None, and the flags `exits` and `as_written`."""
    fields = {key: value for key, value in fields.items() if value is not None}
    with rules.about(f"model {name!r}"):
        for required in ("startprob", "transmat"):
            if required not in fields:
                raise InputError(f"{required} is missing")
        emission = _emission(fields, covariance_type)
    ending = {key: fields[key] for key in ("endprob", "exits") if key in fields}
    return HMM(name, fields["startprob"], fields["transmat"], emission, **ending)


def _from_hmmlearn(model: Any, name: str) -> HMM:
    classes = {cls.__name__ for cls in type(model).__mro__}
    if not classes & {"CategoricalHMM", "GaussianHMM", "GMMHMM", "MultinomialHMM"}:
        raise InputError(
            f"model {name!r} is a {type(model).__name__}; "
            "only hmmlearn's CategoricalHMM, GaussianHMM, GMMHMM and MultinomialHMM can be converted"
        )
    if (trials := getattr(model, "n_trials", None)) is not None and np.any(np.asarray(trials) != 1):
        raise InputError(
            f"model {name!r} is a MultinomialHMM of up to {np.max(trials)} trials a frame; "
            "only one trial, whose rows are one-hot, can be converted"
        )
    if not hasattr(model, "transmat_"):
        raise InputError(f"model {name!r} has no transmat_; fit it or set its parameters first")
    covariance_type = getattr(model, "covariance_type", None)
    # A GaussianHMM's `covars_` fails before the first fit or score, and has the wrong shape for a spherical fit.
    attributes = {"covars": "_covars_"} if "GaussianHMM" in classes else {}
    fields: dict[str, Any] = {f: getattr(model, attributes.get(f, f"{f}_"), None) for f in HMM_FIELDS}
    if covariance_type == "spherical" and np.shape(fields["covars"])[1:] == (1,) and "GMMHMM" not in classes:
        fields["covars"] = np.ravel(fields["covars"])
    if covariance_type == "spherical" and np.shape(fields["covars"]) == np.shape(fields["means"]):
        covariance_type = "diag"
    return hmm_from_fields(name, fields, covariance_type)


@refusing_unknown
def from_hmmlearn(models: Any, names: Sequence[str] | None = None) -> ModelSet:
    """Convert one hmmlearn model, a list of them, or a dict by name. Default names are "0", "1", ..."""
    if isinstance(models, Mapping):
        names, models = names or [str(key) for key in models], list(models.values())
    models = list(models) if isinstance(models, list | tuple) else [models]
    if names is None:
        names = [str(index) for index in range(len(models))]
    elif isinstance(names, str):
        names = [names]
    if len(names) != len(models):
        raise InputError(f"there are {len(names)} names for {len(models)} models")
    return ModelSet(tuple(map(_from_hmmlearn, models, map(str, names))))
