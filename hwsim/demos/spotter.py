"""An always-on keyword spotter: from a folder of recordings to Verilog that takes a microphone's samples."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from hwsim import check, data_for, design_for, export, save, simulator, train
from hwsim.demos.messages import conclude, folder_name, say
from hwsim.models.spotter import Spotter
from hwsim.report.spotting import plot_listening
from hwsim.speech import synthetic
from hwsim.spotting.listening import detections

KEYWORDS, OTHER_WORDS, TAKES = 4, 3, 40
#: Synthetic words are easy, so a small net learns them in seconds.
SYNTHETIC_OPTIONS = {"nodes": 24, "iterations": 600}
RTL_SECONDS = 4


def run(data: Path | None, folder: Path) -> bool:
    source, files, options = "synthetic words" if data is None else folder_name(data), {}, {}
    if data is None:
        data, files, options = folder / "synthetic-words", {"synthetic-words/": "the data"}, SYNTHETIC_OPTIONS
        synthetic.write_keywords(data, TAKES, KEYWORDS, OTHER_WORDS)
    data = data / "train" if (data / "train").is_dir() and (data / "test").is_dir() else data
    model = train(data, kind="spotter", **options)  # type: ignore[arg-type]
    assert isinstance(model, Spotter)
    save(model, folder / "model.json")
    design = design_for(model)
    scenes = data_for(design, data)
    say(
        f"Data: {source}.",
        f"Trained a spotter of {len(model.words)} keywords, with {model.weights:,} weights. It now listens to "
        f"{len(scenes.X) / model.rate:.0f} s of recordings that it did not learn from, among others and in noise.",
    )
    whole = check(design, scenes, backends="fixed")
    say(whole)

    sound, track = scenes.X[: scenes.lengths[0], 0], (scenes.labels or ())[0]
    net = replace(
        design.net, outputs={**design.net.outputs, "features": design.net.signals["features"].wire.every(2)}
    )
    found = simulator(net, "fixed").run(sound)
    heard = detections(net, found, model.rate)
    title = f"The integer model on {source}"
    plot_listening(
        folder / "spotter.png", model, sound, track, found["features"], found["score"], heard, title
    )
    end = max(RTL_SECONDS, np.ceil(heard[0].end) if heard else 0)
    stretch = sound[int((end - RTL_SECONDS) * model.rate) : int(end * model.rate)]
    exact = check(design, stretch)
    say(exact)
    export(design, folder / "verilog", stretch, check=False)
    files = {
        "spotter.png": "the sound, its features, each word's score, and the detections",
        "model.json": "the spotter, for any hwsim command",
        "verilog/": "top.v, and its bench: verilator --binary --top-module top_tb top.v top_tb.v && obj_dir/Vtop_tb",
        **files,
    }
    return conclude(folder, files, whole.passed and exact.passed, ["fixed", "rtl"])
