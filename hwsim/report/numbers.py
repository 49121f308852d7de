"""A review as plain data: all that the page shows, and what `report.json` holds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hwsim.crosscheck import Result
from hwsim.crosscheck.result import plain
from hwsim.crosscheck.summary import points
from hwsim.fixed import Datapath, Saturations
from hwsim.fixed.seen import longest_safe
from hwsim.netlist import Delay, Kind
from hwsim.report.comparison import AnalogSide, winner
from hwsim.report.review import Review
from hwsim.spice.montecarlo import Lot
from hwsim.tuning import Tuning, least_answers
from hwsim.tuning.search import Step
from hwsim.tuning.space import tightened

FORMAT, VERSION = "hwsim-report", 2


def numbers(review: Review, caption: str) -> dict[str, Any]:
    design, verdicts, side = review.design, review.against_float, review.analog
    built = design.pruned_datapath(design.exported)
    area, shares = _area(review, built)
    return {
        "format": FORMAT,
        "version": VERSION,
        "caption": caption,
        "design": {
            "network": design.net.name,
            "tuned_here": review.tuned,
            "objections": review.objections,
            "architecture": str(design.architecture),
            "outputs": list(design.exported),
            "frame_rate": review.frame_rate,
            "has_state": any(isinstance(unit, Delay) for unit in built.net.units),
            "state_bits": state_bits(built),
            "weight_bits": weight_bits(built),
            "longest_safe_steps": longest_safe(design.pruned_datapath()),
            "formats": {name: str(form) for name, form in design.datapath.formats.items()},
        },
        "area": area,
        "check": {"on": review.checked_on, **review.check.to_json()},
        "check_of_integer_model": review.whole and review.whole.to_json(),
        "finds": plain(review.finds),
        "search": review.tuning and _search(review, review.tuning, built),
        "units": [
            {
                "name": unit.name,
                "kind": type(unit).__name__,
                "size": unit.signals[0].size,
                "format": str(design.datapath.formats[unit.name]),
                "proven_range": str(design.datapath.bounds[0][unit.name]),
                "saturates": design.datapath.saturation(unit.name),
                "seen_range": str(review.seen[unit.name]),
                "own_error_share": plain(review.own_errors.get(unit.name)),
                **plain(verdicts.saturations.get(unit.name, Saturations())),
                "area": round(shares[unit.name]) if unit.name in shares else None,
            }
            for unit in review.check.net.units
        ],
        "analog": side if isinstance(side, str) else _analog(side),
        "comparison": side if isinstance(side, str) else _comparison(review, side),
    }


def _area(review: Review, built: Datapath) -> tuple[dict[str, Any], dict[str, float]]:
    """The design's area on its target, and each unit's."""
    found, guess = review.synthesis, review.target.area(built, review.design.fold)
    total: float = found.total.luts
    shares: dict[str, float] = {unit: used.luts for unit, used in found.units.items()}
    if found.gates and not found.part:
        total = found.gates.total.square_microns or found.gates.total.gate_equivalents
        shares = {unit: own.square_microns or own.gate_equivalents for unit, own in found.gates.units.items()}
    return {
        "unit": review.target.area_unit,
        "basis": found.basis,
        "total": round(total),
        "estimated": round(guess.cost),
        "basis_of_units": found.basis if shares else "estimated",
        "synthesis": found.to_json(),
    }, shares or guess.shares


def state_bits(datapath: Datapath) -> int:
    """The widest value that is carried between frames; without delays, the widest signal."""
    units = [unit for unit in datapath.net.units if unit.signals[0].kind is not Kind.TOTAL]
    carried = [unit for unit in units if isinstance(unit, Delay)]
    return max(datapath.formats[unit.name].bits for unit in carried or units)


def weight_bits(datapath: Datapath) -> int | None:
    """The bits of the largest table or weight matrix."""
    sizes = {name: p.values.size for name, p in datapath.net.parameters.items() if p.learned}
    return datapath.formats[max(sizes, key=sizes.__getitem__)].bits if sizes else None


def _search(review: Review, tuning: Tuning, built: Datapath) -> dict[str, Any]:
    """The last of the `steps` is the design itself."""
    design = review.design

    def point(step: Step) -> dict[str, Any]:
        datapath = replace(step.datapath, formats=tightened(step.datapath)).pruned(design.exported)
        datapath = built if step is tuning.steps[-1] else datapath
        return {
            "move": step.move,
            "state_bits": state_bits(datapath),
            "weight_bits": weight_bits(datapath),
            "estimated_area": round(review.target.area(datapath, design.fold).cost),
            "accuracy": step.score.accuracy,
            "harm": plain(step.score.harm),
        }

    return {
        "goal": tuning.goal,
        "max_drop_points": tuning.max_drop,
        "float_accuracy": tuning.float_accuracy,
        "designs_tried": tuning.tried,
        "rejected_on_held_back_data": tuning.rejected,
        "steps": list(map(point, tuning.steps)),
        "too_far": list(map(point, tuning.too_far)),
    }


def _analog(side: AnalogSide) -> dict[str, Any]:
    return {
        "objections": side.objections,
        "chip": plain(side.chip.facts),
        "check": side.check.to_json() if isinstance(side.check, Result) else side.check,
    }


def _comparison(review: Review, side: AnalogSide) -> dict[str, Any] | str:
    """Both sides at one accuracy and frame rate, or why they were not compared."""
    sizing, gates = side.sizing, review.synthesis.gates
    if isinstance(sizing, str):
        return sizing
    assert gates and gates.energy and gates.total.square_microns
    trial, lot, rate = sizing.trial, sizing.lot, review.frame_rate

    def costs(area: float, watts: float) -> dict[str, Any]:
        return {
            "area_um2": area,
            "watts": watts,
            "joules_per_decision": watts * sizing.frames_per_decision / rate,
        }

    digital = costs(gates.total.square_microns, gates.energy.watts) | {"accuracy": sizing.digital_accuracy}
    if gates.layout and gates.layout.watts:
        digital["layout"] = costs(gates.layout.core_area_um2, gates.layout.watts)
    analog, ratios = None, (1.0, 1.0)
    if isinstance(lot, Lot):
        ratios = lot.area_um2 / digital["area_um2"], lot.watts / digital["watts"]
        analog = costs(lot.area_um2, lot.watts) | {
            "accuracy": float(np.median(lot.accuracies)),
            "chips": len(lot.accuracies),
            "yield": lot.share_good,
            "yield_interval": list(lot.interval),
            "size": lot.size,
            "grow": dict(lot.grow),
        }
    worse = [] if sizing.digital_is_good else [f"it loses over {points(side.bar.max_drop)} of accuracy"]
    return {
        "winner": winner(*ratios, [*review.objections_to_a_chip, *worse], side.objections),
        "frame_rate": rate,
        "answers": len(trial.rows),
        "on_data_held_back": review.tuning is not None and trial.batch is review.tuning.held_back,
        "enough_answers": len(trial.rows) >= least_answers(side.bar.max_drop),
        "labelled": sizing.labelled,
        "float_accuracy": trial.float_accuracy,
        "max_drop_points": side.bar.max_drop,
        "target_yield": side.bar.target_yield,
        "digital": digital,
        "analog": analog,
        "analog_leaves_out": trial.model.stated(mismatch=True, noise=True)["ideal"],
    }
