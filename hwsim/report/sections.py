"""What a report says, as headings, sentences, tables and pictures. The page and the Markdown both render this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hwsim.crosscheck import Result, summary
from hwsim.crosscheck.summary import counted, mark, points, si
from hwsim.crosscheck.verdicts import Decisions
from hwsim.report.review import Review

LISTED_CHANGES = 200
DIGITAL_LEAVES_OUT = (
    "wires, the clock tree and glitches, which the layout's row adds; pads; the clock's source; the supply"
)


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Pictures:
    """Files of the report, each with the words that stand in for it. `wide` ones scroll instead of shrinking."""

    files: Mapping[str, str]
    wide: bool = False


Parts = Sequence[str | Table | Pictures]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Parts


def title(review: Review) -> str:
    standing = (
        "Not recommended"
        if review.objections
        else "Recommended design"
        if review.tuned
        else "Reviewed design"
    )
    return f"{standing}: {review.design.net.name}, {review.design.architecture}"


def answers(found: Mapping[str, Any]) -> list[str]:
    """The sentences that come first: what is wrong with the design, and which side wins."""
    objections, compared = found["design"]["objections"], found["comparison"]
    wrong = [f"This design is not recommended: {'; '.join(objections)}."] if objections else []
    if isinstance(compared, str):
        return wrong
    doubt = (
        f"That is provisional: {counted(compared['answers'], 'answer')} cannot show a drop as small as "
        f"{points(compared['max_drop_points'])}. Give more data, or a larger --max-drop."
    )
    return [*wrong, compared["winner"], *[doubt] * (not compared["enough_answers"])]


def bits_label(found: Mapping[str, Any]) -> str:
    return "bits per state" if found["design"]["has_state"] else "bits per signal at most"


def headline(review: Review, found: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The digital design's few figures, each with what it is."""
    synthesis, area = review.synthesis, found["area"]
    state, weight = found["design"]["state_bits"], found["design"]["weight_bits"]
    basis = area["basis"] + f"; estimated {area['estimated']:,}" * (
        review.tuned and area["basis"] != "estimated"
    )
    where = f"on {synthesis.part.name}" if synthesis.part else "of standard cells"
    figures = [
        (f"{state} / {weight}", f"{bits_label(found)} / per weight")
        if weight
        else (str(state), bits_label(found)),
        (f"{area['total']:,}", f"{area['unit']} {where}, {basis}"),
    ]
    if synthesis.part:
        total, fits = synthesis.total, "it fits" if synthesis.fits else "it does not fit"
        figures.append((f"{total.rams} / {total.dsps}", f"RAM blocks / DSPs, {synthesis.basis}; {fits}"))
    if synthesis.routing:
        figures.append((f"{synthesis.routing.megahertz:.1f}", "MHz, routed"))
    if (gates := synthesis.gates) and gates.total.square_microns and synthesis.part:
        figures.append((_mm2(gates.total.square_microns), "of standard cells, synthesised"))
    pace = _pace(review.frame_rate)
    if gates and gates.energy:
        figures.append((si(gates.energy.watts, "W"), f"in cells at {pace}, simulated"))
    clock = si(review.clock_hertz, "Hz")
    figures.append((f"{synthesis.clocks_per_frame:,}", f"clocks a frame; {clock} gives {pace}"))
    if accuracy := review.against_float.decisions.accuracy:
        words, others = "right in RTL", f"float {accuracy.reference:.1%}"
        if accuracy.false_alarms:
            words = f"found by the integer model, with {counted(accuracy.false_alarms[1], 'false alarm')}"
        if accuracy.baseline is not None:
            others += f", repeating the last symbol {accuracy.baseline:.1%}"
        figures.append((f"{accuracy.hardware:.1%}", f"of {accuracy.count:,} {words}, simulated; {others}"))
    return figures


def verdict_rows(review: Review) -> list[tuple[str, str, str]]:
    """Each of the three verdicts: its outcome, its name and its figures."""
    exact, verdicts = review.check.backends["rtl"].exact, review.against_float
    assert exact
    close, decided = verdicts.within_budget, verdicts.decisions
    differ = f"{exact.different:,} of {exact.compared:,} values differ"
    errors = "; ".join(f"{output.output} {summary.error_text(output)}" for output in close.outputs)
    if errors and close.passed is None:
        errors += ". A design that is tuned for accuracy is held to its decisions instead"
    return [
        (mark(exact.passed), "RTL equals the integer model", differ),
        (
            mark(close.passed),
            "Within its budget of float",
            f"worst errors: {errors}" if errors else "no output is a number",
        ),
        (mark(decided.passed), "Decisions", summary.changes_text(decided)),
    ]


