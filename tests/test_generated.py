"""rtl/, spice/ and docs/api.md are what today's code generates, and they run as they stand."""

import shutil
import subprocess

import pytest

from scripts.regenerate import FOLDERS, ROOT, generate


def test_the_generated_files_are_fresh(tmp_path):
    fresh = {str(path.relative_to(tmp_path)): path.read_bytes() for path in generate(tmp_path)}
    kept = {
        str(path.relative_to(ROOT)): path.read_bytes()
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.*")
        if path.suffix in (".v", ".hex", ".cir", ".lib") or str(path.relative_to(ROOT)) in fresh
    }
    stale = sorted(name for name in {*fresh, *kept} if fresh.get(name) != kept.get(name))
    assert not stale, "run `make generated`, and remove what it no longer writes"
    assert max(map(len, fresh.values())) < 200_000


@pytest.mark.parametrize("design", ["predictor", "recogniser"])
def test_the_kept_verilog_passes_its_bench(tmp_path, design):
    folder = shutil.copytree(ROOT / "rtl" / design, tmp_path / design)
    bench = "iverilog -g2012 -o tb top.v top_tb.v && vvp tb"
    run = subprocess.run(bench, shell=True, cwd=folder, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0 and "PASS" in run.stdout.split(), run.stdout + run.stderr
