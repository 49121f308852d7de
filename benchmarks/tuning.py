"""Tunes the digit designs and synthesises them for iCE40, for the results in docs/precision.md.

    python benchmarks/tuning.py [discrete] [gaussian] [fresh]

It needs the outside data ($HWSIM_DATA) and the `synth` extra, and takes about five minutes.
"""

import sys
import tempfile
import time
from pathlib import Path

from places import DATA

import hwsim

CELLS = DATA / "pdk/gf180mcu-cells/gf180mcu_fd_sc_mcu7t5v0__tt_025C_3v30.lib.gz"


def measured(label, models, train, test, route=False, **options):
    train, test = (hwsim.data_for(models, path) for path in (train, test))
    start = time.process_time()
    design = hwsim.tune(models, train, **options).design
    seconds = time.process_time() - start
    right = hwsim.check(design, test).backends["rtl"].decisions.accuracy
    found = hwsim.synthesise(
        design, options["target"], route=route, units=False, liberty=options.get("liberty")
    )
    size = found.gates.total if found.gates else found.total
    speed = f", {found.routing.megahertz:.1f} MHz routed" if found.routing else ""
    print(
        f"{label}: tuned in {seconds:.0f} CPU s; {size} synthesised, {found.clocks_per_frame} clocks a frame{speed}; "
        f"of {right.count}, {right.hardware:.2%} right in RTL and {right.reference:.2%} in float",
        flush=True,
    )


def discrete():
    models = hwsim.load(DATA / "digits/discrete-10x8.json")
    data = DATA / "digits/train-symbols.npz", DATA / "digits/test-symbols.npz"
    for drop in (0.5, 0.67, 1):
        given = {"target": "ice40-hx8k", "max_drop": drop}
        measured(f"discrete, drop {drop}, a frame per clock", models, *data, **given)
        measured(f"discrete, drop {drop}, folded", models, *data, fold=True, route=True, **given)


def gaussian():
    models = hwsim.train(DATA / "fsdd/train", kind="gaussian", states=15)
    data = DATA / "fsdd/train", DATA / "fsdd/test"
    measured("Gaussian, folded", models, *data, target="ice40-up5k", fold=True, route=True)


def fresh():
    """Models, and a split, that had no part in the making of the search: takes 35 to 44 are the test."""
    with tempfile.TemporaryDirectory() as scratch:
        train, test = Path(scratch, "train"), Path(scratch, "test")
        train.mkdir(), test.mkdir()
        for take in DATA.glob("fsdd/t*/*.wav"):
            ((test if int(take.stem.rpartition("_")[2]) >= 35 else train) / take.name).symlink_to(take)
        models = hwsim.train(train, kind="discrete", states=8)
        measured("fresh, folded", models, train, test, target="asic", liberty=CELLS, fold=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (discrete, gaussian, fresh)}
    for name in sys.argv[1:] or jobs:
        jobs[name]()
