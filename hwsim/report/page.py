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

from hwsim.design import Source, as_design
from hwsim.files import write_bundle
from hwsim.io.designfile import design_text
from hwsim.netlist import bind
from hwsim.netlist.batch import Data, Labels
from hwsim.options import from_keywords
from hwsim.report.drawing import draw
from hwsim.report.numbers import numbers
from hwsim.report.review import AnalogSide, Review, gather_review
from hwsim.report.sections import Pictures, Table, headline, sections, verdict_rows
from hwsim.report.traces import plot_check
from hwsim.report.tradeoff import AXES, plot_tradeoff
from hwsim.spice.options import AnalogOptions


def review(
    source: Source,
    folder: str | os.PathLike[str],
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    U: ArrayLike | None = None,
    labels: Labels = None,
    max_drop: float | None = None,
    target: str | None = None,
    route: bool = False,
    analog_seconds: float = 30,
    caption: str = "",
    **analog: Any,
) -> Review:
    """Write `report.html` for a design review. A tuned or stored design is taken as it is; any other is tuned first.

    Args:
        source, folder: The design, and where to write.
        X, lengths, U, labels, max_drop: As for `tune`.
        target, route: As for `synthesise`; without them, area is estimated.
        analog_seconds, analog: The CPU time for transistors, and fields of `AnalogOptions`.
        caption: What the data is, and whose.

    Returns:
        The evidence, with the design, its `check` and the `files`.

    Raises:
        InputError, ToolError: As those calls do, or a file of the user's is in the way.
    """
    design, options = as_design(source), from_keywords(AnalogOptions, analog)
    batch = bind(design.pruned_net(), X, lengths, U, labels)
    target = target or ("ice40-up5k" if route else None)
    found = gather_review(design, batch, max_drop, target, route, analog_seconds, options)
    mark = "report.design.json", rb'\{\s*"format": "hwsim-design"'
    files = write_bundle(folder, _files(found, caption), ".report.manifest.json", mark=mark)
    return replace(found, files=files)


def _files(review: Review, caption: str) -> dict[str, str | bytes]:
    """`report.html` needs no other file. `report.md` shows the pictures that are written beside it."""
    found = numbers(review, caption)
    with tempfile.TemporaryDirectory() as scratch:
        for against in AXES:
            plot_tradeoff(found["search"], against, Path(scratch) / f"{against}.png")
        plot_check(review.check, scratch)
        if isinstance(review.analog, AnalogSide):
            plot_check(review.analog.check, scratch)
        pictures = {path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())}
    pictures["netlist.svg"] = draw(review.check.net, review.design.datapath.formats).encode()

    verdicts = review.check.backends["rtl"]
    content = {
        "numbers": found,
        "headline": headline(found, verdicts),
        "verdicts": verdict_rows(verdicts),
        "charts": Pictures({f"{against}.png": f"The search, against {against}" for against in AXES}),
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
