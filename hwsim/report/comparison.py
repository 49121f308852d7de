"""Digital or analog: the same network in transistors, sized for its yield at the digital design's accuracy and pace."""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from hwsim.crosscheck import Result, check
from hwsim.crosscheck.decisions import truth
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.netlist import Batch
from hwsim.simulate import simulator
from hwsim.spice import Transistors
from hwsim.spice.montecarlo import Lot, MonteCarlo
from hwsim.spice.options import AnalogOptions
from hwsim.synth import Energy

LEAST_FRAMES, MOST_STEPS = 4, 2000
#: A lot is so large that this many of its chips may be bad at the target yield.
BAD_CHIPS = 10
LEVEL = 1.1  # figures within this factor are too close for their methods to tell apart


@dataclass(frozen=True)
class Bar:
    """What both sides must meet. `energy` is the standard cells', and gives the frame rate."""

    max_drop: float
    target_yield: float
    energy: Energy | None


@dataclass(frozen=True)
class Sizing:
    """The least chips that meet the bar, or why none does; and the integer model's accuracy on the same answers."""

    trial: MonteCarlo
    lot: Lot | str
    digital_accuracy: float

    @property
    def frames_per_decision(self) -> float:
        """A recogniser decides once a sequence, and a predictor in every frame."""
        net, lengths = self.trial.net, self.trial.batch.lengths
        return float(lengths.mean()) / net.period if net.decision and net.decision.at_end else 1.0

    @property
    def digital_is_good(self) -> bool:
        return self.digital_accuracy >= self.trial.least_accuracy - 1e-12


@dataclass(frozen=True)
class AnalogSide:
    """`check` is the transistors' on the start of the data, as drawn. It and `sizing` may be why there is none."""

    chip: Transistors
    bar: Bar
    sizing: Sizing | str
    check: Result | str

    @property
    def objections(self) -> list[str]:
        """Why the analog design cannot be recommended, if it cannot."""
        lot = self.sizing.lot if isinstance(self.sizing, Sizing) else None
        failed = isinstance(self.check, Result) and not self.check.passed
        return ["its transistors fail their cross-check"] * failed + ([lot] if isinstance(lot, str) else [])


def analog_side(
    design: Design, batch: Batch, bar: Bar, seconds: float, options: AnalogOptions
) -> AnalogSide | str:
    net, needs = design.pruned_net(), _needs(design, bar, options)
    if needs and not seconds:
        return f"{needs} Transistors were left out of this report."
    if not shutil.which("ngspice"):
        return (
            "ngspice was not found, so no transistors were simulated; `hwsim doctor` says how to install it."
        )
    try:
        chip = Transistors(net, options)
    except InputError as refusal:
        if options.grow or options.faults or options.cells:
            raise
        return f"This network has no analog form: {refusal}."
    if bar.energy and not math.isclose(pace := bar.energy.frame_rate / chip.facts["frames_per_second"], 1):
        # Cells settle as fast as their currents let them, and leak too much to go on less.
        options = options.changed(
            frame_seconds=chip.timing.step_seconds / pace, bias=options.bias * max(pace, 1)
        )
    sizing = needs or _sized(design, batch, bar, options)
    if isinstance(sizing, Sizing) and isinstance(sizing.lot, Lot):
        options = options.changed(size=sizing.lot.size, grow=sizing.lot.grow)
    chip = chip if options is chip.options else Transistors(net, options)
    return AnalogSide(chip, bar, sizing, _checked(design, chip, batch, seconds))


def _needs(design: Design, bar: Bar, options: AnalogOptions) -> str:
    """What stands in the way of a comparison, if anything does."""
    decision = design.pruned_net().decision
    if decision is None or decision.when:
        kind = "a detector" if decision else "a network that makes no decision"
        return f"The two are not compared, as an analog chip's yield is not defined for {kind}."
    missing = ["a foundry's kit (--pdk DIR)"] * (options.pdk is None)
    missing += ["standard cells in the same process (--liberty FILE)"] * (bar.energy is None)
    return f"To compare their area and power, give {' and '.join(missing)}." if missing else ""


def _sized(design: Design, batch: Batch, bar: Bar, options: AnalogOptions) -> Sizing:
    net = design.pruned_net()
    assert net.decision
    right, chips = truth(net, batch), round(BAD_CHIPS / (1 - bar.target_yield))
    known = (right.rows, right.answers) if right else None
    trial = MonteCarlo(net, batch, known, chips=chips, max_drop=bar.max_drop, options=options)
    decided = simulator(design, "fixed").run(batch, outputs=[net.decision.output])[net.decision.output]
    accuracy = float((decided.ravel()[trial.rows] == trial.answers).mean())
    try:
        return Sizing(trial, trial.sized_for(bar.target_yield), accuracy)
    except InputError as refusal:
        return Sizing(trial, str(refusal), accuracy)


def _checked(design: Design, chip: Transistors, batch: Batch, seconds: float) -> Result | str:
    longest = min(int(batch.lengths[0]), MOST_STEPS)
    steps = next((n for n in range(longest, 0, -1) if chip.likely_seconds(n) <= seconds), 0)
    if steps < min(LEAST_FRAMES * chip.net.period, longest):
        count = chip.facts["transistors"]
        return f"Its {count:,} transistors are too many to simulate in {seconds:g} s; raise --analog-seconds."
    return check(design, batch.opening(steps), backends="spice", **vars(chip.options))


def winner(area: float, power: float, digital: Sequence[str], analog: Sequence[str]) -> str:
    """One sentence, from analog's area and power as multiples of digital's, and the objections to each side."""
    if digital and analog:
        return f"Neither wins: digital is out as {digital[0]}, and analog as {analog[0]}."
    if digital or analog:
        won, lost = ("Analog", "digital") if digital else ("Digital", "analog")
        return f"{won} wins, and {lost} is out as {(digital or analog)[0]}."
    (smaller, by_area), (leaner, by_power) = _lead(area), _lead(power)
    if smaller and smaller == leaner:
        other = "analog" if smaller == "digital" else "digital"
        return f"{smaller.capitalize()} wins: {other} takes {by_area} its area and {by_power} its power."
    parts = (
        f"{side} wins on {what}, by {ratio}" if side else f"the two are level on {what}"
        for side, ratio, what in [(smaller, by_area, "area"), (leaner, by_power, "power")]
    )
    return f"{', and '.join(parts).capitalize()}."


def _lead(ratio: float) -> tuple[str | None, str]:
    """The side that is ahead, if one clearly is, and by how much."""
    factor = max(ratio, 1 / ratio)
    return (
        None if factor < LEVEL else "digital" if ratio > 1 else "analog",
        f"{float(f'{factor:.2g}'):,g} times",
    )
