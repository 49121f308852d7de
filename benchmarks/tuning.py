"""Tunes the vowel and digit designs, measures them, and writes their review pages to reports/.

    python benchmarks/tuning.py [vowel] [discrete] [gaussian]

It needs the outside data ($HWSIM_DATA) and the `synth` extra, and takes about five minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import hwsim
from hwsim import progress
from hwsim.synth import synthesise

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HWSIM_DATA", ROOT.parent / "shared" / "data"))
CREDIT = "Free Spoken Digit Dataset (Z. Jackson and contributors, CC BY-SA 4.0)"


def tuned(model, data, *options):
    """Through the command line, as a user would, and timed."""
    with tempfile.TemporaryDirectory() as folder:
        file, start = Path(folder) / "report.design.json", time.perf_counter()
        command = [sys.executable, "-m", "hwsim", "tune", DATA / model, DATA / data, "-o", file, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"{model}: tuned in {time.perf_counter() - start:.0f} s")
        return hwsim.load(file)


def page(name, design, data, caption, **options):
    """The design file and the HTML page hold the outside models, or repeat the pictures, so they are not kept."""
    given = hwsim.data_for(design, DATA / data)
    found = hwsim.review(
        design, ROOT / "reports" / name, given, caption=f"{caption} Data: {CREDIT}.", **options
    )
    for path in found.files:
        if path.name in ("report.design.json", "report.html"):
            path.unlink()
    print(found.check)


def area(label, design, **options):
    found = synthesise(design, **options)
    speed = f", {found.routing.megahertz:.1f} MHz routed" if found.routing else ""
    print(f"{label}: {found.total} synthesised, {found.clocks_per_frame} clocks a frame{speed}")


def vowel():
    design = hwsim.design_for(hwsim.load(DATA / "vowels/one.json"))
    caption = "The 16-state predictor of the vowel in 'one', tuned to its error budget on 180 unseen samples."
    page(
        "vowel",
        replace(design, fold=True),
        "vowels/one-test.txt",
        caption,
        target="ice40-up5k",
        analog_seconds=60,
    )


def discrete():
    design = tuned("digits/discrete-10x8.json", "digits/train-symbols.npz", "--max-drop", "0.5")
    area("a frame per clock", design, target="ice40-hx8k")
    area("folded", replace(design, fold=True), target="ice40-hx8k")
    test = hwsim.data_for(design, DATA / "digits/test-symbols.npz")
    print(hwsim.check(design, test.X, test.lengths, labels=test.labels))
    folded = replace(hwsim.design_for(design.origin.models), fold=True)
    caption = (
        "Ten discrete word models of 8 states, tuned for the folded architecture on 2,400 spoken digits."
    )
    page(
        "digits",
        folded,
        "digits/train-symbols.npz",
        caption,
        target="ice40-up5k",
        route=True,
        analog_seconds=90,
    )


def gaussian():
    design = tuned("digits/gaussian-10x15.json", "digits/test-features.npz", "--max-drop", "0.5", "--fold")
    area("folded", design, target="ice40-up5k", route=True)


if __name__ == "__main__":
    with progress.shown():
        for job in (vowel, discrete, gaussian):
            if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
                job()
