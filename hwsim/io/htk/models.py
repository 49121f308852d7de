"""HTK's text model definitions (master macro files), for one stream with diagonal covariances."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.models import HMM, Discrete, Gaussian, rules
from hwsim.models.parameter_kinds import BASES, plain_kind
from hwsim.models.rules import Floats
from hwsim.options import check_limit

_TOKEN = re.compile(r'<[^<>\s]*>|~[A-Za-z]|"(?:\\.|[^"\\\n])*"|[^\s<]+|<')
_START = re.compile(r"\s*(~[a-z]\s|~[a-z][<\"]|<beginhmm>)", re.IGNORECASE)
_PARAMETER_KIND = re.compile(rf"<(({'|'.join(BASES)})(_[A-Z0])*)>")
_PLAIN_OPTION = re.compile(r"<(DIAGC|NULLD|ANON(_\w)*)>")
#: HTK stores a discrete probability p as the whole number −2371.8 ln p. The largest, 32767, is its floor of 10⁻⁶.
_DPROB_SCALE, _DPROB_FLOOR = -2371.8, 32767
#: HTK skips a mixture component whose weight is no more than this.
_LEAST_WEIGHT = 1e-5
#: Where the parameter kind, which all files share, stands among the macros.
_KIND = "~O", "parameter kind"

#: A state is its symbols' probabilities, or the (weight, mean, variance) of each mixture component.
_State = Floats | list[tuple[Any, ...]]


def is_htk(head: str) -> bool:
    return _START.match(head) is not None


class _Undefined(InputError):
    """A reference to a macro that a file not yet read may define."""


class _Parser:
    """Recursive descent over one file. `macros` holds the definitions of this file and of earlier ones."""

    def __init__(self, text: str, macros: dict[tuple[str, str], Any]) -> None:
        self.text, self.macros = text, macros
        self.tokens: list[str] = _TOKEN.findall(text)
        self.at = 0

    def fault(self, message: str) -> InputError:
        starts = [match.start() for match in _TOKEN.finditer(self.text)] or [0]
        line = self.text.count("\n", 0, starts[min(self.at, len(starts) - 1)]) + 1
        return InputError(f"line {line}: {message}")

    def peek(self) -> str:
        return self.tokens[self.at].upper() if self.at < len(self.tokens) else "the end of the file"

    def take(self, keyword: str) -> bool:
        found = self.peek() == keyword
        self.at += found
        return found

    def unexpected(self, wanted: str) -> InputError:
        found = self.peek()
        if found in ("<FULLC>", "<INVCOVAR>", "<LLTC>", "<LLTCOVAR>", "<XFORMC>", "<INVDIAGC>", "~I", "~C"):
            return self.fault(f"{found} is not supported; only diagonal covariances (<DIAGC>) are")
        if found in ("<TMIX>", "<STREAM>", "<DURATION>", "<INPUTXFORM>", "<PARENTXFORM>", "~J", "~A", "~D"):
            return self.fault(f"{found} is not supported: no streams, tied mixtures, durations or transforms")
        return self.fault(f"expected {wanted}, but found {found:.40}")

    def expect(self, keyword: str) -> None:
        if not self.take(keyword):
            raise self.unexpected(keyword)

    def count(self, most: int) -> int:
        if not re.fullmatch("[0-9]{1,9}", self.peek()) or not 1 <= int(self.peek()) <= most:
            raise self.unexpected(f"a whole number from 1 to {most}")
        self.at += 1
        return int(self.tokens[self.at - 1])

    def numbers(self, count: int) -> Floats:
        values = []
        try:
            for token in self.tokens[self.at : self.at + count]:
                values.append(float(token))
        except ValueError:
            pass
        self.at += len(values)
        if len(values) < count:
            raise self.unexpected(f"number {len(values) + 1} of {count}")
        return np.array(values)

    def name(self) -> str:
        if self.at >= len(self.tokens) or self.peek()[0] in "<~":
            raise self.unexpected("a name")
        self.at += 1
        # HTK writes bytes beyond ASCII as octal escapes.
        return re.sub(
            rb"\\([0-3][0-7]{2}|.)",
            lambda escape: bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1],
            re.sub(r"""^(["'])(.*)\1$""", r"\2", self.tokens[self.at - 1]).encode(),
        ).decode(errors="replace")

    def shared(self, macro: str) -> Any:
        """One part of a model: written out here, or referred to as in ~s "name"."""
        if not self.take(macro):
            return _PARTS[macro](self)
        name = self.name()
        if (macro, name) not in self.macros:
            self.at -= 1
            raise _Undefined(
                f'{self.fault(macro.lower())} "{name}" is not defined; load the folder with all its files'
            )
        return self.macros[macro, name]

    def options(self) -> None:
        while True:
            if self.take("<STREAMINFO>"):
                if self.peek() != "1":
                    raise self.fault(f"there are {self.peek():.10} streams; only one is supported")
                self.numbers(2)
            elif self.take("<VECSIZE>"):
                self.numbers(1)
            elif self.take("<HMMSETID>"):
                self.name()
            elif found := _PARAMETER_KIND.fullmatch(self.peek()):
                kind = plain_kind(found[1])
                if (before := self.macros.setdefault(_KIND, kind)) != kind:
                    raise self.fault(f"the parameter kind is {kind}, but it was {before} before")
                self.at += 1
            elif _PLAIN_OPTION.fullmatch(self.peek()):
                self.at += 1
            else:
                return

    def vector(self, keyword: str) -> Floats:
        self.expect(keyword)
        return self.numbers(self.count(rules.MAX_SYMBOLS))

    def gaussian(self) -> tuple[Floats, Floats]:
        if self.take("<RCLASS>"):
            self.numbers(1)
        mean = self.shared("~U")
        variance = self.shared("~V")
        if self.take("<GCONST>"):
            self.numbers(1)
        return mean, variance

    def discrete(self, symbols: int) -> Floats:
        codes: list[int] = []
        while len(codes) < symbols:
            run = re.fullmatch(r"([0-9]{1,5})(?:\*([0-9]{1,5}))?", self.peek())
            if run is None:
                raise self.unexpected(f"probability {len(codes) + 1} of {symbols}")
            codes += [int(run[1])] * int(run[2] or 1)
            self.at += 1
        return np.exp(np.minimum(codes, _DPROB_FLOOR) / _DPROB_SCALE)

    def state(self) -> _State:
        mixtures = self.count(rules.MAX_SYMBOLS) if self.take("<NUMMIXES>") else 1
        if self.take("<SWEIGHTS>") and self.numbers(self.count(1))[0] != 1:
            raise self.fault("a stream weight other than 1 is not supported")
        if self.take("<STREAM>"):
            self.count(1)
        if self.take("<NUMMIXES>"):
            mixtures = self.count(rules.MAX_SYMBOLS)
        if self.take("<DPROB>"):
            return self.discrete(mixtures)
        if self.peek() != "<MIXTURE>":
            return [(1.0, *self.shared("~M"))]
        components = []
        while self.take("<MIXTURE>"):
            self.count(mixtures)
            weight = float(self.numbers(1)[0])
            components.append((0.0 if 0 < weight <= _LEAST_WEIGHT else weight, *self.shared("~M")))
        return components

    def transitions(self) -> Floats:
        self.expect("<TRANSP>")
        size = self.count(rules.MAX_STATES + 2)
        return self.numbers(size * size).reshape(size, size)

    def model(self) -> tuple[list[_State], Floats]:
        self.expect("<BEGINHMM>")
        self.options()
        self.expect("<NUMSTATES>")
        size = self.count(rules.MAX_STATES + 2)
        self.options()
        states = {}
        while self.take("<STATE>"):
            index = self.count(size)
            if index in states:
                raise self.fault(f"state {index} is defined twice")
            states[index] = self.shared("~S")
        matrix = self.shared("~T")
        if size < 3 or sorted(states) != list(range(2, size)) or len(matrix) != size:
            raise self.fault(
                f"<NUMSTATES> {size} needs the states 2 to {size - 1} and <TRANSP> {size}, "
                f"but there are the states {sorted(states)} and <TRANSP> {len(matrix)}"
            )
        self.expect("<ENDHMM>")
        return [states[index] for index in sorted(states)], matrix

    def definitions(self, default_name: str) -> list[tuple[str, list[_State], Floats]]:
        """The file's models. Its other definitions go into `macros`."""
        models = []
        while self.at < len(self.tokens):
            macro = self.peek()
            if self.take("~O"):
                self.options()
            elif self.take("~H") or macro == "<BEGINHMM>":
                models.append((self.name() if macro == "~H" else default_name, *self.model()))
            elif macro in _PARTS:
                self.at += 1
                key, part = (macro, self.name()), _PARTS[macro](self)
                if not _same(self.macros.setdefault(key, part), part):
                    raise self.fault(f'{macro.lower()} "{key[1]}" is defined twice, differently')
            else:
                raise self.unexpected("a definition such as ~h")
        return models