def sections(review: Review, found: Mapping[str, Any], files: Sequence[str]) -> Iterator[Section]:
    yield Section("Digital or analog?", list(_digital_or_analog(review, found, files)))
    yield Section("Method", list(_method(review)))
    yield Section("Netlist", [Pictures({"netlist.svg": "The netlist, with each unit's format"}, wide=True)])
    yield Section("Units", _units(found))
    yield Section("Changed decisions", _changes(review.against_float.decisions))
    if "rtl.png" in files:
        yield Section("Traces", [Pictures({"rtl.png": "RTL over float, with the error below"}, wide=True)])


def _amount(result: Result) -> str:
    return f"{counted(result.frames, 'frame')} in {counted(result.sequences, 'sequence')}"


def _method(review: Review) -> Iterator[str]:
    verdicts = review.against_float
    if tuning := review.tuning:
        yield (
            f"The search tried {counted(tuning.tried, 'design')} in the integer model, on three quarters of the data, "
            f"for the cheapest within {tuning.goal}. The charts show its steps on that part, simulated."
        )
        if tuning.rejected:
            yield f"{counted(tuning.rejected, 'cheaper design')} failed on the data held back."
    else:
        yield "The design was taken as it is, with no search."
    ran = f"The RTL ran on {review.checked_on}: {_amount(review.check)}."
    if review.whole:
        ran += f" The other two verdicts are the integer model's, on all of it: {_amount(review.whole)}."
    yield f"{ran} The budget was fixed beforehand: {summary.budget_text(verdicts.within_budget.budget)}."
    if verdicts.decisions.accuracy:
        yield f"The {summary.accuracy_text(verdicts.decisions.accuracy)}."
    if verdicts.impossible:
        yield summary.impossible_text(verdicts.impossible)
    if divergence := review.check.first_divergence or verdicts.first_divergence:
        yield f"First divergence: {divergence}."


def _units(found: Mapping[str, Any]) -> Parts:
    def cells(unit: Mapping[str, Any]) -> dict[str, str]:
        error, area = unit["own_error_share"], unit["area"]
        return {
            "Unit": unit["name"],
            "Kind": f"{unit['kind']} × {unit['size']}",
            "Format": unit["format"],
            "Proven range": unit["proven_range"],
            "Saturates, proven": unit["saturates"],
            "Range in the data": unit["seen_range"],
            "Own error, of default budget": "" if error is None else f"{float(error):.2g}×",
            "Overflows": f"{unit['overflows']:,}",
            "At the floor": f"{unit['floored']:,}",
            "{unit}, {basis_of_units}".format(**found["area"]): "not exported"
            if area is None
            else f"{area:,}",
        }

    rows = [cells(unit) for unit in found["units"]]
    notes = [
        "A format uI.F is unsigned and sI.F signed, with I bits before the point and F after it. A negative I "
        "drops that many leading zeros after the point. Log scores are in nats. A unit's own error is what it adds "
        "to the inputs that it was given, on the first sequence. A score that stops at its floor is routine; only "
        "an overflow raises the flag. The areas leave out the interface, so they do not add up to the total."
    ]
    if (steps := found["design"]["longest_safe_steps"]) is not None:
        notes.append(
            f"Running totals provably do not overflow in a sequence of up to {counted(steps, 'step')}."
        )
    return [Table(list(rows[0]), [list(row.values()) for row in rows]), *notes]


def _changes(decisions: Decisions) -> Parts:
    if not (changes := decisions.changes):
        return [f"None of the {decisions.count:,} decisions differs from float's."]
    rows = [
        [c.sequence, c.frame, c.output, c.expected, c.found, f"{c.gap:.3g}", "yes" if c.near_tie else "no"]
        for c in changes[:LISTED_CHANGES]
    ]
    more = [f"report.json lists all {len(changes):,}."] if len(changes) > LISTED_CHANGES else []
    return [
        Table(["Sequence", "Frame", "Output", "Float", "Hardware", "Float's gap", "A near tie"], rows),
        *more,
    ]


def _pace(rate: float) -> str:
    return f"{float(f'{rate:.4g}'):,.10g} frames a second"


def _mm2(square_microns: float) -> str:
    return f"{square_microns / 1e6:.3g} mm²"


