"""Writing a review: one self-contained HTML page, the same as Markdown for a code host, and the numbers as JSON."""

from __future__ import annotations

import base64
import json
import mimetypes
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from numpy.typing import ArrayLike

from hwsim.crosscheck import Result
from hwsim.design import Source, as_design
from hwsim.files import check_bundle, write_bundle
from hwsim.io.designfile import design_text
from hwsim.netlist import bind
from hwsim.netlist.batch import Data, Labels
from hwsim.options import from_keywords
from hwsim.report.comparison import AnalogSide
from hwsim.report.drawing import draw
from hwsim.report.numbers import numbers
from hwsim.report.review import Request, Review, gather_review
from hwsim.report.sections import (
    Pictures,
    Table,
    answers,
    bits_label,
    headline,
    sections,
    title,
    verdict_rows,
)
from hwsim.report.spotting import plot_finds
from hwsim.report.traces import plot_check
from hwsim.report.tradeoff import plot_tradeoff
from hwsim.rtl.architecture import Fold
from hwsim.spice.options import AnalogOptions
from hwsim.synth.flow import File


def review(
    source: Source,
    folder: str | os.PathLike[str],
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    U: ArrayLike | None = None,
    labels: Labels = None,
    max_drop: float | None = None,
    fold: Fold | None = None,
    target: str | None = None,
    route: bool = False,
    liberty: File = None,
    frame_rate: float | None = None,
    target_yield: float = 0.99,
    analog_seconds: float = 30,
    caption: str = "",
    **analog: Any,
) -> Review:
    """Write `report.html` for a design review. A tuned or stored design is taken as it is; any other is tuned first.

    With `liberty` and a `pdk`, the page says whether digital or analog wins.

    Args:
        source, folder: The design, and where to write.
        X, lengths, U, labels, max_drop: As for `tune`. Analog chips are held to the same `max_drop`.
        fold: By default a design that is tuned here is folded if that costs less.
        target, route, liberty, frame_rate: As for `synthesise`; without them, area is estimated for an iCE40 UP5K.
        target_yield: The share of analog chips that must be good.
        analog_seconds, analog: The CPU time for transistors, and fields of `AnalogOptions`, such as `pdk`.
        caption: What the data is, and whose.

    Returns:
        The design, whether it `passed`, any `objections` to it, and the `files`.

    Raises:
        InputError, ToolError: As those calls do, or a file of the user's is in the way.
    """
    design, options = as_design(source), from_keywords(AnalogOptions, analog)
    asked = Request(fold, max_drop, target, route, liberty, frame_rate, target_yield, analog_seconds, options)
    manifest, mark = ".report.manifest.json", ("report.design.json", rb'\{\s*"format": "hwsim-design"')
    coming = dict.fromkeys(["report.html", "report.md", "report.json", "netlist.svg", "rtl.png"], "")
    if design.frozen:  # its own file may already be there
        coming["report.design.json"] = design_text(design)
    else:
        coming |= dict.fromkeys(["report.design.json", "bits.png", "area.png"], "")
    check_bundle(folder, coming, manifest, mark)  # before the long work
    found = gather_review(design, bind(design.pruned_net(), X, lengths, U, labels), asked)
    return replace(found, files=write_bundle(folder, _files(found, caption), manifest, mark=mark))


def _files(review: Review, caption: str) -> dict[str, str | bytes]:
    """`report.html` needs no other file. `report.md` shows the pictures that are written beside it."""
    found = numbers(review, caption)
    charts = {}
    with tempfile.TemporaryDirectory() as scratch:
        axes = {"bits": bits_label(found), "area": f"{found['area']['unit']}, estimated"}
        for against in axes if review.tuned else ():
            plot_tradeoff(found["search"], against, axes[against], Path(scratch, f"{against}.png"))
            charts[f"{against}.png"] = f"The search, against {against}"
        if review.finds:
            plot_finds(Path(scratch, "finds.png"), review.finds, "At each threshold, simulated")
            charts["finds.png"] = "Keywords found against false alarms"
        plot_check(review.check, scratch)
        if isinstance(review.analog, AnalogSide) and isinstance(review.analog.check, Result):
            plot_check(review.analog.check, scratch)
        pictures = {path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())}
    pictures["netlist.svg"] = draw(review.check.net, review.design.datapath.formats).encode()

    content = {
        "numbers": found,
        "title": title(review),
        "answers": answers(found),
        "headline": headline(review, found),
        "verdicts": verdict_rows(review),
        "charts": Pictures(charts),
        "sections": list(sections(review, found, list(pictures))),
    }

    templates = Environment(
        loader=PackageLoader("hwsim.report", ""),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html.j2"]),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["embedded"] = lambda file: (
        f"data:{mimetypes.guess_type(file)[0]};base64,{base64.b64encode(pictures[file]).decode()}"
    )
    templates.filters["md"] = _markdown_text
    templates.tests["table"] = lambda part: isinstance(part, Table)
    return {
        "report.html": templates.get_template("report.html.j2").render(content),
        "report.md": templates.get_template("report.md.j2").render(content),
        "report.json": json.dumps(found, indent=1, allow_nan=False) + "\n",
        "report.design.json": design_text(review.design),
        **pictures,
    }


def _markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*\[\]<>|#&~$!]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))
