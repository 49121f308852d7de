"""Rebuild rtl/, spice/ and docs/api.md, and with --images the vowel demo's picture.

The models' numbers are written out here, not trained, so that every machine gives the same files.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np

import hwsim
from hwsim import progress
from hwsim.files import write_all, write_whole
from hwsim.io import save_models
from hwsim.models import HMM, Discrete
from scripts.api_page import page
from scripts.cell_library import subcircuits

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("rtl", "spice", "docs")
#: These hold unrounded logarithms, whose last bit depends on the machine, and the versions of libraries.
LEFT_OUT = {"design.json", "manifest.json"}

#: A waveform of three levels that mostly goes round: low, rising, high, falling.
WAVE = HMM(
    "wave",
    [0.25, 0.25, 0.25, 0.25],
    [[0.55, 0.35, 0.05, 0.05], [0.05, 0.15, 0.75, 0.05], [0.05, 0.05, 0.55, 0.35], [0.75, 0.05, 0.05, 0.15]],
    Discrete([[0.85, 0.1, 0.05], [0.1, 0.8, 0.1], [0.05, 0.1, 0.85], [0.15, 0.7, 0.15]]),
)
WAVE_SAMPLES = [0, 0, 1, 2, 2, 2, 1, 0, 0, 1, 2, 1]
#: Each word is three of four symbols, in order.
SPELLINGS = {"up": [0, 1, 2], "down": [2, 1, 0], "stop": [3, 1, 3]}
WORDS = [
    HMM(
        name,
        [1, 0, 0],
        [[0.7, 0.3, 0], [0, 0.6, 0.4], [0, 0, 1]],
        Discrete(np.where(np.eye(4)[spelling], 0.7, 0.1)),
    )
    for name, spelling in SPELLINGS.items()
]
UTTERANCES = np.repeat(list(SPELLINGS.values()), 3, axis=1)


def generate(root: Path) -> list[Path]:
    """Write every generated text file under `root`."""
    predictor, recogniser = hwsim.networks.predictor(WAVE), hwsim.networks.viterbi(WORDS)
    words = UTTERANCES.ravel(), [UTTERANCES.shape[1]] * len(UTTERANCES)
    return [
        save_models(WAVE, root / "rtl/predictor/model.json"),
        *_export(root / "rtl/predictor", predictor, WAVE_SAMPLES),
        save_models(WORDS, root / "rtl/recogniser/model.json"),
        *_export(root / "rtl/recogniser", recogniser, *words, fold=True),
        *_export(root / "spice/predictor", predictor, WAVE_SAMPLES, to="spice"),
        write_whole(root / "spice/cells.lib", subcircuits()),
        write_whole(root / "docs/api.md", page()),
    ]


def _export(folder: Path, net, *data, **options) -> list[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        files = hwsim.export(net, scratch, *data, **options)
        return write_all(folder, {f.name: f.read_text("utf-8") for f in files if f.name not in LEFT_OUT})


def refresh_image() -> Path:
    from hwsim.demos import run_demo
    from hwsim.spice.ngspice import find_ngspice

    find_ngspice()
    with tempfile.TemporaryDirectory() as scratch:
        if not run_demo("vowel", None, scratch):
            raise SystemExit("The vowel demo failed, so its picture was left as it was.")
        return write_whole(ROOT / "docs/images/crosscheck.png", Path(scratch, "spice.png").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", action="store_true", help="also run the vowel demo; this needs ngspice")
    images = parser.parse_args().images
    with progress.shown():
        for path in [*generate(ROOT), *([refresh_image()] if images else [])]:
            print(path.relative_to(ROOT))


if __name__ == "__main__":
    main()
