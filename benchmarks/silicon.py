"""The spoken digits in GF180MCU's standard cells: tuned on the training symbols, and measured on the test symbols.

    python benchmarks/silicon.py

It needs the outside data ($HWSIM_DATA) and the `synth` extra, and takes about a minute.
"""

import os
import time

import numpy as np
from places import DATA

import hwsim

CELLS = str(DATA / "pdk/gf180mcu-cells/gf180mcu_fd_sc_mcu7t5v0__{}.lib.gz")
CORNERS = ("tt_025C_3v30", "tt_025C_1v80", "ss_125C_3v00")


def right(design, data, backend):
    winners = hwsim.run(design, data, backend=backend, outputs=["winner"])["winner"].ravel()
    answers = np.array(design.net.decision.labels)[winners[np.cumsum(data.lengths) - 1]]
    return int((answers == np.array(data.labels)).sum())


def main():
    models = hwsim.load(DATA / "digits/discrete-10x8.json")
    train, test = (hwsim.data_for(models, DATA / f"digits/{part}-symbols.npz") for part in ("train", "test"))
    design = hwsim.tune(models, train, fold=True, target="asic", liberty=CELLS.format(CORNERS[0])).design
    print(
        f"Right of {len(test.lengths)}: {right(design, test, 'rtl')} in RTL, {right(design, test, 'float')} in float\n"
    )
    print("| Corner | mm² | MHz | nJ a frame | Leakage, µW | µW | With a layout: mm², MHz, nJ | CPU s |")
    print("| --- " * 8 + "|")
    for corner in CORNERS:
        start = time.process_time() + os.times().children_user
        found = hwsim.synthesise(design, "asic", liberty=CELLS.format(corner), X=test, all_data=True)
        taken = time.process_time() + os.times().children_user - start
        gates = found.gates
        energy, layout = gates.energy, gates.layout
        print(
            f"| {corner} | {gates.total.square_microns / 1e6:.3f} | {gates.speed.megahertz:.0f} "
            f"| {1e9 * energy.joules_per_frame:.2f} | {1e6 * energy.leakage_watts:.2f} | {1e6 * energy.watts:.2f} "
            f"| {layout.core_area_um2 / 1e6:.3f}, {layout.megahertz:.0f}, "
            f"{1e9 * layout.joules_per_frame:.2f} | {taken:.0f} |",
            flush=True,
        )
    print(
        f"\n{gates.cells:,} cells, {gates.flip_flops:,} flip-flops, {found.clocks_per_frame} clocks a frame"
    )


if __name__ == "__main__":
    main()
