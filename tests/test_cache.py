from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.cache import cached, fingerprint
from hwsim.fixed import Format
from tests.hand_wired import symbols, word_models


def test_an_entry_serves_only_the_inputs_that_made_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HWSIM_CACHE", str(tmp_path))
    assert cached("topic", ["ab", b"c"], lambda: b"first") == b"first"
    [first] = (tmp_path / "topic").iterdir()
    assert cached("topic", ["ab", b"c"], lambda: b"again") == b"first"
    assert cached("topic", ["a", b"bc"], lambda: b"second") == b"second"
    [second] = set((tmp_path / "topic").iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert cached("topic", ["a", b"bc"], lambda: b"third") == b"third"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HWSIM_CACHE", str(tmp_path / "file"))
    assert cached("topic", ["a"], lambda: b"first") == b"first"
    assert cached("topic", ["a"], lambda: b"again") == b"again"


def test_a_fingerprint_sees_every_element_shape_and_nesting():
    long = np.zeros(5000)
    changed = np.where(np.arange(5000) == 2500, 1e-300, long)
    values = [
        long,
        changed,
        long.reshape(50, 100),
        long.view(np.int64),
        [[1], 2],
        [[1, 2]],
        {1: 2},
        1,
        True,
        "1",
    ]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint(long) == fingerprint(long.copy())


def test_a_second_run_builds_nothing_until_the_design_or_hwsim_changes(tmp_path, monkeypatch):
    class Built(Exception):
        pass

    def build(*_):
        raise Built

    def design():
        return hwsim.design_for(word_models(2, 3))

    X, lengths = symbols(5, [6, 3])
    first, files = hwsim.check(design(), X, lengths), hwsim.export(design(), tmp_path / "first")
    monkeypatch.setattr("hwsim.rtl.top.register_map", build)
    monkeypatch.setattr("hwsim.design.default_formats", build)
    assert hwsim.check(design(), X, lengths).to_json() == first.to_json()
    again = hwsim.export(design(), tmp_path / "again")
    assert [file.read_bytes() for file in again] == [file.read_bytes() for file in files]
    pinned = replace(design(), formats={"emission": Format(12, 6, True)})
    for other, options in (pinned, {}), (design(), {"fold": True}), (design(), {"faults": ["emission"]}):
        with pytest.raises(Built):
            hwsim.check(other, X, lengths, **options)
    monkeypatch.setattr("hwsim.cache._own_code", lambda: b"another release")
    with pytest.raises(Built):
        hwsim.check(design(), X, lengths)
