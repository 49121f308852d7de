"""The RTL back end beside Verilator, on the same exported design and the same frames.

    python benchmarks/batchsim.py [DESIGN ...]

hwsim is timed through `hwsim.simulator(...).run`, checks and conversions included. Verilator is timed
in its C++ loop alone, on beats that are already packed. Both must give the same outputs.
The spotter is the one that `benchmarks/spotter.py FOLDER train tune stream` leaves in $HWSIM_SPOTTER, by default
build/spotter.
"""

from __future__ import annotations

import argparse
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile
from places import DATA, ROOT

import hwsim
from hwsim import batchsim
from hwsim.netlist import Netlist, bind
from hwsim.netlist.batch import rows_per_sequence
from hwsim.rtl.stream import StreamLayout

HERE = Path(__file__).resolve().parent
SPOTTER = Path(os.environ.get("HWSIM_SPOTTER", ROOT / "build/spotter"))
REPEATS = 5
VERILATOR = (
    "verilator --cc --exe --build -O3 --x-assign fast --x-initial fast --noassert -Wno-fatal -Wno-lint "
    "--top-module top -CFLAGS -march=native -CFLAGS -std=c++17 "
    "-MAKEFLAGS OPT_FAST=-O3 -MAKEFLAGS OPT_GLOBAL=-O3"
)


