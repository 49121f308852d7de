"""Files are written whole or not at all, and only files are replaced."""

import os

import pytest

from hwsim.errors import InputError
from hwsim.files import replacing, write_all, write_whole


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
