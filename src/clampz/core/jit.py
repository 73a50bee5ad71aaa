"""The one Numba policy.

Kernels release the GIL, so that a thread pool can run them, and never use `fastmath`, which turns
-inf (our zero) into NaN. Each distinct argument type compiles again, a read-only array being
another type than a writable one, so callers keep the types fixed.
"""

import gc
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from . import compiling
from .kernel_cache import KernelCache

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
KERNELS: dict[str, Any] = {}  #: By module and name, as their modules are imported.


def kernel(function: _Function, **options: bool) -> _Function:
    """Compile a function that Python calls, and keep the machine code on disk where possible."""
    compiled = numba.njit(pipeline_class=compiling.KernelCompiler, **_OPTIONS, **options)(function)
    compiled._cache = KernelCache(function)
    KERNELS[f"{function.__module__}.{function.__name__}"] = compiled
    return cast(_Function, compiled)


def lean_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, and so skips the reference counts that threads fight over."""
    return kernel(function, _nrt=False)


def lean_subroutine(function: _Function) -> _Function:
    """A subroutine that allocates nothing."""
    compiling.register_subroutine(function, allocates=False)
    return function


def inlined(function: _Function) -> _Function:
    """A lean subroutine for inner loops, where passing tuples of arrays would cost more than the work."""
    compiling.register_subroutine(function, allocates=False, is_inlined=True)
    return function


def view(function: _Function) -> _Function:
    """A subroutine that returns a slice, which a lean kernel can only have inline."""
    return cast(_Function, numba.njit(inline="always", **_OPTIONS)(function))


def subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    compiling.register_subroutine(function, allocates=True)
    return function


class _CompilerWatch(event.Listener):  # type: ignore[misc]
    """Adds up the time spent compiling kernels or loading them from disk.

    It also pauses the garbage collector meanwhile, whose walks over Numba's objects are slow.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._was_collecting = False
        self._since = 0.0
        self._total = 0.0

    def on_start(self, _: object) -> None:
        with self._lock:
            if self._depth == 0:
                self._since, self._was_collecting = time.perf_counter(), gc.isenabled()
                gc.disable()
            self._depth += 1

    def on_end(self, _: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self._total += time.perf_counter() - self._since
                if self._was_collecting:
                    gc.enable()

    def clock(self) -> float:
        """Seconds on a clock that stands still while Numba works."""
        with self._lock:
            return (self._since if self._depth else time.perf_counter()) - self._total


_watch = _CompilerWatch()
event.register("numba:compiler_lock", _watch)
_read_clock: Callable[[], float] = _watch.clock


def clock() -> float:
    """The one clock that limits are measured by."""
    return _read_clock()


def use_clock(read: Callable[[], float]) -> Callable[[], float]:
    """Measure limits by another clock, so that work does not depend on the machine. Returns the old one."""
    global _read_clock
    old, _read_clock = _read_clock, read
    return old


def on_first_compile(notify: Callable[[], None]) -> None:
    """Call `notify` once, when a kernel is compiled rather than loaded from disk."""
    pending = [notify]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())
