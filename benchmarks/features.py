"""Times every feature, through the command line and through Python: cold and warm, with peak memory.

    python benchmarks/features.py [--sizes small,large] [--only FEATURE,...] [--peers]

The models and data are seeded and synthetic, in shapes that nothing was tuned for. Each figure comes from a
process of its own. Cold is the first call with an empty hwsim cache, and warm the second; in Python, warm is
also in the same process, and neither counts the imports. `--peers` then runs the benchmarks that put hwsim
beside Verilator, hmmlearn and ngspice, which need the outside data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

# Words, states, symbols, sequences and frames in each. Large has ten times the states and ten times the frames.
SIZES = {"small": (3, 5, 11, 120, 37), "large": (15, 10, 11, 1200, 37)}
ANALOG_FRAMES = {"small": 6, "large": 60}
PEERS = "batchsim.py", "reference.py", "training.py", "analog_behavioral.py"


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


def features():
    """For each, its command, and the same call in Python on the design `d` and the data `x`."""
    found = {
        "train": (
            "train many.npz --kind discrete --states 6 -o out.json",
            "train(x.X, x.lengths, x.labels, 'discrete', states=6)",
        )
    }
    for data in "many", "long":
        for backend in "float", "fixed", "rtl":
            call = f"hwsim.simulator(d, '{backend}').run(x.X, x.lengths)"
            found[f"run {backend}, {data}"] = (
                f"run words.json {data}.npz --backend {backend} -o out.npz",
                call,
            )
        found[f"check, {data}"] = f"check words.json {data}.npz", "hwsim.check(d, x.X, x.lengths)"
    for backend, data in ("behavioral", "many"), ("spice", "short"):
        call = f"hwsim.simulator(d, '{backend}').run(x.X, x.lengths)"
        found[f"run {backend}"] = f"run two.json {data}.npz --backend {backend}", call
    return found | {
        "check, folded": ("check words.json many.npz --fold", "hwsim.check(d, x.X, x.lengths, fold=True)"),
        "tune": ("tune words.json many.npz -o out.json", "hwsim.tune(d, x.X, x.lengths, labels=x.labels)"),
        "export": ("export words.json -o out", "hwsim.export(d, 'out')"),
        "sweep": ("sweep product -o out", "sweep('product')"),
        "montecarlo": (
            "montecarlo two.json many.npz --chips 64 --sizes 4 -o out",
            "MonteCarlo(d.net, bind(d.net, x.X, x.lengths), chips=64).lot(4)",
        ),
        "report": (
            "report words.json many.npz --analog-seconds 0 -o out",
            "hwsim.review(d, 'out', x, analog_seconds=0)",
        ),
    }


IN_PYTHON = """
import json, time, hwsim
from hwsim.models import train
from hwsim.netlist import bind
from hwsim.spice.montecarlo import MonteCarlo
from hwsim.spice.sweeps import sweep
times = []
for _ in range(2):
    start = time.perf_counter()
    d, x = hwsim.design_for(hwsim.load({model!r})), hwsim.load_data({data!r})
    {call}
    times.append(time.perf_counter() - start)
print(json.dumps(times))
"""


def measured(arguments, folder, cache):
    """Seconds, peak megabytes and standard output of one process."""
    with tempfile.TemporaryFile() as output:
        start, environment = time.perf_counter(), {**os.environ, "HWSIM_CACHE": cache}
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, status
        output.seek(0)
        text = output.read().decode()
    if status:
        sys.exit(f"{arguments} failed:\n{text}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default="small,large")
    parser.add_argument("--only", default="")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    print("| Feature | Size | Command, cold | warm | Python, cold | warm | Peak MB |\n" + "| --- " * 7 + "|")
    print(
        f"| --help | | | {min(measured(['-m', 'hwsim', '--help'], '.', '')[0] for _ in range(3)):.2f} | | | |"
    )
    for size in options.sizes.split(","):
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), size)
            for name, (command, call) in features().items():
                if not name.startswith(tuple(options.only.split(","))) or (name, size) == ("sweep", "large"):
                    continue
                words = command.split()
                model, data = (
                    next((w for w in words[1:3] if w.endswith(end)), usual)
                    for end, usual in [(".json", "words.json"), (".npz", "many.npz")]
                )
                with tempfile.TemporaryDirectory() as cache:
                    runs = [measured(["-m", "hwsim", *words], folder, cache) for _ in range(2)]
                with tempfile.TemporaryDirectory() as cache:
                    text = measured(
                        ["-c", IN_PYTHON.format(model=model, data=data, call=call)], folder, cache
                    )[2]
                times = [run[0] for run in runs] + json.loads(text.splitlines()[-1])
                print(
                    f"| {name} | {size} | {' | '.join(f'{t:.2f}' for t in times)} | {runs[0][1]:.0f} |",
                    flush=True,
                )
    for script in PEERS if options.peers else ():
        subprocess.run([sys.executable, Path(__file__).parent / script], check=True)


if __name__ == "__main__":
    main()
