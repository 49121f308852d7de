"""The figures of docs/spotter.md.

    python benchmarks/spotter.py FOLDER [train] [tune] [stream] [quiet] [rtl] [silicon] [transistors] [board]

Each step keeps its files in FOLDER for the later ones. The stream, and its scoring, come from the script
keyword_stream.py, in the folder tools/ beside $HWSIM_DATA.
"""

import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from places import DATA, ROOT

import hwsim
from hwsim.networks.spotter import decoder
from hwsim.spotting.listening import detections
from hwsim.spotting.tracks import track_beside

KEYWORDS, RATE = DATA / "keywords", 16_000
TOOL = runpy.run_path(str(DATA.parent / "tools" / "keyword_stream.py"))
FOLDER = Path(sys.argv[1])


def design():
    return hwsim.load(FOLDER / "design.json")


def opening():
    """The stream's first minute."""
    return soundfile.read(FOLDER / "stream.wav", 60 * RATE)[0]


def train():
    model = hwsim.train(KEYWORDS / "train", kind="spotter")
    hwsim.save(model, FOLDER / "model.json")
    print(f"{model.weights:,} weights, threshold {model.threshold}")


def tune():
    default = hwsim.design_for(hwsim.load(FOLDER / "model.json"))
    found = hwsim.tune(default, hwsim.data_for(default, KEYWORDS / "train"), target="ice40-up5k")
    hwsim.save(found.design, FOLDER / "design.json")
    print({name: str(found.design.formats[name]) for name in default.net.signals})
    print(
        found.confirmation,
        f"{found.tried} designs tried",
        f"UP5K, {found.fit.basis}: {found.fit.needs}",
        sep="\n",
    )


def stream():
    tuned = design()
    own = tuned.origin.models.threshold
    samples, labels = TOOL["make"](KEYWORDS / "test")
    soundfile.write(FOLDER / "stream.wav", samples, RATE, subtype="PCM_16")
    (FOLDER / "stream.txt").write_text("".join(f"{a:.3f}\t{b:.3f}\t{word}\n" for a, b, word in labels))
    for name, sound in [
        ("as made", lambda: FOLDER / "stream.wav"),
        ("20 dB quieter", lambda: samples / 10),
        ("noise 10 dB louder", lambda: TOOL["make"](KEYWORDS / "test", -35)[0]),
    ]:
        given, start = sound(), time.process_time()
        peaks = list(hwsim.listen(tuned, given, "fixed", threshold=min(own, -2)))
        speed = len(samples) / RATE / (time.process_time() - start)
        scores = {
            level: TOOL["score"]([(p.end, p.word) for p in peaks if p.confidence > level], labels)
            for level in {own, *np.arange(-2, 6, 0.25)}
        }
        best = [
            max((found for found, false in scores.values() if false <= most), default=0) for most in (5, 20)
        ]
        print(
            f"{name}: {scores[own][0]:.1%} with {scores[own][1]} false alarms, at {speed:.0f} times real time"
        )
        print(
            f"  with a threshold picked on the stream: {best[0]:.1%} with 5, {best[1]:.1%} with 20",
            flush=True,
        )


def quiet():
    tuned, size = design(), 600 * RATE
    print(f"silence: {len(list(hwsim.listen(tuned, np.zeros(size), 'fixed')))} detections")
    for file in sorted(KEYWORDS.glob("*/_background_noise_/*.flac")):
        noise = soundfile.read(file)[0]
        # Each pass through the recording has another level, from 60 to 25 dB under full scale.
        levels = np.linspace(-60, -25, -(-size // len(noise)))
        sound = np.outer(10 ** (levels / 20), noise / noise.std()).ravel()[:size]
        print(f"{file.stem}: {[str(d) for d in hwsim.listen(tuned, sound, 'fixed')]}", flush=True)


def rtl():
    print(hwsim.check(design(), opening(), outputs=design().exported))


def silicon():
    tuned = design()
    liberty = next((DATA / "pdk" / "gf180mcu-cells").rglob("*tt_025C_3v30*"))
    found = hwsim.synthesise(
        tuned, "asic", liberty=liberty, X=opening(), frame_rate=RATE / tuned.net.period
    ).gates
    print(f"{tuned.top().timing.pace} clocks a sample; {found.total.square_microns / 1e6:.2f} mm²")
    print(found.speed, found.energy, found.layout, sep="\n")


def transistors():
    """The decoder alone, on the float net's local scores: the shortest stretch around two detections."""
    model = hwsim.load(FOLDER / "model.json")
    found = hwsim.run(model, opening())
    rows = np.flatnonzero(found["detected"])
    first = np.diff(rows).argmin()
    local = found["local"][rows[first] - 16 : rows[first + 1] + 2]
    net = decoder(model, 2 ** np.ceil(np.log2(np.abs(local).max())))
    seconds = (rows[first] - 16, rows[first + 1] + 2) * np.array(0.032)
    labels = track_beside(FOLDER / "stream.wav", model.words, RATE).keywords
    print("said:", [label for label in labels if label[0] < seconds[1] and label[1] > seconds[0]])
    for backend in "float", "spice":
        out = hwsim.run(net, local, backend=backend)
        print(backend, len(local), "steps:", detections(net, out, 1), dict(out.facts))


def board():
    build = ROOT / "examples" / "spotter_board" / "build.py"
    subprocess.run(
        [sys.executable, build, FOLDER / "design.json", FOLDER / "stream.wav", FOLDER / "board"], check=True
    )


def cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    steps = {step.__name__: step for step in (train, tune, stream, quiet, rtl, silicon, transistors, board)}
    FOLDER.mkdir(parents=True, exist_ok=True)
    with hwsim.progress.shown():
        for name in sys.argv[2:] or steps:
            before = cpu_seconds()
            steps[name]()
            print(f"{name}: {cpu_seconds() - before:.0f} CPU seconds\n", flush=True)
