"""What one call may spend: time, memory, table size and threads. Ctrl-C ends the time."""

import math
import numbers
import os
import re
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

from ..errors import InputError, InterruptWarning
from .jit import clock

DEFAULT_MEMORY = "2GB"
MAX_THREADS = 1024  #: A request for more threads gets so many.
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")
_LEAST_SHARE = 0.6  # Work keeps this share of the memory, however much is held beside it.
_NEGLIGIBLE_BYTES = 4e6  # Holding less does not count, so that a small limit is all for tables.
_SECOND_PRESS = 3.0  # A Ctrl-C within so many seconds of an interrupted call is meant for the whole program.
_interrupt = threading.Event()
_last_interrupted = -math.inf  # when the last such call returned, by the wall clock


@dataclass
class Lease:
    """The part of a step's budget that the scheduler may change while the step runs."""

    cutoff: float  #: The step must stop at this time, which it cannot see coming.
    threads: int
    seconds: float = math.inf  #: The nominal work that it can still do, if it is lost unless it ends.


@dataclass(frozen=True)
class Budget:
    """Limits, checked once. Loops poll `expired` between short slices of work."""

    began: float
    deadline: float
    memory: int
    max_width: int | None
    threads: int
    seed: int
    lease: Lease | None = field(default=None, kw_only=True)

    @classmethod
    def start(
        cls,
        *,
        time_limit: float | None = None,
        memory: int | str = DEFAULT_MEMORY,
        max_width: int | None = None,
        threads: int | None = None,
        seed: int = 0,
    ) -> "Budget":
        """Check the options as a user gave them, and start the clock."""
        now = clock()
        return cls(
            began=now,
            deadline=math.inf if time_limit is None else now + amount("time_limit", time_limit),
            memory=parse_memory(memory),
            max_width=None if max_width is None else whole("max_width", max_width),
            threads=_cores() if threads is None else min(whole("threads", threads, 1), MAX_THREADS),
            seed=whole("seed", seed),
        )

    @property
    def elapsed(self) -> float:
        return clock() - self.began

    @property
    def remaining(self) -> float:
        now = clock()
        is_cut = self.interrupted or (self.lease is not None and now >= self.lease.cutoff)
        return 0.0 if is_cut else max(0.0, self.deadline - now)

    @property
    def interrupted(self) -> bool:
        return _interrupt.is_set()

    @property
    def expired(self) -> bool:
        return self.remaining <= 0.0

    @property
    def stop_reason(self) -> str:
        """Why an expired budget expired."""
        return "interrupted" if self.interrupted else "time"

    @property
    def max_entries(self) -> int:
        """The most entries that one table may have."""
        return 1 << (62 if self.max_width is None else min(self.max_width + 1, 62))

    def within(self, seconds: float) -> "Budget":
        """The same budget, ending no later than `seconds` from now."""
        return replace(self, deadline=min(self.deadline, clock() + seconds))

    def beside(self, held: float) -> "Budget":
        """The same budget, less so many bytes that the caller holds, such as a copy of the model."""
        left = max(self.memory - held, _LEAST_SHARE * self.memory, 1)
        return self if held < _NEGLIGIBLE_BYTES else replace(self, memory=int(left))

    def unleased(self) -> "Budget":
        """The same budget with any cutoff as its deadline, for work that the scheduler cannot reach."""
        if self.lease is None:
            return self
        return replace(self, deadline=min(self.deadline, self.lease.cutoff), lease=None)

    @property
    def usable_threads(self) -> int:
        """Fewer than `threads` while the scheduler has given some to other steps."""
        return self.threads if self.lease is None else min(self.threads, self.lease.threads)

    def map(self, work: Callable[[_Item], _Outcome], items: Iterable[_Item]) -> list[_Outcome]:
        """Do the work on each item, on this budget's threads. Calls may be nested."""
        queue = list(enumerate(items))[::-1]
        threads = self.usable_threads
        if threads == 1 or len(queue) < 2:
            return [work(item) for _, item in reversed(queue)]
        outcomes: dict[int, _Outcome] = {}

        def drain() -> None:
            while True:
                try:
                    index, item = queue.pop()
                except IndexError:
                    return
                outcomes[index] = work(item)

        others = [thread_pool().submit(drain) for _ in range(min(threads, len(queue)) - 1)]
        try:
            drain()
        finally:
            queue.clear()
            for other in others:
                if not other.cancel():
                    other.result()
        return [outcomes[index] for index in range(len(outcomes))]


@cache
def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="clampz")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_pool.cache_clear)  # threads do not survive a fork


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def catching_interrupts() -> Iterator[None]:
    """Let the first Ctrl-C expire every budget, so that the best answer so far is returned.

    A second one raises KeyboardInterrupt, in this call or in one that follows soon, so that a loop of calls
    can be stopped. A handler that the program set itself is left alone.
    """
    global _last_interrupted
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    is_second = False

    def handle(*_: object) -> None:
        nonlocal is_second
        is_second = _interrupt.is_set() or time.monotonic() - _last_interrupted < _SECOND_PRESS
        _interrupt.set()
        if is_second:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        was_pressed = _interrupt.is_set()
        _interrupt.clear()
        _last_interrupted = -math.inf if was_pressed else _last_interrupted
    if is_second:  # something caught it on its way out
        raise KeyboardInterrupt
    if was_pressed:
        _last_interrupted = time.monotonic()
        # Python shows one text only once, so this one has the time in it.
        warnings.warn(
            f"Ctrl-C at {time.strftime('%H:%M:%S')} ended one call, which returned its best answer so far; "
            f"a second within {_SECOND_PRESS:g} s stops the program",
            InterruptWarning,
            stacklevel=4,
        )


def interrupt() -> None:
    """Act as Ctrl-C would: expire the budgets if `catching_interrupts` is in force, or else raise."""
    if threading.current_thread() is not threading.main_thread():
        raise KeyboardInterrupt
    signal.raise_signal(signal.SIGINT)


def whole(name: str, value: object, least: int = 0) -> int:
    """Check that an option is a whole number of at least `least`."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def amount(name: str, value: object) -> float:
    """Check that an option is a number that is not negative."""
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise InputError(f"{name} must be a number of at least 0, not {value!r}")
    return float(value)


def parse_memory(memory: float | str) -> int:
    """Bytes, from a count or from text such as `500MB`, `2 GiB` or `1.5g`."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?|\.\d+) *([kmgt]?)(i?)b?", str(memory).strip().lower())
    size = float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]] if match else 0
    if size < 1:
        raise InputError(f"memory must be a size such as 500MB or 2GB, not {memory!r}")
    return int(min(size, 2**62))


def format_bytes(size: float) -> str:
    """A size as people write it, such as `1.5 GB`."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
