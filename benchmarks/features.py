"""Times every feature, through the command line and through Python: cold and warm, with peak memory.

    python benchmarks/features.py [--sizes small,large] [--only FEATURE;...] [--against CHECKOUT] [--peers]

The word models and their data are seeded and synthetic, in shapes that nothing was tuned for. The spotter, the
imported net and the standard cells come from the outside data. Each figure is the CPU time of a process of its
own, and of those that it starts. Cold is the first call with an empty hwsim cache, and warm the second; in Python,
warm is also in the same process, and neither counts the imports. `--against` runs only the commands, here and in
another checkout of hwsim. `--peers` goes on to the benchmarks that put hwsim beside Verilator, hmmlearn and ngspice.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from places import DATA, ROOT

# Words, states, symbols, sequences and frames in each. Large has ten times the states and ten times the frames.
SIZES = {"small": (3, 5, 11, 120, 37), "large": (15, 10, 11, 1200, 37)}
ANALOG_FRAMES = {"small": 6, "large": 60}
PEERS = "batchsim.py", "reference.py", "training.py", "analog.py"


def prepare(folder, size):
    from hwsim.io import save_models
    from hwsim.models import HMM, Discrete

    words, states, symbols, sequences, frames = SIZES[size]
    rng, models = np.random.default_rng(7), []
    for word in range(words):
        stay = np.append(rng.uniform(0.6, 0.85, states - 1), 1)
        emission = Discrete(0.1 / symbols + 0.9 * rng.dirichlet(np.full(symbols, 0.5), states))
        models.append(HMM(f"w{word}", np.eye(states)[0], np.diag(stay) + np.diag(1 - stay[:-1], 1), emission))
    X, labels = [], [models[i % words].name for i in range(sequences)]
    for i in range(sequences):
        path = np.sort(rng.integers(states, size=frames))
        X += [rng.choice(symbols, p=models[i % words].emission.probabilities[state]) for state in path]
    save_models(models, folder / "words.json")
    save_models(models[:2], folder / "two.json")
    np.savez(folder / "many.npz", X=X, lengths=[frames] * sequences, labels=labels)
    np.savez(folder / "long.npz", X=X)
    np.savez(folder / "short.npz", X=X[: ANALOG_FRAMES[size]])


def link_outside_data(folder, size):
    """Three keywords and other sounds, MLPerf Tiny's DS-CNN with its inputs, and a foundry's cells."""
    share = {"small": 1, "large": 10}[size]
    for word in "yes", "no", "stop", "_unknown_", "_background_noise_":
        (folder / "keywords" / word).mkdir(parents=True)
        for clip in sorted((DATA / "keywords" / "train" / word).iterdir())[: 12 * share]:
            (folder / "keywords" / word / clip.name).symlink_to(clip)
    (folder / "cells.lib.gz").symlink_to(
        DATA / "pdk/gf180mcu-cells/gf180mcu_fd_sc_mcu7t5v0__tt_025C_3v30.lib.gz"
    )
    (folder / "cnn.onnx").symlink_to(DATA / "onnx" / "mlperf-ds-cnn.onnx")
    features = np.load(DATA / "onnx" / "mlperf-ds-cnn.npz")["X"].reshape(-1, 49, 10)[: 27 * share]
    np.savez(folder / "clips.npz", X=np.vstack(features), lengths=[49] * len(features))
    soundfile.write(folder / "sound.wav", np.random.default_rng(7).normal(0, 0.03, 96_000 * share), 16_000)


def features():
    """For each, its command, and the same call in Python on the design `d` and the data `x`."""
    found = {
        "train": (
            "train many.npz --kind discrete --states 6 -o trained.json",
            "train(x.X, x.lengths, x.labels, 'discrete', states=6)",
        )
    }
    for data in "many", "long":
        for backend in "float", "fixed", "rtl":
            command = f"run words.json {data}.npz --backend {backend} -o out.npz"
            found[f"run {backend}, {data}"] = command, f"hwsim.run(d, x, backend='{backend}')"
        found[f"check, {data}"] = f"check words.json {data}.npz", "hwsim.check(d, x)"
    for backend, data in ("behavioral", "many"), ("spice", "short"):
        found[f"run {backend}"] = (
            f"run two.json {data}.npz --backend {backend}",
            f"hwsim.run(d, x, backend='{backend}')",
        )
    found |= {
        "check, no plot": ("check words.json many.npz --no-plot", ""),
        "check, folded": ("check words.json many.npz --fold", "hwsim.check(d, x, fold=True)"),
        "tune": ("tune words.json many.npz -o out.json", "hwsim.tune(d, x)"),
        "export": ("export words.json -o out", "hwsim.export(d, 'out')"),
        "sweep": ("sweep product -o swept", "sweep('product')"),
        "montecarlo": (
            "montecarlo two.json many.npz --chips 64 --sizes 4 -o chips",
            "MonteCarlo(d.net, bind(d.net, x), chips=64).lot(4)",
        ),
        "report": (
            "report words.json many.npz --analog-seconds 0 -o page",
            "hwsim.review(d, 'page', x, analog_seconds=0)",
        ),
        "energy": (
            "synth words.json many.npz --fold --target asic --liberty cells.lib.gz",
            "hwsim.synthesise(hwsim.Design(d.net, fold=True), 'asic', X=x, liberty='cells.lib.gz')",
        ),
        "spotter, train": ("train keywords --kind spotter --iterations 3 -o spotter.json", ""),
    }
    for name, files in ("spotter", "spotter.json sound.wav"), ("DS-CNN", "cnn.onnx clips.npz --hop 49"):
        for backend in "float", "fixed":
            call = f"hwsim.run(d, x, backend='{backend}', outputs=d.exported)" if name == "spotter" else ""
            found[f"{name}, {backend}"] = f"run {files} --backend {backend}", call
    return found


IN_PYTHON = """
import json, os, hwsim
from hwsim.models import train
from hwsim.netlist import bind
from hwsim.spice.montecarlo import MonteCarlo
from hwsim.spice.sweeps import sweep
times = []
for _ in range(2):
    start = sum(os.times()[:4])
    d = hwsim.design_for(hwsim.load({model!r}))
    x = hwsim.data_for(d, {data!r})
    {call}
    times.append(sum(os.times()[:4]) - start)
