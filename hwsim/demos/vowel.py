"""The main job: Kehagias's predictor on one vowel, in float, RTL and transistors."""

from __future__ import annotations

from pathlib import Path

from hwsim import check, design_for, draw, export, plot_check, review, simulator
from hwsim.demos.messages import available_backends, conclude, say
from hwsim.demos.waveform_figures import plot_prediction
from hwsim.demos.waveforms import find_vowels, levels_of, traces_of, train_srns
from hwsim.files import write_whole
from hwsim.io import save_models
from hwsim.report.figures import NAMES
from hwsim.spice import Transistors

STATES = 12
ANALOG_SAMPLES = 80  # a pitch period or more; transistors take about half a second a sample


def run(data: Path | None, folder: Path) -> bool:
    [vowel] = find_vowels(data, 1)
    models = train_srns([vowel], STATES)
    say(
        f"Data: {vowel.source}, in {levels_of([vowel])} levels.",
        f"Trained an SRN of {STATES} states on {len(vowel.training)} samples; "
        f"its predictor now meets {len(vowel.unseen)} unseen ones.",
    )
    design, X = design_for(models, "predictor"), vowel.unseen
    save_models(models, folder / "model.json")
    write_whole(folder / "unseen.txt", " ".join(map(str, X)) + "\n")
    write_whole(folder / "netlist.svg", draw(design.net, design.datapath.formats))
    export(design, folder / "verilog", X, check=False)
    export(design, folder / "spice", X, to="spice")

    backends, passed = available_backends(), True
    guesses = {"float": simulator(design).run(X)["prediction"]}
    for backend in backends:
        result = check(design, X[:ANALOG_SAMPLES] if backend == "spice" else X, backends=[backend])
        say(result)
        plot_check(result, folder, f"Unseen samples of {vowel.source}")
        guesses |= traces_of(result, "prediction", guesses["float"])
        passed &= result.passed
    plot_prediction(folder / "prediction.png", "Predicted and actual waveform", vowel, guesses)
    # This much time gives the page the same stretch in transistors, which is in the cache by now.
    seconds = Transistors(design.pruned_net()).likely_seconds(ANALOG_SAMPLES)
    caption = f"Tuned and checked on unseen samples of {vowel.source}"
    reviewed = review(design, folder / "report", X, analog_seconds=seconds, caption=caption)
    files = {
        **{f"{backend}.png": f"{NAMES[backend]} over float, with the error" for backend in backends},
        "prediction.png": "the predicted and the actual waveform",
        "netlist.svg": "the netlist, with each unit's fixed-point format",
        "model.json": "the model, for any hwsim command",
        "unseen.txt": "the data, likewise",
        "verilog/": "top.v and its bench: iverilog -g2012 -o tb top.v top_tb.v && vvp tb",
        "spice/": "the transistors and their stimulus: ngspice -b top.cir",
        "report/": "the fewest bits, their area and the verdicts: open report.html",
    }
    return conclude(folder, files, passed and reviewed.passed, backends)
