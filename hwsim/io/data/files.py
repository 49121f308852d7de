"""Loading data, from a file or a folder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hwsim.errors import InputError
from hwsim.files import PathLike
from hwsim.io.arrays import data_from_arrays
from hwsim.io.data.folders import find_data
from hwsim.io.data.labels import FOLDER_LEVEL, check_spellings, labels_by_place, respelt
from hwsim.io.data.symbols import Alphabet, parse_symbol_lines
from hwsim.io.data.table import parse_table
from hwsim.io.dataset import Dataset, joined
from hwsim.io.htk.features import parse_htk_features
from hwsim.io.reading import decode, read_array, read_arrays, read_bytes
from hwsim.models import Columns, neural, rules
from hwsim.models.training import check_kind
from hwsim.netlist import Netlist, bind, gather
from hwsim.netlist.batch import rows_per_sequence
from hwsim.networks.frontends import frontend_named
from hwsim.options import check_count, check_limit, refusing_unknown
from hwsim.progress import note, task
from hwsim.reference import Reference
from hwsim.speech import Codebook, Frontend, Waveform, fit_codebook, read_audio

#: Speech has little above half this rate that tells words apart.
_HIGHEST_TRAINING_RATE = 16_000
CODEBOOK_SYMBOLS = 64
WAVEFORM_LEVELS = 4


@dataclass(frozen=True)
class _Reading:
    """What the models, or the folder's first file, say of how a file is to be read."""

    alphabet: Alphabet
    columns: Columns
    patterns: bool
    parameter_kind: str | None = None
    model_names: Sequence[str] | None = None

    def labels(self, files: list[Path], root: Path) -> tuple[str, ...]:
        return labels_by_place(files, root, self.columns.label, self.model_names)


def _recordings(files: list[Path], root: Path, frontend: Frontend, labels: tuple[str, ...]) -> Dataset:
    sequences, frames = [], 0
    with task("Reading recordings", len(files)) as advance:
        for file in files:
            samples, rate = read_audio(file)
            with rules.about(file):
                sequences.append(frontend.process(samples, rate))
                frames += len(sequences[-1])
                check_limit(frames, rules.MAX_FRAMES, "frames")
            advance(1)
    names = [file.name if file == root else str(file.relative_to(root)) for file in files]
    return replace(joined(sequences, names), labels=labels)


def _through(net: Netlist, samples: Dataset) -> Dataset:
    """Models learn from the very netlist that will feed them."""
    (wire,), batch = net.outputs.values(), bind(net, samples.X, samples.lengths)
    features = gather(net, wire, Reference(net).trace(batch, wire.sources).values, batch.lengths)
    return replace(samples, X=features, lengths=rows_per_sequence(samples.lengths, net.period))


def _one_file(file: Path, form: str, reading: _Reading) -> Dataset:
    alphabet = reading.alphabet
    with rules.about(file):
        content = read_bytes(file)
        if form == "htk":
            frames, kind = parse_htk_features(content, reading.parameter_kind)
            data = replace(joined([frames], [file.name]), parameter_kind=kind)
        elif file.suffix.lower() == ".npy":
            data = data_from_arrays({"X": read_array(content, "X")}, alphabet, reading.patterns)
        elif form == "numpy":
            data = data_from_arrays(read_arrays(content), alphabet, reading.patterns)
        elif form == "table":
            data = parse_table(decode(content), alphabet, reading.columns, reading.patterns)
        else:
            data = parse_symbol_lines(decode(content), alphabet)
        if alphabet.size < rules.MAX_SYMBOLS and data.X.shape[1] == 1:
            rules.whole_numbers(data.X, "X", alphabet.size)
        return data


def _files(files: list[Path], root: Path, form: str, reading: _Reading) -> Dataset:
    first = _one_file(files[0], form, reading)
    if files == [root]:
        return first
    reading = replace(reading, parameter_kind=first.parameter_kind)
    # The first table sets the order of the others' features.
    if first.columns and not reading.columns.features:
        reading = replace(reading, columns=replace(reading.columns, features=first.columns.features))
    parts = [first, *(_one_file(file, form, reading) for file in files[1:])]
    unlabelled = [file for file, part in zip(files, parts, strict=True) if not part.labels]
    places = dict(zip(unlabelled, reading.labels(unlabelled, root), strict=True)) if unlabelled else {}
    shapes = [(part.X.shape[1], None if part.U is None else part.U.shape[1:]) for part in parts]
    names: list[str] = []
    labels: list[str] = []
    for file, part, shape in zip(files, parts, shapes, strict=True):
        if shape != shapes[0]:
            raise InputError(f"{file}: its columns or inputs differ from those of {files[0]}")
        name = str(file.relative_to(root))
        names += [name] if len(part.names) == 1 else [f"{name}, {inner}" for inner in part.names]
        labels += part.labels or [places[file]] * len(part.names)
    X, lengths = np.concatenate([part.X for part in parts]), np.concatenate([part.lengths for part in parts])
    inputs = [part.U for part in parts if part.U is not None]
    with rules.about(root):
        check_limit(len(X), rules.MAX_FRAMES, "frames")
    U = np.concatenate(inputs) if inputs else None
    return replace(first, X=X, lengths=lengths, labels=tuple(labels), U=U, names=tuple(names))


