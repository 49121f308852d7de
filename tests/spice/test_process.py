from importlib.resources import files
from unittest.mock import Mock

import numpy as np
import pytest

from hwsim.errors import InputError
from hwsim.spice import Transistors
from hwsim.spice.options import AnalogOptions
from hwsim.spice.process import load_process
from tests.spice import circuits

FILE = 'name = "Mine"\nlibrary = "models.lib"\ncorners = ["tt", "slow"]\nnmos = "nch"\npmos = "pch"\n'


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "My PDK"
    folder.mkdir()
    card = files("hwsim.spice").joinpath("generic.lib").read_text()
    card = card.replace("generic_n", "nch").replace("generic_p", "pch")
    slow = card.replace("vth0=0.62", "vth0=0.72")
    (folder / "models.lib").write_text(f".lib tt\n{card}.endl\n.lib slow\n{slow}.endl\n")
    (folder / "process.toml").write_text(FILE)
    return folder


def state(**options):
    net, batch = circuits.weather()
    return Transistors(net, **options).trace(batch, ["state.scale"]).values["state.scale"]


def test_a_process_file_selects_its_models_and_corners(folder):
    np.testing.assert_allclose(state(pdk=folder), state(), atol=1e-5)
    assert abs(state(pdk=folder, corner="slow") - state()).max() > 1e-3


def test_edited_models_are_not_answered_from_the_cache(folder):
    before, models = state(pdk=folder), folder / "models.lib"
    models.write_text(models.read_text().replace("vth0=0.62", "vth0=0.5"))
    assert abs(state(pdk=folder) - before).max() > 1e-3


@pytest.mark.parametrize("links", [True, False], ids=["linked", "where links are a privilege"])
def test_nor_are_edited_files_that_the_models_include(folder, links, monkeypatch):
    if not links:
        monkeypatch.setattr("pathlib.Path.symlink_to", Mock(side_effect=PermissionError))
    card = (folder / "models.lib").rename(folder / "cards.lib")
    (folder / "models.lib").write_text(".lib tt\n .LIB 'cards.lib' tt\n.endl\n")
    before = state(pdk=folder)
    card.write_text(card.read_text().replace("vth0=0.62", "vth0=0.5"))
    assert abs(state(pdk=folder) - before).max() > 1e-3


def test_a_file_as_windows_saves_it(folder):
    (folder / "process.toml").write_bytes(
        (FILE + "avt_n_mv_um = 4\n").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert load_process(AnalogOptions(pdk=folder / "process.toml")).avt_n_mv_um == 4


@pytest.mark.parametrize(
    ("text", "corner", "message"),
    [
        (FILE + "slop = 1.3", None, "'slop' is not one of"),
        (FILE + "slope = -1", None, "slope must be a number above 0"),
        (FILE.replace('nmos = "nch"', ""), None, "it needs nmos"),
        (FILE.replace("nch", "n ch"), None, "'n ch' is not a SPICE name"),
        (FILE.replace("models.lib", "gone.lib"), None, "gone.lib is missing"),
        (FILE, "ff", "no corner 'ff'; it has tt, slow"),
        ("name = ", None, "cannot read the process file"),
    ],
)
def test_a_bad_process_file_is_explained(folder, text, corner, message):
    (folder / "process.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_process(AnalogOptions(pdk=folder, corner=corner))


def test_a_folder_with_no_process(tmp_path):
    with pytest.raises(InputError, match=r"needs process\.toml"):
        load_process(AnalogOptions(pdk=tmp_path))
