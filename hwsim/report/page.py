"""Writing a review: one self-contained HTML page, the same as Markdown for a code host, and the numbers as JSON."""

from __future__ import annotations

import base64
import json
import mimetypes
import os
import re
import tempfile
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from hwsim.files import write_all
from hwsim.io.designfile import design_text
from hwsim.report.drawing import draw
from hwsim.report.numbers import numbers
from hwsim.report.review import AnalogSide, Review
from hwsim.report.sections import Pictures, Table, headline, sections, verdict_rows
from hwsim.report.traces import plot_check
from hwsim.report.tradeoff import AXES, plot_tradeoff


def write_report(review: Review, folder: str | os.PathLike[str], caption: str = "") -> list[Path]:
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
        "passed": verdicts.passed,
        "headline": headline(found, verdicts),
        "verdicts": verdict_rows(verdicts),
        "charts": Pictures({f"{against}.png": f"The search, against {against}" for against in AXES}),
        "sections": list(sections(review, found, list(pictures))),
    }

    def render(name: str) -> str:
        templates = Environment(
            loader=PackageLoader("hwsim.report", ""),
            undefined=StrictUndefined,
            autoescape=name.endswith(".html"),
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters["embedded"] = lambda file: (
            f"data:{mimetypes.guess_type(file)[0]};base64,{base64.b64encode(pictures[file]).decode()}"
        )
        templates.filters["md"] = _markdown_text
        templates.tests["table"] = lambda part: isinstance(part, Table)
        return templates.get_template(f"{name}.j2").render(content)

    texts = {name: render(name) for name in ("report.html", "report.md")}
    texts |= {
        "report.json": json.dumps(found, indent=1, allow_nan=False) + "\n",
        "report.design.json": design_text(review.design),
    }
    return write_all(folder, {**texts, **pictures})


def _markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*\[\]<>|#&~$!]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))