@refusing_unknown
def load_data(
    path: PathLike,
    frontend: Frontend | None = None,
    symbols: Sequence[str] | int | None = None,
    columns: Columns | None = None,
    *,
    patterns: bool = False,
    parameter_kind: str | None = None,
    model_names: Sequence[str] | None = None,
) -> Dataset:
    """Read data for a set of models, given their `frontend`, their symbols' names or number, and their `columns`.

    A front end with a codebook gives features, because the vector quantiser is part of the netlist.
    With `patterns`, for a static net, labelled rows that the file puts in no sequence each make their own.
    HTK features of another `parameter_kind` are refused. Labels are spelt as the `model_names` are, which
    also tell which level of nested folders holds them.
    """
    root = Path(path)
    form, files = find_data(root)
    if not symbols or (frontend is not None and frontend.codebook is not None):
        alphabet = Alphabet()
    else:
        alphabet = Alphabet(symbols) if isinstance(symbols, int) else Alphabet(len(symbols), list(symbols))
    reading = _Reading(alphabet, columns or Columns(), patterns, parameter_kind, model_names)
    if form != "audio":
        data = _files(files, root, form, reading)
    elif frontend is not None:
        data = _recordings(files, root, frontend, reading.labels(files, root))
    else:
        read_audio(files[0])
        raise InputError(
            f"{path}: these are recordings, but the models have no frontend to turn audio into their input; "
            "pass symbols or features, or train the models from recordings"
        )
    if not (data.labels and model_names):
        return data
    labels, known = respelt(data.labels, model_names), set(model_names)
    strange = [label for label in labels if label not in known]
    if strange and len(labels) > 1:  # a lone recording is seldom named after its word
        note(
            f"{path}: {len(strange):,} of {len(labels):,} sequences count in no accuracy, as their labels "
            f"({', '.join(map(repr, dict.fromkeys(strange))):.100}) name none of the models "
            f"({', '.join(map(repr, model_names)):.100})."
        )
    return replace(data, labels=labels)


@refusing_unknown
def load_training_data(
    path: PathLike,
    kind: str,
    *,
    symbols: int | None = None,
    seed: int = 0,
    frontend: str | None = None,
    cochlea: bool = False,
    columns: Columns | None = None,
) -> Dataset:
    """Read data for `hwsim.models.train`, and fit the `frontend` that this `kind` of model needs for it.

    `symbols` is the size of a codebook (64) or the number of levels of the waveform quantiser (4).
    `frontend` names what makes features of recordings (`cepstra`); `cochlea=True` is short for that one.
    `columns` picks a table's features and labels by heading; the label `folder2` picks a level of folders.
    """
    check_kind(kind, neural.KINDS)
    continuous = kind == "gaussian" or kind in neural.KINDS
    root, fitted = Path(path), None
    if cochlea and frontend not in (None, "cochlea"):
        raise InputError(f"choose one front end, not both the cochlea and {frontend!r:.40}")
    frontend = "cochlea" if cochlea else frontend
    make = frontend_named(frontend or "cepstra")
    if symbols is not None:
        check_limit(check_count(symbols, "symbols", 2), rules.MAX_SYMBOLS, "symbols")
    seed = check_count(seed, "seed", 0)
    form, files = find_data(root)
    if frontend and (form != "audio" or kind == "srn"):
        raise InputError(
            "a front end needs recordings, and a kind of model that reads features, which srn is not"
        )
    alphabet = Alphabet(open=not continuous)
    reading = _Reading(alphabet, columns or Columns(), kind in neural.STATIC_KINDS)
    if form == "audio":
        labels = reading.labels(files, root)
        check_spellings(labels)
        # The lowest rate sets the band, so that no model learns from what only some recordings have.
        rate = min(_HIGHEST_TRAINING_RATE, *(read_audio(file)[1] for file in files))
        if kind == "srn":
            waveform = Waveform(rate, symbols or WAVEFORM_LEVELS)
            return replace(_recordings(files, root, waveform, labels), frontend=waveform)
        with rules.about(path):
            unscaled = make(rate)
        data = _recordings(files, root, unscaled, labels)
        data = _through(analysis, data) if (analysis := unscaled.analysis()) else data
        fitted = unscaled.fitted(data.X)
        data = replace(data, X=fitted.standardised(data.X), frontend=fitted)
    else:
        data = _files(files, root, form, reading)
        check_spellings(data.labels or ())
        if alphabet.names:
            note(f"The symbols are {', '.join(alphabet.names):.200}.")
            data = replace(data, symbol_names=tuple(alphabet.names))
    wanted, found = reading.columns, data.columns or Columns()
    if FOLDER_LEVEL.fullmatch(wanted.label) and root.is_dir():
        found = replace(found, label=wanted.label)
        data = replace(data, columns=found)
    # Columns that were asked for must be there, where a model's remembered ones may give way to the order.
    for name in (*wanted.features, wanted.label):
        if name not in (*found.features, found.label):
            raise InputError(f"{root}: it has no column headed {name!r}")
    if continuous or data.X.dtype.kind == "i":
        return data
    with task("Fitting the codebook"):
        codebook = fit_codebook(data.X, symbols or CODEBOOK_SYMBOLS, seed)
    return replace(data, frontend=replace(fitted, codebook=codebook) if fitted else Codebook(codebook))
