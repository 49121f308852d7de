"""The one pool of workers: this machine's cores or, for searches, sweeps and Monte Carlo, a Dask cluster.

Locally the workers are threads: every job spends its time in ngspice, NumPy or compiled code, where
Python's lock is free, and a thread costs nothing to start.
"""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from hwsim.errors import ToolError

T = TypeVar("T")
R = TypeVar("R")
CONNECT_SECONDS = 10

_cluster: ContextVar[Executor | None] = ContextVar("cluster", default=None)
# In a worker's thread: its share of the cores, and an event for each pool around it, set when that is abandoned.
_share: ContextVar[int | None] = ContextVar("share", default=None)
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Send the work of this block to the Dask scheduler at an address; with None, keep it on this machine.

    Its workers need the same hwsim, and for analog work ngspice and any PDK at the same path.
    """
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ToolError("a scheduler needs Dask: install hwsim with the extra `cluster`") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with client:
        token = _cluster.set(client.get_executor(pure=False))
        try:
            yield
        finally:
            _cluster.reset(token)


@contextmanager
def building() -> Iterator[None]:
    """Pause the garbage collector, which would else spend longer searching a large graph than it takes to build."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def cores(workers: int | None = None) -> int:
    """How many jobs to run at once: `workers`, or one for each core allowed. Within a job, at most its share."""
    if share := _share.get():
        return min(workers or share, share)
    return workers or (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )


def check_wanted() -> None:
    """End this job if Ctrl-C or another job's error has made it pointless. Long jobs call it as they go."""
    if any(event.is_set() for event in _abandoned.get()):
        raise CancelledError


def _if_wanted(job: Callable[[T], R], item: T) -> R:
    check_wanted()
    return job(item)


@contextmanager
def started(
    job: Callable[[T], R],
    items: Sequence[T],
    workers: int | None = None,
    stop: Callable[[], None] = lambda: None,
) -> Iterator[list[Future[R]]]:
    """Start `job` of each item in a thread. No job outlives the block.

    Leaving it calls `stop`, for machine code that cannot `check_wanted`, and waits for the jobs under way.
    """
    count, abandoned, outer = cores(workers), threading.Event(), _abandoned.get()

    def enter() -> None:
        _share.set(max(1, count // len(items)))
        _abandoned.set((*outer, abandoned))

    pool = ThreadPoolExecutor(count, initializer=enter)
    try:
        yield [pool.submit(_if_wanted, job, item) for item in items]
    finally:
        abandoned.set()
        stop()
        pool.shutdown(cancel_futures=True)


def in_parallel(job: Callable[[T], R], items: Sequence[T], workers: int | None = None) -> list[R]:
    """`job` of each item, in their order, on this machine. The first error ends all the jobs."""
    if min(len(items), cores(workers)) <= 1:
        return [_if_wanted(job, item) for item in items]
    with started(job, items, workers) as futures:
        for future in as_completed(futures):
            future.result()
    return [future.result() for future in futures]


def spread(job: Callable[[T], R], items: Sequence[T], workers: int | None = None) -> Iterator[R]:
    """`job` of each item, in their order as they come, from the `cluster` if there is one. Both must pickle."""
    with ExitStack() as stack:
        if remote := _cluster.get():
            futures = [remote.submit(job, item) for item in items]
            for future in futures:
                stack.callback(future.cancel)
        else:
            futures = stack.enter_context(started(job, items, workers))
        yield from (future.result() for future in futures)
