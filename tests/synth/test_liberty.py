"""Reading Liberty files: as users have them, damaged, and unsuitable."""

import gzip
import re

import numpy as np
import pytest

from hwsim.errors import InputError
from hwsim.synth import synthesise
from hwsim.synth.asic.functions import cubes, evaluate, variables
from hwsim.synth.asic.liberty import read_liberty
from hwsim.synth.asic.library import NAND
from tests.synth.made_up_cells import liberty
from tests.synth.test_synthesise import multiplier

TEXT = liberty()


def saved(tmp_path, content):
    path = tmp_path / "my cells; exit.lib"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_expressions_follow_libertys_precedence():
    a, b, c = variables(3)
    known = {"A": a, "B": b, "C": c}
    for text, truth in {
        "A B+C'": a & b | ~c,
        "A*B^C": a & (b ^ c),
        "!(A|B)(C)": ~(a | b) & c,
        "1": a | ~a,
    }.items():
        assert (evaluate(text, known, 8) == truth).all(), text
    for text in ("A&", "(A", "A)", "D", ""):
        with pytest.raises(ValueError, match="no function of its pins"):
            evaluate(text, known, 8)


def test_cubes_cover_exactly_every_function_of_three_inputs():
    for code in range(256):
        found = cubes(code >> np.arange(8) & 1 > 0)
        rows = [r for r in range(8) if any(all(r >> i & 1 == level for i, level in cube) for cube in found)]
        assert sum(1 << row for row in rows) == code


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("Made up", "© µ").encode("latin-1"),
        re.sub(r"(cell|pin)\((\w+)\)", r'\1 ("\2")', TEXT),
    ],
    ids=["gzip", "windows", "utf-16", "latin-1", "quoted"],
)
def test_a_file_as_users_save_it_reads_the_same(content, tmp_path):
    library = read_liberty(saved(tmp_path, content))
    nand = library.logic[NAND]
    assert (library.volts, nand.area, len(library.cells)) == (2, 10, 15)
    assert nand.farads == pytest.approx((3e-15, 3e-15), abs=1e-20)
    assert library.tables.at(nand.arcs[0].delay, 1e-11, 1e-14) == pytest.approx(0.25e-9, abs=1e-15)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a Liberty file"),
        ("/* library(x) */", "not a Liberty file"),
        (".lib typical\n.model n nmos\n", "not a Liberty file"),
        (bytes(range(256)), "not a Liberty file"),
        (gzip.compress(TEXT.encode())[:-40], "damaged: it cannot be unzipped"),
        (TEXT[: TEXT.index("!(A&B)")], "damaged. It is cut short"),
        (TEXT.replace("leakage_power_unit:", ")"), r"damaged.* line 4\b"),
        (TEXT[:-3], "damaged. It is cut short"),
        ("library(empty) { }", "no D flip-flop .* and no two-input NAND"),
        (
            TEXT.replace("cell(DFF) { area: 60.0;", "cell(DFF) {"),
            "no D flip-flop for the rising edge with an area",
        ),
        (TEXT.replace("cell(INV) {", "cell(INV) { dont_use: true;"), "no inverter"),
        (TEXT.replace('clocked_on: "C"', 'clocked_on: "!C"'), "no D flip-flop for the rising edge"),
        (TEXT.replace("area: 60.0", "area: nan"), "cell DFF, its area is 'nan'"),
        (TEXT.replace("!(A&B)", "!(A&Z)"), "cell NAND2, .* no function of its pins"),
        (TEXT.replace('"7, 7", ', '"7", '), "rise_power has 3 values for 4 points"),
        (TEXT.replace('"7, 7", ', '"7, x", '), "values is '7, x.*needs numbers"),
        (TEXT.replace('"1, 100"', '"100, 1"'), "index .* does not rise"),
        (TEXT.replace("power_lut_template(grid)", "power_lut_template(other)"), "template 'grid'"),
        (TEXT.replace("capacitive_load_unit(1, ff);", ""), "capacitive_load_unit is missing"),
        (TEXT.replace("1ps", "1 fortnight"), "damaged|time_unit"),
        (TEXT.replace("capacitance: 3", "capacitance: -3"), "capacitance is negative"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) and "library" not in value else "",
)
def test_a_damaged_or_unsuitable_file_is_refused_with_its_cause(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_liberty(saved(tmp_path, content))


def test_any_cut_or_changed_byte_gives_a_library_or_a_clear_error(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for at in rng.integers(len(TEXT) - 3, size=40):
        for content in (TEXT[:at], TEXT[:at] + rng.choice(list('"{}();:\\x0 ')) + TEXT[at + 1 :]):
            try:
                read_liberty(saved(tmp_path, content))
            except InputError:
                refused += 1
    assert refused > 40


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("internal_power", "other", "internal_power"),
        ('internal_power() { related_pin: "A B C D"', 'other() { a: "b"', "internal_power for AOI22"),
        ("cell_leakage_power", "other", "leakage"),
        ("nom_voltage", "other", "nom_voltage"),
        ("timing()", "other()", "timing"),
    ],
)
def test_energy_is_refused_where_it_would_be_wrong(old, new, cause, tmp_path):
    with pytest.raises(InputError, match=f"gives no energy, as it lacks {cause}"):
        synthesise(multiplier(), "asic", liberty=saved(tmp_path, TEXT.replace(old, new)), X=[[0, 0]])
