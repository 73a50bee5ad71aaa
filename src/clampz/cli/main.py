"""The `clampz` command: finding the subcommand, and turning errors into a line and an exit status.

Commands import NumPy and Numba only when they run, so that help is instant.
"""

import errno
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from ..errors import Error, InterruptWarning, LimitError
from ..formats.atomic import remove_drafts
from .terminal import ABANDONED_THREAD, INTERRUPTED, warn

#: The program exits with this status for bad input, as Click does for bad usage.
_BAD_INPUT = 2
#: It exits with this one when the work does not fit the limits.
_OVER_LIMIT = 3
#: It exits with this one when its reader has gone, as a shell reports SIGPIPE.
_BROKEN_PIPE = 141
#: For each command: its module, its name there, and its line in the help.
_COMMANDS = {
    "solve": ("solve", "solve", "Compute log Z, its guaranteed bounds and the marginals."),
    "info": ("info", "info", "Describe a model, and what solving it exactly would cost."),
    "convert": ("convert", "convert", "Write a model in another format."),
    "sample": ("queries", "sample", "Draw samples from a model."),
    "map": ("queries", "map_", "Find the most probable assignment."),
    "sweep": ("queries", "sweep", "Follow log Z over a range of temperatures."),
    "fit": ("learning", "fit", "Fit a model to data."),
    "experiment": ("experiment", "experiment", "Run the clamping studies of Weller and Jebara."),
    "compete": ("compete", "compete", "Run as a solver in the UAI inference competition."),
    "warm-up": ("warm_up", "warm_up", "Compile every kernel now, on all cores."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name, _ = _COMMANDS[cmd_name]
        command: click.Command = getattr(importlib.import_module(f".{module}", __package__), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, _, summary) in _COMMANDS.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: clampz solve grid.uai",
)
@click.version_option(package_name="clampz", message="clampz %(version)s")
def _clampz() -> None:
    """log Z and marginals of discrete Markov random fields, with guaranteed bounds."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A command sets one by returning it."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(f"warning: {message}")
            warnings.simplefilter("ignore", InterruptWarning)  # the exit status says it
            status = _clampz.main(argv, prog_name="clampz", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _BAD_INPUT
    except click.ClickException as error:
        return _fail(" ".join(error.format_message().split()), _BAD_INPUT)
    except LimitError as error:
        return _fail(str(error), _OVER_LIMIT)
    except MemoryError:
        return _fail("the machine ran out of memory; try a smaller --memory", _OVER_LIMIT)
    except (click.Abort, KeyboardInterrupt):
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        return _BROKEN_PIPE
    except SystemExit as error:  # Click turns a closed pipe into status 1
        if error.code != 1:
            raise
        return _BROKEN_PIPE
    except OSError as error:  # errors in files are named where they arise
        is_output = error.filename is None and error.errno in (errno.ENOSPC, errno.EBADF, errno.EFBIG)
        return _fail(f"standard output: {error.strerror}" if is_output else str(error), _BAD_INPUT)
    except Error as error:
        return _fail(str(error), _BAD_INPUT)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    warn(message)
    return status


def _stand_in_for_closed_streams() -> None:
    """Input and output are opened the wrong way round, so that using them is an error like any other."""
    for name, mode, access in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def _terminate(number: int, _: object) -> None:
    """End as the signal asks, leaving no half-written file and no worker."""
    import multiprocessing

    remove_drafts()
    for worker in multiprocessing.active_children():
        worker.terminate()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def run() -> NoReturn:
    """The entry point of the program."""
    _stand_in_for_closed_streams()
    for number in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    try:
        sys.stdout.flush()
    except OSError:  # an orderly exit would complain about it again
        os._exit(status or _BROKEN_PIPE)
    try:
        sys.stderr.flush()
    except OSError:  # an orderly exit would replace the status
        os._exit(status)
    if any(thread.name == ABANDONED_THREAD for thread in threading.enumerate()):
        os._exit(status)  # shutting Python down under a running compiler can crash
    sys.exit(status)