def _digital_or_analog(
    review: Review, found: Mapping[str, Any], files: Sequence[str]
) -> Iterator[str | Table | Pictures]:
    compared, side = found["comparison"], review.analog
    if isinstance(compared, str):
        yield compared
    if isinstance(side, str):
        return
    facts = found["analog"]["chip"]
    if not isinstance(compared, str):
        yield " ".join(_terms(review, compared))
        yield _side_by_side(review, compared, facts)
        yield (
            "These bases favour analog: a standard cell's area includes its own wiring, and the analog figures "
            "leave out a layout and all of the last row. Neither side counts a front end that runs on the host."
        )
    if isinstance(side.check, str):
        yield side.check + (
            "" if isinstance(compared, str) else " The analog figures rest on the behavioral model alone."
        )
        return
    verdicts = side.check.backends["spice"]
    worst = f": the worst error is {verdicts.within_budget.worst_share:.2g} of the analog budget"
    yield (
        f"In ngspice, on {facts['process']}, the network's {facts['transistors']:,} transistors ran the first "
        f"{counted(side.check.frames, 'frame')} {'without' if side.chip.options.seed is None else 'with'} mismatch, "
        f"and {'pass' if verdicts.passed else 'FAIL'} their cross-check{worst * bool(verdicts.within_budget.outputs)}. "
        f"With all of its outputs, that circuit draws {si(verdicts.facts['power_watts'], 'W')} at "
        f"{_pace(facts['frames_per_second'])}, simulated."
    )
    if isinstance(compared, str):
        yield f"Left ideal: {'; '.join(facts['ideal'])}."
    if "spice.png" in files:
        yield Pictures({"spice.png": "Transistors over float, with the error below"}, wide=True)


def _terms(review: Review, compared: Mapping[str, Any]) -> Iterator[str]:
    """What both sides are held to, and then where they are not treated alike."""
    drop, count, design = compared["max_drop_points"], compared["answers"], review.design
    yield f"Both run at {_pace(compared['frame_rate'])}, and may"
    data = "the data held back" if compared["on_data_held_back"] else "all the data"
    same = f"the same {count:,} answers, from {data}"
    if compared["labelled"]:
        yield f"lose {points(drop)} of float's {compared['float_accuracy']:.1%} on {same}."
    else:
        yield f"differ from float in {drop:g}% of {same}, which has no labels."
    yield (
        f"The analog chip is the smallest of which {100 * compared['target_yield']:g}% keep to that, with mismatch "
        "and noise, on the behavioral model."
    )
    if design.max_drop is None:
        yield "The digital design also keeps its error budget, which analog need not."
    decision = design.net.decision
    if more := [name for name in design.exported if decision and name != decision.output]:
        yield f"The analog chip gives only its decision, and the digital one also {', '.join(more)}."
    if review.tuned and review.synthesis.part:
        yield f"The digital design was tuned for {review.synthesis.part.name}, and not for these cells."


def _side_by_side(review: Review, compared: Mapping[str, Any], facts: Mapping[str, Any]) -> Table:
    gates, digital, analog = review.synthesis.gates, compared["digital"], compared["analog"]
    assert gates and gates.energy

    def figures(side: Mapping[str, Any]) -> list[str]:
        return [_mm2(side["area_um2"]), si(side["watts"], "W"), si(side["joules_per_decision"], "J")]

    area, *simulated = *figures(digital), f"{digital['accuracy']:.1%}"
    left = [f"{area} of cells, synthesised", *(f"{figure}, simulated" for figure in simulated)]
    right = ["no chip reaches the yield"] * 4
    if analog:
        area, power, energy = figures(analog)
        low, high = analog["yield_interval"]
        right = [
            f"{area} of gates, capacitors and resistors, estimated",
            f"{power}, estimated from its biases",
            f"{energy}, estimated",
            f"{analog['accuracy']:.1%} for the median chip, simulated; {analog['yield']:.1%} of {analog['chips']:,} "
            f"chips are good ({low:.1%} to {high:.1%}, at 95%)",
        ]
    layout = ", ".join(figures(digital["layout"])) + ", estimated" if "layout" in digital else "not estimated"
    accuracy = "Accuracy" if compared["labelled"] else "Agrees with float"
    rows = [
        *zip(("Area", "Power", "Energy a decision", accuracy), left, right, strict=True),
        ("With a layout", layout, "not estimated"),
        ("Process", f"{gates.library}, {gates.energy.volts:g} V", facts["process"]),
        ("Left out, or ideal", DIGITAL_LEAVES_OUT, "; ".join(compared["analog_leaves_out"])),
    ]
    return Table(["", "Digital", "Analog"], rows)
