"""Refusing an unknown option, or an unsuitable value of one, with an `InputError` that names it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from typing import Any, TypeVar, cast

from hwsim.errors import InputError

T = TypeVar("T")
Call = TypeVar("Call", bound=Callable[..., Any])


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are more than the limit of {limit:,}")


def check_count(value: Any, what: str, least: int = 1, limit: int = 2**63) -> int:
    """`value` as an int; 3.0 is a whole number, but 3.5 and True are not."""
    numeric = isinstance(value, Real) and not isinstance(value, bool)
    if not numeric or not least <= value < 2**63 or value != int(value):
        raise InputError(f"{what} is {value!r}; it must be a whole number, at least {least}")
    check_limit(int(value), limit, what)
    return int(value)


def one_of(option: str, value: object, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} is {value!r:.40}; it must be one of {', '.join(choices)}")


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
