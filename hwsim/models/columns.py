"""Which columns of a table a model was trained on, so that later tables are read by heading."""

from __future__ import annotations

from dataclasses import dataclass

from hwsim.errors import InputError
from hwsim.models import rules
from hwsim.options import refusing_unknown


@refusing_unknown
@dataclass(frozen=True)
class Columns:
    """The headings of the features, in the model's order, and of the labels. Letter case plays no part."""

    features: tuple[str, ...] = ()
    label: str = "label"

    def __post_init__(self) -> None:
        if isinstance(self.features, str):
            raise InputError(f"features is {self.features!r}; it must be a list of headings")
        names = [rules.check_name(name, "a column").casefold() for name in (*self.features, self.label)]
        rules.check_distinct(names, "columns")
        object.__setattr__(self, "features", tuple(names[:-1]))
        object.__setattr__(self, "label", names[-1])
