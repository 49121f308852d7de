"""Symbols as people write them, by number or by name, and text files with a sequence on each line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hwsim.errors import InputError
from hwsim.io.dataset import Dataset, joined
from hwsim.models.rules import MAX_FRAMES, MAX_SYMBOLS, Integers, about
from hwsim.options import check_limit
from hwsim.progress import note

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r'"([^"]+)"|([^\s,;\[\]]+)')


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


@dataclass
class Alphabet:
    """The symbols that a file may use. An `open` alphabet, for training, takes in each new name."""

    size: int = MAX_SYMBOLS
    names: list[str] = field(default_factory=list)
    open: bool = False

    def __post_init__(self) -> None:
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._numbered = False

    def _named(self, word: str) -> int | None:
        if word in self._numbers:
            return self._numbers[word]
        spelling = float if is_number(word) else str.casefold
        alike = [
            i
            for i, name in enumerate(self.names)
            if is_number(name) == is_number(word) and spelling(name) == spelling(word)
        ]
        return alike[0] if len(alike) == 1 else None

    def has_name(self, word: str) -> bool:
        return self._named(word) is not None

    def number(self, word: str) -> int:
        if self.open and not is_number(word) and not self._numbered and word not in self._numbers:
            check_limit(len(self.names) + 1, MAX_SYMBOLS, "symbols")
            self._numbers[word] = len(self.names)
            self.names.append(word)
        if (named := self._named(word)) is not None:
            return named
        if self.open and (self.names or not is_number(word)):
            raise InputError(f"{word!r:.40} mixes names and numbers; write all symbols one way")
        # Where the names are themselves numerals, as a die's faces are, a number can only be a name.
        if not is_number(word) or any(map(is_number, self.names)):
            if not self.names:
                raise InputError(f"{word!r:.40} is not a number, and the models do not name their symbols")
            raise InputError(f"{word!r:.40} is not one of the symbols {', '.join(self.names):.200}")
        value = float(word)
        if not (0 <= value < self.size and value.is_integer()):
            raise InputError(
                f"{word:.40} is not a symbol; symbols are whole numbers from 0 to {self.size - 1}"
            )
        self._numbered = True
        return int(value)

    def numbers(self, words: Sequence[str]) -> Integers:
        known = {word: self.number(word) for word in dict.fromkeys(words)}
        return np.fromiter(map(known.__getitem__, words), np.int64, len(words))


def _words(line: str) -> list[str]:
    if re.search(r'[,;\[\]"]', line) is None:
        return line.split()
    if re.search(r"\d,\d", line) and re.search(r"\d[\s;]+\d", line):
        raise InputError("it has both commas and other separators; use one kind, and no decimal commas")
    if re.search(r"[^\s,;]\s*[,;]\s*[,;][\s,;]*[^\s,;]", line):
        raise InputError("a symbol is missing between two separators")
    return [quoted or bare for quoted, bare in _WORD.findall(line)]


def _is_title(words: list[str], alphabet: Alphabet) -> bool:
    """Starts with a word, and is mostly words that name no symbol."""
    wordy = sum(letter.isalpha() for letter in words[0]) > 1 and not is_number(words[0])
    return wordy and 2 * sum(is_number(word) or alphabet.has_name(word) for word in words) <= len(words)


def _could_be_one_hot(sequences: list[Integers], alphabet: Alphabet) -> bool:
    """Of two symbols, a few short sequences look so by chance."""
    width = alphabet.size
    return len(sequences) >= (2 if width > 2 else 8) and all(
        len(row) == width and row.sum() == 1 for row in sequences
    )


def parse_symbol_lines(text: str, alphabet: Alphabet) -> Dataset:
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip().startswith("#") and not alphabet.has_name(line.split()[0]):
            continue
        with about(f"line {number}"):
            if words := _words(line):
                lines.append((f"line {number}", words))
    check_limit(sum(len(words) for _, words in lines), MAX_FRAMES, "frames")
    # Among sequences of names, a title cannot be told from a sequence with misspelt names.
    first = next((i for i, (_, words) in enumerate(lines) if not _is_title(words, alphabet)), 0)
    if first and is_number(lines[first][1][0]):
        note(f"The text above {lines[first][0]} is taken as a title.")
        lines = lines[first:]
    if not lines:
        raise InputError("it holds no symbols")
    sequences = []
    for name, words in lines:
        with about(name):
            sequences.append(alphabet.numbers(words))
    if len(lines) > 1 and all(len(words) == 1 for _, words in lines):
        raise InputError(
            f"each line has one symbol, which could mean one sequence or {len(lines)}; put a sequence on one "
            "line, or name the file .csv, where each row is a frame and a `sequence` column is optional"
        )
    if _could_be_one_hot(sequences, alphabet):
        raise InputError(
            "each line could be a sequence or a one-hot row; save one-hot rows as .npz or .csv, "
            "and such sequences as a .csv with a `sequence` column"
        )
    return joined(sequences, [name for name, _ in lines])
