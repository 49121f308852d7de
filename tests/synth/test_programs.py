from hwsim.cache import cache_folder
from hwsim.synth.programs import yosys


def test_a_damaged_cache_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("HWSIM_CACHE", str(tmp_path))
    job = (
        ["read_verilog a.v", "write_verilog b.v"],
        {"a.v": "module wanted(output y); assign y = 1; endmodule\n"},
        ["b.v"],
    )
    first = yosys(*job)
    [entry] = cache_folder("synth").iterdir()
    entry.write_bytes(entry.read_bytes()[:20])
    assert "module wanted" in first["b.v"] and yosys(*job) == first and entry.stat().st_size > 20
