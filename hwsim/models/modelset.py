"""The models that compete for one stream of observations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import overload

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.models.columns import Columns
from hwsim.models.hmm import HMM, Discrete
from hwsim.models.parameter_kinds import plain_kind
from hwsim.models.rules import Floats
from hwsim.models.srn import SRN
from hwsim.options import refusing_unknown
from hwsim.speech.frontend import Frontend, check_frontend

Model = HMM | SRN


def _observes(model: Model) -> tuple[int, str]:
    if isinstance(model, SRN):
        return model.symbols, "symbols"
    if isinstance(model.emission, Discrete):
        return model.emission.symbols, "symbols"
    return model.emission.features, "features"


@refusing_unknown
@dataclass(frozen=True, eq=False)
class ModelSet(Sequence[Model]):
    """Models in file order. `priors` of None are equal; `frontend` turns audio into the models' input.

    HTK feature files must be of the `parameter_kind`, if there is one.
    """

    models: tuple[Model, ...]
    priors: Floats | None = None
    frontend: Frontend | None = None
    symbol_names: tuple[str, ...] | None = None
    columns: Columns | None = None
    parameter_kind: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", tuple(self.models))
        if not self.models:
            raise InputError("there are no models; at least one is needed")
        for model in self.models:
            if not isinstance(model, Model):
                raise InputError(
                    f"a {type(model).__name__} is not an HMM or an SRN; "
                    "read files with hwsim.load, and convert hmmlearn's models with hwsim.from_hmmlearn"
                )
        rules.check_distinct(self.names, "models")
        first = self.models[0]
        size, what = self.observes
        for model in self.models:
            if (other := _observes(model)) != (size, what):
                raise InputError(
                    f"model {model.name!r} observes {other[0]} {other[1]}, but model {first.name!r} "
                    f"observes {size} {what}; all must read the same data"
                )
        if self.parameter_kind is not None:
            object.__setattr__(self, "parameter_kind", plain_kind(self.parameter_kind))
        if self.priors is not None:
            priors = rules.distributions(self.priors, "priors", {"models": len(self)})
            object.__setattr__(self, "priors", priors)
        check_frontend(self.frontend, size, what)
        if self.symbol_names is not None:
            names = tuple(rules.check_name(name, "a symbol") for name in self.symbol_names)
            rules.check_distinct(names, "symbols")
            if (len(names), "symbols") != (size, what):
                raise InputError(f"{len(names)} symbols are named, but the models observe {size} {what}")
            object.__setattr__(self, "symbol_names", names)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(model.name for model in self.models)

    @property
    def observes(self) -> tuple[int, str]:
        """How many `symbols` or `features` every model reads, and which."""
        return _observes(self.models[0])

    def __len__(self) -> int:
        return len(self.models)

    @overload
    def __getitem__(self, index: int) -> Model: ...
    @overload
    def __getitem__(self, index: slice) -> ModelSet: ...
    def __getitem__(self, index: int | slice) -> Model | ModelSet:
        if not isinstance(index, slice):
            return self.models[index]
        priors = None if self.priors is None else self.priors[index]
        if priors is not None and priors.any():
            priors = priors / priors.sum()
        return replace(self, models=self.models[index], priors=priors)


def as_model_set(models: Model | Iterable[Model]) -> ModelSet:
    """A model, a list of models or a `ModelSet`, as a `ModelSet`."""
    if isinstance(models, ModelSet):
        return models
    return ModelSet(tuple(models) if isinstance(models, Iterable) else (models,))
