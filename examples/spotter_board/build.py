"""Put a tuned 16 kHz spotter on an iCE40 UP5K: simulate the board at its pins, and build board.bin.

    python examples/spotter_board/build.py DESIGN RECORDING FOLDER

It plays the seconds up to the recording's first keyword. It needs Verilator, and hwsim's extra `synth`.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import hwsim

SECONDS, CLOCKS_PER_SAMPLE, GAIN_BITS = 3, 384, 3
SOURCES = "board.v", "bench.cpp", "icebreaker.pcf"


def prepare(design: hwsim.Design, folder: Path) -> str:
    """Write the sources, and give the definitions that board.v needs."""
    top, threshold = design.top(), design.origin.models.threshold
    ports = [(field.name, field.format.bits) for field in top.layout.inputs]
    if design.origin.models.rate != 16_000 or ports != [("samples", 16), ("threshold", 8)]:
        sys.exit("The board needs a spotter of 16-bit samples at 16 kHz.")
    if top.timing.pace > CLOCKS_PER_SAMPLE:
        sys.exit(
            f"The spotter takes {top.timing.pace} clocks a sample, and the board has {CLOCKS_PER_SAMPLE}."
        )
    hwsim.export(design, folder, name="spotter")
    for name in SOURCES:
        shutil.copy(Path(__file__).with_name(name), folder)
    return f"-DOUT_BITS={top.layout.output_bits} -DTHRESHOLD={round(8 * threshold) % 256}"


def simulate(design: hwsim.Design, sound: np.ndarray, folder: Path, defines: str) -> bool:
    """The bytes on the serial port must be the integer model's detections, at a threshold that is sent to the board."""
    words, threshold = design.net.decision.labels, design.origin.models.threshold + 0.125
    build = f"verilator --cc --exe --build -O3 -Wno-fatal -Wno-lint {defines} --top-module board"
    subprocess.run(
        [*build.split(), "board.v", "spotter.v", "bench.cpp"],
        cwd=folder,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    played = "\n".join(str(round(x * 2 ** (23 - GAIN_BITS))) for x in [*sound, *np.zeros(256)])
    bench = subprocess.run(
        [folder.resolve() / "obj_dir" / "Vboard", str(round(8 * threshold))],
        input=played,
        capture_output=True,
        text=True,
    )
    period = design.net.period
    found = [
        (int(at) // period, words[int(byte) - 48]) for at, byte in map(str.split, bench.stdout.splitlines())
    ]
    rows = [
        (round(d.end * 16_000 / period), d.word)
        for d in hwsim.listen(design, sound, "fixed", threshold=threshold)
    ]
    expected = [(row, word) for row, word in rows if row * period <= len(sound)]
    print(f"At the pins, by frame: {found}\nThe integer model:     {expected}")
    return bool(found) and found == expected and not bench.returncode


def bitstream(folder: Path, defines: str) -> None:
    # Block RAM runs out long before logic does, so the table of the taps goes into LUTs.
    script = (
        f"read_verilog -sv {defines} board.v; read_verilog spotter.v; "
        'setattr -set rom_style "logic" spotter_u_filtered__rom*/m:*; '
        "synth_ice40 -dsp -top board -json board.json"
    )
    route = (
        "--up5k --package sg48 --pcf icebreaker.pcf --json board.json --asc board.asc --report report.json -q"
    )
    for command in (
        ["yosys", "-q", "-p", script],
        ["nextpnr-ice40", *route.split()],
        ["icepack", "board.asc", "board.bin"],
    ):
        subprocess.run([f"yowasp-{command[0]}", *command[1:]], cwd=folder, check=True)
    report = json.loads((folder / "report.json").read_text())
    for name in "ICESTORM_LC", "ICESTORM_RAM", "ICESTORM_DSP":
        print("{}: {used} of {available}".format(name, **report["utilization"][name]))
    print(f"Routed for {min(clock['achieved'] for clock in report['fmax'].values()):.1f} MHz; it runs at 6.")
    print(f"Wrote {folder / 'board.bin'}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    tuned, folder = hwsim.design_for(hwsim.load(sys.argv[1])), Path(sys.argv[3])
    if not (first := next(hwsim.listen(tuned, sys.argv[2]), None)):
        sys.exit("The spotter detects nothing in this recording.")
    end = round((first.end + 0.2) * 16_000)
    samples = hwsim.data_for(tuned, sys.argv[2]).X[max(0, end - SECONDS * 16_000) : end, 0]
    definitions = prepare(tuned, folder)
    if not simulate(tuned, samples, folder, definitions):
        sys.exit("The board lost a sample, or did not give these detections, or there are none.")
    bitstream(folder, definitions)
