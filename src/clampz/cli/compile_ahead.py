"""Compiling bounded elimination's passes on a second core, while a first run compiles what comes earlier.

They are the longest kernels to compile, and a hard model needs them only after the cheap methods. Numba
compiles under one lock, so this takes a process. It leaves its kernels in the cache, where the run finds
those that are ready and compiles any that are not.
"""

import atexit
import subprocess
import sys

#: A model with no more variables than this is nearly always solved exactly, which needs few kernels.
_FEW_VARIABLES = 100


def compile_ahead_if_cold(variables: int, threads: int | None) -> None:
    """Start the process when a kernel is first found missing, if there is a core for it."""
    from ..core.budget import Budget
    from ..core.jit import on_first_compile

    if variables > _FEW_VARIABLES and Budget.start(threads=threads).threads > 1:
        on_first_compile(_start)


def _start() -> None:
    """Start the process. It ends with this one, and has nothing to say even if it fails."""
    quiet = subprocess.DEVNULL
    helper = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet)
    atexit.register(helper.kill)


def run_passes() -> None:
    """An exact plan serves as the program, since the planner of splits is itself slow to compile."""
    import numpy as np

    from ..elimination.bounded.passes import Passes
    from ..elimination.bounded.splits import UPPER
    from ..elimination.drawing import draw_weighted
    from ..elimination.exact.plan import plan_exact
    from ..models import IsingModel

    tables = IsingModel([0, 0], [(0, 1)], [1]).tables
    plan = plan_exact(tables, np.arange(2))
    assert plan is not None
    passes = Passes.within(tables, plan.unordered, False, np.inf, True)
    assert passes is not None
    for work in (
        passes.forward(UPPER),
        passes.backward(1.0),
        draw_weighted(passes, 0.0, 8, np.random.default_rng(0)),
    ):
        list(work)


if __name__ == "__main__":
    run_passes()
