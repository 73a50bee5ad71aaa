"""Running one measurement on many models. Small models are bound by Python, so cores need processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..core import jit
from ..core.budget import Budget
from ..core.executors import map_tasks
from .settings import Case, StudyRow

Measurement = Callable[[Case, Budget], list[StudyRow]]

_MOST_PROCESSES = 61  # Windows allows no more.


@contextmanager
def local_processes(count: int) -> Iterator[Executor | None]:
    """A pool that ends with this process, or None where one process is all that is wanted."""
    if count == 1:
        yield None
        return
    count = min(count, _MOST_PROCESSES)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _prepare_worker)
    try:
        with _deaf_to_interrupts():
            for _ in range(count):
                pool.submit(int)  # starts a worker
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """A process that starts meanwhile ignores Ctrl-C from its first import on."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or handler is None:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def measure(
    tasks: Sequence[tuple[Measurement, Case]],
    budget: Budget,
    executor: Executor | None,
    advance: Callable[[], None],
) -> list[list[StudyRow]]:
    """Each task's rows. `advance` is called as each ends. What an executor loses is done here."""
    done: dict[int, list[StudyRow]] = {}
    if executor is not None:
        for index, rows in map_tasks(executor, _perform, None, tasks, budget):
            done[index] = rows
            advance()
    for index, task in enumerate(tasks):
        if index not in done and not budget.interrupted:
            done[index] = _perform(None, task, replace(budget, threads=1))
            advance()
    if budget.interrupted:  # a half-solved model is no measurement
        raise KeyboardInterrupt
    return [done[index] for index in range(len(tasks))]


def _perform(_: Any, task: tuple[Measurement, Case], budget: Budget) -> list[StudyRow]:
    measurement, case = task
    jit.may_interpret = False  # It rounds differently, and the rows must not depend on what has been loaded.
    return measurement(case, budget)
