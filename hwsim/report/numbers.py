"""A review as plain data: all that the page shows, and what `report.json` holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hwsim.crosscheck.result import plain
from hwsim.fixed import Datapath, Saturations
from hwsim.fixed.seen import longest_safe
from hwsim.netlist import Delay, Kind
from hwsim.report.review import AnalogSide, Review
from hwsim.rtl.estimate import estimate
from hwsim.tuning.search import Step
from hwsim.tuning.space import tightened

FORMAT, VERSION = "hwsim-report", 1


def numbers(review: Review, caption: str) -> dict[str, Any]:
    design, tuning = review.design, review.tuning
    built = design.pruned_datapath(design.exported)
    area, synthesis = estimate(built, design.fold), review.synthesis
    verdicts = review.check.backends["rtl"]
    fpga = synthesis if synthesis and synthesis.part else None
    luts = {unit: used.luts for unit, used in fpga.units.items()} if fpga else area.per_unit
    return {
        "format": FORMAT,
        "version": VERSION,
        "caption": caption,
        "design": {
            "network": design.net.name,
            "tuned_here": review.tuned,
            "architecture": str(design.architecture),
            "outputs": list(design.exported),
            "state_bits": state_bits(built),
            "weight_bits": weight_bits(built),
            "longest_safe_steps": longest_safe(design.pruned_datapath()),
            "formats": {name: str(form) for name, form in design.datapath.formats.items()},
        },
        "area": {
            "basis": "synthesised" if fpga else "estimated",
            "luts": fpga.total.luts if fpga else round(area.luts),
            "estimated_luts": round(area.luts),
            "estimated_ram_bits": area.ram_bits,
            "synthesis": synthesis.to_json() if synthesis else None,
        },
        "check": {
            "on": tuning.confirmed_on if review.tuned else "all the data",
            **review.check.to_json(),
        },
        "search": {
            "goal": tuning.goal,
            "max_drop_points": tuning.max_drop,
            "float_accuracy": tuning.float_accuracy,
            "designs_tried": tuning.tried,
            "rejected_on_held_back_data": tuning.rejected,
            "steps": [_step(step, design.exported) for step in tuning.steps],
            "too_far": [_step(step, design.exported) for step in tuning.too_far],
        },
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
                "luts": round(luts[unit.name]) if unit.name in luts else None,
            }
            for unit in review.check.net.units
        ],
        "analog": _analog(review.analog, design.exported),
    }


def state_bits(datapath: Datapath) -> int:
    """The widest value that is carried between frames; without delays, the widest signal."""
    units = [unit for unit in datapath.net.units if unit.signals[0].kind is not Kind.TOTAL]
    carried = [unit for unit in units if isinstance(unit, Delay)]
    return max(datapath.formats[unit.name].bits for unit in carried or units)


def weight_bits(datapath: Datapath) -> int | None:
    """The bits of the largest table or weight matrix."""
    sizes = {name: p.values.size for name, p in datapath.net.parameters.items() if p.learned}
    return datapath.formats[max(sizes, key=sizes.__getitem__)].bits if sizes else None


def _step(step: Step, outputs: Sequence[str]) -> dict[str, Any]:
    datapath = replace(step.datapath, formats=tightened(step.datapath)).pruned(outputs)
    return {
        "move": step.move,
        "state_bits": state_bits(datapath),
        "weight_bits": weight_bits(datapath),
        "estimated_luts": round(step.area.luts),
        "estimated_ram_bits": step.area.ram_bits,
        "accuracy": step.score.accuracy,
        "harm": plain(step.score.harm),
    }


def _analog(side: AnalogSide | str, outputs: Sequence[str]) -> dict[str, Any] | str:
    if isinstance(side, str):
        return side
    return {
        "check": side.check.to_json(),
        "error_share": plain(side.error),
        "digital_at_equal_error": {**_step(side.digital, outputs), "error_share": plain(side.digital_error)},
    }
