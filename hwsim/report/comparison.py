"""Digital or analog: the same network in transistors, sized for its yield at the digital design's accuracy and pace."""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwsim.crosscheck import Result, check
from hwsim.crosscheck.decisions import truth
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.netlist import Batch
from hwsim.netlist.batch import rows_per_sequence
from hwsim.netlist.wire import Ints
from hwsim.simulate import simulator
from hwsim.spice import Transistors
from hwsim.spice.montecarlo import MOST_CHIPS, Lot, MonteCarlo
from hwsim.spice.options import AnalogOptions, check_within
from hwsim.synth.flow import check_frame_rate

LEAST_FRAMES, MOST_STEPS = 4, 2000
#: A lot is so large that this many of its chips may be bad at the target yield.
BAD_CHIPS = 10
LEVEL = 1.1  # figures within this factor are too close for their methods to tell apart
LEFT_OUT = "Transistors were left out of this report."


@dataclass(frozen=True)
class Bar:
    """What both sides must meet. Without a `frame_rate`, transistors keep their own."""

    max_drop: float
    target_yield: float
    frame_rate: float | None

    def __post_init__(self) -> None:
        if not 0 < self.target_yield < 1 or self.chips > MOST_CHIPS:
            raise InputError(
                f"the yield target is {self.target_yield}; it must be between 0 and "
                f"{1 - BAD_CHIPS / MOST_CHIPS:g}, as in 0.99"
            )
        if self.frame_rate is not None:
            check_frame_rate(self.frame_rate)
        check_within("max_drop", self.max_drop, 0, 100, "points")

    @property
    def chips(self) -> int:
        return round(BAD_CHIPS / (1 - self.target_yield))


@dataclass(frozen=True)
class Sizing:
    """The least chips that meet the bar, or why none does; and the integer model's accuracy on the same answers.

    Unless the data is `labelled`, the right answers are float's.
    """

    trial: MonteCarlo
    lot: Lot | str
    digital_accuracy: float
    labelled: bool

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
        """Why the analog design cannot be recommended. Yield comes first: without it, an unsized chip was checked."""
        lot = self.sizing.lot if isinstance(self.sizing, Sizing) else None
        failed = isinstance(self.check, Result) and not self.check.passed
        return ([lot] if isinstance(lot, str) else []) + ["its transistors fail their cross-check"] * failed


def obstacle(design: Design, batch: Batch, bar: Bar, options: AnalogOptions, has_cells: bool) -> str:
    """What stands in the way of a comparison, if anything does."""
    net, refused = design.pruned_net(), "The two are not compared, as"
    if net.decision is None or net.decision.when:
        kind = "a detector" if net.decision else "a network that makes no decision"
        return f"{refused} an analog chip's yield is not defined for {kind}."
    missing = ["a foundry's kit (--pdk DIR)"] * (options.pdk is None)
    missing += ["standard cells in the same process (--liberty FILE)"] * (not has_cells)
    if missing:
        return f"To compare their area and power, give {' and '.join(missing)}."
    if options.size != 1 or options.cells or options.leak_siemens:
        return f"{refused} a chip that is sized for its yield takes no size, cells or leak_siemens."
    decided, ends = _decided(design, "float", batch), np.cumsum(rows_per_sequence(batch.lengths, net.period))
    if right := truth(net, batch):
        decided, answers = decided[right.rows], right.answers
    else:
        decided = answers = decided[ends - 1] if net.decision.at_end else decided
    reached, constant = np.mean(decided == answers), np.unique(answers, return_counts=True)[1].max()
    if constant / len(answers) >= reached - bar.max_drop / 100:
        return (
            f"{refused} a chip that always gave one answer would be good enough: it gets "
            f"{constant / len(answers):.1%} of this data, and float {reached:.1%}. "
            "Give a better model, more varied data or a smaller --max-drop."
        )
    return ""


