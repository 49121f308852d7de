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
    """Write the sources, and give the definition of the output's width that board.v needs."""
    top = design.top()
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
    return f"-DOUT_BITS={top.layout.output_bits}"


def simulate(design: hwsim.Design, sound: np.ndarray, folder: Path, defines: str) -> bool:
    """The bytes on the serial port must be the integer model's detections.

    The board starts at the highest threshold, so it detects only if it receives the one that is sent to it.
    """
    words, threshold = design.net.decision.labels, design.origin.models.threshold
    build = (
        f"verilator --cc --exe --build -O3 -Wno-fatal -Wno-lint {defines} -DTHRESHOLD=127 --top-module board"
    )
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
    rows = [(round(d.end * 16_000 / period), d.word) for d in hwsim.listen(design, sound, "fixed")]
    expected = [(row, word) for row, word in rows if row * period <= len(sound)]
    print(f"At the pins, by frame: {found}\nThe integer model:     {expected}")
    return bool(found) and found == expected and not bench.returncode


def bitstream(folder: Path, defines: str) -> None:
    script = f"read_verilog -sv {defines} board.v; read_verilog spotter.v; "
    script += "synth_ice40 -dsp -top board -json board.json"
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


def main(source: str, recording: str, folder: Path) -> None:
    design = hwsim.design_for(hwsim.load(source))
    if not (first := next(hwsim.listen(design, recording), None)):
        sys.exit("The spotter detects nothing in this recording.")
    end = round((first.end + 0.2) * 16_000)
    samples = hwsim.data_for(design, recording).X[max(0, end - SECONDS * 16_000) : end, 0]
    defines = prepare(design, folder)
    if not simulate(design, samples, folder, defines):
        sys.exit("The board lost a sample, or did not give these detections, or there are none.")
    bitstream(folder, f"{defines} -DTHRESHOLD={round(8 * design.origin.models.threshold) % 256}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except hwsim.InputError as error:
        sys.exit(str(error))