_PARTS: dict[str, Callable[[_Parser], Any]] = {
    "~U": lambda parser: parser.vector("<MEAN>"),
    "~V": lambda parser: parser.vector("<VARIANCE>"),
    "~M": _Parser.gaussian,
    "~S": _Parser.state,
    "~T": _Parser.transitions,
}


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return type(first) is type(second) and np.array_equal(first, second)


def _emission(states: list[_State], as_written: bool) -> Discrete | Gaussian:
    mixtures = [state for state in states if isinstance(state, list)]
    if not mixtures:
        return Discrete(states, as_written)  # type: ignore[arg-type]
    if len(mixtures) < len(states):
        raise InputError("it has both discrete and Gaussian states")
    most = max(map(len, mixtures))
    check_limit(len(states) * most * len(mixtures[0][0][1]), rules.MAX_TABLE_ENTRIES, "means")
    # States may differ in their number of components; the missing ones get no weight.
    padded = [state + [(0.0, *state[0][1:])] * (most - len(state)) for state in mixtures]
    parts: list[Any] = [[[component[part] for component in state] for state in padded] for part in (1, 2, 0)]
    return Gaussian(*parts)


def _hmm(name: str, states: list[_State], matrix: Floats, exits: bool) -> HMM:
    """HTK's first and last states emit nothing: they hold the entry and exit probabilities."""
    with rules.about(f"model {name!r}"):
        rows = rules.distributions(matrix[:-1], "<TRANSP>", {"from": None, "to": None})
        if rows[:, 0].any() or not rows[0, 1:-1].any():
            raise InputError("<TRANSP> must lead from the entry state to an emitting one, and never back")
        if exits and not rows[1:, -1].any():
            raise InputError("<TRANSP> must lead from an emitting state to the exit state")
        emission = _emission(states, as_written=exits)
    start, moves, leaving = matrix[0, 1:-1], matrix[1:-1, 1:-1], matrix[1:-1, -1]
    if exits:
        return HMM(name, start, moves, emission, leaving, exits=True)
    moves = moves + np.diag(~moves.any(axis=1))
    return HMM(name, start / start.sum(), moves / moves.sum(axis=1, keepdims=True), emission)


def parse_htk_models(texts: Mapping[Path, str], exits: bool) -> tuple[list[HMM], str | None]:
    """The models of a set of files, in the files' order, and their parameter kind.

    A macro may be defined in any of the files.
    """
    macros: dict[tuple[str, str], Any] = {}
    done: dict[Path, list[HMM]] = {}
    while len(done) < len(texts):
        before, undefined = (len(done), len(macros)), None
        for path in [path for path in texts if path not in done]:
            try:
                found = _Parser(texts[path], macros).definitions(path.stem)
                done[path] = [_hmm(*model, exits) for model in found]
            except _Undefined as error:
                undefined = InputError(f"{path}: {error}")
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        if undefined and before == (len(done), len(macros)):
            raise undefined
    models, kind = [model for path in texts for model in done[path]], macros.get(_KIND)
    # Discrete models may be named for the features that their symbols were quantised from.
    return models, "DISCRETE" if kind and models and isinstance(models[0].emission, Discrete) else kind
