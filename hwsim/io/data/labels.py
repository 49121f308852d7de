"""The labels that files get from their places in a folder, and how labels are matched to models."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from hwsim.errors import InputError

#: In place of a heading, this says which level of folders holds the labels.
FOLDER_LEVEL = re.compile(r"folder[1-9]\d?")


def _spelling(label: str) -> str:
    """Case tells single letters apart, as in phonetic alphabets. macOS decomposes accents in file names."""
    text = unicodedata.normalize("NFC", label)
    return text.casefold() if len(text) > 1 else text


def respelt(labels: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """Each label as the one name that it matches in another letter case, if there is one."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(_spelling(name), []).append(name)
    matches = {label: alike.get(_spelling(label), []) for label in set(labels)}
    return tuple(matches[label][0] if len(matches[label]) == 1 else label for label in labels)


def check_spellings(labels: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if (other := first.setdefault(_spelling(label), label)) != label:
            raise InputError(
                f"the labels {other!r:.40} and {label!r:.40} could be one class or two; "
                "spell them alike, or make them differ in more than letter case"
            )


def _label(file: Path, root: Path, level: int) -> str:
    folders = file.relative_to(root).parts[:-1]
    return folders[:level][-1] if folders else file.stem.split("_")[0]


def labels_by_place(
    files: list[Path], root: Path, asked: str, names: Sequence[str] | None
) -> tuple[str, ...]:
    """Each file's subfolder, or else its name up to the first `_`.

    Of folders within folders, the level is the one that bears most of the models' `names`, or else the one
    `asked` for, or else the only one that varies. word/speaker/take.wav cannot be told from speaker/word/take.wav.
    """
    deepest = max(files, key=lambda file: len(file.parts))
    depth = max(1, len(deepest.relative_to(root).parts) - 1)
    at = {
        f"folder{level}": tuple(_label(file, root, level) for file in files) for level in range(1, depth + 1)
    }
    levels = {labels: level for level, labels in at.items()}
    if names is None and FOLDER_LEVEL.fullmatch(asked):
        if asked not in at:
            raise InputError(f"{root}: it has no {asked}; its deepest file is {deepest}")
        return at[asked]
    if names is None:
        merit = {labels: int(len(set(labels)) > 1) for labels in levels}
    else:
        merit = {labels: sum(map(set(names).__contains__, respelt(labels, names))) for labels in levels}
    best = [labels for labels in levels if merit[labels] == max(merit.values())]
    if at.get(asked) in best:
        return at[asked]
    if len(best) > 1 and merit[best[0]]:
        choices = (f"{levels[labels]} ({', '.join(sorted(set(labels))[:3]):.60})" for labels in best)
        raise InputError(
            f"{root}: it has folders within folders, and the labels could be those of {' or '.join(choices)}; "
            f"keep to one folder a label, or train with, say, --label {levels[best[0]]}"
        )
    return best[-1]