def analog_side(
    design: Design, batch: Batch, bar: Bar, seconds: float, options: AnalogOptions, uncompared: str
) -> AnalogSide | str:
    """`uncompared` is the `obstacle`."""
    if uncompared and not seconds:
        return f"{uncompared} {LEFT_OUT}"
    if not shutil.which("ngspice"):
        return (
            "ngspice was not found, so no transistors were simulated; `hwsim doctor` says how to install it."
        )
    net = design.pruned_net()
    try:
        chip = Transistors(net, options)
    except InputError as refusal:
        if options.grow or options.faults or options.cells:
            raise
        return f"This network has no analog form: {refusal}."
    if bar.frame_rate and not math.isclose(pace := bar.frame_rate / chip.facts["frames_per_second"], 1):
        # Cells settle as fast as their currents let them, and leak too much to go on less.
        step, bias = chip.timing.step_seconds / pace, options.bias * max(pace, 1)
        try:
            chip = Transistors(net, options, frame_seconds=step, bias=bias)
        except InputError as refusal:
            return f"The analog cells cannot be simulated at {bar.frame_rate:g} frames a second: {refusal}."
    sizing = uncompared or _sized(design, batch, bar, chip.options)
    if isinstance(sizing, Sizing) and isinstance(sizing.lot, Lot):
        chip = Transistors(net, chip.options, size=sizing.lot.size, grow=sizing.lot.grow)
    return AnalogSide(chip, bar, sizing, _checked(design, chip, batch, seconds) if seconds else LEFT_OUT)


def _decided(design: Design, backend: str, batch: Batch) -> Ints:
    decision = design.net.decision
    assert decision
    return simulator(design, backend).run(batch, outputs=[decision.output])[decision.output].ravel()


def _sized(design: Design, batch: Batch, bar: Bar, options: AnalogOptions) -> Sizing:
    net = design.pruned_net()
    known = (right.rows, right.answers) if (right := truth(net, batch)) else None
    trial = MonteCarlo(net, batch, known, chips=bar.chips, max_drop=bar.max_drop, options=options)
    lot: Lot | str = trial.lot(1)  # a fault of the options shows here, and must not count against analog
    try:
        lot = trial.sized_for(bar.target_yield)
    except InputError as refusal:
        lot = str(refusal)
    accuracy = float((_decided(design, "fixed", batch)[trial.rows] == trial.answers).mean())
    return Sizing(trial, lot, accuracy, known is not None)


def _checked(design: Design, chip: Transistors, batch: Batch, seconds: float) -> Result | str:
    longest = min(int(batch.lengths[0]), MOST_STEPS)
    steps = next((n for n in range(longest, 0, -1) if chip.likely_seconds(n) <= seconds), 0)
    if steps < max(min(LEAST_FRAMES * chip.net.period, longest), chip.net.period):
        count = chip.facts["transistors"]
        return f"Its {count:,} transistors are too many to simulate in {seconds:g} s; raise --analog-seconds."
    return check(design, batch.opening(steps), backends="spice", **vars(chip.options))


def winner(area: float, power: float, digital: Sequence[str], analog: Sequence[str]) -> str:
    """One sentence, from analog's area and power as multiples of digital's, and the objections to each side."""
    if digital and analog:
        return f"Neither wins: digital is out as {digital[0]}, and analog as {analog[0]}."
    if analog:
        return f"Digital wins, and analog is out as {analog[0]}."
    (smaller, by_area), (leaner, by_power) = _lead(area), _lead(power)
    proviso = ", before analog's layout and the circuits around it" * ("analog" in (smaller, leaner))
    if digital and smaller == leaner == "analog":
        return f"Analog wins{proviso}; digital is larger, takes more power, and is out as {digital[0]}."
    if digital:
        return (
            f"Undecided: this digital design is out as {digital[0]}, but a better one may still beat analog."
        )
    if smaller and smaller == leaner:
        other = "analog" if smaller == "digital" else "digital"
        return f"{smaller.capitalize()} wins{proviso}: {other} takes {by_area} the area and {by_power} the power."
    parts = (
        f"{side} wins on {what}, by {ratio}" if side else f"the two are level on {what}"
        for side, ratio, what in [(smaller, by_area, "area"), (leaner, by_power, "power")]
    )
    return f"{', and '.join(parts).capitalize()}{proviso}."


def _lead(ratio: float) -> tuple[str | None, str]:
    """The side that is ahead, if one clearly is, and by how much."""
    factor = max(ratio, 1 / ratio)
    return (
        None if factor < LEVEL else "digital" if ratio > 1 else "analog",
        f"{float(f'{factor:.2g}'):,g} times",
    )
