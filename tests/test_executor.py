"""The same results from one thread, from several, and from a Dask cluster on loopback."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import hwsim
from hwsim.errors import InputError
from hwsim.executor import check_wanted, cluster, cores, in_parallel, spread, started
from hwsim.netlist import bind
from hwsim.spice.montecarlo import MonteCarlo
from hwsim.spice.sweeps import sweep
from tests.command_line import refused
from tests.hand_wired import spoken, word_models


@pytest.fixture
def two_workers(tmp_path, monkeypatch):
    """A scheduler and two worker processes, which have a cache of their own."""
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True, protocol="tcp"
    ) as farm:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", farm.scheduler_address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        with monkeypatch.context() as patch:
            patch.setenv("HWSIM_CACHE", str(tmp_path))
            workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            farm.wait_for_workers(2, timeout=120)
            yield farm.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_gives_the_local_results_also_when_a_worker_is_stopped_half_way(two_workers, tmp_path):
    (address, workers), models = two_workers, word_models(2, 3, 4)
    net, (X, lengths, labels) = hwsim.networks.viterbi(models), spoken(models, 40)

    def others(**options):
        chips = MonteCarlo(net, bind(net, X, lengths), chips=70, **options).lot(1).accuracies.tolist()
        return chips, hwsim.tune(net, X, lengths, labels=labels).design.formats

    def stop_one():
        deadline = time.monotonic() + 300
        while not list(Path(tmp_path, "spice").glob("[!.]*")) and time.monotonic() < deadline:
            time.sleep(0.02)
        stopped.append(not finished.is_set())
        workers[0].kill()

    local = sweep("delay", "size", [1, 2, 4, 8], workers=1).rows(), others(workers=1)
    stopped, finished = [], threading.Event()
    with cluster(address):
        rest = others()
        stopper = threading.Thread(target=stop_one)
        stopper.start()
        rows = sweep("delay", "size", [1, 2, 4, 8]).rows()
        finished.set()
        stopper.join()
    assert stopped == [True] and (rows, rest) == local


def test_results_keep_their_order_and_an_error_reaches_the_caller():
    def job(number):
        time.sleep(0.01 * (3 - number))
        if number == 3:
            raise InputError("three")
        return np.square(number)

    assert list(spread(job, [0, 1, 2], workers=3)) == [0, 1, 4]
    with pytest.raises(InputError, match="three"):
        list(spread(job, [0, 3], workers=2))


def test_jobs_share_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    assert in_parallel(lambda _: cores(), [0]) == [6]
    assert in_parallel(lambda _: (cores(), cores(2), cores(9)), [0, 1]) == [(3, 2, 3)] * 2
    assert list(spread(lambda _: cores(), range(7))) == [1] * 7


def test_an_error_ends_the_other_jobs_and_those_that_they_started():
    under_way, finished = threading.Event(), []

    def long(_):
        under_way.set()
        for _ in range(3000):
            check_wanted()
            time.sleep(0.01)
        finished.append(True)

    def job(number):
        if number == 0:
            return in_parallel(long, [0, 1])
        under_way.wait()
        raise InputError("one")

    with pytest.raises(InputError, match="one"):
        in_parallel(job, [0, 1], workers=4)
    assert not finished


def test_without_dask_a_scheduler_is_refused_with_the_extra_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "`cluster`" in refused("sweep", "delay", "--scheduler", "127.0.0.1:1")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_job_that_is_no_longer_wanted_starts_no_more_of_its_own(workers):
    under_way, unwanted, begun = threading.Event(), threading.Event(), []

    def piece(number):
        begun.append(number)
        under_way.set()
        unwanted.wait()

    with started(lambda _: in_parallel(piece, range(50)), [0], workers, stop=unwanted.set):
        under_way.wait()
    assert len(begun) <= workers
