import json
import os
import re
import subprocess
from dataclasses import replace

import pytest

import hwsim
from hwsim.models import ModelSet
from tests.hand_wired import dense_hmm, spoken, symbols, word_models

TROUBLE = '</script><script>alert("|x|")</script> $a$'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    models = ModelSet(
        tuple(replace(model, name=f"{TROUBLE}{i}") for i, model in enumerate(word_models(3, 3, 4)))
    )
    X, lengths, labels = spoken(models, 120)
    folder = tmp_path_factory.mktemp("My Report")
    found = hwsim.review(
        models, folder, X, lengths, labels=labels, max_drop=10, analog_seconds=0, caption=TROUBLE
    )
    assert found.check.backends["rtl"].decisions.changes  # so that the names are on the page
    return folder


def test_the_page_needs_no_other_file_and_holds_its_numbers(folder):
    page, numbers = (folder / "report.html").read_text(), json.loads((folder / "report.json").read_text())
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    [embedded] = re.findall(r"<script[^>]*>(.*?)</script>", page, re.DOTALL)
    assert json.loads(embedded) == numbers and numbers["caption"] == TROUBLE
    assert numbers["area"]["basis"] == "estimated" and numbers["check"]["sequences"] == 30
    assert numbers["design"]["state_bits"] == hwsim.load(folder / "report.design.json").formats["prior"].bits


def test_the_markdown_shows_files_that_exist_and_keeps_names_as_text(folder):
    text = (folder / "report.md").read_text()
    pictures = re.findall(r"!\[.*?\]\((.*?)\)", text)
    assert len(pictures) == 4 and all((folder / name).is_file() for name in pictures)
    assert not re.search(r"(?<!\\)<", text)


@pytest.mark.browser
@pytest.mark.parametrize("width", [1280, 390])
def test_a_real_browser_shows_it_without_errors_or_sideways_scrolling(folder, tmp_path, width):
    """A frame of this width holds the page, and the page around it reports what it finds there."""
    (tmp_path / "report.html").write_bytes((folder / "report.html").read_bytes())
    (tmp_path / "frame.html").write_text(f"""<iframe src="report.html" width="{width}" height="800" onload="
        const page = this.contentDocument;
        document.title = JSON.stringify([
            page.documentElement.scrollWidth - page.documentElement.clientWidth,
            [...page.images].filter(image => image.naturalWidth).length,
            page.querySelector('.verdicts').getBoundingClientRect().bottom < 800,
            page.querySelector('.caption').textContent.length])"></iframe>""")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --enable-logging=stderr --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "frame.html").as_uri(),
    ]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert json.loads(re.search(r"<title>(.*?)</title>", run.stdout)[1]) == [0, 4, True, len(TROUBLE)]
    assert "CONSOLE" not in run.stderr


def test_a_pinned_design_is_reviewed_as_it_is_beside_its_transistors(tmp_path):
    design = hwsim.design_for(dense_hmm(2, 2))
    design = replace(design, formats=design.datapath.formats)
    found = hwsim.review(design, tmp_path, symbols(2, [24])[0])
    assert not found.tuned and found.check.frames == 24 and found.design is design
    assert 0 < found.analog.digital_error <= found.analog.error < 1
    assert "transistors, with" in (tmp_path / "report.md").read_text() and (tmp_path / "spice.png").is_file()
