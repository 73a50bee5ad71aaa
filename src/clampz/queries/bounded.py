"""`peel` and `mini_bucket`: one kind of bounded elimination, with all of the time."""

from __future__ import annotations

from dataclasses import replace

from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts, whole
from ..core.display import showing
from ..core.engine import Portfolio, Query
from ..models import Model
from ..planning.portfolios import MINI_BUCKET, PEEL
from ..planning.solver import infer
from ..result import Result
from ..simplify.running import check_model, to_result

_MANY_PASSES = 100_000  # The default limit, which no run reaches.


def peel(
    model: Model,
    *,
    time_limit: float | None = 10,
    gap: float = 1e-6,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    max_iterations: int = 100_000,
    threads: int | None = None,
    seed: int = 0,
    marginals: bool = True,
    factor_marginals: bool = False,
    progress: bool | None = None,
) -> Result:
    """Both bounds and an estimate by peeling, on tables that grow while the limits allow.

    Peeling is elimination that splits a table which is too large into two that overlap. It suits lattices
    and other sparse graphs. The arguments that are not listed are those of `solve`.

    Args:
        max_iterations: The most forward passes over the model, for the two bounds and the estimate together.

    Returns:
        A result whose bounds hold however early the run ends. It is exact if no table had to be split.

    Examples:
        >>> model = cz.IsingModel([0.1] * 16, cz.lattice((4, 4)), [0.5] * 24)
        >>> result = cz.peel(model, max_width=2, max_iterations=10)
        >>> result.lower < cz.exact(model).log_z < result.upper
        True
    """
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    return _run("peel", PEEL, model, budget, gap, max_iterations, marginals, factor_marginals, progress)


def mini_bucket(
    model: Model,
    *,
    time_limit: float | None = 10,
    gap: float = 1e-6,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    max_iterations: int = 100_000,
    threads: int | None = None,
    seed: int = 0,
    marginals: bool = True,
    factor_marginals: bool = False,
    progress: bool | None = None,
) -> Result:
    """Both bounds and an estimate by weighted mini-buckets, with their shifts and weights optimised.

    It suits many states and large factors. The lower side takes the limit of negative weights near zero,
    which is a minimum. The arguments are those of `peel`.

    Returns:
        A result whose bounds hold however early the run ends. It is exact if no bucket had to be split.

    Examples:
        >>> model = cz.PairwiseModel.potts([[0.1, 0, 0]] * 16, cz.lattice((4, 4)), 0.5)
        >>> result = cz.mini_bucket(model, max_width=4, max_iterations=10)
        >>> result.lower < cz.exact(model).log_z < result.upper
        True
    """
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    return _run(
        "mini-bucket", MINI_BUCKET, model, budget, gap, max_iterations, marginals, factor_marginals, progress
    )


def _run(
    method: str,
    portfolio: Portfolio,
    model: Model,
    budget: Budget,
    gap: float,
    max_iterations: int,
    marginals: bool,
    factor_marginals: bool,
    progress: bool | None,
) -> Result:
    is_counted = whole("max_iterations", max_iterations) < _MANY_PASSES
    query = Query(
        portfolio=portfolio._replace(
            is_serial=is_counted
        ),  # so that each step knows how many passes are left
        gap=amount("gap", gap),
        marginals=bool(marginals),
        factor_marginals=bool(factor_marginals),
        max_iterations=max_iterations,
    )
    check_model(model)
    with catching_interrupts(), showing("solving", progress, budget) as line:
        answer = infer(model, query, budget, lambda lower, upper, _: line.bounds(lower, upper))
        shown = answer.marginals if marginals else None
        return to_result(model, replace(answer, method=method, marginals=shown, marginal_bounds=None), budget)
