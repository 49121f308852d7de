"""Files are written whole or not at all, and only files are replaced."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from hwsim.errors import InputError
from hwsim.files import replacing, write_all, write_bundle, write_whole


def test_a_folder_in_the_way_of_one_file_leaves_the_others_as_they_were(tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "second").write_text("old")
    with pytest.raises(InputError, match="first: it is a folder"):
        write_all(tmp_path, {"first": "new", "second": "new"})
    assert (tmp_path / "second").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a plain file"):
        write_whole(tmp_path / "pipe", "new")
    assert (tmp_path / "pipe").is_fifo()


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "kept").write_text("old")
    (tmp_path / "latest").symlink_to("kept")
    write_whole(tmp_path / "latest", "new")
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "kept").read_text() == "new"


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(InputError, match="out is not a folder"):
        write_all(tmp_path / "out", {"top.v": "new"})


def test_an_interrupt_leaves_the_earlier_file_and_no_other(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


OLD, NEW = {"a": "old", "b": "old", "stale": "old"}, {"a": "new", "b": "new", "extra": "new"}


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*") if path.name != "manifest.json"}


@pytest.mark.parametrize("moves", range(8))
def test_an_interrupted_bundle_is_never_a_mixture_and_is_undone(tmp_path, monkeypatch, moves):
    folder, killed, replace, count = tmp_path / "out", tmp_path / "killed", os.replace, itertools.count()
    write_bundle(folder, OLD, "manifest.json")
    before = {path: path.read_bytes() for path in folder.iterdir()}

    def interrupted(old, new):
        replace(old, new)
        if next(count) == moves:
            shutil.copytree(folder, killed)  # what a killed process leaves
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_bundle(folder, NEW, "manifest.json")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert len(set(contents(killed).values())) <= 1
    write_bundle(killed, {"a": "third"}, "manifest.json")
    assert contents(killed) == {"a": "third"}


def test_concurrent_bundles_take_turns(tmp_path):
    def write(number):
        write_bundle(tmp_path, dict.fromkeys(["a", "b", f"own{number}"], str(number)), "manifest.json")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(24)))
    last = contents(tmp_path)["a"]
    assert contents(tmp_path) == dict.fromkeys(["a", "b", f"own{last}"], last)
    assert len(list(tmp_path.iterdir())) == 4


def test_a_bundle_deletes_no_edited_file_and_none_outside_its_folder(tmp_path):
    write_bundle(tmp_path / "out", OLD | {"../outside": "old"}, "manifest.json")
    (tmp_path / "out/stale").write_text("mine")
    write_bundle(tmp_path / "out", NEW, "manifest.json")
    assert contents(tmp_path / "out") == NEW | {"stale": "mine"} and (tmp_path / "outside").exists()
