from importlib.resources import files
from unittest.mock import Mock

import numpy as np
import pytest

from hwsim.errors import InputError
from hwsim.spice import Transistors, ngspice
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
        (FILE.replace('"nch"', '"other"'), None, "define no model and no subcircuit 'other'"),
        (FILE.replace('"slow"', '"hot"'), "hot", "has no section 'hot'"),
        (FILE + "match_length_um = 150", None, "match_length_um must be a number from -1 to 1"),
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


def test_the_matching_keys_of_the_first_release_mean_what_they_did(folder):
    (folder / "process.toml").write_text(FILE + "avt_p_mv_um = 4\nabeta_percent_um = 2\n")
    process = load_process(AnalogOptions(pdk=folder))
    assert process.mos_sigmas("p", 2, 4) == pytest.approx((4e-3 / 4, 0.02 / 4))
    assert process.mos_sigmas("n", 1, 2, count=4) == pytest.approx((7.1e-3 / 4, 0.02 / 4))


def amps(models, devices):
    """The current of each device at 0.8 V; in its line, {0} is its number and {1} its node."""
    lines = [f"v{i} g{i} 0 0.8\n{line.format(i, f'g{i}')}" for i, line in enumerate(devices)]
    names = [f"i(v{i})" for i in range(len(devices))]
    deck = "\n".join(["kit", models, *lines, "vx x 0 0", ".dc vx 0 1 1", ".end\n"])
    return np.array([-found[0] for found in ngspice.simulate(deck, names, 1, 60)[1].values()])


@pytest.mark.parametrize(("kit", "nmos"), [("gf180mcu", "nmos_3p3"), ("gf180mcu-efabless", "nfet_03v3")])
def test_each_edition_of_gf180mcu_is_found_and_matches_as_its_own_subcircuit_does(data, tmp_path, kit, nmos):
    (tmp_path / "libs.tech").mkdir()
    (tmp_path / "libs.tech" / "ngspice").symlink_to(data / "pdk" / kit)
    process = load_process(AnalogOptions(pdk=tmp_path))
    assert (process.name, process.nmos.model) == ("GF180MCU", nmos)
    assert process.drawn("n", 0, 0) == (0.22, 0.28) and process.drawn("p", 500, 500) == (100, 50)

    # The kit draws each instance's threshold. On a short, narrow gate, the drawn area would give 0.82 of its spread.
    sigma, size = process.mos_sigmas("n", 1, 0.28)[0], "w=1u l=0.28u"
    shifted = [f"m{{0}} {{1}} {{1}} 0 0 {nmos} {size} delvto={x}" for x in (-sigma, sigma)]
    drawn = [f"x{{0}} {{1}} {{1}} 0 0 {nmos} {size}"] * 600
    more, less, *found = amps(process.models + "\n.param sw_stat_mismatch=1\n.option seed=1", shifted + drawn)
    assert np.std(found) == pytest.approx((more - less) / 2, rel=0.1)


def test_sky130s_cards_give_the_same_currents_outside_their_subcircuits(data):
    folder = data / "pdk" / "sky130"
    process = load_process(AnalogOptions(pdk=folder, corner="ss"))
    assert process.corners == ("tt", "ss", "ff") and process.drawn("n", 0.3, 0.3) == (0.42, 0.5)
    sizes = (0.42, 0.5), (40, 1), (2, 4)
    devices = [
        f"x{{0}} {{1}} {{1}} 0 0 {process.nmos.subcircuit} {process.geometry('n', *x)} m=3" for x in sizes
    ]
    devices += [
        f"x{{0}} 0 0 {{1}} {{1}} {process.pmos.subcircuit} {process.geometry('p', *x)}" for x in sizes
    ]
    shipped = amps(f'.lib "{folder / "sky130.lib.spice"}" ss', devices)
    np.testing.assert_allclose(amps(process.models, devices), shipped, rtol=1e-6)
    with pytest.raises(InputError, match=r"sky130 has no nMOS of 0.3/0.3 µm; the nearest is 0.42/0.5"):
        process.geometry("n", 0.3, 0.3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("m0 d g s b card w={w} l={l}\nr0 d s 1g\n.model card nmos level=49", "must be one transistor"),
        ("m0 d g s b card w={2*w} l={l}\n.model card nmos level=49", "must be one transistor"),
        ("m0 d g s b card w={w} l={l}\n.model card nmos vth0={0.6+0.1/l}", "depend on each instance"),
        (".include models.lib", "includes itself"),
    ],
)
def test_a_subcircuit_that_is_more_than_its_cards_is_refused(folder, body, message):
    (folder / "models.lib").write_text(f".subckt nch d g s b w=1 l=1\n{body}\n.ends\n")
    (folder / "process.toml").write_text(FILE.replace("library", "include"))
    with pytest.raises(InputError, match=message):
        load_process(AnalogOptions(pdk=folder))
