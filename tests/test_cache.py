from hwsim.cache import cached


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
