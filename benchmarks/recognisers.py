"""The table of docs/recognisers.md: every recogniser on the same digits, in folded RTL.

    python benchmarks/recognisers.py [--tune] [--synthesise] [KIND ...]

A KIND may carry options, as in "hybrid --cochlea".

Each kind is trained by `hwsim train`, with its defaults, on fsdd/train in $HWSIM_DATA, and checked on fsdd/test.
`--tune` narrows each design first, on the training set. `--synthesise` runs Yosys in place of the estimate.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from places import DATA
from sklearn.decomposition import PCA

import hwsim
from hwsim.design import as_design
from hwsim.netlist import Sum
from hwsim.rtl.estimate import estimate
from hwsim.sources import data_for
from hwsim.synth import synthesise
from hwsim.tuning import tune

DIGITS = DATA / "fsdd"
KINDS = (
    *("discrete", "gaussian", "perceptron", "map-classifier", "lvq", "rbf"),
    *("time-delay", "time-delay-lvq", "recurrent", "hybrid", "dtw", "second-stage"),
    *("hybrid --cochlea", "autoassociative"),
)
BLOCK_BITS = 4096


def trained(recipe):
    """The model, and the CPU seconds that the command took, reading the recordings included."""
    with tempfile.TemporaryDirectory() as folder:
        before, path = resource.getrusage(resource.RUSAGE_CHILDREN), Path(folder) / "model.json"
        command = [
            sys.executable,
            "-m",
            "hwsim",
            "train",
            DIGITS / "train",
            "-o",
            path,
            "--kind",
            *recipe.split(),
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return hwsim.load(path), sum(after[:2]) - sum(before[:2])


def span(bits):
    return f"{min(bits)}" if min(bits) == max(bits) else f"{min(bits)}–{max(bits)}"


def row(name, model, seconds, options):
    design = as_design(hwsim.design_for(model), fold=True)
    design = as_design(design, outputs=design.exported)
    if options.tune:
        known = data_for(design, DIGITS / "train")
        design = tune(design, known.X, known.lengths, labels=known.labels).design
    test = data_for(design, DIGITS / "test")
    result = hwsim.check(design, test.X, test.lengths, labels=test.labels)
    rtl, path = result.backends["rtl"], design.datapath.pruned(design.exported)
    weighted = [unit for unit in path.net.units if isinstance(unit, Sum) and unit.weights.learned]
    if options.synthesise:
        total = synthesise(design).total
        luts, ram_bits = total.luts, total.rams * BLOCK_BITS
    else:
        found = estimate(path, design.fold)
        luts, ram_bits = found.luts, found.ram_bits
    cells = [
        name,
        f"{rtl.decisions.accuracy.reference:.1%}",
        f"{rtl.decisions.accuracy.hardware:.1%}",
        "pass" if result.passed else "FAIL",
        f"{sum(len(unit.x) for unit in weighted):,}",
        span([path.formats[f"{unit.name}.weights"].bits for unit in weighted]),
        span([path.formats[unit.name].bits for unit in weighted]),
        f"{luts:,.0f}",
        f"{ram_bits / 1024:,.0f}",
        f"{rtl.facts['clocks per frame']:,}",
        "" if seconds is None else f"{seconds:.0f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def compression(model):
    design = as_design(hwsim.design_for(model), fold=True)
    known, test = (data_for(design, DIGITS / part) for part in ("train", "test"))
    found = hwsim.simulator(design, "rtl").run(test.X, test.lengths)
    pca = PCA(found["code"].shape[1]).fit(known.X)
    own, best = (
        np.mean((x - test.X) ** 2)
        for x in (found["reconstruction"], pca.inverse_transform(pca.transform(test.X)))
    )
    verdict = "pass" if hwsim.check(design, test.X, test.lengths).passed else "FAIL"
    print(
        f"\nAuto-associative net, {test.X.shape[1]} features through {pca.n_components_} nodes: mean squared error "
        f"{own:.4f} in RTL, against {best:.4f} for principal components ({own / best - 1:+.1%}); check: {verdict}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--synthesise", action="store_true")
    options = parser.parse_args()
    how = "synthesised" if options.synthesise else "estimated"
    headings = ["Kind", "Float", "RTL", "`check`", "Weights", "Weight bits", "Sum bits"]
    headings += [f"LUTs, {how}", f"RAM kbit, {how}", "Clocks per frame", "Training, CPU s"]
    print("|", " | ".join(headings), "|\n" + "| --- " * len(headings) + "|")
    for kind in options.kinds:
        model, seconds = trained(kind)
        if kind == "autoassociative":
            compression(model)
            continue
        if kind == "second-stage":
            row(
                "`second-stage` without its perceptron",
                replace(model, layers=model.layers[:-2]),
                None,
                options,
            )
        row(f"`{kind}`", model, seconds, options)


if __name__ == "__main__":
    main()
