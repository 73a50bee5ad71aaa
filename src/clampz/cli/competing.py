"""Keeping a result file whole and up to date until a deadline on the wall clock.

A solver's own clock stops while kernels compile, and a competition's does not. So the solver runs
on a thread that can be left behind, and this one writes whatever it has reported.
"""

import math
import queue
import threading
import time
from typing import Any

import numpy as np

import clampz

from ..formats import results
from ..models import Model
from ..models.base import FREE
from ..result import PerState, Result
from ..simplify.problem import Traits
from ..simplify.trivial_bounds import unary_bound
from .output import write_text
from .terminal import ABANDONED_THREAD, progress_bar

#: The solver gets this share of the time left, since its last answer must arrive before the deadline.
_SOLVER_SHARE = 0.95
#: The result file is brought up to date this often, in seconds.
_POLL_SECONDS = 0.1


def keep_improving(model: Model, task: str, output: str, deadline: float, limits: dict[str, Any]) -> None:
    """For MMAP, `limits` also has the labels to maximise `over`."""
    variables = list(map(model._index_of, limits.get("over", ())))
    write_text(output, _first_guess(model, task, variables))
    reports: queue.SimpleQueue[Any] = queue.SimpleQueue()
    solver = threading.Thread(
        target=_solve, args=(model, task, deadline, limits, reports), name=ABANDONED_THREAD, daemon=True
    )
    solver.start()
    began, is_last = time.monotonic(), False
    with progress_bar("competing") as update:
        while not is_last:
            solver.join(min(_POLL_SECONDS, max(0.0, deadline - time.monotonic())))
            is_last = not solver.is_alive() or time.monotonic() >= deadline
            _write_latest([reports.get() for _ in range(reports.qsize())], task, variables, output)
            update((time.monotonic() - began) / max(deadline - began, _POLL_SECONDS))


def _solve(
    model: Model, task: str, deadline: float, limits: dict[str, Any], reports: queue.SimpleQueue[Any]
) -> None:
    try:
        method: Any = clampz.solve if task in ("PR", "MAR") else clampz.most_probable
        options = limits | ({"marginals": False} if task == "PR" else {})
        seconds = _SOLVER_SHARE * max(0.0, deadline - time.monotonic())
        reports.put(method(model, time_limit=seconds, callback=reports.put, **options))
    except Exception as error:
        reports.put(error)


def _write_latest(reports: list[Any], task: str, variables: list[int], output: str) -> None:
    answers = (
        _solution(report, task, variables)
        for report in reversed(reports)
        if not isinstance(report, Exception)
    )
    if text := next(filter(None, answers), None):
        write_text(output, text)
    if reports and isinstance(reports[-1], Exception):
        raise reports[-1]


def _solution(report: Any, task: str, variables: list[int]) -> str | None:
    """The file's text, or None where the report does not improve on a guess."""
    if task == "PR":
        return results.to_pr(report) if report.impossible or math.isfinite(report.log_z) else None
    if task == "MAR":
        return None if report.per_state("marginals") is None else results.to_mar(report)
    if report.assignment is None:
        return None
    states = report.assignment.tolist()
    return results.to_mmap(variables, states) if task == "MMAP" else results.to_assignment(task, states)


def _first_guess(model: Model, task: str, variables: list[int]) -> str:
    """An answer that needs no compiling: uniform variables, and factors taken as independent."""
    is_free = model.evidence == FREE
    if task == "PR" and not Traits(model).has_tables:
        return results.to_pr(Result(unary_bound(model)[0]))
    if task == "PR":
        tables = model.tables
        means = np.logaddexp.reduceat(tables.values, tables.starts[:-1]) - np.log(np.diff(tables.starts))
        return results.to_pr(Result(model.offset + means.sum() + np.log(model.cardinalities[is_free]).sum()))
    if task == "MMAP":
        return results.to_mmap(variables, np.maximum(model.evidence[variables], 0).tolist())
    if task != "MAR":
        return results.to_assignment(task, np.maximum(model.evidence, 0).tolist())
    flat = PerState(np.repeat(is_free / model.cardinalities, model.cardinalities), model.cardinalities)
    flat.values[(flat.starts[:-1] + model.evidence)[~is_free]] = 1.0
    return results.to_mar(Result(0.0, marginals=flat))
