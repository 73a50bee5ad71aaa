"""Standard error: warnings always, and progress only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

import click

from .._text import printable

if TYPE_CHECKING:
    from ..result import Result

#: The program exits with this status after Ctrl-C, as shells expect.
INTERRUPTED = 130
#: The program does not wait for a thread of this name.
ABANDONED_THREAD = "clampz-abandoned"


def warn(message: str) -> None:
    with suppress(OSError):  # a log that cannot be written must not cost the answer
        click.echo(f"clampz: {printable(message)}", err=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """A line that vanishes when the block ends. It yields `update(share=None, detail="")`.

    `share` runs from 0 to 1; until one is given, the bar only pulses.
    """
    if not sys.stderr.isatty():
        yield lambda share=None, detail="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=16),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    ) as progress:
        task = progress.add_task(printable(description), total=None, detail="")

        def update(share: float | None = None, detail: str = "") -> None:
            # Rich stops the clock of a full bar.
            done, total = (None, None) if share is None else (min(share, 0.999), 1)
            progress.update(task, completed=done, total=total, detail=printable(detail))

        yield update


@contextmanager
def solving(time_limit: float | None, description: str = "solving") -> Iterator[Callable[["Result"], None]]:
    """A progress bar for a method. It yields a `callback` that shows the bounds as they close."""
    announce_compiling()
    with progress_bar(description) as update:

        def show(result: "Result") -> None:
            share = result.seconds / time_limit if time_limit else None
            update(share, f"{result.lower:.8g} <= log Z <= {result.upper:.8g}")

        yield show


@cache
def announce_compiling() -> None:
    """Explain the pause of a first run, in a log too."""
    from ..core.jit import on_first_compile

    def announce() -> None:
        with suppress(OSError):
            print("clampz: compiling kernels, which are kept for later runs", file=sys.stderr)

    on_first_compile(announce)
