"""MLPerf Tiny's keyword model (MLCommons, Apache-2.0), from its ONNX file to a tuned and folded design.

    python benchmarks/mlperf.py FOLDER [load] [tune] [test] [cost]

The width search sees only clips of `keywords/train`. The 279 clips that come with the model, from other
speakers, are used only to report. FOLDER keeps the tuned design between the steps.
"""

from __future__ import annotations

import resource
import sys
import time
from pathlib import Path

import numpy as np
from places import DATA

import hwsim
from hwsim.design import Design
from hwsim.netlist import Builder, Sum, bind
from hwsim.reference import Reference
from hwsim.speech.mlperf import RATE, MLPerf

MODEL = DATA / "onnx" / "mlperf-ds-cnn.onnx"
LIBERTY = DATA / "pdk" / "gf180mcu-cells" / "gf180mcu_fd_sc_mcu7t5v0__tt_025C_3v30.lib.gz"
LABELS = ("down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes", "_silence_", "_unknown_")
FRAMES, TUNING_CLIPS, RTL_CLIPS = 49, 480, 4


def clips(X: np.ndarray, labels: np.ndarray, chosen: np.ndarray | slice) -> hwsim.Dataset:
    rows = X.reshape(len(labels), FRAMES, -1)[chosen]
    return hwsim.Dataset(np.vstack(rows), np.full(len(rows), FRAMES), tuple(labels[chosen].tolist()))


def for_tuning() -> hwsim.Dataset:
    words = [label for label in LABELS if label != "_silence_"]
    parts = [hwsim.load_data(DATA / "keywords" / "train" / word, MLPerf(RATE)).X for word in words]
    labels = np.repeat(words, [len(part) // FRAMES for part in parts])
    return clips(np.vstack(parts), labels, np.random.default_rng(0).permutation(len(labels))[:TUNING_CLIPS])


def for_reporting(chosen: np.ndarray | slice = np.s_[:]) -> hwsim.Dataset:
    given = np.load(MODEL.with_suffix(".npz"))
    return clips(given["X"], np.array(LABELS)[given["labels"].astype(int)], chosen)


def load(_: Path) -> None:
    for hop in 1, FRAMES:
        start, net = time.process_time(), hwsim.load(MODEL, hop=hop)
        seconds, kilobytes = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"hop {hop}: {seconds:.1f} CPU s, {kilobytes / 1e6:.2f} GB, {net.weights:,} products a row")


def tune(folder: Path) -> None:
    data = for_tuning()
    reach = 2 ** np.ceil(np.log2(np.abs(data.X).max()))
    net = hwsim.load(MODEL, hop=FRAMES, labels=LABELS, frontend="mlperf", input_range=(-reach, reach))
    start, found = time.process_time(), hwsim.tune(net, data, fold=True)
    hwsim.save(found.design, folder / "design.json")
    print(f"{found.goal}: {found.tried} designs in {time.process_time() - start:.0f} CPU s")
    print(found.confirmation)


def stored(folder: Path) -> Design:
    design = hwsim.load(folder / "design.json")
    assert isinstance(design, Design)
    return design


def test(folder: Path) -> None:
    design, data = stored(folder), for_reporting()
    for backend in "float", "fixed":
        out = hwsim.run(design, data, backend=backend)
        right = np.array(LABELS)[out["winner"]] == np.array(data.labels)
        print(f"{backend}: {right.mean():.1%}, {right.sum()} of {len(right)}; {out.overflow.sum()} overflow")
    print(hwsim.check(design, for_reporting(np.linspace(0, 278, RTL_CLIPS).astype(int))))


def cost(folder: Path) -> None:
    """With its buffers as flip-flops the whole is too large for Yosys, so energy is scaled from one layer's."""
    design = stored(folder)
    area = hwsim.synthesise(design, estimate=True)
    print(f"estimated: {area.luts:,.0f} LUT4s and {area.ram_bits:,} bits of RAM; {design.top().timing}")
    products = sum(len(unit.x) for unit in design.net.units if isinstance(unit, Sum))
    formats, channels = design.datapath.formats, 64
    kernel, bias = (design.net.parameters[f"conv5.{name}"].values for name in ("weights", "bias"))
    b = Builder("pointwise")
    x = b.input("relu4", channels, high=formats["relu4"].high * formats["relu4"].step)
    y = b.sum_groups("conv5", x.tile(channels), channels, kernel[: channels**2], bias[:channels])
    pinned = {name: formats[name] for name in ("relu4", "conv5", "conv5.weights", "conv5.bias")}
    heard = Reference(design.net).trace(bind(design.net, for_reporting(np.s_[:1])), ["relu4"]).values["relu4"]
    layer = Design(b.build({"y": y}), pinned, fold=True)
    gates = hwsim.synthesise(layer, "asic", liberty=LIBERTY, X=heard.reshape(-1, channels)[::16]).gates
    assert gates and gates.energy
    each = gates.energy.joules_per_frame / channels**2
    print(f"simulated: {each * 1e12:.0f} pJ a product, on {gates.energy.frames_simulated} positions of conv5")
    print(f"estimated: {each * products * 1e6:.0f} µJ for a decision's {products:,} terms")


if __name__ == "__main__":
    steps = {"load": load, "tune": tune, "test": test, "cost": cost}
    for name in sys.argv[2:] or steps:
        steps[name](Path(sys.argv[1]))
