"""Standard error: warnings always, and progress only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import click

from .._text import printable
from ..core.display import showing

#: The program exits with this status after Ctrl-C, as shells expect.
INTERRUPTED = 130
#: The program does not wait for a thread of this name.
ABANDONED_THREAD = "clampz-abandoned"


def warn(message: str) -> None:
    with suppress(OSError):  # a log that cannot be written must not cost the answer
        click.echo(f"clampz: {printable(message)}", err=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """A line for work that the library does not show itself. It yields `update(share=None, detail="")`."""
    with showing(description) as line:
        yield line.update


@cache
def announce_compiling() -> None:
    """Explain the pause of a first run, in a log too."""
    from ..core.jit import on_first_compile

    def announce() -> None:
        with suppress(OSError):
            print("clampz: compiling kernels, which are kept for later runs", file=sys.stderr)

    on_first_compile(announce)
