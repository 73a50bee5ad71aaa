"""`most_probable`, which checks its arguments and maximises over all the variables or over some."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Executor

from numpy.typing import ArrayLike

from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts
from ..core.display import showing
from ..core.engine import Query
from ..core.executors import check_executor
from ..errors import InputError
from ..models import Model
from ..planning.portfolios import BEST
from ..simplify.running import check_model
from .best_assignment import BestAssignment, find_best
from .marginal_map.search import marginal_map


def most_probable(
    model: Model,
    *,
    over: Iterable[Hashable] | None = None,
    time_limit: float | None = 10,
    gap: float = 0.0,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    callback: Callable[[BestAssignment], object] | None = None,
    executor: Executor | None = None,
    start: BestAssignment | ArrayLike | None = None,
    count_optima: bool = False,
    progress: bool | None = None,
) -> BestAssignment:
    """The assignment with the highest log-weight, and a proved bound on that log-weight.

    It returns as soon as the assignment is proved best or `upper - score <= gap`, and otherwise when
    `time_limit` seconds have passed or Ctrl-C is pressed. The arguments that are not listed are those of
    `solve`.

    Args:
        over: Labels to maximise over, with the other variables summed out (marginal MAP). It cannot be
            used with `executor`, `start` or `count_optima`.
        callback: Called with the best assignment and bound so far, as they improve.
        executor: A `concurrent.futures` executor whose workers each search a clamped branch.
        start: An earlier result, or the index of a state for each variable, to improve on.
        count_optima: Also count the assignments that tie for the best, if elimination fits the time left.

    Returns:
        The best assignment found. With `over` it is a `MarginalAssignment`, in the order of those labels.

    Examples:
        >>> best = cz.most_probable(cz.IsingModel([0.5, 0, 0], [(0, 1), (1, 2)], [1, -1]))
        >>> best.assignment.tolist(), best.score, best.exact
        ([1, 1, 0], 2.5, True)
    """
    check_model(model, is_summed=over is not None)
    check_executor(executor)
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    query = Query(portfolio=BEST, task="max", gap=amount("gap", gap), executor=executor)
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of a BestAssignment, not {type(callback).__name__}")
    if over is not None and (executor is not None or start is not None or count_optima):
        raise InputError("over cannot be used with executor, start or count_optima")
    with catching_interrupts(), showing("searching", progress, budget) as line:
        callback = line.beside(callback, lambda best: line.bounds(best.score, best.upper, "best score"))
        if over is not None:
            return marginal_map(model._with(_floor=-math.inf), over, query.gap, budget, callback)
        return find_best(model, query, budget, start=start, callback=callback, count_optima=count_optima)
