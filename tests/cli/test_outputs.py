"""No command costs the user a file, and each may replace what it wrote before."""

from pathlib import Path

import pytest

from hwsim.io import save_models
from tests.command_line import hwsim, refused
from tests.hand_wired import word_models


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused_whole(command):
    before, message = everything(), refused(*command.split())
    assert everything() == before
    return message


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train data --kind discrete -o data/a.csv", "read as part of the data"),
        ("train data --kind discrete -o data/../data/new.csv", "read as part of the data"),
        ("run weather.json data -o data/out.npz", "read as part of the data"),
        ("tune models days.txt -o models/design.json", "read as part of the source"),
        ("train data --kind discrete -o days.txt", "not a model file"),
        ("tune weather.json days.txt -o words.json", "not a design file"),
        ("run weather.json days.txt -o words.npz", "not a file of results"),
        ("run weather.json days.txt --backend rtl --vcd words.npz", "not a waveform"),
        ("run weather.json days.txt --backend rtl --vcd out -o out", "both name"),
        ("draw weather.json -o words.json", "not a drawing"),
    ],
)
def test_an_output_file_replaces_only_its_own_sort(command, cause):
    Path("data").mkdir()
    Path("data/a.csv").write_text("symbol\n0\n1\n1\n")
    save_models(word_models(), "models/words.json")
    assert cause in refused_whole(command)


@pytest.mark.parametrize(
    "command",
    [
        "train . --kind discrete --states 2 -o new.json",
        "run weather.json days.txt --backend rtl --vcd out.vcd -o out.npz",
        "draw weather.json -o out.svg",
    ],
)
def test_a_command_can_be_repeated(command):
    assert hwsim(*command.split()).out == hwsim(*command.split()).out


@pytest.mark.parametrize(
    ("name", "options"), [("top.v", ""), ("manifest.json", ""), ("top.cir", "--to spice")]
)
def test_an_export_replaces_no_file_of_the_users(name, options):
    Path(name).write_text('{"mine": 1}')
    assert f"{name}: no manifest says hwsim wrote it" in refused_whole(f"export weather.json {options} -o .")


@pytest.mark.parametrize(("name", "options"), [("top.sdc", ""), ("top.cir", "--to spice")])
def test_an_export_replaces_an_earlier_one_until_that_is_edited(name, options):
    hwsim(*f"export weather.json {options} -o out".split())
    first, file = everything(), Path("out", name)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    hwsim(*f"export weather.json days.txt {options} -o out".split())
    assert everything().keys() == first.keys() and everything() != first
    file.write_text(file.read_text() + "* mine\n")
    assert f"{name}: it was changed after" in refused_whole(f"export weather.json {options} -o out")


def test_weights_can_be_reloaded_in_place_and_leave_with_their_hardware():
    hwsim("export", "words.json", "-o", "fresh")
    hwsim("export", "words.json", "--reloadable", "-o", "out")
    for seed in 1, 2:
        for folder in "out", "other":
            hwsim("reload", "out", save_models(word_models(seed=seed), "next.json"), "-o", folder)
    assert Path("out/weights.hex").read_text() == Path("other/weights.hex").read_text()
    hwsim("export", "words.json", "-o", "out")
    out, fresh = ({path.name: path.read_text() for path in Path(name).iterdir()} for name in ("out", "fresh"))
    assert out == fresh and "weights.hex" not in out


def test_a_deck_without_a_manifest_is_kept():
    hwsim("export", "weather.json", "--to", "spice", "-o", "out")
    Path("out/.spice.manifest.json").unlink()
    first = Path("out/top.cir").read_text()
    assert "top.cir.old" in hwsim("export", "weather.json", "days.txt", "--to", "spice", "-o", "out").out
    assert Path("out/top.cir.old").read_text() == first != Path("out/top.cir").read_text()
