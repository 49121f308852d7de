"""Writes the review pages in reports/, and their HTML in build/reports/.

    python benchmarks/pages.py [digits] [vowel] [spotter]

It needs the outside data ($HWSIM_DATA), ngspice, Chromium and the `synth` extra. The spotter is the one that
`benchmarks/spotter.py FOLDER train tune stream` leaves in $HWSIM_SPOTTER, by default build/spotter.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from places import DATA, ROOT

import hwsim

BUILT = ROOT / "build/reports"
CELLS = DATA / "pdk/gf180mcu-cells/gf180mcu_fd_sc_mcu7t5v0__tt_025C_3v30.lib.gz"
BOTH = {"pdk": DATA / "pdk/gf180mcu", "liberty": CELLS, "analog_seconds": 90}
FSDD = "Free Spoken Digit Dataset (Z. Jackson and contributors, CC BY-SA 4.0)"


def page(name, source, data, caption, **options):
    """The design file holds the outside models, and the HTML page repeats the pictures, so both stay in build/."""
    source, kept = hwsim.load(source), ROOT / "reports" / name
    hwsim.review(source, BUILT / name, hwsim.data_for(source, data), caption=caption, **options)
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(BUILT / name, kept, ignore=shutil.ignore_patterns(".*", "*.html", "*.design.json"))


def digits():
    caption = f"Ten discrete word models of 8 states, tuned on 2,400 spoken digits; analog at half bias. Data: {FSDD}."
    page(
        "digits",
        DATA / "digits/discrete-10x8.json",
        DATA / "digits/train-symbols.npz",
        caption,
        bias=0.5,
        **BOTH,
    )
    with tempfile.TemporaryDirectory() as profile:  # the README shows this page's first screen
        flags = (
            "--headless --no-sandbox --hide-scrollbars --disable-background-networking --window-size=1200,715"
        )
        files = (
            f"--screenshot={ROOT / 'docs/images/review.png'}",
            (BUILT / "digits/report.html").as_uri(),
        )
        subprocess.run(
            ["chromium", *flags.split(), f"--user-data-dir={profile}", *files],
            check=True,
            capture_output=True,
        )


def vowel():
    caption = f"The 16-state predictor of the vowel in 'one', on 360 samples, half of which trained it. Data: {FSDD}."
    halves = [(DATA / f"vowels/one-{part}.txt").read_text().strip() for part in ("train", "test")]
    with tempfile.TemporaryDirectory() as scratch:
        (both := Path(scratch, "one.txt")).write_text(" ".join(halves))
        page("vowel", DATA / "vowels/one.json", both, caption, max_drop=1, **BOTH)


def spotter():
    folder = Path(os.environ.get("HWSIM_SPOTTER", ROOT / "build/spotter"))
    caption = (
        "Ten keywords in 37 minutes of sound, by speakers that training never heard. Data: Speech Commands v0.02 "
        "(P. Warden, CC BY 4.0) and spoken coffee orders (Picovoice, Apache-2.0)."
    )
    page(
        "spotter",
        folder / "design.json",
        folder / "stream.wav",
        caption,
        route=True,
        liberty=CELLS,
        analog_seconds=0,
    )


if __name__ == "__main__":
    pages = {job.__name__: job for job in (digits, vowel, spotter)}
    with hwsim.progress.shown():
        for name in sys.argv[1:] or pages:
            pages[name]()
