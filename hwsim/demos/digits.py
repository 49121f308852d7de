"""Lippmann's Viterbi net as a word recogniser: from recordings to folded Verilog."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hwsim import check, design_for, export, networks, plot_check, simulator, train
from hwsim.demos.messages import conclude, folder_name, say
from hwsim.demos.word_figures import plot_confusion, plot_trellis
from hwsim.design import as_design
from hwsim.errors import InputError
from hwsim.io import Dataset, load_data, load_training_data, save_models
from hwsim.models import ModelSet
from hwsim.speech import synthetic

STATES = 8
TRAINING_TAKES, TEST_TAKES = 20, 10
HELD_OUT = 5  # one recording in this many, where a folder is not split already
BENCH_UTTERANCES = 3


def run(data: Path | None, folder: Path) -> bool:
    source, files = "synthetic words" if data is None else folder_name(data), {}
    if data is None:
        data, files = folder / "synthetic-words", {"synthetic-words/": "the data, in train/ and test/"}
        synthetic.write_words(data / "train", TRAINING_TAKES, seed=0)
        synthetic.write_words(data / "test", TEST_TAKES, seed=1)
    training, test = _read(data)
    models = train(training, kind="gaussian", states=STATES)
    assert isinstance(models, ModelSet)
    save_models(models, folder / "model.json")
    say(
        f"Data: {source}.",
        f"Trained {len(models)} word models of {STATES} states on {len(training.lengths):,} utterances; "
        f"the folded Viterbi net now meets {len(test.lengths):,} unseen ones.",
    )

    design = as_design(design_for(models, "viterbi"), fold=True)
    result = check(design, test)
    say(result)
    plot_check(result, folder, f"Unseen utterances of {source}")
    spoken = np.array([models.names.index(label) for label in test.labels or ()])
    heard = simulator(design, "rtl").run(test, outputs=design.exported)["winner"]
    heard = heard[np.cumsum(test.lengths) - 1]
    plot_confusion(folder / "confusion.png", source, models.names, spoken, heard)
    typical = np.argsort(test.lengths, kind="stable")[len(spoken) // 2]
    _trellis(folder / "trellis.png", source, models, _chosen(test, typical))
    bench = _chosen(test, np.linspace(0, len(spoken) - 1, BENCH_UTTERANCES, dtype=int))
    export(design, folder / "verilog", bench, check=False)
    files = {
        "confusion.png": "what the RTL took each word for",
        "trellis.png": "one utterance's scores, back-pointers and best path, from the RTL",
        "rtl.png": "RTL over float, with the error",
        "model.json": "the word models and their front end, for any hwsim command",
        "verilog/": "top.v, folded, and its bench: iverilog -g2012 -o tb top.v top_tb.v && vvp tb",
        **files,
    }
    return conclude(folder, files, result.passed, ["rtl"])


def _read(folder: Path) -> tuple[Dataset, Dataset]:
    """Utterances to train on and to test on."""
    already_split = (folder / "train").is_dir() and (folder / "test").is_dir()
    training = load_training_data(folder / "train" if already_split else folder, "gaussian")
    words = set(training.labels or ())
    if training.frontend is None or len(words) < 2:
        raise InputError(
            f"{folder}: this demo needs recordings of two or more words, each labelled by its subfolder "
            "or by its name up to the first _"
        )
    if already_split:
        test = load_data(folder / "test", training.frontend)
        if unknown := sorted(set(test.labels or ()) - words):
            raise InputError(f"{folder}: the word {unknown[0]!r} is in test/, but not in train/")
        return training, test
    labels = np.array(training.labels)
    held_out: list[int] = []
    for word in sorted(words):
        takes = np.flatnonzero(labels == word)
        if len(takes) < 2:
            raise InputError(f"{folder}: the word {word!r} has one recording; training and testing need two")
        held_out.extend(takes[::HELD_OUT])
    return _chosen(training, np.delete(np.arange(len(labels)), held_out)), _chosen(training, held_out)


def _chosen(data: Dataset, numbers: ArrayLike) -> Dataset:
    wanted = np.isin(np.arange(len(data.lengths)), numbers)
    labels, names = (tuple(np.array(texts)[wanted].tolist()) for texts in (data.labels, data.names))
    X = data.X[np.repeat(wanted, data.lengths)]
    return replace(data, X=X, lengths=data.lengths[wanted], labels=labels, names=names)


def _trellis(path: Path, source: str, models: ModelSet, utterance: Dataset) -> None:
    """A build of the net that brings out its nodes' scores, with no transition costs moved into them."""
    net = networks.viterbi(models, path=True, offsets=False)
    net = replace(net, outputs={**net.outputs, "nodes": net.signals["state"].wire})
    assert net.traceback
    found = simulator(net, "rtl").run(utterance.X)
    pointed_at = net.traceback.sources[np.arange(len(net.traceback.sources)), found["pointers"]]
    shape = -1, len(models), STATES
    scores, came_from = found["nodes"].reshape(shape), net.traceback.labels[pointed_at].reshape(shape)
    title = f"{utterance.names[0]} ({source})"
    plot_trellis(path, title, models.names, scores, came_from, int(found["winner"][-1]), found["path"])
