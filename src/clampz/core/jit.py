"""The one Numba policy.

Kernels release the GIL, so that a thread pool can run them, and never use `fastmath`, which turns
-inf (our zero) into NaN. Each distinct argument type compiles again, a read-only array being
another type than a writable one, so callers keep the types fixed.

Numba is imported when a kernel is first compiled or loaded. Until then an `interpretable` kernel runs as
Python, and one that has a `substitute` gives way to it, for as long as that is quicker than the wait would
be. The results are the same but for rounding, so a small model need never wait.
"""

import gc
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, TypeVar, cast

import numpy as np

from . import kernel_cache

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
#: Python takes about this long for each element of the arrays that a loop goes through.
SECONDS_PER_ELEMENT = 1e-6
#: A process interprets for so many seconds before it loads a kernel from disk, which takes half a second...
_BEFORE_LOADING = 0.25
#: ...and for so many before it compiles one, which takes several.
_BEFORE_COMPILING = 4.0
KERNELS: dict[str, "Kernel"] = {}  #: By module and name, as their modules are imported.
compile_listeners: list[Callable[[], None]] = []  #: They are told whenever the compiler starts on a function.
#: What measures or compiles the kernels turns this off.
may_interpret = os.environ.get("CLAMPZ_INTERPRET") != "0"


class _Stopwatch:
    """Adds up the time during which any thread is within it.

    It also pauses the garbage collector meanwhile, whose walks over Numba's objects are slow.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._was_collecting = False
        self._since = self.total = 0.0
        self.depth = 0

    def __enter__(self) -> None:
        with self._lock:
            if self.depth == 0:
                self._since, self._was_collecting = time.perf_counter(), gc.isenabled()
                gc.disable()
            self.depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.depth -= 1
            if self.depth == 0:
                self.total += time.perf_counter() - self._since
                if self._was_collecting:
                    gc.enable()

    def other_time(self) -> float:
        """Seconds on a clock that stands still meanwhile."""
        with self._lock:
            return (self._since if self.depth else time.perf_counter()) - self.total


#: These time all that stands in for running a kernel; interpreting alone; and compiling alone.
_waiting, _interpreting, _compiling = _Stopwatch(), _Stopwatch(), _Stopwatch()
_read_clock: Callable[[], float] = _waiting.other_time


def clock() -> float:
    """The one clock that limits are measured by. It leaves out compiling, loading and interpreting."""
    return _read_clock()


def use_clock(read: Callable[[], float]) -> Callable[[], float]:
    """Measure limits by another clock, so that work does not depend on the machine. Returns the old one."""
    global _read_clock
    old, _read_clock = _read_clock, read
    return old


def on_first_compile(notify: Callable[[], None]) -> None:
    """Call `notify` once, when a kernel is compiled rather than loaded from disk."""
    compile_listeners.append(cache(notify))


def is_compiling() -> bool:
    return _compiling.depth > 0


class _Numba:
    """Imports `core.compiling` on first use, and holds until then what has to be registered with it."""

    def __init__(self) -> None:
        self.compiling: Any = None
        self._lock = threading.RLock()
        self._pending: list[Callable[[Any], object]] = []

    def register(self, action: Callable[[Any], object]) -> None:
        self._pending.append(action)

    def load(self) -> Any:
        with _waiting, self._lock:
            if self.compiling is None:
                from . import compiling

                compiling.watch("numba:compiler_lock", _waiting, [])
                compiling.watch("numba:compile", _compiling, compile_listeners)
                self.compiling = compiling
            while self._pending:
                self._pending.pop(0)(self.compiling)
        return self.compiling


_numba = _Numba()
#: Have a function called with `core.compiling`, before the next kernel is compiled or loaded.
with_numba = _numba.register


class Kernel:
    """A function that Numba compiles on first use. Its attributes are those that Numba looks for."""

    seconds_in_python: Callable[..., float] | None = None  #: From the arguments, if it may be interpreted.

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        self.py_func, self.targetoptions = function, _OPTIONS | options
        self.name = f"{function.__module__}.{function.__name__}"

    @cached_property
    def compiled(self) -> Any:
        return _numba.load().dispatcher(self.py_func, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return self.compiled._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        if self.seconds_in_python is None or not self.is_worth_avoiding(self.seconds_in_python, *arguments):
            return self.compiled(*arguments)
        with _in_python():
            return self.py_func(*arguments)

    def is_worth_avoiding(self, seconds: Callable[..., float], *arguments: Any) -> bool:
        if not may_interpret or "compiled" in vars(self):
            return False
        total = _interpreting.total + seconds(*arguments)
        if total < _BEFORE_LOADING and _numba.compiling is None:
            return True
        return total < _BEFORE_COMPILING and not self._is_saved

    @cached_property
    def _is_saved(self) -> bool:
        return kernel_cache.has_file_for(self.name)


@contextmanager
def _in_python() -> Iterator[None]:
    with _waiting, _interpreting, np.errstate(all="ignore"):
        yield


class _View(Kernel):
    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)


def kernel(function: _Function, **options: bool) -> _Function:
    """Compile a function that Python calls, and keep the machine code on disk where possible."""
    made = Kernel(function, **options)
    KERNELS[made.name] = made
    return cast(_Function, made)


def lean_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, and so skips the reference counts that threads fight over."""
    return kernel(function, _nrt=False)


def _seconds_by_size(*arguments: Any) -> float:
    return sum(
        _seconds_by_size(*each) if isinstance(each, tuple) else SECONDS_PER_ELEMENT * np.size(each)
        for each in arguments
    )


def interpretable(seconds: Callable[..., float] = _seconds_by_size) -> Callable[[_Function], _Function]:
    """Mark a kernel whose source gives the same results in Python, in about `seconds(*arguments)`.

    Python's own integers never overflow, and `math` and its own floats raise where NumPy gives inf or NaN.
    """

    def mark(function: _Function) -> _Function:
        cast(Kernel, function).seconds_in_python = seconds
        return function

    return mark


def substitute(
    avoided: object, function: Callable[..., None], seconds: Callable[..., float], *arguments: Any
) -> bool:
    """Call `function` if it is quicker than the wait for the kernel `avoided`. Returns whether it was."""
    if is_called := cast(Kernel, avoided).is_worth_avoiding(seconds, *arguments):
        with _in_python():
            function(*arguments)
    return is_called


def lean_subroutine(function: _Function) -> _Function:
    """A subroutine that allocates nothing."""
    with_numba(lambda compiling: compiling.register_subroutine(function, allocates=False))
    return function


def inlined(function: _Function) -> _Function:
    """A lean subroutine for inner loops, where passing tuples of arrays would cost more than the work."""
    with_numba(lambda compiling: compiling.register_subroutine(function, False, is_inlined=True))
    return function


def view(function: _Function) -> _Function:
    """A subroutine that returns a slice, which a lean kernel can only have inline."""
    return cast(_Function, _View(function, inline="always"))


def subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    with_numba(lambda compiling: compiling.register_subroutine(function, allocates=True))
    return function


def intrinsic(typer: Callable[..., Any], in_python: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """As Numba's `intrinsic`, for code that is emitted inline. `typer` imports what it needs of Numba."""

    def function(*values: Any) -> Any:
        assert in_python is not None, f"{typer.__name__} runs only when compiled"
        return in_python(*values)

    with_numba(lambda compiling: compiling.register_intrinsic(function, typer))
    return function