print(json.dumps(times))
"""


def measured(arguments, folder, cache, checkout=ROOT):
    """CPU seconds, peak megabytes and standard output of one process. Like an installed one, it has its bytecode."""
    with tempfile.TemporaryFile() as output:
        own = {"HWSIM_CACHE": cache, "PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=os.environ | own, stdout=output, stderr=output
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        output.seek(0)
        text = output.read().decode()
    if child.returncode:
        sys.exit(f"{arguments} failed:\n{text}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, megabytes, text


def as_command(command, folder, checkout=ROOT):
    """Cold seconds, warm seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (measured(["-m", "hwsim", *command.split()], folder, cache, checkout) for _ in range(2))
    return cold[0], warm[0], cold[1]


def beside(checkout, command, folder, cold, warm):
    """How many times as long another checkout takes, on a copy of the files, as text."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True)
        try:
            theirs = as_command(command, copy, checkout.resolve())
        except SystemExit:
            return "fails there"
    return f"{theirs[0] / cold:.1f} / {theirs[1] / warm:.1f}"


def in_python(command, call, folder):
    """Cold and warm seconds, as text."""
    if not call:
        return ""
    model, data = (
        next((word for word in command.split()[1:3] if word.endswith(ends)), usual)
        for ends, usual in [(".json", "words.json"), ((".npz", ".wav"), "many.npz")]
    )
    with tempfile.TemporaryDirectory() as cache:
        text = measured(["-c", IN_PYTHON.format(model=model, data=data, call=call)], folder, cache)[2]
    return "{:.2f} / {:.2f}".format(*json.loads(text.splitlines()[-1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", default="small,large")
    parser.add_argument("--only", default="", help="the starts of features' names, with ; between them")
    parser.add_argument("--against", type=Path)
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    other = "Times quicker than the other checkout" if options.against else "Python"
    print(f"| Feature | Size | Command, cold / warm | {other} | Peak MB |\n" + "| --- " * 5 + "|")
    print("| --help | | {:.2f} / {:.2f} | | {:.0f} |".format(*as_command("--help", ".")))
    for size in options.sizes.split(","):
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), size)
            link_outside_data(Path(folder), size)
            for name, (command, call) in features().items():
                if not name.startswith(tuple(options.only.split(";"))) or (name, size) == ("sweep", "large"):
                    continue
                cold, warm, megabytes = as_command(command, folder)
                other = (
                    beside(options.against, command, folder, cold, warm)
                    if options.against
                    else in_python(command, call, folder)
                )
                print(
                    f"| {name} | {size} | {cold:.2f} / {warm:.2f} | {other} | {megabytes:.0f} |", flush=True
                )
    for script in PEERS if options.peers else ():
        subprocess.run([sys.executable, Path(__file__).parent / script], check=True)


if __name__ == "__main__":
    main()
