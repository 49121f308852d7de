import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

import hwsim
from hwsim.crosscheck import Result
from hwsim.models import HMM, Discrete, ModelSet
from hwsim.netlist import Builder, Decision
from hwsim.report.comparison import AnalogSide, Sizing, winner
from hwsim.report.numbers import numbers as numbers_of
from hwsim.report.tradeoff import plot_tradeoff
from hwsim.spotting.tracks import Track
from tests.hand_wired import dense_hmm, spoken, symbols, word_models
from tests.spotters import RATE, whistled, whistles
from tests.synth import made_up_cells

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


def test_the_design_in_the_tiles_is_the_one_that_the_charts_mark(folder):
    numbers = json.loads((folder / "report.json").read_text())
    marked, design = numbers["search"]["steps"][-1], hwsim.load(folder / "report.design.json")
    assert marked["estimated_area"] == numbers["area"]["total"]
    assert marked["state_bits"] == design.formats["prior"].bits
    assert "<h1>Recommended design" in (folder / "report.html").read_text()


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
            [...page.querySelectorAll('.scroll')].some(
                box => box.querySelector('table') && box.scrollWidth > box.clientWidth) && {width} > 1000,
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
    assert json.loads(re.search(r"<title>(.*?)</title>", run.stdout)[1]) == [0, 4, False, True, len(TROUBLE)]
    assert "CONSOLE" not in run.stderr


def pinned(design, **formats):
    return replace(design, formats={**design.datapath.formats, **formats})


def test_a_pinned_design_is_reviewed_with_no_search_and_the_page_says_what_a_comparison_needs(tmp_path):
    design = pinned(hwsim.design_for(dense_hmm(2, 2)))
    found = hwsim.review(design, tmp_path, symbols(2, [24])[0])
    assert found.tuning is None and found.check.frames == 24 and found.design is design
    assert found.analog.check.passed and not (tmp_path / "bits.png").exists()
    text = (tmp_path / "report.md").read_text()
    assert "--pdk DIR" in text and "--liberty FILE" in text and (tmp_path / "spice.png").is_file()


def test_a_design_that_fails_or_does_not_fit_is_not_recommended(tmp_path):
    X = symbols(3, [40])[0]
    coarse = pinned(hwsim.design_for(dense_hmm()), state=hwsim.Format.parse("u1.2"))
    assert hwsim.review(coarse, tmp_path, X, analog_seconds=0).objections == ["it fails its cross-check"]
    assert (tmp_path / "report.md").read_text().startswith("# Not recommended")

    large = hwsim.design_for(dense_hmm(8))  # 64 products in every clock, and the part has 8 multipliers
    [objection] = hwsim.review(pinned(large), tmp_path, X, analog_seconds=0).objections
    assert "does not fit ice40-up5k" in objection and objection in (tmp_path / "report.html").read_text()
    tuned = hwsim.review(large, tmp_path, X, analog_seconds=0)
    assert tuned.design.architecture.folded and not tuned.objections


def test_a_spotter_gets_its_curve(tmp_path):
    sound, keywords = whistled(["rising", "falling", "rising", "falling", "rising"], pause=0.6)
    keywords[1] = (*keywords[1][:2], "rising")  # so that one word is missed
    track = Track(keywords[:-1], RATE)  # and the last is a false alarm
    found = hwsim.review(
        pinned(hwsim.design_for(whistles())), tmp_path, sound, labels=[track], analog_seconds=0
    )
    assert found.passed and found.finds.points[whistles().threshold] == (1, 3)
    text = (tmp_path / "report.md").read_text()
    assert "(finds.png)" in text and "**75.0%**" in text and "with 1 false alarm," in text


