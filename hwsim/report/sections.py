"""What a report says, as headings, sentences, tables and pictures. The page and the Markdown both render this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hwsim.crosscheck import summary
from hwsim.crosscheck.summary import counted, mark
from hwsim.crosscheck.verdicts import Decisions, Verdicts
from hwsim.report.review import AnalogSide, Review

LISTED_CHANGES = 200
DIGITAL_LEAVES_OUT = "power and energy; routing and the clock tree; pads; the front end that makes its input"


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


def headline(found: Mapping[str, Any], verdicts: Verdicts) -> list[tuple[str, str]]:
    """The few figures that answer the question, each with what it is."""
    design, area = found["design"], found["area"]
    synthesis = area["synthesis"] or {}
    state, weight = design["state_bits"], design["weight_bits"]
    target = synthesis["target"] if "fpga" in synthesis else "iCE40"
    figures = [
        (f"{state} / {weight}", "bits per state / per weight") if weight else (str(state), "bits per state"),
        (f"{area['luts']:,}", f"LUT4s on {target}, {area['basis']}"),
    ]
    if "fpga" in synthesis:
        total, fits = synthesis["fpga"]["total"], "fits" if synthesis["fpga"]["fits"] else "does not fit"
        figures.append((f"{total['rams']} / {total['dsps']}", f"RAM blocks / DSPs, synthesised; {fits}"))
    elif area["estimated_ram_bits"]:
        figures.append((f"{area['estimated_ram_bits'] / 1024:,.1f}", "kbit of RAM, estimated"))
    if "gates" in synthesis:
        gates = synthesis["gates"]["total"]["gate_equivalents"]
        figures.append((f"{gates:,.0f}", "gate equivalents, synthesised"))
    if "routing" in synthesis:
        figures.append((f"{synthesis['routing']['megahertz']:.1f}", "MHz, routed"))
    figures.append((f"{verdicts.facts['clocks per frame']:,}", "clocks per frame, simulated"))
    if accuracy := verdicts.decisions.accuracy:
        words = f"right in RTL, simulated; float {accuracy.reference:.1%}"
        figures.append((f"{accuracy.hardware:.1%}", words))
    return figures


def verdict_rows(verdicts: Verdicts) -> list[tuple[str, str, str]]:
    """Each of the three verdicts: its outcome, its name and its figures."""
    assert verdicts.exact
    exact, close, decided = verdicts.exact, verdicts.within_budget, verdicts.decisions
    differ = f"{exact.different:,} of {exact.compared:,} values differ"
    errors = "; ".join(f"{output.output} {summary.error_text(output)}" for output in close.outputs)
    worst = errors or "no output is a number"
    return [
        (mark(exact.passed), "RTL equals the integer model", differ),
        (mark(close.passed), "Within its budget of float", f"worst errors: {worst}"),
        (mark(decided.passed), "Decisions", summary.changes_text(decided)),
    ]


def sections(review: Review, found: Mapping[str, Any], files: Sequence[str]) -> Iterator[Section]:
    verdicts, search = review.check.backends["rtl"], found["search"]
    frames, sequences = counted(review.check.frames, "frame"), counted(review.check.sequences, "sequence")
    given = "" if review.tuned else " The design under review is the one given, which need not be its choice."
    method = [
        f"The search tried {counted(search['designs_tried'], 'design')} in the integer model, on three quarters of "
        f"the data, for the cheapest within {search['goal']}; the charts show its steps on that part.{given}",
        f"The verdicts are from {found['check']['on']}: {frames} in {sequences}. "
        f"The budget was fixed before that run: {summary.budget_text(verdicts.within_budget.budget)}.",
    ]
    if verdicts.decisions.accuracy:
        method.append(f"The {summary.accuracy_text(verdicts.decisions.accuracy)}.")
    if rejected := search["rejected_on_held_back_data"]:
        method.append(f"{counted(rejected, 'cheaper design')} failed on the data held back first.")
    if verdicts.impossible:
        method.append(summary.impossible_text(verdicts.impossible))
    if verdicts.first_divergence:
        method.append(f"First divergence: {verdicts.first_divergence}.")
    yield Section("Method", method)
    yield Section("Netlist", [Pictures({"netlist.svg": "The netlist, with each unit's format"}, wide=True)])
    yield Section("Units", _units(found))
    yield Section("Changed decisions", _changes(verdicts.decisions))
    if "rtl.png" in files:
        yield Section("Traces", [Pictures({"rtl.png": "RTL over float, with the error below"}, wide=True)])
    yield Section("Digital beside analog", _digital_beside_analog(review.analog, found, files))


def _units(found: Mapping[str, Any]) -> Parts:
    def cells(unit: Mapping[str, Any]) -> dict[str, str]:
        error, luts = unit["own_error_share"], unit["luts"]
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
            f"LUT4s, {found['area']['basis']}": "not exported" if luts is None else f"{luts:,}",
        }

    rows = [cells(unit) for unit in found["units"]]
    notes = [
        "A format uI.F is unsigned and sI.F signed, with I bits before the point and F after it. "
        "Log scores are in nats. A unit's own error is what it adds to the inputs that it was given, on the "
        "first sequence. A score that stops at its floor is routine; only an overflow raises the flag."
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
    return [Table(["Sequence", "Frame", "Output", "Float", "RTL", "Float's gap", "A near tie"], rows), *more]


def _digital_beside_analog(side: AnalogSide | str, found: Mapping[str, Any], files: Sequence[str]) -> Parts:
    if isinstance(side, str):
        return [side]
    verdicts, digital = side.check.backends["spice"], found["analog"]["digital_at_equal_error"]
    facts = verdicts.facts
    ram = f" and {digital['estimated_ram_bits']:,} bits of RAM" if digital["estimated_ram_bits"] else ""
    rate, microwatts = facts["frames_per_second"], 1e6 * facts["power_watts"]
    rows = [
        [
            "Worst error, of the analog budget",
            f"{side.digital_error:.2g}×, simulated",
            f"{side.error:.2g}×, simulated; {'passes' if verdicts.passed else 'FAILS'} its check",
        ],
        [
            "Size",
            f"{digital['estimated_luts']:,} LUT4s{ram} at {digital['state_bits']} bits per state, estimated",
            f"{facts['transistors']:,} transistors, with {facts['gate_area_um2']:,.0f} µm² of gate and "
            f"{facts['capacitor_area_um2']:,.0f} µm² of capacitor, estimated",
        ],
        ["Frame rate", found["design"]["architecture"], f"{rate:,.4g} frames a second, simulated"],
        ["Power", "not estimated", f"{microwatts:.3g} µW, or {microwatts / rate:.3g} µJ a frame, simulated"],
        ["Process", "iCE40", str(facts["process"])],
        ["Left out, or ideal", DIGITAL_LEAVES_OUT, "; ".join(facts["ideal"])],
    ]
    words = (
        f"Both ran the first {counted(side.check.frames, 'frame')} of the data. The digital design is the "
        "cheapest of the search's that errs no more there than the transistors. Mismatch usually dominates an "
        "analog design's error, and this run has none."
    )
    picture = Pictures({"spice.png": "Transistors over float, with the error below"}, wide=True)
    return [words, Table(["", "Digital", "Analog"], rows), *([picture] if "spice.png" in files else [])]
