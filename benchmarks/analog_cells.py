"""A datasheet for each analog cell, in reports/cells: `python benchmarks/analog_cells.py [--nominal] [CELL]...`.

The kits' rows need their models, from the outside data. It takes about eight minutes of CPU time, and
under two with --nominal, which writes only each datasheet's first row.
"""

import argparse
from functools import cache

from analog import PDK, SKY130, WORKERS
from places import ROOT

from hwsim import progress
from hwsim.files import write_all, write_whole
from hwsim.report.analog import circuit_files, plot_sweep
from hwsim.spice.sweeps import ERROR_UNITS, SETTLED, sweep
from hwsim.spice.sweeps.benches import BENCHES

FOLDER = ROOT / "reports" / "cells"
# Each row's label, what is swept, its values, and the process.
CONDITIONS = [
    ("{:g} °C", "temperature", (27.0, 0.0, 85.0), None),
    ("{:g} V", "supply", (3.0, 3.6), None),
    ("bias × {:g}", "bias", (0.5, 4.0), None),
    ("size × {}", "size", (16,), None),
    ("GF180MCU {}", "corner", ("typical", "ff", "ss"), PDK),
    ("sky130 {}", "corner", ("tt",), SKY130),
]


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def header(unit):
    figures = f"Worst error, {unit}", "Settling, ms", f"Noise, {unit}", f"Mismatch, {unit}"
    return [*figures, "Power, nW", "Area, µm²", "Transistors"]


nominal = cache(sweep)


def datasheet(cell, conditions):
    sweeps = [sweep(cell, over, values, workers=WORKERS, pdk=pdk) for _, over, values, pdk in conditions]
    rows = [
        [label.format(point.value), *row[1:]]
        for (label, *_), found in zip(conditions, sweeps, strict=True)
        for point, row in zip(found.points, found.figures()[1:], strict=True)
    ]
    shown, bench = sweeps[0], BENCHES[cell]
    write_all(FOLDER, {name: x for name, x in circuit_files(cell).items() if not name.endswith(".spice")})
    plot_sweep(shown, FOLDER / f"{cell}.png")
    write_whole(FOLDER / f"{cell}.csv", "".join(",".join(row) + "\n" for row in nominal(cell).rows()))
    write_whole(
        FOLDER / f"{cell}.md",
        f"""# {cell}

It computes {bench.function}. The circuit is {bench.circuit}.

Simulated at {shown.points[0].frames_per_second:g} frames a second. The first row is the generic card at 27 °C
and 3.3 V, and any other row changes one thing. [The index](README.md) says how each figure is found.
[{cell}.csv]({cell}.csv) has the transfer curve.

{table(["Condition", *header(shown.unit)], rows)}

![Transfer curve and error]({cell}.png)

## Circuit

The cells, and [the schematic](../../docs/analog-tools.md#schematics) of each kind, on the generic card.
`hwsim sweep {cell} --schematic` also writes their netlist.

![How the cells are joined]({cell}-cells.svg)

![Schematics]({cell}-schematic.png)
""",
    )


def index():
    rows = []
    for cell in BENCHES:
        found = nominal(cell)
        rows.append([f"[{cell}]({cell}.md)", found.unit, *found.figures()[1][1:]])
    settled = ", ".join(f"{SETTLED[kind]:g} {unit}".replace(" %", "%") for kind, unit in ERROR_UNITS.items())
    write_whole(
        FOLDER / "README.md",
        f"""# Analog cells

Simulated on the generic card, at 27 °C and 3.3 V. `python benchmarks/analog_cells.py` writes these pages.
[Analog](../../docs/analog.md) lists what is left ideal.

{table(["Cell", "Unit", *header("in that unit")], rows)}

| Figure | Method |
| --- | --- |
| Worst error | ngspice, against float on the inputs that the cell really got. Probabilities under 0.001 are left out |
| Settling | ngspice, from the end of zeroing to within {settled}: the slower of a high and a low input |
| Noise | One standard deviation, in the behavioral models: the amplifiers' noise, kT/C and shot noise |
| Mismatch | One standard deviation over 256 chips, in the behavioral models |
| Power | ngspice, all sources, less the bench without the cell; with the ladder, if only the cell needs one |
| Area | Gates, capacitors and resistors, with no wiring or spacing, and without the shared ladder and bias |
""",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", default=list(BENCHES))
    parser.add_argument("--nominal", action="store_true")
    given = parser.parse_args()
    with progress.shown():
        for name in given.cells:
            datasheet(name, [("{:g} °C", "temperature", (27.0,), None)] if given.nominal else CONDITIONS)
        index()
