"""Compiling on the other cores, while a first run compiles what it needs at once.

Numba compiles under one lock, so this takes processes. They start with the kernels that a hard model needs
last, and leave them in the cache. The run finds those that are ready, and compiles the rest.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import cast

from ..core import jit, kernel_cache
from ..elimination.bounded.learning import split_backward
from ..errors import InputError

_FEW_VARIABLES = 100  # A model with no more is nearly always solved exactly, which needs few kernels.
_MOST_HELPERS = 7  # Each takes about 400 MB, and more would mostly repeat each other's work.
_is_armed = False


def compile_ahead_if_cold(variables: int, threads: int) -> None:
    """Start the helpers when a kernel is first found missing, if there are cores for them."""
    global _is_armed
    if variables > _FEW_VARIABLES and threads > 1 and jit.may_interpret and not _is_armed:
        _is_armed = True
        jit.on_first_compile(lambda: _start(min(threads - 1, _MOST_HELPERS)))


def _start(count: int) -> None:
    """The helpers end with this process, and have nothing to say even if they fail."""
    is_python = (
        Path(sys.executable or "").name.lower().startswith("python")
    )  # and not a program that embeds it
    is_worker = getattr(
        sys.modules.get("multiprocessing"), "parent_process", bool
    )()  # its siblings use the cores
    if not is_python or is_worker or kernel_cache.has_file_for(cast(jit.Kernel, split_backward).name):
        return
    with suppress(InputError, OSError):
        kernel_cache.writable_folder()
        paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        for index in range(count):
            helper = subprocess.Popen(
                [sys.executable, "-P", "-m", "clampz.cli.warm_up_jobs", str(index), str(count)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            )
            atexit.register(_stop, helper)


def _stop(helper: subprocess.Popen[bytes]) -> None:
    """If this process is killed instead, the helper sees its input close."""
    helper.kill()
    helper.communicate()
