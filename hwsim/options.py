"""Refusing a keyword that a call does not take, with an `InputError` that names it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar, cast

from hwsim.errors import InputError

T = TypeVar("T")
Call = TypeVar("Call", bound=Callable[..., Any])


def refuse_unknown(given: Iterable[str], known: Collection[str], taker: str) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"{taker} has no option {name!r}; it takes {', '.join(known) or 'none'}")


def from_keywords(kind: Callable[..., T], keywords: Mapping[str, Any]) -> T:
    """An option object. A keyword that is None keeps its default."""
    refuse_unknown(keywords, inspect.signature(kind).parameters, kind.__name__)
    return kind(**{name: value for name, value in keywords.items() if value is not None})


def refusing_unknown(call: Call) -> Call:
    """Decorate a function, a method or a class."""
    if isinstance(call, type):
        call.__init__ = refusing_unknown(call.__init__)  # type: ignore[misc]
        return call
    known = [name for name in inspect.signature(call).parameters if name != "self"]

    @functools.wraps(call)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        refuse_unknown(keywords, known, call.__qualname__.removesuffix(".__init__"))
        return call(*arguments, **keywords)

    return cast(Call, checked)
