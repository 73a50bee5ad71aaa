"""`solve`: exact when it can be, and otherwise as tight as the budget allows.

This file checks the arguments and names the result. `planning.portfolios` lists what is tried, and
`planning.scheduler` runs it.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.answer import Answer
from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts
from ..core.display import showing
from ..core.engine import Query
from ..core.executors import check_executor
from ..core.risk import check_risk
from ..counting.whole import with_count
from ..errors import InputError
from ..models import Model
from ..planning.portfolios import SOLVE
from ..planning.progress import HistoryRow, Progress
from ..planning.solver import infer
from ..result import Result
from ..simplify.running import check_model, to_result
from .reporting import warn_if_vague

_LARGE_LOG_Z = 1e5  # Beyond this, the rounding of log Z shows in ratios of Z.
_ROUNDING = 4e-15  # They are then off by this share of log Z.
_NO_ROOM = 1e-200  # Intervals with less room than this in all cannot take up a remainder.


def solve(
    model: Model,
    *,
    time_limit: float | None = 10,
    gap: float = 1e-6,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    callback: Callable[[Result], object] | None = None,
    executor: Executor | None = None,
    marginals: bool = True,
    marginal_bounds: bool = False,
    factor_marginals: bool = False,
    start: Result | None = None,
    risk: float | None = None,
    progress: bool | None = None,
) -> Result:
    """log Z and the marginals: exact if that fits the limits, or else an estimate within proved bounds.

    It returns as soon as the answer is exact or `upper - lower <= gap`. Otherwise it stops when the time is
    up, when `memory` allows no more progress, or on Ctrl-C. The bounds are the tightest of several
    methods', each of which holds however early it is stopped.

    Args:
        model: Any model. Z sums over the assignments that agree with its evidence.
        time_limit: Seconds of solving, or None for no limit. Compiling does not count.
        gap: Stop once `upper - lower` is this small.
        memory: Bytes, or text such as "500MB"; by default "2GB". It is for tables and the search, beyond
            the model itself and about 300 MB of Python and libraries.
        max_width: No table that is built has more than 2^(max_width + 1) entries, unless one of the
            model's own factors does.
        threads: By default, one for each core. Methods run side by side, and share out their large tables.
        seed: The same seed and threads give the same answer, if the run ends within a tenth of its time
            limit or has none.
        callback: Called with the `Result` so far as it improves, and with the final one.
        executor: A `concurrent.futures` executor, for clamped branches and for draws.
        marginals: False asks for log Z alone, which can be much faster.
        marginal_bounds: Spend about half the time on a guaranteed interval for each marginal, and with
            `factor_marginals` for each entry of those too.
        factor_marginals: Also give the marginal table of each edge or factor.
        start: An earlier result of `solve` on the same graph, whose elimination order is tried first.
        risk: Spend some of the time on sampling, for `likely_lower`, `likely_upper` and
            `likely_marginal_bounds`. They all hold together except with this probability, however the
            run ends.
        progress: Whether a call that takes a while shows how it is going. By default it does on a terminal
            and in a notebook. True also writes a line now and then to a redirected standard error.

    Returns:
        The estimate, the bounds, the marginals that were asked for, and how the run ended. An
        `IncompleteWarning` says if `log_z` rests only on bounds that are more than a nat apart.

    Examples:
        >>> result = cz.solve(cz.IsingModel([0.5, 0], [(0, 1)], [1], labels="ab"))
        >>> round(result.log_z, 4), result.exact, round(result.marginal("b")[1], 4)
        (1.9402, True, 0.676)
    """
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    query = Query(
        portfolio=SOLVE,
        gap=amount("gap", gap),
        risk=check_risk(risk),
        marginals=bool(marginals),
        marginal_bounds=bool(marginal_bounds),
        factor_marginals=bool(factor_marginals),
        executor=executor,
    )
    check_model(model)
    check_executor(executor)
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of a Result, not {type(callback).__name__}")
    if start is not None and not isinstance(start, Result):
        raise InputError(f"start must be an earlier Result, not {type(start).__name__}")

    def name(answer: Answer, history: list[HistoryRow]) -> Result:
        return to_result(model, as_requested(answer, query, model), budget, history)

    with catching_interrupts(), showing("solving", progress, budget) as line:
        listener = Progress(budget, line.beside(callback, lambda it: line.bounds(it.lower, it.upper)), name)
        state = None if start is None or start._answer is None else start._answer.state
        answer = infer(model, query, budget, listener, state)
        result = name(with_count(answer, model, budget), listener.history)
        listener.call_back(result)
    warn_if_vague(result)
    return result


def as_requested(answer: Answer, query: Query, model: Model) -> Answer:
    cardinalities = model.cardinalities
    marginals, bounds = answer.marginals, answer.marginal_bounds if query.marginal_bounds else None
    if query.marginal_bounds and bounds is None and not answer.impossible:
        bounds = np.tile([0.0, 1.0], (int(cardinalities.sum()), 1))
    if bounds is not None:
        bounds = _with_rounding(bounds, answer.log_z)
    if bounds is not None and (tables := answer.factor_marginals) is not None:
        ranges = answer.known_factor_bounds()
        ranges = (
            np.tile([0.0, 1.0], (len(tables), 1)) if ranges is None else _with_rounding(ranges, answer.log_z)
        )
        tables = tables if answer.exact else within_bounds(tables, ranges, np.diff(model.tables.starts))
        answer = replace(answer, factor_marginals=tables, factor_bounds=ranges)
    likely = None if bounds is None else answer.likely_marginal_bounds
    if likely is not None:  # a part or a branch may have given its sure bounds as the likely ones
        likely = _with_rounding(likely, answer.log_z)
    marginals = marginals if query.marginals else None
    answer = replace(
        answer, marginals=marginals, marginal_bounds=bounds, likely_marginal_bounds=likely, risk=query.risk
    )
    if marginals is None or answer.exact or (tightest := answer.at_risk().marginal_bounds) is None:
        return answer
    return replace(answer, marginals=within_bounds(marginals, tightest, cardinalities))


def _with_rounding(bounds: Floats, log_z: float) -> Floats:
    if abs(log_z) <= _LARGE_LOG_Z:
        return bounds
    widened: Floats = np.clip(bounds + np.array([-_ROUNDING, _ROUNDING]) * abs(log_z), 0, 1)
    return widened


def within_bounds(marginals: Floats, bounds: Floats, cardinalities: Integers) -> Floats:
    """Clip each marginal to its interval, then use the room left to make them sum to 1 again."""
    clipped, firsts = np.clip(marginals, *bounds.T), starts_of(cardinalities)[:-1]
    missing = np.repeat(1 - np.add.reduceat(clipped, firsts), cardinalities)
    room = np.where(missing > 0, bounds[:, 1], bounds[:, 0]) - clipped
    totals = np.repeat(np.add.reduceat(room, firsts), cardinalities)
    moved: Floats = clipped + room * np.clip(
        np.divide(missing, totals, out=np.zeros_like(room), where=np.abs(totals) > _NO_ROOM), 0, 1
    )
    return moved