def test_with_a_kit_and_cells_both_sides_meet_one_bar(data, tmp_path):
    models, kit = word_models(2, 2, 3), data / "pdk/gf180mcu"
    X, lengths, labels = spoken(models, 40)
    design = replace(pinned(hwsim.design_for(models)), fold=True, max_drop=5)
    (cells := tmp_path / "cells.lib").write_text(made_up_cells.liberty())
    given = {"liberty": cells, "pdk": kit, "frame_rate": 200, "target_yield": 0.8, "analog_seconds": 0}
    hwsim.review(design, tmp_path, X, lengths, labels=labels, **given)
    compared = json.loads((tmp_path / "report.json").read_text())["comparison"]

    gates = hwsim.synthesise(design, "asic", liberty=cells, X=X, lengths=lengths, frame_rate=200).gates
    study = {"chips": 50, "sizes": [1], "max_drop": 5, "target_yield": 0.8, "frame_seconds": 0.005, "bias": 2}
    lot = hwsim.montecarlo(design, X, lengths, labels=labels, pdk=kit, **study).sized
    for side, area, watts in [
        ("digital", gates.total.square_microns, gates.energy.watts),
        ("analog", lot.area_um2, lot.watts),
    ]:
        found = [compared[side][key] for key in ("area_um2", "watts", "joules_per_decision")]
        assert found == pytest.approx([area, watts, watts * np.mean(lengths) / 200])
    text = (tmp_path / "report.md").read_text()
    assert f"**{compared['winner']}**" in text and "behavioral model alone" in text
    assert "provisional: 40 answers" in text  # a drop of 5 points escapes 40 answers once in 8 times
    assert not any("running totals" in item for item in compared["analog_leaves_out"])


def nearest_mean():
    b = Builder("nearest mean")
    score = b.sum("score", b.input("x", 2, low=-4, high=4), [[1, 0], [-1, 0]], [-0.5, -0.5])
    return b.build({"score": score, "winner": b.max("pick", score)[1]}, Decision("winner"))


@pytest.fixture
def kit_and_cells(data, tmp_path):
    (cells := tmp_path / "cells.lib").write_text(made_up_cells.liberty())
    return {"liberty": cells, "pdk": data / "pdk/gf180mcu", "target_yield": 0.8, "analog_seconds": 0}


def test_an_fpga_that_is_too_small_does_not_count_against_standard_cells(kit_and_cells, tmp_path):
    X = [[2, 0], [-2, 0]] * 4
    found = hwsim.review(
        pinned(hwsim.Design(nearest_mean())), tmp_path, X, target="ice40-up5k", **kit_and_cells
    )
    assert found.synthesis.total.luts and found.synthesis.gates.energy and not found.objections
    assert "| Agrees with float | 100.0%" in (tmp_path / "report.md").read_text()
    crowded = replace(found, synthesis=replace(found.synthesis, part=replace(found.synthesis.part, cells=1)))
    assert "does not fit" in crowded.objections[0]
    assert numbers_of(crowded, "")["comparison"] == numbers_of(found, "")["comparison"]


def test_a_predictor_that_is_compared_is_tuned_to_the_accuracy_that_analog_must_keep(kit_and_cells, tmp_path):
    turns = HMM("turns", [0.5, 0.5], [[0.1, 0.9], [0.9, 0.1]], Discrete([[0.9, 0.1], [0.1, 0.9]]))
    found = hwsim.review(turns, tmp_path, [0, 1] * 250, [50] * 10, **kit_and_cells)
    assert found.design.max_drop == found.analog.bar.max_drop == 0.5
    assert "provisional" not in (tmp_path / "report.md").read_text()


