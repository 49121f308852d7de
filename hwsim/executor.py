"""The one executor behind width searches, sweeps and Monte Carlo: this machine's cores, or a Dask cluster."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from hwsim.errors import ToolError

T = TypeVar("T")
R = TypeVar("R")
CONNECT_SECONDS = 10

_cluster: ContextVar[Executor | None] = ContextVar("cluster", default=None)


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


def spread(job: Callable[[T], R], items: Sequence[T], workers: int | None = None) -> Iterator[R]:
    """`job` of each item, in their order, so that no result depends on who computed it. Both must pickle.

    Locally the workers are threads: every job spends its time in ngspice or in compiled code, where
    Python's lock is free, and a thread costs nothing to start.
    """
    with ExitStack() as stack:
        executor = _cluster.get() or stack.enter_context(ThreadPoolExecutor(workers or os.cpu_count()))
        futures = [executor.submit(job, item) for item in items]
        for future in futures:
            stack.callback(future.cancel)
        yield from (future.result() for future in futures)
