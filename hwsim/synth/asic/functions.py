"""A cell's Boolean functions as truth tables. In row r, variable i has the value of bit i of r."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Truth = NDArray[np.bool_]
Cube = tuple[tuple[int, bool], ...]  # the AND of these variables, each with the value that it must have


def variables(count: int) -> list[Truth]:
    return [np.arange(1 << count) >> i & 1 > 0 for i in range(count)]


def evaluate(text: str, known: Mapping[str, Truth], rows: int) -> Truth:
    """A Liberty expression: NOT binds tightest, then XOR, AND (also written as a space), and OR."""
    tokens = ["", *reversed(re.findall(r"[\w\[\]]+|\S", text))]
    fault = ValueError(f"{text!r} is no function of its pins")

    def take(*wanted: str) -> bool:
        return tokens[-1] in wanted and bool(tokens.pop())

    def either() -> Truth:
        found = both()
        while take("|", "+"):
            found = found | both()
        return found

    def both() -> Truth:
        found = differing()
        while take("&", "*") or tokens[-1] not in ("", ")", "|", "+"):
            found = found & differing()
        return found

    def differing() -> Truth:
        found = single()
        while take("^"):
            found = found ^ single()
        return found

    def single() -> Truth:
        token = tokens.pop()
        if token == "!":
            found = ~single()
        elif token in ("0", "1"):
            found = np.full(rows, token == "1")
        elif token in known:
            found = known[token]
        elif token == "(":
            found = either()
            if not take(")"):
                raise fault
        else:
            raise fault
        return ~found if take("'") else found

    result = either()
    if tokens != [""]:
        raise fault
    return result


def difference(truth: Truth, variable: int) -> Truth:
    """Where a change of this variable changes the function."""
    return truth ^ truth[np.arange(len(truth)) ^ 1 << variable]


def cubes(truth: Truth) -> list[Cube]:
    """A short sum of products: the largest cubes first, each if it covers something new."""
    values = variables(len(truth).bit_length() - 1)
    found, missing = [], truth.copy()
    for size in range(len(values) + 1):
        for chosen in itertools.combinations(range(len(values)), size):
            for levels in itertools.product((True, False), repeat=size):
                cube, covered = tuple(zip(chosen, levels, strict=True)), np.ones_like(truth)
                for variable, level in cube:
                    covered &= values[variable] == level
                if truth[covered].all() and missing[covered].any():
                    found.append(cube)
                    missing &= ~covered
        if not missing.any():
            break
    return found


def expression(truth: Truth, names: Sequence[str]) -> str:
    terms = ("&".join("!" * (not level) + names[i] for i, level in cube) or "1" for cube in cubes(truth))
    return "|".join(f"({term})" for term in terms) or "0"