@dataclass(frozen=True)
class Case:
    design: hwsim.Design
    output: str
    X: np.ndarray
    lengths: np.ndarray
    times: int  # how often the data is repeated, so that a run is long enough to time

    def many(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(self.X, (self.times, 1)), np.tile(self.lengths, self.times)

    def one(self) -> tuple[np.ndarray, np.ndarray]:
        X = self.many()[0]
        return X[: len(X) // 4], np.array([len(X) // 4])


def vowel(fold: bool) -> Case:
    net = hwsim.networks.predictor(hwsim.load(DATA / "vowels" / "one.json"))
    symbols = np.loadtxt(DATA / "vowels" / "one-test.txt", np.int64).reshape(-1, 1)
    X, lengths = np.tile(symbols, (64, 1)), np.full(64, len(symbols))
    return Case(hwsim.Design(net, fold=fold), "prediction", X, lengths, 2 if fold else 80)


def digits(network: Callable[..., Netlist], fold: bool) -> Case:
    net = network(hwsim.load(DATA / "digits" / "discrete-10x8.json"))
    with np.load(DATA / "digits" / "test-symbols.npz") as data:
        X, lengths = data["X"].astype(np.int64).reshape(-1, 1), data["lengths"]
    return Case(hwsim.Design(net, fold=fold), "winner", X, lengths, 2 if fold else 80)


def spotter() -> Case:
    """Sixteen quarters of a second; as one sequence, a second."""
    sound = soundfile.read(SPOTTER / "stream.wav", 1 << 16, always_2d=True)[0]
    return Case(hwsim.load(SPOTTER / "design.json"), "confidence", sound, np.full(16, 1 << 12), 1)


CASES: dict[str, Callable[[], Case]] = {
    "predictor": lambda: vowel(False),
    "viterbi": lambda: digits(hwsim.networks.viterbi, False),
    "classifier": lambda: digits(hwsim.networks.classifier, False),
    "predictor-folded": lambda: vowel(True),
    "viterbi-folded": lambda: digits(hwsim.networks.viterbi, True),
    "spotter": spotter,
}


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], object], clock: Callable[[], float] = cpu_seconds, repeats: int = 1) -> float:
    """The shortest of some runs."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def stored_bytes(bits: int) -> int:
    """How Verilator keeps a port: in the smallest integer, or else in words of 32 bits."""
    return next((size for size in (1, 2, 4, 8) if bits <= 8 * size), -(-bits // 32) * 4)


class Verilated:
    """A case's exported Verilog, built with the harness."""

    def __init__(self, case: Case, folder: Path) -> None:
        self.folder = folder
        hwsim.export(case.design, folder, outputs=[case.output])
        self.path = case.design.rtl_datapath([case.output])
        self.layout = StreamLayout.of(self.path)

    def build(self) -> None:
        command = [*VERILATOR.split(), "top.v", str(HERE / "batchsim_harness.cpp")]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def run(self, X: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, float]:
        """The output, which is one number, and the seconds that the loop took."""
        codes = self.path.encode(bind(self.path.net, X, lengths, None))
        packed = np.hstack([field.to_bytes(codes[field.name]) for field in self.layout.inputs])
        beats = np.zeros((len(X), stored_bytes(self.layout.input_bits) + 1), np.uint8)
        beats[:, : packed.shape[1]] = packed
        beats[np.cumsum(lengths) - 1, -1] = 1
        beats.tofile(self.folder / "beats")
        rows = rows_per_sequence(lengths, self.path.net.period).sum()
        command = ["obj_dir/Vtop", "beats", "results", str(rows)]
        seconds = min(float(subprocess.check_output(command, cwd=self.folder)) for _ in range(REPEATS))
        results = np.fromfile(self.folder / "results", np.uint8)
        results = results.reshape(-1, stored_bytes(self.layout.output_bits))
        (field,) = self.layout.outputs
        codes = results[:, : field.stride // 8] @ 256 ** np.arange(field.stride // 8)
        codes -= field.format.signed * (codes >> field.stride - 1 << field.stride)
        return field.format.decode(field.format.from_port(codes)), seconds


def measure(name: str, case: Case, folder: Path) -> None:
    (X, lengths), single = case.many(), case.one()
    peer = Verilated(case, folder)
    build = timed(peer.build)
    many_expected, many_seconds = peer.run(X, lengths)
    one_expected, one_seconds = peer.run(*single)

    def row(what: str, ours: float, theirs: float, frames: int) -> None:
        rates = (f"{frames / seconds / 1e6:.3g} M/s" for seconds in (ours, theirs))
        print(f"| {name} | {what} | {' | '.join(rates)} | {theirs / ours:.1f}× |", flush=True)

    def runner(
        data: tuple[np.ndarray, np.ndarray], expected: np.ndarray, backend: str = "rtl"
    ) -> Callable[..., object]:
        sim = hwsim.simulator(case.design, backend=backend)
        if not np.array_equal(sim.run(*data, outputs=[case.output])[case.output].ravel(), expected):
            raise SystemExit(f"{name}: hwsim and Verilator differ")
        return lambda threads=1: sim.run(*data, outputs=[case.output], threads=threads)

    os.environ["HWSIM_CACHE"] = str(folder / "cache")
    for what in ("first result", "first result, cached"):
        first = timed(
            lambda: runner((case.X, case.lengths), many_expected[: len(many_expected) // case.times])
        )
        print(f"| {name} | {what} | {first:.2f} s | {build:.1f} s | {build / first:.1f}× |", flush=True)
    paths = batchsim.available_isas()
    for index, isa in enumerate(paths[:-1]):
        # As on a processor that has no better path than this one.
        with mock.patch("hwsim.jit.native.available_isas", return_value=paths[index:]):
            work = runner((X, lengths), many_expected)
        row(f"many sequences, {isa}", timed(work, repeats=REPEATS), many_seconds, len(X))
    row("one sequence", timed(runner(single, one_expected), repeats=REPEATS), one_seconds, len(single[0]))
    if not case.design.fold:
        for what, data, expected, seconds in (
            ("many sequences", (X, lengths), many_expected, many_seconds),
            ("one sequence", single, one_expected, one_seconds),
        ):
            with mock.patch("hwsim.executor.cores", return_value=1):  # it does not heed `threads`
                ours = timed(runner(data, expected, "fixed"), repeats=REPEATS)
            row(f"integer model, {what}", ours, seconds, len(data[0]))
    work = runner((X, lengths), many_expected)
    one, two = (timed(lambda n=n: work(n), time.perf_counter, 4 * REPEATS) for n in (1, 2))
    print(f"| {name} | two cores over one, by the wall clock | | | {one / two:.2f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=f"of {', '.join(CASES)}; by default all")
    names = parser.parse_args().designs or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no design {unknown.pop()!r}")
    print("| Design | Measure | hwsim | Verilator | Ratio |\n| --- | --- | --- | --- | --- |")
    for name in names:
        if name == "spotter" and not (SPOTTER / "design.json").exists():
            print(f"| {name} | not measured: there is none in {SPOTTER} | | | |")
            continue
        with tempfile.TemporaryDirectory() as folder:
            measure(name, CASES[name](), Path(folder))


if __name__ == "__main__":
    main()
