"""The cost that `tune --target asic` minimises, beside the mapped area in GF180MCU, on ten made-up designs.

    python benchmarks/cell_estimate.py

It needs the outside data ($HWSIM_DATA) and the `synth` extra. The prices were not fitted to these designs.
"""

from area_designs import HELD_OUT
from silicon import CELLS, CORNERS

import hwsim
from hwsim.synth.targets import target_named


def main():
    liberty = CELLS.format(CORNERS[0])
    target = target_named("asic", liberty)
    print("| Design | Synthesised, µm² | Estimated | Error |\n" + "| --- " * 4 + "|")
    for sample in HELD_OUT:
        design = sample.design()
        area = hwsim.synthesise(design, "asic", liberty=liberty).gates.total.square_microns
        guess = target.shown(target.estimate(design.pruned_datapath(design.exported), design.fold).cost)
        print(f"| {sample} | {area:,.0f} | {guess:,.0f} | {guess / area - 1:+.0%} |", flush=True)


if __name__ == "__main__":
    main()
