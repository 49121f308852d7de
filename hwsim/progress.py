"""Progress bars and notes on standard error. The library is silent unless called inside `shown()`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_display: Callable[[], Progress] | None = None  # made when first needed, which a short command spares


def _bars() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


@contextmanager
def shown() -> Iterator[None]:
    """Show the progress of all work done inside this block."""
    global _display
    outer, _display = _display, cache(_bars)
    try:
        yield
    finally:
        _display = outer


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    if _display is not None:
        _display().console.print(message, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar for one piece of long work; call what this yields with each amount done."""
    display = _display() if _display else None
    if display is None:
        yield lambda amount: None
        return
    identifier = display.add_task(description, total=total)
    if not display.disable:
        display.start()
    try:
        yield lambda amount: display.advance(identifier, amount)
    finally:
        display.remove_task(identifier)
        if not display.tasks and not display.disable:
            display.stop()
