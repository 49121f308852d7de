"""The quick estimate beside `synth_ice40`, on ten designs that it was not calibrated on.

`python benchmarks/area_estimate.py` exits with 1 if any is more than 15% out. With `--calibrate` it
synthesises the thirty other designs instead, and prints the factors for `hwsim.rtl.estimate.LUTS`.
"""

import sys
import time

import numpy as np
from area_designs import CALIBRATION, HELD_OUT
from scipy.optimize import nnls

from hwsim.rtl.estimate import LUTS, estimate
from hwsim.synth import synthesise

TOLERANCE = 0.15
# What each thing would take by its structure alone, if not 1. The fit is drawn toward these.
NOMINAL = {
    "buffer bit": 0.8,
    "saturation bit": 0.7,
    "multiplier bit": 2.6,
    "sign bit": 1.3,
    "register bit": 0.5,
    "counter bit": 1.2,
    "lane": 4.0,
    "interface": 22.0,
}
PULL = 0.15  # doubling a factor costs the fit as much as this relative error on one design


def measured(samples):
    """Print a row for each design, and give its estimate and its synthesised LUTs."""
    print("| Design | Synthesised | Estimated | Error | Time to estimate |\n" + "| --- " * 5 + "|")
    pairs = []
    for sample in samples:
        design = sample.design()
        luts, path = (
            synthesise(design, "ice40", units=False).total.luts,
            design.datapath.pruned(design.exported),
        )
        start = time.process_time()
        guess = estimate(path, design.fold)
        taken = 1000 * (time.process_time() - start)
        row = f"{sample} | {luts:,} | {guess.luts:,.0f} | {guess.luts / luts - 1:+.1%} | {taken:.0f} ms"
        print(f"| {row} |", flush=True)
        pairs.append((guess, luts))
    return pairs


def calibrate(pairs):
    """Least squares on the relative errors."""
    nominal = np.array([NOMINAL.get(thing, 1.0) for thing in LUTS])
    shares = [[sum(c.get(thing, 0) for c in e.counts.values()) / luts for thing in LUTS] for e, luts in pairs]
    rows = np.vstack([shares, np.diag(PULL / nominal)])
    factors, _ = nnls(rows, np.r_[np.ones(len(pairs)), np.full(len(LUTS), PULL)])
    print({thing: round(float(factor), 2) for thing, factor in zip(LUTS, factors, strict=True)})
    print(f"With these, the worst error is {np.abs(shares @ factors - 1).max():.1%}.")


def main():
    if sys.argv[1:] == ["--calibrate"]:
        return calibrate(measured(CALIBRATION))
    return int(any(abs(guess.luts / luts - 1) > TOLERANCE for guess, luts in measured(HELD_OUT)))


if __name__ == "__main__":
    sys.exit(main())
