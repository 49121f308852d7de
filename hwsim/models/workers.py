"""Training's threads. The compiled kernel and NumPy release the interpreter lock, so threads use all cores."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()


def check_wanted() -> None:
    """End this worker's job if Ctrl-C or another job's error has made it pointless."""
    if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
        raise CancelledError


def added(results: Iterable[tuple[Any, ...]]) -> list[Any]:
    """The jobs' results, summed field by field."""
    return [sum(parts) for parts in zip(*results, strict=True)]


def in_parallel(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The results in order. Only the outermost call that has several items starts threads."""
    if len(items) == 1 or hasattr(_thread, "abandoned"):
        return [job(item) for item in items]
    abandoned = threading.Event()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores, initializer=lambda: setattr(_thread, "abandoned", abandoned)) as pool:
        try:
            return list(pool.map(job, items))
        finally:
            abandoned.set()
