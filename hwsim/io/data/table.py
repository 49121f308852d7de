"""CSV as spreadsheets, pandas and NumPy save it: one frame per row."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError
from hwsim.io.data.symbols import Alphabet, is_number
from hwsim.io.dataset import Dataset, observations, plain_label
from hwsim.models import Columns
from hwsim.models.rules import MAX_FRAMES, about, whole_numbers
from hwsim.options import check_limit
from hwsim.progress import note

_ROLES = ("sequence", "label", "input")
#: Columns that only count the rows. pandas leaves its index unnamed.
_COUNTERS = ("", "frame", "index", "time", "unnamed: 0")
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
_HEADINGS = (*_ROLES, *_COUNTERS[1:], "symbol", "symbols")
#: Headings that are likely meant as a role's, and would silently be features or be ignored.
_NEARLY = {
    "sequence": re.compile(r"(seq|sequences?|utt|utterance)[ _-]?(id|no|nr|num|number|index)?"),
    "label": re.compile(r"(labels?|class)[ _-]?(id)?"),
}
#: What spreadsheets and pandas put in a cell that has no value.
_NO_VALUE = re.compile(r"|nan|<na>|#?n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_CHOOSING = " (head a column of classes `label`, or train with --label HEADING and --features A,B)"


def _rows(text: str) -> tuple[list[int], list[list[str]], str]:
    """The line numbers and cells of the rows that hold something, and the separator."""
    # The last row is data, whatever stands above the table. A comma beside another separator is decimal.
    last = re.sub(r'"[^"]*"', "", text[-100_000:].rstrip(" \t\r\n").splitlines()[-1]) if text.strip() else ""
    separator = next((mark for mark in ";\t|" if mark in last.strip()), ",")
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=False
    )
    lines, rows = [], []
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            if any(cells) and not cells[0].lower().startswith("sep="):
                lines.append(reader.line_num)
                rows.append(cells)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    check_limit(len(rows), MAX_FRAMES, "frames")
    return lines, rows, separator


def _numeric(cell: str) -> bool:
    return is_number(cell.replace(",", "."))


def _heading(cell: str) -> str:
    return cell.lstrip("# ").casefold()


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell]


def _find_header(rows: list[list[str]], alphabet: Alphabet, columns: Columns) -> tuple[int | None, int]:
    """Which row is the header, if any is, and which is the first frame. Rows above both are a title."""
    width, known = len(_filled(rows[-1])), {*_HEADINGS, *columns.features, columns.label}
    for index, row in enumerate(rows):
        filled = _filled(row)
        # pandas leaves the heading of its index empty.
        spans = len(filled) + (not row[0]) >= width
        if spans and any(_heading(cell) in known and not alphabet.has_name(cell) for cell in filled):
            return index, index + 1
        values = sum(_numeric(cell) or alphabet.has_name(cell) for cell in filled)
        if not values or values < len(filled) < width:
            continue
        above = rows[index - 1] if index else []
        if above and len(_filled(above)) + (not above[0]) >= len(filled):
            return index - 1, index
        # pandas heads unnamed columns 0, 1, 2; that can be a frame only among other whole numbers.
        counting = filled == [str(column) for column in range(len(filled))] and index + 1 < len(rows)
        beside_index = len(row) > 1 and not row[0] and rows[-1][0]
        if counting and (beside_index or (len(filled) > 1 and re.search("[.,]", "".join(rows[-1])))):
            return index, index + 1
        return None, index
    if alphabet.open and len(rows) > 1 and rows[0] not in rows[1:]:
        raise InputError(f"{rows[0][0]!r:.40} could be a heading or a symbol; head the column `symbol`")
    return None, 0


def _numbers(cells: Sequence[str], lines: list[int], separator: str) -> NDArray[np.float64]:
    commas = [row for row, cell in enumerate(cells) if "," in cell] if "," in "".join(cells) else []
    # Only where semicolons separate is 1,234 sure to be a decimal.
    if commas and separator != ";" and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cells[i]) for i in commas):
        raise InputError(
            f"line {lines[commas[0]]} has {cells[commas[0]]!r}, whose comma could mark thousands or decimals; "
            "save numbers with a decimal point and no grouping"
        )
    written = [cell.replace(",", ".") for cell in cells] if commas else cells
    try:
        values = np.array(written, dtype=np.float64)
    except ValueError:
        values = np.array([cell if is_number(cell) else "nan" for cell in written], dtype=np.float64)
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        found = f"has {cells[row]!r:.40}" if cells[row] else "is empty"
        hint = "" if np.isfinite(values).any() or not cells[row] else _CHOOSING
        raise InputError(f"line {lines[row]} {found}; it must be a finite number{hint}")
    return values


def _check_one_decimal_mark(columns: Iterable[Sequence[str]], lines: list[int]) -> None:
    """Beside decimal commas, 1.500 means fifteen hundred."""
    found: dict[str, str] = {}
    for cells in columns:
        text = "\0".join(cells)
        for mark in {",", "."} - found.keys():
            if mark in text and (match := re.search(rf"\d[{mark}]\d", text)):
                row = text.count("\0", 0, match.start())
                found[mark] = f"line {lines[row]} has {cells[row]!r:.40}"
    if len(found) > 1:
        places = " and ".join(dict.fromkeys([found[","], found["."]]))
        raise InputError(f"{places}; save numbers with one decimal mark and no grouping")


def _symbols(cells: Sequence[str], lines: list[int], alphabet: Alphabet) -> NDArray[np.int64]:
    known = {}
    for cell, line in zip(cells, lines, strict=True):
        if cell not in known:
            with about(f"line {line}"):
                if not cell:
                    raise InputError("the symbol is missing")
                known[cell] = alphabet.number(cell if alphabet.has_name(cell) else plain_label(cell))
    return np.array([known[cell] for cell in cells], dtype=np.int64)


def _check_keys(keys: list[str], role: str, lines: list[int]) -> None:
    """A stray cell in the column that divides the rows would start a sequence of its own."""
    rows = Counter(keys)
    numbered = role == "sequence" and 2 * sum(rows[key] for key in rows if key.isdecimal()) > len(keys)
    for key, count in rows.items():
        if _NO_VALUE.fullmatch(key) or (numbered and count == 1 and not key.isdecimal()):
            found = f"has {key!r:.40}, which is no {role}" if key else f"has no {role}"
            raise InputError(f"line {lines[keys.index(key)]} {found}; every row needs one")


def _starts(
    roles: dict[str, Sequence[str]], lines: list[int], patterns: bool
) -> tuple[list[int], list[str], list[str]]:
    """The first row, name and label of each sequence: a run of one `sequence`, or else of one `label`.

    Labelled `patterns` that are in no sequence stand alone, because a label is judged once a sequence.
    """
    role = "sequence" if "sequence" in roles else "label"
    if role not in roles:
        return [0], ["sequence 0"], []
    plain = {cell: plain_label(cell) for name in ("sequence", "label") for cell in set(roles.get(name, ()))}
    keys = [plain[cell] for cell in roles[role]]
    _check_keys(keys, role, lines)
    alone = patterns and role == "label"
    starts = [row for row, key in enumerate(keys) if alone or row == 0 or key != keys[row - 1]]
    names: dict[str, None] = {}
    for row in starts:
        name = f"sequence {keys[row]}" if role == "sequence" else f"line {lines[row]}"
        if name in names:
            raise InputError(f"line {lines[row]} returns to {name}; a sequence's rows must stand together")
        names[name] = None
    labels = []
    if "label" in roles:
        for name, first, end in zip(names, starts, [*starts[1:], len(keys)], strict=True):
            given = {plain[cell] for cell in roles["label"][first:end]}
            found = sorted(label for label in given if not _NO_VALUE.fullmatch(label))
            if len(found) != 1:
                raise InputError(
                    f"{name}, from line {lines[first]}, has the labels {found[:3]}; it needs one"
                )
            labels.append(found[0])
    return starts, list(names), labels


def _chosen(headings: list[str], columns: Columns) -> tuple[str, ...]:
    """The features to take by heading. A lone feature, or a table with no headings, is taken as it stands."""
    missing = [name for name in columns.features if name not in headings]
    unnamed = all(
        _numeric(name) or name in (*_ROLES, *_COUNTERS, *_REMARKS, columns.label) for name in headings
    )
    if len(missing) == len(columns.features) and (len(missing) < 2 or unnamed):
        return ()
    if missing:
        raise InputError(
            f"it has no column headed {missing[0]!r}, only {', '.join(_filled(headings)):.200}; "
            f"head the features {', '.join(columns.features):.200}"
        )
    for name in columns.features:
        if headings.count(name) > 1:
            raise InputError(f"two columns are headed {name!r}")
    return columns.features


def _check_headings(headings: list[str], chosen: tuple[str, ...], roles: dict[str, str]) -> None:
    """Features that were chosen are no mistake, and beside them a column of classes does no harm."""
    present = {roles[heading] for heading in headings if heading in roles}
    for role in sorted(_NEARLY.keys() - present - ({"label"} if chosen else set())):
        for heading in headings:
            if _NEARLY[role].fullmatch(heading) and heading not in (*chosen, *roles):
                other = "give it any other heading" if chosen else "train with --features A,B"
                raise InputError(
                    f"a column is headed {heading!r}; head it `{role}`, or if it is not that, {other}"
                )


def parse_table(text: str, alphabet: Alphabet, columns: Columns, patterns: bool) -> Dataset:
    lines, rows, separator = _rows(text)
    header, first = _find_header(rows, alphabet, columns) if rows else (None, 0)
    if first == len(rows):
        raise InputError("it holds no frames")
    if (top := first if header is None else header) > 0:
        note(f"The text above line {lines[top]} is taken as a title.")
    headings = [] if header is None else list(map(_heading, rows[header]))
    lines, rows = lines[first:], rows[first:]
    width = max(len(headings), *map(len, rows))
    check_limit(width * len(rows), 4 * len(text), "cells, most of them missing,")
    chosen = _chosen(headings, columns)
    table = zip(*(row + [""] * (width - len(row)) for row in rows), strict=True)
    roles: dict[str, Sequence[str]] = {}
    values: dict[int, Sequence[str]] = {}
    role_of = {role: role for role in _ROLES if role not in chosen}
    if columns.label in headings:
        role_of = {name: role for name, role in role_of.items() if role != "label"} | {columns.label: "label"}
    _check_headings(headings, chosen, role_of)
    for index, cells in enumerate(table):
        heading = headings[index] if index < len(headings) else ""
        if role := role_of.get(heading):
            if role in roles:
                raise InputError(f"two columns are headed {heading!r}")
            roles[role] = cells
        elif not heading and not any(cells):
            continue
        elif headings and not heading and (index > 0 or values):
            line = next(line for line, cell in zip(lines, cells, strict=True) if cell)
            raise InputError(f"line {line} has a value in column {index + 1}, which has no heading")
        elif not headings or heading in chosen or heading not in _COUNTERS + _REMARKS:
            values[index] = cells
    if chosen:
        values = {index: values[index] for index in map(headings.index, chosen)}
    if not values:
        raise InputError("it has no column of symbols or features")
    if len(values) > 1 or not alphabet.names:
        _check_one_decimal_mark(values.values(), lines)
    read: list[NDArray[Any]] = []
    for index, column in values.items():
        with about(f"column {index + 1}" + (f" ({headings[index]})" if headings else "")):
            named = alphabet.names or (alphabet.open and not any(map(_numeric, column)))
            by_name = len(values) == 1 and named
            read.append(_symbols(column, lines, alphabet) if by_name else _numbers(column, lines, separator))
    inputs = None
    if "input" in roles:
        with about("column input"):
            inputs = whole_numbers(_numbers(roles["input"], lines, separator), "it")
    starts, names, labels = _starts(roles, lines, patterns)
    lengths = np.diff([*starts, len(rows)]).astype(np.int64)
    found = tuple(headings[index] for index in values) if headings else ()
    # Numerals are pandas's stand-ins for headings, and would be taken for a frame, or a frame for them.
    distinct = len(set(found)) == len(found) and not any(map(_numeric, found))
    used = Columns(found if distinct else (), columns.label if columns.label in headings else "label")
    X = observations(np.column_stack(read))
    return Dataset(
        X, lengths, tuple(labels) or None, inputs, tuple(names), columns=used if headings else None
    )
