"""The search as two charts: accuracy, or error, against bits and against area."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hwsim.report.figures import COLOURS, count_along_x, figure, logarithmic

AXES = {"bits": "state_bits", "area": "estimated_area"}


def plot_tradeoff(search: Mapping[str, Any], against: str, label: str, path: Path) -> None:
    """`search` is that part of a report's numbers; `against` is `bits` or `area`, and `label` names that axis."""
    key, by_budget = AXES[against], search["max_drop_points"] is None
    by_accuracy = not by_budget and search["float_accuracy"] is not None  # a detector may have neither

    def height(step: Mapping[str, Any]) -> float:
        if by_accuracy:
            return 100 * step["accuracy"]
        # A cautious search counts its harm in halves of the budget.
        return min(max(float(step["harm"]) / (2 if by_budget else 1), 1e-4), 100)

    def points(steps: Sequence[Mapping[str, Any]]) -> tuple[list[float], list[float]]:
        return [step[key] for step in steps], list(map(height, steps))

    steps = search["steps"]
    dashed: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}
    with figure(path, 4.6, 2.7) as made:
        axes = made.subplots()
        axes.plot(*points([steps[-1], *search["too_far"]]), "x:", color="#777777", label="too few bits")
        axes.plot(*points(steps), ".-", color=COLOURS["rtl"], label="the search")
        chosen = f"this design: {steps[-1][key]:,}"
        axes.plot(*points(steps[-1:]), "o", color=COLOURS["spice"], markersize=8, label=chosen)
        if by_accuracy:
            level = 100 * search["float_accuracy"]
            axes.axhline(level, color=COLOURS["float"], linewidth=3, zorder=0, label="float")
            axes.axhline(level - search["max_drop_points"], label="limit", **dashed)
            room = max(3.0, 6 * search["max_drop_points"])
            axes.set_ylim(level - 1.5 * room, max(level, *map(height, steps)) + room / 5)
            axes.set_ylabel("% right in the search")
        else:
            axes.axhline(1, label="budget" if by_budget else "limit", **dashed)
            axes.set_ylabel("worst error, share of budget" if by_budget else "changes, share of limit")
            logarithmic(axes, "y")
        count_along_x(axes, label, 5)
        axes.legend(fontsize=8, ncols=2, loc="lower right" if by_accuracy else "upper right")