def test_no_winner_is_named_where_one_fixed_answer_would_do(kit_and_cells, tmp_path):
    found = hwsim.review(pinned(hwsim.Design(nearest_mean())), tmp_path, [[2, 0]] * 8, **kit_and_cells)
    assert "always gave one answer" in found.analog and " wins" not in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frame_rate": 0}, "frame rate"),
        ({"target_yield": 0.9999999}, "yield target"),
        ({"max_drop": -1}, "max_drop"),
        ({"target": "asic", "route": True}, "routing needs an FPGA"),
        ({"target": "ice40-up5k", "liberty": "missing.lib"}, "missing.lib"),
        ({"noise": True}, "noise"),
    ],
)
def test_a_bad_option_is_refused_before_the_search(options, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["hwsim.report.review"], "tune", None)
    with pytest.raises(hwsim.InputError, match=cause):
        hwsim.review(dense_hmm(), tmp_path, symbols(3, [40])[0], **options)


@pytest.mark.parametrize(
    ("mine", "folder", "cause"),
    [
        ("report.md", ".", r"will not replace .*report\.md"),
        ("netlist.svg", ".", r"will not replace .*netlist\.svg"),
        ("area.png", ".", r"will not replace .*area\.png"),
        ("notes", "notes/review", "notes is not a folder"),
        ("notes", "x" * 300, "cannot write"),
    ],
    ids=["text", "drawing", "chart", "under a file", "unreadable folder"],
)
def test_a_file_in_the_way_is_refused_before_the_search(mine, folder, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["hwsim.report.review"], "tune", None)
    (tmp_path / mine).write_text("My own notes")
    with pytest.raises(hwsim.InputError, match=cause):
        hwsim.review(dense_hmm(), tmp_path / folder, symbols(3, [40])[0])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["My own notes"]


def test_a_design_that_was_saved_over_a_reviews_own_is_reviewed_in_place(tmp_path):
    X, file = symbols(3, [40])[0], tmp_path / "report.design.json"
    first = hwsim.review(dense_hmm(), tmp_path, X, fold=False, analog_seconds=0)
    hwsim.save(replace(first.design, fold=True), file)
    saved = file.read_bytes()
    assert hwsim.review(hwsim.load(file), tmp_path, X, analog_seconds=0).design.fold
    assert file.read_bytes() == saved


def test_a_spotter_that_was_tuned_without_labels_has_its_search_drawn(tmp_path):
    steps = [{"state_bits": bits, "accuracy": None, "harm": 2.0**-bits} for bits in (8, 4)]
    search = {"max_drop_points": 0.5, "float_accuracy": None, "steps": steps, "too_far": []}
    plot_tradeoff(search, "bits", "bits", tmp_path / "bits.png")
    assert (tmp_path / "bits.png").stat().st_size


@pytest.mark.parametrize(
    ("ratios", "digital", "analog", "sentence"),
    [
        ((12.3, 4.56), [], [], "Digital wins: analog takes 12 times the area and 4.6 times the power."),
        ((0.5, 0.001), [], [], "Analog wins{}: digital takes 2 times the area and 1,000 times the power."),
        ((3, 0.25), [], [], "Digital wins on area, by 3 times, and analog wins on power, by 4 times{}."),
        ((1.01, 0.67), [], [], "The two are level on area, and analog wins on power, by 1.5 times{}."),
        (
            (9, 0.1),
            ["a"],
            [],
            "Undecided: this digital design is out as a, but a better one may still beat analog.",
        ),
        ((0.1, 0.1), ["a"], [], "Analog wins{}; digital is larger, takes more power, and is out as a."),
        ((0.1, 0.1), [], ["none is good"], "Digital wins, and analog is out as none is good."),
        ((1, 1), ["a"], ["b"], "Neither wins: digital is out as a, and analog as b."),
    ],
)
def test_one_sentence_names_the_winner_whichever_it_is(ratios, digital, analog, sentence):
    assert winner(*ratios, digital, analog) == sentence.format(
        ", before analog's layout and the circuits around it"
    )


def test_a_missed_yield_is_blamed_before_the_check_of_the_unsized_chip():
    side = AnalogSide(None, None, Sizing(None, "no size is enough", 1, True), Mock(Result, passed=False))
    assert winner(1, 1, [], side.objections) == "Digital wins, and analog is out as no size is enough."
