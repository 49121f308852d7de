"""A run that cannot be trusted is an error that names the cause and keeps the deck."""

import os
import re
import tracemalloc
from pathlib import Path

import pytest

from hwsim.errors import ToolError
from hwsim.executor import in_parallel
from hwsim.spice import Behavioral, Transistors, ngspice
from tests.spice import circuits

RC = "rc\nV1 a 0 1\nR1 a b 1k\nC1 b 0 1u\n.tran 10u 1m uic\n.end\n"


@pytest.fixture(autouse=True)
def kept_here(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def failure(deck, vectors=("v(b)",), end=1e-3, seconds=30):
    with pytest.raises(ToolError) as caught:
        ngspice.simulate(deck, vectors, end, seconds)
    kept = Path(re.search(r"kept in (.*)$", str(caught.value))[1])
    assert (kept / "top.cir").read_text() == deck and (kept / "ngspice.log").exists()
    return str(caught.value)


@pytest.fixture
def children(monkeypatch):
    """Every process that the runner starts."""
    started, real = [], ngspice.subprocess.Popen

    def popen(*args, **options):
        started.append(child := real(*args, **options))
        return child

    monkeypatch.setattr(ngspice.subprocess, "Popen", popen)
    return started


@pytest.fixture
def impostor(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "ngspice").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ngspice").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


def test_a_sound_run_gives_its_vectors_and_all_of_its_progress():
    shares = []
    _, found = ngspice.simulate(RC, ["v(b)"], 1e-3, 30, shares.append)
    assert found["v(b)"][-1] == pytest.approx(0.63212, rel=1e-3)
    assert sum(shares) == pytest.approx(1)


def test_no_convergence():
    assert re.search("singular|too small", failure(RC.replace("R1", "V2 a 0 2\nR1")), re.IGNORECASE)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("M1 a a 0 0 nowhere", "can't find model 'nowhere'"),
        (".model n nmos level=49 tox={oxide}\nM1 a a 0 0 n", "[oxide]"),
        (".model n nmos level=99\nM1 a a 0 0 n", "Only MOS device levels"),
        (".lib gone.lib tt", "gone.lib"),
    ],
)
def test_ngspices_own_reason_is_given(lines, reason):
    message = failure(RC.replace("R1", f"{lines}\nR1"))
    assert reason in message and "DRAM" not in message


def test_an_early_end():
    assert "ended early, at 0.001 of 0.002" in failure(RC, end=2e-3)


def test_a_missing_vector():
    assert "did not save v(c)" in failure(RC, ["v(c)"])


def test_a_run_that_spins_is_stopped(children):
    endless = RC.replace(".tran 10u 1m", ".save v(b)\n.tran 1n 1000 999")
    assert re.search("hung: in 0 s of CPU time|hung: it was silent", failure(endless, end=1000, seconds=0.4))
    assert children[0].returncode < 0


def test_where_the_kernel_has_no_limit_a_run_works_and_is_still_stopped(monkeypatch, impostor, children):
    monkeypatch.setattr(ngspice, "KERNEL_LIMITS_CPU", False)
    monkeypatch.delattr("signal.SIGXCPU")
    assert ngspice.simulate(RC, ["v(b)"], 1e-3, 30)[1]["v(b)"][-1] == pytest.approx(0.63212, rel=1e-3)
    assert children[0].args[0] == ngspice.find_ngspice()
    impostor("while :; do echo 'Reference value : 1.0e-04'; sleep 0.01; done")
    assert "hung" in failure(RC, seconds=0.1)
    assert children[1].returncode < 0


def test_a_run_that_sleeps_is_stopped(impostor, children):
    impostor("exec sleep 600")
    assert "hung: it was silent" in failure(RC, seconds=0.1)
    assert children[0].returncode < 0


def test_success_with_no_results_is_not_believed(impostor):
    impostor("exit 0")
    assert "wrote no results" in failure(RC)


def test_a_failed_run_is_neither_scored_nor_cached(impostor):
    impostor("echo 'doAnalyses: TRAN: Timestep too small'; exit 1")
    net, batch = circuits.words()
    for _ in range(2):
        with pytest.raises(ToolError, match=r"(?s)status 1.*Timestep too small"):
            Transistors(net).trace(batch, ["best"])


def test_one_failure_ends_the_other_runs(impostor, children):
    impostor("exec sleep 600")
    with pytest.raises(ToolError, match="silent"):
        in_parallel(lambda seconds: ngspice.simulate(RC, [], 1e-3, seconds), [3000, 0.1], workers=2)
    assert [child.returncode < 0 for child in children] == [True, True]


def test_another_ngspice_fits_the_models_again(impostor):
    net, batch = circuits.words()
    Behavioral(net).trace(batch, ["best"])
    impostor("echo 'I am another'; exit 1")
    with pytest.raises(ToolError, match="I am another"):
        Behavioral(net).trace(batch, ["best"])


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    net, batch = circuits.words()
    usual = Behavioral(net).trace(batch, ["best"]).values["best"]
    (tmp_path / "a file").touch()
    monkeypatch.setenv("HWSIM_CACHE", str(tmp_path / "a file"))
    assert Behavioral(net).trace(batch, ["best"]).values["best"].tolist() == usual.tolist()
    assert "ended early" in failure(RC, end=2e-3)


def test_200_runs_leave_memory_flat_and_nothing_behind(tmp_path, children):
    tracemalloc.start()
    held = []
    for _ in range(200):
        ngspice.simulate(RC, ["v(b)"], 1e-3, 30)
        assert children.pop().returncode == 0
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[20] < 100_000  # each run's raw file alone is 4 kB
    assert not list(tmp_path.iterdir())
